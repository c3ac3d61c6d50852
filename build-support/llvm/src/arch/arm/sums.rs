//! Sums across lanes: dot products, and widening sums of pairs.

use super::{Neon, REGISTER_BITS, by_sign};
use crate::generate::Generator;
use crate::text::{Ty, Value};
use halide_ir::{BinOp, Expr, Kind, Scalar};

impl Neon {
    /// Adds each run of adjacent lanes, to leave `lanes` of them.
    pub(super) fn sum_across_lanes(
        &self,
        g: &mut Generator<'_>,
        terms: Expr,
        lanes: u32,
    ) -> Option<Value> {
        let (scalar, run) = (terms.scalar(), terms.lanes() / lanes);
        let takes_fours = self.has_dot && scalar.bits() == 32 && run.is_multiple_of(4);
        let partial = match takes_fours.then(|| self.dot_product(g, terms)).flatten() {
            Some(sums) => sums,
            None if run.is_multiple_of(2) => self.sum_of_pairs(g, terms)?,
            None => return None,
        };
        Some(g.reduce(BinOp::Add, scalar, partial, lanes))
    }

    /// The sums of each four bytes, or of each four products of bytes.
    fn dot_product(&self, g: &mut Generator<'_>, terms: Expr) -> Option<Value> {
        let (byte, factors) = [Scalar::U8, Scalar::I8].into_iter().find_map(|byte| {
            // A product of two bytes is exact in the 16-bit type of their signedness.
            let product = match *g.peek(terms).kind() {
                Kind::Cast(inner)
                    if Some(inner.scalar()) == Scalar::integer(byte.is_signed(), 16) =>
                {
                    inner
                }
                _ => terms,
            };
            let factors = match *g.peek(product).kind() {
                Kind::Binary(BinOp::Mul, x, y) => [x, y],
                _ => [terms, Expr::int(terms.ty(), 1)],
            };
            factors
                .iter()
                .all(|&factor| g.fits(factor, byte))
                .then_some((byte, factors))
        })?;
        let (b, sums) = (g.b, Ty::I32.with_lanes(4));
        let factors = factors.map(|factor| g.low_bits(factor, 8));
        let names = by_sign(byte, ["sdot"; 2], ["udot"; 2]);
        Some(
            b.piecewise(terms.lanes() / 4, sums.lanes, &factors, |part| {
                self.call(
                    b,
                    names,
                    sums,
                    &[part[0].ty],
                    &[sums.zero(), part[0], part[1]],
                )
            }),
        )
    }

    /// The sums of adjacent pairs, if the terms fit half their width: `uaddlp` widens as it adds.
    fn sum_of_pairs(&self, g: &mut Generator<'_>, terms: Expr) -> Option<Value> {
        let (b, bits) = (g.b, terms.scalar().bits());
        let halves = [false, true].map(|signed| Scalar::integer(signed, bits / 2));
        let half = halves
            .into_iter()
            .flatten()
            .find(|&half| g.fits(terms, half))?;
        let narrow = g.low_bits(terms, bits / 2);
        let sums = Ty::int(bits).with_lanes(REGISTER_BITS / bits);
        let names = by_sign(half, ["saddlp", "vpaddls"], ["uaddlp", "vpaddlu"]);
        Some(
            b.piecewise(terms.lanes() / 2, sums.lanes, &[narrow], |part| {
                self.call(b, names, sums, &[part[0].ty], part)
            }),
        )
    }
}
