//! What a list or a value cannot be, and what the error says to write.

use expect_test::expect;
use halide_harness::refusal;

#[test]
fn each_error_says_what_to_write() {
    let cases = [
        (
            "Vec<i32>",
            "(0..n).scan(0, |sum, x| { *sum += input(x); Some(*sum) }).collect()",
        ),
        (
            "Vec<i32>",
            "let mut k = 0; (0..n).map(|x| { k += x; k }).collect()",
        ),
        ("Vec<i32>", "(0..).take_while(|&x| input(x) > 0).collect()"),
        (
            "Vec<i32>",
            "(0..n).flat_map(|y| (0..n).take_while(move |&x| input(x) > y)).collect()",
        ),
        (
            "Vec<i32>",
            "(0..n).filter(|&x| input(x) > 0).zip(0..n).map(|(a, b)| a + b).collect()",
        ),
        ("Vec<i32>", "(0..n).flat_map(|x| 0..input(x)).collect()"),
        (
            "Vec<i32>",
            "let mut all: Vec<i32> = (0..n).collect(); all.sort(); all",
        ),
        (
            "Vec<i32>",
            "let mut all: Vec<i32> = (0..n).collect(); all.push(1); all",
        ),
        (
            "Vec<i32>",
            "let all: Vec<i32> = (0..n).collect(); vec![all[0]]",
        ),
        (
            "Vec<i32>",
            "let all: Vec<i32> = (0..n).collect(); all.iter().map(|x| x + 1).collect()",
        ),
        (
            "Vec<i32>",
            "let mut all = Vec::new(); for x in 0..n { all.push(x); } all",
        ),
        (
            "Vec<i32>",
            "if n > 3 { (0..n).collect() } else { Vec::new() }",
        ),
        (
            "Vec<i32>",
            "#[schedule] { stage_named(\"list.mask\", 0).compute_inline(); } (0..n).collect()",
        ),
        ("Vec<()>", "(0..n).map(|_| ()).collect()"),
        ("Vec<Vec<i32>>", "vec![vec![n]]"),
        ("Option<Vec<i32>>", "None"),
        ("&'static i32", "&0"),
        ("hidden::Point", "hidden::origin()"),
        ("Points", "(0..n).collect()"),
    ];
    let refuse = |(returned, body): (&str, &str)| {
        let source = format!(
            "mod hidden {{ pub struct Point {{ x: i32 }} pub const fn origin() -> Point {{ Point {{ x: 0 }} }} }}
            type Points = Vec<i32>;
            #[pipeline] fn p(input: In<i32, 1>, n: i32) -> {returned} {{ {body} }}"
        );
        refusal(&source) + "\n"
    };
    expect![[r#"
        at `collect`: a list's items are made in parallel, so its iterator cannot be borrowed, `scan` or change a variable: keep running values in a stage with an update, and read that
        at `collect`: a list's items are made in parallel, so its iterator cannot be borrowed, `scan` or change a variable: keep running values in a stage with an update, and read that
        at `collect`: a list's range needs an end: give it one
        at `collect`: inside a list's `flat_map`, an adapter cannot count filtered items or end early: find where the row ends in a stage, and make that the end of its range
        at `collect`: a list cannot `zip` iterators that filter, flatten or chain: `zip` the ranges first, or use `enumerate`
        at `collect`: the end of a range in this list is unbounded: bound it with `.clamp(low, high)`, a mask or a remainder
        at `sort`: the items of this `Vec` exist only once it is returned, so a pipeline can ask only for its `len()`: do the rest with the iterator, before `collect`
        at `push`: the items of this `Vec` exist only once it is returned, so a pipeline can ask only for its `len()`: do the rest with the iterator, before `collect`
        at `all[0]`: the items of this `Vec` exist only once it is returned, so a pipeline can ask only for its `len()`: do the rest with the iterator, before `collect`
        at `iter`: the items of this `Vec` exist only once it is returned, so a pipeline can ask only for its `len()`: do the rest with the iterator, before `collect`
        at `for x in 0..n`: this loop changes a stage, the length of a `Vec` or what a variable refers to, so its range can depend only on constants
        at `n > 3`: this chooses between lengths of a `Vec` or a slice by a value that is known only at run time: use a constant, or an array of `Option`s
        at `compute_inline`: the compiler alone schedules `list.mask`, which gathers a list: schedule `list.keep`, or the stages that the list reads
        at `()`: the items of a list hold nothing: return their `count()`
        at `Vec<i32>`: a result cannot be a `Vec<i32>`: a stage or a list is returned alone or in a tuple, written as `Out<T, N>` or `Vec<T>`
        at `Option<Vec<i32>>`: a result cannot hold a `Vec<i32>`: a stage or a list is returned alone or in a tuple, written as `Out<T, N>` or `Vec<T>`
        at `&'static i32`: a result cannot be a `&i32`: return it by value
        at `hidden::Point`: a `Point` is passed field by field, but `x` is private here: make it `pub` or `pub(crate)`
        at `Points`: a result cannot be a `Vec<i32>`: a stage or a list is returned alone or in a tuple, written as `Out<T, N>` or `Vec<T>`
    "#]].assert_eq(&cases.map(refuse).concat());
}
