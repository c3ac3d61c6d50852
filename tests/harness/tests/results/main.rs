//! Lists and returned values: against rustc, under several schedules, and the ways they are refused.

mod against_rustc;
mod panics;
mod refusals;
mod schedules;
