//! A function as bytes, which is how it reaches the simulator in a user's program.

use crate::*;
use halide_manifest::{
    Reader, Record, Unreadable, Writer, decode_with, encode_with, store_as, store_fields,
    store_variants,
};
use std::sync::Arc;

pub use halide_manifest::HEADER_BYTES;

/// Changes whenever the IR does. No prebuilt archive holds a payload.
const VERSION: u32 = 6;

/// All that the simulator needs of a function.
pub fn encode(function: &Function) -> Vec<u8> {
    let origins = &*function.origins;
    let body = match origins.first_body.is_empty() {
        true => &function.body,
        false => &origins.first_body,
    };
    encode_with(VERSION, |writer| {
        function.parameters.write(writer);
        function.constants.write(writer);
        function.kernels.write(writer);
        body.write(writer);
        origins.write(writer);
    })
}

/// The function, whose body is its first one if it has no kernels.
pub fn decode(bytes: &[u8]) -> Result<Function, String> {
    let function = decode_with(VERSION, bytes, |reader| {
        Some(Function {
            name: String::new(),
            interface: Interface::default(),
            parameters: Record::read(reader)?,
            constants: Record::read(reader)?,
            kernels: Record::read(reader)?,
            body: Record::read(reader)?,
            origins: Arc::new(Record::read(reader)?),
            fast_math: false,
            scalar_kernels: ScalarKernels::default(),
            remarks: Vec::new(),
        })
    });
    function.map_err(|problem| match problem {
        Unreadable::Version(version) => format!(
            "the simulator reads code of version {VERSION}, and this has version {version}; build it again"
        ),
        Unreadable::Damaged => "the simulator's code is damaged".to_owned(),
    })
}

impl Record for Expr {
    fn write(&self, writer: &mut Writer) {
        writer.shared(std::ptr::from_ref(self.kind()).addr(), |writer| {
            self.kind().write(writer);
            self.ty().write(writer);
        });
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        reader.shared(|reader| Some(Expr::new(Record::read(reader)?, Record::read(reader)?)))
    }
}

store_as! {
    Intrinsic as usize: |&intrinsic| intrinsic as usize, |place| Intrinsic::ALL.get(place).copied();
    StageId as usize: |id| id.0, |id| Some(StageId(id));
    InputId as usize: |id| id.0, |id| Some(InputId(id));
    TableId as usize: |id| id.0, |id| Some(TableId(id));
    Var as (u32, (String, Type)): |var| (var.id(), (var.name().into(), var.ty())),
        |(id, (name, ty))| Some(Var::restored(id, &name, ty));
    Buffer as Var: |buffer| buffer.0, |var| Some(Buffer(var));
}

type SideOfCopy = abi::CopySide<Expr>;
type SubjectOfOffer = abi::Subject<u32>;

store_fields! {
    Type { scalar, lanes }
    Read { source, component, coords, guard }
    Fold { var, start, end, reversed, accumulators, initial, next, goes_on }
    Store { buffer, index, value, mask, mode }
    Loop { var, min, extent, kind, partition, span, flag, body }
    StageCall { symbol, arguments, failure }
    Window { buffer, first, dims }
    Delivery { argument, items, scalars }
    BoxCopy { to, from, to_first, from_first, sides }
    Offer { rearrangement, subjects }
    SideOfCopy { extent, to_stride, from_stride }
    SubjectOfOffer { scalar_bytes, components, rank, is_written }
    Closure { vars, buffers }
    CapturedBuffer { buffer, read, written, elements }
    Allocation { buffer, extents, memory, alias, body }
    Realization { stage, name, components, dims, order, memory, hoisted, body }
    StoredDimension { min, extent, room, folded }
    Kernel { name, span, parameters, buffers, block, thread, threads, shared, narrow, rare, body }
    SharedBuffer { buffer, offset, elements }
    Launch { kernel, grid, threads, shared_bytes, values, buffers }
    Exchange { result, value, lane, width }
    ParameterDimension { min, extent, stride, whole }
    ParameterSpacing { component_stride, first }
    Dimension { min, extent }
    Constant { buffer, values }
    Stage { name, span, vars, values, updates }
    Update { span, loops, assignments, reassociate, locals, breaks }
    Local { name, depth, next }
    Break { depth, condition }
    UpdateLoop { var, range }
    Assignment { span, condition, site, values }
    Layout { source, components, dims, size, is_repeated, is_output, is_input }
    LayoutDimension { min, stride }
    BuiltNest { stage, definition, loops, values }
    Origins {
        pipeline, files, root, stages, inlined, names, spans, layouts, nests, definitions, extents;
        first_body
    }
}

store_variants! {
    Scalar { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Index }
    UnOp {
        Neg, Not, Abs, Sqrt, Floor, Ceil, Trunc, RoundTiesEven, CountOnes, LeadingZeros,
        TrailingZeros, Likely, AnyLane
    }
    BinOp {
        Add, Sub, Mul, Div, Rem, DivEuclid, RemEuclid, Min, Max, And, Or, Xor, Shl, Shr,
        SaturatingAdd, SaturatingSub, CopySign
    }
    Callee { Function { symbol }, Stage { symbol, parameters }, Print { texts }, Report, Touch, Item, WithItem }
    CmpOp { Eq, Ne, Lt, Le }
    Source { Stage(id), Input(id), Table(id), Local(place) }
    Kind {
        Int(a), Float(a), Var(a), Cast(a), CastInRange(a), Bitcast(a), Unary(a, b),
        Binary(a, b, c), Compare(a, b, c), Select(a, b, c), MulAdd(a, b, c), Assume(a, b, c),
        Read(a), Fold(a, b), Call(a, b), Load { buffer, index, mask }, Ramp { base, stride },
        Broadcast(a), Concat(a), Shuffle(a, b), Reduce(a, b), Intrinsic(a, b)
    }
    Stmt {
        Let(a, b), ThreadCount(a), Store(a), If { condition, then, otherwise }, For(a),
        Parallel(a, b), Allocate(a), Free(a), Check { condition, code, message },
        Prefetch { buffer, index }, StreamFence, Memoize { keys, results, body }, Call(a),
        Launch(a), UseOnHost { buffer, writes }, Barrier, Exchange(a),
        Produce { stage, name, body }, Realize(a), Provide { stage, site, values, mode },
        Deliver(a), Copy(a), Offer(a)
    }
    Rearrangement { Reorient(dimensions), Divide(least) }
    StoreMode { Plain, Stream, Combine(op), Atomic(op) }
    LoopKind { Serial, Parallel, Vectorized, Unrolled, GpuBlock(axis), GpuThread(axis), GpuLane }
    CallArgument { Value(a), Buffer(a) }
    Memory { Heap, Stack, Register, GpuShared, Device, Mirrored }
    ErrorCode { OutOfBounds, Overflow, OutOfMemory, External, Precondition, Panic }
    MessagePart { Text(a), Value(a) }
    Parameter { Scalars(vars), Buffer { buffer, dims, spacing, written }, List(scalar) }
    LoopRange { Domain(dim), Range { start, end, reversed } }
}
