//! The further shapes of call that a pipeline with no schedule is compiled for.
//!
//! Nothing in `|c, x, y| src(c, x - 1, y) + src(c, x + 1, y)` says whether `c` counts three colours or a
//! network's hundred features, and the best loops for one are several times too slow for the other. So
//! each gets a schedule of its own, and a call picks by one extent.

use crate::model::guesses::{Doubt, Guesses};
use crate::model::sizes::FEW;
use halide_ir::{Automatic, Expr, Pipeline, Schedule};

/// A pipeline with more stages gets one further version at most, and with ten times as many none.
const SMALL_PIPELINE: usize = 12;
/// The channels of a picture with alpha, of one without, and of a sound.
const RGBA: i64 = 4;
const RGB: i64 = 3;
const STEREO: i64 = 2;

/// A shape of call, other than the likeliest.
pub struct Version {
    /// A test of the arguments.
    pub condition: Expr,
    /// The same, for people.
    pub label: String,
    pub guesses: Guesses,
}

/// A call takes the first whose condition holds, and otherwise the schedule for the likeliest shape.
pub fn versions(pipeline: &Pipeline, schedule: &Schedule) -> Vec<Version> {
    let is_bare = schedule.automatic == Some(Automatic::Cpu) && schedule.directives.is_empty();
    let stages = pipeline.stages.len();
    if !is_bare || stages > 10 * SMALL_PIPELINE {
        return Vec::new();
    }
    let likeliest = Guesses::unaided(pipeline);
    let Some(Doubt {
        output,
        dim,
        is_tested,
    }) = likeliest.doubt
    else {
        return Vec::new();
    };
    let output = &pipeline.outputs[output];
    let (extent, source) = (
        output.buffer.dims[dim].extent.expr(),
        halide_ir::Source::Stage(output.stage),
    );
    let version = |condition, relation: String, assumed| Version {
        condition,
        label: format!("dimension {dim} of `{}` {relation}", output.buffer.name),
        guesses: Guesses::supposing(pipeline, (source, dim), assumed),
    };
    let exactly = |count: i64| version(extent.equals(count), format!("is {count}"), Some(count));
    let mut versions = match (
        output.buffer.dims.len(),
        dim,
        likeliest.extents[&source][dim],
    ) {
        (.., count) if is_tested => vec![exactly(count)],
        // Only rows that are interleaved need their exact number.
        (2, 0, _) => vec![exactly(STEREO)],
        (2, ..) => vec![version(
            extent.le(FEW),
            format!("is at most {FEW}"),
            Some(STEREO),
        )],
        (_, _, RGB) => vec![
            version(extent.gt(FEW), format!("is over {FEW}"), None),
            exactly(RGBA),
        ],
        _ => vec![exactly(RGB), exactly(RGBA)],
    };
    versions.truncate(if stages > SMALL_PIPELINE { 1 } else { 2 });
    versions
}
