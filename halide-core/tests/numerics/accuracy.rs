//! The elementary functions keep to the errors and the special values in docs/numbers.md.

use crate::tape::Tape;
use fastrand::Rng;
use halide_core::ir::Scalar::{self, F32, F64};
use halide_core::ir::Var;
use halide_core::numerics;
use halide_interpret::Value;
use std::f64::consts::{FRAC_PI_2, LN_2};

type Reference = fn(f64, f64) -> f64;

macro_rules! references {
    ($($name:literal $function:ident),*; $($name2:literal $function2:ident),*) => {
        &[$(($name, |x, _| libm::$function(x)),)* $(($name2, libm::$function2),)*]
    };
}

const FUNCTIONS: &[(&str, Reference)] = references! {
    "exp" exp, "exp2" exp2, "exp_m1" expm1, "ln" log, "ln_1p" log1p, "log2" log2, "log10" log10,
    "cbrt" cbrt, "sin" sin, "cos" cos, "tan" tan, "asin" asin, "acos" acos, "atan" atan,
    "sinh" sinh, "cosh" cosh, "tanh" tanh, "asinh" asinh, "acosh" real_acosh, "atanh" atanh,
    "erf" erf;
    "powf" system_pow, "hypot" hypot, "atan2" atan2
};

mod libm {
    pub use ::libm::*;

    /// The crate's `pow` is hundreds of units out for exponents past 2³¹.
    pub fn system_pow(x: f64, y: f64) -> f64 {
        x.powf(y)
    }

    /// The crate's `acosh` gives numbers for some negative arguments.
    pub fn real_acosh(x: f64) -> f64 {
        if x < 1.0 { f64::NAN } else { acosh(x) }
    }
}

struct Function {
    tape: Tape,
    scalar: Scalar,
}

impl Function {
    fn new(name: &str, scalar: Scalar) -> Function {
        let method = numerics::method(name).unwrap();
        let vars = ["x", "y"].map(|name| Var::fresh(name, scalar));
        let arguments = &vars.map(Var::expr)[..method.parameters.len()];
        let result = method.build(scalar, arguments, None, false).unwrap();
        let tape = Tape::of_vars(result[0], &vars);
        Function { tape, scalar }
    }

    fn at(&mut self, x: f64, y: f64) -> f64 {
        let arguments = [x, y].map(|value| Value::float(self.scalar, value));
        self.tape.run(&arguments).unwrap().as_float(self.scalar)
    }
}

fn rounded(x: f64, scalar: Scalar) -> f64 {
    Value::float(scalar, x).as_float(scalar)
}

/// Infinite if only one of the two is NaN or overflows, or if they are zeros of different signs.
fn ulps(found: f64, exact: f64, scalar: Scalar) -> f64 {
    let nearest = rounded(exact, scalar);
    if !found.is_finite() || !nearest.is_finite() || exact == 0.0 {
        let same = found.to_bits() == nearest.to_bits() || (found.is_nan() && nearest.is_nan());
        return if same { 0.0 } else { f64::INFINITY };
    }
    let (digits, least) = if scalar == F32 {
        (23, -149)
    } else {
        (52, -1074)
    };
    (found - exact).abs() / libm::scalbn(1.0, (libm::ilogb(exact) - digits).max(least))
}

fn special_values(scalar: Scalar) -> Vec<f64> {
    let constant = |name| numerics::associated_constant(scalar, name)?.as_float();
    let named = ["MAX", "MIN_POSITIVE", "EPSILON", "INFINITY", "NAN"].map(|n| constant(n).unwrap());
    let least = named[1] * named[2];
    // The last two are the floats nearest to a multiple of π/2.
    let hard = [
        16367173.0 * 2f64.powi(72),
        6381956970095103.0 * 2f64.powi(797),
    ];
    let plain = [
        0.0, least, 0.5, 1.0, 1.5, 2.0, 3.0, 88.7, 89.4, 709.7, 710.4, 16777217.0,
    ];
    let sizes = plain.into_iter().chain(named).chain(hard);
    sizes
        .flat_map(|x| [x, -x])
        .map(|x| rounded(x, scalar))
        .collect()
}

/// Spreads over all the floats, and crowds where the functions change their method.
fn sample(rng: &mut Rng, scalar: Scalar) -> f64 {
    let unit = rng.f64() * 2.0 - 1.0;
    let near = |rng: &mut Rng, x: f64| x + unit * 0.5f64.powi(rng.i32(0..scalar.bits() as i32));
    let multiple = f64::from(rng.i32(-40..40));
    let x = match rng.u8(0..9) {
        0 | 1 => Value::from_bits(scalar, rng.u64(..)).as_float(scalar),
        2 => unit,
        3 => unit * 4.0,
        4 => unit * 2f64.powi(rng.i32(-30..30)),
        5 => unit * if scalar == F32 { 110.0 } else { 760.0 },
        6 => near(rng, 1f64.copysign(multiple)),
        7 => near(rng, multiple * FRAC_PI_2),
        _ => near(rng, multiple * LN_2 / 2.0),
    };
    // Libraries disagree about signalling NaNs.
    if x.is_nan() {
        f64::NAN
    } else {
        rounded(x, scalar)
    }
}

