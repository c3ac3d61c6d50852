//! The intrinsics and the camera, each beside its textbook formula in `f64`.

use halide_examples::gallery::camera::{Frame, to_tensor};
use halide_examples::gallery::intrinsics::*;
use halide_rt::Buffer;
use std::array::from_fn;

const SIZES: [[usize; 2]; 3] = [[1, 1], [7, 3], [70, 37]];

type Image = Buffer<Pixel, 2>;

fn noise<const N: usize>(extents: [usize; N], seed: u64) -> Buffer<Pixel, N> {
    let mut random = fastrand::Rng::with_seed(seed);
    Buffer::from_fn(extents, |_| random.u32(..).to_le_bytes())
}

fn at(image: &Image, x: i32, y: i32) -> [f64; 4] {
    let [right, bottom] = image.extents().map(|extent| extent as i32 - 1);
    image[[x.clamp(0, right), y.clamp(0, bottom)]].map(f64::from)
}

/// The sum of the pixels within `reach` of a point, each times its weight.
fn filtered(
    image: &Image,
    [x, y]: [i32; 2],
    reach: i32,
    weight: impl Fn(i32, i32) -> f64,
) -> [f64; 4] {
    let offsets = || (-reach..=reach).flat_map(|dy| (-reach..=reach).map(move |dx| (dx, dy)));
    from_fn(|c| {
        offsets()
            .map(|(dx, dy)| weight(dx, dy) * at(image, x + dx, y + dy)[c])
            .sum()
    })
}

/// `error` is beyond the half level of one rounding.
#[track_caller]
fn assert_near(found: &Image, error: f64, expected: impl Fn(i32, i32) -> [f64; 4]) {
    for [x, y] in found.region().coordinates() {
        let (found, expected) = (found[[x, y]], expected(x, y));
        let is_near =
            |c: usize| (f64::from(found[c]) - expected[c].clamp(0.0, 255.0)).abs() <= 0.501 + error;
        assert!(
            (0..4).all(is_near),
            "{found:?} at ({x}, {y}), not {expected:?}"
        );
    }
}

#[test]
fn blend_has_each_of_porter_and_duff_s_modes() {
    let (source, destination) = (noise([70, 5], 1), noise([70, 5], 2));
    for mode in blend::CLEAR..=blend::SUBTRACT {
        let mut result = destination.clone();
        blend::blend::for_each(&source, &mut result, mode).unwrap();
        assert_near(&result, 0.5, |x, y| {
            let (above, below) = (at(&source, x, y), at(&destination, x, y));
            let (a, b) = (above[3] / 255.0, below[3] / 255.0);
            from_fn(|c| {
                let shares = [
                    (0.0, 0.0),
                    (1.0, 0.0),
                    (0.0, 1.0),
                    (1.0, 1.0 - a),
                    (1.0 - b, 1.0),
                    (b, 0.0),
                    (0.0, a),
                    (1.0 - b, 0.0),
                    (0.0, 1.0 - a),
                    (b, 1.0 - a),
                    (1.0 - b, a),
                    (1.0 - b, 1.0 - a),
                    (below[c] / 255.0, 0.0),
                    (1.0, 1.0),
                    (-1.0, 1.0),
                ];
                let (of_above, of_below) = shares[usize::from(mode)];
                of_above * above[c] + of_below * below[c]
            })
        });
    }
    assert!(blend::blend::for_each(&source, &mut destination.clone(), 15).is_err());
}

#[test]
fn blur_is_gaussian() {
    for (size, radius) in SIZES.into_iter().zip([25.0, 0.5, 3.5]) {
        let (source, mut result) = (noise(size, 1), Buffer::new(size));
        blur::blur_pixels(&source, radius as f32, &mut result).unwrap();
        let bell = |i: i32| (-0.5 * (f64::from(i) / (0.4 * radius + 0.6)).powi(2)).exp();
        let reach = f64::ceil(radius) as i32;
        let area: f64 = (-reach..=reach).map(bell).sum();
        assert_near(&result, 0.0, |x, y| {
            filtered(&source, [x, y], reach, |dx, dy| {
                bell(dx) * bell(dy) / area / area
            })
        });
    }
}

