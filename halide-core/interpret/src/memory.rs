//! Memory that knows which of its cells exist and which are written.

use super::item::Site;
use super::lanes::{Flaw, Lane};
use super::mirror::Mirror;
use super::{Array, FaultKind, Stop, Value, malformed};
use halide_ir::{Constant, Expr, Scalar, StoreMode};

/// An argument, a constant, an allocation, or one component of a realization.
#[derive(Clone)]
pub(super) struct Storage<'a> {
    pub name: &'a str,
    pub scalar: Scalar,
    pub role: Role,
    pub cells: Vec<Lane>,
    /// The index of the first cell.
    pub first: i64,
    /// For a realization.
    pub sides: Vec<Side>,
    /// For a realization, the number of the point that was last written to each cell.
    pub points: Vec<i64>,
    pub mirror: Option<Mirror>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    ReadOnly,
    Output,
    Scratch,
}

/// One dimension of a realization.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub min: i64,
    pub extent: i64,
    pub room: i64,
}

/// A cell, and the number of the point that it is used for.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub cell: usize,
    number: i64,
}

impl<'a> Storage<'a> {
    pub fn unwritten(name: &'a str, scalar: Scalar, elements: usize) -> Self {
        Storage {
            name,
            scalar,
            role: Role::Scratch,
            cells: vec![Flaw::Unwritten(None).into(); elements],
            first: 0,
            sides: Vec::new(),
            points: Vec::new(),
            mirror: None,
        }
    }

    pub fn of(name: &'a str, array: &Array, role: Role) -> Self {
        let span = array.span();
        let mut cells = vec![Lane::from(Flaw::Gap); (span.end - span.start) as usize];
        let is_written = array.initialized || role == Role::ReadOnly;
        let flaw = (!is_written).then_some(Flaw::Unwritten(None));
        for (offset, &value) in array.offsets().into_iter().zip(&array.values) {
            cells[(offset - span.start) as usize] = Lane { value, flaw };
        }
        Storage {
            role,
            cells,
            first: span.start,
            ..Storage::unwritten(name, array.scalar, 0)
        }
    }

    pub fn constant(constant: &Constant) -> Self {
        let lane = |&value: &Expr| Value::of(value).unwrap_or_default().into();
        Storage {
            role: Role::ReadOnly,
            cells: constant.values.iter().map(lane).collect(),
            ..Storage::unwritten(constant.buffer.name(), constant.buffer.element(), 0)
        }
    }

    /// The cell at a buffer's index or at a realization's point.
    pub fn find(&self, place: &[i64], is_point: bool) -> Result<Found, Stop> {
        if !is_point {
            let cell = place[0].wrapping_sub(self.first) as usize;
            let how = match self.cells.get(cell) {
                None => "outside",
                Some(lane) if matches!(lane.flaw, Some(Flaw::Gap)) => "in a gap of",
                Some(_) => return Ok(Found { cell, number: 0 }),
            };
            let held = self.first..self.first + self.cells.len() as i64;
            let message = format!("{}{place:?} is {how} {held:?}", self.name);
            return Err(Stop::fault(FaultKind::OutOfBounds, message));
        }
        let (mut cell, mut number) = (0, 0i64);
        for (side, &coordinate) in self.sides.iter().zip(place) {
            if coordinate < side.min || coordinate >= side.min + side.extent {
                let sides = self.sides.iter();
                let held: Vec<_> = sides.map(|side| side.min..side.min + side.extent).collect();
                let message = format!("{}{place:?} is outside {held:?}", self.name);
                return Err(Stop::fault(FaultKind::OutOfBounds, message));
            }
            let step = coordinate - side.min;
            cell = cell * side.room + step % side.room;
            number = number.wrapping_mul(side.extent).wrapping_add(step);
        }
        let cell = cell as usize;
        Ok(Found { cell, number })
    }

    /// What a cell holds for its point, as `expr` finds it.
    pub fn get(&self, Found { cell, number }: Found, expr: Expr) -> Lane {
        match (self.cells[cell], self.points.get(cell)) {
            (lane, _) if matches!(lane.flaw, Some(Flaw::Unwritten(None))) => {
                Flaw::Unwritten(Some(expr)).into()
            }
            (_, Some(&held)) if held != number => Flaw::Overwritten(expr).into(),
            (lane, _) => lane,
        }
    }

    /// What a store leaves in a cell that holds `old`, if this memory may hold that.
    pub fn admit(
        &self,
        site: &Site,
        old: Lane,
        mut lane: Lane,
        mode: StoreMode,
    ) -> Result<Lane, Stop> {
        if let StoreMode::Combine(op) | StoreMode::Atomic(op) = mode {
            lane = old.binary(op, lane, site.expr);
        }
        self.admit_at(site.point, lane)
    }

    /// The lane, if this memory may hold it.
    pub fn admit_at(&self, point: &[i64], lane: Lane) -> Result<Lane, Stop> {
        match self.role {
            Role::ReadOnly => return Err(read_only(self.name)),
            Role::Output if lane.flaw.is_some() => {
                lane.used_as(&format!("the value for {}{point:?}", self.name))?;
            }
            Role::Output | Role::Scratch => {}
        }
        Ok(lane)
    }

    pub fn set(&mut self, Found { cell, number }: Found, lane: Lane) {
        self.cells[cell] = lane;
        if let Some(held) = self.points.get_mut(cell) {
            *held = number;
        }
    }
}

pub(super) fn read_only(name: &str) -> Stop {
    Stop::fault(FaultKind::ReadOnly, format!("{name} is read-only"))
}

/// The number of scalars in an allocation, unless its size in bytes overflows.
pub(super) fn elements(name: &str, scalar: Scalar, extents: &[i64]) -> Result<Option<i64>, Stop> {
    if extents.iter().any(|&extent| extent < 0) {
        let message = format!("{name} is allocated with extents {extents:?}");
        return Err(malformed(message));
    }
    let bytes = i64::from(scalar.bytes());
    let mut nonzero = if extents.contains(&0) { &[0] } else { extents }.iter();
    let size = nonzero.try_fold(bytes, |size, &extent| size.checked_mul(extent));
    Ok(size.map(|size| size / bytes))
}
