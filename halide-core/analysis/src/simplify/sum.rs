//! The canonical form of sums and products of `Index`.

use super::expr::{Simplifier, sorted};
use crate::Linear;
use halide_ir::{BinOp, Expr, Kind, Scalar};

impl Simplifier<'_> {
    /// The simplified form of an `Index` sum, whose operands need not be simplified.
    pub fn sum(&mut self, expr: Expr) -> Option<Expr> {
        let is_sum = match *expr.kind() {
            Kind::Binary(BinOp::Add | BinOp::Sub, ..) => true,
            Kind::Binary(BinOp::Mul, a, b) => a.is_constant() || b.is_constant(),
            _ => false,
        };
        if !is_sum || !matches!(expr.scalar(), Scalar::Index) {
            return None;
        }
        let parts = Linear::of(expr);
        let mut sum = Linear::number(parts.constant);
        for &(term, factor) in &parts.terms {
            if term == expr {
                return None;
            }
            match self.simplify(term) {
                same if same == term => sum.add_term(term, factor)?,
                other => sum.add(&Linear::of(other), factor)?,
            }
        }
        if expr.lanes() > 1 {
            return self.vector_sum(sum, expr.lanes());
        }
        Some(match self.undo_division(&sum) {
            Some(shorter) => self.simplify(shorter.to_expr()),
            None => sum.to_expr(),
        })
    }

    /// Cancels a quotient against its divisor, if the remainder is a constant or a term of the sum:
    /// `8 * x.div_euclid(8) + x.rem_euclid(8)` is `x`.
    fn undo_division(&mut self, sum: &Linear) -> Option<Linear> {
        for &(term, factor) in &sum.terms {
            if let Kind::Binary(BinOp::DivEuclid, value, divisor) = *term.kind()
                && let Some(by @ 1..) = divisor.as_i64()
                && factor % by == 0
            {
                let remainder = value.rem_euclid(divisor);
                let rest = match self.facts.congruence(value).remainder_by(by) {
                    Some(known) => sum.without(term).offset(known.checked_mul(-factor / by)?)?,
                    None if sum.coefficient(remainder) == factor / by => {
                        sum.without(term).without(remainder)
                    }
                    None => continue,
                };
                return rest.plus(&Linear::of(value), factor / by);
            }
        }
        None
    }

    /// Gathers the ramps, the broadcasts and the constant into one last term.
    fn vector_sum(&mut self, sum: Linear, lanes: u32) -> Option<Expr> {
        let (mut bases, mut strides) = (Linear::number(sum.constant), Linear::default());
        let mut others = Linear::default();
        for (term, factor) in sum.terms {
            match *term.kind() {
                Kind::Broadcast(base) => bases.add_term(base, factor)?,
                Kind::Ramp { base, stride } => {
                    bases.add_term(base, factor)?;
                    strides.add_term(stride, factor)?;
                }
                _ => others.add_term(term, factor)?,
            }
        }
        let (base, stride) = (
            self.simplify(bases.to_expr()),
            self.simplify(strides.to_expr()),
        );
        let ty = Scalar::Index.lanes(lanes);
        let last = match (stride.as_i64(), base.as_i64()) {
            (Some(0), Some(constant)) => return Some(others.offset(constant)?.to_expr_of(ty)),
            (Some(0), None) => base.broadcast(lanes),
            _ => Expr::ramp(base, stride, lanes),
        };
        Some(match others.terms[..] {
            [] => last,
            [(only, -1)] => last - only,
            _ => others.to_expr_of(ty) + last,
        })
    }
}

/// Takes the constants out of a product: `(y + 1) * stride` becomes `y * stride + stride`, so that
/// neighbouring rows plainly differ by the stride.
pub(super) fn product(a: Expr, b: Expr) -> Option<Expr> {
    if a.lanes() > 1 {
        return super::vector::ramp_arithmetic(BinOp::Mul, a, b);
    }
    let (a, b) = (factored(a)?, factored(b)?);
    let (first, second) = sorted(a.core, b.core);
    let mut sum = Linear::number(a.constant.checked_mul(b.constant)?);
    sum.add_term(first * second, a.factor.checked_mul(b.factor)?)?;
    sum.add(&Linear::of(a.core), a.factor.checked_mul(b.constant)?)?;
    sum.add(&Linear::of(b.core), b.factor.checked_mul(a.constant)?)?;
    Some(sum.to_expr())
}

/// `factor * core + constant`.
struct Factored {
    factor: i64,
    /// A sum with no common factor. So that `x - y` and `y - x` have the same core, it adds more
    /// terms than it subtracts, or else begins by adding.
    core: Expr,
    constant: i64,
}

fn factored(expr: Expr) -> Option<Factored> {
    let mut sum = Linear::of(expr);
    let balance: i64 = sum.terms.iter().map(|term| term.1.signum()).sum();
    let factor = sum.common_factor() * (2 * balance + sum.terms.first()?.1.signum()).signum();
    sum.terms
        .iter_mut()
        .for_each(|(_, coefficient)| *coefficient /= factor);
    let constant = std::mem::take(&mut sum.constant);
    Some(Factored {
        factor,
        core: sum.to_expr(),
        constant,
    })
}

/// Takes the terms that both arms have out of a scalar select.
pub(super) fn select_of_sums(condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
    if a.ty() != Scalar::Index.into() {
        return None;
    }
    let (common, a, b) = take_common_terms(a, b)?;
    Some(condition.select(a, b) + common)
}

/// The terms that two sums share, if there are any, and what is left of each.
pub(super) fn take_common_terms(a: Expr, b: Expr) -> Option<(Expr, Expr, Expr)> {
    let (a, b) = (Linear::of(a), Linear::of(b));
    let mut common = Linear {
        terms: a.terms.clone(),
        constant: 0,
    };
    common
        .terms
        .retain(|&(term, factor)| b.coefficient(term) == factor);
    if common.terms.is_empty() {
        return None;
    }
    Some((
        common.to_expr(),
        a.plus(&common, -1)?.to_expr(),
        b.plus(&common, -1)?.to_expr(),
    ))
}
