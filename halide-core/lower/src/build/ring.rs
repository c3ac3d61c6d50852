//! Ring buffers: a stage computes the coming iterations of a loop while its consumer is in earlier ones.
//!
//! The stage's hoisted memory has several *slots*, and iteration `i` uses slot `i % slots`. The loop runs
//! in *rounds* of half as many iterations as there are slots, with the consumer one round behind. So the
//! two never use the same slot at once. With two slots:
//!
//! ```text
//! for round in 0..=tiles:
//!     side by side:
//!         if round < tiles:  tile `round` of f, into slot round % 2
//!         if round > 0:      tile `round - 1` of out, from the other slot
//! ```
//!
//! Each side is the loop's ordinary level, with only the stages that it needs. A stage of that level that
//! has no ring is computed by each side that reads it, in storage of that side's own.
//!
//! A concurrent stage that is not hoisted, and has no other stage to run beside, gets a ring just
//! outside the loop.

use super::frame::Frame;
use super::level::side_by_side;
use super::loops::Steps;
use super::versions::WithFrame;
use super::{Builder, Mode};
use crate::flatten::{Flat, allocate, component_buffers};
use halide_analysis::regions::Flow;
use halide_ir::{
    Block, Buffer, Expr, Loop, LoopKind, Memory, Realization, Source, StageId, Stmt, Var,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use halide_schedule::{DEFAULT_SLOTS, NestLoop};

/// The stages that work ahead in one loop.
pub struct Ring {
    members: Vec<Member>,
    /// Groups of them that do not read each other, with all else that each group computes.
    tasks: Vec<Vec<StageId>>,
    /// How many iterations make a round.
    round: i64,
}

struct Member {
    stage: StageId,
    /// Its slot, in terms of the loop's counter.
    flat: Flat,
    /// The memory to allocate around the loop, unless the stage is hoisted.
    unhoisted: Option<(Vec<Buffer>, Vec<Expr>, Memory)>,
}

impl<'a> Builder<'a> {
    /// Refuses a stage that needs a ring buffer, and is being computed without one.
    pub(super) fn refuse_without_ring(&self, stage: StageId) -> Result<()> {
        let own = self.plan.of(stage);
        let lacks_ring =
            own.ring_slots().is_some() && !self.externals.contains_key(&Source::Stage(stage));
        let span = own.ring.map(|(_, span)| span).or(own.concurrent);
        if let Some(span) = span.filter(|_| lacks_ring && self.mode == Mode::Fast) {
            refuse!(
                span,
                "`{}` cannot work ahead of its consumer: that needs an unfolded stage with dimensions, in a serial \
                 loop of a CPU schedule that is not shared and has no `break`, and the two cannot both read \
                 a stage that is computed in that loop and stored outside it",
                self.plan.name(stage)
            );
        }
        Ok(())
    }

    /// The ring buffers of the loop at `at`, if it has any and they can work.
    pub(super) fn ring(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        steps: Steps,
    ) -> Result<Option<Ring>> {
        let (plan, var) = (self.plan, frame.vars[at]);
        let computed = &frame.placed[at + 1].computed;
        let mut stages = computed.clone();
        stages.retain(|&stage| {
            let own = plan.of(stage);
            (own.ring_slots().is_some() || self.would_run_alone(stage, computed))
                && own.folds.is_empty()
                && !own.dim_names.is_empty()
        });
        if stages.is_empty()
            || frame.nest.loops[at].kind != LoopKind::Serial
            || self.flags.contains_key(&var)
            || self.in_vector()
            || plan.uses_gpu()
        {
            return Ok(None);
        }
        let flow = self.flow_at(frame, at + 1, steps.sliding)?;
        stages.retain(|stage| flow.stored.contains_key(stage));
        let slots = stages
            .iter()
            .map(|&stage| plan.of(stage).ring_slots().unwrap_or(DEFAULT_SLOTS));
        let Some(round) = slots.min().map(|slots| slots / 2) else {
            return Ok(None);
        };
        let tasks = self.ring_tasks(&stages, &flow);
        self.lend(&stages, &flow);
        let consumer = self.flow_at(frame, at + 1, steps.sliding)?;
        self.take_back(&stages);
        if !self.are_apart(&tasks, &consumer) {
            return Ok(None);
        }
        let whole = self.flow_at(frame, at, None)?;
        let mut members = Vec::new();
        for stage in stages {
            members.push(self.lay_out_ring(stage, var, steps, [&flow, &whole])?);
        }
        Ok(Some(Ring {
            members,
            tasks,
            round,
        }))
    }

    /// Whether a concurrent stage, whose storage no directive has placed, has none among `computed` to run beside.
    fn would_run_alone(&self, stage: StageId, computed: &[StageId]) -> bool {
        let (own, graph) = (self.plan.of(stage), &self.regions.graph);
        let is_in_line = |&other: &StageId| {
            other == stage || graph.depends_on(stage, other) || graph.depends_on(other, stage)
        };
        own.concurrent.is_some()
            && own.compute_level().is_some()
            && own.store.is_none()
            && own.hoist.is_none()
            && computed.iter().all(is_in_line)
    }

    /// Groups the stages so that each is with those that it reads, and adds what else they compute.
    fn ring_tasks(&self, stages: &[StageId], flow: &Flow) -> Vec<Vec<StageId>> {
        let mut tasks: Vec<Vec<StageId>> = Vec::new();
        for &stage in stages {
            let mut task = self.regions.graph.upstream([stage]);
            task.retain(|other| flow.stored.contains_key(other));
            let own = Vec::from_iter(stages.iter().filter(|other| task.contains(other)));
            for joined in
                tasks.extract_if(.., |other| own.iter().any(|stage| other.contains(stage)))
            {
                task.retain(|stage| !joined.contains(stage));
                task.extend(joined);
            }
            tasks.push(task);
        }
        tasks
    }

    /// Whether each task can run on its own: it shares no loops with the rest, and no memory outside the rings.
    fn are_apart(&self, tasks: &[Vec<StageId>], consumer: &Flow) -> bool {
        tasks.iter().all(|task| {
            task.iter().all(|stage| {
                let own = self.plan.of(*stage);
                let sides = tasks.iter().filter(|other| other.contains(stage)).count()
                    + usize::from(consumer.stored.contains_key(stage));
                let units = self.units.iter().filter(|unit| unit.contains(stage));
                (sides == 1 || own.store.is_none() && own.hoist.is_none())
                    && units.flatten().all(|partner| task.contains(partner))
            })
        })
    }

    /// The slot of a stage for one step. `flow` has the regions of that step, and `whole` those of the loop.
    fn lay_out_ring(
        &mut self,
        stage: StageId,
        var: Var,
        steps: Steps,
        [flow, whole]: [&Flow; 2],
    ) -> Result<Member> {
        let own = self.plan.of(stage);
        self.regions
            .require_bounded(Source::Stage(stage), &whole.stored[&stage])?;
        let mark = self.facts.mark();
        self.facts.range(var, -steps.early, steps.extent - 1);
        let mut dims = self.stored_dims(stage, &flow.stored[&stage]);
        self.facts.rewind(mark);
        // All the slots have one size.
        for (dim, widest) in dims
            .iter_mut()
            .zip(self.stored_dims(stage, &whole.stored[&stage]))
        {
            if dim.room.uses(var) || dim.room.uses(steps.counter) {
                dim.room = widest.room;
            }
        }
        let rooms = Vec::from_iter(dims.iter().map(|dim| dim.room));
        let slots = own.ring_slots().unwrap_or(DEFAULT_SLOTS);
        let (buffers, unhoisted) = match own.hoist {
            Some((_, span)) => (self.take_hoisted(stage, span, &rooms, slots)?, None),
            None => {
                let buffers = component_buffers(self.plan.name(stage), &self.components(stage));
                let extents = [&rooms[..], &[Expr::index(slots)]].concat();
                let memory = self.memory(stage, &extents)?;
                (buffers.clone(), Some((buffers, extents, memory)))
            }
        };
        let outermost = &mut dims[own.storage_order[rooms.len() - 1]];
        outermost.min = outermost.min - steps.counter.expr().rem_euclid(slots) * outermost.room;
        let realization = Realization {
            stage,
            name: self.plan.name(stage).to_owned(),
            components: self.components(stage),
            dims,
            order: own.storage_order.clone(),
            memory: Memory::Heap,
            hoisted: None,
            body: Block::new(),
        };
        let flat = Flat::of(&realization, &buffers);
        crate::origins::note_layout(&mut self.origins, Source::Stage(stage), &flat, None);
        Ok(Member {
            stage,
            flat,
            unhoisted,
        })
    }

    /// The loop at `at`, in rounds.
    pub(super) fn ring_loop(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        each: NestLoop,
        steps: Steps,
        ring: &Ring,
    ) -> Result<Block> {
        let stages = Vec::from_iter(ring.members.iter().map(|member| member.stage));
        for Member { stage, flat, .. } in &ring.members {
            self.externals.insert(Source::Stage(*stage), flat.clone());
        }
        let round = Var::index(&format!("{}.round", frame.vars[at].name()));
        let rounds = self.facts.simplify(steps.count.div_ceil(ring.round) + 1);
        let block = self.emit_loop(frame, each, round, rounds, &mut |builder| {
            let (mut beside, mut own) = (Vec::new(), Block::new());
            for task in &ring.tasks {
                let mut produce = |builder: &mut Self, frame: &Frame<'a>| {
                    let flow = builder.flow_at(frame, at + 1, steps.sliding)?;
                    let placed = frame.placed[at + 1].among(task);
                    builder.open_level(&placed, &flow, steps.sliding, &mut |_| Ok(Block::new()))
                };
                let code =
                    builder.round(frame, at, steps, (round.expr(), ring.round), &mut produce)?;
                let is_concurrent = |stage: &StageId| {
                    task.contains(stage) && builder.plan.of(*stage).concurrent.is_some()
                };
                match stages.iter().any(is_concurrent) {
                    true => beside.push(code),
                    false => own.extend(code),
                }
            }
            let mut consume = |builder: &mut Self, frame: &Frame<'a>| {
                let flow = builder.flow_at(frame, at + 1, steps.sliding)?;
                builder.lend(&stages, &flow);
                let block = builder.level(frame, at + 1, steps.sliding);
                builder.take_back(&stages);
                block
            };
            own.extend(builder.round(
                frame,
                at,
                steps,
                (round.expr() - 1, ring.round),
                &mut consume,
            )?);
            beside.push(own);
            Ok(side_by_side(beside))
        });
        for stage in stages {
            self.externals.remove(&Source::Stage(stage));
        }
        let unhoisted = ring.members.iter().flat_map(|member| &member.unhoisted);
        Ok(unhoisted.fold(block?, |block, (buffers, extents, memory)| {
            allocate(buffers, extents, *memory, block)
        }))
    }

    /// Builds `then` in each step of one round, which has this number and at most this length.
    fn round(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        steps: Steps,
        (number, length): (Expr, i64),
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let (turn, counter) = (Var::index("turn"), steps.counter);
        let mark = self.facts.mark();
        self.facts.range(counter, Expr::index(0), steps.count - 1);
        let step = self.step(frame, at, steps, then)?;
        self.facts.rewind(mark);
        let value = number * length + turn;
        let exists = value.ge(0).likely() & value.lt(steps.count).likely();
        let body = Stmt::when(exists, [vec![Stmt::Let(counter, value)], step].concat());
        Ok(vec![Stmt::For(Loop::serial(
            turn,
            Expr::index(length),
            body,
        ))])
    }

    /// Makes stages available that another side has computed.
    fn lend(&mut self, stages: &[StageId], flow: &Flow) {
        for &stage in stages {
            self.available
                .insert(Source::Stage(stage), flow.stored[&stage].clone());
        }
    }

    fn take_back(&mut self, stages: &[StageId]) {
        for &stage in stages {
            self.available.remove(&Source::Stage(stage));
        }
    }
}
