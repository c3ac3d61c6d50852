//! A pipeline's attribute and signature, read from their syntax alone.

use super::limits;
use super::results::{Returned, last_segment};
use super::span::span_of;
use crate::diagnostic::Result;
use crate::refuse;
use proc_macro2::TokenStream;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Ident, Token};

/// What the generated functions look like.
#[derive(Clone)]
pub struct Signature {
    pub name: Ident,
    /// The name of the module that holds the named schedules.
    pub module: Ident,
    pub fast_math: bool,
    /// For each instance, an argument for each generic parameter, in the order of their
    /// declaration. A pipeline that is not generic has one instance, with no arguments.
    pub instances: Vec<Vec<syn::GenericArgument>>,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Returned>,
    pub returns_tuple: bool,
    /// The names of the named schedules, as they are ordered in the body.
    pub schedules: Vec<Ident>,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: Ident,
    pub kind: ParameterKind,
}

#[derive(Clone)]
pub enum ParameterKind {
    In(BufferType),
    InOut(BufferType),
    /// Anything that is no buffer.
    Value(syn::Type),
    /// `#[extent_of(stage, dimension)]`, which the caller does not pass.
    ExtentOf(Ident, usize),
}

/// The arguments of `In`, `InOut` or `Out`.
#[derive(Clone)]
pub struct BufferType {
    pub element: syn::Type,
    pub dimensions: syn::GenericArgument,
}

impl Signature {
    /// Reads a function and the tokens between the parentheses of its `#[pipeline(…)]`.
    pub fn parse(file: u32, options: TokenStream, function: &syn::ItemFn) -> Result<Signature> {
        let sig = &function.sig;
        if sig.constness.is_some() || sig.asyncness.is_some() || sig.abi.is_some() {
            refuse!(
                span_of(file, &sig.ident),
                "a pipeline is a plain `fn`: remove `const`, `async` or `extern`"
            );
        }
        let options = Options::parse
            .parse2(options)
            .map_err(|error| super::span::syn_error(file, &error))?;
        let (results, returns_tuple) = Returned::all(file, &sig.output)?;
        Ok(Signature {
            name: sig.ident.clone(),
            module: options.module.unwrap_or_else(|| sig.ident.clone()),
            fast_math: options.fast_math,
            instances: instances(file, &sig.generics, &options.instances)?,
            parameters: sig
                .inputs
                .iter()
                .map(|input| parameter(file, input))
                .collect::<Result<_>>()?,
            results,
            returns_tuple,
            schedules: schedule_names(file, &function.block)?,
        })
    }
}

/// The attribute with this name, however its path is written.
pub fn find_attribute<'a>(
    attributes: &'a [syn::Attribute],
    name: &str,
) -> Option<&'a syn::Attribute> {
    let is_named = |attribute: &&syn::Attribute| {
        attribute
            .path()
            .segments
            .last()
            .is_some_and(|last| last.ident == name)
    };
    attributes.iter().find(is_named)
}

/// The `#[pipeline]` or the `#[kernel]`.
pub fn compiled_attribute(attributes: &[syn::Attribute]) -> Option<&syn::Attribute> {
    find_attribute(attributes, "pipeline").or_else(|| find_attribute(attributes, "kernel"))
}

/// The tokens between an attribute's parentheses.
pub fn attribute_arguments(attribute: &syn::Attribute) -> TokenStream {
    match &attribute.meta {
        syn::Meta::List(list) => list.tokens.clone(),
        _ => TokenStream::new(),
    }
}

#[derive(Default)]
struct Options {
    module: Option<Ident>,
    fast_math: bool,
    instances: Vec<(Ident, Vec<syn::GenericArgument>)>,
}

