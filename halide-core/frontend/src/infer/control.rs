//! The types of blocks, branches, loops and jumps.

use super::types::BOOL;
use super::{Inference, Meaning, Ty};
use crate::ast::{Form, LoopBody, Node, NodeId, Pattern, Statement, Syntax, Word};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use std::rc::Rc;

/// A loop, a labelled block or a destructuring assignment.
#[derive(Clone)]
pub struct Enclosing {
    pub id: NodeId,
    label: Option<Word>,
    is_loop: bool,
    /// What `break` gives.
    result: Ty,
    /// It is an update if it holds an assignment to a stage.
    pub may_update: bool,
}

impl<'i> Inference<'_, 'i> {
    /// An expression whose value is that of one of its parts.
    pub(super) fn compound(&mut self, node: &'i Node, expected: &Ty) -> Result<()> {
        match &node.syntax {
            Syntax::Block(statements, tail) => {
                self.scoped(|this| this.block(node.span, statements, tail.as_deref(), expected))
            }
            Syntax::If(condition, then, otherwise) => {
                if otherwise.is_none() {
                    self.agree(node.span, &Ty::unit(), expected)?;
                }
                self.scoped(|this| {
                    this.expect(condition, &BOOL)?;
                    this.expect(then, expected)
                })?;
                self.expect_each(otherwise.as_deref(), expected)
            }
            Syntax::Match(subject, arms) => {
                let ty = self.infer(subject)?;
                arms.iter().try_for_each(|arm| {
                    self.scoped(|this| {
                        this.match_against(&arm.pattern, subject, &ty, true)?;
                        this.expect_each(&arm.guard, &BOOL)?;
                        this.expect(&arm.body, expected)
                    })
                })
            }
            Syntax::Labelled(label, block) => {
                let enclosing = Enclosing {
                    id: node.id,
                    label: Some(label.clone()),
                    is_loop: false,
                    result: expected.clone(),
                    may_update: false,
                };
                self.enclosed(enclosing, |this| this.expect(block, expected))
            }
            _ => self.expect(node, expected),
        }
    }

    pub(super) fn control(&mut self, node: &'i Node) -> Result<Ty> {
        let unit = Ty::unit();
        let in_loop = |body: &LoopBody, result: &Ty, may_update| Enclosing {
            id: node.id,
            label: body.label.clone(),
            is_loop: true,
            result: result.clone(),
            may_update,
        };
        match &node.syntax {
            Syntax::Let(pattern, value) => {
                let ty = self.infer(value)?;
                return self.match_against(pattern, value, &ty, true).map(|()| BOOL);
            }
            Syntax::For(pattern, items, body) => {
                let all = self.infer(items)?;
                self.mark_whole(items, false);
                let item = self.iterate(items, &all)?;
                self.enclosed(in_loop(body, &unit, true), |this| {
                    this.declare(pattern, &item, false)?;
                    this.infer(&body.block).map(drop)
                })?;
                return Ok(unit);
            }
            Syntax::While(condition, body) => {
                let result = if condition.is_some() {
                    unit
                } else {
                    self.fresh()
                };
                self.enclosed(in_loop(body, &result, false), |this| {
                    this.expect_each(condition.as_deref(), &BOOL)?;
                    this.infer(&body.block).map(drop)
                })?;
                return Ok(result);
            }
            Syntax::Destructure(block) => {
                let enclosing = Enclosing {
                    id: node.id,
                    label: None,
                    is_loop: false,
                    result: unit.clone(),
                    may_update: true,
                };
                return self.enclosed(enclosing, |this| this.infer(block));
            }
            Syntax::Break(label, value) => {
                let result = self.jump(node, label)?;
                self.leave_with(node.span, value.as_deref(), &result)?;
            }
            Syntax::Continue(label) => drop(self.jump(node, label)?),
            Syntax::Return(value) => {
                let Some(result) = self.around.result.clone() else {
                    refuse!(node.span, "there is no function here to return from");
                };
                self.leave_with(node.span, value.as_deref(), &result)?;
            }
            _ => {}
        }
        // What never gives a value fits anywhere.
        Ok(self.fresh())
    }

    fn enclosed<T>(&mut self, enclosing: Enclosing, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|this| {
            Rc::make_mut(&mut this.around.enclosing).push(enclosing);
            work(this)
        })
    }

    /// Finds what a jump leaves, and gives the type of that.
    fn jump(&mut self, node: &Node, label: &Option<Word>) -> Result<Ty> {
        let is_target = |it: &&Enclosing| {
            if label.is_some() {
                it.label == *label
            } else {
                it.is_loop
            }
        };
        let Some(target) = self.around.enclosing.iter().rfind(is_target).cloned() else {
            refuse!(node.span, "there is no loop here to leave");
        };
        self.mean(node.id, Meaning::Jump(target.id));
        Ok(target.result)
    }

    fn leave_with(&mut self, span: Span, value: Option<&'i Node>, result: &Ty) -> Result<()> {
        match value {
            Some(value) => self.expect(value, result),
            None => self.agree(span, &Ty::unit(), result),
        }
    }

    fn block(
        &mut self,
        span: Span,
        statements: &'i [Statement],
        tail: Option<&'i Node>,
        expected: &Ty,
    ) -> Result<()> {
        for statement in statements {
            match statement {
                Statement::Run(node) => drop(self.infer(node)?),
                Statement::Let {
                    pattern,
                    value,
                    otherwise,
                } => self.local_variable(pattern, value.as_ref(), otherwise.as_deref())?,
                Statement::Schedule(block) => self.schedule(block)?,
            }
        }
        match tail {
            Some(tail) => self.expect(tail, expected),
            None if statements.iter().any(statement_diverges) => Ok(()),
            None => self.agree(span, &Ty::unit(), expected),
        }
    }

    fn local_variable(
        &mut self,
        pattern: &'i Pattern,
        value: Option<&'i Node>,
        otherwise: Option<&'i Node>,
    ) -> Result<()> {
        let (pattern, ty) = self.declared(pattern)?;
        self.expect_each(value, &ty)?;
        otherwise
            .map(|otherwise| self.infer(otherwise))
            .transpose()?;
        match value {
            Some(value) => self.match_against(pattern, value, &ty, otherwise.is_some()),
            None => self.declare(pattern, &ty, false),
        }
    }

    /// A pattern without its written type, and that type or an unknown one.
    pub(super) fn declared(&mut self, pattern: &'i Pattern) -> Result<(&'i Pattern, Ty)> {
        match &pattern.form {
            Form::Typed(inner, ty) => Ok((inner, self.written(ty)?)),
            _ => Ok((pattern, self.fresh())),
        }
    }
}

fn statement_diverges(statement: &Statement) -> bool {
    match statement {
        Statement::Run(node)
        | Statement::Let {
            value: Some(node), ..
        } => diverges(node),
        _ => false,
    }
}

/// Whether control never comes out at the end of a statement.
fn diverges(node: &Node) -> bool {
    match &node.syntax {
        Syntax::Return(_) | Syntax::Break(..) | Syntax::Continue(_) => true,
        Syntax::Assert(condition, _) => condition.is_none(),
        // One that is left by `break` only lets its block pass for a type that rustc has checked.
        Syntax::While(None, _) => true,
        Syntax::Expanded(_, inner) | Syntax::Unsafe(inner) => diverges(inner),
        Syntax::Block(statements, tail) => {
            statements.iter().any(statement_diverges) || tail.as_deref().is_some_and(diverges)
        }
        Syntax::If(_, then, Some(otherwise)) => diverges(then) && diverges(otherwise),
        Syntax::Match(_, arms) => arms.iter().all(|arm| diverges(&arm.body)),
        _ => false,
    }
}
