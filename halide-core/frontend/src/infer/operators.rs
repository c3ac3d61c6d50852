//! The types of operators, fields and indices.

use super::coerce::Step;
use super::types::{BOOL, USIZE};
use super::waiting::{Need, Otherwise};
use super::{Inference, Meaning, Shape, Ty};
use crate::ast::{Assign, Mutability, Node, NodeId, Syntax, Word};
use crate::index::Namespace;
use crate::library::operator_trait;
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

const GUESSING: (Need, Otherwise) = (Need::Pointee, Otherwise::Guesses);
const KNOWING: (Need, Otherwise) = (Need::Pointee, Otherwise::Fails);

/// A binary operator, with the types of its operands.
#[derive(Clone)]
struct Operation<'i> {
    node: &'i Node,
    operator: Operator,
    assigns: bool,
    left: Ty,
    right: Ty,
    right_span: Span,
}

impl<'i> Inference<'_, 'i> {
    pub(super) fn binary(
        &mut self,
        node: &'i Node,
        operator: Operator,
        a: &'i Node,
        b: &'i Node,
    ) -> Result<Ty> {
        let operation = Operation {
            node,
            operator,
            assigns: false,
            left: self.infer(a)?,
            right: self.infer(b)?,
            right_span: b.span,
        };
        let result = self.operation(operation)?;
        Ok(if operator.compares() { BOOL } else { result })
    }

    pub(super) fn assign(&mut self, node: &'i Node, assign: &'i Assign) -> Result<Ty> {
        let left = self.infer(&assign.place)?;
        self.mark_written(&assign.place);
        if assign.operator.is_none() {
            self.mark_whole(&assign.place, true);
        }
        self.note_update(node.id, &assign.place);
        match assign.operator {
            None => self.expect(&assign.value, &left)?,
            Some(operator) => {
                let operation = Operation {
                    node,
                    operator,
                    assigns: true,
                    left,
                    right: self.infer(&assign.value)?,
                    right_span: assign.value.span,
                };
                self.operation(operation)?;
            }
        }
        Ok(Ty::unit())
    }

    /// A node that changes a place is an update, and so are the loops around it, if the place is in a stage.
    pub(super) fn note_update(&mut self, id: NodeId, mut place: &Node) {
        while let Syntax::Index(base, _) | Syntax::Field(base, _) | Syntax::Deref(base) =
            &place.syntax
        {
            if let Some(ty) = self.indexed.get(&place.id) {
                let around = self.around.enclosing.iter().filter(|it| it.may_update);
                let nodes = around.map(|it| it.id).chain([id]);
                self.assigned.push((nodes.collect(), ty.clone()));
            }
            place = base;
        }
    }

    fn operation(&mut self, operation: Operation<'i>) -> Result<Ty> {
        self.after(
            operation.node.span,
            &operation.left.clone(),
            GUESSING,
            move |this| {
                let is_scalar = this
                    .unifier
                    .is_scalar(&this.unifier.pointee(&operation.left));
                // A scalar on the left decides the result, unless the crate has an `impl` such as
                // `Mul<Rgb> for f32`.
                if is_scalar && this.is_overloaded(&operation) {
                    let right = operation.right.clone();
                    return this.after(operation.node.span, &right, GUESSING, |this| {
                        this.apply(operation)
                    });
                }
                this.apply(operation)
            },
        )
    }

    fn trait_name(operation: &Operation) -> (String, String) {
        match (operator_trait(operation.operator), operation.assigns) {
            (Some((name, method)), true) => (format!("{name}Assign"), format!("{method}_assign")),
            (Some((name, method)), false) => (name.to_owned(), method.to_owned()),
            (None, _) if matches!(operation.operator, Operator::Eq | Operator::Ne) => {
                ("PartialEq".to_owned(), "eq".to_owned())
            }
            (None, _) => ("PartialOrd".to_owned(), "partial_cmp".to_owned()),
        }
    }

    /// Whether an `impl` of the crate's own could serve an operator whose right side is not known.
    fn is_overloaded(&mut self, operation: &Operation) -> bool {
        if !self
            .unifier
            .is_open(&self.unifier.pointee(&operation.right))
        {
            return false;
        }
        let blocks = self
            .evaluator
            .impls_of(self.index.known(&Self::trait_name(operation).0));
        blocks.iter().any(|&block| {
            let (span, left) = (operation.node.span, &operation.left);
            !self.index.is_library(block)
                && self
                    .trial(|it| it.fit_impl(span, block, left, &[]))
                    .is_some()
        })
    }

    fn apply(&mut self, operation: Operation<'i>) -> Result<Ty> {
        let Operation {
            node,
            operator,
            assigns,
            ref left,
            ref right,
            right_span,
        } = operation;
        let (span, other) = (node.span, self.unifier.pointee(right));
        if self.unifier.is_open(&self.unifier.pointee(left)) && !operator.shifts() {
            self.agree(span, &other, &self.unifier.pointee(left))?;
        }
        let this = self.unifier.pointee(left);

        let is_generic = matches!(self.unifier.shallow(left), Ty::Generic(..));
        let (name, method) = Self::trait_name(&operation);
        let of = self.library_trait(&name, [left.clone(), right.clone()]);
        let is_bounded = self.unifier.has_generics(left) && self.is_assumed(&of);
        if operator.compares() {
            self.needs_bound(left, &name);
            self.mean(node.id, Meaning::Compare(left.clone(), right.clone()));
            self.comparable(right_span, left, right)?;
            return Ok(BOOL);
        }
        let is_plain = |ty| self.unifier.is_scalar(ty) || self.unifier.is_open(ty);
        if is_plain(&this) && is_plain(&other) && !is_bounded {
            if assigns {
                let right = right.clone();
                self.finally.push(Box::new(move |this| {
                    if this.unifier.head(&right).as_reference().is_some() {
                        this.mean(node.id, Meaning::LeftFirst);
                    }
                    Ok(())
                }));
            }
            if !operator.shifts() {
                self.same_behind_references(right_span, right, left)?;
            }
            return Ok(if is_generic { left.clone() } else { this });
        }
        if this.record().is_none() && other.record().is_none() && !is_generic && !is_bounded {
            if self.unifier.is_scalar(&this) {
                self.agree(right_span, &other, &this)?;
            }
            refuse!(
                span,
                "`{}` applies to scalars, and to types that implement it: take the values apart, or read the stages at a point",
                operator.symbol()
            );
        }
        self.call_trait(node, of, &method)
    }

    /// Makes a node a call of an operator's method, and gives the result.
    fn call_trait(&mut self, node: &Node, of: super::traits::TraitUse, method: &str) -> Result<Ty> {
        let Some((meaning, ty)) = self.trait_member(node.span, of, &method.into(), &[])? else {
            refuse!(node.span, "there is no `{method}`");
        };
        self.mean(node.id, meaning);
        Ok(ty.parts()[1].clone())
    }

    /// Binds the types of two operands that are compared.
    pub(super) fn comparable(&mut self, span: Span, left: &Ty, right: &Ty) -> Result<()> {
        let (left, own) = (left.clone(), right.clone());
        let (a, b) = (self.unifier.head(&left), self.unifier.head(right));
        match (a.as_reference(), b.as_reference(), a.element(), b.element()) {
            (Some((_, a)), Some((_, b)), ..) | (.., Some(a), Some(b)) => {
                self.comparable(span, a, b)
            }
            // An array or a `Vec` can be compared with a reference to a slice.
            (Some((_, a)), _, _, Some(_)) => self.comparable(span, a, &b),
            (_, Some((_, b)), Some(_), _) => self.comparable(span, &a, b),
            (_, _, Some(_), _) if self.unifier.is_open(&b) => {
                let compare = move |this: &mut Self| {
                    match this.unifier.is_open(&own) {
                        true => this.agree(span, &own, &left)?,
                        false => this.comparable(span, &left, &own)?,
                    }
                    Ok(Ty::unit())
                };
                self.after(span, right, (Need::Head, Otherwise::Guesses), compare)
                    .map(drop)
            }
            _ => {
                let is_own = |ty: &Ty| ty.record().is_some_and(|item| !self.index.is_library(item));
                // The crate may compare its own type with another.
                let is_mixed = (is_own(&a) || is_own(&b)) && a.shape() != b.shape();
                match is_mixed && !self.unifier.is_open(&a) && !self.unifier.is_open(&b) {
                    true => self.require(
                        span,
                        self.library_trait("PartialEq", [left, own]),
                        Otherwise::Fails,
                    ),
                    false => self.agree(span, right, &left),
                }
            }
        }
    }

    /// `-a` or `!a`.
    pub(super) fn unary(
        &mut self,
        node: &'i Node,
        operand: &'i Node,
        name: &'static str,
    ) -> Result<Ty> {
        let ty = self.infer(operand)?;
        self.after(node.span, &ty.clone(), GUESSING, move |this| {
            let behind = this.unifier.pointee(&ty);
            this.needs_bound(&behind, name);
            let is_bounded = this.is_assumed(&this.library_trait(name, [ty.clone()]))
                && this.unifier.has_generics(&ty);
            match (this.unifier.shallow(&ty), behind.record()) {
                (generic @ Ty::Generic(..), None) if !is_bounded => Ok(generic),
                (_, None) if !is_bounded => Ok(behind),
                _ => this.call_trait(node, this.library_trait(name, [ty]), &name.to_lowercase()),
            }
        })
    }

    pub(super) fn deref(&mut self, node: &'i Node, operand: &'i Node) -> Result<Ty> {
        let ty = self.infer(operand)?;
        self.after(
            node.span,
            &ty.clone(),
            (Need::Head, Otherwise::Fails),
            move |this| {
                if let Some(target) = this.target_of(node.span, &ty)? {
                    this.mean(node.id, Meaning::OverloadedDeref(ty));
                    return Ok(target);
                }
                let head = this.unifier.head(&ty);
                let (mutability, pointee) = match (head.as_reference(), head.shape()) {
                    (Some((mutability, pointee)), _) => (mutability, pointee.clone()),
                    // A `Vec` is the same place as its slice.
                    (_, Some(super::VEC)) => return Ok(Ty::slice(head.parts()[0].clone())),
                    _ => refuse!(node.span, "`{}` is not a reference", this.describe(&ty)),
                };
                this.mean(node.id, Meaning::Deref(mutability));
                Ok(pointee)
            },
        )
    }

    pub(super) fn field(&mut self, node: &'i Node, base: &'i Node, name: &'i Word) -> Result<Ty> {
        let ty = self.infer(base)?;
        self.after(node.span, &ty.clone(), KNOWING, move |this| {
            let (index, item) = (this.index, this.around.instance.item);
            let viewer = item.map_or(this.evaluator.scope_of_pipeline, |it| {
                index.declared(it).scope
            });
            // A field that is hidden here gives way to one of the type that it dereferences to.
            let has_it = |ty: &Ty| {
                let record = ty
                    .record()
                    .and_then(|item| index.record(item))
                    .filter(|it| !it.is_enum);
                let mut fields = record.into_iter().flat_map(|it| &it.variants[0].fields);
                fields.any(|field| field.name == *name && index.sees(viewer, field.private_to))
            };
            let head = this.follow_until(base, &ty, &has_it)?;
            let record = head.record().and_then(|item| this.index.record(item));
            let (place, fields) = match (head.shape(), record) {
                (Some(Shape::Tuple), _) => (name.parse().ok(), head.parts().to_vec()),
                (_, Some(record)) if !record.is_enum => (
                    record.variants[0].field(name),
                    this.fields_of(node.span, &head, 0)?,
                ),
                _ if head.is_range() => {
                    let place = ["start", "end"].iter().position(|own| *own == &**name);
                    (place, [head.parts(), head.parts()].concat())
                }
                _ => (None, Vec::new()),
            };
            let Some((place, field)) = place.and_then(|place| Some((place, fields.get(place)?)))
            else {
                refuse!(
                    node.span,
                    "`{}` has no field `{name}`",
                    this.describe(&head)
                );
            };
            this.mean(node.id, Meaning::Field(place));
            Ok(field.clone())
        })
    }

    pub(super) fn index(&mut self, node: &'i Node, base: &'i Node, index: &'i Node) -> Result<Ty> {
        let (ty, at) = (self.infer(base)?, self.infer(index)?);
        self.indexed.insert(node.id, ty.clone());
        self.after(node.span, &ty.clone(), KNOWING, move |this| {
            let head = this.follow_to_indexed(base, &ty, &at)?;
            match (head.element(), head.parts()) {
                _ if this.has_own_index(node.span, &head, &at) => this.own_index(node, head, at),
                (Some(element), _) => this.array_index(index.span, element.clone(), at),
                _ if head.is_callable() && this.around.in_schedule => {
                    refuse!(node.span, "a schedule cannot read or update a stage")
                }
                (_, [parameters, element]) if head.is_callable() => {
                    let site = this.site_of(index.span, parameters)?;
                    this.types.is_beyond_rust = true;
                    this.mean(node.id, Meaning::Site);
                    this.agree(index.span, &at, &site).map(|()| element.clone())
                }
                _ if head.record().is_some() || head == Ty::opaque() => {
                    this.own_index(node, head, at)
                }
                _ => refuse!(node.span, "`{}` cannot be indexed", this.describe(&head)),
            }
        })
    }

    /// Dereferences a node until it is something that takes this index, and gives that type.
    fn follow_to_indexed(&mut self, base: &Node, ty: &Ty, at: &Ty) -> Result<Ty> {
        for Step { ty, derefs } in self.steps(base.span, ty, true)? {
            if self.has_own_index(base.span, &ty, at) {
                self.adjust(base.id, derefs, None);
                return Ok(ty);
            }
        }
        self.follow_until(base, ty, &|_| false)
    }

    /// Whether an `impl Index` of the program's own, or a bound, serves.
    fn has_own_index(&mut self, span: Span, ty: &Ty, at: &Ty) -> bool {
        let is_own = |ty: &Ty| self.index.own_record(&self.unifier.pointee(ty)).is_some();
        let is_generic = matches!(self.unifier.shallow(ty), Ty::Generic(..));
        if !is_generic && !is_own(ty) && !is_own(at) {
            return false;
        }
        let of = self.library_trait("Index", [ty.clone(), at.clone()]);
        self.rigidly(true, |this| this.may_hold(span, &of)) && self.may_hold(span, &of)
    }

    fn own_index(&mut self, node: &'i Node, ty: Ty, at: Ty) -> Result<Ty> {
        let lent = self.call_trait(node, self.library_trait("Index", [ty, at]), "index")?;
        if self.around.in_schedule {
            self.enter_stages(node, &lent);
        }
        Ok(lent.parts()[0].clone())
    }

    fn array_index(&mut self, span: Span, element: Ty, at: Ty) -> Result<Ty> {
        self.after(
            span,
            &at.clone(),
            (Need::Head, Otherwise::Guesses),
            move |this| match this.unifier.head(&at).is_range() {
                true => this
                    .expect_range_of(span, &at, &USIZE)
                    .map(|()| Ty::slice(element)),
                false => this.agree(span, &at, &USIZE).map(|()| element),
            },
        )
    }

    /// `value?`, on an `Option` or a `Result`.
    pub(super) fn question_mark(&mut self, node: &'i Node, value: &'i Node) -> Result<Ty> {
        let ty = self.infer(value)?;
        self.after(
            node.span,
            &ty.clone(),
            (Need::Head, Otherwise::Fails),
            move |this| {
                let head = this.unifier.head(&ty);
                let name = head.record().and_then(|item| this.index.library_name(item));
                let (Some(shape), Some(name @ ("Option" | "Result")), Some(result)) =
                    (head.shape(), name, this.around.result.clone())
                else {
                    refuse!(
                        node.span,
                        "`?` takes an `Option` or a `Result`, in a function or a closure"
                    );
                };
                let mut parts = head.parts().to_vec();
                let content = std::mem::replace(&mut parts[0], this.fresh());
                if let [_, error] = &mut parts[..] {
                    *error = this.converted_error(node, error, &result)?;
                }
                this.agree(node.span, &Ty::made(shape, parts), &result)?;
                // The variant that goes on.
                this.mean(node.id, Meaning::Variant(usize::from(name == "Option")));
                Ok(content)
            },
        )
    }

    /// The type of error that `?` returns. If that takes a `From`, the node's type is its two arguments.
    fn converted_error(&mut self, node: &Node, error: &Ty, result: &Ty) -> Result<Ty> {
        match self.unifier.head(result).parts() {
            [_, wanted] if !self.trial(|this| this.unifier.unify(error, wanted)) => {
                let types = [wanted.clone(), error.clone()];
                self.require(
                    node.span,
                    self.library_trait("From", types.clone()),
                    Otherwise::Fails,
                )?;
                self.record(node.id, Ty::tuple(types));
                Ok(wanted.clone())
            }
            _ => Ok(error.clone()),
        }
    }

    pub(super) fn borrow(
        &mut self,
        mutability: Mutability,
        place: &'i Node,
        hint: Option<&Ty>,
    ) -> Result<Ty> {
        let hint = hint.map(|hint| self.unifier.head(hint));
        let inner = hint
            .as_ref()
            .and_then(Ty::as_reference)
            .map(|(_, inner)| inner);
        let ty = self.hinted(place, inner)?;
        if mutability == Mutability::Mutable {
            self.mark_written(place);
        }
        Ok(Ty::reference(mutability, ty))
    }
}

impl crate::index::Index {
    /// A method of one of the library's traits.
    pub(crate) fn known_method(&self, owner: &str, name: &str) -> crate::index::ItemId {
        let found = self.member(self.known(owner), &name.into(), Namespace::Values);
        found.expect("the library declares this method")
    }
}
