use crate::{call, pipeline};
use halide_harness::{check, nest, refusal};

const DIVISORS: [i64; 5] = [2, 0, 3, 0, 4];

/// What every schedule gives for an output of a width, on a row of [`DIVISORS`].
fn row(body: &str, schedules: &[&str], width: i64) -> Result<Vec<i128>, String> {
    call(
        &pipeline("", body, schedules),
        &[5, 1],
        |x, _| DIVISORS[x as usize],
        &[width, 1],
    )
}

#[test]
fn each_kind_of_panic_has_its_message() {
    let cases = [
        ("9 / v", "attempt to divide by zero"),
        ("9i32.rem_euclid(v)", "a divisor of zero"),
        (
            "(i32::MIN + v) / (v - 1)",
            "attempt to divide with overflow",
        ),
        ("5.clamp(1, v)", "the least value of a clamp"),
        ("v.ilog2() as i32", "must be positive"),
        ("(v - 1).isqrt()", "cannot be negative"),
        ("[1, 2][(2 - v) as usize]", "the len is 2"),
        ("[x, y][(2 - v) as usize]", "the len is 2"),
        (
            "{ let mut a = [0; 2]; a[(2 - v) as usize] = 1; a[0] }",
            "the len is 2",
        ),
        (
            "(v as u8).checked_sub(1).unwrap() as i32",
            "on a `None` value",
        ),
        (
            "(v as u8).checked_sub(1).expect(\"too dark\") as i32",
            "too dark (in `out`, at line 2)",
        ),
        (
            "{ assert!(v > 0, \"{v} of {}\", input.width()); v }",
            "… of 5",
        ),
        (
            "match v { 1.. => 1, _ => unreachable!() }",
            "entered unreachable code",
        ),
        ("{ let _unused = 9 / v; 1 }", "attempt to divide by zero"),
        ("(0..v + 9).step_by(v as usize).sum()", "step != 0"),
        (
            "(0..x + 1).map(|i| 9 / input(i, y) as i32).sum()",
            "attempt to divide by zero",
        ),
        (
            "{ let mut n = 9; while 8 / v < n { n -= v; } n }",
            "attempt to divide by zero",
        ),
    ];
    for (value, message) in cases {
        let body = format!("let out = |x, y| {{ let v = input(x, y) as i32; {value} }};");
        let schedules = ["", "out.vectorize(x, 2).parallel(y);"];
        assert!(row(&body, &schedules, 1).is_ok(), "{value}");
        let error = row(&body, &schedules, 2).unwrap_err();
        assert!(error.contains(message), "{value}: {error}");
    }
}

#[test]
fn a_point_that_only_lies_in_a_box_fails_nothing() {
    let schedules = [
        "",
        "f.compute_root().vectorize(x, 4); g.compute_root();",
        "f.compute_at(out, y);",
    ];
    let start = "let f = |x, y| 240 / input(x, y); let g = |x, y| f(x, y) as i32;";
    let even = format!("{start} let out = |x, y| g(2 * x, y);");
    assert_eq!(row(&even, &schedules, 3), Ok(vec![120, 80, 60]));
    let tested = format!("{start} let out = |x, y| if input(x, y) > 0 {{ g(x, y) }} else {{ 0 }};");
    assert_eq!(row(&tested, &schedules, 5), Ok(vec![120, 0, 80, 0, 60]));
    check(&pipeline("", &tested, &schedules));
    let all = format!("{start} let out = |x, y| g(x, y);");
    assert!(row(&all, &schedules, 2).unwrap_err().contains("in `f`"));
}

#[test]
fn a_search_fails_only_before_its_find() {
    let body = "let out = |x, y| (x..5).any(|i| 6 / input(i, y) == 3) as i32;";
    assert_eq!(row(body, &["", "out.vectorize(x, 2);"], 1), Ok(vec![1]));
    assert!(row(body, &[""], 2).is_err());
    assert_eq!(row(&body.replace("x..5", "0..5"), &[""], 1), Ok(vec![1]));
}

#[test]
fn a_step_of_an_update_reports_its_failure() {
    let body = "let mut counts = |bin| 0;
                for i in 0..LENGTH { counts[(12 / input(i, 0)) as i32] += 1; }
                let out = |x, y| counts(x + 6);";
    let schedules = [
        "",
        "counts.compute_root().update(0).atomic().parallel(i);",
        "counts.compute_root().update(0).split(i, io, ii, 2).rfactor(io, part).compute_root();",
    ];
    assert_eq!(
        row(&body.replace("LENGTH", "input.height()"), &schedules, 1),
        Ok(vec![1])
    );
    assert!(
        row(&body.replace("LENGTH", "input.width()"), &schedules, 1)
            .unwrap_err()
            .contains("in `counts`")
    );
}

#[test]
fn a_failing_update_with_unread_slices_is_computed_whole() {
    let body = "let mut f = |x, y| 0;
                for (x, y) in f.domain() { f[(x, y)] += 240 / input(x, y) as i32; }
                let out = |x, y| f(STEP * x, y);";
    let (sparse, dense) = (body.replace("STEP", "2"), body.replace("STEP", "1"));
    assert!(row(&sparse, &["", "f.compute_root();"], 2).is_err());
    assert!(row(&sparse, &[], 2).is_err());
    assert!(refusal(&pipeline("", &sparse, &["f.compute_at(out, x);"])).contains("can fail"));
    assert_eq!(
        row(&dense, &["", "f.compute_at(out, x);"], 1),
        Ok(vec![120])
    );
}

#[test]
fn a_stage_that_fails_over_its_box_is_not_cloned() {
    let body = "let mut f = |x, y| 240 / input(x, y) as i32;
                f[(0, 0)] = 1;
                let g = |x, y| f(x + 9, y);
                let out = |x, y| f(x, y) + g(x, y);";
    let message = refusal(&pipeline("", body, &["f.clone_for(g);"]));
    assert!(message.contains("cannot be computed twice"), "{message}");
}

#[test]
fn checks_that_are_proved_or_made_on_entry_leave_nothing_in_the_loops() {
    let values = [
        "input(x, y) as i32 / d",
        "if d > 0 { 9 % d } else { unreachable!() }",
        "[1, 2, 3, 4][input(x, y) as usize / 64]",
        "[1, 2, d][y as usize]",
        "{ let v = input(x, y) as i32; if v != 0 { 9 / v } else { 0 } }",
        "(input(x, y) as i32).checked_div(x).unwrap_or(0)",
        "(0..d).map(|i| input(x + i, y) as i32 / d).sum()",
        "input((input(x, y) as i32).clamp(0, input.width() - 1), y) as i32",
    ];
    for value in values {
        let source = pipeline("d: i32", &format!("let out = |x, y| {value};"), &[""]);
        assert!(!nest(&source, "build loops").contains("failure"), "{value}");
    }
}
