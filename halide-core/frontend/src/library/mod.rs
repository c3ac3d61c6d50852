//! The parts of `std` and of `halide-rt` that a body can name, declared in Rust.
//!
//! The front end reads these declarations as it reads a user's crate, so names, methods and traits
//! resolve in one way for both. A function whose body is `{ _ }`, or a trait's method with none, is
//! known to the evaluator by its name. The numeric methods are in the table of `numerics`, and the
//! methods of stages in `infer/stages.rs`.
//!
//! Each item stands at its real path, and each method has its real receiver and owner, because rustc is
//! asked to confirm both.

pub mod absent;

use crate::index::{Index, ModuleId, Namespace};
use crate::infer::Ty;
use halide_ir::Expr;
use halide_ir::numerics::{self, Form};
use std::sync::LazyLock;

/// The number of the file in the library's spans.
pub const FILE: u32 = u32::MAX;

pub const RUNTIME: &str = "halide_rt";

/// The name of a crate that no path can lead to, whose items are in every scope.
pub const PRELUDE: &str = "{prelude}";

/// How a check names the crate `alloc`, which the user's crate may not have declared.
pub const ALLOC_IN_CHECKS: &str = "__halide_rt::language::expansion::alloc";

const STANDARD_CRATES: [&str; 3] = ["std", "core", "alloc"];

const STANDARD: [&str; 6] = [
    include_str!("traits.rs.in"),
    include_str!("numbers.rs.in"),
    include_str!("text.rs.in"),
    include_str!("options.rs.in"),
    include_str!("slices.rs.in"),
    include_str!("iterators.rs.in"),
];

const NUMBERS: [&str; 12] = [
    "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64",
];

pub fn index() -> &'static Index {
    static INDEX: LazyLock<Index> = LazyLock::new(|| Index::of_library(fill));
    &INDEX
}

fn fill(index: &mut Index) {
    let standard = index.add_built_in(&STANDARD_CRATES);
    STANDARD
        .iter()
        .for_each(|text| add_text(index, standard, text));
    add_text(index, standard, &generated());

    let runtime = index.add_built_in(&[RUNTIME]);
    add_text(index, runtime, include_str!("runtime.rs.in"));
    let numeric = index.add_module(
        runtime,
        &syn::parse_quote!(
            pub mod numeric;
        ),
        &[],
    );
    if let Some(numeric) = numeric {
        add_text(index, numeric.id, include_str!("numeric.rs.in"));
        for method in numerics::methods() {
            if matches!(method.form, Form::Extension | Form::Function) {
                index.add_native(numeric.id, method.name, Namespace::Values);
            }
        }
    }

    let prelude = index.add_built_in(&[PRELUDE]);
    add_text(
        index,
        prelude,
        "pub use ::std::prelude::*; pub use ::halide_rt::prelude::*;",
    );
}

fn add_text(index: &mut Index, module: ModuleId, text: &str) {
    let file = syn::parse_file(text).expect("the library is valid Rust");
    index.add_items(module, FILE, &file.items);
}

/// The declarations that follow one pattern: the operators' traits, their `impl`s for `Wrapping` and `Saturating`, and the
/// numbers' modules and widths.
fn generated() -> String {
    let mut operators = String::from(include_str!("ranges.rs.in"));
    operators += "use crate::num::{Saturating, Wrapping};";
    for operator in numerics::Operator::ALL {
        let Some((name, method)) = operator_trait(operator) else {
            continue;
        };
        operators += &format!(
            "pub trait {name}<Rhs = Self> {{ type Output; fn {method}(self, rhs: Rhs) -> Self::Output; }}
             pub trait {name}Assign<Rhs = Self> {{ fn {method}_assign(&mut self, rhs: Rhs); }}"
        );
        for wrapper in ["Wrapping", "Saturating"] {
            operators += &wrapped_operator(wrapper, operator, (name, method));
        }
    }
    let modules = NUMBERS.map(|name| format!("pub mod {name} {{ pub mod consts {{}} }}"));
    let primitives = NUMBERS.join(", ");
    format!(
        "pub mod ops {{ {operators} }} {} {} pub mod primitive {{ pub use {{bool, char, {primitives}}}; }}",
        modules.concat(),
        NUMBERS.map(width).concat()
    )
}

