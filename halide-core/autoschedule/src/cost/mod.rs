//! The cost function: the time of one group, from the target's description and its fitted prices.
//!
//! [`tree`] finds each definition's [`loops`] and the boxes that they touch. [`instructions`] prices
//! the arithmetic, the [`accesses`], the spills and the chains of dependences, and [`traffic`] the trips
//! through each cache. This file shares the sum out among a CPU's threads, and [`gpu`] among a GPU's.

pub mod accesses;
mod drift;
pub mod friction;
mod gpu;
mod instructions;
pub mod loops;
mod risk;
mod spanning;
pub mod traffic;
pub mod tree;

use crate::bodies::Bodies;
use crate::model::coords::{Coord, FIRST_RANGE};
use crate::model::sizes::FEW;
use crate::model::{Model, Role};
use crate::state::{Place, State};
use accesses::{Lanes, Passage};
use std::iter::Sum;
use tree::{Tree, Visit};

/// The most instructions in an unrolled body, for each vector register. More are slow to compile.
const MOST_SIZE_PER_REGISTER: f64 = 24.0;
/// What a definition's storage, and each of its loops, add to the code, in instructions.
const SIZE_OF_VISIT: f64 = 40.0;
const SIZE_OF_LOOP: f64 = 25.0;
/// Code of this many instructions must halve the time, to be worth its time to compile.
const DOUBLING_SIZE: f64 = 60_000.0;
/// Where scratch memory is minded, each doubling of a group's past so many bytes must save this share of the time.
const AMPLE_SCRATCH: f64 = 10e6;
const SCRATCH_SHARE: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// In nanoseconds.
    pub time: f64,
    /// The instructions in the code.
    pub size: f64,
    /// The time that it is likely to lose, for its [`risk`].
    pub risk: f64,
    /// The most bytes of scratch memory that a group uses at once.
    pub scratch: f64,
}

impl Cost {
    /// What the search makes least.
    pub fn score(self) -> f64 {
        let doublings = (self.scratch / AMPLE_SCRATCH).max(1.0).log2();
        (self.time + self.risk)
            * (1.0 + self.size / DOUBLING_SIZE)
            * (1.0 + SCRATCH_SHARE * doublings)
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), |all, it| Cost {
            time: all.time + it.time,
            size: all.size + it.size,
            risk: all.risk + it.risk,
            scratch: all.scratch.max(it.scratch),
        })
    }
}

/// A state, with the bodies that its inlining gives.
pub struct Pricer<'a> {
    pub model: &'a Model,
    pub bodies: &'a Bodies,
    pub friction: &'a [Vec<f64>],
    pub state: &'a State,
    /// Each definition's place among the bodies.
    pub body_of: &'a [usize],
}

/// The time of two things that go on at once, where a share of the shorter still counts.
fn overlapped(a: f64, b: f64, share: f64) -> f64 {
    a.max(b) + share.min(1.0) * a.min(b)
}

