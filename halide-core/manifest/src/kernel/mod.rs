//! A `#[kernel]`'s attribute and signature, read from their syntax alone.

mod launch;

use super::signature::{BufferType, buffer_type, find_attribute};
use super::span::{span_of, syn_error};
use crate::diagnostic::Result;
use crate::refuse;
use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Ident, Type};

/// RenderScript's, and one more for reductions.
pub const SIGNATURE_BITS: [(&str, u32); 9] = [
    ("in", IN),
    ("out", OUT),
    ("usr", USR),
    ("x", XYZ[0]),
    ("y", XYZ[1]),
    ("kernel", KERNEL),
    ("z", XYZ[2]),
    ("context", CONTEXT),
    ("reduce", REDUCE),
];
const IN: u32 = 0x01;
const OUT: u32 = 0x02;
const USR: u32 = 0x04;
const XYZ: [u32; 3] = [0x08, 0x10, 0x40];
const KERNEL: u32 = 0x20;
const CONTEXT: u32 = 0x80;
const REDUCE: u32 = 0x100;

const COORDINATES: [&str; 3] = ["x", "y", "z"];

#[derive(Clone)]
pub struct Kernel {
    pub name: Ident,
    pub module: Ident,
    fast_math: bool,
    pub parameters: Vec<Parameter>,
    pub form: Form,
}

#[derive(Clone)]
pub enum Form {
    Returns(Type),
    /// It has a parameter whose role is [`Role::Written`].
    Writes,
    Reduces {
        /// What the launch returns.
        result: Type,
        has_finish: bool,
    },
}

#[derive(Clone)]
pub struct Parameter {
    /// Made up, for a pattern.
    pub name: Ident,
    /// Without its `&` or `&mut`.
    pub ty: Type,
    pub is_borrowed: bool,
    pub role: Role,
    /// `#[range]` and its kin.
    checks: Vec<syn::Attribute>,
}

#[derive(Clone)]
pub enum Role {
    Input,
    Written,
    Accumulator,
    Coordinate(usize),
    Context,
    Uniform,
    /// A uniform that is a buffer.
    Gathered(Box<BufferType>),
}

impl Kernel {
    /// Reads a function and the tokens between the parentheses of its `#[kernel(…)]`.
    pub fn parse(file: u32, options: TokenStream, function: &syn::ItemFn) -> Result<Kernel> {
        let sig = &function.sig;
        let (mut module, mut fast_math, mut reduces) = (sig.ident.clone(), false, false);
        let option =
            syn::meta::parser(|option| {
                match option.path.get_ident().map(Ident::to_string).as_deref() {
                    Some("fast_math") => fast_math = true,
                    Some("reduce") => reduces = true,
                    Some("module") => module = option.value()?.parse()?,
                    _ => return Err(option.error(
                        "unknown option: a kernel's are `fast_math`, `reduce` and `module = name`",
                    )),
                }
                Ok(())
            });
        option
            .parse2(options)
            .map_err(|error| syn_error(file, &error))?;
        if sig.constness.is_some()
            || sig.asyncness.is_some()
            || !matches!(sig.safety, syn::Safety::Default)
            || sig.abi.is_some()
        {
            refuse!(
                span_of(file, &sig.ident),
                "a kernel is a plain `fn`: remove `const`, `async`, `unsafe` or `extern`"
            );
        }
        if let Some(generic) = sig.generics.params.first() {
            refuse!(
                span_of(file, generic),
                "a kernel has no generic parameters: write a generic `#[helper]`, and a kernel for each type"
            );
        }
        let returned = returned(sig);
        let mut parameters = Vec::<Parameter>::new();
        for (place, input) in sig.inputs.iter().enumerate() {
            let (span, mut parameter) =
                (span_of(file, input), Parameter::parse(file, place, input)?);
            let has = |test: fn(&Role) -> bool| parameters.iter().any(|other| test(&other.role));
            match (&parameter.role, parameter.is_borrowed, returned.is_some()) {
                (Role::Input, false, _) if reduces && place == 0 => {
                    parameter.role = Role::Accumulator
                }
                _ if reduces && place == 0 => refuse!(
                    span,
                    "a reduction kernel's first parameter is its accumulator, by value"
                ),
                (Role::Written, _, true) => refuse!(
                    span,
                    "this kernel returns its element, so it cannot write one through `&mut` too: keep one of the two"
                ),
                (Role::Written, ..) if has(|role| matches!(role, Role::Written)) => refuse!(
                    span,
                    "a kernel has one output: write a `#[pipeline]` for several"
                ),
                (Role::Input, true, true) => refuse!(
                    span,
                    "a kernel that returns its element takes its inputs by value: remove the `&`"
                ),
                (Role::Context, ..) if has(|role| matches!(role, Role::Context)) => {
                    refuse!(span, "a kernel has one `KernelContext`: remove this one")
                }
                _ => {}
            }
            parameters.push(parameter);
        }
        let form = match returned {
            Some(returned) if reduces => reduction(file, function, returned, &parameters)?,
            Some(returned) => Form::Returns(returned.clone()),
            None if reduces => refuse!(
                span_of(file, &sig.ident),
                "a reduction kernel returns its new accumulator"
            ),
            None => in_place(file, sig, &parameters)?,
        };
        Ok(Kernel {
            name: sig.ident.clone(),
            module,
            fast_math,
            parameters,
            form,
        })
    }

