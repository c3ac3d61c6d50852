//! Calls of functions outside the pipeline.

use super::Generator;
use crate::text::{Odds, Tag, Ty, Value};
use halide_ir::{CallArgument, ErrorCode, Expr, MessagePart, Scalar, StageCall, Var, Window};

/// A `halide_buffer_t`, and at least its size on every target.
const BUFFER: &str = "{i64, ptr, ptr, i64, i8, i8, i16, i32, ptr, ptr}";
const BUFFER_BYTES: u64 = 56;
/// A `halide_dimension_t` is a min, an extent, a stride and flags.
const DIMENSION_FIELDS: usize = 4;
/// The size of each of those fields.
const FIELD_BYTES: usize = 4;

// The values of `halide_type_code_t`.
const TYPE_INT: i128 = 0;
const TYPE_UINT: i128 = 1;
const TYPE_FLOAT: i128 = 2;
const TYPE_BFLOAT: i128 = 4;

impl Generator<'_> {
    /// A call for each lane.
    pub(super) fn call_each(&mut self, symbol: &str, operands: &[Expr], ty: Ty) -> Value {
        let b = self.b;
        let values: Vec<_> = operands
            .iter()
            .map(|&operand| (self.value(operand), self.extension(operand.scalar())))
            .collect();
        b.assemble(ty, |lane| {
            let arguments: Vec<_> = values
                .iter()
                .map(|&(value, extension)| (b.extract(value, lane), extension))
                .collect();
            b.call_external(symbol, ty.lane(), &arguments)
        })
    }

    /// A `dbg!`: a report with no failure, for each lane that reaches it. The operands are the
    /// result, whether the lane is reached, and then the values to show between the texts.
    pub(super) fn print(&mut self, texts: &[String], operands: &[Expr]) -> Value {
        let b = self.b;
        let values = Vec::from_iter(operands.iter().map(|&operand| self.value(operand)));
        for lane in 0..operands[0].lanes() {
            b.when(b.freeze(b.extract(values[1], lane)), Odds::Unknown, || {
                self.scoped(|this| {
                    let mut message = vec![MessagePart::Text(texts[0].clone())];
                    for ((operand, &value), text) in
                        operands.iter().zip(&values).skip(2).zip(&texts[1..])
                    {
                        let shown = Var::fresh("shown", operand.scalar());
                        this.known.bind(shown, b.extract(value, lane), None);
                        message.extend([shown.expr().into(), MessagePart::Text(text.clone())]);
                    }
                    this.report(Value::i32(0), &message);
                })
            });
        }
        values[0]
    }

    /// How C widens an argument to fill its register.
    fn extension(&self, scalar: Scalar) -> &'static str {
        let signs_words = crate::arch::Platform::signs_words(self.shared.target);
        match scalar {
            _ if scalar.is_float() || scalar.bits() == 64 => "",
            Scalar::U32 if signs_words => "signext",
            _ if scalar.is_signed() => "signext",
            _ => "zeroext",
        }
    }

    pub(super) fn call_stage(&mut self, call: &StageCall) {
        let argument = |argument: &CallArgument| match argument {
            CallArgument::Value(value) => (self.value(*value), self.extension(value.scalar())),
            CallArgument::Buffer(window) => (self.describe(window), ""),
        };
        let arguments: Vec<_> = call.arguments.iter().map(argument).collect();
        let result = self.b.call_external(&call.symbol, Ty::I32, &arguments);
        self.known.forget_loads();
        let code = Value::i32(ErrorCode::External as i32);
        self.require(self.b.is_zero(result), code, |this| {
            this.scoped(|this| {
                let returned = Var::fresh("returned", Scalar::I32);
                this.known.bind(returned, result, None);
                this.report(
                    code,
                    &[
                        MessagePart::Text(call.failure.clone()),
                        returned.expr().into(),
                    ],
                );
            })
        });
    }

    /// A `halide_buffer_t` on the stack.
    fn describe(&mut self, window: &Window) -> Value {
        let (b, element) = (self.b, window.buffer.element());
        let dims = b.slot(
            (FIELD_BYTES * DIMENSION_FIELDS * window.dims.len().max(1)) as u64,
            4,
        );
        for (dim, fields) in window.dims.iter().enumerate() {
            let values = fields.map(|field| b.resize(self.value(field), 32, true));
            for (field, value) in values.into_iter().chain([Value::i32(0)]).enumerate() {
                b.store(
                    value,
                    b.offset_bytes(
                        dims,
                        (FIELD_BYTES * (DIMENSION_FIELDS * dim + field)) as u32,
                    ),
                    Tag::NONE,
                );
            }
        }
        let first = self.value(window.first);
        let host = b.offset(self.storage(window.buffer).base, Ty::stored(element), first);
        let code = match element {
            Scalar::BF16 => TYPE_BFLOAT,
            _ if element.is_float() || element.is_half() => TYPE_FLOAT,
            _ if element.is_signed() => TYPE_INT,
            _ => TYPE_UINT,
        };
        // The fields are `device`, `device_interface`, `host` and `flags`, then the type's code,
        // bits and lanes, then `dimensions`, `dim` and `padding`.
        let (null, zero) = (Ty::POINTER.zero(), Ty::I64.zero());
        let ty = [
            Ty::I8.constant(code),
            Ty::I8.constant(element.bits().into()),
            Ty::int(16).constant(1),
        ];
        let rest = [Value::i32(window.dims.len() as i32), dims, null];
        let buffer = b.slot(BUFFER_BYTES, 8);
        for (field, value) in [zero, null, host, zero]
            .into_iter()
            .chain(ty)
            .chain(rest)
            .enumerate()
        {
            let place = b.value(
                Ty::POINTER,
                format_args!("getelementptr {BUFFER}, {buffer}, i32 0, i32 {field}"),
            );
            b.store(value, place, Tag::NONE);
        }
        buffer
    }
}
