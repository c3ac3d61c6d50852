//! A kernel's launch, written as a pipeline over three dimensions.
//!
//! What is not the user's has the span of their `fn`, and names that start with `__`.

use super::{COORDINATES, Form, Kernel, Role};
use crate::Signature;
use crate::diagnostic::Result;
use crate::span::syn_error;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

impl Kernel {
    /// The pipeline has an unnamed schedule, and one named `gpu`.
    pub fn launch(&self, file: u32, function: &syn::ItemFn) -> Result<(Signature, syn::ItemFn)> {
        let span = function.sig.fn_token.span;
        let (name, module) = (&self.name, &self.module);
        let parameters = self.launch_parameters().map(|parameter| {
            let (name, ty, checks) = (&parameter.name, &parameter.ty, &parameter.checks);
            let ty = match parameter.role {
                Role::Input => buffer("In", ty, 3),
                Role::Written => buffer("InOut", ty, 3),
                _ => quote!(#ty),
            };
            quote_spanned!(span=> #(#checks)* #name: #ty)
        });
        let rank = if self.is_reduction() { 0 } else { 3 };
        let outputs = self.outputs().into_iter().map(|ty| buffer("Out", ty, rank));
        let (helpers, body) = (self.helpers(function), self.body(span));
        let launch =
            quote_spanned!(span=> fn #name(#(#parameters),*) -> (#(#outputs,)*) { #helpers #body });
        let launch = syn::parse2(launch).map_err(|error| syn_error(file, &error))?;
        let fast_math = self.fast_math.then(|| quote!(fast_math));
        let signature = Signature::parse(file, quote!(module = #module, #fast_math), &launch)?;
        Ok((signature, launch))
    }

    /// The user's function, as `__element`. A reduction's items stand beside it, for the launch to call.
    fn helpers(&self, function: &syn::ItemFn) -> TokenStream {
        let span = function.sig.fn_token.span;
        let (mut sig, mut block) = (function.sig.clone(), function.block.clone());
        sig.ident = Ident::new("__element", span);
        let is_beside = |statement: &mut syn::Stmt| {
            self.is_reduction() && matches!(statement, syn::Stmt::Item(_))
        };
        let beside = Vec::from_iter(block.stmts.extract_if(.., is_beside).map(|item| {
            let is_function = matches!(item, syn::Stmt::Item(syn::Item::Fn(_)));
            let mark = is_function.then(|| quote_spanned!(span=> #[helper]));
            quote!(#mark #item)
        }));
        quote_spanned!(span=> #(#beside)* #[helper] #sig #block)
    }

    /// A call of `__element` at `(x, y, z)`, whose accumulator or written element is `__value`.
    fn call(&self, span: Span) -> TokenStream {
        let arguments = self.parameters.iter().map(|parameter| {
            let (name, borrow) = (
                &parameter.name,
                parameter.is_borrowed.then(|| quote_spanned!(span=> &)),
            );
            match parameter.role {
                Role::Input => quote_spanned!(span=> #borrow #name(x, y, z)),
                Role::Written => quote_spanned!(span=> &mut __value),
                Role::Accumulator => quote_spanned!(span=> __value),
                Role::Coordinate(dimension) => {
                    let name = Ident::new(COORDINATES[dimension], span);
                    quote!(#name)
                }
                _ => quote!(#borrow #name),
            }
        });
        quote_spanned!(span=> __element(#(#arguments),*))
    }

    fn body(&self, span: Span) -> TokenStream {
        let call = self.call(span);
        let first = |test: fn(&Role) -> bool| {
            self.parameters
                .iter()
                .find(|parameter| test(&parameter.role))
        };
        match (
            &self.form,
            first(|role| matches!(role, Role::Written)),
            first(|role| matches!(role, Role::Input)),
        ) {
            (Form::Returns(element), ..) => {
                let schedules = schedules(span, &quote_spanned!(span=> output), element);
                quote_spanned!(span=> let output = |x: i32, y: i32, z: i32| #call; #schedules (output,))
            }
            (Form::Writes, Some(written), _) => {
                let name = &written.name;
                let schedules =
                    schedules(span, &quote_spanned!(span=> #name.update(0)), &written.ty);
                quote_spanned! {span=>
                    for (x, y, z) in #name.domain() {
                        #name[(x, y, z)] = { let mut __value = #name(x, y, z); #call; __value };
                    }
                    #schedules
                    ()
                }
            }
            (Form::Reduces { result, has_finish }, _, Some(input)) => {
                reduction(span, &input.name, &call, result, *has_finish)
            }
            _ => unreachable!("`parse` has checked that the form has its parameters"),
        }
    }
}

/// It has the element's span, where an element that no buffer can hold is refused.
fn buffer(kind: &str, element: &syn::Type, rank: usize) -> TokenStream {
    let span = element.span();
    let (kind, rank) = (
        Ident::new(kind, span),
        syn::LitInt::new(&rank.to_string(), span),
    );
    quote_spanned!(span=> halide_rt::#kind<#element, #rank>)
}

/// Rows are cut into pieces, so that one dimension has tasks too, and a task is a few pieces, so
/// that a small launch wakes no thread.
fn schedules(span: Span, loops: &TokenStream, element: &syn::Type) -> TokenStream {
    quote_spanned! {span=>
        #[schedule]
        {
            let (__narrow, __wide): (i32, i32) = (target.lanes::<#element>(), target.lanes::<f32>());
            #loops.split(x, __piece, x, 4096).tail(halide_rt::Tail::Guard)
                .fuse(__piece, y, __piece).fuse(__piece, z, __piece)
                .split(__piece, __task, __piece, 8).tail(halide_rt::Tail::Guard)
                .parallel(__task).vectorize(x, __narrow.min(2 * __wide));
        }
        #[schedule(gpu)]
        {
            #loops.split(x, __block, x, 128).tail(halide_rt::Tail::Guard).gpu_threads([x]).gpu_blocks([__block, y, z]);
        }
    }
}

/// The order depends on the region alone. Each piece of a row is folded in 32 interleaved lanes,
/// then the lanes are combined, and then the pieces. A row's last piece takes the odd elements.
fn reduction(
    span: Span,
    input: &Ident,
    call: &TokenStream,
    result: &syn::Type,
    has_finish: bool,
) -> TokenStream {
    let finished = match has_finish {
        true => quote_spanned!(span=> finish(__total())),
        false => quote_spanned!(span=> __total()),
    };
    let (names, values): (Vec<_>, Vec<_>) = match result {
        syn::Type::Tuple(parts) => (0..parts.elems.len() as u32)
            .map(|index| {
                let field = syn::Index { index, span };
                (
                    format_ident!("result_{index}", span = span),
                    quote!(#finished.#field),
                )
            })
            .unzip(),
        _ => (vec![Ident::new("result", span)], vec![finished]),
    };
    quote_spanned! {span=>
        let (__left, __width) = (#input.min(0), #input.width());
        let __vectors = __width >> 5;
        let __count = (__vectors >> 7) + 1;
        let __lanes = |__lane: i32, __piece: i32, y: i32, z: i32| {
            let mut __value = initial();
            for __step in __piece * 128..(__piece * 128 + 128).min(__vectors) {
                let x = __left + __step * 32 + __lane;
                __value = #call;
            }
            __value
        };
        let __pieces = |__piece: i32, y: i32, z: i32| {
            let mut __value = __lanes(0, __piece, y, z);
            for __lane in 1..32 {
                __value = combine(__value, __lanes(__lane, __piece, y, z));
            }
            for __odd in __vectors * 32..(__piece * 4096 + 4096).min(__width) {
                let x = __left + __odd;
                __value = #call;
            }
            __value
        };
        let __total = || {
            let mut __value = initial();
            for z in #input.range(2) {
                for y in #input.range(1) {
                    for __piece in 0..__count {
                        __value = combine(__value, __pieces(__piece, y, z));
                    }
                }
            }
            __value
        };
        #(let #names = || #values;)*
        #[schedule]
        {
            __total.compute_root();
            __pieces.compute_root().fuse(__piece, y, __piece).fuse(__piece, z, __piece)
                .split(__piece, __task, __piece, 8).tail(halide_rt::Tail::Guard).parallel(__task);
            __lanes.compute_at(__pieces, __piece).vectorize(__lane, 32);
        }
        #[schedule(gpu)]
        {
            __total.compute_root();
            __pieces.compute_root().gpu_blocks([__piece, y, z]);
            __lanes.compute_at(__pieces, __piece).gpu_threads([__lane]);
        }
        (#(#names,)*)
    }
}
