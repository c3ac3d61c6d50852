//! Reading expressions.

use super::Reader;
use super::structs::member_name;
use crate::ast::{Arm, Assign, Closure, Form, LoopBody, MethodCall, Node, Pattern, Syntax, Word};
use crate::index::word;
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_manifest::signature::find_attribute;
use halide_manifest::span::{join, syn_error};
use std::sync::Arc;
use syn::Expr;

impl Reader<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Node> {
        // Long chains of operators recurse through here alone, which keeps the stack shallow.
        self.nested(
            |reader| reader.span(last_operand(expr)),
            |reader| match expr {
                Expr::Binary(binary) => reader.binary(binary),
                Expr::MethodCall(call) => reader.method_call(call),
                Expr::If(branch) => reader.branch(branch),
                Expr::Group(group) => reader.expr(&group.expr),
                Expr::Paren(inner) => reader.parenthesized(inner),
                Expr::Block(block) if block.label.is_none() => {
                    reader.attributes(&block.attrs)?;
                    reader.block(&block.block)
                }
                Expr::Lit(literal) => reader.literal(&literal.lit),
                Expr::Macro(call) => reader.macro_call(&call.mac),
                Expr::Reference(borrow) if borrow.mutability.is_none() => reader.expr(&borrow.expr),
                Expr::Const(block) => reader.block(&block.block),
                _ => reader.other(expr),
            },
        )
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<Node>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn boxed(&mut self, expr: &Expr) -> Result<Box<Node>> {
        self.expr(expr).map(Box::new)
    }

    fn optional(&mut self, expr: &Option<Box<Expr>>) -> Result<Option<Box<Node>>> {
        expr.as_ref().map(|expr| self.boxed(expr)).transpose()
    }

    fn parenthesized(&mut self, inner: &syn::ExprParen) -> Result<Node> {
        let mut node = self.expr(&inner.expr)?;
        // The expansion finds closures and paths by their own tokens.
        if !matches!(node.syntax, Syntax::Closure(_) | Syntax::Path(_)) {
            node.span = self.at(inner.paren_token.span.join());
        }
        Ok(node)
    }

    fn other(&mut self, expr: &Expr) -> Result<Node> {
        let (span, syntax) = match expr {
            Expr::Path(path) => (
                self.span(path),
                Syntax::Path(self.path(&path.qself, &path.path)?),
            ),
            Expr::Unary(unary) => self.unary(unary)?,
            Expr::Reference(borrow) => {
                let place = self.boxed(&borrow.expr)?;
                (
                    join(self.span(&borrow.and_token), place.span),
                    Syntax::BorrowMut(place),
                )
            }
            Expr::Assign(assign) => self.assign(&assign.left, None, &assign.right)?,
            Expr::Cast(cast) => {
                let (value, ty) = (self.boxed(&cast.expr)?, self.ty(&cast.ty)?);
                (join(value.span, ty.span), Syntax::Cast(value, ty))
            }
            Expr::Call(call) => {
                self.attributes(&call.attrs)?;
                let callee = self.boxed(&call.func)?;
                let span = join(callee.span, self.at(call.paren_token.span.close()));
                (span, Syntax::Call(callee, self.exprs(&call.args)?))
            }
            Expr::Field(access) => {
                let base = self.boxed(&access.base)?;
                let span = join(base.span, self.span(&access.member));
                match &access.member {
                    syn::Member::Unnamed(field) => {
                        (span, Syntax::Field(base, field.index as usize))
                    }
                    syn::Member::Named(field) => (span, Syntax::Member(base, word(field))),
                }
            }
            Expr::Struct(literal) => {
                let ty = self.struct_type(&literal.qself, &literal.path)?;
                let mut fields = Vec::new();
                for field in &literal.fields {
                    self.attributes(&field.attrs)?;
                    fields.push((member_name(&field.member), self.expr(&field.expr)?));
                }
                let span = join(ty.span, self.at(literal.brace_token.span.close()));
                (
                    span,
                    Syntax::Struct(ty, fields, self.optional(&literal.rest)?),
                )
            }
            Expr::Index(index) => {
                let base = self.boxed(&index.expr)?;
                let span = join(base.span, self.at(index.bracket_token.span.close()));
                (span, Syntax::Index(base, self.boxed(&index.index)?))
            }
            Expr::Tuple(tuple) => (
                self.at(tuple.paren_token.span.join()),
                Syntax::Tuple(self.exprs(&tuple.elems)?),
            ),
            Expr::Array(array) => (
                self.at(array.bracket_token.span.join()),
                Syntax::Array(self.exprs(&array.elems)?),
            ),
            Expr::Repeat(repeat) => {
                let syntax = Syntax::Repeat(self.boxed(&repeat.expr)?, self.boxed(&repeat.len)?);
                (self.at(repeat.bracket_token.span.join()), syntax)
            }
            Expr::Range(range) => return self.range(range),
            Expr::Closure(closure) => self.closure(closure)?,
            _ => self.control(expr)?,
        };
        Ok(self.node(span, syntax))
    }

