//! Schedules that combine directives in the ways that are easiest to get wrong.

use crate::{Algorithm, BLUR, BRANCHES, CHAIN, DOT, HISTOGRAM, SCAN, STEPS};
use halide_harness::check;

fn check_each(algorithm: Algorithm, schedules: &[&str]) {
    for schedule in schedules {
        println!("{schedule}");
        check(&algorithm.under(schedule));
    }
}

#[test]
fn inner_loops_may_move_outside_their_outer_ones() {
    check_each(
        BLUR,
        &[
            "out.split(x, xo, xi, 5).reorder([xo, y, xi]); rows.compute_at(out, y);",
            "out.split(y, yo, yi, 3).fuse(yo, yi, f).split(f, fo, fi, 4).parallel(fo); rows.compute_at(out, fo);",
            "out.fuse(x, y, t).vectorize(t, 8); rows.compute_at(out, t);",
        ],
    );
}

#[test]
fn windows_slide_under_tiles_and_inside_other_producers() {
    check_each(CHAIN, &[
        "out.tile([x, y], [xo, yo], [xi, yi], [8, 3]).vectorize_all(xi).unroll_all(yi);
         for f in [a, b, c] { f.store_root().compute_at(out, yo).vectorize(x, 8).unroll(y, 3); }",
        "c.store_root().compute_at(out, y); b.store_root().compute_at(c, y); a.compute_at(b, y);",
        "out.split(y, yo, yi, 4); c.store_at(out, yo).compute_at(out, yi); b.compute_at(out, yi);
         a.store_root().compute_at(out, yi);",
        "for f in [a, c] { f.store_root().compute_at(out, y).concurrent(); }",
    ]);
}

#[test]
fn shared_loops_cover_different_regions() {
    check_each(
        BRANCHES,
        &[
            "for f in [low, high] { f.store_root().compute_at(out, y).vectorize(x, 8); } high.compute_with(low, x);",
            "for f in [low, high] { f.compute_root().split(y, yo, yi, 4).parallel(yo); }
         high.compute_with(low, yo); base.compute_at(high, yo);",
        ],
    );
}

#[test]
fn vectorised_and_unrolled_loops_are_shared() {
    check_each(BRANCHES, &[
        "for f in [low, high] { f.compute_root().split(x, xo, xi, 8).vectorize_all(xi); } high.compute_with(low, xi);",
        "for f in [low, high] { f.compute_root().unroll(y, 2).vectorize(x, 4); } high.compute_with(low, x);",
        "low.compute_root().split(x, xo, xi, 4).vectorize_all(xi);
         high.compute_root().split(x, xo, xi, 8).tail(Tail::Guard).vectorize_all(xi).compute_with(low, xi);
         base.compute_at(low, xo);",
    ]);
}

#[test]
fn definitions_of_one_stage_share_loops() {
    check_each(STEPS, &[
        "f.compute_root().compute_with(g, y); g.compute_root(); f.update(0).compute_with(g, y);",
        "f.compute_root(); g.compute_root(); f.update(0).compute_with(g, x); f.update(1).compute_with(g, y);",
        "f.compute_root(); f.update(0).compute_with(f, x); base.clone_for(f).compute_at(f, y);",
        "f.compute_root();
         for d in [f, f.update(0), f.update(1)] { d.split(x, xo, xi, 8).vectorize_all(xi).parallel(y); }
         f.update(0).compute_with(f, xi); f.update(1).compute_with(f, xo);",
    ]);
}

#[test]
fn a_factor_from_the_arguments_may_have_any_value() {
    check_each(
        BLUR,
        &[
            "out.split(y, yo, yi, input.height() / 4).parallel(yo); rows.store_at(out, yo).compute_at(out, yi);",
            "out.split(y, yo, yi, 3 - input.width()).reorder([x, yo, yi]); rows.compute_at(out, yo);",
            "out.tile([x, y], [xo, yo], [xi, yi], [input.width() as u64 * (1 << 62), 2]).vectorize(xi, 8).unroll_all(yi);",
            "out.split(x, xo, xi, input.height().clamp(2, 4)).vectorize_all(xi); rows.compute_at(out, xo);",
        ],
    );
}

