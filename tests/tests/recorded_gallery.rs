//! The gallery's compiled functions on the cases of its own tests, for targets where the harness
//! cannot run.
//!
//! `examples/tests/gallery.rs` writes each case, with the evaluator's result, into the folder that
//! `HALIDE_RECORDINGS` names. `.ci/arm` runs the two in turn.

#[path = "../../examples/src/gallery/mod.rs"]
#[allow(dead_code, reason = "the demo and the benchmark use the rest")]
mod gallery;

use halide_rt::{Buffer, Element};
use std::{array, env, fs, path::Path};

/// Each pipeline is written with the parameters of its call, and then its other schedules.
macro_rules! cases {
    ($($name:ident $parameters:tt $(, $schedule:ident)*;)*) => {$(
        #[test]
        fn $name() {
            cases!(@run $name, gallery::$name::$name, $parameters);
            $(cases!(@run $name, gallery::$name::$name::$schedule, $parameters);)*
        }
    )*};
    (@run $name:ident, $function:path, ($($kind:ident),*)) => {
        for mut case in Recording::all(stringify!($name)) {
            let (tolerance, expected) = (f64::from_bits(case.word()), case.buffer());
            let mut found = Buffer::new(expected.extents()).with_min(expected.mins());
            $function($(cases!(@argument case $kind),)* &mut found).unwrap();
            compare(&expected, &found, tolerance);
        }
    };
    (@argument $case:ident buffer) => { &$case.buffer() };
    (@argument $case:ident scalar) => { $case.element() };
}

cases! {
    bilateral_grid(buffer);
    blur(buffer), serial;
    conv_layer(buffer, buffer, buffer);
    demosaic(buffer, buffer);
    equalize(buffer);
    gaussian_blur(buffer, scalar);
    harris(buffer);
    iir_blur(buffer, scalar);
    local_laplacian(buffer, scalar, scalar);
    nl_means(buffer, scalar);
    resize(buffer);
    sgemm(buffer, buffer);
    stencil_chain(buffer);
    unsharp(buffer);
}

/// Words of 64 bits: the tolerance, the expected output, and then the arguments. A buffer is the min
/// and extent of each dimension, and then its scalars as `f64`s.
struct Recording(std::vec::IntoIter<[u8; 8]>);

impl Recording {
    fn all(name: &str) -> Vec<Recording> {
        let folder = env::var_os("HALIDE_RECORDINGS").expect("HALIDE_RECORDINGS is not set");
        let read = |entry: std::io::Result<fs::DirEntry>| {
            let bytes = fs::read(entry.unwrap().path()).unwrap();
            Recording(Vec::from(bytes.as_chunks().0).into_iter())
        };
        let all = Vec::from_iter(
            fs::read_dir(Path::new(&folder).join(name))
                .unwrap()
                .map(read),
        );
        assert!(!all.is_empty());
        all
    }

    fn word(&mut self) -> u64 {
        u64::from_le_bytes(self.0.next().unwrap())
    }

    fn element<T: Recorded>(&mut self) -> T {
        T::read(&mut || f64::from_bits(self.word()))
    }

    fn buffer<T: Recorded, const N: usize>(&mut self) -> Buffer<T, N> {
        let sides: [_; N] = array::from_fn(|_| (self.word() as i32, self.word() as usize));
        Buffer::from_fn(sides.map(|side| side.1), |_| self.element())
            .with_min(sides.map(|side| side.0))
    }
}

trait Recorded: Element {
    fn read(next: &mut dyn FnMut() -> f64) -> Self;
    fn numbers(self) -> Vec<f64>;
}

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        impl Recorded for $scalar {
            fn read(next: &mut dyn FnMut() -> f64) -> Self {
                next() as $scalar
            }

            fn numbers(self) -> Vec<f64> {
                vec![self.into()]
            }
        }
    )*};
}

scalars!(u8 u16 f32);

impl<T: Recorded, const N: usize> Recorded for [T; N] {
    fn read(next: &mut dyn FnMut() -> f64) -> Self {
        array::from_fn(|_| T::read(next))
    }

    fn numbers(self) -> Vec<f64> {
        self.into_iter().flat_map(T::numbers).collect()
    }
}

/// With no tolerance the bits must be the same.
fn compare<T: Recorded, const N: usize>(
    expected: &Buffer<T, N>,
    found: &Buffer<T, N>,
    tolerance: f64,
) {
    for point in expected.region().coordinates() {
        for (a, b) in expected[point]
            .numbers()
            .into_iter()
            .zip(found[point].numbers())
        {
            let is_close = tolerance > 0.0 && (a - b).abs() <= tolerance;
            let is_same = a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            assert!(is_same || is_close, "{b} at {point:?} should be {a}");
        }
    }
}
