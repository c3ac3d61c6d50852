//! Stages and loops, as a schedule sees them.
#![allow(unused_variables, reason = "the names are documentation")]

use super::stage::region_methods;
use super::{Integer, Never};
use core::ops::{Index, RangeBounds};

/// A stage or an input in a schedule, whatever its type and its number of dimensions.
///
/// Its methods are the directives. They change time and memory, and never a result. Each returns
/// the same stage unless it says otherwise, so that they chain.
#[derive(Clone, Copy)]
pub struct AnyStage(Never);

/// The name of a loop or a dimension: a closure's parameter, a `for` variable of an update, or a
/// name that a directive introduces.
#[derive(Clone, Copy)]
pub struct Loop(Never);

/// The name of a stage in another scope, for [`AnyStage::inner`].
#[derive(Clone, Copy)]
pub struct Name(Never);

/// The machine that a schedule is compiled for, which the schedule knows as `target`.
#[derive(Clone, Copy)]
pub struct Target(Never);

/// How a split ends when its factor does not divide the loop.
///
/// A form is used wherever it changes no result and no required region, and a guard elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// Skips the spare iterations.
    Guard,
    /// Moves the last piece back, which computes some points twice.
    ShiftInwards,
    /// Computes the spare iterations too.
    RoundUp,
}

/// Where a stage is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Memory from the allocator, of any size.
    Heap,
    /// The thread's stack. The size must be known at compile time.
    Stack,
    /// Registers. The size must be known at compile time.
    Register,
    /// The memory that the threads of a GPU block share.
    GpuShared,
}

impl AnyStage {
    /// Replaces the loop `v` with `outer` and, inside it, `inner`, which runs `n` times.
    ///
    /// `n` may depend on the arguments, and then counts as 1 wherever it is less.
    pub fn split(self, v: Loop, outer: Loop, inner: Loop, n: impl Integer) -> AnyStage {
        self
    }

    /// Splits `v` so that `outer` has `n` pieces for each thread. Their size is found at run time.
    pub fn split_per_thread(self, v: Loop, outer: Loop, inner: Loop, n: impl Integer) -> AnyStage {
        self
    }

    /// Splits each loop by its size, and puts all the inner loops inside all the outer ones.
    /// The sizes may depend on the arguments, as for [`split`](Self::split).
    pub fn tile<const K: usize>(
        self,
        loops: [Loop; K],
        outers: [Loop; K],
        inners: [Loop; K],
        sizes: [impl Integer; K],
    ) -> AnyStage {
        self
    }

    /// Replaces two loops with one.
    pub fn fuse(self, inner: Loop, outer: Loop, fused: Loop) -> AnyStage {
        self
    }

    /// Orders these loops, innermost first. The others keep their places.
    pub fn reorder(self, loops: impl IntoIterator<Item = Loop>) -> AnyStage {
        self
    }

    /// Gives a loop a new name.
    pub fn rename(self, v: Loop, new: Loop) -> AnyStage {
        self
    }

    /// Runs the iterations of `v` on the caller's thread pool.
    pub fn parallel(self, v: Loop) -> AnyStage {
        self
    }

    /// Splits `n` off `v` and computes them as one vector. `v` then names the outer loop.
    pub fn vectorize(self, v: Loop, n: impl Integer) -> AnyStage {
        self
    }

    /// Splits `n` off `v` and unrolls them. `v` then names the outer loop.
    pub fn unroll(self, v: Loop, n: impl Integer) -> AnyStage {
        self
    }

    /// Computes the whole of a loop with a constant bound as one vector.
    pub fn vectorize_all(self, v: Loop) -> AnyStage {
        self
    }

    /// Unrolls the whole of a loop with a constant bound.
    pub fn unroll_all(self, v: Loop) -> AnyStage {
        self
    }

    /// With `false`, keeps the edges in the loop `v`, which makes less code and a slower middle.
    pub fn partition(self, v: Loop, enabled: bool) -> AnyStage {
        self
    }

    /// Chooses how the last split ends when its factor does not divide the loop.
    pub fn tail(self, tail: Tail) -> AnyStage {
        self
    }

