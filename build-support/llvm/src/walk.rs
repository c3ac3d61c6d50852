//! Looks through LLVM's IR in memory. Each unsafe function here needs live values.

use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMTypeRef, LLVMValueRef};
use std::ffi::c_char;

pub const UNNAMED: *const c_char = c"".as_ptr();

/// The members of one of LLVM's linked lists.
pub unsafe fn list<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let some = |member: *mut T| (!member.is_null()).then_some(member);
    // SAFETY: each member is live.
    std::iter::successors(some(first), |&member| some(unsafe { next(member) })).collect()
}

/// The type of a lane, and the number of lanes if this is a vector.
pub unsafe fn shape(value: LLVMValueRef) -> (LLVMTypeRef, Option<u32>) {
    // SAFETY: only a vector is asked for its lanes.
    unsafe {
        let ty = LLVMTypeOf(value);
        match LLVMGetTypeKind(ty) {
            LLVMTypeKind::LLVMVectorTypeKind => {
                (LLVMGetElementType(ty), Some(LLVMGetVectorSize(ty)))
            }
            _ => (ty, None),
        }
    }
}

/// A function's instructions as they are now, in order.
pub unsafe fn instructions(function: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: the function is live, and so are its blocks.
    unsafe {
        let blocks = list(LLVMGetFirstBasicBlock(function), LLVMGetNextBasicBlock);
        let of_block = |block| list(LLVMGetFirstInstruction(block), LLVMGetNextInstruction);
        blocks.into_iter().flat_map(of_block).collect()
    }
}
