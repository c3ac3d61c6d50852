//! The fuzzer: random pipelines under random schedules, as source text, against the evaluator.
//!
//! A seed makes a [`Case`]. A [`Worker`] runs it in another process, so that a crash or a hang is
//! a failure like any other, and [`shrink`] reduces a failure to a small program.

mod algorithm;
mod campaign;
mod case;
mod control;
mod dice;
mod expression;
mod iteration;
mod kernels;
mod loops;
mod model;
mod results;
mod scan;
mod schedule;
mod shrink;
mod smooth;
mod update;
mod worker;

pub use campaign::{Campaign, Tally};
pub use case::{Case, Style};
pub use shrink::shrink;
pub use worker::{Fault, Report, Worker, serve};
