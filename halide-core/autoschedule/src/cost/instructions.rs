//! The time that one definition's instructions take, if all that they touch is in the nearest cache.

use super::accesses::{Lanes, Passage};
use super::loops::Setting;
use super::tree::{Tree, Visit};
use super::{Pricer, overlapped};
use crate::bodies::{Body, Loads, Pattern, Sharing};
use crate::model::chains::unhidden;
use crate::model::coords::{AXES, AxisSet, FIRST_RANGE, FOLD, members};
use crate::model::sizes::length;
use crate::model::work::{CLASSES, Class, Work};
use crate::state::{Level, Place, Tiling};

/// The instructions that the cache of decoded ones holds.
const DECODED: f64 = 1500.0;
/// A loop of up to this many iterations tests each for the edges.
const UNPARTITIONED: f64 = 4.0;
/// A GPU's wait for its cache, over that for its memory, and the cycles that it waits for shared memory.
const CACHED_SHARE: f64 = 0.4;
const SHARED_CYCLES: f64 = 30.0;

#[derive(Clone, Copy, Default)]
pub struct Instructions {
    /// The time to issue them all.
    pub issue: f64,
    /// The time that iterations would wait for each other, if there were nothing else to do.
    pub chain: f64,
    /// How many are in the innermost body.
    pub size: f64,
    /// How many times the loops over ranges that are inside all its `domain()` loops start.
    pub starts: f64,
    /// The registers that a GPU's thread needs.
    pub registers: f64,
}

struct Counter<'a> {
    pricer: &'a Pricer<'a>,
    tree: &'a Tree,
    visit: &'a Visit,
    work: &'a Work,
    body: &'a Body,
    tiling: &'a Tiling,
    /// How many times the body of each axis's innermost loop runs.
    runs: [f64; AXES],
    tiles: f64,
    starts: f64,
    /// The axes that are unrolled, and those that are vectorised.
    unrolled: AxisSet,
    vectorized: AxisSet,
    arithmetic: f64,
    memory: f64,
    size: f64,
}

pub fn of(pricer: &Pricer, tree: &Tree, visit: &Visit) -> Instructions {
    let (work, tiling) = (&pricer.model.works[visit.def], &visit.loops.tiling);
    let mut counter = Counter {
        pricer,
        tree,
        visit,
        work,
        body: &pricer.bodies.all[pricer.body_of[visit.def]],
        tiling,
        runs: [visit.times; AXES],
        tiles: visit.times,
        starts: visit.times,
        unrolled: 0,
        vectorized: 0,
        arithmetic: 0.0,
        memory: 0.0,
        size: 0.0,
    };
    for each in &visit.loops.all {
        counter.tiles *= each.trips;
        counter.runs[each.axis] = counter.tiles;
        if each.axis < FIRST_RANGE {
            counter.starts = counter.tiles;
        }
    }
    for axis in work.axes() {
        counter.unrolled |= AxisSet::from(tiling.unrolled[axis.id] > 1) << axis.id;
    }
    if let Some(across) = tiling.across.filter(|_| !pricer.model.machine.is_gpu) {
        counter.vectorized = 1 << across | AxisSet::from(tiling.packed > 1) << 1;
    }
    counter.count()
}

