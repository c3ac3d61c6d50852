//! Calls under stress: no memory, many threads, and a buffer above 4 GiB.

use halide_core::ir::{ErrorCode, Target};
use halide_harness::{Arg, GuardedMemory, Native, Program, Setup, Stop};
use halide_harness::{compare, host_targets, or_panic};
use halide_rt::runtime::{self, Dimension, Probe, RawBuffer, Usage, argument};
use rayon::prelude::*;

/// Every schedule allocates: at the root, in tasks, in nested tasks and in concurrent stages.
const STAGES: &str = "
#[pipeline]
fn stages(input: In<u8, 2>) -> Out<u32, 2> {
    let src = input.repeat_edge();
    let left = |x, y| src(x - 1, y) as u32 + src(x, y + 1) as u32;
    let right = |x, y| src(x + 1, y) as u32 * 3 + src(x, y - 1) as u32;
    let mut sums = |x, y| left(x, y) + right(x + 1, y);
    for (x, y) in sums.domain() {
        for k in 0..3 {
            sums[(x, y)] += left(x + k, y) * right(x, y - k);
        }
    }
    let total = |x, y| sums(x, y) + sums(x + 1, y + 1);
    #[schedule]
    {
        left.compute_root();
        right.compute_root().memoize();
        sums.compute_root();
    }
    #[schedule(tasks)]
    {
        total.split(y, yo, yi, 2).parallel(yo);
        sums.compute_at(total, yo);
        left.compute_at(total, yo);
        right.compute_root().parallel(y);
    }
    #[schedule(nested)]
    {
        total.split(y, yo, yi, 3).parallel(yo).parallel(yi);
        sums.compute_at(total, yi).store_in(Memory::Heap);
        left.compute_at(total, yo).parallel(y);
    }
    #[schedule(concurrent)]
    {
        total.split(y, yo, yi, 4).parallel(yo);
        sums.compute_at(total, yo);
        left.compute_at(total, yo).concurrent();
        right.compute_at(total, yo).concurrent();
        src.staged_for(left).compute_at(left, y);
        src.staged_for(right).compute_at(right, y);
    }
    total
}";

fn best_target() -> Target {
    host_targets().pop().unwrap()
}

/// Compiled code, arguments for it, and what they should become.
struct Call {
    native: Native,
    arguments: Vec<Arg>,
    expected: Vec<Arg>,
}

impl Call {
    /// Each schedule of [`STAGES`], on a dense layout and on one that may need temporaries.
    fn all() -> Vec<Call> {
        let program = or_panic(Program::parse(STAGES, &best_target()));
        let mut calls = Vec::new();
        for schedule in 0..program.schedules.len() {
            for interleaved in [false, true] {
                let arguments = or_panic(program.arguments(&Setup {
                    interleaved,
                    ..Setup::sized(&[37, 11])
                }));
                let expected = or_panic(program.evaluate(&arguments));
                let native = or_panic(or_panic(program.lower(schedule)).native());
                calls.push(Call {
                    native,
                    arguments,
                    expected,
                });
            }
        }
        calls
    }

    /// A leak is a fault, and a wrong value a panic.
    fn run(&self, fail_at: Option<usize>) -> (Result<(), Stop>, Usage) {
        let mut arguments = self.arguments.clone();
        let (result, usage) = self.native.probe(
            &mut arguments,
            Probe {
                poison: Some(0xa5),
                fail_at,
            },
            true,
        );
        if result.is_ok() {
            or_panic(compare(&self.expected, &arguments, 0.0));
        }
        (result, usage)
    }
}

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
}

#[test]
fn any_allocation_may_fail() {
    let (calls, pools) = (Call::all(), [pool(1), pool(4)]);
    for (call, pool) in calls
        .iter()
        .flat_map(|call| pools.iter().map(move |pool| (call, pool)))
    {
        let mut failed = 0;
        loop {
            // A remembered stage would skip some of the allocations.
            halide_rt::clear_caches();
            match pool.install(|| call.run(Some(failed))) {
                (Ok(()), usage) => {
                    break assert!(usage.allocations <= failed, "a failure was lost");
                }
                (
                    Err(Stop::Refused {
                        code: ErrorCode::OutOfMemory,
                        message,
                    }),
                    _,
                ) => {
                    assert!(message.contains("no memory"), "{message}");
                }
                (Err(stop), _) => panic!("after failing allocation {failed}: {stop}"),
            }
            assert_eq!(pool.install(|| call.run(None)).0, Ok(()));
            failed += 1;
        }
        assert!(failed >= 3, "only {failed} allocations were made");
    }
}

