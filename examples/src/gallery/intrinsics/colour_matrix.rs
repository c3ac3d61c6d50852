//! A linear change of colour.

use halide_rt::prelude::*;

/// Each channel is its row of the matrix times the pixel, plus its offset in levels.
#[kernel]
pub fn colour_matrix(
    pixel: [u8; 4],
    #[uniform] matrix: [[f32; 4]; 4],
    #[uniform] offset: [f32; 4],
) -> [u8; 4] {
    let [red, green, blue, alpha] = pixel.map(|level| level as f32);
    std::array::from_fn(|c| {
        let row = matrix[c];
        (offset[c] + 0.5 + row[0] * red + row[1] * green + row[2] * blue + row[3] * alpha) as u8
    })
}
