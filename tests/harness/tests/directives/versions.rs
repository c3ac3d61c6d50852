//! The further versions of an automatic schedule: when there is one, and that its calls are right and cheap.

use halide_core::ir::{Cpu, Scalar, Schedule, Target};
use halide_core::schedule::{Graph, Plan, auto, steps};
use halide_core::with_large_stack;
use halide_harness::{
    Arg, Array, Counters, Interpreter, Outcome, Program, Setup, Value, compare, or_panic,
};
use halide_rt::runtime::{Probe, thread_count};

const COSTLY: &str = "let src = input.repeat_edge();
    let costly = |x, y| src(x, y).abs().sqrt().exp().sin();";
const SPARSE: &str = "a stored stage would be read at only a few of its points";

fn parse(source: &str) -> Program {
    let source = format!("#[pipeline] {source}");
    or_panic(Program::parse(&source, &Target::x86(Cpu::X86V3)))
}

fn labels(program: &Program) -> Vec<String> {
    let (pipeline, schedule, target) = (&program.pipeline, &program.schedules[0], &program.target);
    or_panic(with_large_stack(|| {
        auto::labels(pipeline, schedule, target)
    }))
}

/// The work of a call that gives the evaluator's values, both interpreted and natively.
fn work(program: &Program, setup: &str) -> Counters {
    let setup: Setup = or_panic(setup.parse());
    let lowered = or_panic(program.lower(0));
    let outcomes = or_panic(lowered.check(std::slice::from_ref(&setup), &mut |_| ()));
    assert_eq!(outcomes, [Outcome::Computed]);
    let mut arguments = or_panic(program.arguments(&setup));
    let expected = or_panic(program.evaluate(&arguments));
    let count = || Interpreter::default().count(lowered.function(), &mut arguments);
    let counters = or_panic(with_large_stack(count));
    or_panic(compare(&expected, &arguments, program.tolerance));
    counters
}

fn stores_of(counters: &Counters, stage: &str) -> u64 {
    let own = counters
        .computed
        .iter()
        .filter(|it| it.0.starts_with(stage));
    own.map(|it| it.1).sum()
}

#[test]
fn a_stage_is_stored_for_near_reads_and_inlined_for_far_ones() {
    let readers = [
        (
            "d: i32",
            "costly(x, y) + costly(x + d, y + d) + costly(x - d, y - d)",
            "1",
            "1000000000",
        ),
        (
            "d: i32",
            "(0..49).map(|i| costly(x + i % 7 * d, y + i / 7 * d)).sum::<f32>()",
            "1",
            "100000000",
        ),
        (
            "s: f32",
            "(0..4).map(|i| costly((x as f32 * s) as i32 + i, y)).sum::<f32>()",
            "1",
            "10000000",
        ),
        (
            "s: f32",
            "(0..4).map(|i| costly((x as f32 + s * y as f32) as i32 + i, y)).sum::<f32>()",
            "0.5",
            "10000000",
        ),
        (
            "#[default(1)] d: i32",
            "(0..4).map(|i| costly(x * d + i, y * d)).sum::<f32>()",
            "1",
            "10000000",
        ),
    ];
    for (argument, body, near, far) in readers {
        for block in ["", "#[schedule] { out.estimate([2000, 1000]); auto(); }"] {
            let program = parse(&format!(
                "fn f(input: In<f32, 2>, {argument}) -> Out<f32, 2> {{
                    {COSTLY} let out = |x, y| {body}; {block} out
                }}"
            ));
            assert_eq!(labels(&program)[0], SPARSE, "{body}");
            let call =
                |value| format!("outputs=0..20,0..6 inputs=0..20,0..6 scalars={value} seed=1");
            assert!(
                stores_of(&work(&program, &call(near)), "costly") > 0,
                "{body}"
            );
            let far = work(&program, &call(far));
            assert!(
                far.peak_bytes < 4096,
                "{body} holds {} bytes",
                far.peak_bytes
            );
        }
    }
}

#[test]
fn a_stage_with_updates_is_computed_where_it_is_read_for_a_large_step() {
    let program = parse(
        "fn f(input: In<u8, 2>, #[default(1)] step: i32) -> Out<u16, 2> {
            let src = input.repeat_edge();
            let mut sums = |x, y| 0u16;
            for (x, y) in sums.domain() {
                for r in 0..12 { sums[(x, y)] += src(x, y + r) as u16; }
            }
            |x, y| sums(x * step, y * step) + sums(x * step + 1, y * step)
        }",
    );
    let far = work(
        &program,
        "outputs=0..20,0..6 inputs=0..9,0..9 scalars=50000000 seed=1",
    );
    assert!(far.peak_bytes < 4096, "it holds {} bytes", far.peak_bytes);
}

