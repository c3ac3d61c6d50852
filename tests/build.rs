use std::{env, fs, path::PathBuf};

fn main() {
    // These are the gallery's, for its benchmark.
    let skipped = ["estimated", "estimated_gpu"];
    halide_build_support::Build::new()
        .skip_schedules(&skipped)
        .compile();

    // The same helpers as ordinary functions, which give the expected values.
    let path = "tests/features/snippets.rs";
    println!("cargo::rerun-if-changed={path}");
    let plain = fs::read_to_string(path).unwrap().replace("#[helper]", "");
    let directory = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::write(directory.join("plain_snippets.rs"), plain).unwrap();
}
