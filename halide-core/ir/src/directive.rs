//! A schedule as the user wrote it: directives in order, not yet checked.

use super::{Expr, Memory, Source, StageId};
use halide_manifest::diagnostic::Span;

/// One `#[schedule]` block, evaluated for one target.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// `None` for the unnamed schedule.
    pub name: Option<String>,
    pub span: Span,
    pub directives: Vec<Directive>,
    /// Set by `auto()` or `auto_gpu()`, and for a pipeline with no unnamed block.
    pub automatic: Option<Automatic>,
    /// The variables in the block's scope that hold a stage or an input, for printing it.
    pub variables: Vec<(String, Source)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Automatic {
    Cpu,
    Gpu,
}

#[derive(Clone, Debug)]
pub struct Directive {
    /// The method's name.
    pub span: Span,
    pub subject: Handle,
    pub action: Action,
}

/// `f` or `f.update(i)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    pub source: Source,
    pub update: Option<usize>,
    pub span: Span,
}

/// The name of a loop or dimension, which the schedule resolves.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    Guard,
    ShiftInwards,
    RoundUp,
}

/// A directive and its arguments, named and ordered as the user writes them.
///
/// The stages that directives create are numbered on from the pipeline's own, in order.
#[derive(Clone, Debug)]
pub enum Action {
    Split {
        var: Name,
        outer: Name,
        inner: Name,
        factor: i64,
    },
    SplitPerThread {
        var: Name,
        outer: Name,
        inner: Name,
        pieces: i64,
    },
    /// The four lists have one length.
    Tile {
        vars: Vec<Name>,
        outers: Vec<Name>,
        inners: Vec<Name>,
        factors: Vec<i64>,
    },
    /// A `tile`, or with lists of one a `split`, of which some factor is known only at run time.
    /// Each factor is an `Index` expression of the arguments.
    SplitAtRunTime {
        vars: Vec<Name>,
        outers: Vec<Name>,
        inners: Vec<Name>,
        factors: Vec<Expr>,
    },
    Fuse {
        inner: Name,
        outer: Name,
        fused: Name,
    },
    Reorder(Vec<Name>),
    Rename {
        var: Name,
        new: Name,
    },
    Parallel(Name),
    Vectorize(Name, i64),
    Unroll(Name, i64),
    VectorizeAll(Name),
    UnrollAll(Name),
    Partition(Name, bool),
    Tail(Tail),
    ComputeRoot,
    ComputeAt(Handle, Name),
    ComputeInline,
    ComputeWith(Handle, Name),
    Concurrent,
    Memoize,
    StoreRoot,
    StoreAt(Handle, Name),
    HoistStorage(Handle, Name),
    HoistStorageRoot,
    RingBuffer(i64),
    FoldStorage(Name, i64),
    ReorderStorage(Vec<Name>),
    AlignStorage(Name, i64),
    AlignBounds {
        var: Name,
        modulus: i64,
        remainder: i64,
    },
    StoreIn(Memory),
    Prefetch {
        source: Handle,
        var: Name,
        ahead: i64,
    },
    StreamStores,
    /// `staged()`, or `staged_for(consumer)`.
    Staged {
        consumer: Option<Handle>,
        result: StageId,
    },
    CloneFor {
        consumer: Handle,
        result: StageId,
    },
    StagedForAll {
        consumers: Vec<Handle>,
        result: StageId,
    },
    CloneForAll {
        consumers: Vec<Handle>,
        result: StageId,
    },
    Dims(Vec<Name>),
    /// `start..end`: two `Index` expressions of the arguments.
    Bound {
        var: Name,
        start: Expr,
        end: Expr,
    },
    Interleaved {
        dim: i64,
        extent: i64,
    },
    Estimate(Vec<i64>),
    /// The directives are those in the closure. Each has this one's subject, or a stage that one of
    /// them has made.
    Specialize {
        condition: Expr,
        directives: Vec<Directive>,
    },
    Rfactor {
        var: Name,
        new: Name,
        result: StageId,
    },
    AsUpdate {
        reduction: i64,
        var: Name,
        result: StageId,
    },
    Atomic,
    AllowRaces,
    GpuBlocks(Vec<Name>),
    GpuThreads(Vec<Name>),
    GpuLanes(Name),
    GpuTile {
        vars: Vec<Name>,
        outers: Vec<Name>,
        inners: Vec<Name>,
        factors: Vec<i64>,
    },
}
