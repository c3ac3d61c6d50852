//! The runtime's side of GPU schedules, on the device that `HALIDE_DEVICE` picks.

mod choice;
mod coherence;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "cuda")]
mod cuda;
mod failures;
mod pipelines;
mod views;

use halide_rt::runtime::{DeviceProbe, Watch};
use halide_rt::{Buffer, Device, DeviceApi, Error, ErrorKind};

/// Runs a test on a device of its own, whose new memory is rubbish, and checks that none leaks.
fn watched(probe: DeviceProbe, test: impl FnOnce(&Watch)) {
    let poison = Some(0xa5);
    let watch = DeviceProbe { poison, ..probe }.watch(&Device::current().unwrap());
    watch.device.scope(|| test(&watch));
    watch.device.sync().unwrap();
    assert_eq!(watch.bytes_in_use(), 0);
}

/// The simulator does not reuse memory, so that it can tell what is unwritten.
fn has_pool(watch: &Watch) -> bool {
    watch.device.info().api != DeviceApi::Sim
}

fn copies(watch: &Watch) -> [usize; 2] {
    let usage = watch.usage();
    [usage.uploads, usage.downloads]
}

/// Each element tells its place, plus `more`.
fn ramp(extents: [usize; 2], more: i32) -> Buffer<i32, 2> {
    Buffer::from_fn(extents, |[x, y]| x + 100 * y + more)
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, text: &str) {
    let error = result.err().expect("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(text), "{error}");
}

/// What one ignored test prints in a process of its own.
#[track_caller]
fn printed_by(test: &str, variables: &[(&str, &str)]) -> String {
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args([test, "--ignored", "--nocapture"]);
    let output = child.envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
