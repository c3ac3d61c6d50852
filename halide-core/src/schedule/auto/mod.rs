//! A simple automatic schedule: store what would be recomputed, and make each stored stage
//! vectorised and parallel.

use super::{Factor, Graph, Level, Nest, Placement, Plan};
use crate::analysis::Linear;
use crate::diagnostic::Span;
use crate::ir::{BinOp, Expr, Kind, LoopKind, LoopRange, Map, Read, Set, Source, StageId, Target};

/// A stage with no more operations than this is cheaper to recompute than to store.
const TRIVIAL_OPERATIONS: usize = 2;
/// Rows in each parallel task.
const STRIP_ROWS: i64 = 8;

/// Places and schedules the stages that no directive has.
pub fn complete(plan: &mut Plan, target: &Target) {
    let graph = Graph::of(&plan.pipeline);
    let hosts: Set<StageId> = (plan.stages.iter())
        .flat_map(|own| {
            own.compute_level()
                .into_iter()
                .chain(own.store.iter().map(|(level, _)| level))
        })
        .filter_map(|level| match level {
            Level::Loop { stage, .. } => Some(*stage),
            Level::Root => None,
        })
        .collect();
    let mut reads: Map<StageId, Vec<&'static Read>> = Map::default();
    // The stages that are read at scattered points, so that their box may be far more than they need.
    let mut sparse = Set::default();
    for &stage in graph.order.iter().rev() {
        let (own, definition) = (plan.of(stage), plan.pipeline.stage(stage));
        let uses = reads.remove(&stage).unwrap_or_default();
        let is_sparse = sparse.contains(&stage)
            || uses
                .iter()
                .any(|read| !read.coords.iter().all(|&coord| is_compact(coord)));
        let points: Set<_> = uses.iter().map(|read| &read.coords).collect();
        let (operations, own_reads) = survey(&definition.exprs());
        let reused = points.len() > 1 || uses.iter().any(|read| is_in_fold(plan, read));
        let worthwhile =
            reused && operations > TRIVIAL_OPERATIONS && !own_reads.is_empty() && !is_sparse;
        let must_store = own.needs_storage.is_some()
            || hosts.contains(&stage)
            || !definition.updates.is_empty()
            || plan.pipeline.output_of(stage).is_some();
        let stored = own.placed_by.is_none()
            && (must_store || (worthwhile && !reads_placed(plan, &graph, stage)));
        for read in own_reads {
            if let Source::Stage(source) = read.source {
                reads.entry(source).or_default().push(read);
                if is_sparse && !stored {
                    sparse.insert(source);
                }
            }
        }
        if stored {
            plan.stages[stage.0].compute = Placement::At(Level::Root);
        }
        let at_root = matches!(plan.of(stage).compute, Placement::At(Level::Root));
        if at_root && plan.of(stage).needs_storage.is_none() && !hosts.contains(&stage) {
            schedule_loops(plan, stage, target);
        }
    }
}

/// Whether a stage upstream is placed in some loop, which this one must then stay inside.
fn reads_placed(plan: &Plan, graph: &Graph, stage: StageId) -> bool {
    let in_loop = |id: &StageId| matches!(plan.of(*id).compute, Placement::At(Level::Loop { .. }));
    graph.upstream([stage]).iter().any(in_loop)
}

/// Whether the read moves with a variable of a reduction, and so is repeated.
fn is_in_fold(plan: &Plan, read: &Read) -> bool {
    let arguments = plan.pipeline.argument_vars();
    let moving = |coord: &Expr| {
        coord
            .vars()
            .iter()
            .filter(|var| !arguments.contains(var))
            .count()
    };
    read.coords.iter().any(|coord| moving(coord) > 1)
}

/// Whether neighbouring points read neighbouring coordinates.
fn is_compact(coord: Expr) -> bool {
    Linear::of(coord).terms.iter().all(|&(term, coefficient)| {
        coefficient.abs() <= 2
            && match *term.kind() {
                Kind::Var(_) => true,
                Kind::Binary(BinOp::DivEuclid | BinOp::Div, a, b) => {
                    b.is_constant() && is_compact(a)
                }
                Kind::Binary(BinOp::Min | BinOp::Max, a, b) => is_compact(a) && is_compact(b),
                _ => false,
            }
    })
}

/// The number of operations on data, and the reads.
fn survey(exprs: &[Expr]) -> (usize, Vec<&'static Read>) {
    let (mut seen, mut operations, mut reads) = (Set::default(), 0, Vec::new());
    for expr in exprs {
        expr.walk_unseen(&mut seen, &mut |node| {
            match node.kind() {
                Kind::Read(read) => reads.push(read),
                Kind::Fold(..) => operations += TRIVIAL_OPERATIONS + 1,
                _ => operations += usize::from(node.has_reads()),
            }
            node.has_reads()
        });
    }
    (operations, reads)
}

fn schedule_loops(plan: &mut Plan, stage: StageId, target: &Target) {
    let definition = plan.pipeline.stage(stage);
    let narrowest = definition
        .values
        .iter()
        .map(|value| value.scalar().bytes())
        .min()
        .unwrap_or(4);
    let lanes = i64::from(target.vector_bytes() / narrowest.max(2));
    let channels = plan
        .expectations
        .get(&Source::Stage(stage))
        .and_then(|each| each.interleaved);
    let pure = (0..definition.vars.len()).rev().collect();
    let updates = definition.updates.iter().map(|update| {
        let dims = update.loops.iter().filter_map(|each| match each.range {
            LoopRange::Domain(dim) => Some(dim),
            LoopRange::Range { .. } => None,
        });
        dims.collect()
    });
    let independent: Vec<Vec<usize>> = [pure].into_iter().chain(updates).collect();
    let span = definition.span;
    for (nest, dims) in plan.stages[stage.0].nests.iter_mut().zip(independent) {
        let channel = channels.map(|(dim, _)| dim);
        vectorize_and_parallelize(nest, &dims, channel, lanes, span)
            .expect("legal on independent loops");
    }
}

/// `dims` are the dimensions of the outermost loops, which are independent.
fn vectorize_and_parallelize(
    nest: &mut Nest,
    dims: &[usize],
    channel: Option<usize>,
    lanes: i64,
    span: Span,
) -> crate::diagnostic::Result<()> {
    let place = |nest: &Nest, axis| {
        nest.loops
            .iter()
            .position(|each| each.axis == axis)
            .expect("a loop")
    };
    let axis_of = |dim| dims.iter().position(|&each| each == dim);
    let mut spatial = (0..dims.len())
        .rev()
        .filter(|&axis| Some(dims[axis]) != channel);
    let first = usize::from(channel == Some(0));
    let across = axis_of(first).and_then(|_| spatial.next());
    if let Some(rows) = spatial.next() {
        let at = place(nest, rows);
        let name = nest.names[rows].clone();
        nest.split(
            at,
            [&format!("{name}.strip"), &name],
            Factor::Constant(STRIP_ROWS),
            span,
        )?;
        nest.parallelize(at, span)?;
    }
    let mut vector = None;
    if let Some(across) = across {
        let at = place(nest, across);
        nest.expand(at, LoopKind::Vectorized, Factor::Constant(lanes), span)?;
        vector = Some(nest.loops[at + 1].axis);
    }
    if let Some((channel, vector)) = channel.and_then(axis_of).zip(vector) {
        let moved = nest.loops.remove(place(nest, channel));
        let at = place(nest, vector);
        nest.loops.insert(at, moved);
        nest.expand(at, LoopKind::Unrolled, Factor::Constant(4), span)?;
    }
    Ok(())
}
