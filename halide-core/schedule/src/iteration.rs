//! The stages that an iteration hands from step to step. Each is computed whole, at the root of the step,
//! in memory that lowering lays out for two copies.

use super::{Graph, Level, Placement, Plan};
use halide_ir::StageId;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// Places those stages, and refuses the directives that would place or store them otherwise.
pub fn place(plan: &mut Plan) -> Result<()> {
    if plan.pipeline.iterations.is_empty() {
        return Ok(());
    }
    let graph = Graph::of(&plan.pipeline);
    for iteration in plan.pipeline.iterations.clone() {
        let results = iteration.carried.iter().map(|it| it.result);
        for stage in iteration.parts().into_iter().chain(results) {
            if graph.order.contains(&stage) {
                at_root(plan, stage, iteration.span)?;
            }
        }
        for carried in &iteration.carried {
            for stage in [carried.state, carried.result] {
                let own = plan.of(stage);
                let has_loops = stage == carried.result && !own.nests[0].is_as_written();
                if let Some(span) = own
                    .needs_own_memory
                    .or(own.needs_storage.filter(|_| has_loops))
                {
                    refuse!(
                        span,
                        "`{}` is the memory of `{}`; schedule that stage instead",
                        plan.name(stage),
                        plan.name(carried.next)
                    );
                }
                plan.stages[stage.0].storage_order = plan.of(carried.next).storage_order.clone();
            }
            for stage in [carried.state, carried.next, carried.result] {
                if graph.order.contains(&stage) {
                    let own = &mut plan.stages[stage.0];
                    own.needs_own_memory.get_or_insert(iteration.span);
                    own.needs_storage.get_or_insert(iteration.span);
                }
            }
        }
    }
    Ok(())
}

fn at_root(plan: &mut Plan, stage: StageId, span: Span) -> Result<()> {
    let own = plan.of(stage);
    let is_elsewhere = !matches!(own.compute, Placement::At(Level::Root));
    let outer = own
        .store
        .iter()
        .chain(&own.hoist)
        .find(|it| !matches!(it.0, Level::Root));
    let unwanted = [
        own.placed_by.filter(|_| is_elsewhere),
        outer.map(|it| it.1),
        own.folds.values().next().map(|it| it.1),
        own.memory.map(|it| it.1),
        own.memoized,
        own.concurrent,
    ];
    if let Some(span) = unwanted.into_iter().flatten().next() {
        refuse!(
            span,
            "a loop hands `{}` from one step to the next, so it is computed whole in each step, in the loop's own memory; remove this directive",
            plan.name(stage)
        );
    }
    let own = &mut plan.stages[stage.0];
    own.compute = Placement::At(Level::Root);
    own.placed_by.get_or_insert(span);
    Ok(())
}
