//! Loops that end, branches that skip, narrowed reads and failures, under several schedules.

mod loops;

use halide_harness::check;

/// A pipeline over an image of bytes, whose body defines `out`. `schedule` stands after the body.
fn pipeline(parameters: &str, body: &str, schedules: &[&str]) -> String {
    let blocks = schedules
        .iter()
        .enumerate()
        .map(|(place, schedule)| match place {
            0 => format!("#[schedule] {{ {schedule} }}\n"),
            _ => format!("#[schedule(other_{place})] {{ {schedule} }}\n"),
        });
    let blocks = String::from_iter(blocks);
    format!(
        "#[pipeline] fn tested(input: In<u8, 2>, {parameters}) -> Out<i32, 2> {{\n{body}\n{blocks} out }}"
    )
}

/// Checks a body serially, in vectors of two kinds, and under the automatic schedule.
#[track_caller]
fn check_body(parameters: &str, body: &str) {
    let schedules = [
        "",
        "out.vectorize(x, 8).tail(Tail::Guard).parallel(y);",
        "out.tile([x, y], [xo, yo], [xi, yi], [4, 2]).vectorize_all(xi).vectorize_all(yi);",
    ];
    check(&pipeline(parameters, body, &schedules));
    check(&pipeline(parameters, body, &[]));
}
