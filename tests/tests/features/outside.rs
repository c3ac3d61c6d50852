//! Stages that functions of Rust and of C compute.

use crate::common::*;
use halide_rt::ErrorKind;
use halide_rt::prelude::*;

/// Each output row is a part of the whole row, sorted.
#[extern_stage]
fn sort_rows(rows: View<u16, 2>, descending: bool, mut sorted: ViewMut<'_, u16, 2>) {
    assert!(sorted.iter().all(|&value| value == 0));
    for y in sorted.region().range(1) {
        let mut row = rows.slice(1, y).to_vec();
        row.sort_by_key(|&value| if descending { !value } else { value });
        sorted
            .view_mut()
            .slice(1, y)
            .fill_with(|[x]| row[x as usize]);
    }
}

#[pipeline]
fn ranked(input: In<u8, 2>, descending: bool) -> Out<u16, 2> {
    let tripled = |x, y| 3 * input(x, y) as u16;
    let sorted: Stage<u16, 2> = extern_stage(sort_rows, |_, y| {
        (tripled.over((input.range(0), y..=y)), descending)
    });
    let output = |x, y| sorted(x, y) + sorted(x, y + 1);
    #[schedule(strips)]
    {
        output
            .split(y, strip, row, 3)
            .parallel(strip)
            .vectorize(x, 8);
        sorted.compute_at(output, strip);
    }
    output
}

#[test]
fn a_stage_of_rust_gets_the_boxes_that_it_declares() {
    let input = bytes([21, 11]);
    for descending in [false, true] {
        let rank = |x: i32, y: i32| {
            let mut row = input.view().slice(1, y).to_vec();
            row.sort();
            3 * u16::from(row[if descending { 20 - x } else { x } as usize])
        };
        for run in [ranked, ranked::strips] {
            let mut output = Buffer::new([17, 9]).with_min([2, 1]);
            run(&input, descending, &mut output).unwrap();
            assert_image(&output, |x, y| rank(x, y) + rank(x, y + 1));
        }
    }
    let needed = ranked::required(input.region(), false, Region::from([2..5, 1..4]));
    assert_eq!(needed, Ok(Region::from([0..21, 1..5])));
}

#[extern_stage]
fn count(
    fails_at: i32,
    panics: bool,
    step: f64,
    mut output: ViewMut<f64, 1>,
) -> Result<(), String> {
    if output.region().contains([fails_at]) {
        assert!(!panics, "lost at {fails_at}");
        return Err(format!("no value at {fails_at}"));
    }
    output.fill_with(|[x]| step * f64::from(x));
    Ok(())
}

#[pipeline]
fn counted(fails_at: i32, panics: bool) -> Out<f64, 1> {
    let steps = extern_stage::<f64, 1>(count, |_| (fails_at, panics, 0.5));
    let output = |x| steps(x) + 1.0;
    #[schedule]
    {
        output.split(x, part, within, 4).parallel(part);
        steps.compute_at(output, part).store_in(Memory::Heap);
    }
    output
}

#[test]
fn errors_and_panics_of_a_stage_reach_the_caller() {
    let mut output = Buffer::new([40]);
    for (panics, text) in [(false, "no value at 29"), (true, "it panicked: lost at 29")] {
        let error = counted(29, panics, &mut output).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::External);
        assert_eq!(
            error.to_string(),
            format!("counted: `count` failed: {text}")
        );
    }
    counted(40, true, &mut output).unwrap();
    assert_eq!(
        output,
        Buffer::from_fn([40], |[x]| 0.5 * f64::from(x) + 1.0)
    );
}

#[unsafe(no_mangle)]
extern "C" fn outside_refuses(code: i32, _output: *mut u8) -> i32 {
    code
}

#[pipeline]
fn refused(code: i32) -> Out<u8, 1> {
    unsafe { extern_stage(outside_refuses, |_| code) }
}

#[test]
fn the_code_of_a_stage_of_c_reaches_the_caller() {
    let error = refused(7, &mut Buffer::new([3])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::External);
    assert!(error.to_string().ends_with("with code 7"), "{error}");
}
