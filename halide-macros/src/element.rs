//! `#[derive(Element)]`, which proves to rustc that a struct is its scalars side by side.

use halide_manifest::attribute_arguments;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::GenericParam;
use syn::spanned::Spanned;

pub fn derive(item: TokenStream, runtime: &TokenStream) -> syn::Result<TokenStream> {
    let mut input: syn::DeriveInput = syn::parse2(item)?;
    let fields = Vec::from_iter(checked_fields(&input)?.iter().map(|it| it.ty.clone()));
    let element = quote!(#runtime::Element);
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(syn::parse_quote!(#element));
    }
    let (name, first) = (&input.ident, &fields[0]);
    let (parameters, arguments, predicates) = input.generics.split_for_impl();
    let counts = fields
        .iter()
        .map(|ty| quote_spanned!(ty.span()=> <#ty as #element>::COMPONENTS));
    let mixed =
        format!("`{name}` is no `Element`, since its fields are not all of one scalar type");
    let (plain, text) = (quote!(#runtime::runtime::PlainScalars), name.to_string());
    let generics = input.generics.params.iter().map(|it| match it {
        GenericParam::Type(syn::TypeParam { ident, .. }) => quote! {
            <#ident as #plain>::IDENTITY,
            <#ident as #element>::SCALAR as u64,
            <#ident as #element>::COMPONENTS as u64,
        },
        GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident as u64,),
        GenericParam::Lifetime(_) => quote!(),
    });
    // Without this, rustc would check a constant only where a buffer uses it.
    let check_now = (input.generics.params.is_empty())
        .then(|| quote!(const _: usize = <#name as #element>::COMPONENTS;));
    // The `impl` is sound because the fields are elements of one scalar type, so `repr(C)` leaves
    // no padding, and adds no alignment.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #plain for #name #arguments #predicates {
            const IDENTITY: u64 = #runtime::runtime::identity(
                ::core::concat!(::core::module_path!(), "::", #text, ":", ::core::line!()),
                &[#(#generics)*],
            );
        }

        #[automatically_derived]
        impl #parameters #element for #name #arguments #predicates {
            type Scalar = <#first as #element>::Scalar;
            const SCALAR: #runtime::ScalarType = <#first as #element>::SCALAR;
            const COMPONENTS: usize = {
                let scalar = <Self as #element>::SCALAR as u8;
                ::core::assert!(#(<#fields as #element>::SCALAR as u8 == scalar)&&*, #mixed);
                #(#counts)+*
            };
        }

        #check_now
    })
}

/// There is at least one.
fn checked_fields(input: &syn::DeriveInput) -> syn::Result<&syn::Fields> {
    let refuse = |text| Err(syn::Error::new(input.ident.span(), text));
    let syn::Data::Struct(record) = &input.data else {
        return refuse("only a struct can be an `Element`: store an enum as an integer");
    };
    let reprs = input.attrs.iter().filter(|it| it.path().is_ident("repr"));
    let reprs = TokenStream::from_iter(reprs.map(attribute_arguments)).to_string();
    if !matches!(reprs.trim_end_matches([',', ' ']), "C" | "transparent") {
        return refuse(
            "an `Element` has its fields in order, with no gaps: give this struct `#[repr(C)]`, and no other `repr`",
        );
    }
    if record.fields.is_empty() {
        return refuse("an `Element` has at least one field");
    }
    Ok(&record.fields)
}
