//! The CPU levels, and which of them this processor has.

/// A CPU level: one instruction set of an architecture.
// The runtime cannot depend on the compiler, so the harness's test `targets` holds the levels,
// their names and their features to the compiler's description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CpuLevel {
    Baseline,
    ArmNeon,
    ArmDot,
    X86V3,
    X86V4,
}

/// The levels of one architecture.
struct Levels {
    all: &'static [CpuLevel],
    /// Their names, as a message lists them.
    names: &'static str,
}

const LEVELS: Levels = {
    use CpuLevel::*;
    if cfg!(target_arch = "x86_64") {
        Levels {
            all: &[Baseline, X86V3, X86V4],
            names: "baseline, v3 or v4",
        }
    } else if cfg!(target_arch = "aarch64") {
        Levels {
            all: &[Baseline, ArmDot],
            names: "baseline or dotprod",
        }
    } else if cfg!(target_arch = "arm") {
        Levels {
            all: &[Baseline, ArmNeon],
            names: "baseline or neon",
        }
    } else {
        Levels {
            all: &[Baseline],
            names: "baseline",
        }
    }
};

/// Gives `$then` the features that a level adds to the one below it.
macro_rules! with_features {
    (ArmNeon, $then:ident) => { $then!("neon") };
    (ArmDot, $then:ident) => { $then!("dotprod") };
    (X86V3, $then:ident) => {
        $then!(
            "sse3" "ssse3" "sse4.1" "sse4.2" "popcnt" "avx" "avx2" "bmi1" "bmi2" "f16c" "fma"
            "lzcnt" "movbe"
        )
    };
    (X86V4, $then:ident) => { $then!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl") };
}

impl CpuLevel {
    /// The levels of this architecture, from the baseline up.
    pub const ALL: [CpuLevel; LEVELS.all.len()] = *LEVELS.all.first_chunk().unwrap();
    /// For the message about a name that is not known.
    pub const NAMES: &str = LEVELS.names;

    pub fn capped(self, cap: Option<CpuLevel>) -> CpuLevel {
        cap.map_or(self, |cap| self.min(cap))
    }

    pub fn name(self) -> &'static str {
        match self {
            CpuLevel::Baseline => "baseline",
            CpuLevel::ArmNeon => "neon",
            CpuLevel::ArmDot => "dotprod",
            CpuLevel::X86V3 => "v3",
            CpuLevel::X86V4 => "v4",
        }
    }

    pub fn from_name(name: &str) -> Option<CpuLevel> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }

    /// What [`CpuLevel::detect`] asks of a processor for this level, beyond the one below it.
    #[doc(hidden)]
    pub fn added_features(self) -> &'static [&'static str] {
        macro_rules! list {
            ($($feature:tt)*) => { &[$($feature),*] };
        }
        match self {
            CpuLevel::Baseline => &[],
            CpuLevel::ArmNeon => with_features!(ArmNeon, list),
            CpuLevel::ArmDot => with_features!(ArmDot, list),
            CpuLevel::X86V3 => with_features!(X86V3, list),
            CpuLevel::X86V4 => with_features!(X86V4, list),
        }
    }

    /// The processor's own level, whatever the environment says. Without `std`, it is the level
    /// that the program is compiled for.
    pub fn detect() -> CpuLevel {
        #[cfg(all(target_arch = "x86_64", feature = "std"))]
        macro_rules! has {
            ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
        }
        #[cfg(all(target_arch = "aarch64", feature = "std"))]
        macro_rules! has {
            ($($feature:tt)*) => { $(std::arch::is_aarch64_feature_detected!($feature))&&* };
        }
        #[cfg(all(
            any(target_arch = "x86_64", target_arch = "aarch64"),
            not(feature = "std")
        ))]
        macro_rules! has {
            ($($feature:tt)*) => { cfg!(all($(target_feature = $feature),*)) };
        }
        #[cfg(target_arch = "x86_64")]
        if with_features!(X86V3, has) {
            let is_v4 = with_features!(X86V4, has);
            return if is_v4 { Self::X86V4 } else { Self::X86V3 };
        }
        #[cfg(target_arch = "aarch64")]
        if with_features!(ArmDot, has) {
            return Self::ArmDot;
        }
        #[cfg(all(target_arch = "arm", any(target_os = "linux", target_os = "android")))]
        {
            use core::ffi::c_ulong;
            const AT_HWCAP: c_ulong = 16;
            const HWCAP_NEON: c_ulong = 1 << 12;
            // Stable Rust has no way of its own to ask.
            //
            // SAFETY: This is C's signature, and the function takes any key.
            unsafe extern "C" {
                safe fn getauxval(key: c_ulong) -> c_ulong;
            }
            if getauxval(AT_HWCAP) & HWCAP_NEON != 0 {
                return Self::ArmNeon;
            }
        }
        CpuLevel::Baseline
    }
}
