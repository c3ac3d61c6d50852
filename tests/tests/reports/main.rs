//! Scenarios that other projects' bug reports and tests suggest, each with the right value.

#[path = "../common/mod.rs"]
mod common;
mod guard_bool_argument;
mod guard_disparity;
mod guard_first_column;
mod guard_remap_i32;
mod guard_runtime_radius;
mod guard_scaled_coordinate;
mod guard_window_update;
mod skip_stage_argument;
mod skip_stage_rows;
mod warp_keystone_overflow;
mod warp_perspective_overflow;

use common::{SIZES, assert_image, bytes, clamped};
use halide_rt::{Buffer, Error};

fn ints(extents: [usize; 2]) -> Buffer<i32, 2> {
    bytes(extents).map(i32::from)
}

/// Fills outputs of every size, at two origins.
#[track_caller]
fn everywhere(
    run: impl Fn(&mut Buffer<u8, 2>) -> Result<(), Error>,
    expected: impl Fn(i32, i32) -> u8,
) {
    for extents in SIZES {
        for min in [[0, 0], [-5, -3]] {
            let mut output = Buffer::new(extents).with_min(min);
            run(&mut output).unwrap();
            assert_image(&output, &expected);
        }
    }
}
