//! What a buffer can hold.

use core::fmt;
use half::{bf16, f16};

/// A scalar, or a small array of elements such as `[u8; 4]`.
///
/// An element is [`COMPONENTS`](Self::COMPONENTS) scalars side by side, with no padding, and all
/// zero bits are a valid value. The trait is sealed because compiled code relies on that.
pub trait Element: Copy + PartialEq + fmt::Debug + Send + Sync + 'static + sealed::Sealed {
    /// The type of each component: `u8` for `[u8; 4]`.
    type Scalar: Element;
    /// [`Self::Scalar`], as a value.
    const SCALAR: ScalarType;
    /// The number of scalars in one element.
    const COMPONENTS: usize;
}

mod sealed {
    pub trait Sealed {}
}

impl<T: Element, const N: usize> sealed::Sealed for [T; N] {}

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
            impl sealed::Sealed for $scalar {}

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
