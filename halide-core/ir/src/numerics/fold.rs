//! Operations on constants, done at compile time.

use crate::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// The bit of an `f32` that is set in a quiet NaN, and clear in a signalling one.
const QUIET_BIT: u64 = 1 << 22;

/// The value of one scalar node whose operands are constants. A select needs only its condition.
///
/// There is none for an `Index` that would not fit in 64 bits.
pub fn fold_constant(expr: Expr) -> Option<Expr> {
    let scalar = expr.scalar();
    if expr.lanes() != 1 {
        return None;
    }
    match *expr.kind() {
        Kind::Int(_) | Kind::Float(_) => Some(expr),
        Kind::Cast(a) | Kind::CastInRange(a) => cast(a, scalar),
        Kind::Bitcast(a) => bitcast(a, scalar),
        Kind::Unary(op, a) if scalar.is_float() => {
            Some(Expr::float(scalar, float_unary(op, a.as_float()?)?))
        }
        Kind::Unary(op, a) => integer(scalar, integer_unary(op, a.as_int()?, scalar)?),
        // An `f64` has the precision to round these five operations on `f32`s correctly.
        Kind::Binary(op, a, b) if scalar.is_float() => {
            let value = float_binary(op, a.as_float()?, b.as_float()?)?;
            Some(Expr::float(scalar, value))
        }
        Kind::Binary(op, a, b) => {
            integer(scalar, integer_binary(op, a.as_int()?, b.as_int()?, scalar))
        }
        Kind::Compare(op, a, b) if a.scalar().is_float() => {
            Some(compare(op, a.as_float()?, b.as_float()?))
        }
        Kind::Compare(op, a, b) => Some(compare(op, a.as_int()?, b.as_int()?)),
        Kind::Select(condition, a, b) => Some(if condition.as_int()? == 0 { b } else { a }),
        Kind::MulAdd(a, b, c) => {
            let (a, b, c) = (a.as_float()?, b.as_float()?, c.as_float()?);
            let value = match scalar {
                Scalar::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
                _ => a.mul_add(b, c),
            };
            Some(Expr::float(scalar, value))
        }
        Kind::Intrinsic(intrinsic, ref operands) if operands.iter().all(|a| a.is_constant()) => {
            Some(intrinsic.expansion(operands)).filter(|value| value.is_constant())
        }
        Kind::Assume(a, ..) => a.is_constant().then_some(a),
        _ => None,
    }
}

/// Folds every node that [`fold_constant`] can, from the leaves up, except below a read.
pub fn fold_constants(expr: Expr) -> Expr {
    if expr.depth() == 1 {
        return expr;
    }
    expr.rewrite(
        |node| !matches!(node.kind(), Kind::Read(_)),
        |node| fold_constant(node).unwrap_or(node),
    )
}

fn integer(scalar: Scalar, value: i128) -> Option<Expr> {
    (scalar != Scalar::Index || scalar.wrap(value) == value).then(|| Expr::int(scalar, value))
}

fn cast(a: Expr, to: Scalar) -> Option<Expr> {
    match *a.kind() {
        Kind::Int(value) => Some(Expr::int(to, value)),
        Kind::Float(bits) if to.is_float() => Some(Expr::float(to, f64::from_bits(bits))),
        Kind::Float(bits) => {
            let (low, high) = to.limits();
            let value = f64::from_bits(bits) as i128;
            Some(Expr::int(to, value.clamp(low, high)))
        }
        _ => None,
    }
}

fn bitcast(a: Expr, to: Scalar) -> Option<Expr> {
    let bits = match (a.kind(), a.scalar()) {
        (&Kind::Int(value), _) => value as u64,
        (&Kind::Float(bits), Scalar::F32) => (f64::from_bits(bits) as f32).to_bits().into(),
        (&Kind::Float(bits), _) => bits,
        _ => return None,
    };
    Some(match to {
        Scalar::F32 => {
            let value = f32::from_bits(bits as u32);
            // Widening would change a signalling NaN, whose bits may be wanted back.
            if value.is_nan() && bits & QUIET_BIT == 0 {
                return None;
            }
            Expr::float(to, value.into())
        }
        Scalar::F64 => Expr::float(to, f64::from_bits(bits)),
        _ => Expr::int(to, bits.into()),
    })
}

fn compare<T: PartialOrd>(op: CmpOp, a: T, b: T) -> Expr {
    Expr::bool(match op {
        CmpOp::Eq => a == b,
        CmpOp::Ne => a != b,
        CmpOp::Lt => a < b,
        CmpOp::Le => a <= b,
    })
}

fn float_unary(op: UnOp, a: f64) -> Option<f64> {
    Some(match op {
        UnOp::Neg => -a,
        UnOp::Abs => a.abs(),
        UnOp::Sqrt => a.sqrt(),
        UnOp::Floor => a.floor(),
        UnOp::Ceil => a.ceil(),
        UnOp::Trunc => a.trunc(),
        UnOp::RoundTiesEven => a.round_ties_even(),
        _ => return None,
    })
}

fn float_binary(op: BinOp, a: f64, b: f64) -> Option<f64> {
    Some(match op {
        BinOp::Add => a + b,
        BinOp::Sub => a - b,
        BinOp::Mul => a * b,
        BinOp::Div => a / b,
        BinOp::Rem => a % b,
        BinOp::Min if a < b => a,
        BinOp::Max if a > b => a,
        BinOp::Min | BinOp::Max => b,
        BinOp::CopySign => a.copysign(b),
        _ => return None,
    })
}

fn integer_unary(op: UnOp, a: i128, scalar: Scalar) -> Option<i128> {
    let width = scalar.bits();
    let bits = a as u64 & u64::MAX >> (64 - width);
    Some(match op {
        UnOp::Neg => -a,
        UnOp::Not => !a,
        UnOp::Abs => a.abs(),
        UnOp::Likely | UnOp::AnyLane => a,
        UnOp::CountOnes => bits.count_ones().into(),
        UnOp::LeadingZeros => (bits.leading_zeros() + width - 64).into(),
        UnOp::TrailingZeros => bits.trailing_zeros().min(width).into(),
        _ => return None,
    })
}

/// The result before it wraps.
fn integer_binary(op: BinOp, a: i128, b: i128, scalar: Scalar) -> i128 {
    let (low, high) = scalar.limits();
    let count = b as u32 & (scalar.bits() - 1);
    match op {
        BinOp::Add => a + b,
        BinOp::Sub => a - b,
        BinOp::Mul => a.wrapping_mul(b),
        BinOp::Div => a.checked_div(b).unwrap_or(0),
        BinOp::Rem => a.checked_rem(b).unwrap_or(0),
        BinOp::DivEuclid => a.checked_div_euclid(b).unwrap_or(0),
        BinOp::RemEuclid => a.checked_rem_euclid(b).unwrap_or(0),
        BinOp::Min => a.min(b),
        BinOp::Max => a.max(b),
        BinOp::And => a & b,
        BinOp::Or => a | b,
        BinOp::Xor => a ^ b,
        BinOp::Shl => a << count,
        BinOp::Shr => a >> count,
        BinOp::SaturatingAdd => (a + b).clamp(low, high),
        BinOp::SaturatingSub => (a - b).clamp(low, high),
        BinOp::CopySign => unreachable!("an integer has no sign to copy"),
    }
}