    pub fn is_reduction(&self) -> bool {
        matches!(self.form, Form::Reduces { .. })
    }

    /// Those that the compiled function takes, in its order.
    pub fn launch_parameters(&self) -> impl Iterator<Item = &Parameter> {
        let is_passed = |parameter: &&Parameter| {
            !matches!(parameter.role, Role::Coordinate(_) | Role::Accumulator)
        };
        self.parameters.iter().filter(is_passed)
    }

    /// The elements of the buffers that follow the launch's parameters.
    pub fn outputs(&self) -> Vec<&Type> {
        match &self.form {
            Form::Writes => Vec::new(),
            Form::Reduces {
                result: Type::Tuple(results),
                ..
            } => results.elems.iter().collect(),
            Form::Returns(result) | Form::Reduces { result, .. } => vec![result],
        }
    }

    pub fn signature_bits(&self) -> u32 {
        let bit = |parameter: &Parameter| match parameter.role {
            Role::Input => IN,
            Role::Written | Role::Accumulator => OUT,
            Role::Coordinate(dimension) => XYZ[dimension],
            Role::Context => CONTEXT,
            Role::Uniform | Role::Gathered(_) => USR,
        };
        let form = match self.form {
            Form::Returns(_) => KERNEL | OUT,
            Form::Writes => 0,
            Form::Reduces { .. } => REDUCE,
        };
        self.parameters
            .iter()
            .map(bit)
            .fold(form, |bits, bit| bits | bit)
    }
}

