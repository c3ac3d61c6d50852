//! Reading blocks, branches, loops and jumps.

use super::Reader;
use super::expressions::Read;
use crate::ast::{Arm, LoopBody, Node, ScheduleBlock, Statement, Syntax, Word};
use crate::index::word;
use halide_manifest::diagnostic::Result;
use halide_manifest::signature::schedule_name;
use halide_manifest::span::join;
use halide_manifest::{find_attribute, refuse};
use quote::ToTokens;
use std::sync::Arc;
use syn::Expr;

impl Reader<'_> {
    pub(super) fn control<'e>(&mut self, expr: &'e Expr) -> Result<Read<'e>> {
        Ok(match expr {
            Expr::Block(syn::ExprBlock {
                attrs,
                label,
                block,
            }) => match (label_name(label), self.block(block)?) {
                (Some(label), block) => (attrs, block.span, Syntax::Labelled(label, block)),
                (None, block) => (attrs, block.span, block.syntax),
            },
            Expr::Const(syn::ExprConst {
                attrs,
                const_token: _,
                modifiers,
                block,
            }) => {
                self.parsed(modifiers.require_empty())?;
                let block = self.block(block)?;
                (attrs, block.span, block.syntax)
            }
            Expr::Unsafe(syn::ExprUnsafe {
                attrs,
                unsafe_token,
                block,
            }) => {
                let block = self.block(block)?;
                (
                    attrs,
                    join(self.at(unsafe_token.span), block.span),
                    Syntax::Unsafe(block),
                )
            }
            Expr::If(syn::ExprIf {
                attrs,
                if_token,
                cond,
                then_branch,
                else_branch,
            }) => {
                let then = self.block(then_branch)?;
                let otherwise = else_branch
                    .as_ref()
                    .map(|(_, otherwise)| self.boxed(otherwise));
                let otherwise = otherwise.transpose()?;
                let span = join(
                    self.at(if_token.span),
                    otherwise.as_ref().unwrap_or(&then).span,
                );
                (attrs, span, Syntax::If(self.boxed(cond)?, then, otherwise))
            }
            Expr::Let(syn::ExprLet {
                attrs,
                let_token,
                pat,
                eq_token: _,
                expr,
            }) => {
                let (pattern, value) = (Box::new(self.pattern(pat)?), self.boxed(expr)?);
                (
                    attrs,
                    join(self.at(let_token.span), value.span),
                    Syntax::Let(pattern, value),
                )
            }
            Expr::Match(syn::ExprMatch {
                attrs,
                match_token,
                expr,
                brace_token: _,
                arms,
            }) => {
                let subject = self.boxed(expr)?;
                let arms = arms
                    .iter()
                    .map(|arm| self.arm(arm))
                    .collect::<Result<_>>()?;
                let span = join(self.at(match_token.span), subject.span);
                (attrs, span, Syntax::Match(subject, arms))
            }
            _ => return self.loop_or_jump(expr),
        })
    }

    fn loop_or_jump<'e>(&mut self, expr: &'e Expr) -> Result<Read<'e>> {
        Ok(match expr {
            Expr::ForLoop(syn::ExprForLoop {
                attrs,
                label,
                for_token,
                pat,
                in_token: _,
                expr,
                body,
            }) => {
                let (pattern, items) = (Box::new(self.pattern(pat)?), self.boxed(expr)?);
                let span = join(self.at(for_token.span), items.span);
                (
                    &[],
                    span,
                    Syntax::For(pattern, items, self.loop_body(attrs, label, body)?),
                )
            }
            Expr::While(syn::ExprWhile {
                attrs,
                label,
                while_token,
                cond,
                body,
            }) => {
                let condition = self.boxed(cond)?;
                let span = join(self.at(while_token.span), condition.span);
                (
                    attrs,
                    span,
                    Syntax::While(Some(condition), self.loop_body(&[], label, body)?),
                )
            }
            Expr::Loop(syn::ExprLoop {
                attrs,
                label,
                loop_token,
                body,
            }) => {
                let body = self.loop_body(&[], label, body)?;
                (attrs, self.at(loop_token.span), Syntax::While(None, body))
            }
            Expr::Break(syn::ExprBreak {
                attrs,
                break_token,
                label,
                expr: value,
            }) => {
                let end = label
                    .as_ref()
                    .map_or(break_token.span, |label| label.ident.span());
                let span = join(self.at(break_token.span), self.at(end));
                (
                    attrs,
                    span,
                    Syntax::Break(self.jump(label), self.optional(value)?),
                )
            }
            Expr::Continue(syn::ExprContinue {
                attrs,
                continue_token: _,
                label,
            }) => (attrs, self.span(expr), Syntax::Continue(self.jump(label))),
            Expr::Return(syn::ExprReturn {
                attrs,
                return_token,
                expr,
            }) => {
                self.jumps += 1;
                (
                    attrs,
                    self.at(return_token.span),
                    Syntax::Return(self.optional(expr)?),
                )
            }
            Expr::Try(syn::ExprTry {
                attrs,
                expr,
                question_token,
            }) => {
                self.jumps += 1;
                let value = self.boxed(expr)?;
                (
                    attrs,
                    join(value.span, self.at(question_token.span)),
                    Syntax::Try(value),
                )
            }
            _ => refuse!(
                self.span(expr),
                "a pipeline cannot use this kind of expression: compute it outside, and pass an argument"
            ),
        })
    }

    fn jump(&mut self, label: &Option<syn::Lifetime>) -> Option<Word> {
        self.jumps += 1;
        label.as_ref().map(|label| word(&label.ident))
    }

    fn arm(&mut self, arm: &syn::Arm) -> Result<Arm> {
        let syn::Arm {
            attrs,
            pat,
            fat_arrow_token: _,
            body,
            comma: _,
        } = arm;
        self.no_attributes(attrs)?;
        let (pattern, guard) = match pat {
            syn::Pat::Guard(syn::PatGuard {
                attrs,
                pat,
                if_token: _,
                guard,
            }) => self.no_attributes(attrs).map(|()| (&**pat, Some(guard)))?,
            pattern => (pattern, None),
        };
        Ok(Arm {
            pattern: self.pattern(pattern)?,
            guard: guard.map(|guard| self.expr(guard)).transpose()?,
            body: self.expr(body)?,
        })
    }

    fn loop_body(
        &mut self,
        attributes: &[syn::Attribute],
        label: &Option<syn::Label>,
        block: &syn::Block,
    ) -> Result<Box<LoopBody>> {
        self.attributes(attributes, &["reassociate"])?;
        let before = self.jumps;
        Ok(Box::new(LoopBody {
            reassociate: find_attribute(attributes, "reassociate").is_some(),
            label: label_name(label),
            block: *self.block(block)?,
            jumps: self.jumps > before,
        }))
    }

    fn block(&mut self, block: &syn::Block) -> Result<Box<Node>> {
        self.statements(block, false).map(Box::new)
    }

    pub(super) fn statements(
        &mut self,
        block: &syn::Block,
        allows_schedules: bool,
    ) -> Result<Node> {
        let syn::Block { brace_token, stmts } = block;
        let outer = self.site.scope;
        for statement in stmts {
            if let syn::Stmt::Item(item) = statement {
                if self.site.scope == outer {
                    let first = stmts[0].to_token_stream().into_iter().next();
                    let anchor = first.map(|first| self.at(first.span()));
                    self.site.scope = self.index.add_block(outer, anchor);
                }
                self.index
                    .declare(self.site, self.file, item, &[], self.marked);
            }
        }
        let (mut statements, mut tail) = (Vec::new(), None);
        for statement in stmts {
            if !matches!(statement, syn::Stmt::Item(_)) {
                statements.extend(tail.take().map(Statement::Run));
            }
            let (node, semicolon) = match statement {
                syn::Stmt::Item(_) => continue,
                syn::Stmt::Local(local) => {
                    statements.push(self.local(local)?);
                    continue;
                }
                syn::Stmt::Expr(Expr::Block(block), _)
                    if allows_schedules && find_attribute(&block.attrs, "schedule").is_some() =>
                {
                    statements.push(self.schedule(block)?);
                    continue;
                }
                syn::Stmt::Expr(expr, semicolon) => (self.expr(expr)?, semicolon),
                syn::Stmt::Macro(syn::StmtMacro {
                    attrs,
                    mac,
                    semi_token,
                }) => {
                    self.no_attributes(attrs)?;
                    let (span, syntax) = self.macro_call(mac)?;
                    (self.node(span, syntax), semi_token)
                }
            };
            match semicolon {
                Some(_) => statements.push(Statement::Run(node)),
                None => tail = Some(node),
            }
        }
        self.site.scope = outer;
        let span = self.at(brace_token.span.join());
        Ok(self.node(span, Syntax::Block(statements, tail.map(Box::new))))
    }

    fn schedule(&mut self, block: &syn::ExprBlock) -> Result<Statement> {
        let syn::ExprBlock {
            attrs,
            label,
            block,
        } = block;
        self.attributes(attrs, &["schedule"])?;
        self.absent(label, "label on a schedule")?;
        let name = schedule_name(self.file, attrs)?.flatten();
        Ok(Statement::Schedule(Arc::new(ScheduleBlock {
            name: name.map(|name| name.to_string()),
            span: self.span(&find_attribute(attrs, "schedule")),
            target: self.next_id(),
            scope: self.site.scope,
            body: *self.block(block)?,
        })))
    }

    fn local(&mut self, local: &syn::Local) -> Result<Statement> {
        let syn::Local {
            attrs,
            let_token: _,
            modifiers,
            pat,
            init,
            semi_token: _,
        } = local;
        self.no_attributes(attrs)?;
        self.parsed(modifiers.require_empty())?;
        let (value, otherwise) = match init {
            Some(syn::LocalInit {
                eq_token: _,
                expr,
                diverge,
            }) => {
                let value = self.expr(expr)?;
                let otherwise = diverge.as_ref().map(|(_, otherwise)| self.boxed(otherwise));
                (Some(value), otherwise.transpose()?)
            }
            None => (None, None),
        };
        Ok(Statement::Let {
            pattern: self.pattern(pat)?,
            value,
            otherwise,
        })
    }
}

fn label_name(label: &Option<syn::Label>) -> Option<Word> {
    let syn::Label {
        name,
        colon_token: _,
    } = label.as_ref()?;
    Some(word(&name.ident))
}
