//! GPU schedules: their values, and the kernels, memory and barriers that they become.

use crate::{Algorithm, BLUR, BRANCHES, CHAIN, HISTOGRAM, SCAN};
use halide_core::ir::{Cpu, Kernel, Memory, Stmt, Target, for_each_stmt};
use halide_harness::{Program, check, counters, or_panic};

const TILED: &str = "out.gpu_tile([x, y], [xo, yo], [xi, yi], [16, 8]);";

const PRODUCT: Algorithm = Algorithm(
    "#[pipeline] fn product(a: In<i32, 2>, b: In<i32, 2>, #[range(0..=9)] depth: i32) -> Out<i32, 2> {
        let mut total = |x, y| 0;
        for (x, y) in total.domain() {
            for k in 0..depth {
                total[(x, y)] += a(k, y) * b(x, k);
            }
        }
        let out = |x, y| total(x, y);
        #[schedule] {}
        out
    }",
);

/// Accumulators that span a block, around operands that its threads load together.
const BLOCKED: &str = "out.tile([x, y], [xo, yo], [x, y], [16, 8]).gpu_blocks([xo, yo]);
    total.compute_at(out, xo).store_in(Memory::Register);
    for f in [out, total, total.update(0)] {
        f.tile([x, y], [xt, yt], [xi, yi], [4, 2]).gpu_threads([xt, yt]).vectorize_all(xi).unroll_all(yi);
    }
    total.update(0).split(k, ko, ki, 4).reorder([xi, yi, ki, xt, yt, ko]).unroll_all(ki);
    a.staged().compute_at(total, ko).gpu_threads([x, y]);
    b.staged().compute_at(total, ko).vectorize(x, 4).gpu_threads([x, y]);";

const WARPS: &str = "out.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 2]);";

/// The kernels that ordinary arguments run.
fn kernels(algorithm: Algorithm, schedule: &str) -> Vec<Kernel> {
    let source = algorithm.under(schedule);
    check(&source);
    let program = or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3)));
    let mut kernels = or_panic(program.lower(0)).function().kernels.clone();
    kernels.retain(|kernel| !kernel.rare);
    kernels
}

fn count(kernel: &Kernel, test: fn(&Stmt) -> bool) -> usize {
    let mut count = 0;
    for_each_stmt(&kernel.body, &mut |stmt| count += usize::from(test(stmt)));
    count
}

fn shared_names(kernel: &Kernel) -> Vec<&str> {
    let mut names: Vec<_> = kernel.shared.iter().map(|it| it.buffer.name()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// How often each block of a 32 × 16 output waits.
fn barriers(algorithm: Algorithm, schedule: &str) -> u64 {
    let done = counters(&algorithm.under(schedule), &[32, 16]);
    done.barriers / 4
}

#[test]
fn a_tiled_stage_is_one_narrow_kernel() {
    let [kernel] = &kernels(BLUR, TILED)[..] else {
        panic!()
    };
    assert_eq!((kernel.threads, kernel.narrow), (Some([128, 1, 1]), true));
    assert_eq!((kernel.shared.len(), barriers(BLUR, TILED)), (0, 0));
}

#[test]
fn a_producer_at_a_block_is_shared_and_sets_the_block_s_size() {
    let schedule = format!("{TILED} rows.compute_at(out, xo).gpu_threads([x, y]);");
    let [kernel] = &kernels(BLUR, &schedule)[..] else {
        panic!()
    };
    assert_eq!(kernel.threads, Some([160, 1, 1]));
    assert_eq!(
        (shared_names(kernel), barriers(BLUR, &schedule)),
        (vec!["rows"], 1)
    );
}

#[test]
fn a_producer_at_a_thread_is_in_registers() {
    let schedule = "out.tile([x, y], [x, y], [xs, ys], [4, 2]).vectorize_all(xs).unroll_all(ys);
        out.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 4]);
        rows.compute_at(out, xi).vectorize_all(x).unroll_all(y);";
    let [kernel] = &kernels(BLUR, schedule)[..] else {
        panic!()
    };
    let in_registers =
        |it: &Stmt| matches!(it, Stmt::Allocate(it) if it.memory == Memory::Register);
    assert!(kernel.shared.is_empty() && count(kernel, in_registers) > 0);
    assert_eq!(barriers(BLUR, schedule), 0);
}

#[test]
fn a_chain_reuses_its_shared_memory() {
    let schedule =
        format!("{TILED} for f in [a, b, c] {{ f.compute_at(out, xo).gpu_threads([x, y]); }}");
    let [kernel] = &kernels(CHAIN, &schedule)[..] else {
        panic!()
    };
    let offset = |name| {
        kernel
            .shared
            .iter()
            .find(|it| it.buffer.name() == name)
            .unwrap()
            .offset
    };
    assert!(offset("a") == offset("c") && offset("a") != offset("b"));
    assert_eq!(barriers(CHAIN, &schedule), 3);
}

#[test]
fn independent_producers_share_a_barrier() {
    let schedule =
        format!("{TILED} for f in [low, high] {{ f.compute_at(out, xo).gpu_threads([x, y]); }}");
    // Each thread reads just the points that it computed.
    assert!(kernels(BRANCHES, &schedule)[0].shared.is_empty());
    assert_eq!(barriers(BRANCHES, &schedule), 0);
    let shared = schedule.replace("; }", ".store_in(Memory::GpuShared); }");
    assert_eq!(
        shared_names(&kernels(BRANCHES, &shared)[0]),
        ["high", "low"]
    );
    assert_eq!(barriers(BRANCHES, &shared), 1);
}

