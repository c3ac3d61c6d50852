//! Copies a plane in blocks of vectors, which are rearranged in registers.
//!
//! All but a reversal is made of *riffles*. Take some vectors as one list of `M` elements, cut it in
//! two, and interleave the halves: the element at `i` moves to `2 * i` modulo `M - 1`. If the list is
//! `R` rows of `C` columns, `log2(R)` riffles move the element at `r * C + c` to `r * M + c * R`,
//! which is `c * R + r`. That is the transpose. `log2(C)` riffles backwards do the same, so it is
//! enough that one of the two is a power of two.
//!
//! Only the vectors that every processor of an architecture has are used, so there is no dispatch.

#[cfg_attr(target_arch = "x86_64", path = "sse2.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
mod vector;

use super::plane::Plane;
use vector::{Vector, prefetch};

const VECTOR_BYTES: usize = 16;
const LINE_BYTES: usize = 64;
const LINE_VECTORS: usize = LINE_BYTES / VECTOR_BYTES;
/// How far ahead reversed rows are asked for, which is about what is copied while memory answers.
const PREFETCH_BYTES: usize = 4096;

/// Says whether the plane has a shape that vectors suit, and so has been copied.
///
/// # Safety
/// As for [`Plane::copy`].
pub unsafe fn copy(plane: &Plane) -> bool {
    // SAFETY: The caller's promise, and each size is the plane's.
    unsafe {
        match plane.size {
            1 => copy_sized::<1, 16>(plane),
            2 => copy_sized::<2, 8>(plane),
            4 => copy_sized::<4, 4>(plane),
            8 => copy_sized::<8, 2>(plane),
            _ => false,
        }
    }
}

/// # Safety
/// As for [`Plane::copy`]. An element has `SIZE` bytes, and a vector `LANES` of them.
unsafe fn copy_sized<const SIZE: usize, const LANES: usize>(plane: &Plane) -> bool {
    let Plane { along, across, .. } = *plane;
    let size = SIZE as isize;
    if along.to != size {
        return false;
    }
    let is_transposed = across.from == size;
    let to_channels = across.to == size * along.extent as isize && across.extent >= 2 * LANES;
    let from_channels = along.from == size * across.extent as isize && along.extent >= 2 * LANES;
    // SAFETY: The caller's promise, and each arm has tested for the shape that it needs.
    unsafe {
        match (along.extent, across.extent) {
            (length, _) if along.from == -size && length >= LANES => reverse::<SIZE>(plane),
            _ if !is_transposed => return false,
            (2, _) if to_channels => interleave::<SIZE, 4>(plane),
            (3, _) if to_channels => interleave::<SIZE, 6>(plane),
            (4, _) if to_channels => interleave::<SIZE, 8>(plane),
            (_, 2) if from_channels => separate::<SIZE, 4>(plane),
            (_, 3) if from_channels => separate::<SIZE, 6>(plane),
            (_, 4) if from_channels => separate::<SIZE, 8>(plane),
            (length, rows) if length.min(rows) >= LANES => transpose::<SIZE, LANES>(plane),
            _ => return false,
        }
    }
    true
}

/// Where the blocks of an extent start. The last is moved back to end with it, so none is partial.
#[inline(always)]
fn starts(extent: usize, block: usize) -> impl Iterator<Item = usize> {
    (0..extent.div_ceil(block)).map(move |count| (count * block).min(extent - block))
}

#[inline(always)]
fn riffle<const SIZE: usize, const COUNT: usize>(vectors: &mut [Vector; COUNT], times: u32) {
    for _ in 0..times {
        let old = *vectors;
        for at in 0..COUNT / 2 {
            [vectors[2 * at], vectors[2 * at + 1]] = old[at].zip::<SIZE>(old[at + COUNT / 2]);
        }
    }
}

#[inline(always)]
fn unriffle<const SIZE: usize, const COUNT: usize>(vectors: &mut [Vector; COUNT], times: u32) {
    for _ in 0..times {
        let old = *vectors;
        for at in 0..COUNT / 2 {
            [vectors[at], vectors[at + COUNT / 2]] = old[2 * at].unzip::<SIZE>(old[2 * at + 1]);
        }
    }
}

/// # Safety
/// Each of the addresses has a vector that can be read.
#[inline(always)]
unsafe fn load<const COUNT: usize>(address: impl Fn(usize) -> *const u8) -> [Vector; COUNT] {
    // SAFETY: The caller's promise.
    core::array::from_fn(|at| unsafe { Vector::load(address(at)) })
}

