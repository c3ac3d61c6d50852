//! The programs that the cost model is judged by. Whoever works on the model must not read them, or
//! their schedules.

pub mod blobs;
pub mod gated_cell;
pub mod lens_correction;
pub mod oil_paint;
pub mod project_smoke;
pub mod resample;
pub mod shallow_water;
pub mod top_hat;
pub mod upscale;
pub mod wavelet_denoise;
