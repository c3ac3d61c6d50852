//! The prices of whole points, from those of the target's instructions.

use super::coords::{AxisSet, Coord, FOLD, INNER_LOOPS, members};
use super::work::Operations;
use halide_ir::{Description, GPU, Target, WARP_LANES};

#[derive(Clone, Copy)]
pub struct Machine {
    pub is_gpu: bool,
    pub vector_bytes: f64,
    /// Of the GPU, if the schedule is for one.
    pub description: &'static Description,
}

/// The axis whose neighbouring points share a vector, or a warp.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub axis: Option<usize>,
    pub extent: f64,
}

/// How a source lies in memory.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The dimension whose neighbours are closest, channels aside.
    pub dense: usize,
    /// The scalars from one such neighbour to the next.
    pub stride: f64,
    /// If the stage is packed, the first dimension past its channels.
    pub past_channels: Option<usize>,
    /// The bytes of one point, and of all of them.
    pub bytes: f64,
    pub total: f64,
    /// The bytes of its widest component.
    pub scalar_bytes: u32,
}

const WARP: f64 = WARP_LANES as f64;
/// A load in which each thread of a warp touches a different line.
pub const UNCOALESCED: f64 = GPU.costs.gather;

impl Machine {
    pub fn new(target: &Target, is_gpu: bool) -> Machine {
        Machine {
            is_gpu,
            vector_bytes: f64::from(target.vector_bytes()),
            description: if is_gpu { &GPU } else { target.description() },
        }
    }

    pub fn registers(&self) -> i64 {
        self.description.registers.vectors.into()
    }

    /// Whether a source is small enough to be looked up in registers.
    pub fn holds_table(&self, layout: Layout) -> bool {
        let tables = self.description.instructions.tables;
        layout.total <= tables.most_bytes(layout.scalar_bytes).into()
    }

    /// The price of `count` operations that have `bytes` of results in all, for one point.
    fn per_point(&self, lanes: Lanes, axes: AxisSet, count: f64, bytes: f64) -> f64 {
        if self.is_gpu {
            let idle = lanes
                .axis
                .map_or(1.0, |_| (WARP / 4.0 / lanes.extent).max(1.0));
            return count.max(bytes / 4.0) * idle;
        }
        let costs = &self.description.costs;
        match lanes.axis {
            None => count * costs.scalar,
            Some(axis) if axes & (1 << axis) != 0 => {
                (bytes / self.vector_bytes).max(count * costs.short_vector / lanes.extent)
            }
            // It is the same in every lane, and outside inner loops it is hoisted too.
            Some(_) if axes & INNER_LOOPS != 0 => {
                count * costs.scalar / lanes.extent.min(self.vector_bytes / 4.0)
            }
            Some(_) => count * costs.scalar / lanes.extent,
        }
    }

    pub fn compute(&self, lanes: Lanes, operations: &Operations, axes: AxisSet) -> f64 {
        self.per_point(lanes, axes, operations.count, operations.bytes)
    }

    /// Keeping one point: the store, the loop around it, and the cache that it takes.
    pub fn store(&self, lanes: Lanes, bytes: f64) -> f64 {
        self.description.costs.store * self.per_point(lanes, !0, 1.0, bytes)
    }

    /// The price of a read for one point, and the axis to unroll if it is part of a transposition.
    pub fn load(&self, lanes: Lanes, coords: &[Coord], layout: Layout) -> (f64, Option<usize>) {
        let costs = &self.description.costs;
        let axes = coords.iter().fold(0, |all, coord| all | coord.moves);
        let unit = self.per_point(lanes, axes, 1.0, layout.bytes);
        let Some(axis) = lanes.axis.filter(|axis| axes & (1 << axis) != 0) else {
            return (costs.uniform_load * unit, None);
        };
        let mut moving = (0..coords.len()).filter(|&dim| coords[dim].moves & (1 << axis) != 0);
        let only = moving.next().filter(|_| moving.next().is_none());
        let regular = only.filter(|&dim| coords[dim].wild & (1 << axis) == 0);
        let dense = &coords[layout.dense];
        let stride = dense.slopes[axis].abs() * layout.stride;
        if self.is_gpu {
            let clamps = coords.iter().filter(|coord| coord.is_clamped).count() as f64;
            let price = match regular {
                Some(dim) if dim == layout.dense => (2.0 * stride).clamp(3.0, UNCOALESCED),
                _ if regular.is_none() && layout.total <= 65536.0 => costs.table_lookup,
                // The cache keeps each line for the threads that want its other points.
                Some(_) if dense.moves != 0 && dense.wild == 0 => {
                    return (UNCOALESCED / 2.0 * unit, members(dense.moves).next());
                }
                _ => UNCOALESCED,
            };
            return ((price + clamps) * unit, None);
        }
        let gather = match self.holds_table(layout) {
            true => costs.table_lookup * unit,
            false => costs.gather * (layout.bytes / 4.0).max(1.0),
        };
        let price = match regular {
            Some(dim) if dim == layout.dense => {
                // A clamp leaves the loop, unless it moves with a loop inside the vectors.
                let clamp = match (dense.is_clamped, dense.moves & INNER_LOOPS & !(1 << axis)) {
                    (false, _) => 0.0,
                    (true, 0) => 0.3,
                    (true, _) => 3.0,
                };
                let shuffles = match stride {
                    ..1.0 => 1.5 / stride.max(1e-3),
                    1.0 => 1.3,
                    _ if layout.stride > 1.0 => 2.5 * dense.slopes[axis].abs(),
                    _ => 1.5 * stride,
                };
                (shuffles + clamp) * unit
            }
            Some(dim) if layout.past_channels == Some(dim) => {
                2.5 * coords[dim].slopes[axis].abs().max(1.0) * unit
            }
            Some(_) if dense.moves & FOLD == 0 && dense.wild == 0 && layout.stride == 1.0 => {
                match members(dense.moves).find(|&other| dense.follows(other)) {
                    Some(other) => return ((0.15 + 6.0 * unit).min(gather), Some(other)),
                    None => gather,
                }
            }
            _ => gather,
        };
        (price.min(gather.max(1.3 * unit)), None)
    }

    /// The price of moving one byte of a buffer of this size between memory and a core.
    pub fn traffic(&self, total: f64) -> f64 {
        self.description.caches.price(total)
    }
}