    fn control(&mut self, expr: &Expr) -> Result<(Span, Syntax)> {
        Ok(match expr {
            Expr::Unsafe(block) => {
                let inner = self.block(&block.block)?;
                (
                    join(self.span(&block.unsafe_token), inner.span),
                    Syntax::Unsafe(Box::new(inner)),
                )
            }
            Expr::Match(choice) => {
                let subject = self.boxed(&choice.expr)?;
                let arms = choice
                    .arms
                    .iter()
                    .map(|arm| self.arm(arm))
                    .collect::<Result<_>>()?;
                (
                    join(self.span(&choice.match_token), subject.span),
                    Syntax::Match(subject, arms),
                )
            }
            Expr::ForLoop(run) => {
                let (pattern, items) = (Box::new(self.pattern(&run.pat)?), self.boxed(&run.expr)?);
                let span = join(self.span(&run.for_token), items.span);
                (
                    span,
                    Syntax::For(
                        pattern,
                        items,
                        self.loop_body(&run.attrs, &run.label, &run.body)?,
                    ),
                )
            }
            Expr::While(run) => {
                let condition = self.boxed(&run.cond)?;
                let span = join(self.span(&run.while_token), condition.span);
                (
                    span,
                    Syntax::While(
                        Some(condition),
                        self.loop_body(&run.attrs, &run.label, &run.body)?,
                    ),
                )
            }
            Expr::Loop(run) => {
                let body = self.loop_body(&run.attrs, &run.label, &run.body)?;
                (self.span(&run.loop_token), Syntax::While(None, body))
            }
            Expr::Break(jump) if jump.expr.is_none() => {
                (self.span(jump), Syntax::Break(self.jump(&jump.label)))
            }
            Expr::Continue(jump) => (self.span(jump), Syntax::Continue(self.jump(&jump.label))),
            Expr::Return(jump) => {
                self.jumps += 1;
                (
                    self.span(&jump.return_token),
                    Syntax::Return(self.optional(&jump.expr)?),
                )
            }
            _ => refuse!(self.span(expr), "{}", lacking(expr)),
        })
    }

    fn jump(&mut self, label: &Option<syn::Lifetime>) -> Option<Word> {
        self.jumps += 1;
        label.as_ref().map(|label| word(&label.ident))
    }

    fn arm(&mut self, arm: &syn::Arm) -> Result<Arm> {
        self.attributes(&arm.attrs)?;
        let (pattern, guard) = match &arm.pat {
            syn::Pat::Guard(guarded) => (&*guarded.pat, Some(&guarded.guard)),
            pattern => (pattern, None),
        };
        Ok(Arm {
            pattern: self.pattern(pattern)?,
            guard: guard.map(|guard| self.expr(guard)).transpose()?,
            body: self.expr(&arm.body)?,
        })
    }

    fn loop_body(
        &mut self,
        attributes: &[syn::Attribute],
        label: &Option<syn::Label>,
        block: &syn::Block,
    ) -> Result<Box<LoopBody>> {
        let before = self.jumps;
        Ok(Box::new(LoopBody {
            reassociate: self.reassociates(attributes)?,
            label: label.as_ref().map(|label| word(&label.name.ident)),
            block: self.block(block)?,
            jumps: self.jumps > before,
        }))
    }

