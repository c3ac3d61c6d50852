//! `#[helper]`, on a function or on every method of an `impl` or a `trait`.

use crate::{Item, body, checks, error, expand_function, expand_too_deep, guard, manifest};
use halide_manifest::{Findings, find_attribute, for_each_closure};
use proc_macro2::{Delimiter, Group, Span, TokenStream};
use quote::{ToTokens, quote};

/// The names that give away a helper which rustc could not compile, where the front end has not read it.
const OF_PIPELINES: [&str; 8] = [
    "AnyStage", "Element", "In", "InOut", "Loop", "Out", "Stage", "target",
];

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    if let Err(too_deep) = guard::check_depth(&options, &item) {
        return expand_too_deep(options, too_deep, function);
    }
    let method = |tokens: TokenStream| match syn::parse2::<syn::ItemFn>(tokens.clone()) {
        Ok(own) if find_attribute(&own.attrs, "helper").is_none() => {
            expand_function(options.clone(), own, member)
        }
        _ => tokens,
    };
    match syn::parse2(item) {
        Ok(syn::Item::Fn(own)) => expand_function(options, own, function),
        Ok(syn::Item::Impl(mut block)) => {
            block
                .items
                .iter_mut()
                .for_each(|own| *own = syn::ImplItem::Verbatim(method(own.to_token_stream())));
            block.into_token_stream()
        }
        Ok(syn::Item::Trait(mut block)) => {
            block
                .items
                .iter_mut()
                .for_each(|own| *own = syn::TraitItem::Verbatim(method(own.to_token_stream())));
            block.into_token_stream()
        }
        Ok(other) => {
            let text = "`#[helper]` goes on a function, an `impl` or a `trait`";
            let error = error(Span::call_site(), Span::call_site(), text);
            quote!(#error #other)
        }
        Err(error) => error.into_compile_error(),
    }
}

fn function(item: &Item, findings: Result<&Findings, Option<&str>>) -> Vec<TokenStream> {
    let is_member = findings.map_or(item.function.sig.receiver().is_some(), |findings| {
        findings.is_member
    });
    if is_member {
        return member(item, findings);
    }
    let (mut items, findings) = (Vec::from_iter(refuse_options(item)), findings.ok());
    // An editor's text may be newer than the build script's last run, so it gets no error for a call.
    let is_in_editor = manifest::is_in_editor();
    if is_ordinary(item, findings) && !is_in_editor {
        items.push(ordinary(item, findings));
        return items;
    }
    let (
        syn::ItemFn {
            attrs,
            vis,
            mut sig,
            ..
        },
        runtime,
    ) = (
        checks::configured(item.function.clone(), findings),
        &item.runtime,
    );
    if !is_in_editor {
        body::assume_pipeline(&mut sig, runtime);
    }
    let tracked = guard::tracked_inputs();
    items.push(quote! {
        #[allow(unused_variables, unused_mut, clippy::needless_pass_by_value, clippy::ptr_arg, clippy::empty_loop)]
        #(#attrs)*
        #vis #sig {
            #tracked
            loop {}
        }
    });
    // A guess must not refuse a valid helper that no pipeline happens to call.
    let is_understood = findings.is_some_and(|findings| findings.hints.is_some());
    if is_understood || is_in_editor || body::needs_no_hints(&item.function) {
        items.push(body::checked(item, None, findings));
    } else {
        let (lints, checks) = (body::lints(), checks::beside(item, findings));
        items.push(quote!(#[#lints] const _: () = { #checks };));
    }
    items
}

/// A method can have no item beside it, so one that rustc does not compile is checked in its own place.
fn member(item: &Item, findings: Result<&Findings, Option<&str>>) -> Vec<TokenStream> {
    let (mut items, findings) = (Vec::from_iter(refuse_options(item)), findings.ok());
    if is_ordinary(item, findings) {
        items.push(ordinary(item, findings));
        return items;
    }
    let (mut function, runtime) = (body::rewritten(item, findings), &item.runtime);
    body::assume_pipeline(&mut function.sig, runtime);
    function.block.stmts.insert(0, syn::parse_quote!(loop {};));
    items.push(with_checks(function, checks::beside(item, findings)));
    items
}

fn refuse_options(item: &Item) -> Option<TokenStream> {
    let text = "`#[helper]` takes no options: remove them";
    (!item.options.is_empty())
        .then(|| syn::Error::new_spanned(&item.options, text).into_compile_error())
}

fn is_ordinary(item: &Item, findings: Option<&Findings>) -> bool {
    findings
        .and_then(|findings| findings.is_ordinary)
        .unwrap_or_else(|| {
            let text = item.function.sig.to_token_stream().to_string();
            let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            !words.any(|word| OF_PIPELINES.contains(&word))
        })
}

/// The user's own function. rustc applies its `cfg`s, unless closures must be found to be given types.
fn ordinary(item: &Item, findings: Option<&Findings>) -> TokenStream {
    let mut function = checks::edited(item, findings);
    let hints = findings
        .filter(|findings| findings.is_ordinary.is_some())
        .and_then(|findings| findings.hints.as_ref());
    if let Some(hints) = hints.filter(|hints| hints.closures.iter().any(Option::is_some)) {
        let mut closures = hints.closures.iter();
        function = checks::configured(function, findings);
        for_each_closure(&mut function.block, &mut |closure, surroundings| {
            if let (Some(Some(hint)), syn::Expr::Closure(closure)) = (closures.next(), closure) {
                body::annotate(closure, hint, surroundings, item);
            }
        });
    }
    with_checks(function, checks::beside(item, findings))
}

/// The checks stand outside the user's block, whose items they must not see.
fn with_checks(function: syn::ItemFn, checks: TokenStream) -> TokenStream {
    let syn::ItemFn {
        mut attrs,
        vis,
        sig,
        block,
        ..
    } = function;
    attrs
        .iter_mut()
        .for_each(|attribute| attribute.style = syn::AttrStyle::Outer);
    let (lints, tracked) = (body::lints(), guard::tracked_inputs());
    let mut body = Group::new(
        Delimiter::Brace,
        quote!(#[#lints] { #tracked #checks #block }),
    );
    body.set_span(Span::call_site().located_at(block.brace_token.span.join()));
    quote! {
        #[allow(unused_variables, unused_mut, clippy::needless_pass_by_value, clippy::ptr_arg)]
        #(#attrs)*
        #vis #sig #body
    }
}
