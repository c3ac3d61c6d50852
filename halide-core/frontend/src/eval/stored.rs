//! Long arrays that are indexed at run time, which live in memory.
//!
//! A short array is a list of values, and a run-time index picks among them. Once a long one is written at such an
//! index, its variable holds [`Value::Stored`]: one array of the IR for each scalar of an item. Arrays of
//! arrays are laid row after row. Anything but another item's read or write gets the list back.
//!
//! A write under a test keeps the old item where the test fails. So after
//!
//! ```text
//! if c { a[i] = 1 } else { a[j] = 2 }
//! ```
//!
//! there is no choice between two arrays, which would copy one. The second arm starts from what the first left,
//! and what it leaves is right on both paths.

use super::places::Step;
use super::state::Test;
use super::value::Value;
use super::{Evaluator, Flow, unexpected};
use halide_analysis::Linear;
use halide_ir::{Expr, Map};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;
use std::rc::Rc;

/// An array of up to this many items stays a list, which is kept in registers.
const LONGEST_LIST: usize = 16;
/// The rows of a long array that have up to this many items are channels, each of which is an array of its own.
const MOST_CHANNELS: usize = 4;
/// The most scalars in an item of a stored array.
const LARGEST_ITEM: usize = 16;

#[derive(Default)]
pub struct Versions {
    /// For each array, the one that it was made from, and tests that it is the same as that without.
    origins: Map<Expr, (Expr, Rc<[Test]>)>,
    items: Map<Expr, Rc<[Expr]>>,
}

impl Versions {
    /// Whether `later` is the same as `earlier` wherever a test fails.
    pub fn differs_only_under(&self, mut later: Expr, earlier: Expr, test: Option<Test>) -> bool {
        while later != earlier {
            match self.origins.get(&later) {
                Some((origin, tests)) if test.is_none_or(|test| tests.contains(&test)) => {
                    later = *origin
                }
                _ => return false,
            }
        }
        true
    }

    pub fn note(&mut self, array: Expr, origin: Expr, tests: Vec<Test>) {
        self.origins.insert(array, (origin, tests.into()));
    }

    /// `select(condition, a, b)`, if one of the two is that already.
    pub fn merged(&self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        let then = self
            .differs_only_under(a, b, Some((condition, true)))
            .then_some(a);
        then.or_else(|| {
            self.differs_only_under(b, a, Some((condition, false)))
                .then_some(b)
        })
    }
}

/// The same items as a [`Value::Stored`], if they are many and plain.
pub fn stored(items: &[Value]) -> Option<Value> {
    let (mut items, mut lengths) = (Vec::from_iter(items), vec![items.len()]);
    while let Some(Value::Array(first)) = items.first()
        && (first.len() > MOST_CHANNELS || items.len() <= LONGEST_LIST)
    {
        let row = |item| Value::parts(item).filter(|row| row.len() == first.len());
        let rows = items
            .iter()
            .map(|item| row(item).filter(|_| is_plain(item)));
        let rows = rows.collect::<Option<Vec<_>>>()?;
        lengths.push(first.len());
        items = rows.into_iter().flat_map(|row| row.iter()).collect();
    }
    let first = items.first().filter(|_| items.len() > LONGEST_LIST)?;
    if first.weight(LARGEST_ITEM) > LARGEST_ITEM || !items.iter().all(|item| is_plain(item)) {
        return None;
    }
    let rows: Vec<_> = items.iter().map(|item| item.leaves()).collect();
    if rows[0].is_empty() || rows.iter().any(|row| row.len() != rows[0].len()) {
        return None;
    }
    let mut places = 0..;
    let columns = first.map(&mut |_| {
        let place = places.next().unwrap_or_default();
        array_of(rows.iter().map(|row| row[place]).collect())
    });
    Some(Value::Stored(Rc::new(vec![columns]), lengths.into()))
}

fn is_plain(value: &Value) -> bool {
    !value.contains(&|part| !matches!(part, Value::Scalar(_) | Value::Tuple(_) | Value::Array(_)))
}

/// If the items are read from stored arrays at even steps, as those of a row are, that step.
pub fn along_array(items: &[Value]) -> Option<i64> {
    let first = items.first().filter(|first| is_plain(first))?.leaves();
    let distance = |(a, b): (&Expr, Expr)| {
        let ((array, from), (other, to)) = (a.as_item()?, b.as_item()?);
        Linear::difference(to, from)
            .filter(|_| array == other)?
            .as_constant()
    };
    let stride = distance((first.first()?, *items.get(1)?.leaves().first()?))?;
    let is_in_step = |(place, item): (i64, &Value)| {
        let own = item.leaves();
        own.len() == first.len()
            && (first.iter().zip(own)).all(|pair| distance(pair) == Some(place * stride))
    };
    (0..).zip(items).all(is_in_step).then_some(stride)
}

/// Arrays of these lengths around items, which are numbered from `first`.
fn nested(lengths: &[usize], first: usize, item: &mut dyn FnMut(usize) -> Value) -> Value {
    let Some((&length, inner)) = lengths.split_first() else {
        return item(first);
    };
    let size: usize = inner.iter().product();
    let rows = (0..length).map(|row| nested(inner, first + row * size, item));
    Value::array(rows.collect())
}

