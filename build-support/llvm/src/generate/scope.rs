//! The values that are at hand at the current point of a function.

use crate::text::Value;
use halide_ir::{Buffer, Expr, Kind, Map, Var};

/// Buffers are sorted into this many classes, and a store spoils the loads of its whole class.
const CLASSES: usize = 64;

/// Every value in it dominates the current point, provided that each block rewinds at its end.
pub struct Scope {
    known: Map<Expr, Known>,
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
    since: u64,
    definition: Option<Expr>,
    /// The address of a copy of the value.
    spill: Option<Value>,
}

impl Scope {
    pub fn new() -> Scope {
        Scope {
            known: Map::default(),
            undo: Vec::new(),
            now: 0,
            written: [0; CLASSES],
            classes: Map::default(),
            loaded: Map::default(),
        }
    }

    pub fn get(&self, expr: Expr) -> Option<Value> {
        let known = self.known.get(&expr)?;
        self.holds(expr, known).then_some(known.value)
    }

    /// What a variable was bound to, if evaluating that now would give the same.
    pub fn definition(&self, var: Expr) -> Option<Expr> {
        let known = self.known.get(&var)?;
        known
            .definition
            .filter(|&definition| self.holds(definition, known))
    }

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
        let known = self.known[&expr];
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
        self.undo.push((expr, self.known.insert(expr, known)));
    }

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
                Some(known) => self.known.insert(expr, known),
                None => self.known.remove(&expr),
            };
        }
    }
}
