//! Tests of the passes after flattening, on loops built by hand and at random.

mod accesses;
mod harness;
mod partition;
mod random;
mod vectorize;
mod verify;
