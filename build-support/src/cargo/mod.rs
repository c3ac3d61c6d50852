//! Scans a crate, caches objects and tells cargo what to link.
