//! A pipeline, a kernel or a helper in the source, and how places in it are named to its macro.

use halide_core::diagnostic::{Position, Result, Span};
use halide_core::manifest::kernel::Kernel;
use halide_core::manifest::{ItemTokens, TokenRange, for_each_closure};
use halide_core::syntax::cfg::Condition;
use halide_core::syntax::{
    ItemId, Marked, Signature, attribute_arguments, compiled_attribute, find_attribute, span_of,
};
use quote::ToTokens;
use syn::ext::IdentExt;

pub struct Function {
    pub id: ItemId,
    pub name: String,
    pub name_span: Span,
    pub fingerprint: String,
    /// `None` for a helper. A pipeline's macro finds the same error by itself.
    pub signature: Option<Result<Signature>>,
    /// The first bar of each closure, in the manifest's order.
    pub closures: Vec<Span>,
    /// The `cfg`s inside it.
    pub answers: Vec<Condition>,
    pub is_member: bool,
    /// The place among its tokens of the first one inside the body.
    pub first_statement: u32,
    /// The start and end of each token.
    tokens: Vec<(Position, Position)>,
}

impl Function {
    pub fn new(file: u32, marked: &Marked) -> Function {
        let function = &marked.configured;
        let attribute = compiled_attribute(&function.attrs);
        let options = attribute.map(attribute_arguments).unwrap_or_default();
        let ItemTokens { fingerprint, spans } = ItemTokens::new(options.clone(), &marked.written);
        let body = ItemTokens::of(marked.written.block.to_token_stream());
        let mut closures = Vec::new();
        for_each_closure(&mut function.block.clone(), &mut |closure, _| {
            if let syn::Expr::Closure(closure) = closure {
                closures.push(span_of(file, &closure.inputs_begin));
            }
        });
        let position = |place: proc_macro2::LineColumn| Position {
            line: place.line as u32,
            column: place.column as u32,
        };
        Function {
            id: marked.function,
            name: function.sig.ident.unraw().to_string(),
            name_span: span_of(file, &function.sig.ident),
            fingerprint,
            signature: attribute.map(|_| match find_attribute(&function.attrs, "kernel") {
                Some(_) => Ok(Kernel::parse(file, options, function)?
                    .launch(file, function)?
                    .0),
                None => Signature::parse(file, options, function),
            }),
            closures,
            answers: marked.answers.clone(),
            is_member: marked.is_member,
            first_statement: (spans.len() - body.spans.len() + 1) as u32,
            tokens: spans
                .iter()
                .map(|span| (position(span.start()), position(span.end())))
                .collect(),
        }
    }

    /// The tokens that a span covers, if it starts inside this function.
    pub fn tokens_of(&self, span: Span) -> Option<TokenRange> {
        if span.file != self.name_span.file {
            return None;
        }
        let first = self.tokens.partition_point(|(_, end)| *end <= span.start);
        self.tokens
            .get(first)
            .filter(|(start, _)| *start <= span.start)?;
        let past = self.tokens.partition_point(|(start, _)| *start < span.end);
        let (first, last) = (first as u32, past.saturating_sub(1).max(first) as u32);
        Some(TokenRange { first, last })
    }

    pub fn token_count(&self) -> usize {
        self.tokens.len()
    }
}
