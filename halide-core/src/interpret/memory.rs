//! Memory that knows which of its cells exist, which are written, and which task touched them.

use super::lanes::{Flaw, Lane};
use super::{AccessKind, Array, FaultKind, Stop};
use crate::ir::Scalar;

/// An argument, a constant, an allocation, or one component of a realization.
pub(super) struct Storage<'a> {
    pub name: &'a str,
    pub scalar: Scalar,
    pub role: Role,
    pub cells: Vec<Cell>,
    /// The index of the first cell.
    pub first: i64,
    /// For a realization.
    pub sides: Vec<Side>,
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

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub lane: Lane,
    /// In a realization, the number of the point that was last written here.
    pub point: i64,
    /// False in the gaps of a strided view.
    exists: bool,
    /// For each [`AccessKind`], the time of the access that a later one is most apt to race with.
    touched: [u32; 3],
}

impl<'a> Storage<'a> {
    pub fn unwritten(name: &'a str, scalar: Scalar, elements: usize) -> Self {
        let lane = Flaw::Unwritten(None).into();
        let cell = Cell {
            lane,
            point: 0,
            exists: true,
            touched: [0; 3],
        };
        let cells = vec![cell; elements];
        Storage {
            name,
            scalar,
            role: Role::Scratch,
            cells,
            first: 0,
            sides: Vec::new(),
        }
    }

    pub fn of(name: &'a str, array: &Array, role: Role) -> Self {
        let span = array.span();
        let mut storage = Storage::unwritten(name, array.scalar, (span.end - span.start) as usize);
        (storage.role, storage.first) = (role, span.start);
        storage
            .cells
            .iter_mut()
            .for_each(|cell| cell.exists = false);
        for (offset, &value) in array.offsets().into_iter().zip(&array.values) {
            let cell = &mut storage.cells[(offset - span.start) as usize];
            cell.exists = true;
            cell.lane.value = value;
            if array.initialized || role == Role::ReadOnly {
                cell.lane.flaw = None;
            }
        }
        storage
    }

    /// The cell at a buffer's index or at a realization's point, and that point's number.
    pub fn find(&self, place: &[i64], is_point: bool) -> Result<(usize, i64), Stop> {
        if !is_point {
            let cell = place[0].wrapping_sub(self.first) as usize;
            if cell < self.cells.len() && self.cells[cell].exists {
                return Ok((cell, 0));
            }
            let held = self.first..self.first + self.cells.len() as i64;
            let how = if held.contains(&place[0]) {
                "in a gap of"
            } else {
                "outside"
            };
            let message = format!("{}{place:?} is {how} {held:?}", self.name);
            return Err(Stop::fault(FaultKind::OutOfBounds, message));
        }
        let (mut cell, mut number) = (0, 0i64);
        for (side, &coordinate) in self.sides.iter().zip(place) {
            if coordinate < side.min || coordinate >= side.min + side.extent {
                let sides = self
                    .sides
                    .iter()
                    .map(|side| side.min..side.min + side.extent);
                let held: Vec<_> = sides.collect();
                let message = format!("{}{place:?} is outside {held:?}", self.name);
                return Err(Stop::fault(FaultKind::OutOfBounds, message));
            }
            let step = coordinate - side.min;
            cell = cell * side.room + step % side.room;
            number = number.wrapping_mul(side.extent).wrapping_add(step);
        }
        Ok((cell as usize, number))
    }
}

/// Tells which earlier accesses could have run beside the present one.
///
/// Tasks run one after another, so those are the accesses that were made after an enclosing
/// parallel loop began and before its present iteration did.
#[derive(Default)]
pub(super) struct Clock {
    now: u32,
    /// For each enclosing parallel loop, the times of its finished iterations.
    loops: Vec<std::ops::Range<u32>>,
}

impl Clock {
    pub fn enter_loop(&mut self) {
        self.now += 1;
        self.loops.push(self.now..self.now);
    }

    pub fn begin_task(&mut self) {
        self.now += 1;
        if let Some(finished) = self.loops.last_mut() {
            finished.end = self.now;
        }
    }

    pub fn leave_loop(&mut self) {
        self.loops.pop();
    }

    /// Notes an access, and returns the kind of an earlier one that races with it.
    pub fn touch(&self, cell: &mut Cell, kind: AccessKind) -> Option<AccessKind> {
        let rival = self.rival(cell, kind);
        // A concurrent access races with everything that this one will, so it is the one to keep.
        if !self.is_concurrent(cell.touched[kind as usize]) {
            cell.touched[kind as usize] = self.now;
        }
        rival
    }

    /// The kind of an earlier access that one of this kind would race with.
    pub fn rival(&self, cell: &Cell, kind: AccessKind) -> Option<AccessKind> {
        if self.loops.is_empty() {
            return None;
        }
        let races = |&earlier: &AccessKind| {
            let conflicts = earlier != kind || kind == AccessKind::Store;
            conflicts && self.is_concurrent(cell.touched[earlier as usize])
        };
        [AccessKind::Load, AccessKind::Store, AccessKind::Atomic]
            .into_iter()
            .find(races)
    }

    fn is_concurrent(&self, time: u32) -> bool {
        self.loops.iter().any(|times| times.contains(&time))
    }
}
