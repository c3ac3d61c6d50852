//! Puts the build script's checks into a function, so that rustc confirms how it was read.

use crate::{Item, tokens_of};
use halide_manifest::configure::Configurer;
use halide_manifest::{Check, Edit, Findings, ItemTokens, RUNTIME_IN_CHECKS, TOKENS_IN_CHECKS};
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::VisitMut;

impl Item {
    /// Rust from the manifest, whose errors are reported at `span`.
    pub fn code(&self, text: &str, span: Option<Span>) -> TokenStream {
        self.filled(tokens_of(text), span.unwrap_or_else(Span::call_site), &[])
    }

    fn filled(&self, template: TokenStream, span: Span, own: &[TokenTree]) -> TokenStream {
        let pieces = template.into_iter().map(|mut token| {
            match &token {
                TokenTree::Ident(name) if name == RUNTIME_IN_CHECKS => {
                    return self.filled(self.runtime.clone(), span, own);
                }
                TokenTree::Ident(name) if name == TOKENS_IN_CHECKS => {
                    return own.iter().cloned().collect();
                }
                TokenTree::Group(group) => {
                    token =
                        Group::new(group.delimiter(), self.filled(group.stream(), span, own)).into()
                }
                _ => {}
            }
            token.set_span(span);
            token.into()
        });
        pieces.collect()
    }

    /// `own` are the user's tokens, for a check that takes their place.
    fn check(&self, check: &Check, own: &[TokenTree]) -> TokenStream {
        let (first, _) = self.spans(check.tokens.as_ref());
        self.filled(
            tokens_of(&check.code),
            Span::call_site().located_at(first),
            own,
        )
    }
}

/// The checks that see the names around the function.
pub fn beside(item: &Item, findings: Option<&Findings>) -> TokenStream {
    let checks = findings.iter().flat_map(|findings| &findings.checks);
    checks.map(|check| item.check(check, &[])).collect()
}

/// The function with the checks that stand in its body.
pub fn edited(item: &Item, findings: Option<&Findings>) -> syn::ItemFn {
    let mut function = item.function.clone();
    if let Some(edits) = findings
        .map(|findings| &findings.edits)
        .filter(|edits| !edits.is_empty())
    {
        let body = function.block.to_token_stream();
        let next = (item.tokens.spans.len() - ItemTokens::of(body.clone()).spans.len()) as u32;
        match syn::parse2(Editor { item, edits, next }.edit(body)) {
            Ok(block) => function.block = block,
            Err(error) => {
                function.block.stmts = vec![syn::Stmt::Item(syn::Item::Verbatim(
                    error.into_compile_error(),
                ))]
            }
        }
    }
    function
}

/// The function with the `cfg`s inside it applied as the build script applied them.
pub fn configured(mut function: syn::ItemFn, findings: Option<&Findings>) -> syn::ItemFn {
    if let Some(answers) = findings
        .map(|findings| &findings.answers)
        .filter(|answers| !answers.is_empty())
    {
        let mut holds = |predicate| {
            let fingerprint = ItemTokens::of(predicate).fingerprint;
            answers
                .iter()
                .any(|answer| answer.holds && answer.fingerprint == fingerprint)
        };
        Configurer(&mut holds).visit_item_fn_mut(&mut function);
    }
    function
}

struct Editor<'a> {
    item: &'a Item,
    edits: &'a [Edit],
    /// The place of the next token in [`ItemTokens::spans`].
    next: u32,
}

impl Editor<'_> {
    fn edit(&mut self, stream: TokenStream) -> TokenStream {
        // With the place of the first token that each came from.
        let mut edited = Vec::<(u32, TokenTree)>::new();
        for mut token in stream {
            let first = self.next;
            let is_visible =
                !matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::None);
            for edit in self
                .edits
                .iter()
                .filter(|edit| is_visible && edit.before == Some(first))
            {
                edited.extend(
                    self.item
                        .check(&edit.check, &[])
                        .into_iter()
                        .map(|token| (0, token)),
                );
            }
            self.next += u32::from(is_visible);
            if let TokenTree::Group(group) = &token {
                let mut inner = Group::new(group.delimiter(), self.edit(group.stream()));
                inner.set_span(group.span());
                (token, self.next) = (inner.into(), self.next + u32::from(is_visible));
            }
            edited.push((first, token));
            for Edit { check, .. } in self
                .edits
                .iter()
                .filter(|edit| is_visible && edit.before.is_none())
            {
                if let Some(range) = check
                    .tokens
                    .as_ref()
                    .filter(|range| range.last + 1 == self.next)
                    && let Some(start) = edited.iter().position(|(place, _)| *place == range.first)
                {
                    let own = Vec::from_iter(edited.drain(start..).map(|(_, token)| token));
                    edited.extend(
                        self.item
                            .check(check, &own)
                            .into_iter()
                            .map(|token| (range.first, token)),
                    );
                }
            }
        }
        edited.into_iter().map(|(_, token)| token).collect()
    }
}
