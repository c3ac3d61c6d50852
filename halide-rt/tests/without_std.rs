//! What differs under `--no-default-features`.
#![cfg(not(feature = "std"))]

use halide_rt::FloatMethods;

#[test]
fn float_methods_agree_with_std() {
    macro_rules! agree {
        ($arguments:tt: $($name:ident)*) => {$(
            let (ours, std): (f64, f64) = (FloatMethods::$name $arguments, f64::$name $arguments);
            let is_close = (ours - std).abs() <= 1e-12 * std.abs();
            assert!(is_close || ours.is_nan() && std.is_nan(), "{}", stringify!($name));
        )*};
    }
    for x in [-2.5, -0.3, 0.5, 1.5, 7.25] {
        agree!((x): floor ceil round round_ties_even trunc fract sqrt cbrt exp exp2 exp_m1);
        agree!((x): ln ln_1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh);
        agree!((x, -3): powi);
        for y in [-0.75, 3.0] {
            agree!((x, y): hypot powf atan2 log div_euclid rem_euclid);
            agree!((x, y, 0.1): mul_add);
        }
    }
}

#[test]
fn a_function_with_kernels_names_the_features_that_it_needs() {
    use halide_rt::runtime::{Argument, Runtime, call_on_device};
    extern "C" fn entry(_: *const Runtime, _: *const Argument) -> i32 {
        0
    }
    // SAFETY: It takes no arguments.
    let error = unsafe { call_on_device("blur", entry, &[]) }.unwrap_err();
    assert!(
        error.to_string().ends_with("`cuda`, `opencl` or `sim`"),
        "{error}"
    );
}
