//! The interpreter's counters show that each directive does its job.

use crate::{Algorithm, BLUR, BRANCHES, CHAIN, DOT, HISTOGRAM, STEPS};
use halide_core::ir::{Cpu, Target};
use halide_harness::{Counters, Interpreter, Program, Setup, counters, nest, or_panic};

fn work(algorithm: Algorithm, schedule: &str) -> Counters {
    counters(&algorithm.under(schedule), &[40, 30])
}

fn reading(rows: &str) -> String {
    format!(
        "#[pipeline] fn resample(input: In<u16, 2>) -> Out<u16, 2> {{
            let rows = |x, y| input(x, y) + 1;
            let out = |x, y| {rows};
            #[schedule] {{}}
            out
        }}"
    )
}

#[test]
fn placement_trades_recomputation_for_memory() {
    let at_root = work(BLUR, "rows.compute_root();");
    assert_eq!(
        (at_root.stores["rows"], &at_root.allocations["rows"][..]),
        (40 * 32, &[40 * 32][..])
    );
    let per_row = work(BLUR, "rows.compute_at(out, y);");
    assert_eq!(
        (per_row.stores["rows"], per_row.allocations["rows"][0]),
        (40 * 30 * 3, 40 * 3)
    );
}

#[test]
fn sliding_computes_each_point_once_in_folded_storage() {
    let cases = [
        ("rows(x, y - 1) + rows(x, y + 1)", 32, 4),
        ("rows(x, -y) + rows(x, 2 - y)", 32, 4),
        ("rows(x, 2 * y - 1) + rows(x, 2 * y + 2)", 62, 4),
        ("rows(x, y) + rows(x, y + 10)", 40, 11),
        (
            "(0..input.width().min(11)).map(|k| rows(x, y + k)).sum::<u16>()",
            40,
            16,
        ),
        ("rows(x, y >> 1) + rows(x, (y >> 1) + 1)", 16, 2),
        (
            "rows(x, (y - 1).clamp(0, 20)) + rows(x, (y + 1).clamp(0, 20))",
            21,
            4,
        ),
    ];
    for (reads, rows, fold) in cases {
        let done = work(
            Algorithm(&reading(reads)),
            "rows.store_root().compute_at(out, y);",
        );
        assert_eq!(
            (done.stores["rows"], done.allocations["rows"][0]),
            (40 * rows, 40 * fold),
            "{reads}"
        );
    }
}

#[test]
fn a_window_whose_length_is_an_argument_is_folded_for_each_call() {
    for (range, edges) in [("", ""), ("#[range(0..=900)]", ""), ("", ".repeat_edge()")] {
        let source = format!(
            "#[pipeline] fn boxed(input: In<u16, 2>, {range} radius: i32) -> Out<u16, 2> {{
                let source = input{edges};
                let rows = |x, y| source(x, y) / 64;
                let held = rows.repeat_edge_in((.., 0..90));
                let out = |x, y| (-radius..=radius).map(|r| held(x, y + r)).sum::<u16>();
                #[schedule] {{ rows.store_root().compute_at(out, y); }}
                out
            }}"
        );
        let program = or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3)));
        let lowered = or_panic(program.lower(0));
        for (radius, fold) in [(0.0, 2), (1.0, 4), (3.0, 8), (4.0, 16), (500.0, 128)] {
            let setup = Setup {
                scalars: vec![radius],
                ..Setup::sized(&[5, 90])
            };
            or_panic(lowered.check(std::slice::from_ref(&setup), &mut |_| ()));
            let mut arguments = or_panic(program.arguments(&setup));
            let done = or_panic(Interpreter::default().count(lowered.function(), &mut arguments));
            assert_eq!(
                (done.stores["rows"], done.allocations["rows"][0]),
                (5 * 90, 5 * fold),
                "a radius of {radius} in {source}"
            );
        }
    }
}

#[test]
fn sliding_goes_on_across_a_split() {
    let done = work(
        BLUR,
        "out.split(y, yo, yi, 7); rows.store_root().compute_at(out, yi);",
    );
    assert_eq!(done.stores["rows"], 40 * 32);
}

#[test]
fn sliding_works_along_rows_too() {
    let done = work(
        Algorithm(&reading("rows(x, y) + rows(x + 3, y)")),
        "rows.store_at(out, y).compute_at(out, x);",
    );
    assert_eq!(
        (done.stores["rows"], done.allocations["rows"][0]),
        (43 * 30, 4)
    );
}

#[test]
fn sliding_in_two_dimensions_computes_each_point_once() {
    let source = reading("rows(x - 1, y) + rows(x, y - 1)");
    for (loops, at, fold) in [
        ("", "x", 2),
        ("out.tile([x, y], [xo, yo], [xi, yi], [8, 7]);", "xo", 8),
    ] {
        let schedule = format!("{loops} rows.store_root().compute_at(out, {at});");
        let done = work(Algorithm(&source), &schedule);
        assert_eq!(
            (done.stores["rows"], done.allocations["rows"][0]),
            (41 * 31, 41 * fold)
        );
    }
}

