//! The innermost statement of a definition.

use super::frame::Frame;
use super::{Builder, control, failures};
use crate::flatten::{evaluate_now, loads_from};
use crate::optimize::overwritten;
use halide_analysis::simplify::simplify;
use halide_ir::{
    Block, BuiltNest, Expr, Kind, LoopKind, Read, Rewriter, Source, StageId, Stmt, StoreMode,
    Update,
};
use halide_manifest::diagnostic::{Diagnostic, Result};
use halide_schedule::{Combiner, Nest, Reduction, describe};

impl<'a> Builder<'a> {
    pub(super) fn statement(&mut self, frame: &Frame<'a>) -> Result<Block> {
        let (stage, own) = (frame.stage, self.plan.pipeline.stage(frame.stage));
        let roots = frame.roots.iter().enumerate();
        self.origins.nests.push(BuiltNest {
            stage,
            definition: frame.definition,
            loops: frame.vars.clone(),
            values: (roots.map(|(axis, root)| (root.var, frame.coordinate(axis)))).collect(),
        });
        let Some(update) = frame
            .definition
            .checked_sub(1)
            .map(|index| &own.updates[index])
        else {
            let site: Vec<_> = own.vars.iter().map(|var| var.expr()).collect();
            let mode = if self.plan.of(stage).streams.is_some() {
                StoreMode::Stream
            } else {
                StoreMode::Plain
            };
            let (is_seen, is_own) = (self.is_seen(frame), frame.owns_point());
            if self.in_kernel() && !is_own.is_true() {
                return self.assign_if_own(frame, is_seen.and(is_own), &site, &own.values);
            }
            let condition = is_seen.and(is_own);
            return self.assign(frame, condition, &site, &own.values, mode);
        };
        let ([assignment], []) = (&update.assignments[..], &update.locals[..]) else {
            return self.assign_all(frame, update);
        };
        let reduction = frame
            .nest
            .combines
            .then(|| Reduction::of(stage, update))
            .flatten();
        let Some(Reduction {
            combiner: Combiner::Operators(ops),
            operands,
            ..
        }) = reduction
        else {
            return self.assign(
                frame,
                assignment.condition,
                &assignment.site,
                &assignment.values,
                StoreMode::Plain,
            );
        };
        let is_shared = frame.nest.atomic.is_some() && frame.nest.has_loop(LoopKind::is_parallel);
        let mode = if is_shared {
            StoreMode::Atomic(ops[0])
        } else {
            StoreMode::Combine(ops[0])
        };
        self.assign(
            frame,
            assignment.condition,
            &assignment.site,
            &operands,
            mode,
        )
    }

    /// Where the pure definition's value may be read before an update overwrites it. Conditions
    /// that would differ between lanes are not worth their masks.
    fn is_seen(&self, frame: &Frame) -> Expr {
        let nest = frame.nest;
        let in_lanes = |axis| {
            nest.leaves(axis)
                .iter()
                .any(|&at| nest.loops[at].kind == LoopKind::Vectorized)
        };
        let is_uniform = |dead: &Expr| {
            !frame
                .roots
                .iter()
                .enumerate()
                .any(|(axis, root)| in_lanes(axis) && dead.uses(root.var))
        };
        let own = self.plan.pipeline.stage(frame.stage);
        if own.values[0].has_reports() {
            return Expr::bool(true);
        }
        let dead = overwritten(frame.stage, own);
        simplify(
            !dead
                .into_iter()
                .filter(is_uniform)
                .fold(Expr::bool(false), Expr::or),
        )
    }

    /// The definition's expressions in terms of the loops, with inlined stages substituted.
    fn in_loops(&mut self, frame: &Frame, exprs: &[Expr]) -> Result<Vec<Expr>> {
        let values: Vec<_> = frame
            .roots
            .iter()
            .enumerate()
            .map(|(axis, root)| (root.var, simplify(frame.coordinate(axis))))
            .collect();
        self.inliner.expand(exprs, &values, frame.stage)
    }

