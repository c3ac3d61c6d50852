//! What the macros' expansions use to make a body into ordinary Rust.

use super::{AnyStage, Stage};

/// Stands for a value in code that is only checked.
pub fn never_run<T>() -> T {
    panic!("a helper can be called only from a pipeline or another helper")
}

/// Gives a build-time integer the type of a literal, which its uses decide.
pub fn retype<T>(_value: i32, literal: T) -> T {
    literal
}

/// A local variable as it enters a schedule. [`Entering::__enter`] turns the stages in it into
/// [`AnyStage`]s, and [`Unchanged::__enter`] is found for the types that hold none.
pub struct Entering<T>(pub T);

impl<T: Handles> Entering<T> {
    pub fn __enter(self) -> T::Erased {
        never_run()
    }
}

pub trait Unchanged<T> {
    fn __enter(self) -> T;
}

impl<T> Unchanged<T> for Entering<T> {
    fn __enter(self) -> T {
        self.0
    }
}

/// A stage, or a collection that can hold one.
pub trait Handles {
    type Erased;
}

/// A field of a tuple. Numbers are no [`Handles`], so that one whose type is still open keeps it.
pub trait Field {
    type Erased;
}

impl<T, const N: usize> Handles for Stage<T, N> {
    type Erased = AnyStage;
}

impl Handles for AnyStage {
    type Erased = AnyStage;
}

impl<T: Handles> Handles for Vec<T> {
    type Erased = Vec<T::Erased>;
}

impl<T: Handles> Handles for Option<T> {
    type Erased = Option<T::Erased>;
}

impl<T: Handles, const N: usize> Handles for [T; N] {
    type Erased = [T::Erased; N];
}

impl<'a, T: Handles + 'a> Handles for &'a [T] {
    type Erased = &'a [T::Erased];
}

impl<'a, T: Handles + 'a> Handles for &'a T {
    type Erased = &'a T::Erased;
}

impl<T: Handles> Field for T {
    type Erased = T::Erased;
}

macro_rules! plain_fields {
    ($($plain:ty)*) => { $(impl Field for $plain { type Erased = $plain; })* };
}

plain_fields!(bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Field, $($rest: Field),*> Handles for ($first, $($rest),*) {
            type Erased = ($first::Erased, $($rest::Erased),*);
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);

/// Whether two constants, made of numbers and arrays of them, have the same bytes.
///
/// # Safety
///
/// `T` has no padding.
pub const unsafe fn same_bytes<T>(actual: &T, expected: &T) -> bool {
    let (actual, expected) = (std::ptr::from_ref(actual), std::ptr::from_ref(expected));
    let mut offset = 0;
    while offset < size_of::<T>() {
        // SAFETY: the offset is inside both values, and with no padding every byte is initialised.
        if unsafe { *actual.cast::<u8>().add(offset) != *expected.cast::<u8>().add(offset) } {
            return false;
        }
        offset += 1;
    }
    true
}
