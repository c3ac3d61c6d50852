//! `#[helper]`, on a function or on every method of an `impl` or a `trait`.

use crate::manifest::Lookup;
use crate::{Item, body, checks, error, expand_function, expand_too_deep, guard, manifest};
use halide_manifest::{Findings, ItemTokens, find_attribute, for_each_closure};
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
    match syn::parse2(item) {
        Ok(syn::Item::Fn(own)) => expand_function(options, own, function),
        Ok(syn::Item::Impl(block)) => expand_impl(&options, block),
        Ok(syn::Item::Trait(mut block)) => {
            for own in &mut block.items {
                if let syn::TraitItem::Fn(declared @ syn::TraitItemFn { default: None, .. }) = own {
                    restrict_declaration(&options, declared);
                } else if let Some(method) = unmarked_method(own) {
                    *own =
                        syn::TraitItem::Verbatim(expand_function(options.clone(), method, member));
                }
            }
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

/// A method that has a mark of its own is left to that.
fn unmarked_method(member: &impl ToTokens) -> Option<syn::ItemFn> {
    let method = syn::parse2::<syn::ItemFn>(member.to_token_stream()).ok()?;
    find_attribute(&method.attrs, "helper")
        .is_none()
        .then_some(method)
}

/// The path of `halide-rt`, if the build script has found that a method is for pipelines alone, and
/// `restricts` holds.
fn restriction(
    options: &TokenStream,
    method: &syn::ItemFn,
    restricts: fn(&Findings) -> bool,
) -> Option<TokenStream> {
    let tokens = ItemTokens::new(options.clone(), method);
    let Lookup { runtime, found } = manifest::look_up(&method.sig.ident, &tokens);
    let applies =
        |(_, findings): &(_, Findings)| !is_ordinary(method, Some(findings)) && restricts(findings);
    found.ok()?.iter().any(applies).then_some(runtime)
}

/// A method may ask for no more than its trait does. So if it is for pipelines alone, its whole `impl` is.
fn expand_impl(options: &TokenStream, mut block: syn::ItemImpl) -> TokenStream {
    let mut assumed = None;
    for own in &mut block.items {
        if let Some(method) = unmarked_method(own) {
            if block.trait_.is_some() && assumed.is_none() {
                assumed = restriction(options, &method, |findings| findings.has_fixed_bounds);
            }
            *own = syn::ImplItem::Verbatim(expand_function(options.clone(), method, member));
        }
    }
    if let Some(runtime) = assumed {
        body::assume_pipeline(&mut block.generics, &runtime);
    }
    block.into_token_stream()
}

/// A trait's method that takes or returns stages is for pipelines alone, in every `impl`.
fn restrict_declaration(options: &TokenStream, declared: &mut syn::TraitItemFn) {
    let syn::TraitItemFn { attrs, sig, .. } = &*declared;
    // The build script reads a missing body in this way.
    let method = syn::parse2(quote!(#(#attrs)* #sig { _ })).ok();
    let is_known = |findings: &Findings| findings.is_ordinary.is_some();
    if let Some(runtime) = method.and_then(|method| restriction(options, &method, is_known)) {
        body::assume_pipeline(&mut declared.sig.generics, &runtime);
    }
}

fn function(item: &Item, findings: Result<&Findings, Option<&str>>) -> Vec<TokenStream> {
    let is_member = findings.map_or(item.function.sig.receiver().is_some(), |findings| {
        findings.is_member
    });
    if is_member {
        let mut items = member(item, findings);
        if findings.is_ok_and(|it| it.has_fixed_bounds && !is_ordinary(&item.function, Some(it))) {
            let text = "this method is for pipelines alone, and so is the rest of its `impl`: move `#[helper]` to that";
            let name = item.function.sig.ident.span();
            items.push(error(name, name, text));
        }
        return items;
    }
    let (mut items, findings) = (Vec::from_iter(refuse_options(item)), findings.ok());
    // An editor's text may be newer than the build script's last run, so it gets no error for a call.
    let is_in_editor = manifest::is_in_editor();
    if is_ordinary(&item.function, findings) && !is_in_editor {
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
        body::assume_pipeline(&mut sig.generics, runtime);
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
    if is_ordinary(&item.function, findings) {
        items.push(ordinary(item, findings));
        return items;
    }
    let (mut function, runtime) = (body::rewritten(item, findings), &item.runtime);
    if !findings.is_some_and(|findings| findings.has_fixed_bounds) {
        body::assume_pipeline(&mut function.sig.generics, runtime);
    }
    function.block.stmts.insert(0, syn::parse_quote!(loop {};));
    items.push(with_checks(function, checks::beside(item, findings)));
    items
}

fn refuse_options(item: &Item) -> Option<TokenStream> {
    let text = "`#[helper]` takes no options: remove them";
    (!item.options.is_empty())
        .then(|| syn::Error::new_spanned(&item.options, text).into_compile_error())
}

fn is_ordinary(function: &syn::ItemFn, findings: Option<&Findings>) -> bool {
    findings
        .and_then(|findings| findings.is_ordinary)
        .unwrap_or_else(|| {
            let text = function.sig.to_token_stream().to_string();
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
