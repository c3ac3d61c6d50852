//! Looks through LLVM's IR in memory.
//!
//! inkwell panics at a value that is metadata or a token, and linked code may have those. So the
//! two functions that see any value at all ask LLVM themselves whether it is a vector.

use inkwell::values::{AsValueRef, FunctionValue, InstructionValue, VectorValue};
use llvm_sys::LLVMTypeKind::LLVMVectorTypeKind;
use llvm_sys::core::{LLVMGetOperand, LLVMGetTypeKind, LLVMTypeOf};
use llvm_sys::prelude::LLVMValueRef;

/// Why a call of inkwell's builder cannot fail.
pub const POSITIONED: &str = "the builder has a position";

/// A function's instructions as they are now, in order.
pub fn instructions(function: FunctionValue<'_>) -> Vec<InstructionValue<'_>> {
    let blocks = function.get_basic_block_iter();
    blocks.flat_map(|block| block.get_instructions()).collect()
}

/// An instruction's result, if that is a vector.
pub fn vector_result(instruction: InstructionValue<'_>) -> Option<VectorValue<'_>> {
    // SAFETY: the instruction is live.
    unsafe { vector(instruction.as_value_ref()) }
}

/// An instruction's operand, if that is a vector.
pub fn vector_operand(instruction: InstructionValue<'_>, place: u32) -> Option<VectorValue<'_>> {
    assert!(place < instruction.get_num_operands());
    // SAFETY: the instruction is live, and so is each operand that it has.
    unsafe { vector(LLVMGetOperand(instruction.as_value_ref(), place)) }
}

/// # Safety
/// The value lives as long as `'c`.
unsafe fn vector<'c>(value: LLVMValueRef) -> Option<VectorValue<'c>> {
    // SAFETY: every value has a type, and only a vector is wrapped as one.
    unsafe {
        (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind).then(|| VectorValue::new(value))
    }
}
