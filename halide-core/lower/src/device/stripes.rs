//! Keeps a block's storage in its threads' registers, where each point has one owner.
//!
//! The first store says which thread owns an index: read in a mixed radix, the index has one digit
//! for each thread loop. The other digits make the point's slot in its owner's array. Every store
//! must be by the owner. So must every load, unless the threads are the lanes of a warp, which can
//! fetch each other's slots with shuffles.
//!
//! Say that 32 threads each store at `thread + 32 * i`, for `i` in `0..4`. The thread's digit has
//! stride 1 and 32 values, so index 69 belongs to thread 5, in slot 2. Each thread gets an array of
//! 4, and a load at `thread + 64` becomes one of its own slot 2. A load at `thread + 1` needs a
//! neighbour's point: a shuffle in a loop over lanes, and otherwise the end of the attempt.

use super::bindings::Bindings;
use super::threads::{capacity, warp_width};
use halide_analysis::{Facts, Linear};
use halide_ir::{
    Allocation, Block, Buffer, Exchange, Expr, Kind, Loop, LoopKind, Memory, Rewriter, Set, Stmt,
    Var,
};

/// The most that a thread gets unasked. More would spill, and be slower than shared memory.
const AUTOMATIC_BYTES: i64 = 512;
/// The most slots that one load may have to fetch, not knowing which of them it wants.
const MAX_CANDIDATES: i128 = 8;

/// Makes the allocation private if that changes no value. Unless registers were `asked` for, it
/// must also look faster.
pub fn try_registers(allocation: &mut Allocation, asked: bool) -> bool {
    let mut extents = allocation.extents.iter();
    let Some(size) = extents.try_fold(1i64, |size, it| size.checked_mul(it.as_i64()?)) else {
        return false;
    };
    let mut striper = Striper {
        old: allocation.buffer,
        new: Buffer::fresh(allocation.buffer.name(), allocation.buffer.element()),
        size,
        width: warp_width(&allocation.body),
        layout: None,
        facts: Facts::default(),
        bindings: Bindings::default(),
        threads: Vec::new(),
        by_lane: Set::default(),
        in_vector: false,
        has_computed_slots: false,
    };
    let mut body = allocation.body.clone();
    let (Some(()), Some(layout)) = (striper.block(&mut body), &striper.layout) else {
        return false;
    };
    let slots = layout.slots(size);
    let is_small = slots * i64::from(striper.new.element().bytes()) <= AUTOMATIC_BYTES;
    if !asked && (!is_small || striper.has_computed_slots || layout.shape.is_empty()) {
        return false;
    }
    *allocation = Allocation {
        buffer: striper.new,
        extents: vec![Expr::index(slots)],
        memory: Memory::Register,
        alias: None,
        body,
    };
    true
}

/// A thread loop inside the allocation.
#[derive(Clone, Copy, PartialEq)]
struct ThreadLoop {
    kind: LoopKind,
    count: i64,
    /// The threads in each of its steps.
    size: i64,
}

#[derive(Clone)]
struct Layout {
    /// The thread loops around the stores. With none, every thread computes all the points.
    shape: Vec<ThreadLoop>,
    /// One for each loop with several steps, from the greatest stride.
    digits: Vec<Digit>,
}

/// The part of an index that names a step of one thread loop.
#[derive(Clone, Copy)]
struct Digit {
    stride: i64,
    /// The loop's place in [`Layout::shape`].
    at: usize,
}

impl Layout {
    fn of(threads: &[(Var, ThreadLoop)], index: Expr) -> Option<Layout> {
        let sum = Linear::of(index);
        let shape: Vec<_> = threads.iter().map(|&(_, each)| each).collect();
        let counting = threads
            .iter()
            .enumerate()
            .filter(|(_, (_, each))| each.count > 1);
        let mut digits: Vec<_> = counting
            .map(|(at, (var, _))| Digit {
                stride: sum.coefficient(var.expr()),
                at,
            })
            .collect();
        digits.sort_unstable_by_key(|digit| -digit.stride);
        // Digits must not overlap: each stride is a multiple of all that the lesser ones cover.
        let mut unit = 1;
        for &Digit { stride, at } in digits.iter().rev() {
            (stride > 0 && stride % unit == 0).then_some(())?;
            unit = stride * shape[at].count;
        }
        let is_one_thread = shape.last().is_none_or(|thread_loop| thread_loop.size == 1);
        is_one_thread.then_some(Layout { shape, digits })
    }

    fn digit(&self, Digit { stride, at }: Digit, index: Expr) -> Expr {
        index.div_euclid(stride).rem_euclid(self.shape[at].count)
    }

    /// The index without its digits: the point's place in its owner's array.
    fn slot(&self, index: Expr) -> Expr {
        self.digits
            .iter()
            .fold(index, |index, &Digit { stride, at }| {
                index.div_euclid(stride * self.shape[at].count) * stride + index.rem_euclid(stride)
            })
    }

    /// The length of each thread's array, for storage of `size` points.
    fn slots(&self, size: i64) -> i64 {
        self.digits
            .iter()
            .fold(size, |size, &Digit { stride, at }| {
                (size as u64).div_ceil((stride * self.shape[at].count) as u64) as i64 * stride
            })
    }
}

struct Striper {
    old: Buffer,
    new: Buffer,
    size: i64,
    width: i64,
    layout: Option<Layout>,
    facts: Facts,
    bindings: Bindings,
    threads: Vec<(Var, ThreadLoop)>,
    /// The variables that may differ between the lanes of a warp.
    by_lane: Set<Var>,
    in_vector: bool,
    /// Whether some slot is known only at run time, so that the array would be in memory.
    has_computed_slots: bool,
}

