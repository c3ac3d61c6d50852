//! The rewrites of reads that need the whole pipeline and its schedules.

use super::{Evaluator, Flow};
use halide_analysis::bounds::Bounds;
use halide_ir::{Expr, Kind, Map, Read, Scalar, Schedule, Set, Source, Var};

struct Finishing {
    /// The stages that some directive names.
    scheduled: Set<Source>,
    bounds: Option<Bounds>,
    done: Map<Expr, Expr>,
}

impl Evaluator<'_> {
    pub(super) fn finish(&mut self, schedules: &[Vec<Schedule>]) -> Flow<()> {
        let directives = schedules
            .iter()
            .flatten()
            .flat_map(|schedule| &schedule.directives);
        let mut finishing = Finishing {
            scheduled: directives
                .map(|directive| directive.subject.source)
                .collect(),
            bounds: None,
            done: Map::default(),
        };
        self.finish_failures();
        self.map_stages(&mut |this, expr| this.finished(expr, &mut finishing));
        self.spend(self.pipeline.span, 0)?;
        self.settle_clearance();
        Ok(())
    }

    fn map_stages(&mut self, f: &mut dyn FnMut(&mut Self, Expr) -> Expr) {
        for place in 0..self.pipeline.stages.len() {
            let mut stage = self.pipeline.stages[place].clone();
            stage.map_exprs(&mut |expr| f(self, expr));
            self.pipeline.stages[place] = stage;
        }
    }

    pub(super) fn replace_in_stages(&mut self, mut changes: Map<Expr, Expr>) {
        if !changes.is_empty() {
            self.map_stages(&mut |this, expr| this.replace(expr, &mut changes));
        }
    }

    fn finished(&mut self, expr: Expr, finishing: &mut Finishing) -> Expr {
        if !expr.has_reads() {
            return expr;
        }
        if let Some(&done) = finishing.done.get(&expr) {
            return done;
        }
        let mut result = expr.map_children(&mut |child| self.finished(child, finishing));
        if let Kind::Read(read) = result.kind() {
            result = self.applied(read, finishing).unwrap_or_else(|| {
                let coords = read
                    .coords
                    .iter()
                    .map(|&coord| self.wrapped(coord, finishing))
                    .collect();
                Expr::new(
                    Kind::Read(Read {
                        coords,
                        ..read.clone()
                    }),
                    expr.ty(),
                )
            });
        }
        self.inherit_span(expr, result);
        finishing.done.insert(expr, result);
        result
    }

    /// A formula takes any argument, as a function does, unless a schedule has plans for it.
    fn applied(&mut self, read: &Read, finishing: &mut Finishing) -> Option<Expr> {
        let Source::Stage(id) = read.source else {
            return None;
        };
        let mut is_arbitrary = |&coord: &Expr| {
            self.algebra.makeup(coord).is_wild() || self.algebra.makeup(coord).scrambled
        };
        if !self.sources.stages[id.0].is_formula
            || self.pipeline.stage(id).reports()
            || finishing.scheduled.contains(&read.source)
            || !read.coords.iter().any(&mut is_arbitrary)
        {
            return None;
        }
        let stage = self.pipeline.stage(id);
        let (body, span, vars): (_, _, Vec<Var>) =
            (stage.values[read.component], stage.span, stage.vars.clone());
        self.spend(span, body.tree_size().min(1000) as usize).ok()?;
        let mut changes = Map::default();
        for (var, &coord) in vars.iter().zip(&read.coords) {
            let argument = self.algebra.narrow(coord);
            changes.insert(var.expr().cast(Scalar::I32), argument);
            changes.insert(var.expr(), self.algebra.tidy(argument.cast(Scalar::Index)));
        }
        let applied = self.replace(body, &mut changes);
        Some(self.finished(applied, finishing))
    }

    /// Arithmetic on data that nothing bounds must wrap, as it does in Rust.
    fn wrapped(&mut self, coord: Expr, finishing: &mut Finishing) -> Expr {
        if matches!(coord.kind(), Kind::Cast(_)) || !self.algebra.makeup(coord).is_wild() {
            return coord;
        }
        let bounds = finishing
            .bounds
            .get_or_insert_with(|| Bounds::new(&self.pipeline));
        match bounds.of(coord, &[]) {
            Ok(_) if coord.has_reads() || coord.has_folds() => coord,
            _ => self.algebra.narrow(coord).cast(Scalar::Index),
        }
    }
}
