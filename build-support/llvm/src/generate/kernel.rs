//! Kernels for NVIDIA's GPUs: their entries, their accesses to memory and exchanges within a warp.
//!
//! Pointers are generic here. LLVM finds the space of each, and joins adjacent aligned accesses.

use super::update::atomic_operation;
use super::{Generator, Shared, Storage};
use crate::text::{Builder, Odds, Ty, Unit, Value};
use halide_ir::DeviceProgram;
use halide_ir::{
    BinOp, Buffer, DEVICE_ALIGNMENT, Exchange, Expr, Kernel, MAX_BLOCK_THREADS, Scalar, Stmt,
    Store, StoreMode, WARP_LANES,
};

/// An atomic sum of `f32` flushes denormals. That changes nothing if the addend is at least this
/// large: it absorbs a denormal, and whatever it cancels leaves zero or a normal number.
const LEAST_SAFE_ADDEND: f64 = 1.0 / (1u128 << 100) as f64;

/// Atomic updates need only be seen by the device's own threads.
const ORDER: &str = "syncscope(\"device\") monotonic";

pub fn define(
    kernel: &Kernel,
    program: &DeviceProgram,
    shared: Shared<'_>,
    unit: &Unit,
) -> Result<(), String> {
    let b = &Builder::new(unit);
    let mut generator = Generator::new(b, shared);
    let mut parameters = generator.take_arguments(kernel);
    parameters.extend((0..3).map(|axis| generator.locate(kernel, axis).to_string()));
    for constant in &program.constants {
        generator.define_constant(constant);
    }
    for part in &kernel.shared {
        let base = b.offset(b.block_memory(), Ty::I8, generator.value(part.offset));
        let storage = Storage::at(base, unit.tag());
        generator.buffers.insert(part.buffer, storage);
    }
    generator.block(&kernel.body);
    b.line(format_args!("ret void"));
    // Without a limit, the driver might take so many registers that a large block cannot start.
    let threads = match kernel.threads {
        Some([x, y, z]) => format!("\"nvvm.reqntid\"=\"{x},{y},{z}\""),
        None => format!("\"nvvm.maxntid\"=\"{MAX_BLOCK_THREADS}\""),
    };
    // By default the driver saves registers so that more blocks fit. A loop gains more from spending
    // them on loads that run ahead, and must not spill.
    let has_loop = kernel.has(|stmt| matches!(stmt, Stmt::For(_)));
    let blocks = if has_loop {
        r#""nvvm.minctasm"="1""#
    } else {
        ""
    };
    let head = format!("ptx_kernel void @{}", Unit::quoted(kernel.entry_name()));
    b.finish(
        &head,
        &parameters,
        &format!("convergent {threads} {blocks}"),
    );
    generator.fault.map_or(Ok(()), Err)
}

