//! Runs the program as a developer would.

use std::io::Write;
use std::process::Command;

struct Run {
    succeeded: bool,
    output: String,
}

fn differential(arguments: &[&str], variables: &[(&str, &str)]) -> Run {
    let output = Command::new(env!("CARGO_BIN_EXE_differential"))
        .args(arguments)
        .envs(variables.iter().copied())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    Run {
        succeeded: output.status.success(),
        output: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
}

fn file(text: &str) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn check(text: &str, options: &[&str]) -> Run {
    let file = file(text);
    differential(
        &[&["check", file.path().to_str().unwrap()], options].concat(),
        &[],
    )
}

impl Run {
    #[track_caller]
    fn assert_succeeds(&self) {
        assert!(self.succeeded, "{}", self.output);
    }

    #[track_caller]
    fn assert_fails_with(&self, parts: &[&str]) {
        assert!(!self.succeeded, "{}", self.output);
        for part in parts {
            assert!(
                self.output.contains(part),
                "`{part}` is not in:\n{}",
                self.output
            );
        }
    }
}

#[test]
fn each_outcome_is_told_apart() {
    let cases = "## fine\r\na as i64\r\n\
        ## sometimes_panics\n(100 / a) as i64\n\
        ## ill_typed\na\n\
        ## moves_twice\nlet v = vec![a]; drop(v); v[0] as i64\n\
        ## hangs\nloop {}\n\
        ## outside\nstd::process::id() as i64\n\
        ## marked [refused]\nstd::process::id() as i64\n\
        ## wrongly_marked [refused]\nb as i64\n";
    check(cases, &[]).assert_fails_with(&[
        "ok   fine: agrees",
        "ok   sometimes_panics: agrees",
        "FAIL ill_typed: invalid Rust: error[E0308]",
        "FAIL moves_twice: invalid Rust: error[E0382]",
        "FAIL hangs: invalid Rust: it hangs",
        "FAIL outside: refused",
        "ok   marked: refused",
        "FAIL wrongly_marked: agrees",
    ]);
}

#[test]
fn a_case_shrinks_to_its_cause() {
    let case = "## outside\nconst UNUSED: i32 = 3;\n--\n\
        let mut n = a * 3; for i in 0..b & 3 { n += i + std::process::id() as i32; } n as i64";
    let run = check(case, &["--shrink"]);
    run.assert_fails_with(&["## outside\n", "std::process::id"]);
    let shrunk = run.output.split_once("## outside\n").unwrap().1;
    assert!(
        !shrunk.contains("UNUSED") && !shrunk.contains("for i"),
        "{shrunk}"
    );
}

#[test]
fn answers_are_compared_without_rustc() {
    let answers = differential(&["answer", "0..10", "--only", "basics"], &[]);
    answers.assert_succeeds();
    let no_rustc = [("RUSTC", "there-is-no-such-program")];
    let compare = |text: &str| {
        let file = file(text);
        differential(
            &["compare", file.path().to_str().unwrap(), "--shrinks=0"],
            &no_rustc,
        )
    };
    compare(&answers.output).assert_succeeds();
    let wrong = format!("## 5+closures\na as i64\n=> {}\n", "1 ".repeat(40));
    compare(&(answers.output + &wrong)).assert_fails_with(&[
        "5+closures: differs (inputs: a=3 b=2 c=1 x=-8 f=2.0 g=-1.25: rustc gives 1, the pipeline 3)",
        "kind closures: 1 failed",
        "1 of 11 bodies failed",
    ]);
}

#[test]
fn the_kept_cases_meet_their_marks() {
    for name in ["bodies", "everyday", "own-macros", "regressions", "types"] {
        differential(&["check", &format!("cases/{name}.txt")], &[]).assert_succeeds();
    }
}

#[test]
fn generated_bodies_agree() {
    let limits = ["--most-refused=3", "--most-invalid=1"];
    differential(&[&["run", "0..200"], &limits[..]].concat(), &[]).assert_succeeds();
}
