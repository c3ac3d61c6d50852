//! The description of every processor that the compiler knows.

use super::description::*;
use super::{Cpu, fitted};

/// Each architecture's levels, from the baseline up. A triple that has none here is `PLAIN`.
pub const PROCESSORS: &[Description] = &[
    X86_64,
    X86_64_V3,
    X86_64_V4,
    AARCH64,
    AARCH64_DOT,
    ARMV7_ALWAYS_NEON,
    ARM,
    ARMV7_NEON,
    POWERPC64,
    WASM32,
    GPU,
];

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

/// A CPU of which nothing is assumed, and for which LLVM alone picks the instructions.
pub(super) const PLAIN: Description = Description {
    arch: "",
    level: Cpu::Baseline,
    is_for: |_| true,
    added_features: &[],
    registers: Registers {
        vector_bytes: 16,
        vectors: 16,
        general: 16,
    },
    instructions: Instructions {
        masks: Masks::None,
        gathers: None,
        tables: Tables {
            most_bytes: [0; 4],
            fewest_lanes: 1,
        },
        rounds_floats: false,
        flushes_subnormals: false,
    },
    compile_time: 1,
    prices: fitted::AVX2,
    caches: Caches {
        line_bytes: 64,
        set_period_bytes: KIB,
        nearest_bytes: 24 * KIB,
        private_bytes: 512 * KIB,
        shared_bytes: 16 * MIB,
    },
};

/// Whether an x86 triple is for kernels and firmware, which may not use vector registers.
pub(super) fn is_freestanding(triple: &str) -> bool {
    triple.ends_with("-unknown-none") || triple.ends_with("-uefi")
}

const X86_64: Description = Description {
    arch: "x86_64",
    is_for: |triple| !is_freestanding(triple),
    added_features: &["sse", "sse2"],
    // It takes gathers, masks and comparisons of coordinates lane by lane.
    compile_time: 2,
    ..PLAIN
};

const AVX2_GATHERS: Gathers = Gathers {
    fewest_lanes: 8,
    lane_bytes: 4,
    suit_narrow_lanes: false,
    can_scatter: false,
};

const X86_64_V3: Description = Description {
    level: Cpu::X86V3,
    added_features: &[
        "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "bmi1", "bmi2", "f16c",
        "fma", "lzcnt", "movbe",
    ],
    registers: Registers {
        vector_bytes: 32,
        ..X86_64.registers
    },
    instructions: Instructions {
        masks: Masks::Vectors,
        gathers: Some(AVX2_GATHERS),
        tables: Tables {
            most_bytes: [256, 128, 128, 0],
            fewest_lanes: 1,
        },
        rounds_floats: true,
        ..X86_64.instructions
    },
    compile_time: PLAIN.compile_time,
    ..X86_64
};

const X86_64_V4: Description = Description {
    level: Cpu::X86V4,
    added_features: &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"],
    registers: Registers {
        vector_bytes: 64,
        vectors: 32,
        ..X86_64_V3.registers
    },
    instructions: Instructions {
        masks: Masks::Predicates,
        gathers: Some(Gathers {
            suit_narrow_lanes: true,
            can_scatter: true,
            ..AVX2_GATHERS
        }),
        tables: Tables {
            most_bytes: [KIB; 4],
            fewest_lanes: 1,
        },
        ..X86_64_V3.instructions
    },
    prices: fitted::AVX512,
    ..X86_64_V3
};

const AARCH64: Description = Description {
    arch: "aarch64",
    is_for: |triple| !triple.ends_with("softfloat"),
    added_features: &["neon"],
    registers: Registers {
        vector_bytes: 16,
        vectors: 32,
        general: 31,
    },
    instructions: Instructions {
        // A table has to stay in half of the registers.
        tables: Tables {
            most_bytes: [256, 256, 256, 0],
            fewest_lanes: 8,
        },
        rounds_floats: true,
        ..PLAIN.instructions
    },
    ..PLAIN
};

const AARCH64_DOT: Description = Description {
    level: Cpu::ArmDot,
    is_for: |triple| !triple.contains("-none"),
    added_features: &["dotprod"],
    ..AARCH64
};

const ARM: Description = Description {
    arch: "arm",
    is_for: |triple| !triple.starts_with("thumbv7neon"),
    registers: Registers {
        general: 15,
        ..PLAIN.registers
    },
    // It takes floats lane by lane and coordinates in pairs of registers, and its scheduler is slow.
    compile_time: 8,
    ..PLAIN
};

const ARMV7_NEON: Description = Description {
    level: Cpu::ArmNeon,
    // Only Linux says whether a 32-bit ARM processor has NEON.
    is_for: |triple| {
        triple.starts_with("armv7-")
            && triple.contains("linux")
            && (triple.ends_with("hf") || triple.contains("android"))
    },
    added_features: &["neon"],
    instructions: Instructions {
        tables: Tables {
            most_bytes: [128, 128, 128, 0],
            ..AARCH64.instructions.tables
        },
        flushes_subnormals: true,
        ..ARM.instructions
    },
    ..ARM
};

const ARMV7_ALWAYS_NEON: Description = Description {
    level: Cpu::Baseline,
    is_for: |triple| triple.starts_with("thumbv7neon"),
    ..ARMV7_NEON
};

const POWERPC64: Description = Description {
    arch: "powerpc64",
    added_features: &["altivec", "vsx"],
    registers: Registers {
        vector_bytes: 16,
        vectors: 32,
        general: 30,
    },
    ..PLAIN
};

const WASM32: Description = Description {
    arch: "wasm32",
    added_features: &["simd128"],
    instructions: Instructions {
        rounds_floats: true,
        ..PLAIN.instructions
    },
    ..PLAIN
};

/// One thread of a GPU. It takes every vector apart, so each lane has its own address and predicate.
pub const GPU: Description = Description {
    arch: "nvptx64",
    registers: Registers {
        vectors: 96,
        ..PLAIN.registers
    },
    instructions: Instructions {
        masks: Masks::Predicates,
        gathers: Some(Gathers {
            fewest_lanes: 1,
            lane_bytes: 1,
            suit_narrow_lanes: false,
            can_scatter: true,
        }),
        rounds_floats: true,
        ..PLAIN.instructions
    },
    prices: fitted::NVIDIA,
    caches: Caches {
        shared_bytes: 20 * MIB,
        ..PLAIN.caches
    },
    ..PLAIN
};
