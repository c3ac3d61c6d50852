//! Kernels as OpenCL C, which shares its expressions and most of its statements with C.

use super::operations::{self, type_name};
use super::{Writer, list, var_name};
use halide_ir::DeviceProgram;
use halide_ir::{
    BinOp, Buffer, Constant, Exchange, Expr, Kernel, MAX_BLOCK_THREADS, Scalar, Stmt, Store,
};
use std::fmt::Display;

/// One program that has each kernel under its entry name.
pub fn opencl_source(program: &DeviceProgram) -> Result<String, String> {
    let mut writer = Writer {
        is_opencl: true,
        ..Writer::default()
    };
    for constant in &program.constants {
        writer.device_table(constant);
    }
    for kernel in &program.kernels {
        writer.kernel(kernel, program.fast_math);
    }
    match writer.refusal {
        Some(reason) => Err(reason),
        None => Ok([include_str!("opencl.h"), &writer.text].concat()),
    }
}

impl Writer {
    /// Floats are written as their bits, because a NaN is no constant expression.
    fn device_table(&mut self, Constant { buffer, values }: &Constant) {
        let (name, element) = (format!("hl_table_{}", self.temporary()), buffer.element());
        let bits = unsigned(element);
        let entries = list(values, |value| {
            let entry = match value.as_float() {
                Some(float) if element == Scalar::F32 => (float as f32).to_bits().into(),
                Some(float) => float.to_bits().into(),
                None => value.as_int().unwrap_or_default(),
            };
            operations::integer(bits, bits.wrap(entry))
        });
        let entries = if values.is_empty() { "0" } else { &entries };
        self.line(format_args!(
            "\n__constant {} {name}[] = {{{entries}}};",
            type_name(bits)
        ));
        let typed = format!("((__constant {} *){name})", type_name(element));
        self.constants.insert(*buffer, typed);
    }

    fn kernel(&mut self, kernel: &Kernel, fast_math: bool) {
        self.require_identifier(&kernel.name);
        // After a barrier, a thread sees what others wrote, which `restrict` would deny.
        let has_barrier = kernel.has(|stmt| *stmt == Stmt::Barrier);
        let buffers = kernel.buffers.iter().map(|captured| {
            let ty = type_name(captured.buffer.element());
            let name = self.buffer_name(captured.buffer);
            match captured.written {
                true if has_barrier => format!("__global {ty} *{name}"),
                true => format!("__global {ty} *restrict {name}"),
                false => format!("__global const {ty} *restrict {name}"),
            }
        });
        let values = kernel.parameters.iter();
        let values = values.map(|&var| format!("{} {}", type_name(var.ty().scalar), var_name(var)));
        let hidden = "long first_0, long first_1, long first_2, __local uint4 *hl_shared".into();
        let parameters: Vec<_> = buffers.chain(values).chain([hidden]).collect();
        let shape = kernel.threads.map_or(String::new(), |[x, y, z]| {
            format!("__attribute__((reqd_work_group_size({x}, {y}, {z})))\n")
        });
        self.open(format_args!(
            "\n{shape}__kernel void {}(\n    {})",
            kernel.entry_name(),
            parameters.join(",\n    ")
        ));
        if fast_math {
            self.line("#pragma OPENCL FP_CONTRACT ON");
        }
        self.kernel_prologue(kernel);
        self.block(&kernel.body);
        self.close();
    }

    fn kernel_prologue(&mut self, kernel: &Kernel) {
        for axis in 0..3 {
            for (var, position) in [
                (kernel.block[axis], format!("first_{axis} + get_group_id")),
                (kernel.thread[axis], "get_local_id".into()),
            ] {
                let (ty, name) = (type_name(var.ty().scalar), var_name(var));
                self.line(format_args!("const {ty} {name} = {position}({axis});"));
            }
        }
        // Some drivers lose the sign of a constant zero that a comparison chooses. `first_0` is
        // never negative, so this is a zero that they cannot see.
        self.line("const int hl_zero = first_0 >> 63;");
        self.local_buffers.clear();
        for shared in &kernel.shared {
            let (name, offset) = (self.buffer_name(shared.buffer), self.value(shared.offset));
            let ty = format!("__local {} *", type_name(shared.buffer.element()));
            self.line(format_args!(
                "{ty}const {name} = ({ty})((__local uchar *)hl_shared + {offset});"
            ));
            self.local_buffers.insert(shared.buffer);
        }
        if kernel.has(|stmt| matches!(stmt, Stmt::Exchange(_))) {
            let threads = kernel.threads.map(|[x, y, z]| (x * y * z).into());
            // Without `volatile`, PoCL moves reads of this array past the next barrier.
            self.line(format_args!(
                "volatile __local ulong hl_lanes[{}];",
                threads.unwrap_or(MAX_BLOCK_THREADS)
            ));
            self.line(
                "const uint hl_thread = get_local_id(0) + get_local_size(0) * \
                 (get_local_id(1) + get_local_size(1) * get_local_id(2));",
            );
        }
    }

