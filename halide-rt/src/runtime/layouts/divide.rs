//! Calls a pipeline on pieces of its outputs, in parallel.
//!
//! Each of those calls copies only what its piece touches. So the temporaries take a bounded amount
//! of memory, which stays in the cache from the copy in to the copy out. The inputs are passed as they are,
//! and each piece is a part of the same whole as its output.

use super::offer::{Offer, Phase};
use crate::runtime::abi::{
    Argument, DECLINES, Dimension, MOST_DIMENSIONS, Runtime, Subject, slice_or_empty,
};
use crate::runtime::thread_count;

/// The most bytes of all the buffers in one piece: half of a small second-level cache.
const PIECE_BYTES: u64 = 256 << 10;
/// A piece's extent is a multiple of this, and at least twice it, along a dimension that is the
/// innermost of some buffer or temporary. That makes whole vectors and cache lines.
const INNER_STEP: i64 = 64;
/// The same along any other dimension.
const OUTER_STEP: i64 = 8;

pub unsafe extern "C" fn divide(
    runtime: *const Runtime,
    arguments: *const Argument,
    subjects: *const Subject,
    count: usize,
    dimensions: usize,
    least: *const i64,
) -> i32 {
    // SAFETY: Compiled code passes its table, its arguments and a number for each dimension, and
    // waits for the result.
    let (offer, least) = unsafe {
        let offer = Offer::new(runtime, arguments, subjects, count);
        (offer, slice_or_empty(least, dimensions))
    };
    let call = offer.call();
    if call.has_reached(Phase::Divided) {
        return DECLINES;
    }
    let whole = &offer.leader()[..dimensions];
    let piece = piece_extents(&offer, whole, least);
    let count_along = |dim: usize| (whole[dim].extent as u64).div_ceil(piece[dim].max(1) as u64);
    let pieces: u64 = (0..dimensions).map(count_along).product();
    if pieces < 2 {
        return DECLINES;
    }
    call.enter(match pieces >= thread_count() as u64 {
        true => Phase::DividedAmongThreads,
        false => Phase::Divided,
    });
    call.platform.run(pieces, &|number| {
        // SAFETY: The pieces are parts of the outputs, and no two share a point.
        unsafe {
            offer.call_again(&|grid| {
                let mut rest = number;
                for dim in (0..dimensions).filter(|&dim| count_along(dim) > 1) {
                    let skipped = (rest % count_along(dim)) as i64 * piece[dim];
                    rest /= count_along(dim);
                    if grid.subject.is_written != 0 {
                        grid.advance(dim, skipped);
                        grid.dims[dim].extent = piece[dim].min(whole[dim].extent - skipped);
                    }
                }
            })
        }
    })
}

/// Halves the side that is the most times its least length, until a piece is small enough.
fn piece_extents(offer: &Offer, whole: &[Dimension], least: &[i64]) -> [i64; MOST_DIMENSIONS] {
    let mut piece = [1; MOST_DIMENSIONS];
    let mut steps = [OUTER_STEP; MOST_DIMENSIONS];
    // It stays 0 for a dimension that must be whole.
    let mut shortest = [0; MOST_DIMENSIONS];
    for (dim, led) in whole.iter().enumerate() {
        piece[dim] = led.extent;
        let is_inner = |(_, dims): (Subject, &[Dimension])| {
            dims.get(dim)
                .is_some_and(|own| (1..dims[0].stride.abs()).contains(&own.stride.abs()))
        };
        if dim == 0 || offer.buffers().any(is_inner) {
            steps[dim] = INNER_STEP;
        }
        let agrees = |(subject, dims): (Subject, &[Dimension])| {
            subject.is_written == 0 || (dims[dim].min, dims[dim].extent) == (led.min, led.extent)
        };
        if least[dim] > 0 && offer.buffers().all(agrees) {
            shortest[dim] = least[dim].max(2 * steps[dim]);
        }
    }
    let element_bytes = |it: Subject| u64::from(it.scalar_bytes) * u64::from(it.components);
    let point_bytes: u64 = offer.buffers().map(|(it, _)| element_bytes(it)).sum();
    let grown = |bytes: u64, &extent: &i64| bytes.saturating_mul(extent as u64);
    while piece.iter().fold(point_bytes, grown) > PIECE_BYTES {
        let can_halve = |&dim: &usize| shortest[dim] > 0 && piece[dim] >= 2 * shortest[dim];
        let halvable = (0..whole.len()).filter(can_halve);
        let Some(dim) = halvable.max_by_key(|&dim| piece[dim] / shortest[dim]) else {
            break;
        };
        piece[dim] = (piece[dim] as u64 / 2).next_multiple_of(steps[dim] as u64) as i64;
    }
    piece
}
