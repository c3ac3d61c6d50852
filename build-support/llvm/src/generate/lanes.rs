//! Masked accesses for which the target has no instruction, as short loops.
//!
//! The vector goes through a copy on the stack, and a loop visits the bits that are set in the
//! mask. A dense access copies each run of set lanes at once, so the mask `0b0110_0111` takes two
//! copies: lanes 0–2 and lanes 5–6. Any other access takes one lane at a time.

use super::Generator;
use super::address::Place;
use crate::text::{Builder, Odds, Tag, Ty, Unit, Value};

/// How many lanes of a mask one loop takes.
const WORD_LANES: u32 = 64;

impl Generator<'_> {
    /// The mask as an integer that is safe to branch on.
    pub(super) fn frozen_bits(&self, mask: Value) -> Value {
        self.b.mask_bits(self.b.freeze(mask))
    }

    /// Whether every lane of the mask is set.
    pub(super) fn all_of(&self, mask: Value) -> Value {
        let bits = self.frozen_bits(mask);
        self.b.compare("eq", bits, bits.ty.constant(-1))
    }

    /// The mask as `i64`s, each with the number of its first lane.
    fn mask_words(&self, mask: Value) -> Vec<(u32, Value)> {
        let starts = (0..mask.ty.lanes).step_by(WORD_LANES as usize);
        let word = |first: u32| {
            let lanes = self
                .b
                .slice(mask, first, WORD_LANES.min(mask.ty.lanes - first));
            (
                first,
                self.b.resize(self.frozen_bits(lanes), WORD_LANES, false),
            )
        };
        starts.map(word).collect()
    }

    pub(super) fn load_runs(&self, place: Place, mask: Value) -> Value {
        let (b, ty) = (self.b, place.ty);
        let staged = b.scratch(ty.bytes());
        b.store(ty.zero(), staged, Tag::NONE);
        self.copy_lanes(staged, place.start, ty, mask);
        b.load(ty, staged, Tag::NONE)
    }

    pub(super) fn store_runs(&self, place: Place, value: Value, mask: Value) {
        let staged = self.b.scratch(place.ty.bytes());
        self.b.store(value, staged, Tag::NONE);
        self.copy_lanes(place.start, staged, place.ty, mask);
    }

    fn copy_lanes(&self, to: Value, from: Value, ty: Ty, mask: Value) {
        let b = self.b;
        let copier = b.unit.shared("run copier", || define_run_copier(b.unit));
        for (first, word) in self.mask_words(mask) {
            let [to, from] = [to, from].map(|start| b.offset(start, ty, Value::i64(first)));
            b.call_void(copier, &[to, from, word, Value::i64(ty.lane_bytes())]);
        }
    }

    pub(super) fn load_each(&self, place: Place, mask: Value) -> Value {
        let (b, ty) = (self.b, place.ty);
        let staged = self.for_each_set_lane(place, ty.zero(), mask, |address, staged| {
            b.store(b.load(ty.lane(), address, place.tag), staged, Tag::NONE);
        });
        b.load(ty, staged, Tag::NONE)
    }

    /// Gives `write` the address and the value of each lane that the mask allows, in order.
    pub(super) fn for_each_lane(
        &self,
        place: Place,
        value: Value,
        mask: Option<Value>,
        write: impl Fn(Value, Value),
    ) {
        let b = self.b;
        let Some(mask) = mask else {
            let address = place.lanes(b);
            return (0..value.ty.lanes)
                .for_each(|lane| write(address(lane), b.extract(value, lane)));
        };
        self.for_each_set_lane(place, value, mask, |address, staged| {
            write(address, b.load(value.ty.lane(), staged, Tag::NONE));
        });
    }

    /// Puts `value` on the stack and returns its address. For each lane that is set, `visit` gets
    /// its address in `place` and its address in that copy.
    fn for_each_set_lane(
        &self,
        place: Place,
        value: Value,
        mask: Value,
        visit: impl Fn(Value, Value),
    ) -> Value {
        let (b, offsets) = (self.b, place.offsets(self.b));
        let value_bytes = value.ty.bytes().next_multiple_of(64);
        let staged = b.scratch(value_bytes + offsets.ty.bytes());
        let staged_offsets = b.offset_bytes(staged, value_bytes);
        b.store(value, staged, Tag::NONE);
        b.store(offsets, staged_offsets, Tag::NONE);
        for (first, word) in self.mask_words(mask) {
            while_bits_remain(b, word, |word| {
                let lane = b.op_by("add", trailing_zeros(b, word), first);
                let offset = b.load(
                    offsets.ty.lane(),
                    b.offset(staged_offsets, offsets.ty, lane),
                    Tag::NONE,
                );
                visit(
                    b.offset(place.start, place.ty, offset),
                    b.offset(staged, value.ty, lane),
                );
                b.op("and", word, b.op_by("sub", word, 1))
            });
        }
        staged
    }
}

/// Defines `fn(to, from, mask, lane_bytes)`, which copies each run of set lanes in one go. The mask
/// of a loop's tail has one run.
fn define_run_copier(unit: &Unit) -> Value {
    let b = &Builder::new(unit);
    let parameters = [Ty::POINTER, Ty::POINTER, Ty::I64, Ty::I64].map(|ty| b.fresh(ty));
    let [to, from, mask, lane_bytes] = parameters;
    while_bits_remain(b, mask, |mask| {
        // Adding the lowest set bit carries through its run, and stops just past it:
        // `0b0110_0111 + 1` is `0b0110_1000`. The `and` of the two then clears the run.
        let carried = b.op(
            "add",
            mask,
            b.op("and", mask, b.op("sub", mask.ty.zero(), mask)),
        );
        let [start, end] =
            [mask, carried].map(|bits| b.op("mul", trailing_zeros(b, bits), lane_bytes));
        let bytes = b.resize(b.op("sub", end, start), unit.size.bits(), false);
        b.copy(
            b.offset(to, Ty::I8, start),
            b.offset(from, Ty::I8, start),
            bytes,
        );
        b.op("and", mask, carried)
    });
    b.line(format_args!("ret void"));
    let name = unit.global();
    b.finish(
        &format!("internal void {}", name.bare()),
        &parameters,
        "memory(argmem: readwrite)",
    );
    name
}

/// A loop that replaces `bits` with what `step` gives, until that is zero.
fn while_bits_remain(b: &Builder<'_>, bits: Value, step: impl Fn(Value) -> Value) {
    b.when(b.is_nonzero(bits), Odds::Mostly, || {
        b.repeat(bits, |bits| {
            let rest = step(bits);
            (rest, b.is_nonzero(rest))
        });
    });
}

fn trailing_zeros(b: &Builder<'_>, bits: Value) -> Value {
    b.overloaded("cttz", &[bits, Ty::BOOL.zero()])
}
