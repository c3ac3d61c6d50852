//! Places: what can be assigned, borrowed or matched.
//!
//! A place is a root and a list of steps into it. In `let r = &mut grid[i].0; *r += 1`, the value of `r`
//! is the place with the root `grid` and the steps `Item(i)` and `Field(0)`. The sum is stored by
//! rebuilding `grid`, with a select in each item that `i` may be.

use super::state::Cell;
use super::value::{Range, Value, Zipper, size};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::ast::{Mutability, Node, NodeId, Syntax};
use crate::infer::{Deref, Meaning, Ty};
use halide_ir::{Expr, Source, StageId};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

#[derive(Clone)]
pub struct Place {
    pub root: Root,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub enum Root {
    Cell(Rc<Cell>),
    /// A point of a stage.
    Site(StageId, Vec<Expr>),
    /// Something that is only read.
    Fixed(Value),
    /// What a [`Value::Either`] of references leads to.
    Either(Expr, Rc<[Place; 2]>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// One of [`Value::parts`], or an end of a range.
    Field(usize),
    /// At a `usize`.
    Item(Expr),
    /// The items from one place up to another.
    Slice(usize, usize),
}

impl From<Root> for Place {
    fn from(root: Root) -> Place {
        let steps = Vec::new();
        Place { root, steps }
    }
}

impl From<Value> for Place {
    fn from(value: Value) -> Place {
        Root::Fixed(value).into()
    }
}

impl From<Place> for Value {
    fn from(place: Place) -> Value {
        Value::Reference(Rc::new(place))
    }
}

impl Place {
    pub fn then(mut self, step: Step) -> Place {
        // A step into a slice skips it if it can, since loading a slice copies it.
        let direct = match (self.steps.last(), step) {
            (Some(&Step::Slice(start, _)), Step::Slice(from, to)) => {
                Some(Step::Slice(start + from, start + to))
            }
            (Some(&Step::Slice(start, end)), Step::Item(at)) => {
                let inside = at.as_int().filter(|&at| at < (end - start) as i128);
                inside.map(|at| Step::Item(size(start + at as usize)))
            }
            _ => None,
        };
        self.steps
            .truncate(self.steps.len() - usize::from(direct.is_some()));
        self.steps.push(direct.unwrap_or(step));
        self
    }

    pub fn field(&self, place: usize) -> Place {
        self.clone().then(Step::Field(place))
    }

    pub fn map(&self, f: &mut dyn FnMut(Expr) -> Expr) -> Place {
        self.zip(self, &mut |at, _| f(at))
            .unwrap_or_else(|| self.clone())
    }

    /// Combines two places that differ only in their indices.
    pub fn zip(&self, other: &Place, zipper: &mut dyn Zipper) -> Option<Place> {
        let root = match (&self.root, &other.root) {
            (Root::Cell(a), Root::Cell(b)) if Rc::ptr_eq(a, b) => self.root.clone(),
            (Root::Site(a, here), Root::Site(b, there)) if (a, here) == (b, there) => {
                self.root.clone()
            }
            (Root::Either(a, these), Root::Either(b, those)) => {
                let places = [
                    these[0].zip(&those[0], zipper)?,
                    these[1].zip(&those[1], zipper)?,
                ];
                Root::Either(zipper.scalars(*a, *b), Rc::new(places))
            }
            _ => return None,
        };
        let steps = self.steps.iter().zip(&other.steps).map(|pair| match pair {
            (&Step::Item(a), &Step::Item(b)) => Some(Step::Item(zipper.scalars(a, b))),
            (a, b) => (a == b).then_some(*a),
        });
        let steps = steps.collect::<Option<_>>()?;
        (self.steps.len() == other.steps.len()).then_some(Place { root, steps })
    }
}

/// Whether an expression names a place. Any other is put in a temporary when one is needed.
pub fn is_place(node: &Node) -> bool {
    matches!(
        node.syntax,
        Syntax::Path(_) | Syntax::Deref(_) | Syntax::Field(..) | Syntax::Index(..)
    )
}

impl Evaluator<'_> {
    /// A new place that can be changed.
    pub(super) fn temporary(&mut self, value: Value) -> Place {
        Root::Cell(self.state.cell(value)).into()
    }

    /// The place of an expression, with what Rust does to it unasked. `access` says whether the place
    /// itself will be changed, and not merely something that it refers to.
    pub(super) fn place(&mut self, node: &Node, access: Mutability) -> Flow<Place> {
        let types = self.scope.types.clone();
        let Some(adjustment) = types.adjustments.get(&node.id) else {
            return self.written_place(node, access);
        };
        let (span, own) = (self.located(node.span), adjustment.borrow.unwrap_or(access));
        let place = self.written_place(node, access_before(&adjustment.derefs, own))?;
        let place = self.followed(span, node.id, place, own)?;
        match adjustment.borrow {
            Some(mutability) => {
                let reference = self.borrow(span, place, mutability)?;
                Ok(self.holding(reference, access))
            }
            None => Ok(place),
        }
    }

    /// Follows the references that Rust looks through at an expression or a pattern.
    pub(super) fn followed(
        &mut self,
        span: Span,
        id: NodeId,
        mut place: Place,
        access: Mutability,
    ) -> Flow<Place> {
        let types = self.scope.types.clone();
        let mut derefs = types.adjustments.get(&id).map_or(&[][..], |it| &it.derefs);
        while let [first, rest @ ..] = derefs {
            place = match first {
                Deref::Reference(mutability) => self.deref(span, &place, *mutability)?,
                Deref::Overloaded(ty) => {
                    self.target(span, place, ty, access_before(rest, access))?
                }
            };
            derefs = rest;
        }
        Ok(place)
    }

    /// What a value of a type that implements `Deref` leads to.
    fn target(&mut self, span: Span, place: Place, ty: &Ty, access: Mutability) -> Flow<Place> {
        let method = match access {
            Mutability::Shared => ("Deref", "deref"),
            Mutability::Mutable => ("DerefMut", "deref_mut"),
        };
        let borrowed = self.borrow(span, place, access)?;
        let lent = self.call_trait(span, method, std::slice::from_ref(ty), vec![borrowed])?;
        self.deref(span, &lent.into(), access)
    }

    fn holding(&mut self, value: Value, access: Mutability) -> Place {
        match access {
            Mutability::Shared => value.into(),
            Mutability::Mutable => self.temporary(value),
        }
    }

    pub(super) fn written_place(&mut self, node: &Node, access: Mutability) -> Flow<Place> {
        let (span, types) = (self.located(node.span), self.scope.types.clone());
        match (&node.syntax, types.meanings.get(&node.id)) {
            (_, Some(&Meaning::Local(id))) => match self.scope.variables.get(id) {
                Some(variable) => Ok(variable.place.clone()),
                None => Ok(Value::Unset.into()),
            },
            (Syntax::Deref(inner), Some(&Meaning::Deref(mutability))) => {
                let reference = self.place(inner, Mutability::Shared)?;
                self.deref(span, &reference, mutability)
            }
            (Syntax::Deref(inner), Some(Meaning::OverloadedDeref(ty))) => {
                let place = self.place(inner, access)?;
                self.target(span, place, ty, access)
            }
            // A `Vec` is the same place as its slice.
            (Syntax::Deref(inner), _) => self.place(inner, access),
            (Syntax::Field(base, _), Some(&Meaning::Field(field))) => {
                Ok(self.place(base, access)?.then(Step::Field(field)))
            }
            (Syntax::Index(base, index), Some(Meaning::Site)) => {
                let (stage, site) = (self.eval(base)?, self.eval(index)?);
                let coords = site
                    .parts()
                    .map_or_else(|| vec![site.clone()], |parts| parts.to_vec());
                match access {
                    Mutability::Shared => self.call(span, &stage, coords).map(Place::from),
                    Mutability::Mutable => self.site(base.span, &stage, &coords).map(Place::from),
                }
            }
            (Syntax::Index(base, index), Some(Meaning::Function(_, types))) => {
                let base = self.place(base, access)?;
                let arguments = vec![self.borrow(span, base, access)?, self.eval(index)?];
                let lent = match access {
                    Mutability::Shared => {
                        self.call_trait(span, ("Index", "index"), types, arguments)?
                    }
                    Mutability::Mutable => {
                        self.call_trait(span, ("IndexMut", "index_mut"), types, arguments)?
                    }
                };
                self.deref(span, &lent.into(), access)
            }
            (Syntax::Index(base, index), _) => match (self.place(base, access)?, self.eval(index)?)
            {
                (base, Value::Range(range)) => self.sliced(span, base, range),
                (base, at) => {
                    let at = scalar(index.span, &at)?;
                    Ok(base.then(Step::Item(self.known(at).unwrap_or(at))))
                }
            },
            _ => self.value(node).map(|value| self.holding(value, access)),
        }
    }

    fn sliced(&mut self, span: Span, base: Place, range: Range) -> Flow<Place> {
        let length = self.length_at(span, &base)?;
        let start = range
            .start
            .map_or(Ok(0), |start| self.count(span, &start.into()))?;
        let end = range
            .end
            .map_or(Ok(length), |end| self.count(span, &end.into()))?;
        let end = end.saturating_add(range.inclusive.into());
        if start > end || end > length {
            return self.panic(
                span,
                super::failures::CauseKind::Index,
                &format!("the range is {start}..{end}, but the length is {length}"),
            );
        }
        Ok(if end - start == length {
            base
        } else {
            base.then(Step::Slice(start, end))
        })
    }

    /// Of an array, a slice or a `Vec`.
    pub(super) fn length_at(&mut self, span: Span, place: &Place) -> Flow<usize> {
        match place.steps.last() {
            Some(Step::Slice(start, end)) => Ok(end - start),
            _ => Ok(self.items_at(span, place)?.len()),
        }
    }

    pub(super) fn items_at(&mut self, span: Span, place: &Place) -> Flow<super::value::Parts> {
        match self.load(span, place)? {
            Value::Array(items) => Ok(items),
            other => scalar(span, &other).and_then(|_| unexpected(span, "an array")),
        }
    }

    pub(super) fn borrow(
        &mut self,
        span: Span,
        place: Place,
        mutability: Mutability,
    ) -> Flow<Value> {
        match mutability {
            Mutability::Shared => self.load(span, &place),
            Mutability::Mutable => Ok(place.into()),
        }
    }

    /// What the reference at a place leads to.
    pub(super) fn deref(
        &mut self,
        span: Span,
        place: &Place,
        mutability: Mutability,
    ) -> Flow<Place> {
        let reference = self.load(span, place)?;
        match mutability {
            Mutability::Shared => Ok(reference.into()),
            Mutability::Mutable => referent(span, &reference),
        }
    }

    /// What is behind all of a value's references.
    pub(super) fn behind(&mut self, span: Span, mut value: Value) -> Flow<Value> {
        while is_reference(&value) {
            value = self.load(span, &referent(span, &value)?)?;
        }
        Ok(value)
    }

    pub(super) fn load(&mut self, span: Span, place: &Place) -> Flow<Value> {
        let mut value = match &place.root {
            Root::Cell(cell) => cell.get(),
            Root::Site(stage, site) => self.read(span, Source::Stage(*stage), site.clone())?,
            Root::Fixed(value) => value.clone(),
            Root::Either(condition, places) => {
                return self.branch(span, *condition, &mut |this, holds| {
                    this.load(span, &arm(places, holds, place))
                });
            }
        };
        for &step in &place.steps {
            value = self.part(span, &value, step)?;
        }
        self.listed(span, value)
    }

    pub(super) fn store(&mut self, span: Span, place: &Place, value: Value) -> Flow<()> {
        match &place.root {
            // With the cell emptied, a large array changes in place.
            Root::Cell(cell) => {
                let mut whole = self.state.replace(cell, Value::Unset);
                let result = self.set_part(span, &mut whole, &place.steps, value);
                self.state.replace(cell, whole);
                result
            }
            Root::Site(stage, site) => {
                let mut whole = match place.steps[..] {
                    [] => Value::Unset,
                    _ => self.load(span, &place.root.clone().into())?,
                };
                self.set_part(span, &mut whole, &place.steps, value)?;
                self.assign_site(span, *stage, site.clone(), &whole)
            }
            Root::Either(condition, places) => {
                let mut store = |this: &mut Self, holds| {
                    this.store(span, &arm(places, holds, place), value.clone())?;
                    Ok(Value::unit())
                };
                self.branch(span, *condition, &mut store).map(drop)
            }
            Root::Fixed(_) => refuse!(span, "this cannot be changed: declare it with `let mut`"),
        }
    }

    fn part(&mut self, span: Span, whole: &Value, step: Step) -> Flow<Value> {
        match (whole, whole.parts(), step) {
            (Value::Range(range), _, Step::Field(end)) => Ok([range.start, range.end][end]
                .or(range.end)
                .map_or(Value::Unset, Value::from)),
            // A variant that it cannot be, or a variable that has no value yet.
            (Value::Unset, ..) => Ok(Value::Unset),
            (Value::List(_), ..) => refuse!(span, "{}", super::results::ONLY_RETURNED),
            (Value::Stored(_, lengths), _, Step::Item(at)) => {
                self.check_item(span, at, lengths[0], false)?;
                self.stored_item(span, whole, at)
            }
            (Value::Stored(..), ..) => self
                .listed(span, whole.clone())
                .and_then(|list| self.part(span, &list, step)),
            (_, Some(parts), Step::Field(field)) => Ok(parts[field].clone()),
            (_, Some(items), Step::Item(at)) => self.item(span, items, at),
            (_, Some(items), Step::Slice(start, end)) if end <= items.len() => {
                self.bounded(span, Value::array(items[start..end].to_vec()))
            }
            _ => unexpected(span, "a tuple or an array"),
        }
    }

    pub(super) fn set_part(
        &mut self,
        span: Span,
        whole: &mut Value,
        steps: &[Step],
        value: Value,
    ) -> Flow<()> {
        let Some((&step, rest)) = steps.split_first() else {
            *whole = value;
            return Ok(());
        };
        if let (Value::Range(range), Step::Field(end)) = (&mut *whole, step) {
            let is_start = end == 0 && range.start.is_some();
            *(if is_start {
                &mut range.start
            } else {
                &mut range.end
            }) = value.as_scalar();
            return Ok(());
        }
        if self.set_stored_item(span, whole, steps, &value)? {
            return Ok(());
        }
        if let Value::Stored(..) = whole {
            *whole = self.listed(span, whole.clone())?;
        }
        let Some(parts) = whole.parts_mut() else {
            return scalar(span, whole).and_then(|_| unexpected(span, "a tuple or an array"));
        };
        if Rc::strong_count(parts) > 1 {
            self.spend(span, parts.len() / 16)?;
        }
        let parts = Rc::make_mut(parts);
        match step {
            Step::Field(field) => self.set_part(span, &mut parts[field], rest, value),
            Step::Item(at) => self.set_item(span, parts, at, rest, value),
            Step::Slice(start, end) => {
                let mut slice = Value::array(parts.get(start..end).unwrap_or_default().to_vec());
                self.set_part(span, &mut slice, rest, value)?;
                let items = slice.parts().into_iter().flat_map(|items| items.iter());
                parts
                    .iter_mut()
                    .skip(start)
                    .zip(items)
                    .for_each(|(part, item)| *part = item.clone());
                Ok(())
            }
        }
    }
}

/// What is asked of a place, if `access` is asked of what these steps lead to from it.
fn access_before(derefs: &[Deref], access: Mutability) -> Mutability {
    match derefs
        .iter()
        .any(|step| matches!(step, Deref::Reference(_)))
    {
        true => Mutability::Shared,
        false => access,
    }
}

pub fn is_reference(value: &Value) -> bool {
    match value {
        Value::Either(_, arms) => arms.iter().all(is_reference),
        other => matches!(other, Value::Reference(_)),
    }
}

/// The place that a `&mut` leads to.
pub fn referent(span: Span, reference: &Value) -> Flow<Place> {
    match reference {
        Value::Reference(place) => Ok(Place::clone(place)),
        Value::Either(condition, arms) => {
            let places = [referent(span, &arms[0])?, referent(span, &arms[1])?];
            Ok(Root::Either(*condition, Rc::new(places)).into())
        }
        other => scalar(span, other).and_then(|_| unexpected(span, "a `&mut` reference")),
    }
}

/// One side of a place whose root is [`Root::Either`].
fn arm(places: &[Place; 2], holds: bool, whole: &Place) -> Place {
    let root = places[usize::from(!holds)].clone();
    whole
        .steps
        .iter()
        .fold(root, |place, &step| place.then(step))
}
