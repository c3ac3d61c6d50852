//! Arrays and `Vec`s, and the tables that constant arrays become.

use super::failures::CauseKind;
use super::places::{Place, Root, Step};
use super::stored::{along_array, stored};
use super::value::{Parts, Value};
use super::{Evaluator, Flow, scalar, unexpected};
use crate::infer::Ty;
use halide_ir::{Expr, Kind, Map, Scalar, Source, Table, TableId};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use std::rc::Rc;

/// Each entry keeps its array alive, so that no other gets its address.
#[derive(Default)]
pub struct Tables {
    names: Map<*const Vec<Value>, (Parts, String, Span)>,
    made: Map<*const Vec<Value>, (Parts, TableId)>,
}

impl Tables {
    pub fn name(&mut self, value: &Value, name: &str, span: Span) {
        if let Value::Array(items) = value {
            self.names
                .insert(Rc::as_ptr(items), (items.clone(), name.to_owned(), span));
        }
    }
}

impl Evaluator<'_> {
    /// Refuses a new tuple or array that is too large.
    pub(super) fn bounded(&mut self, span: Span, value: Value) -> Flow<Value> {
        let weight = value.weight(limits::ELEMENTS);
        check_elements(span, weight)?;
        self.spend(span, weight / 16)?;
        Ok(value)
    }

    pub(super) fn repeat(&mut self, span: Span, item: Value, length: &Value) -> Flow<Value> {
        let length = self.count(span, length)?;
        check_elements(span, length)?;
        self.bounded(span, Value::array(vec![item; length]))
    }

    /// An integer that must be known at build time.
    pub(super) fn integer(&mut self, span: Span, value: &Value) -> Flow<i128> {
        match self.known(scalar(span, value)?).and_then(Expr::as_int) {
            Some(integer) => Ok(integer),
            None => refuse!(span, "this must be known at build time: use a constant"),
        }
    }

    pub(super) fn count(&mut self, span: Span, value: &Value) -> Flow<usize> {
        let count = self.integer(span, value)?;
        usize::try_from(count).or_else(|_| refuse!(span, "this is {count}, and cannot be negative"))
    }

    /// The item at a `usize`.
    pub(super) fn item(&mut self, span: Span, items: &Parts, at: Expr) -> Flow<Value> {
        match at.as_int() {
            Some(place) if place < items.len() as i128 => Ok(items[place as usize].clone()),
            Some(place) => self.out_of_bounds(span, place, items.len()),
            None if items.is_empty() => {
                self.panic(span, CauseKind::Index, "index out of bounds: the len is 0")
            }
            None => {
                let is_table = self.table(span, items)?.is_some() || along_table(items).is_some();
                let is_checked = self.check_item(span, at, items.len(), is_table)?;
                self.item_at_run_time(span, items, at, is_checked)
            }
        }
    }

    /// An item whose place is known to be inside wherever its value is used.
    pub(super) fn item_inside(&mut self, span: Span, items: &Parts, at: Expr) -> Flow<Value> {
        match at.as_int() {
            Some(place) => items
                .get(place as usize)
                .or(items.last())
                .cloned()
                .ok_or(super::Stop::Left),
            None => self.item_at_run_time(span, items, at, false),
        }
    }

    fn out_of_bounds<T>(&mut self, span: Span, place: i128, length: usize) -> Flow<T> {
        let message = format!("index out of bounds: the len is {length} but the index is {place}");
        self.panic(span, CauseKind::Index, &message)
    }

    fn item_at_run_time(
        &mut self,
        span: Span,
        items: &Parts,
        at: Expr,
        is_checked: bool,
    ) -> Flow<Value> {
        let Some((last, others)) = items.split_last() else {
            return Err(super::Stop::Left);
        };
        if let Some(table) = self.table(span, items)? {
            let extents = self.pipeline.tables[table.0].extents.clone();
            self.spend(span, last.weight(limits::ELEMENTS))?;
            let at = self.algebra.table_index(at, items.len(), is_checked);
            return Ok(self.table_row(span, table, &extents[..extents.len() - 1], vec![at]));
        }
        self.spend(span, items.len())?;
        if let Some((table, mut coords, dimension)) = along_table(items) {
            coords[dimension] = self.algebra.table_index(at, items.len(), is_checked);
            return Ok(self.table_row(span, table, &[], coords));
        }
        if let Some(stride) = along_array(items) {
            let shift = self.algebra.table_index(at, items.len(), false) * stride;
            return Ok(self.shifted(&items[0], shift));
        }
        if let Some(array) = stored(items).filter(|_| self.context != super::Context::BuildTime) {
            return self.stored_item(span, &array, at);
        }
        if let Some(parts) = last.parts().filter(|parts| {
            matches!(last, Value::Tuple(_) | Value::Array(_))
                && others
                    .iter()
                    .all(|other| other.parts().is_some_and(|own| own.len() == parts.len()))
        }) {
            let column = |field| {
                Rc::new(
                    items
                        .iter()
                        .filter_map(|item| Some(Value::clone(&item.parts()?[field])))
                        .collect(),
                )
            };
            let fields = (0..parts.len())
                .map(|field: usize| self.item_at_run_time(span, &column(field), at, is_checked));
            return Ok(last.with_parts(fields.collect::<Flow<_>>()?));
        }
        others
            .iter()
            .enumerate()
            .try_rfold(last.clone(), |rest, (place, item)| {
                let here = self.algebra.is_at(at, place);
                self.choose(span, here, item, &rest)
            })
    }

    /// The table that holds an array of constant scalars, or of such arrays.
    fn table(&mut self, span: Span, items: &Parts) -> Flow<Option<TableId>> {
        if let Some(&(_, table)) = self.tables.made.get(&Rc::as_ptr(items)) {
            return Ok(Some(table));
        }
        let (mut values, mut extents) = (Vec::new(), Vec::new());
        if !flatten(&Value::Array(items.clone()), 0, &mut extents, &mut values)
            || extents.len() > limits::DIMENSIONS
        {
            return Ok(None);
        }
        self.spend(span, values.len() / 16)?;
        extents.reverse();
        let tables = &mut self.pipeline.tables;
        let place = tables
            .iter()
            .position(|table| table.extents == extents && table.values == values)
            .unwrap_or_else(|| {
                let (name, span) = self
                    .tables
                    .names
                    .get(&Rc::as_ptr(items))
                    .map_or(("table", span), |(_, name, span)| (name, *span));
                tables.push(Table {
                    name: name.to_owned(),
                    span,
                    scalar: values[0].scalar(),
                    extents,
                    values,
                });
                tables.len() - 1
            });
        self.tables
            .made
            .insert(Rc::as_ptr(items), (items.clone(), TableId(place)));
        Ok(Some(TableId(place)))
    }

    /// The part of a table whose outer coordinates are given.
    fn table_row(
        &mut self,
        span: Span,
        table: TableId,
        extents: &[usize],
        outer: Vec<Expr>,
    ) -> Value {
        let Some((&extent, inner)) = extents.split_last() else {
            let read = Expr::read(
                Source::Table(table),
                0,
                outer,
                self.pipeline.tables[table.0].scalar,
            );
            self.pipeline.spans.entry(read).or_insert(span);
            return read.into();
        };
        let rows = (0..extent).map(|place| {
            self.table_row(
                span,
                table,
                inner,
                [&[Expr::index(place as i64)], &outer[..]].concat(),
            )
        });
        Value::array(rows.collect())
    }

    /// Changes a part of the item at a `usize`.
    pub(super) fn set_item(
        &mut self,
        span: Span,
        items: &mut [Value],
        at: Expr,
        rest: &[Step],
        value: Value,
    ) -> Flow<()> {
        if let Some(place) = at.as_int() {
            return match usize::try_from(place)
                .ok()
                .and_then(|place| items.get_mut(place))
            {
                Some(item) => self.set_part(span, item, rest, value),
                None => self.out_of_bounds(span, place, items.len()),
            };
        }
        self.check_item(span, at, items.len(), false)?;
        for (place, item) in items.iter_mut().enumerate() {
            let (mut changed, here) = (item.clone(), self.algebra.is_at(at, place));
            self.under((here, true), |this| {
                this.set_part(span, &mut changed, rest, value.clone())
            })?;
            *item = self.choose(span, here, &changed, item)?;
        }
        Ok(())
    }

    /// A method of `Vec`s or of slices that moves their items.
    pub(super) fn change_array(
        &mut self,
        span: Span,
        name: &str,
        element: &Ty,
        place: &Place,
        arguments: &[Value],
    ) -> Flow<Value> {
        let added = match (name, arguments) {
            ("extend", [more]) => self.collect(span, more.clone())?,
            _ => Vec::new(),
        };
        let mut shared = self.items_at(span, place)?;
        // With the variable emptied, the items change in place.
        if let (Root::Cell(_), []) = (&place.root, &place.steps[..]) {
            self.store(span, place, Value::Unset)?;
        }
        if !matches!(name, "push" | "pop") || Rc::strong_count(&shared) > 1 {
            self.spend(span, shared.len() / 16)?;
        }
        let (items, mut result) = (Rc::make_mut(&mut shared), Value::unit());
        match (name, arguments) {
            ("push", [item]) => items.push(self.bounded(span, item.clone())?),
            ("pop", []) => result = items.pop().map_or_else(Value::none, Value::some),
            ("insert", [at, item]) => {
                items.insert(
                    check_place(span, self.integer(span, at)?, items.len() + 1)?,
                    item.clone(),
                );
            }
            ("remove", [at]) => {
                result = items.remove(check_place(span, self.integer(span, at)?, items.len())?)
            }
            ("reverse", []) => items.reverse(),
            ("extend", _) => items.extend(added),
            ("sort" | "sort_by" | "sort_unstable_by", _) => {
                self.sort(span, name, items, element, arguments.first())?
            }
            _ => return unexpected(span, "a method of arrays"),
        }
        check_elements(span, shared.len())?;
        self.store(span, place, Value::Array(shared))
            .map(|()| result)
    }
}

