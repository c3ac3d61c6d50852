//! Carries out each directive on the plan.
//!
//! This file finds what a directive's handles name, and applies those that add a stage or describe an
//! argument. `reshape` has those about one definition's loops, and `place` those about a whole stage.

mod place;
mod reshape;

use super::{Bound, Level, Plan, copies, forks, rfactor};
use halide_ir::{Action, Directive, Expr, Handle, Map, Name, Source, StageId};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// The names that the dimensions of an input have in a schedule.
pub const INPUT_DIMS: [&str; 8] = ["x", "y", "z", "w", "d4", "d5", "d6", "d7"];

/// The largest `align_storage`, `fold_storage` or `interleaved` count.
const MAX_COUNT: i64 = 1 << 24;

/// Carries out the directives in order.
pub fn apply_all(plan: &mut Plan, directives: &[Directive]) -> Result<()> {
    let mut scheduler = Scheduler {
        plan,
        copies: Map::default(),
        aliases: Map::default(),
        open_forks: Vec::new(),
    };
    directives
        .iter()
        .try_for_each(|directive| scheduler.apply(directive))
}

struct Scheduler<'a> {
    plan: &'a mut Plan,
    /// The copies made so far.
    copies: Map<CopyOf, StageId>,
    /// Handles to a copy that an earlier directive had made already.
    aliases: Map<StageId, StageId>,
    /// The forks whose specialisations are being applied, outermost first.
    open_forks: Vec<(StageId, usize)>,
}

/// What a directive asks to copy. Asking twice gives one copy.
#[derive(PartialEq, Eq, Hash)]
struct CopyOf {
    source: Source,
    /// In order of their numbers. Empty for all the source's readers.
    consumers: Vec<StageId>,
    clone: bool,
}

/// How a message names a definition.
pub fn describe(plan: &Plan, stage: StageId, definition: usize) -> String {
    match plan.of(stage).as_written(definition) {
        0 => format!("`{}`", plan.name(stage)),
        written => format!("`{}.update({})`", plan.name(stage), written - 1),
    }
}

