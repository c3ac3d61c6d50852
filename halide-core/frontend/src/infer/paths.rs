//! What the paths in expressions and patterns mean.

use super::traits::TraitUse;
use super::waiting::Otherwise;
use super::{Inference, Local, Meaning, Shape, Ty};
use crate::ast::{Function, Node, Path, Style, Type, Word};
use crate::eval::Value;
use crate::index::{Definition, Item, ItemId, Namespace, Resolution, readable};
use crate::library;
use halide_ir::{Expr, numerics};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use std::rc::Rc;

/// What a path stands for, and its type.
pub type Named = (Meaning, Ty);

impl<'i> Inference<'_, 'i> {
    pub(super) fn path(&mut self, node: &Node, path: &'i Path) -> Result<Ty> {
        if let Some(local) = self.local(path) {
            self.capture(&local);
            self.confirm_variable(path, local.scope);
            self.mean(node.id, Meaning::Local(local.id));
            return Ok(local.ty.clone());
        }
        let (meaning, ty) = match (self.global(path)?, path.word()) {
            (Some(found), _) => found,
            (None, Some(name)) if &**name == "target" => {
                self.types.is_beyond_rust = true;
                (Meaning::Constant(Value::Target), Ty::named("Target"))
            }
            (None, Some(_)) if self.around.in_schedule => (Meaning::LoopName, Ty::named("Loop")),
            (None, _) => return Err(self.missing(path, Namespace::Values)),
        };
        self.mean(node.id, meaning);
        Ok(self.record(node.id, ty))
    }

    /// The variable that a path names, unless an item of a block further in hides it.
    pub(super) fn local(&self, path: &Path) -> Option<Rc<Local>> {
        let name = path.word()?;
        let mut locals = std::iter::successors(self.around.locals.as_ref(), |it| it.older.as_ref());
        let local = locals.find(|local| local.name == *name)?;
        (!self
            .index
            .hides_variable(path.site.scope, local.scope, name))
        .then(|| local.clone())
    }

    /// What a path means if it is not a variable.
    pub(super) fn global(&mut self, path: &'i Path) -> Result<Option<Named>> {
        let (span, length) = (path.span, path.names.len());
        let (name, given) = (&path.names[length - 1], &path.generics[length - 1][..]);
        if let Some(qualifier) = &path.qualifier {
            let subject = self.written(qualifier)?;
            if length == 1 {
                return self.associated(path, subject).map(Some);
            }
            let of = self.qualifying_trait(path, subject)?;
            return self.trait_member(span, of, name, given);
        }
        if let Some(found) = self.const_parameter(path)? {
            return Ok(Some(found));
        }
        let is_parameter = &*path.names[0] == "Self" || self.binding(&path.names[0]).is_some();
        if !is_parameter {
            let found = self.resolve(path, length, Namespace::Values)?;
            if found.length == length && !matches!(found.definition, Definition::Outside(_)) {
                return self.defined_value(path, &found);
            }
        }
        if length == 1 {
            return match self.type_named(path, 1, false)? {
                Some(ty) if &**name == "Self" => self.constructor(span, ty, 0).map(Some),
                _ => Ok(None),
            };
        }
        if !is_parameter && let Some(id) = self.trait_named(path, length - 1)? {
            let (subject, own) = (self.fresh(), &path.generics[length - 2]);
            let arguments = self.instantiate(span, id, vec![subject], own, false)?;
            return self.trait_member(span, TraitUse { id, arguments }, name, given);
        }
        match self.type_named(path, length - 1, false)? {
            Some(owner) => self.associated(path, owner).map(Some),
            None => Ok(None),
        }
    }

    fn const_parameter(&mut self, path: &'i Path) -> Result<Option<Named>> {
        let (Some(name), Some(item)) = (path.word(), self.around.instance.item) else {
            return Ok(None);
        };
        let mut generics = self.index.all_generics(item)?.into_iter();
        let generic = generics.rfind(|generic| generic.name == *name);
        let (Some(ty), Some(argument)) = (
            generic.and_then(|it| it.constant.as_ref()),
            self.binding(name),
        ) else {
            return Ok(None);
        };
        self.evaluator.const_parameters_read += 1;
        let ty = self.written(ty)?;
        let (Ty::Count(value), Some(scalar)) = (self.unifier.head(&argument), ty.scalar()) else {
            refuse!(
                path.span,
                "the value of `{name}` is not known: give it in the call, as in `::<3>`"
            );
        };
        Ok(Some((
            Meaning::Constant(Expr::int(scalar, value).into()),
            ty,
        )))
    }

    /// A value that the whole path names in a module or an enum.
    fn defined_value(&mut self, path: &'i Path, found: &Resolution) -> Result<Option<Named>> {
        let (span, given) = (path.span, &path.generics[found.length - 1][..]);
        let item = match &found.definition {
            Definition::Item(item) => *item,
            Definition::Variant(..) => {
                let (ty, variant) = self.variant_defined(path, found)?;
                return self.constructor(span, ty, variant).map(Some);
            }
            Definition::Number(module, name) => {
                let Some((value, ty)) = library::number(self.index, *module, name) else {
                    return Ok(None);
                };
                self.confirm_constant(path, found, &value.into(), &ty)?;
                return Ok(Some((Meaning::Constant(value.into()), ty)));
            }
            _ => return Ok(None),
        };
        self.note_use(item);
        let named = match self.index.item(item) {
            Item::Constant(_) => {
                let (value, ty) =
                    self.evaluator
                        .constant_item(item, &[], &path.to_string(), span)?;
                self.confirm_constant(path, found, &value, &ty)?;
                return Ok(Some((Meaning::Constant(value), ty)));
            }
            Item::Record(_) => {
                let (ty, variant) = self.variant_defined(path, found)?;
                return self.constructor(span, ty, variant).map(Some);
            }
            Item::Function(_) => self.function_use(span, item, Vec::new(), given)?,
            Item::Native => match numerics::method(&self.index.declared(item).name) {
                Some(method) => self.numeric_function(span, method, None, given)?,
                None => return Ok(None),
            },
            Item::Foreign(foreign) => (Meaning::Foreign(item), self.foreign(path, foreign)?),
            Item::Pipeline(_) => refuse!(
                span,
                "`{path}` is a pipeline: move what is shared into a `#[helper]`, and call that"
            ),
            Item::Unusable(reason) => refuse!(span, "`{path}` {reason}"),
            Item::Alias(_) | Item::Trait(_) | Item::Impl(_) => return Ok(None),
        };
        self.confirm_function(path, found, item)?;
        Ok(Some(named))
    }

    /// The type and the variant, where the whole path names a variant or a struct.
    fn variant_defined(&mut self, path: &'i Path, found: &Resolution) -> Result<(Ty, usize)> {
        let (item, variant) = match found.definition {
            Definition::Variant(item, variant) => (item, variant),
            Definition::Item(item) => (item, 0),
            _ => return Err(self.missing(path, Namespace::Types)),
        };
        let mut given = path.generics.iter().rev().take(2);
        let given = given
            .find(|given| !given.is_empty())
            .map_or(&[][..], |given| given);
        let arguments = self.instantiate(path.span, item, Vec::new(), given, false)?;
        self.note_use(item);
        self.confirm_variant(path, found, item, variant)?;
        Ok((self.record_type(path.span, item, arguments)?, variant))
    }

    /// The type and the variant that a struct's literal or pattern names.
    pub(super) fn variant_named(&mut self, path: &'i Path) -> Result<(Ty, usize)> {
        let length = path.names.len();
        let found = self.resolve(path, length, Namespace::Types)?;
        if path.qualifier.is_none() && matches!(found.definition, Definition::Variant(..)) {
            return self.variant_defined(path, &found);
        }
        let owner = match (&path.qualifier, length) {
            (Some(qualifier), 1) => Some(self.written(qualifier)?),
            (None, 2..) => self.type_named(path, length - 1, false)?,
            _ => None,
        };
        if let Some(owner) = owner
            && let Some(variant) = self.variant_of(&owner, &path.names[length - 1])
        {
            return Ok((owner, variant));
        }
        match self.type_named(path, length, false)? {
            Some(ty) if self.unifier.head(&ty).record().is_some() => Ok((ty, 0)),
            Some(ty) => refuse!(path.span, "`{}` is not a struct", self.describe(&ty)),
            None => Err(self.missing(path, Namespace::Types)),
        }
    }

    pub(super) fn variant_of(&self, ty: &Ty, name: &Word) -> Option<usize> {
        let record = self.index.record(self.unifier.head(ty).record()?)?;
        let mut variants = record.variants.iter();
        variants.position(|variant| record.is_enum && variant.name == *name)
    }

    /// A variant as a value: itself if it has no fields, and otherwise the function that makes one.
    pub(super) fn constructor(&mut self, span: Span, ty: Ty, variant: usize) -> Result<Named> {
        let head = self.unifier.head(&ty);
        let style = head.record().and_then(|item| self.index.record(item));
        self.making(span, &head)?;
        let ty = match style.map(|record| record.variants[variant].style) {
            Some(Style::Unit) => ty,
            Some(Style::Numbered) => Ty::function(self.fields_of(span, &ty, variant)?, ty),
            _ => refuse!(
                span,
                "`{}` is made with braces, not called",
                self.describe(&ty)
            ),
        };
        Ok((Meaning::Variant(variant), ty))
    }

    /// Applies what is known of a struct or an enum whose value is about to be made.
    pub(super) fn making(&mut self, span: Span, ty: &Ty) -> Result<()> {
        let Some(item) = self.index.own_record(ty) else {
            return Ok(());
        };
        // A closure or a stage that is put in such a field is wanted as a function.
        for (place, argument) in ty.parts().iter().enumerate() {
            if self.unifier.is_open(argument) && self.index.calls_parameter(item, place) {
                let function = Ty::made(Shape::Function, [self.fresh(), self.fresh()]);
                self.agree(span, &function, argument)?;
            }
        }
        self.apply_bounds(span, item, ty.parts())?;
        // Evaluation does not follow where values end, so it cannot run a destructor.
        if self.may_hold(span, &self.library_trait("Drop", [ty.clone()])) {
            refuse!(
                span,
                "a pipeline cannot use `{}`, which implements `Drop`",
                self.describe(ty)
            );
        }
        Ok(())
    }

    /// A function or a method as a value. `outer` are the arguments of its `trait` or `impl`.
    pub(super) fn function_use(
        &mut self,
        span: Span,
        item: ItemId,
        outer: Vec<Ty>,
        given: &'i [Type],
    ) -> Result<Named> {
        let function: &Function = match self.index.item(item) {
            Item::Function(function) => readable(function)?,
            _ => refuse!(span, "expected a function"),
        };
        if self.index.library_name(item) == Some("extern_stage") {
            let arguments = self.instantiate(span, item, outer, given, false)?;
            let ty = self.extern_stage(span, &arguments[0], &arguments[1])?;
            return Ok((Meaning::Function(item, arguments), ty));
        }
        let arguments = self.instantiate(span, item, outer, given, false)?;
        let ty = self.apply_bounds(span, item, &arguments).and_then(|()| {
            self.inside(item, &arguments, |this| {
                let parameters = function.parameters.iter();
                let parameters = parameters.map(|parameter| this.written(&parameter.ty));
                let parameters = parameters.collect::<Result<Vec<_>>>()?;
                let (result, hidden) = this.with_hidden(|this| this.written(&function.result));
                let ty = Ty::function(parameters, result?);
                if !hidden.is_empty() {
                    this.reveal(span, item, arguments.clone(), hidden)?;
                }
                Ok(ty)
            })
        });
        let ty = ty.map_err(|error| self.evaluator.at_use(error, span))?;
        Ok((Meaning::Function(item, arguments), ty))
    }

    /// A function or a constant of a `trait` or an `impl`, whose arguments are `outer`.
    pub(super) fn member_use(
        &mut self,
        span: Span,
        item: ItemId,
        outer: Vec<Ty>,
        given: &'i [Type],
    ) -> Result<Named> {
        self.note_use(item);
        match self.index.item(item) {
            Item::Constant(constant) => {
                let (ty, _) = readable(constant)?;
                let ty = self.inside(item, &outer, |this| this.written(ty))?;
                Ok((Meaning::Associated(item, outer), ty))
            }
            Item::Unusable(_) => refuse!(
                span,
                "`{}` is an ordinary method: mark its `impl` with `#[helper]` to call it from a pipeline",
                self.index.declared(item).name
            ),
            _ => self.function_use(span, item, outer, given),
        }
    }

    pub(super) fn trait_member(
        &mut self,
        span: Span,
        of: TraitUse,
        name: &Word,
        given: &'i [Type],
    ) -> Result<Option<Named>> {
        let Some(item) = self.index.member(of.id, name, Namespace::Values) else {
            // Such as `Lerp::lerp`.
            let method = numerics::method(name).filter(|_| self.index.is_library(of.id));
            let this = Some(of.arguments[0].clone());
            return method
                .map(|method| self.numeric_function(span, method, this, given))
                .transpose();
        };
        self.note_use(of.id);
        let named = self.member_use(span, item, of.arguments.clone(), given)?;
        self.require(span, of, Otherwise::Fails)?;
        Ok(Some(named))
    }

    /// The type of a function that the linker finds.
    fn foreign(&mut self, path: &Path, foreign: &'i crate::ast::Foreign) -> Result<Ty> {
        if foreign.is_checked_stage {
            return self.filler(path, foreign);
        }
        // One whose types are not all scalars of one width on every target cannot be called.
        let mut plain = |ty| {
            let ty = self.written(ty).ok();
            ty.filter(|ty| matches!(ty, Ty::Scalar(scalar) if !scalar.is_half()))
        };
        let function = foreign.signature.as_ref().and_then(|(parameters, result)| {
            let parameters = parameters
                .iter()
                .map(&mut plain)
                .collect::<Option<Vec<_>>>()?;
            Some(Ty::function(parameters, plain(result)?))
        });
        Ok(function.unwrap_or_else(|| Ty::named("extern")))
    }

    fn filler(&mut self, path: &Path, foreign: &'i crate::ast::Foreign) -> Result<Ty> {
        if let Some((parameters, output)) = &foreign.signature
            && let Ty::Made(Shape::View, stage) = self.written(output)?
        {
            let given = match &self.all_written(parameters)?[..] {
                [only] => only.clone(),
                several => Ty::tuple(several.to_vec()),
            };
            return Ok(Ty::made(Shape::Filler, [given, stage[0].clone()]));
        }
        refuse!(
            path.span,
            "`{path}` must take scalars and `View`s, and last the `ViewMut` that it fills"
        );
    }
}