    fn assign(
        &mut self,
        frame: &Frame<'a>,
        condition: Expr,
        site: &[Expr],
        values: &[Expr],
        mode: StoreMode,
    ) -> Result<Block> {
        let exprs = self.in_loops(frame, &[&[condition], site, values].concat())?;
        self.evaluate(frame, &exprs[..1], &mut |builder, condition| {
            let provide = builder.evaluate(frame, &exprs[1..], &mut |builder, exprs| {
                let (coords, values) = exprs.split_at(site.len());
                Ok(builder.provide(frame, site, coords, values, mode))
            })?;
            Ok(Stmt::when(condition[0], provide))
        })
    }

    /// Computes a point whether or not it is this thread's to write, so that its loads are neither
    /// masked nor kept from those of its neighbours by a branch.
    fn assign_if_own(
        &mut self,
        frame: &Frame<'a>,
        condition: Expr,
        site: &[Expr],
        values: &[Expr],
    ) -> Result<Block> {
        let exprs = self.in_loops(frame, &[&[condition], site, values].concat())?;
        if exprs
            .iter()
            .any(|expr| expr.has_loop_that_stops() || expr.has_reports())
        {
            // It must neither hang nor fail at a point that is nobody's.
            return self.assign(frame, condition, site, values, StoreMode::Plain);
        }
        self.evaluate(frame, &exprs, &mut |builder, exprs| {
            let mut block = Block::new();
            let exprs: Vec<_> = exprs
                .iter()
                .map(|&it| evaluate_now(it, &mut block))
                .collect();
            let (coords, values) = exprs[1..].split_at(site.len());
            let write = builder.write(frame.stage, coords, values, StoreMode::Plain);
            block.extend(Stmt::when(exprs[0], write));
            Ok(block)
        })
    }

    /// Several assignments, all of which see the stage and the locals as they were before any.
    fn assign_all(&mut self, frame: &Frame<'a>, update: &Update) -> Result<Block> {
        let mut exprs = Vec::new();
        for each in &update.assignments {
            // A loop need not end in an iteration that does not make its assignment.
            let if_made = |&expr: &Expr| match expr.has_loop_that_stops() {
                true => each.condition.select(expr, Expr::zero(expr.ty())),
                false => expr,
            };
            exprs.push(each.condition);
            exprs.extend(each.site.iter().chain(&each.values).map(if_made));
        }
        let assigned = exprs.len();
        exprs.extend(update.carried());
        let exprs = self.in_loops(frame, &self.with_copies_named(update, &exprs))?;
        self.evaluate(frame, &exprs, &mut |builder, exprs| {
            let mut block = Block::new();
            let settled: Vec<_> = exprs
                .iter()
                .map(|&expr| evaluate_now(expr, &mut block))
                .collect();
            for (each, exprs) in update
                .assignments
                .iter()
                .zip(settled.chunks(assigned / update.assignments.len()))
            {
                let (coords, values) = exprs[1..].split_at(each.site.len());
                block.extend(Stmt::when(
                    exprs[0],
                    builder.provide(frame, &each.site, coords, values, StoreMode::Plain),
                ));
            }
            block.extend(builder.keep_locals(frame, update, &settled[assigned..]));
            Ok(block)
        })
    }

    /// Writes a point. `written` is its site as the user wrote it, and `coords` in terms of the loops.
    fn provide(
        &mut self,
        frame: &Frame,
        written: &[Expr],
        coords: &[Expr],
        values: &[Expr],
        mode: StoreMode,
    ) -> Block {
        let source = Source::Stage(frame.stage);
        let safe = |(dim, (&written, &coord))| {
            self.confined((source, dim), [written, coord], Expr::bool(true))
        };
        let site: Vec<_> = written.iter().zip(coords).enumerate().map(safe).collect();
        self.write(frame.stage, &site, values, mode)
    }

