//! Loops that end, branches that skip, narrowed reads and failures, under several schedules.

mod arrays;
mod failures;
mod loops;
mod modes;
mod reads;

use halide_core::ir::Scalar;
use halide_harness::{Arg, Array, Program, Setup, Stop, Value, check, host_targets, or_panic};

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

/// The output, or the error's message, for an input of these extents and values. All schedules must agree.
#[track_caller]
fn call(
    source: &str,
    given: &[i64],
    value: fn(i64, i64) -> i64,
    wanted: &[i64],
) -> Result<Vec<i128>, String> {
    let program = or_panic(Program::parse(source, &host_targets()[0]));
    let mut arguments = or_panic(program.arguments(&Setup::sized(wanted)));
    let region = [(0, given[0]), (0, given[1])];
    let input = Array::blank(Scalar::U8, 1, &region)
        .filled(|at, _| Value::int(Scalar::U8, value(at[0], at[1]).into()));
    arguments[0] = Arg::Buffer(input);
    let outcome = |run: &dyn Fn(&mut [Arg]) -> Result<(), Stop>| {
        let mut arguments = arguments.clone();
        match (run(&mut arguments), arguments.pop()) {
            (Ok(()), Some(Arg::Buffer(output))) => Ok(Vec::from_iter(
                output.values.iter().map(|it| it.as_int(Scalar::I32)),
            )),
            (Err(Stop::Refused { message, .. }), _) => Err(message),
            (other, _) => panic!("{other:?}"),
        }
    };
    let run = |schedule| {
        let native = or_panic(or_panic(program.lower(schedule)).native());
        outcome(&|arguments| native.run(arguments))
    };
    let result = run(0);
    for schedule in 1..program.schedules.len() {
        assert_eq!(
            run(schedule).ok(),
            result.clone().ok(),
            "schedule {schedule}"
        );
    }
    if let Ok(values) = &result {
        let evaluated = outcome(&|arguments| {
            halide_interpret::evaluate(&program.pipeline, arguments).map(drop)
        });
        assert_eq!(evaluated.as_ref(), Ok(values));
    }
    result
}
