//! Operators, casts and literals on every type that a user can name.

use super::{fold_constants, half, integer};
use crate::Scalar::{self, Bool, F32, U16};
use crate::{BinOp, Expr};

/// A binary operator of Rust. `&&` and `||` are `And` and `Or`, since nothing has a side effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Operator {
    pub const ALL: [Operator; 16] = {
        use Operator::*;
        [
            Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, Gt, Ge,
        ]
    };

    pub fn symbol(self) -> &'static str {
        [
            "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "==", "!=", "<", "<=", ">", ">=",
        ][self as usize]
    }

    /// Whether the result is a `bool`. Otherwise it has the left operand's type.
    pub fn compares(self) -> bool {
        self as usize >= Operator::Eq as usize
    }

    /// Whether the right operand may be any integer. Otherwise it has the left one's type.
    pub fn shifts(self) -> bool {
        matches!(self, Operator::Shl | Operator::Shr)
    }

    pub fn accepts(self, left: Scalar) -> bool {
        use Operator::*;
        let has_bits = left.is_integer() && left != Scalar::Index;
        match self {
            Add | Sub | Mul | Div | Rem => left != Bool,
            And | Or | Xor => has_bits || left == Bool,
            Shl | Shr => has_bits,
            Eq | Ne | Lt | Le | Gt | Ge => true,
        }
    }
}

/// `a op b`, or what is wrong with the types.
pub fn binary(op: Operator, a: Expr, b: Expr) -> Result<Expr, String> {
    let (left, right, symbol) = (a.scalar(), b.scalar(), op.symbol());
    if !op.accepts(left) || (op.shifts() && !right.is_integer()) {
        return Err(format!("there is no `{left} {symbol} {right}`"));
    }
    if !op.shifts() && left != right {
        return Err(format!(
            "there is no `{left} {symbol} {right}`: convert one side with `as`"
        ));
    }
    if left.is_half() {
        let wide = binary(op, half::widen(a), half::widen(b))?;
        return if op.compares() {
            Ok(wide)
        } else {
            cast(wide, left)
        };
    }
    Ok(match op {
        Operator::Add => a + b,
        Operator::Sub => a - b,
        Operator::Mul => a * b,
        Operator::Div => a / b,
        Operator::Rem => a % b,
        Operator::And => a & b,
        Operator::Or => a | b,
        Operator::Xor => a ^ b,
        Operator::Shl => a.binary(BinOp::Shl, integer::count(b, a)),
        Operator::Shr => a.binary(BinOp::Shr, integer::count(b, a)),
        Operator::Eq if left == Bool => !(a ^ b),
        Operator::Ne if left == Bool => a ^ b,
        Operator::Lt if left == Bool => !a & b,
        Operator::Le if left == Bool => !a | b,
        Operator::Eq => a.equals(b),
        Operator::Ne => a.differs(b),
        Operator::Lt => a.lt(b),
        Operator::Le => a.le(b),
        Operator::Gt => binary(Operator::Lt, b, a)?,
        Operator::Ge => binary(Operator::Le, b, a)?,
    })
}

/// `-x`.
pub fn negate(x: Expr) -> Result<Expr, String> {
    match x.scalar() {
        scalar if scalar.is_half() => Ok((x.bitcast(U16) ^ 0x8000).bitcast(scalar)),
        scalar if scalar.is_signed() || scalar.is_float() => Ok(-x),
        scalar => Err(format!("a `{scalar}` cannot be negated")),
    }
}

/// `!x`.
pub fn not(x: Expr) -> Result<Expr, String> {
    match x.scalar() {
        scalar if Operator::Xor.accepts(scalar) => Ok(!x),
        scalar => Err(format!("there is no `!` for `{scalar}`")),
    }
}

/// `x as to`. The half floats, which Rust cannot cast, go through `f32`.
pub fn cast(x: Expr, to: Scalar) -> Result<Expr, String> {
    match x.scalar() {
        from if from == to => Ok(x),
        from if to == Bool => Err(format!(
            "a `{from}` cannot be cast to `bool`: compare it with zero"
        )),
        Bool if !to.is_integer() => cast(x.cast(Scalar::I32), to),
        _ if to.is_half() => Ok(half::narrow(half::widen(x).cast(F32), to)),
        _ => Ok(half::widen(x).cast(to)),
    }
}

/// Whether `To::from(x)` exists.
pub fn converts_losslessly(from: Scalar, to: Scalar) -> bool {
    match (from, to) {
        _ if from == to => true,
        (_, Bool) => false,
        (Bool, _) => !to.is_half(),
        _ if to.is_integer() => {
            from.is_integer() && from.bits() < to.bits() && (to.is_signed() || !from.is_signed())
        }
        _ => from.bits() < to.bits(),
    }
}

/// The constant nearest to `value` in any float type, the half floats included.
pub fn literal(scalar: Scalar, value: f64) -> Expr {
    if scalar.is_half() {
        fold_constants(half::narrow(Expr::float(F32, value), scalar))
    } else {
        Expr::float(scalar, value)
    }
}
