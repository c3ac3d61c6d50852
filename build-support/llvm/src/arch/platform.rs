//! What rustc assumes of each target triple, in LLVM's terms.

use crate::Error;
use halide_ir::Target;

/// The architectures that are known, for messages.
const SUPPORTED: &str = "x86-64, i686, ARM, AArch64, PowerPC64, MIPS, RISC-V 64, LoongArch64 and \
                             wasm32, in their little-endian forms";

#[derive(Clone)]
pub struct Platform {
    pub triple: String,
    pub cpu: &'static str,
    pub features: &'static str,
    /// The calling convention, where the triple leaves a choice.
    pub abi: &'static str,
    /// Whether the linker places the code at a fixed address.
    pub is_static: bool,
}

impl Platform {
    pub fn of(target: &Target) -> Result<Platform, Error> {
        let triple = &target.triple;
        Platform::known(target).ok_or_else(|| {
            Error(format!(
                "cannot compile for the target {triple}: pipelines run on {SUPPORTED}"
            ))
        })
    }

    fn known(target: &Target) -> Option<Platform> {
        let (first, rest) = target.triple.split_once('-')?;
        let has = |part: &str| target.triple.contains(part);
        let is_bare = rest.split('-').any(|part| part == "none");
        let (cpu, features, abi) = match target.arch() {
            _ if first.ends_with("_be") || first.contains("eb") || first == "arm64_32" => {
                return None;
            }
            "x86_64" => ("x86-64", "", ""),
            "x86" if first == "i686" => ("pentium4", "", ""),
            "aarch64" if has("softfloat") => ("", "-neon,-fp-armv8,+strict-align", ""),
            "aarch64" if is_bare => ("", "+neon,+strict-align", ""),
            "aarch64" => ("", "+neon", ""),
            "arm" => ("", arm_features(target, is_bare), ""),
            "powerpc64" if first == "powerpc64le" => ("ppc64le", "", "elfv2"),
            "mips" if first == "mipsel" => ("mips32r2", "+fpxx,+nooddspreg", "o32"),
            "mips64" if first == "mips64el" => ("mips64r2", "+xgot", "n64"),
            "riscv64" if first.contains("im") => ("generic-rv64", "+m,+a,+c", "lp64"),
            "riscv64" => ("generic-rv64", "+m,+a,+f,+d,+c", "lp64d"),
            "loongarch64" if !has("softfloat") => ("", "+f,+d", "lp64d"),
            "wasm32" if first == "wasm32" => ("generic", "+simd128", ""),
            _ => return None,
        };
        let triple = match target.arch() {
            _ if has("-apple-") => apple_triple(first, rest),
            "riscv64" => format!("riscv64-{rest}"),
            "arm" if has("android") => "armv7-none-linux-android".to_owned(),
            "arm" if first == "thumbv7neon" => format!("thumbv7-{rest}"),
            _ => target.triple.replace("gnullvm", "gnu"),
        };
        Some(Platform {
            triple,
            cpu,
            features,
            abi,
            is_static: is_bare || (first == "wasm32" && !has("emscripten")),
        })
    }
}

/// LLVM takes the float calling convention from the end of the triple, as rustc does.
fn arm_features(target: &Target, is_bare: bool) -> &'static str {
    let triple = &target.triple;
    let has_floats = triple.ends_with("hf") || triple.contains("android");
    match triple.split('-').next().unwrap_or_default() {
        _ if target.has("neon") => "+vfp3,+neon",
        "arm" if triple.ends_with("hf") => "+v6,+vfp2,+strict-align",
        "arm" => "+strict-align,+soft-float",
        _ if !has_floats && is_bare => "+soft-float,-neon,+strict-align",
        _ if !has_floats => "+soft-float,-neon",
        first if first.starts_with("thumbv8m") => "+fp-armv8d16sp",
        "thumbv7em" => "+vfp4d16sp",
        _ if is_bare => "+vfp3d16,-neon,+strict-align",
        _ => "+vfp3d16,-neon",
    }
}

/// Apple's linker wants each object to name its system and the oldest version that it runs on.
fn apple_triple(arch: &str, rest: &str) -> String {
    let mut parts = rest.split('-').skip(1);
    let (system, variant) = (parts.next().unwrap_or_default(), parts.next());
    let is_intel = !arch.starts_with('a');
    let (system, version) = match (system, variant) {
        ("darwin", _) => ("macosx", if is_intel { "10.12" } else { "11.0" }),
        (_, Some("macabi")) => (system, "14.0"),
        ("ios" | "tvos", Some(_)) => (system, "14.0"),
        ("ios" | "tvos", None) => (system, "10.0"),
        ("watchos", _) => (system, "7.0"),
        _ => (system, "1.0"),
    };
    let variant = match variant {
        Some("macabi") => "-macabi",
        Some(_) => "-simulator",
        None if is_intel && system != "macosx" => "-simulator",
        None => "",
    };
    let arch = if arch == "aarch64" { "arm64" } else { arch };
    format!("{arch}-apple-{system}{version}{variant}")
}
