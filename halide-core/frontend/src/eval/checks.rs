//! Keeps each index of an input or an array inside it.
//!
//! | The read | is checked |
//! |---|---|
//! | happens all over the box that is inferred for it, or is proved to be inside | on entry, by that box |
//! | may not happen, or its index is a small or bounded value from data | where it happens, unless the call is *all clear* |
//! | has any other index from data | where it happens |
//!
//! A call is all clear if the boxes of all the doubtful reads are inside their inputs, as they nearly always are.
//! Lowering builds a version for that case, in which nothing is left of the checks.
//!
//! Whether a stage is itself needed all over its box is known only once its readers are. If one that is not
//! has reads that were left to the entry checks, the pipeline is evaluated again, with those as doubtful.
//!
//! A call needs the whole box of an input, but an array fails it only at an index that is used. So the entry checks see to
//! an array only if both ends of its box are sure to be read. Those of `x * x % 256` may not be.

use super::algebra::within;
use super::failures::{Cause, CauseKind};
use super::narrowing::Narrowed;
use super::{Evaluator, Flow};
use halide_analysis::bounds::{Bounds, Interval};
use halide_analysis::regions::Regions;
use halide_analysis::{Facts, Linear};
use halide_ir::{
    Dimension, Expr, Fold, InputId, Kind, Map, Read, Scalar, Set, Source, StageId, Table, TableId,
};
use halide_manifest::diagnostic::Span;

/// An input that data indexes is likely to hold every value of the index, up to this many.
const SMALL_TABLE: i64 = 1 << 16;

#[derive(Default)]
pub struct Checks {
    /// The reads, by their tokens, that an earlier evaluation found in stages that may not be needed.
    pub doubtful_reads: Set<Span>,
    /// The stages that some reader may not need all over its box.
    doubtful_stages: Set<StageId>,
    /// Those that may not be read at the ends of their boxes.
    loose_stages: Set<StageId>,
    /// The reads that move with the coordinates of the present definition, and then those of each stage.
    pub unowned: Vec<Moving>,
    owned: Map<StageId, Vec<Moving>>,
    /// What the present definition has read under no test, numbered in order.
    pub certain: Map<(Source, Vec<Expr>), usize>,
    /// Some stage is read at an index that data may put anywhere.
    has_wild_index: bool,
    /// With the numbers of stages, updates and preconditions that it knows of.
    bounds: Option<([usize; 3], Bounds)>,
}

/// A read that is in doubt if its stage is. Any other happens whole if the stage is needed at all.
pub enum Moving {
    Stage(StageId),
    /// One of an input or an array, which was left to the entry checks.
    Unchecked(Span),
    /// The same, of an array alone. It is in doubt if its stage is loose, too.
    UncheckedItem(Span),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    OnEntry,
    UnlessClear,
    Always,
}

impl Checks {
    /// Keeps only what is known of the first `count` stages.
    pub fn forget_from(&mut self, count: usize) {
        self.doubtful_stages.retain(|stage| stage.0 < count);
        self.loose_stages.retain(|stage| stage.0 < count);
        self.owned.retain(|stage, _| stage.0 < count);
        self.bounds = None;
    }

    pub fn own_reads(&mut self, stage: StageId) {
        self.owned
            .entry(stage)
            .or_default()
            .append(&mut self.unowned);
    }
}

