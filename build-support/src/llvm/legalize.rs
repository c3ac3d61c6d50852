//! Changes to optimised code that some targets need for it to be right.

use halide_core::ir::Target;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::{Builder, BuilderError};
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, FunctionType};
use inkwell::values::{
    AnyValue, AsValueRef, BasicValue, BasicValueEnum, CallSiteValue, InstructionOpcode,
    InstructionValue, VectorValue,
};

#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// ARMv7's NEON flushes subnormals to zero, and its scalar unit does not.
    splits_floats: bool,
    /// These conventions pass an `int32_t` extended to the whole of its register.
    extends_words: bool,
}

impl Quirks {
    pub fn of(target: &Target, is_fast_math: bool) -> Quirks {
        Quirks {
            splits_floats: target.arch() == "arm" && target.has("neon") && !is_fast_math,
            extends_words: ["powerpc64", "riscv64", "mips64", "loongarch64"]
                .contains(&target.arch()),
        }
    }

    pub fn apply(self, module: &Module<'_>) -> Result<(), BuilderError> {
        if !self.splits_floats && !self.extends_words {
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
                if self.splits_floats {
                    split_floats(&builder, instruction)?;
                } else if let Ok(call) = CallSiteValue::try_from(instruction)
                    && call.get_called_fn_value().is_none()
                {
                    words(signature(call)).for_each(|place| call.add_attribute(place, extended));
                }
            }
        }
        Ok(())
    }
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
