//! Reading patterns, and the left sides of destructuring assignments.

use super::Reader;
use super::expressions::member_name;
use super::items::mutability;
use crate::ast::{Assign, Form, Node, Pattern, Sequence, Statement, Syntax, Word};
use crate::index::word;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use syn::{Expr, Pat};

impl Reader<'_> {
    pub(super) fn pattern(&mut self, pattern: &Pat) -> Result<Pattern> {
        let span = self.span(pattern);
        let form = self.nested(|_| span, |reader| reader.pattern_form(span, pattern))?;
        Ok(self.pattern_of(span, form))
    }

    pub(super) fn pattern_of(&mut self, span: Span, form: Form) -> Pattern {
        Pattern {
            id: self.next_id(),
            span,
            form,
        }
    }

    fn boxed_pattern(&mut self, pattern: &Pat) -> Result<Box<Pattern>> {
        self.pattern(pattern).map(Box::new)
    }

    fn pattern_form(&mut self, span: Span, pattern: &Pat) -> Result<Form> {
        let (attributes, form) = match pattern {
            Pat::Wild(syn::PatWild {
                attrs,
                underscore_token: _,
            })
            | Pat::Rest(syn::PatRest {
                attrs,
                dot2_token: _,
            }) => (attrs, Form::Any),
            Pat::Paren(syn::PatParen {
                attrs,
                paren_token: _,
                pat,
            }) => (attrs, self.pattern(pat)?.form),
            Pat::Reference(syn::PatReference {
                attrs,
                and_token: _,
                // The type that it is matched against says the same.
                mutability: _,
                pat,
            }) => (attrs, Form::Reference(self.boxed_pattern(pat)?)),
            Pat::Ident(syn::PatIdent {
                attrs,
                by_ref,
                mutability: keyword,
                ident,
                subpat,
            }) => {
                let form = Form::Name {
                    path: Box::new(self.written_name(self.at(ident.span()), word(ident))),
                    borrows: by_ref.map(|_| mutability(keyword)),
                    is_mutable: by_ref.is_none() && keyword.is_some(),
                    also: (subpat.as_ref().map(|(_, also)| self.boxed_pattern(also)))
                        .transpose()?,
                };
                (attrs, form)
            }
            Pat::Lit(literal) => {
                return self
                    .boxed(&syn::Expr::Lit(literal.clone()))
                    .map(Form::Value);
            }
            Pat::Range(range) => {
                return self
                    .boxed(&syn::Expr::Range(range.clone()))
                    .map(Form::Value);
            }
            Pat::Path(path) => return self.boxed(&syn::Expr::Path(path.clone())).map(Form::Value),
            Pat::Tuple(syn::PatTuple {
                attrs,
                paren_token: _,
                elems,
            }) => (
                attrs,
                Form::Tuple(self.sequence(elems, is_rest, &mut Self::pattern)?),
            ),
            Pat::Slice(syn::PatSlice {
                attrs,
                bracket_token: _,
                elems,
            }) => (
                attrs,
                Form::Array(self.sequence(elems, is_rest, &mut Self::pattern)?),
            ),
            Pat::TupleStruct(syn::PatTupleStruct {
                attrs,
                qself,
                path,
                paren_token: _,
                elems,
            }) => {
                let path = Box::new(self.path(qself, path)?);
                let parts = self.sequence(elems, is_rest, &mut Self::pattern)?;
                (attrs, Form::Constructor(path, parts))
            }
            Pat::Struct(syn::PatStruct {
                attrs,
                qself,
                path,
                brace_token: _,
                fields,
                // The fields that are not named match anything.
                rest: _,
            }) => {
                let path = Box::new(self.path(qself, path)?);
                let fields = fields.iter().map(|field| self.field_pattern(field));
                (attrs, Form::Struct(path, fields.collect::<Result<_>>()?))
            }
            Pat::Or(syn::PatOr {
                attrs,
                leading_vert: _,
                cases,
            }) => {
                let cases = cases.iter().map(|case| self.pattern(case));
                (attrs, Form::Either(cases.collect::<Result<_>>()?))
            }
            Pat::Type(syn::PatType {
                attrs,
                pat,
                colon_token: _,
                ty,
            }) => (
                attrs,
                Form::Typed(self.boxed_pattern(pat)?, Box::new(self.ty(ty)?)),
            ),
            _ => refuse!(
                span,
                "a pipeline has no such pattern: use names, literals, ranges, references, tuples, arrays, structs and variants"
            ),
        };
        self.no_attributes(attributes).map(|()| form)
    }

    fn field_pattern(&mut self, field: &syn::FieldPat) -> Result<(Word, Pattern)> {
        let syn::FieldPat {
            attrs,
            member,
            colon_token: _,
            pat,
        } = field;
        self.no_attributes(attrs)?;
        Ok((member_name(member), self.pattern(pat)?))
    }

    fn sequence<'p, T: quote::ToTokens + 'p>(
        &mut self,
        parts: impl IntoIterator<Item = &'p T>,
        is_rest: fn(&T) -> bool,
        read: &mut dyn FnMut(&mut Self, &T) -> Result<Pattern>,
    ) -> Result<Sequence> {
        let (mut before, mut rest, mut after) = (Vec::new(), None, Vec::new());
        for part in parts {
            let pattern = read(self, part)?;
            match (is_rest(part), &rest) {
                (true, None) => rest = Some(Box::new(pattern)),
                (true, Some(_)) => refuse!(self.span(part), "a pattern has at most one `..`"),
                (false, None) => before.push(pattern),
                (false, Some(_)) => after.push(pattern),
            }
        }
        Ok(Sequence {
            before,
            rest,
            after,
        })
    }

    /// `(a, b) = value` is `{ let (first, second) = value; a = first; b = second; }`.
    pub(super) fn destructure(
        &mut self,
        span: Span,
        target: &Expr,
        value: &Expr,
    ) -> Result<Syntax> {
        let mut statements = Vec::new();
        let pattern = self.assignee(target, &mut statements)?;
        let declaration = Statement::Let {
            pattern,
            value: Some(self.expr(value)?),
            otherwise: None,
        };
        statements.insert(0, declaration);
        let block = self.node(span, Syntax::Block(statements, None));
        Ok(Syntax::Destructure(Box::new(block)))
    }

    /// The pattern that an assignment's left side stands for. Each place in it adds an assignment.
    fn assignee(&mut self, target: &Expr, assignments: &mut Vec<Statement>) -> Result<Pattern> {
        let span = self.span(target);
        let mut part = |reader: &mut Self, part: &Expr| reader.assignee(part, assignments);
        let (attributes, form) = match target {
            Expr::Infer(syn::ExprInfer {
                attrs,
                underscore_token: _,
            })
            | Expr::Range(syn::ExprRange {
                attrs,
                start: None,
                limits: _,
                end: None,
            }) => (attrs, Form::Any),
            Expr::Tuple(syn::ExprTuple {
                attrs,
                paren_token: _,
                elems,
            }) => (
                attrs,
                Form::Tuple(self.sequence(elems, is_dots, &mut part)?),
            ),
            Expr::Array(syn::ExprArray {
                attrs,
                bracket_token: _,
                elems,
            }) => (
                attrs,
                Form::Array(self.sequence(elems, is_dots, &mut part)?),
            ),
            Expr::Call(syn::ExprCall {
                attrs,
                func,
                paren_token: _,
                args,
            }) => {
                let Syntax::Path(path) = self.expr(func)?.syntax else {
                    refuse!(span, "this cannot be assigned to");
                };
                (
                    attrs,
                    Form::Constructor(path, self.sequence(args, is_dots, &mut part)?),
                )
            }
            Expr::Struct(syn::ExprStruct {
                attrs,
                qself,
                path,
                brace_token: _,
                fields,
                dot2_token: _,
                rest: None,
            }) => {
                let path = Box::new(self.path(qself, path)?);
                (
                    attrs,
                    Form::Struct(path, self.field_values(fields, &mut part)?),
                )
            }
            _ => {
                let name: Word = format!("part#{}", assignments.len()).into();
                let value = Syntax::Path(Box::new(self.made_name(span, name.clone())));
                let assign = Assign {
                    place: self.expr(target)?,
                    operator: None,
                    value: self.node(span, value),
                    reassociate: false,
                };
                let assign: Node = self.node(span, Syntax::Assign(Box::new(assign)));
                assignments.push(Statement::Run(assign));
                return Ok(self.binding(span, name, false));
            }
        };
        self.no_attributes(attributes)?;
        Ok(self.pattern_of(span, form))
    }
}

/// Whether the left side of a `=` is a pattern, and not one place.
pub(super) fn is_assignee_pattern(target: &Expr) -> bool {
    matches!(
        target,
        Expr::Infer(_) | Expr::Tuple(_) | Expr::Array(_) | Expr::Call(_) | Expr::Struct(_)
    )
}

fn is_rest(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(name) => name.subpat.as_ref().is_some_and(|(_, also)| is_rest(also)),
        pattern => matches!(pattern, Pat::Rest(_)),
    }
}

fn is_dots(expr: &Expr) -> bool {
    matches!(expr, Expr::Range(_))
}
