//! Reading the few macros of `std` that the language has.

use super::Reader;
use crate::ast::{Arm, Form, Node, Piece, Syntax};
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::span::join;
use halide_manifest::{MatchesArguments, refuse};
use quote::ToTokens;
use syn::parse::{Parse, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

impl Reader<'_> {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Result<(Span, Syntax)> {
        let syn::Macro {
            path,
            bang_token: _,
            delimiter,
            tokens,
        } = call;
        let path = self.outside_key(|reader| reader.path(&None, path))?;
        let span = join(path.span, self.at(delimiter.span().close()));
        let name = &*path.names[path.names.len() - 1];
        let syntax = match name {
            "vec" => {
                let array = self.parsed(syn::parse2(quote::quote!([#tokens])))?;
                Syntax::Vec(Box::new(Node {
                    span,
                    ..self.expr(&array)?
                }))
            }
            "matches" => self.matches(span, call)?,
            "assert" | "assert_eq" | "assert_ne" | "panic" | "unreachable" | "todo"
            | "unimplemented" => self.assertion(span, name, call)?,
            // As in a release build, it is typed and never runs.
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                let assertion = self.assertion(span, &name["debug_".len()..], call)?;
                let [never, assertion] =
                    [Syntax::Bool(false), assertion].map(|it| Box::new(self.node(span, it)));
                Syntax::If(never, assertion, None)
            }
            "dbg" => self.debug(span, call)?,
            _ => refuse!(
                span,
                "a pipeline cannot expand `{name}!`: write a `#[helper]`. Its macros are `vec!`, `matches!`, `cfg!`, `dbg!`, and `assert!`, `panic!` and their kin"
            ),
        };
        Ok((
            span,
            Syntax::Expanded(Box::new(path), Box::new(self.node(span, syntax))),
        ))
    }

    fn arguments<P: Parser>(&self, call: &syn::Macro, parser: P) -> Result<P::Output> {
        self.parsed(call.parse_body_with(parser))
    }

    fn matches(&mut self, span: Span, call: &syn::Macro) -> Result<Syntax> {
        let MatchesArguments {
            subject,
            pattern,
            guard,
        } = self.arguments(call, MatchesArguments::parse)?;
        let matched = Arm {
            pattern: self.pattern(&pattern)?,
            guard: guard.map(|(_, guard)| self.expr(&guard)).transpose()?,
            body: self.node(span, Syntax::Bool(true)),
        };
        let otherwise = Arm {
            pattern: self.pattern_of(span, Form::Any),
            guard: None,
            body: self.node(span, Syntax::Bool(false)),
        };
        Ok(Syntax::Match(
            self.boxed(&subject)?,
            vec![matched, otherwise],
        ))
    }

    fn debug(&mut self, span: Span, call: &syn::Macro) -> Result<Syntax> {
        let mut values = Vec::new();
        for argument in &self.arguments(call, Punctuated::<Expr, Token![,]>::parse_terminated)? {
            let shown = Syntax::Debug(self.boxed(argument)?, text(argument));
            values.push(self.node(span, shown));
        }
        Ok(match values.len() {
            0 => refuse!(span, "give `dbg!` a value to print"),
            1 => values.remove(0).syntax,
            _ => Syntax::Tuple(values),
        })
    }

    fn assertion(&mut self, span: Span, name: &str, call: &syn::Macro) -> Result<Syntax> {
        let arguments =
            Vec::from_iter(self.arguments(call, Punctuated::<Expr, Token![,]>::parse_terminated)?);

        let (condition, stated, message) = match (name, &arguments[..]) {
            ("panic", message) => (None, "explicit panic".to_owned(), message),
            ("todo", message) => (None, "not yet implemented".to_owned(), message),
            ("unimplemented", message) => (None, "not implemented".to_owned(), message),
            ("unreachable", message) => (
                None,
                "internal error: entered unreachable code".to_owned(),
                message,
            ),
            ("assert", [condition, message @ ..]) => (
                Some(self.boxed(condition)?),
                format!("assertion failed: {}", text(condition)),
                message,
            ),
            (_, [left, right, message @ ..]) => {
                let operator = if name == "assert_eq" {
                    Operator::Eq
                } else {
                    Operator::Ne
                };
                let stated = format!(
                    "assertion failed: {} {} {}",
                    text(left),
                    operator.symbol(),
                    text(right)
                );
                let comparison = Syntax::Binary(operator, self.boxed(left)?, self.boxed(right)?);
                (Some(Box::new(self.node(span, comparison))), stated, message)
            }
            _ => refuse!(span, "`{name}!` needs more arguments"),
        };
        let pieces = match message {
            [] => vec![Piece::Text(stated)],
            [
                Expr::Lit(syn::ExprLit {
                    lit: syn::Lit::Str(format),
                    ..
                }),
                values @ ..,
            ] => self.format(format, values)?,
            [other, ..] => refuse!(self.span(other), "the message must be a string literal"),
        };
        Ok(Syntax::Assert(condition, pieces))
    }

    /// Splits a format string at its `{}`s. Widths and precisions are dropped.
    fn format(&mut self, format: &syn::LitStr, values: &[Expr]) -> Result<Vec<Piece>> {
        let (span, format) = (self.at(format.span()), format.value());
        let (mut pieces, mut text, mut next) = (Vec::new(), String::new(), 0..);
        let mut characters = format.chars().peekable();
        while let Some(character) = characters.next() {
            let doubled = "{}".contains(character) && characters.next_if_eq(&character).is_some();
            if doubled || character != '{' {
                text.push(character);
                continue;
            }
            let inside: String = characters
                .by_ref()
                .take_while(|&character| character != '}')
                .collect();
            let name = inside.split(':').next().unwrap_or_default().trim();
            let place = if name.is_empty() {
                next.next()
            } else {
                name.parse().ok()
            };
            let named = values.iter().find_map(|value| match value {
                Expr::Assign(assign) if assign.left.to_token_stream().to_string() == name => {
                    Some(&*assign.right)
                }
                _ => None,
            });
            let value = match (place.and_then(|place| values.get(place)).or(named), place) {
                (Some(value), _) => self.expr(value)?,
                (None, Some(_)) => {
                    refuse!(span, "this message has more `{{}}`s than there are values")
                }
                (None, None) => {
                    let path = self.written_name(span, name.into());
                    self.node(span, Syntax::Path(Box::new(path)))
                }
            };
            pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Value(value)]);
        }
        pieces.push(Piece::Text(text));
        Ok(pieces)
    }
}

/// An expression as it was written, on one line.
fn text(expr: &Expr) -> String {
    let written = syn::spanned::Spanned::span(expr).source_text();
    let written = written.unwrap_or_else(|| expr.to_token_stream().to_string());
    Vec::from_iter(written.split_whitespace()).join(" ")
}