#[test]
fn a_window_slides_though_its_reads_are_guarded() {
    let parity = Algorithm(
        "#[pipeline] fn parity() -> Out<i32, 2> {
            let rows = |x, y| x * y;
            let out = |x, y| {
                let first = 3 * (y >> 1);
                if y & 1 == 0 { rows(x, first - 1) + rows(x, first + 1) } else { rows(x, first + 1) + rows(x, first + 2) }
            };
            #[schedule] {}
            out
        }",
    );
    for loops in ["", "out.unroll(y, 2);"] {
        let schedule = format!(
            "{loops} rows.store_root().compute_at(out, y).fold_storage(y, 8).concurrent();"
        );
        let done = work(parity, &schedule);
        assert_eq!(done.stores["rows"], 40 * 46);
        assert!(done.tasks >= 30);
    }
}

#[test]
fn registers_outside_the_loops_hold_one_window() {
    let done = work(
        Algorithm(&reading("rows(x, 2 * y) + rows(x + 3, 2 * y + 1)")),
        "rows.store_root().compute_at(out, x).store_in(Memory::Stack);",
    );
    assert_eq!(
        (done.stores["rows"], done.allocations["rows"][0]),
        (43 * 60, 4 * 2)
    );
}

#[test]
fn each_stage_of_a_sliding_chain_holds_only_its_own_window() {
    let done = work(
        CHAIN,
        "for f in [a, b, c] { f.store_root().compute_at(out, y); }",
    );
    for (stage, width, height) in [("a", 42, 42), ("b", 40, 38), ("c", 40, 34)] {
        assert_eq!(
            (done.stores[stage], done.allocations[stage][0]),
            (width * height, 5 * width as usize)
        );
    }
}

#[test]
fn a_fold_has_the_size_asked_for() {
    let done = work(
        BLUR,
        "rows.store_root().compute_at(out, y).fold_storage(y, 3);",
    );
    assert_eq!(done.allocations["rows"], [40 * 3]);
}

#[test]
fn hoisted_storage_is_allocated_once() {
    let each_row = work(BLUR, "out.split(y, yo, yi, 15); rows.compute_at(out, yi);");
    let hoisted = work(
        BLUR,
        "out.split(y, yo, yi, 15); rows.compute_at(out, yi).hoist_storage(out, yo);",
    );
    assert_eq!(
        (
            each_row.allocations["rows"].len(),
            hoisted.allocations["rows"].len()
        ),
        (30, 2)
    );
    assert_eq!(each_row.stores["rows"], hoisted.stores["rows"]);
}

#[test]
fn aligned_storage_is_padded() {
    assert_eq!(
        work(BLUR, "rows.compute_root().align_storage(x, 32);").allocations["rows"],
        [64 * 32]
    );
}

#[test]
fn aligned_bounds_are_whole_blocks_within_the_call() {
    let done = work(
        BLUR,
        "out.split(x, xo, xi, 10); rows.compute_at(out, xo).align_bounds(x, 8, 1);",
    );
    let blocks = [0..17, 9..25, 17..33, 25..40];
    assert_eq!(
        done.stores["rows"],
        blocks.map(|block| block.len() as u64).iter().sum::<u64>() * 3 * 30
    );
}

#[test]
fn aligned_loops_know_the_parity_of_a_coordinate() {
    let source = reading("if x.rem_euclid(2) == 0 { rows(x, y) } else { 7 }");
    let tests_parity = |schedule| {
        nest(&Algorithm(&source).under(schedule), "simplify the copies")
            .lines()
            .any(|line| line.contains("out[") && line.contains("mod 2"))
    };
    assert!(tests_parity("out.unroll(x, 2);"));
    assert!(!tests_parity("out.align_bounds(x, 2, 0).unroll(x, 2);"));
}

#[test]
fn root_stages_are_freed_after_their_last_use() {
    let done = work(CHAIN, "for f in [a, b, c] { f.compute_root(); }");
    assert_eq!(done.peak_bytes, 2 * (42 * 42 + 40 * 38));
}

#[test]
fn tails_differ_in_the_spare_points_that_they_compute() {
    let ramp = Algorithm(
        "#[pipeline] fn ramp() -> Out<i32, 2> {
            let slope = |x, y| x + y;
            let out = |x, y| slope(x, y);
            #[schedule] {}
            out
        }",
    );
    for (tail, stores, room) in [
        ("Guard", 40, 40),
        ("ShiftInwards", 48, 40),
        ("RoundUp", 48, 48),
    ] {
        let done = work(
            ramp,
            &format!(
                "slope.compute_root().align_storage(x, 1).vectorize(x, 16).tail(Tail::{tail});"
            ),
        );
        assert_eq!(
            (done.stores["slope"], done.allocations["slope"][0]),
            (stores * 30, room * 30),
            "{tail}"
        );
    }
}