impl Parameter {
    fn parse(file: u32, place: usize, input: &syn::FnArg) -> Result<Parameter> {
        let span = span_of(file, input);
        let syn::FnArg::Typed(typed) = input else {
            refuse!(span, "a kernel is a free function: remove `self`");
        };
        let name = match &*typed.pat {
            syn::Pat::Ident(pattern) => pattern.ident.clone(),
            pattern => Ident::new(&format!("parameter_{place}"), pattern.span()),
        };
        let (ty, is_borrowed, is_mutable) = match ungrouped(&typed.ty) {
            Type::Reference(reference) => (
                ungrouped(&reference.elem),
                true,
                reference.mutability.is_some(),
            ),
            ty => (ty, false, false),
        };
        let is_named = |wanted: &str| matches!(ty, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == wanted));
        let is_uniform = find_attribute(&typed.attrs, "uniform").is_some();
        let is_context = is_named("KernelContext");
        let coordinate = COORDINATES.iter().position(|coordinate| name == coordinate);
        let role = match (coordinate, buffer_type(file, ty, "In")?) {
            _ if is_uniform && (is_context || coordinate.is_some()) => refuse!(
                span,
                "`{name}` comes from the launch, so it cannot be a `#[uniform]`: remove that, or rename it"
            ),
            (Some(dimension), _) if is_named("i32") && !is_borrowed => Role::Coordinate(dimension),
            (Some(_), _) => refuse!(
                span,
                "`{name}` is the element's coordinate, so its type is `i32`: change the type or the name"
            ),
            _ if is_context && !is_mutable => Role::Context,
            _ if is_context || name == "context" && !is_uniform => refuse!(
                span,
                "`{name}` describes the launch, so its type is `KernelContext`: change the type or the name"
            ),
            _ if is_uniform && is_mutable => refuse!(
                span,
                "all elements share a uniform, so it cannot change: remove `mut`"
            ),
            (_, Some(buffer)) if is_uniform && !is_borrowed => Role::Gathered(Box::new(buffer)),
            (_, Some(_)) => refuse!(
                span,
                "a whole buffer is a uniform, by value: write `#[uniform] {name}: In<…>`"
            ),
            _ if is_uniform => Role::Uniform,
            _ if is_mutable => Role::Written,
            _ => Role::Input,
        };
        let checks = ["range", "multiple_of", "default"]
            .map(|name| find_attribute(&typed.attrs, name).cloned());
        let checks = Vec::from_iter(checks.into_iter().flatten());
        if let (Some(check), false) = (checks.first(), is_uniform) {
            refuse!(
                span_of(file, check),
                "this attribute goes on a `#[uniform]`"
            );
        }
        Ok(Parameter {
            name,
            ty: ty.clone(),
            is_borrowed,
            role,
            checks,
        })
    }

    pub fn is_uniform(&self) -> bool {
        matches!(self.role, Role::Uniform | Role::Gathered(_))
    }
}

fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) => {
            ungrouped(elem)
        }
        _ => ty,
    }
}

fn returned(sig: &syn::Signature) -> Option<&Type> {
    let syn::ReturnType::Type(_, ty) = &sig.output else {
        return None;
    };
    Some(ungrouped(ty)).filter(|ty| !matches!(ty, Type::Tuple(unit) if unit.elems.is_empty()))
}

fn in_place(file: u32, sig: &syn::Signature, parameters: &[Parameter]) -> Result<Form> {
    if !parameters
        .iter()
        .any(|parameter| matches!(parameter.role, Role::Written))
    {
        refuse!(
            span_of(file, &sig.ident),
            "this kernel has no output: return an element, or take one by `&mut`"
        );
    }
    for (parameter, input) in parameters.iter().zip(&sig.inputs) {
        if let (Role::Input, false) = (&parameter.role, parameter.is_borrowed) {
            refuse!(
                span_of(file, input),
                "a kernel that writes through `&mut` takes its inputs by reference: add `&`, or `#[uniform]`"
            );
        }
    }
    Ok(Form::Writes)
}

fn reduction(
    file: u32,
    function: &syn::ItemFn,
    accumulator: &Type,
    parameters: &[Parameter],
) -> Result<Form> {
    let span = span_of(file, &function.sig.ident);
    if !parameters
        .iter()
        .any(|parameter| matches!(parameter.role, Role::Input))
    {
        refuse!(
            span,
            "a reduction kernel takes an accumulator and at least one input"
        );
    }
    let part = |name: &str, count: usize, shape: &str| {
        let found = function
            .block
            .stmts
            .iter()
            .find_map(|statement| match statement {
                syn::Stmt::Item(syn::Item::Fn(part)) if part.sig.ident == name => Some(&part.sig),
                _ => None,
            });
        match found {
            Some(sig) if sig.inputs.len() != count || returned(sig).is_none() => {
                refuse!(
                    span_of(file, sig),
                    "with an accumulator of type `A`, this is `fn {name}{shape}`"
                )
            }
            None if name != "finish" => refuse!(
                span,
                "with an accumulator of type `A`, a reduction kernel's body has `fn {name}{shape}`"
            ),
            _ => Ok(found.and_then(returned)),
        }
    };
    part("initial", 0, "() -> A")?;
    part("combine", 2, "(a: A, b: A) -> A")?;
    let finished = part("finish", 1, "(total: A) -> R")?;
    Ok(Form::Reduces {
        result: finished.unwrap_or(accumulator).clone(),
        has_finish: finished.is_some(),
    })
}
