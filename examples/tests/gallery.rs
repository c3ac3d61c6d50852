//! Each pipeline of the gallery against the evaluator, at small and awkward sizes.

use halide_harness::{
    Arg, Array, Program, Scalar, Setup, Value, compare, host_targets, is_long, or_panic,
};
use std::fs;
use std::ops::Range;
use std::path::Path;

/// One pixel, a tile and a bit, a part of an image in another layout, and nothing.
const PLANAR: &[&str] = &[
    "outputs=0..1,0..1 inputs=0..1,0..1",
    "outputs=0..133,0..35 inputs=0..133,0..35",
    "outputs=3..20,1..10,1..3 inputs=0..23,0..11 strided",
    "outputs=0..0,0..4 inputs=0..5,0..5",
];

/// For pipelines that reach so far that the evaluator is slow at any size. Only a long run tries
/// more than the first.
const FAR_REACHING: &[&str] = &[
    "outputs=0..67,0..11 inputs=0..67,0..11",
    "outputs=0..1,0..1 inputs=0..1,0..1",
    "outputs=3..20,1..10,1..3 inputs=0..23,0..11 strided",
];

struct Case {
    setups: &'static [&'static str],
    scalars: &'static [f64],
    /// The values of float inputs.
    floats: Range<f64>,
    /// How far the peer lets two outputs differ, under `fast_math`.
    tolerance: f64,
}

const EXACT: Case = Case {
    setups: PLANAR,
    scalars: &[],
    floats: 0.0..1.0,
    tolerance: 0.0,
};

macro_rules! cases {
    ($($name:ident { $($field:ident: $value:expr),* })*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), Case { $($field: $value,)* ..EXACT });
        }
    )*};
}

cases! {
    bilateral_grid { tolerance: 1e-5 }
    blur {}
    conv_layer {
        setups: &[
            "outputs=0..1,0..1,0..1,0..1 inputs=0..1",
            "outputs=0..67,0..11,0..2,0..2 inputs=0..5",
            "outputs=2..19,-1..3,1..2,0..3 inputs=0..2 strided"
        ],
        floats: -1.0..1.0,
        tolerance: 1e-4
    }
    demosaic {}
    equalize {}
    gaussian_blur { scalars: &[1.3] }
    harris { tolerance: 1e-6 }
    iir_blur { scalars: &[0.1], tolerance: 1e-5 }
    local_laplacian { setups: FAR_REACHING, scalars: &[1.0, 0.875], tolerance: 2.0 }
    nl_means {
        setups: &[
            "outputs=0..1,0..1 inputs=0..1,0..1",
            "outputs=0..133,0..3 inputs=0..133,0..3",
            "outputs=-1..4,1..35,1..3 inputs=0..5,0..33 strided"
        ],
        scalars: &[0.25],
        tolerance: 1e-4
    }
    resize {
        setups: &[
            "outputs=0..3,0..1 inputs=0..3,0..1",
            "outputs=0..57,0..35 inputs=0..141,0..50",
            "outputs=0..48,0..9 inputs=0..15,0..2 strided"
        ]
    }
    sgemm {
        setups: &[
            "outputs=0..1,0..1 inputs=0..1",
            "outputs=0..133,0..15 inputs=0..9",
            "outputs=3..20,-1..6 inputs=0..4 strided",
            "outputs=0..5,0..5 inputs=0..0"
        ],
        floats: -1.0..1.0,
        tolerance: 5e-4
    }
    stencil_chain { setups: FAR_REACHING }
    unsharp { floats: 0.05..1.0, tolerance: 1e-4 }
}

#[test]
fn corners() {
    let source = halide_harness::gallery_source("corners");
    halide_harness::check(&source);

    let program = or_panic(Program::parse(&source, &host_targets()[0]));
    let scalar = program.pipeline.inputs[0].scalar;
    let rectangle = Array::from_fn(scalar, &[(0, 70), (0, 20)], |point| {
        let is_inside = (10..=50).contains(&point[0]) && (5..=14).contains(&point[1]);
        Value::int(scalar, if is_inside { 200 } else { 30 })
    });
    let mut arguments = or_panic(program.arguments(&Setup::sized(&[70, 20])));
    (arguments[0], arguments[1]) = (rectangle.into(), Arg::scalar(1e8f32));
    or_panic(or_panic(or_panic(program.lower(0)).native()).run(&mut arguments));
    let Arg::List(scalar, found) = &arguments[2] else {
        panic!("the list comes last");
    };
    let found = Vec::from_iter(found.iter().map(|value| value.as_int(*scalar)));
    assert_eq!(found, [10, 5, 50, 5, 10, 14, 50, 14]);
}

