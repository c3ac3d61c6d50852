//! A reduction that spans a GPU's block, as a matrix product does to share its operands.
//!
//! ```text
//! blocks of out
//!   total, a tile in each thread's registers
//!     for the outer ranges                    Sweep
//!       for chunks of the inner range         Chunk: `a.staged` and `b.staged`, in shared memory
//!         threads
//!           for the inner range
//!             the tile, unrolled
//!   threads
//!     the same tile of out
//! ```

use super::loops::{MOST_FILLED, Setting};
use super::tree::{Touch, Visit};
use crate::bodies::Loads;
use crate::model::Model;
use crate::model::coords::{AxisSet, FIRST_RANGE, FOLD, INNER_LOOPS};
use crate::model::sizes::length;
use crate::state::{Level, Place, State};

/// Whether a node in a thread's tile has members of its own, which the threads are to share.
pub fn is_asked(model: &Model, state: &State, node: usize) -> bool {
    let defs = &model.nodes[node].defs;
    let is_inside = |it: &Place| matches!(it, Place::At(host, _) if defs.contains(host));
    model.machine.is_gpu && state.places.iter().any(is_inside)
}

/// `None` unless each thread reads a tile that no other does, and nothing else reads the node. Only then do
/// the sums stay in registers. `tile` is what one of the anchor's threads touches with these loads.
pub fn setting(model: &Model, anchor: &Visit, loads: &Loads, tile: &Touch) -> Option<Setting> {
    let (tiling, rank) = (&anchor.loops.tiling, model.nodes[tile.node].whole.len());
    let mut extents = [1.0; FIRST_RANGE];
    (0..rank).for_each(|dim| extents[dim] = length(tile.region[dim]));
    let is_owned = |axis: usize| {
        let follows = |dim: usize| {
            loads
                .patterns
                .iter()
                .map(|it| &it.coords[dim])
                .all(|it| match dim == axis {
                    true => it.moves == 1 << axis && it.slopes[axis] == 1.0,
                    false => !it.moves_with(axis),
                })
        };
        axis < rank && extents[axis] == tiling.span(axis) as f64 && (0..rank).all(follows)
    };
    let mut threaded = (0..FIRST_RANGE).filter(|&it| tiling.cut[it] > 1);
    let is_small = extents.iter().product::<f64>() <= MOST_FILLED;
    (tile.visit == 0 && tile.course.is_rigid && is_small && threaded.all(is_owned))
        .then(|| Setting::Spanning(extents.map(|it| it.ceil() as u8)))
}

/// The ranges that have a constant length within one iteration of a level.
pub fn pinned(setting: Setting, level: Level) -> AxisSet {
    let ranges = INNER_LOOPS & (FOLD - 1);
    match (setting, level) {
        (Setting::Spanning(_), Level::Sweep) => ranges & !(1 << FIRST_RANGE),
        (Setting::Spanning(_), Level::Chunk) => ranges,
        _ => 0,
    }
}
