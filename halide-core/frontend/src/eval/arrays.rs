//! Arrays and `Vec`s, and the tables that constant arrays become.

use super::calls::Call;
use super::iterators::Iter;
use super::state::{Place, Root};
use super::value::{Range, Value};
use super::{Evaluator, Flow, scalar, unexpected};
use halide_ir::numerics::Operator;
use halide_ir::{Expr, Kind, Map, Scalar, Source, Table, TableId};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use std::rc::Rc;

/// The methods that need their receiver's place.
pub const CHANGING: &[&str] = &[
    "push",
    "pop",
    "insert",
    "remove",
    "swap",
    "reverse",
    "sort",
    "sort_unstable",
    "fill",
    "extend",
    "iter_mut",
];

type Items = Rc<Vec<Value>>;

/// Each entry keeps its array alive, so that no other gets its address.
#[derive(Default)]
pub struct Tables {
    names: Map<*const Vec<Value>, (Items, String, Span)>,
    made: Map<*const Vec<Value>, (Items, TableId)>,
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

    /// A `usize` as an `Index`, which is a constant if it can be.
    pub(super) fn position(&mut self, at: Expr) -> Expr {
        let at = self.known(at).unwrap_or(at);
        self.algebra.index(at)
    }

    /// `base[index]`.
    pub(super) fn indexed(&mut self, span: Span, base: &Value, index: &Value) -> Flow<Value> {
        match (base, index) {
            (Value::Array(_), &Value::Scalar(at)) => {
                let at = self.position(at);
                self.item(span, base, at)
            }
            (
                Value::Array(items),
                &Value::Range(Range {
                    start,
                    end,
                    inclusive,
                }),
            ) => {
                let start = start.map_or(Ok(0), |start| self.count(span, &start.into()))?;
                let end = end
                    .map_or(Ok(items.len()), |end| self.count(span, &end.into()))?
                    .saturating_add(inclusive.into());
                match items.get(start..end) {
                    Some(slice) => self.bounded(span, Value::array(slice.to_vec())),
                    None => refuse!(
                        span,
                        "the range is {start}..{end}, but the length is {}",
                        items.len()
                    ),
                }
            }
            (_, Value::Tuple(site)) => self.call(span, base, site.to_vec()),
            _ => self.call(span, base, vec![index.clone()]),
        }
    }

    /// A field or an item, at an `Index`. That of a reference is a reference.
    pub(super) fn item(&mut self, span: Span, whole: &Value, at: Expr) -> Flow<Value> {
        if let Value::Reference(place) = whole {
            return Ok(Value::Reference(Rc::new(Place {
                root: place.root.clone(),
                steps: [&place.steps[..], &[at]].concat(),
            })));
        }
        let Some(items) = whole.parts() else {
            return scalar(span, whole).and_then(|_| unexpected(span, "a tuple or an array"));
        };
        match at.as_int() {
            // Unrolling reaches items that a run-time condition may rule out.
            Some(place)
                if !items.is_empty()
                    && !self.state.tests().is_empty()
                    && check_place(span, place, items.len()).is_err() =>
            {
                Ok(items[items.len() - 1].clone())
            }
            Some(place) => Ok(items[check_place(span, place, items.len())?].clone()),
            None => self.item_at_run_time(span, items, at),
        }
    }

