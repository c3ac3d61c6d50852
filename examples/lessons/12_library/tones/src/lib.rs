//! A library of helpers. It is an ordinary crate, with the usual `build.rs` and a `links` line in its
//! `Cargo.toml`. Other crates' pipelines expand its helpers as they do their own.

use halide_rt::prelude::*;

/// Darkens what is below the middle, and brightens what is above it.
#[derive(Clone, Copy)]
pub struct Contrast {
    pub middle: f32,
    pub slope: f32,
}

pub const PUNCHY: Contrast = Contrast {
    middle: 0.5,
    slope: 2.0,
};

#[helper]
impl Contrast {
    /// It takes and returns only values, so ordinary Rust can call it too.
    pub fn apply(self, level: f32) -> f32 {
        ((level - self.middle) * self.slope + self.middle).clamp(0.0, 1.0)
    }
}

// What is private stays private, and public helpers can still use it.
#[helper]
fn tent(at: impl Fn(i32) -> f32) -> f32 {
    (at(-1) + at(1)) * 0.25 + at(0) * 0.5
}

/// Blurs by one pixel. A schedule can reach its first pass as `inner(rows)`.
#[helper]
pub fn soften(image: Stage<f32, 2>) -> Stage<f32, 2> {
    let rows = |x, y| tent(|i| image(x + i, y));
    |x, y| tent(|i| rows(x, y + i))
}

/// A piece of schedule: parallel strips of `stage`, counted by `strip`.
#[helper]
pub fn in_strips(stage: AnyStage, x: Loop, y: Loop, strip: Loop) {
    stage.split(y, strip, row, 16).parallel(strip);
    stage.vectorize(x, target.lanes::<f32>());
}
