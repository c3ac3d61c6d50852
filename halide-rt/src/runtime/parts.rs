//! The parts of arguments and results.
//!
//! Compiled code knows only elements. So a generated function takes its arguments apart, and puts
//! its results together: an `Option<(usize, [i32; 2])>` has the parts `bool`, `u64` and `[i32; 2]`.

use crate::language::expansion::describes;
use crate::{ArgumentMetadata, Element, Error, ErrorKind};
use alloc::format;

/// Stands for one instance of a pipeline.
pub trait Compiled {
    const ARGUMENTS: &'static [ArgumentMetadata];
}

/// Compiles only if the argument at `POSITION` has this type. `RANK` is 1 for a part of a list's items.
#[inline]
pub fn checked<C: Compiled, const POSITION: usize, const RANK: usize, T: Element>(part: T) -> T {
    const {
        assert!(
            describes::<T, RANK>(&C::ARGUMENTS[POSITION], RANK == 1),
            "the build script found another type for an argument or a result than rustc does: write the type out"
        );
    }
    part
}

/// What a part holds until it is given a value.
#[inline]
pub fn blank<T: Element>() -> T {
    // SAFETY: All zero bits are a valid value of every element.
    unsafe { core::mem::zeroed() }
}

#[cold]
#[track_caller]
pub fn unknown_variant() -> ! {
    panic!("the build script did not see this variant of the enum, since it expands no macro")
}

/// A scalar that is passed as another, which is the same on every target.
pub trait Widened: Sized {
    type Part: Element;

    fn widen(self) -> Self::Part;

    fn narrow(pipeline: &str, part: Self::Part) -> Result<Self, Error>;
}

macro_rules! widened {
    ($($own:ty as $part:ty),*) => {$(
        impl Widened for $own {
            type Part = $part;

            #[inline]
            fn widen(self) -> $part {
                self as $part
            }

            #[inline]
            fn narrow(pipeline: &str, part: $part) -> Result<Self, Error> {
                Self::try_from(part).map_err(|_| {
                    let own = stringify!($own);
                    let message =
                        format!("{pipeline}: the result {part} does not fit in this target's `{own}`");
                    Error::new(ErrorKind::Overflow, message)
                })
            }
        }
    )*};
}

widened!(usize as u64, isize as i64, char as u32);
