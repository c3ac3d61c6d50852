//! One level: the storage that opens there, and the stages that are computed there, in order.
//!
//! Stages are computed producers first, and each one's storage stays open around all that follows.
//! Concurrent stages are gathered into *waves*, whose members do not read each other. If `a` and `b`
//! are concurrent and `c` reads both, the first wave runs `a` beside `b`, and the second runs `c`.

use super::sliding::Sliding;
use super::{Builder, Then};
use halide_analysis::regions::{Flow, Needs, Region};
use halide_ir::{Block, Expr, Loop, LoopKind, Source, StageId, Stmt, Var};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Level, Plan, reporter_among};

/// The stages that name one level.
#[derive(Clone, Default)]
pub struct Placed {
    pub computed: Vec<StageId>,
    pub stored: Vec<StageId>,
    pub hoisted: Vec<StageId>,
}

impl Placed {
    pub fn add(&mut self, plan: &Plan, stage: StageId, is_here: &dyn Fn(&Level) -> bool) {
        let own = plan.of(stage);
        let computed = own.compute_level().is_some_and(is_here);
        let stored = own.store.as_ref().is_some_and(|(level, _)| is_here(level));
        self.computed.extend(computed.then_some(stage));
        self.stored.extend(stored.then_some(stage));
        self.hoisted.extend(
            own.hoist
                .as_ref()
                .is_some_and(|(level, _)| is_here(level))
                .then_some(stage),
        );
    }

    /// Adds the stages of another level that are not here already.
    pub fn include(&mut self, other: &Placed) {
        for (own, others) in [
            (&mut self.computed, &other.computed),
            (&mut self.stored, &other.stored),
            (&mut self.hoisted, &other.hoisted),
        ] {
            own.retain(|stage| !others.contains(stage));
            own.extend(others);
        }
    }

    /// Those of these stages that are among `stages`.
    pub fn among(&self, stages: &[StageId]) -> Placed {
        let keep = |own: &[StageId]| {
            Vec::from_iter(own.iter().copied().filter(|stage| stages.contains(stage)))
        };
        Placed {
            computed: keep(&self.computed),
            stored: keep(&self.stored),
            hoisted: keep(&self.hoisted),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.computed.is_empty() && self.stored.is_empty() && self.hoisted.is_empty()
    }
}

/// What opens next at a level. Each item is around all the later ones.
enum Item {
    Hoist(StageId),
    Store(StageId),
    /// Storage for a stage that is stored where it is computed.
    Realize(StageId),
    /// Sequences of units that may run at the same time.
    Wave(Vec<Vec<Unit>>),
    /// A concurrent stage that works an iteration ahead, beside all the later items.
    Ahead(Unit),
    /// The iteration at this place among the pipeline's.
    Iteration(usize),
}

/// Stages that share loops, or just one.
type Unit = Vec<StageId>;

/// The regions of the stages at a level, and how they slide along its loop.
#[derive(Clone, Copy)]
pub struct Context<'b> {
    pub flow: &'b Flow,
    pub sliding: Option<&'b Sliding>,
}

impl<'a> Builder<'a> {
    /// Passes needs up to the stages that have been computed.
    pub(super) fn flow(
        &mut self,
        needs: Needs,
        adjust: &mut dyn FnMut(StageId, Region) -> Result<Region>,
    ) -> Result<Flow> {
        let available = &self.available;
        self.regions.flow(
            needs,
            &|stage| available.contains_key(&Source::Stage(stage)),
            adjust,
        )
    }

    /// Whether a stage that is computed at this level keeps its values from one iteration to the next.
    pub(super) fn has_slider(&self, placed: &Placed) -> bool {
        placed
            .computed
            .iter()
            .any(|stage| self.plan.of(*stage).store.is_some() && !placed.stored.contains(stage))
    }

