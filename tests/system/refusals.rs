//! Mistakes are errors at the user's own tokens.

use crate::project::*;

/// A case is `== name`, then a line `! text` for each error, then a program in which `«` stands
/// before the first token of each. A line `? ` lets rustc add errors of its own.
const CASES: &str = include_str!("refusals.txt");

#[test]
fn each_mistake_has_its_message_at_its_place() {
    let project = Project::new("refusals");
    let mut expected = Vec::new();
    for case in CASES.split("\n== ").skip(1) {
        let (name, rest) = case.split_once('\n').unwrap();
        let (notes, program): (Vec<_>, Vec<_>) =
            rest.lines().partition(|line| line.starts_with(['!', '?']));
        let program = format!(
            "#![allow(unused)]\nuse halide_rt::prelude::*;\n{}\n",
            program.join("\n")
        );
        let main = if program.contains("fn main") {
            ""
        } else {
            "fn main() {}"
        };
        project.write(
            &format!("examples/{name}.rs"),
            &(program.replace('«', "") + main),
        );
        let places = program.lines().zip(1..).flat_map(|(text, line)| {
            let marks = text
                .chars()
                .enumerate()
                .filter(|(_, letter)| *letter == '«')
                .enumerate();
            marks.map(move |(earlier, (column, _))| {
                format!("examples/{name}.rs:{line}:{}: ", column + 1 - earlier)
            })
        });
        let (places, texts): (Vec<_>, Vec<_>) = (
            places.collect(),
            notes
                .iter()
                .filter_map(|note| note.strip_prefix("! "))
                .collect(),
        );
        assert_eq!(
            places.len(),
            texts.len(),
            "{name} has a mark for each message"
        );
        expected.push((
            name,
            places,
            texts,
            notes.iter().any(|note| note.starts_with('?')),
        ));
    }

    let output = fail(&mut project.cargo("build --examples --keep-going --message-format short"));
    let mut problems = Vec::new();
    for (name, places, texts, allows_others) in expected {
        let is_own = |line: &&str| {
            line.starts_with(&format!("examples/{name}.rs:")) && line.contains(": error")
        };
        let errors: Vec<_> = output.lines().filter(is_own).collect();
        let is_reported = |(place, text): (&String, &&str)| {
            errors
                .iter()
                .any(|error| error.starts_with(place) && error.contains(text))
        };
        if !places.iter().zip(&texts).all(is_reported)
            || errors.len() > texts.len() && !allows_others
        {
            problems.push(format!(
                "expected {places:?} {texts:?}, but found:\n{}",
                errors.join("\n")
            ));
        }
    }
    assert!(
        problems.is_empty(),
        "{}\n\n{}",
        problems.join("\n\n"),
        output.lines().last().unwrap()
    );
}

#[test]
fn a_missing_build_script_is_explained() {
    let project = Project::new("scriptless");
    project.write("src/main.rs", &(adder("add", "1") + &printer(&["add"])));
    assert_eq!(project.run("run"), "[1]");
    let assert_is_explained = || {
        let errors = fail(&mut project.cargo("build --message-format short"));
        assert_has(
            &errors,
            "src/main.rs:4:8: error: pipelines are compiled by the package's build script",
        );
        assert_has(&errors, "due to 1 previous error");
    };
    project.write("build.rs", "fn main() {}");
    assert_is_explained();
    std::fs::remove_file(project.root.join("build.rs")).unwrap();
    assert_is_explained();
}

#[test]
fn a_manifest_of_another_version_or_with_damage_is_explained() {
    let project = Project::new("mismatched");
    project.write("src/main.rs", &(adder("add", "1") + "fn main() {}"));
    for (spoil, message) in [
        (
            "bytes[0] = 99",
            "halide-build-support wrote version 99 of the manifest",
        ),
        ("bytes[4] ^= 1", "is damaged: touch build.rs"),
    ] {
        let script = format!(
            "fn main() {{
                halide_build_support::compile();
                let path = std::env::var(\"OUT_DIR\").unwrap() + \"/halide/manifest/package\";
                let mut bytes = std::fs::read(&path).unwrap();
                {spoil};
                std::fs::write(path, bytes).unwrap();
            }}"
        );
        project.write("build.rs", &script);
        assert_has(&fail(&mut project.cargo("check")), message);
    }
}

