//! One scalar, and what each operation of the IR does to it.

use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// A scalar's bits, sign-extended if its type is signed. The type is kept beside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value(u64);

/// Evaluates `$body` with each operand as an `f32` or an `f64`.
macro_rules! on_floats {
    ($scalar:expr, |$($operand:ident),+| $body:expr) => {
        if $scalar == Scalar::F32 {
            $(let $operand = f32::from_bits($operand.0 as u32);)+
            Value::from($body)
        } else {
            $(let $operand = f64::from_bits($operand.0);)+
            Value::from($body)
        }
    };
}

impl Value {
    /// The value whose representation in memory is the low bits of `bits`.
    pub fn from_bits(scalar: Scalar, bits: u64) -> Value {
        let spare = 64 - scalar.bits();
        if scalar.is_signed() {
            Value(((bits as i64) << spare >> spare) as u64)
        } else {
            Value(bits << spare >> spare)
        }
    }

    /// The value that these bytes of memory hold.
    pub fn from_bytes(scalar: Scalar, bytes: &[u8]) -> Value {
        let mut bits = [0; 8];
        bits[Value::low_bytes(bytes.len())].copy_from_slice(bytes);
        Value::from_bits(scalar, u64::from_ne_bytes(bits))
    }

    pub fn to_bytes(self, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.0.to_ne_bytes()[Value::low_bytes(bytes.len())]);
    }

    fn low_bytes(count: usize) -> std::ops::Range<usize> {
        if cfg!(target_endian = "little") {
            0..count
        } else {
            8 - count..8
        }
    }

    /// `value as scalar`. For a half float, `value` is its bits.
    pub fn int(scalar: Scalar, value: i128) -> Value {
        match scalar {
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => (value as f64).into(),
            _ => Value::from_bits(scalar, value as u64),
        }
    }

    /// `value as scalar`.
    pub fn float(scalar: Scalar, value: f64) -> Value {
        match scalar {
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => value.into(),
            _ => {
                let (least, greatest) = scalar.limits();
                Value::int(scalar, (value as i128).clamp(least, greatest))
            }
        }
    }

    /// The value of a scalar constant.
    pub fn of(constant: Expr) -> Option<Value> {
        match *constant.kind() {
            Kind::Int(value) => Some(Value::int(constant.scalar(), value)),
            Kind::Float(bits) => Some(Value::float(constant.scalar(), f64::from_bits(bits))),
            _ => None,
        }
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn is_true(self) -> bool {
        self.0 != 0
    }

    pub fn as_index(self) -> i64 {
        self.0 as i64
    }

    /// An `Index` as a narrow kernel holds it.
    pub(super) fn in_32_bits(self) -> Value {
        i64::from(self.0 as i32).into()
    }

    /// The number that an integer or bool stands for.
    pub fn as_int(self, scalar: Scalar) -> i128 {
        if scalar == Scalar::U64 {
            self.0 as i128
        } else {
            self.0 as i64 as i128
        }
    }

    /// `self as f64`.
    pub fn as_float(self, scalar: Scalar) -> f64 {
        match scalar {
            Scalar::F32 => f32::from_bits(self.0 as u32).into(),
            Scalar::F64 => f64::from_bits(self.0),
            _ => self.as_int(scalar) as f64,
        }
    }

    /// Whether the two have the same bits, or are both NaN.
    pub fn matches(self, other: Value, scalar: Scalar) -> bool {
        let is_nan = |value: Value| match scalar {
            Scalar::F16 => value.0 & 0x7fff > 0x7c00,
            Scalar::BF16 => value.0 & 0x7fff > 0x7f80,
            _ => value.as_float(scalar).is_nan(),
        };
        self == other || is_nan(self) && is_nan(other)
    }

    /// The text that Rust's `Display` gives, or a half float's bits.
    pub fn show(self, scalar: Scalar) -> String {
        match scalar {
            Scalar::Bool => self.is_true().to_string(),
            Scalar::F16 | Scalar::BF16 => format!("{:#06x}", self.0),
            Scalar::F32 => f32::from_bits(self.0 as u32).to_string(),
            Scalar::F64 => f64::from_bits(self.0).to_string(),
            _ => self.as_int(scalar).to_string(),
        }
    }

    pub fn cast(self, from: Scalar, to: Scalar) -> Value {
        if from.is_float() {
            Value::float(to, self.as_float(from))
        } else {
            Value::int(to, self.as_int(from))
        }
    }

    /// A float truncated to an integer type, if that can hold it.
    pub fn cast_in_range(self, from: Scalar, to: Scalar) -> Option<Value> {
        let (value, (least, greatest)) = (self.as_float(from), to.limits());
        let fits = !value.is_nan() && (least..=greatest).contains(&(value as i128));
        fits.then(|| Value::float(to, value))
    }

    /// `None` if an `Index` overflows.
    pub fn unary(self, op: UnOp, scalar: Scalar) -> Option<Value> {
        let a = self;
        if scalar.is_float() {
            return Some(on_floats!(scalar, |a| match op {
                UnOp::Neg => -a,
                UnOp::Abs => a.abs(),
                UnOp::Sqrt => a.sqrt(),
                UnOp::Floor => a.floor(),
                UnOp::Ceil => a.ceil(),
                UnOp::Trunc => a.trunc(),
                UnOp::RoundTiesEven => a.round_ties_even(),
                _ => panic!("{op:?} is not defined on {scalar}"),
            }));
        }
        let spare = 64 - scalar.bits();
        let (a, bits) = (a.as_int(scalar), a.0 << spare >> spare);
        let exact = match op {
            UnOp::Neg => -a,
            UnOp::Not => !a,
            UnOp::Abs => a.abs(),
            UnOp::CountOnes => bits.count_ones().into(),
            UnOp::LeadingZeros => (bits.leading_zeros() - spare).into(),
            UnOp::TrailingZeros => bits.trailing_zeros().min(scalar.bits()).into(),
            UnOp::Likely | UnOp::AnyLane => a,
            _ => panic!("{op:?} is not defined on {scalar}"),
        };
        Value::wrapped(scalar, exact)
    }

    /// `None` if an `Index` overflows.
    pub fn binary(self, op: BinOp, other: Value, scalar: Scalar) -> Option<Value> {
        let (a, b) = (self, other);
        if scalar.is_float() {
            return Some(on_floats!(scalar, |a, b| match op {
                BinOp::Add => a + b,
                BinOp::Sub => a - b,
                BinOp::Mul => a * b,
                BinOp::Div => a / b,
                BinOp::Rem => a % b,
                BinOp::Min if a < b => a,
                BinOp::Max if a > b => a,
                BinOp::Min | BinOp::Max => b,
                BinOp::CopySign => a.copysign(b),
                _ => panic!("{op:?} is not defined on {scalar}"),
            }));
        }
        let (a, b) = (a.as_int(scalar), b.as_int(scalar));
        let count = || b as u32 & (scalar.bits() - 1);
        let saturated = |exact: i128| exact.clamp(scalar.limits().0, scalar.limits().1);
        let exact = match op {
            BinOp::Add => a + b,
            BinOp::Sub => a - b,
            BinOp::Mul => a.wrapping_mul(b),
            BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid if b == 0 => 0,
            BinOp::Div => a / b,
            BinOp::Rem => a % b,
            BinOp::DivEuclid => a.div_euclid(b),
            BinOp::RemEuclid => a.rem_euclid(b),
            BinOp::Min => a.min(b),
            BinOp::Max => a.max(b),
            BinOp::And => a & b,
            BinOp::Or => a | b,
            BinOp::Xor => a ^ b,
            BinOp::Shl => a << count(),
            BinOp::Shr => a >> count(),
            BinOp::SaturatingAdd => saturated(a + b),
            BinOp::SaturatingSub => saturated(a - b),
            BinOp::CopySign => panic!("{op:?} is not defined on {scalar}"),
        };
        Value::wrapped(scalar, exact)
    }

    pub fn compare(self, op: CmpOp, other: Value, scalar: Scalar) -> bool {
        use std::cmp::Ordering::{Equal, Less};
        let order = if scalar.is_float() {
            self.as_float(scalar).partial_cmp(&other.as_float(scalar))
        } else {
            Some(self.as_int(scalar).cmp(&other.as_int(scalar)))
        };
        match op {
            CmpOp::Eq => matches!(order, Some(Equal)),
            CmpOp::Ne => !matches!(order, Some(Equal)),
            CmpOp::Lt => matches!(order, Some(Less)),
            CmpOp::Le => matches!(order, Some(Less | Equal)),
        }
    }

    pub fn mul_add(self, factor: Value, addend: Value, scalar: Scalar) -> Value {
        let a = self;
        on_floats!(scalar, |a, factor, addend| a.mul_add(factor, addend))
    }

    pub fn is_within(self, min: Value, max: Value, scalar: Scalar) -> bool {
        min.compare(CmpOp::Le, self, scalar) && self.compare(CmpOp::Le, max, scalar)
    }

    /// An exact result in its type. An `Index` does not wrap, so there is none if it does not fit.
    fn wrapped(scalar: Scalar, exact: i128) -> Option<Value> {
        match scalar {
            Scalar::Index if exact as i64 as i128 != exact => None,
            Scalar::Index => Some(Value(exact as u64)),
            _ => Some(Value::from_bits(scalar, exact as u64)),
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value(value.into())
    }
}

/// An `I64` or an `Index`.
impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value(value as u64)
    }
}

impl From<f32> for Value {
    fn from(value: f32) -> Value {
        Value(value.to_bits().into())
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Value {
        Value(value.to_bits())
    }
}
