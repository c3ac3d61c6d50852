//! The host's side of kernels: their descriptors, their launches and their buffers' mirrors.

use super::Generator;
use super::runtime::structure;
use crate::text::{Tag, Ty, Unit, Value};
use halide_ir::abi::{self, Service};
use halide_ir::{Buffer, Function, Kernel, Launch, Target};
use halide_ir::{DeviceCode, FunctionCode};

/// The room of each size and each value of a launch.
const SLOT_BYTES: u32 = 8;

/// Defines the [`abi::Kernel`] of each of a function's kernels.
pub fn describe(
    function: &Function,
    code: &FunctionCode,
    target: &Target,
    unit: &Unit,
) -> Vec<Value> {
    let bytes = |start, length: usize| {
        let length = unit.size.constant(length as i128);
        abi::Bytes { start, length }.in_order()
    };
    let short = |number: usize| vec![Ty::int(16).constant(number as i128)];
    let describe_code = |code: &DeviceCode| {
        let forms = code.forms.iter().flat_map(|form| match form {
            Some(form) => bytes(embed(form, target, unit), form.len()),
            None => bytes(Ty::POINTER.zero(), 0),
        });
        let fields = abi::Code {
            state: vec![unit.size.zero()],
            needs: short(code.needs.into()),
            added_forms: short(abi::ADDED_FORMS),
            forms: forms.collect(),
        };
        unit.variable(&structure(&fields.in_order().concat()))
    };
    let code = code.each_ref().map(describe_code);
    let describe_kernel = |kernel: &Kernel| {
        let name = unit.string(kernel.entry_name() + "\0");
        let [writes, sizes] = kernel
            .signature()
            .map(|list| bytes(unit.string(&list), list.len()));
        let fields = abi::Kernel {
            state: vec![unit.size.zero()],
            code: vec![code[usize::from(kernel.rare)]],
            name: vec![name],
            writes,
            sizes,
        };
        unit.variable(&structure(&fields.in_order().concat()))
    };
    function.kernels.iter().map(describe_kernel).collect()
}

/// Device code is named by its contents, so that a program has one copy for all of its CPU levels.
fn embed(bytes: &[u8], target: &Target, unit: &Unit) -> Value {
    let has_comdats = crate::arch::Platform::has_comdats(target);
    unit.merged(&[bytes, &[0]].concat(), has_comdats)
}

impl Generator<'_> {
    pub(super) fn launch(&mut self, launch: &Launch) {
        let b = self.b;
        let Some(&kernel) = self.shared.kernels.get(launch.kernel) else {
            return self.refuse("it launches a kernel that it does not have");
        };
        let shape = abi::Shape {
            grid: &launch.grid[..],
            threads: &launch.threads,
            shared_bytes: &[launch.shared_bytes],
        };
        let shape = shape.in_order().concat();
        let mut slots = Vec::new();
        for &expr in shape.iter().chain(&launch.values) {
            let value = self.value(expr);
            slots.push(b.resize(b.bitcast(value, Ty::int(value.ty.bits())), 64, false));
        }
        let packed = b.scratch(SLOT_BYTES * (slots.len() + launch.buffers.len()) as u32);
        let slot = |at: usize| b.offset_bytes(packed, SLOT_BYTES * at as u32);
        for (at, &bits) in slots.iter().enumerate() {
            b.store(bits, slot(at), Tag::NONE);
        }
        let (values, mirrors) = (slot(shape.len()), slot(slots.len()));
        for (at, captured) in (0..).zip(&launch.buffers) {
            let entry = b.offset(mirrors, Ty::POINTER, Value::i32(at));
            b.store(self.mirror(captured.buffer), entry, Tag::NONE);
        }
        self.drive(Service::Launch, &[kernel, packed, mirrors, values]);
    }

    pub(super) fn use_on_host(&mut self, buffer: Buffer, writes: bool) {
        let mirror = self.mirror(buffer);
        self.drive(Service::UseOnHost, &[mirror, Value::i32(writes)]);
        self.known.forget_loads();
    }

    /// Returns at once if the simulator takes the call over.
    pub(super) fn offer_to_simulator(&mut self, code: &[u8], arguments: Value) {
        let (b, length) = (self.b, Value::i64(code.len() as i64));
        let arguments = [
            self.runtime,
            embed(code, self.shared.target, b.unit),
            length,
            arguments,
        ];
        let status = b.call(Ty::I32, self.service(Service::Simulate), &arguments);
        self.require(
            b.compare("eq", status, Value::i32(abi::DECLINES)),
            status,
            |_| {},
        );
    }

    /// Calls a service that reports its own failure.
    fn drive(&mut self, service: Service, arguments: &[Value]) {
        let arguments = [&[self.runtime], arguments].concat();
        let status = self.b.call(Ty::I32, self.service(service), &arguments);
        self.require(self.b.is_zero(status), status, |_| {});
    }

    pub(super) fn mirror(&mut self, buffer: Buffer) -> Value {
        self.storage(buffer).mirror.unwrap_or_else(|| {
            self.refuse(format!("`{}` has no mirror", buffer.name()));
            Ty::POINTER.zero()
        })
    }
}
