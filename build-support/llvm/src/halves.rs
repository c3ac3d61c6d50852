//! Splits a long vector in two between basic blocks, if its number of lanes is not a power of two.
//!
//! LLVM keeps such a vector in scalar registers between blocks, and rebuilds it lane by lane on each
//! turn of a loop (`TargetLoweringBase::getVectorTypeBreakdown`).
//!
//! So a `<24 x float>` is cut, where it is made, into two `<16 x float>` of which the second is
//! padded. Each other block that uses it joins the two again, and a phi of it becomes two phis.

use crate::walk::{POSITIONED, instructions, vector_operand, vector_result};
use inkwell::builder::Builder;
use inkwell::types::{BasicTypeEnum, VectorType};
use inkwell::values::{FunctionValue, InstructionOpcode, InstructionValue, PhiValue, VectorValue};
use std::collections::HashMap;

/// Vectors of at most `register_bits` are left alone, since LLVM pads them to one register.
pub fn carry_in_halves<'c>(builder: &Builder<'c>, function: FunctionValue<'c>, register_bits: u32) {
    let mut carrier = Carrier {
        builder,
        function,
        register_bits,
        halves: HashMap::new(),
    };
    carrier.split_phis();
    carrier.split_distant_operands();
}

struct Carrier<'a, 'c> {
    builder: &'a Builder<'c>,
    function: FunctionValue<'c>,
    register_bits: u32,
    halves: HashMap<VectorValue<'c>, [VectorValue<'c>; 2]>,
}

impl<'c> Carrier<'_, 'c> {
    /// Whether a vector has to travel in halves.
    fn is_awkward(&self, vector: VectorValue<'c>) -> bool {
        let ty = vector.get_type();
        let lanes = ty.get_size();
        !lanes.is_power_of_two() && lanes * lane_bits(ty) > self.register_bits
    }

    fn split_phis(&mut self) {
        let mut replaced = Vec::new();
        for instruction in instructions(self.function) {
            if let Ok(phi) = PhiValue::try_from(instruction)
                && let Some(whole) = vector_result(instruction)
                && self.is_awkward(whole)
            {
                let half = half_type(whole.get_type());
                self.builder.position_before(&instruction);
                let phis = [(); 2].map(|()| self.builder.build_phi(half, "").expect(POSITIONED));
                let halves = phis.map(|phi| phi.as_basic_value().into_vector_value());
                self.move_past(instruction);
                let joined = self.join(halves, whole.get_type());
                self.halves.insert(joined, halves);
                whole.replace_all_uses_with(joined);
                replaced.push((phi, phis));
            }
        }
        // An edge may bring another phi's value, so the edges come once every phi has its halves.
        for (phi, phis) in replaced {
            for (value, block) in phi.get_incomings() {
                let halves = self.halves_of(value.into_vector_value());
                for (half_phi, half) in phis.into_iter().zip(halves) {
                    half_phi.add_incoming(&[(&half, block)]);
                }
            }
            phi.as_instruction().erase_from_basic_block();
        }
    }

    /// Each block joins a vector's halves once, before its first use of the vector.
    fn split_distant_operands(&mut self) {
        let mut joined = HashMap::new();
        for user in instructions(self.function) {
            let block = user.get_parent();
            for place in 0..user.get_num_operands() {
                if let Some(vector) = vector_operand(user, place)
                    && self.is_awkward(vector)
                    && let Some(maker) = vector.as_instruction()
                    && maker.get_parent() != block
                {
                    let near = joined.entry((vector, block)).or_insert_with(|| {
                        let halves = self.halves_of(vector);
                        self.builder.position_before(&user);
                        self.join(halves, vector.get_type())
                    });
                    user.set_operand(place, *near);
                }
            }
        }
    }

    /// They are made just after the vector, or on entry if it is no instruction, so they reach
    /// wherever it does. The second is padded with poison.
    fn halves_of(&mut self, vector: VectorValue<'c>) -> [VectorValue<'c>; 2] {
        if let Some(&halves) = self.halves.get(&vector) {
            return halves;
        }
        match vector.as_instruction() {
            Some(maker) => self.move_past(maker),
            None => {
                let entry = self.function.get_first_basic_block();
                let first = entry.and_then(|block| block.get_first_instruction());
                self.builder
                    .position_before(&first.expect("the function has a body"));
            }
        }
        let ty = vector.get_type();
        let lanes = ty.get_size();
        let half = half_type(ty).get_size();
        let halves = [0..half, half..2 * half].map(|picks| {
            let picks = picks.map(|lane| (lane < lanes).then_some(lane));
            self.shuffle([vector, ty.get_poison()], picks)
        });
        self.halves.insert(vector, halves);
        halves
    }

    /// Puts the builder after an instruction, and after any phis that follow it.
    fn move_past(&self, instruction: InstructionValue<'c>) {
        let mut later = std::iter::successors(instruction.get_next_instruction(), |previous| {
            previous.get_next_instruction()
        });
        let next = later.find(|next| next.get_opcode() != InstructionOpcode::Phi);
        self.builder
            .position_before(&next.expect("a block ends in a terminator"));
    }

    fn join(&self, halves: [VectorValue<'c>; 2], whole: VectorType<'c>) -> VectorValue<'c> {
        self.shuffle(halves, (0..whole.get_size()).map(Some))
    }

    /// The picks count through the lanes of both vectors, and `None` gives poison.
    fn shuffle(
        &self,
        [first, second]: [VectorValue<'c>; 2],
        picks: impl Iterator<Item = Option<u32>>,
    ) -> VectorValue<'c> {
        let index = first.get_type().get_context().i32_type();
        let constant = |pick: u32| index.const_int(pick.into(), false);
        let picks = Vec::from_iter(picks.map(|pick| pick.map_or(index.get_poison(), constant)));
        self.builder
            .build_shuffle_vector(first, second, VectorType::const_vector(&picks), "")
            .expect(POSITIONED)
    }
}

fn half_type(whole: VectorType<'_>) -> VectorType<'_> {
    let lanes = whole.get_size().next_power_of_two() / 2;
    match whole.get_element_type() {
        BasicTypeEnum::IntType(lane) => lane.vec_type(lanes),
        BasicTypeEnum::FloatType(lane) => lane.vec_type(lanes),
        lane => lane.into_pointer_type().vec_type(lanes),
    }
}

/// The room that a lane takes in a register, at the least.
fn lane_bits(vector: VectorType<'_>) -> u32 {
    match vector.get_element_type() {
        BasicTypeEnum::IntType(lane) => lane.get_bit_width().max(8),
        BasicTypeEnum::FloatType(lane) => lane.get_bit_width(),
        _ => 64,
    }
}
