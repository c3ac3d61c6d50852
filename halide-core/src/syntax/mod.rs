//! From a syn tree to a typed pipeline.
