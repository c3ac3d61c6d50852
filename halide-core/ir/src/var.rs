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

/// A supply of numbers for variables and buffers.
///
/// Numbers decide the order of the terms in a sum, and so the bytes of the compiled code. Work whose
/// result is kept therefore runs under a supply of its own, and does not depend on what the thread
/// compiled before. The front end starts a new supply, and its pipeline carries what is left to
/// lowering. A copy hands out the same numbers again, so two copies' variables must never meet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Numbering {
    next: u32,
}

thread_local! {
    /// Outside [`Numbering::run`], numbers start far past any that a pipeline has.
    static CURRENT: Cell<Numbering> = const { Cell::new(Numbering { next: 1 << 30 }) };
}

impl Numbering {
    /// A copy of what is left of the supply that this thread is using.
    pub fn current() -> Numbering {
        CURRENT.get()
    }

    /// Runs `work`, and takes back the numbers that it took unless it has a result.
    pub fn on_trial<T, E>(work: impl FnOnce() -> Result<Option<T>, E>) -> Result<Option<T>, E> {
        let (before, result) = (CURRENT.get(), work());
        if !matches!(result, Ok(Some(_))) {
            CURRENT.set(before);
        }
        result
    }

    /// Runs `work`, whose fresh variables take their numbers from here.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(*self);
        let result = work();
        *self = CURRENT.replace(outer);
        result
    }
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
        let id = CURRENT.get().next;
        CURRENT.set(Numbering { next: id + 1 });
        Var::restored(id, name, ty)
    }

    /// The variable that had this number when it was stored.
    pub(crate) fn restored(id: u32, name: &str, ty: impl Into<Type>) -> Var {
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

/// Within one pipeline the number alone decides. Pipelines reuse numbers, though, and share one table
/// of expressions, which must not hand one of them another's type or name.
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
pub struct Buffer(pub(crate) Var);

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
