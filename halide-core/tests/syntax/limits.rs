//! Programs past each limit are refused, and large ones within them are not.

use super::{complete, refusal, target};
use halide_core::syntax::parse_pipeline;

#[track_caller]
fn assert_refused(source: &str, wanted: &str) {
    let message = refusal(&complete(source));
    assert!(message.contains(wanted), "{message}");
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect::<Vec<_>>().join("\n")
}

#[test]
fn stages_and_updates() {
    assert_refused(
        "let mut f = |x| input(x); for _ in [0; 5000] { f = |x| f(x + 1); } f",
        "at most 4096 stages",
    );
    assert_refused(
        "let mut f = |x| 0; for i in [0; 2000] { f[i] += 1; } f",
        "at most 1024 updates",
    );
    assert_refused(
        "let mut f = |x| 0; for x in 0..n { for i in (0..2000).collect::<Vec<_>>() { f[x + i] = 1; } } f",
        "at most 1024 assignments",
    );
    assert_refused("let f = |x| [0; 257]; input", "at most 256 scalars");
    assert_refused(
        "|x| (0..n).fold([0; 300], |all, r| all.map(|v| v + input(r)))[0]",
        "carries more than 256 values",
    );
    assert_refused(
        "#[schedule] { for _ in 0..5000 { input.staged(); } } input",
        "add at most 4096 stages",
    );
}

#[test]
fn iterations_and_steps() {
    assert_refused(
        "let mut i = 0; while i >= 0 { i = 1; } input",
        "more than 65536 iterations",
    );
    assert_refused(
        "let all: Vec<i32> = (0..1_000_000_000).collect(); input",
        "more than 65536 iterations",
    );
    assert_refused(
        "#[schedule] { for _ in 0..60000 { for _ in 0..60000 {} } } input",
        "more than 2000000 steps",
    );
}

#[test]
fn sizes_of_values() {
    assert_refused(
        "let table = [[0u8; 4096]; 4096]; input",
        "more than 1048576 values",
    );
    assert_refused(
        "let table = vec![0u8; 1 << 40]; input",
        "more than 1048576 values",
    );
    assert_refused(
        &format!("let a = 1; {} input", "let a = (a, a);".repeat(60)),
        "too large",
    );
    assert_refused(
        "|x| [1; 20000].iter().fold(input(x), |v, k| v / 3 + k)",
        "more than 10000 operations in a row",
    );
}

#[test]
fn nesting() {
    assert_refused(
        &format!("|x| input(x){}", " + 1".repeat(5000)),
        "nested more than 400 levels",
    );
    assert_refused(
        &format!("|x| {}1{}", "(".repeat(500), ")".repeat(500)),
        "nested more than 400 levels",
    );
    let helpers = lines(100, |level| {
        format!("#[helper] fn h{level}() -> u8 {{ h{}() }}", level + 1)
    });
    assert_refused(&format!("{helpers} |x| h0()"), "more than 64 calls");
    let constants = lines(100, |level| format!("const C{level}: u8 = C{};", level + 1));
    assert_refused(
        &format!("{constants} |x| C0"),
        "more than 64 calls or constants",
    );
}

#[test]
fn instances() {
    let values = format!("{:?}", Vec::from_iter(0..20));
    let source = format!(
        "#[pipeline(instances(A = {values}, B = {values}))] fn p<const A: i32, const B: i32>() -> Out<i32, 0> {{ || A }}"
    );
    assert_refused(&source, "at most 256 instances");
}

#[test]
fn large_programs_within_the_limits_are_accepted() {
    let chain = lines(2000, |_| "let f = |x| f(x - 1).max(f(x + 1));".into());
    let shared = "let v = v * v + v;".repeat(500);
    let table = "const fn squares() -> [u8; 65536] { let (mut t, mut i) = ([0; 65536], 0); while i < 65536 { t[i] = (i * i) as u8; i += 1; } t }
        const SQUARES: [u8; 65536] = squares();";
    for body in [
        format!("let f = input; {chain} f"),
        format!("|x| {{ let v = input(x) as i32; {shared} input(v.clamp(0, n)) }}"),
        format!("{table} |x| SQUARES[input(x) as usize]"),
        "|x| (0..60).map(|a| (0..60).map(|b| (0..60).map(|c| input(x + a + b + c)).sum::<u8>()).sum::<u8>()).sum()".into(),
    ] {
        parse_pipeline(&complete(&body), &target()).unwrap();
    }
}
