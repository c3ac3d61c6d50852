//! The loop of an iteration, around the stages of its step.
//!
//! A carried stage has one allocation with room for two copies. A step reads one and writes the other,
//! and then they trade places:
//!
//! ```text
//! allocate heat[2, rows, columns]
//!     heat[0] = the initial values;  side = 0
//!     for step in 0..count, while goes_on:
//!         goes_on = the test
//!         if goes_on:
//!             heat[1 - side] = next, which reads heat[side]
//!             side = 1 - side
//!     what follows, which reads heat[side]
//! ```
//!
//! A stage with no dimensions has one copy, and takes its next value at the end of the step.

use super::level::{Context, Placed};
use super::{Builder, OpenLoop, Then};
use crate::entry::{bind, bind_region};
use crate::flatten::{Flat, allocate, component_buffers, loads_from};
use halide_analysis::regions::Flow;
use halide_ir::{
    Block, Buffer, Carried, Expr, Fold, Iteration, Loop, LoopKind, Memory, Realization, Scalar,
    Source, StageId, Stmt, StoreMode, Var,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::Level;

/// The memory of one carried stage.
struct Copies<'a> {
    carried: &'a Carried,
    buffers: Vec<Buffer>,
    extents: Vec<Expr>,
    /// The layout of the first copy.
    flat: Flat,
    /// `None` for a stage with no dimensions.
    pair: Option<Pair>,
}

struct Pair {
    /// Holds 0 or 1: the copy that has the state.
    side: Buffer,
    /// The outermost dimension, along which the second copy follows the first, and its room.
    outermost: usize,
    room: Expr,
}

impl Copies<'_> {
    fn layout(&self, side: Expr) -> Flat {
        let mut flat = self.flat.clone();
        if let Some(pair) = &self.pair {
            let min = &mut flat.dims[pair.outermost].min;
            *min = *min - side * pair.room;
        }
        flat
    }
}

fn only() -> Expr {
    Expr::index(0)
}

impl<'a> Builder<'a> {
    /// What is placed at the root of an iteration's step, or of the whole pipeline.
    pub(super) fn placed_at_root(
        &self,
        step: Option<usize>,
        wanted: &dyn Fn(StageId) -> bool,
    ) -> Placed {
        let (graph, mut placed) = (&self.regions.graph, Placed::default());
        for &stage in &graph.order {
            if graph.steps[stage.0] == step && !self.plan.pipeline.is_state(stage) && wanted(stage)
            {
                placed.add(self.plan, stage, &|level| matches!(level, Level::Root));
            }
        }
        placed
    }

    /// Runs an iteration, and then builds `then` where its results can be read.
    pub(super) fn iterate(
        &mut self,
        index: usize,
        flow: &Flow,
        then: Then<'a, '_>,
    ) -> Result<Block> {
        let iteration = &self.plan.pipeline.iterations[index];
        if self
            .available
            .contains_key(&Source::Stage(iteration.carried[0].result))
        {
            return then(self);
        }
        let mut outside = Block::new();
        let all = Vec::from_iter(
            iteration
                .carried
                .iter()
                .map(|it| self.copies(it, flow, &mut outside)),
        );
        let mut block = Block::new();
        for copies in &all {
            let state = copies.carried.state;
            self.lay(state, copies, Expr::index(0));
            block.extend(self.produce(
                &[state],
                Context {
                    flow,
                    sliding: None,
                },
            )?);
            block.extend(
                copies
                    .pair
                    .iter()
                    .map(|it| Stmt::store(it.side, only(), Expr::index(0))),
            );
        }
        let results = iteration.carried.iter().map(|it| Source::Stage(it.result));
        let used = results.filter_map(|it| Some(flow.needed.get(&it)?.used));
        let runs = used
            .fold(Expr::bool(false), Expr::or)
            .and(iteration.has_steps());
        block.extend(self.when(runs, &mut |builder| builder.steps(index, &all, flow))?);

        let mark = self.facts.mark();
        for copies in &all {
            let Carried { state, result, .. } = *copies.carried;
            let side = self.side(copies, &mut block);
            self.lay(result, copies, side);
            self.available
                .insert(Source::Stage(result), flow.stored[&state].clone());
        }
        block.extend(then(self)?);
        self.facts.rewind(mark);
        for copies in all.iter().rev() {
            for source in [copies.carried.state, copies.carried.result].map(Source::Stage) {
                self.externals.remove(&source);
                self.available.remove(&source);
            }
            let sides = Vec::from_iter(copies.pair.iter().map(|it| it.side));
            let memory = if sides.is_empty() {
                Memory::Stack
            } else {
                Memory::Heap
            };
            block = allocate(&sides, &[Expr::index(1)], Memory::Register, block);
            block = allocate(&copies.buffers, &copies.extents, memory, block);
        }
        outside.extend(block);
        Ok(outside)
    }

