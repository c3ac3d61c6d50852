//! A list gives the same items however the stages that feed it are scheduled.

use halide_harness::{check, nest};

/// The local maxima of a blur with their heights, beside the blur itself and how many there are.
fn peaks(schedules: &str) -> String {
    format!(
        "#[pipeline] fn peaks(input: In<u8, 2>) -> (Vec<([i32; 2], u16)>, Out<u16, 2>, usize) {{
            let src = input.repeat_edge();
            let rows = |x, y| src(x - 1, y) as u16 + src(x + 1, y) as u16;
            let blur = |x, y| rows(x, y - 1) + rows(x, y + 1);
            let is_peak = |x, y| blur(x, y) > blur(x - 1, y).max(blur(x, y - 1));
            let found: Vec<_> = input
                .range(1)
                .flat_map(|y| input.range(0).map(move |x| [x, y]))
                .filter(|&[x, y]| is_peak(x, y))
                .map(|[x, y]| ([x, y], blur(x, y)))
                .collect();
            let (half, count) = (|x, y| blur(x, y) / 2, found.len());
            {schedules}
            (found, half, count)
        }}"
    )
}

#[test]
fn on_cpus() {
    check(&peaks(
        r#"#[schedule(empty)] {}
        #[schedule(stored)] {
            blur.compute_root().split(y, yo, yi, 4).parallel(yo).vectorize(x, 8);
            rows.store_at(blur, yo).compute_at(blur, yi).vectorize(x, 8);
        }
        #[schedule(fused)] {
            let keep = stage_named("list.keep", 0);
            keep.compute_root().tile([x, y], [xo, yo], [xi, yi], [16, 2]).vectorize(xi, 8);
            is_peak.compute_at(keep, xo);
        }
        #[schedule(side_by_side)] {
            is_peak.compute_root().memoize();
            rows.compute_root().concurrent();
            half.concurrent();
        }"#,
    ));
}

#[test]
fn on_gpus() {
    check(&peaks(
        r#"#[schedule] { auto_gpu(); }
        #[schedule(by_hand)] {
            blur.compute_root().gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]);
            stage_named("list.keep", 0).gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]);
        }"#,
    ));
}

#[test]
fn beside_a_buffer_that_is_changed_in_place() {
    check(
        "#[pipeline] fn p(mut image: InOut<u8, 1>) -> (Vec<i32>, Vec<u8>) {
            for x in image.domain() { image[x] /= 2; }
            let odd = image.range(0).filter(|&x| image(x) % 2 == 1).collect();
            (odd, image.range(0).map(|x| image(x)).filter(|&v| v > 64).collect())
        }",
    );
}

const BRIGHT: &str = "#[pipeline] fn p(input: In<u8, 2>) -> Vec<[i32; 2]> {
    SCHEDULE
    let row = |y: i32, _: ()| input.range(0).filter(move |&x| input(x, y) > 9).map(move |x| [x, y]);
    input.range(1).flat_map(|y| row(y, ())).collect()
}";

#[test]
fn a_list_is_vectorised_and_parallel_with_any_schedule_or_none() {
    for schedule in ["", "#[schedule] {}"] {
        let code = nest(&BRIGHT.replace("SCHEDULE", schedule), "build loops");
        let stages = Vec::from_iter(code.split("produce ").skip(1));
        let loops = |name: &str| stages.iter().find(|it| it.starts_with(name)).unwrap();
        for name in ["list.keep", "list.mask"] {
            assert!(loops(name).contains("vectorized"), "{code}");
        }
        for name in ["list.keep", "list.mask", "output"] {
            assert!(loops(name).contains("parallel"), "{code}");
        }
    }
}

/// Each of these, and whether its loop can be cut into rows with no change to the result's bits.
const FOLDS: [(&str, &str, bool); 17] = [
    ("u64", "POINTS.map(|(x, y)| at(x, y) as u64).sum()", true),
    (
        "u32",
        "YS.map(|y| XS.map(|x| at(x, y) as u32).sum::<u32>()).sum()",
        true,
    ),
    ("u32", "XS.map(|x| at(x, 0) as u32).sum()", true),
    (
        "usize",
        "POINTS.filter(|&(x, y)| at(x, y) > 9).count()",
        true,
    ),
    ("Option<u8>", "POINTS.map(|(x, y)| at(x, y)).min()", true),
    ("bool", "POINTS.any(|(x, y)| at(x, y) == 9)", true),
    ("bool", "YS.all(|y| XS.all(|x| at(x, y) > 0))", true),
    (
        "f32",
        "POINTS.map(|(x, y)| real(x, y)).fold(0.0, f32::max)",
        true,
    ),
    (
        "Option<f32>",
        "POINTS.map(|(x, y)| real(x, y)).reduce(f32::min)",
        true,
    ),
    (
        "Option<(i32, i32)>",
        "POINTS.max_by_key(|&(x, y)| at(x, y))",
        true,
    ),
    (
        "Option<i32>",
        "XS.filter(|&x| at(x, 0) > 9).min_by_key(|&x| at(x, 1))",
        true,
    ),
    (
        "Option<(f32, i32)>",
        "POINTS.map(|(x, y)| (real(x, y), x)).max_by(|a, b| a.0.total_cmp(&b.0))",
        true,
    ),
    (
        "([i32; 2], f32, u32)",
        "let (mut place, mut least, mut most, mut n) = ([0, 0], 1.0, 0.0f32, 0);
        for y in YS { for x in XS {
            if real(x, y) < least { (least, place) = (real(x, y), [x, y]); }
            most = most.max(real(x, y));
            n ^= at(x, y) as u32;
        } }
        (place, most, n)",
        true,
    ),
    ("f32", "POINTS.map(|(x, y)| real(x, y)).sum()", false),
    (
        "u32",
        "POINTS.fold(0, |hash, (x, y)| hash * 31 + at(x, y) as u32)",
        false,
    ),
    // A NaN that comes first is never replaced.
    (
        "Option<f32>",
        "POINTS.map(|(x, y)| real(x, y)).reduce(|a, b| if b > a { b } else { a })",
        false,
    ),
    // What is kept is not the key that was compared.
    (
        "u8",
        "POINTS.fold(0, |best, (x, y)| if at(x, y) > best { at(x, y) / 2 } else { best })",
        false,
    ),
];

#[test]
fn a_fold_is_vectorised_and_parallel_where_that_keeps_its_bits() {
    for (returned, body, is_cut) in FOLDS {
        let body = body
            .replace("POINTS", "YS.flat_map(|y| XS.map(move |x| (x, y)))")
            .replace("XS", "at.range(0)")
            .replace("YS", "at.range(1)");
        let source = |schedules: &str| {
            format!(
                "#[pipeline] fn p(at: In<u8, 2>, real: In<f32, 2>) -> {returned} {{ {schedules} {body} }}"
            )
        };
        for schedule in ["", "#[schedule] {}"] {
            let code = nest(&source(schedule), "build loops");
            let is_fast = code.contains("vectorized") && code.contains("parallel");
            assert_eq!(is_fast, is_cut, "{schedule} {body}");
        }
        check(&source(
            "#[schedule(empty)] {} #[schedule(gpu)] { auto_gpu(); }",
        ));
    }
}
