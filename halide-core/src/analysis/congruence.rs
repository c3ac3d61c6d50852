//! Values modulo a constant.

/// The value is `remainder` plus a multiple of `modulus`. A modulus of 0 means that the value is
/// `remainder` itself, and otherwise `0 <= remainder < modulus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Congruence {
    pub modulus: i64,
    pub remainder: i64,
}
