//! Tests of the code generator, on lowered functions that are written by hand.

mod accesses;
mod devices;
mod harness;
mod launches;
mod objects;
mod operators;
mod patterns;
mod platforms;
mod rows;
mod statements;
