//! Random directives for the loops of one definition.

use super::dice::Dice;
use super::model::{Freedom, Loop};

/// The most copies of a body, and the most lanes, that one definition is given.
const MOST_COPIES: i64 = 4;
const MOST_LANES: i64 = 64;

/// What a definition is specialised on.
pub(super) const CONDITIONS: [&str; 4] = [
    "flag",
    "n > 2",
    "a.extent(0) % 4 == 0",
    "a.extent(0) >= 8 && !flag",
];

pub(super) struct Shaper<'a> {
    pub dice: &'a mut Dice,
    /// Outermost first.
    pub loops: Vec<Loop>,
    /// Each is a method call, or a few that belong together.
    pub calls: Vec<String>,
    /// The percentage of doubtful directives that are tried, for the compiler to judge.
    pub daring: u32,
    copies: i64,
    lanes: i64,
}

impl<'a> Shaper<'a> {
    pub fn new(dice: &'a mut Dice, loops: Vec<Loop>) -> Self {
        Shaper {
            dice,
            loops,
            calls: Vec::new(),
            daring: 15,
            copies: 1,
            lanes: 1,
        }
    }

    /// Splits, fuses, reorders and renames.
    pub fn reshape(&mut self) {
        for _ in 0..self.dice.pick(&[0, 0, 0, 1, 1, 1, 2, 2, 3]) {
            let Some(at) = self.dice.pick_any(0..self.loops.len()) else {
                return;
            };
            match self.dice.below(16) {
                0..=5 => self.split(at),
                6 => self.split_per_thread(at),
                7..=9 if at > 0 => self.tile(at),
                10 | 11 if at > 0 => self.fuse(at),
                12 => {
                    let new = self.unused(&self.loops[at].name, "n");
                    self.calls
                        .push(format!("rename({}, {new})", self.loops[at].name));
                    self.loops[at].name = new;
                }
                _ => self.reorder(),
            }
        }
    }

    /// Vectorises, unrolls and runs in parallel. Every loop keeps its name.
    pub fn execute(&mut self, is_atomic: bool) {
        let Some(innermost) = self.loops.len().checked_sub(1) else {
            return;
        };
        for chance in [55, 6] {
            if self.dice.chance(chance) {
                let at = if self.dice.chance(80) {
                    innermost
                } else {
                    self.dice.below(innermost + 1)
                };
                self.vectorize(at);
            }
        }
        if self.dice.chance(22) {
            let at = self.dice.below(innermost + 1);
            self.unroll(at);
        }
        for chance in [if is_atomic { 90 } else { 25 }, 5] {
            let at = if self.dice.chance(65) && !is_atomic {
                0
            } else {
                self.dice.below(innermost + 1)
            };
            let needed = if is_atomic {
                Freedom::Reduction
            } else {
                Freedom::Independent
            };
            if self.dice.chance(chance) && !self.loops[at].is_parallel && self.allows(at, needed) {
                self.loops[at].is_parallel = true;
                self.calls
                    .push(format!("parallel({})", self.loops[at].name));
            }
        }
        if self.dice.chance(4) {
            let at = self.dice.below(innermost + 1);
            self.calls
                .push(format!("partition({}, false)", self.loops[at].name));
        }
    }

    /// Adds a version of the loops so far, which `shape` goes on with.
    pub fn specialize(&mut self, shape: impl FnOnce(&mut Shaper)) {
        let condition = self.dice.pick(&CONDITIONS);
        let mut special = Shaper::new(self.dice, self.loops.clone());
        special.daring = self.daring;
        shape(&mut special);
        let calls = special.calls.iter().map(|call| format!(" it.{call};"));
        let calls: String = calls.collect();
        self.calls
            .push(format!("specialize({condition}, |it| {{{calls} }})"));
    }

    fn allows(&mut self, at: usize, needed: Freedom) -> bool {
        !self.loops[at].is_expanded
            && (self.loops[at].freedom >= needed || self.dice.chance(self.daring))
    }

    fn unused(&self, stem: &str, suffix: &str) -> String {
        let mut name = format!("{stem}{suffix}");
        while self.loops.iter().any(|each| each.name == name) {
            name.push_str(suffix);
        }
        name
    }

