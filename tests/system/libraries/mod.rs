//! Helpers, kernels, constants and types from other packages.

mod changes;
mod cost;
mod mistakes;
mod names;
mod sources;
