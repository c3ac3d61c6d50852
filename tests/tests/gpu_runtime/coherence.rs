//! Owned buffers are copied when they must be, and only then.

use crate::pipelines::{plus, plus_in_place};
use crate::{assert_fails, copies, has_pool, ramp, watched};
use halide_rt::runtime::DeviceProbe;
use halide_rt::{Buffer, Device, DeviceApi, ErrorKind};
use std::{sync::Barrier, thread};

const SIZE: [usize; 2] = [9, 5];

/// A `ramp(SIZE, 1)` that only the device has.
fn on_device() -> Buffer<i32, 2> {
    let mut output = Buffer::new(SIZE);
    plus::gpu(&ramp(SIZE, 0), 1, &mut output).unwrap();
    output
}

#[test]
fn a_chain_of_calls_makes_no_copies() {
    watched(DeviceProbe::default(), |watch| {
        let (input, mut a, mut b) = (ramp(SIZE, 0), Buffer::new(SIZE), Buffer::new(SIZE));
        for _ in 0..5 {
            plus::gpu(&input, 1, &mut a).unwrap();
            plus::two_kernels(&a, 10, &mut b).unwrap();
            plus_in_place::gpu(&mut b, 100).unwrap();
            b.sync().unwrap();
        }
        let allocations = if has_pool(watch) { 4 } else { 3 + 5 };
        assert_eq!(watch.usage().allocations, allocations);
        assert_eq!((copies(watch), watch.usage().loads), ([1, 0], 3));
        assert_eq!(b, ramp(SIZE, 111));
        assert_eq!(b[[1, 1]], 212);
        plus::gpu(&b, 0, &mut a).unwrap();
        assert_eq!(copies(watch), [1, 1]);
    });
}

#[test]
fn every_read_sees_what_the_device_wrote() {
    type Check = fn(&Buffer<i32, 2>, &Buffer<i32, 2>) -> bool;
    let checks: [Check; _] = [
        |found, _| found[[2, 1]] == 103,
        |found, _| found.get([2, 1]) == Some(&103),
        |found, _| found.view().flip(0)[[8, 0]] == 1,
        |found, wanted| found == wanted,
        |found, wanted| wanted == found,
        |found, wanted| found.clone() == *wanted,
        |found, wanted| found.map(|value| value) == *wanted,
        |found, wanted| found.iter().eq(wanted.iter()),
        |found, wanted| found.as_slice() == wanted.as_slice(),
        |found, wanted| format!("{found:?}") == format!("{wanted:?}"),
        |found, wanted| {
            let mut copy = Buffer::new(SIZE);
            plus(found, 0, &mut copy).is_ok() && copy == *wanted
        },
    ];
    watched(DeviceProbe::default(), |_| {
        for (number, check) in checks.iter().enumerate() {
            assert!(check(&on_device(), &ramp(SIZE, 1)), "check {number}");
        }
    });
}

#[test]
fn the_device_sees_every_write() {
    let writes: [fn(&mut Buffer<i32, 2>); _] = [
        |buffer| buffer[[2, 1]] += 7,
        |buffer| *buffer.get_mut([2, 1]).unwrap() = 7,
        |buffer| buffer.as_mut_slice()[3] = 7,
        |buffer| buffer.view_mut().crop(0, 1..3).fill(7),
        |buffer| buffer.iter_mut().for_each(|value| *value += 7),
        |buffer| plus_in_place(buffer, 7).unwrap(),
        |buffer| plus(&ramp(SIZE, 0), 7, buffer).unwrap(),
        |buffer| plus::ends_on_host(&ramp(SIZE, 0), 7, buffer).unwrap(),
        |buffer| plus_in_place::gpu(&mut buffer.view_mut().crop(1, 1..3), 7).unwrap(),
    ];
    watched(DeviceProbe::default(), |_| {
        for write in writes {
            let (mut wanted, mut found) = (ramp(SIZE, 1), Buffer::new(SIZE));
            write(&mut wanted);
            let (read_by_host, read_by_device) = (on_device(), ramp(SIZE, 1));
            read_by_host.copy_to_host().unwrap();
            plus::gpu(&read_by_device, 0, &mut found).unwrap();
            for mut buffer in [on_device(), read_by_host, read_by_device] {
                write(&mut buffer);
                plus::gpu(&buffer, 0, &mut found).unwrap();
                assert_eq!((&found, &buffer), (&wanted, &wanted));
            }
        }
    });
}

