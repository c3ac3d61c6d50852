//! The functions of a kernel: its launches, and the function of one element.
//!
//! The latter launches the compiled code on one element, so that it cannot differ from a launch, as
//! the user's own body would where it overflows or calls a maths library.

use crate::parts::local;
use crate::wrappers::{self, Argument, FromChild};
use crate::{Item, body, checks, metadata};
use halide_manifest::BufferType;
use halide_manifest::kernel::{Form, Kernel, Parameter, Role};
use halide_manifest::{Code, Findings};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse_quote;
use syn::visit_mut::VisitMut;

pub fn expand(item: &Item, findings: Result<&Findings, Option<&str>>) -> Vec<TokenStream> {
    let function = checks::configured(item.function.clone(), findings.ok());
    let parsed = Kernel::parse(0, item.options.clone(), &function)
        .and_then(|kernel| Ok((kernel.launch(0, &function)?.0, kernel)));
    let (signature, kernel) = match parsed {
        Ok(parsed) => parsed,
        Err(diagnostic) => {
            return vec![
                item.error_at_place(diagnostic),
                body::checked(item, None, None),
            ];
        }
    };
    let code = findings.ok().and_then(|findings| findings.code.as_ref());
    let writer = Writer {
        kernel: &kernel,
        runtime: &item.runtime,
        code,
    };
    let runs = code.map(|code| wrappers::launches(item, &kernel.name, code, writer.parameters()));
    let launches = [false, true].map(|on_device| writer.launch(on_device));
    let metadata = metadata::kernel_constants(&signature, code, &item.runtime);
    let python = crate::python::no_description();
    let doc = format!("The launches and metadata of the kernel `{}`.", kernel.name);
    let syn::ItemFn { attrs, vis, .. } = &item.function;
    let module = wrappers::module(
        vis,
        &kernel.module,
        &doc,
        &quote!(#(#launches)* #metadata #python #runs),
    );
    let mut items = match kernel.is_reduction() {
        true => vec![quote!(#(#attrs)* #module)],
        false => {
            let function = writer.element_function();
            vec![
                quote!(#[allow(dead_code, clippy::too_many_arguments)] #[track_caller] #(#attrs)* #vis #function),
                module,
            ]
        }
    };
    items.push(body::checked(item, None, findings.ok()));
    items.extend(item.error_if_absent(findings));
    items
}

struct Writer<'a> {
    kernel: &'a Kernel,
    runtime: &'a TokenStream,
    code: Option<&'a Code>,
}

impl Writer<'_> {
    /// Those of `__run_0` and `__run_1`.
    fn parameters(&self) -> Vec<Argument> {
        use wrappers::Role::{InOut, Input, Output, Value};
        let mut arguments = Vec::new();
        let mut add = |role, element: &syn::Type, dimensions: syn::GenericArgument, is_padded| {
            let (name, element) = (
                local(&format!("argument_{}", arguments.len())),
                element.clone(),
            );
            arguments.push(Argument {
                name,
                role,
                element,
                dimensions,
                is_padded,
            });
        };
        for parameter in self.kernel.launch_parameters() {
            match &parameter.role {
                Role::Input => add(Input, &parameter.ty, parse_quote!(3), true),
                Role::Written => add(InOut, &parameter.ty, parse_quote!(3), true),
                Role::Gathered(buffer) => {
                    add(Input, &buffer.element, buffer.dimensions.clone(), false)
                }
                _ => {
                    let ty = &parameter.ty;
                    add(Value, &parse_quote!(&#ty), parse_quote!(0), false)
                }
            }
        }
        for element in self.kernel.outputs() {
            match self.kernel.is_reduction() {
                true => add(Output, element, parse_quote!(0), false),
                false => add(Output, element, parse_quote!(3), true),
            }
        }
        arguments
    }

    /// What a call of `__run_0` passes for the parameters. `buffer` is for those that are buffers.
    fn passed(&self, buffer: impl Fn(&Parameter) -> TokenStream) -> Vec<TokenStream> {
        let pass = |parameter: &Parameter| match (&parameter.role, &parameter.name) {
            (Role::Uniform | Role::Context, name) if parameter.is_borrowed => quote!(#name),
            (Role::Uniform | Role::Context, name) => quote!(&#name),
            _ => buffer(parameter),
        };
        self.kernel.launch_parameters().map(pass).collect()
    }

    /// The body of a function that has no code behind it.
    fn no_body<'n>(&self, names: impl Iterator<Item = &'n Ident>) -> TokenStream {
        let runtime = self.runtime;
        quote!(let _ = (#(#names,)*); #runtime::language::expansion::never_run())
    }

    fn element_function(&self) -> TokenStream {
        let (
            Kernel {
                name,
                module,
                parameters,
                ..
            },
            runtime,
        ) = (self.kernel, self.runtime);
        let help = quote!(#runtime::runtime::launch);
        let declared = parameters.iter().map(|parameter| {
            let (name, ty) = (&parameter.name, &parameter.ty);
            match &parameter.role {
                Role::Written => quote!(#name: &mut #ty),
                Role::Gathered(buffer) => {
                    let BufferType {
                        element,
                        dimensions,
                    } = &**buffer;
                    quote!(#name: impl #help::Gathered<#element, #dimensions>)
                }
                _ if parameter.is_borrowed => quote!(#name: &#ty),
                _ => quote!(#name: #ty),
            }
        });
        let (at, output) = (local("at"), local("output"));
        let returned = self.kernel.outputs().pop();
        let body = self.code.map(|_| {
            let point = [0, 1, 2].map(|wanted| {
                let is_it = |parameter: &&Parameter| matches!(parameter.role, Role::Coordinate(found) if found == wanted);
                parameters.iter().find(is_it).map_or(quote!(0), |Parameter { name, .. }| quote!(#name))
            });
            let passed = self.passed(|Parameter { name, role, is_borrowed, .. }| match role {
                Role::Input if *is_borrowed => quote!(&#help::one(#name, #at)),
                Role::Input => quote!(&#help::one(&#name, #at)),
                Role::Written => quote!(&mut #help::one_mut(#name, #at)),
                _ => quote!(#help::Gathered::source(&#name)),
            });
            let start = quote!(let #at = [#(#point),*];);
            match returned {
                Some(_) => quote! {
                    #start
                    let mut #output = #runtime::runtime::parts::blank();
                    #help::finish(#module::__run_0(#(#passed,)* &mut #help::one_mut(&mut #output, #at)));
                    #output
                },
                None => quote!(#start #help::finish(#module::__run_0(#(#passed),*));),
            }
        });
        let body = body
            .unwrap_or_else(|| self.no_body(parameters.iter().map(|parameter| &parameter.name)));
        let returned = returned.map(|ty| quote!(-> #ty));
        quote!(fn #name(#(#declared),*) #returned { #body })
    }

    /// `for_each`, `reduce`, or one of their kin for a device.
    fn launch(&self, on_device: bool) -> TokenStream {
        let (kernel, runtime, output) = (self.kernel, self.runtime, local("output"));
        let inward = |ty: &syn::Type| {
            let mut ty = ty.clone();
            FromChild.visit_type_mut(&mut ty);
            ty
        };
        let written =
            |name: &Ident, ty| quote!(#name: &mut (impl #runtime::ViewableMut<#ty, __N> + ?Sized));
        let declare = |parameter: &Parameter| {
            let (name, ty) = (&parameter.name, inward(&parameter.ty));
            Some(match &parameter.role {
                Role::Input => quote!(#name: &(impl #runtime::Viewable<#ty, __N> + ?Sized)),
                Role::Written => written(name, ty),
                Role::Gathered(buffer) => {
                    let (element, mut dimensions) =
                        (inward(&buffer.element), buffer.dimensions.clone());
                    FromChild.visit_generic_argument_mut(&mut dimensions);
                    quote!(#name: &(impl #runtime::Viewable<#element, #dimensions> + ?Sized))
                }
                Role::Uniform if parameter.is_borrowed => quote!(#name: &#ty),
                Role::Uniform => quote!(#name: #ty),
                _ => return None,
            })
        };
        let mut declared = Vec::from_iter(kernel.parameters.iter().filter_map(declare));
        let (verb, doc, result) = match &kernel.form {
            Form::Reduces { result, .. } => ("reduce", "Folds all the elements", inward(result)),
            form => {
                if let Form::Returns(element) = form {
                    declared.push(written(&output, inward(element)));
                }
                (
                    "for_each",
                    "Runs the kernel for each element",
                    parse_quote!(()),
                )
            }
        };
        let (suffix, place) = if on_device {
            ("_gpu", "a GPU")
        } else {
            ("", "the CPU")
        };
        let doc =
            format!("{doc}, on {place}. The buffers have one region, of one to three dimensions.");
        let function = format_ident!("{verb}{suffix}");
        let body = match self.code {
            None => self.no_body(std::iter::empty()),
            Some(code) if code.instances[0].schedules.len() <= usize::from(on_device) => {
                let text = format!(
                    "`{}` calls an `extern` function, so it cannot run on a GPU",
                    kernel.name
                );
                quote!(const { ::core::assert!(__N == usize::MAX, #text) }; ::core::unreachable!())
            }
            Some(_) => self.launch_body(on_device),
        };
        quote! {
            #[doc = #doc]
            pub fn #function<const __N: usize>(#(#declared),*) -> ::core::result::Result<#result, #runtime::Error> { #body }
        }
    }

    fn launch_body(&self, on_device: bool) -> TokenStream {
        let (kernel, runtime) = (self.kernel, self.runtime);
        let (help, text) = (
            quote!(#runtime::runtime::launch),
            kernel.name.unraw().to_string(),
        );
        let (output, context) = (local("output"), local("context"));
        let named = |test: fn(&Role) -> bool| {
            kernel
                .parameters
                .iter()
                .filter(move |parameter| test(&parameter.role))
        };
        let returned = matches!(kernel.form, Form::Returns(_)).then_some(&output);
        let shared = named(|role| matches!(role, Role::Written))
            .chain(named(|role| matches!(role, Role::Input)));
        let regions = returned
            .into_iter()
            .chain(shared.map(|parameter| &parameter.name))
            .map(|name| {
                let label = name.unraw().to_string();
                quote!((#label, #help::region(#text, &*#name)?))
            });
        let contexts = named(|role| matches!(role, Role::Context)).map(
            |Parameter {
                 name, is_borrowed, ..
             }| {
                let borrow = is_borrowed.then(|| quote!(&));
                quote!(let #name = #borrow #context;)
            },
        );
        let start = quote! {
            let #context = #runtime::KernelContext::new(#help::common_region::<__N>(#text, &[#(#regions),*])?);
            #(#contexts)*
        };
        let passed = self.passed(|Parameter { name, .. }| quote!(#name));
        let run = format_ident!("__run_{}", usize::from(on_device));
        let Form::Reduces { result, .. } = &kernel.form else {
            return quote!(#start self::#run(#(#passed,)* #returned));
        };
        let results = Vec::from_iter(
            (0..kernel.outputs().len()).map(|place| local(&format!("result_{place}"))),
        );
        let comma = matches!(result, syn::Type::Tuple(_)).then(|| quote!(,));
        quote! {
            #start
            #(let mut #results = #runtime::runtime::parts::blank();)*
            self::#run(#(#passed,)* #(&mut #help::one_mut(&mut #results, [])),*)?;
            ::core::result::Result::Ok((#(#results),* #comma))
        }
    }
}
