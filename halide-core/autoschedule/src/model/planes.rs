//! A model in which the output is made one plane at a time.
//!
//! A scan of a whole image is stored at the root, for all its channels. If the loop over those is outside everything,
//! each stage needs room for just one, which may then fit in the cache:
//!
//! ```text
//! for c:
//!     down = the scan of each column of plane c, in parallel
//!     out = the scan of each row of that, in parallel
//! ```
//!
//! So this model has an output of one plane, and does all its work once for each. Its root is that loop.

use super::guesses::Guesses;
use super::sizes::FEW;
use super::{Model, Node, Role};
use halide_ir::{Source, StageId};

/// The dimension that counts planes.
pub const DIM: usize = 2;
/// A stage of fewer bytes is not worth a further model.
const LARGE_STAGE: f64 = 8e6;

/// The guesses for such a model, if there is a large stage that scans or scatters, and all are ours to place.
pub fn guesses(model: &Model, likeliest: &Guesses) -> Option<Guesses> {
    let pipeline = &model.plan.pipeline;
    let [output] = &pipeline.outputs[..] else {
        return None;
    };
    let last = &model.nodes[output.stage.0];
    let has_planes = last.whole.len() == DIM + 1
        && (2..=FEW).contains(&last.extent(DIM))
        && last.interleaved.is_none()
        && model
            .plan
            .expectations
            .get(&Source::Stage(output.stage))
            .is_none_or(|it| it.bounds.is_empty());
    let is_plain = last.role == Role::Root
        && last.defs.len() == 1
        && pipeline.iterations.is_empty()
        && !model.machine.is_gpu;
    let others = model.order.iter().filter(|&&it| it != output.stage.0);
    let mut others = others.map(|&it| &model.nodes[it]);
    let are_ours = (others.clone()).all(|it| it.role == Role::Inlined || it.may_join);
    let is_scan = |node: &Node| {
        model.works[node.defs.clone()]
            .iter()
            .any(|it| it.definition > 0 && !it.is_pointwise)
    };
    let is_large = others.any(|it| is_scan(it) && it.total_bytes() >= LARGE_STAGE);
    (has_planes && is_plain && are_ours && is_large).then(|| Guesses {
        planes: Some((output.stage, last.extent(DIM))),
        ..likeliest.clone()
    })
}

/// Counts the work of every plane.
pub fn repeat(model: &mut Model, (_, count): (StageId, i64)) {
    model.argument_bytes *= count as f64;
    for &id in &model.order {
        model.nodes[id].repeats *= count as f64;
    }
    // Partial results are stored at the real root.
    model.works.iter_mut().for_each(|it| it.may_factor = false);
}
