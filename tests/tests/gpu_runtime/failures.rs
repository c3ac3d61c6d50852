//! Limits, exhausted memory, failing drivers and leaks.

use crate::common::floats;
use crate::pipelines::{corners, far_apart, places, plus, plus_in_place, quotients, racing_count};
use crate::{assert_fails, has_pool, ramp, watched};
use halide_rt::runtime::{DeviceProbe, Probe};
use halide_rt::{Buffer, Device, Error, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

const SIZE: [usize; 2] = [6, 3];

/// Uses every entry of a driver, and gives a `ramp(SIZE, 111)`.
fn everything(input: &Buffer<i32, 2>, output: &mut Buffer<i32, 2>) -> Result<(), Error> {
    let mut middle = Buffer::new(SIZE);
    plus::two_kernels(input, 1, &mut middle.view_mut())?;
    plus::there_and_back(&middle, 5, output)?;
    plus_in_place(output, 5)?;
    plus_in_place::gpu(output, 100)?;
    output.sync()?;
    output.copy_to_host()
}

#[test]
fn each_call_of_the_driver_may_fail() {
    let mut failures = 0;
    let mut has_passed = false;
    while !has_passed {
        watched(DeviceProbe::default(), |watch| {
            let (input, mut output) = (ramp(SIZE, 0), Buffer::new(SIZE));
            watch.fail_after(failures);
            let result = everything(&input, &mut output);
            has_passed = watch.usage().calls <= failures;
            if has_passed {
                watch.fail_after(usize::MAX / 2);
            } else {
                assert_fails(result, ErrorKind::Device, "the probe failed this call");
                everything(&input, &mut output).unwrap();
                failures += 1;
            }
            assert_eq!(output, ramp(SIZE, 111));
        });
    }
    assert!(failures > 20, "only {failures} calls");
}

#[test]
fn the_host_s_side_of_a_temporary_may_be_refused() {
    watched(DeviceProbe::default(), |_| {
        for fail_at in [Some(0), Some(1)] {
            let call = || plus::there_and_back(&ramp(SIZE, 0), 1, &mut Buffer::new(SIZE));
            let (result, usage) = Probe {
                poison: None,
                fail_at,
            }
            .run(call);
            assert_fails(result, ErrorKind::OutOfMemory, "there is no memory");
            assert_eq!(usage.live_blocks, 0);
        }
    });
}

#[test]
fn a_failure_is_an_error_from_sync_and_a_panic_from_indexing() {
    watched(DeviceProbe::default(), |watch| {
        let mut output = Buffer::new(SIZE);
        plus::gpu(&ramp(SIZE, 0), 1, &mut output).unwrap();
        let cause = format!("{}: the probe failed", watch.device.info());
        watch.fail_after(0);
        assert_fails(output.sync(), ErrorKind::Device, &cause);
        watch.fail_after(0);
        let on_cpu = plus(&output, 1, &mut Buffer::new(SIZE));
        assert_fails(on_cpu, ErrorKind::Device, &format!("plus: {cause}"));
        watch.fail_after(0);
        let panic = catch_unwind(AssertUnwindSafe(|| output[[0, 0]])).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains(&cause));
        assert_eq!(output, ramp(SIZE, 1));
    });
}

#[test]
fn ten_thousand_calls_from_four_threads_leak_nothing() {
    const TINY: [usize; 2] = [4, 2];
    watched(DeviceProbe::default(), |watch| {
        let input = ramp(TINY, 0);
        let work = |number: i32| {
            for round in 0..25 {
                let mut output = Buffer::new(TINY);
                plus::two_kernels(&input, number + round, &mut output).unwrap();
                (1..100).for_each(|_| plus_in_place::gpu(&mut output, 1).unwrap());
                assert_eq!(output, ramp(TINY, number + round + 99));
            }
        };
        thread::scope(|scope| {
            for number in 0..4 {
                scope.spawn(move || watch.device.scope(|| work(1000 * number)));
            }
        });
        let usage = watch.usage();
        assert_eq!((usage.launches, usage.loads), (10_100, 2));
        assert_eq!(usage.allocations <= 9, has_pool(watch), "{usage:?}");
    });
}

