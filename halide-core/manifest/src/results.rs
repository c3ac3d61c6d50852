//! What a pipeline returns, read from the syntax of its type alone.

use crate::diagnostic::Result;
use crate::refuse;
use crate::signature::{BufferType, buffer_type};
use crate::span::span_of;

/// One result: the whole returned type, or a member of a tuple that holds an `Out` or a `Vec`.
#[derive(Clone)]
pub enum Returned {
    Grid(Box<BufferType>),
    /// A `Vec` of such items.
    List(Shape),
    Value(Shape),
}

/// How a value is made of the elements that compiled code writes, which are its *parts*.
#[derive(Clone)]
pub enum Shape {
    /// A scalar or an array of them. Any type that is none of the others is taken for one.
    Element(Box<syn::Type>),
    /// A `usize`, whose part is a `u64`.
    Size,
    Tuple(Vec<Shape>),
    /// Its first part is a `bool` that says `Some`.
    Option(Box<Shape>),
}

impl Returned {
    pub(crate) fn all(file: u32, returned: &syn::ReturnType) -> Result<Vec<Returned>> {
        let syn::ReturnType::Type(_, ty) = returned else {
            return Ok(Vec::new());
        };
        if let syn::Type::Tuple(tuple) = bare(ty) {
            let members = tuple.elems.iter().map(|member| Returned::of(file, member));
            let members = members.collect::<Result<Vec<_>>>()?;
            let is_value = |member: &Returned| matches!(member, Returned::Value(_));
            if members.is_empty() || !members.iter().all(is_value) {
                return Ok(members);
            }
        }
        Ok(vec![Returned::of(file, ty)?])
    }

    fn of(file: u32, ty: &syn::Type) -> Result<Returned> {
        Ok(match (buffer_type(file, ty, "Out")?, content(ty, "Vec")) {
            (Some(buffer), _) => Returned::Grid(Box::new(buffer)),
            (None, Some(item)) => Returned::List(Shape::of(file, item)?),
            (None, None) => Returned::Value(Shape::of(file, ty)?),
        })
    }
}

impl Shape {
    fn of(file: u32, ty: &syn::Type) -> Result<Shape> {
        if let Some(content) = content(ty, "Option") {
            return Ok(Shape::Option(Box::new(Shape::of(file, content)?)));
        }
        let name = last_segment(ty).map(|last| last.ident.to_string());
        Ok(match (bare(ty), name.as_deref()) {
            (syn::Type::Tuple(tuple), _) => {
                let members = tuple.elems.iter().map(|member| Shape::of(file, member));
                Shape::Tuple(members.collect::<Result<_>>()?)
            }
            (_, Some("usize")) => Shape::Size,
            (_, Some("Out" | "Vec")) => refuse!(
                span_of(file, ty),
                "an `Out` or a `Vec` is returned alone or in a tuple, and not inside another result"
            ),
            (_, Some("In" | "InOut" | "Stage")) => refuse!(
                span_of(file, ty),
                "a pipeline returns a stage as `Out<T, N>`"
            ),
            _ => Shape::Element(Box::new(ty.clone())),
        })
    }

    /// The type of each part, in order.
    pub fn parts(&self) -> Vec<syn::Type> {
        match self {
            Shape::Element(ty) => vec![(**ty).clone()],
            Shape::Size => vec![syn::parse_quote!(::core::primitive::u64)],
            Shape::Tuple(members) => members.iter().flat_map(Shape::parts).collect(),
            Shape::Option(content) => [
                vec![syn::parse_quote!(::core::primitive::bool)],
                content.parts(),
            ]
            .concat(),
        }
    }
}

/// Without the parentheses, and the invisible ones that macros add.
fn bare(ty: &syn::Type) -> &syn::Type {
    match ty {
        syn::Type::Paren(inner) => bare(&inner.elem),
        syn::Type::Group(inner) => bare(&inner.elem),
        _ => ty,
    }
}

pub(crate) fn last_segment(ty: &syn::Type) -> Option<&syn::PathSegment> {
    match bare(ty) {
        syn::Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// The `T` of `Name<T>`.
fn content<'a>(ty: &'a syn::Type, name: &str) -> Option<&'a syn::Type> {
    let last = last_segment(ty).filter(|last| last.ident == name)?;
    let syn::PathArguments::AngleBracketed(arguments) = &last.arguments else {
        return None;
    };
    match Vec::from_iter(&arguments.args)[..] {
        [syn::GenericArgument::Type(content)] => Some(content),
        _ => None,
    }
}
