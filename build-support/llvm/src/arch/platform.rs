//! What rustc assumes of each target triple, in LLVM's terms.

use crate::Error;
use halide_ir::Target;

/// The architectures that are known, for messages.
const SUPPORTED: &str = "x86-64, i686, ARM, AArch64, PowerPC64, MIPS, RISC-V 64, LoongArch64 and \
                             wasm32, in their little-endian forms";

/// The features of x86 targets that may not touch the vector registers, such as UEFI.
const SOFT_X86: &str = "-mmx,-sse,+soft-float";

/// The settings that make our objects agree with rustc's, so that the two link and call each other.
#[derive(Clone)]
pub struct Platform {
    pub triple: String,
    pub cpu: &'static str,
    pub features: &'static str,
    /// The calling convention, where the triple leaves a choice.
    pub abi: &'static str,
    /// Whether the linker places the code at a fixed address.
    pub is_static: bool,
    /// The attributes that say how a function may use the stack.
    pub frames: &'static str,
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

    /// Whether its object files can have sections that the linker merges by name.
    pub fn has_comdats(target: &Target) -> bool {
        !target.triple.contains("-apple-")
    }

    /// Whether C passes an unsigned 32-bit argument as if it were signed.
    pub fn signs_words(target: &Target) -> bool {
        matches!(target.arch(), "riscv64" | "loongarch64" | "mips64")
    }

    fn known(target: &Target) -> Option<Platform> {
        let (arch_name, rest) = target.triple.split_once('-')?;
        let has = |part: &str| target.triple.contains(part);
        let has_any = |parts: &[&str]| parts.iter().any(|part| has(part));
        let is_bare = rest.split('-').any(|part| part == "none");
        let (cpu, features, abi) = match target.arch() {
            _ if arch_name.ends_with("_be")
                || arch_name.contains("eb")
                || arch_name == "arm64_32" =>
            {
                return None;
            }
            _ if arch_name == "arm64ec" || has("mipsel-sony") => return None,
            "x86_64" if target.is_soft_x86() => ("x86-64", SOFT_X86, ""),
            "x86_64" => ("x86-64", "", ""),
            "x86" if target.is_soft_x86() => ("pentium4", SOFT_X86, ""),
            "x86" if arch_name == "i686" => ("pentium4", "", ""),
            "aarch64" if has("softfloat") => ("", "-neon,-fp-armv8,+strict-align", ""),
            "aarch64" if is_bare || has_any(&["hermit", "nuttx", "teeos"]) => {
                ("", "+neon,+strict-align", "")
            }
            "aarch64" if has_any(&["trusty", "vxworks"]) => ("", "+neon,+reserve-x18", ""),
            "aarch64" => ("", "+neon", ""),
            "arm" => ("", arm_features(target, is_bare), ""),
            "powerpc64" if arch_name == "powerpc64le" => ("ppc64le", "", "elfv2"),
            "mips" if arch_name == "mipsel" && has("gnu") => {
                ("mips32r2", "+fpxx,+nooddspreg", "o32")
            }
            "mips" if arch_name == "mipsel" && has("netbsd") => ("mips32", "+soft-float", "o32"),
            "mips" if arch_name == "mipsel" && is_bare => {
                ("mips32r2", "+soft-float,+noabicalls", "o32")
            }
            "mips" if arch_name == "mipsel" => ("mips32r2", "+soft-float", "o32"),
            "mips64" if arch_name == "mips64el" => ("mips64r2", "+xgot", "n64"),
            "riscv64" if arch_name == "riscv64im" => ("generic-rv64", "+m,+forced-atomics", "lp64"),
            "riscv64" if arch_name.contains("im") => ("generic-rv64", "+m,+a,+c", "lp64"),
            "riscv64" => ("generic-rv64", "+m,+a,+f,+d,+c", "lp64d"),
            "loongarch64" if !has("softfloat") => ("", "+f,+d", "lp64d"),
            "wasm32" if arch_name == "wasm32" => ("generic", "+simd128", ""),
            _ => return None,
        };
        let triple = match target.arch() {
            _ if has("-apple-") => apple_triple(arch_name, rest),
            "riscv64" => format!("riscv64-{rest}"),
            "x86" if has("uefi") => format!("{arch_name}-unknown-windows-gnu"),
            _ if has("uefi") => format!("{arch_name}-unknown-windows"),
            "arm" if has("nintendo-3ds") => format!("{arch_name}-none-eabihf"),
            "arm" if has("freebsd") => format!("{arch_name}-{rest}-gnueabihf"),
            "arm" if has("android") && arch_name != "arm" => "armv7-none-linux-android".to_owned(),
            "arm" if arch_name == "thumbv7neon" => format!("thumbv7-{rest}"),
            _ => target.triple.replace("gnullvm", "gnu"),
        };
        Some(Platform {
            triple,
            cpu,
            features,
            abi,
            // rustc links a position-independent program for bare x86-64.
            is_static: (is_bare && arch_name != "x86_64")
                || (arch_name == "wasm32" && !has("emscripten")),
            frames: frames(target, is_bare),
        })
    }
}

/// A frame larger than a page touches each of its pages in turn, or it could step over the guard page
/// into other memory. LLVM does that unasked for Windows, by a call, and there takes `inline-asm`
/// for the name of the function to call.
fn frames(target: &Target, is_bare: bool) -> &'static str {
    let has = |part: &str| target.triple.contains(part);
    match target.arch() {
        _ if has("windows") || has("cygwin") => "",
        // An interrupt may overwrite what lies just below the stack.
        _ if has("uefi") => "noredzone",
        "x86_64" if is_bare || has("vxworks") => r#"noredzone "probe-stack"="inline-asm""#,
        // Apple's systems need a chain of frames.
        "aarch64" if has("apple") => r#""probe-stack"="inline-asm" "frame-pointer"="non-leaf""#,
        "x86_64" | "x86" | "aarch64" | "powerpc64" => r#""probe-stack"="inline-asm""#,
        _ => "",
    }
}

/// LLVM takes the float calling convention from the end of the triple, as rustc does.
fn arm_features(target: &Target, is_bare: bool) -> &'static str {
    let triple = &target.triple;
    let hard_systems = ["freebsd", "windows", "3ds"];
    let is_hard =
        triple.ends_with("hf") || hard_systems.iter().any(|system| triple.contains(system));
    let has_floats = is_hard || triple.contains("android");
    match triple.split('-').next().unwrap_or_default() {
        _ if target.has("neon") => "+vfp3,+neon",
        "arm" | "armv6" | "armv6k" if is_hard => "+v6,+vfp2,+strict-align",
        "arm" => "+strict-align,+soft-float",
        _ if !has_floats && is_bare => "+soft-float,-neon,+strict-align",
        _ if !has_floats => "+soft-float,-neon",
        arch_name if arch_name.starts_with("thumbv8m") => "+fp-armv8d16sp",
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
