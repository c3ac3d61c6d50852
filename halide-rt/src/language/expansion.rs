//! What the macros' expansions use to make a body into ordinary Rust.

use super::{AnyStage, Stage};
use crate::{ArgumentMetadata, Element};
use ::alloc::vec::Vec;

/// Stands for a value in code that is only checked.
pub fn never_run<T>() -> T {
    panic!("this stands for a part of a pipeline, which rustc checks but never runs")
}

pub extern crate alloc;

/// No type has this trait. A helper that rustc does not compile asks for it, and only the code that is
/// checked and never run assumes it.
#[diagnostic::on_unimplemented(
    message = "this helper can be called only from a pipeline or another helper",
    label = "it uses stages, or needs more of a generic type than its bounds say"
)]
pub trait InPipeline {}

/// The type that is assumed to have [`InPipeline`]. The lifetime makes rustc allow a false bound. The named
/// constant keeps it from finding that out, after which it could not evaluate a length such as `2 * N`.
pub type Caller<'a> = &'a [(); NONE];

const NONE: usize = 0;

/// Compiles only if two paths name the same function, since each function has a type of its own.
pub const fn confirm<F>(written: F, read: F) -> F {
    core::mem::forget(read);
    written
}

pub fn confirm_type<Written: SameAs<Read> + ?Sized, Read: ?Sized>() {}

#[diagnostic::on_unimplemented(
    message = "the build script took this for `{Read}`, but to rustc it is `{Self}`",
    note = "the script expands no macro, and knows of a custom `cfg` only through `Build::cfg`"
)]
pub trait SameAs<Read: ?Sized> {}

impl<T: ?Sized> SameAs<T> for T {}

/// What a call gives in a check, unless a trait that the build script has not seen takes the call.
pub struct MethodThatTheBuildScriptRead;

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

/// A value that is passed where a function is wanted. A stage has no `Fn` trait, so its own `__enter`
/// makes a function of it.
pub struct Passed<T>(pub T);

impl<T> Unchanged<T> for Passed<T> {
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

/// Whether two types are the same to compiled code.
pub const fn is_same_element<A: Element, B: Element>() -> bool {
    A::SCALAR as u8 == B::SCALAR as u8
        && A::COMPONENTS == B::COMPONENTS
        && A::IDENTITY == B::IDENTITY
}

/// Whether an argument was compiled for `N` dimensions of `T`, or else for a list of them.
pub const fn describes<T: Element, const N: usize>(
    argument: &ArgumentMetadata,
    is_list: bool,
) -> bool {
    argument.scalar as u8 == T::SCALAR as u8
        && argument.components == T::COMPONENTS
        && argument.dimensions == N
        && matches!(argument.result, Some(crate::ResultKind::List)) == is_list
}

/// Whether two lists of numbers have the same bytes.
///
/// # Safety
///
/// `T` has no padding.
pub const unsafe fn same_bytes<T>(actual: &[T], expected: &[T]) -> bool {
    if actual.len() != expected.len() {
        return false;
    }
    let mut left = size_of_val(actual);
    let (actual, expected) = (actual.as_ptr().cast::<u8>(), expected.as_ptr().cast::<u8>());
    // SAFETY: The offset is inside both lists, and with no padding every byte is initialised.
    while left > 0 && unsafe { *actual.add(left - 1) == *expected.add(left - 1) } {
        left -= 1;
    }
    left == 0
}

#[track_caller]
pub const fn require(holds: bool, message: &str) {
    assert!(holds, "{}", message);
}
