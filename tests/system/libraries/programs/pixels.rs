//! A library of types, which shows them only through its prelude.
#![deny(warnings)]
#![forbid(unsafe_code)]
#![no_std]

extern crate alloc;

pub mod prelude {
    pub use crate::hidden::Mode::{self, *};
    pub use crate::hidden::{Knob, Luma as _, Opaque, Pixel, Px, Wrapped};
    pub use halide_rt::prelude::*;
}

pub use hidden::{TABLE, Wide, boosted, pyramid, scaled, shifted, sum, tone};

mod hidden {
    use alloc::{vec, vec::Vec};
    use halide_rt::prelude::*;

    #[derive(Clone, Copy)]
    #[non_exhaustive]
    pub enum Mode {
        Fast,
        #[non_exhaustive]
        Slow(i32),
        Steady(i32),
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
    #[repr(C)]
    pub struct Px {
        pub r: f32,
        g: f32,
    }

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct Knob {
        pub gain: f32,
        pub lift: f32,
    }

    #[derive(Clone, Copy)]
    pub struct Opaque(i32);

    #[derive(Clone, Copy)]
    pub struct Wrapped<T>(pub T);

    pub type Wide = u16;

    pub static TABLE: [u8; 4] = [1, 2, 4, 8];

    #[helper]
    impl Opaque {
        pub const ONE: Opaque = Opaque(1);

        pub fn get(self) -> i32 {
            self.secret()
        }

        fn secret(&self) -> i32 {
            self.0 + 5
        }
    }

    impl Px {
        pub const fn new(r: f32, g: f32) -> Px {
            Px { r, g }
        }
    }

    pub trait Luma {
        fn luma(self) -> f32;
    }

    impl Luma for f32 {
        fn luma(self) -> f32 {
            self * 2.0
        }
    }

    impl Luma for Px {
        fn luma(self) -> f32 {
            self.r + self.g
        }
    }

    impl From<Px> for f32 {
        fn from(pixel: Px) -> f32 {
            pixel.g
        }
    }

    pub trait Pixel: Element {
        fn boost(self) -> Self;
    }

    impl Pixel for Px {
        fn boost(self) -> Px {
            Px::new(self.r + 1.0, self.g)
        }
    }

    #[helper]
    pub fn boosted<P: Pixel>(f: Stage<P, 1>) -> Stage<P, 1> {
        |x| f(x).boost()
    }

    #[helper]
    pub fn shifted<T: Element, const BY: i32>(input: In<T, 1>) -> Stage<T, 1> {
        let endless = input.repeat_edge();
        |x| endless(x + BY)
    }

    #[helper]
    pub fn pyramid(base: Stage<f32, 1>, steps: usize) -> Vec<Stage<f32, 1>> {
        let mut levels = vec![base];
        for step in 0..steps {
            let finer = levels[step];
            levels.push(|x| finer(2 * x) + finer(2 * x + 1));
        }
        levels
    }

    #[helper]
    pub fn scaled(mode: Mode, v: i32) -> i32 {
        match mode {
            Mode::Fast => v,
            Mode::Slow(by) | Mode::Steady(by) => v * by,
        }
    }

    #[helper]
    pub fn sum<F: Fn(i32) -> f32>(f: F, g: Stage<f32, 1>) -> Stage<f32, 1> {
        |x| f(x) + g(x)
    }

    #[kernel]
    pub fn tone(v: f32, #[uniform] knob: Knob) -> f32 {
        v * knob.gain + knob.lift
    }
}
