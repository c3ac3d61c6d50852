//! The values that are at hand at the current point of a function.
//!
//! An expression is written once, and its value reused for as long as it is right. Two things end
//! that. A value made inside a branch or a loop does not exist after it, so each block rewinds the
//! table when it ends. And a store changes what a load would give, so the table keeps a clock: a
//! value notes when it was made, and a buffer when it was last written.
//!
//! ```text
//! a[i] + b[i]    time 0: both loads and the sum are written
//! b[j] = 7       time 1: `b` is marked
//! a[i] + b[i]    `a[i]` is reused, while `b[i]` and the sum are older than the mark
//! ```

use crate::text::Value;
use halide_ir::{Buffer, Expr, Kind, Map, Var};

/// Buffers are dealt into this many classes, so that a set of them is one `u64`. A store spoils the
/// loads of its whole class, which at worst repeats a load.
const CLASSES: usize = 64;

/// Every value in it dominates the current point, provided that each block rewinds at its end.
pub struct KnownValues {
    values: Map<Expr, Known>,
    /// What each insertion replaced, for [`KnownValues::rewind`].
    undo: Vec<(Expr, Option<Known>)>,
    /// Advances wherever memory may have changed.
    now: u64,
    /// When each class was last written.
    written: [u64; CLASSES],
    classes: Map<Buffer, usize>,
    /// One bit for each class that an expression loads from.
    loaded: Map<Expr, u64>,
}

#[derive(Clone, Copy)]
struct Known {
    value: Value,
    /// The time at which the value was made.
    since: u64,
    definition: Option<Expr>,
    /// The address of a copy of the value.
    spill: Option<Value>,
}

impl KnownValues {
    pub fn new() -> KnownValues {
        KnownValues {
            values: Map::default(),
            undo: Vec::new(),
            now: 0,
            written: [0; CLASSES],
            classes: Map::default(),
            loaded: Map::default(),
        }
    }

    pub fn get(&self, expr: Expr) -> Option<Value> {
        let known = self.values.get(&expr)?;
        self.holds(expr, known).then_some(known.value)
    }

    /// What a variable was bound to, if evaluating that now would give the same.
    pub fn definition(&self, var: Expr) -> Option<Expr> {
        let known = self.values.get(&var)?;
        known
            .definition
            .filter(|&definition| self.holds(definition, known))
    }

    /// Whether no buffer that `expr` loads from has been written since the value was made.
    fn holds(&self, expr: Expr, known: &Known) -> bool {
        if known.since == self.now || !expr.has_loads() {
            return true;
        }
        let mut classes = self.loaded[&expr];
        while classes != 0 && self.written[classes.trailing_zeros() as usize] <= known.since {
            classes &= classes - 1;
        }
        classes == 0
    }

    pub fn remember(&mut self, expr: Expr, value: Value) {
        self.loaded_by(expr);
        self.insert(
            expr,
            Known {
                value,
                since: self.now,
                definition: None,
                spill: None,
            },
        );
    }

    /// The definition, if there is one, has just been evaluated.
    pub fn bind(&mut self, var: Var, value: Value, definition: Option<Expr>) {
        self.insert(
            var.expr(),
            Known {
                value,
                since: self.now,
                definition,
                spill: None,
            },
        );
    }

    /// The address of a copy of an expression that has just been evaluated. `copy` makes the first.
    pub fn spill(&mut self, expr: Expr, copy: impl FnOnce(Value) -> Value) -> Value {
        let known = self.values[&expr];
        known.spill.unwrap_or_else(|| {
            let address = copy(known.value);
            self.insert(
                expr,
                Known {
                    spill: Some(address),
                    ..known
                },
            );
            address
        })
    }

    fn insert(&mut self, expr: Expr, known: Known) {
        self.undo.push((expr, self.values.insert(expr, known)));
    }

    /// The classes that `expr` loads from, one bit each.
    fn loaded_by(&mut self, expr: Expr) -> u64 {
        if !expr.has_loads() {
            return 0;
        }
        if let Some(&classes) = self.loaded.get(&expr) {
            return classes;
        }
        let mut classes = match *expr.kind() {
            Kind::Load { buffer, .. } => 1 << self.class(buffer),
            _ => 0,
        };
        expr.kind()
            .for_each_child(&mut |child| classes |= self.loaded_by(child));
        self.loaded.insert(expr, classes);
        classes
    }

    fn class(&mut self, buffer: Buffer) -> usize {
        let next = self.classes.len() % CLASSES;
        *self.classes.entry(buffer).or_insert(next)
    }

    pub fn forget_loads_from(&mut self, buffer: Buffer) {
        self.now += 1;
        self.written[self.class(buffer)] = self.now;
    }

    pub fn forget_loads(&mut self) {
        self.now += 1;
        self.written.fill(self.now);
    }

    pub fn mark(&self) -> usize {
        self.undo.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        for (expr, earlier) in self.undo.drain(mark..).rev() {
            match earlier {
                Some(known) => self.values.insert(expr, known),
                None => self.values.remove(&expr),
            };
        }
    }
}
