//! Real pipelines, one to a file. Each accepts any size.
//!
//! The schedules `unaided`, `estimated` and `estimated_gpu` are automatic, and compiled with the feature
//! `auto`. The first is what a pipeline with no schedule gets.

pub mod bilateral_grid;
pub mod biquad;
pub mod blur;
pub mod camera;
pub mod canny;
mod colour;
pub mod conv_layer;
pub mod corners;
pub mod demosaic;
pub mod equalize;
pub mod gaussian_blur;
mod gpu;
pub mod harris;
pub mod iir_blur;
pub mod intrinsics;
pub mod local_laplacian;
pub mod lucas_kanade;
pub mod mandelbrot;
pub mod nl_means;
pub mod resize;
pub mod sgemm;
pub mod stencil_chain;
pub mod unsharp;
