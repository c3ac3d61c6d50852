//! What plain Rust sees as `halide_rt`: the real numeric methods, and the loop that runs the cases.

// `numeric` takes `erf` from the crate `libm`, and C's will do.
extern crate self as libm;
unsafe extern "C" {
    pub safe fn erf(x: f64) -> f64;
}

mod arguments;
pub mod numeric;
mod watchdog;

pub mod prelude {
    pub use crate::numeric::*;
}

/// Prints a line of answers for each body, from the one that the command line numbers.
pub fn answer(bodies: &[fn(i32, i32, i32, i32, f32, f32) -> i64]) {
    std::panic::set_hook(Box::new(|_| ()));
    let first: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    for body in &bodies[first..] {
        watchdog::allow(1);
        let mut line = String::new();
        for arguments::Arguments { a, b, c, x, f, g } in arguments::all() {
            match std::panic::catch_unwind(|| body(a, b, c, x, f, g)) {
                Ok(value) => line += &format!("{value} "),
                Err(_) => line += "panic ",
            }
        }
        println!("{line}");
    }
}
