//! The types of expressions.

use super::methods::Early;
use super::types::{BOOL, USIZE, VEC};
use super::unify::Class;
use super::waiting::{Need, Otherwise};
use super::{Inference, Meaning, Shape, Ty, check_count};
use crate::ast::{Node, Path, Piece, Syntax, Word};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::{limits, refuse};

impl<'i> Inference<'_, 'i> {
    pub(super) fn infer(&mut self, node: &'i Node) -> Result<Ty> {
        self.hinted(node, None)
    }

    /// Checks a node where a type is wanted, and so where Rust coerces.
    pub(super) fn expect(&mut self, node: &'i Node, expected: &Ty) -> Result<()> {
        let found = match &node.syntax {
            Syntax::Closure(closure) => return self.closure(node, closure, expected),
            Syntax::Block(..) | Syntax::If(..) | Syntax::Match(..) | Syntax::Labelled(..) => {
                return self.compound(node, expected);
            }
            Syntax::Unsafe(block) => return self.expect(block, expected),
            _ if self.wants_loops(expected) => self.loop_names(node, expected)?,
            _ => self.hinted(node, Some(expected))?,
        };
        self.coerce(node, &found, expected)
    }

    /// `hint` is a type that the result will be coerced to, which guides the parts.
    pub(super) fn hinted(&mut self, node: &'i Node, hint: Option<&Ty>) -> Result<Ty> {
        self.by_syntax(node, hint)
            .inspect_err(|error| self.evaluator.note_failure(error, node.span))
    }

    fn by_syntax(&mut self, node: &'i Node, hint: Option<&Ty>) -> Result<Ty> {
        Ok(match &node.syntax {
            Syntax::Integer(_, suffix) => self.literal(node, suffix, Class::Integer)?,
            Syntax::Float(_, suffix) => self.literal(node, suffix, Class::Float)?,
            Syntax::Bool(_) => BOOL,
            Syntax::Char(_) => Ty::Char,
            Syntax::Text(_) => Ty::text(),
            Syntax::Path(path) => self.path(node, path)?,
            Syntax::Binary(operator, a, b) => self.binary(node, *operator, a, b)?,
            Syntax::Call(callee, arguments) => self.call(node.span, callee, arguments, hint)?,
            Syntax::Method(call) => self.method_call(node, call, hint)?,
            _ => self.other(node, hint)?,
        })
    }

    fn other(&mut self, node: &'i Node, hint: Option<&Ty>) -> Result<Ty> {
        let hinted = hint.map(|hint| self.unifier.head(hint));
        Ok(match &node.syntax {
            Syntax::Negate(a) => self.unary(node, a, "Neg")?,
            Syntax::Not(a) => self.unary(node, a, "Not")?,
            Syntax::Deref(a) => self.deref(node, a)?,
            Syntax::Borrow(mutability, place) => self.borrow(*mutability, place, hint)?,
            Syntax::And(a, b) | Syntax::Or(a, b) => {
                self.expect_each([&**a, b], &BOOL).map(|()| BOOL)?
            }
            Syntax::Assign(assign) => self.assign(node, assign)?,
            Syntax::Cast(value, ty) => self.cast(node, value, ty)?,
            Syntax::Field(base, name) => self.field(node, base, name)?,
            Syntax::Index(base, index) => self.index(node, base, index)?,
            Syntax::Try(value) => self.question_mark(node, value)?,
            Syntax::Struct(path, fields, rest) => {
                self.struct_literal(node, path, fields, rest.as_deref(), hint)?
            }
            Syntax::Tuple(parts) => {
                let fits =
                    |it: &Ty| it.shape() == Some(Shape::Tuple) && it.parts().len() == parts.len();
                let ty = (hinted.filter(fits))
                    .unwrap_or_else(|| Ty::tuple(parts.iter().map(|_| self.fresh())));
                parts
                    .iter()
                    .zip(ty.parts())
                    .try_for_each(|(part, ty)| self.expect(part, ty))?;
                ty
            }
            Syntax::Array(items) => {
                let element = self.element_of(hinted);
                self.expect_each(items, &element)?;
                Ty::array(element, Ty::Count(items.len() as i128))
            }
            Syntax::Repeat(item, length) => {
                let element = self.element_of(hinted);
                self.expect(item, &element)?;
                self.expect(length, &USIZE)?;
                Ty::array(element, self.length(length, Some(&USIZE))?)
            }
            Syntax::Vec(array) => {
                let element = self.element_of(hinted);
                match &array.syntax {
                    Syntax::Repeat(item, length) => {
                        self.expect(item, &element)?;
                        self.expect(length, &USIZE)?;
                    }
                    _ => drop(self.hinted(array, Some(&Ty::slice(element.clone())))?),
                }
                self.record(node.id, Ty::made(VEC, [element]))
            }
            Syntax::Range(start, end, is_inclusive) => {
                let (name, item) = (
                    range_name(start.is_some(), end.is_some(), *is_inclusive),
                    self.fresh(),
                );
                self.expect_each(start.iter().chain(end).map(|end| &**end), &item)?;
                Ty::made(Shape::Named(name), (name != "RangeFull").then_some(item))
            }
            Syntax::Debug(value, _) => self.hinted(value, hint)?,
            Syntax::Expanded(path, inner) => {
                self.confirm_macro(path)?;
                self.hinted(inner, hint)?
            }
            Syntax::Assert(condition, pieces) => {
                self.expect_each(condition.as_deref(), &BOOL)?;
                for piece in pieces {
                    if let Piece::Value(value) = piece {
                        self.infer(value)?;
                    }
                }
                if condition.is_some() {
                    Ty::unit()
                } else {
                    self.fresh()
                }
            }
            Syntax::Closure(_) => {
                let ty = hinted
                    .filter(Ty::is_callable)
                    .unwrap_or_else(|| self.fresh());
                self.expect(node, &ty).map(|()| ty)?
            }
            Syntax::Block(..)
            | Syntax::If(..)
            | Syntax::Match(..)
            | Syntax::Labelled(..)
            | Syntax::Unsafe(_) => {
                let ty = self.fresh();
                self.expect(node, &ty).map(|()| ty)?
            }
            _ => self.control(node)?,
        })
    }

    fn element_of(&mut self, hint: Option<Ty>) -> Ty {
        let element = hint.as_ref().and_then(Ty::element).cloned();
        element.unwrap_or_else(|| self.fresh())
    }

    pub(super) fn expect_each(
        &mut self,
        nodes: impl IntoIterator<Item = &'i Node>,
        expected: &Ty,
    ) -> Result<()> {
        nodes
            .into_iter()
            .try_for_each(|node| self.expect(node, expected))
    }

    fn call(
        &mut self,
        span: Span,
        callee: &'i Node,
        arguments: &'i [Node],
        hint: Option<&Ty>,
    ) -> Result<Ty> {
        let ty = self.infer(callee)?;
        let is_known = !self.unifier.is_open(&self.unifier.pointee(&ty));
        let early = (!is_known)
            .then(|| self.infer_early(arguments))
            .transpose()?;
        let hint = hint.cloned();
        self.after(
            span,
            &ty.clone(),
            (Need::Pointee, Otherwise::Fails),
            move |this| {
                let function = this.follow_until(callee, &ty, &Ty::is_callable)?;
                let (parameters, result) = this.signature(span, &function, arguments.len())?;
                this.pass(arguments, early, &parameters, &result, hint.as_ref())
            },
        )
    }

    /// The parameters and the result of something that is called with `count` arguments.
    fn signature(&mut self, span: Span, callee: &Ty, count: usize) -> Result<(Vec<Ty>, Ty)> {
        if *callee == Ty::named("extern") {
            refuse!(
                span,
                "an `extern` function that a stage calls takes and returns scalars of a fixed width: for buffers, use `extern_stage`"
            );
        }
        let (true, [parameters, result]) = (callee.is_callable(), callee.parts()) else {
            refuse!(span, "`{}` cannot be called", self.describe(callee));
        };
        if let Ty::Made(Shape::Coordinates, dimensions) = self.unifier.head(parameters) {
            let given = Ty::Count(count.min(limits::DIMENSIONS) as i128);
            self.agree(span, &given, &dimensions[0])?;
        }
        let parameters = self.unifier.head(parameters).parts().to_vec();
        check_count(span, parameters.len(), count)?;
        Ok((parameters, result.clone()))
    }

    /// Checks the arguments of a call. As in rustc, closures come last, since the others tell what they take.
    pub(super) fn pass(
        &mut self,
        arguments: &'i [Node],
        early: Option<Vec<Early>>,
        parameters: &[Ty],
        result: &Ty,
        hint: Option<&Ty>,
    ) -> Result<Ty> {
        self.take_hint(result, hint)?;
        for are_closures in [false, true] {
            for (place, (argument, parameter)) in arguments.iter().zip(parameters).enumerate() {
                match early.as_ref().and_then(|early| early[place].as_ref()) {
                    _ if matches!(argument.syntax, Syntax::Closure(_)) != are_closures => {}
                    Some(found) => self.coerce(argument, found, parameter)?,
                    None => self.expect(argument, parameter)?,
                }
            }
        }
        Ok(result.clone())
    }

    /// Lets `Some(&array)` see that an `Option<&[T]>` is wanted. No coercion changes such a type.
    fn take_hint(&mut self, result: &Ty, hint: Option<&Ty>) -> Result<()> {
        let shape = self.unifier.head(result).shape();
        if let (Some(hint), Some(Shape::Record(_) | Shape::Tuple | Shape::Array | VEC)) =
            (hint, shape)
            && self.unifier.head(hint).shape() == shape
        {
            self.unifier.try_unify(result, hint);
        }
        self.wake()
    }

    fn struct_literal(
        &mut self,
        node: &'i Node,
        path: &'i Path,
        fields: &'i [(Word, Node)],
        rest: Option<&'i Node>,
        hint: Option<&Ty>,
    ) -> Result<Ty> {
        let (ty, variant) = self.variant_named(path)?;
        self.take_hint(&ty, hint)?;
        self.making(path.span, &self.unifier.head(&ty))?;
        let types = self.fields_of(path.span, &ty, variant)?;
        for (name, value) in fields {
            let place = self.field_named(value.span, &ty, variant, name)?;
            self.expect(value, &types[place])?;
        }
        match rest {
            Some(rest) => self.expect(rest, &ty)?,
            None if fields.len() < types.len() => refuse!(node.span, "a field is missing"),
            None => {}
        }
        self.mean(node.id, Meaning::Variant(variant));
        Ok(self.record(node.id, ty))
    }

    pub(super) fn field_named(
        &mut self,
        span: Span,
        ty: &Ty,
        variant: usize,
        name: &str,
    ) -> Result<usize> {
        let record = self
            .unifier
            .head(ty)
            .record()
            .and_then(|item| self.index.record(item));
        match record.and_then(|record| record.variants[variant].field(name)) {
            Some(place) => Ok(place),
            None => refuse!(span, "`{}` has no field `{name}`", self.describe(ty)),
        }
    }
}

fn range_name(has_start: bool, has_end: bool, is_inclusive: bool) -> &'static str {
    match (has_start, has_end, is_inclusive) {
        (true, true, false) => "Range",
        (true, true, true) => "RangeInclusive",
        (true, false, _) => "RangeFrom",
        (false, true, false) => "RangeTo",
        (false, true, true) => "RangeToInclusive",
        (false, false, _) => "RangeFull",
    }
}
