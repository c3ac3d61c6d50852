use crate::{call, check_body, pipeline};
use halide_harness::{check, counters};

/// The values of a body on a 6 by 3 input of `10 * y + x`, for an output of a width.
fn row(body: &str, width: i64) -> Result<Vec<i128>, String> {
    let source = pipeline(
        "",
        &format!("let (w, h) = (input.width(), input.height()); {body}"),
        &["", "out.vectorize(x, 4);"],
    );
    check(&source);
    call(&source, &[6, 3], |x, y| 10 * y + x, &[width, 1])
}

#[test]
fn tests_of_coordinates_narrow_reads() {
    let cases: [(&str, i64, &[i128]); 8] = [
        (
            "if x == 0 { 9 } else { input(x - 1, y) }",
            7,
            &[9, 0, 1, 2, 3, 4, 5],
        ),
        (
            "if x != w - 1 { input(x + 1, y) } else { 9 }",
            6,
            &[1, 2, 3, 4, 5, 9],
        ),
        (
            "match x { 0 => 8, 1 => 9, _ => input(x - 2, y) }",
            4,
            &[8, 9, 0, 1],
        ),
        (
            "if x == 0 || x == w - 1 { 9 } else { input(x - 1, y) + input(x + 1, y) }",
            6,
            &[9, 2, 4, 6, 8, 9],
        ),
        (
            "{ if 2 * x + 1 >= w { return 9; } input(2 * x + 1, y) }",
            5,
            &[1, 3, 5, 9, 9],
        ),
        (
            "if (0..w).contains(&(x - 2)) { input(x - 2, y) } else { 9 }",
            9,
            &[9, 9, 0, 1, 2, 3, 4, 5, 9],
        ),
        (
            "if ((x - 2) as usize) < w as usize { input(x - 2, y) } else { 9 }",
            9,
            &[9, 9, 0, 1, 2, 3, 4, 5, 9],
        ),
        (
            "{ let mut s = 0; for i in -h..=h { if x + i < 0 || x + i >= w { continue; } s += input(x + i, y); } s }",
            3,
            &[6, 10, 15],
        ),
    ];
    for (value, width, expected) in cases {
        let body = format!(
            "let f = |x: i32, y: i32| -> u8 {{ {value} }}; let out = |x, y| f(x, y) as i32;"
        );
        assert_eq!(row(&body, width).as_deref(), Ok(expected), "{value}");
    }
}

#[test]
fn a_read_that_may_not_happen_is_checked_where_it_does() {
    let swapped =
        "let out = |x, y| if x % 2 == 0 { input(x + 1, y) } else { input(x - 1, y) } as i32;";
    assert_eq!(row(swapped, 6), Ok(vec![1, 0, 3, 2, 5, 4]));
    assert!(
        row(swapped, 7)
            .unwrap_err()
            .contains("`input` is too small in dimension 0")
    );

    let through_a_stage = "let right = |x, y| input(x + 2, y) as i32;
                           let out = |x, y| if input(x, y) < LIMIT { right(x, y) } else { -1 };";
    assert_eq!(
        row(&through_a_stage.replace("LIMIT", "4"), 6),
        Ok(vec![2, 3, 4, 5, -1, -1])
    );
    assert!(row(&through_a_stage.replace("LIMIT", "5"), 6).is_err());

    let search = "let out = |x, y| (0..1000).find(|&i| input(i, y) as i32 >= x).unwrap_or(-1);";
    assert_eq!(row(search, 6), Ok(vec![0, 1, 2, 3, 4, 5]));
    assert!(row(search, 7).is_err());
}

#[test]
fn an_index_from_data_is_checked_or_tested() {
    let unbounded = "let out = |x, y| input(input(x, y) as i32 * 1_000_000 / 500_000, y) as i32;";
    assert_eq!(row(unbounded, 3), Ok(vec![0, 2, 4]));
    assert!(row(unbounded, 4).is_err());

    let of_a_stored_stage = "let f = |x, y| input(x, y) as i32;
        let out = |x, y| { let i = (input(x, y) as i32).wrapping_mul(0x7000_0001) << 4 >> 3; if i >= 0 && i < w { f(i, y) } else { -1 } };";
    assert_eq!(row(of_a_stored_stage, 4), Ok(vec![0, 2, 4, -1]));
    check(&pipeline(
        "",
        &format!("let w = input.width(); {of_a_stored_stage}"),
        &["f.compute_root();"],
    ));
}

#[test]
fn a_stage_is_computed_only_in_the_rows_that_read_it() {
    let body = "let f = |x, y| input(x, y) as i32 + 1; let out = |x, y| if y % 2 == 0 { f(x, y) } else { x };";
    check(&pipeline(
        "",
        body,
        &[
            "f.compute_at(out, y);",
            "f.compute_root(); out.vectorize(y, 4);",
        ],
    ));
    assert_eq!(
        counters(&pipeline("", body, &["f.compute_at(out, y);"]), &[10, 10]).stores["f.0"],
        50
    );
}

#[test]
fn a_window_that_data_places_is_right_inside_and_across_the_edges() {
    let body = "let src = input.repeat_edge();
        let out = |x, y| {
            let (u, v) = (x + src(x, y) as i32 % 5 - 2, y + src(x, y) as i32 % 2);
            (0..3).map(|i| src(u + i, v) as i32 * (i + 1) - src(u + i, v + 1) as i32).sum()
        };";
    check_body("", body);
    let source = pipeline("", body, &["out.vectorize(x, 8);"]);
    let [before, after] =
        ["copy edges", "unclamp interiors"].map(|pass| halide_harness::nest(&source, pass));
    assert_ne!(before, after);
}
