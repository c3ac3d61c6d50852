//! Results that are not grids: lists and values.

mod common;
use common::*;
use halide_rt::prelude::*;
use halide_rt::{ArgumentKind, ErrorKind, ResultKind, ScalarType};
use std::alloc::{GlobalAlloc, Layout, System};

#[pipeline]
fn bright(input: In<u8, 2>, above: u8) -> Vec<[i32; 2]> {
    input
        .range(1)
        .flat_map(|y| {
            input
                .range(0)
                .filter(move |&x| input(x, y) > above)
                .map(move |x| [x, y])
        })
        .collect()
}

#[pipeline]
fn brightest(input: In<u8, 2>) -> u8 {
    input
        .range(1)
        .flat_map(|y| input.range(0).map(move |x| input(x, y)))
        .max()
        .unwrap_or(0)
}

fn points_above(input: &Buffer<u8, 2>, above: u8) -> Vec<[i32; 2]> {
    let all = input.region().coordinates();
    all.filter(|&point| input[point] > above).collect()
}

#[test]
fn results_may_be_lists_and_values() {
    let (input, mut points) = (bytes([1001, 503]), vec![[-1, -1]]);
    for above in [255, 250, 0] {
        bright(&input, above, &mut points).unwrap();
        assert_eq!(points, points_above(&input, above));
    }
    assert_eq!(brightest(&input).unwrap(), 255);
    assert_eq!(brightest(&bytes([0, 4])).unwrap(), 0);
}

#[test]
fn a_list_has_one_order_on_any_number_of_threads() {
    let mut points = Vec::new();
    for threads in [1, 2, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        let pool = pool.build().unwrap();
        for extents in SIZES.into_iter().chain([[700, 300]]) {
            let input = bytes(extents).with_min([-3, 7]);
            pool.install(|| bright(&input, 99, &mut points)).unwrap();
            assert_eq!(points, points_above(&input, 99));
        }
    }
}

#[test]
fn a_list_keeps_its_memory() {
    let (input, mut points) = (bytes([300, 20]), Vec::with_capacity(6000));
    let memory = (points.as_ptr(), points.capacity());
    for above in [0, 255, 128] {
        bright(&input, above, &mut points).unwrap();
        assert_eq!((points.as_ptr(), points.capacity()), memory);
    }
}

type Survey = (usize, Option<(u8, [i32; 2])>);

#[pipeline(instances(T = [u16, f32]))]
fn survey<T: Element>(
    input: In<u8, 2>,
) -> (
    usize,
    Vec<(usize, T)>,
    Out<u8, 2>,
    Option<(u8, [i32; 2])>,
    Vec<bool>,
) {
    let src = input.repeat_edge();
    let edge = |x, y| src(x + 1, y).abs_diff(src(x - 1, y));
    let points = |_: ()| {
        let row = |y: i32, _: ()| input.range(0).map(move |x| (edge(x, y), [x, y]));
        input.range(1).flat_map(move |y| row(y, ()))
    };
    let sharp: Vec<(usize, T)> = points(())
        .enumerate()
        .filter_map(|(place, (height, _))| (height > 200).then_some((place, height as T)))
        .collect();
    let sharpest = points(()).max_by_key(|&(height, _)| height);
    let is_dark = input.range(1).map(|y| src(0, y) < 99).collect();
    #[schedule(stored)]
    {
        edge.parallel(y).vectorize(x, 16);
    }
    #[schedule(gpu)]
    {
        auto_gpu();
    }
    (sharp.len(), sharp, edge, sharpest, is_dark)
}

type RunSurvey = fn(
    &Buffer<u8, 2>,
    &mut Vec<(usize, u16)>,
    &mut Buffer<u8, 2>,
    &mut Vec<bool>,
) -> Result<Survey, halide_rt::Error>;

fn check_survey(run: RunSurvey) {
    for extents in [[1, 1], [65, 40], [300, 7]] {
        let input = bytes(extents);
        let src = clamped(&input);
        let edge = |x, y| src(x + 1, y).abs_diff(src(x - 1, y));
        let points = || {
            input
                .region()
                .coordinates()
                .map(|[x, y]| (edge(x, y), [x, y]))
        };
        let (mut sharp, mut edges, mut is_dark) = (vec![(9, 9)], Buffer::new([20, 9]), vec![]);
        let (count, sharpest) = run(&input, &mut sharp, &mut edges, &mut is_dark).unwrap();

        let heights = points().map(|(height, _)| height as u16).enumerate();
        assert_eq!(sharp, Vec::from_iter(heights.filter(|it| it.1 > 200)));
        assert_eq!(count, sharp.len());
        assert_eq!(sharpest, points().max_by_key(|it| it.0));
        assert_image(&edges, edge);
        let rows = input.region().range(1);
        assert_eq!(is_dark, Vec::from_iter(rows.map(|y| src(0, y) < 99)));
    }
}

