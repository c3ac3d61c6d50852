//! Converts interleaved 16-bit stereo from 44.1 to 48 kHz, with a windowed sinc for each phase.

use halide_rt::prelude::*;

const UP: i32 = 160;
const DOWN: i32 = 147;
const TAPS: i32 = 32;

#[pipeline(fast_math)]
pub fn resample(sound: In<[i16; 2], 1>, #[default(0.92)] cutoff: f32) -> Out<[f32; 2], 1> {
    let padded = sound.constant_exterior([0; 2]);
    let level = |t, channel| padded(t)[channel.clamp(0, 1) as usize] as f32 / 32768.0;
    let weight = |k, phase| {
        let offset = (k + 1 - TAPS / 2) as f32 - phase as f32 / UP as f32;
        let window = 0.5 + 0.5 * (2.0 * std::f32::consts::PI * offset / TAPS as f32).cos();
        if offset == 0.0 {
            cutoff
        } else {
            window * (std::f32::consts::PI * cutoff * offset).sin()
                / (std::f32::consts::PI * offset)
        }
    };
    let mut total = |t, channel| 0.0f32;
    for (t, channel) in total.domain() {
        for k in 0..TAPS {
            let (whole, phase) = ((t * DOWN).div_euclid(UP), (t * DOWN).rem_euclid(UP));
            total[(t, channel)] += weight(k, phase) * level(whole + k + 1 - TAPS / 2, channel);
        }
    }
    let output = |t| [total(t, 0), total(t, 1)];

    #[schedule(estimated)]
    {
        sound.estimate([441_000]);
        output.estimate([480_000]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        weight.compute_root().vectorize(k, lanes);
        output.split(t, block, t, 4096).parallel(block);
        output.split(t, run, t, 256).vectorize(t, lanes);
        level.compute_at(output, block).reorder([channel, t]);
        level.unroll_all(channel).vectorize(t, lanes);
        // Along the taps every load is dense.
        total.compute_at(output, run).vectorize(t, lanes);
        let update = total.update(0).reorder([k, channel, t]);
        update.vectorize_all(k).unroll_all(channel);
    }
    output
}
