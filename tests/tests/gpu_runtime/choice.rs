//! Which device runs a call, and what happens when there is none.

use crate::pipelines::plus;
use crate::{assert_fails, printed_by, ramp};
use halide_rt::runtime::DeviceProbe;
use halide_rt::{Buffer, Device, DeviceApi, ErrorKind};
use std::thread;

const SIZE: [usize; 2] = [3, 2];

#[test]
fn each_listed_device_opens_once_and_runs() {
    let listed = Device::list();
    assert!(listed.contains(Device::current().unwrap().info()));
    for info in &listed {
        let device = Device::open(info.api, info.index).unwrap();
        assert_eq!(Device::open(info.api, info.index), Ok(device.clone()));
        assert_eq!((device.scope(Device::current).unwrap().info()), info);
        let mut output = Buffer::new(SIZE);
        device
            .scope(|| plus::gpu(&ramp(SIZE, 0), 1, &mut output))
            .unwrap();
        assert_eq!(output, ramp(SIZE, 1));
        let absent = Device::open(info.api, 99);
        assert_fails(absent, ErrorKind::Unsupported, ":99, as its driver has");
    }
}

#[test]
#[ignore = "it is the child of other tests"]
fn child_that_calls_both_schedules() {
    let [mut on_cpu, mut on_gpu] = [(); 2].map(|()| Buffer::new(SIZE));
    plus(&ramp(SIZE, 0), 1, &mut on_cpu).unwrap();
    assert_eq!(on_cpu, ramp(SIZE, 1));
    let result = plus::gpu(&ramp(SIZE, 0), 1, &mut on_gpu);
    assert_eq!(on_gpu == on_cpu, result.is_ok());
    println!("{result:?} on {:?}", Device::current());
}

#[track_caller]
fn assert_prints(variables: &[(&str, &str)], expected: &str) {
    let printed = printed_by("child_that_calls_both_schedules", variables);
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn halide_device_picks_one() {
    let info = Device::current().unwrap().info().clone();
    let value = format!(" {}:{}\r", info.api.name(), info.index);
    assert_prints(
        &[("HALIDE_DEVICE", &value)],
        &format!("Ok(()) on Ok(Device {info})"),
    );
}

#[test]
fn an_unknown_halide_device_is_an_error() {
    for value in ["metal", "cuda:", "opencl:-1", "cpu"] {
        let expected = format!(
            "Err(Environment: plus: HALIDE_DEVICE must be cuda, opencl or sim, \
            alone or with an index as in cuda:1, but is `{value}`)"
        );
        assert_prints(&[("HALIDE_DEVICE", value)], &expected);
    }
}

#[test]
fn an_absent_device_is_an_error() {
    let hidden = [
        ("CUDA_VISIBLE_DEVICES", ""),
        ("OCL_ICD_VENDORS", "no such folder"),
        ("OCL_ICD_FILENAMES", ""),
        ("LD_PRELOAD", ""),
    ];
    let with = |value| [&hidden[..], &[("HALIDE_DEVICE", value)]].concat();
    let apis = [
        (DeviceApi::Cuda, cfg!(feature = "cuda"), "the CUDA driver "),
        (
            DeviceApi::OpenCl,
            cfg!(feature = "opencl"),
            "no OpenCL driver",
        ),
    ];
    for (api, is_built_in, absent) in apis {
        let missing = format!("{} is not built in", api.name());
        let cause = if is_built_in { absent } else { &missing };
        assert_prints(
            &with(api.name()),
            &format!("Err(Unsupported: plus: {cause}"),
        );
    }
    if !cfg!(feature = "sim") {
        assert_prints(&with(""), "Err(Unsupported: plus: there is no device: ");
    }
}

#[test]
#[ignore = "it is the child of another test"]
fn child_that_sets_the_default() {
    let real = Device::current().unwrap();
    let watch = DeviceProbe::default().watch(&real);
    watch.device.make_default();
    let call = || plus::gpu(&ramp(SIZE, 0), 1, &mut Buffer::new(SIZE)).unwrap();
    thread::spawn(call).join().unwrap();
    real.scope(call);
    call();
    println!("{} launches", watch.usage().launches);
}

/// The child also ends with kernels queued.
#[test]
fn the_default_holds_for_all_threads_outside_a_scope() {
    assert!(printed_by("child_that_sets_the_default", &[]).contains("2 launches"));
}
