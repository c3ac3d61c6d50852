use crate::fake::{Table, call, pool};
use halide_rt::runtime::Probe;
use halide_rt::{Error, ErrorKind};
use rayon::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};
use std::thread;

/// Runs a nest of parallel loops, and checks that it visits each point once.
fn visit_all(extents: &[i64]) {
    fn nest(table: Table, extents: &[i64], outer: i64, visits: &[AtomicU32]) -> i32 {
        let Some((&extent, inner)) = extents.split_first() else {
            visits[outer as usize].fetch_add(1, SeqCst);
            return 0;
        };
        table.parallel(-5, extent, |table, index| {
            nest(table, inner, outer * extent + index + 5, visits)
        })
    }
    let points: i64 = extents.iter().map(|extent| extent.max(&0)).product();
    let visits: Vec<_> = (0..points).map(|_| AtomicU32::new(0)).collect();
    call(|table| nest(table, extents, 0, &visits)).unwrap();
    assert!(visits.iter().all(|n| n.load(SeqCst) == 1), "{extents:?}");
}

fn visit_random_nests(seed: u64, count: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..count {
        let depth = random.usize(1..=3);
        let longest = [300, 20, 6][depth - 1];
        let extents: Vec<_> = (0..depth).map(|_| random.i64(-1..longest)).collect();
        visit_all(&extents);
    }
}

#[test]
fn every_task_runs_once_on_any_pool() {
    visit_random_nests(0, 500);
    for threads in [1, 2, 3, 16] {
        pool(threads).install(|| visit_random_nests(threads as u64, 500));
    }
}

#[test]
fn calls_come_from_many_threads_and_from_rayon_tasks() {
    let pool = pool(4);
    thread::scope(|scope| {
        for seed in 0..8 {
            scope.spawn(move || visit_random_nests(seed, 100));
        }
        pool.install(|| {
            (0..64)
                .into_par_iter()
                .for_each(|seed| visit_random_nests(seed, 20))
        });
    });
}

#[test]
fn every_thread_of_the_pool_takes_part() {
    pool(9).install(|| {
        let threads = halide_rt::runtime::thread_count();
        let everyone = Barrier::new(threads);
        let leaders = AtomicU32::new(0);
        let meet = |_, _| {
            leaders.fetch_add(everyone.wait().is_leader().into(), SeqCst);
            0
        };
        call(|table| table.parallel(0, threads as i64, meet)).unwrap();
        assert_eq!(leaders.into_inner(), 1);
    });
}

#[test]
fn a_busy_pool_does_not_hold_a_call_up() {
    let pool = pool(2);
    let (started, has_started) = mpsc::channel();
    let (release, is_released) = mpsc::channel::<()>();
    pool.spawn(move || {
        started.send(()).unwrap();
        _ = is_released.recv();
    });
    has_started.recv().unwrap();
    pool.install(|| visit_random_nests(1, 100));
    drop(release);
}

#[test]
fn a_lone_task_runs_on_the_calling_thread() {
    let caller = thread::current().id();
    let moved = |_, _| i32::from(thread::current().id() != caller);
    for _ in 0..100 {
        assert_eq!(call(|table| table.parallel(7, 1, moved)), Ok(()));
    }
}

#[test]
fn each_failed_allocation_is_an_error_that_leaks_nothing() {
    fn allocate_in_tasks() -> Result<(), Error> {
        call(|table| {
            table.parallel(0, 4, |table, _| {
                table.with_scratch(1000, |_| {
                    table.parallel(0, 5, |table, _| table.with_scratch(77, |_| 0))
                })
            })
        })
    }
    pool(4).install(|| {
        let (result, usage) = Probe::default().run(allocate_in_tasks);
        assert_eq!((result, usage.allocations), (Ok(()), 24));
        for fail_at in (0..usage.allocations).map(Some) {
            let poison = None;
            let (result, usage) = Probe { poison, fail_at }.run(allocate_in_tasks);
            assert_eq!(result.unwrap_err().kind(), ErrorKind::OutOfMemory);
            assert_eq!(usage.live_blocks, 0);
            assert_eq!(allocate_in_tasks(), Ok(()));
        }
    });
}
