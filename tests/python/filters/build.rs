fn main() {
    halide_build_support::compile();
}
