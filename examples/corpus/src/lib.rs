//! Realistic programs for measuring the automatic scheduler, behind the feature `programs`.
//!
//! Each file holds one pipeline of the same name, needs no other file, and has three schedules:
//!
//! | Schedule | What it is |
//! |---|---|
//! | the default | automatic, with no estimate |
//! | `estimated` | automatic, with a typical size for every buffer |
//! | `hand` | written out by a model from judgement; only those in `held_out` were timed, and a little tuned |
//!
//! The estimates and each scalar's `#[default]` make a valid and typical call. Buffers start at the
//! origin.

#![cfg(feature = "programs")]

pub mod fitted;
pub mod held_out;
