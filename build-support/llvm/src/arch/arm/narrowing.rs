//! Arithmetic that is written in wide types and then narrowed.
//!
//! Rust has no averaging or narrowing-with-saturation operators, so a pipeline widens, computes and
//! casts back. NEON does each of these in one instruction. With `x` and `y` of type `u8`, and `w`
//! of type `i16` and small enough that `w + 8` cannot wrap:
//!
//! | Written | Instruction |
//! |---|---|
//! | `((x as u16 + y as u16 + 1) >> 1) as u8` | `urhadd` |
//! | `w.clamp(0, 255) as u8` | `sqxtun` |
//! | `((w + 8) >> 4).clamp(0, 255) as u8` | `sqrshrun` by 4 |
//! | `x.max(y) - x.min(y)` | `uabd` |

use super::{Names, Neon, REGISTER_BITS, by_sign};
use crate::generate::Generator;
use crate::text::{Builder, Value};
use halide_ir::{BinOp, Expr, Kind, Scalar};

/// `operand >> count`, rounded down or to the nearest, where nothing wraps.
struct Shift {
    operand: Expr,
    count: u32,
    rounds: bool,
}

impl Shift {
    fn of(g: &mut Generator<'_>, expr: Expr) -> Option<Shift> {
        let Kind::Binary(BinOp::Shr, operand, count) = *g.peek(expr).kind() else {
            return None;
        };
        let count = u32::try_from(count.as_int()?).ok();
        let count = count.filter(|count| (1..expr.scalar().bits()).contains(count))?;
        let half = 1 << (count - 1);
        let (operand, rounds) = match *g.peek(operand).kind() {
            Kind::Binary(BinOp::Add, inner, addend)
                if addend.as_int() == Some(half)
                    && g.range(inner).1 + half <= expr.scalar().limits().1 =>
            {
                (inner, true)
            }
            _ => (operand, false),
        };
        Some(Shift {
            operand,
            count,
            rounds,
        })
    }
}

/// The operands of `expr`, in the width of `narrow`, if it is `op` on two values of that type.
fn narrow_operands(
    g: &mut Generator<'_>,
    expr: Expr,
    op: BinOp,
    narrow: Scalar,
) -> Option<[Value; 2]> {
    let wide = expr.scalar();
    // An unsigned wide type would wrap a negative operand.
    let holds_signs = wide.is_signed() || narrow.is_unsigned();
    match *g.peek(expr).kind() {
        Kind::Binary(found, x, y)
            if found == op
                && wide.bits() >= 2 * narrow.bits()
                && holds_signs
                && g.fits(x, narrow)
                && g.fits(y, narrow) =>
        {
            Some([x, y].map(|x| g.low_bits(x, narrow.bits())))
        }
        _ => None,
    }
}

impl Neon {
    /// `from as to`, between integers.
    pub(super) fn narrowing_cast(
        &self,
        g: &mut Generator<'_>,
        from: Expr,
        to: Scalar,
    ) -> Option<Value> {
        if from.scalar().bits() <= to.bits() {
            return None;
        }
        let unclamped = g.unclamped(from, to);
        if unclamped == from {
            return self.average(g, from, to);
        }
        // The instructions saturate at both limits. That equals a clamp of one side only if the
        // value cannot pass the other, which is so when the clamped value fits.
        if !g.fits(from, to) {
            return None;
        }
        let product = self.doubling_product(g, unclamped, to);
        Some(product.unwrap_or_else(|| self.saturate(g, unclamped, to)))
    }

    /// `(x + y) >> 1` or `(x + y + 1) >> 1`, of two values of type `narrow`, in that type.
    pub(super) fn average(
        &self,
        g: &mut Generator<'_>,
        expr: Expr,
        narrow: Scalar,
    ) -> Option<Value> {
        let shift = Shift::of(g, expr).filter(|shift| shift.count == 1)?;
        let operands = narrow_operands(g, shift.operand, BinOp::Add, narrow)?;
        let names = match shift.rounds {
            true => by_sign(narrow, ["srhadd", "vrhadds"], ["urhadd", "vrhaddu"]),
            false => by_sign(narrow, ["shadd", "vhadds"], ["uhadd", "vhaddu"]),
        };
        Some(self.lanewise(g.b, names, operands))
    }

