//! One library and one program, with each way in which cargo can bring them together.

use crate::origin;
use crate::project::*;
use std::process::Command;

fn with_colour(name: &str) -> Project {
    let project = Project::new(name);
    project.add_library(
        "colour",
        "colour",
        "1.0.0",
        include_str!("programs/colour.rs"),
    );
    project.write("tests/app.rs", include_str!("programs/app.rs"));
    project
}

/// Makes the library ask for the compiler by its version, as a published one does.
fn publish(project: &Project) {
    project.append("Cargo.toml", "\n[patch.crates-io]\n");
    for (name, folder) in [
        ("halide-rt", "halide-rt"),
        ("halide-build-support", "build-support"),
    ] {
        let path = format!("path = {:?}", checkout().join(folder));
        let version = concat!("version = \"", env!("CARGO_PKG_VERSION"), "\"");
        project.replace("../colour/Cargo.toml", &path, version);
        project.append("Cargo.toml", &format!("{name}.{path}\n"));
    }
}

#[track_caller]
fn assert_passes(project: &Project, options: &str) {
    let report = succeed(&mut project.cargo(&format!("test --test app {options}")));
    assert_has(&report.stdout, "1 passed");
    assert!(!report.stderr.contains("warning"), "{}", report.stderr);
}

#[test]
fn by_path() {
    let project = with_colour("colour-by-path");
    project.append("Cargo.toml", "colour.path = \"../colour\"\n");
    assert_passes(&project, "--offline");
}

#[test]
fn by_git_url() {
    let project = with_colour("colour-by-git");
    project.append("Cargo.toml", "colour.git = \"URL\"\n");
    publish(&project);
    let url = origin::commit(&project.root.with_file_name("colour"));
    project.replace("Cargo.toml", "URL", &url);
    project.run("fetch --target host-tuple");
    assert_passes(&project, "--offline");
}

#[test]
fn from_a_vendored_archive_of_a_registry() {
    let project = with_colour("colour-by-archive");
    project.append(
        "Cargo.toml",
        "colour = { version = \"1\", registry = \"shelf\" }\n",
    );
    publish(&project);
    let library = project.root.with_file_name("colour");
    let mut package = project.cargo("package --no-verify --exclude-lockfile --offline");
    succeed(package.current_dir(&library));
    std::fs::remove_dir_all(library).unwrap();

    project.write("vendor/colour-1.0.0/.cargo-checksum.json", "{\"files\":{}}");
    let archive = project.target.join("package/colour-1.0.0.crate");
    let vendor = project.root.join("vendor");
    succeed(
        Command::new("tar")
            .arg("xf")
            .arg(archive)
            .current_dir(vendor),
    );
    let index = format!("file://{}/index", project.root.display());
    let sources = format!(
        "registries.shelf.index = {index:?}
        source.shelf = {{ registry = {index:?}, replace-with = \"vendored\" }}
        source.vendored.directory = \"vendor\""
    );
    project.write(".cargo/config.toml", &sources);
    assert_passes(&project, "--offline");
}
