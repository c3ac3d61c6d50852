//! Integer arithmetic in the smallest type that gives the same result, and so in the most lanes.

use super::expr::Simplifier;
use crate::analysis::Range;
use crate::ir::{BinOp, Expr, Kind, Scalar, UnOp};

const NARROW_TYPES: [Scalar; 6] = {
    use Scalar::*;
    [U8, I8, U16, I16, U32, I32]
};

impl Simplifier<'_> {
    /// An operation on widened vectors, done in a type that is just wide enough and then widened.
    pub fn narrow(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        use BinOp::*;
        let mut bits = source_bits(a, b)?;
        let mut range = self.facts.exact_interval(op, a, b);
        match op {
            SaturatingAdd | SaturatingSub => return None,
            // No processor multiplies or divides bytes in vectors.
            Mul | Div | Rem | DivEuclid | RemEuclid => bits = bits.max(16),
            Shl | Shr => bits = bits.max(u32::try_from(b.as_int()?).ok()?.checked_add(1)?),
            _ => {}
        }
        if !matches!(op, Add | Sub | Mul | Shl | And | Or | Xor) {
            range = range
                .hull(self.facts.interval(a))
                .hull(self.facts.interval(b));
        }
        let narrow = narrowest(range, bits, a.scalar())?;
        Some(a.cast(narrow).binary(op, b.cast(narrow)).cast(a.scalar()))
    }

    /// Two widened vectors in a narrower type that holds both.
    pub fn narrow_operands(&mut self, a: Expr, b: Expr) -> Option<(Expr, Expr)> {
        let bits = source_bits(a, b)?;
        let narrow = narrowest(
            self.facts.interval(a).hull(self.facts.interval(b)),
            bits,
            a.scalar(),
        )?;
        Some((a.cast(narrow), b.cast(narrow)))
    }

    pub fn narrow_select(&mut self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        let (then, otherwise) = self.narrow_operands(a, b)?;
        Some(condition.select(then, otherwise).cast(a.scalar()))
    }

    pub fn narrow_magnitude(&mut self, a: Expr) -> Option<Expr> {
        let range = self.facts.interval(a);
        let narrow = narrowest(range.hull(range.scaled(-1)), source_bits(a, a)?, a.scalar())?;
        narrow
            .is_signed()
            .then(|| a.cast(narrow).unary(UnOp::Abs).cast(a.scalar()))
    }

    /// Moves a narrowing cast inside an operation whose low bits need only its operands' low bits.
    pub fn truncate(&mut self, value: Expr, to: Scalar) -> Option<Expr> {
        use BinOp::*;
        if value.scalar() == Scalar::Index {
            return (value.lanes() > 1)
                .then(|| self.truncate_coordinates(value, to))
                .flatten();
        }
        let Kind::Binary(op, a, b) = *value.kind() else {
            return None;
        };
        match (op, b.as_int()) {
            (And, Some(mask)) if to.wrap(mask) == to.wrap(-1) => return Some(a.cast(to)),
            (Mul, _) if to.bits() == 8 && value.scalar().bits() == 16 => return None,
            (Add | Sub | Mul | And | Or | Xor, _) => {}
            (Shl, Some(by @ 0..)) if by < to.bits().into() => {}
            _ => return None,
        }
        let (x, y) = (self.simplify(a.cast(to)), self.simplify(b.cast(to)));
        let still_narrows = |expr: Expr| matches!(*expr.kind(), Kind::Cast(wide) if wide.scalar().bits() > to.bits());
        let gains = |expr: Expr| !expr.is_constant() && !still_narrows(expr);
        (gains(x) || gains(y)).then(|| x.binary(op, y))
    }

    /// A vector of `Index` is twice as wide as any narrower value that is made from it.
    fn truncate_coordinates(&mut self, value: Expr, to: Scalar) -> Option<Expr> {
        use BinOp::*;
        let word = |expr: Expr| expr.cast(Scalar::I32);
        match *value.kind() {
            Kind::Select(condition, a, b) => Some(condition.select(a.cast(to), b.cast(to))),
            Kind::Binary(op @ (Add | Sub | Mul), a, b) => Some(a.cast(to).binary(op, b.cast(to))),
            Kind::Binary(RemEuclid, a, b)
                if b.as_i64().is_some_and(|by| by > 0 && by & (by - 1) == 0) =>
            {
                Some(a.cast(to) & (b - 1).cast(to))
            }
            Kind::Binary(op @ (Min | Max | Div | Rem | DivEuclid | RemEuclid), a, b) => {
                let fits = self.facts.fits(a, Scalar::I32) && self.facts.fits(b, Scalar::I32);
                fits.then(|| word(a).binary(op, word(b)).cast(to))
            }
            _ => None,
        }
    }
}

/// The width that two integer vectors were widened from. Either may be the same in all lanes.
fn source_bits(a: Expr, b: Expr) -> Option<u32> {
    let bits = |expr: Expr| match *expr.kind() {
        Kind::Broadcast(_) => Some(0),
        Kind::Cast(source) if source.scalar().is_integer() => Some(source.scalar().bits()),
        _ => None,
    };
    if a.lanes() == 1 || !a.scalar().is_integer() || a.scalar() == Scalar::Index {
        return None;
    }
    Some(bits(a)?.max(bits(b)?)).filter(|&bits| bits > 0)
}

/// The first type of at least `bits`, and narrower than `wide`, that holds `range`.
fn narrowest(range: Range, bits: u32, wide: Scalar) -> Option<Scalar> {
    let holds =
        |scalar: &Scalar| (bits..wide.bits()).contains(&scalar.bits()) && range.fits(*scalar);
    NARROW_TYPES.into_iter().find(holds)
}
