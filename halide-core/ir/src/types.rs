//! The types of values.

use std::fmt;

/// The type of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    /// One byte in memory, 0 or 1.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// Storage only: it is loaded, stored, selected, shuffled and bitcast, and its constants are
    /// [`Kind::Int`](super::Kind::Int) bit patterns. `numerics` computes through `F32`.
    F16,
    /// Storage only, as `F16` is.
    BF16,
    F32,
    F64,
    /// A coordinate, size or address: an exact integer, held in 64 bits. The entry checks keep it
    /// from overflowing, so it may be rearranged as in algebra. Every other integer type wraps.
    Index,
}

impl Scalar {
    /// The types that a user can name.
    pub const DATA: [Scalar; 13] = {
        use Scalar::*;
        [
            Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
        ]
    };

    pub fn bits(self) -> u32 {
        use Scalar::*;
        match self {
            Bool => 1,
            I8 | U8 => 8,
            I16 | U16 | F16 | BF16 => 16,
            I32 | U32 | F32 => 32,
            I64 | U64 | F64 | Index => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F32 | Scalar::F64)
    }

    pub fn is_half(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::BF16)
    }

    /// A signed integer, `Index` included.
    pub fn is_signed(self) -> bool {
        use Scalar::*;
        matches!(self, I8 | I16 | I32 | I64 | Index)
    }

    pub fn is_unsigned(self) -> bool {
        use Scalar::*;
        matches!(self, U8 | U16 | U32 | U64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The wrapping integer type of this width, if there is one.
    pub fn integer(signed: bool, bits: u32) -> Option<Scalar> {
        let fits = |s: &Scalar| s.is_integer() && s.is_signed() == signed && s.bits() == bits;
        Self::DATA.into_iter().find(fits)
    }

    /// The least and greatest value of an integer type or `Bool`.
    pub fn limits(self) -> (i128, i128) {
        let bits = self.bits();
        if self.is_signed() {
            (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
        } else {
            (0, (1 << bits) - 1)
        }
    }

    /// The value of this type that has the low bits of `value`.
    pub fn wrap(self, value: i128) -> i128 {
        let spare = 128 - self.bits();
        if self.is_signed() {
            value << spare >> spare
        } else {
            ((value as u128) << spare >> spare) as i128
        }
    }

    pub fn name(self) -> &'static str {
        use Scalar::*;
        match self {
            Bool => "bool",
            I8 => "i8",
            I16 => "i16",
            I32 => "i32",
            I64 => "i64",
            U8 => "u8",
            U16 => "u16",
            U32 => "u32",
            U64 => "u64",
            F16 => "f16",
            BF16 => "bf16",
            F32 => "f32",
            F64 => "f64",
            Index => "index",
        }
    }

    pub fn from_name(name: &str) -> Option<Scalar> {
        Self::DATA.into_iter().find(|scalar| scalar.name() == name)
    }

    pub const fn lanes(self, lanes: u32) -> Type {
        Type {
            scalar: self,
            lanes,
        }
    }
}

/// A scalar, which has one lane, or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub scalar: Scalar,
    pub lanes: u32,
}

impl Type {
    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        scalar.lanes(1)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.scalar),
            lanes => write!(f, "{}x{lanes}", self.scalar),
        }
    }
}
