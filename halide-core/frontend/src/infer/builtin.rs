//! The traits that types have with no `impl` in sight: from the language, from `std`, or from a `derive`.

use super::traits::TraitUse;
use super::types::{ITEMS, VEC};
use super::unify::Class;
use super::waiting::{Need, Otherwise};
use super::{Inference, Shape, Ty};
use crate::ast::Mutability;
use crate::index::{Definition, Index, ItemId, Namespace};
use crate::library;
use halide_ir::Scalar;
use halide_ir::numerics::converts_losslessly;
use halide_manifest::diagnostic::{Result, Span};

#[derive(Clone, Copy, PartialEq)]
pub enum Applies {
    No,
    /// It depends on a type that is not known yet.
    Maybe,
    Yes,
}

impl From<bool> for Applies {
    fn from(holds: bool) -> Applies {
        if holds { Applies::Yes } else { Applies::No }
    }
}

impl Index {
    /// Whether a struct or an enum has `std`'s own `derive` of a trait.
    pub(crate) fn derives(&self, item: ItemId, wanted: &str) -> bool {
        let mut paths = self
            .record(item)
            .into_iter()
            .flat_map(|record| &record.derives);
        paths.any(|path| {
            let found = || self.resolve(path, path.names.len(), Namespace::Macros).definition;
            &*path.names[path.names.len() - 1] == wanted
                && !matches!(found(), Definition::Outside(names) if names.len() > 1 && self.is_elsewhere(path.site.scope, &names[0]))
        })
    }
}

impl Inference<'_, '_> {
    pub(super) fn builtin(&mut self, span: Span, of: &TraitUse) -> Result<Applies> {
        let Some(name) = self.index.library_name(of.id) else {
            return Ok(Applies::No);
        };
        let subject = self.unifier.head(&of.arguments[0]);
        let other = of.arguments.get(1).map(|other| self.unifier.head(other));
        let is_integer = |ty: &Ty| {
            self.unifier.class(ty) == Some(Class::Integer)
                || *ty != Ty::Char && ty.scalar().is_some_and(Scalar::is_integer)
        };
        let is_number = |ty: &Ty| self.unifier.is_scalar(&self.unifier.pointee(ty));
        let is_record = |ty: &Ty| self.unifier.pointee(ty).record().is_some();
        Ok(match (name, &other) {
            // Only its bounds count.
            _ if self.unifier.is_rigid && subject == Ty::opaque() => (name == "Sized").into(),
            ("Sum" | "Product" | "FromIterator", Some(item)) => {
                (!is_record(&subject) && (name == "FromIterator" || !is_record(item))).into()
            }
            ("Sized", _) => (subject.shape() != Some(Shape::Slice)).into(),
            ("Fn" | "FnMut" | "FnOnce", _) => self.unifier.pointee(&subject).is_callable().into(),
            ("Clone" | "Copy" | "Default" | "Eq" | "Ord", _) => {
                self.is_derived(span, of, name).into()
            }
            ("PartialEq" | "PartialOrd", Some(other)) => match self.is_derived(span, of, name) {
                true if self.unifier.is_open(other) => Applies::Maybe,
                is_derived => (is_derived && self.are_comparable(&subject, other)).into(),
            },
            ("Declared", _) => subject.record().is_some().into(),
            ("AnyInteger", _) => is_integer(&subject).into(),
            ("AnyFloat", _) => {
                let is_float = self.unifier.class(&subject) == Some(Class::Float);
                (is_float || subject.scalar().is_some_and(Scalar::is_float)).into()
            }
            ("Element", _) => {
                let is_array = subject.shape() == Some(Shape::Array);
                let is_derived = (subject.record()).is_some_and(|it| self.index.derives(it, name));
                (is_array
                    || is_derived
                    || self.unifier.is_scalar(&subject)
                        && !matches!(subject, Ty::Size(_) | Ty::Char))
                .into()
            }
            ("Neg" | "Not", _) => is_number(&subject).into(),
            ("From", Some(from)) => self.converts(from, &subject),
            ("TryFrom", Some(from)) if self.unifier.is_open(from) => Applies::Maybe,
            ("TryFrom", Some(from)) => (is_integer(&subject) && is_integer(from)).into(),
            (_, Some(other)) if library::operator_of(name).is_some() => match is_number(&subject) {
                false if self.unifier.is_open(&self.unifier.pointee(&subject)) => Applies::Maybe,
                true if self.unifier.is_open(&self.unifier.pointee(other)) => Applies::Maybe,
                has_operator => (has_operator && is_number(other)).into(),
            },
            ("FixedPoint" | "FloatFunctions" | "Lerp" | "SaturatingCast" | "Widening", _) => {
                self.unifier.is_scalar(&subject).into()
            }
            ("Send" | "Sync" | "Between", _) => Applies::Yes,
            _ => Applies::No,
        })
    }

