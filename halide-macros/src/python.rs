//! What a Python module needs: each pipeline's description, and the function that Python imports.
//!
//! A description is a constant, `__PYTHON`, in the pipeline's module. `halide_rt::python` reads it
//! at import and calls the compiled code directly, so no Rust is written for each conversion.

use crate::Item;
use halide_manifest::Takes;
use halide_manifest::{BufferType, Code, Constructor, Instance, Layout};
use halide_manifest::{ParameterKind, Returned, Signature};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Token, punctuated::Punctuated};

/// The constant that describes a pipeline. With no code, it has no instances.
pub fn description(item: &Item, signature: &Signature, code: Option<&Code>) -> TokenStream {
    let runtime = &item.runtime;
    let writer = Writer { runtime, signature };
    let doc = item.function.attrs.iter().filter_map(|attribute| {
        let pair = attribute.meta.require_name_value().ok()?;
        pair.path.is_ident("doc").then_some(&pair.value)
    });
    let parameters = signature.parameters.iter();
    let parameters = parameters
        .filter(|parameter| !matches!(parameter.kind, ParameterKind::ExtentOf(..)))
        .map(|parameter| parameter.name.unraw().to_string());
    let generics = item.function.sig.generics.params.iter();
    let generics = generics.filter_map(|parameter| match parameter {
        syn::GenericParam::Type(parameter) => Some(parameter.ident.unraw().to_string()),
        syn::GenericParam::Const(parameter) => Some(parameter.ident.unraw().to_string()),
        syn::GenericParam::Lifetime(_) => None,
    });
    let instances = code.iter().flat_map(|code| &code.instances).enumerate();
    let instances = instances.map(|(place, instance)| writer.instance(place, instance));
    let returns_tuple = signature.returns_tuple;
    // The promise holds because the symbols, the metadata and the layouts are one record of the manifest.
    quote! {
        #[doc(hidden)]
        pub const __PYTHON: #runtime::python::Exported = {
            const DESCRIPTION: #runtime::python::Description = #runtime::python::Description {
                doc: &[#(#doc),*],
                parameters: &[#(#parameters),*],
                generics: &[#(#generics),*],
                returns_tuple: #returns_tuple,
                instances: &[#(#instances),*],
            };
            unsafe { #runtime::python::Exported::new(&DESCRIPTION) }
        };
    }
}

/// Stands for a description in a `#[kernel]`'s module, so that to list it gives a clear error.
pub fn no_description() -> Option<TokenStream> {
    cfg!(feature = "python").then(|| {
        quote!(
            #[doc(hidden)]
            pub const __PYTHON: () = ();
        )
    })
}

struct Writer<'a> {
    runtime: &'a TokenStream,
    signature: &'a Signature,
}

impl Writer<'_> {
    fn instance(&self, place: usize, instance: &Instance) -> TokenStream {
        let Writer { runtime, signature } = self;
        let generics = signature.instances[place].iter();
        let generics = generics.map(|value| value.to_token_stream().to_string().replace(' ', ""));

        let mut layouts = instance.parameters.iter();
        let parameters = signature.parameters.iter();
        let parameters = parameters.filter_map(|parameter| match &parameter.kind {
            ParameterKind::In(buffer) | ParameterKind::InOut(buffer) => Some(self.buffer(buffer)),
            ParameterKind::Value(_) => Some(self.form(layouts.next()?)),
            ParameterKind::ExtentOf(..) => None,
        });
        let mut layouts = instance.results.iter();
        let results = signature.results.iter().filter_map(|result| match result {
            Returned::Grid(buffer) => Some(self.buffer(buffer)),
            Returned::List(_) => {
                let item = self.form(layouts.next()?);
                Some(quote!(#runtime::python::Form::List(&#item)))
            }
            Returned::Value(_) => Some(self.form(layouts.next()?)),
        });

        let entries = |variants| crate::wrappers::entries(runtime, &quote!(self), variants);
        let required = entries(&instance.required);
        // A pipeline that the build left out has no entries, and a call of it is an `Err`.
        let schedules = (0..=signature.schedules.len()).map(|schedule| {
            let variants = instance
                .schedules
                .get(schedule)
                .map_or(&[][..], Vec::as_slice);
            let has_kernels = variants.iter().any(|variant| variant.has_kernels);
            let entries = entries(variants);
            let takes_any_layout = variants.iter().all(|it| it.takes == Takes::AnyLayout);
            quote!(#runtime::python::Schedule {
                has_kernels: #has_kernels,
                takes_any_layout: #takes_any_layout,
                entries: #entries,
            })
        });
        let mut variants = instance
            .schedules
            .iter()
            .flatten()
            .chain(&instance.required);
        let takes_parts = variants.all(|variant| variant.takes >= Takes::Parts);
        quote!(#runtime::python::Compiled {
            metadata: self::INSTANCES[#place],
            generics: &[#(#generics),*],
            parameters: &[#(#parameters),*],
            results: &[#(#results),*],
            required: #required,
            takes_parts: #takes_parts,
            schedules: &[#(#schedules),*],
        })
    }

    fn buffer(&self, buffer: &BufferType) -> TokenStream {
        let runtime = self.runtime;
        let holds_arrays = matches!(buffer.element, syn::Type::Array(_));
        quote!(#runtime::python::Form::Buffer { holds_arrays: #holds_arrays })
    }

    fn form(&self, layout: &Layout) -> TokenStream {
        let runtime = self.runtime;
        let variant = match layout {
            Layout::Reference(pointee) => return self.form(pointee),
            Layout::Element | Layout::Size => quote!(Element),
            Layout::Char => quote!(Char),
            Layout::Tuple(members) | Layout::Array(members) => {
                let members = members.iter().map(|member| self.form(member));
                quote!(Tuple(&[#(#members),*]))
            }
            Layout::Option(content) => {
                let content = self.form(content);
                quote!(Option(&#content))
            }
            Layout::Struct(own) => {
                let own = self.constructor(own);
                quote!(Struct(#own))
            }
            Layout::Enum(own) => {
                let name = &own.name;
                let variants = own.variants.iter().map(|(variant, discriminant)| {
                    let variant = self.constructor(variant);
                    quote!((#variant, #discriminant))
                });
                quote!(Enum(#name, &[#(#variants),*]))
            }
        };
        quote!(#runtime::python::Form::#variant)
    }

    fn constructor(&self, constructor: &Constructor) -> TokenStream {
        let (runtime, name) = (self.runtime, &constructor.name);
        let fields = constructor.fields.iter().map(|(name, layout)| {
            let form = self.form(layout);
            quote!((#name, #form))
        });
        quote!(#runtime::python::Constructor { name: #name, fields: &[#(#fields),*] })
    }
}

/// Expands `python_module!(name: path, path as other, …)`.
pub fn module(input: TokenStream, runtime: &TokenStream) -> syn::Result<TokenStream> {
    let parse = |input: ParseStream| {
        if !cfg!(feature = "python") {
            return Err(input.error("`python_module!` needs halide-rt's feature `python`"));
        }
        let name = Ident::parse_any(input)?;
        input.parse::<Token![:]>()?;
        let listed = Punctuated::<_, Token![,]>::parse_terminated_with(input, listed_pipeline)?;
        Ok((name.unraw().to_string(), Vec::from_iter(listed)))
    };
    let (name, listed) = parse.parse2(input)?;
    for (place, (_, name)) in listed.iter().enumerate() {
        if listed[..place].iter().any(|(_, earlier)| earlier == name) {
            let text = format!("the module already has a `{name}`: write `as` and another name");
            return Err(syn::Error::new(name.span(), text));
        }
    }
    let pipelines = listed.iter().map(|(path, name)| {
        let name = name.to_string();
        quote_spanned!(path.span()=> (#name, #runtime::python::Listed::exported(#path::__PYTHON)))
    });
    let pyo3 = quote!(#runtime::python::pyo3);
    let pyo3_text = pyo3.to_string();
    Ok(quote! {
        #[#pyo3::pymodule(crate = #pyo3_text, name = #name)]
        fn __python_module(module: &#pyo3::Bound<'_, #pyo3::types::PyModule>) -> #pyo3::PyResult<()> {
            #runtime::python::fill(module, &[#(#pipelines),*])
        }
    })
}

/// The path of a pipeline's module, and its name in Python.
fn listed_pipeline(input: ParseStream) -> syn::Result<(syn::Path, Ident)> {
    let path = syn::Path::parse_mod_style(input)?;
    let name = match input.parse::<Option<Token![as]>>()? {
        Some(_) => Ident::parse_any(input)?,
        None => path.segments[path.segments.len() - 1].ident.clone(),
    };
    Ok((path, name.unraw()))
}
