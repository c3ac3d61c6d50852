//! A program's own CUDA context, stream and memory. These need an NVIDIA GPU, so they are ignored
//! unless they are asked for: `cargo test … -- --ignored needs_cuda`.

use crate::pipelines::{plus, plus_in_place};
use crate::{assert_fails, printed_by, ramp};
use cudarc::driver::{result, sys};
use halide_rt::prelude::*;
use halide_rt::{Device, DeviceApi, ErrorKind};
use std::ptr::{null_mut, without_provenance_mut};
use std::thread;

const SIZE: [usize; 2] = [300, 200];

#[test]
#[ignore = "it needs an NVIDIA GPU"]
fn needs_cuda_to_work_in_a_context_and_stream_of_one_s_own() {
    let primary = Device::open(DeviceApi::Cuda, 0).unwrap();
    // SAFETY: The context, the stream and the memory outlive all that is made of them.
    unsafe {
        let (mut context, mut contents) = (null_mut(), ramp(SIZE, 0));
        sys::cuCtxCreate_v4(&mut context, null_mut(), 0, 0)
            .result()
            .unwrap();
        let stream = result::stream::create(result::stream::StreamKind::NonBlocking).unwrap();
        let memory = result::malloc_sync(size_of_val(contents.as_slice())).unwrap();
        result::memcpy_htod_async(memory, contents.as_slice(), stream).unwrap();
        let (raw_context, raw_stream) = (context.cast(), stream.cast());

        let elsewhere = Device::from_cuda(primary.raw_context(), raw_stream);
        assert_fails(elsewhere, ErrorKind::Precondition, "another context");
        let per_thread = Device::from_cuda(raw_context, without_provenance_mut(2));
        assert_fails(per_thread, ErrorKind::Precondition, "each thread");
        assert_fails(
            Device::from_cuda(null_mut(), null_mut()),
            ErrorKind::Precondition,
            "null",
        );

        let device = Device::from_cuda(raw_context, raw_stream).unwrap();
        let mut wrapped = Buffer::from_device_memory(&device, memory, SIZE).unwrap();
        let add = || {
            device
                .scope(|| plus_in_place::gpu(&mut wrapped, 1))
                .unwrap();
            assert_eq!(result::ctx::get_current().unwrap(), None);
        };
        thread::scope(|scope| _ = scope.spawn(add));
        result::memcpy_dtoh_async(contents.as_mut_slice(), memory, stream).unwrap();
        device.sync().unwrap();
        assert_eq!(contents, ramp(SIZE, 1));

        // Their work and ours keep their order, with no wait in between.
        let mut output = Buffer::new(SIZE);
        let memory = wrapped.device_memory_mut(&device).unwrap();
        let filled = sys::cuMemsetD32Async(memory, 5, SIZE[0] * SIZE[1], stream);
        filled.result().unwrap();
        device
            .scope(|| plus::two_kernels(&wrapped, 10, &mut output))
            .unwrap();
        let on_default_stream = Device::from_cuda(raw_context, null_mut()).unwrap();
        for other in [on_default_stream, primary] {
            other
                .scope(|| plus_in_place::gpu(&mut output, 100))
                .unwrap();
        }
        assert_eq!(output, Buffer::from_fn(SIZE, |_| 215));
        assert_eq!(result::ctx::get_current().unwrap(), Some(context));
    }
}

#[pipeline]
fn turn_over(input: In<i32, 2>) -> Out<i32, 2> {
    let turned = |x, y| input(input.width() - 1 - x, input.height() - 1 - y) + 1;
    #[schedule]
    {
        turned.gpu_tile([x, y], [xo, yo], [xi, yi], [32, 8]);
    }
    turned
}

/// Each kernel first reads what the one before wrote last, and they are long enough to queue up.
#[test]
#[ignore = "it needs an NVIDIA GPU"]
fn needs_cuda_to_keep_overlapping_launches_in_order() {
    Device::open(DeviceApi::Cuda, 0).unwrap().scope(|| {
        for size in [[1500, 1000], [2048, 2048]] {
            let (mut even, mut odd) = (ramp(size, 0), Buffer::new(size));
            for _ in 0..1000 {
                turn_over(&even, &mut odd).unwrap();
                turn_over(&odd, &mut even).unwrap();
            }
            assert!(even == ramp(size, 2000));
        }
    });
}

#[test]
#[ignore = "it is the child of another test"]
fn child_whose_kernel_faults() {
    let device = Device::open(DeviceApi::Cuda, 0).unwrap();
    // SAFETY: No memory is there, on purpose. The device's own page tables refuse the read.
    let nowhere = unsafe { Buffer::from_device_memory(&device, 0x1000, SIZE) }.unwrap();
    let mut output = Buffer::new(SIZE);
    device
        .scope(|| plus::gpu(&nowhere, 1, &mut output))
        .unwrap();
    println!("{:?}", output.sync());
    assert!(output.copy_to_host().is_err());
    assert!(
        device
            .scope(|| plus::gpu(&nowhere, 1, &mut output))
            .is_err()
    );
    plus(&ramp(SIZE, 0), 1, &mut output).unwrap();
    assert_eq!(output, ramp(SIZE, 1));
}

#[test]
#[ignore = "it needs an NVIDIA GPU"]
fn needs_cuda_to_hear_of_a_fault_from_sync() {
    let printed = printed_by("child_whose_kernel_faults", &[]);
    assert!(printed.contains("Err(Device: cuda:0"), "{printed}");
    assert!(printed.contains("CUDA_ERROR_ILLEGAL_ADDRESS"), "{printed}");
}
