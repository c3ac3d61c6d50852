//! Illegal schedules, and the tokens and message of each error.

use crate::{Algorithm, BLUR, BRANCHES, DOT, HISTOGRAM, SCAN, STEPS};
use expect_test::expect_file;
use halide_harness::refusal;

const OF_BLUR: &[&str] = &[
    "out.split(z, zo, zi, 4);",
    "out.split(x, xo, xi, 0);",
    "out.split(x, y, xi, 4);",
    "out.split(x, xo, xo, 4);",
    "out.split_per_thread(y, yo, yi, -1);",
    "out.tile([x, x], [xo, yo], [xi, yi], [4, 4]);",
    "out.fuse(x, x, t);",
    "out.reorder([x, x]);",
    "out.rename(x, y);",
    "out.parallel(y).parallel(y);",
    "out.vectorize(y, 4).parallel(x);",
    "out.vectorize(x, 2048);",
    "out.unroll(x, 128).unroll(y, 128);",
    "out.vectorize_all(x);",
    "out.unroll_all(y);",
    "out.split(x, xo, xi, 4).unroll_all(xi).split(xi, a, b, 2);",
    "out.partition(z, false);",
    "out.parallel(y).tail(Tail::Guard);",
    "rows.vectorize(x, 8);",
    "input.vectorize(x, 8);",
    "out.update(0).parallel(y);",
    "out.compute_inline();",
    "rows.compute_root().compute_at(out, y);",
    "rows.compute_at(out, z);",
    "rows.compute_at(rows, y);",
    "src.compute_at(rows, y);",
    "src.compute_root(); rows.compute_at(src, y);",
    "rows.compute_root().store_at(out, y);",
    "out.parallel(y); rows.store_root().compute_at(out, y);",
    "out.parallel(y); rows.compute_at(out, x).hoist_storage_root();",
    "rows.compute_at(out, y).hoist_storage(out, x);",
    "rows.store_root().compute_at(out, y).fold_storage(y, 2);",
    "rows.compute_root().fold_storage(y, 4);",
    "out.fold_storage(y, 4);",
    "rows.compute_root().reorder_storage([y, z]);",
    "rows.compute_root().align_storage(x, 0);",
    "rows.compute_root().store_in(Memory::Stack);",
    "out.tile([x, y], [xo, yo], [xi, yi], [1024, 512]); rows.compute_at(out, xo).store_in(Memory::Stack);",
    "out.prefetch(rows, y, 1);",
    "rows.compute_at(out, x); out.prefetch(rows, y, 1);",
    "rows.concurrent();",
    "out.split(x, xo, xi, 4).vectorize_all(xi); rows.compute_at(out, xi).memoize();",
    "rows.staged();",
    "out.staged().compute_root();",
    "out.staged_for(rows).compute_root();",
    "out.clone_for(rows);",
    "rows.staged().dims([a]).compute_root();",
    "out.bound(z, 0..3);",
    "rows.compute_root(); rows.interleaved(1, 3);",
    "out.interleaved(2, 3);",
    "out.estimate([100]);",
    "rows.compute_root().specialize(input.width() > 8, |s| { s.memoize(); });",
    "out.atomic();",
    "unsafe { out.allow_races(); }",
    "out.rfactor(x, u);",
    "out.split(x, xo, xi, input(0, 0));",
    "out.split(x, xo, xi, input.width()).vectorize_all(xi);",
    "rows.align_bounds(x, 2, 0);",
    "out.align_bounds(x, 0, 0);",
    "out.align_bounds(x, 4, 4);",
    "out.ring_buffer(2);",
    "rows.compute_at(out, y).ring_buffer(2);",
    "rows.compute_at(out, y).hoist_storage_root().ring_buffer(0);",
    "rows.compute_at(out, x).store_at(out, y).hoist_storage_root().ring_buffer(2);",
    "out.parallel(y); rows.compute_at(out, y).hoist_storage_root().ring_buffer(2);",
    "out.split(y, yo, yi, 2).unroll_all(yi); rows.compute_at(out, yi).hoist_storage_root().concurrent();",
];

const OF_BLUR_ON_A_GPU: &[&str] = &[
    "out.gpu_threads([x]);",
    "out.gpu_tile([x], [xo], [xi], [input.width()]);",
    "out.gpu_blocks([x]).gpu_threads([y]);",
    "out.gpu_blocks([y]).gpu_threads([y]);",
    "out.gpu_blocks([y]).gpu_threads([x]).fuse(x, y, t);",
    "out.tile([x, y], [xo, yo], [xi, yi], [8, 8]).gpu_blocks([xi, yi, xo, yo]);",
    "out.gpu_tile([x, y], [xo, yo], [xi, yi], [64, 32]);",
    "out.gpu_tile([x, y], [xo, yo], [xi, yi], [32, 32]); rows.compute_at(out, xo).gpu_threads([x, y]);",
    "out.tile([x, y], [xo, yo], [xi, yi], [512, 256]).gpu_blocks([xo, yo]); rows.compute_at(out, xo).gpu_threads([x]);",
    "out.gpu_blocks([y]).gpu_lanes(x);",
    "out.split(x, xo, xi, 4).split(xo, xb, xo, 4).gpu_blocks([y]).gpu_lanes(xo).gpu_threads([xi]);",
    "out.gpu_blocks([y]).parallel(x);",
    "out.vectorize(y, 4).gpu_blocks([x]);",
    "out.gpu_blocks([y]); rows.compute_at(out, y).gpu_blocks([x]);",
    "out.gpu_blocks([x, y]); rows.compute_at(out, y);",
    "out.gpu_blocks([y]); rows.store_root().compute_at(out, y);",
    "out.gpu_blocks([y]); rows.compute_at(out, y).memoize();",
    "out.gpu_blocks([y]).prefetch(input, y, 1);",
    "out.gpu_blocks([y]).stream_stores();",
    "rows.compute_root().store_in(Memory::GpuShared);",
    "out.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 8]); rows.compute_at(out, xo).gpu_threads([x, y]).store_in(Memory::Register);",
    "out.tile([x, y], [xo, yo], [xi, yi], [8, 8]).gpu_blocks([xi]); rows.compute_at(out, xo).store_in(Memory::Stack);",
];

