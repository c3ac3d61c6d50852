//! Tells users' build scripts which devices to compile kernels for, as `DEP_HALIDE_RT_DEVICES`, and
//! whether Python may call them, as `DEP_HALIDE_RT_PYTHON`.

fn main() {
    let features = [
        ("cuda", cfg!(feature = "cuda")),
        ("opencl", cfg!(feature = "opencl")),
        ("sim", cfg!(feature = "sim")),
    ];
    let devices = features.iter().filter(|(_, is_on)| *is_on);
    let mut names: Vec<_> = devices.map(|(name, _)| *name).collect();
    if names.is_empty() {
        names.push("none");
    }
    println!("cargo::metadata=devices={}", names.join(","));
    println!("cargo::metadata=python={}", cfg!(feature = "python"));
    println!("cargo::rerun-if-changed=build.rs");
}
