//! Archives that earlier releases wrote. Never write these again: add one for each new format.
//!
//! Each holds `kept/main.rs`. Format 2 has only the baseline level, and its symbols were renamed, as a
//! release with another IR would name them, so that only its source keys can find them.

use crate::project::*;
use std::fs;

const PRINTED: &str = "[10, 26, 42, 58, 74, 90]\nOk([0..7])\nPrecondition";
/// Code from before format 5 cannot be told that a buffer is a part of a larger image.
const REFUSED: &str =
    "[Some(Unsupported), Some(Unsupported), Some(Unsupported), Some(Unsupported)]";
const ACCEPTED: &str = "[None, None, None, None]";

fn with_archive(format: u32) -> Project {
    let project = Project::new("kept");
    project.replace(
        "Cargo.toml",
        "halide-build-support = { ",
        "halide-build-support = { default-features = false, ",
    );
    project.append(
        "Cargo.toml",
        "\n[features]\nsecond = [\"halide-rt/opencl\"]\n",
    );
    project.write("src/main.rs", include_str!("kept/main.rs"));
    let folder = project.root.join("halide-prebuilt");
    fs::create_dir(&folder).unwrap();
    let archive = checkout().join(format!("tests/system/kept/format-{format}.bin"));
    fs::copy(archive, folder.join("x86_64-unknown-linux-gnu.bin")).unwrap();
    project
}

#[test]
fn every_format_still_opens_and_is_never_stale() {
    // Every level is asked for, and the baseline's code stands in for any that is missing.
    for (format, parts) in [(2, REFUSED), (3, REFUSED), (4, REFUSED), (5, ACCEPTED)] {
        let project = with_archive(format);
        let mut run = project.cargo("run --features second");
        let printed = succeed(run.env_remove("HALIDE_CPUS")).stdout;
        assert_eq!(printed, format!("{PRINTED}\n[5, 5, 8, 8, 11, 11]\n{parts}"));
        project.replace("src/main.rs", "[3, 5]", "[3, 4]");
        assert_has(&fail(&mut run), "is stale");
    }
}
