//! Which `impl` serves a trait for some types, and what its associated types are.
//!
//! Every body is inferred with its generic arguments known, so the question is always about real
//! types. While some are unknown it has no answer yet, unless only one `impl` could ever fit.

use super::builtin::Applies;
use super::waiting::Otherwise;
use super::{Inference, Ty};
use crate::ast::{Bound, Path, Type, TypeForm, Word};
use crate::index::{Definition, Item, ItemId, Namespace, readable};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// A trait, with its `Self` and then its other generic arguments.
#[derive(Clone)]
pub struct TraitUse {
    pub id: ItemId,
    pub arguments: Vec<Ty>,
}

#[derive(Clone)]
pub enum Selection {
    /// With the arguments of its generic parameters.
    Impl(ItemId, Vec<Ty>),
    /// The language provides it, or a `derive` does.
    Builtin,
    Undecided,
    Absent,
}

impl<'i> Inference<'_, 'i> {
    /// The trait that the first `length` names of a path stand for, if the index has it.
    pub(super) fn trait_named(&mut self, path: &'i Path, length: usize) -> Result<Option<ItemId>> {
        let found = self.resolve(path, length, Namespace::Types)?;
        Ok(match found.definition {
            Definition::Item(item) if matches!(self.index.item(item), Item::Trait(_)) => {
                (found.length == length).then_some(item)
            }
            _ => None,
        })
    }

    pub(super) fn trait_use(
        &mut self,
        path: &'i Path,
        length: usize,
        subject: Ty,
    ) -> Result<Option<TraitUse>> {
        let Some(id) = self.trait_named(path, length)? else {
            return Ok(None);
        };
        let given = &path.generics[length - 1];
        let arguments = self.instantiate(path.span, id, vec![subject], given, true)?;
        Ok(Some(TraitUse { id, arguments }))
    }

    /// The trait of `<T as Trait>::name`.
    pub(super) fn qualifying_trait(&mut self, path: &'i Path, subject: Ty) -> Result<TraitUse> {
        match self.trait_use(path, path.names.len() - 1, subject)? {
            Some(found) => Ok(found),
            None => refuse!(
                path.span,
                "a pipeline has no trait `{}`",
                path.text(path.names.len() - 1)
            ),
        }
    }

    /// Applies the bounds of an item, or of its members' `impl`, to the unknown types of one use of it.
    pub(super) fn apply_bounds(
        &mut self,
        span: Span,
        item: ItemId,
        arguments: &[Ty],
    ) -> Result<()> {
        let is_of_trait = |parent| matches!(self.index.item(parent), Item::Trait(_));
        let parent = self.index.declared(item).membership.map(|it| it.parent);
        let items = Vec::from_iter(
            parent
                .filter(|&it| !is_of_trait(it))
                .into_iter()
                .chain([item]),
        );
        self.inside(item, arguments, |this| {
            for item in items {
                let predicates = this
                    .index
                    .generics(item)?
                    .into_iter()
                    .flat_map(|it| &it.predicates);
                for (bounded, bounds) in predicates.filter(|(_, bounds)| !bounds.is_empty()) {
                    let subject = this.written(bounded)?;
                    bounds
                        .iter()
                        .try_for_each(|bound| this.apply_bound(span, &subject, bound))?;
                }
            }
            Ok(())
        })
    }

    /// Whether an item takes these generic arguments. An opaque one stands for any type.
    pub fn meets_bounds(self, span: Span, item: ItemId, arguments: &[Ty]) -> bool {
        let met = self.solved(|this| {
            let known = |ty: &Ty| match *ty == Ty::opaque() {
                true => this.fresh(),
                false => ty.clone(),
            };
            let arguments = Vec::from_iter(arguments.iter().map(known));
            this.apply_bounds(span, item, &arguments)?;
            Ok(Ty::tuple([]))
        });
        met.is_ok()
    }

    fn apply_bound(&mut self, span: Span, subject: &Ty, bound: &'i Bound) -> Result<()> {
        if let Some(function) = &bound.call {
            let function = self.written(function)?;
            return self.agree(span, &self.unifier.pointee(subject), &function);
        }
        let Some(of) = self.trait_use(&bound.path, bound.path.names.len(), subject.clone())? else {
            return Ok(());
        };
        for (name, ty) in &bound.associated {
            let expected = self.written(ty)?;
            let Some(found) = self.inherited_type(span, &of, name)? else {
                continue;
            };
            self.agree(span, &found, &expected)?;
        }
        // rustc has checked the bound, so all that it can do here is tell of types, and of the `impl`s in use.
        match of.arguments.len() {
            1 if self.index.is_library(of.id) => Ok(()),
            _ => self.require(span, of, Otherwise::Lapses),
        }
    }

    /// Learns what it can from the fact that a trait is implemented.
    pub(super) fn require(&mut self, span: Span, of: TraitUse, otherwise: Otherwise) -> Result<()> {
        match self.constrain_by_library(span, &of)? {
            true => Ok(()),
            false => self.require_impl(span, of, otherwise),
        }
    }

    pub(super) fn require_impl(
        &mut self,
        span: Span,
        of: TraitUse,
        otherwise: Otherwise,
    ) -> Result<()> {
        match self.select(span, &of)? {
            Selection::Undecided => {
                let unknowns = self.unifier.unknowns_in(&of.arguments);
                self.wait(span, unknowns, Otherwise::Lapses, move |this, _| {
                    this.require_impl(span, of, otherwise)
                });
                Ok(())
            }
            Selection::Absent if otherwise == Otherwise::Fails => {
                Err(self.unimplemented(span, &of))
            }
            _ => self.wake(),
        }
    }

    pub fn unimplemented(
        &mut self,
        span: Span,
        of: &TraitUse,
    ) -> halide_manifest::diagnostic::Diagnostic {
        let names = Vec::from_iter(of.arguments.iter().map(|ty| self.describe(ty)));
        let name = &self.index.declared(of.id).name;
        let message = match (&**name, &names[..]) {
            ("From", [to, from]) if of.arguments.iter().all(|ty| self.unifier.is_scalar(ty)) => {
                format!("not every `{from}` is a `{to}`: convert it with `as`")
            }
            (_, [subject]) => format!(
                "the build script finds no `impl {name} for {subject}`, and it expands no macro"
            ),
            (_, [subject, rest @ ..]) => format!(
                "the build script finds no `impl {name}<{}> for {subject}`, and it expands no macro",
                rest.join(", ")
            ),
            (_, []) => format!("`{name}` is not implemented here"),
        };
        halide_manifest::diagnostic::Diagnostic::new(span, message)
    }

    pub(super) fn unify_all(&mut self, first: &[Ty], second: &[Ty]) -> bool {
        first
            .iter()
            .zip(second)
            .all(|(a, b)| self.unifier.unify(a, b))
    }

    /// Picks the `impl`, and binds the unknown types to fit it.
    pub fn select(&mut self, span: Span, of: &TraitUse) -> Result<Selection> {
        let is_opaque = self.unifier.pointee(&of.arguments[0]) == Ty::opaque();
        if (self.assumption(of).is_some() && is_opaque)
            || (self.unifier.is_rigid && self.is_assumed(of))
        {
            return Ok(Selection::Builtin);
        }
        if self.unifier.is_open(&of.arguments[0]) {
            return Ok(Selection::Undecided);
        }
        let builtin = self.builtin(span, of)?;
        let mut candidates = Vec::new();
        if builtin != Applies::Yes {
            let before = self.unseen_bounds;
            candidates = self.fitting(span, of);
            // No two `impl`s serve the same types, so one that surely does rules the others out.
            if candidates.len() > 1
                && self.unseen_bounds > before
                && self.unifier.unknowns_in(&of.arguments).is_empty()
            {
                candidates = self.doubting(|this| this.fitting(span, of));
            }
        }
        // A macro may make another `impl`, which rustc would let a number's default pick.
        let is_unsure = |this: &mut Self| {
            !this
                .unifier
                .unknowns_in(&of.arguments)
                .iter()
                .all(|it| this.unifier.is_open(it))
                && this.index.macros_mention(&this.index.declared(of.id).name)
        };
        Ok(match (builtin, &candidates[..]) {
            (Applies::Maybe, [])
                if self
                    .unifier
                    .is_open(&self.unifier.pointee(&of.arguments[0])) =>
            {
                Selection::Undecided
            }
            (Applies::Yes, _) | (Applies::Maybe, []) => {
                self.constrain_builtin(span, of)?;
                Selection::Builtin
            }
            (Applies::No, []) => Selection::Absent,
            (Applies::No, &[block]) if self.index.is_library(block) || !is_unsure(self) => {
                let Some(arguments) = self.fit(span, block, of) else {
                    return Ok(Selection::Absent);
                };
                self.check_own_iterator(span, block, of)?;
                self.note_use(block);
                self.deeper(span, |this| this.apply_bounds(span, block, &arguments))?;
                Selection::Impl(block, arguments)
            }
            _ => Selection::Undecided,
        })
    }

    fn fitting(&mut self, span: Span, of: &TraitUse) -> Vec<ItemId> {
        let blocks = self.evaluator.impls_of(of.id);
        let fits = |&block: &ItemId| {
            self.might_serve(block, &of.arguments[0])
                && self.trial(|this| this.fit(span, block, of)).is_some()
        };
        blocks.iter().copied().filter(fits).collect()
    }

    /// Runs `work`, in which no bound holds whose trait the index lacks.
    pub(super) fn doubting<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.doubts_unseen, true);
        let result = work(self);
        self.doubts_unseen = outer;
        result
    }

    /// Only the `next` of an iterator is called, where `std` would call any other method that it overrides.
    fn check_own_iterator(&mut self, span: Span, block: ItemId, of: &TraitUse) -> Result<()> {
        if self.trials > 0
            || self.index.is_library(block)
            || self.index.library_name(of.id) != Some("Iterator")
        {
            return Ok(());
        }
        let mut names = self
            .index
            .members_of(block)
            .map(|it| &*self.index.declared(it).name);
        if let Some(name) = names.find(|name| !matches!(*name, "Item" | "next" | "size_hint")) {
            let ty = self.describe(&of.arguments[0]);
            refuse!(
                span,
                "a pipeline runs `{ty}` through its `next` alone: remove `{name}` from its `impl Iterator`"
            );
        }
        Ok(())
    }

    /// Whether the trait is implemented, or may turn out to be.
    pub(super) fn may_hold(&mut self, span: Span, of: &TraitUse) -> bool {
        let selection = self.trial(|this| this.deeper(span, |this| this.select(span, of)));
        !matches!(selection, Ok(Selection::Absent) | Err(_))
    }

    /// A quick test by the outermost level of an `impl`'s type, which spares most trials.
    pub(super) fn might_serve(&self, block: ItemId, subject: &Ty) -> bool {
        let Item::Impl(Ok(block)) = self.index.item(block) else {
            return false;
        };
        let subject = self.unifier.head(subject);
        match &block.subject.form {
            _ if matches!(subject, Ty::Unknown(_)) => true,
            TypeForm::Reference(mutability, _) => subject
                .as_reference()
                .is_some_and(|(own, _)| own == *mutability),
            TypeForm::Array(..) => subject.element().is_some(),
            _ => true,
        }
    }

    /// The arguments with which an `impl` serves the trait, if it can.
    fn fit(&mut self, span: Span, block: ItemId, of: &TraitUse) -> Option<Vec<Ty>> {
        self.fit_impl(span, block, &of.arguments[0], &of.arguments[1..])
    }

    /// `others` are the arguments of its trait, after `Self`. An `impl` whose header has a type that
    /// the language lacks serves none that it has.
    pub(super) fn fit_impl(
        &mut self,
        span: Span,
        id: ItemId,
        subject: &Ty,
        others: &[Ty],
    ) -> Option<Vec<Ty>> {
        let Item::Impl(Ok(block)) = self.index.item(id) else {
            return None;
        };
        let arguments = self.instantiate(span, id, Vec::new(), &[], false).ok()?;
        let fits = self.inside(id, &arguments, |this| {
            let own = this.written(&block.subject)?;
            if !this.unifier.unify(&own, subject) {
                return Ok(false);
            }
            if let (Some(path), [_, ..]) = (&block.of_trait, others) {
                let of = this.trait_use(path, path.names.len(), own)?;
                if !of.is_some_and(|of| this.unify_all(&of.arguments[1..], others)) {
                    return Ok(false);
                }
            }
            for (bounded, bounds) in &block.generics.predicates {
                for bound in bounds {
                    let (path, subject) = (&bound.path, this.written(bounded)?);
                    let of = this.trait_use(path, path.names.len(), subject)?;
                    let holds = match of {
                        Some(of) => this.may_hold(span, &of),
                        None => {
                            this.unseen_bounds += 1;
                            !this.doubts_unseen
                        }
                    };
                    if !holds {
                        return Ok(false);
                    }
                }
            }
            Ok(true)
        });
        fits.is_ok_and(|fits| fits).then_some(arguments)
    }

    /// An associated type of a trait.
    pub(super) fn project(&mut self, span: Span, of: TraitUse, name: &Word) -> Result<Ty> {
        self.project_with(span, of, name, Vec::new())
    }

    /// `own` are the arguments of the associated type's own generic parameters.
    fn project_with(&mut self, span: Span, of: TraitUse, name: &Word, own: Vec<Ty>) -> Result<Ty> {
        let assumed = self.assumption(&of);
        let mut given = assumed
            .iter()
            .flat_map(|&place| &self.assumptions[place].associated);
        if let Some((_, ty)) = given.find(|(own, _)| own == name) {
            return Ok(ty.clone());
        }
        let is_rigid = self.unifier.is_rigid && assumed.is_none();
        let ty = match self.rigidly(is_rigid, |this| this.select(span, &of))? {
            // Every iterator of the library has one type.
            Selection::Impl(block, _) if self.index.is_library(block) && &**name == "IntoIter" => {
                Ty::made(
                    super::ITEMS,
                    [self.project(span, of.clone(), &"Item".into())?],
                )
            }
            Selection::Impl(block, arguments) => {
                let alias = self.index.member(block, name, Namespace::Types);
                let Some((alias, Item::Alias(read))) = alias.map(|it| (it, self.index.item(it)))
                else {
                    refuse!(
                        span,
                        "the build script finds no `type {name}` in this `impl`"
                    );
                };
                let (_, Some(ty)) = readable(read)? else {
                    refuse!(span, "`{name}` has no type");
                };
                self.note_use(alias);
                self.inside(alias, &[arguments, own].concat(), |this| {
                    this.deeper(span, |this| this.written(ty))
                })?
            }
            Selection::Builtin => self.builtin_type(&of),
            Selection::Absent
                if self
                    .index
                    .library_name(of.id)
                    .is_some_and(|it| it.ends_with("Iterator")) =>
            {
                let found = self.describe(&of.arguments[0]);
                refuse!(
                    span,
                    "expected a range, an array or an iterator, found `{found}`"
                )
            }
            Selection::Absent => return Err(self.unimplemented(span, &of)),
            Selection::Undecided => {
                let result = self.unifier.fresh(super::Class::Pending);
                let (unknowns, promised) =
                    (self.unifier.unknowns_in(&of.arguments), result.clone());
                let name = name.clone();
                let liberties = self.queue.liberties;
                self.wait(span, unknowns, Otherwise::Fails, move |this, _| {
                    let found = this.project_with(span, of, &name, own)?;
                    this.agree(span, &found, &promised)
                });
                // rustc waits for an associated type too.
                self.queue.liberties = liberties;
                return Ok(result);
            }
        };
        self.wake()?;
        match assumed {
            Some(assumption) => self.generic_projection(assumption, name, ty),
            None => Ok(ty),
        }
    }

    /// An associated type of a trait or of one of its supertraits.
    pub(super) fn inherited_type(
        &mut self,
        span: Span,
        of: &TraitUse,
        name: &Word,
    ) -> Result<Option<Ty>> {
        let owner = self.owner_of_type(of, name)?;
        owner.map(|of| self.project(span, of, name)).transpose()
    }

    /// `T::Name`, where `parameter` is the name `T`.
    pub(super) fn associated_type(
        &mut self,
        span: Span,
        parameter: Option<&Word>,
        subject: &Ty,
        (name, given): (&Word, &'i [Type]),
    ) -> Result<Option<Ty>> {
        let Some(parameter) = parameter else {
            return Ok(None);
        };
        let found = self.declaring_bound(parameter, subject, name)?;
        let own = self.all_written(given)?;
        found
            .map(|of| self.project_with(span, of, name, own))
            .transpose()
    }

    /// `<T as Trait>::Name`.
    pub(super) fn qualified_type(&mut self, path: &'i Path, subject: Ty) -> Result<Ty> {
        if path.names.len() == 1 {
            refuse!(
                path.span,
                "name the trait too: `<T as Trait>::{}`",
                path.names[0]
            );
        }
        let of = self.qualifying_trait(path, subject)?;
        let last = path.names.len() - 1;
        let own = self.all_written(&path.generics[last])?;
        self.project_with(path.span, of, &path.names[last], own)
    }

    pub(super) fn library_trait(&self, name: &str, arguments: impl Into<Vec<Ty>>) -> TraitUse {
        TraitUse {
            id: self.index.known(name),
            arguments: arguments.into(),
        }
    }

    /// What iterating yields.
    pub fn item_of(&mut self, span: Span, items: &Ty) -> Result<Ty> {
        self.project(
            span,
            self.library_trait("IntoIterator", [items.clone()]),
            &"Item".into(),
        )
    }
}

/// For evaluation, where every type is known.
impl Inference<'_, '_> {
    pub fn selected(mut self, span: Span, id: ItemId, arguments: &[Ty]) -> Result<Selection> {
        let of = TraitUse {
            id,
            arguments: arguments.to_vec(),
        };
        match self.select(span, &of)? {
            Selection::Impl(block, arguments) => {
                self.solve()?;
                let arguments = arguments.iter().map(|ty| self.unifier.resolve(ty));
                Ok(Selection::Impl(block, arguments.collect()))
            }
            Selection::Builtin => Ok(Selection::Builtin),
            _ if arguments.iter().any(|ty| *ty == Ty::named("_")) => {
                refuse!(
                    span,
                    "the type here is not known: write it, or convert with `as`"
                )
            }
            _ => Err(self.unimplemented(span, &of)),
        }
    }
}
