//! The checks that need the whole schedule. Lowering makes those that need regions or sizes.

use super::apply::describe;
use super::nest::With;
use super::{Graph, Level, Nest, NestLoop, Placement, Plan, dependence, gpu, locals};
use halide_ir::{LoopKind, Source, StageId};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// Refuses a plan that cannot be lowered as it asks. It also completes the plan: outputs go to the
/// root, GPU loops get their axes, and each update learns whether its iterations combine at once.
pub fn check(plan: &mut Plan) -> Result<()> {
    for output in plan.pipeline.outputs.clone() {
        place_output(plan, output.stage)?;
    }
    for own in &mut plan.stages {
        // A level that repeats the one inside it asks for what happens anyway.
        let compute = own.compute_level().cloned();
        own.store
            .take_if(|(store, _)| compute.as_ref().is_some_and(|level| level.same_as(store)));
        let store = own
            .store
            .as_ref()
            .map(|(level, _)| level)
            .or(compute.as_ref());
        own.hoist
            .take_if(|(hoist, _)| store.is_some_and(|level| level.same_as(hoist)));
    }
    let graph = Graph::of(&plan.pipeline);
    for stage in (0..plan.stages.len()).map(StageId) {
        check_placement(plan, &graph, stage)?;
    }
    for &stage in &graph.order {
        for definition in 0..plan.of(stage).nests.len() {
            let mut nest = plan.of(stage).nests[definition].clone();
            if let Some(with) = &nest.with {
                check_with(plan, &graph, (stage, definition), with)?;
            }
            check_nest(plan, &graph, (stage, definition), &mut nest)?;
            plan.stages[stage.0].nests[definition] = nest;
        }
    }
    Ok(())
}

fn place_output(plan: &mut Plan, stage: StageId) -> Result<()> {
    let (own, name) = (plan.of(stage), plan.name(stage));
    let elsewhere = own
        .placed_by
        .filter(|_| !matches!(own.compute, Placement::At(Level::Root)));
    if let Some(span) = elsewhere {
        refuse!(
            span,
            "`{name}` is an output, so it is computed at the root; return a stage that reads it instead"
        );
    }
    if let Some(span) = own.needs_own_memory {
        refuse!(
            span,
            "`{name}` is an output, so the caller's buffer is its storage"
        );
    }
    plan.stages[stage.0].compute = Placement::At(Level::Root);
    Ok(())
}

fn check_placement(plan: &Plan, graph: &Graph, stage: StageId) -> Result<()> {
    let (own, name) = (plan.of(stage), plan.name(stage));
    let Some(span) = own.needs_storage.or(own.placed_by) else {
        return Ok(());
    };
    if !graph.order.contains(&stage) {
        refuse!(
            span,
            "no output depends on `{name}`, so this directive would do nothing"
        );
    }
    if plan.is_substituted(stage) && own.needs_storage.is_some() {
        refuse!(
            span,
            "`{name}` is inlined, so it has no loops or storage; place it with `compute_root` or `compute_at`"
        );
    }
    let compute = own.compute_level().zip(own.placed_by);
    let others = [&own.store, &own.hoist]
        .into_iter()
        .flatten()
        .map(|(level, span)| (level, *span));
    for (level, span) in compute.into_iter().chain(others) {
        check_level(plan, graph, stage, level, span)?;
    }
    if let Some((_, span)) = own.ring {
        if own.store.is_some() || !own.folds.is_empty() {
            refuse!(
                span,
                "`{name}` slides or folds, and a ring buffer keeps each iteration's values apart; use one or the other"
            );
        }
        if own.hoist.is_none() {
            refuse!(
                span,
                "a ring buffer lasts for many iterations, so `{name}` needs `hoist_storage` outside the loop that computes it"
            );
        }
    }
    if let Some(span) = own.streams.filter(|_| own.nests[0].is_on_gpu()) {
        refuse!(
            span,
            "a GPU computes `{name}`, and only a CPU can stream its stores"
        );
    }
    if let Some(span) = own.streams
        && own.nests.len() > 1
    {
        refuse!(
            span,
            "`{name}` has updates, which read back what is stored, so it cannot stream its stores"
        );
    }
    Ok(())
}

fn check_level(
    plan: &Plan,
    graph: &Graph,
    stage: StageId,
    level: &Level,
    span: Span,
) -> Result<()> {
    let Level::Loop {
        stage: owner,
        definition,
        ref name,
    } = *level
    else {
        return Ok(());
    };
    let (own, owner_name) = (plan.name(stage), plan.name(owner));
    if owner == stage {
        refuse!(span, "`{own}` cannot be placed in one of its own loops");
    }
    if plan.is_substituted(owner) {
        refuse!(
            span,
            "`{owner_name}` is inlined, so it has no loop `{}`; place `{owner_name}` first, or use a loop of its consumer",
            name.text
        );
    }
    let shares_loops = |a: StageId, b| {
        plan.of(a)
            .nests
            .iter()
            .any(|nest| nest.with.as_ref().is_some_and(|with| with.stage == b))
    };
    let serves = |&other: &StageId| {
        (other == owner || shares_loops(other, owner) || shares_loops(owner, other))
            && graph.depends_on(other, stage)
    };
    if !graph.order.iter().any(serves) {
        refuse!(
            span,
            "`{owner_name}` does not read `{own}`, so `{own}` cannot be placed in its loops"
        );
    }
    let nests = &plan.of(owner).nests;
    let has_loop = |nest: &Nest| {
        nest.variants()
            .iter()
            .any(|variant| variant.find(&name.text).is_some())
    };
    let is_named =
        |&each: &usize| definition.is_none_or(|only| only == plan.of(owner).as_written(each));
    let candidates = Vec::from_iter((0..nests.len()).filter(is_named));
    if !candidates.iter().any(|&each| has_loop(&nests[each])) {
        let definition = candidates[candidates.len() - 1];
        nests[definition].position(name, &describe(plan, owner, definition))?;
    }
    Ok(())
}