/// The `impl`s of an operator for `Wrapping` or `Saturating`.
fn wrapped_operator(
    wrapper: &str,
    operator: numerics::Operator,
    (name, method): (&str, &str),
) -> String {
    let (manner, symbol) = (wrapper.to_lowercase(), operator.symbol());
    let (right, value) = match (wrapper, name) {
        ("Saturating", "Shl" | "Shr") => return String::new(),
        (_, "Shl" | "Shr") => ("usize", format!("self.0.{manner}_{method}(rhs as u32)")),
        ("Saturating", "Rem") | (_, "BitAnd" | "BitOr" | "BitXor") => {
            ("Self", format!("self.0 {symbol} rhs.0"))
        }
        _ => ("Self", format!("self.0.{manner}_{method}(rhs.0)")),
    };
    let mut impls = format!(
        "impl<T> {name}<{right}> for {wrapper}<T> {{
             type Output = Self;
             fn {method}(self, rhs: {right}) -> Self {{ {wrapper}({value}) }}
         }}
         impl<T> {name}Assign<{right}> for {wrapper}<T> {{
             fn {method}_assign(&mut self, rhs: {right}) {{ self.0 = {value} }}
         }}"
    );
    if right == "Self" {
        impls += &format!(
            "impl<T> {name}Assign<T> for {wrapper}<T> {{
                 fn {method}_assign(&mut self, rhs: T) {{ *self {symbol}= {wrapper}(rhs) }}
             }}"
        );
    }
    impls
}

fn width(number: &str) -> String {
    let size = &number[1..];
    let bytes = size.parse().map_or(8, |bits: usize| bits / 8);
    format!(
        "impl Width for {number} {{ type Signed = i{size}; type Unsigned = u{size}; type Bytes = [u8; {bytes}]; }}"
    )
}

/// The trait and the method of an operator that is not a comparison.
pub fn operator_trait(operator: numerics::Operator) -> Option<(&'static str, &'static str)> {
    use numerics::Operator::*;
    Some(match operator {
        Add => ("Add", "add"),
        Sub => ("Sub", "sub"),
        Mul => ("Mul", "mul"),
        Div => ("Div", "div"),
        Rem => ("Rem", "rem"),
        And => ("BitAnd", "bitand"),
        Or => ("BitOr", "bitor"),
        Xor => ("BitXor", "bitxor"),
        Shl => ("Shl", "shl"),
        Shr => ("Shr", "shr"),
        Eq | Ne | Lt | Le | Gt | Ge => return None,
    })
}

/// The operator of a trait such as `Add` or `AddAssign`.
pub fn operator_of(name: &str) -> Option<numerics::Operator> {
    let name = name.strip_suffix("Assign").unwrap_or(name);
    let is_it = |&operator: &_| operator_trait(operator).is_some_and(|(own, _)| own == name);
    numerics::Operator::ALL.into_iter().find(is_it)
}

pub fn is_standard(crate_name: &str) -> bool {
    STANDARD_CRATES.contains(&crate_name)
}

/// Whether a module of `std` is missing from `core`.
pub fn needs_allocator(module: &str) -> bool {
    matches!(module, "vec" | "borrow")
}

/// A constant of a module such as `std::i32` or `std::f32::consts`, with its type.
pub fn number(index: &Index, module: ModuleId, name: &str) -> Option<(Expr, Ty)> {
    let mut names = index
        .ancestors(module)
        .filter_map(|each| index.module_name(each));
    match (
        &**names.next()?,
        &**names.next()?,
        names.next().map(|it| &**it),
    ) {
        ("consts", owner, Some("std")) => {
            let ty = Ty::primitive(owner)?;
            Some((numerics::mathematical_constant(ty.scalar()?, name)?, ty))
        }
        (owner, "std", None) => associated_constant(&Ty::primitive(owner)?, name),
        _ => None,
    }
}

pub fn has_number(index: &Index, module: ModuleId, name: &str) -> bool {
    name.starts_with(char::is_uppercase) && number(index, module, name).is_some()
}

/// `u8::MAX` and its kin, with its type.
pub fn associated_constant(owner: &Ty, name: &str) -> Option<(Expr, Ty)> {
    if *owner == Ty::Char {
        let letter = [
            ("MIN", char::MIN),
            ("MAX", char::MAX),
            ("REPLACEMENT_CHARACTER", char::REPLACEMENT_CHARACTER),
        ]
        .into_iter()
        .find(|(own, _)| *own == name)?
        .1;
        return Some((
            Expr::int(owner.scalar()?, u32::from(letter).into()),
            Ty::Char,
        ));
    }
    let value = numerics::associated_constant(owner.scalar()?, name)?;
    let is_own = Some(value.scalar()) == owner.scalar();
    Some((
        value,
        if is_own {
            owner.clone()
        } else {
            Ty::Scalar(value.scalar())
        },
    ))
}
