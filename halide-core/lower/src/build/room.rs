//! How much room each dimension of a stage's storage gets, and in which kind of memory.
//!
//! A dimension's *room* is its extent, rounded up for tails that write past it and padded for the
//! cache. With 64-byte lines, a row of 100 `f32`s that is written in vectors has room for 112.

use super::gpu::dealt_multiple;
use super::versions::rounded_multiples;
use super::{Builder, Mode};
use crate::flatten::STACK_LIMIT;
use halide_analysis::regions::Region;
use halide_ir::{Expr, LoopKind, Memory, StageId, StoredDimension};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use halide_schedule::Nest;

/// A dimension bounded by more than this gets only the room that it needs at run time.
const MAX_CONSTANT_ROOM: i64 = 4096;
/// The same limit for all the dimensions together.
const MAX_CONSTANT_POINTS: i64 = 1 << 20;
/// Without a directive, storage of a constant size up to this is meant for registers.
const AUTOMATIC_REGISTER_BYTES: i64 = 2 << 10;
/// Up to this it is meant for the stack, and beyond it goes on the heap.
const AUTOMATIC_STACK_BYTES: i64 = 64 << 10;

impl Builder<'_> {
    /// The min, extent and room of each dimension. A room is a constant where a modest one bounds the
    /// extent, so that strides are constants too.
    pub(super) fn stored_dims(&mut self, stage: StageId, region: &Region) -> Vec<StoredDimension> {
        let used = self.facts.simplify(region.used);
        let (mut dims, mut points) = (Vec::new(), 1i64);
        for dim in 0..region.dims.len() {
            let (min, needed) = self.covering(stage, region, dim);
            let rounded = rounded_multiples(self.plan, stage, dim)
                .into_iter()
                .map(|n| needed.div_ceil(n) * n);
            let extent = self
                .facts
                .simplify(rounded.reduce(Expr::max).unwrap_or(needed));
            let limit = if extent.is_constant() {
                i64::MAX
            } else {
                MAX_CONSTANT_ROOM.min(MAX_CONSTANT_POINTS / points)
            };
            let bound = self.constant_bound(extent, limit);
            points = points.saturating_mul(bound.unwrap_or(1).max(1));
            let extent = self.facts.simplify(used.select(extent, 0));
            let room = self.padded(stage, dim, bound.map_or(extent, Expr::index));
            dims.push(StoredDimension {
                min: self.facts.simplify(min),
                extent,
                room,
                folded: false,
            });
        }
        dims
    }

    /// Whether the dimension is the innermost of several, and is written in vectors or by a kernel.
    pub(super) fn is_row(&self, stage: StageId, dim: usize) -> bool {
        let own = self.plan.of(stage);
        own.storage_order.len() > 1
            && own.storage_order[0] == dim
            && (own.nests[0].has_kind(LoopKind::Vectorized)
                || own.nests.iter().any(Nest::is_on_gpu))
    }

    pub(super) fn line_bytes(&self) -> i64 {
        self.target.description().caches.line_bytes.into()
    }

    /// Room for an extent: as `align_storage` asks, or else so that long rows start on cache lines.
    fn padded(&mut self, stage: StageId, dim: usize, extent: Expr) -> Expr {
        let bytes = i64::from(self.components(stage)[0].bytes());
        let line = self.line_bytes() / bytes;
        let period = i64::from(self.target.description().caches.set_period_bytes) / bytes;
        let room = match self.plan.of(stage).alignments.get(&dim) {
            Some(&multiple) => extent.div_ceil(multiple) * multiple,
            None if self.in_kernel() => {
                let multiple = dealt_multiple(self.plan, stage, dim);
                extent.div_ceil(multiple) * multiple
            }
            None if self.is_row(stage, dim)
                && self.plan.of(stage).nests.iter().any(Nest::is_on_gpu) =>
            {
                // Rows always start on a line, so that kernels know it. Channels stay packed.
                let is_short = extent.as_i64().is_some_and(|extent| extent <= 2 * line);
                if is_short {
                    extent
                } else {
                    extent.div_ceil(2 * line) * (2 * line)
                }
            }
            None if self.is_row(stage, dim) => {
                let aligned = extent.div_ceil(line) * line;
                // Rows that are a multiple of the period apart would all fall in the same cache sets.
                let spread = aligned
                    .rem_euclid(period)
                    .equals(0)
                    .select(aligned + line, aligned);
                extent.gt(2 * line).select(spread, extent)
            }
            None => extent,
        };
        self.facts.simplify(room)
    }

    /// The size of a stage's storage, if that is a constant.
    pub(super) fn bytes(&self, stage: StageId, rooms: &[Expr]) -> Option<i64> {
        let point: u32 = self
            .components(stage)
            .iter()
            .map(|scalar| scalar.bytes())
            .sum();
        rooms.iter().try_fold(i64::from(point), |bytes, room| {
            Some(bytes.saturating_mul(room.as_i64()?))
        })
    }

    pub(super) fn memory(&self, stage: StageId, rooms: &[Expr]) -> Result<Memory> {
        let bytes = self.bytes(stage, rooms);
        let name = self.plan.name(stage);
        Ok(match (self.plan.of(stage).memory, bytes) {
            (Some((Memory::Heap, _)), _) => Memory::Heap,
            (Some((Memory::GpuShared, _)), _) if self.in_kernel() => Memory::GpuShared,
            (Some((Memory::GpuShared, span)), _) => refuse!(
                span,
                "shared memory belongs to a block, and `{name}` is stored outside all blocks; compute it at a block loop of its consumer"
            ),
            (Some((memory, _)), Some(..=STACK_LIMIT)) => memory,
            (Some((_, span)), None) if self.mode == Mode::Fast => refuse!(
                span,
                "the stack and registers need a size that is known at compile time, and `{name}` has none; compute it in a tile of constant size"
            ),
            (Some((_, span)), Some(bytes)) if self.mode == Mode::Fast => refuse!(
                span,
                "`{name}` needs {bytes} bytes, and the stack holds {STACK_LIMIT}; compute it in a smaller tile, or use `Memory::Heap`"
            ),
            (None, Some(..=AUTOMATIC_REGISTER_BYTES)) => Memory::Register,
            (None, Some(..=AUTOMATIC_STACK_BYTES)) => Memory::Stack,
            _ => Memory::Heap,
        })
    }
}
