//! Evens out the loudness of each track: an envelope follower, and a gain that falls above a threshold.

use halide_rt::prelude::*;

#[pipeline]
pub fn compressor(
    tracks: In<f32, 2>,
    #[default(0.02)] attack: f32,
    #[default(0.0005)] release: f32,
    #[default(0.25)] threshold: f32,
    #[default(4.0)] ratio: f32,
) -> Out<f32, 2> {
    let mut envelope = |t, track| 0.0f32;
    for (_, track) in envelope.domain() {
        let mut level = 0.0f32;
        for t in tracks.range(0) {
            let rise = tracks(t, track).abs() - level;
            level += rise * if rise > 0.0 { attack } else { release };
            envelope[(t, track)] = level;
        }
    }
    let gain = |t, track| fast_powf((envelope(t, track) / threshold).max(1.0), 1.0 / ratio - 1.0);
    let output = |t, track| tracks(t, track) * gain(t, track);

    #[schedule(estimated)]
    {
        tracks.estimate([48_000, 32]);
        output.estimate([48_000, 32]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        // Four tracks at once hide the latency of the recurrence, and still leave eight tasks.
        output.split(track, group, track, 4).parallel(group);
        output.vectorize(t, 2 * lanes);
        envelope.compute_at(output, group).vectorize(t, lanes);
        envelope.update(0).reorder([track, t]).unroll_all(track);
    }
    output
}
