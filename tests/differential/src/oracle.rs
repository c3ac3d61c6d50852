//! Builds cases as plain Rust, many in one call of rustc, and runs them.

use crate::Result;
use crate::case::{Answers, Case};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

pub const OTHER_CRATE: &str = include_str!("plain/other.rs");

/// The sources of the two crates that cases can name.
const SUPPORT: [(&str, &str); 5] = [
    ("other.rs", OTHER_CRATE),
    ("halide_rt.rs", include_str!("plain/support.rs")),
    (
        "numeric.rs",
        include_str!("../../../halide-rt/src/numeric.rs"),
    ),
    ("arguments.rs", include_str!("arguments.rs")),
    ("watchdog.rs", include_str!("watchdog.rs")),
];

/// A release build's meaning, at the least cost in rustc's time.
const FLAGS: [&str; 8] = [
    "--edition=2024",
    "--cap-lints=allow",
    "--error-format=short",
    "-Copt-level=0",
    "-Coverflow-checks=off",
    "-Cdebug-assertions=off",
    "-Ccodegen-units=1",
    "-Cstrip=debuginfo",
];

pub struct Oracle {
    /// Holds the built support crates, and a file of answers for each text that has been run. Its
    /// name is a hash of all else that answers depend on.
    folder: PathBuf,
}

impl Oracle {
    pub fn new() -> Result<Oracle> {
        let version = rustc(Path::new("."), &["--version"])?.stdout;
        let parent = crate::work_folder()?;
        let folder = parent.join(hash((version, SUPPORT, FLAGS)));
        if !folder.exists() {
            let fresh = tempfile::tempdir_in(&parent)?;
            for (name, text) in SUPPORT {
                fs::write(fresh.path().join(name), text)?;
            }
            for root in ["other.rs", "halide_rt.rs"] {
                let built = rustc(
                    fresh.path(),
                    &[root, "--crate-type=rlib", "--cfg=feature=\"std\""],
                )?;
                if !built.status.success() {
                    return Err(String::from_utf8_lossy(&built.stderr).into());
                }
            }
            // Another process may have got there first.
            if let Err(error) = fs::rename(fresh.path(), &folder)
                && !folder.exists()
            {
                return Err(error.into());
            }
        }
        Ok(Oracle { folder })
    }

    /// Gives answers to each case that has none.
    pub fn answer(&self, cases: &mut [Case]) -> Result<()> {
        let path = |case: &Case| self.folder.join(hash((&case.items, &case.body)));
        let mut unanswered = Vec::new();
        for case in cases.iter_mut().filter(|case| case.answers.is_none()) {
            case.answers = fs::read_to_string(path(case))
                .ok()
                .and_then(|text| text.parse().ok());
            if case.answers.is_none() {
                unanswered.push(case);
            }
        }
        self.build_and_run(unanswered.iter_mut().map(|case| &mut **case).collect())?;
        for case in unanswered {
            // By way of a rename, so that no other process reads half of it.
            let file = tempfile::NamedTempFile::new_in(&self.folder)?;
            fs::write(
                &file,
                case.answers.as_ref().expect("it was run").to_string(),
            )?;
            file.persist(path(case))?;
        }
        Ok(())
    }

    /// Each case is a file, so an error's place says which is invalid. The rest are built again.
    fn build_and_run(&self, mut cases: Vec<&mut Case>) -> Result<()> {
        while !cases.is_empty() {
            let batch = tempfile::tempdir_in(&self.folder)?;
            write_program(batch.path(), &cases)?;
            let crates = [
                "--extern=other=../libother.rlib",
                "--extern=halide_rt=../libhalide_rt.rlib",
            ];
            let built = rustc(batch.path(), &["main.rs", "-obatch", crates[0], crates[1]])?;
            if built.status.success() {
                return run(&batch.path().join("batch"), &mut cases);
            }
            let errors = String::from_utf8_lossy(&built.stderr);
            let blamed = errors_by_case(&errors);
            if blamed.is_empty() {
                return Err(format!("rustc failed, and named no case:\n{errors}").into());
            }
            for (number, error) in blamed.into_iter().rev() {
                cases.remove(number).answers = Some(Answers::Invalid(error));
            }
        }
        Ok(())
    }
}

fn write_program(folder: &Path, cases: &[&mut Case]) -> Result<()> {
    let (mut modules, mut bodies) = (String::new(), String::new());
    for (number, case) in cases.iter().enumerate() {
        let module = format!("case{number}");
        let case = case.inside(&module);
        let text = format!(
            "use halide_rt::prelude::*;\n{}\n{}",
            case.items,
            plain_function(&case)
        );
        fs::write(
            folder.join(format!("{module}.rs")),
            text.replace("#[helper]", ""),
        )?;
        modules += &format!("mod {module};\n");
        bodies += &format!("{module}::plain, ");
    }
    let main = format!("{modules}fn main() {{ halide_rt::answer(&[{bodies}]) }}");
    Ok(fs::write(folder.join("main.rs"), main)?)
}

/// The body as an ordinary function, called `plain`.
pub fn plain_function(case: &Case) -> String {
    format!(
        "pub fn plain(a: i32, b: i32, c: i32, x: i32, f: f32, g: f32) -> i64 {{\n{}\n}}\n",
        case.body
    )
}

/// The first error in each file `caseN.rs`, from rustc's short messages.
pub fn errors_by_case(messages: &str) -> BTreeMap<usize, String> {
    let blame = |line: &str| {
        let (path, rest) = line.split_once(".rs:")?;
        let number = path.rsplit_once("case")?.1.parse().ok()?;
        Some((number, format!("error{}", rest.split_once(": error")?.1)))
    };
    messages.lines().rev().filter_map(blame).collect()
}

/// If a case hangs or aborts, the program starts again after it.
fn run(program: &Path, cases: &mut [&mut Case]) -> Result<()> {
    let mut next = 0;
    while next < cases.len() {
        let output = Command::new(program).arg(next.to_string()).output()?;
        for line in String::from_utf8(output.stdout)?.lines() {
            cases[next].answers = Some(line.parse()?);
            next += 1;
        }
        if let Some(case) = cases.get_mut(next) {
            let reason = format!("it hangs or aborts ({})", output.status);
            case.answers = Some(Answers::Invalid(reason));
            next += 1;
        }
    }
    Ok(())
}

fn rustc(folder: &Path, arguments: &[&str]) -> Result<Output> {
    let program = env::var_os("RUSTC").unwrap_or("rustc".into());
    let output = Command::new(program)
        .current_dir(folder)
        .args(FLAGS)
        .args(arguments)
        .output();
    Ok(output.map_err(|error| format!("cannot run rustc: {error}"))?)
}

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
