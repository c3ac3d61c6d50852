//! Recognises the updates whose iterations may be regrouped.
//!
//! | Assignment | Combiner | Operands |
//! |---|---|---|
//! | `f(x) = f(x) + a - b` | `Add` | `a + -b` |
//! | `f(x) = if c { f(x).max(a) } else { f(x) }` | `Max` | `a` where `c`, and else the identity |
//! | `if f(x).0 < a { f(x) = (a, r) }` | `Extreme`, by component 0 | `a` and `r` |

use super::sources_read;
use halide_ir::{Assignment, BinOp, CmpOp, Expr, Kind, Source, StageId, Update};

/// An update that combines each point with values that do not depend on the stage.
#[derive(Clone, Debug)]
pub struct Reduction {
    pub combiner: Combiner,
    /// Where the operands take part. It does not read the stage.
    pub condition: Expr,
    /// One for each component.
    pub operands: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum Combiner {
    /// An associative and commutative operator for each component.
    Operators(Vec<BinOp>),
    /// Keeps the first tuple whose component `key` is greatest, or least: argmax or argmin.
    Extreme { key: usize, greatest: bool },
}

impl Reduction {
    pub fn of(stage: StageId, update: &Update) -> Option<Reduction> {
        let ([assignment], []) = (&update.assignments[..], &update.locals[..]) else {
            return None;
        };
        let matcher = Matcher { stage, assignment };
        let reduction = matcher.operators().or_else(|| matcher.extreme())?;
        let others = [
            &assignment.site[..],
            &reduction.operands,
            &[reduction.condition],
        ]
        .concat();
        (!matcher.reads_stage(&others)).then_some(reduction)
    }

    /// Whether regrouping could change the bits of a result.
    pub fn rounds(&self) -> bool {
        matches!(self.combiner, Combiner::Operators(_))
            && self
                .operands
                .iter()
                .any(|operand| operand.scalar().is_float())
    }

    pub fn commutes(&self) -> bool {
        matches!(self.combiner, Combiner::Operators(_))
    }

    /// The values that leave any others as they are when combined with them.
    pub fn identity(&self) -> Vec<Expr> {
        let of = |(component, operand): (usize, &Expr)| {
            let op = match self.combiner {
                Combiner::Operators(ref ops) => ops[component],
                Combiner::Extreme { greatest: true, .. } => BinOp::Max,
                Combiner::Extreme { .. } => BinOp::Min,
            };
            op.identity(operand.scalar())
        };
        self.operands.iter().enumerate().map(of).collect()
    }

    pub fn combine(&self, old: &[Expr], new: &[Expr]) -> Vec<Expr> {
        let component = |index: usize| match self.combiner {
            Combiner::Operators(ref ops) => old[index].binary(ops[index], new[index]),
            Combiner::Extreme { key, greatest } => {
                let wins = if greatest {
                    old[key].lt(new[key])
                } else {
                    new[key].lt(old[key])
                };
                wins.select(new[index], old[index])
            }
        };
        (0..old.len()).map(component).collect()
    }
}

struct Matcher<'a> {
    stage: StageId,
    assignment: &'a Assignment,
}

impl Matcher<'_> {
    fn reads_stage(&self, exprs: &[Expr]) -> bool {
        sources_read(exprs).contains(&Source::Stage(self.stage))
    }

    /// The component that `expr` reads, if it reads the point being assigned.
    fn old_component(&self, expr: Expr) -> Option<usize> {
        let Kind::Read(read) = expr.kind() else {
            return None;
        };
        let same_point =
            read.source == Source::Stage(self.stage) && read.coords == self.assignment.site;
        same_point.then_some(read.component)
    }

    fn operators(&self) -> Option<Reduction> {
        let values = self.assignment.values.iter().enumerate();
        let parts: Option<Vec<_>> = values
            .map(|(index, &value)| self.operator(index, value))
            .collect();
        let (ops, operands) = parts?.into_iter().unzip();
        Some(Reduction {
            combiner: Combiner::Operators(ops),
            condition: self.assignment.condition,
            operands,
        })
    }

    /// `value` as `op(old, operand)`.
    fn operator(&self, component: usize, value: Expr) -> Option<(BinOp, Expr)> {
        use BinOp::*;
        let is_old = |expr| self.old_component(expr) == Some(component);
        let ordered = |op, operand: Expr| {
            // A NaN operand must be skipped, as `f32::min` skips it.
            let skips_nan = matches!(op, Min | Max) && operand.scalar().is_float();
            let neutral = op.identity(operand.scalar());
            (
                op,
                if skips_nan {
                    operand.equals(operand).select(operand, neutral)
                } else {
                    operand
                },
            )
        };
        match *value.kind() {
            Kind::Binary(SaturatingAdd, ..) if value.scalar().is_signed() => None,
            Kind::Binary(op @ (Add | Mul | Min | Max | And | Or | Xor | SaturatingAdd), a, b) => {
                let (old, new) = if self.reads_stage(&[a]) {
                    (a, b)
                } else {
                    (b, a)
                };
                self.extend(component, old, ordered(op, new))
            }
            // Either way round, `ordered` has the operand's NaNs skipped.
            Kind::Intrinsic(intrinsic, ref operands) => {
                let op = intrinsic.extremum()?;
                self.operator(component, operands[0].binary(op, operands[1]))
            }
            Kind::Binary(Sub, old, new) => self.extend(component, old, (Add, -new)),
            Kind::Select(condition, a, b) => {
                let (condition, changed) = match () {
                    () if is_old(b) => (condition, a),
                    () if is_old(a) => (!condition, b),
                    () => return None,
                };
                let (op, operand) = self.operator(component, changed)?;
                Some((op, condition.select(operand, op.identity(operand.scalar()))))
            }
            _ => None,
        }
    }

    /// Joins one more operand to `old`, which is the old value or a longer chain from it.
    fn extend(
        &self,
        component: usize,
        old: Expr,
        (op, operand): (BinOp, Expr),
    ) -> Option<(BinOp, Expr)> {
        if self.old_component(old) == Some(component) {
            return Some((op, operand));
        }
        let (inner, earlier) = self.operator(component, old)?;
        (inner == op).then(|| (op, earlier.binary(op, operand)))
    }

    /// Matches an arg-max or arg-min, whose one comparison with the old value is either the
    /// assignment's condition or that of a select in every component.
    fn extreme(&self) -> Option<Reduction> {
        let Assignment {
            condition, values, ..
        } = self.assignment;
        let (mut tests, others): (Vec<_>, Vec<_>) = condition
            .conjuncts()
            .into_iter()
            .partition(|&test| self.reads_stage(&[test]));
        let mut operands = values.clone();
        if tests.is_empty() {
            for (component, operand) in operands.iter_mut().enumerate() {
                let Kind::Select(test, new, old) = *operand.kind() else {
                    return None;
                };
                (self.old_component(old)? == component).then_some(())?;
                tests.push(test);
                *operand = new;
            }
        }
        tests.dedup();
        let [test] = tests[..] else { return None };
        let Kind::Compare(CmpOp::Lt, low, high) = *test.kind() else {
            return None;
        };
        let greatest = self.old_component(low).is_some();
        let (old, new) = if greatest { (low, high) } else { (high, low) };
        let key = self.old_component(old)?;
        let combiner = Combiner::Extreme { key, greatest };
        (operands[key] == new).then(|| Reduction {
            combiner,
            condition: Expr::all(others),
            operands,
        })
    }
}
