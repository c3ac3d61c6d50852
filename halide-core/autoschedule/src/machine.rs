//! The prices. The unit is one operation on a full vector, or on a GPU one thread's operation.

use super::coords::{AxisSet, Coord, FOLD, INNER_LOOPS, members};
use super::work::Operations;
use halide_ir::Target;

#[derive(Clone, Copy)]
pub struct Machine {
    pub is_gpu: bool,
    pub vector_bytes: f64,
    pub registers: i64,
    /// The most bytes of a table that it looks up in registers, if the entries are narrow.
    pub table_bytes: f64,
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
}

const SCALAR: f64 = 0.5;
/// What an operation costs however few its lanes.
const SHORT_VECTOR: f64 = 0.6;
const GATHER: f64 = 2.0;
const WARP: f64 = 32.0;
/// A load in which each thread of a warp touches a different line.
pub const UNCOALESCED: f64 = 16.0;

impl Machine {
    pub fn new(target: &Target, is_gpu: bool) -> Machine {
        let has_many = target.has("avx512f") || target.arch() == "aarch64";
        Machine {
            is_gpu,
            vector_bytes: f64::from(target.vector_bytes()),
            registers: match () {
                () if is_gpu => 96,
                () if has_many => 32,
                () => 16,
            },
            table_bytes: match () {
                () if is_gpu => 0.0,
                () if target.has("avx512bw") => 1024.0,
                () if target.has("avx2") => 256.0,
                () => 0.0,
            },
        }
    }

    /// The price of `count` operations that have `bytes` of results in all, for one point.
    fn per_point(&self, lanes: Lanes, axes: AxisSet, count: f64, bytes: f64) -> f64 {
        if self.is_gpu {
            let idle = lanes
                .axis
                .map_or(1.0, |_| (WARP / 4.0 / lanes.extent).max(1.0));
            return count.max(bytes / 4.0) * idle;
        }
        match lanes.axis {
            None => count * SCALAR,
            Some(axis) if axes & (1 << axis) != 0 => {
                (bytes / self.vector_bytes).max(count * SHORT_VECTOR / lanes.extent)
            }
            // It is the same in every lane, and outside inner loops it is hoisted too.
            Some(_) if axes & INNER_LOOPS != 0 => {
                count * SCALAR / lanes.extent.min(self.vector_bytes / 4.0)
            }
            Some(_) => count * SCALAR / lanes.extent,
        }
    }

    pub fn compute(&self, lanes: Lanes, operations: &Operations, axes: AxisSet) -> f64 {
        self.per_point(lanes, axes, operations.count, operations.bytes)
    }

    /// Keeping one point: the store, the loop around it, and the cache that it takes.
    pub fn store(&self, lanes: Lanes, bytes: f64) -> f64 {
        let price = if self.is_gpu { 8.0 } else { 6.0 };
        price * self.per_point(lanes, !0, 1.0, bytes)
    }

    /// The price of a read for one point, and the axis to unroll if it is part of a transposition.
    pub fn load(&self, lanes: Lanes, coords: &[Coord], layout: Layout) -> (f64, Option<usize>) {
        let axes = coords.iter().fold(0, |all, coord| all | coord.moves);
        let unit = self.per_point(lanes, axes, 1.0, layout.bytes);
        let Some(axis) = lanes.axis.filter(|axis| axes & (1 << axis) != 0) else {
            return (if self.is_gpu { 2.0 } else { 1.4 } * unit, None);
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
                _ if regular.is_none() && layout.total <= 65536.0 => 6.0,
                // The cache keeps each line for the threads that want its other points.
                Some(_) if dense.moves != 0 && dense.wild == 0 => {
                    return (UNCOALESCED / 2.0 * unit, members(dense.moves).next());
                }
                _ => UNCOALESCED,
            };
            return ((price + clamps) * unit, None);
        }
        let gather = match layout.total <= self.table_bytes {
            true => 12.0 * unit,
            false => GATHER * (layout.bytes / 4.0).max(1.0),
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
        const MIB: f64 = (1 << 20) as f64;
        match (self.is_gpu, total / MIB) {
            (true, ..20.0) => 3.0,
            (true, _) => 8.0,
            (false, ..0.5) => 0.04,
            (false, ..16.0) => 0.12,
            (false, _) => 0.3,
        }
    }
}
