//! The prover's view of an integer: an exact sum of terms, each of which has cases.
//!
//! Expanding looks through definitions, casts that keep their value and arithmetic that cannot wrap.
//! After `let t = x + 1`, `2 * t + max(a, b)` has the terms `x` and `max(a, b)`. The [`Cases`] of the
//! second are `2 * x + 2 + a` and `2 * x + 2 + b`.

use super::{Facts, Linear};
use halide_ir::{BinOp, Expr, Kind, Scalar, Var};

/// Wrapping arithmetic that is larger than this stays one term.
const LARGEST_DATA_SUM: u32 = 40;

/// The most nodes in a value that [`Facts::is_fixed`] accepts.
const LARGEST_FIXED: u32 = 8;

/// A factor of a product is replaced by its limit only below this, so that coefficients stay small.
const LARGEST_FACTOR: i128 = 1 << 20;

/// What the prover needs to know of a term to choose its next step.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Grows with the time at which the newest variable inside was bound.
    pub age: u32,
    /// Whether the value comes from memory, directly or through variables.
    pub loaded: bool,
    /// Whether an upper bound, and then a lower one, must hold in each of several cases.
    pub branches: [bool; 2],
}

impl Shape {
    pub const LEAF: Shape = Shape {
        age: 0,
        loaded: false,
        branches: [false; 2],
    };

    fn with(self, other: Shape) -> Shape {
        Shape {
            age: if self.age > other.age {
                self.age
            } else {
                other.age
            },
            loaded: self.loaded | other.loaded,
            branches: [
                self.branches[0] | other.branches[0],
                self.branches[1] | other.branches[1],
            ],
        }
    }

    fn negated(self) -> Shape {
        Shape {
            branches: [self.branches[1], self.branches[0]],
            ..self
        }
    }
}

/// `sum / divisor`, rounded down.
pub(super) struct Bound {
    pub sum: Linear,
    pub divisor: i64,
}

/// How a sum is bounded from above once one of its terms is gone.
pub(super) enum Cases {
    /// It equals one of these.
    Either(Linear, Linear),
    /// It equals the first where the condition holds, and otherwise the second.
    Chosen(Expr, Linear, Linear),
    /// It is at most each of these.
    Any(Vec<Bound>),
}

impl Facts {
    /// `a - b`, if that is a constant once definitions are looked through.
    pub fn constant_difference(&mut self, a: Expr, b: Expr) -> Option<i64> {
        self.expand_difference(a, b)?.as_constant()
    }

    /// Whether the value comes from memory, directly or through variables.
    pub(crate) fn is_loaded(&mut self, expr: Expr) -> bool {
        expr.touches_memory() || self.shape(expr).loaded
    }

    /// Whether the value is small, and made of neither coordinates nor memory.
    pub(crate) fn is_fixed(&mut self, expr: Expr) -> bool {
        let is_data = |var: &Var| var.ty().scalar != Scalar::Index;
        expr.tree_size() <= LARGEST_FIXED
            && !self.is_loaded(expr)
            && expr.vars().iter().all(is_data)
    }

    /// An integer as a sum of terms of any integer type. There is none if a factor overflows.
    pub(super) fn expand(&mut self, expr: Expr) -> Option<Linear> {
        let mut sum = Linear::default();
        self.add_expanded(&mut sum, expr, 1)?;
        Some(sum)
    }

    pub(super) fn expand_difference(&mut self, a: Expr, b: Expr) -> Option<Linear> {
        let mut sum = self.expand(a)?;
        self.add_expanded(&mut sum, b, -1)?;
        Some(sum)
    }

