//! Low-passes each channel of a recording with a given filter, and keeps every fourth sample.

use halide_rt::prelude::*;

const FACTOR: i32 = 4;

#[pipeline(fast_math)]
pub fn decimate(sound: In<f32, 2>, taps: In<f32, 1>) -> Out<f32, 2> {
    let padded = sound.constant_exterior(0.0);
    let delay = taps.width() / 2;
    let output = |t, channel| {
        let terms = taps
            .range(0)
            .map(|k| taps(k) * padded(FACTOR * t + k - delay, channel));
        terms.sum::<f32>()
    };

    #[schedule(estimated)]
    {
        sound.estimate([960_000, 2]);
        taps.estimate([128]);
        output.estimate([240_000, 2]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        output
            .split(t, block, t, 2048)
            .fuse(block, channel, task)
            .parallel(task);
        output.split(t, group, ti, 8).unroll_all(ti);
        // Along the taps every load is dense, and eight outputs share each load of them.
        let update = output.as_update(0, k).compute_at(output, group).update(0);
        let partial = update.split(k, ko, ki, lanes).rfactor(ki, lane);
        partial.compute_at(output, group).reorder_storage([lane, t]);
        partial.reorder([lane, t]);
        partial.update(0).reorder([lane, t, ko]);
        for stage in [partial, partial.update(0)] {
            stage.vectorize_all(lane).unroll_all(t);
        }
        update.vectorize_all(ki).unroll_all(t);
        padded.compute_at(output, task).vectorize(x, lanes);
    }
    output
}
