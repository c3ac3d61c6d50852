//! Each GPU schedule of the gallery against its CPU schedule, which `gallery.rs` holds to the
//! evaluator. `HALIDE_DEVICE` picks the device.

use halide_examples::gallery::*;
use halide_rt::{Buffer, Element};

/// Each is more than one block. The first has aligned rows, and the others take rarer kernels.
const SIZES: [[usize; 2]; 3] = [[520, 66], [133, 35], [3, 1]];
/// For pipelines that take long on a checker.
const SMALL_SIZES: [[usize; 2]; 3] = [[132, 34], [133, 35], [3, 1]];

/// Each case has its sizes, its inputs and output for a width and a height, and its tolerance.
macro_rules! cases {
    ($($name:ident: $sizes:expr, |$w:ident, $h:ident| ($($input:expr),*) -> $extents:expr, $tolerance:expr;)*) => {$(
        #[test]
        fn $name() {
            // Each kind of kernel takes seconds to load, so only a long run tries the rarer ones.
            let count = if std::env::var_os("HALIDE_LONG").is_some() { 3 } else { 1 };
            for [$w, $h] in $sizes.into_iter().take(count) {
                let mut expected = Buffer::new($extents);
                $name::$name($($input,)* &mut expected).unwrap();
                let mut found = expected.map(|_| 99u8.into());
                $name::$name::gpu($($input,)* &mut found).unwrap();
                compare(&expected, &found, $tolerance);
            }
        }
    )*};
}

cases! {
    bilateral_grid: SIZES, |w, h| (&floats([w, h], 0.0)) -> [w, h], 1e-5;
    blur: SIZES, |w, h| (&words([w + 4, h + 2], 16383)) -> [w, h], 0.0;
    conv_layer: [[132, 12], [131, 11], [3, 1]], |w, h| (
        &floats([68, h + 2, 5, 1], -1.0), &floats([w, 68, 3, 3], -1.0), &floats([w], -1.0)
    ) -> [w, h, 3, 1], 1e-4;
    demosaic: SIZES, |w, h| (
        &words([w + 16, h + 16], 1023).with_min([-8, -8]), &bytes([1024])
    ) -> [w, h, 3], 0.0;
    equalize: SIZES, |w, h| (&bytes([w, h, 3])) -> [w, h, 3], 0.0;
    harris: SIZES, |w, h| (&floats([w + 4, h + 4, 3], 0.0).with_min([-2, -2, 0])) -> [w, h], 1e-6;
    iir_blur: [[36, 260], [259, 35], [3, 1]], |w, h| (&floats([w, h, 3], 0.0), 0.1) -> [w, h, 3], 1e-5;
    local_laplacian: SMALL_SIZES, |w, h| (&words([w, h, 3], 65535), 1.0, 0.875) -> [w, h, 3], 2.0;
    nl_means: [[124, 10], [123, 9], [3, 1]], |w, h| (&floats([w, h, 3], 0.0), 0.25) -> [w, h, 3], 1e-4;
    sgemm: [[68, 66], [67, 65], [3, 1]], |w, h| (&floats([w, h], -1.0), &floats([w, w], -1.0)) -> [w, h], 5e-4;
    stencil_chain: [[68, 34], [67, 35], [3, 1]], |w, h| (&words([w, h], 65535)) -> [w, h], 0.0;
    unsharp: SMALL_SIZES, |w, h| (&floats([w, h, 3], 0.05)) -> [w, h, 3], 1e-4;
}

fn random<T: Element, const N: usize>(
    extents: [usize; N],
    value: impl Fn(&mut fastrand::Rng) -> T,
) -> Buffer<T, N> {
    let mut random = fastrand::Rng::with_seed(extents.iter().sum::<usize>() as u64);
    Buffer::from_fn(extents, |_| value(&mut random))
}

/// Values from `least` to 1.
fn floats<const N: usize>(extents: [usize; N], least: f32) -> Buffer<f32, N> {
    random(extents, |random| least + (1.0 - least) * random.f32())
}

fn words<const N: usize>(extents: [usize; N], most: u16) -> Buffer<u16, N> {
    random(extents, |random| random.u16(..=most))
}

fn bytes<const N: usize>(extents: [usize; N]) -> Buffer<u8, N> {
    random(extents, |random| random.u8(..))
}

#[track_caller]
fn compare<T: Element + Into<f64>, const N: usize>(
    expected: &Buffer<T, N>,
    found: &Buffer<T, N>,
    tolerance: f64,
) {
    for (at, (&wanted, &got)) in expected.iter().zip(found.iter()).enumerate() {
        assert!(
            (wanted.into() - got.into()).abs() <= tolerance,
            "element {at} of {:?} is {got:?}, not {wanted:?}",
            expected.extents()
        );
    }
}
