//! The user's function as ordinary Rust, which is checked and never run.
//!
//! Its body starts with an endless loop. rustc checks the types of unreachable code but not its
//! borrows, which suits a language whose closures capture nothing and whose `Vec`s never move.

use crate::{Item, schedule, tokens_of};
use halide_manifest::{ClosureHint, ConstantCheck, Findings, Surroundings, for_each_closure};
use halide_manifest::{Signature, find_attribute};
use proc_macro2::{Group, Literal, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit::Visit;
use syn::{Expr, GenericParam, Pat, parse_quote};

/// The names in a hint that need not be in the user's scope.
const RUNTIME_TYPES: [&str; 8] = [
    "AnyStage", "In", "InOut", "Loop", "Out", "Stage", "bf16", "f16",
];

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
        mut block,
        ..
    } = item.function.clone();
    let hints = findings.and_then(|findings| findings.hints.as_ref());
    let mut closures = hints.iter().flat_map(|hints| &hints.closures);
    for_each_closure(&mut block, &mut |closure, surroundings| {
        let hint = closures.next().and_then(Option::as_ref);
        rewrite_closure(closure, hint, surroundings, &item.runtime);
    });
    schedule::rewrite(&sig, &mut block, &item.runtime);

    let generics: Vec<_> = match signature {
        Some(signature) => signature.instances[0]
            .iter()
            .map(ToTokens::to_token_stream)
            .collect(),
        None => hints
            .iter()
            .flat_map(|hints| &hints.generics)
            .map(|text| qualified(text, &item.runtime))
            .collect(),
    };
    let mut declarations = instantiate(&mut sig.generics, &generics);
    let constants = findings.iter().flat_map(|findings| &findings.constants);
    declarations.extend(constants.map(|check| assertion(check, item)));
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
    quote! {
        #(#allowed)*
        #[allow(
            warnings, unused, nonstandard_style, arithmetic_overflow, unconditional_panic,
            long_running_const_eval, trivial_numeric_casts, unused_results, unused_qualifications,
            clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction
        )]
        const _: () = {
            #declarations
            fn __checked #generics(#inputs) #output #where_clause #body
        };
    }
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
    runtime: &TokenStream,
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
            qualified(element, runtime),
            Literal::usize_unsuffixed(closure.inputs.len()),
        );
        let span = closure.inputs_begin.span;
        let define = quote_spanned!(span=> #runtime::Stage::<#element, #rank>::__define(#closure));
        *expr = syn::parse2(define).unwrap_or_else(|_| expr.clone());
    } else if let Some(hint) = hint.filter(|_| !surroundings.is_callback) {
        for (input, text) in closure.inputs.iter_mut().zip(&hint.parameters) {
            if !matches!(input, Pat::Type(_))
                && let Ok(ty) = syn::parse2::<syn::Type>(qualified(text, runtime))
            {
                *input = Pat::Type(parse_quote!(#input: #ty));
            }
        }
    }
}

/// Text from a hint, with full paths for the runtime's types.
fn qualified(text: &str, runtime: &TokenStream) -> TokenStream {
    fn qualify(tokens: TokenStream, runtime: &TokenStream) -> TokenStream {
        let pieces = tokens.into_iter().map(|token| match token {
            TokenTree::Ident(name) if RUNTIME_TYPES.iter().any(|known| name == known) => {
                quote!(#runtime::#name)
            }
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), qualify(group.stream(), runtime)).into_token_stream()
            }
            token => token.into(),
        });
        pieces.collect()
    }
    qualify(tokens_of(text), runtime)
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
        self.0.extend(quote!(let _ = #path;));
    }
}

/// The script finds constants by its own reading of the crate, and rustc has the last word.
fn assertion(check: &ConstantCheck, item: &Item) -> TokenStream {
    let (runtime, (span, _)) = (&item.runtime, item.spans(check.tokens.as_ref()));
    let actual = tokens_of(&format!("{}{}", check.path, check.accessor));
    // Whether it is an array, a slice or a reference to one, `split_at` gives a slice.
    let actual = if check.is_array {
        quote!(#actual.split_at(0).1)
    } else {
        quote!(&[#actual])
    };
    let expected = qualified(&check.values.join(","), runtime);
    let is_same =
        quote!(unsafe { #runtime::language::expansion::same_bytes(#actual, &[#expected]) });
    let text = format!(
        "the build script found another value for `{}` than rustc does. It expands no macro, and knows of a custom \
         `cfg` only through `Build::cfg`",
        check.path
    );
    let require = quote!(#runtime::language::expansion::require);
    // Only the brackets have the user's span. An editor would take any other token for a second meaning.
    let call = quote_spanned!(span=> (#require)(#is_same, #text));
    quote!(const _: () = #call;)
}
