//! Failures, reports and the cache: calls through the runtime's table.

use super::Generator;
use crate::text::{Odds, Tag, Ty, Value, list};
use halide_ir::{Buffer, Expr, MessagePart, Scalar, Stmt};

/// The entries of the runtime's table, in order.
#[derive(Clone, Copy)]
pub enum Service {
    Allocate,
    Release,
    ParallelFor,
    ThreadCount,
    Report,
    Recall,
    Remember,
    AllocateMirror,
    ReleaseMirror,
    UseOnHost,
    Launch,
    Simulate,
    Profile,
}

/// A `struct Part`.
const PART: &str = "{i64, i64, ptr}";
/// At least the size of a `struct Part`, on every target.
const PART_BYTES: u32 = 24;

enum PartKind {
    Text,
    Signed,
    Unsigned,
    F32,
    F64,
    Bool,
}

impl PartKind {
    fn of(scalar: Scalar) -> PartKind {
        match scalar {
            Scalar::F32 => PartKind::F32,
            Scalar::F64 => PartKind::F64,
            Scalar::Bool => PartKind::Bool,
            _ if scalar.is_signed() => PartKind::Signed,
            _ => PartKind::Unsigned,
        }
    }
}

impl Generator<'_> {
    pub(super) fn service(&self, service: Service) -> Value {
        self.pointer_at(self.runtime, service as u32)
    }

    /// Unless `holds`, runs `explain`, frees everything and returns `code`.
    pub(super) fn require(&mut self, holds: Value, code: Value, explain: impl FnOnce(&mut Self)) {
        let b = self.b;
        let (passed, failed) = (b.label(), b.label());
        b.branch(holds, Odds::NearlyAlways, passed, failed);
        b.begin(failed);
        explain(self);
        b.store(code, self.status, Tag::NONE);
        b.jump(self.unwind);
        b.begin(passed);
    }

    /// Copies the message from read-only data and fills in its values, which keeps the code short.
    pub(super) fn report(&mut self, code: Value, message: &[MessagePart]) {
        let (b, count) = (self.b, message.len() as u32);
        let template = list(message, |part| {
            let (kind, length, text) = match part {
                MessagePart::Text(text) => (PartKind::Text, text.len(), b.unit.string(text)),
                MessagePart::Value(value) => (PartKind::of(value.scalar()), 0, Ty::POINTER.zero()),
            };
            format!("{PART} {{i64 {}, i64 {length}, {text}}}", kind as u32)
        });
        let template = b.unit.data(&format!("[{count} x {PART}] [{template}]"), 8);
        let mut values = Vec::new();
        for (position, part) in message.iter().enumerate() {
            if let &MessagePart::Value(expr) = part {
                let value = self.value(expr);
                let bits = b.bitcast(value, Ty::int(value.ty.bits()));
                values.push((position, b.resize(bits, 64, expr.scalar().is_signed())));
            }
        }
        let parts = b.scratch(count * PART_BYTES);
        let end = b.value(
            Ty::POINTER,
            format_args!("getelementptr {PART}, ptr null, i32 {count}"),
        );
        b.copy(parts, template, b.convert("ptrtoint", end, b.unit.size));
        for (position, bits) in values {
            let field = format_args!("getelementptr {PART}, {parts}, i32 {position}, i32 1");
            b.store(bits, b.value(Ty::POINTER, field), Tag::NONE);
        }
        let arguments = [
            self.runtime,
            code,
            parts,
            b.unit.size.constant(count.into()),
        ];
        b.call_void(self.service(Service::Report), &arguments);
    }

    pub(super) fn memoize(
        &mut self,
        keys: &[(Buffer, Expr)],
        results: &[(Buffer, Expr)],
        body: &[Stmt],
    ) {
        let (b, size) = (self.b, self.b.unit.size);
        let word = size.bytes();
        let runs = b.slot(
            ((keys.len() + results.len()) as u32 * 2 * word).into(),
            word,
        );
        for (position, &(buffer, elements)) in (0..).zip(keys.iter().chain(results)) {
            let (start, elements) = (self.storage(buffer).base, self.value(elements));
            let length = b.resize(
                b.op_by("mul", elements, buffer.element().bytes()),
                size.bits(),
                false,
            );
            b.store(start, b.offset_bytes(runs, 2 * position * word), Tag::NONE);
            b.store(
                length,
                b.offset_bytes(runs, (2 * position + 1) * word),
                Tag::NONE,
            );
        }
        let [keys, results] = [keys, results].map(|list| size.constant(list.len() as i128));
        let arguments = [self.runtime, runs, keys, results];
        let hit = b.call(Ty::I32, self.service(Service::Recall), &arguments);
        self.scope.forget_loads();
        b.when(b.is_zero(hit), Odds::Unknown, || {
            self.block(body);
            b.call_void(self.service(Service::Remember), &arguments);
        });
    }
}
