//! Sums of `Index` terms with constant coefficients: the canonical form of coordinates.
//!
//! `2 * (x + 1) - (x - y)` and `y + x + 2` both become the terms `[(x, 1), (y, 1)]` and the constant
//! 2. Anything that is not a sum or a constant multiple, such as `min(x, y)` or `x * y`, is one term.

use halide_ir::{BinOp, Expr, Kind, Map, Scalar, Type};
use std::cmp::Ordering;

/// `constant + Σ coefficient * term`, exactly.
///
/// No coefficient is 0, and the terms are in an order that is the same in every run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    /// Each term, with its coefficient.
    pub terms: Vec<(Expr, i64)>,
    pub constant: i64,
}

/// Sums no larger than this are taken apart without a memo.
const SMALL_TREE: u32 = 200;

impl Linear {
    /// Takes apart the sums and constant multiples of an `Index`. Anything else is one term, and
    /// so is a part whose coefficients would not fit.
    pub fn of(expr: Expr) -> Linear {
        let mut sum = Linear::default();
        if expr.scalar() != Scalar::Index {
            Linear::term(expr)
        } else if expr.tree_size() > SMALL_TREE {
            Linear::of_shared(expr, &mut Map::default())
        } else if sum.collect(expr, 1).is_some() {
            sum
        } else {
            Linear::term(expr)
        }
    }

    fn collect(&mut self, expr: Expr, factor: i64) -> Option<()> {
        match Part::of(expr) {
            Part::Constant(value) => self.add_constant(value.checked_mul(factor)?),
            Part::Sum { a, b, sign } => {
                self.collect(a, factor)?;
                self.collect(b, factor.checked_mul(sign)?)
            }
            Part::Multiple(a, by) => self.collect(a, factor.checked_mul(by)?),
            Part::Term => self.add_term(expr, factor),
        }
    }

    fn of_shared(expr: Expr, done: &mut Map<Expr, Linear>) -> Linear {
        if expr.tree_size() <= SMALL_TREE {
            return Linear::of(expr);
        }
        if let Some(sum) = done.get(&expr) {
            return sum.clone();
        }
        let sum = match Part::of(expr) {
            Part::Sum { a, b, sign } => {
                Linear::of_shared(a, done).plus(&Linear::of_shared(b, done), sign)
            }
            Part::Multiple(a, by) => Linear::of_shared(a, done).times(by),
            Part::Constant(_) | Part::Term => return Linear::term(expr),
        };
        let sum = sum.unwrap_or_else(|| Linear::term(expr));
        done.insert(expr, sum.clone());
        sum
    }

    pub fn term(expr: Expr) -> Linear {
        Linear {
            terms: vec![(expr, 1)],
            constant: 0,
        }
    }

    pub fn number(constant: i64) -> Linear {
        Linear {
            terms: Vec::new(),
            constant,
        }
    }

    /// `a - b`, unless a coefficient overflows.
    pub fn difference(a: Expr, b: Expr) -> Option<Linear> {
        Linear::of(a).plus(&Linear::of(b), -1)
    }