#[test]
fn a_file_with_two_meanings_in_one_crate_is_refused() {
    let project = Project::new("ambiguous");
    let module = |name, amount| {
        format!("#[path = \".\"] mod {name} {{ const AMOUNT: u8 = {amount}; mod shared; }}")
    };
    project.write("src/lib.rs", &(module("one", 1) + &module("two", 2)));
    project.write("src/shared.rs", &adder("add", "super::AMOUNT"));
    let errors = fail(&mut project.cargo("check --message-format short"));
    assert_has(
        &errors,
        "shared.rs:4:8: error: this file is a module more than once",
    );
}

#[test]
fn rustc_checks_what_the_script_took_for_a_constant_or_a_type() {
    let project = Project::new("guessed");
    let script = "println!(\"cargo:rustc-cfg=hidden\"); halide_build_support::compile();";
    project.write("build.rs", &format!("fn main() {{ {script} }}"));
    let constants = "#[cfg(hidden)] const TABLE: [u8; 2] = [1, 2]; #[cfg(not(hidden))] const TABLE: [u8; 2] = [1, 3];";
    project.write(
        "src/lib.rs",
        &(constants.to_owned() + &adder("add", "TABLE[1]")),
    );
    let errors = fail(&mut project.cargo("check --message-format short"));
    assert_has(&errors, "src/lib.rs:5:30: error");
    assert_has(
        &errors,
        "the build script found another value for `TABLE` than rustc does",
    );

    let source = "use halide_rt::prelude::*;
        #[cfg(hidden)] type Pixel = u8;
        #[cfg(not(hidden))] type Pixel = u64;
        #[pipeline] pub fn copy(input: In<Pixel, 1>) -> Out<Pixel, 1> { |x| input(x) }";
    project.write("src/lib.rs", "");
    project.write("src/main.rs", &format!("{source} {}", printer(&["copy"])));
    assert_has(
        &fail(&mut project.cargo("build")),
        "the build script found another type for `input` than rustc does",
    );
}

#[test]
fn an_instance_that_is_not_listed_does_not_compile() {
    let project = Project::new("unlisted");
    let source = "use halide_rt::prelude::*;
        #[pipeline(instances(T = [u8, u16], R = [1]))]
        fn fill<T: Element, const R: i32>() -> Out<T, 1> { |x| (x + R) as T }
        fn main() { fill::<u8, 1>(&mut Buffer::new([1])).unwrap(); }";
    for instance in ["<i8, 1>", "<u8, 2>"] {
        project.write("src/main.rs", &source.replace("<u8, 1>", instance));
        let errors = fail(&mut project.cargo("build"));
        assert_has(
            &errors,
            "`fill` is not compiled for these generic arguments",
        );
        assert_has(&errors, "src/main.rs:4:21");
    }
}

/// The pipeline's module and the build script see one `Pixel`, and its function sees another.
#[test]
fn a_type_that_a_block_hides_is_checked_at_the_call() {
    let project = Project::new("hidden_type");
    let source = "use halide_rt::prelude::*;
        type Pixel = u64;
        macro_rules! narrow { ($name:ident) => { type $name = u8; } }
        fn main() {
            narrow!(Pixel);
            #[pipeline] fn fill() -> Out<Pixel, 1> { |x| x as Pixel }
            fill(&mut Buffer::<u8, 1>::new([64])).unwrap();
        }";
    project.write("src/main.rs", source);
    assert_has(&fail(&mut project.cargo("build")), "Pixel");
}
