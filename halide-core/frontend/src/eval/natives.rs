//! The functions of the library that have no body there.

use super::places::{Place, Step, is_reference, referent};
use super::value::{Range, Value, size};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::index::ItemId;
use crate::infer::Ty;
use halide_ir::numerics::Operator;
use halide_ir::{Automatic, Expr, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

impl Evaluator<'_> {
    pub(super) fn native(
        &mut self,
        span: Span,
        item: ItemId,
        generics: &[Ty],
        arguments: Vec<Value>,
    ) -> Flow<Value> {
        let declared = self.index.declared(item);
        let name = &*declared.name;
        if declared
            .membership
            .is_some_and(|it| it.parent == self.index.known("Iterator"))
        {
            return match self.is_own(&generics[0]) {
                true => self.own_iterator_method(span, item, generics, arguments),
                false => self.iterator_method(span, name, generics, arguments),
            };
        }
        Ok(match (name, &arguments[..]) {
            ("extend", [list, items]) if self.is_own(&generics[1]) => {
                let items = self.own_iterator(span, items.clone(), &generics[1])?;
                self.change_array(span, name, &generics[0], &referent(span, list)?, &[items])?
            }
            ("then_some", [present, content]) => {
                Value::maybe(scalar(span, present)?, content.clone())
            }
            ("from_fn", [make]) => {
                let Ty::Count(length) = generics[1] else {
                    refuse!(
                        span,
                        "the length of this array is not known: write its type, as in `let a: [f32; 3]`"
                    );
                };
                let (length, make) = (self.iterations(span, length)?, self.kept(make.clone()));
                let items =
                    (0..length).map(|place| self.call(span, &make, vec![Value::size(place)]));
                items
                    .collect::<Flow<_>>()
                    .and_then(|items| self.bounded(span, Value::array(items)))?
            }
            ("size_of", []) => match size_of_type(&generics[0]) {
                Some(bytes) => Value::size(bytes),
                None => refuse!(
                    span,
                    "a pipeline has `size_of` only for numbers of a fixed width and arrays of them, and not for `{}`",
                    self.index.describe(&generics[0])
                ),
            },
            ("discriminant", [Value::Enum(tag, _)]) => {
                Value::tuple(vec![self.algebra.tidy(tag.cast(Scalar::U32)).into()])
            }
            ("auto", []) => self
                .schedule_automatically(span, Automatic::Cpu)
                .map(|()| Value::unit())?,
            ("auto_gpu", []) => self
                .schedule_automatically(span, Automatic::Gpu)
                .map(|()| Value::unit())?,
            ("stage_named", [Value::Text(name), place]) => self.stage_named(span, name, place)?,
            ("as_bytes", [Value::Text(text)]) => {
                let bytes = text
                    .bytes()
                    .map(|byte| Expr::int(Scalar::U8, byte.into()).into());
                self.bounded(span, Value::array(bytes.collect()))?
            }
            ("chars", [Value::Text(text)]) => {
                let codes = text
                    .chars()
                    .map(|letter| Expr::int(Scalar::U32, u32::from(letter).into()).into());
                self.bounded(span, Value::array(codes.collect()))
                    .map(Value::listing)?
            }
            ("extern_stage", _) => self.extern_stage(span, &arguments, &generics[0])?,
            ("assume_in_range", [value, range]) => self.assume_in_range(span, value, range)?,
            (_, [Value::Range(range), rest @ ..]) => self.range_method(span, name, *range, rest)?,
            ("len", [Value::List(list)]) => list.length().into(),
            (_, [Value::Array(items), rest @ ..]) => match (name, rest) {
                ("len", []) => Value::size(items.len()),
                ("iter", []) => Value::listing(arguments[0].clone()),
                ("to_vec", []) => self.cloned(
                    span,
                    arguments[0].clone(),
                    &Ty::array(generics[0].clone(), Ty::Count(0)),
                )?,
                ("map", [change]) => {
                    let change = self.kept(change.clone());
                    let mapped = items
                        .iter()
                        .map(|item| self.call(span, &change, vec![item.clone()]));
                    mapped
                        .collect::<Flow<_>>()
                        .and_then(|items| self.bounded(span, Value::array(items)))?
                }
                (_, [length]) => self.pieces(span, name, &arguments[0].clone().into(), length)?,
                _ => return unexpected(span, "a method of arrays"),
            },
            (_, [reference, rest @ ..]) if is_reference(reference) => {
                let place = referent(span, reference)?;
                match (name, rest) {
                    ("iter_mut", []) => self.iterator(span, reference.clone())?,
                    ("chunks_mut" | "chunks_exact_mut", [length]) => {
                        self.pieces(span, name, &place, length)?
                    }
                    _ => self.change_array(span, name, &generics[0], &place, rest)?,
                }
            }
            (_, [first, ..]) => {
                return scalar(span, first).and_then(|_| unexpected(span, "an array or a range"));
            }
            (_, []) => refuse!(span, "a pipeline has no `{name}`"),
        })
    }

    fn assume_in_range(&mut self, span: Span, value: &Value, range: &Value) -> Flow<Value> {
        if !self.is_unsafe {
            refuse!(span, "`assume_in_range` needs an `unsafe` block");
        }
        let (Some(value), Value::Range(range)) = (
            value.as_scalar().filter(|it| it.scalar().is_integer()),
            range,
        ) else {
            return unexpected(span, "an integer and a range");
        };
        let (least, greatest) = value.scalar().limits();
        let min = range.start.unwrap_or(Expr::int(value.ty(), least));
        let max = range.end.map_or(Expr::int(value.ty(), greatest), |end| {
            end - i64::from(!range.inclusive)
        });
        Ok(self.built(span, value.assume_within(min, max))?.into())
    }

    fn range_method(
        &mut self,
        span: Span,
        name: &str,
        range: Range,
        arguments: &[Value],
    ) -> Flow<Value> {
        Ok(match (name, range.start, range.end, arguments) {
            ("contains", _, _, [value]) => self.contains(span, range, value)?,
            ("start", Some(end), ..) | ("end", _, Some(end), _) => end,
            ("is_empty", Some(start), Some(end), _) => {
                let operator = if range.inclusive {
                    Operator::Le
                } else {
                    Operator::Lt
                };
                let has_items = self.binary(span, operator, &start.into(), &end.into())?;
                range.is_spent.or(self.algebra.tidy(!has_items))
            }
            _ => return unexpected(span, "a range with both ends"),
        }
        .into())
    }

    /// `windows`, and `chunks` and its kin.
    fn pieces(&mut self, span: Span, name: &str, array: &Place, length: &Value) -> Flow<Value> {
        let (whole, length) = (self.length_at(span, array)?, self.count(span, length)?);
        if length == 0 {
            refuse!(span, "the size cannot be 0");
        }
        let (step, is_exact) = (
            if name == "windows" { 1 } else { length },
            !matches!(name, "chunks" | "chunks_mut"),
        );
        let starts = (0..whole)
            .step_by(step)
            .filter(|start| !is_exact || length <= whole - start);
        let pieces = starts.map(|start| {
            let piece = array
                .clone()
                .then(Step::Slice(start, whole.min(start.saturating_add(length))));
            if name.ends_with("_mut") {
                Ok(piece.into())
            } else {
                self.load(span, &piece)
            }
        });
        let pieces = Value::array(pieces.collect::<Flow<_>>()?);
        self.bounded(span, pieces).map(Value::listing)
    }

    /// A `&mut` to each item of an array.
    pub(super) fn references(&mut self, span: Span, array: &Place) -> Flow<Value> {
        let items = (0..self.length_at(span, array)?)
            .map(|at| array.clone().then(Step::Item(size(at))).into());
        self.bounded(span, Value::array(items.collect()))
    }
}

/// The bytes of a type, if they are the same on every target and in every build.
fn size_of_type(ty: &Ty) -> Option<usize> {
    match (ty, ty.element(), ty.parts()) {
        (Ty::Scalar(scalar), ..) => Some(scalar.bytes() as usize),
        (_, Some(element), [_, Ty::Count(length)]) => {
            size_of_type(element)?.checked_mul(*length as usize)
        }
        _ => None,
    }
}
