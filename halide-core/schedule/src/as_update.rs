//! `as_update`: a reduction in an expression becomes a stage with an update, whose loops a schedule
//! can name.
//!
//! ```text
//! f(x) = (0..n).map(|k| g(x + k)).sum() * 2
//! ```
//!
//! becomes:
//!
//! ```text
//! f.reduction(x) = 0
//! for x in domain, for r in 0..n: f.reduction(x) += g(x + r)
//! f(x) = f.reduction(x) * 2
//! ```
//!
//! The new stage has a dimension for each loop variable that the fold uses. A sum of sums becomes one
//! update with a loop for each, where regrouping them is allowed.

use super::apply::describe;
use super::{Graph, Plan, sources_read};
use halide_ir::{
    Assignment, BinOp, Expr, Fold, Kind, LoopRange, Name, Pipeline, Rewriter, Set, Source, Stage,
    StageId, Update, UpdateLoop, Var,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use std::collections::VecDeque;

pub fn as_update(
    plan: &mut Plan,
    (stage, definition): (StageId, usize),
    reduction: i64,
    var: &Name,
    span: Span,
) -> Result<StageId> {
    let (owner, own) = (
        describe(plan, stage, definition),
        plan.pipeline.stage(stage),
    );
    let folds = reductions(own, definition);
    let Some(&fold) = usize::try_from(reduction).ok().and_then(|at| folds.get(at)) else {
        refuse!(
            span,
            "{owner} has no reduction {reduction}: it has {}, numbered from 0",
            folds.len()
        );
    };
    if let Some(reason) = obstacle(&plan.pipeline, stage, fold) {
        refuse!(span, "this reduction must stay in {owner}: {reason}");
    }
    let parts = parts(fold);
    let mut free: Vec<Var> = own
        .loops(definition)
        .iter()
        .rev()
        .map(|&(var, _)| var)
        .collect();
    free.retain(|&each| parts.iter().any(|part| part.uses(each)));
    if free.iter().any(|each| each.name() == var.text) {
        refuse!(
            var.span,
            "there is already a loop named `{}`; choose another name",
            var.text
        );
    }

    let made = StageId(plan.stages.len());
    let name = format!("{}.reduction", own.name);
    let new = stage_of(fold, made, name, &free, var, plan.pipeline.fast_math);
    plan.add_stage(new);
    let mut replacement = Rewriter::new(Expr::has_folds, |node| match node.kind() {
        Kind::Fold(other, component) if other == fold => {
            let site = free.iter().map(|each| each.expr()).collect();
            Expr::read(Source::Stage(made), *component, site, node.scalar())
        }
        _ => node,
    });
    let own = &mut plan.pipeline.stages[stage.0];
    let values: Vec<&mut Expr> = match definition.checked_sub(1) {
        None => own.values.iter_mut().collect(),
        Some(index) => {
            let assignments = own.updates[index].assignments.iter_mut();
            assignments.flat_map(|each| &mut each.values).collect()
        }
    };
    for value in values {
        *value = replacement.apply(*value);
    }
    Ok(made)
}

/// The folds in a definition's values that are inside no other, from left to right. Then come those
/// that run once before the loops that use them.
pub fn reductions(stage: &Stage, definition: usize) -> Vec<&'static Fold> {
    let values = match definition.checked_sub(1) {
        None => stage.values.clone(),
        Some(index) => {
            let assignments = stage.updates[index].assignments.iter();
            assignments.flat_map(|each| each.values.clone()).collect()
        }
    };
    let (mut folds, mut seen) = (Vec::new(), Set::default());
    let mut values = VecDeque::from(values);
    while let Some(value) = values.pop_front() {
        value.walk_unseen(&mut seen, &mut |node| {
            let Kind::Fold(fold, _) = node.kind() else {
                return node.has_folds();
            };
            if !folds.contains(&fold) {
                folds.push(fold);
                values.extend(fold.invariants());
            }
            false
        });
    }
    folds
}

/// Why a fold cannot leave its stage. Less is known of a stage's values than of a fold's, so one
/// that steers an access could make it need more of an input.
pub fn obstacle(pipeline: &Pipeline, stage: StageId, fold: &Fold) -> Option<&'static str> {
    let read = sources_read(&parts(fold));
    if read.contains(&Source::Stage(stage)) {
        return Some("it reads the stage that is being updated");
    }
    if fold.accumulators.iter().any(|var| var.ty().is_vector()) {
        return Some("it changes a local array");
    }
    if read.iter().any(|it| matches!(it, Source::Local(_))) {
        return Some("it uses a variable that the update carries");
    }
    if fold.is_endless() {
        return Some("it has no range");
    }
    if [fold.start, fold.end]
        .iter()
        .any(|end| end.has_reads() || end.has_folds())
    {
        return Some("its range depends on data");
    }
    let (graph, mut later) = (Graph::of(pipeline), Set::default());
    for &other in &graph.order {
        let reads_later = graph.producers[other.0].iter().any(|it| later.contains(it));
        if other != stage && !reads_later {
            continue;
        }
        later.insert(other);
        let mut is_result = |node: Expr| match node.kind() {
            Kind::Read(read) => matches!(read.source, Source::Stage(id) if later.contains(&id)),
            Kind::Fold(own, _) => own == fold,
            // It may be the accumulator of a fold that has the result.
            Kind::Var(var) => {
                var.ty().scalar != halide_ir::Scalar::Index && !is_argument(pipeline, *var)
            }
            _ => false,
        };
        let indices = indices(pipeline.stage(other));
        if indices.iter().any(|index| index.contains(&mut is_result)) {
            return Some("an index or a range depends on its result");
        }
    }
    None
}