#[test]
fn a_gpu_schedule_has_the_same_version() {
    let program = parse(&format!(
        "fn f(input: In<f32, 2>, #[default(1)] d: i32) -> Out<f32, 2> {{
            {COSTLY}
            #[schedule] {{ auto_gpu(); }}
            |x, y| (0..9).map(|i| costly(x + i % 3 * d, y + i / 3 * d)).sum::<f32>()
        }}"
    ));
    assert_eq!(labels(&program), [SPARSE]);
    let call = |d| format!("outputs=0..20,0..6 inputs=0..20,0..6 scalars={d} seed=1");
    assert_eq!(work(&program, &call(1)).launches.len(), 2);
    assert_eq!(work(&program, &call(500_000_000)).launches.len(), 1);
}

#[test]
fn an_argument_with_a_short_range_needs_no_such_version() {
    let program = parse(&format!(
        "fn f(input: In<f32, 2>, #[range(0..=4)] d: i32) -> Out<f32, 2> {{
            {COSTLY} |x, y| costly(x, y) + costly(x + d, y + d) + costly(x - d, y - d)
        }}"
    ));
    assert!(!labels(&program).iter().any(|it| it == SPARSE));
}

#[test]
fn outputs_share_their_strips_if_they_have_one_region() {
    let program = parse(
        "fn f(input: In<f32, 2>) -> (Out<f32, 2>, Out<f32, 2>) {
            let root = |x, y| input(x, y).abs().sqrt();
            let across = |x, y| root(x + 1, y) - root(x - 1, y);
            let down = |x, y| root(x, y + 1) - root(x, y - 1);
            (across, down)
        }",
    );
    let tasks = |outputs| work(&program, &format!("outputs={outputs} seed=1")).tasks;
    let (alike, unlike) = (tasks("0..20,0..128"), tasks("0..20,0..128;1..20,0..128"));
    assert!(alike < unlike, "{:?}", labels(&program));
}

#[test]
fn outputs_that_are_far_apart_share_no_box() {
    let program = parse(&format!(
        "fn f(input: In<f32, 2>) -> (Out<f32, 2>, Out<f32, 2>) {{
            {COSTLY}
            (|x, y| costly(x + 1, y) - costly(x - 1, y), |x, y| costly(x, y + 1) - costly(x, y - 1))
        }}"
    ));
    let far =
        "outputs=0..40,0..9;1000000000..1000000040,1000000000..1000000009 inputs=0..40,0..9 seed=1";
    let bytes = work(&program, far).peak_bytes;
    assert!(bytes < 4096, "it holds {bytes} bytes");
}

#[test]
fn a_small_kernel_has_a_version_for_each_usual_size() {
    let program = parse(
        "fn f(input: In<f32, 2>, kernel: In<f32, 2>) -> Out<f32, 2> {
            |x, y| kernel.range(1).map(|j| {
                kernel.range(0).map(|i| kernel(i, j) * input(x + i, y + j)).sum::<f32>()
            }).sum::<f32>()
        }",
    );
    let label =
        |side| format!("dimension 1 of `kernel` is {side} and dimension 0 of `kernel` is {side}");
    assert_eq!(labels(&program)[1..3], [label(3), label(5)]);
    for side in 2..=5 {
        work(
            &program,
            &format!("outputs=0..37,0..9 inputs=0..1,0..1;0..{side},0..{side} seed=1"),
        );
    }
}

#[test]
fn a_radius_or_a_factor_gets_its_usual_values_or_else_its_default() {
    let known = |argument: &str, body: &str| {
        let program = parse(&format!(
            "fn f(input: In<u16, 2>, {argument}) -> Out<u16, 2> {{ |x, y| {body} }}"
        ));
        for n in 0..=5 {
            work(&program, &format!("outputs=0..37,0..5 scalars={n} seed=1"));
        }
        Vec::from_iter(
            labels(&program)
                .into_iter()
                .filter(|it| it.starts_with("`n`")),
        )
    };
    let blur = "(-n..=n).map(|r| input(x + r, y)).sum::<u16>()";
    assert_eq!(known("n: i32", blur), ["`n` is 1", "`n` is 2"]);
    assert_eq!(known("#[default(3)] n: i32", blur), ["`n` is 3"]);
    assert!(known("#[default(30)] n: i32", blur).is_empty());
    let shrink = "(0..n).map(|r| input(x * n + r, y * n)).sum::<u16>()";
    assert_eq!(known("n: i32", shrink), ["`n` is 2", "`n` is 4"]);
}

