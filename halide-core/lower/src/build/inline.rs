//! Substitutes inlined stages into their readers.
//!
//! With `f(x) = g(x) + g(x + 1)` inlined, `f(x) + f(x + 1)` becomes
//! `(g(x) + g(x + 1)) + (g(x + 1) + g(x + 2))`. Coordinates are put in canonical form on the way, so
//! the two reads of `g(x + 1)` are one node. A read's guard passes on to the reads that replace it.
//!
//! Inlining can move work out of a fold. If `f` has a loop or an array, it runs before the loop of
//! `(0..n).map(|r| f(x) * r).sum()`. The regions took it to be inside, so it gets the guard `0 < n`.

use halide_analysis::Facts;
use halide_analysis::guards::join;
use halide_ir::{Expr, Fold, Kind, Map, Read, Rewriter, Set, Source, StageId, Var};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use halide_schedule::Plan;

/// The most operations that inlining may put into one definition.
const MAX_OPERATIONS: usize = 100_000;

pub struct Inliner<'a> {
    plan: &'a Plan,
    facts: Facts,
    /// A stage's values at some coordinates, under a guard.
    instances: Map<(StageId, Vec<Expr>, Expr), Vec<Expr>>,
    /// By a node and its guard.
    done: Map<[Expr; 2], Expr>,
    /// What [`Self::guard_new_invariants`] made of each fold, so that its results still share one loop.
    folds: Map<&'static Fold, Fold>,
    /// The invariants of a fold as it was written, where a coordinate with a loop of its own has added to them.
    invariants: Map<&'static Fold, Vec<Expr>>,
    operations: usize,
}

/// The limit on operations was passed.
struct TooLarge;

impl<'a> Inliner<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Inliner {
            plan,
            facts: Facts::default(),
            instances: Map::default(),
            done: Map::default(),
            folds: Map::default(),
            invariants: Map::default(),
            operations: 0,
        }
    }

    /// Expressions of `reader`, with its variables replaced and no read of an inlined stage.
    pub fn expand(
        &mut self,
        exprs: &[Expr],
        values: &[(Var, Expr)],
        reader: StageId,
    ) -> Result<Vec<Expr>> {
        self.operations = 0;
        // Inlining first lets every version of the reader's loops share the work.
        let inlined: Result<Vec<_>, _> = exprs
            .iter()
            .map(|&expr| self.inline(expr, Expr::bool(true)))
            .collect();
        let Ok(inlined) = inlined else {
            let stage = self.plan.pipeline.stage(reader);
            refuse!(
                stage.span,
                "inlining gives `{}` more than {MAX_OPERATIONS} operations; place some of the stages that it reads with `compute_root` or `compute_at`",
                stage.name
            );
        };
        let mut substitution = Rewriter::substituting(values);
        Ok(inlined
            .into_iter()
            .map(|expr| substitution.apply(expr))
            .collect())
    }

    fn inline(&mut self, expr: Expr, guard: Expr) -> Result<Expr, TooLarge> {
        if !expr.has_reads() {
            return Ok(expr);
        }
        if let Some(&done) = self.done.get(&[expr, guard]) {
            return Ok(done);
        }
        self.operations += match expr.kind() {
            Kind::Intrinsic(intrinsic, _) => intrinsic.expanded_size(expr.scalar()).operations,
            _ => 1,
        };
        let mut failed = self.operations > MAX_OPERATIONS;
        let rebuilt = expr.map_children(&mut |child| {
            let inlined = if failed {
                Err(TooLarge)
            } else {
                self.inline(child, guard)
            };
            failed = inlined.is_err();
            inlined.unwrap_or(child)
        });
        if failed {
            return Err(TooLarge);
        }
        let result = match (expr.kind(), rebuilt.kind()) {
            (Kind::Fold(written, _), Kind::Fold(inlined, component)) => {
                if !self.folds.contains_key(inlined) {
                    let guarded = self.guard_new_invariants(written, inlined, guard)?;
                    self.folds.insert(inlined, guarded);
                }
                self.folds[inlined].result(*component)
            }
            (_, Kind::Read(read)) => {
                let coords = read
                    .coords
                    .iter()
                    .map(|&coord| self.canonical(coord))
                    .collect();
                let guard = join(guard, read.guard);
                match read.source {
                    Source::Stage(stage) if self.plan.is_substituted(stage) => {
                        self.instance(stage, coords, guard)?[read.component]
                    }
                    _ => Expr::new(
                        Kind::Read(Read {
                            coords,
                            guard,
                            ..*read
                        }),
                        expr.ty(),
                    ),
                }
            }
            _ => rebuilt,
        };
        self.done.insert([expr, guard], result);
        Ok(result)
    }

    /// Keeps the parts that only inlining has put before a fold's loop from running if it has no steps.
    fn guard_new_invariants(
        &mut self,
        written: &Fold,
        inlined: &Fold,
        guard: Expr,
    ) -> Result<Fold, TooLarge> {
        let has_steps = self.canonical(inlined.start.lt(inlined.end));
        let mut fold = inlined.clone();
        if has_steps.is_true() {
            return Ok(fold);
        }
        let old = self.invariants.get(written).cloned();
        let old = old.unwrap_or_else(|| written.invariants()).into_iter();
        let old = old.map(|part| self.inline(part, guard));
        let old = old.collect::<Result<Vec<_>, _>>()?;
        let mut new = inlined.invariants();
        new.retain(|part| !old.contains(part));
        // The guard may hold a copy of a fold that it is about to go inside.
        let parts = match has_steps.has_folds() {
            true => with_fresh_folds(&new),
            false => new.clone(),
        };
        let changes = new.into_iter().zip(only_if(has_steps, &parts, &old));
        let changes = Vec::from_iter(changes.chain(old.iter().map(|&part| (part, part))));
        let mut guarding = Rewriter::replacing(&changes);
        for part in fold.next.iter_mut().chain([&mut fold.goes_on]) {
            *part = guarding.apply(*part);
        }
        Ok(fold)
    }

    /// Records the invariants of the folds in a stage's values, before `place` puts the coordinates into them.
    fn note_invariants(
        &mut self,
        values: &[Expr],
        coords: &[Expr],
        place: &mut dyn FnMut(Expr) -> Expr,
    ) {
        let mut seen = Set::default();
        for value in values {
            value.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Fold(fold, _) = node.kind()
                    && let Kind::Fold(placed, _) = place(node).kind()
                {
                    let parts = fold.invariants().into_iter().map(&mut *place);
                    self.invariants
                        .insert(placed, parts.chain(coords.iter().copied()).collect());
                }
                node.has_folds()
            });
        }
    }

    /// The form in which equal coordinates are one node, so that equal reads are too.
    fn canonical(&mut self, coord: Expr) -> Expr {
        if coord.has_reads() || coord.has_folds() {
            coord
        } else {
            self.facts.simplify(coord)
        }
    }

    fn instance(
        &mut self,
        stage: StageId,
        coords: Vec<Expr>,
        guard: Expr,
    ) -> Result<Vec<Expr>, TooLarge> {
        let key = (stage, coords, guard);
        if let Some(values) = self.instances.get(&key) {
            return Ok(values.clone());
        }
        let own = self.plan.pipeline.stage(stage);
        let values: Vec<_> = own
            .vars
            .iter()
            .copied()
            .zip(key.1.iter().copied())
            .collect();
        // The coordinates are inlined already.
        self.done
            .extend(key.1.iter().map(|&coord| ([coord, guard], coord)));
        let mut substitution = Rewriter::substituting(&values);
        let values = with_fresh_folds(&own.values);
        if key.1.iter().any(|it| it.has_folds() || it.has_arrays()) {
            self.note_invariants(&values, &key.1, &mut |part| substitution.apply(part));
        }
        let values = values
            .into_iter()
            .map(|value| self.inline(substitution.apply(value), guard));
        let mut values = values.collect::<Result<Vec<_>, _>>()?;
        // Where its loads are masked, a loop might never end.
        if !guard.is_true() && own.values.iter().any(|value| value.has_loop_that_stops()) {
            values = only_if(guard, &values, &key.1);
        }
        self.instances.insert(key, values.clone());
        Ok(values)
    }
}

