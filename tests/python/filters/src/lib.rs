//! The module that the Python tests and benchmarks import.

pub mod images;
mod timing;
pub mod values;

use images::*;
use values::*;

halide_rt::python_module!(filters:
    blur, warp, resize, add_shifted, reverse, look_up, two_outputs, extremes, histogram, level, scale,
    develop, echo, tint, widen, spots, difference, divide,
    values::count_up as count_mask, pass,
);
