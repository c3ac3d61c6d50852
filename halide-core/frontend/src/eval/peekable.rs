//! A `Peekable`, used as an iterator: the item that it has looked at, if any, and then those inside it.

use super::adapters::{Adapter, Drive, INNER};
use super::loops::Sink;
use super::places::{Place, is_reference, referent};
use super::value::{Value, size};
use super::{Evaluator, Flow};
use crate::infer::Ty;
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::Span;

/// The field that has what `peek` was given: an `Option` of an `Option` of an item.
const PEEKED: usize = 1;

/// What that field holds.
struct Peeked {
    has_item: Expr,
    /// It has seen the end, which it gives once without asking again.
    has_end: Expr,
    item: Value,
}

impl Evaluator<'_> {
    pub(super) fn is_peekable(&self, ty: &Ty) -> bool {
        let record = ty.pointee().record();
        record.and_then(|item| self.index.library_name(item)) == Some("Peekable")
    }

    /// The adapter for a `Peekable`, or for a reference to one.
    pub(super) fn peekable(&mut self, span: Span, items: Value) -> Flow<Value> {
        let is_borrowed = is_reference(&items);
        let place = self.final_place(span, items.into())?;
        let mut part = |field| match is_borrowed {
            true => Ok(place.field(field).into()),
            false => self.load(span, &place.field(field)),
        };
        let parts = [part(INNER)?, part(PEEKED)?];
        Ok(Value::adapted(Adapter::Peekable, parts))
    }

    /// Where the references that start at a place end.
    fn final_place(&mut self, span: Span, place: Place) -> Flow<Place> {
        match self.load(span, &place)? {
            value if is_reference(&value) => self.final_place(span, referent(span, &value)?),
            _ => Ok(place),
        }
    }

    fn peeked(&mut self, field: &Value) -> Peeked {
        let nothing = (Expr::bool(false), &Value::Unset);
        let (has_looked, next) = field.content().unwrap_or(nothing);
        let (is_item, item) = next.content().unwrap_or(nothing);
        Peeked {
            has_item: self.algebra.tidy(has_looked.and(is_item)),
            has_end: self.algebra.tidy(has_looked.and(!is_item)),
            item: item.clone(),
        }
    }

    /// `inner` is the length of the iterator inside it.
    pub(super) fn peekable_length(
        &mut self,
        span: Span,
        parts: &[Value],
        inner: Expr,
    ) -> Flow<Expr> {
        let field = self.behind(span, parts[PEEKED].clone())?;
        let peeked = self.peeked(&field);
        // An endless iterator's length is the greatest number, and stays so.
        let length = (inner + peeked.has_item.cast(Scalar::U64)).max(inner);
        Ok(peeked.has_end.select(size(0), length))
    }

    pub(super) fn drive_peekable(&mut self, place: &Place, drive: &Drive, sink: Sink) -> Flow<()> {
        let span = drive.purpose.span;
        let field = self.final_place(span, place.field(PEEKED))?;
        let peeked = self.load(span, &field).map(|field| self.peeked(&field))?;
        let give_peeked = |this: &mut Self, sink: Sink| {
            let goes_on = this.goes_on(span, &drive.stops)?;
            let has_looked = peeked.has_item.or(peeked.has_end);
            this.when(span, goes_on.and(has_looked), &mut |this| {
                this.store(span, &field, Value::none())?;
                this.when(span, peeked.has_item, &mut |this| {
                    sink(this, peeked.item.clone())
                })
            })
        };
        if !drive.backward {
            give_peeked(self, sink)?;
        }
        let has_more = self.algebra.tidy(!peeked.has_end);
        self.when(span, has_more, &mut |this| {
            this.drive_at(&place.field(INNER), drive, sink)
        })?;
        if drive.backward {
            give_peeked(self, sink)?;
        }
        Ok(())
    }
}
