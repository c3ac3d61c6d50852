//! The crates as a registry would hold them.

use crate::project::*;
use std::process::Command;

/// All that a program's build can depend on.
const CRATES: [&str; 14] = [
    "halide-analysis",
    "halide-autoschedule",
    "halide-build-support",
    "halide-c",
    "halide-core",
    "halide-frontend",
    "halide-interpret",
    "halide-ir",
    "halide-llvm",
    "halide-lower",
    "halide-macros",
    "halide-manifest",
    "halide-rt",
    "halide-schedule",
];

#[test]
fn a_crate_builds_from_the_packages() {
    let project = Project::new("from-packages");
    // `.ci/long` has cargo verify them too.
    let mut package = project.cargo("package --locked --allow-dirty --no-verify");
    succeed(
        package
            .args(CRATES.map(|name| format!("--package={name}")))
            .current_dir(checkout()),
    );

    let (version, mut patches) = (
        env!("CARGO_PKG_VERSION"),
        "\n[patch.crates-io]\n".to_owned(),
    );
    for name in CRATES {
        let archive = project
            .target
            .join(format!("package/{name}-{version}.crate"));
        succeed(
            Command::new("tar")
                .arg("xf")
                .arg(archive)
                .current_dir(project.root.parent().unwrap()),
        );
        assert!(
            project
                .root
                .with_file_name(format!("{name}-{version}"))
                .join("LICENSE-MIT")
                .exists()
        );
        patches += &format!("{name}.path = \"../{name}-{version}\"\n");
    }
    for folder in ["halide-rt", "build-support"] {
        project.replace(
            "Cargo.toml",
            &format!("path = {:?}", checkout().join(folder)),
            &format!("version = {version:?}"),
        );
    }
    project.append("Cargo.toml", &patches);
    project.write("src/main.rs", &(adder("add", "4") + &printer(&["add"])));
    assert_eq!(project.run("run"), "[4]");
}
