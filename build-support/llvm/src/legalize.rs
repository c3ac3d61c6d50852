//! Changes to optimised code that some targets need for it to be right, or to stay in vectors.

use crate::byte_picks::keep_apart;
use crate::halves::carry_in_halves;
use crate::walk::{POSITIONED, instructions, vector_operand, vector_result};
use halide_ir::{Cpu, Scalar, Target};
use inkwell::FloatPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::types::{BasicTypeEnum, FunctionType};
use inkwell::values::InstructionOpcode::{
    Call, FAdd, FCmp, FMul, FSub, Select, ShuffleVector, Store,
};
use inkwell::values::{
    AsValueRef, BasicValue, BasicValueEnum, CallSiteValue, InstructionValue, IntValue, Operand,
    VectorValue,
};
use llvm_sys::core::LLVMIsAConstantFP;
use std::num::NonZeroU32;

/// Which of the changes a target needs.
#[derive(Clone, Copy)]
pub struct Quirks {
    /// ARMv7's NEON flushes subnormals to zero, and its scalar unit does not.
    splits_floats: bool,
    /// These conventions pass an `int32_t` extended to the whole of its register.
    extends_words: bool,
    /// LLVM takes `if x < 0.0 { x } else { 0.0 }` for a minimum, which these targets' instructions
    /// would give as `-0.0`.
    orders_zeros: bool,
    /// For AArch64, LLVM stores the wrong bytes of three lanes that it narrows from 64 bits to 8
    /// (llvm-project pull request 202039). It leaves a volatile store alone.
    guards_triples: bool,
    /// With AVX-512, LLVM may never finish [some shuffles of bytes](crate::byte_picks).
    parts_shuffles: bool,
    /// The width of a vector register. A GPU has none.
    register_bits: Option<u32>,
}

impl Quirks {
    pub fn of(target: &Target, is_fast_math: bool) -> Quirks {
        Quirks {
            splits_floats: target.instructions().flushes_subnormals && !is_fast_math,
            extends_words: ["powerpc64", "riscv64", "mips64", "loongarch64"]
                .contains(&target.arch()),
            orders_zeros: !target.arch().starts_with("x86") && !is_fast_math,
            guards_triples: target.arch() == "aarch64",
            parts_shuffles: target.cpu == Cpu::X86V4 && !target.is_gpu(),
            register_bits: (!target.is_gpu()).then(|| 8 * target.lanes(Scalar::U8)),
        }
    }

    pub fn apply(self, code: &Module<'_>) {
        let context = code.get_context();
        let builder = context.create_builder();
        let signext = Attribute::get_named_enum_kind_id("signext");
        let extended = context.create_enum_attribute(signext, 0);
        for function in code.get_functions() {
            if self.extends_words && function.get_intrinsic_id() == 0 {
                for place in words(function.get_type()) {
                    function.add_attribute(place, extended);
                }
            }
            // A change erases only its own instruction, so the rest of the list stays good.
            for instruction in instructions(function) {
                match instruction.get_opcode() {
                    Select if self.orders_zeros => select_bits(&builder, instruction),
                    Store if self.guards_triples => guard_triple(instruction),
                    ShuffleVector if self.parts_shuffles => keep_apart(code, &builder, instruction),
                    FAdd | FSub | FMul | FCmp if self.splits_floats => {
                        split_floats(&builder, instruction)
                    }
                    Call if self.extends_words => extend_indirect_call(instruction, extended),
                    _ => {}
                }
            }
            if let Some(bits) = self.register_bits {
                carry_in_halves(&builder, function, bits);
            }
        }
    }
}

