//! Variables and buffers. Each is known by its number; its name is only for people.

use super::{Expr, Kind, Scalar, Set, Type};
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};

/// A name for a value. Copies of a statement may bind the same variable, but a binding never
/// shadows another that is in scope.
#[derive(Clone, Copy, Debug)]
pub struct Var {
    id: u32,
    ty: Type,
    name: &'static str,
}

thread_local! {
    /// Starts high, clear of the numbers that [`Var::numbered_from`] hands out.
    static NEXT_ID: Cell<u32> = const { Cell::new(1 << 30) };
}

static NAMES: LazyLock<Mutex<Set<&'static str>>> = LazyLock::new(Mutex::default);

fn intern(name: &str) -> &'static str {
    let mut names = NAMES
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    if let Some(known) = names.get(name) {
        return known;
    }
    let name = String::leak(name.to_owned());
    names.insert(name);
    name
}

impl Var {
    pub fn fresh(name: &str, ty: impl Into<Type>) -> Var {
        let id = NEXT_ID.replace(NEXT_ID.get() + 1);
        Var {
            id,
            ty: ty.into(),
            name: intern(name),
        }
    }

    /// A fresh variable of type `Index`.
    pub fn index(name: &str) -> Var {
        Var::fresh(name, Scalar::Index)
    }

    /// Runs `work` with fresh variables numbered from `first`, so that its result does not depend
    /// on what this thread compiled before.
    pub fn numbered_from<T>(first: u32, work: impl FnOnce() -> T) -> T {
        let outer = NEXT_ID.replace(first);
        let result = work();
        NEXT_ID.set(outer);
        result
    }

    /// The number that the next fresh variable gets.
    pub fn next_id() -> u32 {
        NEXT_ID.get()
    }

    pub fn id(self) -> u32 {
        self.id
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn expr(self) -> Expr {
        Expr::new(Kind::Var(self), self.ty)
    }
}

impl PartialEq for Var {
    fn eq(&self, other: &Var) -> bool {
        self.id == other.id && self.ty == other.ty && std::ptr::eq(self.name, other.name)
    }
}

impl Eq for Var {}

impl Hash for Var {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.id);
    }
}

/// A flat array of scalars: an argument's memory, a constant table or an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer(Var);

impl Buffer {
    pub fn fresh(name: &str, element: Scalar) -> Buffer {
        Buffer(Var::fresh(name, element))
    }

    pub fn id(self) -> u32 {
        self.0.id
    }

    pub fn element(self) -> Scalar {
        self.0.ty.scalar
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }
}
