//! The programs that the cost model is judged by. Whoever works on the model must not read them, or
//! their schedules.

pub mod cloth;
pub mod depth_of_field;
pub mod fuse_depth;
pub mod graph_layer;
pub mod hough_lines;
pub mod jpeg_preview;
pub mod locate_sound;
pub mod neural_texture;
pub mod neutron_shield;
pub mod reverb;