    fn add_expanded(&mut self, sum: &mut Linear, expr: Expr, factor: i64) -> Option<()> {
        let scalar = expr.scalar();
        let is_index = matches!(scalar, Scalar::Index);
        match *expr.kind() {
            Kind::Int(value) => sum.add_constant(i64::try_from(value).ok()?.checked_mul(factor)?),
            Kind::Var(_) => match self.known(expr).sum {
                Some(at) => sum.add(&self.sums[at], factor),
                None => sum.add_term(expr, factor),
            },
            Kind::Broadcast(a) => self.add_expanded(sum, a, factor),
            Kind::Cast(a) if self.cast_keeps_value(a, scalar) => self.add_expanded(sum, a, factor),
            Kind::Ramp { base, stride }
                if stride.is_constant()
                    && (is_index || self.exact_ramp_range(expr).fits(scalar)) =>
            {
                let lane = Expr::ramp(Expr::index(0), 1, expr.lanes());
                sum.add_term(lane, stride.as_i64()?.checked_mul(factor)?)?;
                self.add_expanded(sum, base, factor)
            }
            Kind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..)
                if is_index && expr.tree_size() > LARGEST_DATA_SUM =>
            {
                let parts = Linear::of(expr);
                sum.add_constant(parts.constant.checked_mul(factor)?)?;
                parts
                    .terms
                    .iter()
                    .try_for_each(|&(term, by)| match term == expr {
                        true => sum.add_term(term, factor),
                        false => self.add_expanded(sum, term, by.checked_mul(factor)?),
                    })
            }
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b)
                if is_index
                    || expr.tree_size() <= LARGEST_DATA_SUM
                        && self.exact_range(op, a, b).fits(scalar) =>
            {
                if op != BinOp::Mul {
                    self.add_expanded(sum, a, factor)?;
                    self.add_expanded(
                        sum,
                        b,
                        if op == BinOp::Add {
                            factor
                        } else {
                            factor.checked_neg()?
                        },
                    )
                } else if let Some(by) = b.as_i64() {
                    self.add_expanded(sum, a, factor.checked_mul(by)?)
                } else if let Some(by) = a.as_i64() {
                    self.add_expanded(sum, b, factor.checked_mul(by)?)
                } else {
                    sum.add_term(expr, factor)
                }
            }
            _ => sum.add_term(expr, factor),
        }
    }

    fn cast_keeps_value(&mut self, value: Expr, to: Scalar) -> bool {
        match (value.scalar(), to) {
            (Scalar::Index, Scalar::I64) => true,
            (from, _) => from.is_integer() && self.int_range(value).fits(to),
        }
    }

    /// The ways to bound `sum`, which has `factor * term`, by what is inside that term.
    pub(super) fn cases(&mut self, sum: &Linear, term: Expr, factor: i64) -> Cases {
        self.try_cases(sum, term, factor)
            .unwrap_or(Cases::Any(Vec::new()))
    }

    fn try_cases(&mut self, sum: &Linear, term: Expr, factor: i64) -> Option<Cases> {
        if !matches!(
            term.kind(),
            Kind::Binary(..) | Kind::Select(..) | Kind::Assume(..)
        ) {
            return None;
        }
        let rest = sum.without(term);
        let with = |facts: &mut Facts, value: Expr, by: i64| {
            let mut sum = rest.clone();
            facts.add_expanded(&mut sum, value, factor.checked_mul(by)?)?;
            Some(sum)
        };
        let any = |sums: Vec<Linear>| {
            Some(Cases::Any(
                sums.into_iter()
                    .map(|sum| Bound { sum, divisor: 1 })
                    .collect(),
            ))
        };
        let (op, a, b) = match *term.kind() {
            Kind::Select(condition, a, b) => {
                return Some(Cases::Chosen(
                    condition,
                    with(self, a, 1)?,
                    with(self, b, 1)?,
                ));
            }
            Kind::Assume(a, min, max) => {
                let limit = if factor > 0 { max } else { min };
                return any(vec![with(self, limit, 1)?, with(self, a, 1)?]);
            }
            Kind::Binary(op, a, b) => (op, a, b),
            _ => return None,
        };
        let is_index = term.scalar() == Scalar::Index;
        match (op, b.as_i64()) {
            (BinOp::Min | BinOp::Max, _) => {
                let (a, b) = (with(self, a, 1)?, with(self, b, 1)?);
                if is_either(term, factor) {
                    Some(Cases::Either(a, b))
                } else {
                    any(vec![a, b])
                }
            }
            (BinOp::DivEuclid, Some(by @ 1..)) => self.quotient_case(&rest, a, by, factor),
            (BinOp::Div, Some(by @ 1..)) if self.int_range(a).min >= 0 => {
                self.quotient_case(&rest, a, by, factor)
            }
            (BinOp::Shr, Some(by @ 0..63)) if by < term.scalar().bits().into() => {
                self.quotient_case(&rest, a, 1 << by, factor)
            }
            (BinOp::RemEuclid, Some(by @ 1..)) if !rest.terms.is_empty() => {
                let mut sum = with(self, a, 1)?;
                sum.add_term(a.div_euclid(b), factor.checked_mul(-by)?)?;
                any(vec![sum])
            }
            (BinOp::RemEuclid, None) if factor > 0 && self.int_range(b).min > 0 => {
                any(vec![with(self, b, 1)?.offset(-factor)?])
            }
            (BinOp::DivEuclid, None) if factor > 0 && self.int_range(a).min >= 0 => {
                any(vec![with(self, a, 1)?])
            }
            (BinOp::Mul, None) if is_index => {
                let mut sums = Vec::new();
                for (limited, other) in [(a, b), (b, a)] {
                    let range = self.int_range(limited);
                    let limit = if factor > 0 { range.max } else { range.min };
                    if limit.abs() < LARGEST_FACTOR && self.int_range(other).min >= 0 {
                        sums.push(with(self, other, limit as i64)?);
                    }
                }
                any(sums)
            }
            _ => None,
        }
    }

    /// Bounds `rest + factor * value.div_euclid(by)` by the limits of the remainder.
    fn quotient_case(&mut self, rest: &Linear, value: Expr, by: i64, factor: i64) -> Option<Cases> {
        let remainder = self.remainder_range(value, by);
        let remainder = if factor > 0 {
            remainder.min
        } else {
            remainder.max
        } as i64;
        let mut sum = rest.times(by)?.offset((-remainder).checked_mul(factor)?)?;
        self.add_expanded(&mut sum, value, factor)?;
        Some(Cases::Any(vec![Bound { sum, divisor: by }]))
    }

    /// The term to eliminate first: no other is defined by it or contains it.
    pub(super) fn newest(&mut self, terms: &[(Expr, i64)]) -> (Expr, i64) {
        let (mut newest, mut best) = (terms[0], (0, 0));
        for &term in terms {
            let rank = (self.shape(term.0).age, term.0.depth());
            if rank.0 > best.0 || rank.0 == best.0 && rank.1 >= best.1 {
                (newest, best) = (term, rank);
            }
        }
        newest
    }

    pub(super) fn shape(&mut self, expr: Expr) -> Shape {
        match expr.kind() {
            Kind::Int(_) | Kind::Float(_) => return Shape::LEAF,
            Kind::Var(_) => return self.known(expr).shape,
            _ => {}
        }
        if let Some(shape) = self.shapes.get(expr, &self.clock) {
            return shape;
        }
        let mut shape = Shape {
            loaded: expr.touches_memory(),
            ..Shape::LEAF
        };
        match *expr.kind() {
            Kind::Binary(BinOp::Sub, a, b) => shape = self.shape(a).with(self.shape(b).negated()),
            ref kind => kind.for_each_child(&mut |child| shape = shape.with(self.shape(child))),
        }
        match expr.kind() {
            Kind::Binary(BinOp::Max, ..) => shape.branches[0] = true,
            Kind::Binary(BinOp::Min, ..) => shape.branches[1] = true,
            Kind::Select(..) => shape.branches = [true; 2],
            Kind::Read(_) | Kind::Load { .. } => shape.branches = [false; 2],
            _ => {}
        }
        self.shapes.set(expr, shape, &self.clock);
        shape
    }
}

/// Whether an upper bound of `factor * term` must hold for each of two operands.
pub(super) fn is_either(term: Expr, factor: i64) -> bool {
    match term.kind() {
        Kind::Binary(BinOp::Max, ..) => factor > 0,
        Kind::Binary(BinOp::Min, ..) => factor < 0,
        Kind::Select(..) => true,
        _ => false,
    }
}