fn check_nest(
    plan: &Plan,
    graph: &Graph,
    (stage, definition): (StageId, usize),
    nest: &mut Nest,
) -> Result<()> {
    for (_, special) in &mut nest.specializations {
        check_nest(plan, graph, (stage, definition), special)?;
    }
    let owner = describe(plan, stage, definition);
    for prefetch in &nest.prefetches {
        nest.position(&prefetch.at, &owner)?;
        if let Source::Stage(source) = prefetch.source {
            let name = plan.name(source);
            if !graph.depends_on(stage, source) {
                refuse!(prefetch.span, "{owner} does not read `{name}`");
            }
            if plan.is_substituted(source) {
                refuse!(
                    prefetch.span,
                    "`{name}` is inlined, so it has no memory to prefetch; name the input or stored stage that it reads"
                );
            }
        }
    }
    let updates = &plan.pipeline.stage(stage).updates;
    gpu::check(
        nest,
        &owner,
        definition.checked_sub(1).map(|it| &updates[it]),
    )?;
    if definition > 0 {
        locals::check(&updates[definition - 1], nest, &owner)?;
        nest.combines = dependence::check(plan, stage, definition, nest)?;
    }
    Ok(())
}

fn check_with(
    plan: &Plan,
    graph: &Graph,
    (stage, definition): (StageId, usize),
    with: &With,
) -> Result<()> {
    let (span, other) = (with.span, with.stage);
    let (own_name, other_name) = (
        describe(plan, stage, definition),
        describe(plan, other, with.definition),
    );
    if (other, with.definition) == (stage, definition) {
        refuse!(span, "{own_name} cannot share loops with itself");
    }
    if graph.depends_on(stage, other) || graph.depends_on(other, stage) {
        refuse!(
            span,
            "{own_name} and {other_name} cannot share loops, because one depends on the other"
        );
    }
    let same_level = match (
        plan.of(stage).compute_level(),
        plan.of(other).compute_level(),
    ) {
        (Some(a), Some(b)) => a.same_as(b),
        _ => false,
    };
    let is_kept = |it: StageId| {
        plan.pipeline
            .carrying(it)
            .is_some_and(|(_, own)| own.next != it)
    };
    let same_step =
        graph.steps[stage.0] == graph.steps[other.0] && !is_kept(stage) && !is_kept(other);
    if !same_level || !same_step || !graph.order.contains(&other) {
        refuse!(
            span,
            "{own_name} and {other_name} must be computed at the same place to share loops"
        );
    }
    let (own, theirs) = (
        &plan.of(stage).nests[definition],
        &plan.of(other).nests[with.definition],
    );
    let depth = own.position(&with.through, &own_name)? + 1;
    theirs.position(&with.through, &other_name)?;
    let outline = |nest: &Nest| -> Vec<_> {
        nest.loops
            .iter()
            .take(depth)
            .map(|each| {
                (
                    nest.names[each.axis].clone(),
                    std::mem::discriminant(&each.kind),
                )
            })
            .collect()
    };
    if outline(own) != outline(theirs) {
        refuse!(
            span,
            "{own_name} and {other_name} must have loops of the same names and kinds from the outermost down to `{}`",
            with.through.text
        );
    }
    let has_blocks =
        |loops: &[NestLoop]| (loops.iter()).any(|it| matches!(it.kind, LoopKind::GpuBlock(_)));
    if has_blocks(&own.loops[..depth])
        && [own, theirs]
            .iter()
            .any(|it| has_blocks(&it.loops[depth..]))
    {
        refuse!(
            span,
            "{own_name} and {other_name} must share all their block loops or none; name the innermost"
        );
    }
    for (member, definition, nest) in [(stage, definition, own), (other, with.definition, theirs)] {
        let update = definition
            .checked_sub(1)
            .map(|it| &plan.pipeline.stage(member).updates[it]);
        if update.is_some_and(|update| locals::carries_within(update, nest, depth)) {
            refuse!(
                span,
                "a loop that carries a local variable cannot be shared; name a loop outside it"
            );
        }
        let (member_plan, name) = (plan.of(member), plan.name(member));
        let versioned = member_plan
            .nests
            .iter()
            .any(|nest| !nest.specializations.is_empty());
        if plan.pipeline.stage(member).external().is_some() {
            refuse!(
                span,
                "an outside function computes `{name}`, so it has no loops to share"
            );
        }
        if versioned || member_plan.concurrent.or(member_plan.memoized).is_some() {
            refuse!(
                span,
                "`{name}` is specialised, concurrent or memoised, so it cannot share its loops"
            );
        }
    }
    Ok(())
}
