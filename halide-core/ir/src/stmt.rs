//! Statements of the lowered program.

use super::abi::{CopySide, Subject};
use super::{BinOp, Buffer, ErrorCode, Exchange, Expr, Launch, MessagePart, Scalar, StageId, Var};
use halide_manifest::diagnostic::Span;

/// Statements in order. A `Let` is in scope for the rest of its block.
pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Evaluates the value here, loads included.
    Let(Var, Expr),
    /// Binds an `Index` to the number of threads that parallel loops use, which is at least 1.
    ThreadCount(Var),
    Store(Store),
    /// The condition is a scalar.
    If {
        condition: Expr,
        then: Block,
        otherwise: Block,
    },
    For(Loop),
    /// A parallel loop whose body is a task. The last pass makes one of each parallel `For`.
    Parallel(Loop, Closure),
    Allocate(Allocation),
    /// Releases a dynamic allocation early. Between it and its `Allocate` there is no loop or `If`.
    Free(Buffer),
    /// Unless the condition holds, reports the message, frees everything and returns the code.
    Check {
        condition: Expr,
        code: ErrorCode,
        message: Vec<MessagePart>,
    },
    /// A hint that `buffer[index]`, which need not exist, will soon be read.
    Prefetch {
        buffer: Buffer,
        index: Expr,
    },
    /// Orders this thread's streaming stores before all that follows.
    StreamFence,
    /// Fills `results` from the cache if it has an entry with the bytes of `keys`, and otherwise
    /// runs `body` and adds one. Each pair is a buffer and how many of its first elements count.
    Memoize {
        keys: Vec<(Buffer, Expr)>,
        results: Vec<(Buffer, Expr)>,
        body: Block,
    },
    /// Has an outside function fill a box of a stage.
    Call(StageCall),
    Deliver(Delivery),
    Copy(BoxCopy),
    Offer(Offer),
    Launch(Launch),
    /// Gives the host the latest contents of a mirrored buffer, waiting for the device if need be.
    /// The host may read it until the next launch that writes it. If `writes` is set, it may also
    /// write it until the next launch that uses it. It fails as a launch does.
    UseOnHost {
        buffer: Buffer,
        writes: bool,
    },
    /// In a kernel: waits for every thread of the block, and orders their accesses to all memory.
    Barrier,
    Exchange(Exchange),
    /// Marks the code that computes a stage. It has no effect.
    Produce {
        stage: StageId,
        name: String,
        body: Block,
    },
    /// Storage for a stage, which `Read` and `Provide` address by coordinates. Flattening removes it.
    Realize(Realization),
    /// Evaluates `site` and all the `values`, and then writes them. Flattening removes it.
    Provide {
        stage: StageId,
        site: Vec<Expr>,
        values: Vec<Expr>,
        mode: StoreMode,
    },
}

/// `buffer[index] = value` where `mask` holds, with types as for a load. Lanes are written in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Store {
    pub buffer: Buffer,
    pub index: Expr,
    pub value: Expr,
    pub mask: Expr,
    pub mode: StoreMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoreMode {
    Plain,
    /// Bypasses the cache where the address is aligned for that. Within a loop that does not read
    /// the buffer, streams to one element must agree on its value, because some are written late.
    Stream,
    /// `buffer[index] = op(buffer[index], value)`, in any order over lanes that may share an index.
    Combine(BinOp),
    /// As `Combine`, and safe beside other threads that do the same.
    Atomic(BinOp),
}

/// Runs `var`, an `Index`, upwards through `min..min + extent`. An extent below 1 runs nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub var: Var,
    pub min: Expr,
    pub extent: Expr,
    pub kind: LoopKind,
    /// Whether the loop may be split into its edges and its steady state.
    pub partition: bool,
    /// The directive that gave the loop its kind, or else its stage.
    pub span: Span,
    /// A `Bool` buffer of one element. A serial loop stops after an iteration that leaves it false. It
    /// then stays false, and further iterations would do nothing that counts, so a pass that splits
    /// or unrolls the loop need not know of it.
    pub flag: Option<Buffer>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LoopKind {
    Serial,
    Parallel,
    /// The extent is a constant. Running each statement for all lanes before the next is legal.
    Vectorized,
    /// The extent is a constant.
    Unrolled,
    /// Over one axis of a grid of blocks.
    GpuBlock(u8),
    /// Over one axis of a block's threads.
    GpuThread(u8),
    GpuLane,
}

