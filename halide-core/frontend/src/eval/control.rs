//! Evaluating blocks, branches and jumps.

use super::failures::CauseKind;
use super::places::Place;
use super::state::{FrameKind, Jump};
use super::value::Value;
use super::whiles::While;
use super::{Evaluator, Flow, Stop, unexpected};
use crate::ast::{Arm, Node, Pattern, Statement, Syntax};
use crate::infer::{Meaning, Ty};
use halide_ir::Expr;
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

impl Evaluator<'_> {
    pub(super) fn control(&mut self, span: Span, node: &Node) -> Flow<Value> {
        let given = |this: &mut Self, value: &Option<Box<Node>>| {
            value
                .as_ref()
                .map_or_else(|| Ok(Value::unit()), |value| this.eval(value))
        };
        match (&node.syntax, self.meaning(node.id)) {
            // The variables of a `let` on the left stay in scope.
            (Syntax::And(a, b) | Syntax::Or(a, b), _) => {
                let (first, goes_on) =
                    (self.eval_scalar(a)?, matches!(node.syntax, Syntax::And(..)));
                self.branch(span, first, &mut |this, holds| match holds == goes_on {
                    true => this.eval(b),
                    false => Ok(Expr::bool(holds).into()),
                })
            }
            (Syntax::Let(pattern, value), _) => {
                let subject = self.subject(value, [&**pattern])?;
                self.bind(pattern, subject).map(Value::from)
            }
            (Syntax::Unsafe(block), _) => {
                let outer = std::mem::replace(&mut self.is_unsafe, true);
                let result = self.eval(block);
                self.is_unsafe = outer;
                result
            }
            (Syntax::Match(subject, arms), _) => {
                let subject = self.subject(subject, arms.iter().map(|arm| &arm.pattern))?;
                self.scoped(|this| this.arms(span, &subject, arms))
            }
            (Syntax::Labelled(_, block), _) => {
                self.in_frame(span, FrameKind::Target(Jump::Break(node.id)), &mut |this| {
                    this.eval(block)
                })
            }
            (Syntax::For(pattern, items, body), _) => self
                .for_loop(node, pattern, items, body)
                .map(|()| Value::unit()),
            (Syntax::While(condition, body), _) => self.while_or_iterate(While {
                span,
                id: node.id,
                condition: condition.as_deref(),
                body,
            }),
            (Syntax::Return(value), _) => {
                given(self, value).and_then(|value| self.jump(span, Jump::Return, value))
            }
            (Syntax::Break(_, value), Some(Meaning::Jump(target))) => {
                given(self, value).and_then(|value| self.jump(span, Jump::Break(target), value))
            }
            (Syntax::Continue(_), Some(Meaning::Jump(target))) => {
                self.jump(span, Jump::Continue(target), Value::unit())
            }
            (Syntax::Try(value), Some(Meaning::Variant(variant))) => {
                self.question_mark(span, value, variant, self.type_of(node.id).parts())
            }
            (Syntax::Assert(Some(condition), message), _) => {
                let condition = self.eval_scalar(condition)?;
                self.assert(span, condition, message)
                    .map(|()| Value::unit())
            }
            (Syntax::Assert(None, message), _) => self
                .assert(span, Expr::bool(false), message)
                .and(Err(Stop::Left)),
            _ => unexpected(span, "an expression that a pipeline can use"),
        }
    }

    pub(super) fn block(&mut self, statements: &[Statement], tail: Option<&Node>) -> Flow<Value> {
        let first_stage = self.pipeline.stages.len();
        for statement in statements {
            match statement {
                Statement::Run(node) => drop(self.eval(node)?),
                Statement::Schedule(block) => self.postpone(block),
                Statement::Let {
                    pattern,
                    value: None,
                    ..
                } => self.declare(pattern),
                Statement::Let {
                    pattern,
                    value: Some(value),
                    otherwise,
                } => {
                    self.local_variable(pattern, value, otherwise.as_deref())?;
                }
            }
        }
        let value = tail.map_or_else(|| Ok(Value::unit()), |tail| self.eval(tail))?;
        self.close_scope(first_stage);
        Ok(value)
    }

    fn local_variable(
        &mut self,
        pattern: &Pattern,
        value: &Node,
        otherwise: Option<&Node>,
    ) -> Flow<()> {
        let subject = self.subject(value, [pattern])?;
        let matches = self.bind(pattern, subject)?;
        if let Some(otherwise) = otherwise {
            self.branch(
                self.located(pattern.span),
                matches,
                &mut |this, holds| match holds {
                    true => Ok(Value::unit()),
                    false => this.eval(otherwise),
                },
            )?;
        }
        self.name_stages(pattern);
        Ok(())
    }

    pub(super) fn if_else(
        &mut self,
        condition: &Node,
        then: &Node,
        otherwise: Option<&Node>,
    ) -> Flow<Value> {
        self.scoped(|this| {
            let holds = this.eval_scalar(condition)?;
            this.branch(
                this.located(condition.span),
                holds,
                &mut |this, holds| match (holds, otherwise) {
                    (true, _) => this.eval(then),
                    (false, Some(otherwise)) => this.eval(otherwise),
                    (false, None) => Ok(Value::unit()),
                },
            )
        })
    }

    fn arms(&mut self, span: Span, subject: &Place, arms: &[Arm]) -> Flow<Value> {
        let [arm, rest @ ..] = arms else {
            return self.panic(
                span,
                CauseKind::Other,
                "no arm of this `match` applies: add `_ => …`",
            );
        };
        let mut matches = match &arm.guard {
            Some(guard) => self.bind_guarded(&arm.pattern, subject, guard)?,
            None => self.bind(&arm.pattern, subject.clone())?,
        };
        // Rust has checked that the arms cover every value.
        if rest.is_empty() && !matches.is_false() {
            matches = Expr::bool(true);
        }
        self.branch(span, matches, &mut |this, holds| match holds {
            true => this.eval(&arm.body),
            false => this.arms(span, subject, rest),
        })
    }

    /// `variant` is the one that goes on, of the two. `conversion` has the types of any `From` for the error.
    fn question_mark(
        &mut self,
        span: Span,
        value: &Node,
        variant: usize,
        conversion: &[Ty],
    ) -> Flow<Value> {
        let Value::Enum(tag, payloads) = self.eval(value)? else {
            return unexpected(span, "an `Option` or a `Result`");
        };
        let goes_on = self.algebra.is_variant(tag, variant);
        self.branch(span, goes_on, &mut |this, holds| {
            let taken = if holds { variant } else { 1 - variant };
            match payloads[taken].parts().map(Rc::as_ref) {
                Some(fields) if holds => Ok(fields[0].clone()),
                Some(fields) => {
                    let fields = match conversion {
                        [] => fields.clone(),
                        types => {
                            vec![this.call_trait(span, ("From", "from"), types, fields.clone())?]
                        }
                    };
                    this.jump(span, Jump::Return, Value::variant(taken, 2, fields))
                }
                None => Err(Stop::Left),
            }
        })
    }
}
