//! Puts a schedule's block into the user's file, and leaves every other byte as it is.

use halide_core::diagnostic::{Position, Span};
use proc_macro2::LineColumn;
use std::ops::Range;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

/// The file's text with a schedule's block in it. If `span` is a `#[schedule]` attribute, that
/// block is replaced. If it is in a function's signature, the block is added before the function's
/// result.
///
/// `None` if the text does not parse, or has no such place.
pub fn with_block(text: &str, span: Span, block: &[String]) -> Option<String> {
    // The parser counts columns in characters, and starts after a byte-order mark.
    let mark = text.len() - text.trim_start_matches('\u{feff}').len();
    let mut finder = Finder {
        wanted: span.start,
        found: None,
    };
    finder.visit_file(&syn::parse_file(text).ok()?);
    let offset = |at: LineColumn| {
        let start = mark
            + text[mark..]
                .split_inclusive('\n')
                .take(at.line - 1)
                .map(str::len)
                .sum::<usize>();
        start
            + text[start..]
                .chars()
                .take(at.column)
                .map(char::len_utf8)
                .sum::<usize>()
    };
    let Range { start, end } = finder.found?;
    let (before, after) = (&text[..offset(start)], &text[offset(end)..]);
    let line = before.rsplit('\n').next()?;
    let indent = &line[..line.len() - line.trim_start().len()];
    let newline = format!(
        "{}{indent}",
        if text.contains("\r\n") { "\r\n" } else { "\n" }
    );
    let rest = if start == end { &newline[..] } else { "" };
    Some(format!("{before}{}{rest}{after}", block.join(&newline)))
}

struct Finder {
    wanted: Position,
    found: Option<Range<LineColumn>>,
}

impl Finder {
    fn is_at(&self, tokens: &impl Spanned) -> bool {
        let wanted = LineColumn {
            line: self.wanted.line as usize,
            column: self.wanted.column as usize,
        };
        (tokens.span().start()..tokens.span().end()).contains(&wanted)
    }
}

impl<'a> Visit<'a> for Finder {
    fn visit_expr_block(&mut self, block: &'a syn::ExprBlock) {
        if let Some(attribute) = block.attrs.iter().find(|attribute| self.is_at(attribute)) {
            self.found = Some(attribute.span().start()..block.block.span().end());
        }
        visit::visit_expr_block(self, block);
    }

    fn visit_item_fn(&mut self, function: &'a syn::ItemFn) {
        if self.is_at(&function.sig) {
            let at = match (function.block.stmts.last(), &function.sig.output) {
                (Some(result), syn::ReturnType::Type(..)) => result.span().start(),
                _ => function.block.brace_token.span.close().start(),
            };
            self.found = Some(at..at);
        }
        visit::visit_item_fn(self, function);
    }
}