/// An operand of an instruction that is known to have a value there.
fn operand(instruction: InstructionValue<'_>, place: u32) -> BasicValueEnum<'_> {
    let operand = instruction.get_operand(place).and_then(Operand::value);
    operand.expect("the verifier has checked the operands")
}

/// Makes a store of `<3 x i8>` volatile: see [`Quirks::guards_triples`].
fn guard_triple(store: InstructionValue<'_>) {
    if let Some(stored) = vector_operand(store, 0)
        && let ty = stored.get_type()
        && ty == ty.get_context().i8_type().vec_type(3)
    {
        store.set_volatile(true).expect("it is a store");
    }
}

/// A direct call takes its attributes from the function.
fn extend_indirect_call(instruction: InstructionValue<'_>, extended: Attribute) {
    if let Ok(call) = CallSiteValue::try_from(instruction)
        && call.get_called_fn_value().is_none()
    {
        for place in words(call.get_called_fn_type()) {
            call.add_attribute(place, extended);
        }
    }
}

/// The places of a function's 32-bit integers.
fn words(function: FunctionType<'_>) -> Vec<AttributeLoc> {
    let word = function.get_context().i32_type();
    let mut places = Vec::new();
    if function.get_return_type() == Some(word.into()) {
        places.push(AttributeLoc::Return);
    }
    for (place, ty) in (0..).zip(function.get_param_types()) {
        if ty == word.into() {
            places.push(AttributeLoc::Param(place));
        }
    }
    places
}

/// Makes a choice between a float and a zero, by their comparison, into a choice between bits.
fn select_bits<'c>(builder: &Builder<'c>, select: InstructionValue<'c>) {
    let [condition, then, otherwise] = [0, 1, 2].map(|place| operand(select, place));
    let Some(comparison) = condition.as_instruction_value() else {
        return;
    };
    let Some(predicate) = comparison.get_fcmp_predicate() else {
        return;
    };
    let constant = match operand(comparison, 0) {
        compared if compared == then => otherwise,
        compared if compared == otherwise => then,
        _ => return,
    };
    // A maximum does give the positive zero, and this one is common.
    let is_maximum = predicate == FloatPredicate::OGT && constant == otherwise;
    let is_safe = |lane: f64| lane != 0.0 || (is_maximum && lane.is_sign_positive());
    if constants(constant).into_iter().all(is_safe) {
        return;
    }
    builder.position_before(&select);
    let cast = |value, ty| builder.build_bit_cast(value, ty, "").expect(POSITIONED);
    let floats = then.get_type();
    let [then, otherwise] = [then, otherwise].map(|arm| cast(arm, bits_of(floats)));
    let chosen = match condition {
        BasicValueEnum::VectorValue(mask) => builder.build_select(mask, then, otherwise, ""),
        flag => builder.build_select(flag.into_int_value(), then, otherwise, ""),
    };
    let chosen = cast(chosen.expect(POSITIONED), floats).as_instruction_value();
    select.replace_all_uses_with(&chosen.expect("its condition is no constant"));
    select.erase_from_basic_block();
}

/// The integer type with the shape of a float or a vector of them.
fn bits_of(floats: BasicTypeEnum<'_>) -> BasicTypeEnum<'_> {
    if let BasicTypeEnum::VectorType(vector) = floats {
        let lane = bits_of(vector.get_element_type()).into_int_type();
        return lane.vec_type(vector.get_size()).into();
    }
    let float = floats.into_float_type();
    let width = NonZeroU32::new(float.get_bit_width()).expect("a float has bits");
    let integer = float.get_context().custom_width_int_type(width);
    integer.expect("no float is too wide").into()
}

/// The lanes of a float or a vector of them that are constant.
fn constants(value: BasicValueEnum<'_>) -> Vec<f64> {
    let lanes = match value {
        BasicValueEnum::VectorValue(vector) if vector.is_const() => {
            let indices = lane_indices(vector).into_iter();
            Vec::from_iter(indices.map(|index| vector.const_extract_element(index)))
        }
        BasicValueEnum::FloatValue(_) => vec![value],
        _ => Vec::new(),
    };
    // inkwell would take poison, or an expression, for a number.
    // SAFETY: any live value may be asked what it is.
    let is_number =
        |lane: &_| unsafe { !LLVMIsAConstantFP(AsValueRef::as_value_ref(lane)).is_null() };
    let numbers = lanes.into_iter().filter(is_number);
    numbers
        .filter_map(|lane| lane.into_float_value().get_constant())
        .map(|(number, _is_rounded)| number)
        .collect()
}

fn lane_indices(vector: VectorValue<'_>) -> Vec<IntValue<'_>> {
    let ty = vector.get_type();
    let index = ty.get_context().i32_type();
    Vec::from_iter((0..ty.get_size()).map(|lane| index.const_int(lane.into(), false)))
}

/// Replaces arithmetic or a comparison on vectors of floats with one on each lane.
fn split_floats<'c>(builder: &Builder<'c>, instruction: InstructionValue<'c>) {
    let Some(whole) = vector_result(instruction) else {
        return;
    };
    builder.position_before(&instruction);
    let mut result = whole.get_type().get_poison();
    for index in lane_indices(whole) {
        let [x, y] = [0, 1].map(|place| {
            let vector = operand(instruction, place).into_vector_value();
            let lane = builder.build_extract_element(vector, index, "");
            lane.expect(POSITIONED).into_float_value()
        });
        let lane = match instruction.get_fcmp_predicate() {
            Some(predicate) => builder
                .build_float_compare(predicate, x, y, "")
                .map(Into::into),
            None => builder.build_binop(instruction.get_opcode(), x, y, ""),
        };
        result = builder
            .build_insert_element(result, lane.expect(POSITIONED), index, "")
            .expect(POSITIONED);
    }
    whole.replace_all_uses_with(result);
    instruction.erase_from_basic_block();
}
