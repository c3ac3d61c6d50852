//! Carries long vectors whose lanes are no power of two from block to block as two halves.
//!
//! LLVM keeps such a vector in scalar registers between blocks, and rebuilds it lane by lane on each
//! turn of a loop (`TargetLoweringBase::getVectorTypeBreakdown`).
//!
//! Each unsafe function here needs live values of one verified function.

use super::walk::{UNNAMED, instructions, shape};
use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMBuilderRef, LLVMTypeRef, LLVMValueRef};
use std::collections::HashMap;

/// Vectors of at most `register_bits` are left alone, since LLVM pads them to one register.
pub unsafe fn carry_in_halves(builder: LLVMBuilderRef, function: LLVMValueRef, register_bits: u32) {
    let mut carrier = Carrier {
        builder,
        function,
        register_bits,
        halves: HashMap::new(),
    };
    // SAFETY: the caller's promise is passed on.
    unsafe {
        carrier.split_phis();
        carrier.split_distant_operands();
    }
}

struct Carrier {
    builder: LLVMBuilderRef,
    function: LLVMValueRef,
    register_bits: u32,
    halves: HashMap<LLVMValueRef, [LLVMValueRef; 2]>,
}

impl Carrier {
    /// The lanes of a vector that has to travel in halves.
    unsafe fn awkward_lanes(&self, value: LLVMValueRef) -> Option<u32> {
        // SAFETY: every value has a type.
        let (lane, lanes) = unsafe { shape(value) };
        // SAFETY: the type is live.
        let is_long = |lanes: u32| lanes * unsafe { lane_bits(lane) } > self.register_bits;
        lanes.filter(|&lanes| !lanes.is_power_of_two() && is_long(lanes))
    }

    unsafe fn split_phis(&mut self) {
        // SAFETY: new phis go among the old ones, and each join just after them. A phi is erased
        // once nothing uses it, and every new one gets a value for each of its edges.
        unsafe {
            let mut phis = Vec::new();
            for phi in instructions(self.function) {
                let (false, Some(lanes)) = (LLVMIsAPHINode(phi).is_null(), self.awkward_lanes(phi))
                else {
                    continue;
                };
                let half = LLVMVectorType(shape(phi).0, half_of(lanes));
                LLVMPositionBuilderBefore(self.builder, phi);
                let halves = [(); 2].map(|()| LLVMBuildPhi(self.builder, half, UNNAMED));
                self.move_past(phi);
                let whole = self.shuffle(halves, (0..lanes).map(Some));
                self.halves.insert(whole, halves);
                LLVMReplaceAllUsesWith(phi, whole);
                phis.push((phi, halves, lanes));
            }
            for (phi, halves, lanes) in phis {
                for edge in 0..LLVMCountIncoming(phi) {
                    let mut block = LLVMGetIncomingBlock(phi, edge);
                    let values = self.halves_of(LLVMGetIncomingValue(phi, edge), lanes);
                    for (half, mut value) in halves.into_iter().zip(values) {
                        LLVMAddIncoming(half, &mut value, &mut block, 1);
                    }
                }
                LLVMInstructionEraseFromParent(phi);
            }
        }
    }

    unsafe fn split_distant_operands(&mut self) {
        let mut joined = HashMap::new();
        // SAFETY: an operand is replaced by an equal value of its type, made before the block's
        // first use of it. No phi has such an operand any longer.
        unsafe {
            for user in instructions(self.function) {
                let block = LLVMGetInstructionParent(user);
                for place in 0..LLVMGetNumOperands(user) as u32 {
                    let value = LLVMGetOperand(user, place);
                    if !LLVMIsAInstruction(value).is_null()
                        && LLVMGetInstructionParent(value) != block
                        && let Some(lanes) = self.awkward_lanes(value)
                    {
                        let near = joined.entry((value, block)).or_insert_with(|| {
                            let halves = self.halves_of(value, lanes);
                            LLVMPositionBuilderBefore(self.builder, user);
                            self.shuffle(halves, (0..lanes).map(Some))
                        });
                        LLVMSetOperand(user, place, *near);
                    }
                }
            }
        }
    }

    /// The second half is padded with poison.
    unsafe fn halves_of(&mut self, value: LLVMValueRef, lanes: u32) -> [LLVMValueRef; 2] {
        if let Some(&halves) = self.halves.get(&value) {
            return halves;
        }
        // SAFETY: the halves are made just after the value, or on entry if it is no instruction, so
        // they reach wherever it does.
        let halves = unsafe {
            if LLVMIsAInstruction(value).is_null() {
                let entry = LLVMGetEntryBasicBlock(self.function);
                LLVMPositionBuilderBefore(self.builder, LLVMGetFirstInstruction(entry));
            } else {
                self.move_past(value);
            }
            let (sources, half) = ([value, LLVMGetPoison(LLVMTypeOf(value))], half_of(lanes));
            [0..half, half..2 * half]
                .map(|picks| self.shuffle(sources, picks.map(|it| (it < lanes).then_some(it))))
        };
        self.halves.insert(value, halves);
        halves
    }

    /// Puts the builder after an instruction, and after any phis that follow it.
    unsafe fn move_past(&self, instruction: LLVMValueRef) {
        // SAFETY: no vector is a terminator, so one follows it, and that is no phi.
        unsafe {
            let mut next = LLVMGetNextInstruction(instruction);
            while !LLVMIsAPHINode(next).is_null() {
                next = LLVMGetNextInstruction(next);
            }
            LLVMPositionBuilderBefore(self.builder, next);
        }
    }

    unsafe fn shuffle(
        &self,
        [a, b]: [LLVMValueRef; 2],
        picks: impl Iterator<Item = Option<u32>>,
    ) -> LLVMValueRef {
        // SAFETY: the callers' vectors have one type, and their picks are lanes of the two.
        unsafe {
            let index = LLVMInt32TypeInContext(LLVMGetTypeContext(LLVMTypeOf(a)));
            let constant = |pick: u32| LLVMConstInt(index, pick.into(), 0);
            let mut picks =
                Vec::from_iter(picks.map(|pick| pick.map_or(LLVMGetPoison(index), constant)));
            let mask = LLVMConstVector(picks.as_mut_ptr(), picks.len() as u32);
            LLVMBuildShuffleVector(self.builder, a, b, mask, UNNAMED)
        }
    }
}

fn half_of(lanes: u32) -> u32 {
    lanes.next_power_of_two() / 2
}

/// The room that a lane takes in a register, at the least.
unsafe fn lane_bits(lane: LLVMTypeRef) -> u32 {
    // SAFETY: only an integer is asked for its width.
    unsafe {
        match LLVMGetTypeKind(lane) {
            LLVMTypeKind::LLVMIntegerTypeKind => LLVMGetIntTypeWidth(lane).max(8),
            LLVMTypeKind::LLVMHalfTypeKind | LLVMTypeKind::LLVMBFloatTypeKind => 16,
            LLVMTypeKind::LLVMFloatTypeKind => 32,
            _ => 64,
        }
    }
}