const OF_BRANCHES: &[&str] = &[
    "low.compute_root(); base.compute_at(out, y);",
    "low.compute_root(); high.compute_at(out, y).compute_with(low, x);",
    "low.compute_root(); base.compute_root().compute_with(low, y);",
    "low.compute_root().parallel(y); high.compute_root().compute_with(low, y);",
    "low.compute_root().memoize(); high.compute_root().compute_with(low, y);",
    "for f in [low, high] { f.compute_root().vectorize_all(x); } high.compute_with(low, x);",
    "low.staged_for_all([out, high]).compute_root();",
];

const OF_STEPS: &[&str] = &[
    "f.compute_root().compute_with(f, y);",
    "f.compute_root(); f.update(1).compute_with(f, y);",
    "f.compute_root().split(y, yo, yi, 2); f.update(0).split(y, yo, yi, 4).compute_with(f, yo);",
    "f.compute_root().gpu_blocks([y]); f.update(0).gpu_blocks([y]).compute_with(f, y);",
];

const OF_HISTOGRAM: &[&str] = &[
    "counts.update(0).parallel(y);",
    "counts.update(0).gpu_blocks([y]);",
    "counts.update(0).compute_root();",
    "counts.stream_stores();",
    "counts.update(0).rfactor(y, bin);",
    "counts.update(0).specialize(input.width() > 8, |s| { s.rfactor(y, u); s.estimate([4]); });",
    "counts.update(0).specialize(input.width() > 8, |s| { s.rfactor(y, u); }); counts.update(1).parallel(y);",
];

const OF_SCAN: &[&str] = &[
    "sums.update(0).parallel(y);",
    "sums.update(0).vectorize(y, 4);",
    "sums.update(0).split(y, yo, yi, 4).reorder([yo, yi]);",
    "sums.update(0).gpu_blocks([x]).gpu_threads([y]);",
    "sums.update(0).atomic();",
    "sums.update(0).rfactor(y, u);",
    "sums.update(0).rfactor(x, u);",
];

const OF_DOT: &[&str] = &[
    "total.update(0).reorder([j, k]);",
    "total.update(0).vectorize(k, 8);",
    "total.update(0).rfactor(j, u);",
];

const TRIANGLE: Algorithm = Algorithm(
    "#[pipeline] fn triangle(input: In<i32, 1>) -> Out<i32, 1> {
        let unused = |x| x + 1;
        let table = |i| i * i;
        let mut total = |x| 0;
        for x in total.domain() {
            for r in 0..x {
                total[x] += table(r & 7);
            }
        }
        #[schedule] {}
        total
    }",
);

const OF_TRIANGLE: &[&str] = &[
    "total.update(0).reorder([x, r]);",
    "unused.compute_root();",
    "total.update(0).split(r, ro, ri, 4).rfactor(ri, lane);",
    "table.compute_at(total, x).bound(i, 20..30).bound(i, 0..8);",
];

const LOOKUP: Algorithm = Algorithm(
    "#[pipeline] fn lookup(places: In<i32, 1>, values: In<u8, 1>) -> Out<u8, 1> {
        let place = |x| places(x) / 2;
        let padded = values.repeat_edge();
        let out = |x| padded(place(x));
        #[schedule] {}
        out
    }",
);

#[test]
fn each_refusal_names_its_tokens_and_its_reason() {
    let groups = [
        (BLUR, OF_BLUR),
        (BLUR, OF_BLUR_ON_A_GPU),
        (BRANCHES, OF_BRANCHES),
        (STEPS, OF_STEPS),
        (HISTOGRAM, OF_HISTOGRAM),
        (SCAN, OF_SCAN),
        (DOT, OF_DOT),
        (TRIANGLE, OF_TRIANGLE),
        (LOOKUP, &["padded.compute_root();"]),
        (
            BLUR,
            &["out.bound(x, 0..8); rows.compute_root().bound(x, 0..9);"],
        ),
    ];
    let mut report = String::new();
    for (algorithm, schedules) in groups {
        for schedule in schedules {
            println!("{schedule}");
            report += &format!("{schedule}\n    {}\n", refusal(&algorithm.under(schedule)));
        }
    }
    expect_file!["refusals.txt"].assert_eq(&report);
}

#[test]
fn inlining_has_a_limit() {
    let source = "#[pipeline] fn deep(input: In<f32, 2>) -> Out<f32, 2> {
        let mut f = input.repeat_edge();
        for _ in 0..100 {
            let before = f;
            f = |x, y| before(x - 1, y) + before(x + 1, y) + before(x, y - 1) + before(x, y + 1);
        }
        #[schedule] {}
        f
    }";
    assert!(refusal(source).contains("more than 100000 operations"));
}

#[test]
fn rfactor_leaves_out_no_point_that_can_fail() {
    let source = "#[pipeline] fn scatter(input: In<i32, 1>) -> Out<i32, 1> {
        let mut inverse = |x| 240 / input(x);
        inverse[0] += 1;
        let mut out = |x| inverse(x);
        for r in 0..9 {
            out[r] += 1;
        }
        #[schedule] { out.update(0).rfactor(r, part); }
        out
    }";
    assert!(refusal(source).contains("earlier values can fail"));
}
