//! The power in decibels of overlapping frames of sound, by a 256-point transform in two passes of 16.

use halide_rt::prelude::*;

const RADIX: i32 = 16;
const SIZE: i32 = RADIX * RADIX;
const HOP: i32 = 128;

#[helper]
fn times(a: (f32, f32), b: (f32, f32)) -> (f32, f32) {
    (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)
}

#[helper]
fn plus(a: (f32, f32), b: (f32, f32)) -> (f32, f32) {
    (a.0 + b.0, a.1 + b.1)
}

#[helper]
fn turn(steps: i32, whole: i32) -> (f32, f32) {
    let (sin, cos) = (-std::f32::consts::TAU * (steps % whole) as f32 / whole as f32).sin_cos();
    (cos, sin)
}

#[pipeline(fast_math)]
pub fn spectrogram(sound: In<i16, 1>) -> Out<f32, 2> {
    let window = |n| (0.5 - 0.5 * turn(n, SIZE).0) / 32768.0;
    let root = |k, n| turn(k * n, RADIX);
    let twiddle = |k, n| turn(k * n, SIZE);
    let framed = |n, frame| window(n) * sound(frame * HOP + n) as f32;
    let first = |low, b, frame| {
        let terms = (0..RADIX).map(|a| {
            let (sample, (re, im)) = (framed(RADIX * a + b, frame), root(low, a));
            (sample * re, sample * im)
        });
        times(terms.fold((0.0, 0.0), plus), twiddle(low, b))
    };
    let second = |low, high, frame| {
        let terms = (0..RADIX).map(|b| times(first(low, b, frame), root(high, b)));
        terms.fold((0.0, 0.0), plus)
    };
    let output = |bin, frame| {
        let (re, im) = second(bin & (RADIX - 1), bin >> 4, frame);
        10.0 * (re * re + im * im + 1e-3).log10()
    };

    #[schedule(estimated)]
    {
        sound.estimate([960_128]);
        output.estimate([128, 7500]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        window.compute_root().vectorize(n, lanes);
        for table in [root, twiddle] {
            table.compute_root().vectorize(k, lanes);
        }
        output
            .bound(bin, 0..SIZE / 2)
            .split(frame, block, frame, 64);
        output.parallel(block).vectorize(bin, RADIX);
        framed.compute_at(output, frame).vectorize(n, lanes);
        first
            .compute_at(output, frame)
            .vectorize(low, RADIX)
            .unroll(b, 2);
        second
            .compute_at(output, frame)
            .vectorize(low, RADIX)
            .unroll(high, 2);
    }
    output
}