    /// The number of iterations of a loop with this body, as its condition must spell it: see
    /// `hl_steps` in `opencl.h`.
    pub(super) fn steps(&self, count: impl Display, body: &[Stmt]) -> String {
        match self.is_opencl && !body.iter().any(Stmt::waits) {
            true => format!("hl_steps({count})"),
            false => count.to_string(),
        }
    }

    /// A driver that runs on a CPU saves, for each thread, every value that lives across a barrier.
    /// So no value from before one is reused after it.
    pub(super) fn barrier(&mut self, fences: &str) {
        self.line(format_args!("barrier({fences});"));
        self.reusable.forget();
    }

    /// OpenCL 1.2 has no shuffles, so the values pass through local memory.
    pub(super) fn exchange(&mut self, exchange: Exchange) {
        let (scalar, last) = (exchange.value.scalar(), exchange.width - 1);
        let (value, lane) = (self.value(exchange.value), self.value(exchange.lane));
        let bits = operations::bitcast(&value, scalar, unsigned(scalar));
        self.line(format_args!("hl_lanes[hl_thread] = {bits};"));
        self.barrier("CLK_LOCAL_MEM_FENCE");
        let taken = format!("hl_lanes[(hl_thread & ~{last}u) | ({lane} & {last})]");
        self.line(format_args!(
            "const {} {} = {};",
            type_name(scalar),
            var_name(exchange.result),
            operations::bitcast(&taken, unsigned(scalar), scalar)
        ));
        self.barrier("CLK_LOCAL_MEM_FENCE");
    }

    pub(super) fn device_atomic(&mut self, store: Store, op: BinOp) {
        let (index, value) = (self.value(store.index), self.value(store.value));
        match atomic_function(op, store.value) {
            Some(function) => {
                let buffer = self.buffer_name(store.buffer);
                self.line(format_args!("{function}({buffer} + {index}, {value});"));
            }
            None => self.compare_and_swap(store.buffer, &index, op, &value),
        }
    }

    /// An atomic update for which there is no function, as a loop that swaps the whole word that
    /// holds the element. It begins by guessing that the word is 0, because a plain read would race
    /// with the other threads. A wrong guess fails the swap, which gives the true value.
    fn compare_and_swap(&mut self, buffer: Buffer, index: &str, op: BinOp, value: &str) {
        let (scalar, bits) = (buffer.element(), unsigned(buffer.element()));
        let (word, function) = match bits {
            Scalar::U64 => (Scalar::U64, "atom_cmpxchg"),
            _ => (Scalar::U32, "atomic_cmpxchg"),
        };
        let ty = type_name(word);
        let name = self.buffer_name(buffer);
        let ratio = word.bytes() / bits.bytes();
        let space = match self.local_buffers.contains(&buffer) {
            true => "__local",
            false => "__global",
        };
        let place = format!("(volatile {space} {ty} *){name} + {index} / {ratio}");
        let shift = format!("({index} % {ratio} * {})", bits.bits());
        let old = operations::bitcast(&format!("expected >> {shift}"), bits, scalar);
        let next = operations::bitcast(&operations::binary(op, "old", value, scalar), scalar, bits);
        let change = format!(
            "({ty})({next} ^ {})",
            operations::bitcast("old", scalar, bits)
        );
        self.open(format_args!(
            "for ({ty} expected = 0, found;; expected = found)"
        ));
        self.line(format_args!("const {} old = {old};", type_name(scalar)));
        self.line(format_args!(
            "found = {function}({place}, expected, expected ^ {change} << {shift});"
        ));
        self.line("if (found == expected) break;");
        self.close();
    }
}

/// The function that does all of an atomic update, if there is one.
fn atomic_function(op: BinOp, value: Expr) -> Option<&'static str> {
    Some(match (op, value.scalar().bits()) {
        _ if !value.scalar().is_integer() => return None,
        (BinOp::Add, 32) => "atomic_add",
        (BinOp::Sub, 32) => "atomic_sub",
        (BinOp::Min, 32) => "atomic_min",
        (BinOp::Max, 32) => "atomic_max",
        (BinOp::And, 32) => "atomic_and",
        (BinOp::Or, 32) => "atomic_or",
        (BinOp::Xor, 32) => "atomic_xor",
        (BinOp::Add, 64) => "atom_add",
        (BinOp::Sub, 64) => "atom_sub",
        _ => return None,
    })
}

/// The unsigned type that fills the same memory.
fn unsigned(scalar: Scalar) -> Scalar {
    Scalar::integer(false, 8 * scalar.bytes()).unwrap_or(Scalar::U64)
}
