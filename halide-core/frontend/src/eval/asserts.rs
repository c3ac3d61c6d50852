//! `assert!` and `panic!`, which are checked at build time or on entry.

use super::value::Value;
use super::{Context, Evaluator, Flow, scalar};
use crate::ast::Piece;
use halide_ir::{Expr, MessagePart, Precondition, Scalar, numerics};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

impl Evaluator<'_> {
    pub(super) fn assert(&mut self, span: Span, holds: Expr, pieces: &[Piece]) -> Flow<()> {
        let reached = self.all_hold(&self.state.tests());
        let condition = self.algebra.tidy(!reached | holds);
        let condition = self.known(condition).unwrap_or(condition);
        if condition.is_true() {
            return Ok(());
        }
        let (mut message, mut shown) = (Vec::new(), vec![condition]);
        for piece in pieces {
            message.push(match piece {
                Piece::Text(text) => text.clone().into(),
                Piece::Value(node) => {
                    match self.eval(node).and_then(|value| self.behind(span, value))? {
                        Value::Text(text) => (*text).into(),
                        value => {
                            shown.push(scalar(node.span, &value)?);
                            self.shown(scalar(node.span, &value)?)
                        }
                    }
                }
            });
        }
        if !shown
            .into_iter()
            .all(|expr| self.algebra.is_of_arguments(expr))
            || (self.context == Context::BuildTime && !condition.is_false())
        {
            refuse!(
                span,
                "this is checked on entry, so it can depend only on arguments, and in a schedule only on constants"
            );
        }
        let texts = message.iter().map(|part| {
            if let MessagePart::Text(text) = part {
                &text[..]
            } else {
                "…"
            }
        });
        if condition.is_false() {
            refuse!(span, "{}", texts.collect::<String>());
        }
        if !self
            .pipeline
            .preconditions
            .iter()
            .any(|earlier| earlier.condition == condition)
        {
            self.pipeline
                .preconditions
                .push(Precondition { condition, message });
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
