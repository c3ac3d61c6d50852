//! Schedules of updates that carry variables, and of loops that hand stages from step to step.

use crate::Algorithm;
use expect_test::expect;
use halide_core::ir::{Cpu, Target};
use halide_harness::{Program, check, counters, nest, or_panic, refusal};

const FILTER: Algorithm = Algorithm(
    "#[pipeline] fn filter(input: In<i32, 2>) -> Out<i32, 2> {
        let src = input.repeat_edge();
        let mut out = |t, c| 0;
        for (_, c) in out.domain() {
            let mut level = src(0, c);
            for t in input.range(0) {
                level += (src(t, c) - level) / 2;
                if level % 16 == 5 { break; }
                out[(t, c)] = level;
            }
        }
        #[schedule] {}
        out
    }",
);

/// `COUNT` stands for the number of steps.
const RELAX: &str =
    "#[pipeline] fn relax(input: In<i32, 2>, #[range(0..=4)] n: i32) -> Out<i32, 2> {
    let src = input.repeat_edge();
    let weight = |x, y| (src(x, y) as f32).abs().powf(0.3).ln_1p() as i32;
    let mut heat = src;
    for _ in 0..COUNT {
        let rows = |x, y| heat(x - 1, y) + heat(x + 1, y);
        let next = |x, y| (rows(x, y - 1) + rows(x, y + 1)) / 4 + weight(x, y);
        heat = next.repeat_edge_in((input.range(0), input.range(1)));
    }
    let out = |x, y| heat(x, y);
    #[schedule] {}
    out
}";

fn relax(count: &str, schedule: &str) -> String {
    let names = "let (rows, next) = (heat.inner(rows), heat.inner(next));";
    Algorithm(&RELAX.replace("COUNT", count)).under(&format!("{names} {schedule}"))
}

#[test]
fn the_loops_outside_a_variable_are_free() {
    for schedule in [
        "auto();",
        "auto_gpu();",
        "out.update(0).vectorize(c, 4).parallel(c);",
        "out.update(0).reorder([c, t]).vectorize(c, 8).unroll(t, 2);",
        "out.update(0).split(c, co, ci, 3).reorder([co, t, ci]).parallel(co);",
        "out.update(0).gpu_tile([c], [co], [ci], [4]);",
        "out.update(0).gpu_tile([c], [co], [ci], [4]).reorder([ci, t, co]);",
        "out.update(0).gpu_tile([c], [co], [ci], [4]).reorder([ci, co, t]);",
    ] {
        check(&FILTER.under(schedule));
    }
}

#[test]
fn the_automatic_schedule_takes_a_vector_from_several_channels() {
    let source = FILTER
        .under("auto();")
        .replace("if level % 16 == 5 { break; }", "");
    let code = nest(&source, "build loops");
    let (_, scan) = code
        .split_once("allocate level")
        .expect("the local has storage");
    assert!(
        scan.lines()
            .next()
            .is_some_and(|it| it.ends_with("in Register:")),
        "{code}"
    );
    assert!(scan.contains("vectorized c"), "{code}");
}

#[test]
fn the_stages_of_a_step_can_be_scheduled() {
    for schedule in [
        "auto();",
        "auto_gpu();",
        "next.parallel(y).vectorize(x, 8); rows.compute_at(next, y); weight.compute_root();",
        "rows.store_root().compute_at(next, y); next.reorder_storage([y, x]);",
        "next.gpu_tile([x, y], [xo, yo], [xi, yi], [8, 4]); rows.compute_root();",
    ] {
        check(&relax("n", schedule));
    }
}

#[test]
fn more_steps_take_no_more_memory_and_no_more_code() {
    let sources = ["20", "60"].map(|count| relax(count, ""));
    for (source, steps) in sources.iter().zip([20, 60]) {
        let work = counters(source, &[16, 8]);
        assert_eq!(work.allocations["heat_state"], [2 * 16 * 8]);
        assert_eq!(work.stores["heat_state"], (1 + steps) * 16 * 8);
    }
    let lines = sources.map(|source| nest(&source, "build loops").lines().count());
    assert_eq!(lines[0], lines[1]);
}

