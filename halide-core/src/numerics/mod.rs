//! The numeric methods and functions, each written once in the IR.
