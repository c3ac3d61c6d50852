//! What stands around every expansion, whatever its attribute.

use halide_manifest::{DIGEST_VARIABLE, MACRO_STACK_BYTES, check_nesting};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

/// Everything that the macros read from outside their item. The digest stands for the manifest's files.
const VARIABLES: [&str; 5] = [
    DIGEST_VARIABLE,
    "CARGO_PKG_NAME",
    "CARGO_PKG_VERSION",
    "CARGO_CRATE_NAME",
    "CARGO_BIN_NAME",
];

/// An item that makes rustc list what the macros read among the crate's inputs. A compiler cache
/// such as sccache knows of no others, and would otherwise give back a library with old machine code.
pub fn tracked_inputs() -> TokenStream {
    let names = VARIABLES.iter();
    quote!(const _: () = { #(let _ = ::core::option_env!(#names);)* };)
}

/// An item that would overflow rustc's stack if it were parsed.
pub struct TooDeep {
    pub error: TokenStream,
    /// The function with an empty body, if the rest of it can be parsed. Expanding that keeps its
    /// callers free of errors.
    pub without_body: Option<TokenStream>,
}

pub fn check_depth(options: &TokenStream, item: &TokenStream) -> Result<(), TooDeep> {
    let check = |item: &TokenStream| check_nesting(quote!(#options; #item), MACRO_STACK_BYTES);
    check(item).map_err(|error| {
        let mut tokens = Vec::from_iter(item.clone());
        if let Some(TokenTree::Group(body)) = tokens.last_mut() {
            *body = Group::new(Delimiter::Brace, quote!(loop {}));
        }
        TooDeep {
            error: error.into_compile_error(),
            without_body: Some(TokenStream::from_iter(tokens)).filter(|rest| check(rest).is_ok()),
        }
    })
}
