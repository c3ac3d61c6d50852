//! Substitutes inlined stages into their readers.
//!
//! With `f(x) = g(x) + g(x + 1)` inlined, `f(x) + f(x + 1)` becomes
//! `(g(x) + g(x + 1)) + (g(x + 1) + g(x + 2))`. Coordinates are put in canonical form on the way, so
//! the two reads of `g(x + 1)` are one node. A read's guard passes on to the reads that replace it.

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
    instances: Map<(StageId, Vec<Expr>, Expr, Expr), Vec<Expr>>,
    /// By a node, its guard, and the value of `runs` there.
    done: Map<[Expr; 3], Expr>,
    /// Where the folds around the present node have any steps.
    runs: Expr,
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
            runs: Expr::bool(true),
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
        (self.operations, self.runs) = (0, Expr::bool(true));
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
        if let Some(&done) = self.done.get(&[expr, guard, self.runs]) {
            return Ok(done);
        }
        self.operations += match expr.kind() {
            Kind::Intrinsic(intrinsic, _) => intrinsic.expanded_size(expr.scalar()).operations,
            _ => 1,
        };
        let mut failed = self.operations > MAX_OPERATIONS;
        let outer = self.runs;
        if let Kind::Fold(fold, _) = expr.kind()
            && !failed
        {
            self.enter(fold, guard)?;
        }
        let rebuilt = expr.map_children(&mut |child| {
            let inlined = if failed {
                Err(TooLarge)
            } else {
                self.inline(child, guard)
            };
            failed = inlined.is_err();
            inlined.unwrap_or(child)
        });
        self.runs = outer;
        if failed {
            return Err(TooLarge);
        }
        let result = match rebuilt.kind() {
            Kind::Read(read) => {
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
        self.done.insert([expr, guard, self.runs], result);
        Ok(result)
    }

    /// Inlines the parts of a fold that come before its loop, and adds its having steps to `runs`.
    fn enter(&mut self, fold: &Fold, guard: Expr) -> Result<(), TooLarge> {
        let before = [
            &[fold.start, fold.end],
            &fold.initial[..],
            &fold.invariants(),
        ]
        .concat();
        let inlined = before
            .iter()
            .map(|&part| self.inline(part, guard))
            .collect::<Result<Vec<_>, _>>()?;
        let has_steps = self.canonical(inlined[0].lt(inlined[1]));
        self.runs = join(self.runs, has_steps);
        let keys = before.iter().map(|&part| [part, guard, self.runs]);
        self.done.extend(
            keys.zip(inlined)
                .chain([([has_steps, guard, self.runs], has_steps)]),
        );
        Ok(())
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
        // A loop of the stage's may come to run before the loops around its read, even if those have no steps.
        let has_loops = self
            .plan
            .pipeline
            .stage(stage)
            .values
            .iter()
            .any(|value| value.has_folds());
        let guard = if has_loops {
            join(guard, self.runs)
        } else {
            guard
        };
        let key = (stage, coords, guard, self.runs);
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
        self.done.extend(
            key.1
                .iter()
                .map(|&coord| ([coord, guard, self.runs], coord)),
        );
        let mut substitution = Rewriter::substituting(&values);
        let values = with_fresh_folds(&own.values)
            .into_iter()
            .map(|value| self.inline(substitution.apply(value), guard));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        self.instances.insert(key, values.clone());
        Ok(values)
    }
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
