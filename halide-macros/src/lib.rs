//! The attribute macros that `halide-rt` re-exports.
