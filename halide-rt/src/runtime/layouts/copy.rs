//! Copies a box between two layouts, by cutting it into planes and sharing those among threads.
//!
//! A plane runs along the side on which the destination is densest, and the other on which the
//! source is. So whole cache lines are used at both ends, even if one is the other's transpose.

use super::plane::{Axis, Plane};
use crate::runtime::abi::{CopySide, MOST_DIMENSIONS, Runtime, slice_or_empty};
use crate::runtime::call::Call;
use core::ffi::c_void;

/// About how many bytes a task copies.
const TASK_BYTES: usize = 64 << 10;
/// A copy of fewer bytes is over before other threads could help.
const PARALLEL_BYTES: usize = 256 << 10;
/// How many elements a task takes along each side of a transposed plane.
const TRANSPOSED_TILE: usize = 256;

/// The components of an element are one more side.
const MOST_SIDES: usize = MOST_DIMENSIONS + 1;

pub unsafe extern "C" fn copy(
    runtime: *const Runtime,
    to: *mut c_void,
    from: *const c_void,
    scalar_bytes: usize,
    sides: *const CopySide,
    count: usize,
) -> i32 {
    // SAFETY: Compiled code passes its table and `count` sides.
    let (call, sides) = unsafe { (Call::of(runtime), slice_or_empty(sides, count)) };
    if sides.iter().any(|side| side.extent < 1) {
        return 0;
    }
    let job = &Job::new(to.cast(), from.cast(), scalar_bytes, sides);
    let run = |task| {
        // SAFETY: Compiled code vouches for both boxes, and each task has its own tile of them.
        unsafe { job.tile(task as usize).copy() };
        0
    };
    if job.bytes() < PARALLEL_BYTES {
        return (0..job.tasks()).map(run).sum();
    }
    call.run(job.tasks(), &run)
}

struct Job {
    /// The first plane.
    plane: Plane,
    /// The sides that lead from one plane to the next. The spare ones have one point.
    outer: [Axis; MOST_SIDES],
    /// A task's extents, along the plane's rows and across them.
    tile: [usize; 2],
}

// SAFETY: A job only describes memory, and its tasks write different parts of that.
unsafe impl Sync for Job {}

impl Job {
    fn new(to: *mut u8, from: *const u8, scalar_bytes: usize, sides: &[CopySide]) -> Job {
        let mut plane = Plane {
            to,
            from,
            size: scalar_bytes,
            along: Axis::POINT,
            across: Axis::POINT,
        };
        let mut all = [Axis::POINT; MOST_SIDES];
        let mut count = 0;
        for side in sides.iter().filter(|side| side.extent > 1) {
            let axis = Axis {
                extent: side.extent as usize,
                to: side.to_stride as isize * scalar_bytes as isize,
                from: side.from_stride as isize * scalar_bytes as isize,
            };
            all[count] = if axis.to < 0 {
                plane.reverse(axis)
            } else {
                axis
            };
            count += 1;
        }
        let mut axes = &mut all[..count];
        axes.sort_unstable_by_key(|axis| axis.to);

        // What lies side by side at both ends is one larger element, for as long as a task can hold it.
        while let [first, ..] = axes
            && [first.to, first.from] == [plane.size as isize; 2]
            && first.extent <= TASK_BYTES / plane.size
        {
            plane.size *= take_first(&mut axes).extent;
        }
        plane.along = take_first(&mut axes);
        let distance = |axis: &Axis| axis.from.unsigned_abs();
        let nearest = (0..axes.len())
            .filter(|&at| (1..distance(&plane.along)).contains(&distance(&axes[at])))
            .min_by_key(|&at| distance(&axes[at]));
        if let Some(at) = nearest {
            axes[..=at].rotate_right(1);
        }
        let across = take_first(&mut axes);
        plane.across = if across.from < 0 {
            plane.reverse(across)
        } else {
            across
        };

        let elements = (TASK_BYTES / plane.size).max(1);
        let longest = match nearest {
            Some(_) => elements / plane.across.extent.min(TRANSPOSED_TILE),
            None => elements,
        };
        let length = plane.along.extent.min(longest.max(1));
        let mut outer = [Axis::POINT; MOST_SIDES];
        outer[..axes.len()].copy_from_slice(axes);
        Job {
            plane,
            outer,
            tile: [length, elements / length],
        }
    }

    fn planes(&self) -> usize {
        self.outer.iter().map(|axis| axis.extent).product()
    }

    fn bytes(&self) -> usize {
        self.planes() * self.plane.along.extent * self.plane.across.extent * self.plane.size
    }

    fn tasks(&self) -> u64 {
        let along = self.plane.along.extent.div_ceil(self.tile[0]);
        let across = self.plane.across.extent.div_ceil(self.tile[1]);
        (self.planes() * along * across) as u64
    }

    fn tile(&self, mut task: usize) -> Plane {
        let mut plane = self.plane;
        // Moves to this task's stretch of an axis, and gives that stretch.
        let mut cut = |axis: Axis, length: usize| {
            if axis.extent <= length {
                return axis;
            }
            let count = axis.extent.div_ceil(length);
            let skipped = task % count * length;
            task /= count;
            plane.advance(axis, skipped);
            let extent = length.min(axis.extent - skipped);
            Axis { extent, ..axis }
        };
        let along = cut(self.plane.along, self.tile[0]);
        let across = cut(self.plane.across, self.tile[1]);
        for axis in self.outer {
            cut(axis, 1);
        }
        Plane {
            along,
            across,
            ..plane
        }
    }
}

fn take_first(axes: &mut &mut [Axis]) -> Axis {
    axes.split_off_first_mut()
        .map_or(Axis::POINT, |first| *first)
}
