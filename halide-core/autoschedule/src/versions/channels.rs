//! The versions for a few channels, or for many points.
//!
//! Nothing in `|c, x, y| src(c, x - 1, y) + src(c, x + 1, y)` says whether `c` counts three colours or a
//! network's hundred features, and the best loops for one are several times too slow for the other. So
//! each gets a schedule of its own, and a call picks by one extent.

use super::{Version, Worth};
use crate::model::guesses::{Doubt, Guesses};
use crate::model::sizes::FEW;
use halide_ir::{Expr, Pipeline, Source};

/// The channels of a picture with alpha, of one without, and of a sound.
const RGBA: i64 = 4;
const RGB: i64 = 3;
const STEREO: i64 = 2;

pub fn versions(pipeline: &Pipeline, likeliest: &Guesses) -> Vec<Version> {
    let Some(Doubt {
        output,
        dim,
        is_tested,
    }) = likeliest.doubt
    else {
        return Vec::new();
    };
    let output = &pipeline.outputs[output];
    let source = Source::Stage(output.stage);
    // The algorithm sees the whole, and the loops run over the part.
    let extents = [&output.buffer.dims, &output.buffer.part].map(|it| it[dim].extent.expr());
    let version = |holds: &dyn Fn(Expr) -> Expr, relation: String, assumed| Version {
        condition: Expr::all(extents.map(holds)),
        label: format!("dimension {dim} of `{}` {relation}", output.buffer.name),
        guesses: Guesses::supposing(pipeline, (source, dim), assumed),
        worth: Worth::Always,
    };
    let exactly = |count: i64| version(&|it| it.equals(count), format!("is {count}"), Some(count));
    match (
        output.buffer.dims.len(),
        dim,
        likeliest.extents[&source][dim],
    ) {
        (.., count) if is_tested => vec![exactly(count)],
        // Only rows that are interleaved need their exact number.
        (2, 0, _) => vec![exactly(STEREO)],
        (2, ..) => vec![version(
            &|it| it.le(FEW),
            format!("is at most {FEW}"),
            Some(STEREO),
        )],
        (_, _, RGB) => vec![
            version(&|it| it.gt(FEW), format!("is over {FEW}"), None),
            exactly(RGBA),
        ],
        _ => vec![exactly(RGB), exactly(RGBA)],
    }
}
