use crate::{check_body, pipeline};
use halide_harness::{counters, nest};

#[test]
fn a_loop_never_runs_for_a_spare_lane_or_an_untaken_branch() {
    let steps = "{ let (mut n, mut steps) = (src(x, y) as u32 % 16, 0);
                   while n != 1 { n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 }; steps += 1; }
                   steps }";
    let start = "let src = input.constant_exterior(0);";
    check_body(
        "",
        &format!("{start} let out = |x, y| if src(x, y) % 16 == 0 {{ 0 }} else {steps};"),
    );
    let inlined = format!(
        "{start} let steps = |x, y| {steps};
                           let out = |x, y| if src(x, y) % 16 == 0 {{ 0 }} else {{ steps(x, y) }};"
    );
    halide_harness::check(&pipeline("", &inlined, &["out.vectorize(x, 8);"]));
}

#[test]
fn jumps_leave_nested_loops() {
    check_body(
        "",
        "let out = |x, y| {
        let (mut v, mut total) = (input(x, y) as i32, 0);
        let found = 'outer: loop {
            let mut w = v;
            while w > 0 {
                w /= 5;
                total += 1;
                if w == 3 { break 'outer -1; }
                if w == 7 { break; }
            }
            if total > 9 { return total; }
            if v == 0 { break total; }
            v /= 7;
        };
        found * 100 + v
    };",
    );
}

#[test]
fn a_search_stops_at_its_first_find() {
    let body = "let out = |x, y| (0..i32::MAX).find(|root| root * root > input(x, y) as i32).unwrap_or(-1);";
    check_body("", body);
    check_body("", &body.replace("0..i32::MAX", "x % 2.."));
}

#[test]
fn a_counter_bounds_the_reads_of_a_stored_stage() {
    let body = "let src = input.repeat_edge();
                let f = |x, y| src(x, y) / 2;
                let out = |x, y| { let mut i = 0; while i < 8 && f(x + i, y) > 20 { i += 1; } i };";
    halide_harness::check(&pipeline(
        "",
        body,
        &["f.compute_root(); out.vectorize(x, 8);"],
    ));
}

#[test]
fn a_reduction_is_computed_once() {
    let body = "let out = |x, y| {
        let mean = (0..100).map(|i| input(i, y) as i32).sum::<i32>() / 100;
        (0..100).map(|i| if i > 0 { (input(i, y) as i32 - mean).abs() } else { mean }).sum::<i32>()
    };";
    assert_eq!(
        counters(&pipeline("", body, &[""]), &[1, 1]).loads["input"],
        199
    );
}

#[test]
fn a_costly_arm_is_skipped() {
    let body = "let out = |x, y| if input(x, y) as i32 > limit { (0..100).map(|i| input(x + i, y) as i32).sum() } else { 0 };";
    check_body("limit: i32", body);
    let never = pipeline(
        "",
        &body.replace("as i32 > limit", "as i32 * x > 9999"),
        &[""],
    );
    assert!(counters(&never, &[5, 2]).loads["input"] <= 2 * 10);

    let cheap = "let out = |x, y| if input(x, y) > 9 { input(x, y) as i32 * 3 } else { 0 };";
    assert!(!nest(&pipeline("", cheap, &[""]), "build loops").contains("arm"));
}

#[test]
fn arms_that_feed_each_other_keep_their_order() {
    check_body(
        "",
        "let out = |x, y| {
        let (v, mut a, mut b) = (input(x, y) as f32, 1.0f32, 2.0f32);
        if v > 99.0 { a = (v / 99.0).exp().sin(); b = v.ln().cos(); }
        if v < 200.0 { a = (a + b).exp().cos(); }
        if v > 99.0 { b = (a * b).exp().sin(); }
        (a * 1000.0 + b * 10.0) as i32
    };",
    );
}

#[test]
fn a_stopped_lane_keeps_what_is_used_after_the_loop() {
    for result in ["steps", "z as i32", "steps * 1000 + z as i32"] {
        let body = format!(
            "let out = |x, y| {{
                let (mut z, mut steps) = (0.0f32, 0);
                while steps < 40 && z * z < 900.0 {{ z = z * z + input(x, y) as f32 / 200.0; steps += 1; }}
                {result}
            }};"
        );
        check_body("", &body);
    }
}
