//! The macros of `halide-rt`. Use them through its prelude.
//!
//! The build script has compiled each pipeline by the time that its macro runs. The macro finds
//! the result in the script's manifest, and writes the safe functions that call it, or its errors.
#![warn(missing_docs)]

mod body;
mod checks;
mod element;
mod extern_stage;
mod guard;
mod helper;
mod kernel;
mod manifest;
mod metadata;
mod parts;
mod python;
mod results;
mod schedule;
mod wrappers;

use halide_manifest::Signature;
use halide_manifest::diagnostic::Diagnostic;
use halide_manifest::{Findings, ItemTokens, Message, TokenRange};
use manifest::Lookup;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

/// Compiles an algorithm and its schedules to native code, and defines the functions that run it.
///
/// ```text
/// #[pipeline]
/// pub fn brighten(input: In<u8, 2>, amount: u8) -> Out<u8, 2> {
///     let brighter = |x, y| input(x, y).saturating_add(amount);
///     #[schedule]
///     {
///         brighter.vectorize(x, target.lanes::<u8>()).parallel(y);
///     }
///     brighter
/// }
///
/// brighten(&input, 10, &mut output)?;
/// ```
///
/// The function keeps its name, visibility and documentation. It takes a reference for each `In`,
/// a `&mut` for each `InOut`, and one more `&mut` for each `Out`. A module of the same name holds:
///
/// - a function for each `#[schedule(name)]` block;
/// - `required`, which takes a `Region` for each buffer and returns the one needed of each input;
/// - `METADATA`, which describes the arguments, and `INSTANCES`, which does so for each instance.
///
/// | Option | Meaning |
/// |---|---|
/// | `fast_math` | Float operations may be fused and reordered, and NaN and infinity are unspecified. |
/// | `module = name` | Names the module. |
/// | `instances(T = [u8, u16], R = [1, 2])` | The generic arguments to compile, in every combination. |
///
/// The package's build script must call `halide_build_support::compile()`.
#[proc_macro_attribute]
pub fn pipeline(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(options.into(), item.into(), "pipeline", expand_pipeline).into()
}

/// Marks a function that pipelines and other helpers can call. It is expanded at each call.
///
/// A helper takes and returns values, inputs, stages, and tuples and `Vec`s of them, and may be
/// generic. One that takes `AnyStage` and `Loop` arguments is a piece of a schedule. On an `impl` or a
/// `trait`, it marks every method.
///
/// A helper of values and functions is an ordinary Rust function too. To call any other from ordinary
/// Rust is a compile error.
#[proc_macro_attribute]
pub fn helper(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    helper::expand(options.into(), item.into()).into()
}

/// Marks an ordinary function that computes a whole box of a stage, for `extern_stage` to call.
///
/// ```text
/// #[extern_stage]
/// fn sort_rows(rows: View<u8, 2>, mut sorted: ViewMut<u8, 2>) -> Result<(), MyError> { … }
/// ```
///
/// It takes scalars and `View`s of scalars, and last the `ViewMut` to fill, which starts as zeros. It
/// returns nothing, or a `Result<(), E>` where `E` is `Display`. An error or a panic makes the
/// pipeline return an `Err` with its text.
#[proc_macro_attribute]
pub fn extern_stage(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(
        options.into(),
        item.into(),
        "extern_stage",
        extern_stage::expand,
    )
    .into()
}

/// Compiles a function of one element to vectorised, parallel code that runs it over whole buffers.
///
/// ```text
/// #[kernel]
/// pub fn fade(a: [u8; 4], b: [u8; 4], x: i32, #[uniform] width: i32) -> [u8; 4] {
///     if x < width { a } else { b }
/// }
///
/// fade::for_each(&left, &right, 100, &mut output)?;
/// ```
///
/// | Parameter | Meaning |
/// |---|---|
/// | `x`, `y`, `z` | The element's coordinates, of type `i32`. |
/// | `context: KernelContext` | The launch's region. |
/// | `#[uniform]` | One value for the launch: anything that a pipeline takes by value, or an `In<T, N>`. |
/// | any other | One element of an input. |
///
/// The function returns its element, or takes its inputs by `&` and its output by `&mut`. It can
/// still be called, from Rust and from pipelines. A module of the same name holds `for_each`,
/// `for_each_gpu` and `METADATA`. The options are `fast_math` and `module = name`, as for a pipeline.
///
/// With the option `reduce`, the first parameter is an accumulator, and the function returns the
/// next. Its body defines `fn initial()`, `fn combine(a, b)` and perhaps `fn finish(total)`, and its
/// module has `reduce` and `reduce_gpu`, which return the result.
#[proc_macro_attribute]
pub fn kernel(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(options.into(), item.into(), "kernel", kernel::expand).into()
}

/// Makes a struct an element of buffers.
///
/// ```text
/// #[derive(Clone, Copy, Debug, PartialEq, Element)]
/// #[repr(C)]
/// pub struct Rgb { pub r: f32, pub g: f32, pub b: f32 }
/// ```
///
/// Its fields are elements, all of one scalar type. It may be generic.
#[proc_macro_derive(Element)]
pub fn element(item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let derived = element::derive(item.into(), &manifest::runtime());
    derived.unwrap_or_else(|it| it.into_compile_error()).into()
}

/// Makes the crate a Python extension module, with a function for each pipeline that is listed.
///
/// ```text
/// python_module!(filters: blur, geometry::warp, colour::convert as convert_colour);
/// ```
///
/// The name before the colon is the one that Python imports. A pipeline with the option
/// `module = name` is listed by that name. It needs `halide-rt`'s feature `python`.
#[proc_macro]
pub fn python_module(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let module = python::module(input.into(), &manifest::runtime());
    module.unwrap_or_else(|it| it.into_compile_error()).into()
}

