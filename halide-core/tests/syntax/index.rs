//! Finding items by their paths, and what the expansion is told about them.

use super::target;
use halide_core::syntax::{Elaborated, Index, parse_pipeline};

fn elaborate(index: &mut Index, source: &str, instance: usize) -> Elaborated {
    let pipelines = index.add_items(Index::ROOT, 0, &syn::parse_file(source).unwrap().items);
    index
        .elaborate(pipelines[0], instance, &[target()])
        .unwrap()
}

/// The value of `path` in a module `here`, after the items `inside`.
fn value_of(outside: &str, inside: &str, path: &str) -> i128 {
    let source = format!(
        "{outside} mod here {{ {inside} #[pipeline] fn p() -> Out<i32, 0> {{ || {path} }} }}"
    );
    let (pipeline, _) = parse_pipeline(&source, &target()).unwrap();
    pipeline.stages[0].values[0].as_int().unwrap()
}

#[test]
fn paths_resolve_as_in_rust() {
    let items = "const N: i32 = 1;
        mod a { pub const N: i32 = 2; const HIDDEN: i32 = 3; pub mod b { pub const N: i32 = 4; pub use super::N as UP; } }
        mod c { pub const HIDDEN: i32 = 5; pub use crate::d::*; #[helper] pub fn c() -> i32 { 7 } }
        mod d { pub use crate::c::*; pub const DEEP: i32 = 6; }
        use c::c;";
    for (inside, path, value) in [
        ("", "super::N", 1),
        ("", "crate::a::N", 2),
        ("use super::*;", "N", 1),
        ("use super::*; use crate::a::N;", "N", 2),
        ("use super::*; const N: i32 = 9;", "N + self::N", 18),
        (
            "use crate::a::{self as first, b::{N as M, UP}};",
            "first::N * 100 + M * 10 + UP",
            242,
        ),
        ("use crate::a::*; use crate::c::*;", "HIDDEN", 5),
        ("use crate::a::*;", "b::N", 4),
        ("use crate::c::*;", "DEEP", 6),
        ("use super::*;", "c() + c::HIDDEN", 12),
        ("", "{ const N: i32 = 8; N } + { use crate::a::N; N }", 10),
        ("use std::f32::consts::*;", "(PI * 100.0) as i32", 314),
        ("use std::f64::consts;", "(consts::E * 100.0) as i32", 271),
        ("type Byte = u8;", "Byte::MAX as i32", 255),
    ] {
        assert_eq!(value_of(items, inside, path), value, "{inside} {path}");
    }
}

#[test]
fn another_crate_is_reached_by_its_name() {
    let mut index = Index::default();
    let library = index.add_crate("library", Default::default());
    index.name_crate(Index::ROOT, "library", Ok(library));
    let items = syn::parse_file("const K: i32 = 3; #[helper] pub fn k() -> i32 { crate::K }")
        .unwrap()
        .items;
    index.add_items(library, 1, &items);
    let elaborated = elaborate(
        &mut index,
        "const K: i32 = 4; #[pipeline] fn p() -> Out<i32, 0> { || library::k() }",
        0,
    );
    assert_eq!(elaborated.pipeline.stages[0].values[0].as_int(), Some(3));
}

#[test]
fn notes_describe_closures_helpers_and_constants() {
    let source = "const TAPS: [(u8, f32); 1] = [(1, 0.5)];
        #[helper] fn same<T, const N: usize>(f: Stage<T, N>) -> Stage<T, N> { f }
        #[pipeline(instances(T = [u8, u16], R = [1, 2]))]
        fn p<T: Element, const R: i32>(input: In<T, 1>) -> Out<T, 1> {
            let scale = |v, by| v * by + TAPS[0].1;
            let out = |x| scale(same(input)(x + R) as f32, 2.0) as T;
            #[schedule] { out.parallel(x); }
            out
        }";
    let Elaborated {
        notes, pipeline, ..
    } = elaborate(&mut Index::default(), source, 2);
    assert!(pipeline.to_string().contains("x + 1"), "{pipeline}");
    let [scale, out] = &notes.closures[..] else {
        panic!("{notes:?}");
    };
    assert_eq!(out.element.as_deref(), Some("::core::primitive::u16"));
    assert_eq!(scale.parameters, ["::core::primitive::f32"; 2]);
    assert_eq!(notes.helpers[0].generics, ["::core::primitive::u16", "1"]);
    let half = "f32::from_bits(1056964608)";
    assert!(
        notes
            .checks
            .iter()
            .any(|check| check.code.contains("TAPS[0].1") && check.code.contains(half))
    );
}

#[test]
fn a_helper_is_ordinary_if_rustc_could_compile_it() {
    for (helper, is_ordinary) in [
        (
            "fn f(v: u8) -> u8 { let twice = |v| v * 2; twice(v) }",
            Some(true),
        ),
        (
            "fn f(g: impl Fn(i32) -> f32) -> f32 { g(0) + g(1) }",
            Some(true),
        ),
        (
            "fn f<T: Copy, const N: usize>(a: [T; N]) -> T { a[N / 2] }",
            Some(true),
        ),
        (
            "fn f<T: std::ops::Add<Output = T> + Copy>(a: T) -> T { a + a }",
            Some(true),
        ),
        (
            "fn f<T: PartialOrd>(a: T, b: T) -> bool { a < b }",
            Some(true),
        ),
        ("fn f(v: u8) -> u8 { println!(); v }", None),
        ("fn f(g: Stage<u8, 1>) -> u8 { g(0) }", Some(false)),
        (
            "fn f() -> i32 { let mut g = |x: i32| x; g[0] = 1; g(0) }",
            Some(false),
        ),
        (
            "fn f() -> u8 { #[helper] fn g(s: Stage<u8, 0>) -> u8 { s() } g(|| 1) }",
            Some(false),
        ),
        ("fn f(s: AnyStage) {}", Some(false)),
        ("fn f<T: Element>(a: T) -> T { a + a }", Some(false)),
        ("fn f<T: Element>(a: T) -> f32 { a as f32 }", Some(false)),
        ("fn f<T: Copy>(a: T, b: T) -> bool { a < b }", Some(false)),
        (
            "fn f<const N: usize>() -> usize { [0u8; N + 1].len() }",
            Some(false),
        ),
    ] {
        let (mut index, item) = (
            Index::default(),
            syn::parse_str(&format!("#[helper] {helper}")).unwrap(),
        );
        let outermost = index.add_item(Index::ROOT, 0, &item, &[]).pop().unwrap();
        assert_eq!(
            index.helper_facts(&[outermost.function])[0].is_ordinary,
            is_ordinary,
            "{helper}"
        );
    }
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    let source =
        "#[pipeline]\nfn p(n: i32) -> Out<i32, 1> {\n    assert!(n >\n 0);\n    |x| x + n\n}\n";
    let text = |source: &str| parse_pipeline(source, &target()).unwrap().0.to_string();
    assert_eq!(
        text(source),
        text(&format!("\u{feff}{}", source.replace('\n', "\r\n")))
    );
}
