//! Every feature of the language, against plain Rust.

#[path = "../common/mod.rs"]
mod common;
mod manual;
mod outside;
mod parts;
mod snippets;
mod tiles;
mod updates;
mod values;
