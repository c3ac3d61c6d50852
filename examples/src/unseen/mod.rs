//! Six pipelines that the autoscheduler was not developed on, for `bench --unseen`.
//!
//! Each has an automatic schedule and one by `hand`.

pub mod box_filter;
pub mod median;
pub mod separable_layer;
pub mod softmax;
pub mod stereo;
pub mod warp;
