//! Takes a long fold out of the loops that do not change it.
//!
//! ```text
//! out(x) = input(x) - (0..n).map(input).sum()             the sum moves to a stage of no dimensions
//! for y, for x: f[y] += g(x, y) - (0..n).map(…y…).sum()   it moves to a stage over `y`
//! ```
//!
//! The new stage is computed at the root. A fold stays if it reads a stage that is not at hand there.

use super::{Graph, Level, Placement, Plan, sources_read};
use halide_ir::{Expr, Fold, Kind, LoopRange, Map, Rewriter, Set, Source, Stage, StageId, Var};

/// A loop of up to this many steps stays, since a stage would cost a GPU a copy from the host.
const FEW_STEPS: i64 = 128;

pub fn compute_once(plan: &mut Plan) {
    let (graph, mut made) = (Graph::of(&plan.pipeline), Map::<&Fold, StageId>::default());
    for &stage in &graph.order {
        let mut reads = Vec::new();
        for definition in 0..=plan.pipeline.stage(stage).updates.len() {
            for (node, vars) in movable(plan, &graph, stage, definition) {
                let Kind::Fold(fold, component) = node.kind() else {
                    continue;
                };
                let id = *made
                    .entry(fold)
                    .or_insert_with(|| add_stage(plan, stage, fold, &vars));
                let coords = vars.iter().map(|var| var.expr()).collect();
                reads.push((
                    node,
                    Expr::read(Source::Stage(id), *component, coords, node.scalar()),
                ));
            }
        }
        if !reads.is_empty() {
            let mut replacement = Rewriter::replacing(&reads);
            plan.pipeline.stages[stage.0].map_exprs(&mut |expr| replacement.apply(expr));
        }
    }
}

/// The results of the folds that should leave a definition, each with the loop variables that it uses.
fn movable(plan: &Plan, graph: &Graph, stage: StageId, definition: usize) -> Vec<(Expr, Vec<Var>)> {
    let own = plan.pipeline.stage(stage);
    let exprs = definition
        .checked_sub(1)
        .map_or_else(|| own.values.clone(), |update| own.updates[update].exprs());
    let (loops, mut seen, mut found) = (own.loops(definition), Set::default(), Vec::new());
    let mut pending = exprs;
    while let Some(expr) = pending.pop() {
        expr.walk_unseen(&mut seen, &mut |node| {
            let Kind::Fold(fold, _) = node.kind() else {
                return node.has_folds();
            };
            let (used, unused): (Vec<_>, Vec<_>) =
                loops.iter().rev().partition(|(var, _)| node.uses(*var));
            let is_range = |(_, range): &(Var, LoopRange)| matches!(range, LoopRange::Range { .. });
            let is_repeated = unused.iter().any(is_range) || used.is_empty() && !unused.is_empty();
            if is_repeated && is_long(fold) && is_at_hand(plan, graph, stage, node) {
                found.push((node, used.into_iter().map(|(var, _)| var).collect()));
            } else {
                pending.extend(
                    fold.initial
                        .iter()
                        .copied()
                        .chain([fold.start, fold.end])
                        .chain(fold.invariants()),
                );
            }
            false
        });
    }
    found
}

fn is_long(fold: &Fold) -> bool {
    let steps = fold
        .end
        .as_i64()
        .zip(fold.start.as_i64())
        .map(|(end, start)| end - start);
    steps.is_none_or(|steps| steps > FEW_STEPS)
        && fold.accumulators.iter().all(|var| !var.ty().is_vector())
}

/// Whether all that a fold in `stage` reads is at hand at the root.
fn is_at_hand(plan: &Plan, graph: &Graph, stage: StageId, result: Expr) -> bool {
    let read = sources_read(&[result]);
    if read.iter().any(|it| matches!(it, Source::Local(_))) {
        return false;
    }
    let producers = read.into_iter().filter_map(|source| match source {
        Source::Stage(id) => Some(id),
        _ => None,
    });
    let upstream = graph.upstream(producers);
    upstream
        .iter()
        .all(|&id| match plan.of(id).compute_level() {
            Some(Level::Loop { stage: owner, .. }) => id != stage && upstream.contains(owner),
            _ => id != stage,
        })
}

fn add_stage(plan: &mut Plan, reader: StageId, fold: &Fold, used: &[Var]) -> StageId {
    let vars = Vec::from_iter(used.iter().map(|var| Var::index(var.name())));
    let renamed = Vec::from_iter(used.iter().copied().zip(vars.iter().map(|var| var.expr())));
    let mut renaming = Rewriter::substituting(&renamed);
    let own = plan.pipeline.stage(reader);
    let id = plan.add_stage(Stage {
        name: format!("{}.once", own.name),
        span: own.span,
        vars,
        values: (0..fold.next.len())
            .map(|place| renaming.apply(fold.result(place)))
            .collect(),
        updates: Vec::new(),
    });
    plan.stages[id.0].compute = Placement::At(Level::Root);
    id
}
