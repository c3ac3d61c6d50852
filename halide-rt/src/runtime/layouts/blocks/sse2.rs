//! Sixteen bytes on x86-64, as lanes of `SIZE` bytes.

use core::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Vector(__m128i);

impl Vector {
    /// # Safety
    /// Sixteen bytes can be read there.
    #[inline(always)]
    pub unsafe fn load(from: *const u8) -> Vector {
        // SAFETY: The caller's promise, and it needs no alignment.
        Vector(unsafe { _mm_loadu_si128(from.cast()) })
    }

    /// # Safety
    /// Sixteen bytes can be written there.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut u8) {
        // SAFETY: The caller's promise, and it needs no alignment.
        unsafe { _mm_storeu_si128(to.cast(), self.0) }
    }

    /// The lanes of the two in turns.
    #[inline(always)]
    pub fn zip<const SIZE: usize>(self, other: Vector) -> [Vector; 2] {
        let (a, b) = (self.0, other.0);
        // SAFETY: This module is compiled only for targets with SSE2.
        let [low, high] = unsafe {
            match SIZE {
                1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
                4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
            }
        };
        [Vector(low), Vector(high)]
    }

    /// The even lanes of the two, and the odd ones.
    #[inline(always)]
    pub fn unzip<const SIZE: usize>(self, other: Vector) -> [Vector; 2] {
        let (a, b) = (self.0, other.0);
        // SAFETY: This module is compiled only for targets with SSE2.
        let [even, odd] = unsafe {
            // The packs saturate, so each lane is first extended to twice its size.
            match SIZE {
                1 => {
                    let low = |pairs| _mm_and_si128(pairs, _mm_set1_epi16(0xff));
                    let high = |pairs| _mm_srli_epi16::<8>(pairs);
                    [
                        _mm_packus_epi16(low(a), low(b)),
                        _mm_packus_epi16(high(a), high(b)),
                    ]
                }
                2 => {
                    let high = |pairs| _mm_srai_epi32::<16>(pairs);
                    let low = |pairs| high(_mm_slli_epi32::<16>(pairs));
                    [
                        _mm_packs_epi32(low(a), low(b)),
                        _mm_packs_epi32(high(a), high(b)),
                    ]
                }
                4 => {
                    let (a, b) = (_mm_castsi128_ps(a), _mm_castsi128_ps(b));
                    [
                        _mm_castps_si128(_mm_shuffle_ps::<0b10_00_10_00>(a, b)),
                        _mm_castps_si128(_mm_shuffle_ps::<0b11_01_11_01>(a, b)),
                    ]
                }
                _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
            }
        };
        [Vector(even), Vector(odd)]
    }

    #[inline(always)]
    pub fn reversed<const SIZE: usize>(self) -> Vector {
        const BACKWARDS: i32 = 0b00_01_10_11;
        const HALVES_SWAPPED: i32 = 0b01_00_11_10;
        // SAFETY: This module is compiled only for targets with SSE2.
        Vector(unsafe {
            let words = |all| {
                let halves =
                    _mm_shufflehi_epi16::<BACKWARDS>(_mm_shufflelo_epi16::<BACKWARDS>(all));
                _mm_shuffle_epi32::<HALVES_SWAPPED>(halves)
            };
            match SIZE {
                1 => words(_mm_or_si128(
                    _mm_slli_epi16::<8>(self.0),
                    _mm_srli_epi16::<8>(self.0),
                )),
                2 => words(self.0),
                4 => _mm_shuffle_epi32::<BACKWARDS>(self.0),
                _ => _mm_shuffle_epi32::<HALVES_SWAPPED>(self.0),
            }
        })
    }
}

/// Asks for the cache line at an address, which need not exist.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: It is only a hint, and every processor with SSE2 has it.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
