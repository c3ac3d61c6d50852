//! What a schedule must be predicted to gain, for each way in which it is unusual.
//!
//! The cost function is often a sixth out, and the search is drawn to where it is too low. That is seldom
//! the plain form, of strips with members that slide down them, which also suits the most sizes of call.
//! These shares are no part of a predicted time, and are not fitted.

use super::Pricer;
use super::tree::{Tree, Visit};
use crate::model::coords::FIRST_RANGE;
use crate::model::sizes::FEW;
use crate::state::{Level, Place};

/// Each doubling of a tile, since more calls then end in a partial one.
const TILE: f64 = 0.02;
/// Each doubling of a vector past two registers, unless a fold waits on it.
const WIDE: f64 = 0.06;
/// Tasks or runs that have part of each of several rows, and each halving of that part below [`WIDE_COLUMN`] bytes.
const COLUMNS: f64 = 0.04;
const WIDE_COLUMN: f64 = 2048.0;
/// A loop over runs, or ranges around the tiles of a reduction.
const REORDERED: f64 = 0.03;
/// A member that is outside its anchor's steps, or inside another member.
const UNSLID: f64 = 0.08;
/// A layout other than that of the stage's own dimensions.
const TURNED: f64 = 0.08;
/// Tasks of a fixed size, over their number. A machine may have far more cores than are priced.
const MANY_CORES: f64 = 1.2;
/// Strips for each thread, which wait for the slowest core, and wake them all for the smallest image.
const PER_THREAD: f64 = 0.03;
/// Each doubling of a task past so many nanoseconds, if there is one long dimension and its length is a
/// guess. A list of points may be a thousand times shorter than a signal.
const LONG_TASK: f64 = 0.02;
const ENOUGH_FOR_A_TASK: f64 = 30_000.0;
/// The shares for tasks of a fixed size, and for strips, are this many times as much if the size is a guess.
const SMALLER: f64 = 1.5;

/// The share for all of a group, which takes this time.
pub fn of_group(pricer: &Pricer, tree: &Tree, time: f64) -> f64 {
    let (model, anchor) = (pricer.model, &tree.visits[0]);
    let (work, tiling) = (&model.works[anchor.def], &anchor.loops.tiling);
    let mut share = 0.0;
    if model.machine.is_gpu {
        return share;
    }
    let smaller = if model.sizes.are_given { 1.0 } else { SMALLER };
    share += match tiling.cut.iter().any(|&it| it < 0) {
        true => PER_THREAD * smaller,
        false => (MANY_CORES * smaller / anchor.loops.tasks).min(1.0),
    };
    if !model.sizes.are_given
        && work.long_domains().count() == 1
        && tiling.cut.iter().all(|&it| it >= 0)
    {
        let each = time * model.machine.threads / anchor.loops.tasks / anchor.times;
        share += LONG_TASK * (each / ENOUGH_FOR_A_TASK).log2().max(0.0);
    }
    // A reduction's tile, or a scan, has its own reasons for columns.
    let has_ranges = tree
        .visits
        .iter()
        .any(|it| model.works[it.def].steps() > 16.0 * FEW as f64);
    if let ((Some(along), Some(_)), false) = (tiling.directions(work), has_ranges) {
        // Runs that hold a member keep it in the nearest cache.
        let holds = (pricer.state.places).contains(&Place::At(anchor.def, Level::Run));
        let runs =
            i64::from(tiling.run) * tiling.span(along) * i64::from(tiling.step != 1 && !holds);
        let widths = [tiling.cut[along].into(), runs].into_iter();
        if let Some(width) = widths.filter(|&it| it > 0).min() {
            let bytes = width as f64 * model.nodes[work.node].bytes;
            share += COLUMNS * (1.0 + (WIDE_COLUMN / bytes).log2().max(0.0));
        }
    }
    share
}

/// The share for one definition.
pub fn of_visit(pricer: &Pricer, tree: &Tree, visit: &Visit) -> f64 {
    let (model, state) = (pricer.model, pricer.state);
    let (work, tiling) = (&model.works[visit.def], &visit.loops.tiling);
    let node = &model.nodes[work.node];
    let axes = work
        .axes()
        .filter(|it| !model.sizes.are_given || it.extent > FEW || it.id == FIRST_RANGE);
    let mut share = TILE
        * axes
            .map(|it| f64::from(tiling.unrolled[it.id]))
            .product::<f64>()
            .log2();
    if model.machine.is_gpu {
        // A thread's loads are only in flight together if its loop is unrolled.
        return share - TILE * f64::from(tiling.unrolled[FIRST_RANGE]).log2();
    }
    let body = &pricer.bodies.all[pricer.body_of[visit.def]];
    if body.fold_chain == 0.0 {
        let registers =
            f64::from(tiling.lanes) * f64::from(body.widths.1) / model.machine.vector_bytes();
        share += WIDE * (registers / 2.0).log2().max(0.0);
    }
    if tiling.run > 0 || tiling.swept > 0 && work.is_reduction() {
        share += REORDERED;
    }
    if let Place::At(host, level) = state.places[work.node]
        && node.defs.len() == 1
        && !node.is_copy
        && (level == Level::Task || host != tree.visits[0].def)
    {
        share += UNSLID;
    }
    if !node.is_argument
        && node
            .dense_dims
            .iter()
            .any(|&it| it < state.dense[work.node] && node.extent(it) > FEW)
    {
        share += TURNED;
    }
    share
}

/// The time that a definition is likely to lose by leaving its result in memory. A benchmark keeps that in the
/// shared cache from call to call, but a program has other uses for the cache, and for the memory.
pub fn of_scratch(pricer: &Pricer, visit: &Visit) -> f64 {
    let model = pricer.model;
    let (work, machine) = (&model.works[visit.def], &model.machine);
    let node = &model.nodes[work.node];
    if machine.is_gpu
        || node.is_argument
        || pricer.state.places[work.node] != Place::Root
        || node.total_bytes() < machine.description.caches.private_bytes.into()
    {
        return 0.0;
    }
    let bytes = work.iterations.min(node.points) * node.bytes;
    node.repeats * bytes * machine.prices.memory_byte / machine.threads
}
