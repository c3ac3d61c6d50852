fn main() {
    // These are the gallery's, for its benchmark.
    let skipped = ["unaided", "estimated", "estimated_gpu"];
    halide_build_support::Build::new()
        .skip_schedules(&skipped)
        .compile();
}
