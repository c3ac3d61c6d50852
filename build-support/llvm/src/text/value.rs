//! LLVM's types and operands.

use halide_ir::{Scalar, Type};
use std::fmt;

/// An operand. It is shown with its type, as in `i32 %v7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub ty: Ty,
    pub name: Name,
}

/// An operand without its type. A constant fills every lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Local(u32),
    Global(u32),
    /// Data that is known by its checksum.
    Merged(u64),
    Int(i128),
    /// The bits of an `f64`.
    Float(u64),
    Zero,
    Poison,
}

/// A scalar, which has one lane, or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub element: Element,
    pub lanes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(u32),
    F32,
    F64,
    Pointer,
}

impl Ty {
    pub const BOOL: Ty = Ty::int(1);
    pub const I8: Ty = Ty::int(8);
    pub const I32: Ty = Ty::int(32);
    pub const I64: Ty = Ty::int(64);
    pub const POINTER: Ty = Ty {
        element: Element::Pointer,
        lanes: 1,
    };

    pub const fn int(bits: u32) -> Ty {
        Ty {
            element: Element::Int(bits),
            lanes: 1,
        }
    }

    /// The type that holds `ty` in memory, where a bool is a byte.
    pub fn stored(ty: impl Into<Type>) -> Ty {
        let ty = Ty::from(ty.into());
        if ty.bits() == 1 { ty.with_bits(8) } else { ty }
    }

    pub fn with_lanes(self, lanes: u32) -> Ty {
        Ty { lanes, ..self }
    }

    pub fn with_element(self, element: Element) -> Ty {
        Ty { element, ..self }
    }

    /// Integers of this width, with the same lanes.
    pub fn with_bits(self, bits: u32) -> Ty {
        self.with_element(Element::Int(bits))
    }

    pub fn lane(self) -> Ty {
        self.with_lanes(1)
    }

    /// The width of one lane. For a pointer it is the most that any target has.
    pub fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) => bits,
            Element::F32 => 32,
            Element::F64 | Element::Pointer => 64,
        }
    }

    pub fn lane_bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn bytes(self) -> u32 {
        self.lane_bytes() * self.lanes
    }

    pub fn is_float(self) -> bool {
        matches!(self.element, Element::F32 | Element::F64)
    }

    /// The precision of a float: it holds every integer of this many bits exactly.
    pub fn significand_bits(self) -> u32 {
        match self.element {
            Element::F32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        }
    }

    /// How the name of an overloaded intrinsic spells this type.
    pub fn mangled(self) -> String {
        let lane = match self.element {
            Element::Int(bits) => format!("i{bits}"),
            Element::F32 | Element::F64 => format!("f{}", self.bits()),
            Element::Pointer => "p0".to_owned(),
        };
        match self.lanes {
            1 => lane,
            lanes => format!("v{lanes}{lane}"),
        }
    }

    /// `value`, wrapped or extended to the type's width, in every lane.
    pub fn constant(self, value: i128) -> Value {
        let spare = 128u32.saturating_sub(self.bits());
        self.named(Name::Int(value << spare >> spare))
    }

    /// `value`, which the type holds exactly, in every lane.
    pub fn float(self, value: f64) -> Value {
        self.named(Name::Float(value.to_bits()))
    }

    pub fn zero(self) -> Value {
        self.named(Name::Zero)
    }

    pub fn poison(self) -> Value {
        self.named(Name::Poison)
    }

    pub(super) fn named(self, name: Name) -> Value {
        Value { ty: self, name }
    }
}

impl From<Scalar> for Element {
    fn from(scalar: Scalar) -> Element {
        match scalar {
            Scalar::F32 => Element::F32,
            Scalar::F64 => Element::F64,
            _ => Element::Int(scalar.bits()),
        }
    }
}

impl From<Type> for Ty {
    fn from(Type { scalar, lanes }: Type) -> Ty {
        Ty {
            element: scalar.into(),
            lanes,
        }
    }
}

impl Value {
    pub fn i32(value: impl Into<i128>) -> Value {
        Ty::I32.constant(value.into())
    }

    pub fn i64(value: impl Into<i128>) -> Value {
        Ty::I64.constant(value.into())
    }

    pub fn is_global(self) -> bool {
        matches!(self.name, Name::Global(_))
    }

    pub fn is_constant(self) -> bool {
        !matches!(self.name, Name::Local(_))
    }

    /// Shows the operand without its type.
    pub fn bare(self) -> impl fmt::Display {
        Bare(self)
    }
}

struct Bare(Value);

impl fmt::Display for Bare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Value { ty, name } = self.0;
        match name {
            Name::Local(number) => write!(f, "%v{number}"),
            Name::Global(number) => write!(f, "@g{number}"),
            Name::Merged(sum) => write!(f, "@halide_data_{sum:016x}"),
            Name::Zero => f.write_str("zeroinitializer"),
            Name::Poison => f.write_str("poison"),
            _ if ty.lanes > 1 => write!(f, "splat ({})", ty.lane().named(name)),
            Name::Int(value) => write!(f, "{value}"),
            Name::Float(bits) => write!(f, "0x{bits:016X}"),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.bare())
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            _ if self.lanes > 1 => write!(f, "<{} x {}>", self.lanes, self.lane()),
            Element::Int(bits) => write!(f, "i{bits}"),
            Element::F32 => f.write_str("float"),
            Element::F64 => f.write_str("double"),
            Element::Pointer => f.write_str("ptr"),
        }
    }
}
