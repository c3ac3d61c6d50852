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
//! A list of scalars or of arrays has one part, which is the caller's own `Vec`.

use crate::wrappers::{Argument, FromChild, Role};
use halide_manifest::{Returned, Shape};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::visit_mut::VisitMut;

/// The pieces of a generated function that its results decide.
#[derive(Default)]
pub struct Results {
    /// The compiled function's arguments for them.
    pub arguments: Vec<Argument>,
    /// The generated function's parameter for each `Out` and each list: its name, and its type.
    pub parameters: Vec<(Ident, TokenStream)>,
    /// Statements that declare the parts.
    pub before: TokenStream,
    /// Statements that fill the lists that have several parts.
    pub after: TokenStream,
    /// The type of each returned value, and an expression for it.
    types: Vec<TokenStream>,
    values: Vec<TokenStream>,
}

/// What the pieces are written for.
pub struct Site<'a> {
    pub pipeline: &'a str,
    pub runtime: &'a TokenStream,
    /// The function stands inside the pipeline's module.
    pub is_in_module: bool,
}

impl Results {
    pub fn new(results: &[Returned], site: &Site) -> Results {
        let mut all = Results::default();
        for (place, result) in results.iter().enumerate() {
            let name = match results.len() {
                1 => local("output"),
                _ => local(&format!("output_{place}")),
            };
            match result {
                Returned::Grid(buffer) => {
                    let (runtime, mut dimensions) = (site.runtime, buffer.dimensions.clone());
                    if site.is_in_module {
                        FromChild.visit_generic_argument_mut(&mut dimensions);
                    }
                    let element = site.seen(&buffer.element);
                    let ty =
                        quote!(&mut (impl #runtime::ViewableMut<#element, #dimensions> + ?Sized));
                    all.parameters.push((name.clone(), ty));
                    all.add_argument(name, Role::Output, element, dimensions);
                }
                Returned::List(item) => all.add_list(name, item, site),
                Returned::Value(shape) => all.add_value(shape, site),
            }
        }
        all
    }

    /// The `T` of the function's `Result<T, Error>`.
    pub fn ty(&self) -> TokenStream {
        let types = &self.types;
        quote!((#(#types),*))
    }

    pub fn value(&self) -> TokenStream {
        let values = &self.values;
        quote!((#(#values),*))
    }

    fn add_list(&mut self, name: Ident, item: &Shape, site: &Site) {
        let (pipeline, runtime, ty) = (site.pipeline, site.runtime, site.type_of(item));
        let parameter = quote!(&mut #runtime::runtime::Vec<#ty>);
        self.parameters.push((name.clone(), parameter));
        if let Shape::Element(element) = item {
            self.add_argument(name, Role::List, site.seen(element), syn::parse_quote!(1));
            return;
        }
        let parts = self.add_parts(item, Role::List, site);
        for part in &parts {
            self.before
                .extend(quote!(let #part = &mut #runtime::runtime::Vec::new();));
        }
        let (first, at) = (&parts[0], local("at"));
        let item = site.assembled(item, &mut parts.iter().map(|part| quote!(#part[#at])));
        self.after.extend(quote! {
            #runtime::runtime::results::assemble(
                #pipeline,
                #name,
                #runtime::runtime::Vec::len(#first),
                |#at| ::core::result::Result::Ok(#item),
            )?;
        });
    }

    fn add_value(&mut self, shape: &Shape, site: &Site) {
        let (runtime, parts) = (site.runtime, self.add_parts(shape, Role::Returned, site));
        for part in &parts {
            self.before
                .extend(quote!(let #part = &mut #runtime::runtime::results::blank();));
        }
        self.types.push(site.type_of(shape));
        self.values
            .push(site.assembled(shape, &mut parts.iter().map(|part| quote!(*#part))));
    }

    /// Adds an argument for each part, and gives their names.
    fn add_parts(&mut self, shape: &Shape, role: Role, site: &Site) -> Vec<Ident> {
        let rank = proc_macro2::Literal::usize_unsuffixed(usize::from(role == Role::List));
        let add = |part: &syn::Type| {
            let name = local(&format!("part_{}", self.arguments.len()));
            self.add_argument(
                name.clone(),
                role,
                site.seen(part),
                syn::parse_quote!(#rank),
            );
            name
        };
        shape.parts().iter().map(add).collect()
    }

    fn add_argument(
        &mut self,
        name: Ident,
        role: Role,
        element: syn::Type,
        dimensions: syn::GenericArgument,
    ) {
        self.arguments.push(Argument {
            name,
            role,
            element,
            dimensions,
            is_padded: false,
        });
    }
}

impl Site<'_> {
    /// A type of the user's, as it is written here.
    fn seen(&self, ty: &syn::Type) -> syn::Type {
        let mut ty = ty.clone();
        if self.is_in_module {
            FromChild.visit_type_mut(&mut ty);
        }
        ty
    }

    fn type_of(&self, shape: &Shape) -> TokenStream {
        match shape {
            Shape::Element(ty) => {
                let ty = self.seen(ty);
                quote!(#ty)
            }
            Shape::Size => quote!(::core::primitive::usize),
            Shape::Tuple(members) => {
                let members = members.iter().map(|member| self.type_of(member));
                quote!((#(#members,)*))
            }
            Shape::Option(content) => {
                let content = self.type_of(content);
                quote!(::core::option::Option<#content>)
            }
        }
    }

    /// An expression for a value, from those for its parts.
    fn assembled(
        &self,
        shape: &Shape,
        parts: &mut dyn Iterator<Item = TokenStream>,
    ) -> TokenStream {
        let (pipeline, runtime) = (self.pipeline, self.runtime);
        match shape {
            Shape::Element(_) => parts.next().unwrap_or_default(),
            Shape::Size => {
                let part = parts.next();
                quote!(#runtime::runtime::results::size(#pipeline, #part)?)
            }
            Shape::Tuple(members) => {
                let members = members.iter().map(|member| self.assembled(member, parts));
                quote!((#(#members,)*))
            }
            Shape::Option(content) => {
                let is_some = parts.next();
                let content = self.assembled(content, parts);
                let option = quote!(::core::option::Option);
                quote!(if #is_some { #option::Some(#content) } else { #option::None })
            }
        }
    }
}

/// A name that none of the user's can meet.
fn local(name: &str) -> Ident {
    format_ident!("{name}", span = Span::mixed_site())
}
