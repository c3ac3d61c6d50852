//! A digest changes with whatever can change the compiled code, and with nothing else.

use super::target;
use halide_core::ir::Digest;
use halide_core::syntax::parse_pipeline;

const SOURCE: &str = "const TABLE: [f32; 2] = [0.0, f32::NAN];
    #[pipeline]
    fn p(input: In<f32, 2>, #[range(0..=9)] #[default(2)] n: i32) -> Out<f32, 2> {
        assert!(n != 4, \"not four\");
        let mut total = |x, y| TABLE[(x & 1) as usize];
        for (x, y) in total.domain() {
            for r in 0..n {
                total[(x, y)] += input(x + r, y);
            }
        }
        let out = |u, v| total(u, v);
        #[schedule]
        {
            out.estimate([640, 480]).specialize(n == 3, |out| { out.vectorize(u, 8); });
        }
        out
    }";

fn digests(source: &str) -> [Digest; 2] {
    let (pipeline, schedules) = parse_pipeline(source, &target()).unwrap();
    [Digest::of(&pipeline), Digest::of(&schedules)]
}

#[test]
fn every_edit_that_matters_changes_the_meaning() {
    let meanings = |source: &str| digests(source).map(|digest| digest.meaning);
    for (old, new) in [
        ("default(2)", "default(7)"),
        ("#[default(2)]", ""),
        ("0..=9", "0..=8"),
        ("#[pipeline]", "#[pipeline(fast_math)]"),
        ("[0.0,", "[-0.0,"),
        ("f32::NAN", "-f32::NAN"),
        ("not four", "never four"),
        ("in 0..n", "in (0..n).rev()"),
        ("for (x, y) in", "#[reassociate] for (x, y) in"),
        // The same stage, but `u` is now the other loop.
        ("|u, v| total(u, v)", "|v, u| total(v, u)"),
        ("480", "48"),
        ("n == 3", "n == 5"),
        ("(u, 8)", "(u, 4)"),
    ] {
        assert_ne!(
            meanings(SOURCE),
            meanings(&SOURCE.replace(old, new)),
            "{new}"
        );
    }
}

#[test]
fn moving_a_pipeline_changes_only_its_places_unless_a_message_has_its_line() {
    assert_ne!(
        digests(SOURCE)[0].meaning,
        digests(&format!("\n\n{SOURCE}"))[0].meaning
    );
    let source = SOURCE.replace("assert!(n != 4, \"not four\");", "");
    for (here, there) in digests(&source)
        .into_iter()
        .zip(digests(&format!("\n\n{source}")))
    {
        assert_eq!(here.meaning, there.meaning);
        assert_ne!(here.places, there.places);
    }
}
