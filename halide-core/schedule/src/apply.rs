//! Carries out each directive on the plan.

use super::nest::{Prefetch, With};
use super::{Bound, Factor, Level, Nest, Placement, Plan, StagePlan, copies, rfactor};
use halide_ir::{Action, Directive, Handle, LoopKind, Map, Name, Source, StageId};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use std::slice::from_ref;

/// The names that the dimensions of an input have in a schedule.
pub const INPUT_DIMS: [&str; 8] = ["x", "y", "z", "w", "d4", "d5", "d6", "d7"];

/// The largest `align_storage`, `fold_storage` or `interleaved` count.
const MAX_COUNT: i64 = 1 << 24;

pub fn apply_all(plan: &mut Plan, directives: &[Directive]) -> Result<()> {
    let mut scheduler = Scheduler {
        plan,
        copies: Map::default(),
        aliases: Map::default(),
    };
    directives
        .iter()
        .try_for_each(|directive| scheduler.apply(directive))
}

struct Scheduler<'a> {
    plan: &'a mut Plan,
    /// The copies made so far, by source, consumer and whether they are clones.
    copies: Map<(Source, Option<StageId>, bool), StageId>,
    /// Handles to a copy that an earlier directive had made already.
    aliases: Map<StageId, StageId>,
}

/// How a message names a definition.
pub fn describe(plan: &Plan, stage: StageId, definition: usize) -> String {
    match definition {
        0 => format!("`{}`", plan.name(stage)),
        _ => format!("`{}.update({})`", plan.name(stage), definition - 1),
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
        let updates = self.plan.pipeline.stage(id).updates.len();
        match handle.update {
            Some(index) if index >= updates => refuse!(
                handle.span,
                "`{name}` has no update {index}: it has {updates}, numbered from 0"
            ),
            update => Ok((id, update.map_or(0, |index| index + 1))),
        }
    }

    fn level(&self, handle: Handle, name: &Name) -> Result<Level> {
        let (stage, definition) = self.definition(handle)?;
        let definition = handle.update.map(|_| definition);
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
            Action::Staged { consumer, result } => self.copy(directive, consumer, result, false),
            Action::CloneFor { consumer, result } => {
                self.copy(directive, Some(consumer), result, true)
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

    fn copy(
        &mut self,
        directive: &Directive,
        consumer: Option<Handle>,
        result: StageId,
        clone: bool,
    ) -> Result<()> {
        let source = self.source(directive.subject);
        let consumer = consumer
            .map(|handle| self.definition(handle))
            .transpose()?
            .map(|(id, _)| id);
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
        let names = self
            .dim_names(source)
            .into_iter()
            .map(str::to_owned)
            .collect();
        let copy = copies::make(self.plan, source, names, clone, directive.span);
        debug_assert_eq!(copy, result);
        if let Some(&earlier) = self.copies.get(&(source, consumer, clone)) {
            self.aliases.insert(copy, earlier);
            return Ok(());
        }
        self.copies.insert((source, consumer, clone), copy);
        if !clone || !matches!(source, Source::Stage(_)) {
            self.plan.stages[copy.0].needs_storage = Some(directive.span);
        }
        copies::redirect(self.plan, source, copy, consumer, directive.span)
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

    /// Applies a directive about one definition's loops, or says that it is not one.
    fn reshape(&self, nest: &mut Nest, directive: &Directive) -> Result<bool> {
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

    /// Applies a directive about where a whole stage is computed or stored.
    fn place(&self, own: &mut StagePlan, directive: &Directive) -> Result<()> {
        let (span, source) = (directive.span, self.source(directive.subject));
        let name = self.plan.pipeline.name_of(source);
        if directive.subject.update.is_some() {
            refuse!(
                span,
                "this directive is about all of `{name}`, not one update; call it on `{name}`"
            );
        }
        let placement = match &directive.action {
            Action::ComputeRoot => Placement::At(Level::Root),
            Action::ComputeAt(handle, var) => Placement::At(self.level(*handle, var)?),
            Action::ComputeInline => Placement::Inline,
            Action::Dims(names) => return rename_dims(own, names, span),
            _ => {
                own.needs_storage.get_or_insert(span);
                return self.store(own, directive);
            }
        };
        if own.placed_by.replace(span).is_some() {
            let same = match (&own.compute, &placement) {
                (Placement::At(earlier), Placement::At(level)) => earlier.same_as(level),
                (earlier, later) => {
                    matches!((earlier, later), (Placement::Inline, Placement::Inline))
                }
            };
            if !same {
                refuse!(
                    span,
                    "`{name}` is placed somewhere else already; remove one of the two"
                );
            }
        }
        own.compute = placement;
        Ok(())
    }

    fn store(&self, own: &mut StagePlan, directive: &Directive) -> Result<()> {
        let (span, source) = (directive.span, self.source(directive.subject));
        match &directive.action {
            Action::Concurrent => own.concurrent = Some(span),
            Action::Memoize => own.memoized = Some(span),
            Action::StreamStores => own.streams = Some(span),
            Action::StoreRoot => own.store = Some((Level::Root, span)),
            action => {
                own.needs_own_memory.get_or_insert(span);
                match action {
                    Action::StoreAt(handle, var) => {
                        own.store = Some((self.level(*handle, var)?, span))
                    }
                    Action::HoistStorage(handle, var) => {
                        own.hoist = Some((self.level(*handle, var)?, span))
                    }
                    Action::HoistStorageRoot => own.hoist = Some((Level::Root, span)),
                    Action::FoldStorage(var, n) => {
                        own.folds
                            .insert(self.dim(source, var)?, (check_count(*n, span)?, span));
                    }
                    Action::AlignStorage(var, n) => {
                        own.alignments
                            .insert(self.dim(source, var)?, check_count(*n, span)?);
                    }
                    Action::ReorderStorage(names) => self.reorder_storage(own, source, names)?,
                    Action::StoreIn(memory) => own.memory = Some((*memory, span)),
                    other => unreachable!("{other:?} is applied elsewhere"),
                }
            }
        }
        Ok(())
    }

    fn reorder_storage(&self, own: &mut StagePlan, source: Source, names: &[Name]) -> Result<()> {
        let mut dims = Vec::new();
        for name in names {
            let dim = self.dim(source, name)?;
            if dims.contains(&dim) {
                refuse!(name.span, "`{}` is listed twice", name.text);
            }
            dims.push(dim);
        }
        let places = own
            .storage_order
            .iter_mut()
            .filter(|dim| dims.contains(dim));
        places.zip(&dims).for_each(|(place, &dim)| *place = dim);
        Ok(())
    }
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

fn rename_dims(own: &mut StagePlan, names: &[Name], span: Span) -> Result<()> {
    let dims = own.dim_names.len();
    if names.len() != dims {
        refuse!(
            span,
            "this stage has {dims} dimensions, so `dims` needs {dims} names"
        );
    }
    if !own.nests[0].steps.is_empty() {
        refuse!(
            span,
            "`dims` must come before the directives that reshape loops"
        );
    }
    for (dim, name) in names.iter().enumerate() {
        if names[..dim].iter().any(|earlier| earlier.text == name.text) {
            refuse!(name.span, "`{}` is listed twice", name.text);
        }
        own.dim_names[dim] = name.text.clone();
        own.nests[0].names[dims - 1 - dim] = name.text.clone();
    }
    Ok(())
}
