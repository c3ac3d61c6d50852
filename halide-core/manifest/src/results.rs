//! What a pipeline returns, read from the syntax of its type alone.

use crate::diagnostic::Result;
use crate::signature::{BufferType, buffer_type};

/// One result: the whole returned type, or a member of it if it is a tuple.
#[derive(Clone)]
pub enum Returned {
    Grid(Box<BufferType>),
    /// A `Vec` of such items.
    List(syn::Type),
    Value(syn::Type),
}

impl Returned {
    /// With whether they are in a tuple.
    pub(crate) fn all(file: u32, returned: &syn::ReturnType) -> Result<(Vec<Returned>, bool)> {
        let syn::ReturnType::Type(_, ty) = returned else {
            return Ok((Vec::new(), true));
        };
        let syn::Type::Tuple(tuple) = bare(ty) else {
            return Ok((vec![Returned::of(file, ty)?], false));
        };
        let members = tuple.elems.iter().map(|member| Returned::of(file, member));
        Ok((members.collect::<Result<_>>()?, true))
    }

    fn of(file: u32, ty: &syn::Type) -> Result<Returned> {
        Ok(match (buffer_type(file, ty, "Out")?, content(ty, "Vec")) {
            (Some(buffer), _) => Returned::Grid(Box::new(buffer)),
            (None, Some(item)) => Returned::List(item.clone()),
            (None, None) => Returned::Value(ty.clone()),
        })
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
