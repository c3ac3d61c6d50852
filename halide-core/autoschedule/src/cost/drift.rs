//! Whether all the reads of a kernel's member move together.
//!
//! Shared memory and registers have a constant size. The box of `f(x) + f(x + 1)` has one in every block, but
//! that of `f(x) + f(2 * x)`, or of `f(x) + f(0)`, grows along the image. To tell these apart, each loop around a
//! member is moved by an amount of its own. How far a read then moves is its *drift*, and all the reads of a
//! member must have the same.

use super::Pricer;
use super::tree::{Tree, Visit};
use crate::model::channels::Channels;
use crate::model::coords::{AXES, Coord, FIRST_RANGE, members};
use crate::state::{Level, Place};

type Drift = [f64; FIRST_RANGE];

/// Drifts that differ by less are the same, but for rounding.
const ROUNDING: f64 = 1e-9;

/// No simple combination of these amounts gives another.
fn amount(axis: usize) -> f64 {
    (axis as f64 / 3.0).exp()
}

pub fn reads_move_together(pricer: &Pricer, tree: &Tree) -> bool {
    let (model, bodies) = (pricer.model, pricer.bodies);
    let mut drifts: Vec<(usize, Drift)> = Vec::new();
    // Readers come before their producers, so a member's drift is known when it is visited.
    for visit in &tree.visits {
        let own = model.works[visit.def].node;
        let known = drifts.iter().find(|it| it.0 == own);
        let region = known.map_or_else(|| of_blocks(pricer, visit), |it| it.1);
        for &loads in &bodies.all[pricer.body_of[visit.def]].loads {
            let loads = &bodies.loads[loads];
            let place = pricer.state.places[loads.node];
            if loads.node == own || !matches!(place, Place::At(..)) {
                continue;
            }
            let axes = axes_of(pricer, visit, &region, place);
            for pattern in &loads.patterns {
                let drift = drift_of(pricer, loads.node, &pattern.coords, &axes);
                match drifts.iter().find(|it| it.0 == loads.node) {
                    None => drifts.push((loads.node, drift)),
                    Some((_, first)) if is_same(first, &drift) => {}
                    Some(_) => return false,
                }
            }
        }
    }
    true
}

/// The drift of an anchor. Expected channels stand still, if each thread has them all.
fn of_blocks(pricer: &Pricer, anchor: &Visit) -> Drift {
    let (model, mut drift): (_, Drift) = (pricer.model, std::array::from_fn(amount));
    let work = &model.works[anchor.def];
    if let Some(Channels { stage, dim, count }) = model.channels
        && stage.0 == work.node
        && anchor.loops.tiling.span(dim) >= count
    {
        drift[dim] = 0.0;
    }
    drift
}

fn is_same(a: &Drift, b: &Drift) -> bool {
    a.iter().zip(b).all(|(a, b)| (a - b).abs() < ROUNDING)
}

/// The drift of each of a visit's axes, as a member at this place sees them. A range moves only if the member
/// is inside its loop.
fn axes_of(pricer: &Pricer, visit: &Visit, region: &Drift, place: Place) -> [f64; AXES] {
    let mut axes = [0.0; AXES];
    axes[..FIRST_RANGE].copy_from_slice(region);
    for range in &pricer.model.works[visit.def].ranges {
        let is_around = place == Place::At(visit.def, Level::Chunk)
            || place == Place::At(visit.def, Level::Sweep) && range.id != FIRST_RANGE;
        if is_around {
            axes[range.id] = amount(range.id);
        }
    }
    axes
}

/// A dimension that an update scatters along is stored whole, so it has no drift.
fn drift_of(pricer: &Pricer, node: usize, coords: &[Coord], axes: &[f64; AXES]) -> Drift {
    let works = &pricer.model.works[pricer.model.nodes[node].defs.clone()];
    let mut drift = [0.0; FIRST_RANGE];
    for (dim, coord) in coords.iter().enumerate() {
        if works.iter().all(|it| it.axis(dim).is_some()) {
            let moves = members(coord.moves).map(|axis| coord.slopes[axis] * axes[axis]);
            drift[dim] = moves.sum();
        }
    }
    drift
}
