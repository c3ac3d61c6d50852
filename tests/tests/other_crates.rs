//! The grids of `image`, `ndarray` and `imgref`, and `bytemuck`'s pixels, as arguments.

use halide_rt::{ErrorKind, prelude::*};
use image::{GrayAlphaImage, GrayImage, ImageBuffer, Luma, Rgb, RgbImage, RgbaImage};
use imgref::Img;
use ndarray::{ArcArray, Array, Array2, ArrayD, ArrayRef2, IxDyn, ShapeBuilder, arr0, array, s};

/// Shows which dimension is which.
#[pipeline]
fn stamp(input: In<u8, 2>) -> Out<u8, 2> {
    let stamped = |x, y| input(x, y) + (x + 10 * y) as u8;
    #[schedule]
    {
        stamped.vectorize(x, 4);
    }
    stamped
}

#[pipeline]
fn stamp_channels(input: In<[u8; 3], 2>) -> Out<u8, 3> {
    let stamped = |x, y, c: i32| input(x, y)[c.clamp(0, 2) as usize] + (x + 10 * y) as u8;
    #[schedule]
    {}
    stamped
}

#[test]
fn an_image_is_pixels_or_interleaved_channels() {
    let (input, mut output) = (GrayImage::from_pixel(3, 2, Luma([1])), GrayImage::new(3, 2));
    stamp(&input, &mut output).unwrap();
    assert_eq!(output.as_raw(), &[1, 2, 3, 11, 12, 13]);

    let (input, mut memory) = (RgbImage::from_pixel(3, 2, Rgb([0, 50, 100])), [7; 19]);
    let mut output = ImageBuffer::<Rgb<u8>, _>::from_raw(3, 2, &mut memory[..]).unwrap();
    stamp_channels(&input, &mut output).unwrap();
    assert_eq!(output[(2, 1)], Rgb([12, 62, 112]));
    assert_eq!(memory[18], 7);
}

#[test]
fn each_kind_of_pixel_is_viewed_in_place() {
    fn assert_in_place<T: Element>(image: &impl Viewable<T, 2>, start: *const T::Scalar) {
        let view = image.as_view();
        assert_eq!(view.extents(), [3, 2]);
        assert_eq!(view.as_slice().unwrap().as_ptr().cast(), start);
    }
    let (two, four) = (GrayAlphaImage::new(3, 2), RgbaImage::new(3, 2));
    assert_in_place::<[u8; 2]>(&two, two.as_ptr());
    assert_in_place::<[u8; 4]>(&four, four.as_ptr());
    let floats = image::Rgb32FImage::new(3, 2);
    assert_in_place::<[f32; 3]>(&floats, floats.as_ptr());
}

#[test]
fn an_array_s_last_axis_is_dimension_zero_whatever_its_strides() {
    let source = Array::from_shape_fn((9, 12), |(y, x)| (3 * x + 7 * y) as u8);
    let row = source.slice(s![0, ..5]);
    let inputs = [
        source.slice(s![..3, ..5]),
        source.slice(s![..;-3, 2..;2]),
        source.slice(s![..5, ..3]).reversed_axes(),
        row.broadcast((3, 5)).unwrap(),
    ];
    for input in inputs {
        let wanted = Array::from_shape_fn((3, 5), |(y, x)| input[[y, x]] + (x + 10 * y) as u8);
        let (mut by_columns, mut wide) = (Array2::zeros((3, 5).f()), Array2::zeros((3, 10)));
        stamp(&input, &mut by_columns).unwrap();
        stamp(&input, &mut wide.slice_mut(s![.., ..;-2])).unwrap();
        assert_eq!(by_columns, wanted);
        assert_eq!(wide.slice(s![.., ..;-2]), wanted);
        assert!(wide.slice(s![.., ..;2]).iter().all(|&gap| gap == 0));
    }
}

#[test]
fn every_form_of_array_is_taken() {
    let shared = ArcArray::from_elem((2, 2), 1);
    let (reference, mut copy): (&ArrayRef2<u8>, _) = (&shared, shared.clone());
    stamp(reference, &mut copy).unwrap();
    assert_eq!(
        (shared.sum(), copy.view()),
        (4, array![[1, 2], [11, 12]].view())
    );
    stamp(&shared.into_dyn(), &mut Array2::zeros((0, 7))).unwrap();
    assert_eq!(arr0(2.5).as_view()[[]], 2.5);
    assert_eq!(Array::from_vec(vec![[1, 2], [3, 4]]).as_view()[[1]], [3, 4]);
}

#[test]
fn a_grid_that_no_view_can_describe_is_an_error() {
    let (mut cube, mut square) = (ArrayD::zeros(IxDyn(&[2, 3, 4])), Buffer::new([2, 2]));
    let text = "stamp: an array of shape [2, 3, 4] does not have 2 dimensions";
    assert_eq!(stamp(&cube, &mut square).unwrap_err().to_string(), text);
    assert_eq!(stamp(&square, &mut cube).unwrap_err().to_string(), text);
    let one = array![[1]];
    let too_long = stamp(&one.broadcast((1, 1 << 31)).unwrap(), &mut square);
    assert_eq!(too_long.unwrap_err().kind(), ErrorKind::Overflow);
    let too_wide = stamp(&square, &mut GrayImage::new(u32::MAX, 0));
    assert_eq!(too_wide.unwrap_err().kind(), ErrorKind::Overflow);
}

#[test]
fn an_imgref_s_padding_is_left_alone() {
    let input = Img::new(vec![1; 12], 4, 3);
    let mut output = Img::new_stride(vec![7; 7], 3, 2, 4);
    stamp(&input.sub_image(1, 1, 3, 2), &mut output).unwrap();
    assert_eq!(output.buf(), &[1, 2, 3, 7, 11, 12, 13]);
    stamp(&input, &mut output.sub_image_mut(1, 1, 2, 1)).unwrap();
    assert_eq!(output.buf(), &[1, 2, 3, 7, 11, 1, 2]);
}

#[test]
fn plain_pixels_are_viewed_as_elements() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Bgr(u8, u8, u8);
    // SAFETY: It is three bytes, which may be anything.
    unsafe impl bytemuck::Zeroable for Bgr {}
    // SAFETY: As above.
    unsafe impl bytemuck::Pod for Bgr {}

    let (input, mut output) = ([Bgr(0, 50, 100); 5], [Bgr(7, 7, 7); 5]);
    let pixels = ViewMut::<[u8; 3], 2>::from_pixels(&mut output, [2, 2], 3).unwrap();
    let input = View::from_pixels(&input, [2, 2], 3).unwrap();
    stamp_channels(&input, &mut pixels.components()).unwrap();
    assert_eq!([output[2], output[4]], [Bgr(7, 7, 7), Bgr(11, 61, 111)]);
    let short = View::<[u8; 3], 2>::from_pixels(&output, [3, 2], 3);
    assert_eq!(short.unwrap_err().kind(), ErrorKind::OutOfBounds);
}
