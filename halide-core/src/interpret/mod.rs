//! The evaluator of algorithms and the interpreter of lowered programs.
