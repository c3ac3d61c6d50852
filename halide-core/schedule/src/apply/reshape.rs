//! The directives about one definition's loops.

use super::{Scheduler, check_count, describe};
use crate::nest::{Factor, Nest, Prefetch, With};
use halide_ir::{Action, Directive, LoopKind, Name};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use std::slice::from_ref;

impl Scheduler<'_> {
    /// Applies a directive about one definition's loops, or says that it is not one.
    pub(super) fn reshape(&self, nest: &mut Nest, directive: &Directive) -> Result<bool> {
        let span = directive.span;
        let (stage, definition) = self.definition(directive.subject)?;
        let owner = &describe(self.plan, stage, definition);
        if !matches!(directive.action, Action::Tail(_)) {
            nest.close_splits();
        }
        let split = |nest: &mut Nest, var, outer: &Name, inner: &Name, factor| {
            let at = nest.position(var, owner)?;
            nest.check_unused(outer, &[at])?;
            nest.check_unused(inner, &[at])?;
            if outer.text == inner.text {
                refuse!(inner.span, "the outer and inner loops need different names");
            }
            nest.split(at, [&outer.text, &inner.text], factor, span)
        };
        let reorder = |nest: &mut Nest, names: &[&Name]| {
            let mut positions = Vec::new();
            for name in names {
                let at = nest.position(name, owner)?;
                if positions.contains(&at) {
                    refuse!(name.span, "`{}` is listed twice", name.text);
                }
                positions.push(at);
            }
            nest.reorder(&positions, span);
            Result::<()>::Ok(())
        };
        let expand = |nest: &mut Nest, var, kind, factor| {
            nest.expand(nest.position(var, owner)?, kind, factor, span)
        };
        let spread = |nest: &mut Nest, vars: &[Name], kind| {
            (vars.iter())
                .try_for_each(|var| nest.parallelize(nest.position(var, owner)?, kind, span))
        };
        let (blocks, threads) = (LoopKind::GpuBlock(0), LoopKind::GpuThread(0));
        match &directive.action {
            Action::Split {
                var,
                outer,
                inner,
                factor,
            } => split(nest, var, outer, inner, Factor::Constant(*factor))?,
            Action::SplitPerThread {
                var,
                outer,
                inner,
                pieces,
            } => {
                split(nest, var, outer, inner, Factor::PerThread(*pieces))?;
            }
            Action::Tile {
                vars,
                outers,
                inners,
                factors,
            }
            | Action::GpuTile {
                vars,
                outers,
                inners,
                factors,
            } => {
                for (index, var) in vars.iter().enumerate() {
                    split(
                        nest,
                        var,
                        &outers[index],
                        &inners[index],
                        Factor::Constant(factors[index]),
                    )?;
                }
                reorder(nest, &inners.iter().chain(outers).collect::<Vec<_>>())?;
                if matches!(directive.action, Action::GpuTile { .. }) {
                    spread(nest, outers, blocks)?;
                    spread(nest, inners, threads)?;
                }
            }
            Action::SplitAtRunTime {
                vars,
                outers,
                inners,
                factors,
            } => {
                for (index, var) in vars.iter().enumerate() {
                    let size = factors[index];
                    let factor = size
                        .as_i64()
                        .map_or(Factor::AtRunTime(size), Factor::Constant);
                    split(nest, var, &outers[index], &inners[index], factor)?;
                }
                if vars.len() > 1 {
                    reorder(nest, &inners.iter().chain(outers).collect::<Vec<_>>())?;
                }
            }
            Action::Fuse {
                inner,
                outer,
                fused,
            } => {
                let (inner, outer) = (nest.position(inner, owner)?, nest.position(outer, owner)?);
                nest.check_unused(fused, &[inner, outer])?;
                nest.fuse(inner, outer, &fused.text, span)?;
            }
            Action::Reorder(names) => reorder(nest, &names.iter().collect::<Vec<_>>())?,
            Action::Rename { var, new } => {
                let at = nest.position(var, owner)?;
                nest.check_unused(new, &[at])?;
                nest.names[nest.loops[at].axis] = new.text.clone();
            }
            Action::Parallel(var) => spread(nest, from_ref(var), LoopKind::Parallel)?,
            Action::Vectorize(var, n) => {
                expand(nest, var, LoopKind::Vectorized, Factor::Constant(*n))?
            }
            Action::Unroll(var, n) => expand(nest, var, LoopKind::Unrolled, Factor::Constant(*n))?,
            Action::VectorizeAll(var) => expand(nest, var, LoopKind::Vectorized, Factor::Whole)?,
            Action::UnrollAll(var) => expand(nest, var, LoopKind::Unrolled, Factor::Whole)?,
            Action::Partition(var, allowed) => {
                let at = nest.position(var, owner)?;
                nest.loops[at].partition = *allowed;
            }
            Action::Tail(tail) => nest.set_tail(*tail, span)?,
            Action::Atomic | Action::AllowRaces if definition == 0 => refuse!(
                span,
                "the pure definition of {owner} never conflicts with itself; \
                 name an update, as in `.update(0)`"
            ),
            Action::Atomic => nest.atomic = Some(span),
            Action::AllowRaces => nest.allow_races = true,
            Action::Prefetch { source, var, ahead } => {
                check_count(*ahead, span)?;
                let source = self.source(*source);
                nest.prefetches.push(Prefetch {
                    source,
                    at: var.clone(),
                    ahead: *ahead,
                    span,
                });
            }
            Action::ComputeWith(other, through) => {
                let (stage, definition) = self.definition(*other)?;
                nest.with = Some(With {
                    stage,
                    definition,
                    through: through.clone(),
                    span,
                });
            }
            Action::Specialize {
                condition,
                directives,
            } => {
                let mut special = nest.clone();
                special.specializations.clear();
                for inner in directives {
                    let same = self.definition(inner.subject)? == (stage, definition);
                    if !same || !self.reshape(&mut special, inner)? {
                        refuse!(
                            inner.span,
                            "only the loops of {owner} can differ in a specialisation; \
                             move this directive out of it"
                        );
                    }
                }
                nest.specializations.push((*condition, special));
            }
            Action::GpuBlocks(vars) => spread(nest, vars, blocks)?,
            Action::GpuThreads(vars) => spread(nest, vars, threads)?,
            Action::GpuLanes(var) => spread(nest, from_ref(var), LoopKind::GpuLane)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
