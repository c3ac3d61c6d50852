//! A build does the work that an edit calls for, and no more.

use crate::project::*;

const NOTHING: [&str; 0] = [];

fn both(name: &str) -> [String; 2] {
    ["default", "required"].map(|function| format!("{name}.{function}.baseline"))
}

#[track_caller]
fn assert_is_fresh(project: &Project) {
    let report = succeed(&mut project.cargo("build -v --all-targets"));
    let is_ours = |line: &&str| line.contains("Dirty") || line.contains("Compiling");
    assert_eq!(report.stderr.lines().find(is_ours), None);
}

#[test]
fn only_what_was_edited_is_compiled() {
    let project = Project::new("edited");
    let pipelines = adder("first", "1") + &adder("second", "parts::amount()");
    project.write(
        "src/main.rs",
        &format!("mod parts; {pipelines} {}", printer(&["first", "second"])),
    );
    project.write(
        "src/parts.rs",
        "const AMOUNT: u8 = 2; #[halide_rt::helper] pub fn amount() -> u8 { AMOUNT }",
    );
    assert_eq!(project.compiled(), [both("first"), both("second")].concat());
    assert_is_fresh(&project);

    project.write("picture.png", "not a source");
    assert_is_fresh(&project);

    project.replace(
        "src/main.rs",
        "mod parts;",
        "// Moves everything down.\n\nmod parts;\npub fn other() {}",
    );
    assert_eq!(project.compiled(), NOTHING);

    project.replace("src/main.rs", "input(x) + 1", "input(x) + 5");
    assert_eq!(project.compiled(), both("first"));

    project.replace("src/parts.rs", "= 2", "= 6");
    assert_eq!(project.compiled(), both("second"));

    project.replace("src/main.rs", "vectorize(x, 8)", "vectorize(x, 4)");
    assert_eq!(
        project.compiled(),
        ["first.default.baseline", "second.default.baseline"]
    );
    assert_eq!(project.run("run"), "[5, 6]");

    project.replace("src/main.rs", "vectorize(x, 4)", "vectorize(x, 8)");
    assert_eq!(project.compiled(), NOTHING);
    assert_is_fresh(&project);
}

#[test]
fn new_files_are_noticed() {
    let project = Project::new("growing");
    project.write("src/lib.rs", "");
    assert_eq!(project.compiled(), NOTHING);
    for (path, name) in [
        ("examples/a.rs", "a"),
        ("examples/b.rs", "b"),
        ("src/main.rs", "c"),
        ("src/bin/d.rs", "d"),
    ] {
        project.write(path, &(adder(name, "1") + &printer(&[name])));
        assert_eq!(project.compiled(), both(name));
        assert_is_fresh(&project);
    }
}
