//! `align_bounds`: a stage's region, storage and loops start and end on the edges of blocks.
//!
//! No schedule may need more of an input, so a region is widened only as far as the whole call needs
//! the stage. The loops always cover whole blocks, and skip the points beyond the region. With blocks
//! of 4, in a call that needs `1..=13`:
//!
//! | Needed in a tile | Computed | Loops and storage |
//! |---|---|---|
//! | `1..=5` | `1..=7` | `0..=7` |
//! | `6..=10` | `4..=11` | `4..=11` |
//! | `11..=13` | `8..=13` | `8..=15` |

use super::Builder;
use halide_analysis::regions::{AlignedDim, Flow, Region};
use halide_ir::{Expr, Source, StageId};

impl Builder<'_> {
    /// The aligned dimensions of all the stages, given the regions of the whole call.
    pub(super) fn aligned_dims(&self, whole: &Flow) -> Vec<AlignedDim> {
        let mut aligned = Vec::new();
        for &stage in &self.regions.graph.order {
            let needed = whole.needed.get(&Source::Stage(stage));
            let Some(needed) = needed.filter(|needed| needed.is_bounded()) else {
                continue;
            };
            for (&dim, &alignment) in &self.plan.of(stage).aligned_bounds {
                aligned.push(AlignedDim {
                    stage,
                    dim,
                    alignment,
                    within: needed.dims[dim],
                });
            }
        }
        aligned
    }

    /// The start and extent of the loops or the storage for one dimension of a stage's region.
    pub(super) fn covering(&mut self, stage: StageId, region: &Region, dim: usize) -> (Expr, Expr) {
        let Some(&alignment) = self.plan.of(stage).aligned_bounds.get(&dim) else {
            return (region.dims[dim].min, region.extent(dim));
        };
        let (blocks, modulus) = (alignment.widen(region.dims[dim]), alignment.modulus);
        let extent = blocks.max - blocks.min + 1;
        // The prover may not see that a short interval touches few blocks.
        let longest = self.constant_bound(region.extent(dim), i32::MAX.into());
        let most = longest.map(|longest| (longest + 2 * (modulus - 1)) / modulus * modulus);
        let is_known = most.is_some_and(|most| self.constant_bound(extent, most).is_some());
        let cap = most.filter(|_| !is_known);
        (blocks.min, cap.map_or(extent, |most| extent.min(most)))
    }
}
