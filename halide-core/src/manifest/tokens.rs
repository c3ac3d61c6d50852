//! An item as a list of tokens, which the build script and the macro number alike.

use crate::records;
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::ToTokens;
use std::hash::{DefaultHasher, Hash, Hasher};

records! {
    /// Places in [`ItemTokens::spans`], both included.
    pub struct TokenRange {
        pub first: u32,
        pub last: u32,
    }
}

pub struct ItemTokens {
    /// The same for the same tokens, whatever their layout and comments.
    pub fingerprint: String,
    /// One for each token and each delimiter.
    pub spans: Vec<Span>,
}

impl ItemTokens {
    /// Takes the arguments of the item's attribute, its signature and its body. Its other
    /// attributes are left out, because rustc rewrites them before the macro runs.
    pub fn new(options: TokenStream, function: &syn::ItemFn) -> ItemTokens {
        let (mut hasher, mut spans) = (DefaultHasher::new(), Vec::new());
        let (signature, body) = (&function.sig, &function.block);
        for stream in [options, signature.to_token_stream(), body.to_token_stream()] {
            flatten(stream, &mut hasher, &mut spans);
        }
        let fingerprint = format!("{:016x}", hasher.finish());
        ItemTokens { fingerprint, spans }
    }
}

fn flatten(stream: TokenStream, hasher: &mut DefaultHasher, spans: &mut Vec<Span>) {
    for token in stream {
        match &token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
                flatten(group.stream(), hasher, spans);
                continue;
            }
            TokenTree::Group(group) => {
                (group.delimiter() as u8).hash(hasher);
                spans.push(group.span_open());
                flatten(group.stream(), hasher, spans);
                ")".hash(hasher);
                spans.push(group.span_close());
                continue;
            }
            TokenTree::Ident(ident) => ident.to_string().hash(hasher),
            TokenTree::Punct(punct) => punct.as_char().hash(hasher),
            // The two lexers quote a doc comment differently.
            TokenTree::Literal(literal) => match syn::Lit::new(literal.clone()) {
                syn::Lit::Str(text) => text.value().hash(hasher),
                _ => literal.to_string().hash(hasher),
            },
        }
        spans.push(token.span());
    }
}
