//! What written types mean, and the generic arguments of items.

use super::types::{ITEMS, NAMED, USIZE};
use super::{Binding, Inference, Instance, Meaning, Shape, Ty};
use crate::ast::{Bound, Generic, Generics, Impl, Node, Path, Type, TypeForm, Word};
use crate::eval::Value;
use crate::index::{Definition, Index, Item, ItemId, ModuleId, Namespace, Resolution, readable};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::{Diagnostic, Result, Span};
use halide_manifest::{limits, refuse};

/// Types of ours that another crate may define or pass on. rustc confirms that it is the same type.
const KNOWN_BY_NAME: [&str; 12] = [
    "AnyStage",
    "In",
    "InOut",
    "KernelContext",
    "Loop",
    "Out",
    "Stage",
    "bf16",
    "c_double",
    "c_float",
    "c_int",
    "f16",
];

impl Index {
    /// Those of the item's `trait` or `impl`, and then its own.
    pub(crate) fn all_generics(&self, item: ItemId) -> Result<Vec<&Generic>> {
        let parent = self.declared(item).membership.map(|it| it.parent);
        let mut all = Vec::new();
        for item in parent.into_iter().chain([item]) {
            all.extend(
                self.generics(item)?
                    .into_iter()
                    .flat_map(|own| &own.parameters),
            );
        }
        Ok(all)
    }

    /// The struct or the enum that a type is, unless it is `std`'s or the runtime's. `Peekable` is written as a program's
    /// own iterator would be, and counts as one.
    pub(crate) fn own_record(&self, ty: &Ty) -> Option<ItemId> {
        ty.record().filter(|&item| {
            self.library_name(item)
                .is_none_or(|name| name == "Peekable")
        })
    }

    /// Whether a struct, or some `impl` for it, bounds its generic parameter at `place` by `Fn(…)` or its kin.
    pub(super) fn calls_parameter(&self, record: ItemId, place: usize) -> bool {
        let calls = |generics: &Generics, name: &Word| {
            generics.predicates.iter().any(|(bounded, bounds)| {
                bounded.name() == Some(name) && bounds.iter().any(|bound| bound.call.is_some())
            })
        };
        let in_impl = |block: &Impl| {
            let TypeForm::Named(path) = &block.subject.form else {
                return false;
            };
            let argument = path
                .generics
                .last()
                .and_then(|given| given.get(place)?.name());
            argument.is_some_and(|name| calls(&block.generics, &name.into()))
                && self
                    .resolve(path, path.names.len(), Namespace::Types)
                    .definition
                    == Definition::Item(record)
        };
        let own = self.record(record).map(|record| &record.generics);
        own.is_some_and(|own| calls(own, &own.parameters[place].name)) || self.impls().any(in_impl)
    }

    pub(crate) fn instance(&self, item: ItemId, arguments: &[Ty]) -> Result<Instance> {
        let generics = self.all_generics(item)?.into_iter().zip(arguments);
        let bindings = generics.map(|(generic, argument)| Binding {
            name: generic.name.clone(),
            argument: argument.clone(),
        });
        Ok(Instance {
            item: Some(item),
            bindings: bindings.collect(),
        })
    }
}

