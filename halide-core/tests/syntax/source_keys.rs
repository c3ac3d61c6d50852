//! Prebuilt archives find their code by these keys, in every later release.

use halide_core::syntax::{Index, Options};

const SOURCE: &str = r#"
    use std::f32::consts::PI as TURN;
    type Pixel = u8;
    const SPARE: u8 = 0;
    mod near { pub const GAIN: u8 = 1; #[helper] pub fn first(v: u8) -> u8 { v * GAIN } }
    mod far { pub const GAIN: u8 = 2; #[helper] pub fn second(v: u8) -> u8 { v + GAIN } }
    unsafe extern "C" { #[link_name = "abs"] safe fn size(v: i32) -> i32; fn other(v: Spare); }
    #[pipeline]
    fn p(input: In<u8, 1>) -> Out<u8, 1> {
        use far::second;
        assert!(input.width() > 0, "it is empty");
        |x| second(near::first(input(size(x) & 7))) ^ (TURN as u8) ^ (Pixel::MAX as u8)
    }"#;

fn key(source: &str) -> u64 {
    let options = Options {
        keeps_sources: true,
        ..Options::default()
    };
    let mut index = Index::new(options, Default::default());
    let pipelines = index.add_items(Index::ROOT, 0, &syn::parse_file(source).unwrap().items);
    let elaborated = index.elaborate(pipelines[0], 0, &[]).unwrap();
    index.source_key(pipelines[0], &elaborated.notes).unwrap()
}

fn key_after(old: &str, new: &str) -> u64 {
    assert!(SOURCE.contains(old), "{old}");
    key(&SOURCE.replace(old, new))
}

/// If this fails, archives that users have committed no longer open. Do not update the number.
#[test]
fn a_key_never_changes() {
    assert_eq!(key(SOURCE), 10031250774558896472);
}

#[test]
fn a_key_ignores_what_the_pipeline_does_not_name() {
    for (old, new) in [
        ("\n", "\r\n  // Remark.\n"),
        (
            "SPARE: u8 = 0;",
            "SPARE: u8 = 1; mod added { #[helper] fn f() { const A: u8 = 0; } }",
        ),
        ("#[pipeline]", "/// Words.\n#[pipeline] pub"),
        ("v: Spare", "v: Pixel"),
    ] {
        assert_eq!(key_after(old, new), key(SOURCE), "{new}");
    }
}

#[test]
fn a_key_follows_all_that_the_pipeline_names() {
    for (old, new) in [
        ("& 7", "& 3"),
        ("#[pipeline]", "#[pipeline(fast_math)]"),
        ("it is empty", "it is  empty"),
        ("v + GAIN", "v - GAIN"),
        ("u8 = 2", "u8 = 3"),
        ("PI as", "E as"),
        ("Pixel = u8", "Pixel = i8"),
        ("\"abs\"", "\"ffs\""),
        ("pub const GAIN: u8 = 2;", "use super::near::GAIN;"),
    ] {
        assert_ne!(key_after(old, new), key(SOURCE), "{new}");
    }
    let swapped = SOURCE
        .replace("= 1", "= 9")
        .replace("= 2", "= 1")
        .replace("= 9", "= 2");
    assert_ne!(key(&swapped), key(SOURCE));
}

#[test]
fn a_key_follows_the_methods_that_are_called() {
    let source = "struct Gain(u8);
        #[helper] impl Gain { fn apply(&self, v: u8) -> u8 { v * self.0 } fn spare(&self) -> u8 { 1 } }
        #[pipeline] fn p(input: In<u8, 1>) -> Out<u8, 1> { |x| Gain(2).apply(input(x)) }";
    assert_ne!(key(&source.replace("v * self", "v + self")), key(source));
    assert_eq!(key(&source.replace("{ 1 }", "{ 2 }")), key(source));
}
