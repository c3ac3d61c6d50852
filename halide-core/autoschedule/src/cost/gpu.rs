//! The time of a kernel. A task is a block, a tile is a thread, and a member is in shared memory or, in
//! a tile, in registers.

use super::drift::reads_move_together;
use super::instructions::Instructions;
use super::loops::Setting;
use super::traffic::{bytes, missed};
use super::tree::Tree;
use super::{Pricer, overlapped};
use crate::model::coords::FIRST_RANGE;
use crate::state::{Level, Place};
use crate::write::factoring::{GPU_PARTS, GPU_THREADS};
use halide_ir::{ASSURED_SHARED_BYTES, TYPICAL_GPU, WARP_LANES};

/// The registers of a thread that hold addresses and counters, and all that it can have.
const SPARE_REGISTERS: f64 = 24.0;
const MOST_REGISTERS: f64 = 255.0;

/// The time of each visit, or `None` if no device could run the kernel.
pub fn times(pricer: &Pricer, tree: &Tree, all: &[Instructions]) -> Option<Vec<f64>> {
    let (model, anchor) = (pricer.model, &tree.visits[0]);
    let (prices, tiling) = (&model.machine.prices, &anchor.loops.tiling);
    let (mut blocks, mut threads) = (
        anchor.loops.tasks,
        tiling.cut.iter().map(|&it| f64::from(it.max(1))).product(),
    );
    if tiling.is_factored(&model.works[anchor.def]) {
        (blocks, threads) = (GPU_PARTS as f64, GPU_THREADS as f64);
    }
    let (mut shared, mut issues) = (0.0, Vec::new());
    for (visit, own) in tree.visits.iter().zip(all) {
        let (work, all_threads) = (&model.works[visit.def], anchor.times * blocks * threads);
        issues.push(match pricer.state.places[work.node] {
            Place::At(..) if !visit.course.is_rigid => return None,
            _ if matches!(visit.setting, Setting::Spanning(_)) => own.issue,
            Place::At(_, Level::Tile) if visit.loops.all.iter().any(|it| it.axis < FIRST_RANGE) => {
                return None;
            }
            Place::At(_, Level::Tile) => own.issue,
            Place::At(..) => {
                shared += if work.definition == 0 {
                    visit.stored_bytes
                } else {
                    0.0
                };
                // The threads take turns, and the last turn leaves some of them idle.
                let turns = own.starts / (visit.times * threads);
                own.issue * turns.ceil() / turns
                    + visit.times * threads * prices.visit
                    + own.starts * prices.iteration
            }
            _ => own.issue + all_threads * prices.iteration,
        });
    }
    if shared > ASSURED_SHARED_BYTES as f64 || !reads_move_together(pricer, tree) {
        return None;
    }
    let multiprocessors = f64::from(TYPICAL_GPU.multiprocessors);
    let room = (f64::from(TYPICAL_GPU.shared_bytes) / shared.max(1.0)).floor();
    let registers = all.iter().map(|it| it.registers).fold(0.0, f64::max);
    let registers = threads * (SPARE_REGISTERS + registers).min(MOST_REGISTERS);
    let room = room
        .min(f64::from(TYPICAL_GPU.registers) / registers)
        .max(1.0);
    let resident =
        (blocks / multiprocessors).clamp(1.0, room.min(TYPICAL_GPU.most_resident_blocks.into()));
    let points: f64 = tiling.unrolled[..FIRST_RANGE]
        .iter()
        .map(|&it| f64::from(it))
        .product();
    let worth = 1.0 + (points - 1.0) * prices.tile_point_share;
    let occupancy = (resident * threads * worth / f64::from(TYPICAL_GPU.busy_threads)).min(1.0);
    let spread = (blocks / multiprocessors).min(1.0);
    let warps = (threads / WARP_LANES as f64).min(1.0);
    let issue: f64 = issues.iter().sum();
    let busy = overlapped(issue / warps, traffic(pricer, tree), prices.traffic_overlap)
        / occupancy.sqrt()
        / spread;
    // The threads that are resident at once wait for their chains together.
    let chain = all.iter().map(|it| it.chain).sum::<f64>()
        / (resident * threads * multiprocessors * spread);
    let time = overlapped(busy, chain, prices.chain_overlap)
        + anchor.times * (prices.wake + blocks * prices.task);
    Some(
        issues
            .into_iter()
            .map(|own| time * (own + 1.0) / (issue + all.len() as f64))
            .collect(),
    )
}

/// Each byte passes through memory once, unless it stays in the cache, and through that for each block.
fn traffic(pricer: &Pricer, tree: &Tree) -> f64 {
    let (model, anchor) = (pricer.model, &tree.visits[0]);
    let (prices, caches) = (&model.machine.prices, &model.machine.description.caches);
    let block = tree.task();
    let mut time = 0.0;
    for touch in block.touches.iter().filter(|it| !it.is_local) {
        let node = &model.nodes[touch.node];
        let passed = if node.is_argument {
            model.argument_bytes
        } else {
            2.0 * node.total_bytes()
        };
        let all = block.runs * bytes(pricer, touch);
        let once = all.min(anchor.times * node.total_bytes());
        time += all * prices.shared_byte
            + once * missed(passed, caches.shared_bytes) * prices.memory_byte;
    }
    time
}