    fn reassociates(&self, attributes: &[syn::Attribute]) -> Result<bool> {
        let mut found = false;
        for attribute in attributes.chunks(1) {
            match find_attribute(attribute, "reassociate") {
                Some(_) => found = true,
                None => self.attributes(attribute)?,
            }
        }
        Ok(found)
    }

    pub(super) fn literal(&mut self, literal: &syn::Lit) -> Result<Node> {
        let span = self.at(literal.span());
        let digits = match literal {
            syn::Lit::Int(number) => number.base10_digits(),
            syn::Lit::Float(number) => number.base10_digits(),
            _ => "",
        };
        let (magnitude, suffix) = (digits.trim_start_matches('-'), literal.suffix());
        let syntax = match literal {
            syn::Lit::Int(_) if !suffix.starts_with('f') => match magnitude.parse() {
                Ok(value) => Syntax::Integer(value, suffix.into()),
                Err(error) => {
                    return Err(syn_error(
                        self.file,
                        &syn::Error::new(literal.span(), error),
                    ));
                }
            },
            syn::Lit::Int(_) | syn::Lit::Float(_) => Syntax::Float(magnitude.into(), suffix.into()),
            syn::Lit::Byte(byte) => Syntax::Integer(byte.value().into(), "u8".into()),
            syn::Lit::Bool(truth) => Syntax::Bool(truth.value),
            syn::Lit::Str(text) => Syntax::Text(text.value().into()),
            _ => refuse!(
                span,
                "a pipeline has no such literal: use a number or a `bool`"
            ),
        };
        let node = self.node(span, syntax);
        Ok(match digits.starts_with('-') {
            true => self.node(span, Syntax::Negate(Box::new(node))),
            false => node,
        })
    }

