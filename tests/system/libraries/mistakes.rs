//! The errors at a library's edge.

use crate::project::*;

const FAULTY: &str = "use halide_rt::prelude::*;
#[helper] pub fn spin(v: u8) -> u8 { deeper(v) }
#[helper] fn deeper(v: u8) -> u8 { if v == 0 { 0 } else { deeper(v - 1) } }
#[helper] pub fn count(v: u8) -> u8 { v.to_string().len() as u8 }
#[helper] pub fn misplace(stage: AnyStage) { stage.parallel(absent); }
pub fn ordinary(v: u8) -> u8 { v }
pub use plain::GAIN;
";

/// Each has a name, items, a body, the tokens at which its error starts, and parts of the error.
const CASES: [(&str, &str, &str, &str, &[&str]); 10] = [
    (
        "deep_inside",
        "",
        "|x| 1 + faulty::spin(input(x))",
        "faulty::spin",
        &[
            "no recursion",
            "faulty/src/lib.rs:3:",
            "else { deeper(v - 1) }",
        ],
    ),
    (
        "through_a_helper",
        "#[helper] fn own(v: u8) -> u8 { faulty::count(v) }",
        "|x| own(input(x))",
        "faulty::count",
        &["to_string", "faulty/src/lib.rs:4:"],
    ),
    (
        "in_a_schedule",
        "",
        "let f = |x| input(x); #[schedule] { faulty::misplace(f); } f",
        "faulty::misplace",
        &["absent", "faulty/src/lib.rs:5:"],
    ),
    (
        "unmarked",
        "",
        "|x| faulty::ordinary(input(x))",
        "faulty::ordinary",
        &["mark it `#[helper]`"],
    ),
    (
        "private",
        "",
        "|x| faulty::deeper(input(x))",
        "faulty::deeper",
        &["is private"],
    ),
    (
        "no_library",
        "",
        "|x| input(x) * plain::GAIN",
        "plain::GAIN",
        &["`plain`, which is not a library", "links = "],
    ),
    (
        "by_a_glob",
        "use plain::*;",
        "|x| input(x) * GAIN",
        "GAIN }",
        &["`plain`, which is not a library"],
    ),
    (
        "passed_on",
        "",
        "|x| input(x) * faulty::GAIN",
        "faulty::GAIN",
        &["`plain`, which is not a library"],
    ),
    (
        "for_tests",
        "",
        "|x| input(x) * tested::GAIN",
        "tested::GAIN",
        &["move it to `[dependencies]`"],
    ),
    (
        "guessed",
        "",
        "|x| input(x) * unsure::GAIN",
        "",
        &["the library `unsure` has a `cfg(not(odd))`"],
    ),
];

#[test]
fn an_error_shows_the_users_tokens_and_the_librarys_line() {
    let project = Project::new("mistaken");
    project.depend_on("faulty", FAULTY);
    project.depend_on(
        "unsure",
        "#![allow(unexpected_cfgs)] #[cfg(not(odd))] pub const GAIN: u8 = 2;",
    );
    project.write(
        "../plain/Cargo.toml",
        "[package]\nname = \"plain\"\nedition = \"2024\"\n",
    );
    project.write("../plain/src/lib.rs", "pub const GAIN: u8 = 2;");
    for manifest in ["Cargo.toml", "../faulty/Cargo.toml"] {
        project.append(manifest, "plain.path = \"../plain\"\n");
    }
    project.append("Cargo.toml", "[dev-dependencies]\n");
    project.depend_on("tested", "pub const GAIN: u8 = 2;");
    let program = |items, body| {
        format!(
            "use halide_rt::prelude::*; {items} #[pipeline] fn p(input: In<u8, 1>) -> Out<u8, 1> {{ {body} }} fn main() {{}}"
        )
    };
    for (name, items, body, ..) in CASES {
        project.write(&format!("examples/{name}.rs"), &program(items, body));
    }
    let errors = fail(&mut project.cargo("check --examples --keep-going"));
    for (name, items, body, tokens, parts) in CASES {
        let place = match program(items, body).find(tokens).unwrap() {
            0 => format!("--> examples/{name}.rs:1:"),
            column => format!("--> examples/{name}.rs:1:{}\n", column + 1),
        };
        let is_it =
            |error: &str| error.contains(&place) && parts.iter().all(|it| error.contains(it));
        assert!(errors.split("\nerror").any(is_it), "{name}:\n{errors}");
    }
}

