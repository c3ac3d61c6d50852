//! The user's function as ordinary Rust, which is checked and never run.
//!
//! Its body starts with an endless loop. rustc checks the types of unreachable code but not its
//! borrows, which suits a language in which a stage is read while it is updated, and after it has moved.

use crate::{Item, checks, schedule};
use halide_manifest::{ClosureHint, Findings, Surroundings, for_each_closure};
use halide_manifest::{Signature, find_attribute};
use proc_macro2::{Group, Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit::Visit;
use syn::{Expr, GenericParam, Pat, parse_quote};

/// `signature` is a pipeline's. A generic function is checked at one instance, since a bound such
/// as `T: Element` has no arithmetic and no casts.
pub fn checked(
    item: &Item,
    signature: Option<&Signature>,
    findings: Option<&Findings>,
) -> TokenStream {
    let syn::ItemFn {
        attrs,
        mut sig,
        block,
        ..
    } = rewritten(item, findings);
    let hints = findings.and_then(|findings| findings.hints.as_ref());
    let generics: Vec<_> = match signature {
        Some(signature) => signature.instances[0]
            .iter()
            .map(ToTokens::to_token_stream)
            .collect(),
        None => hints
            .iter()
            .flat_map(|hints| &hints.generics)
            // An alias cannot leave a lifetime out.
            .map(|text| item.code(&text.replace('&', "&'_ ").replace("'_", "'static"), None))
            .collect(),
    };
    let (declarations, checks) = (
        instantiate(&mut sig.generics, &generics),
        checks::beside(item, findings),
    );
    assume_pipeline(&mut sig.generics, &item.runtime);
    let mentions = take_parameter_attributes(&mut sig);
    let allowed = attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("allow"));
    let syn::Signature {
        generics,
        inputs,
        output,
        ..
    } = &sig;
    let (where_clause, statements) = (&generics.where_clause, &block.stmts);
    let mut body = Group::new(
        proc_macro2::Delimiter::Brace,
        quote!(loop {} #mentions #(#statements)*),
    );
    body.set_span(block.brace_token.span.join());
    let lints = lints();
    quote! {
        #(#allowed)*
        #[#lints]
        const _: () = {
            #checks
            #declarations
            fn __checked #generics(#inputs) #output #where_clause #body
        };
    }
}

/// What rustc and clippy would say of a body has little to do with how a pipeline runs it.
pub fn lints() -> TokenStream {
    quote!(allow(
        warnings,
        unused,
        nonstandard_style,
        arithmetic_overflow,
        unconditional_panic,
        long_running_const_eval,
        trivial_numeric_casts,
        unused_results,
        unused_qualifications,
        clippy::all,
        clippy::pedantic,
        clippy::nursery,
        clippy::restriction
    ))
}

/// Adds the bound that no caller in ordinary Rust can meet.
pub fn assume_pipeline(generics: &mut syn::Generics, runtime: &TokenStream) {
    let support = quote!(#runtime::language::expansion);
    let bound = parse_quote!(for<'pipeline> #support::Caller<'pipeline>: #support::InPipeline);
    generics.make_where_clause().predicates.push(bound);
}

/// The function with its checks, and with its stages and schedules as rustc can check them.
pub fn rewritten(item: &Item, findings: Option<&Findings>) -> syn::ItemFn {
    let mut function = checks::configured(checks::edited(item, findings), findings);
    let hints = findings.and_then(|findings| findings.hints.as_ref());
    let mut closures = hints.iter().flat_map(|hints| &hints.closures);
    for_each_closure(&mut function.block, &mut |closure, surroundings| {
        rewrite_closure(
            closure,
            closures.next().and_then(Option::as_ref),
            surroundings,
            item,
        );
    });
    schedule::rewrite(&function.sig, &mut function.block, &item.runtime);
    function
}

/// Whether a helper is sure to be checked rightly with no word from the front end.
pub fn needs_no_hints(function: &syn::ItemFn) -> bool {
    let mut undecided = 0;
    for_each_closure(&mut function.block.clone(), &mut |closure, surroundings| {
        let is_typed = matches!(closure, Expr::Closure(closure) if closure.inputs.iter().all(|input| matches!(input, Pat::Type(_))));
        undecided += usize::from(!surroundings.is_callback && !is_typed);
    });
    let returns_closure = matches!(
        function.block.stmts.last(),
        Some(syn::Stmt::Expr(Expr::Closure(_), None))
    );
    function.sig.generics.params.is_empty() && undecided <= usize::from(returns_closure)
}

fn rewrite_closure(
    expr: &mut Expr,
    hint: Option<&ClosureHint>,
    surroundings: Surroundings,
    item: &Item,
) {
    let Expr::Closure(closure) = expr else {
        return;
    };
    let is_coordinate = |input: &Pat| match input {
        Pat::Type(typed) => typed.ty.to_token_stream().to_string() == "i32",
        input => matches!(input, Pat::Ident(_) | Pat::Wild(_)),
    };
    let looks_like_stage = !surroundings.is_nested
        && !surroundings.is_callback
        && closure.inputs.iter().all(is_coordinate);
    let element = match hint {
        Some(hint) => hint.element.as_deref(),
        None => looks_like_stage.then_some("_"),
    };
    if let Some(element) = element {
        let (element, rank) = (
            item.code(element, None),
            Literal::usize_unsuffixed(closure.inputs.len()),
        );
        let (span, runtime) = (closure.inputs_begin.span, &item.runtime);
        let define = quote_spanned!(span=> #runtime::Stage::<#element, #rank>::__define(#closure));
        *expr = syn::parse2(define).unwrap_or_else(|_| expr.clone());
    } else if let Some(hint) = hint {
        annotate(closure, hint, surroundings, item);
    }
}

/// Writes the types of a closure's parameters, unless the function that takes it gives them.
pub fn annotate(
    closure: &mut syn::ExprClosure,
    hint: &ClosureHint,
    surroundings: Surroundings,
    item: &Item,
) {
    for (input, text) in closure.inputs.iter_mut().zip(&hint.parameters) {
        if !surroundings.is_callback
            && !matches!(input, Pat::Type(_))
            && let Ok(ty) = syn::parse2::<syn::Type>(item.code(text, None))
        {
            *input = Pat::Type(parse_quote!(#input: #ty));
        }
    }
}

/// Replaces each generic parameter whose value is known with an item of the same name.
fn instantiate(generics: &mut syn::Generics, arguments: &[TokenStream]) -> TokenStream {
    let (mut declarations, mut arguments) = (TokenStream::new(), arguments.iter());
    let mut next_value = || {
        arguments
            .next()
            .filter(|value| !value.to_string().split(' ').any(|word| word == "_"))
    };
    for parameter in std::mem::take(&mut generics.params) {
        if let GenericParam::Type(syn::TypeParam { ident, bounds, .. }) = &parameter
            && let Some(value) = next_value()
        {
            // The function keeps the imports of the bounds in use.
            declarations.extend(
                quote!(type #ident = #value; const _: () = { fn bounded<Any: #bounds>() {} };),
            );
        } else if let GenericParam::Const(syn::ConstParam { ident, ty, .. }) = &parameter
            && let Some(value) = next_value()
        {
            declarations.extend(quote!(const #ident: #ty = #value;));
        } else {
            generics.params.push(parameter);
        }
    }
    declarations
}

/// Returns statements that mention the attributes' names, so that their constants stay in use.
fn take_parameter_attributes(sig: &mut syn::Signature) -> TokenStream {
    let mut paths = Paths(TokenStream::new());
    for input in &mut sig.inputs {
        if let syn::FnArg::Typed(typed) = input {
            let attributes =
                ["range", "multiple_of", "default"].map(|name| find_attribute(&typed.attrs, name));
            let values = attributes
                .into_iter()
                .flatten()
                .flat_map(syn::Attribute::parse_args);
            values.for_each(|value| paths.visit_expr(&value));
            typed.attrs.clear();
        }
    }
    paths.0
}

struct Paths(TokenStream);

impl Visit<'_> for Paths {
    fn visit_expr_path(&mut self, path: &syn::ExprPath) {
        // Alone, these have no type that rustc can infer, and they are never reported as unused.
        if !path.path.is_ident("Some") && !path.path.is_ident("None") {
            self.0.extend(quote!(let _ = #path;));
        }
    }
}