#[test]
fn only_contents_that_are_read_are_copied() {
    watched(DeviceProbe::default(), |watch| {
        let (input, mut buffer) = (ramp(SIZE, 0), ramp(SIZE, 5));
        plus::gpu(&input, 1, &mut buffer).unwrap();
        plus(&input, 2, &mut buffer).unwrap();
        assert_eq!((&buffer, copies(watch)), (&ramp(SIZE, 2), [1, 0]));
        plus_in_place::gpu(&mut buffer, 1).unwrap();
        assert_eq!(copies(watch), [2, 0]);
        assert_eq!(buffer, ramp(SIZE, 3));
        plus::there_and_back(&input, 4, &mut buffer).unwrap();
        assert_eq!(copies(watch), [3, 2]);
        assert_eq!(buffer, ramp(SIZE, 4));
    });
}

#[test]
fn a_refused_call_leaves_its_output_alone() {
    watched(DeviceProbe::default(), |_| {
        let small = ramp([2, 2], 0);
        for run in [plus, plus::gpu, plus::ends_on_host] {
            for mut output in [on_device(), ramp(SIZE, 1)] {
                let refused = run(&small, 9, &mut output);
                assert_fails(refused, ErrorKind::OutOfBounds, "input");
                plus_in_place::gpu(&mut output, 1).unwrap();
                assert_eq!(output, ramp(SIZE, 2));
            }
        }
    });
}

#[test]
fn threads_that_share_a_buffer_copy_it_once() {
    watched(DeviceProbe::default(), |watch| {
        for round in 1..=20 {
            let (made_there, made_here, start) = (on_device(), ramp(SIZE, 1), Barrier::new(4));
            let share = || {
                start.wait();
                assert_eq!(made_there, made_here);
                let run = || plus::gpu(&made_here, 0, &mut Buffer::new(SIZE));
                watch.device.scope(run).unwrap();
            };
            thread::scope(|scope| _ = [(); 4].map(|()| scope.spawn(share)));
            assert_eq!(copies(watch), [2 * round, round]);
        }
    });
}

#[test]
fn a_buffer_moves_between_devices() {
    watched(DeviceProbe::default(), |first| {
        let (mut buffer, mut other) = (on_device(), Buffer::new(SIZE));
        let second = DeviceProbe::default().watch(&first.device);
        second.device.scope(|| {
            plus::gpu(&buffer, 1, &mut other).unwrap();
            plus_in_place::gpu(&mut buffer, 10).unwrap();
        });
        plus_in_place::gpu(&mut buffer, 100).unwrap();
        assert_eq!((buffer, other), (ramp(SIZE, 111), ramp(SIZE, 2)));
        assert_eq!((copies(&second), second.bytes_in_use()), ([1, 2], 0));
    });
}

#[test]
fn wrapped_memory_is_used_in_place_and_never_freed() {
    watched(DeviceProbe::default(), |watch| {
        let (device, mut owner) = (&watch.device, ramp(SIZE, 0));
        let memory = owner.device_memory_mut(device).unwrap();
        // SAFETY: The owner is not used until the wrapper is dropped.
        let mut wrapper = unsafe { Buffer::from_device_memory(device, memory, SIZE) }.unwrap();
        plus_in_place::gpu(&mut wrapper, 1).unwrap();
        assert_eq!((copies(watch), watch.usage().allocations), ([1, 0], 1));
        assert_eq!(wrapper.device_memory(device), Ok(memory));
        plus_in_place(&mut wrapper, 10).unwrap();
        drop(wrapper);
        assert_eq!(watch.bytes_in_use(), size_of_val(owner.as_slice()));
        assert_eq!(owner, ramp(SIZE, 11));
    });
}

#[test]
fn unusable_memory_is_not_wrapped() {
    let device = Device::current().unwrap();
    let is_cuda = device.info().api == DeviceApi::Cuda;
    for memory in [0].into_iter().chain(is_cuda.then_some(0x1004)) {
        // SAFETY: It is refused.
        let wrapped = unsafe { Buffer::<u8, 1>::from_device_memory(&device, memory, [1]) };
        assert_fails(wrapped, ErrorKind::Precondition, "aligned to 16 bytes");
    }
}