/// The expressions, reading nothing and running no loop that data ends unless `condition` holds.
/// The parts in `kept` are computed anyway.
fn only_if(condition: Expr, exprs: &[Expr], kept: &[Expr]) -> Vec<Expr> {
    let kept = [kept, &condition.conjuncts()].concat();
    let mut guarding = Rewriter::new(
        |node| (node.has_reads() || node.has_folds()) && !kept.contains(&node),
        |node| match node.kind() {
            Kind::Read(read) => {
                let guard = join(condition, read.guard);
                let read = Read {
                    guard,
                    ..read.clone()
                };
                Expr::new(Kind::Read(read), node.ty())
            }
            Kind::Fold(fold, component) if fold.may_stop_early() => {
                let goes_on = join(condition, fold.goes_on);
                let fold = Fold {
                    goes_on,
                    ..fold.clone()
                };
                fold.result(*component)
            }
            _ => node,
        },
    );
    exprs.iter().map(|&expr| guarding.apply(expr)).collect()
}

/// Renames the variables that folds bind, so that one copy of a fold can stand inside another.
fn with_fresh_folds(exprs: &[Expr]) -> Vec<Expr> {
    let (mut seen, mut fresh) = (Set::default(), Map::default());
    for expr in exprs {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Fold(fold, _) = node.kind() {
                for var in fold.bound_vars() {
                    fresh
                        .entry(var)
                        .or_insert_with(|| Var::fresh(var.name(), var.ty()));
                }
            }
            node.has_folds()
        });
    }
    let mut renaming = Rewriter::new(
        |_| !fresh.is_empty(),
        |node| match node.kind() {
            Kind::Var(var) => fresh.get(var).map_or(node, |var| var.expr()),
            Kind::Fold(fold, component) => {
                let accumulators = fold.accumulators.iter().map(|var| fresh[var]).collect();
                Expr::new(
                    Kind::Fold(
                        Fold {
                            var: fresh[&fold.var],
                            accumulators,
                            ..fold.clone()
                        },
                        *component,
                    ),
                    node.ty(),
                )
            }
            _ => node,
        },
    );
    exprs.iter().map(|&expr| renaming.apply(expr)).collect()
}
