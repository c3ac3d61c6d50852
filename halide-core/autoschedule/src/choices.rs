//! Decisions that the tuner takes out of the model's hands.

use super::Design;
use halide_ir::{Set, Source, StageId};

/// The most stages that have alternatives of their own.
const MOST_TUNED: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    /// 1 stores a stage, and 0 inlines it.
    Store,
    /// 1 computes a stored stage at the root, and 0 in its consumer's loops.
    Root,
    /// The dimension that is vectorised.
    Across,
    /// The rows that are unrolled.
    Rows,
    /// The width of a vector, in halves of the model's.
    Width,
    /// The height of a strip, or if it is negative the strips for each thread.
    Strip,
    /// The width of a column, or 0 for whole rows.
    Column,
    /// 1 writes past the cache, and 0 through it.
    Stream,
    /// The tiles of an anchor that share one computation of its near members, or 0 for none.
    Near,
    /// 1 keeps a stage's channels innermost, and fills its vectors from the next dimension.
    Pack,
    /// 1 asks, during each step of an anchor, for what the next will read from memory.
    Prefetch,
    /// 1 unrolls a stage's few channels, and 0 leaves them a loop.
    Channels,
}

impl Knob {
    pub const ALL: [Knob; 12] = {
        use Knob::*;
        [
            Store, Root, Across, Rows, Width, Strip, Column, Stream, Near, Pack, Prefetch, Channels,
        ]
    };
}

/// A value for a knob of one stage, or of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub knob: Knob,
    pub stage: Option<StageId>,
    pub value: i64,
}

/// The last choice that applies. One that would be unsound is ignored where it is used.
pub fn chosen(choices: &[Choice], knob: Knob, stage: StageId) -> Option<i64> {
    let applies = |it: &&Choice| it.knob == knob && it.stage.is_none_or(|own| own == stage);
    choices.iter().rfind(applies).map(|it| it.value)
}

/// Changes that could make a design faster: first to all stages, and then to the costliest ones.
pub(super) fn alternatives(design: &Design) -> Vec<Choice> {
    use Knob::*;
    let (model, storage) = (design.model, &design.storage);
    let mut found = Vec::new();
    let mut offer = |knob, stage, values: &[i64]| {
        found.extend(values.iter().map(|&value| Choice { knob, stage, value }));
    };
    let for_all: [(Knob, &[i64]); 8] = [
        (Pack, &[1]),
        (Near, &[1, 8]),
        (Prefetch, &[1]),
        (Rows, &[1, 2, 4]),
        (Width, &[4, 1]),
        (Strip, &[-1, 32]),
        (Stream, &[0, 1]),
        (Column, &[0, 256]),
    ];
    for (knob, values) in for_all {
        offer(knob, None, values);
    }
    let price = |stage: &StageId| -> f64 {
        let tiles = model.defs(*stage).map(|def| design.tiles[&def].price);
        tiles.sum()
    };
    let mut stored = storage.stored.clone();
    stored.sort_by(|a, b| price(b).total_cmp(&price(a)));
    let is_anchor = |stage| design.groups.iter().any(|it| it.anchor.0 == stage);
    let optional: Set<_> = storage.optional.iter().collect();
    let stored = &stored[..stored.len().min(MOST_TUNED)];
    for &stage in stored {
        if optional.contains(&stage) {
            offer(Store, Some(stage), &[0]);
        }
        for producer in &model.sizes.graph.producers[stage.0] {
            let further = &model.sizes.graph.producers[producer.0];
            let inlined = [producer].into_iter().chain(further);
            for &other in
                inlined.filter(|it| optional.contains(it) && storage.evaluations.contains_key(it))
            {
                offer(Store, Some(other), &[1]);
            }
        }
        if !model.is_output(stage) {
            offer(Root, Some(stage), &[i64::from(!is_anchor(stage))]);
        }
    }
    for &stage in stored {
        if is_anchor(stage) {
            offer(Strip, Some(stage), &[-1, -2, 8, 32, 96]);
            offer(Column, Some(stage), &[0, 64, 128, 256, 512]);
            offer(Stream, Some(stage), &[0, 1]);
            offer(Prefetch, Some(stage), &[0, 1]);
            offer(Near, Some(stage), &[0, 1, 4, 8]);
        }
        if model.is_packed(stage) {
            offer(Rows, Some(stage), &[8]);
            offer(Pack, Some(stage), &[0]);
        }
        if storage.bodies[&(stage, 0)].channels.is_some() {
            offer(Channels, Some(stage), &[1, 0]);
        }
        offer(Rows, Some(stage), &[1, 2, 4]);
        offer(Width, Some(stage), &[4, 1]);
        let dims = model.dense_dims(Source::Stage(stage)).into_iter();
        let others = dims.filter(|&dim| dim != storage.dense[&Source::Stage(stage)]);
        offer(
            Across,
            Some(stage),
            &Vec::from_iter(others.map(|dim| dim as i64)),
        );
    }
    found
}