impl Counter<'_> {
    fn count(mut self) -> Instructions {
        let (machine, bodies) = (&self.pricer.model.machine, self.pricer.bodies);
        let prices = &machine.prices;
        self.operations();
        let (mut edges, operations) = (0.0, self.size);
        for &loads in &self.body.loads {
            edges += self.loads(&bodies.loads[loads]);
        }
        let in_flight = (self.size - operations) * prices.early_load_share;
        self.stores();
        let (registers, (live, sums)) = (
            f64::from(machine.description.registers.vectors),
            self.live_registers(),
        );
        let spilled = (1.0 - registers / live).max(0.0);
        let steps = self.tiles * f64::from(self.tiling.unrolled[FIRST_RANGE]);
        self.memory += steps * (live + sums - registers).clamp(0.0, sums) * prices.spilled_sum;
        let undecoded = (1.0 - DECODED / self.size.max(1.0)).max(0.0);
        let crowding = self.tiles * self.size * (spilled * prices.spill + undecoded * prices.fetch);
        let mut issue = overlapped(self.arithmetic, self.memory, prices.port_overlap) + crowding;
        if machine.is_gpu && self.ends_in_range() {
            issue += self.tiles * prices.entry;
        } else if !machine.is_gpu {
            issue *= 1.0 + self.visit.loops.partial.min(1.0) * prices.tail_share;
            let rows = self
                .work
                .long_domains()
                .filter(|it| self.tiling.across != Some(it.id));
            issue *= 1.0
                + prices.copy_share
                    * rows
                        .map(|it| f64::from(self.tiling.unrolled[it.id]))
                        .product::<f64>()
                        .log2();
            issue += self.overhead() + edges;
        }
        Instructions {
            issue,
            chain: self.chain(),
            size: self.size,
            starts: self.starts,
            registers: live + sums + in_flight,
        }
    }

    /// Whether each tile goes from one step of a range to the next, with no other tile between.
    fn ends_in_range(&self) -> bool {
        let last = self.visit.loops.all.last();
        last.is_some_and(|it| it.axis >= FIRST_RANGE)
            || matches!(self.visit.setting, Setting::Spanning(_)) && !self.work.ranges.is_empty()
    }

    /// How many times something that depends on these axes runs. The rest of the loops it is hoisted from.
    fn runs_of(&self, axes: AxisSet) -> f64 {
        // A GPU's threads share nothing.
        let least = match self.pricer.model.machine.is_gpu {
            true => self.starts,
            false => self.visit.times,
        };
        match axes & FOLD {
            0 => members(axes).fold(least, |most, axis| most.max(self.runs[axis])),
            _ => self.tiles,
        }
    }

    /// How many copies of something unrolling makes.
    fn copies(&self, sharing: &Sharing) -> f64 {
        let mut copies = 1.0;
        for axis in members(self.unrolled) {
            let (count, fresh) = (f64::from(self.tiling.unrolled[axis]), sharing.fresh[axis]);
            let block = self.pricer.block(self.visit, axis) as f64;
            copies *= match sharing.pace[axis] {
                // Neighbouring vectors are too far apart to have anything but invariants in common.
                _ if self.vectorized & (1 << axis) != 0 => 1.0 + (count - 1.0) * fresh.ceil(),
                pace if pace < 1.0 && block == 1.0 => count,
                pace => 1.0 + (count * pace.max(1.0 / block) - 1.0) * fresh,
            };
        }
        copies
    }

    fn lanes(&self) -> f64 {
        f64::from(self.tiling.lanes * self.tiling.packed)
    }

    /// The registers that one of the widest values takes.
    fn width(&self) -> f64 {
        let machine = &self.pricer.model.machine;
        let bytes = if machine.is_gpu {
            4.0
        } else {
            machine.vector_bytes()
        };
        (self.lanes() * f64::from(self.body.widths.1) / bytes).max(1.0)
    }

    fn operations(&mut self) {
        let machine = &self.pricer.model.machine;
        let prices = &machine.prices;
        let each: [f64; CLASSES] = [
            prices.simple,
            prices.fused,
            prices.product,
            prices.conversion,
            prices.quotient,
            prices.integer_quotient,
            prices.call,
        ];
        let beside = self.width() * self.copies(&Sharing::NONE);
        for term in &self.body.terms {
            let (per_byte, share) = match term.axes & self.vectorized {
                _ if machine.is_gpu => (0.25, 1.0),
                0 => (0.0, prices.scalar_share),
                _ => (
                    self.lanes() / machine.vector_bytes(),
                    1.0 + prices.lone_share / beside,
                ),
            };
            let (mut time, mut instructions, mut count) = (0.0, 0.0, 0.0);
            for (class, price) in each.iter().enumerate() {
                if term.counts[class] > 0.0 {
                    let own =
                        match class == Class::Call as usize && !machine.is_gpu && per_byte > 0.0 {
                            true => term.counts[class] * self.lanes(),
                            false => term.counts[class].max(term.bytes[class] * per_byte),
                        };
                    time += own * price;
                    (instructions, count) = (instructions + own, count + term.counts[class]);
                }
            }
            let (runs, copies) = (self.runs_of(term.axes), self.copies(&term.sharing));
            self.arithmetic += runs * copies * time * share;
            self.size += copies * term.size * instructions / count;
        }
    }

    fn passage(&self, node: usize, dense: usize) -> Passage<'_> {
        let model = self.pricer.model;
        Passage {
            machine: &model.machine,
            node: &model.nodes[node],
            dense,
            tiling: self.tiling,
        }
    }

    /// Returns what their clamps cost at the image's edges.
    fn loads(&mut self, loads: &Loads) -> f64 {
        let (model, state) = (self.pricer.model, self.pricer.state);
        let node = &model.nodes[loads.node];
        let (time, size) = match state.places[loads.node] {
            Place::Undecided => {
                let mut best = (f64::MAX, 0.0);
                for &dense in &node.dense_dims {
                    let (mut time, size) = self.loads_in(loads, dense);
                    time += self.pricer.friction[loads.node][dense];
                    best = if time < best.0 { (time, size) } else { best };
                }
                best
            }
            _ => self.loads_in(loads, state.dense[loads.node]),
        };
        let shared = self.leader().map_or(0.0, |it| {
            let theirs = self
                .pricer
                .bodies
                .loads_of(self.pricer.body_of[it], loads.node);
            theirs.map_or(0.0, |it| loads.share_among(it))
        });
        (self.memory, self.size) = (self.memory + time * (1.0 - shared), self.size + size);
        let Some(across) = self.tiling.across else {
            return 0.0;
        };
        let (prices, mut edges) = (&model.machine.prices, 0.0);
        let trips = self
            .visit
            .loops
            .all
            .iter()
            .rfind(|it| it.axis == across)
            .map_or(1.0, |it| it.trips);
        for pattern in &loads.patterns {
            if pattern
                .coords
                .iter()
                .any(|it| it.is_clamped && it.moves_with(across))
            {
                // Each row of the image has two edges, and each run of the loop looks for them.
                let at_edges = self.tiling.span(across) as f64 / self.work.extent(across) as f64;
                let search = if trips <= UNPARTITIONED {
                    prices.edge_test
                } else {
                    prices.entry_clamp / trips
                };
                let each = at_edges * self.lanes().sqrt() * prices.edge + search;
                edges += self.tiles * pattern.count * self.copies(&pattern.sharing) * each;
            }
        }
        edges
    }

    fn loads_in(&self, loads: &Loads, dense: usize) -> (f64, f64) {
        let (passage, mut time, mut size) = (self.passage(loads.node, dense), 0.0, 0.0);
        let (machine, place) = (passage.machine, self.pricer.state.places[loads.node]);
        for pattern in &loads.patterns {
            let (price, instructions) = match place {
                Place::At(_, Level::Tile) if machine.is_gpu => (0.0, 0.0),
                Place::At(..) if machine.is_gpu => {
                    (passage.node.components * machine.prices.shared_load, 1.0)
                }
                _ if machine.is_gpu => (
                    passage.thread_load(&pattern.coords, self.spanned(loads.node))
                        * self.joined(&passage, pattern),
                    1.0,
                ),
                _ => passage.load(&pattern.coords, pattern.size),
            };
            let copies = self.copies(&pattern.sharing);
            time += self.runs_of(pattern.axes) * copies * pattern.count * price;
            size += copies * pattern.size * instructions;
        }
        (time, size)
    }

    /// The bytes in the box of a node that one block reads.
    fn spanned(&self, node: usize) -> f64 {
        let own = &self.pricer.model.nodes[node];
        let touch = self.tree.task().touch(node);
        touch.map_or(own.total_bytes(), |touch| {
            let sides = touch.region[..own.whole.len()].iter();
            own.bytes * sides.map(|&it| length(it)).product::<f64>()
        })
    }

    /// The share that is left of the price of a thread's loads, once neighbouring points are one vector.
    fn joined(&self, passage: &Passage, pattern: &Pattern) -> f64 {
        let points = self
            .tiling
            .across
            .map_or(1.0, |it| f64::from(self.tiling.unrolled[it]));
        match passage.lanes(&pattern.coords) {
            Lanes::Dense => (1.0 + (points - 1.0) * passage.machine.prices.joined_share) / points,
            _ => 1.0,
        }
    }

    fn stores(&mut self) {
        let (work, place) = (self.work, self.pricer.state.places[self.work.node]);
        let passage = self.passage(work.node, self.pricer.state.dense[work.node]);
        let (machine, (axes, wild)) = (passage.machine, work.site_axes());
        let mut price = match place {
            Place::At(_, Level::Tile) if machine.is_gpu => 0.0,
            Place::At(..) if machine.is_gpu => passage.node.components * machine.prices.shared_load,
            _ if machine.is_gpu => passage.thread_store(&work.site),
            _ => passage.store(&work.site),
        };
        if work.definition > 0 && wild == 0 {
            // It reads what it updates.
            price += if machine.is_gpu {
                price / 2.0
            } else {
                passage.load(&work.site, 1.0).0
            };
        }
        if self.vectorized & !axes != 0 && passage.lanes(&work.site) == Lanes::Same {
            price += self.lanes().log2() * machine.prices.permuted_load;
        }
        let copies =
            members(self.unrolled & axes).map(|axis| f64::from(self.tiling.unrolled[axis]));
        let (copies, registers) = (copies.product::<f64>(), passage.registers());
        self.memory += self.runs_of(axes & !FOLD) * copies * price;
        self.size += copies * registers;
    }

    /// The registers that the body needs at once, and those of the sums that outlast it.
    fn live_registers(&self) -> (f64, f64) {
        let (machine, node) = (
            &self.pricer.model.machine,
            &self.pricer.model.nodes[self.work.node],
        );
        let per_byte = if machine.is_gpu {
            0.25
        } else {
            (self.lanes() / machine.vector_bytes()).max(0.25)
        };
        let copies = self.copies(&Sharing::NONE);
        // A longer expression holds more partial results.
        let mut live = self.width() * (1.0 + (self.size / copies / self.width()).sqrt() / 2.0);
        if self.work.is_reduction() && self.ends_in_range() {
            let sums = copies / f64::from(self.tiling.unrolled[FIRST_RANGE]);
            // The shorter side of the tile is loaded once, and kept for the longer.
            let longest = self.tiling.unrolled[..FIRST_RANGE]
                .iter()
                .copied()
                .max()
                .unwrap_or(1);
            let kept = self.width() * (sums / f64::from(longest) - 1.0);
            return (
                live + kept,
                sums * (node.bytes * per_byte).max(node.components),
            );
        }
        for axis in members(self.unrolled & !self.vectorized) {
            let loads = self
                .body
                .loads
                .iter()
                .map(|&it| self.pricer.bodies.loads[it].carried[axis]);
            live += (self.body.carried[axis] + loads.sum::<f64>()) * per_byte;
        }
        (live, 0.0)
    }

    /// The definition that it shares all its loops with.
    fn leader(&self) -> Option<usize> {
        let is_member = self.pricer.state.places[self.work.node] != Place::Root;
        self.tiling.leader.filter(|_| is_member)
    }

    fn overhead(&self) -> f64 {
        let prices = &self.pricer.model.machine.prices;
        let (mut entries, mut runs) = (0.0, self.visit.times);
        for each in &self.visit.loops.all {
            (entries, runs) = (entries + runs, runs * each.trips);
        }
        let patterns = self
            .body
            .loads
            .iter()
            .map(|&it| self.pricer.bodies.loads[it].patterns.len());
        let entry = prices.entry + prices.entry_load * patterns.sum::<usize>() as f64;
        match self.visit.loops.all.is_empty() || self.leader().is_some() {
            true => 0.0,
            false => {
                self.tiles * prices.iteration + entries * entry + self.visit.times * prices.visit
            }
        }
    }

    /// What each step of a scatter waits for the one before. A processor guesses that their places differ, but a
    /// GPU's thread does not, unless it adds atomically.
    fn scatter_wait(&self) -> f64 {
        let machine = &self.pricer.model.machine;
        match self.visit.setting {
            _ if !machine.is_gpu || self.tiling.is_factored(self.work) => 0.0,
            Setting::Root => machine.prices.forwarding * CACHED_SHARE,
            _ => machine.prices.cycle * SHARED_CYCLES,
        }
    }

    fn chain(&self) -> f64 {
        let (work, prices) = (self.work, &self.pricer.model.machine.prices);
        let folds = self.tiles * self.copies(&Sharing::NONE) * self.body.fold_chain * prices.cycle;
        let all = &self.visit.loops.all;
        let Some(range) = all.iter().rposition(|it| it.axis >= FIRST_RANGE) else {
            return folds;
        };
        if work.site_axes().1 != 0 {
            return folds + self.tiles * self.copies(&Sharing::NONE) * self.scatter_wait();
        }
        let is_in_registers = (work.is_pointwise || work.is_plain_scan) && self.ends_in_range();
        let forwarding = if is_in_registers {
            0.0
        } else {
            prices.forwarding
        };
        let each =
            work.chain * prices.cycle * f64::from(self.tiling.unrolled[FIRST_RANGE]) + forwarding;
        folds + self.runs[all[range].axis] * each * unhidden(work.steps()) / work.steps()
    }
}
