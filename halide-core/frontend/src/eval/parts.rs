//! Takes a value apart as its [`Layout`] says, and puts one together.
//!
//! The parts have a value's scalars in order, with one difference: inside a pipeline an enum holds
//! the number of its variant, and outside it the discriminant.

use super::Evaluator;
use super::stages::completed;
use super::value::{Value, tag};
use halide_ir::{Expr, Scalar};
use halide_manifest::{Enumeration, Layout};
use std::rc::Rc;

/// The scalars of each part.
pub type PartValues = Vec<Vec<Expr>>;

impl Evaluator<'_> {
    /// `zero` is that of the value's type.
    pub(super) fn take_apart(
        &mut self,
        layout: &Layout,
        zero: &Value,
        value: &Value,
    ) -> PartValues {
        let mut parts = Vec::new();
        self.add_parts(layout, &completed(value, zero), &mut parts);
        parts
    }

    fn add_parts(&mut self, layout: &Layout, value: &Value, parts: &mut PartValues) {
        match (layout, value) {
            (Layout::Element | Layout::Size | Layout::Char, _) => {
                return parts.push(value.leaves());
            }
            (Layout::Reference(pointee), _) => return self.add_parts(pointee, value, parts),
            (Layout::Option(_), &Value::Enum(is_some, _)) => parts.push(vec![is_some]),
            (Layout::Enum(own), &Value::Enum(variant, _)) => {
                parts.push(vec![self.discriminant_among(&discriminants(own), variant)]);
            }
            _ => {}
        }
        for ((_, layout), member) in layout.members().into_iter().zip(members_of(value)) {
            self.add_parts(layout, member, parts);
        }
    }

    /// The value that has these parts. Where `is_used` holds, a call is refused if they make none.
    pub(super) fn put_together(
        &mut self,
        layout: &Layout,
        zero: &Value,
        parts: &mut dyn Iterator<Item = Vec<Expr>>,
        is_used: Expr,
    ) -> Value {
        let own = match layout.own_part("") {
            Some(_) => parts.next().unwrap_or_default(),
            None => Vec::new(),
        };
        let members = layout.members();
        let mut layouts = members.iter().map(|&(_, layout)| layout);
        let mut fields_like = |this: &mut Self, zero: &Value, is_used| {
            let fields = members_of(zero).into_iter().zip(&mut layouts);
            let fields =
                fields.map(|(zero, layout)| this.put_together(layout, zero, parts, is_used));
            zero.with_parts(fields.collect())
        };
        match (layout, zero) {
            (Layout::Element | Layout::Size | Layout::Char, _) => {
                if *layout == Layout::Char {
                    self.require_if(is_used, is_char(own[0]), own[0], "a `char`");
                }
                let mut scalars = own.into_iter();
                zero.map(&mut |zero| scalars.next().unwrap_or(zero))
            }
            (Layout::Reference(pointee), _) => self.put_together(pointee, zero, parts, is_used),
            (_, Value::Enum(_, payloads)) => {
                let variant = match layout {
                    Layout::Enum(declared) => self.variant_of(declared, own[0], is_used),
                    _ => own[0],
                };
                let payloads = payloads.iter().enumerate().map(|(place, payload)| {
                    let is_it = self.algebra.is_variant(variant, place);
                    fields_like(self, payload, is_used.and(is_it))
                });
                Value::Enum(variant, Rc::new(payloads.collect()))
            }
            _ => fields_like(self, zero, is_used),
        }
    }

    /// The number of the variant that has a discriminant. It is some variant's whatever is given,
    /// since nothing checks an enum inside a variant that is not in use.
    fn variant_of(&mut self, declared: &Enumeration, given: Expr, is_used: Expr) -> Expr {
        let values = discriminants(declared);
        let (count, last) = (values.len(), values.len() - 1);
        let (variant, is_valid) = if count > 2 && super::constants::count_up(&values) {
            let steps = (given - values[0]).cast(Scalar::U64);
            let most = Expr::int(Scalar::U64, last as i128);
            (steps.min(most).cast(tag(0, count).scalar()), steps.le(most))
        } else {
            let (mut variant, mut is_valid) = (tag(0, count), given.equals(values[0]));
            for (place, &value) in values.iter().enumerate().skip(1) {
                variant = self
                    .algebra
                    .select(given.equals(value), tag(place, count), variant);
                is_valid = is_valid.or(given.equals(value));
            }
            (variant, is_valid)
        };
        let wanted = format!("a discriminant of `{}`", declared.name);
        self.require_if(is_used, is_valid, given, &wanted);
        self.algebra.tidy(variant)
    }

    /// Rust passes only valid values, so this is for C and for `cargo halide`.
    fn require_if(&mut self, is_used: Expr, is_valid: Expr, given: Expr, wanted: &str) {
        let name = given.as_var().map_or("_", |var| var.name());
        let condition = self.algebra.tidy((!is_used).or(is_valid));
        let rule = format!("`{name}` must be {wanted}");
        self.require(condition, rule, Vec::new(), given);
    }
}

/// In the order of [`Layout::members`].
fn members_of(value: &Value) -> Vec<&Value> {
    let inside = value.parts().into_iter().flat_map(|parts| parts.iter());
    match value {
        Value::Enum(..) => inside.flat_map(members_of).collect(),
        _ => inside.collect(),
    }
}

/// As they are passed.
fn discriminants(declared: &Enumeration) -> Vec<Expr> {
    let scalar = match declared.is_wide() {
        true => Scalar::I64,
        false => Scalar::I32,
    };
    let values = declared.variants.iter().map(|&(_, value)| value);
    values
        .map(|value| Expr::int(scalar, value.into()))
        .collect()
}

fn is_char(code: Expr) -> Expr {
    let at = |letter: char| Expr::int(Scalar::U32, u32::from(letter).into());
    let is_no_surrogate = code.le(at('\u{d7ff}')).or(at('\u{e000}').le(code));
    is_no_surrogate.and(code.le(at(char::MAX)))
}
