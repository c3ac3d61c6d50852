//! Schedules the stages that the front end adds for results, which no variable of the user's holds.
//!
//! A list's tests and a reduction's rows are left to the user or to `auto()` if either has plans for
//! them. A list's other stages always run as set here. They write each item at a place that they
//! have counted, so they must be computed once, and all must see the same tests.

use super::{Graph, Nest, Plan, apply_all};
use halide_ir::{
    Action, Automatic, Directive, Duty, Handle, LoopRange, MASK_BITS, Name, Pipeline, Schedule,
    Source, StageId,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// For the stages that a schedule by hand leaves alone. It fills a vector of bytes on most CPUs,
/// and for wider types takes only a few.
const LANES: i64 = 32;
/// Lists are often crowded in one part of an image, so each thread gets several pieces to even out.
const PIECES_PER_THREAD: i64 = 4;

/// Whether no directive may change how a stage is computed.
pub fn is_fixed(pipeline: &Pipeline, stage: StageId) -> bool {
    let is_fixed = |duty| matches!(duty, Duty::Item | Duty::Mask | Duty::Count);
    pipeline.duty_of(stage).is_some_and(is_fixed) || pipeline.list_of(stage).is_some()
}

/// Follows the schedule's own directives.
pub fn place(plan: &mut Plan, schedule: &Schedule) -> Result<()> {
    if plan.pipeline.duties.is_empty() {
        return Ok(());
    }
    refuse_changes(plan, &schedule.directives)?;
    for stage in Graph::of(&plan.pipeline).order {
        let mut writer = Writer { plan, stage };
        match writer.plan.pipeline.duty_of(stage) {
            Some(Duty::Test) if writer.adopt(schedule)? => writer.tests()?,
            Some(Duty::Rows) if writer.adopt(schedule)? => writer.rows()?,
            Some(Duty::Test | Duty::Rows) => {}
            Some(Duty::Total) => _ = writer.adopt(schedule)?,
            Some(Duty::Item) => writer.apply(0, Action::ComputeInline)?,
            Some(Duty::Mask) => writer.masks()?,
            Some(Duty::Count) => writer.apply(0, Action::ComputeRoot)?,
            None if writer.plan.pipeline.list_of(stage).is_some() => writer.items()?,
            None => {}
        }
    }
    Ok(())
}

fn refuse_changes(plan: &Plan, directives: &[Directive]) -> Result<()> {
    for directive in directives {
        let partner = match directive.action {
            Action::ComputeWith(other, _) => Some(other),
            _ => None,
        };
        for handle in partner.into_iter().chain([directive.subject]) {
            if let Source::Stage(stage) = handle.source
                && is_fixed(&plan.pipeline, stage)
            {
                refuse!(
                    directive.span,
                    "the compiler alone schedules `{}`, which gathers a list: schedule `list.keep`, or the stages that the list reads",
                    plan.name(stage)
                );
            }
        }
    }
    Ok(())
}

/// Gives directives to one stage.
struct Writer<'a> {
    plan: &'a mut Plan,
    stage: StageId,
}

impl Writer<'_> {
    /// Puts the stage at the root unless it has a place, and says whether its loops are left to us.
    fn adopt(&mut self, schedule: &Schedule) -> Result<bool> {
        let own = self.plan.of(self.stage);
        if own.placed_by.is_some() {
            return Ok(false);
        }
        let is_untouched = own.nests.iter().all(Nest::is_as_written);
        self.apply(0, Action::ComputeRoot)?;
        let is_left_to_us = match schedule.automatic {
            None => true,
            Some(Automatic::Cpu) => self.has_varying_rows(),
            Some(Automatic::Gpu) => false,
        };
        Ok(is_untouched && is_left_to_us)
    }

    /// Whether an update's ranges depend on its row, as when one long loop is cut into rows. `auto()`
    /// plans for a typical length, which may make one row, and would then share nothing out.
    fn has_varying_rows(&self) -> bool {
        let updates = &self.plan.pipeline.stage(self.stage).updates;
        updates.iter().any(|update| {
            let row = update.loops[0].var;
            let varies = |range| matches!(range, LoopRange::Range { start, end, .. } if start.uses(row) || end.uses(row));
            update.loops.iter().any(|each| varies(each.range))
        })
    }

    fn tests(&mut self) -> Result<()> {
        let loops = self.loops(0);
        self.apply(0, Action::Vectorize(loops[loops.len() - 1].clone(), LANES))?;
        self.share_out(0, &loops)
    }

    /// Each update has a loop over the rows, and most have ranges inside it.
    fn rows(&mut self) -> Result<()> {
        for definition in 1..self.plan.of(self.stage).nests.len() {
            let loops = self.loops(definition);
            if let [_, .., innermost] = &loops[..] {
                self.apply(definition, Action::Vectorize(innermost.clone(), LANES))?;
            }
            self.share_out(definition, &loops[..1])?;
        }
        Ok(())
    }

    /// The update's innermost loop runs over the bits of a word.
    fn masks(&mut self) -> Result<()> {
        self.apply(0, Action::ComputeRoot)?;
        let mut loops = self.loops(1);
        let bit = loops.remove(loops.len() - 1);
        self.apply(1, Action::Vectorize(bit, MASK_BITS))?;
        self.share_out(1, &loops)
    }

    /// As for the masks, each update's innermost loop stays within a word.
    fn items(&mut self) -> Result<()> {
        for definition in 1..self.plan.of(self.stage).nests.len() {
            // Every item has a place of its own.
            self.apply(definition, Action::AllowRaces)?;
            let loops = self.loops(definition);
            self.share_out(definition, &loops[..loops.len() - 1])?;
        }
        Ok(())
    }

    /// Runs the rows of these loops in parallel, or else pieces of the only row.
    fn share_out(&mut self, definition: usize, loops: &[Name]) -> Result<()> {
        let mut rows = loops[0].clone();
        for inner in loops.iter().take(loops.len() - 1).skip(1) {
            let fused = self.name("row");
            let action = Action::Fuse {
                inner: inner.clone(),
                outer: std::mem::replace(&mut rows, fused.clone()),
                fused,
            };
            self.apply(definition, action)?;
        }
        let piece = self.name("piece");
        let action = Action::SplitPerThread {
            var: rows.clone(),
            outer: piece.clone(),
            inner: rows,
            pieces: PIECES_PER_THREAD,
        };
        self.apply(definition, action)?;
        self.apply(definition, Action::Parallel(piece))
    }

    /// Outermost first.
    fn loops(&self, definition: usize) -> Vec<Name> {
        let nest = &self.plan.of(self.stage).nests[definition];
        let names = nest.loops.iter().map(|each| &nest.names[each.axis]);
        names.map(|name| self.name(name)).collect()
    }

    fn name(&self, text: &str) -> Name {
        Name {
            text: text.to_owned(),
            span: self.plan.pipeline.stage(self.stage).span,
        }
    }

    fn apply(&mut self, definition: usize, action: Action) -> Result<()> {
        let span = self.plan.pipeline.stage(self.stage).span;
        let subject = Handle {
            source: Source::Stage(self.stage),
            update: definition.checked_sub(1),
            span,
        };
        let directive = Directive {
            span,
            subject,
            action,
        };
        apply_all(self.plan, &[directive])
    }
}
