//! Random GPU directives for the loops of one definition.

use super::loops::Shaper;
use super::model::{Freedom, Loop, Unit};

/// Where a stage is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Within {
    Host,
    /// Inside a kernel's blocks, and outside its threads.
    Block,
    Thread,
}

/// Where a loop goes, from the outermost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Zone {
    Outside,
    Blocks,
    Between,
    Threads,
    Inside,
}

impl Shaper<'_> {
    /// Spreads loops over blocks and threads, as far as there is room for them at this place.
    pub fn spread(&mut self, within: Within, is_atomic: bool) {
        let needed = [Freedom::Independent, Freedom::Reduction][usize::from(is_atomic)];
        let free = self.loops.iter().filter(|each| each.freedom >= needed);
        let mut names: Vec<_> = free.map(|each| each.name.clone()).collect();
        let chance = match within {
            Within::Host => 100,
            Within::Block => 85,
            Within::Thread => 25,
        };
        if names.is_empty() || !self.dice.chance(chance) {
            return;
        }
        if self.dice.chance(15) {
            self.dice.0.shuffle(&mut names);
        }
        // From here on the innermost comes first, as it does in a directive.
        names.reverse();
        names.truncate(self.dice.pick(&[1, 2, 2, 2, 3, 3]));
        if self.dice.chance(35) {
            self.give_each_thread_several(&mut names[0]);
        }
        match (within, self.dice.below(10)) {
            (Within::Host, 0..=4) => self.gpu_tile(&names),
            (Within::Host, _) => self.blocks_and_threads(names),
            (Within::Block, 0..=6) => self.threads(names),
            (Within::Block, _) => self.threads_in_steps(names),
            (Within::Thread, _) => self.threads_in_steps(names[..1].to_vec()),
        }
        self.arrange(within);
    }

    /// Deals the points out to a warp's lanes in unrolled steps, which lets shuffles fetch them.
    pub fn stripe(&mut self, width: i64) -> bool {
        let is_free = |each: &Loop| each.freedom == Freedom::Independent;
        let Some(innermost) = self.loops.last().filter(|_| self.loops.iter().all(is_free)) else {
            return false;
        };
        let [_, lane] = self.split_named(&innermost.name.clone(), width);
        self.loops.rotate_right(1);
        self.declare_order();
        self.calls.push(format!("gpu_lanes({lane})"));
        self.mark(&[lane], Unit::Lane);
        for step in &mut self.loops[1..] {
            step.is_expanded = true;
            self.calls.push(format!("unroll_all({})", step.name));
        }
        true
    }

    /// Vectorises and unrolls what is left inside the GPU loops.
    pub fn expand_in_thread(&mut self) {
        let on_gpu = self.loops.iter().rposition(|each| each.unit != Unit::Cpu);
        let inner = on_gpu.map_or(0, |at| at + 1)..self.loops.len();
        if let (Some(at), true) = (inner.clone().last(), self.dice.chance(35)) {
            let lanes = self.dice.pick(&[2, 2, 3, 4, 4, 4, 8]);
            self.vectorize_by(at, lanes);
        }
        if let (Some(at), true) = (self.dice.pick_any(inner), self.dice.chance(35)) {
            self.unroll(at);
        }
    }

    fn position(&self, name: &str) -> usize {
        let found = self.loops.iter().position(|each| each.name == name);
        found.expect("the loop exists")
    }

    fn split_named(&mut self, name: &str, factor: i64) -> [String; 2] {
        let at = self.position(name);
        self.split_by(at, factor);
        [at, at + 1].map(|at| self.loops[at].name.clone())
    }

    fn give_each_thread_several(&mut self, name: &mut String) {
        let factor = self.dice.pick(&[2, 2, 3, 4, 4, 4, 8]);
        [*name, _] = self.split_named(name, factor);
    }

    /// The threads along one axis of a block.
    fn width(&mut self, axis: usize) -> i64 {
        self.dice.pick(match axis {
            0 => &[1, 2, 3, 4, 4, 5, 8, 8, 8, 16, 16, 32][..],
            1 => &[1, 2, 2, 3, 4, 4, 8],
            _ => &[1, 2, 3],
        })
    }

    fn mark(&mut self, names: &[String], unit: Unit) {
        for name in names {
            let at = self.position(name);
            (self.loops[at].unit, self.loops[at].is_parallel) = (unit, true);
        }
    }

    fn direct(&mut self, method: &str, names: &[String], unit: Unit) {
        if !names.is_empty() {
            self.mark(names, unit);
            self.calls.push(format!("{method}([{}])", names.join(", ")));
        }
    }

    fn gpu_tile(&mut self, names: &[String]) {
        let (mut lists, tail): ([Vec<String>; 4], _) = (Default::default(), self.tail());
        for (axis, name) in names.iter().enumerate() {
            let width = self.width(axis);
            let [old, outer, inner] = self.divide(self.position(name), Some(width));
            let items = lists.iter_mut().zip([old, outer, inner, width.to_string()]);
            items.for_each(|(list, item)| list.push(item));
        }
        self.mark(&lists[1], Unit::Block);
        self.mark(&lists[2], Unit::Thread);
        let lists = lists.map(|list| format!("[{}]", list.join(", ")));
        self.calls
            .push(format!("gpu_tile({}){tail}", lists.join(", ")));
    }

    /// Each loop gives blocks, threads or both, and the outermost always gives blocks.
    fn blocks_and_threads(&mut self, names: Vec<String>) {
        let (mut blocks, mut threads, count) = (Vec::new(), Vec::new(), names.len());
        for (axis, name) in names.into_iter().enumerate() {
            match self.dice.below(10) {
                0 | 1 => blocks.push(name),
                2 if axis == 0 && count > 1 => threads.push(name),
                _ => {
                    let width = self.width(axis);
                    let [outer, inner] = self.split_named(&name, width);
                    blocks.push(outer);
                    threads.push(inner);
                }
            }
        }
        self.direct("gpu_blocks", &blocks, Unit::Block);
        self.threads(threads);
    }

    /// Makes threads of whole loops, and perhaps lanes of the first.
    fn threads(&mut self, mut names: Vec<String>) {
        let extent = names
            .first()
            .map(|name| self.loops[self.position(name)].extent);
        if extent.is_some_and(|extent| self.dice.chance(if extent.is_some() { 40 } else { 12 })) {
            let lanes = [names.remove(0)];
            self.mark(&lanes, Unit::Lane);
            self.calls.push(format!("gpu_lanes({})", lanes[0]));
        }
        self.direct("gpu_threads", &names, Unit::Thread);
    }

    /// Makes threads of a constant part of each loop, so that they take several steps.
    fn threads_in_steps(&mut self, names: Vec<String>) {
        let inner = |(axis, name): (usize, &String)| {
            let width = self.width(axis);
            let [_, inner] = self.split_named(name, width);
            inner
        };
        let names = names.iter().enumerate().map(inner).collect();
        self.threads(names);
    }

    /// Puts blocks outside threads and lanes inside them, with the other loops anywhere between.
    fn arrange(&mut self, within: Within) {
        let zones = [Zone::Outside, Zone::Between, Zone::Inside];
        let (mut zoned, mut least) = (Vec::<(Zone, Loop)>::new(), Zone::Outside);
        let mut natural = Zone::Outside;
        for each in std::mem::take(&mut self.loops) {
            let zone = match each.unit {
                Unit::Block => Zone::Blocks,
                Unit::Thread | Unit::Lane => Zone::Threads,
                Unit::Cpu if self.dice.chance(65) => natural,
                Unit::Cpu if each.extent.is_some() => self.dice.pick(&zones[1..]),
                Unit::Cpu => self.dice.pick(&zones),
            };
            if each.unit != Unit::Cpu {
                natural = Zone::Inside;
            }
            let keeps_order = each.unit == Unit::Cpu && each.freedom != Freedom::Independent;
            least = if keeps_order { least.max(zone) } else { least };
            zoned.push((if keeps_order { least } else { zone }, each));
        }
        zoned.sort_by_key(|(zone, each)| (*zone, each.unit));
        self.loops = zoned.iter().map(|(_, each)| each.clone()).collect();
        self.declare_order();
        let (zone, outermost) = (zoned[0].0, &mut self.loops[0]);
        let is_free = zone == Zone::Outside && outermost.freedom == Freedom::Independent;
        if within == Within::Host && is_free && self.dice.chance(30) {
            outermost.is_parallel = true;
            self.calls.push(format!("parallel({})", outermost.name));
        }
    }
}
