//! What a generic function knows of its types: their bounds, and nothing else.
//!
//! A body is inferred once for each list of generic arguments, but rustc reads it once for all. In
//!
//! ```text
//! fn level<P: Pixel>(pixel: P) -> f32 { pixel.red().abs() }
//! ```
//!
//! `abs` is whatever the bounds of `P::Channel` offer, even where that type is `i32` and has an `abs` of
//! its own. So each such type is a [`Ty::Generic`] with a name, here `P` and `P::Channel`, and each bound
//! is an [`Assumption`] about a name. A returned `impl Trait` is treated in the same way by its callers.

use super::traits::TraitUse;
use super::waiting::Otherwise;
use super::{Binding, Class, Inference, Ty};
use crate::ast::{Bound, Impl, Type, TypeForm, Word};
use crate::index::{Item, ItemId, Namespace};
use halide_manifest::diagnostic::{Result, Span};
use std::rc::Rc;

pub struct Assumption {
    /// The name of its subject, if that is a [`Ty::Generic`].
    pub parameter: Option<Word>,
    pub of: TraitUse,
    /// As in `Output = T`.
    pub associated: Vec<(Word, Ty)>,
}

/// A trait that a type has, and the bound that says so, with the item and the arguments that it is read with.
#[derive(Clone)]
struct Implied<'i> {
    of: TraitUse,
    bound: Option<(&'i Bound, super::Instance)>,
}

/// A returned `impl Trait` that stands for one of the program's own types.
pub struct Hidden<'i> {
    bounds: &'i [Bound],
    /// An unknown that stands for it.
    seen: Ty,
}

