//! A list or a value is an `Err` exactly where Rust would panic.

use halide_core::ir::{Scalar, Target};
use halide_harness::{Arg, Array, Program, Stop, Value, check_with, host_targets, or_panic};

/// The input is `[5, 4, 3, 2, 1, 0, 1, 2]` for as far as `input.range(0)` goes.
fn succeeds(returned: &str, body: &str, n: i32, target: &Target) -> bool {
    let source = format!(
        "#[pipeline] fn p(input: In<i32, 1>, n: i32) -> {returned} {{ #[schedule(empty)] {{}} {body} }}"
    );
    let program = or_panic(Program::parse(&source, target));
    let mut arguments = or_panic(program.arguments(&halide_harness::Setup::sized(&[8])));
    let value = |at: &[i64]| Value::int(Scalar::I32, (at[0] - 5).abs().into());
    arguments[0] = Array::from_fn(Scalar::I32, &[(0, 8)], value).into();
    arguments[1] = Arg::scalar(Value::int(Scalar::I32, n.into()));
    let is_ok = |result: Result<(), Stop>| match result {
        Ok(()) => true,
        Err(Stop::Refused { .. }) => false,
        Err(stop) => panic!("{stop}\n{source}"),
    };
    let expected = is_ok(program.evaluate(&arguments).map(drop));
    for schedule in 0..program.schedules.len() {
        let native = or_panic(or_panic(program.lower(schedule)).native());
        assert_eq!(
            is_ok(native.run(&mut arguments.clone())),
            expected,
            "{source}"
        );
    }
    if expected {
        let setup = format!("outputs=0..70 inputs=0..70 scalars={n}")
            .parse()
            .unwrap();
        let empty = format!("outputs=0..0 inputs=0..0 scalars={n}")
            .parse()
            .unwrap();
        check_with(&source, std::slice::from_ref(target), &[setup, empty]);
    }
    expected
}

#[test]
fn only_the_panics_that_rust_reaches_fail_a_call() {
    let target = host_targets().remove(0);
    // Each has an `n` for which Rust gives a result, and then one for which it panics.
    let cases = [
        (
            "Vec<i32>",
            "XS.map(|x| 60 / (input(x) + n)).collect()",
            [1, 0],
        ),
        (
            "Vec<i32>",
            "XS.filter(|&x| 60 % (input(x) + n) == 0).collect()",
            [1, -4],
        ),
        (
            "Vec<i32>",
            "XS.map(|x| input(x)).filter(|&v| v != n).map(|v| 60 / v).collect()",
            [0, 1],
        ),
        (
            "Vec<i32>",
            "XS.filter(|&x| input(x) > 9).map(|x| x / n).chain(XS.map(|x| x / (n - 1))).collect()",
            [0, 1],
        ),
        (
            "Vec<i32>",
            "XS.filter(|&x| 60 / input(x) > 0).take(n as usize).collect()",
            [5, 6],
        ),
        (
            "Vec<i32>",
            "XS.map(|x| 60 / input(x)).take_while(|&v| v < n).collect()",
            [60, 61],
        ),
        (
            "Vec<i32>",
            "XS.skip_while(|&x| 60 / input(x) < n).collect()",
            [60, 61],
        ),
        (
            "Vec<i32>",
            "XS.filter(|&x| input(x) == n).map(|x| input(x + 3)).collect()",
            [4, 2],
        ),
        (
            "usize",
            "if n > 0 { XS.map(|x| 60 / input(x)).collect::<Vec<_>>().len() } else { 0 }",
            [0, 1],
        ),
        ("i32", "XS.map(|x| 60 / (input(x) + n)).sum()", [1, 0]),
        (
            "Option<i32>",
            "XS.max_by_key(|&x| 60 / (input(x) + n))",
            [1, -2],
        ),
        ("bool", "XS.any(|x| 60 / input(x) == n)", [30, 7]),
    ];
    for (returned, body, values) in cases {
        let body = body.replace("XS", "input.range(0)");
        // Only a pipeline that returns a `Vec` has lists.
        let (returned, body) = match returned {
            "usize" => ("(usize, Vec<i32>)", format!("({body}, Vec::new())")),
            _ => (returned, body),
        };
        let outcomes = values.map(|n| succeeds(returned, &body, n, &target));
        assert_eq!(outcomes, [true, false], "{body}");
    }
}

#[test]
fn a_fold_that_can_fail_may_read_a_grid_that_is_returned_too() {
    let target = host_targets().remove(0);
    let body = "let grid = |x| input(x) + n; (grid, input.range(0).map(|x| 60 / grid(x)).sum())";
    let outcomes = [1, 0].map(|n| succeeds("(Out<i32, 1>, i32)", body, n, &target));
    assert_eq!(outcomes, [true, false]);
}
