//! The simplifier and the analyses: worked cases, random tests against brute force, and proofs.

mod blocks;
mod cases;
mod evaluate;
mod generate;
mod proofs;
mod properties;
mod smt;

/// The seeds of a random test: `count` of them, or thirty times as many in a long run.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count
        * if std::env::var_os("HALIDE_LONG").is_some() {
            30
        } else {
            1
        }
}
