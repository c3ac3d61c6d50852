//! Failures, reports and the cache: calls through the runtime's table.

use super::Generator;
use crate::text::{Odds, Tag, Ty, Value, list};
use halide_ir::abi::{self, PartKind, Service};
use halide_ir::{Buffer, Delivery, Expr, MessagePart, Stmt};

/// At least the size of an [`abi::Part`], on every target.
const PART_BYTES: u32 = 24;

/// The type of a structure with these fields.
fn type_of(fields: &[Value]) -> String {
    format!("{{{}}}", list(fields, |field| field.ty.to_string()))
}

/// A constant structure, after its type.
pub(super) fn structure(fields: &[Value]) -> String {
    format!("{} {{{}}}", type_of(fields), list(fields, Value::to_string))
}

impl Generator<'_> {
    /// The address of one of the runtime's functions.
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
        let part = |kind: PartKind, length: usize, text| {
            let kind = Value::i64(kind as i64);
            let bits = Value::i64(length as i64);
            abi::Part { kind, bits, text }.in_order()
        };
        let part_type = type_of(&part(PartKind::Text, 0, Ty::POINTER.zero()));
        let template = list(message, |piece| {
            structure(&match piece {
                MessagePart::Text(text) => part(PartKind::Text, text.len(), b.unit.string(text)),
                MessagePart::Value(value) => {
                    part(PartKind::of(value.scalar()), 0, Ty::POINTER.zero())
                }
            })
        });
        let template = b
            .unit
            .data(&format!("[{count} x {part_type}] [{template}]"), 8);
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
            format_args!("getelementptr {part_type}, ptr null, i32 {count}"),
        );
        b.copy(parts, template, b.convert("ptrtoint", end, b.unit.size));
        for (position, bits) in values {
            let field = format_args!(
                "getelementptr {part_type}, {parts}, i32 {position}, i32 {}",
                abi::Part::POSITIONS.bits
            );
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

    pub(super) fn deliver(&mut self, delivery: Delivery) {
        let (b, size) = (self.b, self.b.unit.size);
        let scalar_bytes = delivery.items.element().bytes();
        let bytes = b.op_by("mul", self.value(delivery.scalars), scalar_bytes);
        let arguments = [
            self.runtime,
            size.constant(delivery.argument as i128),
            self.storage(delivery.items).base,
            b.resize(bytes, size.bits(), false),
        ];
        let status = b.call(Ty::I32, self.service(Service::Deliver), &arguments);
        self.require(b.is_zero(status), status, |_| {});
    }

    /// Runs `body` unless the runtime's cache has results for these keys, and then stores them
    /// there. Each key and each result is a buffer and its number of elements.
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
            for (field, value) in (0..).zip(abi::Bytes { start, length }.in_order()) {
                b.store(
                    value,
                    b.offset_bytes(runs, (2 * position + field) * word),
                    Tag::NONE,
                );
            }
        }
        let [keys, results] = [keys, results].map(|list| size.constant(list.len() as i128));
        let arguments = [self.runtime, runs, keys, results];
        let hit = b.call(Ty::I32, self.service(Service::Recall), &arguments);
        self.known.forget_loads();
        b.when(b.is_zero(hit), Odds::Unknown, || {
            self.block(body);
            b.call_void(self.service(Service::Remember), &arguments);
        });
    }
}
