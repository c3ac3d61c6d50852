//! Rust that takes a value apart for compiled code, or puts one together, as its [`Layout`] says.
//!
//! For a parameter `floor: Option<(u8, usize)>`, the generated function has:
//!
//! ```text
//! let (mut part_0, mut part_1, mut part_2) = (blank(), blank(), blank());
//! part_0 = checked(floor.is_some());
//! if let Some(inner) = &floor {
//!     part_1 = checked((*inner).0);
//!     part_2 = checked(widen((*inner).1));
//! }
//! ```
//!
//! Fields and variants are reached by name, so nothing rests on how rustc lays them out. It infers each
//! part's type, and `checked` compiles only if that is the one for which the code was compiled.

use crate::Item;
use crate::wrappers::{Argument, FromChild, Role};
use halide_manifest::{Constructor, Enumeration, Layout};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::VisitMut;

/// Gathers the arguments of the compiled function, in order.
pub struct Parts<'a> {
    pub item: &'a Item,
    pub pipeline: &'a str,
    /// The function stands inside the pipeline's module.
    pub is_in_module: bool,
    /// The type that describes the instance's arguments.
    pub compiled: TokenStream,
    pub arguments: Vec<Argument>,
}

impl Parts<'_> {
    /// Statements that declare the parts of a parameter, and give them their values.
    pub fn take_apart(&mut self, layout: &Layout, parameter: &TokenStream) -> TokenStream {
        let (first, runtime) = (self.arguments.len(), &self.item.runtime);
        let assignments = self.assign(layout, parameter);
        let names = self.arguments[first..].iter().map(|part| &part.name);
        quote! {
            let _ = &#parameter;
            #(let mut #names = #runtime::runtime::parts::blank();)*
            #assignments
        }
    }

    fn assign(&mut self, layout: &Layout, place: &TokenStream) -> TokenStream {
        let (runtime, inner) = (&self.item.runtime, local("inner"));
        match layout {
            Layout::Element => self.add_assigned(place),
            Layout::Size | Layout::Char => {
                self.add_assigned(&quote!(#runtime::runtime::parts::Widened::widen(#place)))
            }
            Layout::Reference(pointee) => self.assign(pointee, &quote!((*#place))),
            Layout::Tuple(members) => {
                let members = members.iter().zip((0..).map(syn::Index::from));
                (members.map(|(layout, at)| self.assign(layout, &quote!(#place.#at)))).collect()
            }
            Layout::Array(items) => {
                let length = items.len();
                let items = items.iter().enumerate();
                let items = items.map(|(at, layout)| self.assign(layout, &quote!(#place[#at])));
                quote!(let _: &[_; #length] = &#place; #(#items)*)
            }
            Layout::Struct(own) => {
                let fields = own
                    .fields
                    .iter()
                    .map(|(name, layout)| (member(name), layout));
                (fields.map(|(name, layout)| self.assign(layout, &quote!(#place.#name)))).collect()
            }
            Layout::Option(content) => {
                let option = quote!(::core::option::Option);
                let is_some = self.add_assigned(&quote!(#option::is_some(&#place)));
                let content = self.assign(content, &quote!((*#inner)));
                quote!(#is_some if let #option::Some(#inner) = &#place { #content })
            }
            Layout::Enum(own) => self.assign_enum(own, place),
        }
    }

    fn assign_enum(&mut self, own: &Enumeration, place: &TokenStream) -> TokenStream {
        let (runtime, position) = (&self.item.runtime, self.add(Role::Value));
        let arms = own.variants.iter().map(|(variant, value)| {
            let discriminant = self.assignment(position, &discriminant(own, *value));
            let (path, mut bindings, mut fields) = (self.path(variant), Vec::new(), Vec::new());
            for (at, (name, layout)) in variant.fields.iter().enumerate() {
                let (name, binding) = (member(name), local(&format!("field_{at}")));
                bindings.push(quote!(#name: #binding));
                fields.push(self.assign(layout, &quote!((*#binding))));
            }
            quote!(#path { #(#bindings,)* .. } => { #discriminant #(#fields)* })
        });
        // Another crate's enum may be `#[non_exhaustive]`.
        quote!(match &#place { #(#arms)* _ => #runtime::runtime::parts::unknown_variant() })
    }

    fn add_assigned(&mut self, value: &TokenStream) -> TokenStream {
        let position = self.add(Role::Value);
        self.assignment(position, value)
    }

    fn assignment(&self, position: usize, value: &TokenStream) -> TokenStream {
        let (name, value) = (
            &self.arguments[position].name,
            self.checked(position, value),
        );
        quote!(#name = #value;)
    }

    /// An expression for a result, whose parts have this role. `read` gives a part's value from its name.
    pub fn put_together(
        &mut self,
        layout: &Layout,
        role: Role,
        read: &dyn Fn(&Ident) -> TokenStream,
    ) -> TokenStream {
        let own = layout.own_part("").map(|_| {
            let position = self.add(role);
            self.checked(position, &read(&self.arguments[position].name))
        });
        let members = layout.members().into_iter();
        let members = members.map(|(_, member)| self.put_together(member, role, read));
        let mut members = Vec::from_iter(members).into_iter();
        let (pipeline, runtime) = (self.pipeline, &self.item.runtime);
        let mut construct = |constructor: &Constructor| {
            let names = constructor.fields.iter().map(|(name, _)| member(name));
            let fields = names.zip(&mut members).map(|(name, it)| quote!(#name: #it));
            let path = self.path(constructor);
            quote!(#path { #(#fields),* })
        };
        match layout {
            Layout::Element => quote!(#own),
            Layout::Size | Layout::Char => {
                quote!(#runtime::runtime::parts::Widened::narrow(#pipeline, #own)?)
            }
            Layout::Struct(constructor) => construct(constructor),
            Layout::Enum(declared) => {
                let arms = declared.variants.iter().map(|(variant, value)| {
                    let (value, variant) = (discriminant(declared, *value), construct(variant));
                    quote!(#value => #variant)
                });
                quote!(match #own { #(#arms,)* _ => #runtime::runtime::parts::unknown_variant() })
            }
            Layout::Reference(_) => quote!(&#(#members)*),
            Layout::Tuple(_) => quote!((#(#members,)*)),
            Layout::Array(_) => quote!([#(#members),*]),
            Layout::Option(_) => {
                let option = quote!(::core::option::Option);
                quote!(if #own { #option::Some(#(#members)*) } else { #option::None })
            }
        }
    }

    /// Adds a part, and gives its position.
    fn add(&mut self, role: Role) -> usize {
        let position = self.arguments.len();
        let rank = Literal::usize_unsuffixed(usize::from(role == Role::List));
        self.arguments.push(Argument {
            name: local(&format!("part_{position}")),
            role,
            element: syn::parse_quote!(_),
            dimensions: syn::parse_quote!(#rank),
            is_padded: false,
        });
        position
    }

    fn checked(&self, position: usize, value: &TokenStream) -> TokenStream {
        let (runtime, compiled) = (&self.item.runtime, &self.compiled);
        let rank = &self.arguments[position].dimensions;
        quote!(#runtime::runtime::parts::checked::<#compiled, #position, #rank, _>(#value))
    }

    fn path(&self, constructor: &Constructor) -> TokenStream {
        let written = self.item.code(&constructor.path, None);
        syn::parse2(written.clone()).map_or(written, |ty| self.seen(&ty).into_token_stream())
    }

    /// A type of the user's, as it is written here.
    pub fn seen(&self, ty: &syn::Type) -> syn::Type {
        let mut ty = ty.clone();
        if self.is_in_module {
            FromChild.visit_type_mut(&mut ty);
        }
        ty
    }
}

fn discriminant(declared: &Enumeration, value: i64) -> TokenStream {
    match declared.is_wide() {
        true => quote!(#value),
        false => (value as i32).into_token_stream(),
    }
}

fn member(name: &str) -> syn::Member {
    match name.parse::<usize>() {
        Ok(at) => at.into(),
        Err(_) => Ident::new_raw(name, Span::call_site()).into(),
    }
}

/// A name that none of the user's can meet.
pub fn local(name: &str) -> Ident {
    format_ident!("{name}", span = Span::mixed_site())
}
