fn main() {
    let has = |feature: &str| std::env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    let skipped: &[&str] = match (has("AUTO"), has("CUDA") || has("OPENCL") || has("SIM")) {
        // A GPU schedule may reorder floats, which only `fast_math` permits.
        _ if has("STRICT_MATH") => &["gpu", "unaided", "estimated", "estimated_gpu"],
        (true, true) => &[],
        (true, false) => &["estimated_gpu"],
        (false, _) => &["unaided", "estimated", "estimated_gpu"],
    };
    halide_build_support::Build::new()
        .fast_math(!has("STRICT_MATH"))
        .skip_schedules(skipped)
        .compile();
}
