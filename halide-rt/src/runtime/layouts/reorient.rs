//! Renames the dimensions of a pipeline that treats every point alike.
//!
//! Such a pipeline cannot tell `x` from `y`, or left from right. So all its buffers are cropped to the
//! outputs' box and turned the same way, until the first output's memory is walked forwards:
//!
//! | Extents | Strides | become | |
//! |---|---|---|---|
//! | 640 × 480 | 480, 1 | 480 × 640 | 1, 480 |
//! | 640 × 480 | -1, 640 | 640 × 480 | 1, 640 |
//! | 1 × 480 | 1, 1 | 480 × 1 | 1 |
//! | 640 × 480 × 3 | 3, 1920, 1 | 1920 × 480 × 1 | 1, 1920 |

use super::offer::{Grid, Offer, Phase};
use crate::runtime::abi::{Argument, DECLINES, Dimension, MOST_DIMENSIONS, Runtime, Subject};
use crate::runtime::launch::ABSENT;

/// A row with fewer points than this is joined with the next ones, if they follow it in every buffer.
/// Longer rows are left apart, since schedules share them out among threads.
const SHORT_ROW: i64 = 256;

pub unsafe extern "C" fn reorient(
    runtime: *const Runtime,
    arguments: *const Argument,
    subjects: *const Subject,
    count: usize,
    dimensions: usize,
) -> i32 {
    // SAFETY: Compiled code passes its table and its arguments, and waits for the result.
    let offer = unsafe { Offer::new(runtime, arguments, subjects, count) };
    if offer.call().has_reached(Phase::Reoriented) {
        return DECLINES;
    }
    let Some(turn) = Turn::of(&offer, &offer.leader()[..dimensions]) else {
        return DECLINES;
    };
    offer.call().enter(Phase::Reoriented);
    // SAFETY: Every buffer holds the box, and a turn only gives its points other names.
    unsafe { offer.call_again(&|grid| turn.apply(grid)) }
}

struct Turn<'a> {
    /// The first output's, of those that can be renamed.
    leader: &'a [Dimension],
    /// The first `stepped` are those with more than one point, by the size of the leader's strides.
    order: [usize; MOST_DIMENSIONS],
    stepped: usize,
    /// How many of those make up a row, and its length.
    joined: usize,
    row: i64,
}

impl<'a> Turn<'a> {
    /// `None` if the buffers have no box in common, or nothing would change.
    fn of(offer: &Offer, leader: &'a [Dimension]) -> Option<Self> {
        let fits = |(subject, dims): (Subject, &[Dimension])| {
            dims.iter().zip(leader).all(|(own, led)| {
                let holds = own.min <= led.min && led.min + led.extent <= own.min + own.extent;
                holds && led.extent > 0 && (subject.is_written == 0 || own.extent == led.extent)
            })
        };
        let stepped = leader.iter().filter(|dim| dim.extent > 1).count();
        if stepped == 0 || !offer.buffers().all(fits) {
            return None;
        }
        let mut order: [usize; MOST_DIMENSIONS] = core::array::from_fn(|dim| dim);
        order[..leader.len()]
            .sort_unstable_by_key(|&dim| (leader[dim].extent == 1, leader[dim].stride.abs()));
        let mut turn = Turn {
            leader,
            order,
            stepped,
            joined: 1,
            row: leader[order[0]].extent,
        };
        while turn.can_join_next(offer) {
            turn.row *= leader[order[turn.joined]].extent;
            turn.joined += 1;
        }
        let stays = |dim: usize| order[dim] == dim && leader[dim].stride > 0;
        (turn.joined > 1 || !(0..stepped).all(stays)).then_some(turn)
    }

    fn can_join_next(&self, offer: &Offer) -> bool {
        if self.joined == self.stepped || self.row >= SHORT_ROW {
            return false;
        }
        let (first, next) = (self.order[0], self.order[self.joined]);
        let follows = |(_, dims): (Subject, &[Dimension])| {
            self.stride(dims, first).checked_mul(self.row) == Some(self.stride(dims, next))
        };
        self.row * self.leader[next].extent <= i32::MAX.into() && offer.buffers().all(follows)
    }

    /// A buffer's stride in the direction in which the leader's addresses rise.
    fn stride(&self, dims: &[Dimension], dim: usize) -> i64 {
        dims[dim].stride * self.leader[dim].stride.signum()
    }

    fn apply(&self, grid: &mut Grid) {
        for (dim, led) in self.leader.iter().enumerate() {
            let first = led.min + if led.stride < 0 { led.extent - 1 } else { 0 };
            grid.advance(dim, first - grid.dims[dim].min);
        }
        let given = grid.dims;
        let turned = |dim: usize, extent| Dimension {
            min: 0,
            extent,
            stride: self.stride(&given, dim),
        };
        grid.dims[..self.leader.len()].fill(ABSENT);
        grid.dims[0] = turned(self.order[0], self.row);
        let outer = &self.order[self.joined..self.stepped];
        for (own, &dim) in grid.dims[1..].iter_mut().zip(outer) {
            *own = turned(dim, self.leader[dim].extent);
        }
        // The algorithm never asks for the size of a dimension that can be renamed.
        let renamed = ..self.leader.len();
        grid.whole[renamed].copy_from_slice(&grid.dims[renamed]);
    }
}
