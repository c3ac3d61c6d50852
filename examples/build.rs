fn main() {
    let is_strict = std::env::var_os("CARGO_FEATURE_STRICT_MATH").is_some();
    halide_build_support::Build::new()
        .fast_math(!is_strict)
        .compile();
}