    /// Whether the type has one of the traits that can be derived, by way of its parts.
    fn is_derived(&mut self, span: Span, of: &TraitUse, name: &str) -> bool {
        let subject = self.unifier.head(&of.arguments[0]);
        let (copies, orders) = (
            matches!(name, "Clone" | "Copy"),
            matches!(name, "Eq" | "Ord"),
        );
        let parts = match subject.shape() {
            None => {
                let is_float = self.unifier.class(&subject) == Some(Class::Float)
                    || subject
                        .scalar()
                        .is_some_and(|it| it.is_float() || it.is_half());
                return !(is_float && orders);
            }
            Some(Shape::Record(item)) if !self.index.derives(item, name) => return false,
            Some(Shape::Reference(mutability)) if copies => {
                return mutability == Mutability::Shared;
            }
            Some(Shape::Reference(_) | VEC) if name == "Default" => return false,
            Some(Shape::Slice) if copies || name == "Default" => return false,
            Some(Shape::Function | Shape::Stage) => return copies,
            Some(ITEMS) => return name == "Clone",
            Some(Shape::Named("str")) => return !copies,
            Some(VEC) if name == "Copy" => return false,
            _ if subject.is_range() => return matches!(name, "Clone" | "PartialEq" | "Eq"),
            _ => subject.parts(),
        };
        parts.iter().all(|part| {
            let head = self.unifier.head(part);
            let mut arguments = vec![part.clone()];
            arguments.extend(of.arguments.get(1).map(|_| self.fresh()));
            let of = TraitUse {
                id: of.id,
                arguments,
            };
            matches!(head, Ty::Count(_))
                || head.scalar().is_some() && !orders
                || self.may_hold(span, &of)
        })
    }

    /// Whether `std` or a `derive` compares two types, going by their outermost levels.
    fn are_comparable(&self, left: &Ty, right: &Ty) -> bool {
        let are_all = |test: &dyn Fn(&Ty) -> bool| test(left) && test(right);
        are_all(&|ty| self.unifier.is_scalar(ty))
            || are_all(&|ty| ty.as_reference().is_some() || ty.element().is_some())
            || left.shape().is_some() && left.shape() == right.shape()
    }

    /// Whether `std` has a `From` between two different scalar types.
    fn converts(&self, from: &Ty, to: &Ty) -> Applies {
        let may_be = |ty: &Ty, scalar: Scalar| match self.unifier.class(ty) {
            Some(Class::Integer) => scalar.is_integer(),
            Some(Class::Float) => scalar.is_float(),
            Some(_) => true,
            None => ty.scalar() == Some(scalar),
        };
        let pairs = Scalar::DATA
            .into_iter()
            .flat_map(|a| Scalar::DATA.map(|b| (a, b)));
        let mut pairs = pairs.filter(|&(a, b)| may_be(from, a) && may_be(to, b));
        match (from.scalar(), to.scalar()) {
            (Some(a), Some(b)) => (from != to && converts_losslessly(a, b)).into(),
            _ if pairs.any(|(a, b)| a != b && converts_losslessly(a, b)) => Applies::Maybe,
            _ => Applies::No,
        }
    }

