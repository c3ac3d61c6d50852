//! Rust's operators, casts and numeric methods, written in the IR.
//!
//! The front end asks [`method`] for a signature while it infers types, and builds the call once
//! they are known. That folds no constants: [`fold_constant`] and [`fold_constants`] do.

mod constants;
mod fixed_point;
mod float;
mod fold;
mod half;
mod integer;
mod intrinsic;
mod math;
mod operators;
mod overflowing;
mod random;
mod signature;
mod table;

pub use constants::{associated_constant, mathematical_constant};
pub use fold::{fold_constant, fold_constants};
pub use intrinsic::{ExpandedSize, Intrinsic, expander};
pub use operators::{Operator, binary, cast, converts_losslessly, literal, negate, not};
pub use signature::{Form, Method, Slot, Types};

/// The method, associated function or free function of this name. A name has one signature.
pub fn method(name: &str) -> Option<&'static Method> {
    methods().find(|method| method.name == name)
}

/// Every method, associated function and free function.
pub fn methods() -> impl Iterator<Item = &'static Method> {
    table::TABLES.iter().flat_map(|table| table.iter())
}
