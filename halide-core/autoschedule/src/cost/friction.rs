//! What each layout of a node would cost it and all its producers, over their best.
//!
//! The beam chooses a reader's vectors before it has seen the producers. But if a pyramid starts with a
//! lookup of eight neighbouring values, every level should have those in one vector, and the last level
//! is chosen first. So this is worked out beforehand, from the inputs forwards, as if all were stored.

use super::accesses::Passage;
use crate::model::work::Work;
use crate::model::{Model, Role};
use crate::state::Tiling;

/// For each node and each of its dimensions, in the unit of one thread's time.
pub fn of(model: &Model) -> Vec<Vec<f64>> {
    let mut all = Vec::from_iter(
        model
            .nodes
            .iter()
            .map(|it| vec![0.0; it.whole.len().max(1)]),
    );
    for &id in model.order.iter().rev() {
        let node = &model.nodes[id];
        if node.dense_dims.len() < 2 {
            continue;
        }
        let works = &model.works[node.defs.clone()];
        let share = if node.role == Role::Free {
            node.demand / node.points
        } else {
            1.0
        };
        let time = |&dense: &usize| {
            share
                * works
                    .iter()
                    .map(|work| time(model, &all, work, dense))
                    .sum::<f64>()
        };
        let times = Vec::from_iter(node.dense_dims.iter().map(time));
        let least = times.iter().copied().fold(f64::MAX, f64::min);
        node.dense_dims
            .iter()
            .zip(times)
            .for_each(|(&dense, time)| all[id][dense] = time - least);
    }
    all
}

/// About the time of a definition whose vectors lie along a dimension.
fn time(model: &Model, frictions: &[Vec<f64>], work: &Work, dense: usize) -> f64 {
    let (machine, mut tiling) = (&model.machine, Tiling::PLAIN);
    let most = if machine.is_gpu {
        1
    } else {
        machine.vector_bytes() as i64 / i64::from(work.widths.1.max(2))
    };
    if work.axis(dense).is_some() {
        (tiling.across, tiling.lanes) = (
            Some(dense),
            1 << most.min(work.extent(dense)).max(1).ilog2(),
        );
    }
    if dense == 0 && i64::from(tiling.lanes) == work.extent(0) && work.axis(1).is_some() {
        tiling.packed = (most / work.extent(0)).clamp(1, 4) as i32;
    }
    // Any block could be transposed.
    tiling.unrolled.fill(u8::MAX);
    let vectors = work.iterations / f64::from(tiling.lanes * tiling.packed);
    let mut time = vectors
        * machine.prices.simple
        * work.operations.iter().flat_map(|it| it.counts).sum::<f64>();
    for &producer in &model.nodes[work.node].producers {
        let node = &model.nodes[producer];
        let in_layout = |&dense: &usize| {
            let passage = Passage {
                machine,
                node,
                dense,
                tiling: &tiling,
            };
            let loads =
                work.reads
                    .iter()
                    .filter(|it| it.node == producer)
                    .map(|read| match machine.is_gpu {
                        true => {
                            read.repeats * passage.thread_load(&read.coords, node.total_bytes())
                        }
                        false => read.repeats * passage.load(&read.coords, 1.0).0,
                    });
            vectors * loads.sum::<f64>() + frictions[producer][dense]
        };
        time += node
            .dense_dims
            .iter()
            .map(in_layout)
            .fold(f64::MAX, f64::min);
    }
    time
}