    /// Lays out a carried stage. `block` gets the statements that name the ends of its box.
    fn copies(&mut self, carried: &'a Carried, flow: &Flow, block: &mut Block) -> Copies<'a> {
        let Carried { state, next, .. } = *carried;
        let (name, components) = (self.plan.name(state), self.components(state));
        // A step may need more of its last stage than it hands on.
        let both = self
            .regions
            .union(&flow.stored[&state], &flow.stored[&next]);
        let both = bind_region(name, &both, &mut self.facts, block);
        let mut dims = self.stored_dims(next, &both);
        for dim in &mut dims {
            dim.room = bind("room", dim.room, &mut self.facts, block);
        }
        let order = self.plan.of(next).storage_order.clone();
        let pair = order.last().map(|&outermost| Pair {
            side: Buffer::fresh(&format!("{name}.side"), Scalar::Index),
            outermost,
            room: dims[outermost].room,
        });
        let mut extents = Vec::from_iter(dims.iter().map(|dim| dim.room));
        extents.push(Expr::index(if pair.is_some() { 2 } else { 1 }));
        let buffers = component_buffers(name, &components);
        let realization = Realization {
            stage: next,
            name: name.to_owned(),
            components,
            dims,
            order,
            memory: Memory::Heap,
            hoisted: None,
            body: Block::new(),
        };
        Copies {
            carried,
            flat: Flat::of(&realization, &buffers),
            buffers,
            extents,
            pair,
        }
    }

    /// Makes one of the copies the memory of a stage.
    fn lay(&mut self, stage: StageId, copies: &Copies, side: Expr) {
        self.externals
            .insert(Source::Stage(stage), copies.layout(side));
    }

    /// Names the copy that has the state at the end of `block`.
    fn side(&mut self, copies: &Copies, block: &mut Block) -> Expr {
        let Some(pair) = &copies.pair else {
            return Expr::index(0);
        };
        let side = Var::index("side");
        block.push(Stmt::Let(side, Expr::load(pair.side, only())));
        self.facts.range(side, Expr::index(0), Expr::index(1));
        side.expr()
    }

    fn steps(&mut self, index: usize, all: &[Copies], flow: &Flow) -> Result<Block> {
        let Iteration {
            span, count, test, ..
        } = self.plan.pipeline.iterations[index];
        let (mut body, mut sides) = (Block::new(), Vec::new());
        for copies in all {
            let side = self.side(copies, &mut body);
            self.lay(copies.carried.state, copies, side);
            if copies.pair.is_some() {
                self.lay(copies.carried.next, copies, Expr::index(1) - side);
            }
            sides.push(side);
        }
        let for_test = self.regions.graph.upstream(test);
        let before = self.placed_at_root(Some(index), &|stage| for_test.contains(&stage));
        let after = self.placed_at_root(Some(index), &|stage| !for_test.contains(&stage));
        let flag = test.map(|_| Buffer::fresh("goes_on", Scalar::Bool));
        let goes_on = flag.map_or(Expr::bool(true), |flag| Expr::load(flag, only()));

        self.path.push(OpenLoop {
            kind: LoopKind::Serial,
            count: 1,
        });
        body.extend(self.open_level(&before, flow, None, &mut |builder| {
            let tested = flag.zip(test);
            let tested =
                tested.map(|(flag, test)| Stmt::store(flag, only(), builder.value_of(test, 0)));
            let step = builder.open_level(&after, flow, None, &mut |builder| {
                Ok(builder.advance(all, &sides))
            })?;
            Ok(tested
                .into_iter()
                .chain(Stmt::when(goes_on, step))
                .collect())
        })?);
        self.path.pop();
        // Steps that work on what a failed one left might never end.
        body.extend(self.stop_if_failed());
        for copies in all {
            self.externals.remove(&Source::Stage(copies.carried.next));
        }

        let flags = Vec::from_iter(flag);
        let mut block = Vec::from_iter(
            flags
                .iter()
                .map(|&it| Stmt::store(it, only(), Expr::bool(true))),
        );
        let count = count.unwrap_or(Expr::index(Fold::ENDLESS));
        block.push(Stmt::For(Loop {
            partition: false,
            span,
            flag,
            ..Loop::serial(Var::index("step"), count, Stmt::when(goes_on, body))
        }));
        Ok(allocate(&flags, &[Expr::index(1)], Memory::Register, block))
    }

    /// The end of a step, where each state takes its next value.
    fn advance(&self, all: &[Copies], sides: &[Expr]) -> Block {
        let mut block = Block::new();
        for (copies, &side) in all.iter().zip(sides) {
            let Carried { next, advances, .. } = *copies.carried;
            let stores = match &copies.pair {
                Some(pair) => vec![Stmt::store(pair.side, only(), Expr::index(1) - side)],
                None => {
                    let values = (0..copies.buffers.len()).map(|it| self.value_of(next, it));
                    copies
                        .flat
                        .store(&[], &Vec::from_iter(values), StoreMode::Plain)
                }
            };
            let advances = advances.map_or(Expr::bool(true), |it| self.value_of(it, 0));
            block.extend(Stmt::when(advances, stores));
        }
        block
    }

    /// One component of a stage that has no dimensions, and has been computed.
    fn value_of(&self, stage: StageId, component: usize) -> Expr {
        let scalar = self.components(stage)[component];
        let read = Expr::read(Source::Stage(stage), component, Vec::new(), scalar);
        loads_from(&self.externals).apply(read)
    }
}
