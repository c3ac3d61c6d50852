//! The C function through which compiled code reaches a stage that is written in Rust.

use crate::{Item, error};
use halide_manifest::{Findings, extern_stage_symbol};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use std::env;
use syn::spanned::Spanned;

/// The user's function as it is, and an exported `extern "C"` function that makes views of its raw
/// arguments and calls it.
pub fn expand(item: &Item, _: Result<&Findings, Option<&str>>) -> Vec<TokenStream> {
    let Item {
        options,
        function,
        runtime,
        ..
    } = item;
    let sig = &function.sig;
    let name = &sig.ident;
    let types = sig.inputs.iter().map(|input| match input {
        syn::FnArg::Typed(typed) => Some(&typed.ty),
        syn::FnArg::Receiver(_) => None,
    });
    let is_plain = options.is_empty()
        && sig.generics.params.is_empty()
        && matches!(sig.safety, syn::Safety::Default)
        && sig.asyncness.is_none();
    let types = types.collect::<Option<Vec<_>>>().unwrap_or_default();
    let Some((output, inputs)) = types.split_last().filter(|_| is_plain) else {
        let text = "`#[extern_stage]` takes no options, and goes on a safe, free function with no generics \
                    whose last parameter is the `ViewMut` that it fills";
        return vec![quote!(#function), error(name.span(), name.span(), text)];
    };

    let package =
        ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default());
    let symbol = extern_stage_symbol(&package.join("_"), function);
    let outside = quote!(#runtime::language::outside);
    // Where a parameter asks for a longer lifetime, rustc's error is at its type.
    let variable = |place: usize| {
        let span = Span::mixed_site().located_at(types[place].span());
        format_ident!("lent_for_the_call_{place}", span = span)
    };
    let names = Vec::from_iter((0..inputs.len()).map(variable));
    let last = variable(inputs.len());
    let borrow = |name: &Ident| quote_spanned!(name.span()=> &#name);
    let (borrowed, last_borrowed) = (names.iter().map(borrow), borrow(&last));
    // The call is sound because the front end checks the arguments against this signature, and each
    // view borrows a parameter of the wrapper, so that none can outlive it.
    let wrapper = quote! {
        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            #[unsafe(export_name = #symbol)]
            unsafe extern "C" fn __extern_stage(
                #(#names: <#inputs as #outside::Input>::Raw,)*
                #last: *const #outside::HalideBuffer,
            ) -> i32 {
                #outside::run(::core::stringify!(#name), || {
                    #(let #names = unsafe { <#inputs as #outside::Input>::receive(#borrowed) }?;)*
                    let #last = unsafe { <#output as #outside::Output>::receive(#last_borrowed) }?;
                    #outside::Outcome::into_result(#name(#(#names,)* #last))
                })
            }
        };
    };
    vec![quote!(#function), wrapper]
}
