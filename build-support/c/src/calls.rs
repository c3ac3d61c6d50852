//! Calls out of the pipeline: to stages that outside functions compute, to hand over lists, and to
//! report failures.

use super::expr::passed_type;
use super::operations;
use super::{Writer, list, string};
use halide_ir::abi::PartKind;
use halide_ir::{CallArgument, Delivery, ErrorCode, MessagePart, Scalar, StageCall};

impl Writer {
    pub(super) fn call_stage(&mut self, call: &StageCall) {
        let (mut types, mut arguments) = (Vec::new(), Vec::new());
        for argument in &call.arguments {
            let (ty, value) = match argument {
                CallArgument::Value(value) => (passed_type(value.scalar()), self.value(*value)),
                CallArgument::Buffer(window) => {
                    let element = window.buffer.element();
                    let sides: String = window
                        .dims
                        .iter()
                        .map(|dim| format!("{{{}, 0}}, ", list(dim, |&part| self.value(part))))
                        .collect();
                    let host = format!(
                        "(void *)((uintptr_t){} + (uintptr_t){} * {})",
                        self.buffer_name(window.buffer),
                        self.value(window.first),
                        element.bytes()
                    );
                    let layout = format!(
                        "{}, {}, 1, {}",
                        type_code(element),
                        element.bits(),
                        window.dims.len()
                    );
                    let value = format!(
                        "&(struct hl_window){{0, NULL, {host}, 0, {layout}, (struct hl_side[]){{{sides}{{0}}}}, NULL}}"
                    );
                    ("struct hl_window *".into(), value)
                }
            };
            types.push(ty);
            arguments.push(value);
        }
        self.declare("int32_t", &call.symbol, &types);
        let result = self.temporary();
        self.line(format_args!(
            "const int32_t {result} = {}({});",
            call.symbol,
            arguments.join(", ")
        ));
        self.open(format_args!("if ({result})"));
        self.fail(
            ErrorCode::External,
            vec![text_part(&call.failure), value_part(&result, Scalar::I32)],
        );
        self.close();
    }

    pub(super) fn deliver(&mut self, delivery: Delivery) {
        let items = self.buffer_name(delivery.items);
        let scalars = self.value(delivery.scalars);
        self.line(format_args!(
            "status = runtime->deliver(runtime, {}, {items}, (size_t){scalars} * {});",
            delivery.argument,
            delivery.items.element().bytes()
        ));
        self.pass_on_failure();
    }

    pub(super) fn part(&mut self, part: &MessagePart) -> String {
        match part {
            MessagePart::Text(text) => text_part(text),
            MessagePart::Value(value) => value_part(&self.value(*value), value.scalar()),
        }
    }

    pub(super) fn fail(&mut self, code: ErrorCode, parts: Vec<String>) {
        let array = if parts.is_empty() {
            "NULL".into()
        } else {
            format!("(const struct hl_part[]){{{}}}", parts.join(", "))
        };
        self.line(format_args!("status = {};", code as i32));
        self.line(format_args!(
            "runtime->report(runtime, status, {array}, {});",
            parts.len()
        ));
        self.line(format!("goto {};", self.unwind));
    }

    pub(super) fn pass_on_failure(&mut self) {
        self.line(format!("if (status) goto {};", self.unwind));
    }
}

pub(super) fn text_part(text: &str) -> String {
    format!(
        "{{{}, {}, {}}}",
        PartKind::Text as u64,
        text.len(),
        string(text)
    )
}

fn value_part(value: &str, scalar: Scalar) -> String {
    let kind = PartKind::of(scalar) as u64;
    let bits = match scalar {
        Scalar::F32 => operations::bitcast(value, scalar, Scalar::U32),
        Scalar::F64 => operations::bitcast(value, scalar, Scalar::U64),
        _ => value.into(),
    };
    format!("{{{kind}, (uint64_t){bits}, NULL}}")
}

/// The `halide_type_code_t` of a type.
fn type_code(scalar: Scalar) -> u8 {
    const INT: u8 = 0;
    const UINT: u8 = 1;
    const FLOAT: u8 = 2;
    const BFLOAT: u8 = 4;
    match scalar {
        Scalar::F16 | Scalar::F32 | Scalar::F64 => FLOAT,
        Scalar::BF16 => BFLOAT,
        _ if scalar.is_signed() => INT,
        _ => UINT,
    }
}
