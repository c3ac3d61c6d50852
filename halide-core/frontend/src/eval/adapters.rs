//! Iterators, run item by item as Rust runs them.
//!
//! An iterator is a value whose parts are its state, and is driven at a place. Its source pushes each
//! item down the chain while no flag says to stop. For `it.take(2)`, the adapter adds a flag of its own,
//! and sets it as the second item passes. So the closures before it are not called a third time, and if
//! `it` is only borrowed, its position is left where Rust leaves it.
//!
//! A chain with no effects that nothing uses again is a [`Run`](super::runs::Run) instead.

use super::loops::{Purpose, Sink, Stops};
use super::places::{Place, is_reference, referent};
use super::state::Cell;
use super::value::{Range, Value, size};
use super::zip::Access;
use super::{Evaluator, Flow, scalar, unexpected};
use crate::infer::Ty;
use halide_ir::Expr;
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

/// Each has the parts [`INNER`], [`COUNT`] and [`FUNCTION`], unless it says otherwise.
#[derive(Clone, Copy, PartialEq)]
pub enum Adapter {
    /// An array, and the places of the first item that is left and of the one after the last.
    Listing(Access),
    /// An `Option`.
    Optional,
    Map,
    Inspect,
    Filter,
    MapWhile,
    /// These three have a flag for a count: the run of items that they watch for has ended.
    TakeWhile,
    SkipWhile,
    Fuse,
    Enumerate,
    Skip,
    Take,
    /// The count is of the items to drop before the next, and the step stands for the function.
    StepBy,
    Rev,
    /// These two have two iterators.
    Zip,
    Chain,
    /// The iterator, and an `Option` of the one that has been started at each end. Then [`ITEMS_IN_EACH`].
    Flatten,
    /// The two fields of a `Peekable`, or references to them.
    Peekable,
}

pub const INNER: usize = 0;
pub const COUNT: usize = 1;
pub const FUNCTION: usize = 2;
/// `Unset` unless the items that are flattened are arrays.
pub const ITEMS_IN_EACH: usize = 3;

/// How an iterator is being run through.
#[derive(Clone)]
pub struct Drive<'a> {
    pub purpose: Purpose<'a>,
    pub stops: Stops,
    pub backward: bool,
    /// It outlives this use, so its position must be kept.
    pub is_kept: bool,
    /// The first item will stop it.
    pub wants_one: bool,
    /// Rust asks for items one by one until all these counts are zero, and then folds the rest.
    pub pulled_first: Vec<Place>,
}

impl<'a> Drive<'a> {
    pub fn new(purpose: Purpose<'a>) -> Self {
        Drive {
            purpose,
            stops: Stops::default(),
            backward: false,
            is_kept: false,
            wants_one: false,
            pulled_first: Vec::new(),
        }
    }

    pub fn until(&self, flag: &Rc<Cell>) -> Self {
        let mut drive = self.clone();
        drive.stops.binding.push(flag.clone());
        drive
    }

    pub fn pulling_first(&self, count: &Place) -> Self {
        let mut drive = self.clone();
        drive.pulled_first.push(count.clone());
        drive
    }

    /// For the inside of an adapter that may drop items.
    pub(super) fn dropping(&self) -> Self {
        Drive {
            wants_one: false,
            ..self.clone()
        }
    }
}

impl Value {
    pub fn listing(array: Value) -> Value {
        let length = Value::size(array.parts().map_or(0, |items| items.len()));
        Value::adapted(
            Adapter::Listing(Access::Indexed),
            [array, Value::size(0), length],
        )
    }

    pub fn adapted<const N: usize>(adapter: Adapter, parts: [Value; N]) -> Value {
        Value::Iter(adapter, Rc::new(parts.into()))
    }
}