    /// The saturated product of two signed fixed-point fractions: `(x * y) >> 15` for `i16`, and
    /// `(x * y) >> 31` for `i32`. The instruction doubles the product and keeps its high half.
    fn doubling_product(&self, g: &mut Generator<'_>, expr: Expr, to: Scalar) -> Option<Value> {
        let shift = Shift::of(g, expr).filter(|shift| shift.count == to.bits() - 1)?;
        if !matches!(to, Scalar::I16 | Scalar::I32) {
            return None;
        }
        let operands = narrow_operands(g, shift.operand, BinOp::Mul, to)?;
        let names = match shift.rounds {
            true => ["sqrdmulh", "vqrdmulh"],
            false => ["sqdmulh", "vqdmulh"],
        };
        Some(self.lanewise(g.b, names, operands))
    }

    /// `wide`, stopped at the limits of `to`, by halving its width as often as it takes.
    fn saturate(&self, g: &mut Generator<'_>, wide: Expr, to: Scalar) -> Value {
        let shift = Shift::of(g, wide).filter(|shift| shift.count <= wide.scalar().bits() / 2);
        let mut value = g.value(shift.as_ref().map_or(wide, |shift| shift.operand));
        let (mut shift, mut is_signed) = (shift, wide.scalar().is_signed());
        while value.ty.bits() > to.bits() {
            let stays_signed = is_signed && to.is_signed();
            value = self.halve(g.b, value, [is_signed, stays_signed], shift.take());
            is_signed = stays_signed;
        }
        if to.is_signed() && !is_signed {
            return g
                .b
                .overloaded("umin", &[value, value.ty.constant(to.limits().1)]);
        }
        value
    }

    /// Halves the width of each lane, saturating, after the shift if there is one. `signs` says
    /// whether the operand and the result are signed.
    fn halve(&self, b: &Builder<'_>, x: Value, signs: [bool; 2], shift: Option<Shift>) -> Value {
        let names: Names = match (signs, shift.as_ref().map(|shift| shift.rounds)) {
            ([true, true], None) => ["sqxtn", "vqmovns"],
            ([true, false], None) => ["sqxtun", "vqmovnsu"],
            (_, None) => ["uqxtn", "vqmovnu"],
            ([true, true], Some(false)) => ["sqshrn", "vqshiftns"],
            ([true, false], Some(false)) => ["sqshrun", "vqshiftnsu"],
            (_, Some(false)) => ["uqshrn", "vqshiftnu"],
            ([true, true], Some(true)) => ["sqrshrn", "vqrshiftns"],
            ([true, false], Some(true)) => ["sqrshrun", "vqrshiftnsu"],
            (_, Some(true)) => ["uqrshrn", "vqrshiftnu"],
        };
        let wide = x.ty.with_lanes(REGISTER_BITS / x.ty.bits());
        // ARMv7 takes a shift to the left, in each lane.
        let count = shift.map(|shift| match self.is_64 {
            true => Value::i32(shift.count),
            false => wide.constant(-i128::from(shift.count)),
        });
        b.piecewise(x.ty.lanes, wide.lanes, &[x], |part| {
            let operands: Vec<_> = part.iter().copied().chain(count).collect();
            self.call(b, names, wide.with_bits(wide.bits() / 2), &[], &operands)
        })
    }

    /// `max(x, y) - min(x, y)`.
    pub(super) fn distance(
        &self,
        g: &mut Generator<'_>,
        greater: Expr,
        lesser: Expr,
    ) -> Option<Value> {
        let (scalar, lesser) = (greater.scalar(), g.peek(lesser));
        let Kind::Binary(BinOp::Max, x, y) = *g.peek(greater).kind() else {
            return None;
        };
        if !scalar.is_integer() || scalar.bits() > 32 || ![x.min(y), y.min(x)].contains(&lesser) {
            return None;
        }
        let names = by_sign(scalar, ["sabd", "vabds"], ["uabd", "vabdu"]);
        Some(self.lanewise(g.b, names, [x, y].map(|x| g.value(x))))
    }
}