    pub(super) fn open_level(
        &mut self,
        placed: &Placed,
        flow: &Flow,
        sliding: Option<&Sliding>,
        then: Then<'a, '_>,
    ) -> Result<Block> {
        let is_needed = |stage: &StageId| flow.stored.contains_key(stage);
        let mut items: Vec<_> = placed
            .hoisted
            .iter()
            .copied()
            .filter(is_needed)
            .map(Item::Hoist)
            .collect();
        items.extend(
            placed
                .stored
                .iter()
                .copied()
                .filter(is_needed)
                .map(Item::Store),
        );
        let computed: halide_ir::Set<_> =
            placed.computed.iter().copied().filter(is_needed).collect();
        // The first sequence of a wave holds the stages that are not concurrent.
        let mut wave: Vec<Vec<Unit>> = vec![Vec::new()];
        let any_concurrent = computed
            .iter()
            .any(|&stage| self.plan.of(stage).concurrent.is_some());
        for unit in &self.units {
            let unit: Unit = unit
                .iter()
                .copied()
                .filter(|stage| computed.contains(stage))
                .collect();
            let Some(&first) = unit.first() else { continue };
            if let Some(index) = self.plan.pipeline.ended_by(first) {
                self.close_wave(std::mem::replace(&mut wave, vec![Vec::new()]), &mut items);
                items.push(Item::Iteration(index));
                continue;
            }
            let is_concurrent = self.plan.of(first).concurrent.is_some();
            let is_ahead = sliding.is_some_and(|sliding| sliding.is_ahead(first));
            let others = wave
                .iter()
                .skip(usize::from(!is_concurrent))
                .flatten()
                .flatten();
            let waits = |other: &StageId| {
                unit.iter().any(|&stage| {
                    self.regions.graph.depends_on(stage, *other)
                        || self.would_race_on_failure(stage, *other)
                        || self.would_race_on_failure(*other, stage)
                })
            };
            if !any_concurrent || is_ahead || others.clone().any(waits) {
                self.close_wave(std::mem::replace(&mut wave, vec![Vec::new()]), &mut items);
            }
            match () {
                () if is_ahead => items.push(Item::Ahead(unit)),
                () if is_concurrent => wave.push(vec![unit]),
                () => wave[0].push(unit),
            }
        }
        self.close_wave(wave, &mut items);
        self.open(&items, Context { flow, sliding }, then)
    }

    /// A memoized stage looks for a failure before it fills its cache, so nothing beside it may report one.
    fn would_race_on_failure(&self, reader: StageId, writer: StageId) -> bool {
        self.plan.of(reader).memoized.is_some()
            && reporter_among(&self.plan.pipeline, &self.regions.graph, [writer]).is_some()
    }

    fn close_wave(&self, mut wave: Vec<Vec<Unit>>, items: &mut Vec<Item>) {
        wave.retain(|sequence| !sequence.is_empty());
        let stages = wave.iter().flatten().flatten().copied();
        let is_stored_here = |&stage: &StageId| {
            let has_memory = self.externals.contains_key(&Source::Stage(stage));
            self.plan.of(stage).store.is_none() && !has_memory
        };
        items.extend(stages.filter(is_stored_here).map(Item::Realize));
        if !wave.is_empty() {
            items.push(Item::Wave(wave));
        }
    }

    fn open(&mut self, items: &[Item], context: Context, then: Then<'a, '_>) -> Result<Block> {
        let Some((item, later)) = items.split_first() else {
            return then(self);
        };
        let mut rest = |builder: &mut Self| builder.open(later, context, then);
        let (units, block): (Vec<&Unit>, _) = match item {
            Item::Hoist(stage) => {
                return self.hoist(*stage, &context.flow.stored[stage], &mut rest);
            }
            Item::Store(stage) | Item::Realize(stage) => {
                return self.realize(*stage, &context.flow.stored[stage], &mut rest);
            }
            Item::Iteration(index) => return self.iterate(*index, context.flow, &mut rest),
            Item::Wave(wave) => {
                let mut tasks = Vec::new();
                for sequence in wave {
                    tasks.push(self.as_task(sequence, wave.len() > 1, context)?);
                }
                let mut block = side_by_side(tasks);
                block.extend(rest(self)?);
                (wave.iter().flatten().collect(), block)
            }
            Item::Ahead(unit) => {
                let ahead = self.as_task(std::slice::from_ref(unit), true, context)?;
                (vec![unit], side_by_side(vec![ahead, rest(self)?]))
            }
        };
        for &stage in units.into_iter().flatten() {
            self.available.remove(&Source::Stage(stage));
        }
        Ok(block)
    }

    fn as_task(&mut self, units: &[Unit], forks: bool, context: Context) -> Result<Block> {
        let mut block = Block::new();
        for unit in units {
            if let Some(span) = self.plan.of(unit[0]).concurrent.filter(|_| forks) {
                self.require_plain_host(span, "a concurrent stage")?;
            }
            if !forks {
                self.refuse_without_ring(unit[0])?;
            }
            block.extend(self.produce(unit, context)?);
        }
        Ok(block)
    }
}

/// Runs blocks that do not depend on each other as the iterations of a parallel loop.
pub fn side_by_side(mut tasks: Vec<Block>) -> Block {
    let (var, count) = (Var::index("task"), tasks.len() as i64);
    let last = tasks.pop().unwrap_or_default();
    if tasks.is_empty() {
        return last;
    }
    let choose =
        |others, (index, task)| Stmt::either(var.expr().equals(index as i64), task, others);
    let body = tasks.into_iter().enumerate().rev().fold(last, choose);
    vec![Stmt::For(Loop {
        kind: LoopKind::Parallel,
        partition: false,
        ..Loop::serial(var, Expr::index(count), body)
    })]
}