    pub(super) fn write(
        &self,
        stage: StageId,
        site: &[Expr],
        values: &[Expr],
        mode: StoreMode,
    ) -> Block {
        if let Some(list) = self.list.as_ref().filter(|list| list.stage == stage) {
            return list.write(values);
        }
        match self.externals.get(&Source::Stage(stage)) {
            Some(flat) => flat.store(site, values, mode),
            None => vec![Stmt::Provide {
                stage,
                site: site.to_vec(),
                values: values.to_vec(),
                mode,
            }],
        }
    }

    /// Makes inlined expressions ready to run, and passes them on: each read is checked and safe,
    /// those of arguments are loads, and folds have run.
    pub(super) fn evaluate(
        &mut self,
        frame: &Frame,
        exprs: &[Expr],
        then: &mut dyn FnMut(&mut Self, &[Expr]) -> Result<Block>,
    ) -> Result<Block> {
        if exprs.iter().any(|expr| expr.has_reports()) {
            let (mut plain, codes): (Vec<_>, Vec<_>) =
                exprs.iter().map(|expr| expr.without_reports()).unzip();
            let code = codes
                .into_iter()
                .flatten()
                .reduce(Expr::max)
                .expect("a report has a code");
            plain.extend([failures::is_failure(code), code]);
            return self.evaluate(frame, &plain, &mut |builder, plain| {
                let (values, failure) = plain.split_at(exprs.len());
                Ok([
                    builder.report(failure[0], failure[1]),
                    then(builder, values)?,
                ]
                .concat())
            });
        }
        self.strays.note_folds(exprs);
        let mut missing = None;
        let mut confine = Rewriter::new(Expr::has_reads, |node| {
            let Kind::Read(read) = node.kind() else {
                return node;
            };
            if !self.available.contains_key(&read.source) {
                missing.get_or_insert(read.source);
                return node;
            }
            if matches!(read.source, Source::Local(_)) {
                return node;
            }
            let safe = |(dim, &coord)| self.confined((read.source, dim), [coord; 2], read.guard);
            let coords = read.coords.iter().enumerate().map(safe).collect();
            Expr::new(Kind::Read(Read { coords, ..*read }), node.ty())
        });
        let exprs: Vec<_> = exprs.iter().map(|&expr| confine.apply(expr)).collect();
        drop(confine);
        if let Some(source) = missing {
            return Err(self.misplaced(frame.stage, frame.definition, frame.nest, source));
        }
        let mut loads = loads_from(&self.externals);
        let exprs: Vec<_> = exprs.iter().map(|&expr| loads.apply(expr)).collect();
        drop(loads);
        control::extract(&exprs, &self.arguments.clone(), &mut |exprs| {
            then(self, exprs)
        })
    }

    /// Says why a stage has not been computed where a definition reads it.
    pub(super) fn misplaced(
        &self,
        reader: StageId,
        definition: usize,
        nest: &Nest,
        source: Source,
    ) -> Diagnostic {
        let Source::Stage(stage) = source else {
            unreachable!("an argument that is read is available")
        };
        let (own, name, who) = (
            self.plan.of(stage),
            self.plan.name(stage),
            describe(self.plan, reader, definition),
        );
        let span = own
            .placed_by
            .unwrap_or(self.plan.pipeline.stage(stage).span);
        let named = own
            .compute_level()
            .and_then(|level| level.loop_in(self.plan, reader, definition));
        if let Some(Err(error)) = named.map(|named| nest.position(named, &who)) {
            let message = format!("`{name}` is read by {who}, but {}", error.message);
            return Diagnostic { message, ..error };
        }
        Diagnostic::new(
            span,
            format!(
                "`{name}` is also read by {who} outside this loop; compute `{name}` at a loop around all its readers, or at the root"
            ),
        )
    }
}
