//! The period of each frame of a voice: the lag at which it differs least from itself.
//! After de Cheveigné and Kawahara's YIN.

use halide_rt::prelude::*;

const WINDOW: i32 = 512;
const HOP: i32 = 256;
const SHORTEST: i32 = 32;
const LAGS: i32 = 384;

#[pipeline(fast_math)]
pub fn pitch(voice: In<f32, 1>) -> (Out<i32, 1>, Out<f32, 1>) {
    let mut difference = |lag, frame| 0.0f32;
    for (lag, frame) in difference.domain() {
        for n in 0..WINDOW {
            let at = frame * HOP + n;
            difference[(lag, frame)] += (voice(at) - voice(at + lag)).powi(2);
        }
    }
    let best = |frame| {
        let (mut total, mut period, mut least) = (1e-6, 0, f32::MAX);
        for lag in 0..LAGS {
            total += difference(lag, frame);
            let relative = difference(lag, frame) * lag as f32 / total;
            if lag >= SHORTEST && relative < least {
                (period, least) = (lag, relative);
            }
        }
        (period, least)
    };
    let period = |frame| best(frame).0;
    let doubt = |frame| best(frame).1;

    #[schedule(estimated)]
    {
        voice.estimate([160_640]);
        period.estimate([625]);
        doubt.estimate([625]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        best.compute_root()
            .split(frame, block, frame, 8)
            .parallel(block);
        difference.compute_at(best, frame).vectorize(lag, lanes);
        let update = difference.update(0).split(lag, group, lag, 8 * lanes);
        update
            .reorder([lag, n, group])
            .vectorize(lag, lanes)
            .unroll_all(lag);
    }
    (period, doubt)
}
