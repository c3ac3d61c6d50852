//! A second-order recursive filter of sound.

use halide_rt::prelude::*;

/// Filters each row of `source`, which is one channel, in transposed direct form II. `b` weighs the last
/// three inputs, and `a` the last two outputs. The result is silent before and after the source.
#[pipeline]
pub fn biquad(source: In<f32, 2>, b: [f32; 3], a: [f32; 2]) -> Out<f32, 2> {
    let mut out = |t, channel| 0.0f32;
    for (_, channel) in out.domain() {
        let (mut near, mut far) = (0.0f32, 0.0f32);
        for t in source.range(0) {
            let sample = source(t, channel);
            let filtered = b[0] * sample + near;
            near = b[1] * sample - a[0] * filtered + far;
            far = b[2] * sample - a[1] * filtered;
            out[(t, channel)] = filtered;
        }
    }
    out
}