impl Striper {
    fn block(&mut self, block: &mut Block) -> Option<()> {
        let mark = self.facts.mark();
        for mut stmt in std::mem::take(block) {
            let (old, mut is_possible) = (self.old, true);
            let mut loads = Rewriter::new(Expr::has_loads, |node| match *node.kind() {
                Kind::Load {
                    buffer,
                    index,
                    mask,
                } if buffer == old => {
                    let load = self.load(index, mask, block);
                    is_possible &= load.is_some();
                    load.unwrap_or(node)
                }
                _ => node,
            });
            stmt.map_own_exprs(&mut |expr| loads.apply(expr));
            drop(loads);
            is_possible.then_some(())?;
            self.bindings.enter(&stmt);
            match &mut stmt {
                Stmt::Store(store) if store.buffer == old => {
                    let index = self.bindings.expand(store.index);
                    if self.layout.is_none() {
                        self.layout = Some(Layout::of(&self.threads, index)?);
                    }
                    let is_writer = self.layout.as_ref()?.shape.len() == self.threads.len();
                    let slot = self.own_slot(index).filter(|_| is_writer)?;
                    (store.buffer, store.index) = (self.new, slot);
                }
                Stmt::Let(var, _) | Stmt::Exchange(Exchange { result: var, .. }) => self
                    .by_lane
                    .extend((!self.threads.is_empty()).then_some(*var)),
                Stmt::For(each) => self.each(each)?,
                _ => stmt
                    .blocks_mut()
                    .into_iter()
                    .try_for_each(|it| self.block(it))?,
            }
            block.push(stmt);
        }
        self.facts.rewind(mark);
        Some(())
    }

    fn each(&mut self, each: &mut Loop) -> Option<()> {
        let (depth, was_in_vector, mark) = (self.threads.len(), self.in_vector, self.facts.mark());
        if each.kind.is_thread() {
            let thread_loop = ThreadLoop {
                kind: each.kind,
                count: each.extent.as_i64()?,
                size: capacity(&each.body).as_i64()?,
            };
            self.threads.push((each.var, thread_loop));
        }
        if each.kind.is_thread() || depth > 0 && !each.min.is_constant() {
            self.by_lane.insert(each.var);
        }
        self.in_vector |= each.kind == LoopKind::Vectorized;
        let [min, extent] = [each.min, each.extent].map(|it| self.bindings.expand(it));
        self.facts.range(each.var, min, min + extent - 1);
        self.block(&mut each.body)?;
        self.facts.rewind(mark);
        self.threads.truncate(depth);
        self.in_vector = was_in_vector;
        Some(())
    }

    /// The slot of an index, if this thread owns it.
    fn own_slot(&mut self, index: Expr) -> Option<Expr> {
        let layout = self.layout.clone()?;
        let counts = |thread_loop: &ThreadLoop| (thread_loop.count, thread_loop.size);
        let here = self.threads.iter().map(|(_, each)| counts(each));
        (layout.shape.is_empty() || here.eq(layout.shape.iter().map(counts))).then_some(())?;
        let own =
            |rest: Expr, &Digit { stride, at }: &Digit| rest - self.threads[at].0.expr() * stride;
        let rest = layout.digits.iter().fold(index, own);
        let rest = self.facts.simplify(rest);
        for &digit in &layout.digits {
            (self.facts.simplify(layout.digit(digit, rest)).as_int() == Some(0)).then_some(())?;
        }
        let slot = self.facts.simplify(layout.slot(rest));
        self.has_computed_slots |= !slot.is_constant() && !self.in_vector;
        Some(slot)
    }

    /// The value at an index. `before` gets the shuffles that fetch it.
    fn load(&mut self, index: Expr, mask: Expr, before: &mut Block) -> Option<Expr> {
        let index = self.bindings.expand(index);
        if let Some(slot) = self.own_slot(index) {
            return Some(Expr::masked_load(self.new, slot, mask));
        }
        let layout = self.layout.clone()?;
        let is_warp =
            |shape: &[ThreadLoop]| matches!(shape, [only] if only.kind == LoopKind::GpuLane);
        let here: Vec<_> = self.threads.iter().map(|&(_, each)| each).collect();
        let is_fixed = !self.in_vector && !index.touches_memory();
        (is_warp(&layout.shape) && is_warp(&here) && is_fixed).then_some(())?;
        let lane = layout
            .digits
            .first()
            .map_or(Expr::index(0), |&it| layout.digit(it, index));

        // The owner picks the slot that it sends, so the part that varies by lane is tried out.
        let slot = Linear::of(self.facts.simplify(layout.slot(index)));
        let mut common = slot.clone();
        common
            .terms
            .retain(|it| !it.0.vars().iter().any(|var| self.by_lane.contains(var)));
        let varying = slot.plus(&common, -1)?.to_expr();
        let (least, most) = self.facts.constant_range(varying)?;
        (most - least < MAX_CANDIDATES).then_some(())?;
        let (last, mut value) = (layout.slots(self.size) - 1, Expr::zero(self.new.element()));
        for offset in least as i64..=most as i64 {
            let result = Var::fresh(self.new.name(), self.new.element());
            before.push(Stmt::Exchange(Exchange {
                result,
                value: Expr::load(self.new, (common.to_expr() + offset).clamp(0, last)),
                lane,
                width: self.width as u32,
            }));
            value = match offset == least as i64 {
                true => result.expr(),
                false => varying.equals(offset).select(result.expr(), value),
            };
        }
        Some(mask.select(value, Expr::zero(value.ty())))
    }
}
