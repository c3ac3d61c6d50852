//! Scenarios that other projects' bug reports and tests suggest, each with the right value.

#[path = "../common/mod.rs"]
mod common;
mod concurrent_has_no_effect;
mod fold_extern_input;
mod fold_extern_output;
mod fold_resample_concurrent;
mod fold_root_in_registers;
mod guard_bool_argument;
mod guard_disparity;
mod guard_first_column;
mod guard_remap_i32;
mod guard_runtime_radius;
mod guard_scaled_coordinate;
mod guard_window_update;
mod rfactor_in_specialize;
mod ring_of_shared_copy;
mod skip_stage_argument;
mod skip_stage_rows;
mod slide_two_dimensions;
mod split_runtime_factor;
mod warp_keystone_overflow;
mod warp_perspective_overflow;
mod with_initialiser_and_update;
mod with_two_updates;
mod with_vector_loop;

use common::{SIZES, assert_image, bytes, clamped};
use halide_rt::{Buffer, Element, Error};
use std::fmt::Debug;

fn ints(extents: [usize; 2]) -> Buffer<i32, 2> {
    bytes(extents).map(i32::from)
}

/// Fills outputs of every size, at two origins.
#[track_caller]
fn everywhere<T: Element + PartialEq + Debug>(
    run: impl Fn(&mut Buffer<T, 2>) -> Result<(), Error>,
    expected: impl Fn(i32, i32) -> T,
) {
    for extents in SIZES {
        for min in [[0, 0], [-5, -3]] {
            let mut output = Buffer::new(extents).with_min(min);
            run(&mut output).unwrap();
            assert_image(&output, &expected);
        }
    }
}