fn array_of(items: Vec<Expr>) -> Expr {
    let is_in_order = |array: Expr| {
        let mut places = (0..).map(|place| Some((array, Expr::index(place))));
        array.lanes() as usize == items.len()
            && items
                .iter()
                .all(|item| item.as_item() == places.next().flatten())
    };
    match items[0].as_item() {
        Some((array, _)) if is_in_order(array) => array,
        _ if items.iter().all(|&item| item == items[0]) => items[0].broadcast(items.len() as u32),
        _ => Expr::concat(items),
    }
}

impl Evaluator<'_> {
    /// The same value with lists for its stored arrays.
    pub(super) fn listed(&mut self, span: Span, value: Value) -> Flow<Value> {
        match (&value, value.parts()) {
            (Value::Stored(columns, lengths), _) => {
                let length: usize = lengths.iter().product();
                self.spend(span, length / 4)?;
                let mut item = |place: usize| {
                    columns[0].map(&mut |array| {
                        let items = || {
                            (0..length)
                                .map(|at| array.item(Expr::index(at as i64)))
                                .collect()
                        };
                        self.algebra
                            .versions
                            .items
                            .entry(array)
                            .or_insert_with(items)[place]
                    })
                };
                Ok(nested(lengths, 0, &mut item))
            }
            (_, Some(parts)) if self.has_stored_arrays && value.holds_stored() => {
                let parts = parts.iter().map(|part| self.listed(span, part.clone()));
                Ok(value.with_parts(parts.collect::<Flow<_>>()?))
            }
            _ => Ok(value),
        }
    }

    /// The same reads of stored arrays, so many items further on.
    pub(super) fn shifted(&mut self, value: &Value, shift: Expr) -> Value {
        value.map(&mut |leaf| match leaf.as_item() {
            Some((array, index)) => array.item(self.algebra.tidy(index + shift)),
            None => leaf,
        })
    }

    /// The item of a [`Value::Stored`] at a `usize` that has been checked.
    pub(super) fn stored_item(&mut self, span: Span, array: &Value, at: Expr) -> Flow<Value> {
        match array {
            Value::Stored(columns, lengths) => self.stored_part(span, &columns[0], lengths, &[at]),
            _ => unexpected(span, "an array"),
        }
    }

    /// What lies at `usize`s that have been checked, one for each of the outer `lengths`.
    fn stored_part(
        &mut self,
        span: Span,
        columns: &Value,
        lengths: &[usize],
        places: &[Expr],
    ) -> Flow<Value> {
        let (mut first, inner) = (Expr::index(0), &lengths[places.len()..]);
        for (&at, &length) in places.iter().zip(lengths) {
            first = first * length as i64 + self.algebra.table_index(at, length, false);
        }
        let size: usize = inner.iter().product();
        self.spend(span, size / 4)?;
        Ok(nested(inner, 0, &mut |place| {
            let index = self.algebra.tidy(first * size as i64 + place as i64);
            columns.map(&mut |array| array.item(index))
        }))
    }

    /// Changes a part of an item, and says whether `whole` is an array that is stored for that.
    pub(super) fn set_stored_item(
        &mut self,
        span: Span,
        whole: &mut Value,
        steps: &[Step],
        value: &Value,
    ) -> Flow<bool> {
        let mut places = Vec::from_iter(steps.iter().map_while(|step| match *step {
            Step::Item(at) => Some(at),
            _ => None,
        }));
        let array = match (&*whole, places.first()) {
            (Value::Stored(..), Some(_)) => Some(whole.clone()),
            (Value::Array(items), Some(at)) if !at.is_constant() => {
                stored(items).filter(|_| self.context == super::Context::Values)
            }
            _ => None,
        };
        let Some(Value::Stored(columns, lengths)) = array else {
            return Ok(false);
        };
        places.truncate(lengths.len());
        for (&at, &length) in places.iter().zip(&*lengths) {
            self.check_item(span, at, length, false)?;
        }
        let old = self.stored_part(span, &columns[0], &lengths, &places)?;
        let mut new = old.clone();
        self.set_part(span, &mut new, &steps[places.len()..], value.clone())?;
        let (old, new) = (old.leaves(), self.listed(span, new)?.leaves());
        if old.len() != new.len() {
            refuse!(
                span,
                "the rows of a long list must keep their lengths: use arrays"
            );
        }
        let tests = self.state.tests();
        let (is_reached, mut arrays) = (self.all_hold(&tests), columns[0].leaves());
        for (column, (old, new)) in (0..arrays.len()).cycle().zip(old.into_iter().zip(new)) {
            if let Some((_, index)) = old.as_item().filter(|_| old != new) {
                let array = arrays[column];
                arrays[column] = array.with_item(index, self.algebra.select(is_reached, new, old));
                (self.algebra.versions).note(arrays[column], array, tests.clone());
            }
        }
        let mut arrays = arrays.into_iter();
        let columns = columns[0].map(&mut |old| arrays.next().unwrap_or(old));
        *whole = Value::Stored(Rc::new(vec![columns]), lengths);
        self.has_stored_arrays = true;
        Ok(true)
    }

    /// Keeps the writes to stored arrays that one arm has made, which change nothing for the other.
    pub(super) fn keep_writes(&mut self, changes: &super::state::Changes, test: Test) {
        for (cell, new) in changes.iter().filter(|(_, new)| new.holds_stored()) {
            let versions = &self.algebra.versions;
            let kept = cell
                .get()
                .zip(new, &mut |old: Expr, new: Expr| match old.ty().is_vector()
                    && versions.differs_only_under(new, old, Some(test))
                {
                    true => new,
                    false => old,
                });
            kept.map(|kept| self.state.replace(cell, kept));
        }
    }
}