    /// The factor of `term`, which is 0 if it does not occur.
    pub fn coefficient(&self, term: Expr) -> i64 {
        self.terms
            .iter()
            .find(|entry| entry.0 == term)
            .map_or(0, |entry| entry.1)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Adds `factor * term`. After an overflow the sum is of no use.
    pub fn add_term(&mut self, term: Expr, factor: i64) -> Option<()> {
        // `i64::MIN` is kept out so that every coefficient can be negated.
        if factor == i64::MIN {
            return None;
        }
        let mut at = self.terms.len();
        while at > 0 {
            let (other, coefficient) = self.terms[at - 1];
            if other == term {
                match coefficient.checked_add(factor)? {
                    0 => drop(self.terms.remove(at - 1)),
                    i64::MIN => return None,
                    total => self.terms[at - 1].1 = total,
                }
                return Some(());
            }
            if term_order(other, term) == Ordering::Less {
                break;
            }
            at -= 1;
        }
        if factor != 0 {
            self.terms.insert(at, (term, factor));
        }
        Some(())
    }

    pub(crate) fn add_constant(&mut self, value: i64) -> Option<()> {
        self.constant = self.constant.checked_add(value)?;
        Some(())
    }

    pub(crate) fn add(&mut self, other: &Linear, factor: i64) -> Option<()> {
        for &(term, coefficient) in &other.terms {
            self.add_term(term, coefficient.checked_mul(factor)?)?;
        }
        self.add_constant(other.constant.checked_mul(factor)?)
    }

    /// `self + factor * other`, unless a coefficient overflows.
    pub fn plus(mut self, other: &Linear, factor: i64) -> Option<Linear> {
        self.add(other, factor).map(|()| self)
    }

    pub fn times(&self, factor: i64) -> Option<Linear> {
        Linear::default().plus(self, factor)
    }

    pub fn offset(mut self, by: i64) -> Option<Linear> {
        self.add_constant(by).map(|()| self)
    }

    pub fn without(&self, term: Expr) -> Linear {
        let mut rest = self.clone();
        if let Some(at) = rest.terms.iter().position(|entry| entry.0 == term) {
            rest.terms.remove(at);
        }
        rest
    }

    /// The greatest common divisor of the coefficients, which is 0 if there are none.
    pub fn common_factor(&self) -> i64 {
        self.terms
            .iter()
            .fold(0, |factor, &(_, coefficient)| gcd(factor, coefficient))
    }

    /// The terms as a factor times a sum whose coefficients share none, and whose first is positive.
    pub fn primitive(&self) -> (i64, Linear) {
        let sign = self.terms.first().map_or(1, |(_, first)| first.signum());
        let factor = self.common_factor().max(1) * sign;
        let terms = self
            .terms
            .iter()
            .map(|&(term, own)| (term, own / factor))
            .collect();
        (factor, Linear { terms, constant: 0 })
    }

    /// This as a multiple of `part` and a rest that has none of its terms, if it is one.
    pub fn divided_by(&self, part: &Linear) -> Option<(i64, Linear)> {
        let &(first, coefficient) = part.terms.first()?;
        let times = self
            .coefficient(first)
            .checked_div(coefficient)
            .filter(|&times| times != 0)?;
        let rest = self.clone().plus(part, -times)?;
        part.terms
            .iter()
            .all(|&(term, _)| rest.coefficient(term) == 0)
            .then_some((times, rest))
    }

    /// The canonical expression: added terms, then subtracted ones, then the constant. A sum with
    /// no terms is a scalar.
    pub fn to_expr(&self) -> Expr {
        let lanes = self.terms.first().map_or(1, |term| term.0.lanes());
        self.to_expr_of(Scalar::Index.lanes(lanes))
    }

    pub(crate) fn to_expr_of(&self, ty: Type) -> Expr {
        let scaled = |term: Expr, factor: i64| if factor == 1 { term } else { term * factor };
        let mut constant = self.constant;
        let mut sum = None;
        for &(term, factor) in &self.terms {
            if factor > 0 {
                let term = scaled(term, factor);
                sum = Some(sum.map_or(term, |sum| sum + term));
            }
        }
        let mut sum = sum.unwrap_or_else(|| Expr::int(ty, std::mem::take(&mut constant).into()));
        for &(term, factor) in &self.terms {
            if factor < 0 {
                sum = sum - scaled(term, -factor);
            }
        }
        if constant == 0 { sum } else { sum + constant }
    }
}

/// The role of a node in a sum.
enum Part {
    Constant(i64),
    /// `a + sign * b`, where `sign` is 1 or -1.
    Sum {
        a: Expr,
        b: Expr,
        sign: i64,
    },
    Multiple(Expr, i64),
    Term,
}

impl Part {
    fn of(expr: Expr) -> Part {
        match *expr.kind() {
            Kind::Int(_) | Kind::Broadcast(_) => expr.as_i64().map_or(Part::Term, Part::Constant),
            Kind::Binary(BinOp::Add, a, b) => Part::Sum { a, b, sign: 1 },
            Kind::Binary(BinOp::Sub, a, b) => Part::Sum { a, b, sign: -1 },
            Kind::Binary(BinOp::Mul, a, b) => match (a.as_i64(), b.as_i64()) {
                (_, Some(by)) => Part::Multiple(a, by),
                (Some(by), _) => Part::Multiple(b, by),
                _ => Part::Term,
            },
            _ => Part::Term,
        }
    }
}

/// The canonical order of terms: variables by age, and then the rest by size.
pub(crate) fn term_order(a: Expr, b: Expr) -> Ordering {
    match (a.kind(), b.kind()) {
        (Kind::Var(a), Kind::Var(b)) => a.id().cmp(&b.id()),
        (Kind::Var(_), _) => Ordering::Less,
        (_, Kind::Var(_)) => Ordering::Greater,
        _ if a.depth() != b.depth() => a.depth().cmp(&b.depth()),
        _ => a.fingerprint().cmp(&b.fingerprint()),
    }
}

/// Never negative, unless the result is 2⁶³.
pub fn gcd(a: i64, b: i64) -> i64 {
    wide_gcd(a.into(), b.into()) as i64
}

/// As [`gcd`], for products of two `i64`s.
pub(crate) fn wide_gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.abs()
}
