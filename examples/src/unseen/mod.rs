//! Six further pipelines to judge automatic schedules by, for `bench --unseen`.
//!
//! Each has an automatic schedule, one by `hand`, and what two minutes of `cargo halide tune` made
//! of the first on a Zen 3 with two cores.

pub mod box_filter;
pub mod median;
pub mod separable_layer;
pub mod softmax;
pub mod stereo;
pub mod warp;
