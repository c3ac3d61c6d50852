//! The loudness from each direction in each frame, by delaying and summing an array of microphones.

use halide_rt::prelude::*;

const FRAME: i32 = 256;
const DIRECTIONS: i32 = 72;
const LONGEST: f32 = 60.0;

/// Sound is indexed `(microphone, time)`, and `pace` is the samples that it takes to go a metre.
#[pipeline(fast_math)]
pub fn locate_sound(
    sound: In<i16, 2>,
    places: In<[f32; 2], 1>,
    #[default(20.0)] pace: f32,
) -> Out<f32, 2> {
    let padded = sound.constant_exterior_in(0, (.., sound.range(1)));
    let bright = |t, mic| (padded(mic, t) as f32 - 0.95 * padded(mic, t - 1) as f32) / 32768.0;
    let delay = |mic, direction| {
        let (sin, cos) = (std::f32::consts::TAU * direction as f32 / DIRECTIONS as f32).sin_cos();
        let [east, north] = places(mic);
        (LONGEST / 2.0 + pace * (east * cos + north * sin)).clamp(0.0, LONGEST)
    };
    let beam = |t, direction| {
        let terms = sound.range(0).map(|mic| {
            let whole = delay(mic, direction) as i32;
            let part = delay(mic, direction) - whole as f32;
            lerp(bright(t - whole, mic), bright(t - whole - 1, mic), part)
        });
        terms.sum::<f32>()
    };
    let power = |direction, frame| {
        let squares = (0..FRAME).map(|n| beam(frame * FRAME + n, direction).powi(2));
        squares.sum::<f32>()
    };
    let output = |direction, frame| 10.0 * (power(direction, frame) + 1e-6).log10();

    #[schedule(estimated)]
    {
        sound.estimate([16, 48_128]);
        places.estimate([16]);
        output.estimate([72, 188]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        delay.compute_root().vectorize(mic, lanes);
        output.split(frame, block, frame, 4).parallel(block);
        output.vectorize(direction, 8);
        bright.compute_root().split(t, block, t, 2048).tile(
            [t, mic],
            [run, group],
            [t, mic],
            [8, 8],
        );
        bright.reorder([mic, t, group, run, block]).parallel(block);
        bright.vectorize_all(mic).unroll_all(t);
        power.compute_at(output, frame);
        let squares = power.as_update(0, n).compute_at(power, direction);
        squares.update(0).vectorize(n, 4 * lanes);
        beam.compute_at(power, direction).vectorize(t, 4 * lanes);
    }
    output
}
