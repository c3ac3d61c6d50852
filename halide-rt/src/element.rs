//! What a buffer can hold.

use core::fmt;
use half::{bf16, f16};

/// A scalar, a small array of elements such as `[u8; 4]`, or a struct that
/// [derives](macro@crate::Element) this trait.
///
/// An element is [`COMPONENTS`](Self::COMPONENTS) scalars side by side, with no padding, and all
/// zero bits are a valid value. Compiled code relies on that, so the trait is not written by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of a buffer",
    note = "an element is a scalar of fixed width, an array of elements, or a `#[repr(C)]` struct with `#[derive(Element)]`"
)]
pub trait Element: Copy + PartialEq + fmt::Debug + Send + Sync + 'static + PlainScalars {
    /// The type of each component: `u8` for `[u8; 4]`.
    type Scalar: Element;
    /// [`Self::Scalar`], as a value.
    const SCALAR: ScalarType;
    /// The number of scalars in one element.
    const COMPONENTS: usize;
}

/// Keeps safe code from implementing [`Element`].
///
/// # Safety
/// The type's `Element` is true to it: it has the size and alignment of `[Scalar; COMPONENTS]`, and
/// every such array is a valid value.
#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "write `#[derive(Element)]` on `{Self}`, and no `impl`")]
pub unsafe trait PlainScalars {
    /// Tells structs with the same scalars apart, since each has its own instance of a generic
    /// pipeline. `TypeId`s cannot be compared in a constant.
    const IDENTITY: u64 = 0;
}

/// The `IDENTITY` of a struct, from the text of its place and numbers for its generic arguments.
#[doc(hidden)]
pub const fn identity(place: &str, mut generics: &[u64]) -> u64 {
    /// One step of FNV-1a.
    const fn mix(hash: u64, word: u64) -> u64 {
        (hash ^ word).wrapping_mul(0x100_0000_01b3)
    }
    let (mut hash, mut bytes) = (0xcbf2_9ce4_8422_2325, place.as_bytes());
    while let [byte, rest @ ..] = bytes {
        (hash, bytes) = (mix(hash, *byte as u64), rest);
    }
    while let [number, rest @ ..] = generics {
        (hash, generics) = (mix(hash, *number), rest);
    }
    hash
}

// SAFETY: An array has its items side by side.
unsafe impl<T: Element, const N: usize> PlainScalars for [T; N] {
    const IDENTITY: u64 = T::IDENTITY;
}

impl<T: Element, const N: usize> Element for [T; N] {
    type Scalar = T::Scalar;
    const SCALAR: ScalarType = T::SCALAR;
    const COMPONENTS: usize = {
        assert!(N > 0, "an empty array cannot be an element");
        N * T::COMPONENTS
    };
}

macro_rules! scalars {
    ($($variant:ident $scalar:ident),*) => {
        /// The type of a scalar.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ScalarType {
            $(#[doc = concat!("`", stringify!($scalar), "`")] $variant,)*
        }

        impl ScalarType {
            /// The name that the type has in Rust.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($scalar),)*
                }
            }

            /// The size of one value.
            pub const fn bytes(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$scalar>(),)*
                }
            }
        }

        $(
            // SAFETY: It is its one scalar.
            unsafe impl PlainScalars for $scalar {}

            impl Element for $scalar {
                type Scalar = $scalar;
                const SCALAR: ScalarType = ScalarType::$variant;
                const COMPONENTS: usize = 1;
            }
        )*
    };
}

scalars!(
    Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
    F16 f16, BF16 bf16, F32 f32, F64 f64
);

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
