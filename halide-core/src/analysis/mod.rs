//! What can be known of an expression: ranges, congruences and monotonicity.
