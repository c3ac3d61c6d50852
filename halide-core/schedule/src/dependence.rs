//! Checks that a nest runs the conflicting iterations of an update in the order written.
//!
//! Two iterations conflict if one writes a point that the other reads or writes. Such a pair is
//! *carried* by the outermost variable in which they differ. The order holds if, for each carrier,
//! its loops run serially, in order, and outside those of every later variable in which the pair
//! may also differ.
//!
//! In `f(x, y) += f(x - 1, y)`, over ranges of `y` and then `x`, iteration `x` reads what `x - 1` wrote.
//! Those two have the same `y`, so `x` carries them. `y` carries nothing. Hence `y` may be parallel, or
//! move inside `x`, but `x` may not be vectorised.
//!
//! Whether a pair exists is asked of the prover. The second iteration's carrier is the first's plus or
//! minus a positive distance, and its later variables are free. The accesses are apart if, in some
//! dimension, their coordinates are proved to differ. Without a proof, they are taken to conflict.
//!
//! A conflict is allowed in a [`Reduction`] whose order does not matter. If its iterations run in
//! parallel, it must be `atomic` too.

use super::apply::describe;
use super::{AxisId, Combiner, Nest, Plan, Reduction, Split, Step};
use halide_analysis::Facts;
use halide_ir::{
    Expr, ExprText, Kind, LoopKind, LoopRange, Rewriter, Set, Source, StageId, Update, Var,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// No two values of a loop's variable are further apart, since both fit in `i32`.
const FARTHEST: i64 = 1 << 32;

/// A shared variable is tried in each of its residues by the moduli from 2 up to this.
const LARGEST_MODULUS: i64 = 4;

/// Checks one update's nest, and says whether it runs conflicting iterations at once.
pub fn check(plan: &Plan, stage: StageId, definition: usize, nest: &Nest) -> Result<bool> {
    let update = &plan.pipeline.stage(stage).updates[definition - 1];
    check_ranges(update, nest)?;
    let reduction = Reduction::of(stage, update);
    let may_round = update.reassociate || plan.pipeline.fast_math;
    let obstacle = match &reduction {
        Some(reduction) if !reduction.commutes() => Some("ties would be broken differently"),
        Some(reduction) if reduction.rounds() && !may_round => Some(
            "reordering a float reduction needs `#[reassociate]` on the update, or `fast_math`",
        ),
        Some(_) => None,
        None => Some("the update is not a reduction such as `+=`, `min` or `max`"),
    };
    let owner = describe(plan, stage, definition);
    let at_once = obstacle.or_else(|| match &reduction.as_ref()?.combiner {
        Combiner::Operators(ops) if ops.iter().all(|&op| op == ops[0]) => None,
        _ => Some("its components are combined in different ways; use `rfactor`"),
    });
    if let (Some(span), Some(obstacle)) = (nest.atomic, at_once) {
        refuse!(span, "{owner} cannot be atomic: {obstacle}");
    }
    if nest.is_as_written() || nest.allow_races {
        return Ok(false);
    }
    let (conflicts, mut simultaneous) = (Conflicts::of(stage, update), false);
    for carrier in conflicts.first_range..nest.roots {
        let disorders = disorders(&conflicts, nest, carrier);
        let Some(conflict) = disorders
            .first()
            .and_then(|_| conflicts.find(carrier, carrier))
        else {
            continue;
        };
        for (disorder, span) in disorders {
            simultaneous |= disorder != Disorder::Reordered;
            let reason = match if disorder == Disorder::Reordered {
                obstacle
            } else {
                at_once
            } {
                Some(obstacle) => obstacle,
                None if disorder == Disorder::Parallel && nest.atomic.is_none() => {
                    "use `rfactor`, or `atomic()`"
                }
                None => continue,
            };
            let (name, loop_name) = (plan.name(stage), &nest.names[carrier]);
            let [written, other] = conflict.map(|coords| {
                let text = |&coord| ExprText(coord, Some(&plan.pipeline)).to_string();
                format!(
                    "{name}({})",
                    coords.iter().map(text).collect::<Vec<_>>().join(", ")
                )
            });
            let change = match disorder {
                Disorder::Parallel => "run in parallel",
                Disorder::Vectorized => "be vectorised",
                Disorder::Reordered => "be reordered like this",
            };
            refuse!(
                span,
                "loop `{loop_name}` of {owner} cannot {change}: the write to `{written}` in one \
                 iteration may conflict with `{other}` in another; {reason}"
            );
        }
    }
    Ok(simultaneous)
}

/// A loop's range is computed from the loops that it mentions, so they must stay outside it.
fn check_ranges(update: &Update, nest: &Nest) -> Result<()> {
    for (inner, each) in update.loops.iter().enumerate() {
        let LoopRange::Range { start, end, .. } = each.range else {
            continue;
        };
        for (outer, other) in update.loops[..inner].iter().enumerate() {
            // Data is needed only if the ranges outside it are not empty.
            let reads_within = (start.has_reads() || end.has_reads())
                && matches!(other.range, LoopRange::Range { .. });
            if (start.uses(other.var) || end.uses(other.var) || reads_within)
                && !nest.encloses(outer, inner)
            {
                let (inner, outer) = (each.var.name(), other.var.name());
                refuse!(
                    nest.reordered_by,
                    "the range of `{inner}` depends on `{outer}`, so its loops must stay inside those of `{outer}`"
                );
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Disorder {
    Parallel,
    Vectorized,
    Reordered,
}

/// The ways in which the nest would disturb the pairs that `carrier` carries, if there are any.
fn disorders(conflicts: &Conflicts, nest: &Nest, carrier: AxisId) -> Vec<(Disorder, Span)> {
    let own = nest.leaves(carrier);
    let mut found = Vec::new();
    for each in own.iter().map(|&at| nest.loops[at]) {
        match each.kind {
            LoopKind::Serial | LoopKind::Unrolled => {}
            LoopKind::Vectorized => found.push((Disorder::Vectorized, each.span)),
            _ => found.push((Disorder::Parallel, each.span)),
        }
    }
    let overtakes = |later: AxisId| {
        !precedes(nest, carrier, Some(later)) && conflicts.find(later, carrier).is_some()
    };
    if !precedes(nest, carrier, None) || (carrier + 1..nest.roots).any(overtakes) {
        found.push((Disorder::Reordered, nest.reordered_by));
    }
    found
}

/// Whether `carrier` counts upwards, and changes more slowly than `later`, when every other
/// variable is fixed. It undoes the steps, last first, on the loops that touch the carrier.
pub fn precedes(nest: &Nest, carrier: AxisId, later: Option<AxisId>) -> bool {
    let own = nest.leaves(carrier);
    let others = later.map(|later| nest.leaves(later)).unwrap_or_default();
    if others
        .iter()
        .any(|at| !own.contains(at) && Some(at) < own.last())
    {
        return false;
    }
    let mut order: Vec<AxisId> = own.iter().map(|&at| nest.loops[at].axis).collect();
    for step in nest.steps.iter().rev() {
        let place = |axis| order.iter().position(|&each| each == axis);
        match *step {
            Step::Split(Split {
                old, outer, inner, ..
            }) => match (place(outer), place(inner)) {
                (Some(outer), Some(inner)) if inner == outer + 1 => {
                    order.splice(outer..=inner, [old]);
                }
                // The other half belongs to variables that are fixed or come later.
                (Some(at), None) | (None, Some(at)) => order[at] = old,
                (None, None) => {}
                _ => return false,
            },
            Step::Fuse {
                inner,
                outer,
                fused,
            } => {
                let Some(at) = place(fused) else { continue };
                let relevant = |axis: &AxisId| {
                    let made_of = |root| made_of(nest, *axis, root);
                    made_of(carrier) || later.is_some_and(made_of)
                };
                order.splice(at..=at, [outer, inner].into_iter().filter(relevant));
            }
        }
    }
    order.first() == Some(&carrier)
}

/// Whether `root` went into `axis`.
pub fn made_of(nest: &Nest, axis: AxisId, root: AxisId) -> bool {
    axis == root
        || nest.steps.iter().any(|step| match *step {
            Step::Split(split) => {
                [split.outer, split.inner].contains(&axis) && made_of(nest, split.old, root)
            }
            Step::Fuse {
                inner,
                outer,
                fused,
            } => fused == axis && (made_of(nest, inner, root) || made_of(nest, outer, root)),
        })
}

/// An access to the stage, and a condition that holds when it matters.
#[derive(PartialEq)]
struct Access<'a> {
    coords: &'a [Expr],
    condition: Expr,
}

struct Conflicts<'a> {
    update: &'a Update,
    /// The first of the update's loops that is not over `domain()`. Those before it carry nothing.
    first_range: usize,
    /// The writes come first.
    accesses: Vec<Access<'a>>,
}

impl<'a> Conflicts<'a> {
    fn of(stage: StageId, update: &'a Update) -> Self {
        let write = |each: &'a halide_ir::Assignment| Access {
            coords: &each.site,
            condition: each.condition,
        };
        let mut accesses: Vec<_> = update.assignments.iter().map(write).collect();
        let mut seen = Set::default();
        for expr in update.exprs() {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Read(read) = node.kind()
                    && read.source == Source::Stage(stage)
                {
                    let access = Access {
                        coords: &read.coords,
                        condition: read.guard,
                    };
                    if !accesses.contains(&access) {
                        accesses.push(access);
                    }
                }
                node.has_reads()
            });
        }
        let is_domain = |each: &&halide_ir::UpdateLoop| matches!(each.range, LoopRange::Domain(_));
        Conflicts {
            update,
            first_range: update.loops.iter().filter(is_domain).count(),
            accesses,
        }
    }

    /// A write and an access that may meet in two iterations that differ in loop `differing` and
    /// agree in the loops before `first_free`.
    fn find(&self, differing: usize, first_free: usize) -> Option<[&'a [Expr]; 2]> {
        let loops = &self.update.loops;
        let distance = Var::index("distance");
        let mut renamed: Vec<_> = loops[first_free..]
            .iter()
            .map(|each| (each.var, Var::index(each.var.name()).expr()))
            .collect();
        let own = loops[differing].var;
        for moved in [own.expr() + distance, own.expr() - distance] {
            renamed[differing - first_free].1 = moved;
            let mut other = Rewriter::substituting(&renamed);
            let mut facts = Facts::default();
            facts.range(distance, Expr::index(1), Expr::index(FARTHEST));
            for (at, each) in loops.iter().enumerate() {
                let LoopRange::Range { start, end, .. } = each.range else {
                    continue;
                };
                if start.has_reads() || end.has_reads() {
                    continue;
                }
                facts.range(each.var, start, end - 1);
                let (var, start, end) = (
                    other.apply(each.var.expr()),
                    other.apply(start),
                    other.apply(end),
                );
                match var.as_var() {
                    Some(var) if at >= first_free => facts.range(var, start, end - 1),
                    _ => facts.assume(start.le(var) & var.lt(end)),
                }
            }
            let shared: Vec<_> = loops[..first_free].iter().map(|each| each.var).collect();
            for write in &self.accesses[..self.update.assignments.len()] {
                for access in &self.accesses {
                    let mark = facts.mark();
                    let conditions = write.condition.and(other.apply(access.condition));
                    let known = conditions
                        .conjuncts()
                        .into_iter()
                        .filter(|test| is_pure(*test));
                    known.for_each(|test| facts.assume(test));
                    let apart = write.coords.iter().zip(access.coords).any(|(&a, &b)| {
                        is_pure(a)
                            && is_pure(b)
                            && never_zero(a - other.apply(b), &shared, &mut facts)
                    });
                    facts.rewind(mark);
                    if !apart {
                        return Some([write.coords, access.coords]);
                    }
                }
            }
        }
        None
    }
}

/// Whether an expression means the same whenever its variables do.
fn is_pure(expr: Expr) -> bool {
    !expr.has_reads() && !expr.has_folds()
}

/// Whether a difference of coordinates is proved not to be 0.
///
/// It is tried as it is, and then for each residue of a variable that both iterations share. That
/// separates the two halves of a double buffer: `t % 2` and `(t + 1) % 2` differ for an even `t`, and
/// for an odd one.
fn never_zero(difference: Expr, shared: &[Var], facts: &mut Facts) -> bool {
    let difference = facts.simplify(difference);
    let mut holds = |difference: Expr| {
        let difference = facts.simplify(difference);
        facts.congruence(difference).remainder != 0
            || facts.proves(difference.lt(0))
            || facts.proves(difference.gt(0))
    };
    holds(difference)
        || shared
            .iter()
            .filter(|&&var| difference.uses(var))
            .any(|&var| {
                let quotient = Var::index("quotient").expr();
                (2..=LARGEST_MODULUS).any(|n| {
                    (0..n).all(|residue| holds(difference.substitute(var, quotient * n + residue)))
                })
            })
}
