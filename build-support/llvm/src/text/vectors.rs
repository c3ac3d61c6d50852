//! Moving lanes about. A value with one lane is a scalar, and is welcome everywhere here.

use super::value::Name;
use super::{Builder, Tag, Ty, Value, list};

impl Builder<'_> {
    /// A scalar in each of `lanes` lanes. A value that has that many already is unchanged.
    pub fn splat(&self, a: Value, lanes: u32) -> Value {
        let ty = a.ty.with_lanes(lanes);
        match a.name {
            _ if a.ty == ty => a,
            Name::Local(_) | Name::Global(_) => {
                let first = self.insert(ty.poison(), 0, a);
                let (rest, picks) = (ty.poison(), ty.with_bits(32).zero());
                self.value(ty, format_args!("shufflevector {first}, {rest}, {picks}"))
            }
            constant => ty.named(constant),
        }
    }

    /// The integer constant whose lane `i` is `lane(i)`.
    pub fn constants(&self, ty: Ty, lane: impl Fn(u32) -> i128) -> Value {
        if ty.lanes == 1 {
            return ty.constant(lane(0));
        }
        let lanes = list(0..ty.lanes, |i| ty.lane().constant(lane(i)).to_string());
        self.value(ty, format_args!("bitcast {ty} <{lanes}> to {ty}"))
    }

    pub fn extract(&self, a: Value, lane: u32) -> Value {
        if a.ty.lanes == 1 {
            return a;
        }
        self.value(a.ty.lane(), format_args!("extractelement {a}, i32 {lane}"))
    }

    pub fn insert(&self, into: Value, lane: u32, a: Value) -> Value {
        if into.ty.lanes == 1 {
            return a;
        }
        self.value(
            into.ty,
            format_args!("insertelement {into}, {a}, i32 {lane}"),
        )
    }

    /// Copies a vector to the stack, for [`Builder::reload`].
    pub fn spill(&self, a: Value) -> Value {
        let slot = self.slot(
            a.ty.bytes().into(),
            a.ty.bytes().next_power_of_two().min(64),
        );
        self.store(a, slot, Tag::NONE);
        slot
    }

    /// A lane of a spilled vector. The load is volatile, or LLVM would make an extraction of it.
    pub fn reload(&self, spill: Value, ty: Ty, lane: u32) -> Value {
        let (ty, address) = (ty.lane(), self.offset(spill, ty, Value::i64(lane)));
        self.value(ty, format_args!("load volatile {ty}, {address}"))
    }

    /// The vector whose lane `i` is the scalar `lane(i)`.
    pub fn assemble(&self, ty: Ty, mut lane: impl FnMut(u32) -> Value) -> Value {
        (0..ty.lanes).fold(ty.poison(), |vector, i| self.insert(vector, i, lane(i)))
    }

    /// Picks lanes from `a` and then `b`, which have one type. A pick past both is poison.
    pub fn shuffle_pair(&self, a: Value, b: Value, picks: impl IntoIterator<Item = u32>) -> Value {
        let picks: Vec<u32> = picks.into_iter().collect();
        let (lanes, ty) = (a.ty.lanes, a.ty.with_lanes(picks.len() as u32));
        if lanes == 1 || ty.lanes == 1 {
            return self.assemble(ty, |i| match picks[i as usize] {
                pick if pick < lanes => self.extract(a, pick),
                pick if pick < 2 * lanes => self.extract(b, pick - lanes),
                _ => ty.lane().poison(),
            });
        }
        if picks.iter().copied().eq(0..lanes) {
            return a;
        }
        let picks = list(picks, |pick| match pick < 2 * lanes {
            true => format!("i32 {pick}"),
            false => "i32 poison".to_owned(),
        });
        self.value(
            ty,
            format_args!("shufflevector {a}, {b}, {} <{picks}>", ty.with_bits(32)),
        )
    }

    /// Picks lanes from `a`. A pick past its end is poison.
    pub fn shuffle(&self, a: Value, picks: impl IntoIterator<Item = u32>) -> Value {
        self.shuffle_pair(a, a.ty.poison(), picks)
    }

    /// Some adjacent lanes. Those past the end are poison.
    pub fn slice(&self, a: Value, start: u32, lanes: u32) -> Value {
        self.shuffle(a, start..start + lanes)
    }

    /// Some adjacent lanes. Those past the end are zero.
    pub fn slice_padded(&self, a: Value, start: u32, lanes: u32) -> Value {
        let picks = (start..start + lanes).map(|pick| pick.min(a.ty.lanes));
        self.shuffle_pair(a, a.ty.zero(), picks)
    }

    pub fn reverse(&self, a: Value) -> Value {
        self.shuffle(a, (0..a.ty.lanes).rev())
    }

    /// The lanes `first`, `first + step` and so on.
    pub fn every(&self, a: Value, first: u32, step: u32) -> Value {
        self.shuffle(a, (first..a.ty.lanes).step_by(step as usize))
    }

    /// The lanes of all the parts, in order. A shuffle takes two vectors of one type, so they are
    /// joined in a tree, with the shorter of each two padded.
    pub fn concat(&self, parts: &[Value]) -> Value {
        if let [only] = *parts {
            return only;
        }
        if parts.iter().all(|part| part.ty.lanes == 1) {
            let ty = parts[0].ty.with_lanes(parts.len() as u32);
            return self.assemble(ty, |i| parts[i as usize]);
        }
        // Parts that fit a scalar register go in whole, instead of being widened and shuffled.
        let (ty, bits) = (parts[0].ty, parts[0].ty.bits() * parts[0].ty.lanes);
        let is_word = ty.bits() >= 8 && matches!(bits, 16 | 32 | 64);
        if is_word && parts.iter().all(|part| part.ty == ty) {
            let word = |part: &Value| self.bitcast(*part, Ty::int(bits));
            let words = self.concat(&parts.iter().map(word).collect::<Vec<_>>());
            return self.bitcast(words, ty.with_lanes(ty.lanes * parts.len() as u32));
        }
        let (front, back) = parts.split_at(parts.len().next_power_of_two() / 2);
        let (front, back) = (self.concat(front), self.concat(back));
        let width = front.ty.lanes.max(back.ty.lanes);
        let picks = (0..front.ty.lanes).chain(width..width + back.ty.lanes);
        self.shuffle_pair(
            self.slice(front, 0, width),
            self.slice(back, 0, width),
            picks,
        )
    }

    /// Applies an operation that has a fixed size to vectors of any size. `piece` gives `lanes` of
    /// the `total` lanes of the result from the matching part of each operand, padded with zeros.
    ///
    /// With a `total` of 20 and 8 `lanes`, `piece` runs three times, and the last four lanes of its
    /// last result are dropped. An operand of 40 lanes is handed to it 16 at a time.
    pub fn piecewise(
        &self,
        total: u32,
        lanes: u32,
        operands: &[Value],
        mut piece: impl FnMut(&[Value]) -> Value,
    ) -> Value {
        let part = |operand: Value, index: u32| {
            let size = operand.ty.lanes * lanes / total;
            self.slice_padded(operand, index * size, size)
        };
        let pieces: Vec<Value> = (0..total.div_ceil(lanes))
            .map(|index| piece(&operands.iter().map(|&a| part(a, index)).collect::<Vec<_>>()))
            .collect();
        self.slice(self.concat(&pieces), 0, total)
    }

    /// The lanes of a mask as the bits of one integer, lane 0 lowest.
    pub fn mask_bits(&self, mask: Value) -> Value {
        self.bitcast(mask, Ty::int(mask.ty.lanes))
    }
}