impl Options {
    fn parse(input: ParseStream) -> syn::Result<Options> {
        let mut options = Options::default();
        while !input.is_empty() {
            let option: Ident = input.parse()?;
            if option == "fast_math" {
                options.fast_math = true;
            } else if option == "module" {
                input.parse::<Token![=]>()?;
                options.module = Some(input.parse()?);
            } else if option == "instances" {
                let lists;
                syn::parenthesized!(lists in input);
                options
                    .instances
                    .extend(lists.parse_terminated(instance_list, Token![,])?);
            } else {
                let message = format!(
                    "unknown option `{option}`: the options are `fast_math`, `module = name` and `instances(…)`"
                );
                return Err(syn::Error::new(option.span(), message));
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

fn instance_list(input: ParseStream) -> syn::Result<(Ident, Vec<syn::GenericArgument>)> {
    let name = input.parse()?;
    input.parse::<Token![=]>()?;
    let values;
    syn::bracketed!(values in input);
    let values = Punctuated::<syn::GenericArgument, Token![,]>::parse_terminated(&values)?;
    Ok((name, values.into_iter().collect()))
}

fn instances(
    file: u32,
    generics: &syn::Generics,
    lists: &[(Ident, Vec<syn::GenericArgument>)],
) -> Result<Vec<Vec<syn::GenericArgument>>> {
    let mut names = Vec::new();
    for parameter in &generics.params {
        names.push(match parameter {
            syn::GenericParam::Type(parameter) => &parameter.ident,
            syn::GenericParam::Const(parameter) => &parameter.ident,
            syn::GenericParam::Lifetime(lifetime) => {
                refuse!(
                    span_of(file, lifetime),
                    "a pipeline has no lifetime parameters: remove it"
                )
            }
        });
    }
    for (place, (name, values)) in lists.iter().enumerate() {
        let span = span_of(file, name);
        if !names.contains(&name) {
            refuse!(
                span,
                "`{name}` is not a generic parameter of this pipeline: remove it from `instances`"
            );
        }
        let text = |value| quote::ToTokens::to_token_stream(value).to_string();
        let distinct: std::collections::BTreeSet<String> = values.iter().map(text).collect();
        if distinct.len() < values.len() || lists[..place].iter().any(|(other, _)| other == name) {
            refuse!(
                span,
                "`instances` repeats `{name}` or one of its values: give each once"
            );
        }
    }
    let mut instances = vec![Vec::new()];
    for name in names {
        let span = span_of(file, name);
        let Some((_, values)) = lists
            .iter()
            .find(|(listed, values)| listed == name && !values.is_empty())
        else {
            refuse!(
                span,
                "list the values of `{name}` to compile: `#[pipeline(instances({name} = […]))]`"
            );
        };
        if instances.len() * values.len() > limits::INSTANCES {
            refuse!(
                span,
                "a pipeline has at most {} instances: list fewer values",
                limits::INSTANCES
            );
        }
        let extend = |first: &Vec<_>| -> Vec<Vec<_>> {
            values
                .iter()
                .map(|value| first.iter().chain([value]).cloned().collect())
                .collect()
        };
        instances = instances.iter().flat_map(extend).collect();
    }
    Ok(instances)
}

fn parameter(file: u32, input: &syn::FnArg) -> Result<Parameter> {
    let syn::FnArg::Typed(typed) = input else {
        refuse!(
            span_of(file, input),
            "a pipeline is a free function: remove `self`"
        );
    };
    let syn::Pat::Ident(syn::PatIdent { ident, .. }) = &*typed.pat else {
        refuse!(
            span_of(file, &typed.pat),
            "give this parameter a plain name, and take it apart in the body"
        );
    };
    let kind = if let Some(attribute) = find_attribute(&typed.attrs, "extent_of") {
        let arguments = |input: ParseStream| {
            let stage = input.parse()?;
            input.parse::<Token![,]>()?;
            Ok(ParameterKind::ExtentOf(
                stage,
                input.parse::<syn::LitInt>()?.base10_parse()?,
            ))
        };
        let Ok(kind) = attribute.parse_args_with(arguments) else {
            refuse!(
                span_of(file, attribute),
                "name a returned stage and a dimension: `#[extent_of(out, 0)]`"
            );
        };
        kind
    } else if let Some(buffer) = buffer_type(file, &typed.ty, "In")? {
        ParameterKind::In(buffer)
    } else if let Some(buffer) = buffer_type(file, &typed.ty, "InOut")? {
        ParameterKind::InOut(buffer)
    } else {
        ParameterKind::Value((*typed.ty).clone())
    };
    Ok(Parameter {
        name: ident.clone(),
        kind,
    })
}

pub fn buffer_type(file: u32, ty: &syn::Type, name: &str) -> Result<Option<BufferType>> {
    let Some(last) = last_segment(ty).filter(|last| last.ident == name) else {
        return Ok(None);
    };
    if let syn::PathArguments::AngleBracketed(arguments) = &last.arguments
        && let [syn::GenericArgument::Type(element), dimensions] =
            Vec::from_iter(&arguments.args)[..]
    {
        let (element, dimensions) = (element.clone(), dimensions.clone());
        return Ok(Some(BufferType {
            element,
            dimensions,
        }));
    }
    refuse!(
        span_of(file, ty),
        "give the element type and the number of dimensions: `{name}<f32, 2>`"
    )
}

/// `None` if this is not a schedule, and otherwise the schedule's name if it has one.
pub fn schedule_name(file: u32, attributes: &[syn::Attribute]) -> Result<Option<Option<Ident>>> {
    let Some(attribute) = find_attribute(attributes, "schedule") else {
        return Ok(None);
    };
    if let syn::Meta::Path(_) = attribute.meta {
        return Ok(Some(None));
    }
    match attribute.parse_args() {
        Ok(name) => Ok(Some(name)),
        Err(_) => refuse!(
            span_of(file, attribute),
            "a schedule has one name or none: `#[schedule(name)]`"
        ),
    }
}

fn schedule_names(file: u32, body: &syn::Block) -> Result<Vec<Ident>> {
    let mut names = Vec::new();
    for statement in &body.stmts {
        let syn::Stmt::Expr(syn::Expr::Block(block), _) = statement else {
            continue;
        };
        let Some(name) = schedule_name(file, &block.attrs)? else {
            continue;
        };
        let span = span_of(file, &find_attribute(&block.attrs, "schedule"));
        match &name {
            Some(name) if name == "required" || name == "METADATA" => {
                refuse!(
                    span,
                    "every pipeline's module has a `{name}`: choose another name"
                )
            }
            Some(text) if names.contains(&name) => {
                refuse!(
                    span,
                    "there is already a schedule named `{text}`: choose another name"
                )
            }
            None if names.contains(&name) => {
                refuse!(
                    span,
                    "there is already an unnamed schedule: name this one, as in `#[schedule(other)]`"
                )
            }
            _ => names.push(name),
        }
    }
    Ok(names.into_iter().flatten().collect())
}
