//! Gives the dimensions of some sources another order, throughout a pipeline. The values stay the same.
//!
//! With the order `[1, 0]` for all three sources:
//!
//! ```text
//! rows(x, y) = input(x - 1, y) + input(x + 1, y)        rows(y, x) = input(y, x - 1) + input(y, x + 1)
//! out(x, y) = rows(x, y) + rows(x, y + 1)               out(y, x) = rows(y, x) + rows(y + 1, x)
//! ```
//!
//! A schedule of the second suits a caller whose images are stored by columns. Each dimension of a buffer keeps
//! its variables, by which lowering finds its stride.

use halide_analysis::regions::Graph;
use halide_ir::{
    Expr, InputId, Kind, LoopRange, Map, Pipeline, Read, Rewriter, Set, Source, Stage, StageId, Var,
};
use std::cmp::Reverse;

/// For each source that is turned: for each of its new dimensions, the old one.
pub type Orders = Map<Source, Vec<usize>>;

/// Whether nothing but its stages and buffers names a dimension by its number.
pub fn can_turn(pipeline: &Pipeline) -> bool {
    pipeline.iterations.is_empty()
        && pipeline.duties.is_empty()
        && pipeline.stages.iter().all(|it| it.external().is_none())
}

pub fn reordered<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&old| items[old].clone()).collect()
}

/// The order that exchanges two of so many dimensions.
pub fn exchanging(rank: usize, [a, b]: [usize; 2]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..rank);
    order.swap(a, b);
    order
}

/// Where two dimensions of a stage are exchanged, also exchanges the two of each stage that it reads along them.
pub fn pass_on(pipeline: &Pipeline, orders: &mut Orders) {
    for id in Graph::of(pipeline).order.into_iter().rev() {
        let Some(order) = orders.get(&Source::Stage(id)) else {
            continue;
        };
        let moved = Vec::from_iter((0..order.len()).filter(|&dim| order[dim] != dim));
        let Ok(moved) = <[usize; 2]>::try_from(moved) else {
            continue;
        };
        let stage = pipeline.stage(id);
        let vars = moved.map(|dim| vars_along(stage, dim));
        let mut seen = Set::default();
        for expr in stage.exprs() {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Read(read) = node.kind()
                    && let Source::Stage(producer) = read.source
                    && pipeline.output_of(producer).is_none()
                    && let Some(pair) = pair_along(read, &vars)
                {
                    let own = || exchanging(read.coords.len(), pair);
                    orders.entry(read.source).or_insert_with(own);
                }
                true
            });
        }
    }
}

/// The variables that stand for one dimension of a stage, in any of its definitions.
fn vars_along(stage: &Stage, dim: usize) -> Vec<Var> {
    let assignments = stage.updates.iter().flat_map(|it| &it.assignments);
    let in_sites = assignments.flat_map(|it| it.site[dim].vars());
    in_sites.chain([stage.vars[dim]]).collect()
}

/// The two coordinates of a read that go along those dimensions.
fn pair_along(read: &Read, vars: &[Vec<Var>; 2]) -> Option<[usize; 2]> {
    let along = |own: &[Var], other: Option<usize>| {
        let dims = (0..read.coords.len()).filter(|&dim| Some(dim) != other);
        // A coordinate that data chooses may depend on both.
        dims.filter(|&dim| read.coords[dim].uses_any(own))
            .min_by_key(|&dim| read.coords[dim].has_reads())
    };
    let first = along(&vars[0], None)?;
    Some([first, along(&vars[1], Some(first))?])
}

/// The pipeline must be one that [can be turned](can_turn).
pub fn turn(pipeline: &mut Pipeline, orders: &Orders) {
    if orders.is_empty() {
        return;
    }
    for output in &pipeline.outputs {
        let own = orders.get(&Source::Stage(output.stage));
        let agrees = |input| orders.get(&Source::Input(input)) == own;
        assert!(
            output.in_place_of.is_none_or(agrees),
            "an `InOut` has one order"
        );
    }
    let mut rewriter = Rewriter::new(
        |_| true,
        |node: Expr| match node.kind() {
            Kind::Read(read) if orders.contains_key(&read.source) => {
                let coords = reordered(&read.coords, &orders[&read.source]);
                Expr::new(
                    Kind::Read(Read {
                        coords,
                        ..read.clone()
                    }),
                    node.ty(),
                )
            }
            _ => node,
        },
    );
    for (index, stage) in pipeline.stages.iter_mut().enumerate() {
        stage.map_exprs(&mut |expr| rewriter.apply(expr));
        if let Some(order) = orders.get(&Source::Stage(StageId(index))) {
            turn_definitions(stage, order);
        }
    }
    let inputs = pipeline.inputs.iter_mut().enumerate();
    let inputs = inputs.map(|(index, input)| (Source::Input(InputId(index)), input));
    let outputs = pipeline.outputs.iter_mut();
    let outputs = outputs.map(|it| (Source::Stage(it.stage), &mut it.buffer));
    for (source, buffer) in inputs.chain(outputs) {
        if let Some(order) = orders.get(&source) {
            buffer.dims = reordered(&buffer.dims, order);
            buffer.part = reordered(&buffer.part, order);
        }
    }
}

fn turn_definitions(stage: &mut Stage, order: &[usize]) {
    stage.vars = reordered(&stage.vars, order);
    for update in &mut stage.updates {
        for assignment in &mut update.assignments {
            assignment.site = reordered(&assignment.site, order);
        }
        for each in &mut update.loops {
            if let LoopRange::Domain(dim) = &mut each.range {
                *dim = order
                    .iter()
                    .position(|old| old == dim)
                    .expect("an order has each dimension");
            }
        }
        // The ranges stay last, and in their order.
        update.loops.sort_by_key(|each| match each.range {
            LoopRange::Domain(dim) => Reverse(Some(dim)),
            LoopRange::Range { .. } => Reverse(None),
        });
    }
}
