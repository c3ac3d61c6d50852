//! Each pipeline that takes a picture, with the conversions that it needs.

use crate::picture::Planes;
use crate::plain;
use halide_examples::gallery::*;
use halide_rt::{Buffer, Element, Error, Region, View, Viewable};
use std::time::{Duration, Instant};

type Apply = fn(&Planes, &mut Stopwatch) -> Result<Planes, Error>;

pub struct Filter {
    pub name: &'static str,
    pub summary: &'static str,
    pub apply: Apply,
    /// The same filter as ordinary loops.
    pub plain_rust: Option<Apply>,
}

const fn filter(name: &'static str, summary: &'static str, apply: Apply) -> Filter {
    Filter {
        name,
        summary,
        apply,
        plain_rust: None,
    }
}

pub const FILTERS: &[Filter] = &[
    filter(
        "bilateral_grid",
        "smooths, but keeps edges",
        |rgb, watch| {
            watch.time(rgb.extents(), |out| {
                (0..3).try_for_each(|c| {
                    let plane = rgb.view().slice(2, c);
                    bilateral_grid::bilateral_grid(&plane, &mut out.view_mut().slice(2, c))
                })
            })
        },
    ),
    filter("blur", "averages each 3x3 block", |rgb, watch| {
        const WHITE: f32 = 16383.0;
        let source = with_margin(rgb, 1).map(|value| (value * WHITE) as u16);
        let source = source.with_min([0; 3]);
        let blurred = watch.time(rgb.extents(), |out| {
            (0..3).try_for_each(|c| {
                blur::blur(&source.view().slice(2, c), &mut out.view_mut().slice(2, c))
            })
        });
        Ok(normalised(&blurred?, WHITE))
    }),
    filter("demosaic", "develops it as a camera's raw mosaic", develop),
    filter("equalize", "spreads out the brightness", |rgb, watch| {
        let source = rgb.map(|value| (value * 255.0).round() as u8);
        let equalized = watch.time(rgb.extents(), |out| equalize::equalize(&source, out));
        Ok(normalised(&equalized?, 255.0))
    }),
    filter("gaussian_blur", "blurs smoothly", |rgb, watch| {
        let source = interleaved(rgb);
        let blurred = watch.time(source.extents(), |out| {
            gaussian_blur::gaussian_blur(&source, 3.0, out)
        });
        Ok(normalised(&blurred?.view().components(), 255.0))
    }),
    filter("harris", "lights up corners", |rgb, watch| {
        let source = with_margin(rgb, 2);
        let extents = [rgb.width(), rgb.height()];
        let response = watch.time(extents, |out| harris::harris(&source, out))?;
        let peak = response.iter().fold(1e-9f32, |peak, at| peak.max(*at));
        Ok(Buffer::from_fn(rgb.extents(), |[x, y, c]| {
            rgb[[x, y, c]] * 0.3 + (response[[x, y]].max(0.0) / peak).cbrt()
        }))
    }),
    filter("iir_blur", "blurs widely and recursively", |rgb, watch| {
        watch.time(rgb.extents(), |out| iir_blur::iir_blur(rgb, 0.2, out))
    }),
    filter("local_laplacian", "brings out detail", |rgb, watch| {
        let source = rgb.map(|value| (value * 65535.0).round() as u16);
        let detailed = watch.time(rgb.extents(), |out| {
            local_laplacian::local_laplacian(&source, 1.0, 0.875, out)
        });
        Ok(normalised(&detailed?, 65535.0))
    }),
    filter("nl_means", "removes noise", |rgb, watch| {
        watch.time(rgb.extents(), |out| nl_means::nl_means(rgb, 0.06, out))
    }),
    filter("resize", "shrinks it to three fifths", |rgb, watch| {
        let pixels = interleaved(rgb);
        let bytes = pixels.as_slice().as_flattened();
        let source = View::from_slice(bytes, [3 * rgb.width(), rgb.height()])?;
        let [width, height] = pixels.extents().map(|extent| (3 * extent).div_ceil(5));
        let resized = watch.time([3 * width, height], |out| resize::resize(&source, out))?;
        let pixels =
            View::<[u8; 3], 2>::from_scalars(resized.as_slice(), [width, height], 3 * width)?;
        Ok(normalised(&pixels.components(), 255.0))
    }),
    filter("stencil_chain", "scrambles it into noise", |rgb, watch| {
        let source = rgb.map(|value| (value * 65535.0).round() as u16);
        let scrambled = watch.time(rgb.extents(), |out| {
            (0..3).try_for_each(|c| {
                let plane = source.view().slice(2, c);
                stencil_chain::stencil_chain(&plane, &mut out.view_mut().slice(2, c))
            })
        });
        Ok(normalised(&scrambled?, 65535.0))
    }),
    Filter {
        name: "unsharp",
        summary: "sharpens (the default)",
        apply: |rgb, watch| {
            let source = without_black(rgb);
            watch.time(rgb.extents(), |out| unsharp::unsharp(&source, out))
        },
        plain_rust: Some(|rgb, watch| {
            let source = without_black(rgb);
            watch.time(rgb.extents(), |out| {
                plain::unsharp(&source, out);
                Ok(())
            })
        }),
    },
];

