//! The README's first steps, run as they are written and in the other ways that people build.
#![cfg(unix)]

use crate::project::*;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use tempfile::TempDir;

/// The package that the README makes, with a photograph in it.
struct Example {
    home: TempDir,
    /// The README's command that blurs the photograph.
    run: String,
    target: PathBuf,
}

impl Example {
    /// `target` names the target folder, which the examples with the same name share.
    fn new(target: &str) -> Example {
        let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
        let section = readme
            .split("\n## ")
            .find(|section| section.starts_with("Blur your own photograph"))
            .unwrap();
        let blocks = section
            .split("```")
            .skip(1)
            .step_by(2)
            .map(|block| block.split_once('\n').unwrap().1);
        let [setup, program, run] = Vec::from_iter(blocks)[..] else {
            panic!("the section has commands, a program and a command");
        };
        let example = Example {
            home: TempDir::new().unwrap(),
            run: run.to_owned(),
            target: lasting_folder(target),
        };
        std::os::unix::fs::symlink(checkout(), example.home.path().join("halide")).unwrap();
        succeed(example.shell(setup).current_dir(example.home.path()));
        fs::write(example.path("src/main.rs"), program).unwrap();
        let photograph = image::open(checkout().join("examples/images/coffee.png")).unwrap();
        let photograph = photograph.into_rgb8();
        photograph.save(example.path("photo.jpg")).unwrap();
        example
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("blur").join(name)
    }

    /// It has none of the loader's paths that cargo gave this test.
    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.path(""))
            .env("CARGO_TARGET_DIR", &self.target)
            .env_remove("LD_LIBRARY_PATH")
            .env_remove("HALIDE_PIPELINES");
        shell
    }

    /// Checks `blurred.png`, and removes it.
    fn assert_is_blurred(&self) {
        let open = |name: &str| image::open(self.path(name)).unwrap().into_rgb8();
        let (before, after) = (open("photo.jpg"), open("blurred.png"));
        assert_eq!(before.dimensions(), after.dimensions());
        for (x, y, c) in [(4, 4, 0), (300, 200, 1), (451, 77, 2)] {
            let row = |y| {
                (x - 4..=x + 4)
                    .map(|x| u32::from(before[(x, y)][c]))
                    .sum::<u32>()
            };
            assert_eq!(
                u32::from(after[(x, y)][c]),
                (y - 4..=y + 4).map(row).sum::<u32>() / 81
            );
        }
        fs::remove_file(self.path("blurred.png")).unwrap();
    }
}

/// One test, since the ways share a target folder and the package's name.
#[test]
fn a_new_user_blurs_a_photograph() {
    let example = Example::new("system");
    // Each step changes the levels, so that the build script has to run and to compile.
    succeed(example.shell("cargo check").env("HALIDE_CPUS", "v4"));

    // rustup's proxy puts the toolchain's libraries on the loader's path, and cargo itself does not.
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    let mut directly = example.shell(&example.run);
    directly
        .env("PATH", format!("{}:/usr/bin:/bin", toolchain.display()))
        .env_remove("RUSTUP_TOOLCHAIN")
        .env("HALIDE_CPUS", "baseline");
    succeed(&mut directly);
    example.assert_is_blurred();

    succeed(&mut example.shell(&example.run));
    example.assert_is_blurred();
}

#[test]
#[ignore = "it is a cold build, for `.ci/long`"]
fn cold_under_the_new_layout_of_the_build_folder() {
    let example = Example::new("system-new-layout");
    for script in ["cargo check", &example.run] {
        let script = script.replace("cargo ", "cargo -Zbuild-dir-new-layout ");
        succeed(example.shell(&script).env("RUSTC_BOOTSTRAP", "1"));
    }
    example.assert_is_blurred();
    assert!(example.target.join("debug/build/halide-llvm").is_dir());
}

#[test]
#[ignore = "it is a cold build, for `.ci/long`"]
fn cold_from_vendored_and_read_only_sources() {
    let example = Example::new("system-vendored");
    // Cargo vendors no path dependency.
    let mut manifest = fs::read_to_string(example.path("Cargo.toml")).unwrap();
    for folder in ["halide-rt", "build-support"] {
        let (path, git) = (
            format!("path = \"../halide/{folder}\""),
            format!("git = \"{}\"", *crate::origin::URL),
        );
        assert_has(&manifest, &path);
        manifest = manifest.replace(&path, &git);
    }
    fs::write(example.path("Cargo.toml"), manifest).unwrap();
    succeed(
        &mut example
            .shell("cargo vendor >vendored && mkdir .cargo && mv vendored .cargo/config.toml"),
    );
    assert!(example.path("vendor/halide-llvm").is_dir());

    // Root may write whatever the permissions say, so the files' times are compared too.
    succeed(&mut example.shell("chmod -R a-w ."));
    let before = times_under(&example.path(""));
    let empty_home = example.home.path().join("cargo");
    succeed(
        example
            .shell("cargo build --frozen")
            .env("CARGO_HOME", empty_home),
    );
    assert!(times_under(&example.path("")) == before);

    succeed(&mut example.shell("chmod -R u+w . && $CARGO_TARGET_DIR/debug/blur photo.jpg"));
    example.assert_is_blurred();
}

/// When a folder, and each thing in it, was last changed.
fn times_under(path: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let time = fs::metadata(path).unwrap().modified().unwrap();
    let entries = fs::read_dir(path).into_iter().flatten();
    let inner = entries.flat_map(|entry| times_under(&entry.unwrap().path()));
    inner.chain([(path.to_owned(), time)]).collect()
}
