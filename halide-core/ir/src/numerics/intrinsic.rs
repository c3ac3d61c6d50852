//! Functions of floats that are one node until lowering replaces them with plain arithmetic.
//!
//! `x.round()` is `trunc(x + copysign(0.49999997, x))` on every target. Interval arithmetic on that
//! sum would lose that it rises with `x`, and a schedule could not tell a `max` from any other
//! select. So the front end builds a [`Kind::Intrinsic`], analyses have rules for it, and only what
//! computes or prices a value asks for its [expansion](Intrinsic::expansion).

use super::math::{exponential, hyperbolic, logarithm, power, trigonometric};
use super::{float, fold_constant};
use crate::{BinOp, Expr, InputId, Kind, Rewriter, Scalar, Source};
use std::sync::OnceLock;

/// Each row is `Variant(operands) = "name", expansion;`.
macro_rules! intrinsics {
    ($($(#[$doc:meta])* $variant:ident($($operand:ident),+) = $name:literal, $expand:expr;)*) => {
        /// A function whose operands and result are all scalars of one type, `F32` or `F64`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Intrinsic {
            $($(#[$doc])* $variant,)*
        }

        impl Intrinsic {
            /// The place in this list is what is stored, so a new one goes last.
            pub const ALL: &[Intrinsic] = &[$(Intrinsic::$variant),*];

            /// What printed code calls it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Intrinsic::$variant => $name,)*
                }
            }

            /// How many operands it takes.
            pub fn arity(self) -> usize {
                match self {
                    $(Intrinsic::$variant => [$(stringify!($operand)),+].len(),)*
                }
            }

            fn written_out(self, operands: &[Expr]) -> Expr {
                match (self, operands) {
                    $((Intrinsic::$variant, &[$($operand),+]) => $expand($($operand),+),)*
                    _ => panic!("`{}` has {} operands", self.name(), operands.len()),
                }
            }
        }
    };
}

intrinsics! {
    /// To the nearest whole number, with ties away from zero.
    Round(x) = "round", float::round;
    /// [`BinOp::Min`], except that a NaN on either side gives the other operand.
    MinNumber(a, b) = "min_number", |a, b| float::ignoring_nan(BinOp::Min, a, b);
    /// [`BinOp::Max`], except that a NaN on either side gives the other operand.
    MaxNumber(a, b) = "max_number", |a, b| float::ignoring_nan(BinOp::Max, a, b);
    Exp(x) = "exp", exponential::exp;
    Exp2(x) = "exp2", exponential::exp2;
    ExpM1(x) = "exp_m1", exponential::exp_m1;
    FastExp(x) = "fast_exp", exponential::fast_exp;
    Erf(x) = "erf", exponential::erf;
    Ln(x) = "ln", logarithm::ln;
    Ln1p(x) = "ln_1p", logarithm::ln_1p;
    Log2(x) = "log2", logarithm::log2;
    Log10(x) = "log10", logarithm::log10;
    FastLn(x) = "fast_ln", logarithm::fast_ln;
    Powf(x, y) = "powf", power::powf;
    FastPowf(x, y) = "fast_powf", power::fast_powf;
    Cbrt(x) = "cbrt", power::cbrt;
    Hypot(x, y) = "hypot", power::hypot;
    Sin(x) = "sin", trigonometric::sin;
    Cos(x) = "cos", trigonometric::cos;
    Tan(x) = "tan", trigonometric::tan;
    Asin(x) = "asin", trigonometric::asin;
    Acos(x) = "acos", trigonometric::acos;
    Atan(x) = "atan", trigonometric::atan;
    Atan2(y, x) = "atan2", trigonometric::atan2;
    Sinh(x) = "sinh", hyperbolic::sinh;
    Cosh(x) = "cosh", hyperbolic::cosh;
    Tanh(x) = "tanh", hyperbolic::tanh;
    Asinh(x) = "asinh", hyperbolic::asinh;
    Acosh(x) = "acosh", hyperbolic::acosh;
    Atanh(x) = "atanh", hyperbolic::atanh;
}

/// What an intrinsic adds to an expression once it is expanded, which the compiler's limits count.
#[derive(Clone, Copy, Debug)]
pub struct ExpandedSize {
    pub operations: usize,
    /// The operations on the longest path from an operand to the result.
    pub depth: u32,
}

impl Intrinsic {
    /// The node that applies it.
    #[track_caller]
    pub fn of(self, operands: &[Expr]) -> Expr {
        assert!(self.accepts(operands), "`{}` of {operands:?}", self.name());
        Expr::new(Kind::Intrinsic(self, operands.to_vec()), operands[0].ty())
    }

    pub fn accepts(self, operands: &[Expr]) -> bool {
        let is_alike = |operand: &Expr| operand.ty() == operands[0].scalar().into();
        operands.len() == self.arity()
            && operands[0].scalar().is_float()
            && operands.iter().all(is_alike)
    }

    /// The comparison behind `MinNumber` or `MaxNumber`.
    pub fn extremum(self) -> Option<BinOp> {
        match self {
            Intrinsic::MinNumber => Some(BinOp::Min),
            Intrinsic::MaxNumber => Some(BinOp::Max),
            _ => None,
        }
    }

    /// The arithmetic that defines its value, to the bit, with constants folded. It holds no
    /// intrinsic but those in the operands.
    pub fn expansion(self, operands: &[Expr]) -> Expr {
        self.written_out(operands).rewrite(
            |node| !operands.contains(&node),
            |node| fold_constant(node).unwrap_or(node),
        )
    }

    pub fn expanded_size(self, scalar: Scalar) -> ExpandedSize {
        static SIZES: [[OnceLock<ExpandedSize>; 2]; Intrinsic::ALL.len()] =
            [const { [const { OnceLock::new() }; 2] }; Intrinsic::ALL.len()];
        let is_double = scalar == Scalar::F64;
        *SIZES[self as usize][usize::from(is_double)].get_or_init(|| {
            let scalar = if is_double { Scalar::F64 } else { Scalar::F32 };
            // Reads stand for any operands. Variables would use up the numbers of a pipeline's own.
            let read = |input| Expr::read(Source::Input(InputId(input)), 0, Vec::new(), scalar);
            let operands: Vec<_> = (0..self.arity()).map(read).collect();
            let expansion = self.expansion(&operands);
            let mut operations = 0;
            expansion.walk(&mut |node| {
                let is_operation = node.has_reads() && !operands.contains(&node);
                operations += usize::from(is_operation);
                is_operation
            });
            let depth = expansion.depth() - operands[0].depth();
            ExpandedSize { operations, depth }
        })
    }
}

/// A rewrite that replaces every intrinsic with its expansion.
pub fn expander() -> Rewriter<'static> {
    Rewriter::new(Expr::has_intrinsics, |node| match node.kind() {
        Kind::Intrinsic(intrinsic, operands) => intrinsic.expansion(operands),
        _ => node,
    })
}
