//! The loops of one definition.
//!
//! Each loop is one turn through these methods:
//!
//! 1. `position` guards spare iterations, and may build a tile twice (`versions.rs`).
//! 2. `level` computes the stages that are placed there.
//! 3. `inside` evaluates ranges that come from data, or ends with the statement.
//! 4. `run_loop` decides what kind the loop can really be, and `emit_loop` writes it around the
//!    next `position`.

use super::frame::{Frame, Root};
use super::level::Placed;
use super::sliding::Sliding;
use super::versions::WithFrame;
use super::{Builder, Mode, OpenLoop, Then};
use halide_analysis::bounds::Interval;
use halide_analysis::regions::{Flow, Needs, Region, Scope};
use halide_ir::{
    Block, Expr, GPU, Kind, Loop, LoopKind, LoopRange, Masks, Source, StageId, Stmt, Tail, Var,
};
use halide_manifest::diagnostic::{Diagnostic, Result, Span};
use halide_manifest::refuse;
use halide_schedule::{
    Factor, MAX_LANES, MAX_UNROLLED, Nest, NestLoop, Placement, Step, sources_read,
};
use std::rc::Rc;

/// The steps that a loop makes: its own iterations, after any in which sliding windows fill.
#[derive(Clone, Copy)]
pub struct Steps<'b> {
    /// Counts from 0. It is the loop's own variable unless the loop starts early.
    pub counter: Var,
    /// The sum of the next two.
    pub count: Expr,
    pub early: Expr,
    pub extent: Expr,
    pub sliding: Option<&'b Sliding>,
}

impl<'a> Builder<'a> {
    /// One definition over a region. Its specialisations from number `first` on are tried in order,
    /// and `nest` itself serves where none of their conditions holds.
    pub(super) fn definition(
        &mut self,
        stage: StageId,
        definition: usize,
        nest: &'a Nest,
        region: &Region,
        first: usize,
    ) -> Result<Block> {
        let Some((condition, special)) = nest.specializations.get(first) else {
            let frame = self.frame(stage, definition, nest, region);
            return self.position(&frame, 0);
        };
        self.branch(
            *condition,
            &mut |builder| builder.definition(stage, definition, special, region, 0),
            &mut |builder| builder.definition(stage, definition, nest, region, first + 1),
        )
    }

