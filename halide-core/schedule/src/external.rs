//! Stages that an outside function computes. It has no loops to schedule, and it and the stages
//! that it reads need memory.

use super::{Graph, Level, Placement, Plan, sources_read};
use halide_ir::{Kind, Source, StageId};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// Places those of these stages, and of their sources, that no directive has.
pub fn place(plan: &mut Plan) -> Result<()> {
    let graph = Graph::of(&plan.pipeline);
    for &stage in graph.order.iter().rev() {
        let own = plan.pipeline.stage(stage).clone();
        let Some((symbol, parameters)) = own.external() else {
            continue;
        };
        let (name, span, arguments) = (&own.name, own.span, plan.pipeline.argument_vars());
        if !own.updates.is_empty() {
            refuse!(
                span,
                "`{name}` is computed by `{symbol}`, so it takes no updates; update a stage that reads it"
            );
        }
        let mut values = parameters
            .iter()
            .filter(|parameter| !matches!(parameter.kind(), Kind::Read(_)));
        if values.any(|value| {
            value.has_reads()
                || value.has_folds()
                || value.vars().iter().any(|var| !arguments.contains(var))
        }) {
            refuse!(
                span,
                "`{symbol}` fills many points in one call, so its scalars may depend only on the pipeline's arguments"
            );
        }
        let loops = &plan.of(stage).nests[0];
        let is_in_its_loops =
            |level: &Level| matches!(level, Level::Loop { stage: owner, .. } if *owner == stage);
        let mut stages = plan.stages.iter();
        let inner = stages.find(|other| other.compute_level().is_some_and(is_in_its_loops));
        if !loops.is_as_written() || plan.of(stage).streams.is_some() || inner.is_some() {
            let span = inner
                .and_then(|inner| inner.placed_by)
                .or(plan.of(stage).needs_storage)
                .unwrap_or(span);
            refuse!(
                span,
                "`{name}` is computed by `{symbol}`, so it has no loops; compute it at a loop of its consumer to get tiles"
            );
        }
        store(plan, stage, Level::Root, symbol)?;
        let level = plan.of(stage).compute_level().expect("just placed").clone();
        for source in sources_read(parameters) {
            if plan.pipeline.components_of(source).len() > 1 {
                refuse!(
                    span,
                    "`{symbol}` can only be given buffers of scalars, and `{}` is not one",
                    plan.pipeline.name_of(source)
                );
            }
            if let Source::Stage(source) = source {
                let is_shared = graph
                    .order
                    .iter()
                    .any(|&other| other != stage && graph.producers[other.0].contains(&source));
                store(
                    plan,
                    source,
                    if is_shared {
                        Level::Root
                    } else {
                        level.clone()
                    },
                    symbol,
                )?;
            }
        }
    }
    Ok(())
}

/// Gives a stage memory that `symbol` can address, at `default` unless a directive has placed it.
fn store(plan: &mut Plan, stage: StageId, default: Level, symbol: &str) -> Result<()> {
    let (own, definition) = (&mut plan.stages[stage.0], plan.pipeline.stage(stage));
    if let Some(span) = own.placed_by.filter(|_| own.compute_level().is_none()) {
        refuse!(
            span,
            "`{symbol}` works on the memory of `{}`, so that cannot be inlined",
            definition.name
        );
    }
    if own.placed_by.is_none() && plan.pipeline.output_of(stage).is_none() {
        (own.compute, own.placed_by) = (Placement::At(default), Some(definition.span));
    } else if own.compute_level().is_none() {
        own.compute = Placement::At(Level::Root);
    }
    Ok(())
}
