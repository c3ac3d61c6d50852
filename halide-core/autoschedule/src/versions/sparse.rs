//! The version for calls that read a stored stage at few points, far apart.
//!
//! `out(x) = f(x * step) + f(x * step + 1)` stores `f` over `step` points for each one of `out`, where
//! inlining would evaluate it twice. So a call first compares the two amounts of work, from its regions:
//!
//! ```text
//! points of f's box × work of f  >  6 × (2 × points of out) × work of f + a little
//! ```
//!
//! That also tells a resampling that shrinks a great deal from one that does not.

use super::{Choice, number, product};
use crate::model::sizes::buffers;
use crate::model::{Model, Node};
use crate::state::Place;
use halide_analysis::regions::{Region, Regions};
use halide_ir::{Expr, Source};
use halide_manifest::diagnostic::Result;

pub const LABEL: &str = "a stored stage would be read at only a few of its points";

/// A point of a box is this many times cheaper than one that is gathered.
const DENSE_GAIN: f64 = 6.0;
/// A box of so many points costs no more than waking the threads.
const FEW_POINTS: f64 = 16384.0;
/// If a loop's length is unknown, the box may have this many times the points of all the buffers.
const MOST_GROWTH: f64 = 16.0;
/// A body with more copies of one stage would take too long to compile.
const MOST_PLACES: f64 = 256.0;

/// A test for the calls in which a choice would store far too much. `None` if there are no such calls, or
/// if inlining could not serve them either.
pub fn condition(choice: &Choice) -> Result<Option<Expr>> {
    let Some(best) = &choice.best else {
        return Ok(None);
    };
    let (script, space) = &choice.scheduler.spaces[best.state.model];
    let model = &space.model;
    let sparse = model.order.iter().map(|&it| (it, &model.nodes[it]));
    let sparse = Vec::from_iter(sparse.filter(|it| it.1.reach.is_sparse));
    let is_stored = |id: usize| best.state.places[id] != Place::Inline;
    let is_too_long = |node: &Node| !node.is_copy && node.reach.places > MOST_PLACES;
    if !sparse.iter().any(|it| is_stored(it.0)) || sparse.iter().any(|it| is_too_long(it.1)) {
        return Ok(None);
    }
    let pipeline = &script.plan.pipeline;
    let flow = Regions::new(pipeline, &script.plan.meanings).of_call()?;
    let box_of = |node: &Node| {
        let region = node.source.and_then(|it| match it {
            Source::Stage(stage) => flow.stored.get(&stage),
            other => flow.needed.get(&other),
        });
        region.map_or(number(0.0), points)
    };
    let given = sum(buffers(pipeline).map(|it| points(&Region::of(&it.1.part))));
    let (mut stored, mut inlined) = (Vec::new(), Vec::new());
    for (id, node) in sparse {
        let uses = node.reach.uses.iter();
        let uses = sum(uses.map(|it| box_of(&model.nodes[it.0]) * number(DENSE_GAIN * it.1)));
        let mut allowed = uses + number(FEW_POINTS);
        if node.reach.is_repeated {
            allowed = allowed + given * number(MOST_GROWTH);
        }
        let weight = number(weight(model, node));
        inlined.extend((is_stored(id) || !node.is_copy).then(|| allowed * weight));
        stored.extend(is_stored(id).then(|| box_of(node) * weight));
    }
    Ok(Some(sum(stored).gt(sum(inlined))))
}

/// About the operations for one point of a node.
fn weight(model: &Model, node: &Node) -> f64 {
    let each = model.works[node.defs.clone()].iter().map(|work| {
        let operations = work.operations.iter().flat_map(|it| it.counts);
        work.steps() * (1.0 + operations.sum::<f64>())
    });
    each.sum()
}

fn points(region: &Region) -> Expr {
    let extents = (0..region.dims.len()).map(|dim| region.extent(dim));
    region.used.select(product(extents), number(0.0))
}

fn sum(terms: impl IntoIterator<Item = Expr>) -> Expr {
    let sum = terms.into_iter().reduce(|all, it| all + it);
    sum.unwrap_or(number(0.0))
}
