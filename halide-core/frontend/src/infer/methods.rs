//! Which method a call means, and which member of a type a path means, in rustc's order.
//!
//! For `v.last()` with `v: [i32; 3]` the receiver is tried as `[i32; 3]`, `&[i32; 3]`,
//! `&mut [i32; 3]`, and then as the slice in the same three ways. At each of those a method of the
//! type's own comes before one of a trait in scope. So a trait that takes the array by value wins
//! over the slice's `last`.

use super::assumptions::Assumption;
use super::coerce::Step;
use super::paths::Named;
use super::traits::TraitUse;
use super::waiting::{Need, Otherwise};
use super::{Inference, Meaning, Shape, Ty, check_count};
use crate::ast::{Membership, MethodCall, Mutability, Node, Path, Receiver, Syntax, Type, Word};
use crate::index::{Item, ItemId, ModuleId};
use crate::library;
use halide_ir::numerics::{self, Form, Method};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// A member that fits, with its `Self`.
enum Pick {
    Numeric(&'static Method, Ty),
    OfStage(Ty),
    Inherent(ItemId, Ty),
    OfTrait(ItemId, Ty),
}

impl Pick {
    fn item(&self) -> Option<ItemId> {
        match *self {
            Pick::Inherent(item, _) | Pick::OfTrait(item, _) => Some(item),
            Pick::Numeric(..) | Pick::OfStage(_) => None,
        }
    }
}

/// The ways to pass a receiver, in the order in which they are tried.
const BORROWS: [Option<Mutability>; 3] =
    [None, Some(Mutability::Shared), Some(Mutability::Mutable)];

/// One search for a member.
struct Probe<'p> {
    span: Span,
    name: &'p Word,
    scope: ModuleId,
    /// Whether a generic parameter counts as its argument. rustc never sees that, so it comes second,
    /// and serves the bodies that do arithmetic on a `T: Element`.
    sees_arguments: bool,
}

/// The type of an argument, or `None` for a closure, which waits to hear what it takes.
pub type Early = Option<Ty>;

