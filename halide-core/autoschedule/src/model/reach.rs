//! How each node is read, by all its readers together.
//!
//! A stored stage is computed over the box around all that is read of it. Some calls could make that
//! box far larger than what they need: `f(x * step)`, or `f(x) + f(x + distance)`. Such a stage is
//! *sparse*, and is inlined whatever the typical call would gain.

use super::Model;

/// A stage that is read at more places than this would lose more by inlining than a box is likely to.
const MOST_PLACES: f64 = 40.0;

/// How one node is read, if the sparse stages after it are inlined.
#[derive(Clone, Default)]
struct Reads {
    /// The offsets without a limit at which it is read, with all dimensions in one number.
    shifts: Vec<f64>,
    /// How many times it would be evaluated for one point of a stored reader.
    places: f64,
    is_stretched: bool,
}

/// Sets each node's `demand`, `is_sparse` and `is_guarded`.
pub fn find(model: &mut Model) {
    let mut all = vec![Reads::default(); model.nodes.len()];
    for &id in &model.order {
        let mut own = std::mem::take(&mut all[id]);
        let node = &mut model.nodes[id];
        let is_pure = node.defs.len() == 1 && !node.is_argument;
        node.is_sparse =
            is_pure && (own.is_stretched || own.shifts.len() > 1 && own.places <= MOST_PLACES);
        node.demand = if is_pure {
            node.demand.min(node.points)
        } else {
            node.points
        };
        if !node.is_sparse {
            own = Reads {
                shifts: vec![0.0],
                places: 1.0,
                is_stretched: false,
            };
        }
        let (share, is_guarded) = (node.demand / node.points, node.is_guarded);
        for work in &model.works[node.defs.clone()] {
            for read in &work.reads {
                let (source, reads) = (&mut model.nodes[read.node], &mut all[read.node]);
                source.demand += share * work.iterations * read.repeats;
                source.is_guarded |= is_guarded || read.guard != 0;
                reads.places += own.places;
                reads.is_stretched |= own.is_stretched || read.is_stretched;
                let shift = read.coords.iter().fold(0.0, |all, it| all * 3.5 + it.shift);
                for before in &own.shifts {
                    let shift = before + shift;
                    if reads.shifts.len() <= MOST_PLACES as usize && !reads.shifts.contains(&shift)
                    {
                        reads.shifts.push(shift);
                    }
                }
            }
        }
    }
    for (node, reads) in model.nodes.iter_mut().zip(all) {
        node.is_sparse |= reads.is_stretched || reads.shifts.len() > 1;
    }
}
