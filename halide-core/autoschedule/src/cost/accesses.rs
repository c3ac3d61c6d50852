//! The price of loading or storing one vector, by how its lanes lie in memory.

use crate::model::coords::{AxisSet, Coord, FOLD, INNER_LOOPS};
use crate::model::sizes::FEW;
use crate::model::{Machine, Node};
use crate::state::Tiling;
use halide_ir::Source;

/// A dense dimension up to this long is taken to have a constant extent, so the next has a stride.
const SHORT_ROW: i64 = 2 * FEW;
/// A GPU's nearest cache holds a table of this many bytes.
const GPU_TABLE_BYTES: f64 = 65536.0;

/// How the lanes of a vector lie in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    Same,
    Dense,
    /// Repeated or reversed.
    Permuted,
    /// So many scalars apart.
    Strided(f64),
    /// In other rows, where the copies along this axis have their neighbours.
    Crossed(usize),
    /// In so many dense parts.
    Pieces(f64),
    Scattered,
}

/// A node as it lies in memory, and the tiling that goes through it.
pub struct Passage<'a> {
    pub machine: &'a Machine,
    pub node: &'a Node,
    pub dense: usize,
    pub tiling: &'a Tiling,
}

impl Passage<'_> {
    pub fn lanes(&self, coords: &[Coord]) -> Lanes {
        let Some(across) = self.tiling.across else {
            return Lanes::Same;
        };
        let own = self.along(coords, across);
        if self.tiling.packed == 1 {
            return own;
        }
        let channels = f64::from(self.tiling.lanes);
        match (own, self.along(coords, 1)) {
            (Lanes::Same, Lanes::Same) => Lanes::Same,
            (Lanes::Dense, Lanes::Strided(stride)) if stride == channels => Lanes::Dense,
            (Lanes::Same, Lanes::Dense | Lanes::Permuted) | (Lanes::Dense, Lanes::Same) => {
                Lanes::Permuted
            }
            (Lanes::Same | Lanes::Dense, _) => Lanes::Pieces(self.tiling.packed.into()),
            _ => Lanes::Scattered,
        }
    }

    fn along(&self, coords: &[Coord], axis: usize) -> Lanes {
        let mut moving = None;
        for (dim, coord) in coords.iter().enumerate() {
            if coord.moves_with(axis) {
                if moving.is_some() || coord.wild & (1 << axis) != 0 {
                    return Lanes::Scattered;
                }
                moving = Some(dim);
            }
        }
        let Some(dim) = moving else {
            return Lanes::Same;
        };
        let (slope, dense) = (coords[dim].slopes[axis], &coords[self.dense]);
        let stride = match dim {
            _ if dim == self.dense => self.node.stride,
            1 if self.dense == 0 && !self.node.is_argument && self.node.extent(0) <= SHORT_ROW => {
                self.node.extent(0) as f64
            }
            _ if dense.moves & FOLD == 0 && self.node.stride == 1.0 => {
                let mut others = crate::model::coords::members(dense.moves);
                return others
                    .find(|&it| dense.follows(it))
                    .map_or(Lanes::Scattered, Lanes::Crossed);
            }
            _ => return Lanes::Scattered,
        };
        match slope * stride {
            1.0 => Lanes::Dense,
            apart if apart.abs() <= 1.0 => Lanes::Permuted,
            apart => Lanes::Strided(apart.abs()),
        }
    }

    /// The registers that a vector of the node's points takes.
    pub fn registers(&self) -> f64 {
        let lanes = f64::from(self.tiling.lanes * self.tiling.packed);
        (lanes * self.node.bytes / self.machine.vector_bytes()).max(self.node.components)
    }

    fn is_transposed(&self, axis: usize) -> bool {
        self.tiling.packed == 1 && i32::from(self.tiling.unrolled[axis]) >= self.tiling.lanes
    }

    fn each_lane(&self, price: f64) -> f64 {
        f64::from(self.tiling.lanes * self.tiling.packed) * self.node.components * price
    }

    /// The price of one load in a pattern of `size`, and the instructions that it takes.
    pub fn load(&self, coords: &[Coord], size: f64) -> (f64, f64) {
        let (prices, node, registers) = (&self.machine.prices, self.node, self.registers());
        let is_narrow = node.scalar_bytes < 4;
        let gather = self.each_lane(if is_narrow {
            prices.narrow_gather
        } else {
            prices.gather
        });
        let price = match self.lanes(coords) {
            Lanes::Same => return (node.components * prices.scalar_load, node.components),
            Lanes::Dense => {
                let dense = &coords[self.dense];
                let is_shifted =
                    dense.high > dense.low && size > 1.0 || dense.moves & INNER_LOOPS != 0;
                let shifted = if is_shifted { prices.shifted_load } else { 0.0 };
                let clamp = match coords.iter().any(|it| it.is_clamped) {
                    true if self.keeps_clamp(dense) => prices.clamp,
                    true if coords.iter().any(|it| it.moves & INNER_LOOPS != 0) => {
                        prices.inner_clamp
                    }
                    _ => 0.0,
                };
                return (registers * (prices.dense_load + shifted + clamp), registers);
            }
            Lanes::Permuted => registers * prices.permuted_load,
            Lanes::Strided(stride) => {
                let share = if is_narrow {
                    prices.narrow_stride_share
                } else {
                    1.0
                };
                (registers
                    * share
                    * (prices.strided_load + prices.stride * (stride - 2.0).max(0.0)))
                .min(gather)
            }
            Lanes::Crossed(axis) if self.is_transposed(axis) => registers * prices.transposed,
            Lanes::Pieces(pieces) => pieces * node.components * prices.piece,
            Lanes::Crossed(_) | Lanes::Scattered => match self.table_registers() {
                Some(table) => (registers * table * prices.table_lookup).min(gather),
                None if node.scalar_bytes >= 4
                    && self.machine.description.instructions.gathers.is_some() =>
                {
                    return (gather, 3.0 * registers);
                }
                None => return (gather, self.each_lane(2.0)),
            },
        };
        (price, 3.0 * registers)
    }

    /// A clamp leaves the loop, unless it moves with a loop inside the vectors.
    fn keeps_clamp(&self, coord: &Coord) -> bool {
        let across: AxisSet = self.tiling.across.map_or(0, |it| 1 << it);
        coord.is_clamped && coord.moves & INNER_LOOPS & !across != 0
    }

    /// The registers that hold the whole node, if it is small enough and of constant size.
    fn table_registers(&self) -> Option<f64> {
        let (tables, bytes) = (
            self.machine.description.instructions.tables,
            self.node.total_bytes(),
        );
        let is_constant = self.node.is_copy || !matches!(self.node.source, Some(Source::Input(_)));
        (is_constant && bytes <= tables.most_bytes(self.node.scalar_bytes).into())
            .then(|| (bytes / self.node.components / self.machine.vector_bytes()).max(1.0))
    }

    pub fn store(&self, site: &[Coord]) -> f64 {
        let (prices, registers) = (&self.machine.prices, self.registers());
        let fills_pixels = match self.node.interleaved {
            Some((dim, channels)) => i64::from(self.tiling.unrolled[dim]) >= channels,
            None => self.node.stride > 1.0,
        };
        match self.lanes(site) {
            Lanes::Same if self.tiling.across.is_none() && site.iter().any(|it| it.wild != 0) => {
                self.node.components * prices.scatter
            }
            Lanes::Same => self.node.components * prices.scalar_store,
            Lanes::Dense | Lanes::Permuted => registers * prices.dense_store,
            Lanes::Strided(_) if fills_pixels => registers * prices.interleaved_store,
            Lanes::Crossed(axis) if self.is_transposed(axis) => {
                registers * (prices.transposed_store + prices.dense_store)
            }
            Lanes::Pieces(pieces) => pieces * self.node.components * prices.dense_store,
            _ => self.each_lane(prices.scatter),
        }
    }

    /// The price of one thread's load from a GPU's global memory, of which its block reads so many bytes.
    pub fn thread_load(&self, coords: &[Coord], bytes: f64) -> f64 {
        let prices = &self.machine.prices;
        let clamps = coords.iter().filter(|it| it.is_clamped).count() as f64;
        let price = match self.lanes(coords) {
            Lanes::Same => prices.scalar_load,
            Lanes::Dense | Lanes::Permuted => prices.dense_load,
            Lanes::Strided(stride) => {
                (prices.dense_load + prices.stride * (stride - 1.0)).min(prices.gather)
            }
            // The cache keeps each line for the threads that want its other points.
            Lanes::Crossed(_) => prices.transposed,
            _ if bytes <= GPU_TABLE_BYTES => prices.table_lookup,
            _ => prices.gather,
        };
        self.node.components * (price + clamps * prices.clamp)
    }

    pub fn thread_store(&self, site: &[Coord]) -> f64 {
        let prices = &self.machine.prices;
        let price = match self.lanes(site) {
            Lanes::Same | Lanes::Dense | Lanes::Permuted => prices.dense_store,
            Lanes::Strided(stride) => {
                (prices.dense_store + prices.stride * (stride - 1.0)).min(prices.scatter)
            }
            _ => prices.scatter,
        };
        self.node.components * price
    }
}
