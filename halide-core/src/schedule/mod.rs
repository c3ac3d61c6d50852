//! Directives and their legality.
