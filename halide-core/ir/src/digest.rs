//! Names a pipeline or a schedule by its structure, for the cache of compiled code.
//!
//! Whatever a digest leaves out can change without the code being compiled again. So each type is
//! taken apart with no `..`, and a new field does not compile until it is listed here.

use crate::*;
use halide_manifest::checksum;
use halide_manifest::diagnostic::Span;
use std::hash::{Hash, Hasher};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    /// Of everything but the places in the source, so that moving a pipeline does not change it.
    pub meaning: u64,
    /// Of those places.
    pub places: u64,
}

impl Digest {
    pub fn of(value: &impl Structure) -> Digest {
        let mut digester = Digester::default();
        value.feed(&mut digester);
        Digest {
            meaning: digester.meaning.finish(),
            places: digester.places.finish(),
        }
    }
}

/// Unlike the standard hasher, it does not change with the release of Rust.
#[derive(Default)]
pub struct StableHasher(Vec<u8>);

impl Hasher for StableHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        checksum(&self.0)
    }
}

#[derive(Default)]
pub struct Digester {
    meaning: StableHasher,
    places: StableHasher,
    /// The expressions so far, in the order in which they were first met.
    numbers: Map<Expr, usize>,
}

/// What has a [`Digest`].
pub trait Structure {
    fn feed(&self, digester: &mut Digester);
}

impl Structure for Span {
    fn feed(&self, digester: &mut Digester) {
        self.hash(&mut digester.places);
    }
}

/// A variable's own hash leaves out its name, by which a schedule finds its loop.
impl Structure for Var {
    fn feed(&self, digester: &mut Digester) {
        (self.id(), self.ty(), self.name()).hash(&mut digester.meaning);
    }
}

/// Each node of the graph is fed once, and after that only its number.
impl Structure for Expr {
    fn feed(&self, digester: &mut Digester) {
        let next = digester.numbers.len();
        let number = *digester.numbers.entry(*self).or_insert(next);
        number.feed(digester);
        if number != next {
            return;
        }
        (self.kind(), self.ty()).hash(&mut digester.meaning);
        match self.kind() {
            Kind::Var(var) => var.feed(digester),
            Kind::Fold(fold, _) => {
                fold.var.feed(digester);
                fold.accumulators.feed(digester);
            }
            _ => {}
        }
        self.kind()
            .for_each_child(&mut |child| child.feed(digester));
    }
}

impl Structure for Map<Expr, Span> {
    fn feed(&self, digester: &mut Digester) {
        let place =
            |(expr, span): (&Expr, &Span)| (span.file, span.start, span.end, expr.fingerprint());
        let mut places = Vec::from_iter(self.iter().map(place));
        places.sort_unstable();
        places.hash(&mut digester.places);
    }
}

impl<T: Structure> Structure for Vec<T> {
    fn feed(&self, digester: &mut Digester) {
        self.len().feed(digester);
        self.iter().for_each(|item| item.feed(digester));
    }
}

impl<T: Structure> Structure for Option<T> {
    fn feed(&self, digester: &mut Digester) {
        self.is_some().feed(digester);
        self.iter().for_each(|item| item.feed(digester));
    }
}

/// For types that hold no span, variable or expression.
macro_rules! by_hash {
    ($($ty:ty),*) => {$(
        impl Structure for $ty {
            fn feed(&self, digester: &mut Digester) {
                self.hash(&mut digester.meaning);
            }
        }
    )*};
}

macro_rules! by_fields {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Structure for $name {
            fn feed(&self, digester: &mut Digester) {
                let $name { $($field),* } = self;
                $($field.feed(digester);)*
            }
        }
    )*};
}

macro_rules! by_variants {
    ($($name:ident { $($variant:ident $(($($part:ident),*))? $({ $($field:ident),* })?,)* })*) => {$(
        impl Structure for $name {
            fn feed(&self, digester: &mut Digester) {
                match self {$(
                    $name::$variant $(($($part),*))? $({ $($field),* })? => {
                        stringify!($variant).hash(&mut digester.meaning);
                        $($($part.feed(digester);)*)?
                        $($($field.feed(digester);)*)?
                    }
                )*}
            }
        }
    )*};
}

by_hash!(ErrorCode, bool, u32, i64, usize, String, (String, Source));
by_hash!(
    OutputForm,
    (StageId, Duty),
    halide_manifest::Passed,
    (String, i64)
);
by_hash!(InputId, Memory, Numbering, Scalar, Source, StageId);

by_fields! {
    Pipeline {
        name, span, fast_math, arguments, scalars, inputs, outputs, tables, stages, iterations,
        preconditions, failures, carriers, clearance, spans, numbering, duties, parameters, results,
        kernels_take_any_layout
    }
    ScalarArgument { name, span, vars, min, max, default, variants }
    BufferArgument { name, span, scalar, components, dims, part }
    Dimension { min, extent }
    Output { buffer, stage, in_place_of, form, variants }
    Table { name, span, scalar, extents, values }
    Stage { name, span, vars, values, updates }
    Update { span, loops, assignments, reassociate, locals, breaks }
    Local { name, depth, next }
    Break { depth, condition }
    UpdateLoop { var, range }
    Assignment { span, condition, site, values }
    Iteration { span, count, test, carried }
    Carried { state, next, advances, result, first, last }
    Precondition { condition, code, message }
    FailureCause { code, message }
    Clearance { var, condition, covers_reads }
    Schedule { name, span, directives, automatic, variables }
    Directive { span, subject, action }
    Handle { source, update, span }
    Name { text, span }
}

by_variants! {
    Argument { Scalar(place), Input(id), Output(place), }
    LoopRange { Domain(dim), Range { start, end, reversed }, }
    MessagePart { Text(text), Value(value), }
    Automatic { Cpu, Gpu, }
    Tail { Guard, ShiftInwards, RoundUp, }
    Action {
        Split { var, outer, inner, factor },
        SplitPerThread { var, outer, inner, pieces },
        Tile { vars, outers, inners, factors },
        SplitAtRunTime { vars, outers, inners, factors },
        Fuse { inner, outer, fused },
        Reorder(vars),
        Rename { var, new },
        Parallel(var),
        Vectorize(var, lanes),
        Unroll(var, copies),
        VectorizeAll(var),
        UnrollAll(var),
        Partition(var, allowed),
        Tail(tail),
        ComputeRoot,
        ComputeAt(consumer, var),
        ComputeInline,
        ComputeWith(other, var),
        Concurrent,
        Memoize,
        StoreRoot,
        StoreAt(consumer, var),
        HoistStorage(consumer, var),
        HoistStorageRoot,
        RingBuffer(slots),
        FoldStorage(var, factor),
        ReorderStorage(vars),
        AlignStorage(var, multiple),
        AlignBounds { var, modulus, remainder },
        StoreIn(memory),
        Prefetch { source, var, ahead },
        StreamStores,
        Staged { consumer, result },
        CloneFor { consumer, result },
        StagedForAll { consumers, result },
        CloneForAll { consumers, result },
        Dims(names),
        Bound { var, start, end },
        Interleaved { dim, extent },
        Estimate(extents),
        Specialize { condition, directives },
        Rfactor { var, new, result },
        AsUpdate { reduction, var, result },
        Atomic,
        AllowRaces,
        GpuBlocks(vars),
        GpuThreads(vars),
        GpuLanes(var),
        GpuTile { vars, outers, inners, factors },
    }
}
