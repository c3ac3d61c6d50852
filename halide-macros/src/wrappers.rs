//! The safe functions of a pipeline, and the module that holds them.
//!
//! What reaches compiled code is made by functions with full paths, and never by method calls: a
//! trait in the user's scope can take a method's name over.
//!
//! For `fn blur(input: In<u8, 2>) -> Out<u8, 2>` with a schedule `tiled`, this writes:
//!
//! ```text
//! fn blur(input, output) -> Result<(), Error>     the unnamed schedule
//! mod blur {
//!     fn tiled(input, output), fn required(…), METADATA, INSTANCES
//!     const fn __instance()                       which instance some generic arguments are
//!     mod __symbols                               the compiled functions, to be linked
//! }
//! ```
//!
//! Each function picks the entry for its instance at compile time and for the CPU level at run
//! time, makes operands of its arguments, and calls the runtime.

use crate::results::{Results, Site};
use crate::{Item, metadata};
use halide_manifest::{BufferType, ParameterKind, Signature};
use halide_manifest::{Code, Instance, Variant};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use std::collections::BTreeSet;
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, GenericParam};

/// The function and its module. With no code, they have their signatures and nothing behind them.
pub fn items(item: &Item, signature: &Signature, code: Option<&Code>) -> Vec<TokenStream> {
    let syn::ItemFn { attrs, vis, .. } = &item.function;
    let (name, module) = (&signature.name, &signature.module);
    let outside = Wrappers::new(item, signature, code, false);
    let unnamed = outside.run(name, 0);

    let inside = Wrappers::new(item, signature, code, true);
    let named = signature
        .schedules
        .iter()
        .enumerate()
        .map(|(place, schedule)| {
            let doc = format!("Runs `{name}` with the schedule `{schedule}`.");
            let function = inside.run(schedule, place + 1);
            quote!(#[doc = #doc] pub #function)
        });
    let required = inside.required();
    let symbols = inside.symbols();
    let instance = inside.instance_finder();
    let metadata = metadata::constants(signature, code, &item.runtime);
    let doc =
        format!("The named schedules, required regions and metadata of the pipeline `{name}`.");
    let function = quote! {
        #[allow(clippy::too_many_arguments)]
        #(#attrs)*
        #vis #unnamed
    };
    let contents = quote!(#(#named)* #required #metadata #instance #symbols);
    vec![function, self::module(vis, module, &doc, &contents)]
}

pub fn module(
    vis: &syn::Visibility,
    name: &Ident,
    doc: &str,
    contents: &TokenStream,
) -> TokenStream {
    quote! {
        #[doc = #doc]
        #[allow(warnings, unused, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        #vis mod #name {
            use super::*;
            #contents
        }
    }
}

/// `__run_0`, `__run_1` and what they need, for a `#[kernel]`'s module. They run its schedules on
/// the compiled function's own arguments.
pub fn launches(item: &Item, name: &Ident, code: &Code, arguments: Vec<Argument>) -> TokenStream {
    let wrappers = Wrappers {
        runtime: &item.runtime,
        code: Some(code),
        name: name.unraw().to_string(),
        module: quote!(self),
        is_in_module: false,
        generics: Vec::new(),
        instances: vec![Vec::new()],
        arguments,
        results: Results::default(),
    }
    .seen_from_child();
    let runs = [0, 1].map(|schedule| wrappers.run(&format_ident!("__run_{schedule}"), schedule));
    let (instance, symbols) = (wrappers.instance_finder(), wrappers.symbols());
    quote!(#(#[inline] pub(super) #runs)* #instance #symbols)
}

struct Wrappers<'a> {
    runtime: &'a TokenStream,
    code: Option<&'a Code>,
    name: String,
    /// The path of the pipeline's module.
    module: TokenStream,
    /// Whether the functions stand inside that module.
    is_in_module: bool,
    generics: Vec<GenericParam>,
    instances: Vec<Vec<GenericArgument>>,
    /// In the order of the compiled function's, which has those of `results` after them.
    arguments: Vec<Argument>,
    results: Results,
}

pub struct Argument {
    pub name: Ident,
    pub role: Role,
    pub element: syn::Type,
    pub dimensions: GenericArgument,
    /// The caller's buffer has `__N` dimensions, and the call adds the rest.
    pub is_padded: bool,
}

impl Argument {
    /// `<T, N>`, for a buffer.
    fn generics(&self) -> TokenStream {
        let (element, dimensions) = (&self.element, &self.dimensions);
        match self.is_padded {
            true => quote!(<#element, __N>),
            false => quote!(<#element, #dimensions>),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Value,
    Input,
    InOut,
    Output,
    /// A part of a returned value, which is a `&mut` of its element.
    Returned,
    /// A part of a returned list, which is a `&mut Vec` of its element.
    List,
}

impl Role {
    /// The function that makes an operand of a buffer, on the host and on a device alike.
    fn constructor(self) -> Option<TokenStream> {
        match self {
            Role::Value | Role::List => None,
            Role::Input => Some(quote!(input)),
            Role::InOut => Some(quote!(in_out)),
            Role::Output | Role::Returned => Some(quote!(output)),
        }
    }

    /// Whether `required` takes a region for it.
    fn has_region(self) -> bool {
        matches!(self, Role::Input | Role::InOut | Role::Output)
    }
}

impl<'a> Wrappers<'a> {
    fn new(
        item: &'a Item,
        signature: &Signature,
        code: Option<&'a Code>,
        is_in_module: bool,
    ) -> Self {
        let buffer = |name: Ident, role, buffer: &BufferType| {
            let BufferType {
                element,
                dimensions,
            } = buffer.clone();
            Argument {
                name,
                role,
                element,
                dimensions,
                is_padded: false,
            }
        };
        let parameters = signature.parameters.iter().filter_map(|parameter| {
            let name = parameter.name.clone();
            Some(match &parameter.kind {
                ParameterKind::In(input) => buffer(name, Role::Input, input),
                ParameterKind::InOut(both) => buffer(name, Role::InOut, both),
                ParameterKind::Value(ty) => {
                    let (element, dimensions) = (ty.clone(), syn::parse_quote!(0));
                    Argument {
                        name,
                        role: Role::Value,
                        element,
                        dimensions,
                        is_padded: false,
                    }
                }
                ParameterKind::ExtentOf(..) => return None,
            })
        });
        let (name, module) = (signature.name.unraw().to_string(), &signature.module);
        let site = Site {
            pipeline: &name,
            runtime: &item.runtime,
            is_in_module,
        };
        let wrappers = Wrappers {
            runtime: &item.runtime,
            code,
            module: quote!(#module),
            is_in_module: false,
            generics: item.function.sig.generics.params.iter().cloned().collect(),
            instances: signature.instances.clone(),
            arguments: parameters.collect(),
            results: Results::new(&signature.results, &site),
            name,
        };
        match is_in_module {
            true => wrappers.seen_from_child(),
            false => wrappers,
        }
    }

    /// Those of the compiled function, in order.
    fn all_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().chain(&self.results.arguments)
    }

    /// The same wrappers, for functions that stand inside the pipeline's module.
    fn seen_from_child(mut self) -> Self {
        (self.module, self.is_in_module) = (quote!(self), true);
        for argument in &mut self.arguments {
            FromChild.visit_type_mut(&mut argument.element);
            FromChild.visit_generic_argument_mut(&mut argument.dimensions);
        }
        self.instances
            .iter_mut()
            .flatten()
            .for_each(|value| FromChild.visit_generic_argument_mut(value));
        self
    }

    fn generic_parameters(&self) -> TokenStream {
        let runtime = self.runtime;
        let parameters = self.generics.iter().map(|parameter| match parameter {
            GenericParam::Type(syn::TypeParam { ident, .. }) => quote!(#ident: #runtime::Element),
            other => quote!(#other),
        });
        let is_padded = self.arguments.iter().any(|argument| argument.is_padded);
        let rank = is_padded.then(|| quote!(const __N: usize));
        quote!(<#(#parameters,)* #rank>)
    }

    fn generic_names(&self) -> impl Iterator<Item = &Ident> {
        self.generics.iter().map(|parameter| match parameter {
            GenericParam::Type(parameter) => &parameter.ident,
            GenericParam::Const(parameter) => &parameter.ident,
            GenericParam::Lifetime(parameter) => &parameter.lifetime.ident,
        })
    }

    /// The function that runs a schedule. The unnamed one is 0, and the named ones follow.
    fn run(&self, function: &Ident, schedule: usize) -> TokenStream {
        let (runtime, generics) = (self.runtime, self.generic_parameters());
        let parameters = self.arguments.iter().map(|argument| {
            let (name, element, ty) = (&argument.name, &argument.element, argument.generics());
            match argument.role {
                Role::Value => quote!(#name: #element),
                Role::Input => quote!(#name: &(impl #runtime::Viewable #ty + ?Sized)),
                _ => quote!(#name: &mut (impl #runtime::ViewableMut #ty + ?Sized)),
            }
        });
        let results = self.results.parameters.iter();
        let parameters = parameters.chain(results.clone().map(|(name, ty)| quote!(#name: #ty)));
        let names = self.arguments.iter().map(|argument| &argument.name);
        let body = self.with_entry(
            &Vec::from_iter(names.chain(results.map(|(name, _)| name))),
            |instance| instance.schedules.get(schedule),
            |entry, has_kernels| {
                let call = match has_kernels {
                    true => self.call_on_device(entry),
                    false => self.call_on_host(entry),
                };
                let Results { before, after, .. } = &self.results;
                let (lent, value) = (self.lend_results(), self.results.value());
                quote!(#before { #lent #call } #after ::core::result::Result::Ok(#value))
            },
        );
        let returned = self.results.ty();
        quote! {
            fn #function #generics(#(#parameters),*) -> ::core::result::Result<#returned, #runtime::Error> {
                #body
            }
        }
    }

    /// Statements that give the parts of values and lists the forms that a call takes.
    fn lend_results(&self) -> TokenStream {
        let runtime = self.runtime;
        let lend = |Argument {
                        name,
                        role,
                        element,
                        ..
                    }: &Argument| match role {
            Role::Returned => {
                quote!(let #name = &mut #runtime::runtime::results::as_output::<#element>(#name);)
            }
            Role::List => quote!(let #name = #runtime::runtime::RawList::new::<#element>(#name);),
            _ => TokenStream::new(),
        };
        self.results.arguments.iter().map(lend).collect()
    }

    fn call_on_host(&self, entry: &Ident) -> TokenStream {
        let (pipeline, runtime) = (&self.name, self.runtime);
        let mut setup = Vec::new();
        let mut values = Vec::new();
        let mut endings = Vec::new();
        for argument in self.all_arguments() {
            let (name, ty) = (&argument.name, argument.generics());
            let Some(role) = argument.role.constructor() else {
                values.push(quote!(#name));
                continue;
            };
            let mut kind = quote!(#runtime::runtime::HostOperand);
            setup.push(quote!(let #name = #kind::#ty::#role(#pipeline, #name)?;));
            if argument.is_padded {
                setup.push(quote!(let #name = #kind::padded(#name);));
                kind = quote!(#runtime::runtime::Padded);
            }
            values.push(quote!(#kind::raw(&#name)));
            endings.push(quote!(#kind::finish(#name);));
        }
        let values = quote!(&[#(#runtime::runtime::argument(&#values)),*]);
        quote! {
            #(#setup)*
            unsafe { #runtime::runtime::call(#pipeline, #entry, #values) }?;
            #(#endings)*
        }
    }

    fn call_on_device(&self, entry: &Ident) -> TokenStream {
        let (pipeline, runtime) = (&self.name, self.runtime);
        let operands = self.all_arguments().map(|argument| {
            let (name, ty) = (&argument.name, argument.generics());
            let kind = quote!(#runtime::runtime::Operand);
            match argument.role.constructor() {
                Some(role) if argument.is_padded => quote!(#kind::padded(#kind::#role::#ty(#name))),
                Some(role) => quote!(#kind::#role::#ty(#name)),
                None => quote!(#kind::value(&#name)),
            }
        });
        let operands = quote!(&[#(#operands),*]);
        quote!(unsafe { #runtime::runtime::call_on_device(#pipeline, #entry, #operands) }?;)
    }

    fn required(&self) -> TokenStream {
        let (runtime, generics) = (self.runtime, self.generic_parameters());
        let is_passed =
            |argument: &&Argument| argument.role == Role::Value || argument.role.has_region();
        let passed = Vec::from_iter(self.all_arguments().filter(is_passed));
        let parameters = passed.iter().map(|argument| {
            let (name, element, rank) = (&argument.name, &argument.element, &argument.dimensions);
            match argument.role {
                Role::Value => quote!(#name: #element),
                _ => quote!(#name: #runtime::Region<#rank>),
            }
        });
        // A part of a value is a buffer with no dimensions, and a list is never looked at.
        let results = self.all_arguments().filter(|argument| !is_passed(argument));
        let results = results.map(|argument| &argument.name);
        let buffers = self
            .all_arguments()
            .filter(|argument| argument.role != Role::Value);
        let names = buffers.map(|buffer| &buffer.name);
        let inputs = self
            .arguments
            .iter()
            .filter(|argument| matches!(argument.role, Role::Input | Role::InOut));
        let ranks: Vec<_> = inputs.map(|input| &input.dimensions).collect();
        let pipeline = &self.name;
        let values = self.all_arguments().map(|argument| &argument.name);
        let values = quote!(&[#(#runtime::runtime::argument(&#values)),*]);
        let call = self.with_entry(
            &Vec::from_iter(passed.iter().map(|argument| &argument.name)),
            |instance| Some(&instance.required),
            |entry, _| quote!(unsafe { #runtime::runtime::required(#pipeline, #entry, #values, 0 #(+ #ranks)*) }),
        );
        let found = Ident::new("found", Span::mixed_site());
        quote! {
            /// The region that the pipeline needs of each `In` and `InOut`, when its buffers have these regions.
            pub fn required #generics(#(#parameters),*)
                -> ::core::result::Result<(#(#runtime::Region<#ranks>),*), #runtime::Error>
            {
                #(let #results = #runtime::Region::<0>::new([]);)*
                #(
                    let #names = #runtime::runtime::RawRegion::new(#names);
                    let #names = #runtime::runtime::RawRegion::buffer(&#names);
                )*
                let #found: ::core::result::Result<#runtime::runtime::RequiredRegions, #runtime::Error> = #call;
                let mut #found = #found?;
                ::core::result::Result::Ok((#(#runtime::runtime::RequiredRegions::take::<#ranks>(&mut #found)?),*))
            }
        }
    }

    /// A block that selects the best variant of those that `pick` gives, and calls it. `call` is
    /// given the name of the selected entry, and whether it has GPU kernels. `names` are the
    /// function's parameters.
    fn with_entry(
        &self,
        names: &[&Ident],
        pick: impl Fn(&Instance) -> Option<&Vec<Variant>>,
        call: impl Fn(&Ident, bool) -> TokenStream,
    ) -> TokenStream {
        let Wrappers {
            runtime,
            name,
            module,
            ..
        } = self;
        let Some(code) = self.code else {
            return quote!({ let _ = (#(#names,)*); #runtime::language::expansion::never_run() });
        };
        let tables = code.instances.iter().map(|instance| {
            let variants =
                pick(instance)
                    .into_iter()
                    .flatten()
                    .map(|Variant { cpu, symbol, .. }| {
                        let (cpu, symbol) = (format_ident!("{cpu}"), format_ident!("{symbol}"));
                        quote!((#runtime::runtime::CpuLevel::#cpu, #module::__symbols::#symbol))
                    });
            quote!(&[#(#variants),*])
        });
        let (count, generics) = (code.instances.len(), self.generic_names());
        let [tables_name, entry] =
            ["tables", "entry"].map(|name| Ident::new(name, Span::mixed_site()));
        let uses_device = |instance| {
            let mut variants = pick(instance).into_iter().flatten();
            variants.any(|variant| variant.has_kernels)
        };
        let uses: Vec<_> = code.instances.iter().map(uses_device).collect();
        let place = quote!(#module::__instance::<#(#generics),*>());
        let call = if uses.contains(&true) && uses.contains(&false) {
            let [on_device, on_host] = [true, false].map(|uses| call(&entry, uses));
            quote!(if const { [#(#uses),*][#place] } { #on_device } else { #on_host })
        } else {
            call(&entry, uses.contains(&true))
        };
        // A type's name can mean one thing in the block around a pipeline and another in its module.
        let own_checks = (!self.is_in_module).then(|| self.type_checks(&place));
        // The call is sound because `select` checks the processor, and `type_checks` that the
        // arguments have the types for which the code was compiled.
        quote!({
            let #entry = #runtime::runtime::select(#name, const {
                #own_checks
                let #tables_name: [&[(#runtime::runtime::CpuLevel, #runtime::runtime::Entry)]; #count] = [#(#tables),*];
                #tables_name[#place]
            })?;
            #call
        })
    }

    /// A `const fn` that gives the place of the instance with some generic arguments.
    fn instance_finder(&self) -> Option<TokenStream> {
        self.code?;
        let Wrappers { runtime, name, .. } = self;
        let generics = (!self.generics.is_empty()).then(|| self.generic_parameters());
        let checks = quote!(#runtime::language::expansion);
        let tests = self.instances.iter().enumerate().map(|(place, values)| {
            let parameters = self.generics.iter().zip(self.generic_names()).zip(values);
            let equalities = parameters.map(|((parameter, name), value)| match parameter {
                GenericParam::Type(_) => quote!(#checks::is_same_element::<#name, #value>()),
                _ => quote!(#name == (#value)),
            });
            quote!(if true #(&& #equalities)* { #place })
        });
        let unlisted = format!(
            "`{name}` is not compiled for these generic arguments: add them to its `instances(…)`"
        );
        let place = Ident::new("place", Span::mixed_site());
        let fits = self.type_checks(&quote!(#place));
        Some(quote! {
            #[doc(hidden)]
            pub const fn __instance #generics() -> usize {
                let #place = #(#tests else)* { ::core::panic!(#unlisted) };
                #fits
                #place
            }
        })
    }

    /// Constant assertions that the arguments' types are those of the instance at `place`.
    fn type_checks(&self, place: &TokenStream) -> TokenStream {
        let (runtime, module) = (self.runtime, &self.module);
        let compiled = quote!(#module::INSTANCES[#place].arguments);
        let check = |(position, argument): (usize, &Argument)| {
            let Argument {
                name,
                element,
                dimensions,
                ..
            } = argument;
            let describes =
                quote!(#runtime::language::expansion::describes::<#element, #dimensions>);
            let text = format!(
                "the build script found another type for `{name}` than rustc does: write the type out"
            );
            let is_list = argument.role == Role::List;
            quote!(::core::assert!(#describes(&#compiled[#position], #is_list), #text);)
        };
        let checks = self.all_arguments().enumerate().map(check);
        let count = self.all_arguments().count();
        let text = "the build script found another type for the result than rustc does: write the type out";
        quote! {
            ::core::assert!(::core::matches!(<[_]>::len(#compiled), #count), #text);
            #(#checks)*
        }
    }

    fn symbols(&self) -> Option<TokenStream> {
        let (runtime, code) = (self.runtime, self.code?);
        let library = code.library.as_ref()?;
        let lists = code
            .instances
            .iter()
            .flat_map(|instance| instance.schedules.iter().chain([&instance.required]));
        let symbols: BTreeSet<_> = lists
            .flatten()
            .map(|variant| format_ident!("{}", variant.symbol))
            .collect();
        let symbols = symbols.iter();
        Some(quote! {
            #[doc(hidden)]
            #[allow(improper_ctypes)]
            pub mod __symbols {
                #[link(name = #library, kind = "static")]
                unsafe extern "C" {
                    #(pub fn #symbols(_: *const #runtime::runtime::Runtime, _: *const #runtime::runtime::Argument) -> i32;)*
                }
            }
        })
    }
}

/// Adjusts the paths that start at `self` or `super` for use in a child module.
pub struct FromChild;

impl VisitMut for FromChild {
    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        visit_mut::visit_path_mut(self, path);
        let first = &mut path.segments[0].ident;
        let parent = Ident::new("super", first.span());
        if first == "self" {
            *first = parent;
        } else if first == "super" {
            path.segments.insert(0, parent.into());
        }
    }
}
