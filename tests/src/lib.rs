//! Programs as users write them are in `tests`, and crates built by cargo in `system`.
