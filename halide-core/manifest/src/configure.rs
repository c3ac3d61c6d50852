//! Applies `#[cfg]`, `#[cfg_attr]` and `cfg!` inside an item.
//!
//! rustc gives an attribute macro its item with all of these still in it. The build script and the
//! macro both take them out here, with the same answers, so that nothing later meets one.

use crate::for_each_macro_argument;
use proc_macro2::{TokenStream, TokenTree};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Expr, Meta, Pat};

/// Attributes that change nothing about what an item computes.
const INERT: [&str; 15] = [
    "allow",
    "clippy",
    "cold",
    "deny",
    "deprecated",
    "diagnostic",
    "doc",
    "expect",
    "forbid",
    "inline",
    "must_use",
    "non_exhaustive",
    "rustfmt",
    "track_caller",
    "warn",
];

pub fn is_inert(attribute: &Attribute) -> bool {
    let first = attribute.path().segments.first();
    first.is_some_and(|first| INERT.iter().any(|name| first.ident == name))
}

/// Holds the function that says whether a predicate, such as `not(unix)`, holds.
pub struct Configurer<'a>(pub &'a mut dyn FnMut(TokenStream) -> bool);

impl Configurer<'_> {
    /// Whether what has these attributes stays. Each `cfg_attr` is expanded, and each `cfg` that
    /// holds is removed.
    pub fn keeps(&mut self, attributes: &mut Vec<Attribute>) -> bool {
        let mut is_kept = true;
        for attribute in std::mem::take(attributes) {
            if let Some([predicate]) = arguments(&attribute, "cfg").as_deref() {
                if !(is_kept && (self.0)(predicate.clone())) {
                    is_kept = false;
                    attributes.push(attribute);
                }
            } else if let Some([predicate, inner @ ..]) =
                arguments(&attribute, "cfg_attr").as_deref()
            {
                let parse = |tokens| Attribute::parse_outer.parse2(quote::quote!(#[#tokens]));
                let mut inner = Vec::from_iter(inner.iter().flat_map(parse).flatten());
                if inner.iter().all(is_inert) {
                    attributes.push(attribute);
                } else if (self.0)(predicate.clone()) {
                    is_kept &= self.keeps(&mut inner);
                    attributes.extend(inner);
                }
            } else {
                attributes.push(attribute);
            }
        }
        is_kept
    }

    /// Configures what is inside an item, but not the items nested in it.
    pub fn item(&mut self, item: &mut syn::Item) {
        visit_mut::visit_item_mut(self, item);
    }

    fn retain<T, P: Default>(
        &mut self,
        list: &mut Punctuated<T, P>,
        attributes: fn(&mut T) -> Option<&mut Vec<Attribute>>,
    ) {
        let mut is_kept = |each: &mut T| attributes(each).is_none_or(|own| self.keeps(own));
        let kept = Vec::from_iter(list.iter_mut().map(&mut is_kept));
        if kept.contains(&false) {
            let all = std::mem::take(list).into_iter().zip(kept);
            list.extend(all.filter_map(|(each, is_kept)| is_kept.then_some(each)));
        }
    }
}

impl VisitMut for Configurer<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    /// A `cfg` that fails where nothing can be removed stays, and is refused later.
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        self.keeps(attributes);
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.retain_mut(|statement| {
            let attributes = match statement {
                syn::Stmt::Local(local) => Some(&mut local.attrs),
                syn::Stmt::Item(item) => item_attributes(item),
                syn::Stmt::Expr(expr, _) => leading_attributes(expr),
                syn::Stmt::Macro(call) => Some(&mut call.attrs),
            };
            attributes.is_none_or(|attributes| self.keeps(attributes))
        });
        visit_mut::visit_block_mut(self, block);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Array(syn::ExprArray { elems: list, .. })
            | Expr::Tuple(syn::ExprTuple { elems: list, .. })
            | Expr::Call(syn::ExprCall { args: list, .. })
            | Expr::MethodCall(syn::ExprMethodCall { args: list, .. }) => {
                self.retain(list, leading_attributes);
            }
            Expr::Struct(literal) => {
                self.retain(&mut literal.fields, |field| Some(&mut field.attrs))
            }
            Expr::Match(choice) => choice.arms.retain_mut(|arm| self.keeps(&mut arm.attrs)),
            Expr::Closure(closure) => self.retain(&mut closure.inputs, parameter_attributes),
            Expr::Macro(call) => {
                if let Some(truth) = self.truth(&call.mac) {
                    *expr = truth;
                }
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_stmt_mut(&mut self, statement: &mut syn::Stmt) {
        if let syn::Stmt::Macro(call) = statement
            && let Some(truth) = self.truth(&call.mac)
        {
            *statement = syn::Stmt::Expr(truth, call.semi_token);
        }
        visit_mut::visit_stmt_mut(self, statement);
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        if !mentions_cfg(call.tokens.clone()) {
            return;
        }
        if call.path.is_ident("vec")
            && let Ok(mut items) =
                call.parse_body_with(Punctuated::<Expr, syn::Token![,]>::parse_terminated)
        {
            self.retain(&mut items, leading_attributes);
            call.tokens = quote::quote!(#items);
        }
        for_each_macro_argument(call, &mut |argument| self.visit_expr_mut(argument));
    }

    fn visit_pat_struct_mut(&mut self, pattern: &mut syn::PatStruct) {
        self.retain(&mut pattern.fields, |field| Some(&mut field.attrs));
        visit_mut::visit_pat_struct_mut(self, pattern);
    }

    fn visit_signature_mut(&mut self, signature: &mut syn::Signature) {
        self.retain(&mut signature.inputs, |input| match input {
            syn::FnArg::Receiver(receiver) => Some(&mut receiver.attrs),
            syn::FnArg::Typed(typed) => Some(&mut typed.attrs),
        });
        visit_mut::visit_signature_mut(self, signature);
    }

    fn visit_generics_mut(&mut self, generics: &mut syn::Generics) {
        self.retain(&mut generics.params, |parameter| match parameter {
            syn::GenericParam::Lifetime(parameter) => Some(&mut parameter.attrs),
            syn::GenericParam::Type(parameter) => Some(&mut parameter.attrs),
            syn::GenericParam::Const(parameter) => Some(&mut parameter.attrs),
        });
        visit_mut::visit_generics_mut(self, generics);
    }

    fn visit_fields_mut(&mut self, fields: &mut syn::Fields) {
        if let syn::Fields::Named(syn::FieldsNamed { named: list, .. })
        | syn::Fields::Unnamed(syn::FieldsUnnamed { unnamed: list, .. }) = fields
        {
            self.retain(list, |field| Some(&mut field.attrs));
        }
        visit_mut::visit_fields_mut(self, fields);
    }

    fn visit_item_enum_mut(&mut self, item: &mut syn::ItemEnum) {
        self.retain(&mut item.variants, |variant| Some(&mut variant.attrs));
        visit_mut::visit_item_enum_mut(self, item);
    }
}

impl Configurer<'_> {
    /// The literal that a `cfg!` stands for.
    fn truth(&mut self, call: &syn::Macro) -> Option<Expr> {
        let name = &call.path.segments.last()?.ident;
        let [predicate] = &split_at_commas(call.tokens.clone())[..] else {
            return None;
        };
        (name == "cfg").then(|| {
            let literal = syn::LitBool::new((self.0)(predicate.clone()), name.span());
            syn::parse_quote!(#literal)
        })
    }
}

fn mentions_cfg(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == "cfg" || name == "cfg_attr",
        TokenTree::Group(group) => mentions_cfg(group.stream()),
        _ => false,
    })
}