fn check_elements(span: Span, count: usize) -> Flow<()> {
    if count > limits::ELEMENTS {
        refuse!(
            span,
            "this holds more than {} values: pass it as an input",
            limits::ELEMENTS
        );
    }
    Ok(())
}

fn check_place(span: Span, place: i128, length: usize) -> Flow<usize> {
    match usize::try_from(place) {
        Ok(place) if place < length => Ok(place),
        _ => refuse!(span, "the index is {place}, but the length is {length}"),
    }
}

/// Gathers a rectangular array of constants. The extents come outermost first.
fn flatten(value: &Value, level: usize, extents: &mut Vec<usize>, values: &mut Vec<Expr>) -> bool {
    match value {
        Value::Scalar(constant) if constant.is_constant() && constant.scalar() != Scalar::Index => {
            values.push(*constant);
            true
        }
        Value::Array(items) if !items.is_empty() => {
            if level == extents.len() {
                extents.push(items.len());
            }
            extents[level] == items.len()
                && items
                    .iter()
                    .all(|item| flatten(item, level + 1, extents, values))
        }
        _ => false,
    }
}

/// If the items are the reads along one dimension of a table: the first one's coordinates, and
/// that dimension.
fn along_table(items: &[Value]) -> Option<(TableId, Vec<Expr>, usize)> {
    let read_of = |item: &Value| match item.as_scalar()?.kind() {
        Kind::Read(read) => Some(read),
        _ => None,
    };
    let (first, last) = (read_of(items.first()?)?, read_of(items.last()?)?);
    let Source::Table(table) = first.source else {
        return None;
    };
    let dimension = first
        .coords
        .iter()
        .zip(&last.coords)
        .position(|(a, b)| a != b)?;
    let mut coords = first.coords.clone();
    for (place, item) in items.iter().enumerate() {
        coords[dimension] = Expr::index(place as i64);
        read_of(item).filter(|read| read.source == first.source && read.coords == coords)?;
    }
    Some((table, coords, dimension))
}
