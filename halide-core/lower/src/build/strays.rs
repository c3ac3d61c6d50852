//! The indices that can leave the interval that was inferred for them, and so are clamped to it.
//!
//! There are two causes. A float may round differently in the code than it did in the bounds, or be NaN.
//! And a read whose guard is false gives zero, which need not be among the values of its source:
//!
//! ```text
//! f(x)   = 5 + (x & 1)                                    from 5 to 6, so `lut` is needed over 5..=6
//! out(x) = lut(if x < n { f(x) } else { panic!() })       from `n` on, the index is 0
//! ```
//!
//! Nothing uses what is then read, but it is read all the same.

use super::Builder;
use halide_analysis::simplify::simplify;
use halide_ir::{BinOp, Expr, Kind, Map, Read, Set, Source, Var};

/// What has been worked out about expressions.
#[derive(Default)]
pub struct Strays {
    from_floats: Map<Expr, bool>,
    /// By an expression, and a guard under which alone it is used.
    from_masks: Map<[Expr; 2], bool>,
    /// For each variable of a loop, the expressions that its values come from.
    origins: Map<Var, Vec<Expr>>,
}

impl Strays {
    /// Notes the variable that a range starts at, and the range's ends.
    pub fn note_range(&mut self, start: Var, ends: &[Expr]) {
        self.origins.insert(start, ends.to_vec());
    }

    /// Notes the loops inside these expressions.
    pub fn note_folds(&mut self, exprs: &[Expr]) {
        let mut seen = Set::default();
        for expr in exprs {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Fold(fold, _) = node.kind() {
                    self.origins.insert(fold.var, vec![fold.start, fold.end]);
                    for (at, &var) in fold.accumulators.iter().enumerate() {
                        self.origins
                            .insert(var, vec![fold.initial[at], fold.next[at]]);
                    }
                }
                node.has_folds()
            });
        }
    }
}

impl Builder<'_> {
    /// A coordinate of an access that happens where `guard` holds, clamped if it could stray. `written`
    /// is the same before it was put in terms of the loops, or just the same.
    pub(super) fn confined(
        &mut self,
        (source, dim): (Source, usize),
        [written, coord]: [Expr; 2],
        guard: Expr,
    ) -> Expr {
        if !self.is_from_floats(written) && !self.is_from_masks(coord, guard) {
            return coord;
        }
        let interval = self.available[&source].dims[dim];
        coord.clamp(interval.min, interval.max)
    }

    /// The expressions whose bounds those of this one rest on.
    fn bounded_by(&self, expr: Expr) -> Vec<Expr> {
        let mut operands = Vec::new();
        match expr.kind() {
            &Kind::Read(Read {
                source: Source::Stage(stage),
                component,
                ..
            }) => {
                let own = self.plan.pipeline.stage(stage);
                let assignments = own.updates.iter().flat_map(|update| &update.assignments);
                operands.extend(assignments.map(|each| each.values[component]));
                operands.push(own.values[component]);
            }
            Kind::Read(_) | Kind::Compare(..) => {}
            Kind::Bitcast(from) if from.scalar().is_float() => {}
            kind => kind.for_each_child(&mut |child| operands.push(child)),
        }
        operands
    }

    fn is_from_floats(&mut self, expr: Expr) -> bool {
        if let Some(&known) = self.strays.from_floats.get(&expr) {
            return known;
        }
        // An update may read its own stage.
        self.strays.from_floats.insert(expr, false);
        let mut operands = self.bounded_by(expr).into_iter();
        let result = expr.scalar().is_float()
            || operands.any(|it| self.is_from_floats(it)) && !self.is_clamped(expr);
        self.strays.from_floats.insert(expr, result);
        result
    }

    fn is_from_masks(&mut self, expr: Expr, guard: Expr) -> bool {
        if let Some(&known) = self.strays.from_masks.get(&[expr, guard]) {
            return known;
        }
        self.strays.from_masks.insert([expr, guard], false);
        let (mut operands, mut inner) = (self.bounded_by(expr), guard);
        let mut is_masked = false;
        match expr.kind() {
            Kind::Var(var) => operands.extend(self.strays.origins.get(var).into_iter().flatten()),
            // An input or a local may hold zero anyway.
            Kind::Read(read) if matches!(read.source, Source::Stage(_) | Source::Table(_)) => {
                let known = guard.conjuncts();
                let mut tests = read.guard.conjuncts().into_iter();
                is_masked = tests.any(|it| !it.is_true() && !known.contains(&it));
                inner = Expr::bool(true);
            }
            _ => {}
        }
        let mut operands = operands.into_iter();
        let result =
            is_masked || operands.any(|it| self.is_from_masks(it, inner)) && !self.is_clamped(expr);
        self.strays.from_masks.insert([expr, guard], result);
        result
    }

    /// Whether an integer's bounds are just the constant limits of its own clamp.
    fn is_clamped(&mut self, expr: Expr) -> bool {
        let Kind::Binary(outer @ (BinOp::Min | BinOp::Max), inner, first) = *expr.kind() else {
            return false;
        };
        let Kind::Binary(op @ (BinOp::Min | BinOp::Max), _, second) = *inner.kind() else {
            return false;
        };
        let limits = if outer == BinOp::Max {
            [first, second]
        } else {
            [second, first]
        }
        .map(|limit| simplify(limit).as_int());
        let bounds = self
            .regions
            .bounds
            .of(expr, &[])
            .map(|interval| [interval.min.as_int(), interval.max.as_int()]);
        op != outer && !limits.contains(&None) && bounds == Ok(limits)
    }
}
