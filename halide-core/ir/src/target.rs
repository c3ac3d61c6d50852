//! The machine that code is compiled for.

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

const X86_BASELINE: &[&str] = &["sse", "sse2"];
const X86_V3: &[&str] = &[
    "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma",
    "lzcnt", "movbe",
];
const X86_V4: &[&str] = &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"];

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
        let has_system = !triple.contains("-none");
        // Only Linux says whether a 32-bit ARM processor has NEON.
        let may_have_neon = triple.starts_with("armv7-")
            && triple.contains("linux")
            && (triple.ends_with("hf") || triple.contains("android"));
        let higher: &[Cpu] = match baseline.arch() {
            "x86_64" if baseline.has("sse2") => &[Cpu::X86V3, Cpu::X86V4],
            "aarch64" if has_system => &[Cpu::ArmDot],
            "arm" if may_have_neon => &[Cpu::ArmNeon],
            _ => &[],
        };
        let higher = higher.iter().map(|&cpu| Target::new(triple, cpu));
        [baseline].into_iter().chain(higher).collect()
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

    /// The features that code may use, by Rust's names for them.
    pub fn features(&self) -> Vec<&'static str> {
        match (self.arch(), self.cpu) {
            (_, Cpu::X86V4) => [X86_BASELINE, X86_V3, X86_V4].concat(),
            (_, Cpu::X86V3) => [X86_BASELINE, X86_V3].concat(),
            ("x86_64", Cpu::Baseline) if !self.is_soft_x86() => X86_BASELINE.to_vec(),
            (_, Cpu::ArmDot) => vec!["neon", "dotprod"],
            (_, Cpu::ArmNeon) => vec!["neon"],
            ("aarch64", _) if !self.triple.ends_with("softfloat") => vec!["neon"],
            ("arm", _) if self.triple.starts_with("thumbv7neon") => vec!["neon"],
            ("powerpc64", _) => vec!["altivec", "vsx"],
            ("wasm32", _) => vec!["simd128"],
            _ => Vec::new(),
        }
    }

    /// Whether it is one of the x86 targets for kernels and firmware, which have no vector registers.
    pub fn is_soft_x86(&self) -> bool {
        let is_freestanding =
            self.triple.ends_with("-unknown-none") || self.triple.ends_with("-uefi");
        self.arch().starts_with("x86") && is_freestanding
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features().contains(&feature)
    }

    pub fn vector_bytes(&self) -> u32 {
        match self.cpu {
            Cpu::Baseline | Cpu::ArmNeon | Cpu::ArmDot => 16,
            Cpu::X86V3 => 32,
            Cpu::X86V4 => 64,
        }
    }

    /// How many values of this type fill a vector register.
    pub fn lanes(&self, scalar: Scalar) -> u32 {
        self.vector_bytes() / scalar.bytes()
    }
}