impl Generator<'_> {
    /// Binds the buffers and the values, and gives their declarations.
    fn take_arguments(&mut self, kernel: &Kernel) -> Vec<String> {
        let (b, mut declarations) = (self.b, Vec::new());
        // After a barrier, a thread sees what others wrote, which `noalias` would deny.
        let has_barrier = kernel.has(|stmt| *stmt == Stmt::Barrier);
        for captured in &kernel.buffers {
            let promise = match captured.written {
                true if has_barrier => "",
                true => "noalias",
                false => "noalias readonly",
            };
            let base = b.fresh(Ty::POINTER);
            let storage = Storage::at(base, b.unit.tag());
            self.buffers.insert(captured.buffer, storage);
            declarations.push(format!("ptr {promise} {}", base.bare()));
        }
        for &var in &kernel.parameters {
            let stored = b.fresh(Ty::stored(var.ty()));
            let value = self.decode(stored, var.ty().scalar);
            self.known.bind(var, value, None);
            declarations.push(stored.to_string());
        }
        declarations
    }

    /// Binds the positions of the block and the thread on an axis. Gives the parameter that tells
    /// where in the grid this launch begins.
    fn locate(&mut self, kernel: &Kernel, axis: usize) -> Value {
        let (b, block, thread) = (self.b, kernel.block[axis], kernel.thread[axis]);
        let (first, ty) = (b.fresh(Ty::I64), block.ty());
        let position = |register: &str, count: i64| {
            let name = format!("{register}.{}", ["x", "y", "z"][axis]);
            b.resize(b.special_register(&name, count), ty.scalar.bits(), false)
        };
        let in_launch = position("ctaid", i32::MAX.into());
        let in_grid = b.op("add", in_launch, b.resize(first, ty.scalar.bits(), true));
        let threads = kernel
            .threads
            .map_or(MAX_BLOCK_THREADS, |threads| threads[axis].into());
        let most_blocks = ty.scalar.limits().1.min(1 << 48);
        for (var, value, last) in [
            (block, in_grid, most_blocks),
            (thread, position("tid", threads), (threads - 1).into()),
        ] {
            self.known.bind(var, value, None);
            self.facts.range(var, Expr::zero(ty), Expr::int(ty, last));
        }
        first
    }

    /// The address of an element, and what that is known to be a multiple of.
    fn element(&mut self, buffer: Buffer, index: Expr) -> (Value, u32) {
        let (known, size) = (self.facts.congruence(index), buffer.element().bytes());
        // The index is `modulus * k + remainder`, so any power of two that divides both divides it.
        let bits = (known.modulus | known.remainder | DEVICE_ALIGNMENT).trailing_zeros();
        let align = (size << bits).min(DEVICE_ALIGNMENT as u32);
        (self.place(buffer, index).start, align)
    }

    pub(super) fn load_on_device(&mut self, buffer: Buffer, index: Expr, mask: Expr) -> Value {
        let (b, ty, tag) = (
            self.b,
            Ty::stored(buffer.element()),
            self.storage(buffer).tag,
        );
        let (address, align) = self.element(buffer, index);
        let load = |happens| match happens {
            true => b.load_aligned(ty, address, align, tag),
            false => ty.zero(),
        };
        let stored = match mask.is_true() {
            true => load(true),
            false => b.choose(self.condition(mask), Odds::Mostly, load),
        };
        self.decode(stored, buffer.element())
    }

    pub(super) fn store_on_device(&mut self, store: &Store) {
        let (b, value) = (self.b, self.value(store.value));
        let (value, scalar) = (self.encode(value), store.value.scalar());
        let (address, align) = self.element(store.buffer, store.index);
        let StoreMode::Atomic(op) = store.mode else {
            return b.store_aligned(value, address, align, self.storage(store.buffer).tag);
        };
        let update = |name: &str| {
            let instruction = format_args!("atomicrmw {name} {address}, {value} {ORDER}");
            b.value(value.ty, instruction);
        };
        let swap = || self.compare_and_swap(op, scalar, address, value);
        match (op, atomic_operation(op, scalar)) {
            (_, Some(name)) if scalar.bits() >= 32 => update(name),
            (BinOp::Add, _) if scalar == Scalar::F32 && !self.shared.fast_math => {
                let size = b.overloaded("fabs", &[value]);
                let is_safe = b.compare("uge", size, value.ty.float(LEAST_SAFE_ADDEND));
                b.either(is_safe, Odds::Mostly, |is_safe| match is_safe {
                    true => update("fadd"),
                    false => swap(),
                });
            }
            (BinOp::Add, _) if scalar.is_float() => update("fadd"),
            _ => swap(),
        }
    }

    /// An atomic update for which there is no instruction, as a loop that swaps the whole word that
    /// holds the element. It begins by guessing that the word is 0, because a plain read would race
    /// with the other threads. A wrong guess fails the swap, which gives the true value.
    fn compare_and_swap(&self, op: BinOp, scalar: Scalar, address: Value, value: Value) {
        let (b, bits) = (self.b, value.ty.bits());
        let word = Ty::int(bits.max(32));
        let (address, shift) = match bits < word.bits() {
            true => {
                let skew = b.op_by("and", b.convert("ptrtoint", address, word), 3);
                let start = b.offset(address, Ty::I8, b.op("sub", word.zero(), skew));
                (start, b.op_by("mul", skew, 8))
            }
            false => (address, word.zero()),
        };
        b.repeat(word.zero(), |expected| {
            let old = b.resize(b.op("lshr", expected, shift), bits, false);
            let new = self.combined(op, scalar, b.bitcast(old, value.ty), value);
            let change = b.op("xor", old, b.bitcast(new, old.ty));
            let change = b.op("shl", b.resize(change, word.bits(), false), shift);
            let found = b.swap(address, expected, b.op("xor", expected, change), ORDER);
            (found, b.compare("ne", found, expected))
        });
    }

    /// Gives each thread the value of another lane of its warp, 32 bits at a time.
    pub(super) fn exchange(&mut self, exchange: Exchange) {
        let (b, value) = (self.b, self.value(exchange.value));
        let lane = b.resize(self.value(exchange.lane), 32, false);
        let (bits, words) = (Ty::int(value.ty.bits()), value.ty.bits().div_ceil(32));
        let padded = b.resize(b.bitcast(b.freeze(value), bits), 32 * words, false);
        let parts = b.bitcast(padded, Ty::I32.with_lanes(words));
        // The high byte masks the bits of a lane that name its group, and the low one is the last lane.
        let groups = Value::i32((WARP_LANES - i64::from(exchange.width)) << 8 | (WARP_LANES - 1));
        let taken = b.assemble(parts.ty, |word| {
            let arguments = [Value::i32(-1), b.extract(parts, word), lane, groups];
            b.intrinsic("nvvm.shfl.sync.idx.i32", Ty::I32, &arguments)
        });
        let taken = b.resize(b.bitcast(taken, padded.ty), bits.bits(), false);
        self.known
            .bind(exchange.result, b.bitcast(taken, value.ty), None);
        self.depths.bind(exchange.result, None);
    }
}