    pub(super) fn frame(
        &mut self,
        stage: StageId,
        definition: usize,
        nest: &'a Nest,
        region: &Region,
    ) -> Frame<'a> {
        let loops = self.plan.pipeline.stage(stage).loops(definition);
        let mut root = |(var, range)| match range {
            LoopRange::Domain(dim) => {
                let (start, extent) = self.covering(stage, region, dim);
                let is_aligned = self.plan.of(stage).aligned_bounds.contains_key(&dim);
                Root {
                    var,
                    start,
                    extent: self.facts.simplify(extent),
                    reversed: false,
                    range: None,
                    region: is_aligned.then_some(region.dims[dim]),
                }
            }
            LoopRange::Range {
                start,
                end,
                reversed,
            } => {
                let extent = self.facts.simplify((end - start).max(0));
                Root {
                    var,
                    start,
                    extent,
                    reversed,
                    range: Some((start, end)),
                    region: None,
                }
            }
        };
        let roots = loops.into_iter().map(&mut root).collect();
        let vars = nest
            .loops
            .iter()
            .map(|each| Var::index(&nest.names[each.axis]))
            .collect();
        let mut frame = Frame {
            stage,
            definition,
            nest,
            roots,
            vars,
            forms: Vec::new(),
            placed: Rc::default(),
        };
        frame.placed = Rc::new(self.placements(&frame));
        self.choose_forms(&mut frame);
        frame
    }

    /// What is placed at each position of a nest.
    fn placements(&self, frame: &Frame) -> Vec<Placed> {
        let Frame {
            stage,
            definition,
            nest,
            ..
        } = *frame;
        let mut placed = vec![Placed::default(); nest.loops.len() + 1];
        for &inner_stage in self.guests.get(&stage).into_iter().flatten() {
            for (at, placed) in placed.iter_mut().enumerate().skip(1) {
                let is_here = |level: &halide_schedule::Level| {
                    level
                        .loop_in(self.plan, stage, definition)
                        .and_then(|name| nest.find(&name.text))
                        == Some(at - 1)
                };
                placed.add(self.plan, inner_stage, &is_here);
            }
        }
        for (axis, root) in frame.roots.iter().enumerate() {
            placed[nest.leaves(axis)[0]]
                .computed
                .extend(self.unplaced_reductions(stage, &[root.start, root.extent]));
        }
        placed[nest.loops.len()]
            .computed
            .extend(self.unplaced_reductions(stage, &self.exprs_of(frame)));
        placed
    }

    pub(super) fn exprs_of(&self, frame: &Frame) -> Vec<Expr> {
        let own = self.plan.pipeline.stage(frame.stage);
        frame
            .definition
            .checked_sub(1)
            .map_or_else(|| own.values.clone(), |index| own.updates[index].exprs())
    }

    /// The stages with updates and no place that these expressions read once inlined. They are
    /// computed right where they are read.
    fn unplaced_reductions(&self, reader: StageId, exprs: &[Expr]) -> Vec<StageId> {
        let stages = sources_read(exprs)
            .into_iter()
            .filter_map(|source| match source {
                Source::Stage(id) if id != reader => Some(id),
                _ => None,
            });
        let (mut pending, mut seen): (Vec<_>, _) = (stages.collect(), halide_ir::Set::default());
        let mut found = Vec::new();
        while let Some(stage) = pending.pop() {
            if !seen.insert(stage) {
                continue;
            }
            if self.plan.is_substituted(stage) {
                pending.extend(&self.regions.graph.producers[stage.0]);
            } else if matches!(self.plan.of(stage).compute, Placement::Inline) {
                found.push(stage);
            }
        }
        found
    }

    /// Adds what the iterations inside position `at` read, if `active` holds.
    pub(super) fn add_needs(
        &mut self,
        frame: &Frame,
        at: usize,
        active: Expr,
        needs: &mut Needs,
    ) -> Result<()> {
        let scope = self.scope_inside(frame, at, active)?;
        self.regions
            .add_reads(frame.stage, frame.definition, &scope, needs)
    }

    /// The intervals of the definition's variables inside position `at`, if `active` holds.
    pub(super) fn scope_inside(&mut self, frame: &Frame, at: usize, active: Expr) -> Result<Scope> {
        let mut runs = active;
        let intervals: Vec<_> = (0..frame.roots.len())
            .map(|root| frame.interval(root, at, &mut runs))
            .collect();
        let mut scope = Scope::new(runs);
        for (root, interval) in frame.roots.iter().zip(intervals) {
            let (interval, runs) = match (interval, root.range) {
                (Some(interval), _) => (interval, Expr::bool(true)),
                (None, Some((start, end))) => self.regions.hull(frame.stage, start, end, &scope)?,
                (None, None) => (
                    Interval::new(
                        root.start,
                        halide_analysis::simplify::simplify(root.start + root.extent - 1),
                    ),
                    Expr::bool(true),
                ),
            };
            scope.push(root.var, interval, runs);
        }
        Ok(scope)
    }

    /// All that is inside the first `at` loops.
    fn position(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        self.enter(frame, at, &mut |builder, frame| {
            builder.level(frame, at, None)
        })
    }

    /// Builds `then` for the iterations at position `at` that are not spare, in each version of a tile.
    fn enter(&mut self, frame: &Frame<'a>, at: usize, then: WithFrame<'a, '_>) -> Result<Block> {
        self.when(frame.guard(at), &mut |builder| {
            builder.version_tile(frame, at, then)
        })
    }

    /// The loop at `at`, which makes these steps.
    pub(super) fn loop_of_steps(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        each: NestLoop,
        steps: Steps,
    ) -> Result<Block> {
        if let Some(ring) = self.ring(frame, at, steps)? {
            return self.ring_loop(frame, at, each, steps, &ring);
        }
        self.emit_loop(frame, each, steps.counter, steps.count, &mut |builder| {
            builder.step(frame, at, steps, &mut |builder, frame| {
                builder.level(frame, at + 1, steps.sliding)
            })
        })
    }

    /// Builds `then` inside one step of the loop at `at`, whose counter is in scope.
    pub(super) fn step(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        steps: Steps,
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        if steps.sliding.is_none() {
            return self.enter(frame, at + 1, then);
        }
        let (var, mut block) = (frame.vars[at], Block::new());
        if steps.counter != var {
            self.facts.range(var, -steps.early, steps.extent - 1);
            block.push(Stmt::Let(var, steps.counter.expr() - steps.early));
        }
        block.extend(then(self, frame)?);
        Ok(block)
    }

    /// The regions to compute at position `at`.
    pub(super) fn flow_at(
        &mut self,
        frame: &Frame,
        at: usize,
        sliding: Option<&Sliding>,
    ) -> Result<Flow> {
        let started = sliding.map_or(Expr::bool(true), |sliding| sliding.started);
        let mut needs = Needs::default();
        self.add_needs(frame, at, started, &mut needs)?;
        self.flow(needs, &mut |stage, region| {
            Ok(sliding
                .and_then(|sliding| sliding.fresh(stage))
                .unwrap_or(region))
        })
    }

    /// The stages that are placed at position `at`, and then the loops inside it.
    pub(super) fn level(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        sliding: Option<&Sliding>,
    ) -> Result<Block> {
        let started = sliding.map_or(Expr::bool(true), |sliding| sliding.started);
        let mut inside = |builder: &mut Self| {
            builder.when(started.and(frame.in_region(at)), &mut |builder| {
                Ok([builder.prefetches(frame, at)?, builder.inside(frame, at)?]
                    .into_iter()
                    .flatten()
                    .collect())
            })
        };
        if frame.placed[at].is_empty() {
            return inside(self);
        }
        self.check_inside_blocks(frame, at)?;
        let flow = self.flow_at(frame, at, sliding)?;
        self.open_level(&frame.placed[at], &flow, sliding, &mut inside)
    }

    /// The loop at `at`, or the statement if there is none.
    pub(super) fn inside(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        if at == frame.vars.len() {
            return self.statement(frame);
        }
        self.with_ranges(frame, at, &mut |builder, frame| {
            builder.with_locals(frame, at, &mut |builder, frame| {
                if !builder.begins_accumulation(frame, at) {
                    return builder.next_loop(frame, at);
                }
                builder.version_tile_of_points(frame, at, &mut |builder, frame| {
                    builder.accumulate(frame, at)
                })
            })
        })
    }

    pub(super) fn next_loop(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        if frame.nest.loops[at].is_expanded() {
            self.version_expanded(frame, at)
        } else if self.begins_kernel(frame, at) {
            self.version_kernel(frame, at)
        } else {
            self.run_loop(frame, at)
        }
    }

    /// Evaluates the ranges that come from data, if their first loop is at `at`.
    pub(super) fn with_ranges(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        then: &mut dyn FnMut(&mut Self, &Frame<'a>) -> Result<Block>,
    ) -> Result<Block> {
        let is_computed = |end: Expr| end.has_reads() || end.has_folds();
        let begins = |&axis: &usize| {
            let Root { start, extent, .. } = frame.roots[axis];
            (is_computed(start) || is_computed(extent)) && frame.nest.leaves(axis)[0] == at
        };
        let Some(axis) = (0..frame.roots.len()).find(begins) else {
            return then(self, frame);
        };
        let ends =
            self.inliner
                .expand(&[frame.start(axis), frame.extent(axis)], &[], frame.stage)?;
        self.evaluate(frame, &ends, &mut |builder, ends| {
            let (mut frame, mark) = (frame.clone(), builder.facts.mark());
            let [start, extent] = ["start", "extent"]
                .map(|end| Var::index(&format!("{}.{end}", frame.nest.names[axis])));
            let mut block = vec![Stmt::Let(start, ends[0]), Stmt::Let(extent, ends[1])];
            builder.facts.define(extent, ends[1]);
            builder.strays.note_range(start, ends);
            (frame.roots[axis].start, frame.roots[axis].extent) = (start.expr(), extent.expr());
            builder.settle_factors(&mut frame, at);
            block.extend(builder.with_ranges(&frame, at, then)?);
            builder.facts.rewind(mark);
            Ok(block)
        })
    }

    /// The loop at `at`. It is vectorised or unrolled as directed only if its extent is a constant and
    /// the mode allows that. A partial step is otherwise masked, or serial.
    pub(super) fn run_loop(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        let (each, var) = (frame.nest.loops[at], frame.vars[at]);
        let extent = self.facts.simplify(frame.extent(each.axis));
        let mut body = |builder: &mut Self| builder.position(frame, at + 1);
        if each.kind.is_gpu() {
            return self.gpu_loop(frame, at, extent, &mut body);
        }
        let kind = match (each.kind, self.mode, extent.as_i64()) {
            (LoopKind::Parallel, ..) => LoopKind::Parallel,
            (LoopKind::Vectorized, Mode::Fast | Mode::Edge, Some(2..)) => LoopKind::Vectorized,
            (LoopKind::Unrolled, Mode::Fast, Some(2..)) => LoopKind::Unrolled,
            (LoopKind::Unrolled, _, Some(2..)) if self.in_fast_kernel => LoopKind::Unrolled,
            (LoopKind::Vectorized | LoopKind::Unrolled, _, None) => {
                let guarded = match self.few_copies(frame, at, extent) {
                    Some(copies) => Some((LoopKind::Unrolled, copies)),
                    None => self.masked_lanes(frame, at)?.map(|it| (each.kind, it)),
                };
                if let Some((kind, lanes)) = guarded {
                    let mut masked =
                        |builder: &mut Self| builder.when(var.expr().lt(extent), &mut body);
                    return self.emit_loop(
                        frame,
                        NestLoop { kind, ..each },
                        var,
                        lanes,
                        &mut masked,
                    );
                }
                LoopKind::Serial
            }
            _ => LoopKind::Serial,
        };
        let each = NestLoop { kind, ..each };
        let in_order = matches!(
            frame.nest.loops[at].kind,
            LoopKind::Serial | LoopKind::Unrolled
        );
        if in_order && self.has_slider(&frame.placed[at + 1]) && frame.guard(at + 1).is_true() {
            return self.when(extent.gt(0), &mut |builder| {
                builder.sliding_loop(frame, at, each, extent)
            });
        }
        let steps = Steps {
            counter: var,
            count: extent,
            extent,
            early: Expr::index(0),
            sliding: None,
        };
        self.loop_of_steps(frame, at, each, steps)
    }

    /// The lanes of a masked vector for a partial step of the loop at `at`, or its guarded copies,
    /// where that is faster than a serial loop.
    fn masked_lanes(&mut self, frame: &Frame, at: usize) -> Result<Option<Expr>> {
        let each = frame.nest.loops[at];
        let Some((index, Step::Split(split))) = frame.origin(each.axis) else {
            return Ok(None);
        };
        let form = frame.forms[index];
        if self.mode == Mode::Fast && split.factor == Factor::Whole && form.factor.is_none() {
            return Err(self.no_constant_bound(frame, at));
        }
        if each.kind == LoopKind::Unrolled {
            let mut domains = (0..frame.roots.len()).filter(|&it| frame.roots[it].range.is_none());
            let is_side = domains.any(|root| frame.nest.leaves(root).contains(&at));
            let is_guarded =
                self.in_fast_kernel && is_side && !self.has_slider(&frame.placed[at + 1]);
            return Ok(form
                .factor
                .filter(|steps| is_guarded && steps.is_constant()));
        }
        let masks = match self.in_kernel() {
            true => GPU.instructions.masks,
            false => self.target.instructions().masks,
        };
        if masks == Masks::None {
            return Ok(None);
        }
        // Outside a tile, only an image narrower than one vector has a partial step that shifts.
        let is_rare = form.tail == Tail::ShiftInwards
            && split.old < frame.nest.roots
            && self
                .constant_bound(frame.extent(split.old), MAX_UNROLLED)
                .is_none();
        let is_simple = frame.placed[at + 1..].iter().all(Placed::is_empty);
        let own = self.plan.pipeline.stage(frame.stage);
        let mut is_narrow =
            |node: Expr| matches!(node.kind(), Kind::Read(_)) && !masks.suit(node.scalar().bytes());
        let has_masks = own
            .values
            .iter()
            .all(|value| masks.suit(value.scalar().bytes()))
            && !self
                .exprs_of(frame)
                .iter()
                .any(|expr| expr.contains(&mut is_narrow));
        let worthwhile = self.mode != Mode::Plain && !is_rare && is_simple && has_masks;
        Ok(form
            .factor
            .filter(|lanes| worthwhile && lanes.as_i64() > Some(1)))
    }

    /// The error for a vectorised or unrolled loop that may be of any length.
    pub(super) fn no_constant_bound(&self, frame: &Frame, at: usize) -> Diagnostic {
        let each = frame.nest.loops[at];
        let (name, stage) = (&frame.nest.names[each.axis], self.plan.name(frame.stage));
        Diagnostic::new(
            each.span,
            format!(
                "loop `{name}` of `{stage}` has no constant bound of at most {MAX_UNROLLED}; split it, give it a `bound`, or compute `{stage}` in a tile"
            ),
        )
    }

    /// A loop through `0..extent`.
    pub(super) fn emit_loop(
        &mut self,
        frame: &Frame,
        each: NestLoop,
        var: Var,
        extent: Expr,
        body: Then<'a, '_>,
    ) -> Result<Block> {
        let NestLoop { kind, span, .. } = each;
        let count = extent.as_i64().unwrap_or(1);
        let together = self
            .path
            .iter()
            .filter(|outer| outer.kind == kind)
            .fold(count, |total, outer| total.saturating_mul(outer.count));
        match kind {
            LoopKind::Vectorized if together > MAX_LANES => refuse!(
                span,
                "this makes vectors of {together} lanes, and the limit is {MAX_LANES}"
            ),
            LoopKind::Unrolled if together > MAX_UNROLLED => refuse!(
                span,
                "this unrolls a body {together} times, and the limit is {MAX_UNROLLED}"
            ),
            LoopKind::Parallel => self.require_plain_host(span, "a parallel loop")?,
            _ => {}
        }
        let mark = self.facts.mark();
        self.facts.range(var, Expr::index(0), extent - 1);
        self.path.push(OpenLoop { kind, count });
        let mut body = body(self)?;
        self.path.pop();
        self.facts.rewind(mark);
        if kind == LoopKind::Parallel && self.plan.of(frame.stage).streams.is_some() {
            body.push(Stmt::StreamFence);
        }
        if !kind.is_parallel() && self.threads_trade_points(frame, var) {
            body.push(Stmt::Barrier);
        }
        let partition = each.partition && self.mode == Mode::Fast;
        Ok(vec![Stmt::For(Loop {
            kind,
            partition,
            span,
            flag: self.flag_of(var, kind, &mut body),
            ..Loop::serial(var, extent, body)
        })])
    }

    /// Refuses what needs the runtime, where only lanes or a GPU's threads are running.
    pub(super) fn require_plain_host(&self, span: Span, what: &str) -> Result<()> {
        self.refuse_in_kernel(span, what)?;
        self.refuse_in_vector(span, what)
    }

    pub(super) fn refuse_in_vector(&self, span: Span, what: &str) -> Result<()> {
        if self
            .path
            .iter()
            .any(|outer| outer.kind == LoopKind::Vectorized)
        {
            refuse!(span, "{what} cannot be inside a vectorised loop");
        }
        Ok(())
    }
}
