//! The machine that code is compiled for, and the one description of it that every layer reads.

mod description;
mod fitted;
mod gpu;
mod prices;
mod processors;

pub use description::*;
pub use gpu::*;
pub use prices::Prices;
pub use processors::{GPU, PROCESSORS};

use super::Scalar;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Rust's target triple.
    pub triple: String,
    pub cpu: Cpu,
}

/// A level of an architecture's instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cpu {
    /// What every processor of the triple has: SSE2 on x86-64, and NEON on AArch64.
    Baseline,
    /// ARMv7 with NEON.
    ArmNeon,
    /// AArch64 with the dot product instructions.
    ArmDot,
    /// x86-64 with AVX2, FMA, F16C and BMI2.
    X86V3,
    /// x86-64 with AVX-512 F, BW, CD, DQ and VL.
    X86V4,
}

impl Cpu {
    /// Within one architecture, each has all that the ones before it have.
    pub const ALL: [Cpu; 5] = [
        Cpu::Baseline,
        Cpu::ArmNeon,
        Cpu::ArmDot,
        Cpu::X86V3,
        Cpu::X86V4,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Cpu::Baseline => "baseline",
            Cpu::ArmNeon => "neon",
            Cpu::ArmDot => "dotprod",
            Cpu::X86V3 => "v3",
            Cpu::X86V4 => "v4",
        }
    }
}

impl Target {
    pub fn new(triple: &str, cpu: Cpu) -> Target {
        Target {
            triple: triple.to_owned(),
            cpu,
        }
    }

    /// The levels of a triple that the runtime can tell apart, from the baseline up.
    pub fn levels(triple: &str) -> Vec<Target> {
        let baseline = Target::new(triple, Cpu::Baseline);
        let higher = baseline.described_levels().map(|row| row.level);
        let higher = higher.filter(|&cpu| cpu != Cpu::Baseline);
        let mut levels = Vec::from_iter(higher.map(|cpu| Target::new(triple, cpu)));
        levels.insert(0, baseline);
        levels
    }

    /// One thread of a GPU.
    pub fn gpu() -> Target {
        Target::new("nvptx64-nvidia-cuda", Cpu::Baseline)
    }

    /// x86-64 Linux at a level.
    pub fn x86(cpu: Cpu) -> Target {
        Target::new("x86_64-unknown-linux-gnu", cpu)
    }

    /// The architecture, as `std::env::consts::ARCH` names it.
    pub fn arch(&self) -> &str {
        match self.triple.split('-').next().unwrap_or_default() {
            "i586" | "i686" => "x86",
            "arm64" | "arm64e" => "aarch64",
            "powerpc64le" => "powerpc64",
            "mipsel" => "mips",
            "mips64el" => "mips64",
            "x86_64h" => "x86_64",
            arch if arch.starts_with("riscv64") => "riscv64",
            arch if arch.starts_with("arm") || arch.starts_with("thumb") => "arm",
            arch => arch,
        }
    }

    /// The descriptions of all the triple's levels, from the baseline up.
    fn described_levels(&self) -> impl Iterator<Item = &'static Description> {
        let arch = self.arch();
        let applies = move |row: &&Description| row.arch == arch && (row.is_for)(&self.triple);
        PROCESSORS.iter().filter(applies)
    }

    /// The descriptions of this level and of those below it.
    fn included_levels(&self) -> impl Iterator<Item = &'static Description> {
        self.described_levels().filter(|row| row.level <= self.cpu)
    }

    pub fn description(&self) -> &'static Description {
        self.included_levels().last().unwrap_or(&processors::PLAIN)
    }

    pub fn instructions(&self) -> &'static Instructions {
        &self.description().instructions
    }

    pub fn is_gpu(&self) -> bool {
        self.arch() == GPU.arch
    }

    /// The features that code may use, by Rust's names for them.
    pub fn features(&self) -> Vec<&'static str> {
        let added = self.included_levels().flat_map(|row| row.added_features);
        added.copied().collect()
    }

    /// The features that some processors of the triple lack, which dispatch must ask for.
    pub fn optional_features(&self) -> Vec<&'static str> {
        let higher = self
            .included_levels()
            .filter(|row| row.level != Cpu::Baseline);
        higher.flat_map(|row| row.added_features).copied().collect()
    }

    /// Whether it is one of the x86 targets for kernels and firmware, which have no vector registers.
    pub fn is_soft_x86(&self) -> bool {
        self.arch().starts_with("x86") && processors::is_freestanding(&self.triple)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features().contains(&feature)
    }

    pub fn vector_bytes(&self) -> u32 {
        self.description().registers.vector_bytes
    }

    /// How many values of this type fill a vector register.
    pub fn lanes(&self, scalar: Scalar) -> u32 {
        self.vector_bytes() / scalar.bytes()
    }
}
