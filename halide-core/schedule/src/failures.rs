//! Keeps a schedule from changing which calls fail.
//!
//! A stage with updates reports a failure in whichever slice it computes, so every schedule must compute the
//! same slices: those of the box that the call needs. At the root it does. Inside a loop it computes the boxes
//! of that loop's iterations, which make up the call's only if the stage *follows* an output:
//!
//! ```text
//! out(x) = sums(x - 1) + sums(x + 1)      the boxes x - 1..=x + 1 leave no gap
//! out(x) = sums(2 * x)                    the boxes 2 * x..=2 * x leave out the odd slices
//! ```

use super::{Level, Placement, Plan};
use halide_analysis::regions::{Graph, Regions, sources_read};
use halide_ir::{
    BinOp, Expr, Kind, LoopRange, Map, Pipeline, Set, Source, Stage, StageId, Update, Var,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// What moves one dimension of a stage's box, by at most one at a time.
#[derive(Clone, Copy, PartialEq)]
enum Leader {
    Nothing,
    Output(StageId, usize),
}

/// The stages that report failures, and of which a loop's boxes could leave gaps.
pub fn with_gaps(pipeline: &Pipeline) -> Vec<StageId> {
    let reports =
        |stage: StageId| pipeline.output_of(stage).is_none() && pipeline.stage(stage).reports();
    if !(0..pipeline.stages.len()).map(StageId).any(reports) {
        return Vec::new();
    }
    let (mut regions, arguments) = (
        Regions::new(pipeline, &pipeline.stages),
        pipeline.argument_vars(),
    );
    // A dimension that may have gaps has no leader.
    let mut leaders = Map::<StageId, Vec<Option<Leader>>>::default();
    for output in &pipeline.outputs {
        let dims = 0..output.buffer.dims.len();
        leaders.insert(
            output.stage,
            dims.map(|dim| Some(Leader::Output(output.stage, dim)))
                .collect(),
        );
    }
    // An iteration's boxes follow no output.
    for stage in pipeline.iterations.iter().flat_map(|it| it.parts()) {
        leaders.insert(stage, vec![None; pipeline.stage(stage).vars.len()]);
    }
    let mut found = Vec::new();
    for stage in regions.graph.order.clone().into_iter().rev() {
        let (own, Some(led)) = (pipeline.stage(stage), leaders.get(&stage).cloned()) else {
            continue;
        };
        found.extend((reports(stage) && !has_no_gaps(own, &led)).then_some(stage));
        for definition in 0..=own.updates.len() {
            let lead = |(var, range)| match range {
                LoopRange::Domain(dim) => (var, led[dim]),
                LoopRange::Range { .. } => (var, Some(Leader::Nothing)),
            };
            let vars = Map::from_iter(own.loops(definition).into_iter().map(lead));
            for group in regions.summary(stage, definition).iter() {
                let is_whole = group.limits.is_empty()
                    && group.gaps.is_empty()
                    && group
                        .tests
                        .iter()
                        .all(|test| test.vars().iter().all(|var| arguments.contains(var)));
                for access in &group.accesses {
                    let Source::Stage(producer) = access.source else {
                        continue;
                    };
                    let of = |base| leader_of(base, &vars, &arguments).filter(|_| is_whole);
                    let asked = Vec::from_iter(access.coords.iter().map(|coord| of(coord.base)));
                    if producer != stage {
                        let known = leaders.entry(producer).or_insert(asked.clone());
                        known
                            .iter_mut()
                            .zip(asked)
                            .for_each(|(known, asked)| *known = known.filter(|_| *known == asked));
                    }
                }
            }
        }
    }
    found
}

fn has_no_gaps(stage: &Stage, leaders: &[Option<Leader>]) -> bool {
    let is_sliced = |&dim: &usize| {
        let mut loops = stage.updates.iter().flat_map(|update| &update.loops);
        stage.values[0].has_reports()
            || loops.any(|each| matches!(each.range, LoopRange::Domain(own) if own == dim))
    };
    let sliced = Vec::from_iter((0..leaders.len()).filter(is_sliced).map(|dim| leaders[dim]));
    sliced
        .iter()
        .enumerate()
        .all(|(place, leader)| match leader {
            Some(Leader::Output(..)) => !sliced[..place].contains(leader),
            leader => leader.is_some(),
        })
}

fn leader_of(index: Expr, vars: &Map<Var, Option<Leader>>, arguments: &Set<Var>) -> Option<Leader> {
    let of = |operand| leader_of(operand, vars, arguments);
    match *index.kind() {
        _ if index.has_reads() || index.has_folds() => None,
        _ if index.vars().iter().all(|var| arguments.contains(var)) => Some(Leader::Nothing),
        // Any other variable is a fold's, which runs whole at each point.
        Kind::Var(var) => vars.get(&var).copied().unwrap_or(Some(Leader::Nothing)),
        Kind::Binary(BinOp::Div | BinOp::DivEuclid, a, by) if by.is_constant() => of(a),
        Kind::Binary(BinOp::Add | BinOp::Sub | BinOp::Min | BinOp::Max, a, b) => {
            match (of(a)?, of(b)?) {
                (Leader::Nothing, leader) | (leader, Leader::Nothing) => Some(leader),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Computes those stages at the root, unless a directive has put one elsewhere, which is an error.
pub fn place(plan: &mut Plan, with_gaps: &[StageId]) -> Result<()> {
    for &stage in with_gaps {
        let (own, name) = (
            &mut plan.stages[stage.0],
            &plan.pipeline.stages[stage.0].name,
        );
        if let (Placement::At(Level::Loop { .. }), Some(span)) = (&own.compute, own.placed_by) {
            refuse!(
                span,
                "`{name}` can fail, and here it would skip slices that it computes at the root: compute it there, or keep it from failing"
            );
        }
        own.compute = Placement::At(Level::Root);
    }
    Ok(())
}

/// Whether a definition before an update can fail at a point that the update writes and nothing needs.
/// `rfactor` would leave that point out.
pub fn may_fail_where_only_written(pipeline: &Pipeline, stage: StageId, definition: usize) -> bool {
    let own = pipeline.stage(stage);
    let (earlier, update) = (&own.updates[..definition - 1], &own.updates[definition - 1]);
    let slices = |update: &Update, dim| {
        let mut ranges = update.loops.iter().map(|each| each.range);
        ranges.any(|range| matches!(range, LoopRange::Domain(own) if own == dim))
    };
    let scattered = Vec::from_iter((0..own.vars.len()).filter(|&dim| !slices(update, dim)));
    if scattered.is_empty() || !pipeline.stages.iter().any(Stage::reports) {
        return false;
    }
    let grown = earlier
        .iter()
        .filter(|other| scattered.iter().any(|&dim| slices(other, dim)));
    let exprs = Vec::from_iter(grown.flat_map(Update::exprs).chain(own.values.clone()));
    exprs.iter().any(|expr| expr.has_reports()) || {
        let producers = sources_read(&exprs).into_iter().filter_map(|it| match it {
            Source::Stage(producer) if producer != stage => Some(producer),
            _ => None,
        });
        reporter_among(pipeline, &Graph::of(pipeline), producers).is_some()
    }
}

/// A stage that reports failures, of these and all that they depend on.
pub fn reporter_among(
    pipeline: &Pipeline,
    graph: &Graph,
    stages: impl IntoIterator<Item = StageId>,
) -> Option<StageId> {
    let mut upstream = graph.upstream(stages).into_iter();
    upstream.find(|&stage| pipeline.stage(stage).reports())
}

/// A cache must not keep the values of a stage that has failed, and only the root can tell that one has.
pub fn check_memoized(plan: &Plan) -> Result<()> {
    for (id, own) in plan.stages.iter().enumerate() {
        if let (Some(span), Some(Level::Loop { .. })) = (own.memoized, own.compute_level()) {
            let graph = Graph::of(&plan.pipeline);
            if let Some(failing) = reporter_among(&plan.pipeline, &graph, [StageId(id)]) {
                refuse!(
                    span,
                    "`{}` can fail, so this can be memoized only at the root",
                    plan.name(failing)
                );
            }
        }
    }
    Ok(())
}
