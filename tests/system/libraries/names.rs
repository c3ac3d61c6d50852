//! Renamed, re-exported and transitive libraries, with their own features, `cfg`s, files and editions.

use crate::command::output;
use crate::project::*;

const FILTERS_SCRIPT: &str = r#"fn main() {
    let made = std::path::Path::new(&std::env::var("OUT_DIR").unwrap()).join("made.rs");
    std::fs::write(made, "pub const MADE: i32 = 42;").unwrap();
    halide_build_support::Build::new().cfg("fancy", None).compile();
}"#;

const BASE: &str = "\u{feff}mod types {\r
    /// Two numbers, déjà vu.\r
    #[derive(Clone, Copy)] pub struct Pair { pub first: i32, pub second: i32 }\r
}\r
pub use types::Pair;\r
pub fn unused() -> &'static str { \"é\" } #[halide_rt::helper] pub fn halve(v: i32) -> i32 { v / 2 }\r
#[halide_rt::helper] pub fn pair(v: i32) -> Pair { Pair { first: v + 1, second: v - 1 } }\r
";

/// Paths start at the root, and `into_iter` borrows an array.
const AGED: &str = "#![allow(array_into_iter)]
extern crate halide_rt;
const BIAS: i32 = 30;
mod sums {
    use halide_rt::helper;
    use BIAS;
    #[helper] pub fn total(all: [i32; 2]) -> i32 { all.into_iter().map(|each| *each).sum::<i32>() + BIAS + ::BIAS }
}
pub use sums::total;
";

fn version(number: u8) -> String {
    format!("pub const VERSION: i32 = {number};")
}

#[test]
fn each_library_is_read_as_rustc_compiled_it() {
    let project = Project::new("filtered");
    project.add_library("a basé", "base-library", "1.0.0", BASE);
    project.append("../a basé/Cargo.toml", "[lib]\nname = \"inner\"\n");

    project.add_library(
        "filters",
        "filters",
        "1.0.0",
        include_str!("programs/filters.rs"),
    );
    project.write("../filters/build.rs", FILTERS_SCRIPT);
    let manifest = "../filters/Cargo.toml";
    project.replace(
        manifest,
        "halide-rt = {",
        "halide = { package = \"halide-rt\",",
    );
    project.append(
        manifest,
        "base-library.path = \"../a basé\"\n[features]\nloud = []\nquiet = []\n",
    );

    project.depend_on("aged", AGED);
    project.replace(
        "../aged/Cargo.toml",
        "edition = \"2024\"",
        "edition = \"2015\"",
    );
    project.add_library("one", "twice", "1.0.0", &version(1));
    project.add_library("two", "twice", "2.0.0", &version(2));
    project.append(
        "Cargo.toml",
        r#"fx.workspace = true
        older = { package = "twice", path = "../one" }
        newer = { package = "twice", version = "2" }
        [patch.crates-io]
        twice.path = "../two"
        [workspace.dependencies]
        fx = { package = "filters", path = "../filters" }
        [features]
        default = ["quiet"]
        quiet = []
        "#,
    );
    project.write("src/main.rs", include_str!("programs/filtered.rs"));

    let printed = project.run("run --offline");
    assert_has(
        &printed,
        "[113, 1, 26, 5, 7, 6, 36, 42, 1, 67, 12]\n70 113\n",
    );
    assert_has(&printed, "filters/src/lib.rs:");
    assert_has(
        &project.run("run --offline --features fx/loud"),
        "[113, 11, 26,",
    );

    // The command runs no build script, and so has no generated file.
    project.replace("src/main.rs", "MADE,", "42,");
    let shown = output(
        &project,
        "show values --llvm --cpu baseline --features fx/loud --cfg filters/fancy",
    );
    for part in ["i32 11", ", 20\n", "i32 12"] {
        assert_has(&shown, part);
    }
}

#[test]
fn types_and_traits_are_the_same_by_every_way_to_them() {
    let project = Project::new("painted");
    project.depend_on("pixels", include_str!("programs/pixels.rs"));
    let relay = "use pixels::prelude::*; #[helper] pub fn green(pixel: Px) -> f32 { pixel.into() }";
    project.depend_on("relay", relay);
    project.append("../relay/Cargo.toml", "pixels.path = \"../pixels\"\n");
    project.write("src/main.rs", include_str!("programs/painted.rs"));
    assert_eq!(project.run("run"), "[45.0, 77.0] [10, 13]\n14");

    // The automatic schedule names the library's stages, and still compiles once it is written out.
    let block = output(&project, "schedule painted --cpu baseline");
    project.replace(
        "src/main.rs",
        "(total, whole)",
        &format!("{block}\n(total, whole)"),
    );
    assert_eq!(project.run("run"), "[45.0, 77.0] [10, 13]\n14");
}
