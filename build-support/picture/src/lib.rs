//! Reads a picture's file, in the same way for `cargo halide` and for the demo.

use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits};
use std::io::Cursor;

/// Decodes a PNG or a JPEG, and turns it as its camera says. The error is a reason to show the user.
///
/// A PNG that is cut short is an error. So is a JPEG that is cut before its pixels, but the library
/// fills in one that is cut later, and does not say so.
pub fn decode(file: &[u8]) -> Result<DynamicImage, String> {
    if file.is_empty() {
        return Err("the file is empty".to_owned());
    }
    let format = image::guess_format(file).map_err(|_| "it is not a PNG or a JPEG")?;
    upright(ImageReader::with_format(Cursor::new(file), format)).map_err(|error| error.to_string())
}

fn upright(reader: ImageReader<Cursor<&[u8]>>) -> ImageResult<DynamicImage> {
    let mut decoder = reader.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::*;
    use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
    use image::{GenericImageView, GrayImage, ImageEncoder};

    /// One entry: the orientation is 6, a quarter turn clockwise.
    const EXIF: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";

    /// A PNG and a JPEG, each with a dark left half.
    fn files(width: u32, height: u32, exif: Option<&[u8]>) -> [Vec<u8>; 2] {
        fn encode(image: &GrayImage, mut encoder: impl ImageEncoder, exif: Option<&[u8]>) {
            if let Some(exif) = exif {
                encoder.set_exif_metadata(exif.to_vec()).unwrap();
            }
            image.write_with_encoder(encoder).unwrap();
        }
        let level = |x, _| [if x < width / 2 { 0 } else { 255 }].into();
        let image = GrayImage::from_fn(width, height, level);
        let (mut png, mut jpeg) = (Vec::new(), Vec::new());
        encode(&image, PngEncoder::new(&mut png), exif);
        encode(&image, JpegEncoder::new(&mut jpeg), exif);
        [png, jpeg]
    }

    #[test]
    fn a_picture_is_turned_upright() {
        for file in files(32, 16, Some(EXIF)) {
            let image = decode(&file).unwrap();
            assert_eq!(image.dimensions(), (16, 32));
            assert!(image.get_pixel(12, 2)[0] < 10 && image.get_pixel(2, 29)[0] > 245);
        }
    }

    #[test]
    fn a_panorama_is_read() {
        for file in files(20_000, 2, None) {
            assert_eq!(decode(&file).unwrap().dimensions(), (20_000, 2));
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_refused_where_the_library_can_tell() {
        let [png, jpeg] = files(256, 256, None);
        assert!(decode(&png[..png.len() / 2]).is_err());
        assert!(decode(&jpeg[..100]).is_err());
        // When a release of the library refuses this too, the manual's warning can go.
        assert!(decode(&jpeg[..jpeg.len() * 3 / 4]).is_ok());
    }
}