    fn item_at_run_time(&mut self, span: Span, items: &Items, at: Expr) -> Flow<Value> {
        let Some((last, others)) = items.split_last() else {
            refuse!(span, "this array is empty, so it has no item to give");
        };
        if let Some(table) = self.table(span, items)? {
            let extents = self.pipeline.tables[table.0].extents.clone();
            self.spend(span, last.weight(limits::ELEMENTS))?;
            return Ok(self.table_row(span, table, &extents[..extents.len() - 1], vec![at]));
        }
        self.spend(span, items.len())?;
        if let Some((table, mut coords, dimension)) = along_table(items) {
            coords[dimension] = at;
            return Ok(self.table_row(span, table, &[], coords));
        }
        if let Some(parts) = last.parts().filter(|parts| {
            others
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
                .map(|field: usize| self.item_at_run_time(span, &column(field), at));
            return Ok(last.with_parts(fields.collect::<Flow<_>>()?));
        }
        others
            .iter()
            .enumerate()
            .try_rfold(last.clone(), |rest, (place, item)| {
                let here = self.is_at(at, place);
                self.choose(span, here, item, &rest)
            })
    }

    fn is_at(&mut self, at: Expr, place: usize) -> Expr {
        let at = match *at.kind() {
            Kind::Cast(data)
                if data.scalar().is_integer() && place as i128 <= data.scalar().limits().1 =>
            {
                data
            }
            _ => at,
        };
        self.algebra.tidy(at.equals(place as i64))
    }

    /// The table that holds an array of constant scalars, or of such arrays.
    fn table(&mut self, span: Span, items: &Items) -> Flow<Option<TableId>> {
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

    pub(super) fn set_item(
        &mut self,
        span: Span,
        whole: &mut Value,
        steps: &[Expr],
        value: Value,
    ) -> Flow<()> {
        let ([step, rest @ ..], Value::Tuple(items) | Value::Array(items)) = (steps, &mut *whole)
        else {
            *whole = value;
            return Ok(());
        };
        if Rc::strong_count(items) > 1 {
            self.spend(span, items.len() / 16)?;
        }
        let items = Rc::make_mut(items);
        if let Some(place) = step.as_int() {
            return match check_place(span, place, items.len()) {
                Ok(place) => self.set_item(span, &mut items[place], rest, value),
                Err(_) if !self.state.tests().is_empty() => Ok(()),
                Err(error) => Err(error),
            };
        }
        for (place, item) in items.iter_mut().enumerate() {
            let (mut changed, here) = (item.clone(), self.is_at(*step, place));
            self.set_item(span, &mut changed, rest, value.clone())?;
            *item = self.choose(span, here, &changed, item)?;
        }
        Ok(())
    }

    pub(super) fn array_method(&mut self, call: &Call, items: &Items) -> Flow<Value> {
        let (span, array) = (call.span, Value::Array(items.clone()));
        let found = |item: Option<&Value>| item.cloned().map_or_else(Value::none, Value::some);
        Ok(match (call.name, call.arguments) {
            ("iter" | "into_iter", _) => Value::Iter(Rc::new(Iter::listing(span, array))),
            ("to_vec" | "as_slice", _) => array,
            ("len", _) => Value::size(items.len()),
            ("is_empty", _) => Expr::bool(items.is_empty()).into(),
            ("first", _) => found(items.first()),
            ("last", _) => found(items.last()),
            ("map", [function]) => {
                let mapped = items
                    .iter()
                    .map(|item| self.call(span, function, vec![item.clone()]))
                    .collect::<Flow<_>>()?;
                self.bounded(span, Value::array(mapped))?
            }
            ("get", &[Value::Scalar(at)]) => match self.known(at).and_then(Expr::as_int) {
                None if !items.is_empty() => {
                    let last = Value::size(items.len() - 1);
                    let inside = self.numeric_method(span, "min", &[at.into(), last.clone()])?;
                    let present = self.binary(span, Operator::Le, &at.into(), &last)?;
                    Value::Maybe(present, Rc::new(self.indexed(span, &array, &inside)?))
                }
                at => found(at.and_then(|at| items.get(at as usize))),
            },
            ("contains", [wanted]) => {
                let mut items = items.iter();
                items
                    .try_fold(Expr::bool(false), |any, item| {
                        self.binary(span, Operator::Eq, item, wanted)
                            .map(|here| any.or(here))
                    })?
                    .into()
            }
            ("windows" | "chunks" | "chunks_exact", [size]) => {
                let pieces: Vec<&[Value]> = match (call.name, self.count(span, size)?) {
                    (_, 0) => refuse!(span, "the size cannot be 0"),
                    ("windows", size) => items.windows(size).collect(),
                    ("chunks", size) => items.chunks(size).collect(),
                    (_, size) => items.chunks_exact(size).collect(),
                };
                check_elements(span, pieces.iter().map(|piece| piece.len()).sum())?;
                let pieces = Value::array(
                    pieces
                        .into_iter()
                        .map(|piece| Value::array(piece.to_vec()))
                        .collect(),
                );
                Value::Iter(Rc::new(Iter::listing(span, self.bounded(span, pieces)?)))
            }
            _ => return call.unknown(),
        })
    }

    pub(super) fn change_array(&mut self, call: &Call, place: Place) -> Flow<Value> {
        let span = call.span;
        let Value::Array(mut shared) = self.load(span, &place)? else {
            return call.unknown();
        };
        let (length, reference) = (shared.len(), Value::Reference(Rc::new(place.clone())));
        let at = |at: Expr| Place {
            root: place.root.clone(),
            steps: [&place.steps[..], &[at]].concat(),
        };
        match (call.name, call.arguments) {
            ("iter_mut", _) => {
                let references = (0..length)
                    .map(|place| self.item(span, &reference, Expr::index(place as i64)))
                    .collect::<Flow<_>>()?;
                return Ok(Value::Iter(Rc::new(Iter::listing(
                    span,
                    Value::array(references),
                ))));
            }
            ("swap", &[Value::Scalar(a), Value::Scalar(b)]) => {
                drop(shared);
                let (a, b) = (at(self.position(a)), at(self.position(b)));
                let (first, second) = (self.load(span, &a)?, self.load(span, &b)?);
                self.store(span, &a, second)?;
                return self.store(span, &b, first).map(|()| Value::unit());
            }
            _ => {}
        }
        // With the variable emptied, the items change in place.
        if let Root::Cell(_) = place.root {
            self.store(span, &place, Value::Unset)?;
        }
        let result = self.change_items(call, Rc::make_mut(&mut shared))?;
        check_elements(span, shared.len())?;
        self.store(span, &place, Value::Array(shared))?;
        Ok(result)
    }

    fn change_items(&mut self, call: &Call, items: &mut Vec<Value>) -> Flow<Value> {
        let span = call.span;
        if !matches!(call.name, "push" | "pop") {
            self.spend(span, items.len() / 16)?;
        }
        match (call.name, call.arguments) {
            ("push", [item]) => {
                if let Some(list) = call.syntax.receiver.word() {
                    self.name_stage(item, &format!("{list}[{}]", items.len()));
                }
                items.push(self.bounded(span, item.clone())?);
            }
            ("pop", _) => return Ok(items.pop().map_or_else(Value::none, Value::some)),
            ("insert", [at, item]) => items.insert(
                check_place(span, self.integer(span, at)?, items.len() + 1)?,
                item.clone(),
            ),
            ("remove", [at]) => {
                return Ok(items.remove(check_place(span, self.integer(span, at)?, items.len())?));
            }
            ("reverse", _) => items.reverse(),
            ("fill", [item]) => items.fill(item.clone()),
            ("extend", [more]) => items.extend(self.collect(span, more)?),
            ("sort" | "sort_unstable", _) => self.sort(span, items)?,
            _ => return call.unknown(),
        }
        Ok(Value::unit())
    }

    /// Batcher's odd-even merge sort, whose comparisons do not depend on the values.
    fn sort(&mut self, span: Span, items: &mut [Value]) -> Flow<()> {
        let length = items.len();
        for run in (0..usize::BITS)
            .map(|power| 1 << power)
            .take_while(|&run: &usize| run < length)
        {
            for gap in std::iter::successors(Some(run), |gap| Some(gap / 2).filter(|&gap| gap > 0))
            {
                for low in (gap % run..length - gap).filter(|low| (low - gap % run) / gap % 2 == 0)
                {
                    if low / (2 * run) == (low + gap) / (2 * run) {
                        let pair = [items[low].clone(), items[low + gap].clone()];
                        self.spend(span, 2)?;
                        items[low] = self.numeric_method(span, "min", &pair)?;
                        items[low + gap] = self.numeric_method(span, "max", &pair)?;
                    }
                }
            }
        }
        Ok(())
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
