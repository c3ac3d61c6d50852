//! Everyday programs under the schedules that people write for them.

use halide_harness::check;

#[test]
fn a_product_is_tiled_in_its_own_output() {
    check(
        "#[pipeline] fn product(a: In<f32, 2>, b: In<f32, 2>, #[range(0..=9)] depth: i32) -> Out<f32, 2> {
            let mut c = |x, y| 0.0f32;
            for (x, y) in c.domain() {
                for k in 0..depth {
                    c[(x, y)] += a(k, y) * b(x, k);
                }
            }
            #[schedule] {
                c.vectorize(x, 8).parallel(y);
                c.update(0).tile([x, y], [xo, yo], [xi, yi], [16, 3]).split(k, ko, ki, 4);
                c.update(0).reorder([xi, yi, ki, xo, ko, yo]).parallel(yo).vectorize(xi, 8).unroll_all(xi).unroll_all(yi);
                b.staged().compute_at(c.update(0), ko).vectorize(x, 8);
            }
            c
        }",
    );
}

#[test]
fn a_box_blur_has_a_radius_known_at_run_time() {
    check(
        "#[pipeline] fn boxed(input: In<u8, 2>, #[range(0..=5)] radius: i32) -> Out<u16, 2> {
            let src = input.mirror_image();
            let rows = |x, y| (-radius..=radius).map(|r| src(x + r, y) as u16).sum::<u16>();
            let out = |x, y| (-radius..=radius).map(|r| rows(x, y + r)).sum::<u16>();
            #[schedule] {
                out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 16);
                rows.store_at(out, yo).compute_at(out, yi).vectorize(x, 16).fold_storage(y, 16);
            }
            out
        }",
    );
}

#[test]
fn a_resize_slides_through_float_coordinates() {
    check(
        "#[pipeline] fn resize(input: In<f32, 2>, #[range(0.25..=4.0)] scale: f32) -> Out<f32, 2> {
            let src = input.repeat_edge();
            let place = |i| (i as f32 + 0.5) / scale - 0.5;
            let first = |i| place(i).floor() as i32;
            let weight = |i, k| 1.0 - (place(i) - (first(i) + k) as f32).abs();
            let wide = |x, y| (0..2).map(|k| weight(x, k) * src(first(x) + k, y)).sum::<f32>();
            let out = |x, y| (0..2).map(|k| weight(y, k) * wide(x, first(y) + k)).sum::<f32>();
            #[schedule] {
                out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 8);
                wide.store_at(out, yo).compute_at(out, yi).vectorize(x, 8);
                weight.compute_root().reorder([k, i]).unroll_all(k).vectorize(i, 8);
                first.compute_root();
            }
            out
        }",
    );
}

#[test]
fn a_transpose_goes_through_registers() {
    check(
        "#[pipeline] fn transpose(input: In<u16, 2>) -> Out<u16, 2> {
            let out = |x, y| input(y, x);
            #[schedule] {
                out.tile([x, y], [xo, yo], [xi, yi], [8, 8]).vectorize_all(xi).unroll_all(yi).parallel(yo);
                let block = input.staged().compute_at(out, xo).store_in(Memory::Register);
                block.vectorize_all(x).unroll_all(y);
                block.staged().compute_at(out, xo).reorder_storage([y, x]).vectorize_all(x).unroll_all(y);
            }
            out
        }",
    );
}

#[test]
fn a_summed_area_table_is_scanned_both_ways() {
    check(
        "#[pipeline] fn integral(input: In<u8, 2>) -> Out<u32, 2> {
            let src = input.constant_exterior(0);
            let mut table = |x, y| src(x, y) as u32;
            for (_, y) in table.domain() {
                for x in 1..input.width() {
                    table[(x, y)] += table(x - 1, y);
                }
            }
            for (x, _) in table.domain() {
                for y in 1..input.height() {
                    table[(x, y)] += table(x, y - 1);
                }
            }
            #[schedule] {
                table.vectorize(x, 8).parallel(y);
                table.update(0).split(y, yo, yi, 4).reorder([yi, x, yo]).unroll_all(yi).parallel(yo);
                table.update(1).split(x, xo, xi, 32).reorder([xi, y, xo]).vectorize(xi, 8).parallel(xo);
            }
            table
        }",
    );
}

