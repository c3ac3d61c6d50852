//! Tables keyed by expression, and memos that forget what an abandoned fact made true.
//!
//! Facts come and go in stack order, and emptying the memos at each change would be slow. Instead,
//! each state of the stack has a number, and each answer is stamped with the state in which it was
//! found. An answer is reused if both of these hold:
//!
//! - Its state has not been rewound. What was found inside `if x < 8` is false outside it.
//! - No fact has come since that could improve it. What was found outside the `if` is true inside,
//!   but is found again there. Once the `if` is left, an answer that was not replaced serves again.

use halide_ir::Expr;

/// A map with open addressing. The standard one is several times slower when unoptimised.
#[derive(Clone)]
pub(crate) struct Table<V> {
    /// The length is 0 or a power of two, and at most half of the slots are taken.
    slots: Vec<Option<(Expr, V)>>,
    taken: usize,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Table {
            slots: Vec::new(),
            taken: 0,
        }
    }
}

impl<V: Copy> Table<V> {
    pub fn get(&self, key: Expr) -> Option<&V> {
        if self.taken == 0 {
            return None;
        }
        let slots = self.slots.as_slice();
        match &slots[Self::place(slots, key)] {
            Some((_, value)) => Some(value),
            None => None,
        }
    }

    pub fn insert(&mut self, key: Expr, value: V) {
        if 2 * self.taken >= self.slots.len() {
            self.grow();
        }
        let slots = self.slots.as_mut_slice();
        let slot = &mut slots[Self::place(slots, key)];
        if slot.is_none() {
            self.taken += 1;
        }
        *slot = Some((key, value));
    }

    /// The slot that has `key`, or else the free one where it belongs.
    fn place(slots: &[Option<(Expr, V)>], key: Expr) -> usize {
        let mask = slots.len() - 1;
        let mut at = key.fingerprint() as usize & mask;
        loop {
            match slots[at] {
                Some((other, _)) if other != key => at = (at + 1) & mask,
                _ => return at,
            }
        }
    }

    fn grow(&mut self) {
        let mut slots = vec![None; (4 * self.slots.len()).max(16)];
        for &(key, value) in self.slots.iter().flatten() {
            let at = Self::place(&slots, key);
            slots[at] = Some((key, value));
        }
        self.slots = slots;
    }
}

/// Numbers each state that a stack of facts has been in.
#[derive(Clone, Default)]
pub(super) struct Clock {
    pub time: Time,
    /// For each state after the first, whether the facts that made it still hold.
    holds: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Time {
    now: u32,
    /// Answers from before this state are still true, but may no longer be the best.
    current_since: u32,
}

impl Clock {
    pub fn advance(&mut self, improves_answers: bool) {
        self.holds.push(true);
        self.time.now = self.holds.len() as u32;
        if improves_answers {
            self.time.current_since = self.time.now;
        }
    }

    /// Undoes the last `advance`, before which the time was `earlier`.
    pub fn go_back(&mut self, earlier: Time) {
        self.holds[self.time.now as usize - 1] = false;
        self.time = earlier;
    }
}

/// Answers, each with the state in which it was found. A clone starts empty.
pub(super) struct Memo<V>(Table<(u32, V)>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Memo(Table::default())
    }
}

impl<V> Clone for Memo<V> {
    fn clone(&self) -> Self {
        Memo::default()
    }
}

impl<V: Copy> Memo<V> {
    pub fn get(&self, key: Expr, clock: &Clock) -> Option<V> {
        match self.0.get(key) {
            Some(&(state, value))
                if state >= clock.time.current_since
                    && (state == clock.time.now
                        || state == 0
                        || clock.holds[state as usize - 1]) =>
            {
                Some(value)
            }
            _ => None,
        }
    }

    pub fn set(&mut self, key: Expr, value: V, clock: &Clock) {
        self.0.insert(key, (clock.time.now, value));
    }

    pub fn ever_had(&self, key: Expr) -> bool {
        self.0.get(key).is_some()
    }
}