/// # Safety
/// Each of the addresses has room for a vector.
#[inline(always)]
unsafe fn store<const COUNT: usize>(vectors: &[Vector; COUNT], address: impl Fn(usize) -> *mut u8) {
    for (at, vector) in vectors.iter().enumerate() {
        // SAFETY: The caller's promise.
        unsafe { vector.store(address(at)) };
    }
}

/// # Safety
/// The destination is dense along the plane, the source is dense backwards, and a row fills a vector.
unsafe fn reverse<const SIZE: usize>(&plane: &Plane) {
    let bytes = plane.along.extent * SIZE;
    let rows = plane.across.extent;
    let ahead = PREFETCH_BYTES.div_ceil(bytes);
    for across in 0..rows {
        let (to, last) = plane.at(0, across);
        let end = last.wrapping_add(SIZE);
        let later = plane.at(0, (across + ahead).min(rows - 1)).1;
        // SAFETY: Both vectors are the same elements of one row.
        let copy_at = |done: usize| unsafe {
            let vector = Vector::load(end.sub(done + VECTOR_BYTES));
            vector.reversed::<SIZE>().store(to.add(done));
        };
        let lines = bytes / LINE_BYTES;
        for done in (0..lines).map(|line| line * LINE_BYTES) {
            prefetch(later.wrapping_sub(done));
            for part in 0..LINE_VECTORS {
                copy_at(done + part * VECTOR_BYTES);
            }
        }
        for done in (lines * LINE_BYTES..bytes).step_by(VECTOR_BYTES) {
            copy_at(done.min(bytes - VECTOR_BYTES));
        }
    }
}

/// # Safety
/// The destination is dense along the plane and the source across it, and both sides fill a vector.
unsafe fn transpose<const SIZE: usize, const LANES: usize>(&plane: &Plane) {
    for across in starts(plane.across.extent, LANES) {
        // The source's rows are too many for a processor to foresee. A cache line lasts for several
        // passes along the plane, and each pass asks for the next lines of some of a block's rows.
        let first = across / LANES % LINE_VECTORS * LANES / LINE_VECTORS;
        for along in starts(plane.along.extent, LANES) {
            for row in 0..LANES.div_ceil(LINE_VECTORS) {
                prefetch(
                    plane
                        .at(along + first + row, across)
                        .1
                        .wrapping_add(LINE_BYTES),
                );
            }
            // SAFETY: The block is in the plane.
            unsafe {
                let mut block = load::<LANES>(|row| plane.at(along + row, across).1);
                riffle::<SIZE, LANES>(&mut block, LANES.ilog2());
                store(&block, |row| plane.at(along, across + row).0);
            }
        }
    }
}

/// From planes to pixels. A block has two vectors of each channel, which makes `COUNT` even.
///
/// # Safety
/// The channels are along the plane. The destination has no gaps, and each channel of the source
/// is dense and fills two vectors.
unsafe fn interleave<const SIZE: usize, const COUNT: usize>(&plane: &Plane) {
    let lanes = VECTOR_BYTES / SIZE;
    for pixel in starts(plane.across.extent, 2 * lanes) {
        // SAFETY: The block is in the plane.
        unsafe {
            let mut block = load::<COUNT>(|at| plane.at(at / 2, pixel + at % 2 * lanes).1);
            match COUNT / 2 {
                channels @ (2 | 4) => riffle::<SIZE, COUNT>(&mut block, channels.ilog2()),
                _ => unriffle::<SIZE, COUNT>(&mut block, (2 * lanes).ilog2()),
            }
            store(&block, |at| plane.at(0, pixel).0.add(at * VECTOR_BYTES));
        }
    }
}

/// From pixels to planes.
///
/// # Safety
/// The channels are across the plane. The source has no gaps, and each channel of the destination
/// is dense and fills two vectors.
unsafe fn separate<const SIZE: usize, const COUNT: usize>(&plane: &Plane) {
    let lanes = VECTOR_BYTES / SIZE;
    for pixel in starts(plane.along.extent, 2 * lanes) {
        // SAFETY: The block is in the plane.
        unsafe {
            let mut block = load::<COUNT>(|at| plane.at(pixel, 0).1.add(at * VECTOR_BYTES));
            riffle::<SIZE, COUNT>(&mut block, (2 * lanes).ilog2());
            store(&block, |at| plane.at(pixel + at % 2 * lanes, at / 2).0);
        }
    }
}
