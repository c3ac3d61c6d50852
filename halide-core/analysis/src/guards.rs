//! The forms of a read's guard that narrow its region.
//!
//! A guard is a conjunction. In `select(x < w, input(x), 0)`, the read has the guard `x <= w - 1`. Region
//! inference shrinks the interval of `x` by it, and the load is masked, so both agree on what is touched.
//! The pipeline then needs nothing of `input` past `w - 1`, however far `x` goes.

use crate::Linear;
use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// One conjunct of a guard.
#[derive(Clone, Copy)]
pub enum Test {
    /// `subject <= value` if it `is_upper`, or else `value <= subject`.
    Limit {
        subject: Expr,
        value: Expr,
        is_upper: bool,
    },
    /// `subject != value`.
    Gap {
        subject: Expr,
        value: Expr,
    },
    Other,
}

impl Test {
    /// `is_fixed` says whether an expression is the same throughout a call.
    pub fn of(condition: Expr, is_fixed: &dyn Fn(Expr) -> bool) -> Test {
        let sides = |a: Expr, b: Expr| match (is_fixed(a), is_fixed(b)) {
            _ if a.scalar() != Scalar::Index => None,
            (false, true) => Some((a, b, true)),
            (true, false) => Some((b, a, false)),
            _ => None,
        };
        let test = match *unmarked(condition).kind() {
            Kind::Compare(CmpOp::Le, low, high) => {
                sides(low, high).map(|(subject, value, is_upper)| Test::Limit {
                    subject,
                    value,
                    is_upper,
                })
            }
            Kind::Binary(BinOp::Or, first, second) => match *unmarked(first).kind() {
                Kind::Compare(CmpOp::Lt, a, b) if second == b.lt(a) => {
                    sides(a, b).map(|(subject, value, _)| Test::Gap { subject, value })
                }
                _ => None,
            },
            _ => None,
        };
        test.unwrap_or(Test::Other)
    }
}

fn unmarked(condition: Expr) -> Expr {
    match *condition.kind() {
        Kind::Unary(UnOp::Likely, inner) => inner,
        _ => condition,
    }
}

/// The guard for `moving <= value` if it `is_upper`, or else for `value <= moving`.
pub fn limit(moving: &Linear, value: Expr, is_upper: bool) -> Expr {
    let (factor, subject) = moving.primitive();
    let value = Linear::of(value * factor.signum()).to_expr();
    let is_upper = is_upper == (factor > 0);
    let value = match factor.abs() {
        1 => value,
        factor if is_upper => value.div_euclid(factor),
        factor => value.div_ceil(factor),
    };
    match is_upper {
        true => subject.to_expr().le(value),
        false => value.le(subject.to_expr()),
    }
}

/// The guard for `moving != value`, unless that has a factor.
pub fn unequal(moving: &Linear, value: Expr) -> Option<Expr> {
    let (factor, subject) = moving.primitive();
    let (subject, value) = (subject.to_expr(), Linear::of(value * factor).to_expr());
    // A constant is usually the first column, and any other value the last.
    let (low, high) = if value.is_constant() {
        (value, subject)
    } else {
        (subject, value)
    };
    (factor.abs() == 1).then(|| low.lt(high).likely() | high.lt(low))
}

/// Both conditions, with no conjunct repeated.
pub fn join(first: Expr, second: Expr) -> Expr {
    Expr::all(first.and(second).conjuncts())
}