    pub fn tail(&mut self) -> &'static str {
        let tails = [
            ".tail(Tail::Guard)",
            ".tail(Tail::ShiftInwards)",
            ".tail(Tail::RoundUp)",
        ];
        tails.get(self.dice.below(9)).unwrap_or(&"")
    }

    /// Makes two loops of one, and returns the three names.
    pub fn divide(&mut self, at: usize, factor: Option<i64>) -> [String; 3] {
        let old = self.loops[at].clone();
        let (outer, inner) = (self.unused(&old.name, "o"), self.unused(&old.name, "i"));
        let extent = old
            .extent
            .zip(factor)
            .map(|(extent, factor)| (extent + factor - 1) / factor);
        self.loops[at] = Loop {
            name: outer.clone(),
            extent,
            ..old.clone()
        };
        self.loops.insert(
            at + 1,
            Loop {
                name: inner.clone(),
                extent: factor,
                ..old.clone()
            },
        );
        [old.name, outer, inner]
    }

    fn factor(&mut self) -> i64 {
        self.dice
            .pick(&[1, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8, 16, 32])
    }

    pub fn split(&mut self, at: usize) {
        if self.dice.chance(88) {
            let factor = self.factor();
            return self.split_by(at, factor);
        }
        let factor = self
            .dice
            .pick(&["n", "a.extent(0) / 3", "n as usize", "(n - 1).clamp(2, 4)"]);
        let (names, tail) = (self.divide(at, None).join(", "), self.tail());
        self.calls.push(format!("split({names}, {factor}){tail}"));
    }

    pub fn split_by(&mut self, at: usize, factor: i64) {
        let (names, tail) = (self.divide(at, Some(factor)).join(", "), self.tail());
        self.calls.push(format!("split({names}, {factor}){tail}"));
    }

    fn split_per_thread(&mut self, at: usize) {
        let (names, pieces) = (self.divide(at, None).join(", "), self.dice.int(1..=3));
        self.calls
            .push(format!("split_per_thread({names}, {pieces})"));
    }

    /// Tiles the loop at `at` and the one outside it.
    fn tile(&mut self, at: usize) {
        if self.allows(at, Freedom::Reduction) {
            let (width, height, tail) = (self.factor(), self.factor().min(8), self.tail());
            let ([x, xo, xi], [y, yo, yi]) = (
                self.divide(at, Some(width)),
                self.divide(at - 1, Some(height)),
            );
            self.loops.swap(at, at + 1);
            self.calls.push(format!(
                "tile([{x}, {y}], [{xo}, {yo}], [{xi}, {yi}], [{width}, {height}]){tail}"
            ));
        }
    }

    /// Fuses the loop at `at` with the one outside it.
    fn fuse(&mut self, at: usize) {
        let (inner, outer) = (self.loops[at].clone(), self.loops[at - 1].clone());
        let name = self.unused(&outer.name, "f");
        let extent = inner
            .extent
            .zip(outer.extent)
            .map(|(inner, outer)| inner * outer);
        self.calls
            .push(format!("fuse({}, {}, {name})", inner.name, outer.name));
        self.loops.splice(
            at - 1..=at,
            [Loop::new(&name, inner.freedom.min(outer.freedom), extent)],
        );
    }

    pub fn reorder(&mut self) {
        if self.loops.len() < 2 {
            return;
        }
        let is_ordered = |each: &&Loop| each.freedom == Freedom::Ordered;
        let ordered: Vec<Loop> = self.loops.iter().filter(is_ordered).cloned().collect();
        self.dice.0.shuffle(&mut self.loops);
        if !self.dice.chance(self.daring) {
            let places = self.loops.iter_mut().filter(|each| is_ordered(&&**each));
            places.zip(ordered).for_each(|(place, each)| *place = each);
        }
        self.declare_order();
    }

    pub fn declare_order(&mut self) {
        let names: Vec<_> = self.loops.iter().rev().map(|each| &*each.name).collect();
        self.calls.push(format!("reorder([{}])", names.join(", ")));
    }

    fn vectorize(&mut self, at: usize) {
        let lanes = self
            .dice
            .pick(&[2, 3, 4, 4, 4, 5, 8, 8, 8, 8, 16, 16, 32, 64]);
        self.vectorize_by(at, lanes);
    }

    pub fn vectorize_by(&mut self, at: usize, lanes: i64) {
        if self.allows(at, Freedom::Reduction) {
            self.lanes *= self.expand(
                at,
                "vectorize",
                lanes,
                MOST_LANES / self.lanes / self.copies,
            );
        }
    }

    pub fn unroll(&mut self, at: usize) {
        let copies = self.dice.pick(&[2, 2, 3, 4]);
        if self.allows(at, Freedom::Ordered) {
            let most = (MOST_COPIES / self.copies).min(MOST_LANES / self.lanes);
            self.copies *= self.expand(at, "unroll", copies, most);
        }
    }

    /// Expands all of a loop or `factor` of it, within `most`, and returns how much that is.
    fn expand(&mut self, at: usize, method: &str, factor: i64, most: i64) -> i64 {
        let Loop {
            name,
            extent,
            is_parallel,
            ..
        } = self.loops[at].clone();
        match extent {
            Some(extent)
                if (1..=most).contains(&extent) && !is_parallel && self.dice.chance(60) =>
            {
                self.loops[at].is_expanded = true;
                self.calls.push(format!("{method}_all({name})"));
                extent
            }
            _ if factor <= most => {
                let tail = self.tail();
                self.loops[at].extent = extent.map(|extent| (extent + factor - 1) / factor);
                self.calls.push(format!("{method}({name}, {factor}){tail}"));
                factor
            }
            _ => 1,
        }
    }
}
