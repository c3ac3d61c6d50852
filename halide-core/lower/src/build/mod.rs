//! Builds the loops of a schedule, from the outputs inwards.
//!
//! A *level* is the root or the inside of a loop. At each, the builder infers what the code inside
//! needs, opens the storage and computes the stages that are placed there, and goes on inwards.
//!
//! For `out(x, y) = f(x, y - 1) + f(x, y + 1)`, with `f` computed at `out`'s loop `y`, it writes
//! what amounts to:
//!
//! ```text
//! produce out:                                        the root level
//!     for y:                                          a level: the inside needs rows y - 1..=y + 1
//!         realize f over those rows:                  storage.rs
//!             produce f: for y, for x: f(x, y) = …    the same steps, for f's own loops
//!             for x: out(x, y) = f(x, y - 1) + f(x, y + 1)
//! ```
//!
//! The calls go round `level` (what is placed here) → `produce` (one stage) → `loops` (one
//! definition, loop by loop) → `level` again, and end in `statement`. A method that opens a scope
//! takes a [`Then`], which builds what is inside, and wraps the block that it returns. Meanwhile
//! the builder's facts describe the place being built, so that sizes and guards simplify at once.

mod accumulators;
mod alignment;
mod arrays;
mod branches;
mod clamped;
mod control;
mod expectations;
mod external;
mod failures;
mod frame;
mod gpu;
mod inline;
mod iteration;
mod level;
mod lists;
mod locals;
mod loops;
mod memoize;
mod offers;
mod outer_sliding;
mod parts;
mod prefetch;
mod produce;
mod ring;
mod room;
mod root;
mod shared;
mod sliding;
mod snapshot;
mod statement;
mod stopped;
mod storage;
mod strays;
mod versions;

use super::Lowering;
use super::entry::{self, Entry};
use super::flatten::Flat;
use halide_analysis::Facts;
use halide_analysis::regions::{Needs, Region, Regions};
use halide_ir::{
    Block, Buffer, Expr, Function, LoopKind, Map, Origins, Set, Source, StageId, Stmt, Target, Var,
    for_each_expr,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Level, Plan};
use inline::Inliner;
use std::rc::Rc;
use storage::{OpenHoist, OpenStore};

/// The most threads that the loops' arithmetic allows for.
const MAX_THREADS: i64 = 1 << 16;

/// A loop around the place at which code is being built.
#[derive(Clone, Copy)]
struct OpenLoop {
    kind: LoopKind,
    /// Its extent if that is a constant, and otherwise 1.
    count: i64,
}

/// How much the code being built matters for speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    /// Every directive takes effect, or is an error.
    Fast,
    /// A partial tile, or arguments that a directive did not expect: nothing is unrolled.
    Edge,
    /// Not vectorised either.
    Plain,
}

struct Builder<'a> {
    plan: &'a Plan,
    target: &'a Target,
    regions: Regions<'a>,
    inliner: Inliner<'a>,
    /// The stages in groups that share loops, each group after all that it reads.
    units: Vec<Vec<StageId>>,
    /// For each stage, those that are computed, stored or allocated in one of its loops.
    guests: Map<StageId, Vec<StageId>>,
    strays: strays::Strays,
    origins: Origins,
    /// The variables that a call fixes.
    arguments: Rc<Set<Var>>,
    /// Holds the greatest code that a stage has reported, if any can.
    failure: Option<Buffer>,

    // The rest describes the place at which code is being built.
    facts: Facts,
    mode: Mode,
    /// Whether this is a kernel that ordinary calls run. One loop left rolled anywhere in it would
    /// move the arrays that it indexes out of registers, so its partial tiles are unrolled too.
    in_fast_kernel: bool,
    /// The enclosing loops, outermost first.
    path: Vec<OpenLoop>,
    /// How many of those, from the outermost, also run other code that could compute the same stages:
    /// another version of a tile, or another definition.
    mixed_loops: usize,
    /// The memory of the inputs, outputs and tables.
    externals: Map<Source, Flat>,
    /// The memory of the stages that are prefetched, or passed to outside functions.
    addressed: Map<Source, Flat>,
    /// The sources that can be read here, and a box that holds all that will be.
    available: Map<Source, Region>,
    stores: Map<StageId, OpenStore>,
    hoists: Map<StageId, OpenHoist>,
    /// Where the assignments of the list that is being built go.
    list: Option<lists::Destination>,
    /// The flags of the loops that a `break` can end, by their variables.
    flags: Map<Var, locals::Flag>,
    /// What each prefetch of a definition has left to its inner loop.
    shares: Map<(StageId, usize, usize), Block>,
}

/// Builds what comes next, once the builder has entered some scope.
type Then<'a, 'b> = &'b mut dyn FnMut(&mut Builder<'a>) -> Result<Block>;

