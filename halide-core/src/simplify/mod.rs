//! One table of rewrite rules, and its driver.
