//! The schedules that the model makes when the tuner decides some things for it.

use fastrand::Rng;
use halide_core::ir::{Automatic, Cpu, Schedule, Target};
use halide_core::schedule::auto::{self, Choice, Knob, Proposal};
use halide_core::with_large_stack;
use halide_harness::fuzz::{Case, Style};
use halide_harness::{Outcome, Program, Setup, host_targets, is_long, or_panic};

/// Each pixel looks up both channels of a bin that its value picks.
const BINNED: &str = "#[pipeline]
fn binned(input: In<u8, 2>) -> Out<u32, 2> {
    let src = input.repeat_edge();
    let bins = |c, z, x, y| (src(8 * x, y) as u32 + z as u32).pow(3) ^ c as u32;
    let pair = |c, x, y| bins(c, src(x, y) as i32 / 16, x / 8, y);
    let out = |x, y| pair(0, x, y) * pair(1, x, y);
    #[schedule] { auto(); }
    out
}";

fn propose(program: &Program, choices: &[Choice]) -> Proposal {
    let (pipeline, given, target) = (&program.pipeline, &program.schedules[0], &program.target);
    or_panic(with_large_stack(|| {
        auto::propose(pipeline, given, target, choices)
    }))
}

fn text(program: &Program, schedule: &Schedule) -> String {
    format!("{:?}", auto::text(&program.pipeline, schedule))
}

fn for_all(choices: &[(Knob, i64)]) -> Vec<Choice> {
    let choice = |&(knob, value)| Choice {
        knob,
        stage: None,
        value,
    };
    choices.iter().map(choice).collect()
}

#[test]
fn channels_are_packed_and_members_are_near() {
    use Knob::*;
    let program = or_panic(Program::parse(BINNED, &Target::x86(Cpu::X86V3)));
    let cases: [(&[_], &[_]); 3] = [
        (&[(Pack, 1)], &["vectorize_all(ci)", "vectorize_all(zi)"]),
        (&[(Near, 1)], &["pair.compute_at(out, x"]),
        (
            &[(Pack, 1), (Near, 8), (Rows, 8)],
            &["pair.compute_at(out, x_run)"],
        ),
    ];
    for (choices, parts) in cases {
        let schedule = propose(&program, &for_all(&[&[(Store, 1)], choices].concat())).schedule;
        let block = text(&program, &schedule);
        assert!(parts.iter().all(|part| block.contains(part)), "{block}");
        let setups = [[3, 2], [301, 19]].map(|extents| Setup::sized(&extents));
        let outcomes =
            or_panic(or_panic(program.lower_under(&schedule)).check(&setups, &mut |_| ()));
        assert_eq!(outcomes, [Outcome::Computed, Outcome::Computed], "{block}");
    }
}

#[test]
fn a_strip_prefetches_its_input() {
    let source = "#[pipeline]
    fn smooth(input: In<f32, 2>) -> Out<f32, 2> {
        let roots = |x, y| input(x, y).sqrt().sin();
        let out = |x, y| roots(x, y - 1) + roots(x, y) + roots(x, y + 1);
        #[schedule] { auto(); }
        out
    }";
    let program = or_panic(Program::parse(source, &Target::x86(Cpu::X86V3)));
    let [own, told] =
        [0, 1].map(|value| propose(&program, &for_all(&[(Knob::Prefetch, value)])).schedule);
    assert!(!text(&program, &own).contains("prefetch"));
    let block = text(&program, &told);
    assert!(block.contains("prefetch(input, "), "{block}");
    let setups = [Setup::sized(&[70, 9])];
    let outcomes = or_panic(or_panic(program.lower_under(&told)).check(&setups, &mut |_| ()));
    assert_eq!(outcomes, [Outcome::Computed]);
}

#[test]
fn fuzzed_pipelines_are_right_under_any_choices() {
    let style = Style {
        auto: true,
        ..Style::default()
    };
    let (seeds, mut changed) = (if is_long() { 400 } else { 16 }, 0);
    for seed in 0..seeds {
        let case = Case::generate(seed, style);
        let mut program = match Program::parse(&case.source, &host_targets()[0]) {
            Err(refusal) if refusal.to_string().contains("this always panics") => continue,
            other => or_panic(other),
        };
        program.budget = 100_000;
        if program.schedules[0].automatic != Some(Automatic::Cpu) || program.lower(0).is_err() {
            continue;
        }
        let (mut dice, own) = (Rng::with_seed(seed), propose(&program, &[]));
        let mut choices = for_all(&[
            (Knob::Store, 1),
            (Knob::Root, 0),
            (Knob::Pack, 1),
            (Knob::Near, 4),
            (Knob::Prefetch, 1),
        ]);
        choices.retain(|_| dice.u8(..4) > 0);
        choices.extend(dice.choose_multiple(own.alternatives.iter().copied(), 3));
        let schedule = propose(&program, &choices).schedule;
        let block = text(&program, &schedule);
        changed += u64::from(block != text(&program, &own.schedule));
        let checked = (program.lower_under(&schedule))
            .and_then(|lowered| lowered.check(&case.setups, &mut |_| ()));
        if let Err(failure) = checked {
            panic!("seed {seed}: {failure}\n{case}\n{block}");
        }
    }
    assert!(changed * 3 >= seeds, "only {changed} schedules changed");
}