    /// Computes and stores all of the stage before its consumers run.
    pub fn compute_root(self) -> AnyStage {
        self
    }

    /// Computes, in each iteration of `consumer`'s loop `v`, the part that the iteration needs.
    pub fn compute_at(self, consumer: AnyStage, v: Loop) -> AnyStage {
        self
    }

    /// Computes each value where it is read, and stores none.
    pub fn compute_inline(self) -> AnyStage {
        self
    }

    /// Shares the loops of `other`, from the outermost down to `v`.
    pub fn compute_with(self, other: AnyStage, v: Loop) -> AnyStage {
        self
    }

    /// Computes the stage on another thread, beside the work that does not need it.
    pub fn concurrent(self) -> AnyStage {
        self
    }

    /// Keeps the stage's values between calls, and reuses them while what they depend on is the
    /// same.
    pub fn memoize(self) -> AnyStage {
        self
    }

    /// Stores the stage outside every loop, so that later iterations reuse earlier values.
    pub fn store_root(self) -> AnyStage {
        self
    }

    /// Stores the stage in `consumer`'s loop `v`. Below that loop its window slides and its storage
    /// folds.
    pub fn store_at(self, consumer: AnyStage, v: Loop) -> AnyStage {
        self
    }

    /// Allocates the stage once in each iteration of `consumer`'s loop `v`. No value is reused.
    pub fn hoist_storage(self, consumer: AnyStage, v: Loop) -> AnyStage {
        self
    }

    /// Allocates the stage once in each call. No value is reused.
    pub fn hoist_storage_root(self) -> AnyStage {
        self
    }

    /// Gives hoisted storage `n` slots, which the iterations of the loop that computes the stage use
    /// in turn. A [`concurrent`](Self::concurrent) stage fills half of them while its consumer reads
    /// the others.
    pub fn ring_buffer(self, n: impl Integer) -> AnyStage {
        self
    }

    /// Stores the dimension `v` as a ring of `n` places.
    pub fn fold_storage(self, v: Loop, n: impl Integer) -> AnyStage {
        self
    }

    /// Orders these dimensions in memory, the densest first.
    pub fn reorder_storage(self, dimensions: impl IntoIterator<Item = Loop>) -> AnyStage {
        self
    }

    /// Pads the dimension `v` in memory to a multiple of `n`.
    pub fn align_storage(self, v: Loop, n: impl Integer) -> AnyStage {
        self
    }

    /// Widens the dimension `v`, wherever the stage is computed, to start at `remainder` more than a
    /// multiple of `modulus` and to cover a multiple of `modulus`. Points beyond all that the call
    /// needs are skipped.
    pub fn align_bounds(self, v: Loop, modulus: impl Integer, remainder: impl Integer) -> AnyStage {
        self
    }

    /// Chooses the kind of memory that holds the stage.
    pub fn store_in(self, memory: Memory) -> AnyStage {
        self
    }

    /// In the loop `v`, asks the cache for what will be read of `source` `ahead` iterations later.
    pub fn prefetch(self, source: AnyStage, v: Loop, ahead: impl Integer) -> AnyStage {
        self
    }

    /// Writes the stage past the cache.
    pub fn stream_stores(self) -> AnyStage {
        self
    }

    /// Returns a new stage, a copy that every consumer reads in place of this one.
    pub fn staged(self) -> AnyStage {
        self
    }

    /// Returns a new stage, a copy that `consumer` reads in place of this one.
    pub fn staged_for(self, consumer: AnyStage) -> AnyStage {
        self
    }

    /// Returns a new stage with the same definition, which `consumer` reads in place of this one.
    pub fn clone_for(self, consumer: AnyStage) -> AnyStage {
        self
    }

    /// Returns a new stage, one copy that all of `consumers` read in place of this one.
    pub fn staged_for_all(self, consumers: impl IntoIterator<Item = AnyStage>) -> AnyStage {
        self
    }

    /// Returns a new stage with the same definition, which all of `consumers` read in place of this
    /// one.
    pub fn clone_for_all(self, consumers: impl IntoIterator<Item = AnyStage>) -> AnyStage {
        self
    }