/// Runs a pipeline's own schedule natively on one image, and returns its output's values.
fn run_on(source: &str, image: Array, scalars: &[f64]) -> Vec<Value> {
    let program = or_panic(Program::parse(source, &host_targets()[0]));
    let mut setup = Setup::sized(&[image.axes[0].extent, image.axes[1].extent]);
    setup.scalars = scalars.to_vec();
    let mut arguments = or_panic(program.arguments(&setup));
    arguments[0] = image.into();
    or_panic(or_panic(or_panic(program.lower(0)).native()).run(&mut arguments));
    match arguments.pop() {
        Some(Arg::Buffer(output)) => output.values,
        _ => panic!("the output comes last"),
    }
}

#[test]
fn biquad() {
    let source = halide_harness::gallery_source("biquad");
    halide_harness::check(&source);

    // y[t] = x[t] + x[t - 2] + y[t - 1] / 2, for a click.
    let click = Array::from_fn(Scalar::F32, &[(0, 5), (0, 1)], |at| {
        f32::from(at[0] == 0).into()
    });
    let response = run_on(&source, click, &[1.0, 0.0, 1.0, -0.5, 0.0]);
    assert_eq!(
        response,
        [1.0f32, 0.5, 1.25, 0.625, 0.3125].map(Value::from)
    );
}

#[test]
fn mandelbrot() {
    let source = halide_harness::gallery_source("mandelbrot");
    let program = or_panic(Program::parse(&source, &host_targets()[0]));
    let mut setup = Setup::sized(&[70, 1]);
    setup.scalars = vec![-2.5, 0.0, 0.125, 50.0];
    let mut arguments = or_panic(program.arguments(&setup));
    let expected = or_panic(program.evaluate(&arguments));
    or_panic(or_panic(or_panic(program.lower(0)).native()).run(&mut arguments));
    or_panic(compare(&expected, &arguments, 0.0));
    let Some(Arg::Buffer(steps)) = arguments.pop() else {
        panic!("the output comes last");
    };
    // On the real axis, the set runs from -2 to 1/4.
    let inside = (0..70).filter(|&x| steps.values[x].as_int(Scalar::U32) == 50);
    assert_eq!(Vec::from_iter(inside), Vec::from_iter(4..=22));
}

#[test]
fn lucas_kanade() {
    let source = halide_harness::gallery_source("lucas_kanade");
    let program = or_panic(Program::parse(&source, &host_targets()[0]));
    let waves = |[across, down]: [f32; 2]| {
        Array::from_fn(Scalar::F32, &[(0, 60), (0, 40)], |at| {
            ((0.3 * (at[0] as f32 - across)).sin() + (0.25 * (at[1] as f32 - down)).cos()).into()
        })
    };
    let (motion, count) = ([0.75, -0.5], 19);
    let start = |point: i64, axis: usize| [10 + 2 * point, 10 + point][axis];
    let points = Array::blank(Scalar::I32, 2, &[(0, count)])
        .filled(|at, axis| Value::int(Scalar::I32, start(at[0], axis).into()));
    let ends = Array::blank(Scalar::F32, 2, &[(0, count)]);
    let mut arguments = [waves([0.0; 2]), waves(motion), points, ends].map(Arg::from);
    let expected = or_panic(program.evaluate(&arguments));
    or_panic(or_panic(or_panic(program.lower(0)).native()).run(&mut arguments));
    or_panic(compare(&expected, &arguments, 0.0));
    let [.., Arg::Buffer(ends)] = arguments else {
        panic!("the output comes last");
    };
    for (point, end) in (0..).zip(ends.values.chunks(2)) {
        for axis in 0..2 {
            let moved = end[axis].as_float(Scalar::F32) - start(point, axis) as f64;
            assert!(
                (moved - motion[axis] as f64).abs() < 0.05,
                "point {point} moved by {moved}"
            );
        }
    }
}

#[test]
fn canny() {
    let source = halide_harness::gallery_source("canny");
    halide_harness::check(&source);

    // Two faint steps run down the image, and the left one is strong at its top.
    let steps = Array::from_fn(Scalar::U8, &[(0, 40), (0, 40)], |at| {
        let left = if at[0] >= 10 {
            (60 - 2 * at[1]).max(20)
        } else {
            0
        };
        Value::int(Scalar::U8, (left + if at[0] >= 30 { 20 } else { 0 }).into())
    });
    let edges = run_on(&source, steps, &[40.0, 120.0]);
    for row in edges.chunks(40) {
        let found = Vec::from_iter((0..40).filter(|&x| row[x].as_int(Scalar::U8) == 255));
        assert!(matches!(found[..], [9 | 10]), "{found:?}");
    }
}

