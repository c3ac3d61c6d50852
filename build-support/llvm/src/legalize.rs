//! Changes to optimised code that some targets need for it to be right, or to stay in vectors.
//!
//! Each unsafe function here needs live values of one verified module, and a builder of its context.

use super::halves::carry_in_halves;
use super::handles::{Code, Owned};
use super::walk::{UNNAMED, instructions, list, shape};
use halide_ir::{Scalar, Target};
use llvm_sys::LLVMOpcode::{
    LLVMCall, LLVMFAdd, LLVMFCmp, LLVMFMul, LLVMFSub, LLVMSelect, LLVMStore,
};
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMBuilderRef, LLVMTypeRef, LLVMValueRef};
use llvm_sys::{LLVMRealPredicate, LLVMTypeKind};
use std::ptr;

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
    /// The width of a vector register. A GPU has none.
    register_bits: Option<u32>,
}

impl Quirks {
    pub fn of(target: &Target, is_fast_math: bool) -> Quirks {
        Quirks {
            splits_floats: target.arch() == "arm" && target.has("neon") && !is_fast_math,
            extends_words: ["powerpc64", "riscv64", "mips64", "loongarch64"]
                .contains(&target.arch()),
            orders_zeros: !target.arch().starts_with("x86") && !is_fast_math,
            guards_triples: target.arch() == "aarch64",
            register_bits: (target.arch() != "nvptx64").then(|| 8 * target.lanes(Scalar::U8)),
        }
    }

    pub fn apply(self, code: &Code<'_>) {
        // SAFETY: everything comes from this module, and a change erases only its own instruction,
        // after the list that holds it has been read.
        unsafe {
            let context = LLVMGetModuleContext(code.raw());
            let builder = Owned::new(LLVMCreateBuilderInContext(context), LLVMDisposeBuilder);
            let name = "signext";
            let kind = LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            let extended = LLVMCreateEnumAttribute(context, kind, 0);
            for function in list(LLVMGetFirstFunction(code.raw()), LLVMGetNextFunction) {
                if self.extends_words && LLVMGetIntrinsicID(function) == 0 {
                    for place in words(LLVMGlobalGetValueType(function)) {
                        LLVMAddAttributeAtIndex(function, place, extended);
                    }
                }
                for instruction in instructions(function) {
                    match LLVMGetInstructionOpcode(instruction) {
                        LLVMSelect if self.orders_zeros => select_bits(builder.raw(), instruction),
                        LLVMStore if self.guards_triples => guard_triple(instruction),
                        LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFCmp if self.splits_floats => {
                            split_floats(builder.raw(), instruction)
                        }
                        LLVMCall
                            if self.extends_words
                                && LLVMIsAFunction(LLVMGetCalledValue(instruction)).is_null() =>
                        {
                            for place in words(LLVMGetCalledFunctionType(instruction)) {
                                LLVMAddCallSiteAttribute(instruction, place, extended);
                            }
                        }
                        _ => {}
                    }
                }
                if let Some(bits) = self.register_bits {
                    carry_in_halves(builder.raw(), function, bits);
                }
            }
        }
    }
}

unsafe fn guard_triple(store: LLVMValueRef) {
    // SAFETY: a store's first operand is its value.
    unsafe {
        let (lane, lanes) = shape(LLVMGetOperand(store, 0));
        if lanes == Some(3) && lane == LLVMInt8TypeInContext(LLVMGetTypeContext(lane)) {
            LLVMSetVolatile(store, 1);
        }
    }
}

/// The places of a function's 32-bit integers. The result's is 0, and the parameters' follow.
unsafe fn words(function: LLVMTypeRef) -> Vec<u32> {
    // SAFETY: this is a function's type, and there is room for each of its parameters.
    unsafe {
        let mut types = vec![ptr::null_mut(); 1 + LLVMCountParamTypes(function) as usize];
        types[0] = LLVMGetReturnType(function);
        LLVMGetParamTypes(function, types[1..].as_mut_ptr());
        let word = LLVMInt32TypeInContext(LLVMGetTypeContext(function));
        (0..)
            .zip(types)
            .filter(|it| it.1 == word)
            .map(|it| it.0)
            .collect()
    }
}