impl<'i> Inference<'_, 'i> {
    /// The predicates of an item, and of its `trait` or `impl`.
    fn predicates(&self, item: ItemId) -> Result<Vec<&'i (Type, Vec<Bound>)>> {
        let parent = self.index.declared(item).membership.map(|it| it.parent);
        let mut all = Vec::new();
        for item in parent.into_iter().chain([item]) {
            all.extend(
                self.index
                    .generics(item)?
                    .into_iter()
                    .flat_map(|own| &own.predicates),
            );
        }
        Ok(all)
    }

    /// The traits that bound a generic parameter, or `Self`, with their supertraits.
    fn bounds_on(&mut self, name: &Word, subject: &Ty) -> Result<Vec<Implied<'i>>> {
        let Some(item) = self.around.instance.item else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        if let Some(of) = self.own_trait(name, subject)? {
            // A trait has its supertraits among its own predicates.
            if self.enclosing_block() != Some(of.id) {
                found = self.supertraits(&of)?;
            }
            found.insert(0, Implied { of, bound: None });
        }
        for (bounded, bounds) in self.predicates(item)? {
            if matches!(&bounded.form, TypeForm::Named(path) if path.word() == Some(name)) {
                found.extend(self.implied_by(bounds, subject)?);
            }
        }
        Ok(found)
    }

    /// The bound of a generic parameter, or of `Self`, that declares an associated type.
    pub(super) fn declaring_bound(
        &mut self,
        parameter: &Word,
        subject: &Ty,
        name: &Word,
    ) -> Result<Option<TraitUse>> {
        let index = self.index;
        let declares = |id| index.member(id, name, Namespace::Types).is_some();
        // The other bounds may name this very type, as in `T: Pixel + Mul<T::Channel>`.
        for (bounded, bounds) in self
            .around
            .instance
            .item
            .map_or(Ok(Vec::new()), |it| self.predicates(it))?
        {
            for Bound { path, .. } in bounds.iter().filter(|_| bounded.name() == Some(parameter)) {
                if self
                    .trait_named(path, path.names.len())?
                    .is_some_and(declares)
                    && &**parameter != "Self"
                {
                    return self.trait_use(path, path.names.len(), subject.clone());
                }
            }
        }
        let own = self.own_trait(parameter, subject)?;
        if own.as_ref().is_some_and(|own| declares(own.id)) {
            return Ok(own);
        }
        Ok(self
            .bounds_on(parameter, subject)?
            .into_iter()
            .map(|it| it.of)
            .find(|of| declares(of.id)))
    }

    /// If the name is `Self`, the trait whose member, or whose `impl`'s member, is being read.
    fn own_trait(&mut self, name: &Word, subject: &Ty) -> Result<Option<TraitUse>> {
        let block = self.enclosing_block().filter(|_| &**name == "Self");
        match block.map(|block| (block, self.index.item(block))) {
            Some((id, Item::Trait(Ok(declared)))) => {
                let bindings = self
                    .around
                    .instance
                    .bindings
                    .iter()
                    .take(declared.generics.parameters.len());
                let arguments = bindings.map(|binding| binding.argument.clone()).collect();
                Ok(Some(TraitUse { id, arguments }))
            }
            Some((
                _,
                Item::Impl(Ok(Impl {
                    of_trait: Some(path),
                    ..
                })),
            )) => self.trait_use(path, path.names.len(), subject.clone()),
            _ => Ok(None),
        }
    }

    /// The traits of some bounds, and then their supertraits.
    fn implied_by(&mut self, bounds: &'i [Bound], subject: &Ty) -> Result<Vec<Implied<'i>>> {
        let (mut found, mut inherited) = (Vec::new(), Vec::new());
        for bound in bounds {
            let (path, subject) = (&bound.path, subject.clone());
            let own = self.deeper(path.span, |this| {
                this.trait_use(path, path.names.len(), subject)
            })?;
            if let Some(of) = own {
                inherited.extend(self.supertraits(&of)?);
                let bound = Some((bound, self.around.instance.clone()));
                found.push(Implied { of, bound });
            }
        }
        found.append(&mut inherited);
        Ok(found)
    }

    fn supertraits(&mut self, of: &TraitUse) -> Result<Vec<Implied<'i>>> {
        let mut all = self.inside(of.id, &of.arguments, |this| {
            this.deeper(Span::default(), |this| {
                this.bounds_on(&"Self".into(), &of.arguments[0])
            })
        })?;
        // The first is the trait itself.
        Ok(all.split_off(1.min(all.len())))
    }

    /// Marks the arguments of the instance as generic, and takes in their bounds.
    pub(super) fn assume_bounds(&mut self) -> Result<()> {
        let marked = self.around.instance.bindings.iter().map(|binding| Binding {
            name: binding.name.clone(),
            argument: match &binding.argument {
                count @ Ty::Count(_) => count.clone(),
                argument => Ty::Generic(binding.name.clone(), Rc::new(argument.clone())),
            },
        });
        let mut bindings = Vec::from_iter(marked);
        self.around.instance.bindings = bindings.clone().into();
        let mut all = Vec::new();
        for binding in &bindings {
            all.push(self.bounds_on(&binding.name, &binding.argument)?);
        }
        self.assume(&all.concat())?;
        for (binding, implied) in bindings.iter_mut().zip(all) {
            // A function's own type would not say which of its parts are generic.
            for (bound, instance) in implied.into_iter().filter_map(|it| it.bound) {
                if let Some(function) = &bound.call {
                    let bounded = self.read_in(instance, |this| this.written(function))?;
                    self.unifier.try_unify(&bounded, &binding.argument);
                    binding.argument = bounded;
                }
            }
        }
        self.around.instance.bindings = bindings.into();
        self.assume_other_predicates()
    }

    /// Those that are not about a bare parameter, such as `I::Item: Ord` and `&T: Add`.
    fn assume_other_predicates(&mut self) -> Result<()> {
        let Some(item) = self.around.instance.item else {
            return Ok(());
        };
        for (bounded, bounds) in self.predicates(item)? {
            let is_bare = matches!(&bounded.form, TypeForm::Named(path) if path.word().is_some_and(|it| self.binding(it).is_some()));
            // One about a type that the language lacks says nothing of those that it has.
            if !is_bare && let Ok(subject) = self.written(bounded) {
                self.assume_of(&subject, bounds)?;
            }
        }
        Ok(())
    }

    fn assume_of(&mut self, subject: &Ty, bounds: &'i [Bound]) -> Result<()> {
        let implied = self.implied_by(bounds, subject)?;
        self.assume(&implied)
    }

    fn assume(&mut self, all: &[Implied<'i>]) -> Result<()> {
        let first = self.assumptions.len();
        for Implied { of, .. } in all {
            let parameter = match self.unifier.shallow(&of.arguments[0]) {
                Ty::Generic(name, _) => Some(name),
                _ => None,
            };
            let (of, associated) = (of.clone(), Vec::new());
            self.assumptions.push(Assumption {
                parameter,
                of,
                associated,
            });
        }
        // Their associated types may name each other's.
        for (place, Implied { of, bound }) in (first..).zip(all) {
            let Some((bound, instance)) = bound.clone() else {
                continue;
            };
            self.read_in(instance, |this| {
                for (name, ty) in &bound.associated {
                    let ty = this.written(ty)?;
                    // It may be a supertrait's.
                    let owner = this.owner_of_type(of, name)?;
                    let place = owner.and_then(|it| this.assumption(&it)).unwrap_or(place);
                    this.assumptions[place].associated.push((name.clone(), ty));
                }
                for (name, bounds) in &bound.nested {
                    if let Some(ty) = this.inherited_type(bound.path.span, of, name)? {
                        this.assume_of(&ty, bounds)?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The trait, or the supertrait of it, that declares an associated type.
    pub(super) fn owner_of_type(&mut self, of: &TraitUse, name: &Word) -> Result<Option<TraitUse>> {
        let index = self.index;
        let has_it = |of: &TraitUse| index.member(of.id, name, Namespace::Types).is_some();
        if has_it(of) {
            return Ok(Some(of.clone()));
        }
        Ok(self
            .supertraits(of)?
            .into_iter()
            .map(|it| it.of)
            .find(has_it))
    }

    /// The bound that says that a generic type has this trait, if just one does.
    pub(super) fn assumption(&mut self, of: &TraitUse) -> Option<usize> {
        if !self.unifier.has_generics(&of.arguments[0]) {
            return None;
        }
        let fitting = Vec::from_iter(
            (0..self.assumptions.len()).filter(|&place| self.is_assumed_at(place, of)),
        );
        let first = self.assumptions[*fitting.first()?].of.arguments.clone();
        let is_alone = fitting
            .iter()
            .all(|&other| self.assumptions[other].of.arguments == first);
        // Of those that say the same, one may give its associated types.
        let fullest = fitting
            .into_iter()
            .rev()
            .max_by_key(|&it| self.assumptions[it].associated.len());
        fullest.filter(|_| is_alone && self.unify_all(&first, &of.arguments))
    }

    pub(super) fn is_assumed(&mut self, of: &TraitUse) -> bool {
        (0..self.assumptions.len()).any(|place| self.is_assumed_at(place, of))
    }

    fn is_assumed_at(&mut self, place: usize, of: &TraitUse) -> bool {
        if self.assumptions[place].of.id != of.id {
            return false;
        }
        let own = self.assumptions[place].of.arguments.clone();
        self.trial(|this| {
            this.rigidly(true, |this| this.unifier.unify(&own[0], &of.arguments[0]))
                && this.unify_all(&own[1..], &of.arguments[1..])
        })
    }

    /// Runs `work`, which with `is_rigid` cannot see what generic types stand for.
    pub(super) fn rigidly<T>(&mut self, is_rigid: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.unifier.is_rigid, is_rigid);
        let result = work(self);
        self.unifier.is_rigid = outer;
        result
    }

    /// An associated type that is `actual` in this instance, of the trait of an assumption. It has the
    /// bounds that the trait gives it.
    pub(super) fn generic_projection(
        &mut self,
        assumption: usize,
        name: &Word,
        actual: Ty,
    ) -> Result<Ty> {
        let of = self.assumptions[assumption].of.clone();
        // The same bound may be written twice.
        let is_same = |it: &Assumption| (it.of.id, &it.of.arguments) == (of.id, &of.arguments);
        let number = self
            .assumptions
            .iter()
            .position(is_same)
            .unwrap_or(assumption);
        let full: Word = format!("#{number}::{name}").into();
        let ty = Ty::Generic(full.clone(), Rc::new(actual));
        if let Some(alias) = self.index.member(of.id, name, Namespace::Types)
            && self.projections.insert(full)
        {
            let declared = self
                .index
                .generics(alias)?
                .filter(|it| it.parameters.is_empty());
            let predicates = declared.into_iter().flat_map(|it| &it.predicates);
            for (_, bounds) in predicates.filter(|(bounded, _)| bounded.name() == Some(name)) {
                self.inside(alias, &of.arguments, |this| {
                    this.rigidly(false, |this| this.assume_of(&ty, bounds))
                })?;
            }
        }
        Ok(ty)
    }

    /// What `impl Trait` in a result stands for, while that is not known.
    pub(super) fn hide(&mut self, bounds: &'i [Bound]) -> Ty {
        let seen = self.unifier.fresh(Class::Pending);
        self.hidden.push(Hidden {
            bounds,
            seen: seen.clone(),
        });
        seen
    }

    /// Finds the types behind the `impl Trait`s in the result of a function that is called, by inferring its body.
    pub(super) fn reveal(
        &mut self,
        span: Span,
        item: ItemId,
        arguments: Vec<Ty>,
        hidden: Vec<Hidden<'i>>,
    ) -> Result<()> {
        let unknowns = self.unifier.unknowns_in(&arguments);
        if !unknowns.is_empty() {
            self.wait(span, unknowns, Otherwise::Fails, move |this, _| {
                this.reveal(span, item, arguments, hidden)
            });
            return Ok(());
        }
        let known = Vec::from_iter(arguments.iter().map(|ty| self.unifier.resolve(ty)));
        let result = self.evaluator.result_of(span, item, &known)?;
        let Item::Function(Ok(function)) = self.index.item(item) else {
            return Ok(());
        };
        self.inside(item, &arguments, |this| {
            // The result is read again, with the types themselves in their places.
            let (written, again) = this.with_hidden(|this| this.written(&function.result));
            this.agree(span, &result, &written?)?;
            for (Hidden { bounds, seen }, found) in hidden.into_iter().zip(again) {
                let name = format!("hidden#{}", this.projections.len());
                this.projections.insert(name[..].into());
                let ty = Ty::Generic(name.into(), Rc::new(found.seen));
                this.assume_of(&ty, bounds)?;
                this.agree(span, &ty, &seen)?;
            }
            Ok(())
        })
    }

    /// Runs `read`, and gives the `impl Trait`s that it has met.
    pub(super) fn with_hidden<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> T,
    ) -> (T, Vec<Hidden<'i>>) {
        let outer = std::mem::take(&mut self.hidden);
        let result = read(self);
        (result, std::mem::replace(&mut self.hidden, outer))
    }
}
