//! x86-64, at its baseline and at the CPU levels v3 (AVX2) and v4 (AVX-512).

mod floats;
mod packs;
mod patterns;
mod products;
mod shuffles;
mod tables;

use super::{Architecture, Permuter, Platform};
use crate::generate::Generator;
use crate::text::{Builder, Ty, Value};
use halide_ir::{Cpu, Expr, Target};

/// The width of an SSE register. Packs, unpacks and byte shuffles treat a wider register as several
/// blocks of this size, and move nothing between them.
const BLOCK_BITS: u32 = 128;
const BLOCK_BYTES: u32 = BLOCK_BITS / 8;

#[derive(Clone, Copy)]
pub struct X86 {
    cpu_level: Cpu,
    register_bits: u32,
    frames: &'static str,
}

impl X86 {
    pub fn new(target: &Target, platform: &Platform) -> X86 {
        X86 {
            cpu_level: target.cpu,
            register_bits: target.vector_bytes() * 8,
            frames: platform.frames,
        }
    }

    /// The narrowest register that holds this many bits, or else the widest.
    fn register_for(&self, bits: u32) -> u32 {
        bits.next_power_of_two()
            .clamp(BLOCK_BITS, self.register_bits)
    }
}

impl Architecture for X86 {
    fn cpu(&self) -> &'static str {
        match self.cpu_level {
            Cpu::X86V4 => "x86-64-v4",
            Cpu::X86V3 => "x86-64-v3",
            _ => "x86-64",
        }
    }

    fn features(&self) -> &'static str {
        match self.cpu_level {
            // Without this, LLVM takes every gather apart into a branch for each lane.
            Cpu::X86V3 => "+fast-gather",
            _ => "",
        }
    }

    fn attributes(&self) -> String {
        let bits = self.register_bits;
        let tuning = match self.cpu_level {
            Cpu::Baseline => "generic",
            _ => self.cpu(),
        };
        format!(
            r#""prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" "tune-cpu"="{tuning}" {}"#,
            self.frames
        )
    }

    fn permuter(&self, table: Ty, lanes: u32) -> Option<Permuter> {
        self.cheapest_permuter(table, lanes)
    }

    fn select(&self, generator: &mut Generator<'_>, expr: Expr) -> Option<Value> {
        self.match_pattern(generator, expr)
    }

    fn stream_fence(&self, b: &Builder<'_>) {
        b.intrinsic_void("x86.sse.sfence", &[]);
    }
}
