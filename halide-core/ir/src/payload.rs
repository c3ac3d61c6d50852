//! A function as bytes, which is how it reaches the simulator in a user's program.
//!
//! A version and a checksum come first, and then the fields in order. Numbers take seven bits to a
//! byte. An expression is written once, and after that by its number.

use crate::*;
use halide_manifest::checksum;
use halide_manifest::diagnostic::{Position, Span};
use std::hash::Hash;
use std::sync::Arc;

/// Changes whenever the IR does.
const VERSION: u8 = 2;
/// The bytes of the version and the checksum, which tell one payload from another.
pub const HEADER_BYTES: usize = 9;

/// All that the simulator needs of a function.
pub fn encode(function: &Function) -> Vec<u8> {
    let (mut writer, origins) = (Writer::default(), &*function.origins);
    function.parameters.put(&mut writer);
    function.constants.put(&mut writer);
    function.kernels.put(&mut writer);
    let has_first = !origins.first_body.is_empty();
    [&function.body, &origins.first_body][usize::from(has_first)].put(&mut writer);
    origins.put(&mut writer);
    let sum = checksum(&writer.bytes).to_le_bytes();
    [&[VERSION][..], &sum, &writer.bytes].concat()
}

/// The function, whose body is its first one if it has no kernels.
pub fn decode(bytes: &[u8]) -> Result<Function, String> {
    let damaged = || "the simulator's code is damaged".to_owned();
    let (header, bytes) = bytes.split_at_checked(HEADER_BYTES).ok_or_else(damaged)?;
    if header[0] != VERSION {
        let version = header[0];
        return Err(format!(
            "the simulator reads code of version {VERSION}, and this has version {version}; build it again"
        ));
    }
    let reader = &mut Reader {
        bytes,
        exprs: Vec::new(),
    };
    let mut take = || {
        Some(Function {
            name: String::new(),
            interface: Interface::default(),
            parameters: Wire::take(reader)?,
            constants: Wire::take(reader)?,
            kernels: Wire::take(reader)?,
            body: Wire::take(reader)?,
            origins: Arc::new(Wire::take(reader)?),
            fast_math: false,
            scalar_kernels: Default::default(),
            remarks: Vec::new(),
        })
    };
    let is_whole = header[1..] == checksum(bytes).to_le_bytes();
    is_whole.then(&mut take).flatten().ok_or_else(damaged)
}

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    exprs: Map<Expr, usize>,
}

struct Reader<'a> {
    bytes: &'a [u8],
    exprs: Vec<Expr>,
}

trait Wire: Sized {
    fn put(&self, writer: &mut Writer);
    fn take(reader: &mut Reader) -> Option<Self>;
}

