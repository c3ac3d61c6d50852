//! Integer arithmetic in the smallest type that gives the same result, and so in the most lanes.
//!
//! For vectors of `u8`, `a as u32 + b as u32` is at most 510. It becomes
//! `(a as u16 + b as u16) as u32`, whose addition takes half the registers.

use super::expr::Simplifier;
use crate::IntRange;
use halide_ir::{BinOp, Expr, Kind, Scalar, UnOp};

const NARROW_TYPES: [Scalar; 6] = {
    use Scalar::*;
    [U8, I8, U16, I16, U32, I32]
};

impl Simplifier<'_> {
    /// An operation on widened vectors, done in a type that is just wide enough and then widened.
    pub fn narrow(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        use BinOp::*;
        let source = source_type(a, b)?;
        let mut bits = source.bits();
        let mut range = self.facts.exact_range(op, a, b);
        match op {
            SaturatingAdd | SaturatingSub => return None,
            // No processor multiplies or divides bytes in vectors.
            Mul | Div | Rem | DivEuclid | RemEuclid => bits = bits.max(16),
            Shl | Shr => bits = bits.max(u32::try_from(b.as_int()?).ok()?.checked_add(1)?),
            _ => {}
        }
        if !matches!(op, Add | Sub | Mul | Shl | And | Or | Xor) {
            range = range
                .hull(self.facts.int_range(a))
                .hull(self.facts.int_range(b));
        }
        let narrow = narrowest(range, bits, source, a.scalar())?;
        Some(a.cast(narrow).binary(op, b.cast(narrow)).cast(a.scalar()))
    }

    /// Two widened vectors in a narrower type that holds both.
    pub fn narrow_operands(&mut self, a: Expr, b: Expr) -> Option<(Expr, Expr)> {
        let source = source_type(a, b)?;
        let range = self.facts.int_range(a).hull(self.facts.int_range(b));
        let narrow = narrowest(range, source.bits(), source, a.scalar())?;
        Some((a.cast(narrow), b.cast(narrow)))
    }

    pub fn narrow_select(&mut self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        let (then, otherwise) = self.narrow_operands(a, b)?;
        Some(condition.select(then, otherwise).cast(a.scalar()))
    }

    pub fn narrow_magnitude(&mut self, a: Expr) -> Option<Expr> {
        let range = self.facts.int_range(a);
        let source = source_type(a, a)?;
        let narrow = narrowest(
            range.hull(range.scaled(-1)),
            source.bits(),
            source,
            a.scalar(),
        )?;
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
            (Shr, Some(by @ 1..)) => return self.truncate_shift(a, by, to),
            (Mul, _) if to.bits() == 8 && value.scalar().bits() == 16 => return None,
            (Add | Sub | Mul | And | Or | Xor, _) => {}
            (Shl, Some(by @ 0..)) if by < to.bits().into() => {}
            _ => return None,
        }
        let (x, y) = (self.simplify(a.cast(to)), self.simplify(b.cast(to)));
        (is_narrowed(x) || is_narrowed(y)).then(|| x.binary(op, y))
    }

    /// Shifts in the smallest type that has all the bits that are kept.
    fn truncate_shift(&mut self, value: Expr, by: i128, to: Scalar) -> Option<Expr> {
        let bits = (to.bits() + u8::try_from(by).ok().map(u32::from)?).next_power_of_two();
        let middle = Scalar::integer(false, bits).filter(|_| bits < value.scalar().bits())?;
        let low = self.simplify(value.cast(middle));
        is_narrowed(low).then(|| (low >> by as i64).cast(to))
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

/// Whether a simplified narrowing cast has moved into its operand.
fn is_narrowed(expr: Expr) -> bool {
    let is_cast =
        matches!(*expr.kind(), Kind::Cast(wide) if wide.scalar().bits() > expr.scalar().bits());
    !is_cast && !expr.is_constant()
}

/// The larger type that two integer vectors were widened from. One may be a broadcast instead.
fn source_type(a: Expr, b: Expr) -> Option<Scalar> {
    let source = |expr: Expr| match *expr.kind() {
        Kind::Broadcast(_) => Some(Scalar::Bool),
        Kind::Cast(source) if source.scalar().is_integer() => Some(source.scalar()),
        _ => None,
    };
    if a.lanes() == 1 || !a.scalar().is_integer() || a.scalar() == Scalar::Index {
        return None;
    }
    Some(std::cmp::max_by_key(source(a)?, source(b)?, |scalar| {
        scalar.bits()
    }))
    .filter(|scalar| scalar.is_integer())
}

/// The first type of at least `bits`, and narrower than `wide`, that holds `range`. Staying in
/// the source's type keeps a clamp recognisable as a saturating pack.
fn narrowest(range: IntRange, bits: u32, source: Scalar, wide: Scalar) -> Option<Scalar> {
    let holds =
        |scalar: &Scalar| (bits..wide.bits()).contains(&scalar.bits()) && range.fits(*scalar);
    [source].into_iter().chain(NARROW_TYPES).find(holds)
}
