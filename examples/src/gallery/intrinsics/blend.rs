//! Compositing of premultiplied pixels.
//!
//! Porter and Duff, "Compositing digital images", SIGGRAPH 1984.

use super::Pixel;
use halide_rt::prelude::*;

pub const CLEAR: u8 = 0;
pub const SOURCE: u8 = 1;
pub const DESTINATION: u8 = 2;
pub const SOURCE_OVER: u8 = 3;
pub const DESTINATION_OVER: u8 = 4;
pub const SOURCE_IN: u8 = 5;
pub const DESTINATION_IN: u8 = 6;
pub const SOURCE_OUT: u8 = 7;
pub const DESTINATION_OUT: u8 = 8;
pub const SOURCE_ATOP: u8 = 9;
pub const DESTINATION_ATOP: u8 = 10;
pub const XOR: u8 = 11;
pub const MULTIPLY: u8 = 12;
pub const ADD: u8 = 13;
/// The destination less the source.
pub const SUBTRACT: u8 = 14;

/// Blends the source into the destination.
#[kernel]
pub fn blend(
    source: &Pixel,
    destination: &mut Pixel,
    #[uniform]
    #[range(0..=14)]
    mode: u8,
) {
    let (above, below) = (*source, *destination);
    *destination = std::array::from_fn(|c| {
        let of_source = match mode {
            SOURCE | SOURCE_OVER | ADD => 255,
            SOURCE_IN | SOURCE_ATOP => below[3],
            DESTINATION_OVER | SOURCE_OUT | DESTINATION_ATOP | XOR => 255 - below[3],
            MULTIPLY => below[c],
            _ => 0,
        };
        let of_destination = match mode {
            DESTINATION | DESTINATION_OVER | ADD => 255,
            DESTINATION_IN | DESTINATION_ATOP => above[3],
            SOURCE_OVER | DESTINATION_OUT | SOURCE_ATOP | XOR => 255 - above[3],
            _ => 0,
        };
        match mode {
            SUBTRACT => below[c].saturating_sub(above[c]),
            _ => lerp(0, above[c], of_source).saturating_add(lerp(0, below[c], of_destination)),
        }
    });
}
