//! Which way an expression moves as one variable rises.

use super::Facts;
use halide_ir::{BinOp, CmpOp, Expr, Kind, Map, Scalar, UnOp, Var};

/// Neither direction is strict. A condition rises from false to true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Monotonic {
    Constant,
    Rising,
    Falling,
    Unknown,
}

/// Which way `expr` moves as `var` rises, with memory and every other variable held still.
pub fn monotonic(expr: Expr, var: Var) -> Monotonic {
    Facts::default().monotonic(expr, var)
}

impl Facts {
    /// As [`monotonic`], using what is known of the signs of factors and divisors.
    pub fn monotonic(&mut self, expr: Expr, var: Var) -> Monotonic {
        Slopes {
            facts: self,
            var,
            done: Map::default(),
        }
        .of(expr)
    }
}

impl Monotonic {
    fn flipped(self) -> Monotonic {
        match self {
            Monotonic::Rising => Monotonic::Falling,
            Monotonic::Falling => Monotonic::Rising,
            other => other,
        }
    }

    /// The direction of a function that rises with each of two operands.
    fn with(self, other: Monotonic) -> Monotonic {
        match (self, other) {
            (Monotonic::Constant, only) | (only, Monotonic::Constant) => only,
            _ if self == other => self,
            _ => Monotonic::Unknown,
        }
    }
}

struct Slopes<'a> {
    facts: &'a mut Facts,
    var: Var,
    done: Map<Expr, Monotonic>,
}

impl Slopes<'_> {
    fn of(&mut self, expr: Expr) -> Monotonic {
        if !expr.may_use(self.var) {
            return Monotonic::Constant;
        }
        if let Some(&known) = self.done.get(&expr) {
            return known;
        }
        let slope = self.of_node(expr);
        self.done.insert(expr, slope);
        slope
    }

    fn of_node(&mut self, expr: Expr) -> Monotonic {
        use BinOp::*;
        let exact = expr.scalar() == Scalar::Index;
        match *expr.kind() {
            Kind::Var(var) if var == self.var => Monotonic::Rising,
            Kind::Binary(Add, a, b) if exact => self.of(a).with(self.of(b)),
            Kind::Binary(Sub, a, b) if exact => self.of(a).with(self.of(b).flipped()),
            Kind::Binary(Mul, a, b) if exact && self.of(b) == Monotonic::Constant => {
                self.scaled(a, b)
            }
            Kind::Binary(Mul, a, b) if exact && self.of(a) == Monotonic::Constant => {
                self.scaled(b, a)
            }
            Kind::Binary(Div | DivEuclid, a, b) if exact && self.of(b) == Monotonic::Constant => {
                self.scaled(a, b)
            }
            Kind::Binary(Min | Max, a, b) if expr.scalar().is_integer() => {
                self.of(a).with(self.of(b))
            }
            Kind::Binary(And | Or, a, b) if expr.scalar() == Scalar::Bool => {
                self.of(a).with(self.of(b))
            }
            Kind::Unary(UnOp::Not, a) => self.of(a).flipped(),
            Kind::Unary(UnOp::Likely, a) | Kind::Broadcast(a) | Kind::Assume(a, ..) => self.of(a),
            Kind::Compare(CmpOp::Lt | CmpOp::Le, a, b) if a.scalar().is_integer() => {
                self.of(a).flipped().with(self.of(b))
            }
            Kind::Ramp { base, stride } if exact => self.of(base).with(self.of(stride)),
            Kind::Cast(a) if a.scalar().is_integer() && holds_all(expr.scalar(), a.scalar()) => {
                self.of(a)
            }
            Kind::Select(condition, a, b) if !expr.scalar().is_float() => {
                let arms = self.of(a).with(self.of(b));
                match self.of(condition) {
                    Monotonic::Constant => arms,
                    Monotonic::Unknown => Monotonic::Unknown,
                    _ if !expr.scalar().is_integer() => Monotonic::Unknown,
                    switch if self.facts.proves(b.le(a)) => arms.with(switch),
                    switch if self.facts.proves(a.le(b)) => arms.with(switch.flipped()),
                    _ => Monotonic::Unknown,
                }
            }
            ref kind => {
                let mut still = true;
                kind.for_each_child(&mut |child| still &= self.of(child) == Monotonic::Constant);
                if still {
                    Monotonic::Constant
                } else {
                    Monotonic::Unknown
                }
            }
        }
    }

    /// The direction of `value` times, or divided by, a factor that stays still.
    fn scaled(&mut self, value: Expr, factor: Expr) -> Monotonic {
        match self.of(value) {
            slope @ (Monotonic::Constant | Monotonic::Unknown) => slope,
            slope if self.facts.lower_bound(factor) >= Some(0) => slope,
            slope if self.facts.upper_bound(factor).is_some_and(|most| most <= 0) => {
                slope.flipped()
            }
            _ => Monotonic::Unknown,
        }
    }
}

fn holds_all(wide: Scalar, narrow: Scalar) -> bool {
    let ((low, high), (least, most)) = (wide.limits(), narrow.limits());
    wide.is_integer() && low <= least && most <= high
}