    /// Names the loops of a stage that a directive has made.
    pub fn dims(self, names: impl IntoIterator<Item = Loop>) -> AnyStage {
        self
    }

    /// Makes the fast path the one where the dimension `v` covers `range`. Other regions still
    /// work.
    pub fn bound(self, v: Loop, range: impl RangeBounds<i32>) -> AnyStage {
        self
    }

    /// Makes the fast layout of an input or output the one where `dimension` has stride 1 and
    /// extent `n`, and the first other dimension has stride `n`. Other layouts still work.
    pub fn interleaved(self, dimension: impl Integer, n: impl Integer) -> AnyStage {
        self
    }

    /// Tells [`auto`](super::auto) the typical extents.
    pub fn estimate(self, extents: impl IntoIterator<Item = impl Integer>) -> AnyStage {
        self
    }

    /// Adds directives for the calls in which `condition` holds. They inherit the earlier
    /// directives, and the first condition that holds wins.
    pub fn specialize<R>(
        self,
        condition: bool,
        directives: impl FnOnce(AnyStage) -> R,
    ) -> AnyStage {
        self
    }

    /// One of the stage's updates, numbered from 0, which takes the loop directives.
    pub fn update(self, index: impl Integer) -> AnyStage {
        self
    }

    /// Factors a reduction, and returns the stage of its partial results, in which the dimension
    /// `u` takes the place of the loop `r`.
    pub fn rfactor(self, r: Loop, u: Loop) -> AnyStage {
        self
    }

    /// Moves one of this definition's reductions, such as a `sum()` or a `fold`, into a new stage
    /// whose update runs it in the loop `r`, and returns that stage. They are counted from 0.
    pub fn as_update(self, reduction: impl Integer, r: Loop) -> AnyStage {
        self
    }

    /// Makes an update's stores atomic, so that iterations which conflict can run in parallel.
    pub fn atomic(self) -> AnyStage {
        self
    }

    /// Lets an update run in parallel with no proof that its iterations are independent.
    ///
    /// # Safety
    ///
    /// No iteration may write a point that a parallel iteration reads or writes.
    pub unsafe fn allow_races(self) -> AnyStage {
        self
    }

    /// The stage called `name` in the scope that defined this one, such as a helper's body.
    pub fn inner(self, name: Name) -> AnyStage {
        self
    }

    /// Runs these loops as a GPU's grid of blocks.
    pub fn gpu_blocks(self, loops: impl IntoIterator<Item = Loop>) -> AnyStage {
        self
    }

    /// Runs these loops as the threads of a GPU block.
    pub fn gpu_threads(self, loops: impl IntoIterator<Item = Loop>) -> AnyStage {
        self
    }

    /// Runs a loop as the lanes of a GPU warp.
    pub fn gpu_lanes(self, v: Loop) -> AnyStage {
        self
    }

    /// Tiles the loops, and runs the outer ones as a GPU's blocks and the inner ones as its
    /// threads.
    pub fn gpu_tile<const K: usize>(
        self,
        loops: [Loop; K],
        blocks: [Loop; K],
        threads: [Loop; K],
        sizes: [impl Integer; K],
    ) -> AnyStage {
        self
    }

    region_methods!();
}

/// [`AnyStage::inner`] can name a `Vec` of stages.
#[doc(hidden)]
impl Index<usize> for AnyStage {
    type Output = AnyStage;

    fn index(&self, place: usize) -> &AnyStage {
        self
    }
}

impl Target {
    /// How many values of the type `T` fill a vector register, where an array counts as its scalar.
    /// Like a literal, it has whichever integer type its use needs.
    pub fn lanes<T>(self) -> i32 {
        match self.0 {}
    }

    /// The architecture, as [`std::env::consts::ARCH`] names it.
    pub fn arch(self) -> &'static str {
        match self.0 {}
    }

    /// Whether the code may use a feature, such as `"avx2"`, `"avx512f"` or `"neon"`.
    pub fn has(self, feature: &str) -> bool {
        match self.0 {}
    }
}