/// Each has a name, the items of a library, and a part of its error. `other::items!` makes an `f`, a `same` and
/// a `K`, and `cfg(hidden)` is set behind the script's back.
const MISREAD: [(&str, &str, &str); 5] = [
    (
        "private_function",
        "mod base { pub const fn f(v: u8) -> u8 { v } } use base::*; other::items!();
        #[helper] pub fn g(v: u8) -> u8 { f(v) }",
        "mismatched types",
    ),
    (
        "in_a_generic_helper",
        "mod base { pub const K: u8 = 1; } use base::*; other::items!();
        #[helper] pub fn g<T: Element>(f: Stage<T, 1>) -> Stage<T, 1> { |x| f(x) + K as T }",
        "another value for `K`",
    ),
    (
        "behind_a_const_fn",
        "mod base { pub const fn same<T>(v: T) -> T { v } } use base::*; other::items!();
        const fn via(v: u8) -> u8 { same(v) }
        #[helper] pub fn g(v: u8) -> u8 { via(v) }",
        "is ambiguous",
    ),
    (
        "exported",
        "mod base { #[halide_rt::helper] pub fn f(v: u8) -> u8 { v } } pub use base::*; other::items!();",
        "is ambiguous",
    ),
    (
        "custom_cfg",
        "#[cfg(not(hidden))] pub const K: u8 = 1; #[helper] pub fn g() {}",
        "`Build::cfg`",
    ),
];

const OTHER: &str = "#[macro_export] macro_rules! items { () => {
    pub const fn f(_: u8) -> u8 { 0 }
    const fn same<T>(v: T) -> T { v }
    const K: u8 = 2;
} }";

#[test]
fn a_library_does_not_compile_if_its_dependents_would_misread_it() {
    let project = Project::new("misread");
    project.write(
        "../other/Cargo.toml",
        "[package]\nname = \"other\"\nedition = \"2024\"\n",
    );
    project.write("../other/src/lib.rs", OTHER);
    project.write("src/lib.rs", "");
    project.depend_on("misread_library", "");
    project.append(
        "../misread_library/Cargo.toml",
        "other.path = \"../other\"\n",
    );
    project.replace(
        "../misread_library/build.rs",
        "{",
        "{ println!(\"cargo:rustc-cfg=hidden\");",
    );
    for (name, items, error) in MISREAD {
        let source = format!("#![allow(warnings)] use halide_rt::prelude::*; {items}");
        project.write("../misread_library/src/lib.rs", &source);
        let errors = fail(&mut project.cargo("check"));
        assert!(errors.contains(error), "{name}:\n{errors}");
        // With nothing hidden from the script, the same checks pass.
        let source = source.replace("other::items!()", "thread_local!(static A: u8 = 0)");
        project.write(
            "../misread_library/src/lib.rs",
            &source.replace("hidden", "unset"),
        );
        project.run("check");
    }
}

#[test]
fn two_versions_that_cannot_be_told_apart_are_an_error() {
    let project = Project::new("two-versions");
    project.add_library("one", "twice", "1.0.0", "pub const VERSION: u8 = 1;");
    project.write(
        "../two/Cargo.toml",
        "[package]\nname = \"twice\"\nversion = \"2.0.0\"\n",
    );
    project.write("../two/src/lib.rs", "pub const VERSION: u8 = 2;");
    let url = crate::origin::commit(&project.root.with_file_name("two"));
    let dependencies = format!(
        r#"older = {{ package = "twice", version = "1" }}
        newer = {{ package = "twice", git = "{url}" }}
        [patch.crates-io]
        twice.path = "../one"
        "#
    );
    project.append("Cargo.toml", &dependencies);
    project.write("src/lib.rs", &adder("add", "newer::VERSION"));
    let errors = fail(&mut project.cargo("check"));
    assert_has(&errors, "cannot tell from another version of `twice`");
    project.replace("Cargo.toml", "git = ", "version = \"2\", git = ");
    assert_has(
        &fail(&mut project.cargo("check")),
        "`newer`, which is not a library",
    );
    project.replace("src/lib.rs", "newer", "older");
    project.run("check");
}

#[test]
fn the_types_of_two_versions_are_not_the_same() {
    let project = Project::new("two-types");
    let source = "pub struct Level(pub u8); pub const fn get(level: Level) -> u8 { level.0 }";
    for (name, version) in [("older", "1.0.0"), ("newer", "2.0.0")] {
        project.add_library(name, "twice", version, source);
        let entry = format!("{name} = {{ package = \"twice\", path = \"../{name}\" }}\n");
        project.append("Cargo.toml", &entry);
    }
    project.write("src/lib.rs", &adder("add", "newer::get(older::Level(1))"));
    assert_has(
        &fail(&mut project.cargo("check")),
        "two versions of one library",
    );
}
