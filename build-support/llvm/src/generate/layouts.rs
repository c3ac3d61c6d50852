//! The calls of the runtime for buffers that are not laid out as the body expects.

use super::Generator;
use crate::text::{Tag, Ty, Value, list};
use halide_ir::abi::{self, Service};
use halide_ir::{BoxCopy, Buffer, Expr, Offer, Rearrangement};

impl Generator<'_> {
    pub(super) fn copy_box(&mut self, copy: &BoxCopy) {
        let (b, size) = (self.b, self.b.unit.size);
        let element = copy.to.element();
        let mut corner = |buffer: Buffer, index: Expr| {
            let index = self.value(index);
            b.offset(self.storage(buffer).base, Ty::stored(element), index)
        };
        let to = corner(copy.to, copy.to_first);
        let from = corner(copy.from, copy.from_first);
        let fields = Vec::from_iter(copy.sides.iter().flat_map(|side| side.in_order()));
        let arguments = [
            self.runtime,
            to,
            from,
            size.constant(element.bytes().into()),
            self.array_of(&fields),
            size.constant(copy.sides.len() as i128),
        ];
        let status = b.call(Ty::I32, self.service(Service::Copy), &arguments);
        self.known.forget_loads();
        self.require(b.is_zero(status), status, |_| {});
    }

    /// Returns at once if the runtime takes the call over.
    pub(super) fn offer(&mut self, offer: &Offer) {
        // The profiler would count each of the runtime's calls as one of the user's.
        let (Some(given), None) = (self.arguments, self.shared.places) else {
            return;
        };
        let (b, size) = (self.b, self.b.unit.size);
        let count = offer.subjects.len();
        let fields = Vec::from_iter(offer.subjects.iter().flat_map(|subject| subject.in_order()));
        let subjects = list(&fields, |&field| format!("i16 {field}"));
        let subjects = format!("[{} x i16] [{subjects}]", fields.len());
        let mut arguments = vec![
            self.runtime,
            given,
            b.unit.data(&subjects, 2),
            size.constant(count as i128),
        ];
        let service = match &offer.rearrangement {
            &Rearrangement::Reorient(dimensions) => {
                arguments.push(size.constant(dimensions as i128));
                Service::Reorient
            }
            Rearrangement::Divide(least) => {
                arguments.extend([size.constant(least.len() as i128), self.array_of(least)]);
                Service::Divide
            }
        };
        let status = b.call(Ty::I32, self.service(service), &arguments);
        let is_declined = b.compare("eq", status, Value::i32(abi::DECLINES));
        self.require(is_declined, status, |_| {});
    }

    /// The indices, side by side in memory that lasts until the next call of the runtime.
    fn array_of(&mut self, indices: &[Expr]) -> Value {
        let b = self.b;
        let values = Vec::from_iter(indices.iter().map(|&index| self.value(index)));
        let array = b.scratch(Ty::I64.lane_bytes() * indices.len().max(1) as u32);
        for (place, value) in (0u32..).zip(values) {
            b.store(
                value,
                b.offset(array, Ty::I64, Value::i64(place)),
                Tag::NONE,
            );
        }
        array
    }
}