/// The bound in the manual's table.
fn documented(name: &str, scalar: Scalar) -> f64 {
    let mut rows = include_str!("../../../docs/numbers.md").lines();
    let row = rows.find(|row| row.starts_with(&format!("| `{name}` |")));
    let cell = row
        .unwrap()
        .split('|')
        .nth(if scalar == F32 { 2 } else { 3 });
    cell.unwrap().trim().parse().unwrap()
}

#[test]
fn errors_are_within_the_documented_bounds() {
    let mut failed = Vec::new();
    for (&(name, reference), scalar) in FUNCTIONS.iter().flat_map(|f| [(f, F32), (f, F64)]) {
        let (mut function, mut rng) = (Function::new(name, scalar), Rng::with_seed(1));
        let special = special_values(scalar);
        let pairs = special
            .iter()
            .flat_map(|&x| special.iter().map(move |&y| (x, y)));
        let mut arguments: Vec<_> = match numerics::method(name).unwrap().parameters.len() {
            1 => special.iter().map(|&x| (x, 0.0)).collect(),
            _ => pairs.collect(),
        };
        arguments.extend((0..crate::cases(4000, 300_000)).map(|_| {
            let (x, y) = (sample(&mut rng, scalar), sample(&mut rng, scalar));
            match rng.u8(0..4) {
                // A result anywhere in the range, however near the base is to 1.
                0 | 1 if name == "powf" => (x.abs(), rounded(y / x.abs().ln(), scalar)),
                2 => (x, y.trunc()),
                _ => (x, y),
            }
        }));
        let error = |(x, y)| (ulps(function.at(x, y), reference(x, y), scalar), x, y);
        let errors = arguments.into_iter().map(error);
        let (worst, x, y) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{name} {scalar}: {worst:.2} ULP at {x:e}, {y:e}");
        if worst > documented(name, scalar) {
            failed.push((name, scalar));
        }
    }
    assert_eq!(failed, []);
}

#[test]
fn exact_results_are_exact() {
    for scalar in [F32, F64] {
        let [mut exp2, mut log2, mut log10, mut cbrt, mut powf, mut hypot] =
            ["exp2", "log2", "log10", "cbrt", "powf", "hypot"].map(|f| Function::new(f, scalar));
        for n in (-149..128).map(f64::from) {
            assert_eq!(exp2.at(n, 0.0), libm::exp2(n));
            assert_eq!(powf.at(2.0, n), libm::exp2(n));
            assert_eq!(log2.at(libm::exp2(n), 0.0), n);
        }
        for n in 0..=10 {
            assert_eq!(log10.at(10u64.pow(n) as f64, 0.0), f64::from(n));
        }
        for n in (-255..=255).map(f64::from) {
            assert_eq!(cbrt.at(n * n * n, 0.0), n);
            assert_eq!(hypot.at(3.0 * n, 4.0 * n), 5.0 * n.abs());
            if scalar == F32 {
                assert_eq!(powf.at(n, 3.0), n * n * n);
            }
        }
    }
}

#[test]
fn fast_functions_keep_five_digits() {
    let mut rng = Rng::with_seed(2);
    for scalar in [F32, F64] {
        let [mut exp, mut ln, mut powf] =
            ["fast_exp", "fast_ln", "fast_powf"].map(|name| Function::new(name, scalar));
        let is_close = |found: f64, exact: f64, by: f64| (found - exact).abs() <= by * exact.abs();
        for _ in 0..crate::cases(5000, 300_000) {
            let x = rounded(rng.f64() * 175.0 - 87.0, scalar);
            assert!(is_close(exp.at(x, 0.0), x.exp(), 1e-5), "fast_exp({x})");
            let (x, y) = (sample(&mut rng, scalar).abs(), rounded(x / 10.0, scalar));
            if (x as f32).is_normal() {
                assert!(is_close(ln.at(x, 0.0), x.ln(), 1e-5), "fast_ln({x})");
                if (y * x.ln()).abs() < 87.0 {
                    let tolerance = 2e-5 * y.abs().max(1.0);
                    assert!(
                        is_close(powf.at(x, y), x.powf(y), tolerance),
                        "fast_powf({x}, {y})"
                    );
                }
            }
        }
        let limits = [f64::NEG_INFINITY, -800.0, 0.0, 800.0].map(|x| exp.at(x, 0.0));
        assert_eq!(limits, [0.0, 0.0, 1.0, f64::INFINITY]);
        assert!(exp.at(f64::NAN, 0.0).is_nan());
        assert_eq!(
            [ln.at(1.0, 0.0), powf.at(0.0, 0.1), powf.at(0.0, 0.0)],
            [0.0, 0.0, 1.0]
        );
    }
}
