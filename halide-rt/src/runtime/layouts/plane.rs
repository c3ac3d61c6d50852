//! One thread's copy of a rectangle of elements.

use core::ptr::copy_nonoverlapping;

/// One side of a copy. The strides are in bytes.
#[derive(Clone, Copy)]
pub struct Axis {
    pub extent: usize,
    pub to: isize,
    pub from: isize,
}

impl Axis {
    pub const POINT: Axis = Axis {
        extent: 1,
        to: 0,
        from: 0,
    };
}

#[derive(Clone, Copy)]
pub struct Plane {
    pub to: *mut u8,
    pub from: *const u8,
    /// The bytes in an element.
    pub size: usize,
    /// The side on which the destination is densest.
    pub along: Axis,
    pub across: Axis,
}

/// A row of fewer elements is not worth a loop of its own.
const SHORT_ROW: usize = 8;
/// How many of the source's cache lines are in use at once, when each element is in another.
const LINES_AT_ONCE: usize = 32;

impl Plane {
    pub fn advance(&mut self, axis: Axis, steps: usize) {
        self.to = self.to.wrapping_offset(axis.to * steps as isize);
        self.from = self.from.wrapping_offset(axis.from * steps as isize);
    }

    /// Starts at the other end of an axis, and gives the axis that leads back from there.
    pub fn reverse(&mut self, axis: Axis) -> Axis {
        self.advance(axis, axis.extent - 1);
        Axis {
            to: -axis.to,
            from: -axis.from,
            ..axis
        }
    }

    /// Where an element goes, and where it comes from.
    #[inline(always)]
    pub fn at(&self, along: usize, across: usize) -> (*mut u8, *const u8) {
        let (along, across) = (along as isize, across as isize);
        let to = along * self.along.to + across * self.across.to;
        let from = along * self.along.from + across * self.across.from;
        (self.to.wrapping_offset(to), self.from.wrapping_offset(from))
    }

    /// # Safety
    /// Every element can be read at `from` and written at `to`, and no byte is at both.
    pub unsafe fn copy(mut self) {
        if [self.along.to, self.along.from] == [self.size as isize; 2] {
            self.size *= self.along.extent;
            self.along = Axis::POINT;
        }
        // SAFETY: The caller's promise.
        unsafe {
            #[cfg(any(
                all(target_arch = "x86_64", target_feature = "sse2"),
                all(
                    target_arch = "aarch64",
                    target_feature = "neon",
                    target_endian = "little"
                )
            ))]
            if super::blocks::copy(&self) {
                return;
            }
            // A constant size makes each element's copy a move or two.
            match self.size {
                1 => self.one_by_one(1),
                2 => self.one_by_one(2),
                3 => self.one_by_one(3),
                4 => self.one_by_one(4),
                6 => self.one_by_one(6),
                8 => self.one_by_one(8),
                12 => self.one_by_one(12),
                16 => self.one_by_one(16),
                size => self.one_by_one(size),
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy`], and `size` is that of an element.
    #[inline(always)]
    unsafe fn one_by_one(mut self, size: usize) {
        if self.along.extent < SHORT_ROW {
            (self.along, self.across) = (self.across, self.along);
        }
        let is_transposed = self.across.from.abs() < self.along.from.abs();
        let strip = match is_transposed && self.across.extent >= SHORT_ROW {
            true => LINES_AT_ONCE,
            false => self.along.extent,
        };
        for first in (0..self.along.extent).step_by(strip) {
            for across in 0..self.across.extent {
                for along in first..self.along.extent.min(first + strip) {
                    let (to, from) = self.at(along, across);
                    // SAFETY: The element is in the plane.
                    unsafe { copy_nonoverlapping(from, to, size) };
                }
            }
        }
    }
}