#[test]
fn specialisations_factor_an_update_each_in_its_own_way() {
    check_each(HISTOGRAM, &[
        "counts.update(0).specialize(input.width() > 20, |s| { s.unroll(x, 2); })
             .specialize(input.height() > 4, |s| { s.split(y, yo, yi, input.height() / 3).rfactor(yo, u).compute_root().update(0).parallel(u); })
             .specialize(input.width() > 4, |s| { s.rfactor(x, u).compute_at(s, x); s.vectorize(bin, 4); });",
        "counts.update(0).specialize(input.width() > 4, |s| {
             s.specialize(input.height() > 4, |t| { t.rfactor(y, u).compute_root(); }).unroll(x, 2);
         });
         counts.update(0).rfactor(x, v).compute_root();",
    ]);
    check(
        "#[pipeline] fn scaled(input: In<u8, 2>) -> Out<u32, 1> {
            let weight = |x| x as u32 + 1;
            let mut total = |x| 0u32;
            for x in total.domain() {
                for r in input.range(1) { total[x] += input(x, r) as u32; }
            }
            for i in total.domain() { total[i] = total(i) * weight(i) + 1; }
            #[schedule] {
                weight.compute_at(total.update(1), i);
                total.update(0).specialize(input.height() > 4, |s| { s.rfactor(r, u).compute_root(); });
                total.update(1).vectorize(i, 4);
            }
            #[schedule(automatic)] {
                total.update(0).specialize(input.height() > 4, |s| { s.rfactor(r, u); });
                auto();
            }
            total
        }",
    );
}

#[test]
fn windows_slide_in_two_dimensions() {
    check_each(CHAIN, &[
        "for f in [a, b, c] { f.store_root().compute_at(out, x); }",
        "out.tile([x, y], [xo, yo], [xi, yi], [8, 3]).vectorize(xi, 4);
         for f in [a, c] { f.store_root().compute_at(out, xo).vectorize(x, 4); } b.compute_at(out, xo);",
        "out.split(y, yo, yi, 4).reorder([yi, x, yo]); c.store_root().compute_at(out, yi).concurrent();",
        "out.unroll(y, 2); c.store_root().compute_at(out, x).fold_storage(x, 2); b.store_root().compute_at(out, x);",
    ]);
}

#[test]
fn ring_buffers_keep_iterations_apart() {
    check_each(
        CHAIN,
        &[
            "out.tile([x, y], [xo, yo], [xi, yi], [8, 4]).parallel(yo).vectorize_all(xi);
         c.compute_at(out, xo).hoist_storage(out, yo).ring_buffer(5).concurrent().vectorize(x, 4);",
            "for f in [a, c] { f.compute_at(out, y).hoist_storage_root().concurrent(); } b.compute_at(out, y);",
            "b.compute_at(out, y).hoist_storage_root().ring_buffer(3).concurrent();
         for f in [a, c] { f.store_root().compute_at(out, y); }",
            "out.split(y, yo, yi, input.height() / 5); c.compute_at(out, yo).hoist_storage_root().ring_buffer(2);",
        ],
    );
    check_each(
        BRANCHES,
        &[
            "for f in [low, high] { f.compute_at(out, y).hoist_storage_root().concurrent(); } base.compute_at(out, y);",
        ],
    );
}

#[test]
fn aligned_bounds_need_no_more_of_an_input() {
    check_each(CHAIN, &[
        "out.align_bounds(x, 4, 1).vectorize(x, 4); c.compute_at(out, x).align_bounds(x, 8, 0).vectorize(x, 8);",
        "out.align_bounds(y, 2, 0).unroll(y, 2); c.store_root().compute_at(out, y).align_bounds(y, 3, 2);
         b.store_root().compute_at(out, y);",
        "out.tile([x, y], [xo, yo], [xi, yi], [5, 3]);
         c.compute_at(out, xo).hoist_storage_root().align_bounds(x, 4, 0).vectorize_all(x);",
    ]);
    check_each(
        DOT,
        &["total.align_bounds(y, 4, 3).update(0).reorder([y, k, j]).vectorize(y, 4);"],
    );
}

