//! The loops that a [`Tiling`] gives a definition, over a region of known size.

use crate::model::Machine;
use crate::model::coords::{AXES, FIRST_RANGE};
use crate::model::work::Work;
use crate::state::{Level, Tiling};

/// The most copies of a body that a stage in a reader's tile is unrolled into.
pub const MOST_FILLED: f64 = 32.0;

/// The last tile of a pure definition moves inwards if it is no wider, and is otherwise cut short.
const NARROW_TILE: f64 = 64.0;

/// One for each axis.
pub type Extents = [f64; AXES];

#[derive(Clone, Copy)]
pub struct Loop {
    pub axis: usize,
    /// The points of the axis in one iteration, and the iterations in one run of the loop.
    pub span: f64,
    pub trips: f64,
}

pub struct Loops {
    /// As it applies to this region.
    pub tiling: Tiling,
    /// From the outermost. None has a single iteration.
    pub all: Vec<Loop>,
    /// How many of them are around each [`Level`], if the tiling has it.
    pub depths: [Option<usize>; Level::ALL.len()],
    pub tasks: f64,
    /// The share of the tiles that are partial ones, which run slower code.
    pub partial: f64,
    /// The points of the region, and those that the loops so far leave to those inside.
    extents: Extents,
    left: Extents,
    is_gpu: bool,
}

/// Where a definition is computed, which decides how its tiling applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Root,
    Inner,
    /// In a reader's tile, over a region of constant size. That is its own tile, if it is small.
    Registers,
    /// Over a block's region, of which each thread has a tile of these extents in its registers.
    Spanning([u8; FIRST_RANGE]),
}

impl Loops {
    pub fn of(
        machine: &Machine,
        work: &Work,
        tiling: &Tiling,
        extents: &Extents,
        setting: Setting,
    ) -> Loops {
        let tiling = fitted(machine, work, tiling, extents, setting);
        let mut loops = Loops {
            tiling,
            all: Vec::with_capacity(8),
            depths: [None; Level::ALL.len()],
            tasks: 1.0,
            partial: 0.0,
            extents: *extents,
            left: *extents,
            is_gpu: machine.is_gpu,
        };
        let (along, down) = tiling.directions(work);
        if tiling.has_tasks() {
            work.axes()
                .for_each(|axis| loops.cut(machine, work, axis.id));
            loops.mark(Level::Task);
        }
        for (axis, tiles, level) in [
            (down, tiling.step, Level::Step),
            (along, tiling.run, Level::Run),
        ] {
            if let (Some(axis), 1..) = (axis, tiles) {
                loops.group(axis, (tiling.span(axis) * i64::from(tiles)) as f64);
                loops.mark(level);
            }
        }
        let order = tile_order(work, &tiling);
        let outside = order
            .iter()
            .take_while(|it| work.axis(**it).is_some_and(|it| !it.is_fixed))
            .count();
        order[..outside]
            .iter()
            .for_each(|&axis| loops.tiles(work, axis));
        let inside = work.ranges.len() - tiling.swept;
        if tiling.swept > 0 {
            work.ranges[inside..]
                .iter()
                .rev()
                .for_each(|it| loops.tiles(work, it.id));
            loops.mark(Level::Sweep);
        }
        if machine.is_gpu {
            loops.chunks();
        }
        order[outside..]
            .iter()
            .for_each(|&axis| loops.tiles(work, axis));
        if order.len() > outside || tiling.swept == 0 && outside > 0 {
            loops.mark(Level::Tile);
        }
        for range in work.ranges[..inside].iter().rev() {
            if range.id == FIRST_RANGE && !machine.is_gpu {
                loops.chunks();
            }
            loops.tiles(work, range.id);
        }
        loops
    }

    fn chunks(&mut self) {
        if self.tiling.chunk > 0 {
            self.group(FIRST_RANGE, self.tiling.chunk.into());
            self.mark(Level::Chunk);
        }
    }

    fn mark(&mut self, level: Level) {
        self.depths[level as usize] = Some(self.all.len());
    }

    fn add(&mut self, axis: usize, span: f64, trips: f64) {
        if trips > 1.0 {
            self.all.push(Loop { axis, span, trips });
            self.left[axis] = span;
        }
    }

    fn cut(&mut self, machine: &Machine, work: &Work, axis: usize) {
        if self.tiling.cut[axis] == 0 {
            return;
        }
        let (extent, points) = (
            self.left[axis],
            task_points(machine, work, &self.tiling, axis) as f64,
        );
        let pieces = match self.tiling.cut[axis] {
            pieces @ ..0 => (f64::from(-pieces) * machine.threads).min(extent),
            _ => (extent / points).ceil(),
        };
        self.tasks *= pieces;
        if self.tiling.cut[axis] < 0 {
            return self.add(axis, extent / pieces, pieces);
        }
        // The last task is as short as it needs to be, but a GPU's last block has all its threads.
        self.add(
            axis,
            points,
            if machine.is_gpu {
                pieces
            } else {
                extent / points
            },
        );
    }

    /// A loop over groups of tiles. The last group is as short as it needs to be.
    fn group(&mut self, axis: usize, span: f64) {
        self.add(axis, span, self.left[axis] / span);
    }

