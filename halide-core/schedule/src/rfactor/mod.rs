//! `rfactor`: one partial result for each value of a loop, and an update that merges them.
//!
//! A sum cannot run in parallel as it stands, since every step writes the same point. With `r` split
//! into `ro` and `ri`, factoring `ro` as `u` gives each of its values a point of its own:
//!
//! ```text
//! before:   for ro, ri: f() += g(8 * ro + ri)
//!
//! after:    f.partial(u) = 0                                      the operator's identity
//!           for u in domain, ri: f.partial(u) += g(8 * u + ri)    parallel in u, if wanted
//!           for ro: f() += f.partial(ro)                          the merge
//! ```
//!
//! The splits and fusions of the ranges are written into the new update's expressions, as here, so
//! that each loop is a range in its own right. Those of the `domain()` loops stay in both nests.

mod pieces;

use super::apply::describe;
use super::dependence::{made_of, precedes};
use super::failures::may_fail_where_only_written;
use super::{AxisId, Factor, Nest, NestLoop, Plan, Reduction, Split, Step, sources_read};
use halide_ir::{
    Assignment, Expr, Kind, LoopKind, LoopRange, Name, Read, Rewriter, Source, Stage, StageId,
    Update, UpdateLoop, Var,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use pieces::Pieces;

/// Factors the loop `var` of an update, and returns the stage of partial results, whose last
/// dimension is `new`.
pub fn rfactor(
    plan: &mut Plan,
    stage: StageId,
    definition: usize,
    var: &Name,
    new: &Name,
    span: Span,
) -> Result<StageId> {
    let owner = describe(plan, stage, definition);
    if definition == 0 {
        refuse!(
            span,
            "`rfactor` needs an update, as in `{}.update(0).rfactor(…)`",
            plan.name(stage)
        );
    }
    let original = plan.pipeline.stage(stage).clone();
    let update = &original.updates[definition - 1];
    let nest = plan.of(stage).nests[definition].clone();
    let at = nest.position(var, &owner)?;
    nest.check_unused(new, &[at])?;
    if plan.of(stage).dim_names.contains(&new.text) {
        refuse!(
            new.span,
            "`{}` already has a dimension `{}`; choose another name",
            original.name,
            new.text
        );
    }
    let domains = update
        .loops
        .iter()
        .filter(|each| matches!(each.range, LoopRange::Domain(_)))
        .count();
    let factored = nest.loops[at].axis;
    let reduction = check(plan, stage, definition, &nest, factored, domains).or_else(|reason| {
        refuse!(
            span,
            "{owner} cannot be factored over `{}`: {reason}",
            var.text
        )
    })?;

    let pieces = Pieces::of(update, &nest, domains, factored, plan.threads);
    let position = pieces
        .order
        .iter()
        .position(|&axis| axis == factored)
        .expect("a range's loop");
    if !reduction.commutes() && (position > 0 || !precedes(&nest, domains, None)) {
        refuse!(
            span,
            "{owner} breaks ties by order, so only its outermost range can be factored"
        );
    }

    // The new stage has the old one's dimensions, and one more for the factored loop.
    let partial_id = StageId(plan.stages.len());
    let strip = pieces.vars[factored];
    let reads = |source: StageId, site: &[Expr]| -> Vec<Expr> {
        let read = |(index, value): (usize, &Expr)| {
            Expr::read(Source::Stage(source), index, site.to_vec(), value.scalar())
        };
        original.values.iter().enumerate().map(read).collect()
    };
    let range = |axis: AxisId| pieces.ranges[axis];

    let mut substitution = Rewriter::substituting(&pieces.roots);
    let mut rewrite = |exprs: &[Expr]| {
        exprs
            .iter()
            .map(|&expr| substitution.apply(expr))
            .collect::<Vec<_>>()
    };
    let site = [rewrite(&update.assignments[0].site), vec![strip.expr()]].concat();
    let values = reduction.combine(&reads(partial_id, &site), &rewrite(&reduction.operands));
    let condition = pieces.in_range.and(rewrite(&[reduction.condition])[0]);
    let rest: Vec<_> = pieces
        .order
        .iter()
        .copied()
        .filter(|&axis| axis != factored)
        .collect();
    let loops = [UpdateLoop {
        var: strip,
        range: LoopRange::Domain(original.vars.len()),
    }]
    .into_iter()
    .chain(update.loops[..domains].iter().copied())
    .chain(rest.iter().map(|&axis| UpdateLoop {
        var: pieces.vars[axis],
        range: range(axis),
    }));
    let accumulate = Update {
        loops: loops.collect(),
        assignments: vec![Assignment {
            span,
            condition,
            site,
            values,
        }],
        ..update.clone()
    };
    let names = plan.of(stage).dim_names.iter().chain([&new.text]);
    let vars = names.map(|name| Var::index(name)).collect();
    let name = format!("{}.partial", original.name);
    plan.add_stage(Stage {
        name,
        span,
        vars,
        values: reduction.identity(),
        updates: vec![accumulate],
    });
    // Its update keeps the schedule of the old one's loops.
    let roots: Vec<_> = [factored]
        .into_iter()
        .chain(0..domains)
        .chain(rest)
        .collect();
    let mut partial_nest = nest.rerooted(&roots, domains, |_| true);
    partial_nest.names[0] = new.text.clone();
    plan.stages[partial_id.0].nests[1] = partial_nest;

    // The merge visits every point that is needed, since the others hold the identity.
    let mut merge_nest = nest.clone();
    let (mut loops, mut roots) = (Vec::new(), Vec::new());
    for dim in (0..original.vars.len()).rev() {
        let own = update
            .loops
            .iter()
            .position(|each| matches!(each.range, LoopRange::Domain(d) if d == dim));
        let name = &plan.of(stage).dim_names[dim];
        let var = own.map_or_else(|| Var::index(name), |at| update.loops[at].var);
        loops.push(UpdateLoop {
            var,
            range: LoopRange::Domain(dim),
        });
        roots.push(own.unwrap_or_else(|| merge_nest.add_axis(name)));
    }
    let site: Vec<_> = loops.iter().rev().map(|each| each.var.expr()).collect();
    let merged = Var::index(&var.text);
    // The guard keeps a call that skips this update from computing the partial results.
    let guarded = |partial: Expr| match partial.kind() {
        Kind::Read(read) => {
            let guard = nest.only_if;
            Expr::new(
                Kind::Read(Read {
                    guard,
                    ..read.clone()
                }),
                partial.ty(),
            )
        }
        _ => partial,
    };
    let partials = reads(partial_id, &[&site[..], &[merged.expr()]].concat());
    let partials = Vec::from_iter(partials.into_iter().map(guarded));
    let values = reduction.combine(&reads(stage, &site), &partials);
    loops.push(UpdateLoop {
        var: merged,
        range: range(factored),
    });
    let assignments = vec![Assignment {
        span,
        condition: nest.only_if,
        site,
        values,
    }];
    plan.pipeline.stages[stage.0].updates[definition - 1] = Update {
        loops,
        assignments,
        ..update.clone()
    };

    let serial = NestLoop {
        kind: LoopKind::Serial,
        named: true,
        ..nest.loops[at]
    };
    merge_nest.loops[at] = serial;
    merge_nest.loops.extend(
        roots
            .iter()
            .filter(|&&axis| axis >= domains)
            .map(|&axis| NestLoop { axis, ..serial }),
    );
    roots.push(factored);
    let kept = |axis| roots.contains(&axis) || (0..domains).any(|root| made_of(&nest, axis, root));
    let mut merge_nest = merge_nest.rerooted(&roots, domains, kept);
    merge_nest.prefetches.clear();
    merge_nest.atomic = None;
    plan.stages[stage.0].nests[definition] = merge_nest;
    Ok(partial_id)
}

/// The update's reduction, or why it cannot be factored.
fn check(
    plan: &Plan,
    stage: StageId,
    definition: usize,
    nest: &Nest,
    factored: AxisId,
    domains: usize,
) -> Result<Reduction, &'static str> {
    let update = &plan.pipeline.stage(stage).updates[definition - 1];
    let of_domain = |axis| (0..domains).any(|root| made_of(nest, axis, root));
    if of_domain(factored) {
        return Err("it is a `domain()` loop, whose iterations are independent already");
    }
    let of_range = |axis| (domains..nest.roots).any(|root| made_of(nest, axis, root));
    if nest
        .loops
        .iter()
        .any(|each| of_domain(each.axis) && of_range(each.axis))
    {
        return Err("a range is fused with a `domain()` loop; fuse them afterwards");
    }
    let is_whole = |step: &Step| matches!(*step, Step::Split(Split { old, factor: Factor::Whole, .. }) if of_range(old));
    if !nest.specializations.is_empty() || nest.with.is_some() || nest.steps.iter().any(is_whole) {
        return Err(
            "call `rfactor` before `specialize`, `compute_with`, `vectorize_all` and `unroll_all`",
        );
    }
    // The pieces of such a range would together reach further than the range itself does.
    let arguments = plan.pipeline.argument_vars();
    let varies =
        |end: Expr| end.has_reads() || end.vars().iter().any(|var| !arguments.contains(var));
    let is_cut = |root: AxisId| root == factored || nest.loops.iter().all(|each| each.axis != root);
    let cut_ranges = update
        .loops
        .iter()
        .enumerate()
        .filter(|&(root, _)| is_cut(root));
    let has_varying_end = |each: &UpdateLoop| match each.range {
        LoopRange::Range { start, end, .. } => varies(start) || varies(end),
        LoopRange::Domain(_) => false,
    };
    if cut_ranges
        .into_iter()
        .any(|(_, each)| has_varying_end(each))
    {
        return Err(
            "a range that depends on data or on another loop cannot be factored, or be split or fused before `rfactor`",
        );
    }
    let ends = update.loops.iter().flat_map(|each| match each.range {
        LoopRange::Range { start, end, .. } => vec![start, end],
        LoopRange::Domain(_) => Vec::new(),
    });
    let reads_itself = sources_read(&ends.collect::<Vec<_>>()).contains(&Source::Stage(stage));
    let Some(reduction) = Reduction::of(stage, update).filter(|_| !reads_itself) else {
        return Err("it is not a reduction such as `+=`, `min`, `max` or an argmax");
    };
    if may_fail_where_only_written(&plan.pipeline, stage, definition) {
        return Err(
            "its stage's earlier values can fail, and it would no longer compute all that it writes to",
        );
    }
    if reduction.rounds() && !update.reassociate && !plan.pipeline.fast_math {
        return Err(
            "reordering a float reduction needs `#[reassociate]` on the update, or `fast_math`",
        );
    }
    Ok(reduction)
}

