//! A library with a little of everything. `base` is a library too, which it knows as `inner`.
#![deny(warnings)]

pub use inner::{self as base, halve as half};
pub use parts::*;

// It could declare anything, so the glob above is checked.
thread_local!(static UNRELATED: u8 = const { 0 });

/// The user's own `vec!` is still that of `std`.
#[allow(unused_macros)]
macro_rules! vec {
    () => {};
}

include!(concat!(env!("OUT_DIR"), "/made.rs"));

mod parts {
    use halide::prelude::*;

    const SECRET: i32 = 100;

    #[derive(Clone, Copy)]
    pub struct Gain {
        pub by: i32,
        lift: i32,
    }

    pub const DOUBLE: Gain = Gain { by: 2, lift: 1 };

    const fn hidden(v: i32) -> i32 {
        v + SECRET
    }

    #[helper]
    pub fn private_parts(v: i32, gain: Gain) -> i32 {
        hidden(v * gain.by + gain.lift)
    }

    #[cfg(feature = "loud")]
    pub const VOLUME: i32 = 11;
    #[cfg(not(feature = "loud"))]
    pub const VOLUME: i32 = 1;

    #[helper]
    pub fn configured(v: i32) -> i32 {
        #[cfg(fancy)]
        let v = v + 20;
        #[allow(unexpected_cfgs)]
        let never = cfg!(never);
        v + cfg!(feature = "quiet") as i32 * 1000 + cfg!(test) as i32 * 2000 + never as i32
    }

    #[helper]
    pub fn through_base(v: i32) -> i32 {
        inner::pair(v).second
    }

    #[kernel]
    pub fn square(v: i32) -> i32 {
        v * v
    }

    #[helper]
    fn sum_of_three<T: Element>(f: Stage<T, 1>) -> Stage<T, 1> {
        |x| f(x - 1) + f(x) + f(x + 1)
    }

    #[helper]
    pub fn smooth<T: Element>(f: Stage<T, 1>) -> Stage<T, 1> {
        let once = sum_of_three(f);
        |x| once(x) + once(x + 1)
    }

    #[helper]
    pub fn in_strips(stage: AnyStage, along: Loop, outer: Loop) {
        stage.split(along, outer, within, 8).parallel(outer).vectorize(within, 4);
    }

    #[extern_stage]
    fn fill_sevens(mut sevens: ViewMut<i32, 1>) {
        sevens.fill(7);
    }

    #[helper]
    pub fn sevens() -> Stage<i32, 1> {
        extern_stage(fill_sevens, |_| ())
    }

    #[helper]
    pub fn divide(a: i32, b: i32) -> i32 {
        a / b
    }
}
