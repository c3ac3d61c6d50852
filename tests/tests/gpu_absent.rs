//! With no device feature, a GPU schedule compiles and gives an `Err`.

use halide_rt::{Device, ErrorKind, prelude::*};

#[pipeline]
fn count_up() -> Out<i32, 1> {
    let count = |x| x + 1;
    #[schedule]
    {}
    #[schedule(gpu)]
    {
        count.gpu_blocks([x]);
    }
    count
}

/// Another package of the build may turn a device on, so both outcomes are checked.
#[test]
fn a_gpu_schedule_never_falls_back_to_the_cpu() {
    let mut output = Buffer::new([2]);
    if let Err(cause) = Device::current() {
        let error = count_up::gpu(&mut output).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_eq!(error.to_string(), format!("count_up: {cause}"));
        assert_eq!(output.as_slice(), [0, 0]);
        count_up(&mut output).unwrap();
    } else {
        count_up::gpu(&mut output).unwrap();
    }
    assert_eq!(output.as_slice(), [1, 2]);
    assert_eq!(count_up::required(output.region()), Ok(()));
}
