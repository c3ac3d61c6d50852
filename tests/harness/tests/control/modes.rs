use crate::{check_body, pipeline};
use halide_harness::{check, nest};

const TYPES: &str =
    "enum Blend { Darken, Screen, Mix(u8) } enum Sparse { Low = -4, Middle = 9, High = 10 }\n";

const BLENDED: &str = "let src = input.repeat_edge();
    let out = |x, y| {
        let (a, b) = (src(x, y) as i32, src(x + 1, y) as i32);
        let mixed = match blend {
            Blend::Darken => a.min(b),
            Blend::Screen => a + b - a * b / 255,
            Blend::Mix(weight) => a * weight as i32 + b,
        };
        if let Some(floor) = floor { mixed ^ floor } else { mixed }
    };";

#[test]
fn every_mode_gives_its_values() {
    let schedules = ["", "out.vectorize(x, 8).parallel(y);", "out.unroll(x, 2);"];
    for parameters in [
        "blend: Blend, floor: Option<i32>",
        "floor: Option<i32>, blend: &Blend",
    ] {
        let body = BLENDED.replace("weight as", "weight.clone() as");
        check(&format!(
            "{TYPES}{}",
            pipeline(parameters, &body, &schedules)
        ));
    }
    let body = "let out = |x, y| match (mode, level) {
        (Sparse::Low, _) => input(x, y) as i32,
        (Sparse::Middle, 0 | 3) => (0..input(x, y) as i32 % 4).sum(),
        (_, 1) => -x,
        _ => input(x + 2, y) as i32 * mode as i32,
    };";
    check(&format!(
        "{TYPES}{}",
        pipeline("mode: Sparse, level: u8", body, &schedules)
    ));
}

#[test]
fn more_modes_than_copies_are_still_right() {
    let body = "let out = |x, y| steps.iter().fold(input(x, y) as i32, |v, &on| if on { v * 3 } else { v + x });";
    check_body("steps: [bool; 7]", body);
}

#[test]
fn no_inner_loop_tests_a_mode() {
    let source = pipeline(
        "blend: Blend, floor: Option<i32>",
        BLENDED,
        &["out.vectorize(x, 8);"],
    );
    let code = nest(&format!("{TYPES}{source}"), "simplify the copies");
    // The code for outputs narrower than a vector keeps its tests.
    let (wide, _) = code.split_once("\n        else:").expect(&code);
    let stores = Vec::from_iter(
        wide.lines()
            .filter(|line| line.trim_start().starts_with("out[")),
    );
    assert!(stores.len() >= 6, "{code}");
    assert!(
        stores.iter().all(|store| !store.contains("select")),
        "{code}"
    );
}
