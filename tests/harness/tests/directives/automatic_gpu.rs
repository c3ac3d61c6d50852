//! What the automatic schedule keeps in a block's shared memory, and what it must not.

use crate::automatic::{parse, printed, with_block};
use halide_harness::{Outcome, Setup, or_panic};

/// Returns the schedule, once it has given the evaluator's values at sizes that leave partial blocks.
fn checked(source: &str) -> String {
    let program = parse(&with_block(source, "auto_gpu();"));
    let setups = [Setup::sized(&[3, 2, 3]), Setup::sized(&[37, 19, 3])];
    let outcomes = or_panic(or_panic(program.lower(0)).check(&setups, &mut |_| ()));
    assert!(outcomes.contains(&Outcome::Computed), "{outcomes:?}");
    printed(&program)
}

/// The directives of the stage whose line starts in this way.
fn line_of<'a>(schedule: &'a str, start: &str) -> &'a str {
    let line = schedule.lines().find(|it| it.starts_with(start));
    line.unwrap_or_else(|| panic!("no line starts with `{start}`:\n{schedule}"))
}

#[test]
fn a_product_shares_chunks_of_its_operands() {
    let schedule = checked(
        "fn product(a: In<f32, 2>, b: In<f32, 2>) -> Out<f32, 2> {
            let edged = b.repeat_edge();
            let mut total = |x, y| 0.0f32;
            for (x, y) in total.domain() {
                for k in a.range(0) {
                    total[(x, y)] += a(k, y) * edged(x, k);
                }
            }
            |x, y| total(x, y).max(0.0)
        }",
    );
    assert!(
        schedule.contains("compute_at(total.update(0), k_chunk)"),
        "{schedule}"
    );
}

#[test]
fn a_cell_gathers_its_bins_in_shared_memory() {
    let schedule = checked(
        "fn cells(input: In<u8, 2>) -> Out<u32, 2> {
            let src = input.repeat_edge();
            let mut bins = |z, x, y| 0u32;
            for (_, x, y) in bins.domain() {
                for ry in 0..4 {
                    for rx in 0..4 {
                        bins[((src(4 * x + rx, 4 * y + ry) / 32) as i32, x, y)] += 1;
                    }
                }
            }
            |x, y| [0, 1, 2, 3, 4, 5, 6, 7].map(|z| bins(z, x, y) * bins(z, x, y)).into_iter().sum::<u32>()
        }",
    );
    assert!(
        line_of(&schedule, "bins").contains("compute_at"),
        "{schedule}"
    );
}

#[test]
fn a_box_that_grows_along_the_image_is_never_in_a_block() {
    for other in ["0", "2 * x", "-x"] {
        let source = format!(
            "fn apart(input: In<f32, 1>) -> Out<f32, 1> {{
                let src = input.repeat_edge();
                let costly = |x| src(x).sin().exp().cos().ln().tanh();
                let out = |x| (0..6).map(|r| costly(x + r) + costly({other} + r)).sum::<f32>();
                #[schedule] {{ out.estimate([200]); auto_gpu(); }}
                out
            }}"
        );
        let schedule = printed(&parse(&source));
        let is_member = |it: &str| it.starts_with("costly") && it.contains("compute_at");
        assert!(!schedule.lines().any(is_member), "{schedule}");
    }
}
