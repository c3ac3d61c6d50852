//! Tests of the code generator, on lowered functions that are written by hand.

mod accesses;
mod harness;
mod objects;
mod operators;
mod patterns;
mod rows;
mod statements;