/// Keeps one channel of each pixel, as a sensor does, and develops that.
fn develop(rgb: &Planes, watch: &mut Stopwatch) -> Result<Planes, Error> {
    const GAMMA: f32 = 2.2;
    let white = demosaic::WHITE as f32;
    let padded = with_margin(rgb, 8);
    let mut raw = Buffer::from_region(padded.view().slice(2, 0).region());
    raw.fill_with(|[x, y]| (padded[[x, y, (x & 1) + (y & 1)]].powf(GAMMA) * white).round() as u16);
    let tone_curve = Buffer::from_fn([demosaic::WHITE as usize + 1], |[level]| {
        ((level as f32 / white).powf(GAMMA.recip()) * 255.0).round() as u8
    });
    let developed = watch.time(rgb.extents(), |out| {
        demosaic::demosaic(&raw, &tone_curve, out)
    });
    Ok(normalised(&developed?, 255.0))
}

/// The picture with its edges repeated on every side.
fn with_margin(rgb: &Planes, margin: i32) -> Planes {
    let (width, height) = (rgb.width() as i32, rgb.height() as i32);
    let region = Region::from([-margin..width + margin, -margin..height + margin, 0..3]);
    let mut padded = Buffer::from_region(region);
    padded.fill_with(|[x, y, c]| rgb[[x.clamp(0, width - 1), y.clamp(0, height - 1), c]]);
    padded
}

/// The unsharp mask divides by luma.
fn without_black(rgb: &Planes) -> Planes {
    rgb.map(|value| value.max(1.0 / 1024.0))
}

fn interleaved(rgb: &Planes) -> Buffer<[u8; 3], 2> {
    Buffer::from_fn([rgb.width(), rgb.height()], |[x, y]| {
        [0, 1, 2].map(|c| (rgb[[x, y, c]] * 255.0).round() as u8)
    })
}

fn normalised<T: Element + Into<f32>>(samples: &impl Viewable<T, 3>, white: f32) -> Planes {
    samples.as_view().map(|sample| sample.into() / white)
}

/// Times the filter itself, without the conversions around it.
#[derive(Default)]
pub struct Stopwatch {
    fastest: Duration,
}

impl Stopwatch {
    /// Fills a new buffer several times, since the first one also faults its pages in.
    fn time<T: Element, const N: usize>(
        &mut self,
        extents: [usize; N],
        fill: impl Fn(&mut Buffer<T, N>) -> Result<(), Error>,
    ) -> Result<Buffer<T, N>, Error> {
        let mut output = Buffer::try_new(extents)?;
        self.fastest = Duration::MAX;
        for _ in 0..5 {
            let started = Instant::now();
            fill(&mut output)?;
            self.fastest = self.fastest.min(started.elapsed());
        }
        Ok(output)
    }

    pub fn milliseconds(&self) -> f64 {
        self.fastest.as_secs_f64() * 1e3
    }
}
