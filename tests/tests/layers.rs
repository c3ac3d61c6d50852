//! The crates depend on each other only as `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

/// Each published crate, and the others that it may name. The prefix `halide-` is left out.
const LAYERS: [(&str, &str); 16] = [
    ("manifest", ""),
    ("ir", "manifest"),
    ("analysis", "manifest ir"),
    ("frontend", "manifest ir analysis"),
    ("schedule", "manifest ir analysis"),
    ("autoschedule", "manifest ir analysis schedule"),
    ("lower", "manifest ir analysis schedule"),
    ("interpret", "manifest ir analysis"),
    (
        "core",
        "manifest ir analysis frontend schedule autoschedule lower",
    ),
    ("c", "manifest ir"),
    ("llvm", "manifest ir analysis c rt"),
    ("macros", "manifest"),
    ("rt", "macros ir interpret"),
    ("build-support", "core llvm"),
    ("picture", ""),
    (
        "cargo-halide",
        "core interpret c llvm picture rt build-support",
    ),
];

fn cargo(arguments: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo
        .args(arguments.split(' '))
        .arg("--locked")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn short(name: &str) -> &str {
    name.strip_prefix("halide-").unwrap_or(name)
}

#[test]
fn each_crate_depends_only_on_the_layers_below_it() {
    let allowed = BTreeMap::from(LAYERS);
    let metadata = cargo("metadata --no-deps --format-version 1");
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let mut published = BTreeSet::new();
    for package in metadata["packages"].as_array().unwrap() {
        if !package["publish"].is_null() {
            continue;
        }
        let name = short(package["name"].as_str().unwrap());
        published.insert(name);
        let below = allowed.get(name).unwrap_or(&"");
        for dependency in package["dependencies"].as_array().unwrap() {
            let other = short(dependency["name"].as_str().unwrap());
            if dependency["path"].is_string() && dependency["kind"] != "dev" {
                assert!(
                    below.split(' ').any(|name| name == other),
                    "{name} must not depend on {other}"
                );
            }
        }
    }
    assert_eq!(published, allowed.into_keys().collect());
}

/// The project's crates that a build of one package compiles, in alphabetical order.
fn compiled_for(options: &str) -> String {
    let tree = cargo(&format!("tree --edges no-dev --prefix none {options}"));
    let names = tree
        .lines()
        .filter_map(|line| line.split(' ').next()?.strip_prefix("halide-"));
    Vec::from_iter(names.collect::<BTreeSet<_>>()).join(" ")
}

#[test]
fn only_the_feature_python_compiles_pyo3() {
    let has_pyo3 = |options| cargo(&format!("tree --prefix none {options}")).contains("pyo3");
    assert!(!has_pyo3("--workspace"));
    assert!(has_pyo3("-p halide-rt --features python"));
}

#[test]
fn a_build_compiles_only_the_parts_that_it_runs() {
    assert_eq!(compiled_for("-p halide-rt"), "macros manifest rt");
    assert_eq!(
        compiled_for("-p halide-rt --features sim"),
        "analysis interpret ir macros manifest rt"
    );
    assert_eq!(
        compiled_for("-p halide-build-support --no-default-features"),
        "analysis autoschedule build-support core frontend ir manifest schedule"
    );
    assert_eq!(
        compiled_for("-p halide-build-support"),
        "analysis autoschedule build-support c core frontend ir llvm lower manifest schedule"
    );
}
