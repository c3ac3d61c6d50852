//! Changes to optimised code that some targets need for it to be right.

use halide_core::ir::Target;
use inkwell::FloatPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::{Builder, BuilderError};
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum, FloatType, FunctionType};
use inkwell::values::{
    AnyValue, AsValueRef, BasicValue, BasicValueEnum, CallSiteValue, InstructionOpcode,
    InstructionValue, VectorValue,
};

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
}

impl Quirks {
    pub fn of(target: &Target, is_fast_math: bool) -> Quirks {
        Quirks {
            splits_floats: target.arch() == "arm" && target.has("neon") && !is_fast_math,
            extends_words: ["powerpc64", "riscv64", "mips64", "loongarch64"]
                .contains(&target.arch()),
            orders_zeros: !target.arch().starts_with("x86") && !is_fast_math,
            guards_triples: target.arch() == "aarch64",
        }
    }

    pub fn apply(self, module: &Module<'_>) -> Result<(), BuilderError> {
        if !(self.splits_floats || self.extends_words || self.orders_zeros || self.guards_triples) {
            return Ok(());
        }
        let context = module.get_context();
        let builder = context.create_builder();
        let extended =
            context.create_enum_attribute(Attribute::get_named_enum_kind_id("signext"), 0);
        for function in module.get_functions() {
            if self.extends_words && function.get_intrinsic_id() == 0 {
                words(function.get_type())
                    .for_each(|place| function.add_attribute(place, extended));
            }
            let blocks = function.get_basic_block_iter();
            let instructions: Vec<_> = blocks.flat_map(|block| block.get_instructions()).collect();
            for instruction in instructions {
                if self.orders_zeros && instruction.get_opcode() == InstructionOpcode::Select {
                    select_bits(&builder, instruction)?;
                } else if self.guards_triples && stores_three_bytes(instruction) {
                    instruction.set_volatile(true).expect("it is a store");
                } else if self.splits_floats {
                    split_floats(&builder, instruction)?;
                } else if self.extends_words
                    && let Ok(call) = CallSiteValue::try_from(instruction)
                    && call.get_called_fn_value().is_none()
                {
                    words(signature(call)).for_each(|place| call.add_attribute(place, extended));
                }
            }
        }
        Ok(())
    }
}

fn stores_three_bytes(instruction: InstructionValue<'_>) -> bool {
    if instruction.get_opcode() != InstructionOpcode::Store {
        return false;
    }
    let stored = instruction.get_operand(0).and_then(|it| it.value());
    matches!(stored.map(|it| it.get_type()), Some(BasicTypeEnum::VectorType(ty))
        if ty == ty.get_context().i8_type().vec_type(3))
}