impl Nest {
    /// The same loops over new roots. Only the steps on the first `domains` old roots remain.
    fn rerooted(&self, roots: &[AxisId], domains: usize, keep: impl Fn(AxisId) -> bool) -> Nest {
        let of_domain = |axis: AxisId| (0..domains).any(|root| made_of(self, axis, root));
        let derived = (self.roots..self.names.len()).filter(|&axis| of_domain(axis));
        let axes: Vec<_> = roots.iter().copied().chain(derived).collect();
        let renumber = |axis| {
            axes.iter()
                .position(|&each| each == axis)
                .expect("a kept axis")
        };
        let mut nest = self.clone();
        nest.close_splits();
        nest.roots = roots.len();
        nest.names = axes.iter().map(|&axis| self.names[axis].clone()).collect();
        nest.loops.retain(|each| keep(each.axis));
        nest.loops
            .iter_mut()
            .for_each(|each| each.axis = renumber(each.axis));
        nest.steps.retain_mut(|step| {
            let axes = match step {
                Step::Split(Split {
                    old, outer, inner, ..
                }) => [old, outer, inner],
                Step::Fuse {
                    inner,
                    outer,
                    fused,
                } => [inner, outer, fused],
            };
            let kept = of_domain(*axes[0]);
            if kept {
                axes.into_iter().for_each(|axis| *axis = renumber(*axis));
            }
            kept
        });
        nest
    }
}