impl Wire for u128 {
    fn put(&self, writer: &mut Writer) {
        let mut rest = *self;
        while rest >= 0x80 {
            writer.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        writer.bytes.push(rest as u8);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        let mut value = 0;
        for shift in (0..128).step_by(7) {
            let byte = *reader.bytes.split_off_first()?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Types that are stored as another.
macro_rules! through {
    ($($ty:ty as $stored:ty: $to:expr, $from:expr;)*) => {$(
        impl Wire for $ty {
            fn put(&self, writer: &mut Writer) {
                let to: fn(&$ty) -> $stored = $to;
                to(self).put(writer);
            }

            fn take(reader: &mut Reader) -> Option<Self> {
                let from: fn($stored) -> Option<$ty> = $from;
                from(Wire::take(reader)?)
            }
        }
    )*};
}

through! {
    u8 as u128: |&it| it.into(), |it| it.try_into().ok();
    u32 as u128: |&it| it.into(), |it| it.try_into().ok();
    u64 as u128: |&it| it.into(), |it| it.try_into().ok();
    usize as u128: |&it| it as u128, |it| it.try_into().ok();
    bool as u128: |&it| it.into(), |it| Some(it != 0);
    i128 as u128: |&it| (it << 1 ^ it >> 127) as u128, |it| Some((it >> 1) as i128 ^ -(it as i128 & 1));
    i64 as i128: |&it| it.into(), |it| it.try_into().ok();
    String as Vec<u8>: |it| it.clone().into(), |it| String::from_utf8(it).ok();
    StageId as usize: |it| it.0, |it| Some(StageId(it));
    InputId as usize: |it| it.0, |it| Some(InputId(it));
    TableId as usize: |it| it.0, |it| Some(TableId(it));
    Var as (u32, (String, Type)): |it| (it.id(), (it.name().into(), it.ty())),
        |(id, (name, ty))| Some(Var::restored(id, &name, ty));
    Buffer as (u32, (String, Scalar)): |it| (it.id(), (it.name().into(), it.element())),
        |(id, (name, element))| Some(Buffer(Var::restored(id, &name, element)));
}

impl Wire for Expr {
    fn put(&self, writer: &mut Writer) {
        let known = writer.exprs.get(self).copied();
        known.unwrap_or(0).put(writer);
        if known.is_none() {
            self.kind().put(writer);
            self.ty().put(writer);
            writer.exprs.insert(*self, writer.exprs.len() + 1);
        }
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        if let Some(known) = usize::take(reader)?.checked_sub(1) {
            return reader.exprs.get(known).copied();
        }
        let expr = Expr::new(Wire::take(reader)?, Wire::take(reader)?);
        reader.exprs.push(expr);
        Some(expr)
    }
}

fn put_all<'a, T: Wire + 'a>(items: impl ExactSizeIterator<Item = &'a T>, writer: &mut Writer) {
    items.len().put(writer);
    items.for_each(|item| item.put(writer));
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, writer: &mut Writer) {
        put_all(self.iter(), writer);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        (0..usize::take(reader)?).map(|_| T::take(reader)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, writer: &mut Writer) {
        put_all(self.iter(), writer);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        Some(Vec::take(reader)?.pop())
    }
}

impl<T: Wire> Wire for [T; 3] {
    fn put(&self, writer: &mut Writer) {
        self.iter().for_each(|item| item.put(writer));
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        Some([T::take(reader)?, T::take(reader)?, T::take(reader)?])
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, writer: &mut Writer) {
        self.0.put(writer);
        self.1.put(writer);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        Some((A::take(reader)?, B::take(reader)?))
    }
}

impl<K: Wire + Eq + Hash, V: Wire> Wire for Map<K, V> {
    fn put(&self, writer: &mut Writer) {
        put_all(self.keys(), writer);
        put_all(self.values(), writer);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        let (keys, values) = <(Vec<K>, Vec<V>)>::take(reader)?;
        Some(keys.into_iter().zip(values).collect())
    }
}

/// The fields after a semicolon are not stored.
macro_rules! structures {
    ($($name:ident { $($field:ident),* $(; $dropped:ident)? })*) => {$(
        impl Wire for $name {
            fn put(&self, writer: &mut Writer) {
                $(self.$field.put(writer);)*
            }

            fn take(reader: &mut Reader) -> Option<Self> {
                Some($name { $($field: Wire::take(reader)?,)* $($dropped: Default::default())? })
            }
        }
    )*};
}

structures! {
    Position { line, column }
    Span { file, start, end }
    Type { scalar, lanes }
    Read { source, component, coords, guard }
    Fold { var, start, end, reversed, accumulators, initial, next }
    Store { buffer, index, value, mask, mode }
    Loop { var, min, extent, kind, partition, span, body }
    StageCall { symbol, arguments, failure }
    Window { buffer, first, dims }
    Closure { vars, buffers }
    CapturedBuffer { buffer, read, written, elements }
    Allocation { buffer, extents, memory, alias, body }
    Realization { stage, name, components, dims, order, memory, hoisted, body }
    StoredDimension { min, extent, room, folded }
    Kernel { name, span, parameters, buffers, block, thread, threads, shared, narrow, rare, body }
    SharedBuffer { buffer, offset, elements }
    Launch { kernel, grid, threads, shared_bytes, values, buffers }
    Exchange { result, value, lane, width }
    ParameterDimension { min, extent, stride }
    Constant { buffer, values }
    Stage { name, span, vars, values, updates }
    Update { span, loops, assignments, reassociate }
    UpdateLoop { var, range }
    Assignment { span, condition, site, values }
    Layout { source, components, dims, size, is_repeated, is_output, is_input }
    BuiltNest { stage, definition, loops, values }
    Origins {
        pipeline, files, root, stages, inlined, names, spans, layouts, nests, definitions, extents;
        first_body
    }
}

/// A variant is stored as its place in this list, and then its fields.
macro_rules! variants {
    ($($name:ident { $($variant:ident $(($($part:ident),*))? $({$($field:ident),*})?),* })*) => {$(
        const _: () = {
            #[derive(Clone, Copy)]
            enum Tag { $($variant),* }

            impl Wire for $name {
                fn put(&self, writer: &mut Writer) {
                    match self {$(
                        $name::$variant $(($($part),*))? $({$($field),*})? => {
                            writer.bytes.push(Tag::$variant as u8);
                            $($($part.put(writer);)*)?
                            $($($field.put(writer);)*)?
                        }
                    )*}
                }

                fn take(reader: &mut Reader) -> Option<Self> {
                    Some(match [$(Tag::$variant),*].get(usize::take(reader)?)? {$(
                        Tag::$variant => {
                            $($(let $part = Wire::take(reader)?;)*)?
                            $($(let $field = Wire::take(reader)?;)*)?
                            $name::$variant $(($($part),*))? $({$($field),*})?
                        }
                    )*})
                }
            }
        };
    )*};
}

impl Wire for Intrinsic {
    fn put(&self, writer: &mut Writer) {
        (*self as usize).put(writer);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        Intrinsic::ALL.get(usize::take(reader)?).copied()
    }
}

variants! {
    Scalar { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Index }
    UnOp {
        Neg, Not, Abs, Sqrt, Floor, Ceil, Trunc, RoundTiesEven, CountOnes, LeadingZeros,
        TrailingZeros, Likely
    }
    BinOp {
        Add, Sub, Mul, Div, Rem, DivEuclid, RemEuclid, Min, Max, And, Or, Xor, Shl, Shr,
        SaturatingAdd, SaturatingSub, CopySign
    }
    Callee { Function { symbol }, Stage { symbol, parameters }, Print { texts } }
    CmpOp { Eq, Ne, Lt, Le }
    Source { Stage(id), Input(id), Table(id) }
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
        Produce { stage, name, body }, Realize(a), Provide { stage, site, values, mode }
    }
    StoreMode { Plain, Stream, Combine(op), Atomic(op) }
    LoopKind { Serial, Parallel, Vectorized, Unrolled, GpuBlock(axis), GpuThread(axis), GpuLane }
    CallArgument { Value(a), Buffer(a) }
    Memory { Heap, Stack, Register, GpuShared, Device, Mirrored }
    ErrorCode { OutOfBounds, Overflow, OutOfMemory, External, Precondition }
    MessagePart { Text(a), Value(a) }
    Parameter { Scalars(vars), Buffer { buffer, dims, written } }
    LoopRange { Domain(dim), Range { start, end, reversed } }
}