#[test]
fn a_sum_in_a_parallel_strip_moves_back_to_fill_its_vector() {
    let sums = Algorithm(
        "#[pipeline] fn sums(input: In<u16, 2>) -> Out<u16, 2> {
            let sum = |x, y| (0..input.width().min(3)).map(|k| input(x + k, y)).sum::<u16>();
            let out = |x, y| sum(x, y);
            #[schedule] {}
            out
        }",
    );
    let done = work(
        sums,
        "out.split(y, strip, row, 16).parallel(strip).unroll_all(row);
        sum.compute_at(out, strip).reorder_storage([y, x]).reorder([y, x]).vectorize(y, 16);",
    );
    assert_eq!((done.stores["sum"], done.stores["out"]), (40 * 32, 40 * 30));
}

#[test]
fn a_tile_of_a_reduction_is_loaded_and_stored_once() {
    let schedule = "total.update(0).reorder([y, k, j]).split(y, yo, yi, 8).reorder([yi, k, j, yo]).vectorize(yi, 4).unroll_all(yi);";
    let done = counters(&DOT.under(schedule), &[16]);
    assert_eq!((done.loads["total"], done.stores["total"]), (16, 2 * 16));
}

#[test]
fn a_bounded_stage_covers_its_bound_in_every_tile() {
    let schedule = "rows.compute_at(out, x).bound(x, 0..40).unroll_all(x);";
    assert_eq!(work(BLUR, schedule).stores["rows"], 40 * 30 * 40 * 3);
    assert_eq!(
        counters(&BLUR.under(schedule), &[39, 30]).stores["rows"],
        39 * 30 * 3
    );
}

#[test]
fn parallel_loops_make_tasks() {
    assert_eq!(work(BLUR, "out.split(y, yo, yi, 8).parallel(yo);").tasks, 4);
    assert_eq!(
        work(
            BLUR,
            "out.tile([x, y], [xo, yo], [xi, yi], [16, 8]).fuse(xo, yo, t).parallel(t);"
        )
        .tasks,
        12
    );
    let tasks = |pieces: u32| {
        work(
            BLUR,
            &format!("out.split_per_thread(y, yo, yi, {pieces}).parallel(yo);"),
        )
        .tasks
    };
    assert!(tasks(2) > tasks(1));
}

#[test]
fn concurrent_stages_run_as_tasks() {
    assert_eq!(
        work(
            BRANCHES,
            "low.compute_root().concurrent(); high.compute_root();"
        )
        .tasks,
        2
    );
    let ahead = work(BLUR, "rows.store_root().compute_at(out, y).concurrent();");
    assert!(ahead.tasks >= 2 * 30);
    assert_eq!(ahead.stores["rows"], 40 * 32);
}

#[test]
fn a_ring_buffer_forks_once_for_each_half_of_its_slots() {
    for (ring, slots, rounds) in [
        ("", 2, 31),
        (".ring_buffer(2)", 2, 31),
        (".ring_buffer(6)", 6, 11),
    ] {
        let done = work(
            BLUR,
            &format!("rows.compute_at(out, y).hoist_storage_root().concurrent(){ring};"),
        );
        assert_eq!(done.allocations["rows"], [slots * 40 * 3]);
        assert_eq!((done.tasks, done.stores["rows"]), (2 * rounds, 40 * 3 * 30));
    }
}

#[test]
fn a_concurrent_stage_with_none_beside_it_works_ahead() {
    let done = work(BLUR, "rows.compute_at(out, y).concurrent();");
    assert_eq!(
        (done.tasks, &done.allocations["rows"][..]),
        (2 * 31, &[2 * 40 * 3][..])
    );
}

#[test]
fn a_factor_can_come_from_an_argument() {
    let schedule = "out.split(y, yo, yi, input.width() / 8).parallel(yo);";
    let source = reading("rows(x, y)");
    assert_eq!(work(Algorithm(&source), schedule).tasks, 6);
}

#[test]
fn only_the_calls_of_a_specialisation_compute_its_partial_results() {
    let run = |condition| {
        let factored = "s.rfactor(y, row).compute_root().update(0).parallel(row);";
        let schedule = format!("counts.update(0).specialize({condition}, |s| {{ {factored} }});");
        let done = counters(&HISTOGRAM.under(&schedule), &[16]);
        (done.tasks > 1, done.stores.contains_key("counts.partial"))
    };
    assert_eq!(
        (run("input.height() > 1"), run("input.height() <= 1")),
        ((true, true), (false, false))
    );
}

