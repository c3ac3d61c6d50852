//! The bytes that a group moves through the caches.
//!
//! The iterations of a loop together touch more of a node than the whole loop does, if they touch some
//! points again. Those bytes come from whichever cache can hold all that one iteration touches. The same
//! goes for a member's values, between the visit that writes them and those that read them.

use super::Pricer;
use super::tree::{Motion, Scope, Touch, Tree};
use crate::bodies::{Loads, Pattern};
use crate::model::Role;
use crate::model::coords::FIRST_RANGE;
use crate::model::sizes::length;
use crate::state::Place;

/// The hardware follows this many runs through memory at once.
const STREAMS: f64 = 32.0;
/// So many cost nothing more than one.
const EASY_STREAMS: f64 = 6.0;
/// If the length of an argument's rows is a guess, it is taken to be a multiple of this many bytes.
const LIKELY_PERIOD: f64 = 2048.0;
/// The sets of the nearest cache repeat after this many bytes.
const LONGEST_PERIOD: f64 = 4096.0;
/// A source of fewer bytes stays in a core's own cache, and is not worth asking for early.
const PREFETCHED_BYTES: f64 = 1e6;

/// Times, as if one thread did it all.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Between a core's own caches.
    pub near: f64,
    /// Beyond them.
    pub far: f64,
}

/// The traffic of each visit, and that which the anchor asks for a step ahead.
pub fn of(pricer: &Pricer, tree: &Tree, threads: f64) -> (Vec<Traffic>, Traffic) {
    let (model, state) = (pricer.model, pricer.state);
    let (caches, prices) = (&model.machine.description.caches, &model.machine.prices);
    let contention = (threads / prices.saturating_threads).max(1.0);
    let (mut all, mut ahead) = (
        vec![Traffic::default(); tree.visits.len()],
        Traffic::default(),
    );
    let (prefetched, mut held) = (
        prefetched(pricer, tree),
        Vec::with_capacity(tree.scopes.len()),
    );
    for scope in &tree.scopes {
        let outside = scope.touches.iter().filter(|it| !it.is_local);
        held.push(scope.held + outside.map(|it| room(pricer, it)).sum::<f64>());
        let distance = match scope.parent {
            _ if scope.is_loop => held[held.len() - 1],
            Some(parent) => held[parent],
            None => f64::MAX,
        };
        if distance <= caches.nearest_bytes.into() {
            continue;
        }
        for touch in scope.touches.iter().filter(|it| !it.is_local) {
            let moved = moved_again(pricer, tree, scope, touch);
            let node = &model.nodes[touch.node];
            let is_written = model.works[tree.visits[touch.visit].def].node == touch.node;
            let is_streamed = !node.defs.is_empty() && state.tilings[node.defs.start].streams;
            let is_streamed = is_streamed && state.places[touch.node] == Place::Root;
            // The bytes that pass through one core's caches, and through the shared one, meanwhile.
            let (private, shared) = match scope.parent {
                Some(_) => (distance, distance * threads),
                None if is_streamed => (f64::MAX, f64::MAX),
                None => {
                    let all = if node.is_argument {
                        model.argument_bytes
                    } else {
                        2.0 * node.total_bytes()
                    };
                    // Another core may have touched it last.
                    (if threads > 1.0 { f64::MAX } else { all }, all)
                }
            };
            let misses = [
                (private, caches.nearest_bytes),
                (private, caches.private_bytes),
                (shared, caches.shared_bytes),
            ];
            let [first, second, last] =
                misses.map(|(passed, capacity)| moved * missed(passed, capacity));
            if first == 0.0 {
                continue;
            }
            let mut traffic = Traffic {
                near: first * prices.private_byte,
                far: second * prices.shared_byte + last * prices.memory_byte * contention,
            };
            if is_written && is_streamed && scope.parent.is_none() {
                (traffic.near, traffic.far) = (0.0, moved * prices.streamed_byte * contention);
            } else if is_written {
                traffic.far *= prices.write_share;
            }
            // A member's rows lie end to end.
            if state.places[touch.node] == Place::Root {
                let run = run_bytes(pricer, tree, touch);
                traffic.near += first * prices.private_run / run;
                traffic.far += (second * prices.shared_run + last * prices.memory_run) / run;
                traffic.far *= 1.0
                    + prices.stream_share
                        * (streams(pricer, tree, touch.visit) - EASY_STREAMS).max(0.0);
            }
            if scope.parent.is_none() && prefetched.contains(&touch.node) {
                ahead.near += moved * prices.prefetched_byte;
                ahead.far += std::mem::take(&mut traffic.far);
            }
            all[touch.visit].near += traffic.near;
            all[touch.visit].far += traffic.far;
        }
    }
    (all, ahead)
}

/// The bytes of a touch that its scope's parent does not account for.
fn moved_again(pricer: &Pricer, tree: &Tree, scope: &Scope, touch: &Touch) -> f64 {
    let own = scope.runs * bytes(pricer, touch);
    let parent = scope.parent.map(|it| &tree.scopes[it]);
    match parent.and_then(|it| Some((it.runs, it.touch(touch.node)?))) {
        Some((runs, outer)) if scope.is_loop => (own - runs * bytes(pricer, outer)).max(0.0),
        Some((_, outer)) if !outer.is_local && outer.visit == touch.visit => 0.0,
        _ => own,
    }
}

/// Whether a node is large, and whole before its readers start.
fn is_worth_fetching(pricer: &Pricer, id: usize) -> bool {
    let node = &pricer.model.nodes[id];
    // A stage that is not ours to place is priced as a root, wherever it is really computed.
    let may_be_inside = matches!(node.role, Role::Untouched | Role::Pinned);
    pricer.state.places[id] == Place::Root
        && !may_be_inside
        && node.total_bytes() >= PREFETCHED_BYTES
}

