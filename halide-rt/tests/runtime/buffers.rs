use fastrand::Rng;
use halide_rt::ErrorKind;
use halide_rt::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

#[test]
fn a_new_buffer_is_zeroed_dense_and_aligned() {
    for width in 0..70 {
        let buffer = Buffer::<[u16; 3], 2>::new([width, 3]);
        assert_eq!(buffer.as_slice(), vec![[0; 3]; 3 * width]);
        assert_eq!(buffer.as_slice().as_ptr().addr() % 64, 0);
    }
    let ramp = Buffer::from_fn([2, 3], |[x, y]| x + 2 * y);
    assert_eq!(ramp.as_slice(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(Buffer::from_fn([], |[]| true).as_slice(), [true]);
    assert_eq!(
        Buffer::<[[f16; 2]; 2], 1>::new([1])[[0]],
        [[f16::ZERO; 2]; 2]
    );
}

#[test]
fn sizes_that_cannot_be_are_errors() {
    let most = i32::MAX as usize;
    let kind = |extents| Buffer::<u64, 4>::try_new(extents).err().map(|it| it.kind());
    assert_eq!(kind([most + 1, 0, 0, 0]), Some(ErrorKind::Overflow));
    assert_eq!(kind([most; 4]), Some(ErrorKind::OutOfMemory));
    assert_eq!(kind([1 << 30, 1 << 30, 1, 1]), Some(ErrorKind::OutOfMemory));
    assert_eq!(kind([most, most, most, 0]), None);
    assert!(Region::try_new([i32::MAX], [1]).is_ok());
    assert!(Region::try_new([i32::MAX], [2]).is_err());
    assert!(Region::try_new([i32::MIN], [0]).is_err());
    assert!(View::from_slice(&[0u8; 5], [3, 2]).is_err());
    assert!(View::from_slice(&[0u8; 5], [most; 8]).is_err());
    assert!(View::<[u8; 3], 2>::from_scalars(&[0; 13], [2, 2], 8).is_err());
    assert!(View::<[u8; 3], 2>::from_scalars(&[0; 14], [2, 2], usize::MAX).is_err());
}

#[test]
fn the_ends_of_i32_are_coordinates_like_any_other() {
    let corner = Buffer::from_fn([2, 2], |[x, y]| x + 2 * y).with_min([i32::MAX - 1, i32::MIN]);
    assert_eq!(corner.view().flip(0).to_vec(), [1, 0, 3, 2]);
    assert_eq!(corner.view().slice(0, i32::MAX).to_vec(), [1, 3]);
    assert_eq!(corner.get([i32::MIN, i32::MAX]), None);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn offsets_pass_four_gibibytes() {
    let mut buffer = Buffer::<u8, 2>::new([70_000, 70_000]);
    buffer.view_mut().flip(1).transpose(0, 1)[[0, 5]] = 9;
    assert_eq!(buffer.as_slice()[69_999 * 70_000 + 5], 9);
}

#[test]
fn strided_views_accept_exactly_what_fits() {
    let mut random = Rng::with_seed(1);
    let mut outcomes = BTreeMap::new();
    for _ in 0..20_000 {
        let mut data: Vec<[i32; 2]> = (0..random.i32(0..40)).map(|i| [i, -i]).collect();
        let extents = [0; 3].map(|_| random.usize(0..4));
        let strides = [0; 3].map(|_| match random.u8(0..20) {
            0 => isize::MIN,
            1 => isize::MAX,
            _ => random.isize(-9..=9),
        });
        let offset = |point: [i32; 3]| (0..3).map(move |d| point[d] as i128 * strides[d] as i128);
        let points = Region::new(extents).coordinates();
        let offsets: Vec<i128> = points.map(|point| offset(point).sum()).collect();
        let lowest = offsets.iter().min().unwrap_or(&0);
        let places = offsets.iter().map(|at| usize::try_from(at - lowest).ok());
        let expected: Option<Vec<_>> = places.map(|at| data.get(at?).copied()).collect();
        let overlaps = BTreeSet::from_iter(&offsets).len() < offsets.len();

        let view = View::strided(&data, extents, strides);
        assert_eq!(view.ok().map(|view| view.to_vec()), expected);
        let refusal = ViewMut::strided(&mut data, extents, strides).err();
        let refusal = refusal.map(|error| error.kind());
        match expected {
            None => assert_eq!(refusal, Some(ErrorKind::OutOfBounds)),
            Some(_) => assert_eq!(refusal, overlaps.then_some(ErrorKind::Overlap)),
        }
        *outcomes.entry(format!("{refusal:?}")).or_insert(0) += 1;
    }
    assert!(outcomes.len() == 3 && outcomes.values().all(|count| *count > 500));
}

#[test]
fn rows_of_whole_elements_may_not_share_a_scalar() {
    let mut bytes = [0; 20];
    assert!(ViewMut::<[u8; 3], 2>::from_scalars(&mut bytes, [2, 2], 5).is_err());
    let mut pixels = ViewMut::<[u8; 3], 2>::from_scalars(&mut bytes, [2, 2], 7).unwrap();
    pixels.fill([1, 2, 3]);
    pixels.components().slice(2, 1).fill(9);
    assert_eq!(bytes[..14], [1, 9, 3, 1, 9, 3, 0, 1, 9, 3, 1, 9, 3, 0]);
}

#[test]
fn reshaping_moves_points_as_a_map_of_them_would() {
    let mut random = Rng::with_seed(2);
    for _ in 0..1000 {
        let extents = [0; 3].map(|_| random.usize(0..6));
        let buffer = Buffer::from_fn(extents, |_| random.u32(..));
        let mut view = buffer.view();
        let mut model: BTreeMap<_, _> = view.region().coordinates().zip(view.to_vec()).collect();
        for _ in 0..6 {
            let (dim, other) = (random.usize(0..3), random.usize(0..3));
            let (range, mins) = (view.region().range(dim), view.mins());
            let start = random.i32(range.start..=range.end);
            let kept = start..random.i32(start..=range.end);
            let choice = random.u8(0..4);
            view = match choice {
                0 => view.crop(dim, kept.clone()),
                1 => view.flip(dim),
                2 => view.transpose(dim, other),
                _ => view.with_min(mins.map(|min| min - 2)),
            };
            let moved = model.into_iter().filter_map(|(mut point, value)| {
                match choice {
                    0 if !kept.contains(&point[dim]) => return None,
                    0 => {}
                    1 => point[dim] = range.start + range.end - 1 - point[dim],
                    2 => point.swap(dim, other),
                    _ => point = point.map(|at| at - 2),
                }
                Some((point, value))
            });
            model = moved.collect();
            assert_eq!(view.iter().count(), model.len());
            assert!(model.iter().all(|(point, value)| view[*point] == *value));
            assert_eq!(view.to_buffer(), view);
            assert!(view.as_slice().is_none_or(|dense| dense == view.to_vec()));
        }
        for (point, value) in model {
            assert_eq!(view.slice(1, point[1])[[point[0], point[2]]], value);
        }
    }
}

#[test]
fn equality_looks_at_the_region_and_the_elements() {
    let buffer = Buffer::from_fn([2, 2], |[x, y]| (x + y) as f32);
    let mut copy = buffer.clone();
    assert_eq!(buffer, copy.view().transpose(0, 1));
    assert_ne!(buffer, copy.view().with_min([0, 1]));
    copy[[1, 1]] = f32::NAN;
    assert_ne!(buffer, copy);
    assert_ne!(copy, copy.clone());
}

#[test]
fn debug_shows_rows_and_stops_in_time() {
    let small = Buffer::from_fn([2, 2], |[x, y]| x + 2 * y).with_min([-1, 5]);
    assert_eq!(
        format!("{small:?}"),
        "Buffer [-1..1, 5..7] [[0, 1], [2, 3]]"
    );
    let huge = View::strided(&[1u8], [1 << 30, 1 << 30], [0, 0]).unwrap();
    assert!(format!("{huge:?}").ends_with("1, 1], ..]"));
}

#[test]
#[should_panic = "the point [3, 0] is outside the region [0..3, 0..2]"]
fn indexing_outside_panics() {
    Buffer::<u8, 2>::new([3, 2])[[3, 0]] = 1;
}

#[test]
#[should_panic = "1..4 is not within 0..3, the range of dimension 0"]
fn cropping_outside_panics() {
    _ = Buffer::<u8, 2>::new([3, 2]).view().crop(0, 1..4);
}

#[test]
fn a_whole_follows_the_reshaping_of_its_part() {
    let image = Region::from([-5..95, 0..50]);
    let buffer = Buffer::<[u8; 3], 2>::new([8, 6]);
    let part = buffer.view().within(image);
    assert_eq!(part, buffer);
    assert_ne!(part.region(), buffer.region());

    let moved = part.with_min([20, 30]).crop(0, 21..24).flip(1).region();
    assert_eq!(moved, Region::from([21..24, 30..36]).within(image));
    assert_eq!(
        part.transpose(0, 1).region().whole(),
        Region::from([0..50, -5..95])
    );
    assert_eq!(part.slice(0, 2).region().whole(), Region::new([50]));
    assert_eq!(
        part.components().region().whole(),
        Region::from([-5..95, 0..50, 0..3])
    );
    // A part of a part is in the same image.
    assert_eq!(Region::new([2, 2]).within(part.region()).whole(), image);
    // A crop of a whole image is an image of its own.
    assert_eq!(
        buffer.view().crop(0, 0..4).region().whole(),
        Region::new([4, 6])
    );
}