    fn tiles(&mut self, work: &Work, axis: usize) {
        let (left, span) = (self.left[axis], self.tiling.span(axis) as f64);
        // Groups of whole tiles leave what is over to the last of them.
        let extent = if left % span == 0.0 && !self.is_gpu {
            self.extents[axis]
        } else {
            left
        };
        let tiles = ((extent - 0.01) / span).ceil().max(1.0);
        let has_room = span <= NARROW_TILE && (extent == left || extent % left >= span);
        if (work.definition > 0 || !has_room) && tiles * span - extent >= 1.0 {
            self.partial += 1.0 / tiles;
        }
        self.add(
            axis,
            span,
            if left > span {
                tiles * left / extent
            } else {
                1.0
            },
        );
    }
}

/// The points of an axis that one task has, if that is a constant: a whole number of tiles, steps or runs.
pub fn task_points(machine: &Machine, work: &Work, tiling: &Tiling, axis: usize) -> i64 {
    let (cut, span) = (i64::from(tiling.cut[axis]), tiling.span(axis));
    let tiles = match tiling.directions(work) {
        _ if machine.is_gpu => return cut * span,
        (Some(along), _) if along == axis => tiling.run,
        (_, Some(down)) if down == axis => tiling.step,
        _ => 1,
    };
    let multiple = span * i64::from(tiles.max(1));
    (cut + multiple - 1) / multiple * multiple
}

/// A definition's tiling with the same tasks as its leader's. `None` unless those cut one axis, into whole
/// tiles of both.
pub fn following(
    machine: &Machine,
    (work, mut tiling): (&Work, Tiling),
    (leader, theirs): (&Work, &Tiling),
) -> Option<Tiling> {
    let mut cut = (0..AXES).filter(|&it| theirs.cut[it] != 0);
    let axis = cut.next().filter(|_| cut.next().is_none())?;
    tiling.cut = theirs.cut;
    if theirs.cut[axis] < 0 {
        return Some(tiling);
    }
    let points = task_points(machine, leader, theirs, axis);
    tiling.cut[axis] = points as i32;
    (points > 1 && task_points(machine, work, &tiling, axis) == points).then_some(tiling)
}

/// The `domain()` loops over tiles, from the outermost. Those that a range depends on come first.
pub fn tile_order(work: &Work, tiling: &Tiling) -> Vec<usize> {
    let (along, down) = tiling.directions(work);
    let mut order = Vec::with_capacity(work.domains.len());
    for is_fixed in [false, true] {
        let others = work.domains.iter().rev().map(|it| it.id);
        let others = others.filter(|&it| Some(it) != along && Some(it) != tiling.across);
        for id in down
            .into_iter()
            .chain(others)
            .chain(along)
            .chain(tiling.across)
        {
            if id < FIRST_RANGE
                && !order.contains(&id)
                && work.axis(id).is_some_and(|it| it.is_fixed == is_fixed)
            {
                order.push(id);
            }
        }
    }
    order
}

/// The tiling with no tile larger than the region.
fn fitted(
    machine: &Machine,
    work: &Work,
    tiling: &Tiling,
    extents: &Extents,
    setting: Setting,
) -> Tiling {
    let mut tiling = *tiling;
    if setting != Setting::Root {
        (tiling.cut, tiling.streams, tiling.prefetches) = ([0; AXES], false, false);
    }
    if let Setting::Spanning(tile) = setting {
        tiling.unrolled[..FIRST_RANGE].copy_from_slice(&tile);
        tiling.swept = work.ranges.len().saturating_sub(1);
    } else if machine.is_gpu {
        tiling.chunk = 0;
    }
    if let Some(across) = tiling.across.filter(|_| !machine.is_gpu) {
        let most = (extents[across].ceil() as i32).max(2);
        tiling.lanes = tiling.lanes.min(1 << most.ilog2());
    }
    if tiling.packed > 1 {
        tiling.packed = tiling
            .packed
            .min(1 << (extents[1].ceil() as i32).max(1).ilog2());
    }
    let copies = |tiling: &Tiling, id: usize| {
        extents[id] * f64::from(tiling.unrolled[id]) / tiling.span(id) as f64
    };
    let fills = setting == Setting::Registers && tiling.swept == 0 && {
        let all = work.domains.iter().map(|it| match it.is_fixed {
            true => copies(&tiling, it.id).ceil(),
            false if extents[it.id] > 1.0 => f64::MAX,
            false => 1.0,
        });
        all.product::<f64>() <= MOST_FILLED
    };
    for axis in work.axes() {
        let room = copies(&tiling, axis.id);
        let own = &mut tiling.unrolled[axis.id];
        *own = match fills && axis.id < FIRST_RANGE {
            true => room.ceil() as u8,
            false => (*own).min(room as u8),
        }
        .max(1);
        if machine.is_gpu && axis.id < FIRST_RANGE && tiling.cut[axis.id] > 1 {
            let needed = (extents[axis.id] / tiling.span(axis.id) as f64).ceil() as u32;
            // A block keeps some threads, since a member may be placed in them.
            let fewest = if tiling.cut.iter().filter(|&&it| it > 1).count() > 1 {
                1
            } else {
                2
            };
            tiling.cut[axis.id] =
                tiling.cut[axis.id].min(needed.next_power_of_two().max(fewest) as i32);
        }
    }
    tiling
}
