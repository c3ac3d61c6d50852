//! Builds cases as a user's crate, so that the scan, the macros' expansion and linking are tested.
//! Each body is an ordinary function there too, which calls its helpers as the macro leaves them.

use crate::case::{Answers, Case};
use crate::compare::{Row, judge, overall, rows};
use crate::oracle::{OTHER_CRATE, errors_by_case, plain_function};
use crate::pipeline::{self, Passing};
use crate::verdict::{Outcome, Verdict};
use crate::{Result, arguments};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs};

/// There is one folder, so that cargo builds the compiler once.
static FOLDER_IN_USE: Mutex<()> = Mutex::new(());

pub fn verdicts(cases: &[Case], in_library: bool) -> Result<Vec<Verdict>> {
    let _turn = FOLDER_IN_USE.lock();
    let folder = crate::work_folder()?.join("crate");
    write_package(&folder)?;
    let invalid = |case: &Case| match &case.answers {
        Some(Answers::Invalid(reason)) => Some(Outcome::Invalid.because(reason, "")),
        _ => None,
    };
    let mut verdicts: Vec<Option<Verdict>> = cases.iter().map(invalid).collect();
    // Each round either runs the cases that are left, or finds some that do not build.
    while verdicts.contains(&None) {
        let left: Vec<usize> = (0..cases.len())
            .filter(|&number| verdicts[number].is_none())
            .collect();
        write_sources(&folder, cases, &left, in_library)?;
        let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
            .args(["run", "--quiet", "--offline", "--message-format=short"])
            .current_dir(&folder)
            .env("HALIDE_CPUS", "native")
            .env_remove("HALIDE_PIPELINES")
            .output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        let refusals = errors_by_case(&errors);
        if refusals.is_empty() && !output.status.success() {
            return Err(format!("the crate in {} failed:\n{errors}", folder.display()).into());
        }
        for (number, error) in refusals {
            verdicts[number] = Some(Outcome::Refused.because(error, ""));
        }
        for (&number, line) in left.iter().zip(String::from_utf8(output.stdout)?.lines()) {
            verdicts[number] = Some(compare(&cases[number], line));
        }
    }
    Ok(verdicts.into_iter().flatten().collect())
}

/// `line` is what `plain/caller.rs` prints.
fn compare(case: &Case, line: &str) -> Verdict {
    let fields: Vec<_> = line.split('\t').collect();
    let judge_row = |(row, [pipeline, plain]): (&Row, &[&str; 2])| {
        if *plain
            != row
                .expected
                .map_or("it panics".to_owned(), |value| value.to_string())
        {
            return Outcome::Differs.because(
                "its helpers are not ordinary functions",
                format!("{}: {plain}", row.arguments),
            );
        }
        judge(row, pipeline.parse().map_err(|_| pipeline.to_string()))
    };
    let rows = rows(values(case));
    assert_eq!(fields.len(), 2 * rows.len(), "the crate printed `{line}`");
    overall(
        rows.iter()
            .zip(fields.as_chunks().0)
            .map(judge_row)
            .collect(),
    )
}

fn values(case: &Case) -> &[Option<i64>] {
    match &case.answers {
        Some(Answers::Values(values)) => values,
        _ => &[],
    }
}

fn write_package(folder: &Path) -> Result<()> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (runtime, support) = (checkout.join("halide-rt"), checkout.join("build-support"));
    let dependencies = format!(
        "[build-dependencies]\nhalide-build-support.path = {support:?}\n\
         [dependencies]\nhalide-rt.path = {runtime:?}"
    );
    let manifest = format!(
        r#"[package]
name = "bodies"
edition = "2024"

[workspace]

[profile.dev]
debug = false
overflow-checks = false
debug-assertions = false

{dependencies}
library.path = "library"
other.path = "other"
"#
    );
    let library = format!(
        "[package]\nname = \"library\"\nedition = \"2024\"\nlinks = \"library\"\n\
         {dependencies}\nother.path = \"../other\"\n"
    );
    let script = "fn main() { halide_build_support::compile() }";
    let files = [
        ("Cargo.toml", &*manifest),
        (
            "Cargo.lock",
            &fs::read_to_string(checkout.join("Cargo.lock"))?,
        ),
        ("build.rs", script),
        ("library/Cargo.toml", &library),
        ("library/build.rs", script),
        ("library/src/lib.rs", ""),
        (
            "other/Cargo.toml",
            "[package]\nname = \"other\"\nedition = \"2024\"\n",
        ),
        ("other/src/lib.rs", OTHER_CRATE),
        ("src/arguments.rs", include_str!("arguments.rs")),
        ("src/caller.rs", include_str!("plain/caller.rs")),
    ];
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().expect("it is in the folder"))?;
        fs::write(path, text)?;
    }
    Ok(())
}

fn write_sources(folder: &Path, cases: &[Case], numbers: &[usize], in_library: bool) -> Result<()> {
    const LINTS: &str = "#![allow(warnings, arithmetic_overflow, unconditional_panic)]\n";
    let (folder, library) = (folder.join("src"), folder.join("library/src"));
    let (mut modules, mut calls) = (String::new(), String::new());
    for &number in numbers {
        let (case, module) = (&cases[number], format!("case{number}"));
        let (case, file) = (&case.inside(&module), format!("{module}.rs"));
        let pipeline = |case| pipeline::source(case, Passing::Inputs, &arguments::all()[0]);
        let plain = plain_function(case);
        let source = if in_library {
            let (items, helper) = (&case.items, plain.replacen("plain", "marked", 1));
            let text = format!("use halide_rt::prelude::*;\n{items}\n#[helper] {helper}{plain}");
            fs::write(library.join(&file), text)?;
            pipeline(&Case {
                items: format!("pub use library::{module}::{{marked, plain}};"),
                body: "marked(a, b, c, x, f, g)".to_owned(),
                ..Case::default()
            })
        } else {
            pipeline(case) + &plain
        };
        fs::write(folder.join(file), source)?;
        let wanted: Vec<usize> = rows(values(case)).iter().map(|row| row.number).collect();
        modules += &format!("pub mod {module};\n");
        calls += &format!(
            "caller::call(&{wanted:?}, {module}::plain, |a, b, c, f, g, out| {module}::case(a, b, c, f, g, out));\n"
        );
    }
    if in_library {
        fs::write(library.join("lib.rs"), format!("{LINTS}{modules}"))?;
    }
    let main = format!("{LINTS}mod arguments;\nmod caller;\n{modules}fn main() {{\n{calls}}}\n");
    Ok(fs::write(folder.join("main.rs"), main)?)
}
