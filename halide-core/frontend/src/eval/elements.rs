//! Elements: the types that a buffer holds, and that compiled code takes whole.

use super::{Evaluator, Value};
use crate::infer::{Shape, Ty};
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::limits;

impl Evaluator<'_> {
    /// The zero of a type, if that is an element: a scalar of fixed width, or an array or a
    /// `#[derive(Element)]` struct of elements, with at most [`limits::COMPONENTS`] scalars of one type.
    pub(super) fn element_of(&mut self, span: Span, ty: &Ty) -> Result<Option<Value>> {
        let is_uniform = |zero: &Value| {
            let leaves = zero.leaves();
            !leaves.is_empty() && leaves.iter().all(|leaf| *leaf == leaves[0])
        };
        Ok(self.nested_element(span, ty, 0)?.filter(is_uniform))
    }

    /// The scalar that decides `target.lanes` of a type.
    pub(super) fn lane_of(&mut self, span: Span, ty: &Ty) -> Result<Option<Scalar>> {
        let element = self.element_of(span, ty)?;
        Ok(element.map_or(ty.component(), |zero| Some(zero.leaves()[0].scalar())))
    }

    /// `depth` stops at a type that holds itself.
    fn nested_element(&mut self, span: Span, ty: &Ty, depth: usize) -> Result<Option<Value>> {
        self.check_calls(span, depth)?;
        self.spend(span, 1)?;
        let element = match (ty, ty.parts()) {
            (Ty::Scalar(scalar), _) => Some(Expr::zero(*scalar).into()),
            (Ty::Made(Shape::Array, _), &[ref item, Ty::Count(length)])
                if (1..=limits::COMPONENTS as i128).contains(&length) =>
            {
                let item = self.nested_element(span, item, depth + 1)?;
                item.map(|item| Value::array(vec![item; length as usize]))
            }
            (&Ty::Made(Shape::Record(item), _), _)
                if self.index.derives(item, "Element") && self.variants(ty).is_none() =>
            {
                let fields = self.fields(span, ty, 0)?;
                let fields = fields
                    .iter()
                    .map(|field| self.nested_element(span, field, depth + 1));
                fields.collect::<Result<Option<_>>>()?.map(Value::tuple)
            }
            _ => None,
        };
        Ok(element.filter(|it| it.weight(limits::COMPONENTS) <= limits::COMPONENTS))
    }
}
