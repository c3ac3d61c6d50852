//! The values of constants, in pieces that an expansion can compare with rustc's.

use halide_core::manifest::ConstantCheck;
use quote::ToTokens;
use syn::Expr;

/// Splits a value into numbers and arrays of numbers, which have no padding.
pub fn add_checks(value: &Expr, check: ConstantCheck, checks: &mut Vec<ConstantCheck>) {
    let (parts, is_array) = match value {
        Expr::Array(array) => (&array.elems, true),
        Expr::Tuple(tuple) => (&tuple.elems, false),
        Expr::Struct(record) => {
            return record.fields.iter().for_each(|field| {
                let accessor = format!("{}.{}", check.accessor, field.member.to_token_stream());
                add_checks(
                    &field.expr,
                    ConstantCheck {
                        accessor,
                        ..check.clone()
                    },
                    checks,
                );
            });
        }
        Expr::Reference(reference) => return add_checks(&reference.expr, check, checks),
        _ => {
            let values = number(value).map(|text| vec![text]);
            return checks.extend(values.map(|values| ConstantCheck { values, ..check }));
        }
    };
    if is_array && let Some(values) = parts.iter().map(number).collect() {
        return checks.push(ConstantCheck {
            is_array,
            values,
            ..check
        });
    }
    for (place, part) in parts.iter().enumerate() {
        let accessor = match is_array {
            true => format!("{}[{place}]", check.accessor),
            false => format!("{}.{place}", check.accessor),
        };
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

/// The text of a literal, or of a float's `from_bits`.
fn number(value: &Expr) -> Option<String> {
    let text = value.to_token_stream().to_string();
    match value {
        Expr::Lit(literal) if matches!(literal.lit, syn::Lit::Str(_)) => None,
        Expr::Lit(_) | Expr::Unary(_) => Some(text),
        Expr::Call(call)
            if call
                .func
                .to_token_stream()
                .to_string()
                .ends_with("from_bits") =>
        {
            Some(text)
        }
        _ => None,
    }
}