impl Pricer<'_> {
    pub fn tree(&self, anchor: usize) -> Option<Tree> {
        Tree::of(self.model, self.bodies, self.state, self.body_of, anchor)
    }

    /// Whether a definition's vectors lie across the rows of something that this axis goes along.
    pub fn crosses(&self, def: usize, axis: usize) -> bool {
        let is_crossed = |node: usize, coords: &[Coord]| {
            let own = &self.model.nodes[node];
            let passage = Passage {
                machine: &self.model.machine,
                node: own,
                dense: self.state.dense[node],
                tiling: &self.state.tilings[def],
            };
            passage.lanes(coords) == Lanes::Crossed(axis)
        };
        let work = &self.model.works[def];
        let mut loads = self.bodies.all[self.body_of[def]]
            .loads
            .iter()
            .map(|&it| &self.bodies.loads[it]);
        is_crossed(work.node, &work.site)
            || loads.any(|loads| {
                loads
                    .patterns
                    .iter()
                    .any(|it| is_crossed(loads.node, &it.coords))
            })
    }

    /// The multiple at which a visit's tiles are made to start along an axis. That settles `x >> 1` and
    /// `x & 1` within each.
    pub fn block(&self, visit: &Visit, axis: usize) -> i64 {
        let (work, tiling) = (&self.model.works[visit.def], &visit.loops.tiling);
        let pace = self.bodies.all[self.body_of[visit.def]].pace[axis];
        let node = &self.model.nodes[work.node];
        let is_ours = pace < 1.0
            && self.state.is_anchor(self.model, visit.def)
            && node.defs.len() == 1
            && node.step.is_none()
            && self.model.by_planes.is_none()
            && (node.role == Role::Free
                || self.model.is_output(work.node) && node.role == Role::Root)
            && tiling.cut[axis] >= 0
            && work.extent(axis) > FEW;
        match is_ours {
            true => (1 << tiling.span(axis).trailing_zeros()).min(1 << (1.0 / pace).log2() as u32),
            false => 1,
        }
    }

    /// The cost of each visit, or `None` if the group cannot or should not be compiled.
    pub fn costs(&self, tree: &Tree) -> Option<Vec<Cost>> {
        let machine = &self.model.machine;
        let most = MOST_SIZE_PER_REGISTER * f64::from(machine.description.registers.vectors);
        let mut all = Vec::with_capacity(tree.visits.len());
        for visit in &tree.visits {
            let (own, tiling) = (instructions::of(self, tree, visit), &visit.loops.tiling);
            // A few channels share enough to be worth it, and interleaved ones must be stored together.
            let axes = self.model.works[visit.def].axes();
            let mut axes = axes.filter(|it| it.extent > FEW);
            if own.size > most && axes.any(|it| tiling.unrolled[it.id] > 1) {
                return None;
            }
            all.push(own);
        }
        let times = match machine.is_gpu {
            true => gpu::times(self, tree, &all)?,
            false => self.times(tree, &all),
        };
        let stored = self
            .stored_at_root(tree)
            .map(|it| self.model.nodes[it].total_bytes());
        let scratch = stored.sum::<f64>() + self.held_by_tasks(tree);
        let (common, mut costs) = (
            risk::of_group(self, tree, times.iter().sum()),
            Vec::with_capacity(all.len()),
        );
        for ((visit, own), time) in tree.visits.iter().zip(all).zip(times) {
            let tiling = &visit.loops.tiling;
            let splits = tiling
                .cut
                .iter()
                .chain([&tiling.step, &tiling.run, &tiling.chunk])
                .filter(|it| **it != 0)
                .count();
            costs.push(Cost {
                time,
                size: own.size + SIZE_OF_VISIT + SIZE_OF_LOOP * splits as f64,
                risk: time * (common + risk::of_visit(self, tree, visit))
                    + risk::of_scratch(self, visit),
                scratch,
            });
        }
        Some(costs)
    }

    /// The stages in scratch memory at the root that a group reads or writes. A GPU's memory is not counted.
    pub fn stored_at_root(&self, tree: &Tree) -> impl Iterator<Item = usize> {
        let touched = tree.scopes[0].touches.iter().map(|it| it.node);
        touched.filter(|&id| {
            self.state.places[id] == Place::Root
                && self.model.nodes[id].role == Role::Free
                && !self.model.machine.is_gpu
        })
    }

    /// The bytes of a group's members, on all threads.
    pub fn held_by_tasks(&self, tree: &Tree) -> f64 {
        let threads = self.model.machine.threads;
        tree.scopes[0].held * threads.min(tree.visits[0].loops.tasks)
    }

    fn times(&self, tree: &Tree, all: &[instructions::Instructions]) -> Vec<f64> {
        let (machine, anchor) = (&self.model.machine, &tree.visits[0]);
        let (prices, tasks) = (&machine.prices, anchor.loops.tasks);
        let threads = machine.threads.min(tasks);
        let (traffic, ahead) = traffic::of(self, tree, threads);
        let mut times = Vec::with_capacity(all.len());
        for (own, traffic) in all.iter().zip(traffic) {
            let busy = overlapped(own.issue + traffic.near, own.chain, prices.chain_overlap);
            times.push(overlapped(busy, traffic.far, prices.traffic_overlap));
        }
        let work: f64 = times.iter().sum();
        times[0] += overlapped(work + ahead.near, ahead.far, prices.prefetch_overlap) - work;
        if tasks == 1.0 {
            return times;
        }
        let waiting = 1.0 + prices.imbalance * threads / tasks;
        times[0] += anchor.times * tasks * prices.task;
        times.iter_mut().for_each(|time| *time *= waiting / threads);
        times[0] += anchor.times * (prices.wake + self.merge(tree));
        times
    }

    /// The time to clear the partial results of a factored update, and to merge them.
    fn merge(&self, tree: &Tree) -> f64 {
        let (machine, anchor) = (&self.model.machine, &tree.visits[0]);
        let node = &self.model.nodes[self.model.works[anchor.def].node];
        if anchor.loops.tiling.cut[FIRST_RANGE..]
            .iter()
            .all(|&it| it == 0)
        {
            return 0.0;
        }
        let vectors = (node.total_bytes() / machine.vector_bytes()).max(node.components);
        let each = 2.0 * machine.prices.dense_store + 2.0 * machine.prices.dense_load;
        anchor.loops.tasks * (vectors * each + node.total_bytes() * machine.prices.shared_byte)
    }
}