#[test]
fn definitions_that_share_loops_share_a_producer() {
    let schedule = "f.compute_root(); base.clone_for(f).compute_at(f, y);";
    let rows = |schedule: &str| work(STEPS, schedule).allocations["base.clone"].len();
    assert_eq!(
        (
            rows(schedule),
            rows(&format!("{schedule} f.update(0).compute_with(f, y);"))
        ),
        (60, 30)
    );
}

#[test]
fn a_shared_vector_loop_is_one_loop() {
    let schedule = "for f in [low, high] { f.compute_root().split(x, xo, xi, 8).vectorize_all(xi); } high.compute_with(low, xi);";
    assert_eq!(
        nest(&BRANCHES.under(schedule), "build loops")
            .matches("vectorized")
            .count(),
        1
    );
}

#[test]
fn several_readers_share_one_copy() {
    let staged = work(
        BRANCHES,
        "base.compute_root(); base.staged_for_all([low, high]).compute_root();",
    );
    assert_eq!(
        (staged.loads["base"], staged.loads["base.staged"]),
        (42 * 31, 4 * 40 * 30)
    );
    let cloned = work(BRANCHES, "base.clone_for_all([low, high]).compute_root();");
    assert_eq!(cloned.stores["base.clone"], 42 * 31);
}

#[test]
fn stages_that_share_loops_share_a_producer() {
    let schedule =
        "low.compute_root(); high.compute_root().compute_with(low, y); base.compute_at(low, y);";
    assert_eq!(work(BRANCHES, schedule).allocations["base"].len(), 30);
}

#[test]
fn copies_take_over_the_reads() {
    let staged = work(BLUR, "rows.compute_root(); rows.staged().compute_root();");
    assert_eq!(
        (staged.loads["rows"], staged.loads["rows.staged"]),
        (40 * 32, 3 * 40 * 30)
    );
    let cloned = work(
        BRANCHES,
        "base.compute_root(); base.clone_for(low).compute_root();",
    );
    assert_eq!(
        (cloned.stores["base"], cloned.stores["base.clone"]),
        (40 * 31, 41 * 30)
    );
}

#[test]
fn a_prefetch_at_the_innermost_serial_loop_covers_each_line() {
    let schedule = "out.split(x, xo, xi, 40).unroll_all(xi).prefetch(input, xo, 1);";
    assert_eq!(work(BRANCHES, schedule).prefetches["input"], 2 * 30);
}

#[test]
fn an_inner_loop_shares_out_a_prefetch_of_the_new_rows_alone() {
    let sliding =
        "rows.store_root().compute_at(out, y); out.vectorize(x, 8).prefetch(input, y, 1);";
    assert_eq!(work(BLUR, sliding).prefetches["input"], 5 * 30);
    let paired = "out.tile([x, y], [xo, yo], [xi, yi], [8, 2]).vectorize_all(xi).unroll_all(yi);
                  out.prefetch(input, yo, 1);";
    assert_eq!(work(BLUR, paired).prefetches["input"], 5 * 2 * 15);
}

#[test]
fn only_an_atomic_reduction_uses_atomics() {
    let run = |schedule| counters(&HISTOGRAM.under(schedule), &[16]);
    assert!(run("counts.update(0).atomic().parallel(y);").atomics > 0);
    let factored = run("counts.update(0).rfactor(y, row).compute_root().update(0).parallel(row);");
    assert!(factored.tasks > 1 && factored.atomics == 0);
}

#[test]
fn memoize_skips_work_until_a_pixel_changes() {
    let program = or_panic(Program::parse(
        &BLUR.under("rows.compute_root().memoize();"),
        &Target::x86(Cpu::X86V3),
    ));
    let (lowered, mut interpreter) = (or_panic(program.lower(0)), Interpreter::default());
    let mut run = |seed| {
        let mut arguments = or_panic(program.arguments(&Setup {
            seed,
            ..Setup::sized(&[9, 7])
        }));
        let expected = or_panic(program.evaluate(&arguments));
        let done = or_panic(interpreter.count(lowered.function(), &mut arguments));
        or_panic(halide_harness::compare(&expected, &arguments, 0.0));
        (done.cache_hits, done.loads["input"])
    };
    let (first, again, changed) = (run(1), run(1), run(2));
    assert_eq!((first.0, again.0, changed.0), (0, 1, 0));
    assert!(again.1 < first.1 / 2);
}

#[test]
fn a_prefetch_looks_through_the_stages_of_its_own_loop() {
    let schedule = "rows.compute_at(out, y); out.prefetch(input, y, 2);";
    assert!(work(BLUR, schedule).prefetches["input"] >= 3 * 30);
}
