//! What could crash rustc or the build script is an error at the pipeline.

use crate::project::*;

#[test]
fn deep_nesting_is_one_error() {
    let project = Project::new("nested");
    let bodies = [
        ("sum", format!("v{}", " + v".repeat(2000))),
        ("longer_sum", format!("v{}", " + v".repeat(20_000))),
        ("shorter_sum", format!("v{}", " + v".repeat(1300))),
        ("methods", format!("v{}", ".abs()".repeat(2000))),
        ("negations", format!("{}v", "-".repeat(2000))),
        // rustc's own parser takes few more of these.
        (
            "brackets",
            format!("{}v{}", "(".repeat(700), ")".repeat(700)),
        ),
        (
            "fewer_brackets",
            format!("{}v{}", "(".repeat(405), ")".repeat(405)),
        ),
        ("blocks", format!("{}v{}", "{".repeat(500), "}".repeat(500))),
    ];
    let items = [
        (
            "pipeline",
            "#[pipeline] fn deep(input: In<i32, 1>) -> Out<i32, 1> { |x| { let v = input(x); BODY } }",
        ),
        ("kernel", "#[kernel] fn deep(v: i32) -> i32 { BODY }"),
        (
            "helper",
            "#[helper] fn deep(v: i32) -> i32 { BODY } #[pipeline] fn user() -> Out<i32, 1> { |x| deep(x) }",
        ),
    ];
    let mut names = Vec::new();
    for (shape, body) in &bodies {
        for (kind, item) in items {
            let name = format!("examples/{shape}_{kind}.rs");
            let item = item.replace("BODY", body);
            project.write(
                &name,
                &format!("#![allow(warnings)] use halide_rt::prelude::*; {item} fn main() {{}}"),
            );
            names.push(name);
        }
    }
    let output = fail(&mut project.cargo("check --examples --keep-going --message-format short"));
    for name in names {
        let is_own = |line: &&str| line.starts_with(&name) && line.contains(": error");
        let errors = Vec::from_iter(output.lines().filter(is_own));
        assert!(
            errors
                .iter()
                .any(|error| error.contains("nested more than 400 levels")),
            "{output}"
        );
        // A helper's caller has an error too.
        assert_eq!(
            errors.len(),
            1 + usize::from(name.contains("helper")),
            "{output}"
        );
    }
}

/// No target has both of these instructions, and LLVM aborts when it cannot select one.
#[test]
fn a_fatal_error_of_llvm_spares_the_other_pipelines() {
    let project = Project::new("aborted");
    let doomed = r#"#![allow(warnings)]
        use halide_rt::prelude::*;
        unsafe extern "C" {
            #[link_name = "llvm.x86.sse42.crc32.32.32"] safe fn on_x86(sum: u32, word: u32) -> u32;
            #[link_name = "llvm.aarch64.crc32w"] safe fn on_arm(sum: u32, word: u32) -> u32;
        }
        #[pipeline] fn first(input: In<u32, 1>) -> Out<u32, 1> { |x| on_x86(on_arm(1, input(x)), 2) }
        #[pipeline] fn second(input: In<u32, 1>) -> Out<u32, 1> { |x| on_x86(on_arm(3, input(x)), 4) }
        fn main() {}"#;
    project.write("examples/doomed.rs", doomed);
    project.write(
        "src/main.rs",
        &(adder("add", "1") + &adder("later", "2") + &printer(&["add", "later"])),
    );
    assert_eq!(project.run("run --jobs 4"), "[1, 2]");

    let errors = fail(&mut project.cargo("check --example doomed --message-format short"));
    for place in ["doomed.rs:7:", "doomed.rs:8:"] {
        let error = errors.lines().find(|line| line.contains(place));
        let error = error.unwrap_or_else(|| panic!("{errors}"));
        assert_has(error, "a fault in the pipeline compiler");
        assert_has(error, "LLVM ERROR: Cannot select");
    }
}
