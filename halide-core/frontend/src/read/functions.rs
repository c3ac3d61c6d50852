//! Reading functions: pipelines, kernels, helpers, `const fn`s and methods.

use super::Reader;
use super::items::mutability;
use crate::ast::{Form, Function, Parameter, Pattern, Type, TypeForm};
use crate::index::{ExtentOf, Item, KernelItem, PipelineItem, word};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::kernel::Kernel;
use halide_manifest::{ParameterKind, Signature, attribute_arguments, find_attribute, refuse};

/// The attributes of a parameter that a signature or a launch gives a meaning to.
const ON_PARAMETERS: [&str; 5] = ["default", "extent_of", "multiple_of", "range", "uniform"];

impl Reader<'_> {
    /// `written` is the function before its `cfg`s were applied. A member of a trait, or of a
    /// trait's `impl`, needs no mark.
    pub fn function_item(
        &mut self,
        function: &syn::ItemFn,
        written: &syn::ItemFn,
        is_of_trait: bool,
    ) -> Item {
        let attribute = |name| find_attribute(&function.attrs, name);
        if let Some(attribute) = attribute("pipeline") {
            let signature = Signature::parse(self.file, attribute_arguments(attribute), function);
            Item::Pipeline(signature.and_then(|signature| self.pipeline(&signature, function)))
        } else if attribute("kernel").is_some() {
            // The key of a launch has the paths of this function, whatever its kind.
            let element = self.function(function, false);
            match self.kernel(function) {
                Ok(kernel) if kernel.is_reduction() => Item::Unusable(
                    "is a reduction kernel, which only Rust can launch: write a fold".into(),
                ),
                _ => Item::Function(element),
            }
        } else if attribute("helper").is_some() || function.sig.constness.is_some() || is_of_trait {
            let about_linking = ["export_name", "helper", "no_mangle", "unsafe"];
            let plain = self.attributes(&function.attrs, &about_linking);
            Item::Function(plain.and_then(|()| self.function(function, false)))
        } else if let Some(foreign) = self.exported_function(written) {
            Item::Foreign(foreign)
        } else if function.sig.abi.is_some() {
            Item::Unusable("has no symbol that a pipeline can call: make it `extern \"C\"` and `#[unsafe(no_mangle)]`".into())
        } else {
            Item::Unusable(
                "is an ordinary function: mark it `#[helper]` to call it from a pipeline".into(),
            )
        }
    }

    fn kernel(&self, function: &syn::ItemFn) -> Result<Kernel> {
        let options = find_attribute(&function.attrs, "kernel").map(attribute_arguments);
        Kernel::parse(self.file, options.unwrap_or_default(), function)
    }

    /// The pipeline that runs a kernel over whole buffers.
    pub fn launch(&mut self, function: &syn::ItemFn, ordinal: u32) -> Result<PipelineItem> {
        let kernel = self.kernel(function)?;
        let (signature, launch) = kernel.launch(self.file, function)?;
        let parameters = kernel.launch_parameters();
        let kernel = KernelItem {
            ordinal,
            signature: kernel.signature_bits(),
            is_uniform: parameters.map(|parameter| parameter.is_uniform()).collect(),
        };
        Ok(PipelineItem {
            kernel: Some(kernel),
            ..self.pipeline(&signature, &launch)?
        })
    }

    fn pipeline(&mut self, signature: &Signature, item: &syn::ItemFn) -> Result<PipelineItem> {
        let instances = signature.instances.iter();
        let instances = instances.map(|arguments| self.generic_arguments(arguments));
        let instances = instances.collect::<Result<_>>()?;
        let extents_of = signature
            .parameters
            .iter()
            .map(|parameter| match &parameter.kind {
                ParameterKind::ExtentOf(stage, dimension) => Some(ExtentOf {
                    stage: word(stage).to_string(),
                    dimension: *dimension,
                    span: self.span(stage),
                }),
                _ => None,
            });
        Ok(PipelineItem {
            extents_of: extents_of.collect(),
            function: Function {
                span: self.at(signature.name.span()),
                ..self.function(item, true)?
            },
            fast_math: signature.fast_math,
            instances,
            kernel: None,
        })
    }

    fn function(&mut self, item: &syn::ItemFn, is_pipeline: bool) -> Result<Function> {
        let syn::ItemFn {
            // They have decided what kind of function this is.
            attrs: _,
            vis: _,
            modifiers,
            sig,
            block,
        } = item;
        let syn::Signature {
            // These three change where it may be called, and not what it gives.
            constness: _,
            safety: _,
            abi: _,
            asyncness,
            fn_token: _,
            ident,
            generics,
            paren_token: _,
            inputs,
            variadic,
            output,
        } = sig;
        self.parsed(modifiers.require_empty())?;
        self.absent(asyncness, "`async` functions")?;
        self.absent(variadic, "variadic functions")?;
        let span = self.at(ident.span());
        self.open_generics = Some(self.generics(generics)?);
        let parameters = inputs.iter().map(|input| self.parameter(input));
        let parameters = parameters.collect::<Result<_>>();
        let generics = self.open_generics.take().unwrap_or_default();
        let has_body = !matches!(
            block.stmts[..],
            [syn::Stmt::Expr(syn::Expr::Infer(_), None)]
        );
        Ok(Function {
            name: word(ident),
            span,
            parameters: parameters?,
            generics,
            result: self.result_type(output, span)?,
            body: has_body
                .then(|| self.statements(block, is_pipeline))
                .transpose()?,
        })
    }

    fn parameter(&mut self, input: &syn::FnArg) -> Result<Parameter> {
        let typed = match input {
            syn::FnArg::Typed(typed) => typed,
            syn::FnArg::Receiver(receiver) => return self.receiver(receiver),
        };
        let syn::PatType {
            attrs,
            pat,
            colon_token: _,
            ty,
        } = typed;
        self.attributes(attrs, &ON_PARAMETERS)?;
        let mut argument = |name| {
            let Some(attribute) = find_attribute(attrs, name) else {
                return Ok(None);
            };
            let value = self.parsed(attribute.parse_args())?;
            self.expr(&value).map(Some)
        };
        Ok(Parameter {
            range: argument("range")?,
            multiple_of: argument("multiple_of")?,
            default: argument("default")?,
            pattern: self.pattern(pat)?,
            ty: self.ty(ty)?,
        })
    }

    fn receiver(&mut self, receiver: &syn::Receiver) -> Result<Parameter> {
        let syn::Receiver {
            attrs,
            mutability: is_mutable,
            self_token,
            kind,
        } = receiver;
        self.no_attributes(attrs)?;
        let span = self.at(self_token.span);
        let ty = match kind {
            syn::ReceiverKind::Value => self.self_type(span),
            syn::ReceiverKind::Reference(_, _, keyword) => Type {
                span,
                form: TypeForm::Reference(mutability(keyword), Box::new(self.self_type(span))),
            },
            syn::ReceiverKind::Typed(_, ty) => self.ty(ty)?,
            _ => refuse!(
                span,
                "a pipeline has no such receiver: take `self`, `&self` or `&mut self`"
            ),
        };
        Ok(Parameter {
            pattern: self.binding(span, "self".into(), is_mutable.is_some()),
            ty,
            range: None,
            multiple_of: None,
            default: None,
        })
    }

    /// A pattern that declares a variable whose name no item can have.
    pub(super) fn binding(
        &mut self,
        span: Span,
        name: crate::ast::Word,
        is_mutable: bool,
    ) -> Pattern {
        let form = Form::Name {
            path: Box::new(self.made_name(span, name)),
            borrows: None,
            is_mutable,
            also: None,
        };
        self.pattern_of(span, form)
    }

    pub(super) fn result_type(&mut self, result: &syn::ReturnType, span: Span) -> Result<Type> {
        match result {
            syn::ReturnType::Type(_, ty) => self.ty(ty),
            syn::ReturnType::Default => Ok(Type {
                span,
                form: TypeForm::Tuple(Vec::new()),
            }),
        }
    }
}
