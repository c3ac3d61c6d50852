//! A value that nothing uses is *touched*, so that the inputs must still hold what it reads. But no code computes
//! it, so a stage that only it reads cannot fail the call.

use halide_ir::{Callee, Expr, Kind, Pipeline, Set, Source, Stage, StageId};

/// The touches that would compute a stage which reports its own failures.
pub fn passed_over(pipeline: &Pipeline) -> Set<Expr> {
    let (mut touches, mut seen) = (Set::default(), Set::default());
    for expr in pipeline.stages.iter().flat_map(Stage::exprs) {
        expr.walk_unseen(&mut seen, &mut |node| {
            if matches!(node.kind(), Kind::Call(Callee::Touch, _)) {
                touches.insert(node);
            }
            node.has_reads()
        });
    }
    let may_fail = |touch: &Expr| match touch.kind() {
        Kind::Call(_, operands) => leads_to_a_report(pipeline, operands[1]),
        _ => false,
    };
    touches.retain(may_fail);
    touches
}

fn leads_to_a_report(pipeline: &Pipeline, value: Expr) -> bool {
    let (mut pending, mut seen) = (vec![value], Set::default());
    let mut reached = Set::<StageId>::default();
    while let Some(expr) = pending.pop() {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Read(read) = node.kind()
                && let Source::Stage(stage) = read.source
                && reached.insert(stage)
            {
                pending.extend(pipeline.stage(stage).exprs());
            }
            node.has_reads()
        });
    }
    let reports = |&it: &StageId| pipeline.stage(it).reports() || pipeline.ended_by(it).is_some();
    reached.iter().any(reports)
}