fn signature(call: CallSiteValue<'_>) -> FunctionType<'_> {
    // SAFETY: the value is a call, and every call has the type of a function.
    unsafe {
        FunctionType::new(inkwell::llvm_sys::core::LLVMGetCalledFunctionType(
            call.as_value_ref(),
        ))
    }
}

/// The parameters and the result that are 32-bit integers.
fn words(function: FunctionType<'_>) -> impl Iterator<Item = AttributeLoc> {
    let parameters = (0..)
        .map(AttributeLoc::Param)
        .zip(function.get_param_types());
    let result = function
        .get_return_type()
        .map(|ty| (AttributeLoc::Return, ty.into()));
    let is_word =
        |ty| matches!(ty, BasicMetadataTypeEnum::IntType(int) if int.get_bit_width() == 32);
    parameters
        .chain(result)
        .filter_map(move |(place, ty)| is_word(ty).then_some(place))
}

/// Makes a choice between a float and a zero, by their comparison, into a choice between bits.
fn select_bits<'c>(
    builder: &Builder<'c>,
    select: InstructionValue<'c>,
) -> Result<(), BuilderError> {
    let operand = |of: InstructionValue<'c>, place| of.get_operand(place)?.value();
    let [Some(condition), Some(then), Some(otherwise)] = [0, 1, 2].map(|at| operand(select, at))
    else {
        return Ok(());
    };
    let compare = condition.as_instruction_value();
    let Some(predicate) = compare.and_then(InstructionValue::get_fcmp_predicate) else {
        return Ok(());
    };
    let compared = compare.and_then(|compare| operand(compare, 0));
    let constant = match compared {
        _ if compared == Some(then) => otherwise,
        _ if compared == Some(otherwise) => then,
        _ => return Ok(()),
    };
    let zeros: Vec<f64> = constants(constant).filter(|&lane| lane == 0.0).collect();
    // A maximum does give the positive zero, and this one is common.
    let is_maximum = predicate == FloatPredicate::OGT && constant == otherwise;
    if zeros
        .iter()
        .all(|zero| is_maximum && zero.is_sign_positive())
    {
        return Ok(());
    }
    builder.position_before(&select);
    let integer = |float: FloatType<'c>| match float.get_bit_width() {
        32 => float.get_context().i32_type(),
        _ => float.get_context().i64_type(),
    };
    let bits = match then.get_type() {
        BasicTypeEnum::VectorType(vector) => {
            let lane = integer(vector.get_element_type().into_float_type());
            lane.vec_type(vector.get_size()).as_basic_type_enum()
        }
        scalar => integer(scalar.into_float_type()).as_basic_type_enum(),
    };
    let [x, y] = [then, otherwise].map(|arm| builder.build_bit_cast(arm, bits, ""));
    let chosen = match condition {
        BasicValueEnum::VectorValue(mask) => builder.build_select(mask, x?, y?, "")?,
        scalar => builder.build_select(scalar.into_int_value(), x?, y?, "")?,
    };
    let chosen = builder.build_bit_cast(chosen, then.get_type(), "")?;
    if let Some(chosen) = chosen.as_instruction_value() {
        select.replace_all_uses_with(&chosen);
        select.erase_from_basic_block();
    }
    Ok(())
}

/// The lanes of a float or a vector of them that are constant.
fn constants(value: BasicValueEnum<'_>) -> impl Iterator<Item = f64> {
    let lanes = match value {
        BasicValueEnum::VectorValue(vector) if vector.is_const() => {
            let index = vector.get_type().get_context().i32_type();
            let lane = |at: u32| vector.const_extract_element(index.const_int(at.into(), false));
            (0..vector.get_type().get_size()).map(lane).collect()
        }
        _ => vec![value],
    };
    lanes.into_iter().filter_map(|lane| match lane {
        BasicValueEnum::FloatValue(float) if !float.is_undef() => Some(float.get_constant()?.0),
        _ => None,
    })
}

/// Replaces arithmetic or a comparison on vectors of floats with one on each lane.
fn split_floats<'c>(
    builder: &Builder<'c>,
    instruction: InstructionValue<'c>,
) -> Result<(), BuilderError> {
    use InstructionOpcode::{FAdd, FCmp, FMul, FSub};
    let opcode = instruction.get_opcode();
    let operand = |place| match instruction.get_operand(place)?.value()? {
        BasicValueEnum::VectorValue(vector) => Some(vector),
        _ => None,
    };
    let (FAdd | FSub | FMul | FCmp, Some(x), Some(y)) = (opcode, operand(0), operand(1)) else {
        return Ok(());
    };
    builder.position_before(&instruction);
    let whole: VectorValue<'c> = instruction.as_any_value_enum().into_vector_value();
    let mut result = whole.get_type().get_poison();
    for lane in 0..x.get_type().get_size() {
        let lane = x
            .get_type()
            .get_context()
            .i32_type()
            .const_int(lane.into(), false);
        let x = builder
            .build_extract_element(x, lane, "")?
            .into_float_value();
        let y = builder
            .build_extract_element(y, lane, "")?
            .into_float_value();
        let value = match instruction.get_fcmp_predicate() {
            Some(predicate) => builder
                .build_float_compare(predicate, x, y, "")?
                .as_basic_value_enum(),
            None => builder.build_binop(opcode, x, y, "")?,
        };
        result = builder.build_insert_element(result, value, lane, "")?;
    }
    whole.replace_all_uses_with(result);
    instruction.erase_from_basic_block();
    Ok(())
}
