//! Pictures for the lessons to start from and to show.

use anyhow::Result;
use halide_rt::{Buffer, View};

/// A photograph, as interleaved RGB.
pub fn photograph() -> Result<Buffer<[u8; 3], 2>> {
    let image = image::load_from_memory(include_bytes!("../images/coffee.png"))?.into_rgb8();
    let size = [image.width() as usize, image.height() as usize];
    Ok(View::from_scalars(&image, size, 3 * size[0])?.to_buffer())
}

/// The green of the photograph.
pub fn grey_photograph() -> Result<Buffer<u8, 2>> {
    Ok(photograph()?.map(|[_, green, _]| green))
}

/// Saves a picture under `target/lessons`, and says where.
pub fn show(name: &str, picture: &Buffer<[u8; 3], 2>) -> Result<()> {
    let folder = crate::target_directory().join("lessons");
    std::fs::create_dir_all(&folder)?;
    let (path, [width, height]) = (
        folder.join(format!("{name}.png")),
        picture.extents().map(|side| side as u32),
    );
    image::save_buffer(
        &path,
        picture.as_slice().as_flattened(),
        width,
        height,
        image::ColorType::Rgb8,
    )?;
    println!("see {}", path.display());
    Ok(())
}

/// As [`show`], for one channel.
pub fn show_grey(name: &str, picture: &Buffer<u8, 2>) -> Result<()> {
    show(name, &picture.map(|level| [level; 3]))
}

/// Draws each point as a square, from dark blue for the first to yellow for the last.
pub fn show_order(name: &str, order: &Buffer<u32, 2>) -> Result<()> {
    const SIDE: i32 = 24;
    let last = order.iter().copied().fold(1, u32::max);
    let picture = Buffer::from_fn(
        order.extents().map(|side| side * SIDE as usize),
        |[x, y]| {
            let level = (order[[x / SIDE, y / SIDE]] * 255 / last) as u8;
            if x % SIDE == 0 || y % SIDE == 0 {
                [0; 3]
            } else {
                [level, level, 160 - level / 2]
            }
        },
    );
    show(name, &picture)
}
