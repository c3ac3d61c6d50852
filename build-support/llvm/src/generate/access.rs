//! Loads and stores.
//!
//! An access is sorted by the shape of its index ([`Steps`]) and of its mask ([`Mask`]), and takes
//! the best form that the target has for the two: one vector access, a lookup in registers, a
//! gather or a scatter. Failing those it goes lane by lane, through `lanes` if it is masked.

use super::Generator;
use super::address::{Place, Steps};
use crate::text::{Odds, Ty, Value};
use halide_ir::{Buffer, Expr, Gathers, Kind, Store, StoreMode};

/// Which lanes of an access happen.
#[derive(Clone, Copy)]
enum Mask {
    All,
    /// All or none.
    Scalar(Value, Odds),
    Lanes(Value),
}

impl Generator<'_> {
    fn mask(&mut self, mask: Expr) -> Mask {
        match *self.peek(mask).kind() {
            _ if mask.is_true() => Mask::All,
            Kind::Broadcast(lane) => self.mask(lane),
            _ if mask.lanes() == 1 => Mask::Scalar(self.condition(mask), self.odds(mask)),
            _ => Mask::Lanes(self.value(mask)),
        }
    }

    /// The parts of an index that is made of several runs, each with its part of the mask.
    fn runs(&self, index: Expr, mask: Expr) -> Option<Vec<(Expr, Expr)>> {
        let Kind::Concat(parts) = self.peek(index).kind() else {
            return None;
        };
        let mut end = 0;
        let runs = parts.iter().map(|&part| {
            end += part.lanes();
            let lanes = (end - part.lanes()..end).collect();
            (
                part,
                if mask.lanes() == 1 {
                    mask
                } else {
                    mask.shuffle(lanes)
                },
            )
        });
        let regular = |&part: &Expr| part.lanes() == 1 || self.affine(part).is_some();
        parts.iter().all(regular).then(|| runs.collect())
    }

    pub(super) fn load(&mut self, buffer: Buffer, index: Expr, mask: Expr) -> Value {
        if self.shared.is_device {
            return self.load_on_device(buffer, index, mask);
        }
        let b = self.b;
        if let Some(runs) = self.runs(index, mask) {
            let parts = runs
                .into_iter()
                .map(|(index, mask)| Expr::masked_load(buffer, index, mask));
            return self.value(Expr::concat(parts.collect()));
        }
        let stored = match (self.look_up(buffer, index), self.mask(mask)) {
            (Some(entries), Mask::All) => entries,
            (Some(entries), Mask::Scalar(mask, _) | Mask::Lanes(mask)) => {
                b.select(mask, entries, entries.ty.zero())
            }
            (None, mask) => {
                let place = self.place(buffer, index);
                match mask {
                    Mask::All => self.load_all(place),
                    Mask::Scalar(condition, odds) => b.choose(condition, odds, |holds| {
                        if holds {
                            self.load_all(place)
                        } else {
                            place.ty.zero()
                        }
                    }),
                    Mask::Lanes(mask) => self.load_some(place, mask),
                }
            }
        };
        self.decode(stored, buffer.element())
    }

    /// Reads a small table as a whole, and picks its entries in registers.
    fn look_up(&mut self, buffer: Buffer, index: Expr) -> Option<Value> {
        let (b, storage) = (self.b, self.storage(buffer));
        if index.lanes() == 1 || self.affine(index).is_some() {
            return None;
        }
        let reach = u64::try_from(self.range(index).1.saturating_add(1)).ok()?;
        let entries = u32::try_from(storage.elements?.min(reach)).ok()?;
        let ty = Ty::stored(buffer.element().lanes(entries));
        let permuter = self.shared.permuter(ty, index.lanes())?;
        let positions = self.low_bits(index, ty.bits().max(permuter.result.bits()));
        Some(permuter.look_up(b, b.load(ty, storage.base, storage.tag), positions))
    }

    /// Whether a dense load or store of this type takes a mask.
    fn takes_mask(&self, ty: Ty) -> bool {
        self.shared
            .target
            .instructions()
            .masks
            .suit(ty.lane_bytes())
    }

    /// The target's gathers, if they load this type.
    fn gathers(&self, ty: Ty) -> Option<Gathers> {
        let gathers = self.shared.target.instructions().gathers;
        gathers.filter(|gathers| gathers.suit(ty.lane_bytes(), ty.lanes))
    }

    /// Loads every lane.
    pub(super) fn load_all(&self, place: Place) -> Value {
        let (b, Place { ty, start, tag, .. }) = (self.b, place);
        let gathers = self.shared.target.instructions().gathers;
        let suit_words =
            |gathers: Gathers| gathers.suit_narrow_lanes && ty.lanes >= gathers.fewest_lanes;
        match place.steps {
            Steps::Dense => b.load(ty, start, tag),
            Steps::Reversed => b.reverse(self.load_all(place.turned(b))),
            Steps::Same => b.splat(b.load(ty.lane(), start, tag), ty.lanes),
            Steps::Scattered(_) if self.gathers(ty).is_some() => {
                b.masked_load(ty, place.addresses(b), ty.with_bits(1).constant(1), tag)
            }
            Steps::Scattered(offsets) if gathers.is_some_and(suit_words) && place.padded => {
                self.gather_from_words(place, offsets)
            }
            _ => b.assemble(ty, |lane| b.load(ty.lane(), place.lane(b, lane), tag)),
        }
    }

    /// Gathers 8-bit or 16-bit elements, for which there is no instruction, by gathering the
    /// aligned 32-bit words that hold them. If `start` is 1 byte past a multiple of 4, the byte at
    /// offset 6 is byte 7 from that multiple: word 1, shifted right by 24 bits.
    fn gather_from_words(&self, place: Place, offsets: Value) -> Value {
        let (b, ty) = (self.b, place.ty);
        let words = ty.with_bits(32);
        let size = ty.lane_bytes();
        let ratio = 32 / ty.bits();
        let skew = b.op_by(
            "and",
            b.convert("ptrtoint", place.start, offsets.ty.lane()),
            3,
        );
        let start = b.offset(place.start, Ty::I8, b.op("sub", skew.ty.zero(), skew));
        let offsets = b.op(
            "add",
            offsets,
            b.splat(b.op_by("udiv", skew, size), ty.lanes),
        );
        let addresses = b.offset(start, words, b.op_by("ashr", offsets, ratio.ilog2()));
        let gathered = b.masked_load(words, addresses, ty.with_bits(1).constant(1), place.tag);
        let shifts = b.op_by(
            "mul",
            b.op_by("and", b.resize(offsets, 32, false), ratio - 1),
            ty.bits(),
        );
        b.resize(b.op("lshr", b.freeze(gathered), shifts), ty.bits(), false)
    }

    /// Loads the lanes that are set in `mask`, and gives zero for the rest without touching their
    /// memory.
    pub(super) fn load_some(&self, place: Place, mask: Value) -> Value {
        let (b, Place { ty, start, tag, .. }) = (self.b, place);
        match place.steps {
            Steps::Dense if self.takes_mask(ty) => b.masked_load(ty, start, mask, tag),
            Steps::Dense => b.choose(self.all_of(mask), Odds::Unknown, |all| {
                if all {
                    self.load_all(place)
                } else {
                    self.load_runs(place, mask)
                }
            }),
            Steps::Reversed => b.reverse(self.load_some(place.turned(b), b.reverse(mask))),
            Steps::Same => b.choose(b.is_nonzero(self.frozen_bits(mask)), Odds::Mostly, |any| {
                if any {
                    b.select(mask, self.load_all(place), ty.zero())
                } else {
                    ty.zero()
                }
            }),
            _ if self.gathers(ty).is_some() => b.masked_load(ty, place.addresses(b), mask, tag),
            _ => self.load_each(place, mask),
        }
    }

    pub(super) fn store(&mut self, store: &Store) {
        if self.shared.is_device {
            return self.store_on_device(store);
        }
        let b = self.b;
        let value = self.value(store.value);
        // Every address and mask is evaluated before anything is written.
        let runs = self
            .runs(store.index, store.mask)
            .unwrap_or(vec![(store.index, store.mask)]);
        let runs: Vec<(Place, Mask)> = runs
            .into_iter()
            .map(|(index, mask)| (self.place(store.buffer, index), self.mask(mask)))
            .collect();
        let mut first_lane = 0;
        for (place, mask) in runs {
            let value = b.slice(value, first_lane, place.ty.lanes);
            first_lane += place.ty.lanes;
            match mask {
                Mask::All => self.write(store, place, value, None),
                Mask::Scalar(condition, odds) => {
                    b.when(condition, odds, || self.write(store, place, value, None))
                }
                Mask::Lanes(mask) => self.write(store, place, value, Some(mask)),
            }
        }
    }

    fn write(&self, store: &Store, place: Place, value: Value, mask: Option<Value>) {
        let scalar = store.buffer.element();
        match (store.mode, mask) {
            (StoreMode::Combine(op), _) => self.combine(op, scalar, place, value, mask),
            (StoreMode::Atomic(op), _) => self.combine_atomically(op, scalar, place, value, mask),
            (_, Some(mask)) => self.store_some(place, self.encode(value), mask),
            (StoreMode::Stream, None) => self.stream(store, place, self.encode(value)),
            (StoreMode::Plain, None) => self.store_all(place, self.encode(value)),
        }
    }

    pub(super) fn store_all(&self, place: Place, value: Value) {
        let b = self.b;
        match place.steps {
            Steps::Dense => b.store(value, place.start, place.tag),
            Steps::Reversed => self.store_all(place.turned(b), b.reverse(value)),
            _ => self.for_each_lane(place, value, None, |address, lane| {
                b.store(lane, address, place.tag)
            }),
        }
    }

    /// Stores the lanes that are set in `mask`, and does not touch the memory of the rest.
    pub(super) fn store_some(&self, place: Place, value: Value, mask: Value) {
        let (b, Place { ty, start, tag, .. }) = (self.b, place);
        match place.steps {
            Steps::Dense if self.takes_mask(ty) => b.masked_store(value, start, mask, tag),
            Steps::Dense => {
                b.either(self.all_of(mask), Odds::Unknown, |all| {
                    if all {
                        self.store_all(place, value)
                    } else {
                        self.store_runs(place, value, mask)
                    }
                });
            }
            Steps::Reversed => self.store_some(place.turned(b), b.reverse(value), b.reverse(mask)),
            _ if self.gathers(ty).is_some_and(|gathers| gathers.can_scatter) => {
                b.masked_store(value, place.addresses(b), mask, tag)
            }
            _ => self.for_each_lane(place, value, Some(mask), |address, lane| {
                b.store(lane, address, tag)
            }),
        }
    }
}