#[test]
fn the_pool_is_bounded_and_gives_way() {
    let probe = DeviceProbe {
        memory: Some(4000),
        ..DeviceProbe::default()
    };
    watched(probe, |watch| {
        let fill = |elements| places(1, 0, &mut Buffer::new([elements, 1, 1]));
        for elements in [10, 20, 30, 50, 80, 120, 200, 100] {
            fill(elements).unwrap();
            assert_eq!(
                (1..=1000).contains(&watch.usage().live_bytes),
                has_pool(watch)
            );
        }
        fill(500).unwrap();
        assert_fails(
            fill(501),
            ErrorKind::OutOfMemory,
            "no device memory for 4008 bytes",
        );
        fill(500).unwrap();
    });
}

#[test]
fn more_memory_than_the_real_device_has_is_an_error() {
    let mut sum = Buffer::new([1]);
    let result = corners(1 << 20, &mut sum);
    assert_fails(result, ErrorKind::OutOfMemory, "no device memory for");
    corners(3, &mut sum).unwrap();
    assert_eq!(sum[[0]], 403);
}

fn assert_places(extents: [usize; 3]) {
    let mut found = Buffer::new(extents);
    places(3, 1 << 40, &mut found).unwrap();
    let place = |[x, y, z]: [i32; 3]| (1 << 40) + 3 * i64::from(x + 100 * y + 10_000_000 * z);
    assert_eq!(found, Buffer::from_fn(extents, place));
}

#[test]
fn a_grid_past_the_limits_is_cut() {
    let probe = DeviceProbe {
        grid: Some(3),
        ..DeviceProbe::default()
    };
    watched(probe, |watch| {
        assert_places([7, 3, 4]);
        assert_eq!(watch.usage().launches, 3 * 2);
    });
    assert_places([1, 70_000, 1]);
}

#[test]
fn too_many_threads_are_an_error() {
    let (input, mut output) = (ramp([5000, 1], 0), ramp([5000, 1], 7));
    let error = plus::block_per_row(&input, 1, &mut output).unwrap_err();
    assert!(error.to_string().contains("threads"), "{error}");
    assert_eq!(output, ramp([5000, 1], 7));
    let mut output = Buffer::new([64, 1]);
    plus::block_per_row(&input, 1, &mut output).unwrap();
    assert_eq!(output, ramp([64, 1], 1));
}

#[test]
fn shared_memory_is_given_up_to_the_device_s_limit() {
    let mut found = Buffer::new([40]);
    let error = far_apart(1_000_000, &mut found).unwrap_err();
    assert!(error.to_string().contains("shared memory"), "{error}");
    // Oclgrind has 32 KiB. On CUDA, 60 kB have to be asked for.
    let is_small = Device::current().unwrap().info().name.contains("Oclgrind");
    for reach in [5, if is_small { 7000 } else { 15_000 }] {
        far_apart(reach, &mut found).unwrap();
        assert_eq!(found, Buffer::from_fn([40], |[x]| reach * (2 * x + reach)));
    }
}

#[test]
fn a_device_that_cannot_give_the_cpu_s_bits_says_why() {
    let (input, mut found) = (floats(SIZE), Buffer::new(SIZE));
    quotients(&input, &mut found).unwrap();
    let quotient = |[x, y]: [i32; 2]| input[[x, y]].abs().sqrt() / (x + y + 3) as f32;
    assert_eq!(found, Buffer::from_fn(SIZE, quotient));
    for (lacks, text) in [(2, "correctly rounded"), (4, "denormal")] {
        watched(
            DeviceProbe {
                lacks,
                ..DeviceProbe::default()
            },
            |_| {
                let refused = quotients(&input, &mut Buffer::new(SIZE));
                assert_fails(refused, ErrorKind::Unsupported, text);
                plus::gpu(&ramp(SIZE, 0), 1, &mut Buffer::new(SIZE)).unwrap();
            },
        );
    }
}

#[test]
#[ignore = "CI runs it under Oclgrind, and expects a report"]
fn a_race_for_the_checker_to_find() {
    let mut count = Buffer::new([1]);
    racing_count(&mut count).unwrap();
    assert!((0..=28).contains(&count[[0]]));
}
