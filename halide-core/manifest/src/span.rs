//! From the parser's spans to ones that can be stored.

use crate::diagnostic::{Diagnostic, Position, Span};

/// From the first of some tokens to the last.
pub fn span_of(file: u32, tokens: &dyn quote::ToTokens) -> Span {
    let mut tokens = tokens.to_token_stream().into_iter();
    let Some(first) = tokens.next() else {
        return Span {
            file,
            ..Span::default()
        };
    };
    let last = tokens.last().map_or(first.span(), |last| last.span());
    join(convert(file, first.span()), convert(file, last))
}

pub fn convert(file: u32, span: proc_macro2::Span) -> Span {
    let position = |place: proc_macro2::LineColumn| Position {
        line: place.line as u32,
        column: place.column as u32,
    };
    Span {
        file,
        start: position(span.start()),
        end: position(span.end()),
    }
}

pub fn join(first: Span, last: Span) -> Span {
    Span {
        end: last.end,
        ..first
    }
}

pub fn syn_error(file: u32, error: &syn::Error) -> Diagnostic {
    Diagnostic::new(convert(file, error.span()), error.to_string())
}
