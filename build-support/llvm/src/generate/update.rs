//! Stores that combine a value with what memory holds.

use super::Generator;
use super::address::{Place, Steps};
use crate::text::{Ty, Value};
use halide_ir::{BinOp, Scalar};

impl Generator<'_> {
    /// `memory = memory op value`. Lanes that may share an address, as a histogram's do, are
    /// updated one after another so that none is lost.
    pub(super) fn combine(
        &self,
        op: BinOp,
        scalar: Scalar,
        place: Place,
        value: Value,
        mask: Option<Value>,
    ) {
        let (b, value) = (self.b, self.encode(value));
        let combined = |old, new| self.combined(op, scalar, old, new);
        match (place.steps, mask) {
            (Steps::Dense | Steps::Reversed, None) => {
                self.store_all(place, combined(self.load_all(place), value));
            }
            (Steps::Dense | Steps::Reversed, Some(mask)) => {
                self.store_some(place, combined(self.load_some(place, mask), value), mask);
            }
            _ => self.for_each_lane(place, value, mask, |address, lane| {
                b.store(
                    combined(b.load(lane.ty, address, place.tag), lane),
                    address,
                    place.tag,
                );
            }),
        }
    }

    /// The operation on values as memory holds them.
    pub(super) fn combined(&self, op: BinOp, scalar: Scalar, old: Value, new: Value) -> Value {
        self.encode(self.operate(
            op,
            scalar,
            self.decode(old, scalar),
            self.decode(new, scalar),
        ))
    }

    /// The order is relaxed, because the end of a parallel loop is what publishes its results.
    pub(super) fn combine_atomically(
        &self,
        op: BinOp,
        scalar: Scalar,
        place: Place,
        value: Value,
        mask: Option<Value>,
    ) {
        let b = self.b;
        self.for_each_lane(place, self.encode(value), mask, |address, lane| {
            if let Some(name) = atomic_operation(op, scalar) {
                b.value(
                    lane.ty,
                    format_args!("atomicrmw {name} {address}, {lane} monotonic"),
                );
                return;
            }
            let (bits, align) = (Ty::int(lane.ty.bits()), lane.ty.bytes());
            let first = b.value(
                bits,
                format_args!("load atomic {bits}, {address} monotonic, align {align}"),
            );
            b.repeat(first, |old| {
                let new = b.bitcast(
                    self.combined(op, scalar, b.bitcast(old, lane.ty), lane),
                    bits,
                );
                let found = b.swap(address, old, new, "monotonic");
                (found, b.compare("ne", found, old))
            });
        });
    }
}

/// The name of the `atomicrmw` that does `op`, if there is one.
pub(super) fn atomic_operation(op: BinOp, scalar: Scalar) -> Option<&'static str> {
    Some(match op {
        _ if !scalar.is_integer() => return None,
        BinOp::Add => "add",
        BinOp::Sub => "sub",
        BinOp::And => "and",
        BinOp::Or => "or",
        BinOp::Xor => "xor",
        BinOp::Min if scalar.is_signed() => "min",
        BinOp::Max if scalar.is_signed() => "max",
        BinOp::Min => "umin",
        BinOp::Max => "umax",
        _ => return None,
    })
}
