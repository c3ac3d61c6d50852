//! The examples of `docs/scheduling.md` and `docs/gpu.md`. `UPDATE_EXPECT=1` rewrites their loop nests.

use crate::Algorithm;
use halide_core::ir::{Cpu, Target, outline};
use halide_harness::{Program, check, or_panic};

const PAGES: [&str; 2] = [
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/scheduling.md"),
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/gpu.md"),
];

/// The page, in which each `text` block is what `nest_of` makes of the pipeline before it.
fn rewritten(path: &str, mut nest_of: impl FnMut(&str) -> String) -> String {
    let page = std::fs::read_to_string(path).unwrap();
    let (mut algorithm, mut schedule) = ("", "");
    let parts = page.split("```").map(|part| match part.split_once('\n') {
        Some(("text", _)) => format!("text\n{}", nest_of(&Algorithm(algorithm).under(schedule))),
        Some(("rust", code)) => {
            *if code.starts_with("#[pipeline]") {
                &mut algorithm
            } else {
                &mut schedule
            } = code;
            part.to_owned()
        }
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("```")
}

#[test]
fn each_example_has_the_loop_nest_shown() {
    for path in PAGES {
        let page = rewritten(path, |source| {
            let program = or_panic(Program::parse(source, &Target::x86(Cpu::X86V3)));
            outline(or_panic(program.lower(0)).after("build loops"))
        });
        expect_test::expect_file![path].assert_eq(&page);
    }
}

#[test]
fn each_example_computes_the_right_values() {
    for path in PAGES {
        let mut examples = 0;
        rewritten(path, |source| {
            println!("{source}");
            check(source);
            examples += 1;
            String::new()
        });
        assert!(examples > 5);
    }
}