impl LoopKind {
    pub fn is_gpu(self) -> bool {
        self.is_thread() || matches!(self, LoopKind::GpuBlock(_))
    }

    /// Whether it is over threads or lanes of a GPU.
    pub fn is_thread(self) -> bool {
        matches!(self, LoopKind::GpuThread(_) | LoopKind::GpuLane)
    }

    /// Whether its iterations may run at the same time, on threads of any kind.
    pub fn is_parallel(self) -> bool {
        self == LoopKind::Parallel || self.is_gpu()
    }
}

/// A call of `int32_t symbol(arguments…)`, in which each buffer is a `halide_buffer_t *`.
///
/// The function writes all of the last buffer and only reads the others. If it returns anything but
/// 0, this reports `failure` and that number, frees everything and returns [`ErrorCode::External`].
#[derive(Clone, Debug, PartialEq)]
pub struct StageCall {
    pub symbol: String,
    pub arguments: Vec<CallArgument>,
    pub failure: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallArgument {
    Value(Expr),
    Buffer(Window),
}

/// A box of elements in a buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub buffer: Buffer,
    /// The index of the min corner, which need not exist if an extent is 0.
    pub first: Expr,
    /// The min, extent and stride of each dimension, all of which fit in `i32`.
    pub dims: Vec<[Expr; 3]>,
}

impl StageCall {
    /// The buffers that the function may touch. It writes the last.
    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.arguments.iter().filter_map(|argument| match argument {
            CallArgument::Buffer(window) => Some(window.buffer),
            CallArgument::Value(_) => None,
        })
    }
}

/// Has the runtime replace the contents of a caller's list with a copy of the start of `items`.
/// If there is no memory for that, it frees everything and returns [`ErrorCode::OutOfMemory`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delivery {
    /// The place of a [`Parameter::List`](crate::Parameter::List) among the function's parameters.
    pub argument: usize,
    pub items: Buffer,
    /// How many scalars to copy, as an `Index`.
    pub scalars: Expr,
}

/// Has the runtime copy a box of scalars to another buffer of the same type, in any order.
#[derive(Clone, Debug, PartialEq)]
pub struct BoxCopy {
    pub to: Buffer,
    pub from: Buffer,
    /// The indices of the box's first corner, which need not exist if an extent is below 1.
    pub to_first: Expr,
    pub from_first: Expr,
    /// At least one.
    pub sides: Vec<CopySide<Expr>>,
}

/// A hint: the runtime may do the rest of the call by calling the function again with other buffers,
/// and the function then returns. It stands outside all loops, before anything is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub rearrangement: Rearrangement,
    /// One for each of the function's parameters.
    pub subjects: Vec<Subject<u32>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rearrangement {
    /// Of so many leading dimensions, by [`Service::Reorient`](crate::abi::Service::Reorient).
    Reorient(usize),
    /// With a piece's least extents, by [`Service::Divide`](crate::abi::Service::Divide).
    Divide(Vec<Expr>),
}

/// What a loop's body takes from outside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Closure {
    pub vars: Vec<Var>,
    pub buffers: Vec<CapturedBuffer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CapturedBuffer {
    pub buffer: Buffer,
    pub read: bool,
    pub written: bool,
    /// The number of elements, for an allocation of constant size.
    pub elements: Option<i64>,
}

impl CapturedBuffer {
    /// A use of a buffer whose size is not known.
    pub fn new(buffer: Buffer, read: bool, written: bool) -> CapturedBuffer {
        CapturedBuffer {
            buffer,
            read,
            written,
            elements: None,
        }
    }
}