impl<'i> Inference<'_, 'i> {
    /// Runs `work` where the names of an item's generic parameters stand for these arguments.
    pub(super) fn inside<T>(
        &mut self,
        item: ItemId,
        arguments: &[Ty],
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.read_in(self.index.instance(item, arguments)?, work)
    }

    pub(super) fn read_in<T>(
        &mut self,
        instance: Instance,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.around.instance, instance);
        let result = work(self);
        self.around.instance = outer;
        result
    }

    /// Adds an argument for each of an item's own generic parameters to `arguments`, which holds any
    /// that come before them. Those not given are unknown, or with `uses_defaults` their defaults.
    pub fn instantiate(
        &mut self,
        span: Span,
        item: ItemId,
        mut arguments: Vec<Ty>,
        given: &'i [Type],
        uses_defaults: bool,
    ) -> Result<Vec<Ty>> {
        let generics = self.index.all_generics(item)?;
        let open = &generics[arguments.len().min(generics.len())..];
        if given.len() > open.len() {
            let (wanted, given) = (open.len(), given.len());
            refuse!(span, "this takes {wanted} generic arguments, not {given}");
        }
        for (place, generic) in open.iter().enumerate() {
            let uses_default = uses_defaults || !given.is_empty();
            arguments.push(match (given.get(place), &generic.default) {
                (Some(ty), _) => match (&ty.form, &generic.constant) {
                    (TypeForm::Constant(value), Some(own)) => {
                        let own = self.inside(item, &arguments, |this| this.written(own))?;
                        self.length(value, Some(&own))?
                    }
                    _ => self.written(ty)?,
                },
                (None, Some(ty)) if uses_default => {
                    self.inside(item, &arguments, |this| this.written(ty))?
                }
                (None, _) => self.fresh(),
            });
        }
        Ok(arguments)
    }

    pub fn written(&mut self, ty: &'i Type) -> Result<Ty> {
        Ok(match &ty.form {
            TypeForm::Inferred => self.fresh(),
            TypeForm::Reference(mutability, inner) => {
                Ty::reference(*mutability, self.written(inner)?)
            }
            TypeForm::Tuple(parts) => Ty::tuple(self.all_written(parts)?),
            TypeForm::Array(element, Some(length)) => {
                Ty::array(self.written(element)?, self.length(length, Some(&USIZE))?)
            }
            TypeForm::Array(element, None) => Ty::slice(self.written(element)?),
            TypeForm::Function(parameters, result) => {
                Ty::function(self.all_written(parameters)?, self.written(result)?)
            }
            TypeForm::Hidden(bounds) => self
                .function_or_iterator(bounds)?
                .unwrap_or_else(|| self.hide(bounds)),
            TypeForm::Dynamic(bounds) => match self.function_or_iterator(bounds)? {
                Some(ty) => ty,
                None => refuse!(
                    ty.span,
                    "a pipeline has `dyn` only for `Fn(…)` and `Iterator<Item = …>`: use a generic parameter, `impl Trait` or an enum"
                ),
            },
            TypeForm::Constant(value) => self.length(value, None)?,
            TypeForm::Named(path) => match self.type_named(path, path.names.len(), true)? {
                Some(named) => named,
                // The parser cannot tell a constant's name from a type's.
                None => match self.global(path) {
                    Ok(Some((Meaning::Constant(value), _))) => count(ty.span, &value)?,
                    _ => return Err(self.missing(path, Namespace::Types)),
                },
            },
        })
    }

    pub fn all_written(&mut self, types: &'i [Type]) -> Result<Vec<Ty>> {
        types.iter().map(|ty| self.written(ty)).collect()
    }

    /// The type that has these bounds, if they are a function's or an iterator's.
    fn function_or_iterator(&mut self, bounds: &'i [Bound]) -> Result<Option<Ty>> {
        for bound in bounds {
            let name = self.trait_named(&bound.path, bound.path.names.len())?;
            match (name.and_then(|it| self.index.library_name(it)), &bound.call) {
                (_, Some(function)) => return self.written(function).map(Some),
                (Some("Iterator" | "IntoIterator"), _) => {
                    if let [(_, item)] = &bound.associated[..] {
                        return Ok(Some(Ty::made(ITEMS, [self.written(item)?])));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub(super) fn binding(&self, name: &Word) -> Option<Ty> {
        let mut bindings = self.around.instance.bindings.iter();
        Some(
            bindings
                .rfind(|binding| binding.name == *name)?
                .argument
                .clone(),
        )
    }

    /// The `trait` or `impl` whose member is being read.
    pub(super) fn enclosing_block(&self) -> Option<ItemId> {
        let item = self.around.instance.item?;
        match self.index.item(item) {
            Item::Impl(_) | Item::Trait(_) => Some(item),
            _ => Some(self.index.declared(item).membership?.parent),
        }
    }

    /// A generic parameter, or `Self`.
    fn parameter_named(&mut self, name: &Word) -> Result<Option<Ty>> {
        match (
            self.binding(name),
            self.enclosing_block().map(|it| self.index.item(it)),
        ) {
            (None, Some(Item::Impl(Ok(block)))) if &**name == "Self" => self
                .deeper(block.subject.span, |this| {
                    this.written(&block.subject).map(Some)
                }),
            (found, _) => Ok(found),
        }
    }

    /// The type that the first `length` names of a path stand for, if they stand for one.
    pub(super) fn type_named(
        &mut self,
        path: &'i Path,
        length: usize,
        uses_defaults: bool,
    ) -> Result<Option<Ty>> {
        if let Some(qualifier) = &path.qualifier {
            let subject = self.written(qualifier)?;
            return self.qualified_type(path, subject).map(Some);
        }
        let parameter = self
            .parameter_named(&path.names[0])?
            .filter(|_| !path.is_global);
        let (mut ty, used) = match parameter {
            Some(ty) => (ty, 1),
            None => {
                let found = self.resolve(path, length, Namespace::Types)?;
                let Some(ty) = self.type_defined(path, &found, uses_defaults)? else {
                    return Ok(None);
                };
                (ty, found.length)
            }
        };
        for place in used..length {
            let parameter = (place == 1 && used == 1).then(|| &path.names[0]);
            match self.associated_type(
                path.span,
                parameter,
                &ty,
                (&path.names[place], &path.generics[place]),
            )? {
                Some(associated) => ty = associated,
                None => return Ok(None),
            }
        }
        Ok(Some(ty))
    }

    fn type_defined(
        &mut self,
        path: &'i Path,
        found: &Resolution,
        uses_defaults: bool,
    ) -> Result<Option<Ty>> {
        let item = match &found.definition {
            Definition::Item(item) => *item,
            Definition::Primitive(name) => {
                let ty = Ty::primitive(name).unwrap_or(Ty::named("str"));
                self.confirm_type(path, found, &[], &ty)?;
                return Ok(Some(ty));
            }
            // With `use std::f32`, the type is still there.
            Definition::Module(_) if found.length == 1 => return Ok(Ty::primitive(&path.names[0])),
            Definition::Outside(names) => match self.index.ours_by_name(&names[names.len() - 1]) {
                Some(item) if KNOWN_BY_NAME.contains(&&*names[names.len() - 1]) => item,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let (span, name) = (path.span, path.text(found.length));
        let given = &path.generics[found.length - 1];
        let (arguments, ty) = match self.index.item(item) {
            Item::Record(record) => {
                readable(record)?;
                let arguments = self.instantiate(span, item, Vec::new(), given, uses_defaults)?;
                (arguments.clone(), self.record_type(span, item, arguments)?)
            }
            Item::Alias(alias) => {
                let (_, Some(ty)) = readable(alias)? else {
                    refuse!(span, "`{name}` has no type");
                };
                let arguments = self.instantiate(span, item, Vec::new(), given, uses_defaults)?;
                self.evaluator.enter(item, &[], &name, span)?;
                let ty = self.inside(item, &arguments, |this| this.written(ty));
                self.evaluator.leave();
                (
                    arguments,
                    ty.map_err(|error| self.evaluator.at_use(error, span))?,
                )
            }
            Item::Unusable(reason) => refuse!(span, "`{name}` {reason}"),
            _ => return Ok(None),
        };
        self.note_use(item);
        self.confirm_type(path, found, &arguments, &ty)?;
        Ok(Some(ty))
    }

    pub(super) fn record_type(
        &mut self,
        span: Span,
        item: ItemId,
        arguments: Vec<Ty>,
    ) -> Result<Ty> {
        let Some(name) = self.index.library_name(item) else {
            return Ok(Ty::made(Shape::Record(item), arguments));
        };
        let stage = |arguments: &[Ty]| Ty::stage(arguments[0].clone(), arguments[1].clone());
        Ok(match name {
            "Stage" => {
                let most = limits::DIMENSIONS;
                if matches!(self.unifier.head(&arguments[1]), Ty::Count(count) if count > most as i128)
                {
                    refuse!(span, "a stage or a buffer has 0 to {most} dimensions");
                }
                self.types.names_stages = true;
                stage(&arguments)
            }
            "AnyStage" => Ty::any_stage(),
            "View" | "ViewMut" => Ty::made(Shape::View, [stage(&arguments)]),
            "f16" => Ty::Scalar(Scalar::F16),
            "bf16" => Ty::Scalar(Scalar::BF16),
            _ => match NAMED.into_iter().find(|named| *named == name) {
                Some(name) => Ty::made(Shape::Named(name), arguments),
                None => Ty::made(Shape::Record(item), arguments),
            },
        })
    }

    /// The types of the fields of one variant of a struct or an enum.
    pub fn fields_of(&mut self, span: Span, ty: &Ty, variant: usize) -> Result<Vec<Ty>> {
        let (ty, index) = (self.unifier.head(ty), self.index);
        let Some((item, record)) = ty
            .record()
            .and_then(|item| Some((item, index.record(item)?)))
        else {
            return Ok(ty.parts().to_vec());
        };
        let fields = self.inside(item, ty.parts(), |this| {
            let fields = record.variants[variant].fields.iter();
            fields
                .map(|field| this.written(readable(&field.ty)?))
                .collect()
        });
        // No macro has the type's own tokens.
        let name = &index.declared(item).name;
        fields.map_err(|error| {
            Diagnostic::new(span, format!("in a field of `{name}`, {}", error.message))
        })
    }

    /// The value of a constant in a type.
    pub(super) fn length(&mut self, node: &'i Node, ty: Option<&Ty>) -> Result<Ty> {
        if let Some(argument) = node.word().and_then(|name| self.binding(name)) {
            return Ok(argument);
        }
        let mut instance = self.around.instance.clone();
        let bindings = instance.bindings.iter().map(|binding| Binding {
            name: binding.name.clone(),
            argument: self.unifier.sketch(&binding.argument),
        });
        instance.bindings = bindings.collect();
        let before = self.evaluator.const_parameters_read;
        let value = self.evaluator.constant(node, ty, instance)?;
        // Rust has no arithmetic on generic lengths.
        self.types.is_beyond_rust |= self.evaluator.const_parameters_read > before;
        count(node.span, &value)
    }

    /// Ends a sentence about a crate that the index lacks.
    fn why_unread(&self, viewer: ModuleId, name: &str) -> &'i str {
        self.index.why_unread(viewer, name).unwrap_or(
            "which is not a library of helpers. To make it one, give it a build.rs that calls \
             `halide_build_support::compile()`, put a line such as `links = \"its-name-1\"` under `[package]` in its \
             Cargo.toml, and mark its functions `#[helper]`. Or copy the item into this crate",
        )
    }

    /// Why a path leads to nothing that a pipeline can use.
    pub(super) fn missing(&mut self, path: &Path, namespace: Namespace) -> Diagnostic {
        let found = self.index.resolve(path, path.names.len(), namespace);
        if let Definition::Outside(names) = &found.definition
            && let Some(refusal) = crate::library::absent::refusal(names)
        {
            return Diagnostic::new(path.span, refusal);
        }
        let mut conditions = found.trail.conditions.iter();
        let mut globs = found.trail.unread_globs.iter();
        let from_glob = globs
            .find(|(name, scope)| self.index.is_elsewhere(*scope, name))
            .map(|(name, scope)| {
                let reason = self.why_unread(*scope, name);
                format!(". It may come from the crate `{name}`, {reason}")
            })
            .unwrap_or_default();
        let message = match (conditions.find(|it| it.truth.is_guess()), &found.definition) {
            (Some(guess), _) => format!(
                "`{path}` depends on `cfg({})`, which the build script cannot see: if build.rs sets it, do that with `Build::cfg`",
                guess.portable
            ),
            (_, Definition::Outside(names))
                if names.len() > 1 && self.index.is_elsewhere(path.site.scope, &names[0]) =>
            {
                let reason = self.why_unread(path.site.scope, &names[0]);
                format!("`{path}` comes from the crate `{}`, {reason}", names[0])
            }
            _ if found.trail.private.is_some() && path.names.len() > 1 => {
                format!("`{path}` is private: a pipeline can name what Rust can name in its place")
            }
            _ if namespace == Namespace::Types => format!(
                "a pipeline has no type `{path}`: use scalars of 8 to 64 bits, tuples, arrays, stages, and the structs and enums of its crate and its libraries{from_glob}"
            ),
            _ if !from_glob.is_empty() => {
                format!(
                    "`{path}` is not among the `const`s and `#[helper]`s of this crate and its libraries{from_glob}"
                )
            }
            _ if found.trail.is_open => format!(
                "cannot find `{path}`: the build script expands no macro, so a pipeline can use only the `const`s and `#[helper]`s that are written out in its crate and its libraries"
            ),
            _ => format!(
                "cannot find `{path}`: a pipeline can use its own variables, and the `const`s and `#[helper]`s of its crate and its libraries"
            ),
        };
        Diagnostic::new(path.span, message)
    }
}

fn count(span: Span, value: &Value) -> Result<Ty> {
    match value.as_scalar().and_then(Expr::as_int) {
        Some(count) => Ok(Ty::Count(count)),
        None => refuse!(span, "expected an integer constant"),
    }
}
