//! The variables that a kernel binds, and bounds that do not use them.
//!
//! The host must size a launch before any thread runs. [`Bindings::most`] replaces each variable of
//! the kernel with the end of its range that makes the sum greatest: inside `for i in 0..n`,
//! `2 * i + 3` is at most `2 * n + 1`.

use halide_analysis::simplify::simplify;
use halide_analysis::{Facts, Linear};
use halide_ir::{BinOp, Expr, Kind, Map, Scalar, Stmt, UnOp, Var};

/// How many terms one bound may replace, over all the alternatives that it tries.
const STEPS: u32 = 400;

/// What a walk through a kernel has met. A later binding of a variable replaces an earlier one.
#[derive(Default)]
pub struct Bindings {
    /// The `Let`s that touch no memory, in terms of the other variables.
    lets: Map<Var, Expr>,
    /// The first and last values of the others, where anything is known of them.
    ranges: Map<Var, Option<[Expr; 2]>>,
}

impl Bindings {
    /// Takes in what a statement binds, before its blocks are walked.
    pub fn enter(&mut self, stmt: &Stmt) {
        let (var, range) = match stmt {
            Stmt::Let(var, value) if !value.touches_memory() => {
                self.lets.insert(*var, self.expand(*value));
                return;
            }
            Stmt::Let(var, value) => {
                let range = Some(*value).filter(|it| it.scalar().is_integer());
                (*var, range.and_then(|value| self.constant_ends(value)))
            }
            Stmt::Exchange(exchange) => (exchange.result, None),
            Stmt::For(each) => {
                let ends = [each.min, each.min + each.extent - 1];
                (each.var, Some(ends.map(|end| self.expand(end))))
            }
            _ => return,
        };
        self.lets.remove(&var);
        self.ranges.insert(var, range);
    }

    /// The expression without the kernel's `Let`s, apart from those that hold data.
    pub fn expand(&self, expr: Expr) -> Expr {
        let vars = expr.vars().into_iter();
        let values = vars.filter_map(|var| Some((var, *self.lets.get(&var)?)));
        expr.substitute_all(&values.collect::<Vec<_>>())
    }

    /// Whether only the host's values go into an expanded expression.
    fn is_known(&self, expr: Expr) -> bool {
        !expr.touches_memory() && !expr.vars().iter().any(|var| self.ranges.contains_key(var))
    }

    /// A value that the host can compute, and that an `Index` never exceeds.
    pub fn most(&self, expr: Expr) -> Option<Expr> {
        let bound = self.upper(Linear::of(self.expand(expr)), &mut STEPS.clone())?;
        Some(simplify(bound))
    }