pub fn build_loops(function: &mut Function, lowering: &Lowering) -> Result<()> {
    let algorithm = lowering.algorithm;
    let mut facts = entry::argument_facts(algorithm);
    function.body = entry::check_preconditions(algorithm, &mut facts);
    let has_work = entry::has_work(algorithm);
    facts.assume(has_work);
    parts::assume_inside_wholes(algorithm, &mut facts);
    let mut entry = Entry::new(algorithm, &mut facts)?;
    entry.check_sources()?;
    let (mut block, flow) = (entry.block, entry.flow);

    let (mut origins, mut versions) = (Origins::default(), Vec::new());
    let mut build = |plan: &Plan, condition: Expr, mut facts: Facts| {
        facts.range(plan.threads, Expr::index(1), Expr::index(MAX_THREADS));
        let mut builder = Builder::new(lowering, plan, facts)?;
        let condition = condition.and(builder.layouts_served(lowering));
        builder.facts.assume(condition);
        builder.origins = std::mem::take(&mut origins);
        let mut body = builder.expecting(lowering, &flow)?;
        let mut counts_threads = false;
        for_each_expr(&body, &mut |expr| {
            counts_threads = counts_threads || expr.uses(plan.threads)
        });
        body.splice(
            ..0,
            counts_threads.then_some(Stmt::ThreadCount(plan.threads)),
        );
        origins = builder.origins;
        Result::<_>::Ok((condition, body))
    };
    for (condition, plan) in lowering.versions {
        versions.push(build(plan, *condition, facts.clone())?);
    }
    let (_, otherwise) = build(lowering.plan, Expr::bool(true), facts)?;
    let choose = |rest, (condition, body)| Stmt::either(condition, body, rest);
    block.extend(versions.into_iter().rev().fold(otherwise, choose));
    function.body.extend(Stmt::when(has_work, block));
    super::origins::begin(function, origins, lowering);
    Ok(())
}

impl<'a> Builder<'a> {
    fn new(lowering: &Lowering<'a>, plan: &'a Plan, facts: Facts) -> Result<Self> {
        let regions = Regions::new(&plan.pipeline, &plan.meanings);
        let mut guests: Map<_, Vec<_>> = Map::default();
        for &stage in &regions.graph.order {
            let own = plan.of(stage);
            let outer = [&own.store, &own.hoist]
                .into_iter()
                .flatten()
                .map(|(level, _)| level);
            for level in own.compute_level().into_iter().chain(outer) {
                if let Level::Loop { stage: owner, .. } = level {
                    let known = guests.entry(*owner).or_default();
                    known.extend((known.last() != Some(&stage)).then_some(stage));
                }
            }
        }
        Ok(Builder {
            plan,
            target: lowering.target,
            units: shared::units(plan, &regions.graph)?,
            regions,
            inliner: Inliner::new(plan),
            guests,
            strays: Default::default(),
            origins: Origins::default(),
            arguments: Rc::new(plan.pipeline.argument_vars()),
            failure: failures::cell_for(&plan.pipeline),
            facts,
            mode: Mode::Fast,
            in_fast_kernel: false,
            path: Vec::new(),
            mixed_loops: 0,
            externals: Map::default(),
            addressed: Map::default(),
            available: Map::default(),
            stores: Map::default(),
            hoists: Map::default(),
            list: None,
            flags: Map::default(),
            shares: Map::default(),
        })
    }

    fn output_needs(&mut self) -> Needs {
        self.regions
            .output_needs(&mut |expr| self.facts.simplify(expr))
    }

    /// Builds `then` where the condition is known to hold.
    fn assuming(&mut self, condition: Expr, then: Then<'a, '_>) -> Result<Block> {
        let mark = self.facts.mark();
        self.facts.assume(condition);
        let block = then(self);
        self.facts.rewind(mark);
        block
    }

    /// An `If`, or the one arm that can run.
    fn branch(
        &mut self,
        condition: Expr,
        then: Then<'a, '_>,
        otherwise: Then<'a, '_>,
    ) -> Result<Block> {
        let condition = self.facts.simplify(condition);
        let mut arm = |holds: Expr, build: Then<'a, '_>| {
            if holds.is_false() {
                Ok(Block::new())
            } else {
                self.assuming(holds, build)
            }
        };
        let fails = condition
            .as_int()
            .map_or(!condition, |holds| Expr::bool(holds == 0));
        Ok(Stmt::either(
            condition,
            arm(condition, then)?,
            arm(fails, otherwise)?,
        ))
    }

    fn when(&mut self, condition: Expr, then: Then<'a, '_>) -> Result<Block> {
        let condition = self.facts.simplify(condition);
        if condition.is_false() {
            return Ok(Block::new());
        }
        Ok(Stmt::when(condition, self.assuming(condition, then)?))
    }

    /// Builds `then` in `mode`, or in the current mode if that is plainer.
    fn in_mode(&mut self, mode: Mode, then: Then<'a, '_>) -> Result<Block> {
        let outer = self.mode;
        self.mode = outer.max(mode);
        let block = then(self);
        self.mode = outer;
        block
    }

    /// Builds `then` as one of several alternatives or parts inside all the enclosing loops.
    fn among_others(&mut self, then: Then<'a, '_>) -> Result<Block> {
        let outer = std::mem::replace(&mut self.mixed_loops, self.path.len());
        let block = then(self);
        self.mixed_loops = outer;
        block
    }

    /// The least constant that is known to bound an `Index`, if it is at most `limit`.
    fn constant_bound(&mut self, value: Expr, limit: i64) -> Option<i64> {
        let bound = value.as_int().or_else(|| self.facts.upper_bound(value))?;
        (bound <= limit.into()).then(|| bound.max(0) as i64)
    }
}
