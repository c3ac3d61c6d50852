//! Names this build of the compiler, so that no cache gives it another build's objects.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// The crates that decide what is compiled. A published package has none of the others beside it,
/// and there its version stands for their sources.
const SOURCES: [&str; 11] = [
    "src",
    "c/src",
    "llvm/src",
    "../halide-core/src",
    "../halide-core/analysis/src",
    "../halide-core/autoschedule/src",
    "../halide-core/frontend/src",
    "../halide-core/ir/src",
    "../halide-core/lower/src",
    "../halide-core/manifest/src",
    "../halide-core/schedule/src",
];

fn main() {
    let mut hasher = DefaultHasher::new();
    for folder in SOURCES
        .map(Path::new)
        .into_iter()
        .filter(|folder| folder.exists())
    {
        println!("cargo::rerun-if-changed={}", folder.display());
        hash_tree(folder, &mut hasher);
    }
    println!(
        "cargo::rustc-env=HALIDE_COMPILER_BUILD={:016x}",
        hasher.finish()
    );
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = fs::read_dir(path) else {
        return (path, fs::read(path).ok()).hash(hasher);
    };
    let mut children: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    children.sort();
    children.iter().for_each(|child| hash_tree(child, hasher));
}
