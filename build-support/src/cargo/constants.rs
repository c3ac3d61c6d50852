//! Constants as Rust's text, which an expansion compares with what rustc computes.

use halide_core::ir::{Expr, Kind, Scalar};
use halide_core::manifest::ConstantCheck;
use halide_core::syntax::Constant;

/// Splits a value into scalars and arrays of scalars, which have no padding.
pub fn add_checks(value: &Constant, check: ConstantCheck, checks: &mut Vec<ConstantCheck>) {
    let scalar = |value: &Constant| match value {
        Constant::Scalar(expr) => literal(*expr),
        _ => None,
    };
    let (parts, is_array) = match value {
        Constant::Scalar(_) => {
            return checks.extend(scalar(value).map(|text| ConstantCheck {
                values: vec![text],
                ..check
            }));
        }
        Constant::Array(parts) => (parts, true),
        Constant::Tuple(parts) => (parts, false),
    };
    if is_array && let Some(values) = parts.iter().map(scalar).collect() {
        return checks.push(ConstantCheck {
            is_array,
            values,
            ..check
        });
    }
    for (place, part) in parts.iter().enumerate() {
        let step = if is_array {
            format!("[{place}]")
        } else {
            format!(".{place}")
        };
        let accessor = format!("{}{step}", check.accessor);
        add_checks(
            part,
            ConstantCheck {
                accessor,
                ..check.clone()
            },
            checks,
        );
    }
}

/// Integers have no suffix, because the IR does not tell `usize` from the other types.
fn literal(value: Expr) -> Option<String> {
    Some(match (value.kind(), value.scalar()) {
        (Kind::Int(value), Scalar::Bool) => (*value != 0).to_string(),
        (Kind::Int(value), scalar) if scalar.is_integer() => value.to_string(),
        (Kind::Float(bits), scalar) => {
            let value = f64::from_bits(*bits);
            match scalar {
                // rustc's NaN may have another payload.
                _ if value.is_nan() => return None,
                Scalar::F32 => format!("f32::from_bits({})", (value as f32).to_bits()),
                _ => format!("f64::from_bits({bits})"),
            }
        }
        _ => return None,
    })
}
