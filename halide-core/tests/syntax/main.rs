//! The front end, on source text. `UPDATE_EXPECT=1` rewrites the expected results.
//!
//! In a file of cases, each starts with `=== name`, and its result follows `---`.

mod digests;
mod index;
mod limits;
mod source_keys;

use expect_test::{ExpectFile, expect_file};
use halide_core::diagnostic::Diagnostic;
use halide_core::ir::{Cpu, Target};
use halide_core::syntax::parse_pipeline;

#[test]
fn programs() {
    run_cases(
        expect_file!["programs.txt"],
        &|source| match parse_pipeline(source, &target()) {
            Ok((pipeline, _)) => pipeline.to_string(),
            Err(error) => format!("REFUSED {}", pointed(source, &error)),
        },
    );
}

#[test]
fn schedules() {
    run_cases(expect_file!["schedules.txt"], &|source| {
        let (pipeline, schedules) = parse_pipeline(source, &target())
            .unwrap_or_else(|error| panic!("{}", pointed(source, &error)));
        let names: Vec<_> = pipeline.stages.iter().map(|stage| &stage.name).collect();
        let mut text = format!("stages {names:?}\n");
        for schedule in schedules {
            text += &format!(
                "schedule {:?}, automatic {:?}\n",
                schedule.name, schedule.automatic
            );
            for directive in schedule.directives {
                text += &format!(
                    "  {}\n",
                    without_spans(format!("{:?}.{:?}", directive.subject, directive.action))
                );
            }
        }
        text
    });
}

#[test]
fn refusals() {
    run_cases(expect_file!["refusals.txt"], &refusal);
}

fn target() -> Target {
    Target::x86(Cpu::X86V3)
}

fn run_cases(file: ExpectFile, run: &dyn Fn(&str) -> String) {
    let mut results = String::new();
    for case in file.data().split("=== ").skip(1) {
        let written = case.split("---\n").next().unwrap();
        let (_, source) = written.split_once('\n').unwrap();
        results += &format!(
            "=== {written}---\n{}\n\n",
            run(&complete(source)).trim_end()
        );
    }
    file.assert_eq(&results);
}

/// A case that has no pipeline is the body of this one.
fn complete(source: &str) -> String {
    match source.contains("#[pipeline") {
        true => source.to_owned(),
        false => format!("#[pipeline] fn p(input: In<u8, 1>, n: i32) -> Out<u8, 1> {{\n{source}}}"),
    }
}

fn refusal(source: &str) -> String {
    match parse_pipeline(source, &target()) {
        Ok((pipeline, _)) => panic!("accepted:\n{source}\n{pipeline}"),
        Err(error) => pointed(source, &error),
    }
}

/// The tokens at fault, as far as the end of their first line, and the message.
fn pointed(source: &str, error: &Diagnostic) -> String {
    let (start, end) = (error.span.start, error.span.end);
    let line = source.lines().nth(start.line as usize - 1).unwrap().chars();
    let length = if end.line == start.line {
        end.column - start.column
    } else {
        u32::MAX
    };
    let tokens: String = line
        .skip(start.column as usize)
        .take(length as usize)
        .collect();
    format!("at `{tokens}`: {}", error.message)
}

fn without_spans(mut text: String) -> String {
    while let Some(start) = text.find("span: Span {") {
        let length = text[start..].find("} }").unwrap() + 3;
        text.replace_range(start..start + length, "");
    }
    let noise = [
        (",  }", ""),
        ("Name { text: ", ""),
        ("Handle { source: ", ""),
        (", update: None", ""),
        ("\"", ""),
        ("StageId", ""),
    ];
    noise
        .into_iter()
        .fold(text, |text, (from, to)| text.replace(from, to))
}
