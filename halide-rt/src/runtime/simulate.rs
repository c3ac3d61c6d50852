//! The entry of the runtime's table that code built for the simulator calls first.

use super::abi::{Argument, DECLINES, Runtime};

#[cfg(not(feature = "sim"))]
pub(super) extern "C" fn simulate(
    _: *const Runtime,
    _: *const u8,
    _: u64,
    _: *const Argument,
) -> i32 {
    DECLINES
}

#[cfg(feature = "sim")]
pub(super) unsafe extern "C" fn simulate(
    runtime: *const Runtime,
    code: *const u8,
    length: u64,
    arguments: *const Argument,
) -> i32 {
    use halide_interpret::Stop;
    const FAULTED: i32 = -23;

    // SAFETY: Compiled code passes its table, its own code for the simulator, and its arguments.
    let (call, outcome) = unsafe {
        let call = super::call::Call::of(runtime);
        let code = super::slice_or_empty(code, length as usize);
        let outcome = crate::sim::enter(code, arguments, call.device.is_some());
        (call, outcome)
    };
    match outcome {
        Ok(None) => DECLINES,
        Ok(Some(Err(Stop::Refused { code, message }))) => {
            call.fail(code as i32, message);
            code as i32
        }
        Ok(Some(_)) => 0,
        Err(error) => {
            call.fail_with(error.within(call.name));
            FAULTED
        }
    }
}
