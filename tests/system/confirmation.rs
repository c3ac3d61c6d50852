//! Where the build script reads a program otherwise than rustc does, the program does not compile.

use crate::project::*;

const CFG: &str = "`Build::cfg`";
const OTHER_FUNCTION: &str = "mismatched types";

/// Each has a name, items, an expression of `v: u8`, and a part of its error. `other` is a crate with the
/// items below, and `cfg(hidden)` is set behind the script's back.
const CASES: [(&str, &str, &str, &str); 20] = [
    (
        "alias",
        "#[cfg(hidden)] type Sum = u32; #[cfg(not(hidden))] type Sum = u8;",
        "((v as Sum + v as Sum) / 2) as u8",
        CFG,
    ),
    (
        "helper",
        "#[cfg(hidden)] #[helper] fn f(v: u8) -> u8 { v } #[cfg(not(hidden))] #[helper] fn f(v: u8) -> u8 { v + 1 }",
        "f(v)",
        CFG,
    ),
    (
        "inside_a_helper",
        "#[helper] fn f(v: u8) -> u8 { #[cfg(hidden)] let v = v + 1; v }",
        "f(v)",
        CFG,
    ),
    (
        "behind_a_const_fn",
        "const fn f(v: u8) -> u8 { v + K } #[cfg(hidden)] const K: u8 = 1; #[cfg(not(hidden))] const K: u8 = 2;",
        "f(v)",
        CFG,
    ),
    ("statement", "", "{ #[cfg(hidden)] let v = v + 1; v }", CFG),
    ("cfg_macro", "", "if cfg!(hidden) { v } else { 0 }", CFG),
    (
        "panic_of_the_profile",
        "const fn f(v: u8) -> u8 { if cfg!(panic = \"abort\") { v } else { 0 } }",
        "f(v)",
        CFG,
    ),
    (
        "import",
        "mod a { pub const fn f(v: u8) -> u8 { v } } mod b { pub const fn f(_: u8) -> u8 { 0 } } use a::*; #[cfg(hidden)] use b::f;",
        "f(v)",
        CFG,
    ),
    (
        "field",
        "#[derive(Default, PartialEq)] struct S { a: u8, #[cfg(hidden)] b: f32 }",
        "v + (S::default() == S::default()) as u8",
        CFG,
    ),
    (
        "override",
        "trait T { fn f(self) -> u8 where Self: Sized { 1 } } impl T for u8 { #[cfg(hidden)] fn f(self) -> u8 { 2 } }",
        "v.f()",
        CFG,
    ),
    (
        "own_macro",
        "mod base { pub const fn f(v: u8) -> u8 { v } } use base::*; macro_rules! make { () => { fn f(_: u8) -> u8 { 0 } } } make!();",
        "f(v)",
        "`make!` declares a `f`",
    ),
    (
        "function_from_a_macro",
        "mod base { pub const fn f(v: u8) -> u8 { v } } use base::*; other::items!();",
        "f(v)",
        OTHER_FUNCTION,
    ),
    (
        "generic_from_a_macro",
        "mod base { pub const fn same<T>(v: T) -> T { v } } use base::*; other::items!();",
        "same(v)",
        OTHER_FUNCTION,
    ),
    (
        "constant_from_a_macro",
        "mod base { pub const K: u8 = 1; } use base::*; other::items!();",
        "v + K",
        "another value for `K`",
    ),
    (
        "type_from_a_macro",
        "mod base { pub type Wide = u16; } use base::*; other::items!();",
        "((v as Wide * 300) >> 9) as u8",
        "took this for `u16`",
    ),
    (
        "behind_a_helper",
        "mod base { pub const fn f(v: u8) -> u8 { v } } use base::*; other::items!(); #[helper] fn g(v: u8) -> u8 { f(v) }",
        "g(v)",
        OTHER_FUNCTION,
    ),
    (
        "behind_an_unmarked_function",
        "mod base { pub const K: u8 = 1; } use base::*; other::items!(); const fn g(v: u8) -> u8 { v + K }",
        "g(v)",
        "another value for `K`",
    ),
    (
        "trait_of_another_crate",
        "use other::Ends;",
        "[v, 1].last().map_or(0, |item| item + 0)",
        "MethodThatTheBuildScriptRead",
    ),
    (
        "constant_as_a_pattern",
        "use other::*;",
        "match v { red => 1, _ => 0 }",
        "cannot shadow constants",
    ),
    (
        "glob_over_a_variable",
        "",
        "{ let twice = |v: u8| v * 2; { use other::*; twice(v) } }",
        OTHER_FUNCTION,
    ),
];

const OTHER: &str = "#![allow(nonstandard_style)]
    pub const red: u8 = 3;
    pub fn twice(v: u8) -> u8 { v }
    pub trait Ends { fn last(self) -> Option<u8>; }
    impl Ends for [u8; 2] { fn last(self) -> Option<u8> { None } }
    #[macro_export]
    macro_rules! items {
        () => {
            const fn f(_: u8) -> u8 { 0 }
            fn same<T: Default>(_: T) -> T { T::default() }
            const K: u8 = 2;
            type Wide = u32;
        };
    }";

#[test]
fn rustc_refuses_what_the_script_has_misread() {
    let project = Project::new("confirmation");
    project.append("Cargo.toml", "other = { path = \"other\" }\n");
    project.replace(
        "Cargo.toml",
        "debug = false",
        "debug = false\npanic = \"abort\"",
    );
    project.write(
        "other/Cargo.toml",
        "[package]\nname = \"other\"\nedition = \"2024\"\n",
    );
    project.write("other/src/lib.rs", OTHER);
    project.write(
        "build.rs",
        "fn main() { println!(\"cargo:rustc-cfg=hidden\"); halide_build_support::compile(); }",
    );
    for (name, items, value, _) in CASES {
        let program = format!(
            "#![allow(warnings)] use halide_rt::prelude::*; {items}
            #[pipeline] fn p(input: In<u8, 1>) -> Out<u8, 1> {{ |x| {{ let v = input(x); {value} }} }}
            fn main() {{}}"
        );
        project.write(&format!("examples/{name}.rs"), &program);
    }
    let mut check = project.cargo("check --examples --keep-going --message-format short");
    let output = fail(check.env("HALIDE_PIPELINES", "none"));
    let is_missed = |(name, .., message): &&(&str, &str, &str, &str)| {
        !output
            .lines()
            .any(|line| line.starts_with(&format!("examples/{name}.rs:")) && line.contains(message))
    };
    let missed = Vec::from_iter(CASES.iter().filter(is_missed).map(|(name, ..)| name));
    assert!(missed.is_empty(), "{missed:?}\n{output}");
}

#[test]
fn a_cfg_that_the_script_is_given_chooses_a_type() {
    let project = Project::new("declared");
    project.write(
        "build.rs",
        "fn main() { halide_build_support::Build::new().cfg(\"hidden\", None).compile(); }",
    );
    let (_, items, value, _) = CASES[0];
    project.write(
        "src/main.rs",
        &(items.to_owned()
            + &adder("mean", &format!("{{ let v = 200u8; {value} }}"))
            + &printer(&["mean"])),
    );
    assert_eq!(project.run("run"), "[200]");
}
