//! The calls of the runtime for buffers that are not laid out as the body expects.

use super::{Writer, list};
use halide_ir::{BoxCopy, Offer, Rearrangement};

impl Writer {
    pub(super) fn copy_box(&mut self, copy: &BoxCopy) {
        let bytes = copy.to.element().bytes();
        // The corner of an empty box need not exist, so its address is not pointer arithmetic.
        let [to, from] = [(copy.to, copy.to_first), (copy.from, copy.from_first)].map(|corner| {
            let (name, index) = (self.buffer_name(corner.0), self.value(corner.1));
            format!("(void *)((uintptr_t){name} + (uintptr_t){index} * {bytes})")
        });
        let sides = list(&copy.sides, |side| {
            format!("{{{}}}", list(&side.in_order(), |&field| self.value(field)))
        });
        self.line(format_args!(
            "status = runtime->copy(runtime, {to}, {from}, {bytes}, (const struct hl_copy_side[]){{{sides}}}, {});",
            copy.sides.len()
        ));
        self.pass_on_failure();
    }

    pub(super) fn offer(&mut self, offer: &Offer) {
        let subjects = list(&offer.subjects, |subject| {
            format!("{{{}}}", list(&subject.in_order(), u32::to_string))
        });
        let (service, rest) = match &offer.rearrangement {
            Rearrangement::Reorient(dimensions) => ("reorient", dimensions.to_string()),
            Rearrangement::Divide(least) => {
                let lengths = list(least, |&length| self.value(length));
                (
                    "divide",
                    format!("{}, (const int64_t[]){{{lengths}}}", least.len()),
                )
            }
        };
        self.line(format_args!(
            "status = runtime->{service}(runtime, arguments, (const struct hl_subject[]){{{subjects}}}, {}, {rest});",
            offer.subjects.len()
        ));
        self.line(format!("if (status != HL_DECLINES) goto {};", self.unwind));
        self.line("status = 0;");
    }
}
