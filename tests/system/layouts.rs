//! Pipelines wherever a package can have them.

use crate::project::*;

#[test]
fn every_kind_of_target_and_module_can_hold_a_pipeline() {
    let project = Project::new("everywhere");
    project.append(
        "Cargo.toml",
        "\n[[bin]]\nname = \"listed-tool\"\npath = \"tools/odd.rs\"\n",
    );
    project.append(
        "Cargo.toml",
        "\n[[bench]]\nname = \"speed\"\nharness = false\n",
    );
    let library = format!(
        "//! ```\n//! assert_eq!({}, 1);\n//! ```
        pub mod a;
        pub mod inline {{ pub mod deeper {{ #[path = \"moved.rs\"] pub mod renamed; }} }}
        include!(\"parts/included.rs\");
        pub const SHARED: u8 = 40;
        #[halide_rt::helper]
        pub fn twice(value: u8) -> u8 {{ value * 2 }}
        {}",
        result_of("everywhere::top").replace('\n', " "),
        adder("top", "1")
    );
    project.write("src/lib.rs", &library);
    project.write(
        "src/a.rs",
        "pub mod b; #[path = \"beside.rs\"] pub mod beside;",
    );
    project.write("src/a/b/mod.rs", "pub mod r#in;");
    project.write("src/a/b/in.rs", &adder("deep", "2"));
    project.write("src/beside.rs", &adder("beside", "3"));
    project.write("src/inline/deeper/moved.rs", &adder("moved", "4"));
    project.write("src/parts/included.rs", &adder("included", "5"));
    let from_library = [
        "top",
        "a::b::r#in::deep",
        "a::beside::beside",
        "inline::deeper::renamed::moved",
        "included",
    ];
    let from_library = from_library.map(|path| format!("everywhere::{path}"));
    let called: Vec<_> = from_library
        .iter()
        .map(String::as_str)
        .chain(["top"])
        .collect();
    project.write("src/main.rs", &(adder("top", "6") + &printer(&called)));
    let program = |amount| adder("own", amount) + &printer(&["own"]);
    project.write("src/bin/extra/main.rs", &program("7"));
    project.write("tools/odd.rs", &program("8"));
    project.write(
        "examples/lesson.rs",
        &program("everywhere::twice(everywhere::SHARED)"),
    );
    project.write("benches/speed.rs", &program("10"));
    let test = format!(
        "#[test] fn inside_a_function() {{ {} assert_eq!({}, 11); }}",
        adder("local", "11"),
        result_of("local")
    );
    project.write("tests/check.rs", &test);

    assert_eq!(project.run("run --bin everywhere"), "[1, 2, 3, 4, 5, 6]");
    assert_eq!(project.run("run --bin extra"), "[7]");
    assert_eq!(project.run("run --bin listed-tool"), "[8]");
    assert_eq!(project.run("run --example lesson"), "[80]");
    assert_eq!(project.run("test --bench speed"), "[10]");
    assert_has(&project.run("test --test check"), "1 passed");
    assert_has(&project.run("test --doc"), "1 passed");
}

#[test]
fn cfg_chooses_pipelines_modules_and_constants() {
    let project = Project::new("configured");
    project.append("Cargo.toml", "\n[features]\nloud = []\n");
    project.write(
        "build.rs",
        "fn main() { halide_build_support::Build::new().cfg(\"tuned\", None).compile(); }",
    );
    let source = format!(
        "#[cfg(test)] const AMOUNT: u8 = 1;
        #[cfg(not(test))] const AMOUNT: u8 = 2;
        #[cfg(feature = \"loud\")] {loud}
        #[cfg(not(feature = \"loud\"))] {quiet}
        #[cfg_attr(all(tuned, any(unix, windows)), path = \"tuned.rs\")] mod part;
        #[cfg(target_os = \"none\")] {absent}
        {varying} {main}
        #[test] fn sees_its_own_constant() {{ assert_eq!({result}, 1); }}",
        loud = adder("level", "100"),
        quiet = adder("level", "10"),
        absent = adder("absent", "UNDEFINED"),
        varying = adder("varying", "AMOUNT"),
        main = printer(&["level", "varying", "part::add"]),
        result = result_of("varying"),
    );
    project.write("src/main.rs", &source);
    project.write("src/tuned.rs", &adder("add", "7"));
    assert_eq!(project.run("run"), "[10, 2, 7]");
    assert_eq!(project.run("run --features loud"), "[100, 2, 7]");
    assert_has(&project.run("test"), "1 passed");
}

#[test]
fn equal_tokens_in_two_places_keep_their_own_meanings() {
    let project = Project::new("twins");
    let module = |name, amount| {
        format!(
            "mod {name} {{ const AMOUNT: u8 = {amount}; {} }}",
            adder("add", "AMOUNT")
        )
    };
    project.write("src/shared.rs", &adder("add", "crate::OWN"));
    let shared =
        |amount| format!("#[path = \"../shared.rs\"] mod shared; const OWN: u8 = {amount};");
    let main = printer(&["left::add", "right::add", "shared::add"]);
    project.write(
        "src/bin/twin-one.rs",
        &(module("left", 1) + &module("right", 2) + &shared(3) + &main),
    );
    project.write(
        "src/bin/twin-two.rs",
        &(shared(4) + &printer(&["shared::add"])),
    );
    assert_eq!(project.run("run --bin twin-one"), "[1, 2, 3]");
    assert_eq!(project.run("run --bin twin-two"), "[4]");
}

#[test]
fn line_endings_a_byte_order_mark_and_odd_paths_change_nothing() {
    let project = Project::in_folder("encodings", "mes imáges/été 2");
    let text = format!(
        "#[path = \"café noir.rs\"] mod coffee;\n{}",
        printer(&["coffee::añade"])
    );
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write(
        "src/main.rs",
        &windows(&format!("#!/usr/bin/env cargo\n{text}")),
    );
    let body = "assert!(input.width() > 0, \"two\nlines é\");\n/// A \"stage\".\nlet sum";
    project.write(
        "src/café noir.rs",
        &windows(&adder("añade", "3").replace("let sum", body)),
    );
    assert_eq!(project.run("run"), "[3]");

    project.replace(
        "src/café noir.rs",
        "vectorize(x, 8)",
        "/* é */ vectorize(nope, 8)",
    );
    let errors = fail(&mut project.cargo("check --message-format short"));
    assert_has(&errors, "café noir.rs:11:31: error");
}

#[test]
fn a_workspace_may_rename_the_runtime_and_repeat_a_pipeline_s_name() {
    let project = Project::new("spaced");
    let runtime = checkout().join("halide-rt");
    let inherited = format!(
        "\n[workspace.dependencies]\nhl = {{ package = \"halide-rt\", path = {runtime:?} }}\n"
    );
    project.append(
        "Cargo.toml",
        &format!("member = {{ path = \"member\" }}\n{inherited}"),
    );
    project.replace(
        "Cargo.toml",
        "debug = false",
        "debug = false\n[profile.dev.package.member]\nopt-level = 1",
    );
    let member = manifest("member").replace("[profile.dev]\ndebug = false", "");
    let (member, _) = member.split_once("halide-rt = ").unwrap();
    project.write(
        "member/Cargo.toml",
        &format!("{member}hl.workspace = true\n[lib]\ncrate-type = [\"lib\", \"cdylib\"]"),
    );
    project.write("member/build.rs", BUILD_SCRIPT);
    let both = adder("add", "1") + &adder("same", "9");
    project.write("member/src/lib.rs", &both.replace("halide_rt", "hl"));
    let main = printer(&["member::add", "add", "member::same", "same"]);
    project.write(
        "src/main.rs",
        &(adder("add", "2") + &adder("same", "9") + &main),
    );
    assert_eq!(project.run("run"), "[1, 2, 9, 9]");
}

#[test]
fn a_syntax_error_elsewhere_is_left_for_rustc() {
    let project = Project::new("broken");
    let module = format!(
        "mod inner {{ fn wrong() {{ let = 3; }} {} }}",
        adder("add", "1")
    );
    project.write(
        "src/main.rs",
        &format!("mod absent; {module} {}", printer(&["inner::add"])),
    );
    project.write("tests/unlexable.rs", "fn open( {");
    let errors = fail(&mut project.cargo("check"));
    assert_has(&errors, "expected pattern");
    assert_has(&errors, "file not found for module `absent`");
    assert!(
        !errors.contains("build script") && !errors.contains("custom build command"),
        "{errors}"
    );

    project.replace("src/main.rs", "let = 3;", "");
    project.write("src/absent.rs", "");
    assert_eq!(project.run("run"), "[1]");
}

#[test]
fn a_fetched_dependency_compiles_no_tests_or_examples() {
    let project = Project::new("fetched");
    project.write(".cargo-ok", "");
    project.write("src/lib.rs", &adder("public", "1"));
    project.write("tests/private.rs", &adder("private", "2"));
    let report = succeed(&mut project.cargo("build -vv"));
    assert_eq!(
        report.compiled(),
        ["public.default.baseline", "public.required.baseline"]
    );
}

#[test]
fn two_versions_of_a_crate_keep_their_own_pipelines() {
    let project = Project::new("versioned");
    for major in ["1", "2"] {
        let own = manifest("filters").replace("1.0.0", &format!("{major}.0.0"));
        project.write(
            &format!("../v{major}/Cargo.toml"),
            &own.replace("[profile.dev]\ndebug = false", ""),
        );
        project.write(&format!("../v{major}/build.rs"), BUILD_SCRIPT);
        project.write(
            &format!("../v{major}/src/lib.rs"),
            &(adder("add", major) + &adder("same", "9")),
        );
        project.append(
            "Cargo.toml",
            &format!("v{major} = {{ package = \"filters\", path = \"../v{major}\" }}\n"),
        );
    }
    project.write(
        "src/main.rs",
        &printer(&["v1::add", "v2::add", "v1::same", "v2::same"]),
    );
    assert_eq!(project.run("run"), "[1, 2, 9, 9]");
}
