//! Gives each read the conditions around it that narrow where it happens.
//!
//! A condition narrows if it compares one coordinate with a value of the arguments. Each becomes
//! `coordinate <= limit` or `limit <= coordinate` in the read's guard. Region inference then
//! shrinks the coordinate's interval, and the load is masked, so both agree on what is touched.
//!
//! In `select(x < w, input(x), 0)`, the read gets the guard `x <= w - 1`. The pipeline then needs
//! nothing of `input` past `w - 1`, however far `x` goes.

use crate::Linear;
use halide_ir::{BinOp, CmpOp, Expr, Kind, Map, Pipeline, Read, Scalar, Set, UnOp, Var};

/// A copy of the pipeline in which each read carries its guard.
pub fn guard_reads(pipeline: &Pipeline) -> Pipeline {
    let mut guarded = pipeline.clone();
    let mut guards = Guards {
        arguments: pipeline.argument_vars(),
        done: Map::default(),
    };
    let always = Expr::bool(true);
    for stage in &mut guarded.stages {
        stage.map_exprs(&mut |expr| guards.apply(expr, always));
        for assignment in stage
            .updates
            .iter_mut()
            .flat_map(|update| &mut update.assignments)
        {
            let guard = guards.narrowed(always, assignment.condition, true);
            for expr in assignment.site.iter_mut().chain(&mut assignment.values) {
                *expr = guards.apply(*expr, guard);
            }
            // The site is narrowed too, by the same limits in the same form.
            assignment.condition = join(guard, assignment.condition);
        }
    }
    for ((old, _), new) in guards.done {
        if let Some(span) = guarded.spans.get(&old).copied() {
            guarded.spans.entry(new).or_insert(span);
        }
    }
    guarded
}

/// Both conditions, with no conjunct repeated.
pub fn join(first: Expr, second: Expr) -> Expr {
    Expr::all(first.and(second).conjuncts())
}

struct Guards {
    arguments: Set<Var>,
    done: Map<(Expr, Expr), Expr>,
}

impl Guards {
    fn apply(&mut self, expr: Expr, guard: Expr) -> Expr {
        if !expr.has_reads() {
            return expr;
        }
        if let Some(&done) = self.done.get(&(expr, guard)) {
            return done;
        }
        let result = match *expr.kind() {
            Kind::Select(condition, then, otherwise) => {
                let [when, unless] =
                    [true, false].map(|holds| self.narrowed(guard, condition, holds));
                self.apply(condition, guard)
                    .select(self.apply(then, when), self.apply(otherwise, unless))
            }
            Kind::Read(ref read) => {
                let coords = read
                    .coords
                    .iter()
                    .map(|&coord| self.apply(coord, guard))
                    .collect();
                Expr::new(
                    Kind::Read(Read {
                        coords,
                        guard: join(guard, read.guard),
                        ..*read
                    }),
                    expr.ty(),
                )
            }
            _ => expr.map_children(&mut |child| self.apply(child, guard)),
        };
        self.done.insert((expr, guard), result);
        result
    }

    /// `guard`, with the limits that follow from the condition being true, or false.
    fn narrowed(&self, guard: Expr, condition: Expr, holds: bool) -> Expr {
        let (mut pending, mut seen, mut guard) = (vec![(condition, holds)], Set::default(), guard);
        while let Some((condition, holds)) = pending.pop() {
            if !seen.insert((condition, holds)) {
                continue;
            }
            match (condition.kind(), holds) {
                (&Kind::Unary(UnOp::Likely, a), _) => pending.push((a, holds)),
                (&Kind::Unary(UnOp::Not, a), _) => pending.push((a, !holds)),
                (&Kind::Binary(BinOp::And, a, b), true)
                | (&Kind::Binary(BinOp::Or, a, b), false) => {
                    pending.extend([(b, holds), (a, holds)]);
                }
                (&Kind::Select(a, b, no), true) if no.is_false() => {
                    pending.extend([(b, true), (a, true)])
                }
                (&Kind::Select(a, yes, b), false) if yes.is_true() => {
                    pending.extend([(b, false), (a, false)])
                }
                (&Kind::Compare(op, a, b), _) if a.scalar() == Scalar::Index => {
                    let limits = match (op, holds) {
                        (CmpOp::Le, true) => [self.limit(a - b).map(Expr::likely), None],
                        (CmpOp::Lt, true) => [self.limit(a + 1 - b).map(Expr::likely), None],
                        (CmpOp::Le, false) => [self.limit(b + 1 - a).map(Expr::likely), None],
                        (CmpOp::Lt, false) => [self.limit(b - a).map(Expr::likely), None],
                        (CmpOp::Eq, true) | (CmpOp::Ne, false) => {
                            [self.limit(a - b), self.limit(b - a)]
                        }
                        _ => [None, None],
                    };
                    guard = limits.into_iter().flatten().fold(guard, join);
                }
                _ => {}
            }
        }
        guard
    }

    /// `excess <= 0`, solved for its one coordinate.
    fn limit(&self, excess: Expr) -> Option<Expr> {
        if excess.has_reads() || excess.has_folds() {
            return None;
        }
        let mut moving = excess
            .vars()
            .into_iter()
            .filter(|var| !self.arguments.contains(var));
        let (Some(var), None) = (moving.next(), moving.next()) else {
            return None;
        };
        let coefficient = Linear::of(excess).coefficient(var.expr());
        if var.ty() != Scalar::Index.into() || coefficient.abs() != 1 {
            return None;
        }
        let limit = Linear::of(var.expr() - excess * coefficient).to_expr();
        (!limit.uses(var)).then(|| {
            if coefficient > 0 {
                var.expr().le(limit)
            } else {
                limit.le(var)
            }
        })
    }
}
