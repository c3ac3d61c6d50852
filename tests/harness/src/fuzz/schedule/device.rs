//! The choices that differ when a schedule is for a GPU.

use super::{Level, Scheduler, Site};
use crate::fuzz::kernels::Within;
use crate::fuzz::loops::Shaper;
use crate::fuzz::model::{Freedom, Unit};

pub(super) fn within(site: &[Level]) -> Within {
    match site.iter().map(|level| level.unit).max() {
        None | Some(Unit::Cpu) => Within::Host,
        Some(Unit::Block) => Within::Block,
        Some(Unit::Thread | Unit::Lane) => Within::Thread,
    }
}

impl Scheduler<'_> {
    /// Picks some of the loops around all of a stage's uses to compute it in.
    pub(super) fn device_site(&mut self, stage: usize, mut site: Site) -> Site {
        let last = |unit| site.iter().rposition(|level| level.unit == unit);
        let first = |is_it: fn(Unit) -> bool| site.iter().position(|level| is_it(level.unit));
        let depth = site.len() as i64;
        let (Some(blocks), Some(last_block)) =
            (first(|unit| unit == Unit::Block), last(Unit::Block))
        else {
            site.truncate(self.dice.int(0..=depth).min(self.dice.int(0..=depth)) as usize);
            return site;
        };
        let threads = first(|unit| unit > Unit::Block).map_or(depth, |at| at as i64);
        let (shared, lanes) = (last_block as i64 + 1, last(Unit::Lane));
        let depth = match (self.dice.below(20), lanes) {
            (0, _) => self.dice.int(0..=depth),
            (1..=4, _) => self.dice.int(0..=blocks as i64),
            (5..=14, Some(lanes)) => lanes as i64,
            (5..=14, _) => self.dice.int(shared..=threads.max(shared)),
            _ => self.dice.int((threads + 1).min(depth)..=depth),
        };
        let next = site.get(depth as usize);
        if let Some(width) = next
            .filter(|it| it.unit == Unit::Lane)
            .and_then(|it| it.extent)
        {
            self.warps.insert(stage, width);
        }
        site.truncate(depth as usize);
        site
    }

    /// The directives on the memory of a stage that is computed in a kernel.
    pub(super) fn store_in_kernel(&mut self, stage: usize, site: &[Level]) {
        let outside = |unit| site.iter().rposition(|level| level.unit == unit);
        let floor = site.iter().rposition(|level| level.is_parallel);
        let mut depth = site.len();
        if let (Some(lanes), true) = (outside(Unit::Lane), self.dice.chance(40)) {
            depth = lanes;
        } else if let (Some(floor), true) = (floor, self.dice.chance(35)) {
            depth = self.dice.int(floor as i64 + 1..=depth as i64) as usize;
        }
        if depth < site.len() {
            let method = self.dice.pick(&["store_at", "store_at", "hoist_storage"]);
            self.place(stage, ["store_root", method], &site[..depth]);
        }
        self.lay_out(stage);
        if self.dice.chance(15) {
            let memory = match within(&site[..depth]) {
                Within::Thread => self
                    .dice
                    .pick(&["Register", "Register", "Stack", "GpuShared"]),
                _ => self
                    .dice
                    .pick(&["GpuShared", "GpuShared", "GpuShared", "Register"]),
            };
            self.say(stage, format!("store_in(Memory::{memory})"));
        }
    }

    /// Gives a definition its GPU loops, unless it is better left to the CPU's directives.
    pub(super) fn shape_for_device(&mut self, stage: usize, definition: usize) -> bool {
        let within = within(self.sites[&stage].as_deref().unwrap_or_default());
        let loops = self.nodes[stage].definitions[definition].loops.clone();
        let has = |freedom| loops.iter().any(|each| each.freedom == freedom);
        let is_atomic = has(Freedom::Reduction) && within != Within::Thread && self.dice.chance(55);
        let can_launch = is_atomic || has(Freedom::Independent);
        if within == Within::Host && (!can_launch || self.dice.chance(14)) {
            return false;
        }
        let mut shaper = Shaper::new(self.dice, loops);
        shaper.daring = 4;
        shaper
            .calls
            .extend(is_atomic.then(|| "atomic()".to_owned()));
        if let Some(&width) = self.warps.get(&stage)
            && shaper.dice.chance(75)
            && shaper.stripe(width)
        {
            let Shaper { calls, loops, .. } = shaper;
            self.adopt(stage, definition, calls, loops);
            return true;
        }
        if shaper.dice.chance(25) {
            shaper.reshape();
        }
        if within == Within::Host && shaper.dice.chance(3) {
            shaper.specialize(|special| special.spread(within, is_atomic));
        }
        shaper.spread(within, is_atomic);
        if shaper.dice.chance(7) {
            shaper.specialize(|special| special.expand_in_thread());
        }
        shaper.expand_in_thread();
        let Shaper { calls, loops, .. } = shaper;
        self.adopt(stage, definition, calls, loops);
        true
    }
}
