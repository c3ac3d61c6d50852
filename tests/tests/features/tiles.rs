//! Parts of larger images, as a caller meets them.

use crate::common::*;
use halide_rt::{Error, ErrorKind, prelude::*};

#[pipeline]
fn smooth_rows(input: In<u8, 2>, #[extent_of(out, 1)] height: i32) -> Out<u8, 2> {
    let src = input.mirror_interior();
    let out = |x, y| src(x - 2, y) / 4 + src(x + 1, y + 1) / 4 + (height + input.width()) as u8 / 2;
    out
}

#[pipeline]
fn running_sums(input: In<u8, 2>) -> Out<u32, 2> {
    let mut sums = |x, y| input(x, y) as u32;
    for (_, y) in sums.domain() {
        for x in 1..input.width() {
            sums[(x, y)] += sums(x - 1, y);
        }
    }
    sums
}

#[pipeline]
fn carry_right(mut image: InOut<u8, 2>) {
    for (_, y) in image.domain() {
        for x in 1..image.width() {
            image[(x, y)] ^= image(x - 1, y);
        }
    }
}

#[pipeline]
fn census(input: In<u8, 2>) -> (Vec<u8>, u32) {
    let row = |y| input.range(0).map(move |x| input(x, y));
    let bright = input
        .range(1)
        .flat_map(row)
        .filter(|&it| it > 250)
        .collect();
    (bright, input.range(1).flat_map(row).map(u32::from).sum())
}

#[kernel]
fn from_the_right(value: u8, x: i32, context: KernelContext) -> i32 {
    value as i32 + 1000 * (context.width() - x)
}

const SIZE: [usize; 2] = [70, 20];

fn crop<'a, T: Element>(image: &'a Buffer<T, 2>, part: Region<2>) -> View<'a, T, 2> {
    let view = image.view().crop(0, part.range(0)).crop(1, part.range(1));
    view.within(image.region())
}

#[track_caller]
fn assert_lacks<T>(result: Result<T, Error>, text: &str) {
    let error = result.err().expect("it should have failed");
    assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
    assert_eq!(error.to_string(), text);
}

#[test]
fn a_buffer_keeps_the_whole_of_its_region() {
    let (input, mut whole) = (bytes(SIZE), Buffer::new(SIZE));
    smooth_rows(&input, &mut whole).unwrap();
    let mut tile = Buffer::from_region(Region::from([0..9, 15..20]).within(whole.region()));
    let needed = smooth_rows::required(input.region(), tile.region()).unwrap();
    assert_eq!(needed, Region::from([0..10, 15..20]));

    // A copy of a part is a part too, and the whole of that is all that `required` looks at.
    let part = crop(&input, needed).to_buffer();
    assert_eq!(part.region().whole(), input.region());
    assert_eq!(
        smooth_rows::required(part.region(), tile.region()),
        Ok(needed)
    );
    smooth_rows(&part, &mut tile).unwrap();
    assert_image(&tile, |x, y| whole[[x, y]]);
}

/// The runtime calls the pipeline again on pieces of such a tile, and each must see the same whole.
#[test]
fn a_large_tile_may_have_any_strides() {
    let (input, mut whole) = (bytes([1100, 900]), Buffer::new([1100, 900]));
    smooth_rows(&input, &mut whole).unwrap();
    let mut turned = Buffer::from_region(Region::from([50..850, 0..1000]));
    let mut tile = turned.view_mut().transpose(0, 1).within(whole.region());
    let needed = smooth_rows::required(input.region(), tile.region()).unwrap();
    smooth_rows(&crop(&input, needed), &mut tile).unwrap();
    assert_image(&turned, |y, x| whole[[x, y]]);
}

#[test]
fn a_part_that_lacks_what_is_required_is_refused() {
    let input = bytes(SIZE);
    let mut tile = Buffer::from_region(Region::from([10..20, 0..5]).within(input.region()));
    assert_lacks(
        smooth_rows(&crop(&input, Region::from([9..21, 0..6])), &mut tile),
        "smooth_rows: `input` is too small in dimension 0: 8..21 is needed, but 9..21 was given",
    );
    assert_image(&tile, |_, _| 0);
}

#[test]
fn a_part_outside_its_whole_is_refused_unless_it_is_empty() {
    let (input, whole) = (bytes(SIZE), Region::new([70, 19]));
    let text = "smooth_rows: the part [0..70, 0..20] within [0..70, 0..19] reaches outside its whole in dimension 1";
    let mut output = Buffer::new(SIZE);
    assert_lacks(smooth_rows(&input.view().within(whole), &mut output), text);
    assert_lacks(
        smooth_rows(&input, &mut output.view_mut().within(whole)),
        text,
    );
    assert_lacks(
        smooth_rows::required(whole, input.region().within(whole)),
        text,
    );

    let mut nothing = Buffer::new([0, 3]).with_min([-50, 50]).within(whole);
    smooth_rows(&nothing.clone(), &mut nothing).unwrap();
}

#[test]
fn a_scan_requires_all_of_its_rows() {
    let (input, mut whole) = (bytes(SIZE), Buffer::new(SIZE));
    running_sums(&input, &mut whole).unwrap();
    let region = Region::from([30..40, 5..9]);
    let mut tile = Buffer::from_region(region.within(whole.region()));
    let needed = running_sums::required(input.region(), tile.region()).unwrap();
    assert_eq!(needed, Region::from([0..70, 5..9]));
    running_sums(&crop(&input, needed), &mut tile).unwrap();
    assert_image(&tile, |x, y| whole[[x, y]]);
    assert_lacks(
        running_sums(&crop(&input, region), &mut tile),
        "running_sums: `input` is too small in dimension 0: 0..70 is needed, but 30..40 was given",
    );
}

#[test]
fn an_update_in_place_can_be_cut_only_across_its_scan() {
    let (mut whole, mut strips) = (bytes(SIZE), bytes(SIZE));
    carry_right(&mut whole).unwrap();
    assert_lacks(
        carry_right(&mut strips.view_mut().crop(0, 30..70).within(whole.region())),
        "carry_right: `image` is too small in dimension 0: 0..70 is needed, but 30..70 was given",
    );
    for rows in [0..7, 7..20] {
        carry_right(&mut strips.view_mut().crop(1, rows).within(whole.region())).unwrap();
    }
    assert_eq!(strips, whole);
}

#[test]
fn lists_and_values_are_those_of_the_whole() {
    let (input, mut lists) = (bytes(SIZE), [Vec::new(), Vec::new()]);
    let top = crop(&input, Region::new([70, 10]));
    assert_eq!(census::required(top.region()), Ok(input.region()));
    assert_lacks(
        census(&top, &mut lists[0]),
        "census: `input` is too small in dimension 1: 0..20 is needed, but 0..10 was given",
    );
    let total = census(&crop(&input, input.region()), &mut lists[0]);
    assert_eq!(total, census(&input, &mut lists[1]));
    assert_eq!(lists[0], lists[1]);
}

#[test]
fn a_kernel_s_context_is_the_whole() {
    let input = bytes(SIZE);
    let part = crop(&input, Region::from([20..45, 3..8]));
    let mut tile = Buffer::from_region(part.region());
    from_the_right::for_each(&part, &mut tile).unwrap();
    assert_image(&tile, |x, y| input[[x, y]] as i32 + 1000 * (70 - x));
}
