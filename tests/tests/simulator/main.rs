//! The simulator as users see it: reports, checks of their own, counters and the debugger.

mod dialogues;
mod pipelines;

use expect_test::expect;
use halide_rt::sim::{Access, AccessKind, FaultKind, Simulation, Space, StageCounters};
use halide_rt::{Error, ErrorKind, prelude::*};
use pipelines::*;
use std::num::NonZeroUsize;

type Run<I, O, const N: usize> = fn(&Buffer<I, N>, &mut Buffer<O, N>) -> Result<(), Error>;

fn simulation() -> Simulation {
    Simulation::new().unwrap()
}

/// Counts 0, 1, 2, 1, 3, 3, 2 and 0, so that there are races within blocks and between them.
fn count(run: Run<u8, u32, 1>) -> Result<Vec<u32>, Error> {
    let input = Buffer::from_fn([8], |[i]| [0, 1, 2, 1, 3, 3, 2, 0][i as usize]);
    let mut counts = Buffer::new([4]);
    run(&input, &mut counts).map(|()| counts.to_vec())
}

#[test]
fn a_race_is_reported_alike_on_any_number_of_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let simulation = simulation().threads(NonZeroUsize::new(threads).unwrap());
        assert_eq!(
            simulation.run(|| count(|i, o| tally::atomic(i, o))),
            Ok(vec![2; 4])
        );
        let error = simulation
            .run(|| count(|i, o| tally::racing(i, o)))
            .unwrap_err();
        (error, simulation.reports())
    });
    assert_eq!(one, three);
    assert_eq!(
        (one.0.kind(), one.1[0].kind),
        (ErrorKind::Fault, FaultKind::Race)
    );
    expect![[r#"
        tally: kernel `halide_k0_count`: sim:0 (simulator): a read of count[1] races with a write by another thread (8 times)
          by work item (3, 0, 0), thread (3, 0, 0) of block (0, 0, 0)
            reading count(1) at tests/simulator/pipelines.rs:9
            updating count(1) at tests/simulator/pipelines.rs:9
          and the other, work item (1, 0, 0), thread (1, 0, 0) of block (0, 0, 0)
            updating count(1) at tests/simulator/pipelines.rs:9"#]].assert_eq(&one.0.to_string());
    let racing = || count(|i, o| tally::racing(i, o));
    assert!(simulation().allowing_races().run(racing).is_ok());
}

#[test]
fn a_cpu_schedule_s_races_are_found_when_it_is_simulated() {
    let error = simulation().with_cpu().run(|| count(|i, o| tally(i, o)));
    expect![[r#"
        tally: a read of count[1] races with a write by another task (8 times)
          by iteration 3 of a parallel loop
            reading count(1) at tests/simulator/pipelines.rs:9
            updating count(1) at tests/simulator/pipelines.rs:9
          and the other, iteration 1 of a parallel loop"#]]
    .assert_eq(&error.unwrap_err().to_string());
}

#[test]
fn a_broken_assumption_is_traced_through_inlined_stages() {
    let (simulation, table) = (
        simulation().with_cpu(),
        Buffer::from_fn([4], |[x]| x as f32),
    );
    type Call<'a> = &'a dyn Fn(&Buffer<i32, 1>, &mut Buffer<f32, 1>) -> Result<(), Error>;
    let runs: [Call; 2] = [
        &|keys, output| look_up(keys, &table, output),
        &|keys, output| look_up::gpu(keys, &table, output),
    ];
    let [sound, broken] = [4, 5].map(|limit| Buffer::from_fn([6], |[x]| x % limit));
    for run in runs {
        let mut output = Buffer::new([6]);
        simulation.run(|| run(&sound, &mut output)).unwrap();
        assert_eq!(output.to_vec(), [0.0, 0.5, 1.0, 1.5, 0.0, 0.5]);
        simulation.run(|| run(&broken, &mut output)).unwrap_err();
        let report = &simulation.reports()[0];
        let frames: Vec<_> = report.places[0]
            .frames
            .iter()
            .map(|it| it.to_string())
            .collect();
        assert_eq!(report.kind, FaultKind::BrokenAssumption);
        assert_eq!(
            frames,
            [
                "reading table at tests/simulator/pipelines.rs:55",
                "computing found(4) at tests/simulator/pipelines.rs:55",
                "computing halved(4) at tests/simulator/pipelines.rs:56",
            ]
        );
    }
}

#[test]
fn a_simulated_cpu_schedule_keeps_to_its_views_and_refuses_as_machine_code_does() {
    let input = Buffer::from_fn([7, 4], |[x, y]| x * x * y);
    let call = |width| {
        let mut output = Buffer::from_fn([9, 3], |_| -1);
        let mut part = output.view_mut().crop(0, 1..width).flip(1);
        slope(&input.view().flip(0), 5, &mut part).map(|()| output.to_vec())
    };
    let simulation = simulation().with_cpu();
    assert_eq!(
        [6, 8].map(|width| simulation.run(|| call(width))),
        [6, 8].map(call)
    );
    assert!(call(6).is_ok() && call(8).is_err());
}

fn turn_on(simulation: &Simulation, run: Run<f32, f32, 2>, width: usize) -> Result<(), Error> {
    let input = Buffer::from_fn([32, width], |[x, y]| (x + 32 * y) as f32);
    let mut output = Buffer::new([width, 32]);
    simulation.run(|| run(&input, &mut output))?;
    assert_eq!(output[[2, 3]], 135.0);
    Ok(())
}

#[test]
fn a_check_of_the_user_s_own_makes_reports() {
    let simulation = simulation().check(|access: &Access| match (access.kind, access.value) {
        (AccessKind::Store, Some(value @ 2040.0..)) => Err(format!("{value} is too bright")),
        _ => Ok(()),
    });
    let error = turn_on(&simulation, |i, o| turn::direct(i, o), 32).unwrap_err();
    expect![[r#"
        turn: kernel `halide_k0_turned`: sim:0 (simulator): 2041 is too bright (4 times)
          by work item (927, 0, 0), thread (927, 0, 0) of block (0, 0, 0)
            computing turned(31, 28) at tests/simulator/pipelines.rs:69"#]]
    .assert_eq(&error.to_string());
}

#[test]
fn a_simulation_past_its_memory_is_an_error() {
    let runs: [Run<f32, f32, 2>; 2] = [|i, o| turn(i, o), |i, o| turn::direct(i, o)];
    for run in runs {
        let with = |scalars| turn_on(&simulation().with_cpu().most_scalars(scalars), run, 32);
        assert_eq!(with(2048), Ok(()));
        for scalars in [2047, 100] {
            assert_eq!(with(scalars).unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
    }
}

/// One block of 32 warps turns 32 × 32 floats. A row of them is 4 sectors, and fills the banks.
#[test]
fn counters_match_those_worked_out_by_hand() {
    let counters = |run, width| {
        let simulation = simulation().counting();
        turn_on(&simulation, run, width).unwrap();
        simulation.counters()
    };
    let of = |all: &[StageCounters], stage: &str| {
        all.iter().find(|it| it.stage == stage).unwrap().clone()
    };
    let global = |it: &StageCounters| (it.global_requests, it.sectors, it.least_sectors);
    let shared = |it: &StageCounters| (it.shared_requests, it.bank_conflicts);

    // Each warp reads a column, with a sector for each thread, and writes a row.
    let direct = of(&counters(|i, o| turn::direct(i, o), 32), "turned");
    assert_eq!(global(&direct), (64, 32 * (32 + 4), 32 * (4 + 4)));
    assert_eq!(
        (direct.operations["float"], direct.divergent_branches),
        (2048, 0)
    );
    assert_eq!(direct.bytes_read, [(Space::Global, 4096)].into());
    assert_eq!(direct.bytes_written, [(Space::Global, 4096)].into());

    // Through shared memory both are rows, but a column of the tile is all in one bank.
    let through = counters(|i, o| turn::shared(i, o), 32);
    let [tile, turned] = ["tile", "turned"].map(|stage| of(&through, stage));
    assert_eq!([global(&tile), global(&turned)], [(32, 128, 128); 2]);
    assert_eq!([shared(&tile), shared(&turned)], [(32, 0), (32, 32 * 31)]);
    assert_eq!(tile.bytes_written, [(Space::Shared, 4096)].into());
    assert_eq!(through.iter().map(|it| it.barriers).sum::<u64>(), 1);
    assert_eq!(
        shared(&of(&counters(|i, o| turn::padded(i, o), 32), "turned")),
        (32, 0)
    );

    // In a partial tile, 20 threads of each warp have a point and 12 do not.
    let partial = of(&counters(|i, o| turn::direct(i, o), 20), "turned");
    assert_eq!(
        (partial.divergent_branches, partial.operations["float"]),
        (32, 2 * 20 * 32)
    );
}
