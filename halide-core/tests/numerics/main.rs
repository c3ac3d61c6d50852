//! The elementary functions, constant folding and intervals.

mod accuracy;
mod against_std;
mod intervals;
mod intrinsics;
mod random_expressions;
mod tape;

/// How many cases a seeded test runs.
fn cases(quick: usize, long: usize) -> usize {
    if std::env::var_os("HALIDE_LONG").is_some() {
        long
    } else {
        quick
    }
}
