//! An item as a list of tokens, which the build script and the macro number alike.

use super::checksum;
use crate::records;
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::quote;

records! {
    /// Places in [`ItemTokens::spans`], both included.
    pub struct TokenRange {
        pub first: u32,
        pub last: u32,
    }
}

pub struct ItemTokens {
    /// The same for the same tokens, whatever their layout and comments. Prebuilt archives hold
    /// hashes of it, so it must be the same in every release.
    pub fingerprint: String,
    /// One for each token and each delimiter.
    pub spans: Vec<Span>,
}

impl ItemTokens {
    /// Takes the arguments of the item's attribute, its signature and its body. Its other
    /// attributes are left out, because rustc rewrites them before the macro runs.
    pub fn new(options: TokenStream, function: &syn::ItemFn) -> ItemTokens {
        let (signature, body) = (&function.sig, &function.block);
        ItemTokens::of(quote!(#options #signature #body))
    }

    pub fn of(stream: TokenStream) -> ItemTokens {
        let (mut text, mut spans) = (String::new(), Vec::new());
        flatten(stream, &mut text, &mut spans);
        let fingerprint = format!("{:016x}", checksum(text.as_bytes()));
        ItemTokens { fingerprint, spans }
    }
}

fn flatten(stream: TokenStream, text: &mut String, spans: &mut Vec<Span>) {
    for token in stream {
        match &token {
            TokenTree::Group(group) => {
                let [open, close] = match group.delimiter() {
                    Delimiter::Parenthesis => ['(', ')'],
                    Delimiter::Bracket => ['[', ']'],
                    Delimiter::Brace => ['{', '}'],
                    Delimiter::None => {
                        flatten(group.stream(), text, spans);
                        continue;
                    }
                };
                text.push(open);
                spans.push(group.span_open());
                flatten(group.stream(), text, spans);
                text.push(close);
                spans.push(group.span_close());
                continue;
            }
            TokenTree::Ident(ident) => text.push_str(&ident.to_string()),
            TokenTree::Punct(punct) => text.push(punct.as_char()),
            // The two lexers quote a doc comment differently.
            TokenTree::Literal(literal) => match syn::Lit::new(literal.clone()) {
                syn::Lit::Str(string) => {
                    let value = string.value();
                    text.push_str(&format!("\"{} {value}", value.len()));
                }
                _ => text.push_str(&literal.to_string()),
            },
        }
        text.push(' ');
        spans.push(token.span());
    }
}
