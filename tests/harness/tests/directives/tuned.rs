//! The other states of the automatic scheduler's space, which the tuner may time.

use fastrand::Rng;
use halide_core::ir::{Cpu, Schedule, Target};
use halide_core::schedule::auto::{self, Scheduler};
use halide_core::with_large_stack;
use halide_harness::fuzz::{Case, Style};
use halide_harness::{Outcome, Program, Setup, host_targets, is_long, or_panic};

/// Each pixel looks up both channels of a bin that its value picks.
const BINNED: &str = "fn binned(input: In<u8, 2>) -> Out<u32, 2> {
    let src = input.repeat_edge();
    let bins = |c, z, x, y| (src(8 * x, y) as u32 + z as u32).pow(3) ^ c as u32;
    let pair = |c, x, y| bins(c, src(x, y) as i32 / 16, x / 8, y);
    |x, y| pair(0, x, y) * pair(1, x, y)
}";
const SMOOTH: &str = "fn smooth(input: In<f32, 2>) -> Out<f32, 2> {
    let roots = |x, y| input(x, y).sqrt().sin();
    |x, y| roots(x, y - 1) + roots(x, y) + roots(x, y + 1)
}";
const MATCHED: &str = "fn matched(input: In<u8, 2>) -> Out<u16, 2> {
    let gap = |x, y, d| input(x, y).abs_diff(input(x + d, y + 1)) as u16;
    let mut best = |x, y| u16::MAX;
    for (x, y) in best.domain() {
        for shift in 0..12 {
            best[(x, y)] = best(x, y).min(gap(x, y, shift) + gap(x + 1, y, shift));
        }
    }
    |x, y| best(x, y) / 2
}";
const COUNTED: &str = "fn counted(input: In<u8, 2>) -> Out<u32, 1> {
    let level = |x, y| (input(x, y) as f32).sqrt() as i32 & 15;
    let mut counts = |bin| 0u32;
    for y in input.range(1) {
        for x in input.range(0) {
            counts[level(x, y)] += 1;
        }
    }
    |bin| counts(bin)
}";

/// The schedules of `walk`'s states, which it finds from the scheduler.
fn schedules(
    program: &Program,
    walk: impl FnOnce(&mut Scheduler) -> Vec<auto::State> + Send,
) -> Vec<Schedule> {
    let (pipeline, given, target) = (&program.pipeline, &program.schedules[0], &program.target);
    or_panic(with_large_stack(|| {
        let mut scheduler = Scheduler::new(pipeline, given, target)?;
        walk(&mut scheduler)
            .iter()
            .map(|it| scheduler.schedule(it))
            .collect::<Result<Vec<_>, _>>()
    }))
}

fn text(program: &Program, schedule: &Schedule) -> String {
    auto::text(&program.pipeline, schedule)
        .unwrap_or_default()
        .join("\n")
}

#[test]
fn each_kind_of_decision_is_within_two_moves_and_gives_the_right_values() {
    let cases = [
        (BINNED, &["vectorize_all(zi)", "pair.compute_at(out"][..]),
        (
            SMOOTH,
            &[
                "prefetch(input, ",
                "store_at(",
                "roots.compute_root()",
                "split_per_thread",
                "x_run",
            ],
        ),
        (
            MATCHED,
            &[
                "compute_at(best.update(0), shift)",
                "best.compute_at(output, xo)",
            ],
        ),
        (COUNTED, &["rfactor(", "x_chunk"]),
    ];
    for (source, parts) in cases {
        let program = or_panic(Program::parse(
            &format!("#[pipeline] {source}"),
            &Target::x86(Cpu::X86V3),
        ));
        let near = schedules(&program, |scheduler| {
            let best = scheduler.search().swap_remove(0);
            let first = scheduler.neighbours(&best);
            let second = Vec::from_iter(
                first
                    .iter()
                    .step_by(4)
                    .flat_map(|it| scheduler.neighbours(it)),
            );
            [first, second].concat()
        });
        for part in parts {
            let found = near.iter().find(|it| text(&program, it).contains(part));
            let schedule = found.unwrap_or_else(|| panic!("no schedule has `{part}`:\n{source}"));
            let setups = [[3, 2], [301, 19]].map(|extents| Setup::sized(&extents));
            let outcomes =
                or_panic(or_panic(program.lower_under(schedule)).check(&setups, &mut |_| ()));
            assert_eq!(
                outcomes,
                [Outcome::Computed, Outcome::Computed],
                "{}",
                text(&program, schedule)
            );
        }
    }
}

#[test]
fn fuzzed_pipelines_are_right_after_any_moves() {
    let (seeds, mut changed) = (if is_long() { 600 } else { 24 }, 0);
    for seed in 0..seeds {
        let style = Style {
            auto: true,
            gpu: seed % 6 == 0,
            ..Style::default()
        };
        let case = Case::generate(seed, style);
        let mut program = match Program::parse(&case.source, &host_targets()[0]) {
            Err(refusal) if refusal.to_string().contains("this always panics") => continue,
            other => or_panic(other),
        };
        (program.budget, program.runs_natively) = (100_000, !style.gpu);
        if program.schedules[0].automatic.is_none() || program.lower(0).is_err() {
            continue;
        }
        let ends = schedules(&program, |scheduler| {
            let (mut dice, best) = (Rng::with_seed(seed), scheduler.search().swap_remove(0));
            let walked = (0..6).fold(best.clone(), |state, _| {
                dice.choice(scheduler.neighbours(&state)).unwrap_or(state)
            });
            vec![best, walked]
        });
        let block = text(&program, &ends[1]);
        changed += u64::from(block != text(&program, &ends[0]));
        let checked = (program.lower_under(&ends[1]))
            .and_then(|lowered| lowered.check(&case.setups, &mut |_| ()));
        if let Err(failure) = checked {
            panic!("seed {seed}: {failure}\n{case}\n{block}");
        }
    }
    assert!(changed * 3 >= seeds, "only {changed} schedules changed");
}