#[test]
fn a_tuple_takes_its_buffers_and_lists_in_order_and_returns_its_values() {
    check_survey(|i, a, b, c| survey(i, a, b, c));
    check_survey(|i, a, b, c| survey::stored(i, a, b, c));
}

#[test]
#[cfg(feature = "gpu")]
fn a_gpu_feeds_lists_and_values() {
    check_survey(|i, a, b, c| survey::gpu(i, a, b, c));
}

#[test]
#[cfg(feature = "sim")]
fn the_simulator_runs_a_cpu_schedule_with_lists() {
    let simulation = halide_rt::sim::Simulation::new().unwrap().with_cpu();
    simulation.run(|| check_survey(|i, a, b, c| survey::stored(i, a, b, c)));
}

#[test]
fn only_grids_have_regions() {
    let (whole, tile) = (Region::new([40, 30]), Region::new([4, 4]));
    assert_eq!(bright::required(whole, 9).unwrap(), whole);
    assert_eq!(brightest::required(whole).unwrap(), whole);
    assert_eq!(survey::required::<f32>(whole, tile).unwrap(), whole);
}

#[test]
fn metadata_describes_each_part_of_a_result() {
    let results = survey::METADATA.arguments[1..].iter();
    assert!(results.clone().all(|it| it.kind == ArgumentKind::Output));
    let parts = results.map(|it| (it.result, it.scalar, it.components, it.dimensions));
    let (list, value) = (Some(ResultKind::List), Some(ResultKind::Value));
    assert_eq!(
        Vec::from_iter(parts),
        [
            (value, ScalarType::U64, 1, 0),
            (list, ScalarType::U64, 1, 1),
            (list, ScalarType::U16, 1, 1),
            (None, ScalarType::U8, 1, 2),
            (value, ScalarType::Bool, 1, 0),
            (value, ScalarType::U8, 1, 0),
            (value, ScalarType::I32, 2, 0),
            (list, ScalarType::Bool, 1, 1),
        ]
    );
}

#[pipeline]
fn long_signal(signal: In<i16, 1>) -> (i64, Option<i32>, (f32,)) {
    let total = signal.range(0).map(|t| signal(t) as i64).sum();
    let trough = signal.range(0).min_by_key(|&t| signal(t) / 4);
    let zeros = signal.range(0).map(|t| signal(t) as f32 * 0.0);
    (total, trough, (zeros.fold(-1.0, f32::max),))
}

#[test]
fn one_long_loop_is_reduced_in_pieces() {
    for length in [0, 1, 4095, 4096, 4097, 100_003] {
        let signal = Buffer::from_fn([length], |[t]| noise(t, 0) as i16 / 64).with_min([-5]);
        let times = || signal.region().range(0);
        let (total, trough, (zero,)) = long_signal(&signal).unwrap();
        assert_eq!(total, times().map(|t| signal[[t]] as i64).sum::<i64>());
        assert_eq!(trough, times().min_by_key(|&t| signal[[t]] / 4));
        // Of two zeros, `max` gives the later.
        let last = times()
            .next_back()
            .map_or(-1.0, |t| signal[[t]] as f32 * 0.0);
        assert_eq!(zero.to_bits(), last.to_bits());
    }
}

#[pipeline]
fn pairs(rows: i32, columns: i32) -> Vec<[i32; 2]> {
    (0..rows)
        .flat_map(|y| (0..columns).map(move |x| [x, y]))
        .collect()
}

#[test]
fn a_list_that_is_too_long_is_an_error_and_changes_nothing() {
    let mut list = vec![[7, 7]];
    let error = pairs(i32::MAX, i32::MAX, &mut list).unwrap_err();
    assert_eq!(
        (error.kind(), &list[..]),
        (ErrorKind::Overflow, &[[7, 7]][..])
    );
    pairs(2, 1, &mut list).unwrap();
    assert_eq!(list, [[0, 0], [0, 1]]);
}

/// The system's allocator, except that it has no block of [`SCARCE_PAIRS`] pairs for a `Vec`.
struct Scarce;

const SCARCE_PAIRS: usize = 12_345;

// SAFETY: It refuses one layout, and passes everything else on.
unsafe impl GlobalAlloc for Scarce {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout == Layout::new::<[[i32; 2]; SCARCE_PAIRS]>() {
            return std::ptr::null_mut();
        }
        // SAFETY: The contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: Every block came from the system's allocator.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Scarce = Scarce;

#[test]
fn a_list_with_no_memory_is_an_error_and_changes_nothing() {
    let mut list = vec![[7, 7]];
    let error = pairs(1, SCARCE_PAIRS as i32, &mut list).unwrap_err();
    assert_eq!(
        (error.kind(), &list[..]),
        (ErrorKind::OutOfMemory, &[[7, 7]][..])
    );
    let expected = "pairs: there is no memory for a list of 12345 items";
    assert_eq!(error.to_string(), expected);
}
