//! Keeps apart the two steps of a shuffle of 64 bytes.
//!
//! The generator moves words between blocks of 16 bytes, and then picks bytes within each block. LLVM's passes
//! turn that pick into an ordinary shuffle. Its back end then merges the two, splits them again, and for some
//! masks never stops (llvm-project issue 224266). It leaves the instruction's own intrinsic alone.

use crate::walk::{POSITIONED, vector_operand, vector_result};
use inkwell::builder::Builder;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::types::VectorType;
use inkwell::values::{AsValueRef, InstructionValue};
use llvm_sys::core::LLVMGetMaskValue;

const REGISTER_BYTES: u32 = 64;
const BLOCK_BYTES: u32 = 16;

/// Replaces a shuffle, if it only picks bytes within blocks.
pub fn keep_apart<'c>(code: &Module<'c>, builder: &Builder<'c>, shuffle: InstructionValue<'c>) {
    let (Some(source), Some(result)) = (vector_operand(shuffle, 0), vector_result(shuffle)) else {
        return;
    };
    let byte = code.get_context().i8_type();
    let register = byte.vec_type(REGISTER_BYTES);
    if source.get_type() != register || result.get_type() != register {
        return;
    }
    let position = |place: u32| {
        // SAFETY: the shuffle is live, and has this many lanes.
        let pick = unsafe { LLVMGetMaskValue(shuffle.as_value_ref(), place) };
        // A negative pick may give any byte.
        let pick = u32::try_from(pick).unwrap_or(place);
        let is_in_block = pick / BLOCK_BYTES == place / BLOCK_BYTES;
        is_in_block.then(|| byte.const_int((pick % BLOCK_BYTES).into(), false))
    };
    let Some(positions) = (0..REGISTER_BYTES)
        .map(position)
        .collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let pick = Intrinsic::find("llvm.x86.avx512.pshuf.b.512")
        .and_then(|it| it.get_declaration(code, &[]))
        .expect("every LLVM has it");
    builder.position_before(&shuffle);
    let operands = [source.into(), VectorType::const_vector(&positions).into()];
    let call = builder.build_call(pick, &operands, "").expect(POSITIONED);
    let picked = call.try_as_basic_value().unwrap_basic();
    result.replace_all_uses_with(picked.into_vector_value());
    shuffle.erase_from_basic_block();
}
