//! Our resize and Gaussian blur beside the crates that people use for them.

use crate::table::{Table, figure, ratio};
use crate::timing::race;
use anyhow::{Result, ensure};
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use halide_examples::gallery::{gaussian_blur::gaussian_blur, resize::resize};
use halide_rt::{Buffer, View, ViewMut, runtime};
use libblur::{BlurImage, BlurImageMut, ConvolutionMode, EdgeMode, FastBlurChannels};
use libblur::{GaussianBlurParams, ThreadingPolicy};
use std::f64::consts::PI;

const SOURCE: [usize; 2] = [3840, 2160];

/// Rows of interleaved RGB.
type Bytes = Buffer<u8, 2>;

pub fn measure() -> Result<Table> {
    let mut random = fastrand::Rng::with_seed(0);
    let source = Buffer::from_fn([3 * SOURCE[0], SOURCE[1]], |[x, y]| {
        let wave = (f64::from(x) / 150.0).sin() * (f64::from(y) / 70.0).sin();
        (96.0 + 96.0 * wave) as u8 + random.u8(0..64)
    });
    let heading = [
        "",
        "ours ms",
        "crate ms",
        "crate / ours",
        "our error",
        "crate's error",
    ];
    let title = "Beside `fast_image_resize` and `libblur`, on 3840×2160 RGB8";
    let mut table = Table::new(title, &heading);
    for size in [[1280, 720], [500, 281]] {
        let name = format!("Lanczos3 resize to {}×{}", size[0], size[1]);
        eprintln!("timing {name}");
        table.push(&name, resize_row(&source, size)?);
    }
    for sigma in [2.0, 6.0] {
        let name = format!("Gaussian blur, σ = {sigma}");
        eprintln!("timing {name}");
        table.push(&name, blur_row(&source, sigma)?);
    }
    Ok(table)
}

fn resize_row(source: &Bytes, size: [usize; 2]) -> Result<[String; 5]> {
    let sinc = |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            (PI * x).sin() / (PI * x)
        }
    };
    let exact = separable(source, size, |axis, at| {
        let scale = SOURCE[axis] as f64 / size[axis] as f64;
        let distance = |from: usize| ((from as f64 + 0.5) / scale - (at as f64 + 0.5)).abs();
        let near = (0..SOURCE[axis]).filter(|from| distance(*from) < 3.0);
        let weight = |from| sinc(distance(from)) * sinc(distance(from) / 3.0);
        near.map(|from| (from, weight(from))).collect()
    });
    let ([from_x, from_y], [to_x, to_y]) = (SOURCE.map(|n| n as u32), size.map(|n| n as u32));
    let image = ImageRef::new(from_x, from_y, source.as_slice(), PixelType::U8x3)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3));
    let mut resizer = Resizer::new();
    let theirs = |output: &mut Bytes| {
        let mut output = Image::from_slice_u8(to_x, to_y, output.as_mut_slice(), PixelType::U8x3)?;
        Ok(resizer.resize(&image, &mut output, &options)?)
    };
    compare(&exact, |output| Ok(resize(source, output)?), theirs)
}

fn blur_row(source: &Bytes, sigma: f64) -> Result<[String; 5]> {
    let radius = (3.0 * sigma).ceil() as isize;
    let exact = separable(source, SOURCE, |axis, at| {
        let from = |offset| at.saturating_add_signed(offset).min(SOURCE[axis] - 1);
        let weight = |offset: isize| (-0.5 * (offset as f64 / sigma).powi(2)).exp();
        (-radius..=radius).map(|i| (from(i), weight(i))).collect()
    });
    let pitch = source.width();
    let ours = |output: &mut Bytes| {
        let source = View::from_scalars(source.as_slice(), SOURCE, pitch)?;
        let mut output = ViewMut::from_scalars(output.as_mut_slice(), SOURCE, pitch)?;
        Ok(gaussian_blur(&source, sigma as f32, &mut output)?)
    };
    let ([width, height], channels) = (SOURCE.map(|n| n as u32), FastBlurChannels::Channels3);
    let theirs = |output: &mut Bytes| {
        Ok(libblur::gaussian_blur(
            &BlurImage::borrow(source.as_slice(), width, height, channels),
            &mut BlurImageMut::borrow(output.as_mut_slice(), width, height, channels),
            GaussianBlurParams::new(2 * radius as u32 + 1, sigma),
            EdgeMode::Clamp.as_2d(),
            ThreadingPolicy::Fixed(runtime::thread_count().try_into()?),
            ConvolutionMode::FixedPoint,
        )?)
    };
    compare(&exact, ours, theirs)
}

/// Times both sides, and fails if ours is further from the exact image than the crate's.
fn compare(
    exact: &Buffer<f64, 2>,
    ours: impl Fn(&mut Bytes) -> Result<()>,
    mut theirs: impl FnMut(&mut Bytes) -> Result<()>,
) -> Result<[String; 5]> {
    let [mut our_image, mut their_image] = [(); 2].map(|()| Bytes::new(exact.extents()));
    let mut run_ours = || ours(&mut our_image);
    let [ours, theirs] = race([&mut run_ours, &mut || theirs(&mut their_image)])?;
    let [our_error, their_error] = [our_image, their_image].map(|image| {
        let pairs = image.as_slice().iter().zip(exact.as_slice());
        pairs.fold(0.0, |most, (&at, exact)| {
            (f64::from(at) - exact).abs().max(most)
        })
    });
    ensure!(
        our_error <= their_error,
        "ours is off by {our_error}, and the crate by only {their_error}"
    );
    let [ours_ms, theirs_ms] = [ours, theirs].map(|seconds| figure(seconds * 1e3));
    Ok([
        ours_ms,
        theirs_ms,
        ratio(theirs / ours),
        ratio(our_error),
        ratio(their_error),
    ])
}

/// Filters down and then across in `f64`. `taps(axis, at)` lists source pixels with their weights.
fn separable(
    source: &Bytes,
    size: [usize; 2],
    taps: impl Fn(usize, usize) -> Vec<(usize, f64)>,
) -> Buffer<f64, 2> {
    fn mix(taps: &[(usize, f64)], sample: impl Fn(i32) -> f64) -> f64 {
        let total: f64 = taps.iter().map(|(at, by)| sample(*at as i32) * by).sum();
        (total / taps.iter().map(|(_, by)| by).sum::<f64>()).clamp(0.0, 255.0)
    }
    let [columns, rows] =
        [0, 1].map(|axis| Vec::from_iter((0..size[axis]).map(|at| taps(axis, at))));
    let down = Buffer::from_fn([source.width(), size[1]], |[x, y]| {
        mix(&rows[y as usize], |row| source[[x, row]].into())
    });
    Buffer::from_fn([3 * size[0], size[1]], |[x, y]| {
        mix(&columns[x as usize / 3], |column| {
            down[[3 * column + x % 3, y]]
        })
    })
}
