//! The values of expressions, from the interpreter's operations, which share no code with folding.

use halide_core::ir::{BinOp, Expr, Kind, Map, Scalar, Var};
use halide_interpret::Value;

/// The lanes of the variables, and of every expression evaluated so far.
#[derive(Clone, Default)]
pub struct Point(Map<Expr, Option<Vec<Value>>>);

impl Point {
    pub fn set(&mut self, var: Var, lanes: Vec<Value>) {
        self.0.insert(var.expr(), Some(lanes));
    }

    pub fn holds(&mut self, condition: Expr) -> bool {
        self.lanes(condition)
            .is_some_and(|lanes| lanes.iter().all(|lane| lane.is_true()))
    }

    pub fn integers(&mut self, expr: Expr) -> Option<Vec<i128>> {
        Some(
            self.lanes(expr)?
                .iter()
                .map(|lane| lane.as_int(expr.scalar()))
                .collect(),
        )
    }

    /// Whether `after` has the value of `before`, wherever that has one.
    pub fn agrees(&mut self, before: Expr, after: Expr) -> bool {
        let Some(expected) = self.lanes(before) else {
            return true;
        };
        let same = |found: Vec<Value>| {
            found
                .iter()
                .zip(&expected)
                .all(|(a, b)| a.matches(*b, before.scalar()))
        };
        before.ty() == after.ty() && self.lanes(after).is_some_and(same)
    }

    /// There is no value where an `Index` is too large to rearrange or a cast is out of range.
    pub fn lanes(&mut self, expr: Expr) -> Option<Vec<Value>> {
        if let Some(known) = self.0.get(&expr) {
            return known.clone();
        }
        let lanes: Option<Vec<Value>> = (0..expr.lanes() as usize)
            .map(|lane| self.compute(expr, lane))
            .collect();
        self.0.insert(expr, lanes.clone());
        lanes
    }

    fn lane(&mut self, expr: Expr, lane: usize) -> Option<Value> {
        let lanes = self.lanes(expr)?;
        Some(lanes[lane % lanes.len()])
    }

    fn compute(&mut self, expr: Expr, lane: usize) -> Option<Value> {
        let scalar = expr.scalar();
        let mut of = |operand: Expr| self.lane(operand, lane);
        match *expr.kind() {
            Kind::Int(_) | Kind::Float(_) => Value::of(expr),
            Kind::Cast(a) => Some(of(a)?.cast(a.scalar(), scalar)),
            Kind::CastInRange(a) => of(a)?.cast_in_range(a.scalar(), scalar),
            Kind::Bitcast(a) => {
                let value = of(a)?;
                let is_nan = a.scalar().is_float() && value.as_float(a.scalar()).is_nan();
                (!is_nan).then(|| Value::from_bits(scalar, value.bits()))
            }
            Kind::Unary(op, a) => of(a)?.unary(op, scalar),
            // A NaN may have either sign.
            Kind::Binary(BinOp::CopySign, _, sign) if of(sign)?.as_float(scalar).is_nan() => None,
            Kind::Intrinsic(intrinsic, ref operands) => of(intrinsic.expansion(operands)),
            Kind::Binary(op, a, b) => of(a)?.binary(op, of(b)?, scalar),
            Kind::Compare(op, a, b) => Some(Value::int(
                Scalar::Bool,
                of(a)?.compare(op, of(b)?, a.scalar()).into(),
            )),
            Kind::Select(condition, a, b) => {
                let arm = if of(condition)?.is_true() { a } else { b };
                of(arm)
            }
            Kind::MulAdd(a, b, c) => Some(of(a)?.mul_add(of(b)?, of(c)?, scalar)),
            Kind::Broadcast(a) => of(a),
            Kind::Ramp { base, stride } => {
                let value = of(base)?.as_int(scalar) + of(stride)?.as_int(scalar) * lane as i128;
                Some(Value::int(scalar, value))
            }
            Kind::Shuffle(a, ref picks) => self.lane(a, picks[lane] as usize),
            Kind::Concat(ref parts) => {
                let lanes: Option<Vec<_>> = parts.iter().map(|&part| self.lanes(part)).collect();
                Some(lanes?.concat()[lane])
            }
            Kind::Reduce(op, a) => {
                let lanes = self.lanes(a)?;
                let run = lanes
                    .chunks((a.lanes() / expr.lanes()) as usize)
                    .nth(lane)?;
                run[1..]
                    .iter()
                    .try_fold(run[0], |all, &next| all.binary(op, next, scalar))
            }
            _ => panic!("{expr} has no value here"),
        }
    }
}