#[test]
fn reductions_regroup() {
    check_each(
        HISTOGRAM,
        &[
            "counts.update(0).reorder([y, x]).vectorize(x, 4);",
            "counts.update(0).split(x, xo, xi, 4).rfactor(xi, lane).compute_root().update(0).vectorize_all(lane);",
            "counts.update(0).split_per_thread(y, yo, yi, 1).rfactor(yo, strip).compute_root().update(0).parallel(strip);",
            "counts.update(0).fuse(x, y, t).split(t, to, ti, 7).rfactor(to, strip);",
        ],
    );
    check_each(
        DOT,
        &["total.update(0).reorder([y, k, j]).vectorize(y, 4).unroll_all(j).unroll(k, 2);"],
    );
    check_each(
        SCAN,
        &["sums.update(0).reorder([x, y]).vectorize(x, 8).unroll(y, 2);"],
    );
}

#[test]
fn a_range_inside_a_factored_one_may_depend_on_it() {
    check(
        "#[pipeline] fn corner(input: In<u8, 2>) -> Out<u32, 1> {
            let mut total = |x| 0u32;
            for x in total.domain() {
                for row in 0..7 {
                    for r in (row..5).rev() {
                        total[x] += input(x + r, row) as u32;
                    }
                }
            }
            #[schedule] { total.update(0).split(row, outer, inner, 3).rfactor(outer, strip).compute_root(); }
            total
        }",
    );
}

#[test]
fn a_factored_argmax_keeps_the_first_peak() {
    check(
        "#[pipeline] fn peak(input: In<u8, 2>) -> Out<i32, 0> {
            let mut best = || (0u8, -1);
            for y in input.range(1) {
                for x in input.range(0) {
                    if input(x, y) / 64 > best().0 {
                        best[()] = (input(x, y) / 64, y * 1000 + x);
                    }
                }
            }
            let place = || best().1;
            #[schedule] {
                best.compute_root();
                best.update(0).split(y, yo, yi, 2).rfactor(yo, strip).compute_root().update(0).parallel(strip);
            }
            place
        }",
    );
}

#[test]
fn the_halves_of_a_ping_pong_pair_do_not_conflict() {
    check(
        "#[pipeline] fn diffuse(input: In<u16, 1>) -> Out<u16, 1> {
            let src = input.repeat_edge();
            let mut grid = |x, half| src(x);
            for t in 0..5 {
                for x in 0..20 {
                    grid[(x, (t + 1) % 2)] = grid(x - 1, t % 2) + grid(x + 1, t % 2);
                }
            }
            let out = |x| grid(x, 1);
            #[schedule] { grid.compute_root().update(0).vectorize(x, 4).parallel(x); }
            out
        }",
    );
}

#[test]
fn parallel_tiles_of_a_reduction_write_each_point_once() {
    check(
        "#[pipeline]
        fn p(a: In<i32, 2>, b: In<i32, 2>) -> Out<i32, 2> {
            let mut total = |x, y| 0;
            for (x, y) in total.domain() { for k in 0..3 { total[(x, y)] += a(k, y) * b(x, k); } }
            let output = |x, y| total(x, y) + 1;
            #[schedule]
            {
                output.tile([x, y], [xo, yo], [xi, yi], [8, 3]).reorder([xi, yi, yo, xo]).parallel(xo);
                output.vectorize(xi, 4).unroll_all(xi).unroll_all(yi);
                total.compute_at(output, yo).update(0).reorder([x, y, k]).vectorize(x, 4).unroll_all(x).unroll_all(y);
                b.staged().compute_at(output, xo);
            }
            #[schedule(fused)]
            {
                output.tile([x, y], [xo, yo], [xi, yi], [4, 3]).fuse(xo, yo, t).parallel(t).vectorize_all(xi).unroll_all(yi);
                total.compute_at(output, t);
            }
            #[schedule(twice)]
            {
                output.split(x, xo, xi, 4).split(xo, xa, xb, 2).parallel(xa).vectorize_all(xi);
                total.compute_at(output, xb);
            }
            output
        }",
    );
}
