//! The intermediate representation, from the algorithm to the lowered module.
//!
//! A [`Pipeline`] is the algorithm: stages, each defined by [`Expr`]s that read other stages by their
//! coordinates. A [`Schedule`] is a list of directives about it. Lowering makes of the two a
//! [`Function`], whose [`Stmt`]s are loops, allocations and stores, and a [`Module`] gathers functions
//! into one object file. Expressions are the same type throughout, and each [`Kind`] says from which
//! pass on it no longer occurs. [`verify()`] checks a function after any pass.

pub mod abi;
mod array;
mod build;
mod closure;
mod device;
mod device_code;
mod digest;
mod directive;
mod expr;
mod failure;
mod fold;
mod html;
mod interface;
mod iteration;
mod module;
pub mod numerics;
mod origins;
mod outline;
pub mod payload;
mod pipeline;
mod print;
mod stmt;
mod target;
mod traverse;
mod types;
mod var;
mod verify;
mod walk;

pub use abi::ErrorCode;
pub use closure::{closure_of, closure_of_block};
pub use device::*;
pub use device_code::*;
pub use digest::{Digest, StableHasher};
pub use directive::*;
pub use expr::*;
pub use failure::{Clearance, FAILURE, FailureCause};
pub use html::html;
pub use interface::*;
pub use iteration::*;
pub use module::*;
pub use numerics::Intrinsic;
pub use origins::*;
pub use outline::outline;
pub use pipeline::*;
pub use print::{BlockText, ExprText};
pub use stmt::*;
pub use target::*;
pub use traverse::Rewriter;
pub use types::*;
pub use var::*;
pub use verify::{verify, verify_scalar_kernels};
pub use walk::{for_each_expr, for_each_stmt, has_threads, map_exprs};

/// A hash map whose order is the same in every run.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
/// A hash set whose order is the same in every run.
pub type Set<T> = rustc_hash::FxHashSet<T>;
