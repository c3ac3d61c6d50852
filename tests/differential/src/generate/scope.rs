//! The variables that a hole can use, and the borrows that keep it from using them.
//!
//! This is what makes a generated body pass the borrow checker. Every use of a variable is logged.
//! When a hole that borrows has been filled, such as a reference, a closure or an iterator, each
//! variable that it wrote becomes unusable and each that it read becomes read-only, until the block
//! ends. So in
//!
//! ```text
//! { let r = @mutref(V); @has_mut(*r, V) @s }
//! ```
//!
//! if `@mutref` gives `&mut p[i]`, then `@s` may write `*r` and read `i`, and never sees `p`. That is
//! stricter than Rust, and so always safe.

use super::term::Term;
use std::rc::Rc;

#[derive(Clone)]
pub struct Variable {
    pub id: usize,
    /// Its name, or `*name` for what a reference points at.
    pub text: String,
    pub ty: Term,
    pub is_mutable: bool,
    /// Whether it is outside a closure that is being written, which borrows it if it is used.
    pub is_captured: bool,
    /// For the copy in a `move` closure: the variable that an outer closure borrows to make it.
    pub copied_from: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub struct Use {
    id: usize,
    access: Access,
}

/// What ends with a bracket. It is cheap to copy.
#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Rc<Vec<Variable>>,
    /// The ids of those that the latest pattern bound.
    pub latest: Rc<Vec<usize>>,
}

#[derive(Default)]
pub struct Borrows {
    pub log: Vec<Use>,
    pub held: Vec<Use>,
}

impl Variable {
    pub fn name(&self) -> &str {
        self.text.trim_start_matches('*')
    }
}

impl Scope {
    /// Adds a variable, which shadows any other of its name.
    pub fn declare(&mut self, variable: Variable) {
        let variables = Rc::make_mut(&mut self.variables);
        variables.retain(|other| other.name() != variable.name());
        variables.push(variable);
    }

    /// Enters a closure that borrows. No `break` or `return` leads out of it.
    pub fn enter_closure(&mut self) {
        let variables = Rc::make_mut(&mut self.variables);
        variables.retain(|variable| variable.ty.name() != "_Exit");
        variables
            .iter_mut()
            .for_each(|variable| variable.is_captured = true);
    }

    /// Enters a `move` closure, which sees copies of the variables that are sure to be `Copy`.
    pub fn enter_move_closure(&mut self, borrows: &Borrows, mut new_id: impl FnMut() -> usize) {
        let variables = Rc::make_mut(&mut self.variables);
        variables.retain(|variable| {
            let is_copy = !variable.text.starts_with('*') && !variable.ty.name().starts_with('_');
            is_copy && borrows.allow(variable, Access::Read)
        });
        for variable in variables {
            if std::mem::take(&mut variable.is_captured) {
                variable.copied_from = Some(variable.id);
            }
            variable.id = new_id();
        }
    }

    /// Makes every variable read-only, as in a guard or an `Fn`.
    pub fn freeze(&mut self) {
        Rc::make_mut(&mut self.variables)
            .iter_mut()
            .for_each(|variable| variable.is_mutable = false);
    }
}

impl Borrows {
    pub fn allow(&self, variable: &Variable, access: Access) -> bool {
        let conflicts = |held: &Use| {
            held.id == variable.id && (held.access == Access::Write || access == Access::Write)
        };
        (variable.is_mutable || access == Access::Read) && !self.held.iter().any(conflicts)
    }

    pub fn record(&mut self, variable: &Variable, access: Access) {
        self.log.push(Use {
            id: variable.id,
            access,
        });
        self.log.extend(variable.copied_from.map(|id| Use {
            id,
            access: Access::Read,
        }));
    }

    /// Holds on to everything that has been used since the log had this length.
    pub fn hold_since(&mut self, length: usize) {
        self.held.extend_from_slice(&self.log[length..]);
    }
}
