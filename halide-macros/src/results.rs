//! How a generated function passes a pipeline's results, and puts them together.
//!
//! For a pipeline that returns `(Vec<(i32, f32)>, Option<u8>)`, the function takes `output_0`, a
//! `&mut Vec<(i32, f32)>`, and its body amounts to:
//!
//! ```text
//! let (mut part_0, mut part_1) = (Vec::<i32>::new(), Vec::<f32>::new());
//! let (mut part_2, mut part_3) = (false, 0u8);
//! call(…, &mut part_0, &mut part_1, &mut part_2, &mut part_3)?;
//! replace the contents of output_0 with each (part_0[i], part_1[i])
//! Ok(if part_2 { Some(part_3) } else { None })
//! ```
//!
//! A list of elements has one part, which is the caller's own `Vec`.

use crate::parts::{Parts, local};
use crate::wrappers::{Argument, FromChild, Role};
use halide_manifest::{BufferType, Layout, Returned, Signature};
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::visit_mut::VisitMut;

/// The pieces of a generated function that its results decide.
#[derive(Default)]
pub struct Results {
    /// The generated function's parameter for each `Out` and each list: its name, and its type.
    pub parameters: Vec<(Ident, TokenStream)>,
    /// Statements that declare the parts.
    pub before: TokenStream,
    /// Statements that fill the lists that have several parts.
    pub after: TokenStream,
    /// The type of each returned value, and an expression for it.
    types: Vec<syn::Type>,
    values: Vec<TokenStream>,
    /// Keeps a returned `(T,)` a tuple.
    comma: Option<TokenStream>,
}

impl Results {
    /// Adds the compiled function's arguments for them to `parts`. `layouts` are those of the lists
    /// and the values, and there are none if the pipeline has no code.
    pub fn new(signature: &Signature, layouts: &[Layout], parts: &mut Parts) -> Results {
        let (mut all, mut layouts) = (Results::default(), layouts.iter());
        let mut next_layout = || layouts.next().unwrap_or(&Layout::Element);
        for (place, result) in signature.results.iter().enumerate() {
            let name = match signature.results.len() {
                1 => local("output"),
                _ => local(&format!("output_{place}")),
            };
            match result {
                Returned::Grid(buffer) => all.add_grid(name, buffer, parts),
                Returned::List(item) => all.add_list(name, item, next_layout(), parts),
                Returned::Value(ty) => all.add_value(ty, next_layout(), parts),
            }
        }
        let is_alone = all.types.len() == 1 && all.parameters.is_empty();
        all.comma = (signature.returns_tuple && is_alone).then(|| quote!(,));
        all
    }

    /// The `T` of the function's `Result<T, Error>`.
    pub fn ty(&self) -> TokenStream {
        let (types, comma) = (&self.types, &self.comma);
        quote!((#(#types),* #comma))
    }

    pub fn value(&self) -> TokenStream {
        let (values, comma) = (&self.values, &self.comma);
        quote!((#(#values),* #comma))
    }

    fn add_grid(&mut self, name: Ident, buffer: &BufferType, parts: &mut Parts) {
        let (runtime, mut dimensions) = (&parts.item.runtime, buffer.dimensions.clone());
        if parts.is_in_module {
            FromChild.visit_generic_argument_mut(&mut dimensions);
        }
        let element = parts.seen(&buffer.element);
        let ty = quote!(&mut (impl #runtime::ViewableMut<#element, #dimensions> + ?Sized));
        self.parameters.push((name.clone(), ty));
        let argument = Argument::new(name, Role::Output, element, dimensions);
        parts.arguments.push(argument);
    }

    fn add_list(&mut self, name: Ident, item: &syn::Type, layout: &Layout, parts: &mut Parts) {
        let (pipeline, runtime, ty) = (parts.pipeline, &parts.item.runtime, parts.seen(item));
        let vec = quote!(#runtime::runtime::Vec);
        self.parameters.push((name.clone(), quote!(&mut #vec<#ty>)));
        if *layout == Layout::Element {
            let argument = Argument::new(name, Role::List, ty, syn::parse_quote!(1));
            return parts.arguments.push(argument);
        }
        let (start, at) = (parts.arguments.len(), local("at"));
        let item = parts.put_together(layout, Role::List, &|part| quote!(#part[#at]));
        let names = Vec::from_iter(parts.arguments[start..].iter().map(|part| &part.name));
        let first = names.first();
        self.before
            .extend(quote!(#(let #names = &mut #vec::new();)*));
        self.after.extend(quote! {
            #runtime::runtime::results::assemble(
                #pipeline,
                #name,
                #vec::len(#first),
                |#at| ::core::result::Result::Ok(#item),
            )?;
        });
    }

    fn add_value(&mut self, ty: &syn::Type, layout: &Layout, parts: &mut Parts) {
        let (runtime, start) = (&parts.item.runtime, parts.arguments.len());
        self.types.push(parts.seen(ty));
        self.values
            .push(parts.put_together(layout, Role::Returned, &|part| quote!(*#part)));
        let names = parts.arguments[start..].iter().map(|part| &part.name);
        self.before
            .extend(quote!(#(let #names = &mut #runtime::runtime::parts::blank();)*));
    }
}