#[test]
fn what_is_the_same_in_every_step_is_computed_once() {
    for schedule in ["auto();", "weight.compute_root();"] {
        let work = counters(&relax("20", schedule), &[32, 8]);
        assert_eq!(work.stores["weight"], 32 * 8);
    }
}

#[test]
fn a_constant_count_is_unrolled_if_it_is_short_or_the_schedule_needs_that() {
    let is_loop = |count, schedule| {
        let program = Program::parse(&relax(count, schedule), &Target::x86(Cpu::X86V3));
        !or_panic(program).pipeline.iterations.is_empty()
    };
    assert!(is_loop("17", "next.compute_root();"));
    assert!(!is_loop("16", "next.compute_root();"));
    assert!(!is_loop("17", "next.compute_at(out, y);"));
    assert!(!is_loop("17", "stage_named(\"next\", 9).compute_root();"));
}

#[test]
fn directives_that_would_break_the_order_are_refused() {
    let of_filter = [
        "out.update(0).vectorize(t, 4);",
        "out.update(0).parallel(t);",
        "out.update(0).fuse(t, c, both);",
        "out.update(0).split(t, to, ti, 4).reorder([to, ti]);",
        "unsafe { out.update(0).allow_races().parallel(t); }",
        "out.update(0).rfactor(t, u);",
        "out.update(0).split(c, co, ci, 4).reorder([ci, t, co]).gpu_blocks([ci, co]);",
    ];
    let of_relax = [
        "next.compute_at(out, y);",
        "next.memoize();",
        "rows.compute_at(out, y);",
        "weight.compute_at(out, y);",
        "stage_named(\"heat_result\", 0).parallel(y);",
        "stage_named(\"heat_state\", 0).clone_for(next);",
    ];
    let of_filter = of_filter.map(|schedule| refusal(&FILTER.under(schedule)));
    let of_relax = of_relax.map(|schedule| refusal(&relax("n", schedule)));
    expect![[r#"
        at `vectorize`: loop `t` of `out.update(0)` carries `level` from one iteration to the next, so it cannot be vectorised or run in parallel; use a loop outside the declaration of `level`
        at `parallel`: loop `t` of `out.update(0)` carries `level` from one iteration to the next, so it cannot be vectorised or run in parallel; use a loop outside the declaration of `level`
        at `fuse`: loop `t` of `out.update(0)` carries `level` from one iteration to the next, so it cannot be fused with a loop that does not
        at `reorder`: loop `t` of `out.update(0)` carries `level` from one iteration to the next, so it cannot be reordered like this
        at `parallel`: loop `t` of `out.update(0)` carries `level` from one iteration to the next, so it cannot be vectorised or run in parallel; use a loop outside the declaration of `level`
        at `rfactor`: `out.update(0)` cannot be factored over `t`: it is not a reduction such as `+=`, `min`, `max` or an argmax
        at `gpu_blocks`: the loops that carry `level` in `out.update(0)` must be inside all its block loops, or outside them all
        at `compute_at`: a loop hands `next` from one step to the next, so it is computed whole in each step, in the loop's own memory; remove this directive
        at `memoize`: a loop hands `next` from one step to the next, so it is computed whole in each step, in the loop's own memory; remove this directive
        at `compute_at`: `rows` is also read by `next` outside this loop; compute `rows` at a loop around all its readers, or at the root
        at `compute_at`: `weight` is also read by `next` outside this loop; compute `weight` at a loop around all its readers, or at the root
        at `parallel`: `heat_result` is the memory of `next`; schedule that stage instead
        at `clone_for`: `heat_state` holds what a loop has computed, so it cannot be computed twice; use `staged_for`"#]].assert_eq(&[&of_filter[..], &of_relax].concat().join("\n"));
}

#[test]
fn a_loop_that_cannot_be_compiled_says_what_to_write() {
    let bodies = [
        "for _ in 0..n { f = |x| f(x - 1); }",
        "while f(0) > 0 { let g = |x| f(x) - 1; f = g; }",
        "for _ in 0..n { let g = |x| f(x - 1); f = g.repeat_edge_in(..); }",
        "for k in 0..n { let g = |x| f(x - 1); f = g.repeat_edge_in(0..k); }",
        "for k in 0..n { let g = |x| f(x - 1); f = g.constant_exterior_in(f(0), 0..9); }",
        "for k in 0..n { f = if k > 1 { f.repeat_edge_in(0..9) } else { f.repeat_edge_in(0..8) }; }",
        "let mut all = vec![f]; for _ in 0..n { all.push(f.repeat_edge_in(0..9)); }",
        "let mut log = |k| 0; for k in 0..n { f = f.repeat_edge_in(0..9); log[k] = f(0); }",
        "loop { f = f.repeat_edge_in(0..9); }",
        "let mut sum = 0; for x in f.domain() { sum += 1; f[x] = sum; }",
        "let mut k = 1; for x in 0..n { for y in 0..k { f[y] = x; } k = (k * 2) & 7; }",
        "let mut sum = 0; for x in 0..n { sum += f(x); f[x] = sum; } let g = |x| f(x) + sum; f = g;",
        "let mut k = 0; while k < n { k += 1; let mut g = |x| f(x) / f(x + 1); g[0] = 5 / 0; if input(k) > 0 { continue; } f = g.repeat_edge_in(0..9); }",
    ];
    let refuse = |body: &str| {
        refusal(&format!(
            "#[pipeline] fn p(input: In<i32, 1>, n: i32) -> Out<i32, 1> {{
                let mut f = input.repeat_edge(); {body} f
            }}"
        ))
    };
    expect![[r#"
        at `for _ in 0..n`: this loop runs at run time, so the stage that it assigns to `f` needs a boundary condition, which says how much of it to keep: write `f = next.repeat_edge_in((0..width, 0..height))` or the like
        at `while f(0) > 0`: this loop runs at run time, so the stage that it assigns to `f` needs a boundary condition, which says how much of it to keep: write `f = next.repeat_edge_in((0..width, 0..height))` or the like
        at `for _ in 0..n`: this loop keeps `f` from one step to the next, so it needs edges in every dimension: write a range in place of `..` in dimension 0
        at `repeat_edge_in`: a boundary condition is the same everywhere: make its edges and its value from arguments and constants
        at `for k in 0..n`: every stage that this loop assigns to `f` needs the same boundary condition, with the same edges
        at `for k in 0..n`: every stage that this loop assigns to `f` needs the same boundary condition, with the same edges
        at `for _ in 0..n`: this loop runs at run time, so it can only replace one stage or number with another. It cannot change the length of a `Vec` or what a variable refers to, or give a stage to a variable that had none
        at `for k in 0..n`: this loop updates a stage, so it cannot also change which stage a variable holds, the length of a `Vec` or what a variable refers to
        at `loop`: this loop never ends: give it a condition or a `break`
        at `for x in f.domain()`: the points of `domain()` have no order, so this loop cannot `break` or change a variable outside it: declare the variable inside, or loop over a range
        at `for y in 0..k`: the range of this loop depends on `k`, which the update carries: loop over the longest range, and `break`
        at `for x in 0..n`: `sum` is used after this update, and depends on the stage that it changes: assign the value to a point of that stage, and read it there
        at `5 / 0`: this always panics: attempt to divide by zero"#]].assert_eq(&bodies.map(refuse).join("\n"));
}

#[test]
fn a_short_loop_that_data_ends_needs_no_edges() {
    check(
        "#[pipeline] fn p(input: In<u8, 1>) -> Out<u8, 1> {
            let mut f = input.repeat_edge();
            for _ in 0..4 { let g = |x| f(x + 1) - 40; if g(0) < 60 { break; } f = g; }
            f
        }",
    );
}

#[test]
fn a_carried_number_may_read_the_state_under_a_test() {
    check(
        "#[pipeline] fn p(#[range(0..=5)] n: i32) -> Out<u8, 2> {
            let first = |x, y| 1.0f32;
            let (mut heat, mut probe) = (first, 0);
            for _ in 0..n {
                let next = |x, y| first(x, y);
                probe = if n != 9 { 1 } else { heat(2, 1) as i32 };
                heat = next.constant_exterior_in(5.3, (1..n, 0..n));
            }
            |x, y| heat(x, y) as u8
        }",
    );
}
