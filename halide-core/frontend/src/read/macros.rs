//! Reading the few macros of `std` that the language has.

use super::Reader;
use crate::ast::{Arm, Node, Piece, Syntax};
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_manifest::span::{join, syn_error};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

impl Reader<'_> {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Result<Node> {
        let span = join(
            self.span(&call.path),
            self.at(call.delimiter.span().close()),
        );
        let name = call
            .path
            .segments
            .last()
            .map(|last| last.ident.to_string())
            .unwrap_or_default();
        let syntax = match name.as_str() {
            "vec" => {
                let tokens = &call.tokens;
                let array: Expr = syn::parse2(quote::quote!([#tokens]))
                    .map_err(|error| syn_error(self.file, &error))?;
                Syntax::Vec(Box::new(Node {
                    span,
                    ..self.expr(&array)?
                }))
            }
            "matches" => return self.matches(span, call),
            "assert" | "assert_eq" | "assert_ne" | "panic" => self.assertion(span, &name, call)?,
            "unreachable" => Syntax::Unreachable,
            "dbg" => return self.debug(span, call),
            _ => refuse!(
                span,
                "a pipeline cannot expand `{name}!`: its macros are `vec!`, `matches!`, `dbg!`, `assert!`, `assert_eq!`, `assert_ne!`, `panic!` and `unreachable!`"
            ),
        };
        Ok(self.node(span, syntax))
    }

    fn arguments<P: Parser>(&self, call: &syn::Macro, parser: P) -> Result<P::Output> {
        call.parse_body_with(parser)
            .map_err(|error| syn_error(self.file, &error))
    }

    fn matches(&mut self, span: Span, call: &syn::Macro) -> Result<Node> {
        let (subject, pattern, guard) = self.arguments(call, |input: ParseStream| {
            let subject: Expr = input.parse()?;
            input.parse::<Token![,]>()?;
            let pattern = syn::Pat::parse_multi_with_leading_vert(input)?;
            let guard = input
                .parse::<Option<Token![if]>>()?
                .map(|_| input.parse::<Expr>())
                .transpose()?;
            input.parse::<Option<Token![,]>>()?;
            Ok((subject, pattern, guard))
        })?;
        let matched = Arm {
            pattern: self.pattern(&pattern)?,
            guard: guard.map(|guard| self.expr(&guard)).transpose()?,
            body: self.node(span, Syntax::Bool(true)),
        };
        let otherwise = self.node(span, Syntax::Bool(false));
        self.two_arms(span, &subject, matched, otherwise)
    }

    fn debug(&mut self, span: Span, call: &syn::Macro) -> Result<Node> {
        let mut values = Vec::new();
        for argument in &self.arguments(call, Punctuated::<Expr, Token![,]>::parse_terminated)? {
            let shown = Syntax::Debug(self.boxed(argument)?, text(argument));
            values.push(self.node(span, shown));
        }
        Ok(match values.len() {
            0 => refuse!(span, "give `dbg!` a value to print"),
            1 => values.remove(0),
            _ => self.node(span, Syntax::Tuple(values)),
        })
    }

    fn assertion(&mut self, span: Span, name: &str, call: &syn::Macro) -> Result<Syntax> {
        let arguments =
            Vec::from_iter(self.arguments(call, Punctuated::<Expr, Token![,]>::parse_terminated)?);

        let (condition, stated, message) = match (name, &arguments[..]) {
            ("panic", message) => (None, "explicit panic".to_owned(), message),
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
                    let path = self.path_here(vec![name.into()], Vec::new());
                    self.node(span, Syntax::Path(path))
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
