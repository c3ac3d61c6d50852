//! Ranges of integers as runs, right up to the ends of their types.

use super::algebra::within;
use super::runs::{Ends, FARTHEST, Reach, Run};
use super::value::{Range, size};
use super::{Evaluator, Flow, unexpected};
use halide_ir::numerics::Operator;
use halide_ir::{BinOp, Expr, Kind, Scalar};
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

impl Evaluator<'_> {
    /// A range of integers as `start..end`, two exact `Index`es.
    pub(super) fn ends(&mut self, span: Span, range: Range) -> Flow<(Expr, Expr)> {
        self.range_run(span, range, false, Ends::Exact)
            .map(|run| (run.start, run.end))
    }

    pub(super) fn range_run(
        &mut self,
        span: Span,
        range: Range,
        backward: bool,
        ends: Ends,
    ) -> Flow<Run> {
        let Some(start) = range.start.filter(|start| start.scalar().is_integer()) else {
            return unexpected(span, "a range of integers that has a start");
        };
        let (scalar, start) = (start.scalar(), self.known(start).unwrap_or(start));
        let run = Run {
            start: Expr::index(0),
            end: Expr::index(FARTHEST),
            reversed: backward,
            reach: Reach::Endless,
            scalar,
            listed: false,
            item: Rc::new(move |this, at| Ok(this.algebra.tidy(at.cast(scalar)).into())),
        };
        let index = |this: &mut Self, end| {
            if ends == Ends::Exact {
                this.algebra.unwrapped_index(end)
            } else {
                this.algebra.widen(end)
            }
        };
        let Some(end) = range.end.map(|end| self.known(end).unwrap_or(end)) else {
            return Ok(Run::counting(run.end, &run, move |this, at| {
                Ok(this.algebra.tidy(start + at.cast(scalar)).into())
            }));
        };
        let mut is_near = |end: Expr| {
            ends == Ends::Exact && !end.is_constant()
                || within(self.algebra.limits(end), Scalar::I32.limits())
        };
        if is_near(start) && is_near(end) {
            let (start, end) = (
                index(self, start),
                index(self, end) + i64::from(range.inclusive),
            );
            let end = self.algebra.tidy(range.is_spent.select(start, end));
            return Ok(Run {
                start,
                end,
                reach: Reach::Whole,
                ..run
            });
        }
        self.counted(
            span,
            Range {
                start: Some(start),
                end: Some(end),
                ..range
            },
            size(0),
            size(1),
            backward,
        )
    }

    /// Every `step`th item of a range after the first `gap`, counted from one end. A loop's variable must
    /// fit in an `i32`, and this serves the ranges whose items may not.
    pub(super) fn counted(
        &mut self,
        span: Span,
        range: Range,
        gap: Expr,
        step: Expr,
        backward: bool,
    ) -> Flow<Run> {
        let (has_items, last) = self.last_place(span, range)?;
        let (start, end) = range.start.zip(range.end).unwrap_or((last, last));
        let length = ((last - gap) / step)
            .min(size(FARTHEST as usize - 1))
            .cast(Scalar::Index)
            + 1;
        let has_items = if gap == size(0) {
            has_items
        } else {
            has_items.and(gap.le(last))
        };
        let length = self.algebra.tidy(has_items.select(length, 0));
        let is_whole = self.algebra.limits(length).1 < i128::from(FARTHEST) / 2;
        let item = move |this: &mut Evaluator, at: Expr| {
            let offset = (gap + at.cast(Scalar::U64) * step).cast(start.scalar());
            let item = if backward {
                end - i64::from(!range.inclusive) - offset
            } else {
                start + offset
            };
            Ok(this.algebra.tidy(item).into())
        };
        Ok(Run {
            start: Expr::index(0),
            end: length,
            reversed: false,
            reach: if is_whole { Reach::Whole } else { Reach::Cut },
            scalar: Scalar::I64,
            listed: false,
            item: Rc::new(item),
        })
    }

    /// Whether a range with both ends has items, and then how many there are before the last.
    pub(super) fn last_place(&mut self, span: Span, range: Range) -> Flow<(Expr, Expr)> {
        let Some((start, end)) = range.start.zip(range.end) else {
            return unexpected(span, "a range with both ends");
        };
        let operator = if range.inclusive {
            Operator::Le
        } else {
            Operator::Lt
        };
        let is_ordered = self.binary(span, operator, &start.into(), &end.into())?;
        // Bounds inference cannot see what the order of the ends says of their distance.
        let ((first, below), (second, above)) = (offset_from_base(start), offset_from_base(end));
        let unsigned = Scalar::integer(false, start.scalar().bits()).unwrap_or(Scalar::U64);
        let distance = match first == second {
            true => Expr::int(unsigned, above - below).cast(Scalar::U64),
            false => end.cast(Scalar::U64) - start.cast(Scalar::U64),
        };
        let most = (self.algebra.limits(end).1 - self.algebra.limits(start).0).max(0);
        let last = (distance - i64::from(!range.inclusive)).min(Expr::int(Scalar::U64, most));
        Ok((
            is_ordered.and(self.algebra.tidy(!range.is_spent)),
            self.algebra.tidy(last),
        ))
    }
}

/// A value as another plus a constant.
fn offset_from_base(value: Expr) -> (Expr, i128) {
    match *value.kind() {
        Kind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if b.is_constant() => {
            let ((base, offset), own) = (offset_from_base(a), b.as_int().unwrap_or_default());
            (
                base,
                if op == BinOp::Add {
                    offset + own
                } else {
                    offset - own
                },
            )
        }
        _ => (value, 0),
    }
}
