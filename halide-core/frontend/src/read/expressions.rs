//! Reading the expressions that give a value or a place.

use super::Reader;
use super::items::mutability;
use super::patterns::is_assignee_pattern;
use super::types::listed;
use crate::ast::{Assign, Closure, MethodCall, Mutability, Node, Syntax, Word};
use crate::index::word;
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::span::join;
use halide_manifest::{find_attribute, refuse};
use std::sync::Arc;
use syn::{Attribute, Expr};

/// An expression's attributes, its span and its meaning.
pub(super) type Read<'e> = (&'e [Attribute], Span, Syntax);

impl Reader<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Node> {
        // Long chains of operators recurse through here alone, which keeps the stack shallow.
        let (attributes, span, syntax) = self.nested(
            |reader| reader.span(last_operand(expr)),
            |reader| match expr {
                Expr::Binary(binary) => reader.binary(binary),
                Expr::MethodCall(call) => reader.method_call(call),
                _ => reader.other(expr),
            },
        )?;
        self.no_attributes(attributes)?;
        Ok(self.node(span, syntax))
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

    pub(super) fn optional(&mut self, expr: &Option<Box<Expr>>) -> Result<Option<Box<Node>>> {
        expr.as_ref().map(|expr| self.boxed(expr)).transpose()
    }