#[test]
fn colour_matrix_multiplies_and_adds() {
    let matrix = from_fn(|row| from_fn(|column| (row * 3 + column * 5) as f32 % 7.0 / 8.0 - 0.1));
    let offset = [10.0, -20.0, 0.25, 0.0];
    for size in SIZES {
        let (source, mut result) = (noise(size, 1), Buffer::new(size));
        colour_matrix::colour_matrix::for_each(&source, matrix, offset, &mut result).unwrap();
        assert_near(&result, 0.0, |x, y| {
            from_fn(|c| {
                f64::from(offset[c])
                    + (0..4)
                        .map(|k| f64::from(matrix[c][k]) * at(&source, x, y)[k])
                        .sum::<f64>()
            })
        });
    }
}

#[test]
fn convolve_has_two_sizes() {
    let weight = |dx: i32, dy: i32| f64::from(2 * dx + 3 * dy + 2) / 32.0;
    for size in SIZES {
        let (source, mut result) = (noise(size, 1), Buffer::new(size));
        convolve::convolve::<3>(
            &source,
            from_fn(|y| from_fn(|x| weight(x as i32 - 1, y as i32 - 1) as f32)),
            &mut result,
        )
        .unwrap();
        assert_near(&result, 0.0, |x, y| filtered(&source, [x, y], 1, weight));
        convolve::convolve::<5>(
            &source,
            from_fn(|y| from_fn(|x| weight(x as i32 - 2, y as i32 - 2) as f32)),
            &mut result,
        )
        .unwrap();
        assert_near(&result, 0.0, |x, y| filtered(&source, [x, y], 2, weight));
    }
}

#[test]
fn histograms_count_channels_and_dot_products() {
    let weights = [77, 150, 29, 40];
    for size in SIZES {
        let (source, mut each, mut dotted) =
            (noise(size, 1), Buffer::new([256, 4]), Buffer::new([256]));
        histogram::histogram(&source, &mut each).unwrap();
        histogram::histogram_dot(&source, weights, &mut dotted).unwrap();
        let (mut expected_each, mut expected_dotted) = ([[0; 256]; 4], [0; 256]);
        for pixel in source.iter() {
            (0..4).for_each(|c| expected_each[c][usize::from(pixel[c])] += 1);
            let sum: f64 = (0..4)
                .map(|c| f64::from(pixel[c]) * f64::from(weights[c]) / 256.0)
                .sum();
            expected_dotted[usize::from(sum.round() as u8)] += 1;
        }
        assert_eq!(
            (each.as_slice(), dotted.as_slice()),
            (expected_each.as_flattened(), &expected_dotted[..])
        );
    }
}

#[test]
fn lookups_map_levels_and_colours() {
    let (table, cube) = (noise([256], 2), noise([5, 2, 9], 3));
    for size in SIZES {
        let (source, mut result) = (noise(size, 1), Buffer::new(size));
        lookup::lookup::for_each(&source, &table, &mut result).unwrap();
        assert_near(&result, 0.0, |x, y| {
            from_fn(|c| table[[source[[x, y]][c].into()]][c].into())
        });

        lookup::lookup_3d::for_each(&source, &cube, &mut result).unwrap();
        assert_near(&result, 0.0, |x, y| {
            let pixel = at(&source, x, y);
            let tent = |corner: [i32; 3], c: usize| {
                (1.0 - (pixel[c] / 255.0 * (cube.extents()[c] - 1) as f64 - f64::from(corner[c]))
                    .abs())
                .max(0.0)
            };
            let share = |corner, c: usize| {
                tent(corner, 0) * tent(corner, 1) * tent(corner, 2) * f64::from(cube[corner][c])
            };
            from_fn(|c| {
                if c == 3 {
                    pixel[3]
                } else {
                    cube.region()
                        .coordinates()
                        .map(|corner| share(corner, c))
                        .sum()
                }
            })
        });
    }
}

