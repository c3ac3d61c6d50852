//! A pipeline, a kernel or a helper in the source, and how places in it are named to its macro.

use halide_core::diagnostic::{Position, Result, Span};
use halide_core::manifest::kernel::Kernel;
use halide_core::manifest::{ItemTokens, TokenRange, for_each_closure};
use halide_core::syntax::{
    Signature, attribute_arguments, compiled_attribute, find_attribute, span_of,
};
use syn::ext::IdentExt;
use syn::visit::Visit;

pub struct Function {
    pub name: String,
    pub name_span: Span,
    pub fingerprint: String,
    /// `None` for a helper. A pipeline's macro finds the same error by itself.
    pub signature: Option<Result<Signature>>,
    /// The first bar of each closure, in the manifest's order.
    pub closures: Vec<Span>,
    /// The generic parameters, and the names that items inside the body declare.
    inner_names: Vec<String>,
    /// The start and end of each token.
    tokens: Vec<(Position, Position)>,
}

impl Function {
    pub fn new(file: u32, function: &syn::ItemFn) -> Function {
        let attribute = compiled_attribute(&function.attrs);
        let options = attribute.map(attribute_arguments).unwrap_or_default();
        let ItemTokens { fingerprint, spans } = ItemTokens::new(options.clone(), function);
        let mut closures = Vec::new();
        for_each_closure(&mut function.block.clone(), &mut |closure, _| {
            if let syn::Expr::Closure(closure) = closure {
                closures.push(span_of(file, &closure.inputs_begin));
            }
        });
        let mut inner_names = InnerNames(Vec::new());
        inner_names.visit_generics(&function.sig.generics);
        inner_names.visit_block(&function.block);
        let position = |place: proc_macro2::LineColumn| Position {
            line: place.line as u32,
            column: place.column as u32,
        };
        Function {
            name: function.sig.ident.unraw().to_string(),
            name_span: span_of(file, &function.sig.ident),
            fingerprint,
            signature: attribute.map(|_| match find_attribute(&function.attrs, "kernel") {
                Some(_) => Ok(Kernel::parse(file, options, function)?
                    .launch(file, function)?
                    .0),
                None => Signature::parse(file, options, function),
            }),
            closures,
            inner_names: inner_names.0,
            tokens: spans
                .iter()
                .map(|span| (position(span.start()), position(span.end())))
                .collect(),
        }
    }

    /// The tokens that a span covers, if it starts inside this function.
    pub fn tokens_of(&self, span: Span) -> Option<TokenRange> {
        if span.file != self.name_span.file {
            return None;
        }
        let first = self.tokens.partition_point(|(_, end)| *end <= span.start);
        self.tokens
            .get(first)
            .filter(|(start, _)| *start <= span.start)?;
        let past = self.tokens.partition_point(|(start, _)| *start < span.end);
        let (first, last) = (first as u32, past.saturating_sub(1).max(first) as u32);
        Some(TokenRange { first, last })
    }

    /// Whether a path surely means the same outside the function as inside it.
    pub fn is_outer_path(&self, path: &str) -> bool {
        let first = path.split("::").next().unwrap_or_default();
        !self
            .inner_names
            .iter()
            .any(|name| name == first || name == "*")
    }

    pub fn token_count(&self) -> usize {
        self.tokens.len()
    }
}

struct InnerNames(Vec<String>);

impl Visit<'_> for InnerNames {
    fn visit_type_param(&mut self, parameter: &syn::TypeParam) {
        self.0.push(parameter.ident.to_string());
    }

    fn visit_const_param(&mut self, parameter: &syn::ConstParam) {
        self.0.push(parameter.ident.to_string());
    }

    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Const(item) => self.0.push(item.ident.to_string()),
            syn::Item::Static(item) => self.0.push(item.ident.to_string()),
            syn::Item::Struct(item) => self.0.push(item.ident.to_string()),
            syn::Item::Type(item) => self.0.push(item.ident.to_string()),
            syn::Item::Use(item) => self.visit_use_tree(&item.tree),
            _ => {}
        }
    }

    fn visit_use_name(&mut self, name: &syn::UseName) {
        self.0.push(name.ident.to_string());
    }

    fn visit_use_rename(&mut self, rename: &syn::UseRename) {
        self.0.push(rename.rename.to_string());
    }

    fn visit_use_glob(&mut self, _: &syn::UseGlob) {
        self.0.push("*".to_owned());
    }
}