/// Runs each CPU schedule natively, between guard pages: at the processor's best level, or at all of
/// them under `HALIDE_LONG`.
fn check(name: &str, case: Case) {
    let source = halide_harness::gallery_source(name);
    let targets = host_targets();
    let skipped = if is_long() { 0 } else { targets.len() - 1 };
    let parse = |target| or_panic(Program::parse(&source, target));
    let mut programs: Vec<_> = targets[skipped..].iter().map(parse).collect();
    programs[0].budget = u64::MAX;
    let mut natives = Vec::new();
    for program in &programs {
        let schedules = program.schedules.iter();
        // The automatic ones take long to compile, so only a long run tries them, at one level.
        let tries_automatic = is_long() && natives.is_empty();
        let is_tried = |name: &str| {
            !name.ends_with("gpu") && (!["unaided", "estimated"].contains(&name) || tries_automatic)
        };
        for schedule in schedules.filter(|it| it.name.as_deref().is_none_or(is_tried)) {
            natives.push(or_panic(or_panic(program.lower_under(schedule)).native()));
        }
    }

    let is_brief = case.setups == FAR_REACHING && !is_long();
    let count = if is_brief { 1 } else { case.setups.len() };
    for (line, seed) in case.setups[..count]
        .iter()
        .zip((1..).filter(|&seed| halide_harness::fits_doubtful_reads(seed)))
    {
        let mut setup: Setup = or_panic(line.parse());
        (setup.scalars, setup.seed) = (case.scalars.to_vec(), seed);
        let mut arguments = or_panic(programs[0].arguments(&setup));
        fill_floats(&mut arguments, &case.floats);
        let expected = or_panic(programs[0].evaluate(&arguments));
        record(name, seed, &case, &expected);
        for native in &natives {
            let mut found = arguments.clone();
            or_panic(native.run(&mut found));
            forgive(&expected, &mut found, case.tolerance);
            or_panic(compare(&expected, &found, 0.0).map_err(|why| format!("{why} with {line}")));
        }
    }
}

/// Writes a case for `tests/tests/recorded_gallery.rs`, if `HALIDE_RECORDINGS` names a folder.
fn record(name: &str, seed: u64, case: &Case, arguments: &[Arg]) {
    let Some(folder) = std::env::var_os("HALIDE_RECORDINGS") else {
        return;
    };
    let (mut words, mut scalars) = (vec![case.tolerance.to_bits()], case.scalars.iter());
    let (output, inputs) = arguments.split_last().expect("the output comes last");
    for argument in [output].into_iter().chain(inputs) {
        let Some(array) = argument.array() else {
            words.extend(scalars.next().map(|scalar| scalar.to_bits()));
            continue;
        };
        words.extend(
            array
                .axes
                .iter()
                .flat_map(|axis| [axis.min as u64, axis.extent as u64]),
        );
        words.extend(
            array
                .values
                .iter()
                .map(|&value| number(value, array).to_bits()),
        );
    }
    let folder = Path::new(&folder).join(name);
    fs::create_dir_all(&folder).unwrap();
    let bytes = Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes));
    fs::write(folder.join(seed.to_string()), bytes).unwrap();
}

fn number(value: Value, &Array { scalar, .. }: &Array) -> f64 {
    match scalar.is_float() {
        true => value.as_float(scalar),
        false => value.as_int(scalar) as f64,
    }
}

fn fill_floats(arguments: &mut [Arg], range: &Range<f64>) {
    let mut random = fastrand::Rng::with_seed(0);
    for argument in arguments {
        if let Arg::Buffer(array) = argument
            && array.scalar.is_float()
        {
            let mut value = || range.start + (range.end - range.start) * random.f64();
            array
                .values
                .fill_with(|| Value::float(array.scalar, value()));
        }
    }
}

/// Sets each value of the output that is within the tolerance to the expected one.
fn forgive(expected: &[Arg], found: &mut [Arg], tolerance: f64) {
    let ([.., Arg::Buffer(expected)], [.., Arg::Buffer(found)]) = (expected, found) else {
        panic!("the output comes last");
    };
    let number = |value| number(value, expected);
    for (expected, found) in expected.values.iter().zip(&mut found.values) {
        if (number(*expected) - number(*found)).abs() <= tolerance {
            *found = *expected;
        }
    }
}