    fn unary(&mut self, unary: &syn::ExprUnary) -> Result<(Span, Syntax)> {
        let operand = self.boxed(&unary.expr)?;
        let span = join(self.span(&unary.op), operand.span);
        Ok(match unary.op {
            syn::UnOp::Neg(_) => (span, Syntax::Negate(operand)),
            syn::UnOp::Not(_) => (span, Syntax::Not(operand)),
            _ => (span, Syntax::Deref(operand)),
        })
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Result<Node> {
        let (operator, assigns) = operator(binary.op);
        if assigns {
            let (span, syntax) = self.assign(&binary.left, operator, &binary.right)?;
            return Ok(self.node(span, syntax));
        }
        let (left, right) = (self.boxed(&binary.left)?, self.boxed(&binary.right)?);
        let span = join(left.span, right.span);
        let syntax = match (operator, binary.op) {
            (Some(operator), _) => Syntax::Binary(operator, left, right),
            (None, syn::BinOp::And(_)) => Syntax::And(left, right),
            (None, _) => Syntax::Or(left, right),
        };
        Ok(self.node(span, syntax))
    }

    fn assign(
        &mut self,
        place: &Expr,
        operator: Option<Operator>,
        value: &Expr,
    ) -> Result<(Span, Syntax)> {
        // The parser gives a statement's attributes to its leftmost operand.
        let reassociate = self.reassociates(match place {
            Expr::Index(index) => &index.attrs,
            Expr::Field(field) => &field.attrs,
            Expr::Path(path) => &path.attrs,
            _ => &[],
        })?;
        let (place, value) = (self.expr(place)?, self.expr(value)?);
        let span = join(place.span, value.span);
        Ok((
            span,
            Syntax::Assign(Box::new(Assign {
                place,
                operator,
                value,
                reassociate,
            })),
        ))
    }

    fn method_call(&mut self, call: &syn::ExprMethodCall) -> Result<Node> {
        self.attributes(&call.attrs)?;
        let receiver = self.expr(&call.receiver)?;
        let span = join(receiver.span, self.at(call.paren_token.span.close()));
        let call = Box::new(MethodCall {
            id: self.next_id(),
            receiver,
            name: word(&call.method),
            name_span: self.at(call.method.span()),
            generics: self.generic_arguments(call.turbofish.iter().flat_map(|list| &list.args))?,
            arguments: self.exprs(&call.args)?,
        });
        Ok(self.node(span, Syntax::Method(call)))
    }

    pub(super) fn range(&mut self, range: &syn::ExprRange) -> Result<Node> {
        let (start, end) = (self.optional(&range.start)?, self.optional(&range.end)?);
        let dots = self.span(&range.limits);
        let span = join(
            start.as_ref().map_or(dots, |start| start.span),
            end.as_ref().map_or(dots, |end| end.span),
        );
        let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
        Ok(self.node(span, Syntax::Range(start, end, inclusive)))
    }

    fn branch(&mut self, branch: &syn::ExprIf) -> Result<Node> {
        self.attributes(&branch.attrs)?;
        let then = self.block(&branch.then_branch)?;
        let otherwise = branch
            .else_branch
            .as_ref()
            .map(|(_, otherwise)| self.boxed(otherwise))
            .transpose()?;
        let span = join(
            self.at(branch.if_token.span),
            otherwise.as_ref().map_or(then.span, |last| last.span),
        );
        let Expr::Let(test) = &*branch.cond else {
            let condition = self.boxed(&branch.cond)?;
            return Ok(self.node(span, Syntax::If(condition, Box::new(then), otherwise)));
        };
        let otherwise =
            otherwise.map_or_else(|| self.node(span, Syntax::Tuple(Vec::new())), |node| *node);
        let matched = Arm {
            pattern: self.pattern(&test.pat)?,
            guard: None,
            body: then,
        };
        self.two_arms(span, &test.expr, matched, otherwise)
    }

    /// `match subject { matched, _ => otherwise }`.
    pub(super) fn two_arms(
        &mut self,
        span: Span,
        subject: &Expr,
        matched: Arm,
        otherwise: Node,
    ) -> Result<Node> {
        let pattern = Pattern {
            id: self.next_id(),
            span,
            form: Form::Any,
        };
        let arms = vec![
            matched,
            Arm {
                pattern,
                guard: None,
                body: otherwise,
            },
        ];
        let subject = self.boxed(subject)?;
        Ok(self.node(span, Syntax::Match(subject, arms)))
    }

    fn closure(&mut self, closure: &syn::ExprClosure) -> Result<(Span, Syntax)> {
        let parameters = closure
            .inputs
            .iter()
            .map(|input| self.pattern(input))
            .collect::<Result<_>>()?;
        let result = match &closure.output {
            syn::ReturnType::Type(_, ty) => Some(self.ty(ty)?),
            syn::ReturnType::Default => None,
        };
        let body = self.expr(&closure.body)?;
        let span = join(self.at(closure.inputs_begin.span), body.span);
        Ok((
            span,
            Syntax::Closure(Arc::new(Closure {
                parameters,
                result,
                body,
            })),
        ))
    }
}

/// The operator, unless it is `&&` or `||`, and whether it assigns.
fn operator(op: syn::BinOp) -> (Option<Operator>, bool) {
    let symbol = quote::ToTokens::to_token_stream(&op).to_string();
    let find = |symbol: &str| {
        Operator::ALL
            .into_iter()
            .find(|operator| operator.symbol() == symbol)
    };
    match (find(&symbol), symbol.strip_suffix('=')) {
        (None, Some(plain)) => (find(plain), true),
        (operator, _) => (operator, false),
    }
}

/// A small part of a chain, whose span is quick to find.
fn last_operand(expr: &Expr) -> &Expr {
    match expr {
        Expr::Binary(binary) => &binary.right,
        _ => expr,
    }
}

fn lacking(expr: &Expr) -> &'static str {
    match expr {
        Expr::Try(_) => "a pipeline has no `?`: check its arguments with `assert!`",
        Expr::Let(_) => "a pipeline has `let` as a condition only alone after `if`: nest the tests",
        Expr::Break(_) => "a pipeline has no `break` with a value: assign the value to a variable",
        Expr::Block(_) => "a pipeline has no labelled blocks: use `if`, or a helper with `return`",
        _ => {
            "a pipeline cannot use this kind of expression: compute it outside, and pass an argument"
        }
    }
}
