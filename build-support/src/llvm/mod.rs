//! Turns a lowered module into native code.