impl Scheduler<'_> {
    fn source(&self, handle: Handle) -> Source {
        match handle.source {
            Source::Stage(id) => Source::Stage(*self.aliases.get(&id).unwrap_or(&id)),
            other => other,
        }
    }

    /// The stage and definition that a handle names.
    fn definition(&self, handle: Handle) -> Result<(StageId, usize)> {
        let source = self.source(handle);
        let name = self.plan.pipeline.name_of(source);
        let Source::Stage(id) = source else {
            refuse!(
                handle.span,
                "`{name}` is an input, which has no loops or storage to schedule; \
                 `{name}.staged()` makes a copy that has"
            );
        };
        let own = self.plan.of(id);
        let written = handle.update.map_or(0, |index| index.saturating_add(1));
        let open = self.open_forks.iter().rev().copied();
        let all = (0..own.nests.len()).map(|definition| (id, definition));
        let is_named =
            |&(stage, definition): &_| stage == id && own.as_written(definition) == written;
        match open.chain(all).find(is_named) {
            Some(definition) => Ok(definition),
            None => refuse!(
                handle.span,
                "`{name}` has no update {}: it has {}, numbered from 0",
                handle.update.unwrap_or(0),
                own.as_written(own.nests.len() - 1)
            ),
        }
    }

    fn level(&self, handle: Handle, name: &Name) -> Result<Level> {
        let (stage, definition) = self.definition(handle)?;
        let definition = handle
            .update
            .map(|_| self.plan.of(stage).as_written(definition));
        Ok(Level::Loop {
            stage,
            definition,
            name: name.clone(),
        })
    }

    fn dim_names(&self, source: Source) -> Vec<&str> {
        match source {
            Source::Stage(id) => self
                .plan
                .of(id)
                .dim_names
                .iter()
                .map(String::as_str)
                .collect(),
            Source::Input(id) => INPUT_DIMS[..self.plan.pipeline.inputs[id.0].dims.len()].to_vec(),
            Source::Local(_) => Vec::new(),
            Source::Table(id) => {
                INPUT_DIMS[..self.plan.pipeline.tables[id.0].extents.len()].to_vec()
            }
        }
    }

    fn dim(&self, source: Source, name: &Name) -> Result<usize> {
        let names = self.dim_names(source);
        match names.iter().position(|known| *known == name.text) {
            Some(dim) => Ok(dim),
            None => refuse!(
                name.span,
                "`{}` has no dimension `{}`; its dimensions are [{}]",
                self.plan.pipeline.name_of(source),
                name.text,
                names.join(", ")
            ),
        }
    }

    fn apply(&mut self, directive: &Directive) -> Result<()> {
        let Directive {
            span,
            subject,
            ref action,
        } = *directive;
        let source = self.source(subject);
        match *action {
            Action::Staged { consumer, result } => {
                self.copy(directive, consumer.as_slice(), result, false)
            }
            Action::CloneFor { consumer, result } => {
                self.copy(directive, &[consumer], result, true)
            }
            Action::StagedForAll {
                ref consumers,
                result,
            }
            | Action::CloneForAll {
                ref consumers,
                result,
            } => {
                if consumers.is_empty() {
                    refuse!(span, "the list is empty, so nothing would use the copy");
                }
                let clone = matches!(action, Action::CloneForAll { .. });
                self.copy(directive, consumers, result, clone)
            }
            Action::Bound {
                ref var,
                start,
                end,
            } => {
                let bound = Bound {
                    dim: self.dim(source, var)?,
                    start,
                    end,
                    span,
                };
                let bounds = &mut self.plan.expectations.entry(source).or_default().bounds;
                if bounds.iter().any(|earlier| earlier.dim == bound.dim) {
                    refuse!(span, "`{}` has a bound already", var.text);
                }
                bounds.push(bound);
                if let Source::Stage(id) = source {
                    self.plan.stages[id.0].needs_storage.get_or_insert(span);
                }
                Ok(())
            }
            Action::Interleaved { dim, extent } => self.interleave(source, dim, extent, span),
            Action::Estimate(ref extents) => {
                let dims = self.dim_names(source).len();
                if extents.len() != dims
                    || extents
                        .iter()
                        .any(|&extent| !(1..=i32::MAX.into()).contains(&extent))
                {
                    refuse!(
                        span,
                        "an estimate needs {dims} positive extents, one for each dimension"
                    );
                }
                self.plan.expectations.entry(source).or_default().estimate = Some(extents.clone());
                Ok(())
            }
            Action::Rfactor {
                ref var,
                ref new,
                result,
            } => {
                let (stage, definition) = self.definition(subject)?;
                let partial = rfactor::rfactor(self.plan, stage, definition, var, new, span)?;
                debug_assert_eq!(partial, result);
                Ok(())
            }
            Action::AsUpdate {
                reduction,
                ref var,
                result,
            } => {
                let definition = self.definition(subject)?;
                let made =
                    super::as_update::as_update(self.plan, definition, reduction, var, span)?;
                debug_assert_eq!(made, result);
                Ok(())
            }
            Action::Specialize {
                condition,
                ref directives,
            } if subject.update.is_some() && has_rfactor(directives) => {
                self.specialize_in_fork(subject, condition, directives)
            }
            _ => {
                let (stage, definition) = self.definition(subject)?;
                let mut nest = self.plan.of(stage).nests[definition].clone();
                if self.reshape(&mut nest, directive)? {
                    let own = &mut self.plan.stages[stage.0];
                    own.nests[definition] = nest;
                    own.needs_storage.get_or_insert(span);
                    return Ok(());
                }
                let mut own = self.plan.of(stage).clone();
                self.place(&mut own, directive)?;
                self.plan.stages[stage.0] = own;
                Ok(())
            }
        }
    }

    /// Applies a specialisation that changes what an update computes, and not just its loops.
    fn specialize_in_fork(
        &mut self,
        subject: Handle,
        condition: Expr,
        directives: &[Directive],
    ) -> Result<()> {
        let (stage, definition) = self.definition(subject)?;
        let fork = forks::fork(self.plan, stage, definition, condition);
        self.open_forks.push((stage, fork));
        for inner in directives {
            let is_of_all_calls = matches!(
                inner.action,
                Action::Staged { .. }
                    | Action::CloneFor { .. }
                    | Action::StagedForAll { .. }
                    | Action::CloneForAll { .. }
                    | Action::Bound { .. }
                    | Action::Interleaved { .. }
                    | Action::Estimate(_)
            );
            if is_of_all_calls && inner.subject.source == subject.source {
                refuse!(
                    inner.span,
                    "this directive is about all of `{}` in every call; move it out of the specialisation",
                    self.plan.name(stage)
                );
            }
            self.apply(inner)?;
        }
        self.open_forks.pop();
        Ok(())
    }

    fn copy(
        &mut self,
        directive: &Directive,
        handles: &[Handle],
        result: StageId,
        clone: bool,
    ) -> Result<()> {
        let source = self.source(directive.subject);
        let mut consumers = Vec::new();
        for &handle in handles {
            consumers.push(self.definition(handle)?.0);
        }
        consumers.sort();
        consumers.dedup();
        let in_place = |id| {
            self.plan
                .pipeline
                .output_of(id)
                .is_some_and(|output| output.in_place_of.is_some())
        };
        if clone && matches!(source, Source::Stage(id) if in_place(id)) {
            refuse!(
                directive.span,
                "an `InOut` changes its buffer, so it cannot be computed twice"
            );
        }
        let pipeline = &self.plan.pipeline;
        if let Source::Stage(id) = source
            && clone
            && pipeline.carrying(id).is_some_and(|it| it.1.next != id)
        {
            refuse!(
                directive.span,
                "`{}` holds what a loop has computed, so it cannot be computed twice; use `staged_for`",
                pipeline.name_of(source)
            );
        }
        // It fails anywhere in one box around all its reads, which two smaller boxes need not cover.
        if clone && matches!(source, Source::Stage(id) if pipeline.stage(id).reports()) {
            refuse!(
                directive.span,
                "`{}` can fail at points that nothing reads, so it cannot be computed twice; use `staged_for`, or keep it from failing",
                pipeline.name_of(source)
            );
        }
        let names = self
            .dim_names(source)
            .into_iter()
            .map(str::to_owned)
            .collect();
        let copy = copies::make(self.plan, source, names, clone, directive.span);
        debug_assert_eq!(copy, result);
        let key = CopyOf {
            source,
            consumers: consumers.clone(),
            clone,
        };
        if let Some(&earlier) = self.copies.get(&key) {
            self.aliases.insert(copy, earlier);
            return Ok(());
        }
        self.copies.insert(key, copy);
        if !clone || !matches!(source, Source::Stage(_)) {
            self.plan.stages[copy.0].needs_storage = Some(directive.span);
        }
        copies::redirect(self.plan, source, copy, &consumers, directive.span)
    }

    fn interleave(&mut self, source: Source, dim: i64, extent: i64, span: Span) -> Result<()> {
        let name = self.plan.pipeline.name_of(source);
        let is_argument = match source {
            Source::Stage(id) => self.plan.pipeline.output_of(id).is_some(),
            other => matches!(other, Source::Input(_)),
        };
        if !is_argument {
            refuse!(
                span,
                "`interleaved` describes an input or output, and `{name}` is neither; \
                 `reorder_storage` lays out other stages"
            );
        }
        let dims = self.dim_names(source).len();
        if dims < 2 || !(0..dims as i64).contains(&dim) {
            refuse!(
                span,
                "`{name}` has {dims} dimensions, so it cannot interleave dimension {dim} with another"
            );
        }
        check_count(extent, span)?;
        self.plan
            .expectations
            .entry(source)
            .or_default()
            .interleaved = Some((dim as usize, extent));
        Ok(())
    }
}

fn has_rfactor(directives: &[Directive]) -> bool {
    directives.iter().any(|directive| match &directive.action {
        Action::Specialize { directives, .. } => has_rfactor(directives),
        action => matches!(action, Action::Rfactor { .. }),
    })
}

fn check_count(count: i64, span: Span) -> Result<i64> {
    if !(1..=MAX_COUNT).contains(&count) {
        refuse!(
            span,
            "the count is {count}, but it must be from 1 to {MAX_COUNT}"
        );
    }
    Ok(count)
}
