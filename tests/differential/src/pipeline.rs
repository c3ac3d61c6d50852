//! A case as the text of a pipeline.

use crate::arguments::Arguments;
use crate::case::Case;
use std::fmt;

/// How `a`, `b`, `c`, `f` and `g` reach the body. The front end treats each way differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Passing {
    /// Read from inputs at `x`, so they are data.
    Inputs,
    /// As scalar arguments, so they can be part of an exact index.
    Parameters,
    /// As literals, and `x` too, so the body is folded at build time.
    Constants,
}

const VARIABLES: [(&str, &str); 5] = [
    ("a", "i32"),
    ("b", "i32"),
    ("c", "i32"),
    ("f", "f32"),
    ("g", "f32"),
];

/// The items, and a pipeline `case` whose output at `x` is the body's value. Only
/// [`Passing::Constants`] uses `constants`.
pub fn source(case: &Case, passing: Passing, constants: &Arguments) -> String {
    let (mut parameters, mut bindings) = (String::new(), String::new());
    for (name, scalar) in VARIABLES {
        match passing {
            Passing::Inputs => {
                parameters += &format!("input_{name}: In<{scalar}, 1>, ");
                bindings += &format!("let {name} = input_{name}(x); ");
            }
            Passing::Parameters => parameters += &format!("{name}: {scalar}, "),
            Passing::Constants => {}
        }
    }
    if passing == Passing::Constants {
        let Arguments { a, b, c, x, f, g } = *constants;
        let (f, g) = (float_literal(f), float_literal(g));
        bindings = format!("let (a, b, c, x, f, g) = ({a}i32, {b}i32, {c}i32, {x}i32, {f}, {g});");
    }
    let Case { items, body, .. } = case;
    format!(
        "use halide_rt::prelude::*;\n{items}\n#[pipeline]\n\
         pub fn case({parameters}) -> Out<i64, 1> {{\n\
         let out = |x: i32| -> i64 {{ {bindings} {{\n{body}\n}} }};\n\
         #[schedule] {{}}\nout\n}}\n"
    )
}

fn float_literal(value: f32) -> String {
    match value {
        f32::INFINITY => "f32::INFINITY".to_owned(),
        f32::NEG_INFINITY => "f32::NEG_INFINITY".to_owned(),
        _ if value.is_nan() => "f32::NAN".to_owned(),
        _ => format!("{value:?}f32"),
    }
}

impl fmt::Display for Passing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
