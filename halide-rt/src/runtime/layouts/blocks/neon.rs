//! Sixteen bytes on AArch64, as lanes of `SIZE` bytes.

use core::arch::aarch64::*;

#[derive(Clone, Copy)]
pub struct Vector(uint8x16_t);

/// The results of two operations on two vectors, whose bytes are taken as wider lanes.
macro_rules! in_lanes {
    ($widen:ident, $narrow:ident, [$($operation:ident),*], $a:expr, $b:expr) => {
        [$(Vector($narrow($operation($widen($a), $widen($b))))),*]
    };
}

impl Vector {
    /// # Safety
    /// Sixteen bytes can be read there.
    #[inline(always)]
    pub unsafe fn load(from: *const u8) -> Vector {
        // SAFETY: The caller's promise, and it needs no alignment.
        Vector(unsafe { vld1q_u8(from) })
    }

    /// # Safety
    /// Sixteen bytes can be written there.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut u8) {
        // SAFETY: The caller's promise, and it needs no alignment.
        unsafe { vst1q_u8(to, self.0) }
    }

    /// The lanes of the two in turns.
    #[inline(always)]
    #[rustfmt::skip]
    pub fn zip<const SIZE: usize>(self, other: Vector) -> [Vector; 2] {
        let (a, b) = (self.0, other.0);
        // SAFETY: This module is compiled only for targets with NEON.
        unsafe {
            match SIZE {
                1 => [Vector(vzip1q_u8(a, b)), Vector(vzip2q_u8(a, b))],
                2 => in_lanes!(vreinterpretq_u16_u8, vreinterpretq_u8_u16, [vzip1q_u16, vzip2q_u16], a, b),
                4 => in_lanes!(vreinterpretq_u32_u8, vreinterpretq_u8_u32, [vzip1q_u32, vzip2q_u32], a, b),
                _ => in_lanes!(vreinterpretq_u64_u8, vreinterpretq_u8_u64, [vzip1q_u64, vzip2q_u64], a, b),
            }
        }
    }

    /// The even lanes of the two, and the odd ones.
    #[inline(always)]
    #[rustfmt::skip]
    pub fn unzip<const SIZE: usize>(self, other: Vector) -> [Vector; 2] {
        let (a, b) = (self.0, other.0);
        // SAFETY: This module is compiled only for targets with NEON.
        unsafe {
            match SIZE {
                1 => [Vector(vuzp1q_u8(a, b)), Vector(vuzp2q_u8(a, b))],
                2 => in_lanes!(vreinterpretq_u16_u8, vreinterpretq_u8_u16, [vuzp1q_u16, vuzp2q_u16], a, b),
                4 => in_lanes!(vreinterpretq_u32_u8, vreinterpretq_u8_u32, [vuzp1q_u32, vuzp2q_u32], a, b),
                _ => in_lanes!(vreinterpretq_u64_u8, vreinterpretq_u8_u64, [vuzp1q_u64, vuzp2q_u64], a, b),
            }
        }
    }

    #[inline(always)]
    pub fn reversed<const SIZE: usize>(self) -> Vector {
        // SAFETY: This module is compiled only for targets with NEON.
        Vector(unsafe {
            let halves = match SIZE {
                1 => vrev64q_u8(self.0),
                2 => vreinterpretq_u8_u16(vrev64q_u16(vreinterpretq_u16_u8(self.0))),
                4 => vreinterpretq_u8_u32(vrev64q_u32(vreinterpretq_u32_u8(self.0))),
                _ => self.0,
            };
            vextq_u8::<8>(halves, halves)
        })
    }
}

/// Asks for the cache line at an address, which need not exist.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: It is only a hint, which never faults and changes nothing.
    unsafe {
        core::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    }
}
