//! Random choices.

use fastrand::Rng;
use std::ops::RangeInclusive;

pub(super) struct Dice(pub Rng);

impl Dice {
    pub fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    pub fn int(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.0.i64(range)
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0.usize(..count)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn pick_any<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.0.choice(items.into_iter().collect::<Vec<_>>())
    }
}