#[test]
fn a_softmax_reduces_each_row_twice() {
    check(
        "#[pipeline] fn softmax(input: In<f32, 2>) -> Out<f32, 2> {
            let src = input.repeat_edge();
            let mut peak = |y| f32::NEG_INFINITY;
            for y in peak.domain() {
                for x in input.range(0) {
                    peak[y] = peak(y).max(src(x, y));
                }
            }
            let raised = |x, y| (src(x, y) - peak(y)).exp();
            let total = |y| input.range(0).map(|x| raised(x, y)).sum::<f32>();
            let out = |x, y| raised(x, y) / total(y);
            #[schedule] {
                out.parallel(y).vectorize(x, 8);
                peak.compute_at(out, y);
                total.compute_at(out, y);
                raised.compute_at(out, y).vectorize(x, 8);
            }
            #[schedule(unplaced)] { out.vectorize(x, 4); }
            out
        }",
    );
}

#[test]
fn a_window_slides_under_a_boundary_condition() {
    for boundary in [
        "repeat_edge_in((0..20, 0..9))",
        "constant_exterior_in(7u8, (0..20, 0..9))",
        "mirror_image_in((.., 0..9))",
    ] {
        check(&format!(
            "#[pipeline] fn padded(input: In<u8, 2>) -> Out<u8, 2> {{
                let halved = |x, y| input(x, y) / 2;
                let src = halved.{boundary};
                let out = |x, y| src(x - 1, y - 1) + src(x + 1, y + 1);
                #[schedule] {{
                    out.vectorize(x, 8);
                    halved.store_root().compute_at(out, y).vectorize(x, 8);
                }}
                out
            }}"
        ));
    }
}

#[test]
fn outputs_of_different_shapes_share_loops_and_a_producer() {
    check(
        "#[pipeline] fn planes(input: In<u8, 2>) -> (Out<u8, 2>, Out<u8, 2>) {
            let src = input.repeat_edge();
            let smooth = |x, y| src(x, y) / 2 + src(x + 1, y) / 2;
            let luma = |x, y| smooth(x, y) + 1;
            let chroma = |x, y| smooth(2 * x, 2 * y) - smooth(2 * x + 1, 2 * y + 1);
            #[schedule] {
                luma.split(y, yo, yi, 4).parallel(yo).vectorize(x, 16);
                chroma.split(y, yo, yi, 2).parallel(yo).vectorize(x, 16).compute_with(luma, yo);
                smooth.compute_at(luma, yo).vectorize(x, 16);
            }
            (luma, chroma)
        }",
    );
}

#[test]
fn a_bound_on_one_output_leaves_the_other_free() {
    check(
        "#[pipeline] fn pair(input: In<u8, 2>) -> (Out<u8, 2>, Out<u8, 2>) {
            let first = |x, c| input(x, c) + 1;
            let second = |x, c| first(x, c + 1) * 2;
            #[schedule] { first.bound(c, 0..3).unroll_all(c); }
            (first, second)
        }",
    );
}

#[test]
fn a_buffer_changes_in_place() {
    check(
        "#[pipeline] fn brighten(mut image: InOut<u8, 2>, gain: u8) {
            for (x, y) in image.domain() {
                image[(x, y)] = image(x, y) * gain + 1;
            }
            #[schedule] { image.update(0).vectorize(x, 16).unroll(y, 2).parallel(y); }
        }",
    );
}

#[test]
fn an_unplaced_sort_runs_in_each_lane() {
    check(
        "#[pipeline] fn median(input: In<u8, 2>) -> Out<u8, 2> {
            let src = input.repeat_edge();
            let mut counts = |x, y, level| 0u8;
            for (x, y, _) in counts.domain() {
                for r in -2..=2 {
                    counts[(x, y, (src(x + r, y) >> 5) as i32)] += 1;
                }
            }
            let out = |x, y| (0..8).map(|level| counts(x, y, level) * level as u8).sum::<u8>();
            #[schedule] { out.vectorize(x, 8); }
            #[schedule(tiled)] {
                out.vectorize(x, 8);
                counts.compute_at(out, x).reorder([x, level]).vectorize_all(x).unroll_all(level);
                counts.update(0).reorder([x, r]).vectorize_all(x);
            }
            out
        }",
    );
}
