//! The walk that simplifies an expression from its leaves up.

use crate::{Effort, Facts, term_order};
use halide_ir::numerics::fold_constant;
use halide_ir::{BinOp, Expr, Kind, Scalar, UnOp};

/// Rewrites that are nested deeper than this are left as they are.
const DEEPEST_REWRITE: u32 = 400;

/// An arm up to this size is simplified again, given its select's condition.
const SMALL_ARM: u32 = 64;

/// In a larger arm, the condition settles only the selects this near its top.
const NEARBY: u32 = 6;

pub(crate) fn simplify_with(expr: Expr, facts: &mut Facts) -> Expr {
    Simplifier {
        facts,
        rewrites: 0,
        in_arm: false,
    }
    .simplify(expr)
}

/// Its methods take a node whose operands are simplified, and return a better one if they can.
/// What they return is simplified again.
pub(super) struct Simplifier<'a> {
    pub facts: &'a mut Facts,
    /// How many rewrites the current one is nested in.
    rewrites: u32,
    /// Whether a select's condition is being assumed. Selects inside then assume no more.
    in_arm: bool,
}

impl Simplifier<'_> {
    pub fn simplify(&mut self, expr: Expr) -> Expr {
        if let Kind::Int(_) | Kind::Float(_) = expr.kind() {
            return expr;
        }
        if let Some(done) = self.facts.recall_simplified(expr) {
            return done;
        }
        let result = match self.sum(expr) {
            Some(sum) => sum,
            None => {
                let node = expr.map_children(&mut |child| self.simplify(child));
                if node == expr {
                    self.rewrite(node)
                } else {
                    self.again(node)
                }
            }
        };
        self.facts.remember_simplified(expr, result);
        if result != expr && result.depth() > 1 {
            self.facts.remember_simplified(result, result);
        }
        result
    }

    fn rewrite(&mut self, node: Expr) -> Expr {
        // A cycle of rewrites ends where it began.
        self.facts.remember_simplified(node, node);
        match self.improve(node) {
            Some(better) => self.again(better),
            None => node,
        }
    }

    fn again(&mut self, expr: Expr) -> Expr {
        if self.rewrites == DEEPEST_REWRITE {
            return expr;
        }
        self.rewrites += 1;
        let result = self.simplify(expr);
        self.rewrites -= 1;
        result
    }

    /// One rewrite of a node whose operands are simplified, if any applies.
    fn improve(&mut self, node: Expr) -> Option<Expr> {
        if let Kind::Var(_) = node.kind()
            && let Some(value) = self.facts.replacement(node)
        {
            return Some(value);
        }
        if let Some(constant) = fold_constant(node).or_else(|| self.only_value(node)) {
            return Some(constant);
        }
        if node.lanes() > 1
            && let Some(hoisted) = super::vector::hoist_broadcast(node)
        {
            return Some(hoisted);
        }
        let better = match *node.kind() {
            Kind::Binary(op, a, b) if node.scalar() == Scalar::Index => self.index_binary(op, a, b),
            Kind::Binary(op, a, b) => return self.data_binary(node, op, a, b),
            Kind::Compare(op, a, b) => self.compare(op, a, b),
            Kind::Cast(a) => self.cast(a, node.scalar()),
            Kind::CastInRange(a) => self.unround(a).map(|a| a.cast_in_range(node.scalar())),
            Kind::Bitcast(a) => super::cast::bitcast(a, node.scalar()),
            Kind::Unary(op, a) => self.unary(op, a),
            Kind::Select(condition, a, b) => self.select(condition, a, b),
            Kind::Assume(a, min, max) => {
                (self.is_ordered(min, a) && self.is_ordered(a, max)).then_some(a)
            }
            Kind::Read(ref read) => read.guard.is_false().then(|| Expr::zero(node.ty())),
            Kind::Var(var) if node.scalar() == Scalar::Bool => {
                let value = self.facts.definition(var)?;
                let Kind::Compare(op, a, b) = *value.kind() else {
                    return None;
                };
                self.decide(op, a, b)
                    .map(|truth| Expr::int(node.ty(), truth.into()))
            }
            _ => self.vector(node),
        };
        match better {
            Some(better) if better != node => Some(better),
            _ => self.apply_rules(node),
        }
    }

    /// The constant that an integer or condition must be.
    fn only_value(&mut self, node: Expr) -> Option<Expr> {
        let scalar = node.scalar();
        if scalar.is_float() || node.is_constant() {
            return None;
        }
        let range = self.facts.int_range(node);
        range
            .as_point()
            .filter(|_| range.fits(scalar))
            .map(|value| Expr::int(node.ty(), value))
    }

    /// Whether `a <= b` on integers. Data from memory is judged by its ranges alone.
    pub fn is_ordered(&mut self, a: Expr, b: Expr) -> bool {
        if self.is_worth_proving(a, b) {
            self.facts.at_most(a, b, 0, Effort::Quick)
        } else {
            a.scalar().is_integer() && self.facts.int_range(a).max <= self.facts.int_range(b).min
        }
    }

    pub fn is_worth_proving(&mut self, a: Expr, b: Expr) -> bool {
        a.scalar() == Scalar::Index
            || a.scalar().is_integer() && !self.facts.is_loaded(a) && !self.facts.is_loaded(b)
    }

    fn index_binary(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        match op {
            BinOp::Mul => super::sum::product(a, b),
            BinOp::Min | BinOp::Max => self.index_extremum(op, a, b),
            BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid => {
                self.index_division(op, a, b)
            }
            _ => None,
        }
    }

    fn data_binary(&mut self, node: Expr, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        use BinOp::*;
        let scalar = a.scalar();
        if scalar.is_float() {
            let special = match op {
                Add | Mul if a.is_constant() && !b.is_constant() => Some(b.binary(op, a)),
                Div => exact_reciprocal(b).map(|reciprocal| a * reciprocal),
                Min | Max => self.float_extremum(op, a, b),
                _ => None,
            };
            return special.or_else(|| self.apply_rules(node));
        }
        if matches!(op, Add | Mul | Min | Max | And | Or | Xor | SaturatingAdd)
            && a.is_constant()
            && !b.is_constant()
        {
            return Some(b.binary(op, a));
        }
        if scalar == Scalar::Bool {
            return self
                .apply_rules(node)
                .or_else(|| super::compare::join(op, a, b));
        }
        let special = match op {
            Min | Max => self.data_extremum(op, a, b),
            Add | Sub | Mul => super::vector::ramp_arithmetic(op, a, b),
            SaturatingAdd => self
                .facts
                .exact_range(Add, a, b)
                .fits(scalar)
                .then(|| a + b),
            SaturatingSub => self
                .facts
                .exact_range(Sub, a, b)
                .fits(scalar)
                .then(|| a - b),
            _ => None,
        };
        special
            .or_else(|| self.apply_rules(node))
            .or_else(|| {
                if a.lanes() == 1 {
                    self.lift(op, a, b)
                } else {
                    self.narrow(op, a, b)
                }
            })
            .or_else(|| self.unsigned_division(op, a, b))
    }

    fn unary(&mut self, op: UnOp, a: Expr) -> Option<Expr> {
        use UnOp::*;
        match op {
            Abs if a.scalar().is_float() => {
                let range = self.facts.float_range(a);
                (range.min > 0.0 && !range.nan).then_some(a)
            }
            Floor | Ceil | Trunc | RoundTiesEven => match *a.kind() {
                Kind::Cast(whole) if !whole.scalar().is_float() => Some(a),
                Kind::Unary(Floor | Ceil | Trunc | RoundTiesEven, _) => Some(a),
                _ => None,
            },
            Abs => self.narrow_magnitude(a),
            _ => None,
        }
    }

    fn select(&mut self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        if let Kind::Broadcast(condition) = *condition.kind() {
            return Some(condition.select(a, b));
        }
        if let Some(truth) = condition.as_int() {
            return Some(if truth == 0 { b } else { a });
        }
        let (then, otherwise) = (self.arm(condition, true, a), self.arm(condition, false, b));
        if (then, otherwise) != (a, b) {
            return Some(condition.select(then, otherwise));
        }
        super::sum::select_of_sums(condition, a, b).or_else(|| self.narrow_select(condition, a, b))
    }

    /// Simplifies an arm where the condition is `truth`. Both arms may be evaluated, so one that
    /// touches memory is left alone.
    fn arm(&mut self, condition: Expr, truth: bool, arm: Expr) -> Expr {
        let is_small = arm.tree_size() <= SMALL_ARM;
        let may_gain = if is_small {
            has_choice(arm)
        } else {
            arm.scalar() == Scalar::Index
        };
        let applies = !self.in_arm && condition.lanes() == 1 && condition.tree_size() <= SMALL_ARM;
        if !applies || !may_gain || arm.touches_memory() || self.facts.is_loaded(condition) {
            return arm;
        }
        let mark = self.facts.mark();
        self.facts.learn(condition, truth);
        self.in_arm = true;
        let simplified = if is_small {
            self.simplify(arm)
        } else {
            self.pick_arms(arm, NEARBY)
        };
        self.in_arm = false;
        self.facts.rewind(mark);
        if simplified.tree_size() < arm.tree_size() {
            simplified
        } else {
            arm
        }
    }

    /// Replaces the settled selects within `reach` levels of the top of a large expression.
    fn pick_arms(&mut self, expr: Expr, reach: u32) -> Expr {
        match *expr.kind() {
            _ if reach == 0 => expr,
            Kind::Select(condition, a, b) => match self.facts.int_range(condition).as_point() {
                Some(truth) => {
                    if truth == 0 {
                        b
                    } else {
                        a
                    }
                }
                None => expr,
            },
            _ => expr.map_children(&mut |child| self.pick_arms(child, reach - 1)),
        }
    }
}

/// Whether a small expression has an operation that a condition could settle.
fn has_choice(expr: Expr) -> bool {
    let mut found = matches!(
        expr.kind(),
        Kind::Binary(BinOp::Min | BinOp::Max, ..) | Kind::Compare(..) | Kind::Select(..)
    );
    expr.kind()
        .for_each_child(&mut |child| found = found || has_choice(child));
    found
}

/// The reciprocal of a power of two that is far from the limits of `f32`.
fn exact_reciprocal(divisor: Expr) -> Option<f64> {
    let value = divisor.as_float()?;
    const SIGN_AND_EXPONENT_BITS: u32 = 12;
    let is_power = value.to_bits() << SIGN_AND_EXPONENT_BITS == 0;
    (is_power && (1e-30..1e30).contains(&value.abs())).then(|| value.recip())
}

/// Two operands of a commutative operation, in canonical order.
pub(super) fn sorted(a: Expr, b: Expr) -> (Expr, Expr) {
    if term_order(a, b).is_gt() {
        (b, a)
    } else {
        (a, b)
    }
}
