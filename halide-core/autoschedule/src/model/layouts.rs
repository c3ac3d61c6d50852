//! The dimensions that are worth trying as a stage's dense one.
//!
//! Its own first dimensions always are, up to the first long one. A later one means a transposition
//! somewhere, so it is tried only where vectors along the rows would be awkward.

use super::coords::{Coord, INNER_LOOPS};
use super::sizes::FEW;
use super::work::Work;
use super::{Model, Node};

/// A dimension that is longer than this fills vectors.
const LONG_ROW: i64 = 16;

pub fn dense_dims(model: &Model, id: usize) -> Vec<usize> {
    let node = &model.nodes[id];
    let row = (0..node.whole.len()).find(|&dim| node.extent(dim) > LONG_ROW);
    let is_worth = |&dim: &usize| {
        node.extent(dim) > FEW && row.is_none_or(|row| dim <= row || gains(model, id, row, dim))
    };
    let mut dims = Vec::from_iter((0..node.whole.len()).filter(is_worth));
    // A few channels can share a vector with the next dimension.
    let is_packed = !model.machine.is_gpu
        && !node.is_copy
        && node.whole.len() > 1
        && matches!(node.extent(0), 2 | FEW);
    dims.extend((dims.is_empty() || is_packed).then_some(0));
    dims
}

/// Whether a node, or one of its readers, might be better off with `dim` dense than `row`.
fn gains(model: &Model, id: usize, row: usize, dim: usize) -> bool {
    let works = |node: &Node| &model.works[node.defs.clone()];
    let is_awkward = |work: &Work| {
        let gathers = |it: &Coord| {
            it.moves_with(row)
                && !it.moves_with(dim)
                && (it.wild != 0 || it.slopes[row].abs() > FEW as f64)
        };
        let is_crossed = |coords: &[Coord]| coords.first().is_some_and(|it| it.follows(dim));
        work.axis(row).is_none()
            || work
                .reads
                .iter()
                .any(|read| read.coords.iter().any(gathers) || is_crossed(&read.coords))
    };
    let reads_across = |work: &Work| {
        let mut reads = work.reads.iter().filter(|it| it.node == id);
        reads.any(|read| {
            let (along, down) = (&read.coords[row], &read.coords[dim]);
            let is_summed = along.moves != 0 && along.moves & !INNER_LOOPS == 0;
            down.wild == 0
                && along.moves & down.moves == 0
                && down.moves != 0
                && (along.wild != 0 || is_summed || down.follows(0))
        })
    };
    let node = &model.nodes[id];
    works(node).iter().any(is_awkward)
        || node
            .readers
            .iter()
            .any(|&it| works(&model.nodes[it]).iter().any(reads_across))
}
