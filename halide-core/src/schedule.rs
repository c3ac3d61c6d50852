//! From a schedule to a checked [`Plan`], with the directives of `auto()` written out.

pub use halide_autoschedule::{self as auto, plans};
pub use halide_schedule::*;

use halide_ir::{Action, Automatic, Directive, LoopKind, Pipeline, Schedule, StageId, Target};

/// Whether a schedule launches kernels and vectorises nothing on the host, so that code for a higher
/// CPU level than this target's would gain nothing.
pub fn leaves_vectors_to_gpu(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> bool {
    let has_blocks =
        |it: &Directive| matches!(it.action, Action::GpuBlocks(_) | Action::GpuTile { .. });
    let may_launch =
        schedule.automatic == Some(Automatic::Gpu) || schedule.directives.iter().any(has_blocks);
    let is_scalar = |plan: Plan| {
        (0..plan.stages.len()).map(StageId).all(|stage| {
            let mut nests = plan.of(stage).nests.iter();
            is_in_kernel(&plan, stage)
                || nests.all(|it| it.is_on_gpu() || !it.has_kind(LoopKind::Vectorized))
        })
    };
    may_launch && plans(pipeline, schedule, target).is_ok_and(|it| is_scalar(it.otherwise))
}

/// Whether a stage is computed inside the loops of one that has GPU loops, at any depth.
fn is_in_kernel(plan: &Plan, stage: StageId) -> bool {
    let owner = |stage: &StageId| match plan.of(*stage).compute_level()? {
        Level::Loop { stage, .. } => Some(*stage),
        Level::Root => None,
    };
    let mut owners = std::iter::successors(owner(&stage), owner).take(plan.stages.len());
    owners.any(|owner| plan.of(owner).nests.iter().any(Nest::is_on_gpu))
}
