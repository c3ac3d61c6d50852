//! The macros and the operations that can panic, and when they do.

use super::failures::{Cause, CauseKind};
use super::value::Value;
use super::{Evaluator, Flow, Stop, scalar};
use crate::ast::Piece;
use halide_ir::numerics::{self, Operator};
use halide_ir::{Expr, MessagePart, Scalar};
use halide_manifest::diagnostic::Span;

impl Evaluator<'_> {
    /// Rust panics if it gets here, so nothing more is evaluated on this path.
    pub(super) fn panic<T>(&mut self, span: Span, kind: CauseKind, message: &str) -> Flow<T> {
        self.fail_if(Expr::bool(true), Cause::saying(span, kind, message))?;
        Err(Stop::Left)
    }

    pub(super) fn assert(&mut self, span: Span, holds: Expr, pieces: &[Piece]) -> Flow<()> {
        let fails = self.algebra.tidy(!holds);
        if self.known(fails).is_some_and(Expr::is_false) {
            return Ok(());
        }
        if self.context == super::Context::BuildTime
            && !fails.is_constant()
            && self.known(fails).is_none()
        {
            halide_manifest::refuse!(span, "in a schedule, this can depend only on constants");
        }
        // Rust evaluates the message only once it has failed.
        let (mut message, failures) = (Vec::new(), self.failures.pending.len());
        for piece in pieces {
            message.push(match piece {
                Piece::Text(text) => text.clone().into(),
                Piece::Value(node) => {
                    match self.eval(node).and_then(|value| self.behind(span, value))? {
                        Value::Text(text) => (*text).into(),
                        Value::Either(..) | Value::Tuple(_) | Value::Array(_) | Value::Enum(..) => {
                            "…".into()
                        }
                        value => self.shown(scalar(node.span, &value)?),
                    }
                }
            });
        }
        self.failures.pending.truncate(failures);
        // A failure keeps only its cause, and none of the data that led to it.
        for part in &mut message {
            if matches!(*part, MessagePart::Value(value) if !self.algebra.is_of_arguments(value)) {
                *part = "…".into();
            }
        }
        let kind = if span == self.scope.called_at {
            CauseKind::Other
        } else {
            CauseKind::Assertion
        };
        self.fail_if(fails, Cause::new(span, kind, message))
    }

    pub(super) fn check_operator(
        &mut self,
        span: Span,
        operator: Operator,
        a: Expr,
        b: Expr,
    ) -> Flow<()> {
        match operator {
            Operator::Div => self.check_method(span, "div", &[a, b]),
            Operator::Rem => self.check_method(span, "rem", &[a, b]),
            _ => Ok(()),
        }
    }

    /// Fails the call where a numeric method panics.
    pub(super) fn check_method(&mut self, span: Span, name: &str, operands: &[Expr]) -> Flow<()> {
        let is_integer = operands
            .first()
            .is_some_and(|first| first.scalar().is_integer());
        let plain = ["wrapping_", "overflowing_", "saturating_"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix));
        let mut panics = Vec::new();
        match (plain.unwrap_or(name), operands) {
            ("clamp", &[_, low, high]) => {
                let is_ordered = self.numeric(span, numerics::binary(Operator::Le, low, high))?;
                panics.push((
                    !is_ordered,
                    "the least value of a clamp is above its greatest, or is NaN",
                ));
            }
            _ if !is_integer => {}
            (
                name @ ("div" | "div_euclid" | "div_ceil" | "rem" | "rem_euclid"
                | "next_multiple_of"),
                &[a, b],
            ) if a.ty() == b.ty() => {
                let [by_zero, overflow] = match name.starts_with("div") {
                    true => [
                        "attempt to divide by zero",
                        "attempt to divide with overflow",
                    ],
                    false => [
                        "attempt to calculate the remainder with a divisor of zero",
                        "attempt to calculate the remainder with overflow",
                    ],
                };
                let (least, (low, high)) = (a.scalar().limits().0, self.algebra.limits(b));
                panics.extend((low..=high).contains(&0).then(|| (b.equals(0), by_zero)));
                if plain.is_none()
                    && (low..=high).contains(&-1)
                    && self.algebra.limits(a).0 == least
                {
                    panics.push((b.equals(-1) & a.equals(Expr::int(a.ty(), least)), overflow));
                }
            }
            ("ilog" | "ilog2" | "ilog10", [value, base @ ..]) => {
                panics.push((
                    value.le(0),
                    "argument of integer logarithm must be positive",
                ));
                panics.extend(
                    base.iter()
                        .map(|base| (base.lt(2), "base of integer logarithm must be at least 2")),
                );
            }
            ("isqrt", [value]) if value.scalar().is_signed() => {
                panics.push((
                    value.lt(0),
                    "argument of integer square root cannot be negative",
                ));
            }
            _ => {}
        }
        for (bad, message) in panics {
            self.fail_if(bad, Cause::saying(span, CauseKind::Other, message))?;
        }
        Ok(())
    }

    /// A scalar in a message.
    pub(super) fn shown(&mut self, value: Expr) -> MessagePart {
        let value = match numerics::cast(value, Scalar::F32) {
            Ok(wide) if value.scalar().is_half() => self.algebra.tidy(wide),
            _ => value,
        };
        match (value.scalar(), value.as_int(), value.as_float()) {
            (Scalar::Bool, Some(truth), _) => (truth == 1).to_string().into(),
            (_, Some(integer), _) => integer.to_string().into(),
            (Scalar::F32, _, Some(float)) => (float as f32).to_string().into(),
            (_, _, Some(float)) => float.to_string().into(),
            _ => value.into(),
        }
    }
}