impl<'i> Inference<'_, 'i> {
    pub(super) fn method_call(
        &mut self,
        node: &'i Node,
        call: &'i MethodCall,
        hint: Option<&Ty>,
    ) -> Result<Ty> {
        let receiver = self.infer(&call.receiver)?;
        if let Some(result) = self.directive(node, call, &receiver)? {
            return Ok(result);
        }
        let behind = self.unifier.pointee(&receiver);
        if !self.unifier.is_open(&behind) {
            self.queue.liberties += usize::from(matches!(behind, Ty::Unknown(_)));
            return self.call_method(node, call, &receiver, None, hint);
        }
        let (early, subject) = (self.infer_early(&call.arguments)?, receiver.clone());
        self.after(
            call.name_span,
            &subject,
            (Need::Pointee, Otherwise::Fails),
            move |this| this.call_method(node, call, &receiver, Some(early), None),
        )
    }

    /// Infers the arguments of a call that must wait, since their types may be what it waits for.
    pub(super) fn infer_early(&mut self, arguments: &'i [Node]) -> Result<Vec<Early>> {
        let early = arguments.iter().map(|argument| match argument.syntax {
            Syntax::Closure(_) => Ok(None),
            _ => self.infer(argument).map(Some),
        });
        early.collect()
    }

    fn call_method(
        &mut self,
        node: &'i Node,
        call: &'i MethodCall,
        receiver: &Ty,
        early: Option<Vec<Early>>,
        hint: Option<&Ty>,
    ) -> Result<Ty> {
        let span = call.name_span;
        let pick = self.pick_method(call, receiver)?;
        if (self.types.adjustments.get(&call.receiver.id))
            .is_some_and(|it| it.borrow == Some(Mutability::Mutable))
        {
            self.note_update(node.id, &call.receiver);
        }
        let (meaning, ty) = match pick {
            Pick::OfStage(stage) => {
                let generics = self.all_written(&call.generics)?;
                let ty = self.stage_method(span, &stage, &call.name, &generics)?;
                (Meaning::StageMethod(generics), ty)
            }
            pick => self.picked(span, pick, &call.generics)?,
        };
        self.mean(node.id, meaning);
        let ty = self.record(node.id, ty);
        let (parameters, result) = (&ty.parts()[0].parts()[1..], &ty.parts()[1]);
        check_count(span, parameters.len(), call.arguments.len())?;
        if self.around.in_schedule {
            self.enter_stages(node, result);
        }
        self.pass(&call.arguments, early, parameters, result, hint)
    }

    /// Finds the method, and says how the receiver is passed.
    fn pick_method(&mut self, call: &'i MethodCall, receiver: &Ty) -> Result<Pick> {
        for sees_arguments in [false, true] {
            let probe = Probe {
                span: call.name_span,
                name: &call.name,
                scope: call.site.scope,
                sees_arguments,
            };
            let steps = self.steps(call.name_span, receiver, sees_arguments)?;
            let forms = Vec::from_iter(
                steps
                    .iter()
                    .flat_map(|step| BORROWS.map(|borrow| (step, borrow))),
            );
            let passed = |&(step, borrow): &(&Step, Option<Mutability>)| {
                borrow.map_or_else(|| step.ty.clone(), |it| Ty::reference(it, step.ty.clone()))
            };
            let found = self.surely(&probe, |this| {
                forms
                    .iter()
                    .map(passed)
                    .enumerate()
                    .find_map(|(place, passed)| {
                        let pick = this.method_taking(&probe, &passed)?;
                        let is_ours = pick.item().is_some_and(|it| this.index.is_library(it));
                        let is_hidden = is_ours && this.is_hidden_by_edition(call, &passed);
                        (!is_hidden).then_some((pick, place))
                    })
            })?;
            let Some((pick, place)) = found else {
                continue;
            };
            let (Step { derefs, .. }, borrow) = forms[place];
            self.types.is_beyond_rust |= sees_arguments;
            if derefs.is_empty() && borrow.is_none() {
                self.mark_whole(&call.receiver, false);
            }
            self.adjust(call.receiver.id, derefs.clone(), borrow);
            if borrow == Some(Mutability::Mutable) {
                self.mark_written(&call.receiver);
            }
            let is_sized = |ty: &Ty| self.unifier.head(ty).shape() != Some(Shape::Slice);
            let earlier = forms[..place].iter().map(passed).rfind(is_sized);
            // The check is code of our own edition, in which nothing is hidden.
            let earlier = earlier.filter(|form| !self.is_hidden_by_edition(call, form));
            self.confirm_method(call, receiver, earlier);
            self.confirm_pick(call.name_span, call.site, &pick);
            return Ok(pick);
        }
        Err(self.no_member(
            call.name_span,
            &self.unifier.pointee(receiver),
            &call.name,
            "method",
        ))
    }

    /// Before 2021, `array.into_iter()` borrows the array.
    fn is_hidden_by_edition(&mut self, call: &MethodCall, passed: &Ty) -> bool {
        &*call.name == "into_iter"
            && self.index.edition_of(call.site.scope) < crate::Edition::Later
            && !matches!(self.unifier.shallow(passed), Ty::Generic(..))
            && self.unifier.head(passed).shape() == Some(Shape::Array)
    }

    /// Makes a search, unless a bound that the index cannot judge, such as `T: Display`, decides between two members.
    fn surely<T: PartialEq>(
        &mut self,
        probe: &Probe,
        search: impl Fn(&mut Self) -> Option<(Pick, T)>,
    ) -> Result<Option<(Pick, T)>> {
        let before = self.unseen_bounds;
        let found = search(self);
        if let Some((pick, form)) = found.as_ref().filter(|_| self.unseen_bounds > before)
            && let Some((other, other_form)) = self.doubting(search)
            && (other.item() != pick.item() || other_form != *form)
        {
            refuse!(
                probe.span,
                "which `{0}` this is depends on a bound whose trait the build script does not read: name its owner, as in `Trait::{0}(…)`",
                probe.name
            );
        }
        Ok(found)
    }

    /// The method whose `self` has exactly this type.
    fn method_taking(&mut self, probe: &Probe, passed: &Ty) -> Option<Pick> {
        let is_opaque =
            !probe.sees_arguments && matches!(self.unifier.shallow(passed), Ty::Generic(..));
        let head = self.unifier.head(passed);
        let referent = head.as_reference().filter(|_| !is_opaque);
        let subject = |receiver| match (receiver, referent) {
            (Some(Receiver::Value), _) => Some(passed.clone()),
            (Some(Receiver::Reference(wanted)), Some((own, pointee))) if own == wanted => {
                Some(pointee.clone())
            }
            _ => None,
        };
        if !is_opaque && super::stages::has_method(&head, probe.name) {
            return Some(Pick::OfStage(head));
        }
        self.member(probe, &subject)
    }

    /// `subject` gives the `Self` of a member that has some receiver or none, if it could fit.
    fn member(
        &mut self,
        probe: &Probe,
        subject: &dyn Fn(Option<Receiver>) -> Option<Ty>,
    ) -> Option<Pick> {
        let index = self.index;
        let members = index.associated(probe.name).iter().filter_map(|&item| {
            let Membership { parent, receiver } = index.declared(item).membership?;
            Some((item, parent, subject(receiver)?))
        });
        let (mut bounded, mut inherent, mut of_traits) = (None, None, Vec::new());
        for (item, parent, this) in members {
            let generic = match self.unifier.shallow(&this) {
                Ty::Generic(name, _) if !probe.sees_arguments => Some(name),
                _ => None,
            };
            if let Item::Trait(_) = index.item(parent) {
                let is_bound = |it: &Assumption| {
                    it.of.id == parent && generic.is_some() && it.parameter == generic
                };
                if self.assumptions.iter().any(is_bound) {
                    bounded = Some(Pick::OfTrait(item, this));
                } else if self.trait_serves(probe, parent, &this) {
                    of_traits.push((item, this));
                }
            } else if index.sees(probe.scope, index.declared(item).private_to)
                && self.probing(probe, |it| {
                    it.might_serve(parent, &this)
                        && it.fit_impl(probe.span, parent, &this, &[]).is_some()
                })
            {
                inherent = Some(Pick::Inherent(item, this));
            }
        }
        // Were one of the user's traits and one of ours both to fit, rustc would refuse the call. So
        // ours is not in scope there.
        let of_trait = of_traits.into_iter().max_by_key(|(item, _)| *item);
        let is_users = of_trait
            .as_ref()
            .is_some_and(|(item, _)| !index.is_library(*item));
        let numeric = self
            .numeric_member(probe, subject)
            .filter(|(method, this)| {
                let is_inherent =
                    method.form != Form::Extension && self.unifier.class(this).is_none();
                is_inherent || !is_users
            });
        (bounded.or(numeric.map(|(method, this)| Pick::Numeric(method, this))))
            .or(inherent)
            .or(of_trait.map(|(item, this)| Pick::OfTrait(item, this)))
    }

    fn numeric_member(
        &mut self,
        probe: &Probe,
        subject: &dyn Fn(Option<Receiver>) -> Option<Ty>,
    ) -> Option<(&'static Method, Ty)> {
        let method = numerics::method(probe.name)?;
        let this = match method.form {
            Form::Method | Form::Extension => subject(Some(Receiver::Value))?,
            Form::Associated => subject(None)?,
            Form::Function => return None,
        };
        let is_opaque =
            !probe.sees_arguments && matches!(self.unifier.shallow(&this), Ty::Generic(..));
        (!is_opaque && self.has_numeric(&this, method)).then_some((method, this))
    }

    /// Whether the index has a member by this name that is the type's own.
    pub(super) fn has_inherent(&mut self, span: Span, ty: &Ty, name: &Word) -> bool {
        let index = self.index;
        let mut blocks = index
            .associated(name)
            .iter()
            .filter_map(|&it| index.declared(it).membership);
        let is_numeric = numerics::method(name)
            .is_some_and(|it| it.form != Form::Extension && self.has_numeric(ty, it));
        is_numeric
            || library::associated_constant(ty, name).is_some()
            || super::stages::has_method(ty, name)
            || blocks.any(|it| {
                self.trial(|this| this.fit_impl(span, it.parent, ty, &[]))
                    .is_some()
            })
    }

    /// Runs a test on the types as the probe sees them, and takes back what it learns.
    fn probing(&mut self, probe: &Probe, test: impl FnOnce(&mut Self) -> bool) -> bool {
        self.trial(|this| this.rigidly(!probe.sees_arguments, test))
    }

    fn trait_serves(&mut self, probe: &Probe, id: ItemId, this: &Ty) -> bool {
        let holds = |it: &mut Self| {
            let arguments = it.instantiate(probe.span, id, vec![this.clone()], &[], false);
            arguments.is_ok_and(|arguments| it.may_hold(probe.span, &TraitUse { id, arguments }))
        };
        let is_being_defined = (self.enclosing_block())
            .is_some_and(|block| block == id || self.evaluator.impls_of(id).contains(&block));
        self.probing(probe, holds) && (is_being_defined || self.index.has_in_scope(probe.scope, id))
    }

    /// The member as a value, whose parameters begin with `self` if it has one.
    fn picked(&mut self, span: Span, pick: Pick, given: &'i [Type]) -> Result<Named> {
        let parent = |item| {
            self.index
                .declared(item)
                .membership
                .map_or(item, |it| it.parent)
        };
        match pick {
            Pick::Numeric(method, this) => self.numeric_function(span, method, Some(this), given),
            Pick::Inherent(item, this) => {
                let block = parent(item);
                let outer = self.fit_impl(span, block, &this, &[]).unwrap_or_default();
                self.note_use(block);
                self.member_use(span, item, outer, given)
            }
            Pick::OfTrait(item, this) => {
                let (id, name) = (parent(item), &self.index.declared(item).name);
                let arguments = self.instantiate(span, id, vec![this], &[], false)?;
                match self.trait_member(span, TraitUse { id, arguments }, name, given)? {
                    Some(named) => Ok(named),
                    None => refuse!(span, "`{name}` is a type"),
                }
            }
            Pick::OfStage(_) => refuse!(span, "a stage's method cannot be named by a path"),
        }
    }

    fn confirm_pick(&mut self, span: Span, site: crate::ast::Site, pick: &Pick) {
        match pick {
            Pick::OfTrait(item, this) => self.confirm_trait_member(span, site, *item, this),
            Pick::Numeric(method, _) if method.form == Form::Extension => {
                self.confirm_extension(span, site)
            }
            _ => {}
        }
    }

    /// `Type::name`, where the type is all of the path but its last name.
    pub(super) fn associated(&mut self, path: &'i Path, owner: Ty) -> Result<Named> {
        let (span, last) = (path.span, path.names.len() - 1);
        let name = &path.names[last];
        if let Some(variant) = self.variant_of(&owner, name) {
            return self.constructor(span, owner, variant);
        }
        for sees_arguments in [false, true] {
            let is_opaque =
                !sees_arguments && matches!(self.unifier.shallow(&owner), Ty::Generic(..));
            let constant = library::associated_constant(&self.unifier.head(&owner), name);
            if let Some((value, ty)) = constant.filter(|_| !is_opaque) {
                return Ok((Meaning::Constant(value.into()), ty));
            }
            let probe = Probe {
                span,
                name,
                scope: path.site.scope,
                sees_arguments,
            };
            let search =
                |this: &mut Self| Some((this.member(&probe, &|_| Some(owner.clone()))?, ()));
            if let Some((pick, ())) = self.surely(&probe, search)? {
                self.types.is_beyond_rust |= sees_arguments;
                self.confirm_pick(span, path.site, &pick);
                return self.picked(span, pick, &path.generics[last]);
            }
        }
        Err(self.no_member(span, &owner, name, "function or constant"))
    }

    fn no_member(
        &mut self,
        span: Span,
        ty: &Ty,
        name: &Word,
        what: &str,
    ) -> halide_manifest::diagnostic::Diagnostic {
        let (head, described) = (self.unifier.head(ty), self.describe(ty));
        let method = numerics::method(name).filter(|_| self.unifier.is_scalar(ty));
        let message = if head.is_callable() && super::schedules::is_directive(name) {
            format!("`{name}` is a directive: move it into a `#[schedule]` block")
        } else if let Some(method) = method {
            let types = Vec::from_iter(method.types.iter().map(|it| it.name())).join(", ");
            format!("`{described}` has no `{name}`, which is for {types}")
        } else if head
            .record()
            .is_some_and(|item| !self.index.is_library(item))
        {
            format!(
                "the build script finds no {what} `{name}` for `{described}`: it expands no macro, and reads no other crate"
            )
        } else if head.is_callable() {
            format!("in a pipeline, `{described}` has no {what} `{name}`")
        } else {
            format!(
                "in a pipeline, `{described}` has no {what} `{name}`: write it as a `#[helper]`, with loops and indices"
            )
        };
        halide_manifest::diagnostic::Diagnostic::new(span, message)
    }
}