#[test]
fn many_threads_and_rayon_tasks_may_call_at_once() {
    let calls = Call::all();
    // One call in five runs out of memory, and must not disturb the others.
    let run = |round: usize| {
        let fails = round.is_multiple_of(5);
        let (result, _) = calls[round % calls.len()].run(fails.then_some(1));
        assert_eq!(result.is_err(), fails, "{result:?}");
    };
    std::thread::scope(|scope| {
        for thread in 0..16 {
            scope.spawn(move || (thread..thread + 24).for_each(run));
        }
    });
    for threads in [1, 2, 7] {
        let nested = |outer: usize| {
            (0..12)
                .into_par_iter()
                .for_each(|inner| run(outer * 12 + inner))
        };
        pool(threads).install(|| (0..12).into_par_iter().for_each(nested));
    }
}

const ROWS: &str = "
#[pipeline]
fn rows(input: In<u8, 2>) -> (Out<u64, 1>, Out<u8, 2>) {
    let mut sums = |y| 0u64;
    for y in sums.domain() {
        for x in input.range(0) {
            sums[y] += input(x, y) as u64;
        }
    }
    let sampled = |x, y| input(x * 1021, input.height() - 1 - y) + 1;
    #[schedule]
    {
        sums.update(0).vectorize(x, 32).parallel(y);
        sampled.vectorize(x, 16).parallel(y);
    }
    (sums, sampled)
}";

#[test]
#[cfg(target_pointer_width = "64")]
fn buffers_may_exceed_four_gibibytes() {
    const WIDTH: usize = 1 << 20;
    const HEIGHT: usize = 4200;
    const SAMPLES: usize = 1027;
    let mark = |y: usize| (y % SAMPLES, (y % 251) as u8 + 1);
    // Pages that are only read take up no memory.
    let (mut input, mut sampled) = (
        GuardedMemory::new(WIDTH * HEIGHT),
        GuardedMemory::new(WIDTH * HEIGHT),
    );
    let (input, sampled, mut sums) = (input.bytes(), sampled.bytes(), vec![0u64; HEIGHT]);
    assert!(input.len() > 1 << 32);
    (0..HEIGHT).for_each(|y| input[y * WIDTH + mark(y).0 * 1021] = mark(y).1);

    let program = or_panic(Program::parse(ROWS, &best_target()));
    let native = or_panic(or_panic(program.lower(0)).native());
    let side = |extent: usize, stride: usize| Dimension {
        min: 0,
        extent: extent as i64,
        stride: stride as i64,
    };
    let dims = [
        vec![side(WIDTH, 1), side(HEIGHT, WIDTH)],
        vec![side(HEIGHT, 1)],
        vec![side(SAMPLES, 1), side(HEIGHT, WIDTH)],
    ];
    let hosts = [
        input.as_mut_ptr().cast(),
        sums.as_mut_ptr().cast(),
        sampled.as_mut_ptr().cast(),
    ];
    let buffers: Vec<_> = hosts
        .into_iter()
        .zip(&dims)
        .map(|(host, dims)| RawBuffer::new(host, dims))
        .collect();
    let arguments: Vec<_> = buffers.iter().map(argument).collect();
    // SAFETY: The buffers have the pipeline's types, and the memory that their dimensions describe.
    or_panic(unsafe { runtime::call("rows", native.entry(), &arguments) });

    for y in 0..HEIGHT {
        assert_eq!(sums[y], u64::from(mark(y).1), "row {y}");
        let (place, value) = mark(HEIGHT - 1 - y);
        let mut expected = [1; SAMPLES + 1];
        (expected[place], expected[SAMPLES]) = (value + 1, 0);
        assert_eq!(sampled[y * WIDTH..][..=SAMPLES], expected, "row {y}");
    }
}
