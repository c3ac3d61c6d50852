//! Borrowed buffers, with any strides.

use crate::common::noise;
use crate::pipelines::{plus, plus_in_place, turn_pixels};
use crate::{assert_fails, copies, ramp, watched};
use halide_rt::runtime::DeviceProbe;
use halide_rt::{Buffer, ErrorKind, View, ViewMut};

const SIZE: [usize; 2] = [5, 3];
const STRIDES: [[isize; 2]; 6] = [[1, 5], [1, 7], [3, 1], [-1, 5], [2, -11], [-4, -1]];

#[test]
fn any_strides_give_the_cpu_s_memory() {
    fn over(data: &mut [i32], strides: [isize; 2]) -> ViewMut<'_, i32, 2> {
        ViewMut::strided(&mut data[1..], SIZE, strides)
            .unwrap()
            .with_min([-2, 4])
    }

    let source: Vec<_> = (0..40).collect();
    watched(DeviceProbe::default(), |_| {
        for from in STRIDES.into_iter().chain([[0, 1], [1, 0], [1, 1], [0, 0]]) {
            let input = View::strided(&source[1..], SIZE, from)
                .unwrap()
                .with_min([-2, 4]);
            for to in STRIDES {
                let [mut found, mut wanted] = [[-1; 40]; 2];
                plus::gpu(&input, 100, &mut over(&mut found, to)).unwrap();
                plus_in_place::gpu(&mut over(&mut found, to), 1000).unwrap();
                plus(&input, 1100, &mut over(&mut wanted, to)).unwrap();
                assert_eq!(found, wanted, "from {from:?} to {to:?}");
            }
        }
    });
}

#[test]
fn padded_pixels_and_bools_come_back() {
    let bytes: Vec<_> = (0..60).map(|at| noise(at, 0) as u8).collect();
    let input = View::<[u8; 3], 2>::from_scalars(&bytes[1..], SIZE, 17).unwrap();
    watched(DeviceProbe::default(), |_| {
        let (mut memory, mut is_red) = ([9; 48], Buffer::new(SIZE));
        let mut turned = ViewMut::from_scalars(&mut memory, SIZE, 16).unwrap();
        turn_pixels(&input, &mut turned, &mut is_red).unwrap();
        assert_eq!(turned, input.map(|[r, g, b]| [g, b, r]));
        assert_eq!(is_red, input.map(|[r, _, _]| r > 127));
        assert_eq!([memory[15], memory[31], memory[47]], [9; 3]);
    });
}

#[test]
fn a_borrowed_output_is_fetched_once_and_never_sent() {
    watched(DeviceProbe::default(), |watch| {
        let mut output = ramp([8, 3], 7);
        let refused = plus::gpu(&ramp([1, 1], 0), 1, &mut output.view_mut().crop(0, 0..5));
        assert_fails(refused, ErrorKind::OutOfBounds, "input");
        assert_eq!((&output, copies(watch)), (&ramp([8, 3], 7), [0, 0]));
        plus::gpu(&ramp(SIZE, 0), 1, &mut output.view_mut().crop(0, 0..5)).unwrap();
        assert_eq!((copies(watch), watch.bytes_in_use()), ([1, 1], 0));
        assert_eq!([output[[4, 2]], output[[5, 2]]], [205, 212]);
    });
}

#[test]
fn empty_views_are_fine() {
    watched(DeviceProbe::default(), |watch| {
        let (input, mut output) = (ramp(SIZE, 0), ramp(SIZE, 7));
        let mut nothing = output.view_mut().flip(1).crop(0, 2..2);
        plus::two_kernels(&input.view().crop(1, 1..1), 1, &mut nothing).unwrap();
        assert_eq!((output, copies(watch)), (ramp(SIZE, 7), [0, 0]));
    });
}

/// A page that cannot be touched stands between the rows.
#[cfg(target_os = "linux")]
#[test]
fn gaps_are_neither_read_nor_written() {
    // SAFETY: The mapping is this test's own, and the view's elements avoid the closed page.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let (open, private) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        let start = libc::mmap(std::ptr::null_mut(), 3 * page, open, private, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        assert_eq!(
            libc::mprotect(start.byte_add(page), page, libc::PROT_NONE),
            0
        );
        let all = std::slice::from_raw_parts_mut(start.cast(), 3 * page / 4);
        let mut rows = ViewMut::strided(all, [5, 2], [1, page as isize / 2]).unwrap();
        let mut output = Buffer::new([5, 2]);
        plus::gpu(&ramp([5, 2], 0), 1, &mut rows).unwrap();
        plus_in_place::gpu(&mut rows, 10).unwrap();
        plus::gpu(&rows, 100, &mut output).unwrap();
        assert_eq!(output, ramp([5, 2], 111));
        libc::munmap(start, 3 * page);
    }
}
