//! Mixes interleaved 16-bit tracks to stereo in fixed point, with a fade-in and dither.

use halide_rt::prelude::*;

/// Sound is indexed `(channel, time)`, and `gains`, where 32,768 is 1, `(track, channel)`.
#[pipeline]
pub fn mix_down(
    tracks: In<i16, 2>,
    gains: In<i16, 2>,
    #[range(1..=1_000_000)]
    #[default(48_000)]
    fade: i32,
    #[default(1)] seed: u32,
) -> Out<i16, 2> {
    let mut bus = |channel, t| 0i32;
    for (channel, t) in bus.domain() {
        for track in tracks.range(0) {
            bus[(channel, t)] += widening_mul(tracks(track, t), gains(track, channel)) >> 7;
        }
    }
    let level = |t| (t as f32 / fade as f32).min(1.0);
    let output = |channel, t| {
        let bits = random_u32(seed, [channel, t]);
        let dither = (bits & 255) as i32 + (bits >> 8 & 255) as i32 - 127;
        let faded = (bus(channel, t) as f32 * level(t)) as i32;
        saturating_cast::<i16>((faded + dither) >> 8)
    };

    #[schedule(estimated)]
    {
        tracks.estimate([8, 960_000]);
        gains.estimate([8, 2]);
        output.estimate([2, 960_000]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<i32>();
        tracks.interleaved(0, 8).bound(x, 0..8);
        output.interleaved(0, 2).bound(channel, 0..2);
        output.split(t, block, t, 16_384).parallel(block);
        output
            .split(t, group, t, lanes)
            .vectorize_all(t)
            .unroll_all(channel);
        bus.compute_at(output, group).reorder_storage([t, channel]);
        bus.update(0).reorder([t, channel, track]).unroll(track, 8);
        for stage in [bus, bus.update(0)] {
            stage.vectorize_all(t).unroll_all(channel);
        }
    }
    output
}