/// Unwritten memory, aligned to 64 bytes, that lasts as long as `body`.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub buffer: Buffer,
    /// The number of elements is their product. None is negative, and all are constants unless the
    /// memory is dynamic or shared. A product that overflows is an error, as exhausted memory is.
    pub extents: Vec<Expr>,
    pub memory: Memory,
    /// Where the condition holds, nothing is allocated and `buffer` is another name for this one,
    /// with its alignment. The body does not use the other name while the two are the same.
    pub alias: Option<(Expr, Buffer)>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    Heap,
    Stack,
    /// On the stack, and meant to be promoted to registers.
    Register,
    GpuShared,
    /// Only on the device, where only launches use it.
    Device,
    /// On the heap and on the device. An alias shares the other buffer's mirror.
    Mirrored,
}

impl Memory {
    /// Whether it comes from the runtime, so that its size may vary and a `Free` may release it.
    pub fn is_dynamic(self) -> bool {
        matches!(self, Memory::Heap | Memory::Device | Memory::Mirrored)
    }
}

/// A box of a stage's points, all unwritten at first.
#[derive(Clone, Debug, PartialEq)]
pub struct Realization {
    pub stage: StageId,
    pub name: String,
    pub components: Vec<Scalar>,
    pub dims: Vec<StoredDimension>,
    /// The dimensions from the innermost in memory to the outermost.
    pub order: Vec<usize>,
    pub memory: Memory,
    /// Buffers, one for each component, that an enclosing `Allocate` provides for this.
    pub hoisted: Option<Vec<Buffer>>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredDimension {
    pub min: Expr,
    /// Every access is within `min..min + extent`.
    pub extent: Expr,
    /// The number of points that have memory: at least `extent`, unless folded. A fold that is no constant is
    /// a power of two.
    pub room: Expr,
    /// Whether coordinates that are equal modulo `room`, a constant, share their memory.
    pub folded: bool,
}

impl Stmt {
    pub fn store(buffer: Buffer, index: Expr, value: Expr) -> Stmt {
        Stmt::Store(Store {
            buffer,
            index,
            value,
            mask: Expr::bool(true),
            mode: StoreMode::Plain,
        })
    }

    /// `body` if the condition holds.
    pub fn when(condition: Expr, body: Block) -> Block {
        Stmt::either(condition, body, Block::new())
    }

    /// An `If`, or the arm that a constant condition picks.
    pub fn either(condition: Expr, then: Block, otherwise: Block) -> Block {
        match condition.as_int() {
            Some(0) => otherwise,
            Some(_) => then,
            None => vec![Stmt::If {
                condition,
                then,
                otherwise,
            }],
        }
    }

    /// The variable that this statement itself gives a value.
    pub fn bound_var(&self) -> Option<Var> {
        match self {
            Stmt::Let(var, _) | Stmt::ThreadCount(var) => Some(*var),
            Stmt::Exchange(exchange) => Some(exchange.result),
            Stmt::For(looped) | Stmt::Parallel(looped, _) => Some(looped.var),
            _ => None,
        }
    }

    /// Whether a thread waits for others here, at any depth.
    pub fn waits(&self) -> bool {
        matches!(self, Stmt::Barrier | Stmt::Exchange(_))
            || self.blocks().into_iter().flatten().any(Stmt::waits)
    }

    /// The blocks directly inside this statement.
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Stmt::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Stmt::For(Loop { body, .. })
            | Stmt::Parallel(Loop { body, .. }, _)
            | Stmt::Allocate(Allocation { body, .. })
            | Stmt::Realize(Realization { body, .. })
            | Stmt::Memoize { body, .. }
            | Stmt::Produce { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Stmt::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Stmt::For(Loop { body, .. })
            | Stmt::Parallel(Loop { body, .. }, _)
            | Stmt::Allocate(Allocation { body, .. })
            | Stmt::Realize(Realization { body, .. })
            | Stmt::Memoize { body, .. }
            | Stmt::Produce { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }
}

impl Loop {
    /// A serial loop through `0..extent`.
    pub fn serial(var: Var, extent: Expr, body: Block) -> Loop {
        let (min, span) = (Expr::index(0), Span::default());
        Loop {
            var,
            min,
            extent,
            kind: LoopKind::Serial,
            partition: true,
            span,
            flag: None,
            body,
        }
    }

    /// Whether another iteration may follow the one that has just ended, unless one always may.
    pub fn goes_on(&self) -> Option<Expr> {
        self.flag.map(|flag| Expr::load(flag, Expr::index(0)))
    }
}
