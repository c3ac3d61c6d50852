//! Helpers, kernels, constants and types from other packages.

mod changes;
mod mistakes;
mod names;
mod sources;
