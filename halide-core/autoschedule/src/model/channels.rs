//! The channels of an output that a schedule expects, so that the choices between them are made at compile time.

use super::Model;
use super::guesses::Guesses;
use super::sizes::MOST_CHANNELS;
use halide_ir::{Source, StageId};

/// A dimension of the output that gets a `bound`.
#[derive(Clone, Copy)]
pub struct Channels {
    pub stage: StageId,
    pub dim: usize,
    pub count: i64,
}

pub fn expected(model: &Model, guesses: &Guesses) -> Option<Channels> {
    let plan = &model.plan;
    let [output] = &plan.pipeline.outputs[..] else {
        return None;
    };
    let (stage, source) = (output.stage, Source::Stage(output.stage));
    let is_few = |extent: &i64| (2..=MOST_CHANNELS).contains(extent);
    let has_switch = model.works.iter().any(|work| {
        let mut domains = work.domains.iter();
        domains.any(|it| work.switches & (1 << it.id) != 0 && is_few(&it.extent))
    });
    let given = plan.expectations.get(&source).cloned().unwrap_or_default();
    let extents = &guesses.extents[&source];
    let dim = extents.iter().position(is_few)?;
    let is_known = given.estimate.is_some() || guesses.channels.contains(&(source, dim));
    let is_ours = !model.sizes.interleaved.contains_key(&source)
        && model.by_planes.is_none()
        && given.bounds.is_empty()
        && model.rights.has_free_loops(plan, stage)
        && plan.of(stage).nests.len() == 1;
    (has_switch && is_known && is_ours).then_some(Channels {
        stage,
        dim,
        count: extents[dim],
    })
}
