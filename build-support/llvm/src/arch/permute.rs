//! Table lookups in registers, built from an instruction that picks among a few entries.
//!
//! Say that the instruction picks among 16 bytes, and the table has 64. Each quarter of the table
//! is looked up with the same positions, of which the instruction sees bits 0 to 3. Bit 4 then
//! selects within each pair of results, and bit 5 between the pairs. Position 37 (`0b10_0101`) so
//! takes entry 5 of the third quarter, at a cost of four picks and three selects.
//!
//! Entries that are narrower or wider than the instruction's lanes are first regrouped to its
//! width.

use crate::text::{Builder, Ty, Value};

/// An instruction that picks lanes of a register by positions that are known only at run time.
#[derive(Clone, Copy)]
pub struct Permuter {
    /// The integer vector that the instruction gives.
    pub result: Ty,
    /// How many entries of that width it picks among: a power of two.
    pub entries: u32,
    /// Picks from that many entries by the low bits of each position, and ignores the other bits.
    pub pick: fn(b: &Builder<'_>, entries: Value, positions: Value) -> Value,
}

impl Permuter {
    /// `table[positions]`, where the positions are as wide as the wider of the entries and the
    /// instruction. One that is outside the table gives any value.
    pub fn look_up(&self, b: &Builder<'_>, table: Value, positions: Value) -> Value {
        let (bits, lanes) = (table.ty.bits(), positions.ty.lanes);
        let entries = b.freeze(b.bitcast(table, table.ty.with_bits(bits)));
        let picked = match self.result.bits() {
            width if width > bits => self.look_up_in_pairs(b, entries, positions),
            width if width < bits => self.look_up_by_halves(b, entries, positions),
            _ => b.piecewise(lanes, self.result.lanes, &[positions], |part| {
                self.among(b, entries, 0, entries.ty.lanes.next_power_of_two(), part[0])
            }),
        };
        b.bitcast(picked, table.ty.with_lanes(lanes))
    }

    /// Picks among the `count` entries from `first`, by halving them until the instruction can.
    fn among(
        &self,
        b: &Builder<'_>,
        table: Value,
        first: u32,
        count: u32,
        positions: Value,
    ) -> Value {
        if count <= self.entries {
            return (self.pick)(b, b.slice_padded(table, first, self.entries), positions);
        }
        let half = count / 2;
        let low = self.among(b, table, first, half, positions);
        if first + half >= table.ty.lanes {
            return low;
        }
        let high = self.among(b, table, first + half, half, positions);
        // Moves the bit that tells the halves apart into the sign, which is what a blend tests.
        let deciding = b.op_by("shl", positions, positions.ty.bits() - 1 - half.ilog2());
        b.select(b.compare("slt", deciding, deciding.ty.zero()), high, low)
    }

    /// For an instruction twice as wide as the entries: picks a pair, and then one of the two.
    fn look_up_in_pairs(&self, b: &Builder<'_>, table: Value, positions: Value) -> Value {
        let (bits, pairs) = (table.ty.bits(), table.ty.lanes.div_ceil(2));
        let table = b.bitcast(
            b.slice_padded(table, 0, 2 * pairs),
            self.result.with_lanes(pairs),
        );
        let pair = self.look_up(b, table, b.op_by("lshr", positions, 1));
        let shift = b.op_by("mul", b.op_by("and", positions, 1), bits);
        b.resize(b.op("lshr", pair, shift), bits, false)
    }

    /// For an instruction narrower than the entries: picks their low and their high halves.
    fn look_up_by_halves(&self, b: &Builder<'_>, table: Value, positions: Value) -> Value {
        let half = table.ty.bits() / 2;
        let positions = b.resize(positions, half, false);
        let [low, high] = [0, half].map(|shift| {
            let halves = b.resize(b.op_by("lshr", table, shift), half, false);
            b.resize(self.look_up(b, halves, positions), 2 * half, false)
        });
        b.op("or", low, b.op_by("shl", high, half))
    }
}
