//! A few hundred seeded cases, every case that the fuzzer has found, and the fuzzer's own parts.

use halide_harness::fuzz::{Campaign, Case, Style, Worker};
use halide_harness::{host_targets, is_long};
use std::ops::Range;

const FUZZ: &str = env!("CARGO_BIN_EXE_fuzz");
const SEEDS: u64 = 200;
const GPU_SEEDS: u64 = 20;
const TILED_SEEDS: u64 = 16;

fn campaign(seeds: Range<u64>) -> Campaign {
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    Campaign {
        program: FUZZ.into(),
        seeds,
        style: Style::default(),
        workers,
        natively: true,
        shrinks: 1,
        most_failures: 3,
        ledger: None,
    }
}

#[test]
fn seeded_cases_match_the_evaluator() {
    let tally = campaign(0..SEEDS).run().unwrap();
    assert_eq!(tally.failures(), 0, "{tally}");
    // A generator that has drifted from the language would pass by testing nothing.
    assert!(tally.accepted() * 10 >= SEEDS * 9, "{tally}");
    assert!(
        tally.count("call", "computed") * 3 >= tally.total("call") * 2,
        "{tally}"
    );
    assert!(tally.rarest_directive().1 > 0, "{tally}");
}

/// With a device feature, these also run on the device that `HALIDE_DEVICE` picks.
#[test]
fn seeded_gpu_cases_match_the_evaluator() {
    let style = Style {
        gpu: true,
        ..Style::default()
    };
    let tally = Campaign {
        style,
        ..campaign(0..GPU_SEEDS)
    }
    .run()
    .unwrap();
    assert_eq!(tally.failures(), 0, "{tally}");
    assert!(
        tally.count("directive", "(kernel)") * 4 >= GPU_SEEDS * 3,
        "{tally}"
    );
    for part in ["(shared)", "(barrier)", "(atomics)", "gpu_lanes"] {
        assert!(tally.count("directive", part) > 0, "{tally}");
    }
}

/// A third of them have GPU schedules.
#[test]
fn seeded_tiles_match_whole_calls() {
    for (gpu, seeds) in [(false, TILED_SEEDS), (true, TILED_SEEDS / 2)] {
        let style = Style {
            gpu,
            tiles: true,
            ..Style::default()
        };
        let tally = Campaign {
            style,
            ..campaign(SEEDS..SEEDS + seeds)
        }
        .run()
        .unwrap();
        assert_eq!(tally.failures(), 0, "{tally}");
        assert!(tally.count("call", "computed") >= 4 * seeds, "{tally}");
    }
}

#[test]
fn every_case_that_once_failed_passes() {
    let (mut worker, mut failures) = (Worker::new(FUZZ), Vec::new());
    for case in Case::parse_all(include_str!("found.txt")).unwrap() {
        let levels = host_targets().into_iter().map(|target| target.cpu);
        for level in if is_long() {
            levels.collect()
        } else {
            vec![case.level]
        } {
            let report = worker
                .run(
                    &Case {
                        level,
                        ..case.clone()
                    },
                    true,
                )
                .unwrap();
            if !report.is_accepted {
                failures.push(format!(
                    "{}{:?}\n{:?}",
                    report.case, report.fault, report.refusals
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn runs_with_a_ledger_add_up() {
    let folder = tempfile::tempdir().unwrap();
    let with_ledger = |seeds| {
        let ledger = Some(folder.path().join("ledger"));
        Campaign {
            ledger,
            ..campaign(seeds)
        }
        .run()
        .unwrap()
        .to_string()
    };
    with_ledger(0..3);
    assert_eq!(with_ledger(2..5), campaign(0..5).run().unwrap().to_string());
}

#[test]
fn a_case_survives_being_printed() {
    for seed in 0..200 {
        let case = Case::generate(
            seed,
            Style {
                gpu: seed % 2 == 0,
                tiles: seed % 3 == 0,
                ..Style::default()
            },
        );
        assert_eq!(case.to_string().parse(), Ok(case));
    }
}