/// Makes a choice between a float and a zero, by their comparison, into a choice between bits.
unsafe fn select_bits(builder: LLVMBuilderRef, select: LLVMValueRef) {
    // SAFETY: a select has three operands and a comparison two. The casts keep the size, and the
    // replacement has the select's type.
    unsafe {
        let [condition, then, otherwise] = [0, 1, 2].map(|at| LLVMGetOperand(select, at));
        if LLVMIsAFCmpInst(condition).is_null() {
            return;
        }
        let constant = match LLVMGetOperand(condition, 0) {
            compared if compared == then => otherwise,
            compared if compared == otherwise => then,
            _ => return,
        };
        // A maximum does give the positive zero, and this one is common.
        let is_maximum = LLVMGetFCmpPredicate(condition) == LLVMRealPredicate::LLVMRealOGT
            && constant == otherwise;
        let is_safe = |lane: f64| lane != 0.0 || (is_maximum && lane.is_sign_positive());
        if constants(constant).into_iter().all(is_safe) {
            return;
        }
        let (float, lanes) = shape(then);
        let width = match LLVMGetTypeKind(float) {
            LLVMTypeKind::LLVMHalfTypeKind | LLVMTypeKind::LLVMBFloatTypeKind => 16,
            LLVMTypeKind::LLVMFloatTypeKind => 32,
            LLVMTypeKind::LLVMDoubleTypeKind => 64,
            _ => return,
        };
        let integer = LLVMIntTypeInContext(LLVMGetTypeContext(float), width);
        let bits = lanes.map_or(integer, |lanes| LLVMVectorType(integer, lanes));
        LLVMPositionBuilderBefore(builder, select);
        let [x, y] = [then, otherwise].map(|arm| LLVMBuildBitCast(builder, arm, bits, UNNAMED));
        let chosen = LLVMBuildSelect(builder, condition, x, y, UNNAMED);
        LLVMReplaceAllUsesWith(
            select,
            LLVMBuildBitCast(builder, chosen, LLVMTypeOf(then), UNNAMED),
        );
        LLVMInstructionEraseFromParent(select);
    }
}

/// The lanes of a float or a vector of them that are constant.
unsafe fn constants(value: LLVMValueRef) -> Vec<f64> {
    // SAFETY: only a constant vector is asked for its lanes, and only a constant float for its value.
    unsafe {
        let lanes = match shape(value).1 {
            _ if LLVMIsConstant(value) == 0 => Vec::new(),
            Some(lanes) => (0..lanes)
                .map(|at| LLVMGetAggregateElement(value, at))
                .collect(),
            None => vec![value],
        };
        let floats = lanes
            .into_iter()
            .filter(|&lane| !lane.is_null() && !LLVMIsAConstantFP(lane).is_null());
        floats
            .map(|lane| LLVMConstRealGetDouble(lane, &mut 0))
            .collect()
    }
}

/// Replaces arithmetic or a comparison on vectors of floats with one on each lane.
unsafe fn split_floats(builder: LLVMBuilderRef, whole: LLVMValueRef) {
    // SAFETY: the instruction has two operands, with as many lanes as it has itself.
    unsafe {
        let (lane, Some(lanes)) = shape(whole) else {
            return;
        };
        let index = LLVMInt32TypeInContext(LLVMGetTypeContext(lane));
        let mut result = LLVMGetPoison(LLVMTypeOf(whole));
        LLVMPositionBuilderBefore(builder, whole);
        for at in (0..lanes).map(|at| LLVMConstInt(index, at.into(), 0)) {
            let [x, y] = [0, 1].map(|place| {
                LLVMBuildExtractElement(builder, LLVMGetOperand(whole, place), at, UNNAMED)
            });
            let value = match LLVMGetInstructionOpcode(whole) {
                LLVMFCmp => LLVMBuildFCmp(builder, LLVMGetFCmpPredicate(whole), x, y, UNNAMED),
                opcode => LLVMBuildBinOp(builder, opcode, x, y, UNNAMED),
            };
            result = LLVMBuildInsertElement(builder, result, value, at, UNNAMED);
        }
        LLVMReplaceAllUsesWith(whole, result);
        LLVMInstructionEraseFromParent(whole);
    }
}