fn diffusion(boundary: &str) -> Program {
    parse(&format!(
        "fn f(input: In<u32, 2>, steps: i32) -> Out<u32, 2> {{
            let mut heat = input.repeat_edge();
            for step in 0..steps {{
                let next = |x, y| heat(x - 1, y) + heat(x + 1, y) + heat(x, y - 1) + heat(x, y + 1) + step as u32;
                heat = next.{boundary}(input.range(0), input.range(1)));
            }}
            heat
        }}"
    ))
}

#[test]
fn steps_that_are_made_at_once_give_the_values_of_single_ones() {
    for boundary in [
        "repeat_edge_in(",
        "constant_exterior_in(9, ",
        "mirror_interior_in(",
    ] {
        let program = diffusion(boundary);
        for at_once in [2, 4] {
            let (mut joined, mut numbering) =
                (program.pipeline.clone(), program.pipeline.numbering);
            let stages = steps::joinable(&joined, &Graph::of(&joined), 0).expect("it is counted");
            numbering.run(|| steps::join(&mut joined, 0, &stages, at_once));
            joined.numbering = numbering;
            let joined = Program::new(joined, program.schedules.clone(), &program.target);
            for count in -1..=9 {
                let call = format!("outputs=-1..21,-1..7 inputs=0..20,0..6 scalars={count} seed=1");
                let arguments = or_panic(program.arguments(&or_panic(call.parse())));
                let [single, several] =
                    [&program, &joined].map(|it| or_panic(it.evaluate(&arguments)));
                or_panic(compare(&single, &several, 0.0));
            }
        }
    }
}

#[test]
fn a_large_state_takes_several_steps_at_once_in_little_more_memory() {
    const SIDE: i64 = 1100;
    let program = diffusion("repeat_edge_in(");
    assert!(labels(&program)[0].ends_with("4 steps or more, which are made at once"));
    let input = Array::from_fn(Scalar::U32, &[(0, SIDE); 2], |at| {
        Value::int(Scalar::U32, (at[0] * at[1] + 7).into())
    });
    let single = Schedule {
        automatic: None,
        ..program.schedules[0].clone()
    };
    let lowered = [program.lower(0), program.lower_under(&single)].map(or_panic);
    let codes = lowered.each_ref().map(|it| or_panic(it.native()));
    for count in [4, 7] {
        let [(several, usage), (single, _)] = codes.each_ref().map(|code| {
            let output = Array::blank(Scalar::U32, 1, &[(0, SIDE); 2]);
            let steps = Arg::scalar(Value::int(Scalar::I32, count));
            let mut arguments = vec![Arg::Buffer(input.clone()), steps, Arg::Buffer(output)];
            let (result, usage) = code.probe(&mut arguments, Probe::default(), true);
            or_panic(result);
            (arguments, usage)
        });
        or_panic(compare(&single, &several, 0.0));
        let two_states = (2 * 4 * SIDE * SIDE) as usize;
        assert!(
            usage.peak_bytes < two_states + thread_count() * 300_000 + 200_000,
            "{usage:?}"
        );
    }
}

#[test]
fn only_a_huge_call_streams_its_stores() {
    let source = "#[pipeline] fn f(input: In<f32, 2>) -> Out<f32, 2> { |x, y| input(x, y) + input(x + 1, y + 1) }";
    let program = or_panic(Program::parse(source, &Target::x86(Cpu::X86V4)));
    assert_eq!(labels(&program)[1..], ["the buffers have 50 MB or more"]);
    let (pipeline, target) = (&program.pipeline, &program.target);
    let plans = or_panic(with_large_stack(|| {
        auto::plans(pipeline, &program.schedules[0], target)
    }));
    let streams = |plan: &Plan| plan.of(pipeline.outputs[0].stage).streams.is_some();
    assert!(streams(&plans.versions[1].1) && !streams(&plans.otherwise));
}