impl Evaluator<'_> {
    /// `into_iter`.
    pub(super) fn iterator(&mut self, span: Span, items: Value) -> Flow<Value> {
        Ok(match &items {
            Value::Array(_) => Value::listing(items),
            Value::Enum(..) => Value::adapted(Adapter::Optional, [items]),
            _ if is_reference(&items) => {
                let place = referent(span, &items)?;
                match self.load(span, &place)? {
                    Value::Array(_) => Value::listing(self.references(span, &place)?),
                    option @ Value::Enum(..) => {
                        let content =
                            |(present, _)| Value::maybe(present, place.field(1).field(0).into());
                        Value::adapted(
                            Adapter::Optional,
                            [option.content().map_or_else(Value::none, content)],
                        )
                    }
                    _ => items,
                }
            }
            Value::Range(_) | Value::Iter(..) | Value::Either(..) => items,
            Value::Domain(_) => refuse!(
                span,
                "`domain()` stands alone after `for … in`: put other loops and conditions inside"
            ),
            _ => {
                return scalar(span, &items)
                    .and_then(|_| unexpected(span, "a range, an array or an iterator"));
            }
        })
    }

    /// The same, where the type says whether an array is owned or borrowed, and may be the program's own.
    pub(super) fn iterator_of(&mut self, span: Span, items: Value, ty: &Ty) -> Flow<Value> {
        if self.is_own(ty) {
            return self.own_iterator(span, items, ty);
        }
        Ok(match self.iterator(span, items)? {
            Value::Iter(Adapter::Listing(_), parts) if ty.element().is_some() => {
                Value::Iter(Adapter::Listing(Access::Owned), parts)
            }
            other => other,
        })
    }

    pub(super) fn flag(&mut self, value: Expr) -> Rc<Cell> {
        let value = self.algebra.tidy(value);
        self.state.cell(value.into())
    }

    pub(super) fn set(&mut self, cell: &Rc<Cell>, value: Expr) {
        let value = self.algebra.tidy(value);
        self.state.replace(cell, value.into());
    }

    pub(super) fn scalar_at(&mut self, span: Span, place: &Place) -> Flow<Expr> {
        scalar(span, &self.load(span, place)?)
    }

    pub(super) fn put(&mut self, span: Span, place: &Place, value: Expr) -> Flow<()> {
        let value = self.algebra.tidy(value);
        self.store(span, place, value.into())
    }

    /// Passes each item of an iterator that has no other place to `sink`.
    pub(super) fn drive(&mut self, items: Value, drive: &Drive, sink: Sink) -> Flow<()> {
        let place = self
            .iterator(drive.purpose.span, items)
            .map(|items| self.temporary(items))?;
        self.drive_at(&place, drive, sink)
    }

    pub(super) fn drive_at(&mut self, place: &Place, drive: &Drive, sink: Sink) -> Flow<()> {
        let (span, items) = (drive.purpose.span, self.load(drive.purpose.span, place)?);
        if is_reference(&items) {
            return self.drive_at(
                &referent(span, &items)?,
                &Drive {
                    is_kept: true,
                    ..drive.clone()
                },
                sink,
            );
        }
        if !drive.is_kept && self.run_or_iterate(&items, drive, sink)? {
            return Ok(());
        }
        match items {
            Value::Either(condition, _) => {
                let mut arm = |this: &mut Self, holds: bool| {
                    this.drive_at(&place.field(usize::from(!holds)), drive, sink)
                        .map(|()| Value::unit())
                };
                self.branch(span, condition, &mut arm).map(drop)
            }
            Value::Range(range) => self
                .run_through(&items, drive, &mut |this, item| {
                    let rest = this.range_after(range, scalar(span, &item)?, drive.backward);
                    this.store(span, place, Value::Range(rest))?;
                    sink(this, item)
                })
                .map(drop),
            Value::Iter(Adapter::Listing(_), _) => self.drive_listing(place, &items, drive, sink),
            Value::Iter(Adapter::Optional, parts) => {
                let Some((present, content)) = parts[0].content() else {
                    return Ok(());
                };
                let goes_on = self.goes_on(span, &drive.stops)?;
                self.when(span, goes_on.and(present), &mut |this| {
                    if drive.is_kept {
                        this.store(span, &place.field(0), Value::none())?;
                    }
                    sink(this, content.clone())
                })
            }
            Value::Iter(adapter, _) => self.drive_adapter(adapter, place, drive, sink),
            _ => scalar(span, &items).and_then(|_| unexpected(span, "an iterator")),
        }
    }

    /// What is left of a range once it has given `item`.
    fn range_after(&mut self, range: Range, item: Expr, backward: bool) -> Range {
        let other_end = if backward { range.start } else { range.end };
        let is_spent = other_end
            .filter(|_| range.inclusive)
            .map_or(Expr::bool(false), |end| item.equals(end));
        let moved = if backward {
            item - i64::from(range.inclusive)
        } else {
            item + 1
        };
        let (is_spent, moved) = (
            self.algebra.tidy(is_spent),
            Some(self.algebra.tidy(is_spent.select(item, moved))),
        );
        match backward {
            false => Range {
                start: moved,
                is_spent,
                ..range
            },
            true => Range {
                end: moved,
                is_spent,
                ..range
            },
        }
    }

    fn drive_listing(
        &mut self,
        place: &Place,
        items: &Value,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let (span, cursor) = (
            drive.purpose.span,
            place.field(1 + usize::from(drive.backward)),
        );
        let moved = self.run_through(items, drive, &mut |this, item| {
            let at = this.scalar_at(span, &cursor)?;
            this.put(span, &cursor, if drive.backward { at - 1 } else { at + 1 })?;
            sink(this, item)
        });
        moved.map(drop)
    }

    fn drive_adapter(
        &mut self,
        adapter: Adapter,
        place: &Place,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let (span, inner, count) = (drive.purpose.span, place.field(INNER), place.field(COUNT));
        let call = |this: &mut Evaluator, item: &Value| {
            let function = this.function_at(span, place.field(FUNCTION))?;
            this.call(span, &function, vec![item.clone()])
        };
        match adapter {
            Adapter::Rev => self.drive_at(
                &inner,
                &Drive {
                    backward: !drive.backward,
                    ..drive.clone()
                },
                sink,
            ),
            Adapter::Map => self.drive_at(&inner, drive, &mut |this, item| {
                call(this, &item).and_then(|item| sink(this, item))
            }),
            Adapter::Inspect => self.drive_at(&inner, drive, &mut |this, item| {
                call(this, &item).and_then(|_| sink(this, item))
            }),
            Adapter::Filter => self.drive_at(&inner, &drive.dropping(), &mut |this, item| {
                let is_kept = scalar(span, &call(this, &item)?)?;
                this.when(span, is_kept, &mut |this| sink(this, item.clone()))
            }),
            // rustc allows it only of an iterator of the program's own type, which has become one of these.
            Adapter::MapWhile if drive.backward => refuse!(
                span,
                "a pipeline runs an iterator of your own type through its `next` alone, and so not from its back: return `impl Iterator` from a helper"
            ),
            Adapter::MapWhile | Adapter::TakeWhile => {
                let is_over = if adapter == Adapter::TakeWhile {
                    self.scalar_at(span, &count)?
                } else {
                    Expr::bool(false)
                };
                let is_over = self.flag(is_over);
                self.drive_at(&inner, &drive.until(&is_over), &mut |this, item| {
                    let next = match call(this, &item)? {
                        Value::Scalar(is_kept) => Value::maybe(is_kept, item),
                        option => option,
                    };
                    let (present, item) =
                        next.content().unwrap_or((Expr::bool(false), &Value::Unset));
                    this.set(&is_over, !present);
                    this.when(span, present, &mut |this| sink(this, item.clone()))
                })?;
                if drive.is_kept && adapter == Adapter::TakeWhile {
                    self.store(span, &count, is_over.get())
                } else {
                    Ok(())
                }
            }
            Adapter::SkipWhile => self.drive_at(&inner, &drive.dropping(), &mut |this, item| {
                let is_over = this.scalar_at(span, &count)?;
                let skips = this.branch(span, is_over, &mut |this, is_over| match is_over {
                    true => Ok(Expr::bool(false).into()),
                    false => call(this, &item),
                })?;
                let passes = this.algebra.tidy(!scalar(span, &skips)?);
                this.put(span, &count, passes)?;
                this.when(span, passes, &mut |this| sink(this, item.clone()))
            }),
            Adapter::Fuse => {
                let is_live = self
                    .scalar_at(span, &count)
                    .map(|is_over| self.algebra.tidy(!is_over))?;
                self.when(span, is_live, &mut |this| {
                    this.drive_at(&inner, drive, sink)?;
                    // It has run out, unless it was stopped.
                    let has_run_out = this.goes_on(span, &drive.stops)?;
                    if drive.is_kept && may_resume(&this.load(span, &inner)?) {
                        this.put(span, &count, has_run_out)
                    } else {
                        Ok(())
                    }
                })
            }
            Adapter::Chain => {
                let halves =
                    [drive.backward, !drive.backward].map(|half| place.field(usize::from(half)));
                halves
                    .iter()
                    .try_for_each(|half| self.drive_at(half, drive, sink))
            }
            Adapter::Flatten => self.drive_flatten(place, drive, sink),
            Adapter::Zip => self.drive_zip(place, drive, sink),
            Adapter::Peekable => self.drive_peekable(place, drive, sink),
            _ if drive.backward => self.count_backward(adapter, place, drive, sink),
            _ => self.count_forward(adapter, place, drive, sink),
        }
    }

    fn count_forward(
        &mut self,
        adapter: Adapter,
        place: &Place,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let (span, inner, count) = (drive.purpose.span, place.field(INNER), place.field(COUNT));
        match adapter {
            Adapter::Enumerate => self.drive_at(&inner, drive, &mut |this, item| {
                let at = this.scalar_at(span, &count)?;
                this.put(span, &count, at + 1)?;
                sink(this, Value::tuple(vec![at.into(), item]))
            }),
            Adapter::Take => self.taking(&count, drive, sink, &mut |this, drive, sink| {
                this.drive_at(&inner, drive, sink)
            }),
            Adapter::Skip => {
                self.skipping(&inner, &count, size(0), &drive.pulling_first(&count), sink)
            }
            _ => {
                let step = self.scalar_at(span, &place.field(FUNCTION))?;
                self.skipping(
                    &inner,
                    &count,
                    step - 1,
                    &drive.pulling_first(&Value::size(1).into()),
                    sink,
                )
            }
        }
    }

    fn count_backward(
        &mut self,
        adapter: Adapter,
        place: &Place,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let (span, inner, count) = (drive.purpose.span, place.field(INNER), place.field(COUNT));
        let (length, given) = (self.length_of(span, &inner)?, self.scalar_at(span, &count)?);
        let counter = |this: &mut Self, value| {
            let value = this.algebra.tidy(value);
            this.temporary(value.into())
        };
        let beyond = length - length.min(given);
        match adapter {
            Adapter::Enumerate => {
                let next = counter(self, given + length);
                self.drive_at(&inner, drive, &mut |this, item| {
                    let at = this
                        .scalar_at(span, &next)
                        .map(|after| this.algebra.tidy(after - 1))?;
                    this.put(span, &next, at)?;
                    sink(this, Value::tuple(vec![at.into(), item]))
                })
            }
            Adapter::Skip => {
                let left = counter(self, beyond);
                self.taking(&left, drive, sink, &mut |this, drive, sink| {
                    this.drive_at(&inner, drive, sink)
                })
            }
            Adapter::Take => {
                let excess = counter(self, beyond);
                self.taking(&count, drive, sink, &mut |this, drive, sink| {
                    this.skipping(&inner, &excess, size(0), drive, sink)
                })
            }
            _ => {
                let step = self.scalar_at(span, &place.field(FUNCTION))?;
                let excess = counter(self, given.lt(length).select((beyond - 1) % step, length));
                self.skipping(&inner, &excess, step - 1, drive, sink)
            }
        }
    }

    /// `nth_back` on a `take` that has nothing left drains what is inside it.
    pub(super) fn drain_empty_take(&mut self, items: &Value, drive: &Drive) -> Flow<()> {
        let (span, is_kept) = (drive.purpose.span, is_reference(items));
        let place = &if is_kept {
            referent(span, items)?
        } else {
            self.temporary(items.clone())
        };
        let drive = &Drive {
            is_kept,
            ..drive.clone()
        };
        self.drain_if_empty_take(place, drive)
    }

    fn drain_if_empty_take(&mut self, place: &Place, drive: &Drive) -> Flow<()> {
        let span = drive.purpose.span;
        match self.load(span, place)? {
            Value::Iter(Adapter::Take, parts) if drive.is_kept || parts[INNER].has_effects() => {
                let is_empty = self.algebra.tidy(scalar(span, &parts[COUNT])?.equals(0));
                self.when(span, is_empty, &mut |this| {
                    this.drive_at(&place.field(INNER), drive, &mut |_, _| Ok(()))
                })
            }
            _ => Ok(()),
        }
    }

    /// Of an iterator that can be run backward, and whose items' places depend on it.
    pub(super) fn length_of(&mut self, span: Span, place: &Place) -> Flow<Expr> {
        match self
            .load(span, place)
            .and_then(|items| self.remaining(span, &items))?
        {
            Some(length) => Ok(length),
            None => unexpected(span, "an iterator that knows its length"),
        }
    }

    /// Stops `source` once `count` has come down to zero.
    pub(super) fn taking(
        &mut self,
        count: &Place,
        drive: &Drive,
        sink: Sink,
        source: &mut Source<Self>,
    ) -> Flow<()> {
        let span = drive.purpose.span;
        let is_over = self
            .scalar_at(span, count)
            .map(|left| self.flag(left.equals(0)))?;
        source(self, &drive.until(&is_over), &mut |this, item| {
            let left = this.scalar_at(span, count)?;
            this.put(span, count, left - 1)?;
            this.set(&is_over, left.equals(1));
            sink(this, item)
        })
    }

    /// Drops `count` items, passes one on, and goes on with `gap` for the count.
    fn skipping(
        &mut self,
        inner: &Place,
        count: &Place,
        gap: Expr,
        drive: &Drive,
        sink: Sink,
    ) -> Flow<()> {
        let span = drive.purpose.span;
        // From the back, `take` and `step_by` call `nth_back`.
        if drive.backward {
            self.drain_if_empty_take(inner, &drive.dropping())?;
        }
        self.drive_at(inner, &drive.dropping(), &mut |this, item| {
            let left = this.scalar_at(span, count)?;
            let passes = this.algebra.tidy(left.equals(0));
            this.put(span, count, passes.select(gap, left - 1))?;
            this.when(span, passes, &mut |this| sink(this, item.clone()))
        })
    }

    fn drive_flatten(&mut self, place: &Place, drive: &Drive, sink: Sink) -> Flow<()> {
        let span = drive.purpose.span;
        let [near, far] =
            [drive.backward, !drive.backward].map(|end| place.field(1 + usize::from(end)));
        let started =
            |this: &mut Self, end: &Place, sink: Sink| match this.load(span, end)?.content() {
                Some((present, _)) => this.when(span, present, &mut |this| {
                    this.drive_at(&end.field(1).field(0), drive, sink)
                }),
                None => Ok(()),
            };
        started(self, &near, sink)?;
        self.drive_at(
            &place.field(INNER),
            &drive.dropping(),
            &mut |this, items| {
                let items = this
                    .iterator(span, items)
                    .map(|items| this.temporary(items))?;
                this.drive_at(&items, drive, sink)?;
                let rest = this.load(span, &items)?;
                if drive.is_kept {
                    this.store(span, &near, Value::some(rest))
                } else {
                    Ok(())
                }
            },
        )?;
        started(self, &far, sink)
    }

    /// The next item at a place, as an `Option`.
    pub(super) fn pull(&mut self, place: &Place, drive: &Drive) -> Flow<Value> {
        let (next, is_found) = (self.state.cell(Value::none()), self.flag(Expr::bool(false)));
        let drive = Drive {
            stops: Stops::default(),
            wants_one: true,
            ..drive.clone()
        };
        self.drive_at(place, &drive.until(&is_found), &mut |this, item| {
            this.state.replace(&next, Value::some(item));
            this.set(&is_found, Expr::bool(true));
            Ok(())
        })?;
        Ok(next.get())
    }
}

pub type Source<'a, E> = dyn FnMut(&mut E, &Drive, Sink) -> Flow<()> + 'a;

/// Whether an iterator could give more items after it has given `None`.
fn may_resume(items: &Value) -> bool {
    items.contains(&|part| {
        matches!(
            part,
            Value::Iter(Adapter::MapWhile, _) | Value::Reference(_)
        )
    })
}
