//! Computes once for a call the loops that are the same at every point.
//!
//! In `out(x) = input(x) - (0..n).map(input).sum()`, the sum moves to a stage of no dimensions at the root.

use super::{Graph, Level, Placement, Plan, sources_read};
use halide_ir::{Expr, Fold, Kind, Map, Rewriter, Set, Source, Stage, StageId, Var};

/// A loop of up to this many steps stays, since a stage would cost a GPU a copy from the host.
const FEW_STEPS: i64 = 128;

pub fn compute_once(plan: &mut Plan) {
    let (arguments, mut made) = (
        plan.pipeline.argument_vars(),
        Map::<&Fold, StageId>::default(),
    );
    let graph = Graph::of(&plan.pipeline);
    for &stage in &graph.order {
        let own = plan.pipeline.stage(stage);
        if own.vars.is_empty() && own.updates.is_empty() || own.external().is_some() {
            continue;
        }
        let (mut seen, mut moved) = (Set::default(), Vec::new());
        for expr in own.exprs() {
            expr.walk_unseen(&mut seen, &mut |node| match node.kind() {
                Kind::Fold(fold, _)
                    if is_same_everywhere(fold, &arguments)
                        && is_free_to_move(plan, &graph, stage, node) =>
                {
                    moved.push(node);
                    false
                }
                _ => node.has_folds(),
            });
        }
        let (name, span) = (format!("{}.once", own.name), own.span);
        let mut reads = Vec::new();
        for node in moved {
            let &Kind::Fold(ref fold, component) = node.kind() else {
                continue;
            };
            let id = *made.entry(fold).or_insert_with(|| {
                let values = (0..fold.next.len())
                    .map(|place| fold.result(place))
                    .collect();
                let id = plan.add_stage(Stage {
                    name: name.clone(),
                    span,
                    vars: Vec::new(),
                    values,
                    updates: Vec::new(),
                });
                plan.stages[id.0].compute = Placement::At(Level::Root);
                id
            });
            reads.push((
                node,
                Expr::read(Source::Stage(id), component, Vec::new(), node.scalar()),
            ));
        }
        if !reads.is_empty() {
            let mut replacement = Rewriter::replacing(&reads);
            plan.pipeline.stages[stage.0].map_exprs(&mut |expr| replacement.apply(expr));
        }
    }
}

fn is_same_everywhere(fold: &Fold, arguments: &Set<Var>) -> bool {
    let steps = fold
        .end
        .as_i64()
        .zip(fold.start.as_i64())
        .map(|(end, start)| end - start);
    let (mut used, mut bound) = (Vec::new(), Set::default());
    fold.result(0).walk(&mut |node| {
        used.extend(node.as_var());
        if let Kind::Fold(inner, _) = node.kind() {
            bound.extend(inner.bound_vars());
        }
        true
    });
    steps.is_none_or(|steps| steps > FEW_STEPS)
        && fold.accumulators.iter().all(|var| !var.ty().is_vector())
        && used
            .iter()
            .all(|var| arguments.contains(var) || bound.contains(var))
}

/// Whether all that a loop in `stage` reads is at hand at the root.
fn is_free_to_move(plan: &Plan, graph: &Graph, stage: StageId, result: Expr) -> bool {
    let producers = sources_read(&[result])
        .into_iter()
        .filter_map(|source| match source {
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