    /// Binds what a built-in `impl` decides.
    pub(super) fn constrain_builtin(&mut self, span: Span, of: &TraitUse) -> Result<()> {
        let (Some(name), [left, right]) = (self.index.library_name(of.id), &of.arguments[..])
        else {
            return Ok(());
        };
        match library::operator_of(name) {
            _ if self.trials > 0 => Ok(()),
            Some(operator) if !operator.shifts() => self.same_behind_references(span, right, left),
            None if name.starts_with("Partial") => self.comparable(span, left, right),
            _ => Ok(()),
        }
    }

    /// The `Output` of an operator on scalars, or the `Error` of a conversion between them.
    pub(super) fn builtin_type(&self, of: &TraitUse) -> Ty {
        match self.index.library_name(of.id) {
            _ if self.unifier.head(&of.arguments[0]) == Ty::opaque() => Ty::opaque(),
            Some("TryFrom") => Ty::made(Shape::Record(self.index.known("TryFromIntError")), []),
            _ => self.unifier.pointee(&of.arguments[0]),
        }
    }

    /// Applies a bound that decides its own `Self`, and says whether this is one.
    pub(super) fn constrain_by_library(&mut self, span: Span, of: &TraitUse) -> Result<bool> {
        let (Some(name), [subject, item]) = (self.index.library_name(of.id), &of.arguments[..])
        else {
            return Ok(false);
        };
        match name {
            "Sum" | "Product" | "FromIterator" => self.gather(span, of.clone())?,
            "Between" => self.expect_range_of(span, subject, item)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The items decide the type of their sum or their list, unless the program has an `impl` of its own.
    fn gather(&mut self, span: Span, of: TraitUse) -> Result<()> {
        let subject = of.arguments[0].clone();
        // The library's `impl`s all gather items that are structs or enums.
        let has_impls = self.unifier.pointee(&of.arguments[1]).record().is_some()
            || (self.evaluator.impls_of(of.id).iter()).any(|&block| !self.index.is_library(block));
        let decide = move |this: &mut Self| {
            let (subject, item) = (&of.arguments[0], &of.arguments[1]);
            let is_own = !this.unifier.is_open(subject) && this.builtin(span, &of)? == Applies::No;
            match this.index.library_name(of.id) {
                // A bound says that there is an `impl`, and it may be for any type.
                _ if this.assumption(&of).is_some() => {}
                _ if is_own => this.require_impl(span, of, Otherwise::Fails)?,
                Some("FromIterator") => {
                    this.agree(span, &Ty::made(VEC, [item.clone()]), subject)?
                }
                _ => this.same_behind_references(span, item, subject)?,
            }
            Ok(Ty::unit())
        };
        match has_impls {
            true => self.after(span, &subject, (Need::Head, Otherwise::Guesses), decide),
            false => decide(self),
        }
        .map(drop)
    }

    /// Makes what is behind the references of `found` the same as what is behind those of `expected`.
    pub(super) fn same_behind_references(
        &mut self,
        span: Span,
        found: &Ty,
        expected: &Ty,
    ) -> Result<()> {
        let (own, expected) = (found.clone(), expected.clone());
        let agreed = self.after(
            span,
            found,
            (Need::Pointee, Otherwise::Guesses),
            move |this| {
                let (found, expected) =
                    (this.unifier.pointee(&own), this.unifier.pointee(&expected));
                this.agree(span, &found, &expected).map(|()| Ty::unit())
            },
        );
        agreed.map(drop)
    }

    /// Any kind of range will do.
    pub(super) fn expect_range_of(&mut self, span: Span, found: &Ty, item: &Ty) -> Result<()> {
        let (own, item) = (found.clone(), item.clone());
        let agreed = self.after(span, found, (Need::Head, Otherwise::Guesses), move |this| {
            let found = this.unifier.head(&own);
            let expected = match found.shape() {
                Some(shape) if found.is_range() => {
                    Ty::made(shape, found.parts().iter().map(|_| item.clone()))
                }
                _ => Ty::range(item),
            };
            this.agree(span, &found, &expected).map(|()| Ty::unit())
        });
        agreed.map(drop)
    }
}
