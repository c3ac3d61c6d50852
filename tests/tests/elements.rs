//! Structs as the elements of buffers, and slices as buffers.
mod common;
use common::*;
use halide_rt::ErrorKind;
use halide_rt::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[repr(C)]
struct Rgb {
    r: u8,
    g: u8,
    b: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, halide_rt::Element)]
#[repr(C)]
struct Covered(Rgb, [u8; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Complex<T> {
    re: T,
    im: T,
}

fn colours(extents: [usize; 2]) -> Buffer<Rgb, 2> {
    Buffer::from_fn(extents, |[x, y]| {
        let [r, g, b, _] = noise(x, y).to_le_bytes();
        Rgb { r, g, b }
    })
}

#[helper]
fn cover(here: Rgb, beside: Rgb) -> Covered {
    let mixed = Rgb {
        g: beside.g,
        ..here
    };
    Covered(mixed, [beside.r, here.b.max(beside.b)])
}

#[pipeline]
fn covered(input: In<Rgb, 2>) -> Out<Covered, 2> {
    let src = input.constant_exterior(Rgb { r: 1, g: 2, b: 3 });
    |x, y| cover(src(x, y), src(x + 1, y))
}

#[test]
fn structs_are_elements() {
    let input = colours([40, 20]);
    let at = |x, y| match (0..40).contains(&x) && (0..20).contains(&y) {
        true => input[[x, y]],
        false => Rgb { r: 1, g: 2, b: 3 },
    };
    assert_everywhere(covered, &input, |x, y| cover(at(x, y), at(x + 1, y)));
    assert_eq!(covered::METADATA.arguments[1].components, 5);
    let pixel = input[[3, 4]];
    assert_eq!(input.view().components()[[3, 4, 2]], pixel.b);
}

#[pipeline(instances(T = [i16, f32]))]
fn turned<T: Element>(input: In<Complex<T>, 1>, by: Complex<T>) -> Out<Complex<T>, 1> {
    |x| {
        let Complex { re, im } = input(x);
        Complex {
            re: re * by.re - im * by.im,
            im: re * by.im + im * by.re,
        }
    }
}

#[test]
fn an_element_may_be_generic() {
    let mut whole = [Complex { re: 0i16, im: 0 }];
    turned(
        &[Complex { re: 2, im: 3 }],
        Complex { re: 0, im: 1 },
        &mut whole,
    )
    .unwrap();
    assert_eq!(whole, [Complex { re: -3, im: 2 }]);
    let half = Complex {
        re: 0.5f32,
        im: 0.5,
    };
    let mut real = [half];
    turned(&[half], half, &mut real).unwrap();
    assert_eq!(real, [Complex { re: 0.0, im: 0.5 }]);
}

#[kernel]
fn swapped(pixel: Rgb) -> Rgb {
    Rgb {
        r: pixel.b,
        g: pixel.g,
        b: pixel.r,
    }
}

#[kernel]
fn brighten(pixel: &mut Rgb, #[uniform] by: u8) {
    pixel.g = pixel.g.saturating_add(by);
}

#[test]
fn kernels_take_structs() {
    let (input, mut output) = (colours([37, 5]), Buffer::new([37, 5]));
    swapped::for_each(&input, &mut output).unwrap();
    brighten::for_each(&mut output, 9).unwrap();
    assert_image(&output, |x, y| {
        let Rgb { r, g, b } = input[[x, y]];
        let (r, g, b) = (b, g.saturating_add(9), r);
        Rgb { r, g, b }
    });
    let mut row = vec![Rgb { r: 1, g: 2, b: 3 }; 3];
    brighten::for_each(&mut row, 5).unwrap();
    assert_eq!(swapped(row[2]), Rgb { r: 3, g: 7, b: 1 });
}

#[pipeline]
fn differences(input: In<[i32; 2], 1>) -> Out<i32, 1> {
    |x| input(x + 1)[0] - input(x)[1]
}

#[test]
fn a_slice_has_the_region_of_its_indices() {
    let input = vec![[1, 2], [10, 20], [100, 200]];
    let mut output: Box<[i32]> = Box::new([0; 2]);
    differences(&input, &mut output).unwrap();
    assert_eq!(*output, [8, 80]);
    let error = differences(&input[1..], &mut output).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfBounds);
    differences(&input, &mut Vec::new()).unwrap();
    assert_eq!(input.as_view().flip(0)[[0]], [100, 200]);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[repr(C)]
struct Bgr {
    b: u8,
    g: u8,
    r: u8,
}

#[helper]
trait Red {
    fn red(self) -> u8;
}

#[helper]
impl Red for Rgb {
    fn red(self) -> u8 {
        self.r
    }
}

#[helper]
impl Red for Bgr {
    fn red(self) -> u8 {
        self.r
    }
}

#[pipeline(instances(T = [Rgb, Bgr]))]
fn reds<T: Element + Red>(input: In<T, 1>) -> Out<u8, 1> {
    |x| input(x).red()
}

#[test]
fn structs_with_the_same_scalars_have_their_own_instances() {
    let (r, g, b) = (1, 2, 3);
    let (mut first, mut second) = ([0], [0]);
    reds(&[Rgb { r, g, b }], &mut first).unwrap();
    reds(&[Bgr { r, g, b }], &mut second).unwrap();
    assert_eq!((first, second), ([r], [r]));
}