/// The source resized to `to` under a filter, at a point.
fn resampled(source: &Image, to: [usize; 2], point: [i32; 2], filter: fn(f64) -> f64) -> [f64; 4] {
    let place = [0, 1].map(|axis| {
        (f64::from(point[axis]) + 0.5) * source.extents()[axis] as f64 / to[axis] as f64 - 0.5
    });
    let near = place.map(|place| place as i32);
    let weight =
        |axis: usize, offset: i32| filter((f64::from(near[axis] + offset) - place[axis]).abs());
    filtered(source, near, 3, |dx, dy| weight(0, dx) * weight(1, dy))
}

#[test]
fn resize_is_bicubic() {
    let cubic = |t: f64| match t {
        ..1.0 => 1.5 * t.powi(3) - 2.5 * t * t + 1.0,
        1.0..2.0 => -0.5 * t.powi(3) + 2.5 * t * t - 4.0 * t + 2.0,
        _ => 0.0,
    };
    for (from, to) in SIZES
        .into_iter()
        .flat_map(|from| SIZES.map(|to| (from, to)))
    {
        let (source, mut result) = (noise(from, 1), Buffer::new(to));
        resize::resize_bicubic(&source, &mut result).unwrap();
        assert_near(&result, 0.01, |x, y| resampled(&source, to, [x, y], cubic));
    }
}

fn rec_601(luma: u8, u: u8, v: u8) -> [f64; 4] {
    let (grey, u, v) = (
        (f64::from(luma) - 16.0) * 255.0 / 219.0,
        f64::from(u) - 128.0,
        f64::from(v) - 128.0,
    );
    [
        grey + 1.596 * v,
        grey - 0.392 * u - 0.813 * v,
        grey + 2.017 * u,
        255.0,
    ]
}

#[test]
fn yuv_follows_rec_601() {
    for size in SIZES {
        let (luma, chroma) = (
            noise(size, 1).map(|it| it[0]),
            noise(size.map(|n| n.div_ceil(2)), 2).map(|it| [it[0], it[1]]),
        );
        let mut result = Buffer::new(size);
        yuv::yuv_to_rgb(&luma, &chroma, &mut result).unwrap();
        assert_near(&result, 0.5, |x, y| {
            rec_601(
                luma[[x, y]],
                chroma[[x / 2, y / 2]][1],
                chroma[[x / 2, y / 2]][0],
            )
        });
    }
}

#[test]
fn a_padded_frame_becomes_a_tensor() {
    let (size, pitch, padded_height) = ([69, 37], 128, 48);
    let bytes = noise([pitch * padded_height * 3 / 2], 1)
        .map(|it| it[0])
        .to_vec();
    let rgb = Buffer::from_fn(size, |point| {
        let [x, y] = point.map(|coordinate| coordinate as usize);
        let pair = (padded_height + y / 2) * pitch + x / 2 * 2;
        rec_601(bytes[y * pitch + x], bytes[pair], bytes[pair + 1]).map(|level| level.round() as u8)
    });
    let frame = Frame::new(&bytes, size, pitch, padded_height).unwrap();
    let (mean, deviation) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    for to in [[24, 24], [101, 40]] {
        let mut tensor = Buffer::new([to[0], to[1], 3]);
        to_tensor(&frame.luma, &frame.chroma, mean, deviation, &mut tensor).unwrap();
        for [x, y, c] in tensor.region().coordinates() {
            let level = 255.0 * (tensor[[x, y, c]] * deviation[c as usize] + mean[c as usize]);
            let expected = resampled(&rgb, to, [x, y], |t| (1.0 - t).max(0.0))[c as usize];
            assert!(
                (f64::from(level) - expected).abs() <= 1.01,
                "{level} at ({x}, {y}, {c}), not {expected}"
            );
        }
    }
    assert!(Frame::new(&bytes[..pitch * padded_height], size, pitch, padded_height).is_err());
}
