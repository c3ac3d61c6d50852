//! Names this build of the compiler, so that no cache gives it another build's objects.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// A published package has no sibling, and there `halide-core`'s version stands for its sources.
const SOURCES: [&str; 2] = ["src", "../halide-core/src"];

pub fn announce() {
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
