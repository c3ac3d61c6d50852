//! From a schedule to a checked [`Plan`], with the directives of `auto()` written out.

pub use halide_autoschedule as auto;
pub use halide_schedule::*;

use halide_ir::{Action, Automatic, Directive, LoopKind, Pipeline, Schedule, StageId, Target};
use halide_manifest::diagnostic::Result;

/// A plan for each shape of call that the automatic schedule tells apart, and just one for any other.
pub fn plans(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<Plans> {
    let (mut padded, mut versions) = (pipeline.clone(), Vec::new());
    for version in auto::versions(pipeline, schedule) {
        let plan = plan(padded.clone(), schedule, target, Some(&version))?;
        padded
            .stages
            .extend_from_slice(&plan.pipeline.stages[padded.stages.len()..]);
        versions.push((version.condition, plan));
    }
    let otherwise = plan(padded, schedule, target, None)?;
    Ok(Plans {
        versions,
        otherwise,
    })
}

/// Applies the directives in order, and refuses any that cannot take effect or could change a result.
fn plan(
    pipeline: Pipeline,
    schedule: &Schedule,
    target: &Target,
    version: Option<&auto::Version>,
) -> Result<Plan> {
    let mut plan = as_directed(pipeline, schedule)?;
    auto::complete(&mut plan, schedule, target, version)?;
    halide_schedule::compute_once(&mut plan);
    check(&mut plan)?;
    Ok(plan)
}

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
    may_launch && plan(pipeline.clone(), schedule, target, None).is_ok_and(is_scalar)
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
