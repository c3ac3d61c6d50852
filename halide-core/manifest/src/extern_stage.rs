//! The name by which compiled code calls an `#[extern_stage]`.

use crate::{ItemTokens, checksum};
use proc_macro2::TokenStream;
use syn::ext::IdentExt;

/// The symbol of the C function that `#[extern_stage]` defines around a function of Rust. `package`
/// is the package's name and version, joined by `_`.
pub fn extern_stage_symbol(package: &str, function: &syn::ItemFn) -> String {
    let tokens = ItemTokens::new(TokenStream::new(), function).fingerprint;
    let name = function
        .sig
        .ident
        .unraw()
        .to_string()
        .replace(|letter: char| !letter.is_ascii(), "_");
    format!(
        "halide_stage_{name}_{:016x}",
        checksum((tokens + package).as_bytes())
    )
}
