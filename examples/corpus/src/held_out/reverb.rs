//! Schroeder's reverberator on each track: four echoing delays side by side, then two all-pass filters.

use halide_rt::prelude::*;

const ECHOES: [i32; 4] = [1427, 1777, 1973, 2099];

/// Feeds a sound back into itself after a delay.
#[helper]
fn echo(sound: Stage<f32, 2>, length: i32, delay: i32, gain: f32) -> Stage<f32, 2> {
    let mut line = |t, track| sound(t, track);
    for (_, track) in line.domain() {
        for lap in 1..(length + delay - 1) / delay {
            for n in 0..delay {
                line[(lap * delay + n, track)] += gain * line((lap - 1) * delay + n, track);
            }
        }
    }
    line
}

#[pipeline]
pub fn reverb(
    tracks: In<i16, 2>,
    #[default(60_000.0)] decay: f32,
    #[default(0.3)] wetness: f32,
) -> Out<i16, 2> {
    let length = tracks.width();
    let padded = tracks.constant_exterior(0);
    let dry = |t, track| padded(t, track) as f32;
    let mut lines = Vec::new();
    for delay in ECHOES {
        lines.push(echo(
            dry,
            length,
            delay,
            (-6.9 * delay as f32 / decay).exp(),
        ));
    }
    let room = |t, track| {
        let terms = (0..ECHOES.len()).map(|i| lines[i](t - ECHOES[i], track));
        0.25 * terms.sum::<f32>()
    };
    let first = echo(room, length, 241, 0.7);
    let smeared = |t, track| first(t - 241, track) - 0.7 * first(t, track);
    let second = echo(smeared, length, 83, 0.7);
    let output = |t, track| {
        let wet = second(t - 83, track) - 0.7 * second(t, track);
        lerp(dry(t, track), wet, wetness) as i16
    };

    #[schedule(estimated)]
    {
        tracks.estimate([96_000, 16]);
        output.estimate([96_000, 16]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output.parallel(track).vectorize(t, 2 * lanes);
        let mut stored = vec![first, second];
        for line in &lines {
            stored.push(*line);
        }
        for stage in stored {
            stage.compute_at(output, track).vectorize(t, lanes);
            stage.update(0).vectorize(n, lanes);
        }
    }
    output
}