/// The function under an attribute.
struct Item {
    options: TokenStream,
    function: syn::ItemFn,
    tokens: ItemTokens,
    /// The path of `halide-rt`.
    runtime: TokenStream,
}

/// Gives the items of an expansion. It has no findings when the manifest has nothing to say.
type Expander = fn(&Item, Result<&Findings, Option<&str>>) -> Vec<TokenStream>;

fn expand(
    options: TokenStream,
    item: TokenStream,
    attribute: &str,
    expander: Expander,
) -> TokenStream {
    match guard::check_depth(&options, &item) {
        Ok(()) => TokenStream::from_iter([
            expand_item(options, item, attribute, expander),
            guard::tracked_inputs(),
        ]),
        Err(too_deep) => expand_too_deep(options, too_deep, expander),
    }
}

fn expand_too_deep(
    options: TokenStream,
    too_deep: guard::TooDeep,
    expander: Expander,
) -> TokenStream {
    let mut expansion = too_deep.error;
    if let Some(function) = too_deep
        .without_body
        .and_then(|item| syn::parse2(item).ok())
    {
        let tokens = ItemTokens::new(options.clone(), &function);
        let runtime = manifest::look_up(&function.sig.ident, &tokens).runtime;
        let item = Item {
            options,
            function,
            tokens,
            runtime,
        };
        expansion.extend(expander(&item, Err(None)));
    }
    expansion
}

fn expand_item(
    options: TokenStream,
    item: TokenStream,
    attribute: &str,
    expander: Expander,
) -> TokenStream {
    let function = match syn::parse2(item) {
        Ok(syn::Item::Fn(function)) => function,
        Ok(other) => {
            let error = error(
                Span::call_site(),
                Span::call_site(),
                &format!("`#[{attribute}]` goes on a function"),
            );
            return quote!(#error #other);
        }
        Err(error) => return error.into_compile_error(),
    };
    expand_function(options, function, expander)
}

fn expand_function(options: TokenStream, function: syn::ItemFn, expander: Expander) -> TokenStream {
    let tokens = ItemTokens::new(options.clone(), &function);
    let Lookup { runtime, found } = manifest::look_up(&function.sig.ident, &tokens);
    let item = Item {
        options,
        function,
        tokens,
        runtime,
    };
    let configurations = match found {
        Ok(configurations) => configurations,
        Err(reason) => {
            return expander(&item, Err(reason.as_deref()))
                .into_iter()
                .collect();
        }
    };
    let mut expansion = TokenStream::new();
    for (test, findings) in &configurations {
        let cfg = test.map(|test| {
            if test {
                quote!(#[cfg(test)])
            } else {
                quote!(#[cfg(not(test))])
            }
        });
        let errors = findings.errors.iter().map(|message| item.error(message));
        expansion.extend(
            errors
                .chain(expander(&item, Ok(findings)))
                .map(|item| quote!(#cfg #item)),
        );
    }
    expansion
}

fn expand_pipeline(item: &Item, findings: Result<&Findings, Option<&str>>) -> Vec<TokenStream> {
    let function = checks::configured(item.function.clone(), findings.ok());
    let signature = match Signature::parse(0, item.options.clone(), &function) {
        Ok(signature) => signature,
        Err(diagnostic) => {
            return vec![
                item.error_at_place(diagnostic),
                body::checked(item, None, None),
            ];
        }
    };
    let code = findings.ok().and_then(|findings| findings.code.as_ref());
    let mut items = wrappers::items(item, &signature, code);
    items.push(body::checked(item, Some(&signature), findings.ok()));
    items.extend(item.error_if_absent(findings));
    items
}

impl Item {
    fn spans(&self, tokens: Option<&TokenRange>) -> (Span, Span) {
        let span = |place: u32| self.tokens.spans.get(place as usize).copied();
        let name = self.function.sig.ident.span();
        tokens
            .and_then(|tokens| span(tokens.first).zip(span(tokens.last)))
            .unwrap_or((name, name))
    }

    fn error(&self, message: &Message) -> TokenStream {
        let (first, last) = self.spans(message.tokens.as_ref());
        error(first, last, &message.text)
    }

    /// Says why the manifest has nothing, if it should.
    fn error_if_absent(&self, findings: Result<&Findings, Option<&str>>) -> Option<TokenStream> {
        let text = findings.err()??.to_owned();
        Some(self.error(&Message { tokens: None, text }))
    }

    /// For a diagnostic whose lines and columns came from this macro's own tokens.
    fn error_at_place(&self, Diagnostic { span, message }: Diagnostic) -> TokenStream {
        let is_at = |place: proc_macro2::LineColumn,
                     position: halide_manifest::diagnostic::Position| {
            (place.line as u32, place.column as u32) == (position.line, position.column)
        };
        let first = self
            .tokens
            .spans
            .iter()
            .find(|token| is_at(token.start(), span.start));
        let last = self
            .tokens
            .spans
            .iter()
            .find(|token| is_at(token.end(), span.end));
        let first = first.copied().unwrap_or(self.function.sig.ident.span());
        error(first, last.copied().unwrap_or(first), &message)
    }
}

/// An item that rustc reports as an error from one token to another.
fn error(first: Span, last: Span, text: &str) -> TokenStream {
    let tokens = [quote_spanned!(first=> _), quote_spanned!(last=> _)];
    syn::Error::new_spanned(TokenStream::from_iter(tokens), text)
        .into_compile_error()
        .into_token_stream()
}

/// Text from the manifest as tokens.
fn tokens_of(text: &str) -> TokenStream {
    text.parse().unwrap_or_else(|_| quote!(_))
}