fn is_argument(pipeline: &Pipeline, var: Var) -> bool {
    pipeline.scalars.iter().any(|it| it.vars.contains(&var))
        || pipeline.clearance.is_some_and(|it| it.var == var)
}

fn parts(fold: &Fold) -> Vec<Expr> {
    [&[fold.start, fold.end], &fold.initial[..], &fold.next].concat()
}

/// Every coordinate and end of a range in a stage.
fn indices(stage: &Stage) -> Vec<Expr> {
    let (mut found, mut seen) = (Vec::new(), Set::default());
    for update in &stage.updates {
        found.extend(update.assignments.iter().flat_map(|each| &each.site));
        for each in &update.loops {
            if let LoopRange::Range { start, end, .. } = each.range {
                found.extend([start, end]);
            }
        }
    }
    for expr in stage.exprs() {
        expr.walk_unseen(&mut seen, &mut |node| {
            match node.kind() {
                Kind::Read(read) => found.extend(&read.coords),
                Kind::Fold(fold, _) => found.extend([fold.start, fold.end]),
                _ => {}
            }
            true
        });
    }
    found
}

/// The stage that runs `fold` at each value of the variables in `free`.
fn stage_of(
    fold: &Fold,
    id: StageId,
    name: String,
    free: &[Var],
    var: &Name,
    may_round: bool,
) -> Stage {
    let renamed = || -> Vec<(Var, Expr)> {
        let fresh = |old: &Var| (*old, Var::index(old.name()).expr());
        free.iter().map(fresh).collect()
    };
    let (pure, mut changes) = (renamed(), renamed());
    let vars_of = |pairs: &[(Var, Expr)]| -> Vec<Var> {
        pairs.iter().filter_map(|(_, new)| new.as_var()).collect()
    };
    let site: Vec<Expr> = changes.iter().map(|&(_, new)| new).collect();
    let domains = vars_of(&changes).into_iter().enumerate().rev();
    let domains = domains.map(|(dim, var)| UpdateLoop {
        var,
        range: LoopRange::Domain(dim),
    });
    let mut loops: Vec<_> = domains.collect();
    for (component, &total) in fold.accumulators.iter().enumerate() {
        let old = Expr::read(
            Source::Stage(id),
            component,
            site.clone(),
            total.ty().scalar,
        );
        changes.push((total, old));
    }

    let (mut next, mut current) = (fold.next.clone(), Some(fold));
    while let Some(this_fold) = current {
        let counter = Var::index(&match loops.len() - free.len() {
            0 => var.text.clone(),
            depth => format!("{}_{depth}", var.text),
        });
        let [start, end] = [this_fold.start, this_fold.end].map(|end| end.substitute_all(&changes));
        loops.push(UpdateLoop {
            var: counter,
            range: LoopRange::Range {
                start,
                end,
                reversed: this_fold.reversed,
            },
        });
        changes.push((this_fold.var, counter.expr()));
        current = inner_sum(&fold.accumulators, &next, may_round).map(|(inner, term)| {
            next = vec![fold.accumulators[0].expr() + term];
            inner
        });
    }
    let all = |exprs: &[Expr], changes: &[(Var, Expr)]| -> Vec<Expr> {
        let mut rewriter = Rewriter::substituting(changes);
        exprs.iter().map(|&expr| rewriter.apply(expr)).collect()
    };
    let assignments = vec![Assignment {
        span: var.span,
        condition: Expr::bool(true),
        site,
        values: all(&next, &changes),
    }];
    Stage {
        name,
        span: var.span,
        vars: vars_of(&pure),
        values: all(&fold.initial, &pure),
        updates: vec![Update {
            span: var.span,
            loops,
            assignments,
            ..Update::default()
        }],
    }
}

/// If a sum's terms are sums that may be regrouped with it: the inner sum, and its term.
fn inner_sum(totals: &[Var], next: &[Expr], may_round: bool) -> Option<(&'static Fold, Expr)> {
    let term = |totals: &[Var], next: &[Expr]| match (totals, next[0].kind()) {
        (&[total], &Kind::Binary(BinOp::Add, a, b)) if a == total.expr() && !b.uses(total) => {
            Some(b)
        }
        _ => None,
    };
    let Kind::Fold(inner, _) = term(totals, next)?.kind() else {
        return None;
    };
    let zero = inner.initial[0];
    let regroups = zero.as_int() == Some(0) && zero.scalar().is_integer()
        || zero.as_float() == Some(0.0) && may_round;
    let is_plain = |end: Expr| !end.has_reads() && !end.has_folds();
    let term = term(&inner.accumulators, &inner.next)?;
    (regroups && is_plain(inner.start) && is_plain(inner.end)).then_some((inner, term))
}
