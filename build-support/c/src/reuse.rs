//! Arithmetic that a kernel's later statements can use again.
//!
//! Unrolled statements share most of their addresses. Written out for each, those make megabytes
//! of source, which a driver takes minutes to compile.

use halide_ir::{Expr, Map, Var};

/// The names of values that load nothing, for as long as their C blocks are open.
#[derive(Default)]
pub struct Reusable {
    names: Map<Expr, String>,
    /// Each value with the depth of its block, deepest last.
    declared: Vec<(usize, Expr)>,
}

impl Reusable {
    pub fn name(&self, value: Expr) -> Option<&String> {
        self.names.get(&value)
    }

    /// Variables are noted too, for [`Reusable::bind`].
    pub fn note(&mut self, value: Expr, name: &str, depth: usize) {
        self.names.insert(value, name.to_owned());
        self.declared.push((depth, value));
    }

    /// Forgets the values of the blocks that have closed, now that the writer is back at `depth`.
    pub fn return_to(&mut self, depth: usize) {
        while let Some((_, value)) = self.declared.pop_if(|(at, _)| *at > depth) {
            self.names.remove(&value);
        }
    }

    /// A variable that hides an outer one changes what the known values mean.
    pub fn bind(&mut self, var: Var) {
        if self.names.contains_key(&var.expr()) {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        *self = Reusable::default();
    }
}