impl Evaluator<'_> {
    /// Where a read of a stage or an input goes, and its guard.
    pub(super) fn checked_read(
        &mut self,
        span: Span,
        source: Source,
        coords: Vec<Expr>,
    ) -> Flow<(Vec<Expr>, Expr)> {
        let key = (source, coords.clone());
        let mut read = match self.checks.certain.contains_key(&key) {
            true => Narrowed {
                coords,
                guard: Expr::bool(true),
                is_certain: true,
            },
            false => self.narrowed(coords, matches!(source, Source::Stage(_))),
        };
        if self.state.tests().is_empty() && read.is_certain {
            let order = self.checks.certain.len();
            self.checks.certain.entry(key).or_insert(order);
        }
        match source {
            Source::Stage(stage) => self.note_stage_read(stage, &mut read),
            _ if self.is_boundary => {}
            _ => self.check_input(span, source, &mut read)?,
        }
        Ok((read.coords, read.guard))
    }

    fn note_stage_read(&mut self, stage: StageId, read: &mut Narrowed) {
        let mut is_certain = read.is_certain;
        if !read.coords.iter().all(|&coord| self.is_of_ranges(coord)) {
            self.checks.unowned.push(Moving::Stage(stage));
        }
        if !read
            .coords
            .iter()
            .all(|&coord| self.reaches_ends(coord, read.guard))
        {
            self.checks.loose_stages.insert(stage);
        }
        for coord in &mut read.coords {
            if self.is_endless(*coord) {
                (is_certain, self.checks.has_wild_index) = (false, true);
            } else if !self.algebra.is_placed(*coord) {
                is_certain = false;
                self.checks.has_wild_index |= self.algebra.makeup(*coord).is_wild();
            } else if self.sources.stages[stage.0].is_boundary
                && coord.contains(&mut |node| node.scalar().is_float())
                && !within(self.algebra.limits(*coord), Scalar::I32.limits())
            {
                // A float can saturate, and a boundary condition takes one more than that too.
                *coord = coord.clamp(i64::from(i32::MIN), i64::from(i32::MAX));
            }
        }
        self.checks
            .doubtful_stages
            .extend((!is_certain).then_some(stage));
    }

    fn check_input(&mut self, span: Span, source: Source, read: &mut Narrowed) -> Flow<()> {
        let dims = self.sources.regions[&source].clone();
        let (mut guard, mut is_doubtful) = (read.guard, false);
        for (place, (coord, dim)) in read.coords.iter_mut().zip(dims).enumerate() {
            let Dimension { min, extent } = dim;
            // Users' own clamps and tests take the input to start at 0, and so may the entry checks.
            let usual = read
                .guard
                .and(min.expr().equals(0))
                .and(extent.expr().gt(0));
            let edges = Interval::new(min.expr(), dim.max());
            let check = self.check_for(span, *coord, read.is_certain, edges, usual);
            if check == Check::OnEntry {
                continue;
            }
            is_doubtful |= check == Check::UnlessClear;
            let name = self.pipeline.name_of(source);
            let message = vec![
                format!("`{name}` is too small in dimension {place}: an index is outside ").into(),
                min.expr().into(),
                "..".into(),
                (min.expr() + extent).into(),
            ];
            let index = self.wrapped_index(*coord);
            *coord = self.checked(
                check,
                index,
                edges,
                Cause::new(span, CauseKind::Index, message),
            )?;
            let has_points = extent.expr().gt(0);
            guard = guard.and(match check {
                Check::UnlessClear => self.all_clear().var.expr() | has_points,
                _ => has_points,
            });
        }
        read.guard = guard;
        // Its failure outlives a value that nothing uses, so its box must too.
        if is_doubtful {
            self.touch_point(span, source, read.coords.clone(), guard);
        }
        Ok(())
    }

    /// `known` holds at the read.
    fn check_for(
        &mut self,
        span: Span,
        index: Expr,
        is_certain: bool,
        edges: Interval,
        known: Expr,
    ) -> Check {
        if self.is_endless(index) {
            return Check::Always;
        }
        let is_placed = self.algebra.is_placed(index);
        if is_placed && is_certain && !self.checks.doubtful_reads.contains(&span) {
            // Only the stage's own coordinates make a difference between the points of its box.
            if !self.is_of_ranges(index) {
                self.checks.unowned.push(Moving::Unchecked(span));
            }
            return Check::OnEntry;
        }
        let interval = if is_placed {
            None
        } else {
            self.interval_of(index)
        };
        let mut facts = self.facts_here(known);
        let mut is_inside = |Interval { min, max }| {
            facts.proves(edges.min.le(min)) && facts.proves(max.le(edges.max))
        };
        let is_small = |Interval { min, max }: Interval| {
            min.as_i64()
                .zip(max.as_i64())
                .is_none_or(|(min, max)| max - min < SMALL_TABLE)
        };
        match interval {
            _ if is_placed && is_inside(Interval::point(index)) => Check::OnEntry,
            Some(interval) if is_inside(interval) => Check::OnEntry,
            _ if is_placed || interval.is_some_and(is_small) => Check::UnlessClear,
            // The entry checks find such bounds too, but for an accumulator only once its loop is known.
            _ if self.is_clamped_to(index, &mut facts, edges) => Check::OnEntry,
            _ => Check::Always,
        }
    }

    fn is_clamped_to(&mut self, index: Expr, facts: &mut Facts, edges: Interval) -> bool {
        !self.algebra.makeup(index).is_wild()
            && facts.proves(edges.min.le(index))
            && facts.proves(index.le(edges.max))
    }

    /// Fails the call where an index is outside, and returns one that never is.
    fn checked(&mut self, check: Check, index: Expr, edges: Interval, cause: Cause) -> Flow<Expr> {
        let is_outside = self.algebra.tidy(index.lt(edges.min) | index.gt(edges.max));
        let inside = self.algebra.tidy(index.clamp(edges.min, edges.max));
        if check == Check::Always {
            return self.fail_if(is_outside, cause).map(|()| inside);
        }
        self.fail_unless_clear(is_outside, cause);
        Ok(self.all_clear().var.expr().select(index, inside))
    }

    /// Checks a `usize` against an array's length. It is true if the entry checks will see to a table's
    /// own read, whose index is then exact and has no clamp.
    pub(super) fn check_item(
        &mut self,
        span: Span,
        at: Expr,
        length: usize,
        is_table: bool,
    ) -> Flow<bool> {
        let cause = Cause::saying(
            span,
            CauseKind::Index,
            &format!("index out of bounds: the len is {length}"),
        );
        let is_outside = self.algebra.tidy(at.ge(length as i64));
        if within(self.algebra.limits(at), (0, length as i128 - 1))
            || self.is_impossible(is_outside)
        {
            return Ok(false);
        }
        if !self.algebra.is_placed(at)
            || self.algebra.is_of_arguments(at)
            || self.algebra.makeup(at).scrambled
        {
            return self.fail_if(is_outside, cause).map(|()| false);
        }
        let index = match is_table || self.algebra.is_exact(at, false) || self.is_sum(at) {
            true => self.algebra.index(at),
            false => return self.fail_if(is_outside, cause).map(|()| false),
        };
        let Narrowed {
            mut coords,
            guard,
            is_certain,
        } = self.narrowed(vec![index], false);
        let edges = Interval::new(Expr::index(0), Expr::index(length as i64 - 1));
        let (is_certain, known) = (
            is_certain && self.reaches_ends(index, guard),
            self.checks.unowned.len(),
        );
        let check = self.check_for(span, index, is_certain, edges, guard);
        if self.checks.unowned.len() > known {
            self.checks.unowned.push(Moving::UncheckedItem(span));
        }
        if check == Check::OnEntry && guard.is_true() && coords[0] == index && is_table {
            return Ok(true);
        }
        if check != Check::OnEntry {
            coords[0] = self.checked(check, index, edges, cause)?;
        }
        let source = Source::Table(self.blank_table(span, length));
        self.touch_point(span, source, coords, guard);
        Ok(false)
    }

    /// Shows the entry checks a read of an input or a table.
    fn touch_point(&mut self, span: Span, source: Source, coords: Vec<Expr>, guard: Expr) {
        let scalar = match source {
            Source::Input(input) => self.pipeline.inputs[input.0].scalar,
            _ => Scalar::Bool,
        };
        let read = Read {
            source,
            component: 0,
            coords,
            guard,
        };
        let read = Expr::new(Kind::Read(read), scalar.into());
        self.pipeline.spans.entry(read).or_insert(span);
        self.touch(read);
    }

    /// Whether a `usize` is a sum of coordinates, which is outside any array whether or not it wraps.
    fn is_sum(&mut self, at: Expr) -> bool {
        let sum = Linear::of(self.algebra.unwrapped_index(at));
        sum.terms
            .iter()
            .all(|(term, factor)| term.as_var().is_some() && factor.abs() == 1)
    }

    /// A table that stands for any array of a length in the entry checks.
    fn blank_table(&mut self, span: Span, length: usize) -> TableId {
        let (tables, name) = (&mut self.pipeline.tables, format!("[_; {length}]"));
        TableId(
            tables
                .iter()
                .position(|table| table.name == name)
                .unwrap_or_else(|| {
                    let values = vec![Expr::bool(false); length];
                    tables.push(Table {
                        name,
                        span,
                        scalar: Scalar::Bool,
                        extents: vec![length],
                        values,
                    });
                    tables.len() - 1
                }),
        )
    }

    /// Whether an index moves with a loop that has no range.
    fn is_endless(&self, index: Expr) -> bool {
        self.state
            .loops
            .iter()
            .any(|open| Fold::is_endless_at(open.end) && index.uses(open.var))
    }

    /// Whether only arguments and the variables of ranges are in an index.
    fn is_of_ranges(&self, index: Expr) -> bool {
        let is_ranged = |var| self.state.loops.iter().any(|open| open.var == var);
        index
            .vars()
            .into_iter()
            .all(|var| self.algebra.arguments.contains(&var) || is_ranged(var))
    }

    /// Whether an index is sure to take both ends of its interval, if the present stage's coordinates take theirs. A
    /// stage may have gaps, so no two coordinates need be at their ends together, and none at the end that a guard gives it.
    fn reaches_ends(&self, index: Expr, guard: Expr) -> bool {
        let terms = Linear::of(index).terms.into_iter().map(|(term, _)| term);
        let moving = Vec::from_iter(terms.filter(|&term| !self.algebra.is_of_arguments(term)));
        let coordinates = moving.iter().filter(|&&term| !self.is_of_ranges(term));
        moving.iter().all(|term| term.as_var().is_some())
            && coordinates.count() <= usize::from(self.is_of_ranges(guard))
    }

    /// What holds here whatever the tests around say, and `known`.
    fn facts_here(&mut self, known: Expr) -> Facts {
        let mut facts = Facts::default();
        for dim in self.sources.regions.values().flatten() {
            facts.dimension(dim.min, dim.extent);
        }
        for precondition in &self.pipeline.preconditions {
            facts.assume(precondition.condition);
        }
        for open in &self.state.loops {
            facts.range(open.var, open.start, open.end - 1);
        }
        facts.assume(known);
        facts
    }

    /// Whether a condition can be shown never to hold here.
    pub(super) fn is_impossible(&mut self, bad: Expr) -> bool {
        if bad.is_constant() {
            return bad.is_false();
        }
        let tests = self.state.tests().into_iter();
        let known = Expr::all(tests.map(|(test, holds)| if holds { test } else { !test }));
        let mut facts = self.facts_here(known);
        let (tested, parts) = (self.algebra.tidy(known).conjuncts(), bad.conjuncts());
        if parts
            .iter()
            .any(|&part| tested.contains(&self.algebra.tidy(!part)))
            || facts.proves(!bad)
        {
            return true;
        }
        // What is read of a stage is bounded by the stage's definition.
        parts.into_iter().any(|part| {
            let Kind::Compare(_, a, b) = *part.kind() else {
                return false;
            };
            for side in [a, b]
                .into_iter()
                .filter(|side| side.scalar().is_integer() && !side.is_constant())
            {
                let interval = self
                    .interval_of(side)
                    .and_then(|it| it.min.as_int().zip(it.max.as_int()));
                if let Some((min, max)) =
                    interval.filter(|&limits| within(limits, side.scalar().limits()))
                {
                    facts.assume(
                        side.ge(Expr::int(side.ty(), min)) & side.le(Expr::int(side.ty(), max)),
                    );
                }
            }
            facts.proves(!part)
        })
    }

    /// Bounds on an integer from data, if there are any that will still hold once the loops around are known.
    fn interval_of(&mut self, value: Expr) -> Option<Interval> {
        let is_unsettled =
            &mut |node: Expr| matches!(node.kind(), Kind::Read(read) if self.is_unsettled(read));
        if value.contains(is_unsettled) {
            return None;
        }
        let updates = self
            .pipeline
            .stages
            .iter()
            .map(|stage| stage.updates.len())
            .sum();
        let sizes = [
            self.pipeline.stages.len() + self.pipeline.tables.len(),
            updates,
            self.pipeline.preconditions.len(),
        ];
        self.checks.bounds.take_if(|(known, _)| *known != sizes);
        let (_, bounds) = self.checks.bounds.get_or_insert_with(|| {
            let mut bounds = Bounds::new(&self.pipeline);
            bounds.states.extend(&self.sources.states);
            (sizes, bounds)
        });
        let interval = bounds.of(value, &[]).ok()?;
        [interval.min, interval.max]
            .iter()
            .all(|&end| self.algebra.is_placed(end))
            .then_some(interval)
    }

    /// Arithmetic on data that nothing bounds must wrap, as it does in Rust.
    fn wrapped_index(&mut self, index: Expr) -> Expr {
        match self.algebra.makeup(index).is_wild() && self.interval_of(index).is_none() {
            true => self.algebra.narrow(index).cast(Scalar::Index),
            false => index,
        }
    }

    /// The reads that were left to the entry checks in stages that may not be needed all over their boxes.
    pub fn newly_doubtful(&self) -> Set<Span> {
        let mut doubtful = Set::default();
        for (stages, is_loose) in [
            (&self.checks.doubtful_stages, false),
            (&self.checks.loose_stages, true),
        ] {
            let (mut pending, mut stages) =
                (Vec::from_iter(stages.iter().copied()), stages.clone());
            while let Some(stage) = pending.pop() {
                for read in self.checks.owned.get(&stage).into_iter().flatten() {
                    match *read {
                        Moving::Stage(producer) => {
                            pending.extend(stages.insert(producer).then_some(producer))
                        }
                        Moving::Unchecked(_) if is_loose => {}
                        Moving::Unchecked(span) | Moving::UncheckedItem(span) => {
                            doubtful.extend([span])
                        }
                    }
                }
            }
        }
        doubtful
    }

    /// No call is all clear if data can put a doubtful read anywhere.
    pub(super) fn settle_clearance(&mut self) {
        let Some(clearance) = self
            .pipeline
            .clearance
            .filter(|it| it.covers_reads && self.checks.has_wild_index)
        else {
            return;
        };
        let pipeline = &self.pipeline;
        let inputs = (0..pipeline.inputs.len()).map(|id| Source::Input(InputId(id)));
        let mut sources =
            inputs.chain((0..pipeline.tables.len()).map(|id| Source::Table(TableId(id))));
        let is_bounded = Regions::new(pipeline, &pipeline.stages)
            .of_call()
            .is_ok_and(|flow| {
                sources.all(|source| {
                    flow.needed
                        .get(&source)
                        .is_none_or(|region| region.is_bounded())
                })
            });
        if !is_bounded {
            self.pipeline.clearance = None;
            self.replace_in_stages(Map::from_iter([(clearance.var.expr(), Expr::bool(false))]));
        }
    }
}
