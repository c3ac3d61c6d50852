//! What follows from an edit to a library.

use crate::command::{halide, output};
use crate::project::*;

const LEVELS: &str = "use halide_rt::helper;
#[helper] pub fn low() -> u8 { floor::FLOOR + 1 }
#[helper] pub fn high() -> u8 { 200 }
#[helper] pub fn spare() -> u8 { 50 }
";

fn with_levels(name: &str) -> Project {
    let project = Project::new(name);
    project.depend_on("levels", LEVELS);
    project.add_library("floor", "floor", "1.0.0", "pub const FLOOR: u8 = 4;");
    project.append("../levels/Cargo.toml", "floor.path = \"../floor\"\n");
    let pipelines = adder("dim", "levels::low()") + &adder("bright", "levels::high()");
    project.write("src/main.rs", &(pipelines + &printer(&["dim", "bright"])));
    project
}

#[test]
fn an_edit_compiles_only_the_pipelines_that_use_it() {
    let project = with_levels("edited-library");
    let compiled = || {
        let mut functions = project.compiled();
        functions.retain(|name| name.contains(".default."));
        functions
    };
    assert_eq!(compiled().len(), 2);
    assert!(
        !succeed(&mut project.cargo("build --all-targets"))
            .stderr
            .contains("Compiling")
    );

    project.replace("../levels/src/lib.rs", "200", "201");
    assert_eq!(compiled(), ["bright.default.baseline"]);
    project.replace("../floor/src/lib.rs", "4", "6");
    assert_eq!(compiled(), ["dim.default.baseline"]);
    project.replace("../levels/src/lib.rs", "50", "51");
    project.replace(
        "../levels/src/lib.rs",
        "helper;",
        "helper;\n\n// Moved down.",
    );
    assert_eq!(compiled(), [""; 0]);
    assert_eq!(project.run("run"), "[7, 201]");
}

#[test]
fn a_prebuilt_archive_notices() {
    let project = with_levels("prebuilt-library");
    for folder in [".", "../levels", "../floor"] {
        project.replace(
            &format!("{folder}/Cargo.toml"),
            "halide-build-support = { ",
            "halide-build-support = { default-features = false, ",
        );
    }
    output(&project, "prebuild --cpu baseline");
    project.replace("../levels/src/lib.rs", "50", "51");
    assert_eq!(project.run("run"), "[5, 200]");

    project.replace("../floor/src/lib.rs", "4", "6");
    let errors = fail(&mut project.cargo("build --message-format short"));
    assert_eq!(errors.matches("is stale").count(), 1, "{errors}");
    assert_has(
        &fail(&mut halide(&project, "prebuild --check --cpu baseline")),
        "is stale",
    );
    output(&project, "prebuild --cpu baseline");
    assert_eq!(project.run("run"), "[7, 200]");
}
