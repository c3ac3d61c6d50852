//! Code inside a stage means what it means in Rust.

use crate::common::noise;
use crate::snippets::{self, Bytes};
use halide_rt::{Error, prelude::*};

type Run<const K: usize> = fn(&Buffer<Bytes, 1>, &mut Buffer<[i64; K], 1>) -> Result<(), Error>;

#[track_caller]
fn assert_same<const K: usize>(runs: [Run<K>; 2], expected: fn(Bytes, i32) -> [i64; K]) {
    let input = Buffer::from_fn([1001], |[x]| {
        std::array::from_fn(|i| noise(x, i as i32) as u8)
    });
    for run in runs {
        let mut output = Buffer::new([1001]);
        run(&input, &mut output).unwrap();
        for x in 0..1001 {
            let (bytes, n) = (input[[x]], x % 16 - 4);
            assert_eq!(output[[x]], expected(bytes, n), "for {bytes:?} and {n}");
        }
    }
}

#[pipeline]
fn inference(input: In<Bytes, 1>) -> Out<[i64; 8], 1> {
    let results = |x| snippets::inference(input(x), x % 16 - 4);
    #[schedule]
    {}
    #[schedule(vectors)]
    {
        results.vectorize(x, 4);
    }
    results
}

#[test]
fn types_are_inferred_as_in_rust() {
    assert_same(
        [|i, o| inference(i, o), |i, o| inference::vectors(i, o)],
        snippets::inference,
    );
}

#[pipeline]
fn patterns(input: In<Bytes, 1>) -> Out<[i64; 8], 1> {
    let results = |x| snippets::patterns(input(x), x % 16 - 4);
    #[schedule]
    {}
    #[schedule(vectors)]
    {
        results.vectorize(x, 4);
    }
    results
}

#[test]
fn patterns_match_as_in_rust() {
    assert_same(
        [|i, o| patterns(i, o), |i, o| patterns::vectors(i, o)],
        snippets::patterns,
    );
}

#[pipeline]
fn arrays(input: In<Bytes, 1>) -> Out<[i64; 8], 1> {
    let results = |x| snippets::arrays(input(x), x % 16 - 4);
    #[schedule]
    {}
    #[schedule(vectors)]
    {
        results.vectorize(x, 4);
    }
    results
}

#[test]
fn arrays_and_tables_are_indexed_as_in_rust() {
    assert_same(
        [|i, o| arrays(i, o), |i, o| arrays::vectors(i, o)],
        snippets::arrays,
    );
}

#[pipeline]
fn iterators(input: In<Bytes, 1>) -> Out<[i64; 12], 1> {
    let results = |x| snippets::iterators(input(x), x % 16 - 4);
    #[schedule]
    {}
    #[schedule(vectors)]
    {
        results.vectorize(x, 4);
    }
    results
}

#[test]
fn iterators_run_as_in_rust() {
    assert_same(
        [|i, o| iterators(i, o), |i, o| iterators::vectors(i, o)],
        snippets::iterators,
    );
}

#[pipeline]
fn control(input: In<Bytes, 1>) -> Out<[i64; 8], 1> {
    let results = |x| snippets::control(input(x), x % 16 - 4);
    #[schedule]
    {}
    #[schedule(vectors)]
    {
        results.vectorize(x, 4);
    }
    results
}

#[test]
fn loops_and_functions_are_left_as_in_rust() {
    assert_same(
        [|i, o| control(i, o), |i, o| control::vectors(i, o)],
        snippets::control,
    );
}
