//! Lists and returned values: against rustc, under several schedules, and the ways they are refused.

mod against_rustc;
mod refusals;
mod schedules;
