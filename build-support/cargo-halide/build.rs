//! An installed `cargo halide` runs with no help from cargo, so it must know where LLVM is.

fn main() {
    if let Some(folder) = std::env::var("DEP_HALIDE_LLVM_FOLDER")
        .ok()
        .filter(|_| cfg!(unix))
    {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,{folder}");
    }
}
