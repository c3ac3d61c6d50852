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
//!     struct __Compiled                           that instance's arguments, as a type
//!     mod __symbols                               the compiled functions, to be linked
//! }
//! ```
//!
//! Each function picks the entry for its instance at compile time and for the CPU level at run
//! time, makes operands of its arguments, and calls the runtime.

use crate::parts::Parts;
use crate::results::Results;
use crate::{Item, metadata, python};
use halide_manifest::Takes;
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
    // One function serves all the instances.
    let conversions =
        |instance| Wrappers::new(item, signature, code, instance, false).conversions();
    let mut others = 1..signature.instances.len();
    if code.is_some() && others.any(|instance| conversions(instance) != conversions(0)) {
        let text = "the instances of this pipeline take or return different fields: let only the types of scalars, \
            and the lengths of arrays of scalars, depend on its generic parameters";
        let mut items = items(item, signature, None);
        items.push(crate::error(name.span(), name.span(), text));
        return items;
    }
    let unnamed = Wrappers::new(item, signature, code, 0, false).run(name, 0);

    let inside = Wrappers::new(item, signature, code, 0, true);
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
    let python = cfg!(feature = "python").then(|| python::description(item, signature, code));
    let doc =
        format!("The named schedules, required regions and metadata of the pipeline `{name}`.");
    let function = quote! {
        #[allow(clippy::too_many_arguments, unreachable_patterns, unused_assignments)]
        #(#attrs)*
        #vis #unnamed
    };
    let contents = quote!(#(#named)* #required #metadata #python #instance #symbols);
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

/// `__run_0`, `__run_1` and what they need, for a `#[kernel]`'s module. They run its schedules.
/// `parameters` are those of its launch, and then its outputs.
pub fn launches(item: &Item, name: &Ident, code: &Code, parameters: Vec<Argument>) -> TokenStream {
    let wrappers = Wrappers {
        name: name.unraw().to_string(),
        instances: vec![Vec::new()],
        parameters,
        borrows_values: true,
        ..Wrappers::empty(item, Some(code))
    }
    .seen_from_child()
    .with_parts(item, None, 0);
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
    /// Those of a generated function, which has those of `results` after them.
    parameters: Vec<Argument>,
    /// Whether each that is a value is a reference to what the compiled function takes.
    borrows_values: bool,
    results: Results,
    /// Those of the compiled function, in order.
    arguments: Vec<Argument>,
    /// Statements that take apart the parameters that are values.
    taken_apart: TokenStream,
}

#[derive(Clone)]
pub struct Argument {
    pub name: Ident,
    pub role: Role,
    /// `_` for a part, whose type rustc infers.
    pub element: syn::Type,
    pub dimensions: GenericArgument,
    /// The caller's buffer has `__N` dimensions, and the call adds the rest.
    pub is_padded: bool,
}

impl Argument {
    pub fn new(name: Ident, role: Role, element: syn::Type, dimensions: GenericArgument) -> Self {
        Argument {
            name,
            role,
            element,
            dimensions,
            is_padded: false,
        }
    }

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
}

impl<'a> Wrappers<'a> {
    fn empty(item: &'a Item, code: Option<&'a Code>) -> Self {
        Wrappers {
            runtime: &item.runtime,
            code,
            name: String::new(),
            module: TokenStream::new(),
            is_in_module: false,
            generics: Vec::new(),
            instances: Vec::new(),
            parameters: Vec::new(),
            borrows_values: false,
            results: Results::default(),
            arguments: Vec::new(),
            taken_apart: TokenStream::new(),
        }
    }

    /// Values are passed as the layouts of `instance` say.
    fn new(
        item: &'a Item,
        signature: &Signature,
        code: Option<&'a Code>,
        instance: usize,
        is_in_module: bool,
    ) -> Self {
        let buffer = |name, role, buffer: &BufferType| {
            Argument::new(
                name,
                role,
                buffer.element.clone(),
                buffer.dimensions.clone(),
            )
        };
        let parameters = signature.parameters.iter().filter_map(|parameter| {
            let name = parameter.name.clone();
            Some(match &parameter.kind {
                ParameterKind::In(input) => buffer(name, Role::Input, input),
                ParameterKind::InOut(both) => buffer(name, Role::InOut, both),
                ParameterKind::Value(ty) => {
                    Argument::new(name, Role::Value, ty.clone(), syn::parse_quote!(0))
                }
                ParameterKind::ExtentOf(..) => return None,
            })
        });
        let module = &signature.module;
        let mut wrappers = Wrappers {
            name: signature.name.unraw().to_string(),
            module: quote!(#module),
            generics: item.function.sig.generics.params.iter().cloned().collect(),
            instances: signature.instances.clone(),
            parameters: parameters.collect(),
            ..Wrappers::empty(item, code)
        };
        if is_in_module {
            wrappers = wrappers.seen_from_child();
        }
        wrappers.with_parts(item, Some(signature), instance)
    }

    /// Fills in the compiled function's arguments. The results are those of `signature`.
    fn with_parts(mut self, item: &Item, signature: Option<&Signature>, instance: usize) -> Self {
        let (module, generics) = (&self.module, self.generic_names());
        let mut parts = Parts {
            item,
            pipeline: &self.name,
            is_in_module: self.is_in_module,
            compiled: quote!(#module::__Compiled<#(#generics),*>),
            arguments: Vec::new(),
        };
        let instance = self.code.and_then(|code| code.instances.get(instance));
        let mut layouts = instance.into_iter().flat_map(|it| &it.parameters);
        for parameter in &self.parameters {
            if parameter.role != Role::Value {
                parts.arguments.push(parameter.clone());
            } else if let Some(layout) = layouts.next() {
                let (name, star) = (&parameter.name, self.borrows_values.then(|| quote!(*)));
                self.taken_apart
                    .extend(parts.take_apart(layout, &quote!((#star #name))));
            }
        }
        if let Some(signature) = signature {
            let layouts = instance.map_or(&[][..], |it| &it.results);
            self.results = Results::new(signature, layouts, &mut parts);
        }
        self.arguments = parts.arguments;
        self
    }

    /// The text of all that depends on the layouts.
    fn conversions(&self) -> String {
        let (parameters, lists) = (&self.taken_apart, &self.results.after);
        format!("{parameters} {lists} {}", self.results.value())
    }

    /// The same wrappers, for functions that stand inside the pipeline's module.
    fn seen_from_child(mut self) -> Self {
        (self.module, self.is_in_module) = (quote!(self), true);
        for argument in &mut self.parameters {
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
        let parameters = self.parameters.iter().map(|argument| {
            let (name, element, ty) = (&argument.name, &argument.element, argument.generics());
            match argument.role {
                Role::Value => quote!(#name: #element),
                Role::Input => quote!(#name: &(impl #runtime::Viewable #ty + ?Sized)),
                _ => quote!(#name: &mut (impl #runtime::ViewableMut #ty + ?Sized)),
            }
        });
        let results = self.results.parameters.iter();
        let parameters = parameters.chain(results.clone().map(|(name, ty)| quote!(#name: #ty)));
        let names = self.parameters.iter().map(|argument| &argument.name);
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
                let taken_apart = &self.taken_apart;
                let refusals = self.refuse_parts(|instance| instance.schedules.get(schedule), |buffer| {
                    let (pipeline, name, ty) = (&self.name, &buffer.name, buffer.generics());
                    quote!(#runtime::runtime::launch::region::#ty(#pipeline, &*#name)?)
                });
                quote!(#refusals #taken_apart #before { #lent #call } #after ::core::result::Result::Ok(#value))
            },
        );
        let returned = self.results.ty();
        quote! {
            fn #function #generics(#(#parameters),*) -> ::core::result::Result<#returned, #runtime::Error> {
                #body
            }
        }
    }

    /// Statements that refuse each buffer that is `within` a larger image, if the code that `pick`
    /// gives is too old for that. `region` gives the expression for a buffer's region.
    fn refuse_parts(
        &self,
        pick: impl Fn(&Instance) -> Option<&Vec<Variant>>,
        region: impl Fn(&Argument) -> TokenStream,
    ) -> TokenStream {
        let instances = self.code.iter().flat_map(|code| &code.instances);
        if instances
            .filter_map(pick)
            .flatten()
            .all(|it| it.takes >= Takes::Parts)
        {
            return TokenStream::new();
        }
        let (pipeline, runtime) = (&self.name, self.runtime);
        let is_buffer =
            |it: &&Argument| matches!(it.role, Role::Input | Role::InOut | Role::Output);
        let regions = self.arguments.iter().filter(is_buffer).map(region);
        quote!(#(#runtime::runtime::refuse_part(#pipeline, #regions)?;)*)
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
        self.arguments.iter().map(lend).collect()
    }

    fn call_on_host(&self, entry: &Ident) -> TokenStream {
        let (pipeline, runtime) = (&self.name, self.runtime);
        let mut setup = Vec::new();
        let mut values = Vec::new();
        let mut endings = Vec::new();
        for argument in &self.arguments {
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
        let operands = self.arguments.iter().map(|argument| {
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
        let with_role = |roles: &'static [Role]| {
            let arguments = self.arguments.iter();
            arguments.filter(|argument| roles.contains(&argument.role))
        };
        let passed = Vec::from_iter(self.parameters.iter().chain(with_role(&[Role::Output])));
        let parameters = passed.iter().map(|argument| {
            let (name, element, rank) = (&argument.name, &argument.element, &argument.dimensions);
            match argument.role {
                Role::Value => quote!(#name: #element),
                _ => quote!(#name: #runtime::Region<#rank>),
            }
        });
        // A part of a value is a buffer with no dimensions, and a list is never looked at.
        let results = with_role(&[Role::Returned, Role::List]).map(|argument| &argument.name);
        let buffers = self
            .arguments
            .iter()
            .filter(|argument| argument.role != Role::Value);
        let names = buffers.map(|buffer| &buffer.name);
        let inputs = with_role(&[Role::Input, Role::InOut]);
        let ranks: Vec<_> = inputs.map(|input| &input.dimensions).collect();
        let (pipeline, taken_apart) = (&self.name, &self.taken_apart);
        let values = self.arguments.iter().map(|argument| &argument.name);
        let values = quote!(&[#(#runtime::runtime::argument(&#values)),*]);
        let call = self.with_entry(
            &Vec::from_iter(passed.iter().map(|argument| &argument.name)),
            |instance| Some(&instance.required),
            |entry, _| quote!(#taken_apart unsafe { #runtime::runtime::required(#pipeline, #entry, #values, 0 #(+ #ranks)*) }),
        );
        let refusals = self.refuse_parts(
            |instance| Some(&instance.required),
            |Argument { name, .. }| quote!(#name),
        );
        let found = Ident::new("found", Span::mixed_site());
        quote! {
            /// The region that the pipeline needs of each `In` and `InOut`, when its buffers have these regions.
            pub fn required #generics(#(#parameters),*)
                -> ::core::result::Result<(#(#runtime::Region<#ranks>),*), #runtime::Error>
            {
                #refusals
                #(let #results = #runtime::Region::<0>::new([]);)*
                #(
                    let #names = #runtime::runtime::RawRegion::new(#pipeline, #names)?;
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
        let tables = code
            .instances
            .iter()
            .map(|instance| entries(runtime, module, pick(instance).map_or(&[], Vec::as_slice)));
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
        let names = Vec::from_iter(self.generic_names());
        let types = self.generics.iter().zip(&names);
        let types =
            types.filter_map(|(it, name)| matches!(it, GenericParam::Type(_)).then_some(name));
        Some(quote! {
            #[doc(hidden)]
            pub const fn __instance #generics() -> usize {
                let #place = #(#tests else)* { ::core::panic!(#unlisted) };
                #fits
                #place
            }

            #[doc(hidden)]
            pub struct __Compiled #generics(#(::core::marker::PhantomData<#types>),*);

            impl #generics #runtime::runtime::parts::Compiled for __Compiled<#(#names),*> {
                const ARGUMENTS: &'static [#runtime::ArgumentMetadata] =
                    self::INSTANCES[self::__instance::<#(#names),*>()].arguments;
            }
        })
    }

    /// Constant assertions that the arguments' types are those of the instance at `place`. A part is
    /// checked where it is used.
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
        let arguments = self.arguments.iter().enumerate();
        let checks = arguments
            .filter(|(_, argument)| !matches!(argument.element, syn::Type::Infer(_)))
            .map(check);
        let count = self.arguments.len();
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

/// A slice with the entry of each CPU level. `module` is the path of the pipeline's.
pub fn entries(runtime: &TokenStream, module: &TokenStream, variants: &[Variant]) -> TokenStream {
    let variants = variants.iter().map(|Variant { cpu, symbol, .. }| {
        let (cpu, symbol) = (format_ident!("{cpu}"), format_ident!("{symbol}"));
        quote!((#runtime::runtime::CpuLevel::#cpu, #module::__symbols::#symbol))
    });
    quote!(&[#(#variants),*])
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
