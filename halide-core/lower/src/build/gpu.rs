//! GPU loops, as the schedule nests them. The pass that cuts kernels gives them their threads.

use super::frame::Frame;
use super::{Builder, Then};
use halide_ir::{Block, Expr, LoopKind, Memory, StageId, Stmt, Var, WARP_LANES, has_threads};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::{Factor, Plan, Split, Step, describe};

/// A thread loop that no smaller constant bounds gets its extent at run time.
const MAX_CONSTANT_THREADS: i64 = 1 << 24;

/// The multiple to which a dimension is padded, so that each thread or lane gets as many of its
/// points as the others. Only storage that is meant for registers needs that.
pub fn dealt_multiple(plan: &Plan, stage: StageId, dim: usize) -> i64 {
    let (own, nest) = (plan.of(stage), &plan.of(stage).nests[0]);
    let wants_registers = matches!(own.memory, Some((Memory::Register | Memory::Stack, _)));
    let root = nest.roots - 1 - dim;
    let mut kinds = nest.leaves(root).into_iter().map(|at| nest.loops[at].kind);
    let is_dealt =
        kinds.any(|kind| kind == LoopKind::GpuLane || wants_registers && kind.is_thread());
    let factor = nest.steps.iter().find_map(|step| match *step {
        Step::Split(Split {
            old,
            factor: Factor::Constant(factor),
            ..
        }) if old == root => Some(factor),
        _ => None,
    });
    factor.filter(|_| is_dealt).unwrap_or(1)
}

impl<'a> Builder<'a> {
    pub(super) fn in_kernel(&self) -> bool {
        self.path.iter().any(|outer| outer.kind.is_gpu())
    }

    /// Refuses what only the host can do.
    pub(super) fn refuse_in_kernel(&self, span: Span, what: &str) -> Result<()> {
        if self.in_kernel() {
            refuse!(span, "{what} cannot be inside a GPU loop");
        }
        Ok(())
    }

    /// Whether the loop at `at` is the outermost of a kernel.
    pub(super) fn begins_kernel(&self, frame: &Frame, at: usize) -> bool {
        matches!(frame.nest.loops[at].kind, LoopKind::GpuBlock(_)) && !self.in_kernel()
    }

    /// The GPU loop at `at`. A thread loop runs to a constant if it can, and skips its spare steps.
    pub(super) fn gpu_loop(
        &mut self,
        frame: &Frame,
        at: usize,
        extent: Expr,
        body: Then<'a, '_>,
    ) -> Result<Block> {
        let (each, var) = (frame.nest.loops[at], frame.vars[at]);
        let bound = self.constant_bound(extent, MAX_CONSTANT_THREADS);
        self.check_nesting(frame, at, bound)?;
        match bound.filter(|_| each.kind.is_thread()) {
            Some(bound) => self.emit_loop(frame, each, var, Expr::index(bound), &mut |builder| {
                builder.when(var.expr().lt(extent), body)
            }),
            None => self.emit_loop(frame, each, var, extent, body),
        }
    }

    fn check_nesting(&self, frame: &Frame, at: usize, bound: Option<i64>) -> Result<()> {
        let (nest, each) = (frame.nest, frame.nest.loops[at]);
        let (span, name) = (each.span, &nest.names[each.axis]);
        let owner = describe(self.plan, frame.stage, frame.definition);
        self.refuse_in_vector(span, "a GPU loop")?;
        let around = self.path.iter().filter(|outer| outer.kind.is_gpu()).count();
        let own = nest.loops[..at].iter().filter(|it| it.kind.is_gpu());
        if !each.kind.is_thread() && around > own.count() {
            refuse!(
                span,
                "{owner} is computed inside a kernel, so it cannot have blocks of its own; use `gpu_threads`, or compute it at the root"
            );
        }
        if each.kind.is_thread() && around == 0 {
            refuse!(
                span,
                "the thread loop `{name}` of {owner} is outside all blocks; use `gpu_blocks` on a loop around it, or compute the stage at a block loop of its consumer"
            );
        }
        if self
            .path
            .iter()
            .any(|outer| outer.kind == LoopKind::GpuLane)
        {
            refuse!(
                span,
                "`{name}` of {owner} is inside a loop over lanes, which must be the innermost GPU loop"
            );
        }
        let fits = bound.is_some_and(|lanes| lanes <= WARP_LANES);
        if each.kind == LoopKind::GpuLane && !fits && self.mode == super::Mode::Fast {
            refuse!(
                span,
                "a warp has {WARP_LANES} lanes, and `{name}` of {owner} may have more; split it first"
            );
        }
        Ok(())
    }

    /// Refuses a stage that is placed at position `at`, if that is between two block loops.
    pub(super) fn check_inside_blocks(&self, frame: &Frame, at: usize) -> Result<()> {
        let is_block = |at: &usize| matches!(frame.nest.loops[*at].kind, LoopKind::GpuBlock(_));
        let (placed, inner) = (&frame.placed[at], (at..frame.vars.len()).rfind(is_block));
        let mut stages = [&placed.computed, &placed.stored, &placed.hoisted]
            .into_iter()
            .flatten();
        if let (Some(&stage), Some(inner), true) = (stages.next(), inner, self.in_kernel()) {
            let (own, inner) = (self.plan.of(stage), frame.nest.loops[inner]);
            let outer = own
                .hoist
                .as_ref()
                .or(own.store.as_ref())
                .map(|&(_, span)| span);
            refuse!(
                outer.or(own.placed_by).unwrap_or(inner.span),
                "`{}` is placed outside the block loop `{}`, and blocks share no memory; place it at that loop or inside it",
                self.plan.name(stage),
                frame.nest.names[inner.axis]
            );
        }
        Ok(())
    }

    /// The memory of storage around `body`: shared, if several threads work inside it.
    pub(super) fn shared_among(&self, stage: StageId, memory: Memory, body: &[Stmt]) -> Memory {
        let wants_heap = matches!(self.plan.of(stage).memory, Some((Memory::Heap, _)));
        if self.in_kernel() && !wants_heap && has_threads(body) {
            Memory::GpuShared
        } else {
            memory
        }
    }

    /// Appends a definition to those before it, once their threads are done.
    pub(super) fn follow(&self, earlier: &mut Block, definition: Block) {
        let has_others = || has_threads(earlier) || has_threads(&definition);
        if self.in_kernel() && !earlier.is_empty() && has_others() {
            earlier.push(Stmt::Barrier);
        }
        earlier.extend(definition);
    }

    /// Whether a step of the serial loop over `var` may use what other threads wrote in the last.
    pub(super) fn threads_trade_points(&self, frame: &Frame, var: Var) -> bool {
        let nest = frame.nest;
        let at = frame.vars.iter().position(|&own| own == var).unwrap_or(0);
        let ranges = (0..nest.roots).filter(|&root| frame.roots[root].range.is_some());
        let mut leaves = ranges.flat_map(|root| nest.leaves(root));
        let is_inner_thread = |leaf: usize| leaf > at && nest.loops[leaf].kind.is_thread();
        self.in_kernel() && nest.atomic.is_none() && leaves.any(is_inner_thread)
    }
}
