//! From a scheduled pipeline to a module.
