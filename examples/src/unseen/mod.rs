//! Six pipelines that the autoscheduler was not developed on, for `bench --unseen`.
//!
//! Each has an automatic schedule, one by `hand`, and the one that two minutes of the tuner gave.

pub mod box_filter;
pub mod median;
pub mod separable_layer;
pub mod softmax;
pub mod stereo;
pub mod warp;
