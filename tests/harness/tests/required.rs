//! What a tile requires of its input is the least box around the points that the evaluator reads.

use halide_harness::{
    Arg, Array, Program, Scalar, Setup, Value, check_with, host_targets, or_panic,
};
use halide_interpret::evaluate;

const BOUNDARIES: [&str; 5] = [
    "repeat_edge()",
    "repeat_image()",
    "mirror_image()",
    "mirror_interior()",
    "constant_exterior(7)",
];

/// A `(min, extent)`.
type Side = (i64, i64);

fn parse(parameters: &str, rank: usize, body: &str) -> Program {
    let source = format!(
        "#[pipeline] fn f(input: In<u8, {rank}>, {parameters}) -> Out<u8, {rank}> {{ {body} out }}"
    );
    or_panic(Program::parse(&source, &host_targets()[0]))
}

/// Checks one tile of the output `whole`.
#[track_caller]
fn check_tile(program: &Program, input: &[Side], scalars: &[f32], [tile, whole]: [&[Side]; 2]) {
    let image = Array::from_fn(Scalar::U8, input, |_| Value::default());
    let output = Array {
        within: Some(whole.to_vec()),
        ..Array::blank(Scalar::U8, 1, tile)
    };
    let mut arguments = vec![Arg::from(image)];
    arguments.extend(
        scalars
            .iter()
            .map(|&it| Arg::scalar(Value::float(Scalar::F32, it.into()))),
    );
    arguments.push(output.into());

    let required = or_panic(or_panic(program.required(&arguments))).remove(0);
    let read = or_panic(evaluate(&program.pipeline, &mut arguments))
        .read
        .remove(0);
    let is_tight = match &read {
        Some(read) => required == *read,
        None => required.iter().any(|side| side.1 == 0),
    };
    assert!(
        is_tight,
        "{tile:?} of {whole:?} reads {read:?} of {input:?} with {scalars:?}, but requires {required:?}\n{}",
        program.source
    );
}

/// Every tile of a row that is one of a few lengths long.
fn tiles_of((min, extent): Side) -> impl Iterator<Item = Side> {
    let starting_at = move |start| [1, 2, 5, 13].map(|length| (start, length));
    (min..min + extent)
        .flat_map(starting_at)
        .filter(move |(start, length)| start + length <= min + extent)
}

/// The tiles lie inside the image, across its edges, and more than a period beyond them.
#[test]
fn through_every_boundary_condition() {
    let whole = (-25, 55);
    for boundary in BOUNDARIES {
        let on_stage = boundary
            .replace("()", "_in((input.range(0),))")
            .replace("(7)", "_in((input.range(0),), 7)");
        for source in [format!("input.{boundary}"), format!("copy.{on_stage}")] {
            let program = parse(
                "",
                1,
                &format!(
                    "let copy = |x| input(x); let src = {source};
                     let out = |x| src(x - 1) ^ src(x) ^ src(x + 1);"
                ),
            );
            for input in [(0, 1), (0, 2), (0, 9), (-3, 8)] {
                for tile in tiles_of(whole) {
                    check_tile(&program, &[input], &[], [&[tile], &[whole]]);
                }
            }
        }
    }
}

#[test]
fn through_resizes() {
    let scale = "let scale = input.width() as f32 / width as f32;";
    let nearest = "let out = |x| input(x * input.width() / width);";
    let centred = "let out = |x| input((2 * x + 1) * input.width() / (2 * width));";
    let clamped = format!(
        "{scale} let out = |x| input(((x as f32 * scale) as i32).clamp(0, input.width() - 1));"
    );
    let unclamped = format!("{scale} let out = |x| input((x as f32 * scale) as i32);");
    let linear = BOUNDARIES.map(|boundary| {
        format!(
            "{scale} let src = input.{boundary};
             let left = |x| ((x as f32 + 0.5) * scale - 0.5).floor() as i32;
             let out = |x| src(left(x)) ^ src(left(x) + 1);"
        )
    });
    let others = [nearest.to_owned(), centred.to_owned(), clamped, unclamped];
    for body in others.iter().chain(&linear) {
        let program = parse("#[extent_of(out, 0)] width: i32", 1, body);
        for (from, to) in [(20, 47), (47, 31), (30, 30), (60, 30)] {
            for tile in tiles_of((0, to)) {
                check_tile(&program, &[(0, from)], &[], [&[tile], &[(0, to)]]);
            }
        }
    }
}

#[test]
fn through_halving_and_doubling() {
    for boundary in BOUNDARIES {
        let body = format!(
            "let src = input.{boundary};
             let half = |x| (-2..=2).map(|i| src(2 * x + i)).fold(0, |a, b| a ^ b);
             let out = |x: i32| half(x.div_euclid(2)) ^ half(x.div_euclid(2) + 1);"
        );
        let program = parse("", 1, &body);
        for tile in tiles_of((0, 40)) {
            check_tile(&program, &[(0, 40)], &[], [&[tile], &[(0, 40)]]);
        }
    }
}

#[test]
fn through_affine_warps() {
    let image = [(0, 60), (0, 50)];
    let matrices = [
        [0.8, 0.6, -9.0, -0.6, 0.8, 21.0],
        [-1.0, 0.0, 59.0, 0.0, -1.0, 49.0],
        [0.0, 1.25, -3.5, 0.75, 0.0, 0.25],
        [0.5, -0.25, 20.0, 0.125, 0.5, 4.0],
    ];
    // Where a warp leaves a constant exterior, the box of a slanted tile has corners that it does not read.
    for boundary in &BOUNDARIES[..4] {
        let body = format!(
            "let src = input.{boundary};
             let u = |x, y| (a * x as f32 + b * y as f32 + c).floor() as i32;
             let v = |x, y| (d * x as f32 + e * y as f32 + f).floor() as i32;
             let out = |x, y| {{
                 let (i, j) = (u(x, y), v(x, y));
                 src(i, j) ^ src(i + 1, j) ^ src(i, j + 1) ^ src(i + 1, j + 1)
             }};"
        );
        let program = parse("a: f32, b: f32, c: f32, d: f32, e: f32, f: f32", 2, &body);
        for matrix in matrices {
            for x in (0..60).step_by(10) {
                for y in (0..50).step_by(10) {
                    check_tile(&program, &image, &matrix, [&[(x, 10), (y, 10)], &image]);
                }
            }
        }
    }
}

/// The loops run over a tile, whatever the pipeline asks of the whole.
#[test]
fn a_tile_need_not_meet_the_conditions_on_its_whole() {
    let source = "#[pipeline]
    fn f(
        input: In<u8, 2>,
        #[extent_of(out, 0)] width: i32,
        #[extent_of(out, 1)] channels: i32,
    ) -> Out<u8, 2> {
        assert!(width % 8 == 0 && channels == 3);
        let src = input.mirror_image();
        let out = |x, c| src(width - x, c) ^ src(x - 2, channels - c);
        #[schedule]
        { out.vectorize(x, 8).unroll_all(c); }
        #[schedule(bounded)]
        { out.bound(x, 0..width).vectorize(x, 8); }
        out
    }";
    let tiles = (0..12).map(|tile| Setup {
        tile: Some(tile),
        ..Setup::sized(&[24, 3])
    });
    let setups = Vec::from_iter(tiles.chain([Setup::sized(&[24, 3])]));
    check_with(source, &host_targets()[..1], &setups);
}
