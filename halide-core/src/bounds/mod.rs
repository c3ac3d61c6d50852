//! Symbolic intervals of expressions.