fn arguments(attribute: &Attribute, name: &str) -> Option<Vec<TokenStream>> {
    match &attribute.meta {
        Meta::List(list) if list.path.is_ident(name) => Some(split_at_commas(list.tokens.clone())),
        _ => None,
    }
}

pub fn split_at_commas(tokens: TokenStream) -> Vec<TokenStream> {
    let tokens = Vec::from_iter(tokens);
    let is_comma = |token: &_| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',');
    let parts = tokens.split(is_comma).filter(|part| !part.is_empty());
    parts.map(|part| part.iter().cloned().collect()).collect()
}

/// Gives the `attrs` of whichever of these variants a node is.
macro_rules! attributes_of {
    ($node:expr, $kind:ident: $($variant:ident)*) => {
        match $node {
            $(syn::$kind::$variant(node) => Some(&mut node.attrs),)*
            _ => None,
        }
    };
}

pub fn item_attributes(item: &mut syn::Item) -> Option<&mut Vec<Attribute>> {
    attributes_of!(item, Item:
        Const Enum ExternCrate Fn ForeignMod Impl Macro Mod Static Struct Trait TraitAlias Type Union Use)
}

fn parameter_attributes(pattern: &mut Pat) -> Option<&mut Vec<Attribute>> {
    attributes_of!(pattern, Pat: Ident Paren Path Reference Slice Struct Tuple TupleStruct Type Wild)
}

/// The attributes written before an expression, which the parser gives to its leftmost operand.
fn leading_attributes(expr: &mut Expr) -> Option<&mut Vec<Attribute>> {
    match expr {
        Expr::Assign(syn::ExprAssign { left, .. })
        | Expr::Binary(syn::ExprBinary { left, .. })
        | Expr::Cast(syn::ExprCast { expr: left, .. }) => leading_attributes(left),
        _ => attributes_of!(expr, Expr:
            Array Block Break Call Closure Const Continue Field ForLoop Group If Index Infer Let Lit Loop Macro
            Match MethodCall Paren Path Range Reference Repeat Return Struct Try Tuple Unary Unsafe While),
    }
}