#[test]
fn a_block_s_accumulators_stay_in_registers_across_its_barriers() {
    let [kernel] = &kernels(PRODUCT, BLOCKED)[..] else {
        panic!()
    };
    assert_eq!(shared_names(kernel), ["a.staged", "b.staged"]);
    let unasked = BLOCKED.replace(".store_in(Memory::Register)", "");
    assert_eq!(shared_names(&kernels(PRODUCT, &unasked)[0]).len(), 2);
    let shared = BLOCKED.replace("Register", "GpuShared");
    assert_eq!(shared_names(&kernels(PRODUCT, &shared)[0]).len(), 3);
}

#[test]
fn lanes_fetch_each_other_s_points_with_shuffles() {
    for lanes in [
        "split(x, step, lane, 8).unroll_all(step).reorder([step, lane])",
        "split(x, lane, step, 2).unroll_all(step)",
    ] {
        let schedule = format!(
            "out.tile([x, y], [xo, yo], [xi, yi], [8, 2]).gpu_blocks([xo, yo]).gpu_threads([yi]).gpu_lanes(xi);
            src.compute_at(out, yi).{lanes}.gpu_lanes(lane).unroll_all(y);"
        );
        let [kernel] = &kernels(BLUR, &schedule)[..] else {
            panic!()
        };
        assert!(count(kernel, |it| matches!(it, Stmt::Exchange(_))) > 0);
        assert_eq!(
            (
                kernel.shared.len(),
                count(kernel, |it| *it == Stmt::Barrier)
            ),
            (0, 0)
        );
    }
}

#[test]
fn storage_may_be_at_any_level_of_a_block() {
    for placement in [
        "rows.compute_at(out, xo);",
        "rows.compute_at(out, xo).store_in(Memory::Register);",
        "rows.compute_at(out, xo).gpu_threads([x]).store_in(Memory::Heap);",
        "rows.compute_at(out, yi).gpu_threads([x]);",
        "rows.compute_at(out, yi); src.compute_at(out, xo).gpu_threads([y]);",
        "rows.compute_at(out, xi).store_in(Memory::GpuShared);",
    ] {
        assert_eq!(kernels(BLUR, &format!("{WARPS} {placement}")).len(), 1);
    }
}

#[test]
fn a_window_slides_through_shared_memory() {
    let schedule =
        "out.tile([x, y], [xo, yo], [xi, yi], [16, 8]).gpu_blocks([xo, yo]).gpu_threads([xi]);
        rows.store_at(out, xo).compute_at(out, yi).gpu_threads([x]).store_in(Memory::GpuShared);";
    kernels(BLUR, schedule);
    assert_eq!(
        counters(&BLUR.under(schedule), &[32, 16]).stores["rows"],
        32 * 2 * 10
    );
}

#[test]
fn reductions_use_atomics_and_partial_results() {
    for schedule in [
        "counts.update(0).atomic().gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]);",
        "counts.gpu_tile([bin], [bo], [bi], [8]);
        let partial = counts.update(0).split(y, yo, yi, 4).rfactor(yo, strip);
        counts.update(0).atomic().gpu_blocks([yo]);
        partial.compute_at(counts.update(0), yo).gpu_threads([bin]);
        partial.update(0).atomic().split(x, xo, xi, 8).gpu_threads([xi]);",
    ] {
        let is_atomic = |it: &Stmt| matches!(it, Stmt::Store(it) if matches!(it.mode, halide_core::ir::StoreMode::Atomic(_)));
        assert!(count(kernels(HISTOGRAM, schedule).last().unwrap(), is_atomic) > 0);
    }
}

#[test]
fn a_scan_runs_in_threads_or_as_a_launch_for_each_step() {
    let in_threads = "sums.update(0).gpu_tile([x], [xo], [xi], [8]);";
    let in_launches = format!("{in_threads} sums.update(0).reorder([xi, xo, y]);");
    let launches = |schedule: &str| {
        kernels(SCAN, schedule);
        counters(&SCAN.under(schedule), &[20, 5]).launches.len()
    };
    assert!(launches(in_threads) == 1 && launches(&in_launches) > 1);
}

#[test]
fn stages_on_the_host_and_the_device_mix() {
    for schedule in [
        format!("{TILED} rows.compute_root().parallel(y);"),
        "rows.compute_root().gpu_tile([x, y], [xo, yo], [xi, yi], [8, 8]); out.vectorize(x, 8);".to_owned(),
        "out.split(y, yo, yi, 4).parallel(yo); rows.compute_at(out, yo).gpu_tile([x], [xo], [xi], [8]);".to_owned(),
        "rows.store_root().compute_at(out, y).gpu_tile([x], [xo], [xi], [8]);".to_owned(),
        format!("{TILED} rows.compute_root().memoize().gpu_blocks([y]);"),
        "out.gpu_blocks([y]).gpu_threads([x]); rows.compute_at(out, y).gpu_threads([x]);".to_owned(),
    ] {
        assert!(!kernels(BLUR, &schedule).is_empty());
    }
}

#[test]
fn aligned_calls_get_a_kernel_of_their_own() {
    let schedule = "out.vectorize(x, 4).gpu_tile([x, y], [xo, yo], [xi, yi], [4, 4]);";
    let source = PRODUCT.under(schedule);
    check(&source);
    let launched = |extents| counters(&source, extents).launches[0].0.clone();
    let [aligned, odd, tiny] = [&[32, 5][..], &[33, 5], &[3, 5]].map(launched);
    assert!(aligned != odd && odd != tiny && tiny != aligned);
}