    fn upper(&self, sum: Linear, steps: &mut u32) -> Option<Expr> {
        let varies = |&&(term, _): &&(Expr, i64)| !self.is_known(term);
        // Clamps go first, since what is in them may cancel the other terms.
        let deepest = sum
            .terms
            .iter()
            .filter(varies)
            .max_by_key(|(term, _)| term.depth());
        let Some(&(term, factor)) = deepest else {
            return Some(sum.to_expr());
        };
        *steps = steps.checked_sub(1)?;
        let (rest, rises) = (sum.without(term), factor > 0);
        let mut with =
            |value: Expr| self.upper(rest.clone().plus(&Linear::of(value), factor)?, steps);
        match *term.kind() {
            Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if (op == BinOp::Min) == rises => {
                with(a).into_iter().chain(with(b)).reduce(Expr::min)
            }
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) | Kind::Select(_, a, b) => {
                Some(with(a)?.max(with(b)?))
            }
            _ => with(self.end(term, rises)?),
        }
    }

    /// The greatest or least value of a term, in simpler terms.
    fn end(&self, term: Expr, greatest: bool) -> Option<Expr> {
        let extreme = |value: Expr| match greatest {
            true => self.most(value),
            false => Some(-self.most(-value)?),
        };
        let symbolic = match *term.kind() {
            Kind::Var(var) => self.ranges[&var].map(|ends| ends[usize::from(greatest)]),
            Kind::Binary(op @ (BinOp::Div | BinOp::DivEuclid), a, b) if b.as_int() > Some(0) => {
                extreme(a).map(|a| a.binary(op, b))
            }
            Kind::Binary(BinOp::RemEuclid, _, b) if self.is_known(b) => {
                Some(if greatest { b.max(-b) } else { Expr::index(0) })
            }
            Kind::Binary(BinOp::Mul, a, b) => {
                let ends = |it: Expr| Some([-self.most(-it)?, self.most(it)?]);
                ends(a).zip(ends(b)).and_then(|(a, b)| {
                    let corners = a.into_iter().flat_map(|a| b.map(|b| a * b));
                    corners.reduce(if greatest { Expr::max } else { Expr::min })
                })
            }
            // The margin is for `fast_math`, under which the host and the device may round apart.
            Kind::Cast(a) if a.scalar() == Scalar::I32 => self.ends_through_floats(a).map(|ends| {
                let [a, b] = ends.map(|end| end.cast(Scalar::Index));
                if greatest { a.max(b) + 1 } else { a.min(b) - 1 }
            }),
            _ => None,
        };
        let constant = self
            .constant_ends(term)
            .map(|ends| ends[usize::from(greatest)]);
        let tighter = if greatest { Expr::min } else { Expr::max };
        match (term.kind(), symbolic, constant) {
            (Kind::Cast(_), Some(symbolic), Some(constant)) => Some(tighter(symbolic, constant)),
            _ => symbolic.or(constant),
        }
    }

    /// The values, in either order, at the two ends of a chain of monotonic steps from a coordinate.
    fn ends_through_floats(&self, value: Expr) -> Option<[Expr; 2]> {
        use BinOp::{Add, Div, Max, Min, Mul, Sub};
        let scalar = value.scalar();
        let along = |varying: Expr, step: &dyn Fn(Expr) -> Expr| {
            Some(self.ends_through_floats(varying)?.map(step))
        };
        match *value.kind() {
            Kind::Cast(a) if a.scalar() == Scalar::Index && scalar == Scalar::I32 => {
                let (least, most) = (Expr::index(i32::MIN.into()), Expr::index(i32::MAX.into()));
                Some(
                    [-self.most(-a)?, self.most(a)?]
                        .map(|end| end.min(most).max(least).cast(scalar)),
                )
            }
            Kind::Cast(a) | Kind::CastInRange(a) if scalar.is_float() || a.scalar().is_float() => {
                along(a, &|end| end.cast(scalar))
            }
            Kind::Unary(op @ (UnOp::Floor | UnOp::Ceil | UnOp::Trunc), a) => {
                along(a, &|end| end.unary(op))
            }
            Kind::Binary(op @ (Add | Sub | Mul | Div | Min | Max), a, b)
                if scalar.is_float() || matches!(op, Min | Max) =>
            {
                match (self.is_known(a), self.is_known(b)) {
                    (_, true) => along(a, &|end| end.binary(op, b)),
                    (true, _) if op != Div => along(b, &|end| a.binary(op, end)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn constant_ends(&self, value: Expr) -> Option<[Expr; 2]> {
        let (value, mut facts) = (self.expand(value), Facts::default());
        for var in value.vars() {
            if let Some(Some(ends)) = self.ranges.get(&var)
                && let [Some(least), Some(most)] = ends.map(|end| simplify(end).as_int())
            {
                facts.range(var, Expr::int(var.ty(), least), Expr::int(var.ty(), most));
            }
        }
        let (least, most) = facts.constant_range(value)?;
        let (lowest, highest) = Scalar::I32.limits();
        (lowest <= least && most <= highest)
            .then(|| [least, most].map(|end| Expr::index(end as i64)))
    }
}