/// The nodes that the anchor asks for a step ahead.
pub fn prefetched(pricer: &Pricer, tree: &Tree) -> Vec<usize> {
    let step = tree
        .step()
        .filter(|_| tree.visits[0].loops.tiling.prefetches);
    let touches = step.iter().flat_map(|&it| &tree.scopes[it].touches);
    let wanted = touches.filter(|it| {
        matches!(it.course.motion, Motion::Along(..))
            && is_worth_fetching(pricer, it.node)
            && it.node != pricer.model.works[tree.visits[0].def].node
            && !it.course.is_wild
    });
    wanted.map(|it| it.node).collect()
}

/// The nodes that a scan down a narrow column asks for some rows ahead, since the hardware cannot guess them.
pub fn scanned(pricer: &Pricer, tree: &Tree, visit: usize) -> Vec<usize> {
    let (model, own) = (pricer.model, &tree.visits[visit]);
    let work = &model.works[own.def];
    if work.is_pointwise || work.ranges.len() != 1 || own.loops.tiling.swept == 0 {
        return Vec::new();
    }
    let loads = pricer.bodies.all[pricer.body_of[own.def]].loads.iter();
    let is_wanted = |loads: &&Loads| {
        let dense = pricer.state.dense[loads.node];
        let goes_down = |pattern: &Pattern| {
            let mut coords = pattern.coords.iter().enumerate();
            pattern.guard == 0
                && coords.clone().all(|(_, it)| it.wild == 0 && !it.is_wrapped)
                && coords.any(|(dim, it)| dim != dense && it.follows(FIRST_RANGE))
        };
        let touch = tree.scopes[own.deepest].touch(loads.node);
        is_worth_fetching(pricer, loads.node)
            && loads.patterns.iter().all(goes_down)
            && touch.is_some_and(|it| run_bytes(pricer, tree, it) < LONGEST_PERIOD)
    };
    let wanted = loads.map(|&it| &pricer.bodies.loads[it]).filter(is_wanted);
    wanted.map(|it| it.node).collect()
}

/// The share of what is used again that has left a cache, after this many other bytes.
pub fn missed(passed: f64, capacity: u32) -> f64 {
    // A real cache is between one and three times what a pipeline can count on.
    ((passed / f64::from(capacity) - 1.0) / 2.0).clamp(0.0, 1.0)
}

/// The bytes of one row of a touch, and how many rows it has.
fn rows(pricer: &Pricer, touch: &Touch) -> (f64, f64) {
    let (node, dense) = (
        &pricer.model.nodes[touch.node],
        pricer.state.dense[touch.node],
    );
    let (mut row, mut rows) = (node.bytes, 1.0);
    // Rows that are whole lie end to end with those of the next dimension.
    let mut is_whole = true;
    for place in 0..node.whole.len() {
        let dim = if place == 0 {
            dense
        } else {
            place - usize::from(place <= dense)
        };
        let extent = length(touch.region[dim]);
        if node.interleaved.is_some_and(|it| it.0 == dim) {
            row *= node.stride;
        } else if is_whole {
            row *= extent;
            is_whole =
                extent >= length(node.whole[dim]) || pricer.state.places[touch.node] != Place::Root;
        } else {
            rows *= extent;
        }
    }
    (row, rows)
}

/// In whole lines.
pub fn bytes(pricer: &Pricer, touch: &Touch) -> f64 {
    let (row, rows) = rows(pricer, touch);
    let line = f64::from(pricer.model.machine.description.caches.line_bytes);
    (row.max(line) * rows).min(touch.most_bytes)
}

/// How far the visit that makes a touch goes along a row, while the hardware can follow it.
fn run_bytes(pricer: &Pricer, tree: &Tree, touch: &Touch) -> f64 {
    let mut run = f64::from(pricer.model.machine.description.caches.line_bytes);
    let mut scope = Some(&tree.scopes[tree.visits[touch.visit].deepest]);
    while let Some(own) = scope.and_then(|it| it.touch(touch.node)) {
        let (row, rows) = rows(pricer, own);
        run = run.max(row.min(own.most_bytes));
        if rows > STREAMS {
            break;
        }
        scope = scope.and_then(|it| it.parent).map(|it| &tree.scopes[it]);
    }
    run
}

/// How much of a cache a touch keeps from other uses. Rows that start a large power of two apart compete
/// for the same few sets, and only a stage's own rows are padded against that.
fn room(pricer: &Pricer, touch: &Touch) -> f64 {
    let (node, (row, rows)) = (&pricer.model.nodes[touch.node], rows(pricer, touch));
    if !node.is_argument || rows <= 2.0 * EASY_STREAMS {
        return bytes(pricer, touch);
    }
    let length = node.extent(pricer.state.dense[touch.node]) * node.bytes as i64;
    let period = if pricer.model.sizes.are_given {
        (1i64 << length.trailing_zeros()) as f64
    } else {
        LIKELY_PERIOD
    };
    (rows * row.max(period.min(LONGEST_PERIOD))).min(touch.most_bytes)
}

/// How many rows of buffers outside its group a visit goes along at once.
fn streams(pricer: &Pricer, tree: &Tree, visit: usize) -> f64 {
    let touches = tree.scopes[tree.visits[visit].deepest].touches.iter();
    let outside = touches
        .filter(|it| pricer.state.places[it.node] == Place::Root && it.most_bytes == f64::MAX);
    outside
        .map(|it| rows(pricer, it).1)
        .sum::<f64>()
        .min(STREAMS)
}
