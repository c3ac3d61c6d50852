//! Which calls are rearranged, and the memory that this saves.

use crate::{Compiled, DENSE, FLIPPED, INTERLEAVED, Layout, TRANSPOSED};
use expect_test::expect;
use halide_harness::{nest, or_panic};
use halide_rt::runtime::{Probe, Usage};

fn usage(compiled: &Compiled, extents: [i64; 3], inputs: Layout, outputs: Layout) -> Usage {
    let mut arguments = compiled.arguments(extents, inputs, outputs);
    let (result, usage) = compiled
        .native
        .probe(&mut arguments, Probe::default(), true);
    or_panic(result);
    usage
}

#[test]
fn buffers_that_are_turned_alike_are_not_copied() {
    let compiled =
        Compiled::new("fn p(a: In<u8, 3>) -> Out<u16, 3> { |x, y, c| a(x, y, c) as u16 * 3 }");
    for layout in [TRANSPOSED, FLIPPED, INTERLEAVED] {
        assert_eq!(
            usage(&compiled, [40, 30, 3], layout, layout).allocations,
            0,
            "{layout:?}"
        );
        assert_eq!(
            usage(&compiled, [40, 30, 3], layout, DENSE).allocations,
            1,
            "{layout:?}"
        );
    }
}

#[test]
fn the_copies_of_a_stencil_take_bounded_memory() {
    // Each thread holds the temporaries of one piece.
    let pool = or_panic(rayon::ThreadPoolBuilder::new().num_threads(2).build());
    pool.install(|| {
        let compiled = Compiled::new(
            "fn p(a: In<u32, 2>) -> Out<u32, 2> { |x, y| a(x - 1, y) ^ a(x, y + 1) }",
        );
        for layout in [TRANSPOSED, FLIPPED] {
            // Whole copies would take 8 MB.
            let peak = usage(&compiled, [1000, 1000, 1], layout, layout).peak_bytes;
            assert!(peak < 600 << 10, "{peak} bytes for {layout:?}");
        }
    });
}

#[test]
fn only_calls_that_keep_their_values_and_their_cost_are_offered() {
    let bodies = [
        "let out = |x, y| a(x, y) / n as u8;",
        "let out = |x, y| a(x, y) + y as u8;",
        "let out = |x, y| a(y, x);",
        "let out = |x, y| a(x, y) + a.width() as u8;",
        "let e = a.repeat_edge(); let out = |x, y| e(x - 1, y) + e(x + 2, y + 1);",
        "let e = a.constant_exterior(0); let out = |x, y| (0..5).map(|r| e(x + r, y)).sum::<u8>();",
        "let out = |x, y| (0..n).map(|r| a(x + r, y)).sum::<u8>();",
        "let out = |x, y| a(2 * x, y);",
        "let t = |i| i as u8 * 3; let out = |x, y| t(a(x, y) as i32); #[schedule] { t.compute_root(); }",
        "let row = |y| a.range(0).map(|x| a(x, y)).sum::<u8>(); let out = |x, y| row(y); #[schedule] { row.compute_root(); }",
        "let mut h = |i| 0u8; for y in a.range(1) { h[a(0, y) as i32] += 1; } let out = |x, y| h(a(x, y) as i32);",
        "let out = |x, y| dbg!(a(x, y));",
    ];
    let offers = |body| {
        let source =
            format!("#[pipeline] fn p(a: In<u8, 2>, n: i32) -> Out<u8, 2> {{ {body} out }}");
        let text = nest(&source, "build loops");
        let offers = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("offer to "));
        format!("{body}\n    [{}]", Vec::from_iter(offers).join("; "))
    };
    expect![[r#"
        let out = |x, y| a(x, y) / n as u8;
            [reorient 2 dimensions; divide into pieces of at least [1, 1]; reorient 2 dimensions; divide into pieces of at least [1, 1]]
        let out = |x, y| a(x, y) + y as u8;
            [reorient 1 dimensions; divide into pieces of at least [1, 1]]
        let out = |x, y| a(y, x);
            [divide into pieces of at least [1, 1]]
        let out = |x, y| a(x, y) + a.width() as u8;
            [divide into pieces of at least [1, 1]]
        let e = a.repeat_edge(); let out = |x, y| e(x - 1, y) + e(x + 2, y + 1);
            [divide into pieces of at least [48, 16]; divide into pieces of at least [48, 16]]
        let e = a.constant_exterior(0); let out = |x, y| (0..5).map(|r| e(x + r, y)).sum::<u8>();
            [divide into pieces of at least [64, 1]]
        let out = |x, y| (0..n).map(|r| a(x + r, y)).sum::<u8>();
            [divide into pieces of at least [0, 1]; divide into pieces of at least [32, 1]; divide into pieces of at least [64, 1]; divide into pieces of at least [0, 1]; divide into pieces of at least [0, 1]]
        let out = |x, y| a(2 * x, y);
            [divide into pieces of at least [select(a.stride0 == 1 | a.part.extent.0 <= 1, 1, 0), 1]]
        let t = |i| i as u8 * 3; let out = |x, y| t(a(x, y) as i32); #[schedule] { t.compute_root(); }
            [reorient 2 dimensions; divide into pieces of at least [1, 1]]
        let row = |y| a.range(0).map(|x| a(x, y)).sum::<u8>(); let out = |x, y| row(y); #[schedule] { row.compute_root(); }
            [reorient 1 dimensions; divide into pieces of at least [0, 1]]
        let mut h = |i| 0u8; for y in a.range(1) { h[a(0, y) as i32] += 1; } let out = |x, y| h(a(x, y) as i32);
            []
        let out = |x, y| dbg!(a(x, y));
            []"#]].assert_eq(&bodies.map(offers).join("\n"));
}
