//! Image files, to and from planar RGB.

use anyhow::{Error, Result, anyhow};
use halide_rt::{Buffer, View};
use image::{DynamicImage, RgbImage, RgbaImage};
use std::fs;
use std::path::Path;

/// Indexed `(x, y, channel)`, with values from 0 to 1.
pub type Planes = Buffer<f32, 3>;

pub struct Picture {
    pub name: String,
    pub rgb: Planes,
    alpha: Option<Buffer<f32, 2>>,
}

impl Picture {
    pub fn coffee() -> Result<Picture> {
        let file = include_bytes!("../../../images/coffee.png");
        Picture::decode("coffee", file)
    }

    pub fn open(path: &Path) -> Result<Picture> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Picture::decode(&name, &fs::read(path)?)
    }

    fn decode(name: &str, file: &[u8]) -> Result<Picture> {
        let image = halide_picture::decode(file).map_err(Error::msg)?;
        let has_alpha = image.color().has_alpha();
        let (width, height) = (image.width() as usize, image.height() as usize);
        let samples = image.into_rgba32f();
        let pixels = View::<[f32; 4], 2>::from_scalars(&samples, [width, height], 4 * width)?;
        Ok(Picture {
            name: name.to_owned(),
            rgb: pixels.components().crop(2, 0..3).to_buffer(),
            alpha: has_alpha.then(|| pixels.map(|pixel| pixel[3])),
        })
    }

    /// Writes new colours as an 8-bit PNG, with this picture's transparency.
    pub fn save_changed(&self, rgb: &Planes, path: &Path) -> Result<()> {
        let byte = |value: f32| (value * 255.0).round() as u8;
        let colour = |x: u32, y: u32| [0, 1, 2].map(|c| byte(rgb[[x as i32, y as i32, c]]));
        let (width, height) = (rgb.width() as u32, rgb.height() as u32);
        let image: DynamicImage = match &self.alpha {
            None => RgbImage::from_fn(width, height, |x, y| colour(x, y).into()).into(),
            Some(alpha) => RgbaImage::from_fn(width, height, |x, y| {
                let column = x as usize * alpha.width() / rgb.width();
                let row = y as usize * alpha.height() / rgb.height();
                let [red, green, blue] = colour(x, y);
                [red, green, blue, byte(alpha[[column as i32, row as i32]])].into()
            })
            .into(),
        };
        path.parent().map(fs::create_dir_all).transpose()?;
        image.save(path).map_err(|error| anyhow!("{error}"))
    }
}
