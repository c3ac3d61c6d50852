//! Writes the ABI in Rust and in C, and holds the committed files to that.

mod c;
mod rust;

use expect_test::expect_file;

const WARNING: &str = "Written from halide-core/ir/src/abi/mod.rs, which says how. Do not edit it.";

/// `ParallelFor` as `parallel_for`.
fn snake_case(name: &str) -> String {
    let mut words = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}

fn comment(start: &str, doc: &[&str]) -> String {
    doc.iter().map(|line| format!("{start}{line}\n")).collect()
}

#[test]
fn the_rust_form_is_current() {
    expect_file!["../../../halide-rt/src/runtime/abi/layout.rs"].assert_eq(&rust::text());
}

#[test]
fn the_c_form_is_current() {
    expect_file!["../../../build-support/c/src/abi.h"].assert_eq(&c::text());
}