    fn other<'e>(&mut self, expr: &'e Expr) -> Result<Read<'e>> {
        Ok(match expr {
            Expr::Group(syn::ExprGroup {
                attrs,
                group_token: _,
                expr,
            }) => {
                let Node { span, syntax, .. } = self.expr(expr)?;
                (attrs, span, syntax)
            }
            Expr::Paren(syn::ExprParen {
                attrs,
                paren_token,
                expr,
            }) => match self.expr(expr)? {
                // The expansion finds closures and paths by their own tokens.
                Node {
                    span,
                    syntax: syntax @ (Syntax::Closure(_) | Syntax::Path(_)),
                    ..
                } => (attrs, span, syntax),
                inner => (attrs, self.at(paren_token.span.join()), inner.syntax),
            },
            Expr::Lit(syn::ExprLit { attrs, lit }) => {
                (attrs, self.at(lit.span()), self.literal(lit)?)
            }
            Expr::Macro(syn::ExprMacro { attrs, mac }) => {
                let (span, syntax) = self.macro_call(mac)?;
                (attrs, span, syntax)
            }
            Expr::Path(syn::ExprPath { attrs, qself, path }) => {
                let path = Box::new(self.path(qself, path)?);
                (attrs, path.span, Syntax::Path(path))
            }
            Expr::Unary(syn::ExprUnary { attrs, op, expr }) => {
                let operand = self.boxed(expr)?;
                let span = join(self.span(op), operand.span);
                let syntax = match op {
                    syn::UnOp::Neg(_) => Syntax::Negate(operand),
                    syn::UnOp::Not(_) => Syntax::Not(operand),
                    syn::UnOp::Deref(_) => Syntax::Deref(operand),
                    _ => refuse!(span, "a pipeline has no such operator"),
                };
                (attrs, span, syntax)
            }
            Expr::Reference(syn::ExprReference {
                attrs,
                and_token,
                mutability: keyword,
                expr,
            }) => {
                let place = self.boxed(expr)?;
                let span = join(self.at(and_token.span), place.span);
                (attrs, span, Syntax::Borrow(mutability(keyword), place))
            }
            Expr::Assign(syn::ExprAssign {
                attrs,
                left,
                eq_token: _,
                right,
            }) => {
                let (span, syntax) = self.assign(left, None, right)?;
                (attrs, span, syntax)
            }
            Expr::Cast(syn::ExprCast {
                attrs,
                expr,
                as_token: _,
                ty,
            }) => {
                let (value, ty) = (self.boxed(expr)?, Box::new(self.ty(ty)?));
                (attrs, join(value.span, ty.span), Syntax::Cast(value, ty))
            }
            Expr::Call(syn::ExprCall {
                attrs,
                func,
                paren_token,
                args,
            }) => {
                let callee = self.boxed(func)?;
                let span = join(callee.span, self.at(paren_token.span.close()));
                (attrs, span, Syntax::Call(callee, self.exprs(args)?))
            }
            Expr::Field(syn::ExprField {
                attrs,
                base,
                dot_token: _,
                member,
            }) => {
                let base = self.boxed(base)?;
                let span = join(base.span, self.span(member));
                (attrs, span, Syntax::Field(base, member_name(member)))
            }
            Expr::Index(syn::ExprIndex {
                attrs,
                expr,
                bracket_token,
                index,
            }) => {
                let base = self.boxed(expr)?;
                let span = join(base.span, self.at(bracket_token.span.close()));
                (attrs, span, Syntax::Index(base, self.boxed(index)?))
            }
            Expr::Closure(closure) => self.closure(closure)?,
            _ => return self.aggregate(expr),
        })
    }

    fn aggregate<'e>(&mut self, expr: &'e Expr) -> Result<Read<'e>> {
        Ok(match expr {
            Expr::Struct(syn::ExprStruct {
                attrs,
                qself,
                path,
                brace_token,
                fields,
                dot2_token,
                rest,
            }) => {
                self.absent(&dot2_token.filter(|_| rest.is_none()), "default fields")?;
                let path = Box::new(self.path(qself, path)?);
                let span = join(path.span, self.at(brace_token.span.close()));
                let written = fields.iter();
                let mut fields = self.field_values(fields, &mut Self::expr)?;
                for (written, (_, value)) in written.zip(&mut fields) {
                    if let Syntax::Path(path) = &mut value.syntax {
                        path.is_shorthand = written.colon_token.is_none();
                    }
                }
                (
                    attrs,
                    span,
                    Syntax::Struct(path, fields, self.optional(rest)?),
                )
            }
            Expr::Tuple(syn::ExprTuple {
                attrs,
                paren_token,
                elems,
            }) => (
                attrs,
                self.at(paren_token.span.join()),
                Syntax::Tuple(self.exprs(elems)?),
            ),
            Expr::Array(syn::ExprArray {
                attrs,
                bracket_token,
                elems,
            }) => (
                attrs,
                self.at(bracket_token.span.join()),
                Syntax::Array(self.exprs(elems)?),
            ),
            Expr::Repeat(syn::ExprRepeat {
                attrs,
                bracket_token,
                expr,
                semi_token: _,
                len,
            }) => {
                let syntax = Syntax::Repeat(self.boxed(expr)?, self.boxed(len)?);
                (attrs, self.at(bracket_token.span.join()), syntax)
            }
            Expr::Range(syn::ExprRange {
                attrs,
                start,
                limits,
                end,
            }) => {
                let (start, end, dots) = (
                    self.optional(start)?,
                    self.optional(end)?,
                    self.span(limits),
                );
                let span = join(
                    start.as_ref().map_or(dots, |start| start.span),
                    end.as_ref().map_or(dots, |end| end.span),
                );
                let is_inclusive = matches!(limits, syn::RangeLimits::Closed(_));
                (attrs, span, Syntax::Range(start, end, is_inclusive))
            }
            _ => return self.control(expr),
        })
    }

    pub(super) fn field_values<'f, T>(
        &mut self,
        fields: impl IntoIterator<Item = &'f syn::FieldValue>,
        read: &mut dyn FnMut(&mut Self, &Expr) -> Result<T>,
    ) -> Result<Vec<(Word, T)>> {
        let fields = fields.into_iter().map(|field| {
            let syn::FieldValue {
                attrs,
                member,
                colon_token: _,
                expr,
            } = field;
            self.no_attributes(attrs)?;
            Ok((member_name(member), read(self, expr)?))
        });
        fields.collect()
    }

    fn literal(&mut self, literal: &syn::Lit) -> Result<Syntax> {
        let span = self.at(literal.span());
        let digits = match literal {
            syn::Lit::Int(number) => number.base10_digits(),
            syn::Lit::Float(number) => number.base10_digits(),
            _ => "",
        };
        let (magnitude, suffix) = (digits.trim_start_matches('-'), literal.suffix());
        let byte = |byte: u8| Syntax::Integer(byte.into(), "u8".into());
        let syntax = match literal {
            syn::Lit::Int(_) if !suffix.starts_with('f') => match magnitude.parse() {
                Ok(value) => Syntax::Integer(value, suffix.into()),
                Err(error) => refuse!(span, "{error}"),
            },
            syn::Lit::Int(_) | syn::Lit::Float(_) => Syntax::Float(magnitude.into(), suffix.into()),
            syn::Lit::Byte(value) => byte(value.value()),
            syn::Lit::ByteStr(bytes) => {
                let bytes = bytes.value().into_iter();
                let bytes = bytes.map(|value| self.node(span, byte(value))).collect();
                Syntax::Borrow(
                    Mutability::Shared,
                    Box::new(self.node(span, Syntax::Array(bytes))),
                )
            }
            syn::Lit::Char(letter) => Syntax::Char(letter.value()),
            syn::Lit::Bool(truth) => Syntax::Bool(truth.value),
            syn::Lit::Str(text) => Syntax::Text(text.value().into()),
            _ => refuse!(
                span,
                "a pipeline has no such literal: use a number, a `bool`, a `char` or bytes"
            ),
        };
        Ok(match digits.starts_with('-') {
            true => Syntax::Negate(Box::new(self.node(span, syntax))),
            false => syntax,
        })
    }

    fn binary<'e>(&mut self, binary: &'e syn::ExprBinary) -> Result<Read<'e>> {
        let syn::ExprBinary {
            attrs,
            left,
            op,
            right,
        } = binary;
        let (operator, assigns) = operator(op);
        if assigns && operator.is_some() {
            let (span, syntax) = self.assign(left, operator, right)?;
            return Ok((attrs, span, syntax));
        }
        let (left, right) = (self.boxed(left)?, self.boxed(right)?);
        let span = join(left.span, right.span);
        let syntax = match (operator, op) {
            (Some(operator), _) => Syntax::Binary(operator, left, right),
            (None, syn::BinOp::And(_)) => Syntax::And(left, right),
            (None, syn::BinOp::Or(_)) => Syntax::Or(left, right),
            _ => refuse!(self.span(op), "a pipeline has no such operator"),
        };
        Ok((attrs, span, syntax))
    }

    fn assign(
        &mut self,
        place: &Expr,
        operator: Option<Operator>,
        value: &Expr,
    ) -> Result<(Span, Syntax)> {
        let start = self.span(place);
        if operator.is_none() && is_assignee_pattern(place) {
            let span = join(start, self.span(value));
            return Ok((span, self.destructure(span, place, value)?));
        }
        // The parser gives a statement's attributes to its leftmost operand.
        let (attributes, span, syntax) = self.other(place)?;
        self.attributes(attributes, &["reassociate"])?;
        let assign = Assign {
            reassociate: find_attribute(attributes, "reassociate").is_some(),
            place: self.node(span, syntax),
            operator,
            value: self.expr(value)?,
        };
        Ok((
            join(start, assign.value.span),
            Syntax::Assign(Box::new(assign)),
        ))
    }

    fn method_call<'e>(&mut self, call: &'e syn::ExprMethodCall) -> Result<Read<'e>> {
        let syn::ExprMethodCall {
            attrs,
            receiver,
            dot_token: _,
            method,
            turbofish,
            paren_token,
            args,
        } = call;
        let call = MethodCall {
            receiver: self.expr(receiver)?,
            name: word(method),
            name_span: self.at(method.span()),
            site: self.site,
            generics: self.generic_arguments(turbofish.iter().flat_map(listed))?,
            arguments: self.exprs(args)?,
        };
        let span = join(call.receiver.span, self.at(paren_token.span.close()));
        Ok((attrs, span, Syntax::Method(Box::new(call))))
    }

    fn closure<'e>(&mut self, closure: &'e syn::ExprClosure) -> Result<Read<'e>> {
        let syn::ExprClosure {
            attrs,
            lifetimes: _,
            modifiers,
            constness,
            asyncness,
            capture,
            inputs_begin,
            inputs,
            inputs_end: _,
            output,
            body,
        } = closure;
        self.parsed(modifiers.require_empty())?;
        self.absent(constness, "`const` closures")?;
        self.absent(asyncness, "`async` closures")?;
        let parameters = inputs.iter().map(|input| self.pattern(input));
        let closure = Closure {
            parameters: parameters.collect::<Result<_>>()?,
            id: self.next_id(),
            is_move: capture.is_some(),
            site: self.site,
            result: match output {
                syn::ReturnType::Type(_, ty) => Some(self.ty(ty)?),
                syn::ReturnType::Default => None,
            },
            body: self.expr(body)?,
        };
        let span = join(self.at(inputs_begin.span), closure.body.span);
        Ok((attrs, span, Syntax::Closure(Arc::new(closure))))
    }
}

pub(super) fn member_name(member: &syn::Member) -> Word {
    match member {
        syn::Member::Named(name) => word(name),
        syn::Member::Unnamed(syn::Index { index, span: _ }) => index.to_string().into(),
    }
}

/// The operator, unless it is `&&` or `||`, and whether it assigns.
fn operator(op: &syn::BinOp) -> (Option<Operator>, bool) {
    let symbol = quote::ToTokens::to_token_stream(op).to_string();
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
