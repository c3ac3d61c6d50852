//! Long arrays that are indexed at run time, which live in memory.
//!
//! A short array is a list of values, and a run-time index picks among them. Once a long one is written at such an
//! index, its variable holds [`Value::Stored`]: one array of the IR for each scalar of an item. Anything but
//! another item's read or write gets the list back.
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
use super::value::{Parts, Value};
use super::{Evaluator, Flow};
use halide_ir::{Expr, Map};
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

/// An array of up to this many items stays a list, which is kept in registers.
const LONGEST_LIST: usize = 16;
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

/// A value like an item of a long array, with an array for each of its scalars.
pub fn columns_of(items: &[Value]) -> Option<Value> {
    let is_plain =
        |part: &Value| matches!(part, Value::Scalar(_) | Value::Tuple(_) | Value::Array(_));
    let first = items.first().filter(|_| items.len() > LONGEST_LIST)?;
    if first.weight(LARGEST_ITEM) > LARGEST_ITEM
        || items
            .iter()
            .any(|item| item.contains(&|part| !is_plain(part)))
    {
        return None;
    }
    let rows: Vec<_> = items.iter().map(Value::leaves).collect();
    let mut places = 0..;
    rows.iter().all(|row| row.len() == rows[0].len()).then(|| {
        first.map(&mut |_| {
            let place = places.next().unwrap_or_default();
            array_of(rows.iter().map(|row| row[place]).collect())
        })
    })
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

fn length_of(columns: &Value) -> usize {
    columns
        .leaves()
        .first()
        .map_or(0, |array| array.lanes() as usize)
}

impl Evaluator<'_> {
    /// The same value with lists for its stored arrays.
    pub(super) fn listed(&mut self, span: Span, value: Value) -> Flow<Value> {
        match (&value, value.parts()) {
            (Value::Stored(columns), _) => {
                let length = length_of(&columns[0]);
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
                Ok(Value::array((0..length).map(&mut item).collect()))
            }
            (_, Some(parts)) if self.has_stored_arrays && value.holds_stored() => {
                let parts = parts.iter().map(|part| self.listed(span, part.clone()));
                Ok(value.with_parts(parts.collect::<Flow<_>>()?))
            }
            _ => Ok(value),
        }
    }

    /// The item at a `usize` that has been checked, of the array that has these columns.
    pub(super) fn item_of_columns(&mut self, columns: &Value, at: Expr) -> Value {
        let index = self.algebra.table_index(at, length_of(columns), false);
        columns.map(&mut |array| array.item(index))
    }

    pub(super) fn stored_item(&mut self, span: Span, columns: &Parts, at: Expr) -> Flow<Value> {
        self.check_item(span, at, length_of(&columns[0]), false)?;
        Ok(self.item_of_columns(&columns[0], at))
    }

    /// Changes a part of the item at a `usize`, and says whether `whole` is an array that is stored for that.
    pub(super) fn set_stored_item(
        &mut self,
        span: Span,
        whole: &mut Value,
        at: Expr,
        (rest, value): (&[Step], &Value),
    ) -> Flow<bool> {
        let columns = match &*whole {
            Value::Stored(columns) => Some(columns[0].clone()),
            Value::Array(items) if !at.is_constant() && self.context == super::Context::Values => {
                columns_of(items)
            }
            _ => None,
        };
        let Some(columns) = columns.filter(|columns| length_of(columns) > 0) else {
            return Ok(false);
        };
        self.check_item(span, at, length_of(&columns), false)?;
        let old = self.item_of_columns(&columns, at);
        let mut new = old.clone();
        self.set_part(span, &mut new, rest, value.clone())?;
        let tests = self.state.tests();
        let is_reached = self.all_hold(&tests);
        let mut items = old.leaves().into_iter().zip(new.leaves());
        let columns = columns.map(&mut |array| match items.next() {
            Some((old, new)) if old != new => {
                let index = old.as_item().map_or(old, |(_, index)| index);
                let written = array.with_item(index, self.algebra.select(is_reached, new, old));
                self.algebra.versions.note(written, array, tests.clone());
                written
            }
            _ => array,
        });
        *whole = Value::Stored(Rc::new(vec![columns]));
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
