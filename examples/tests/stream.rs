//! The example that streams a file, under a limit on memory that the system enforces.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use tempfile::tempdir;

const CAP_MIB: usize = 16;
const WIDTH: usize = 8191;
/// That makes the file a little over ten times the cap.
const HEIGHT: usize = 10 * (CAP_MIB << 20) / WIDTH + 1;

/// What it prints, or its error. `limit` is for `ulimit -d`, which counts the heap and the threads' stacks.
fn stream(folder: &Path, limit: &str, arguments: &str) -> Result<String, String> {
    let script = format!("ulimit -d {limit} && exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_stream")]);
    let output = shell
        .current_dir(folder)
        .env("RAYON_NUM_THREADS", "2")
        .output()
        .unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[test]
fn a_file_of_ten_times_the_cap_gives_the_bits_of_one_call() {
    let folder = tempdir().unwrap();
    let (folder, mut rng) = (folder.path(), fastrand::Rng::with_seed(1));
    // Each row is another window on the same noise, which is quicker than drawing all of it.
    let noise = Vec::from_iter((0..WIDTH + HEIGHT).map(|_| rng.u8(..)));
    let mut file = File::create(folder.join("in")).unwrap();
    for row in noise.windows(WIDTH).take(HEIGHT) {
        file.write_all(row).unwrap();
    }

    let cap = (CAP_MIB << 10).to_string();
    let in_strips = format!("in strips --width {WIDTH} --memory {CAP_MIB}");
    let at_once = format!("in whole --width {WIDTH} --memory 1000");
    stream(folder, &cap, &in_strips).unwrap();
    let error = stream(folder, &cap, &at_once).unwrap_err();
    assert!(error.contains("there is no memory"), "{error}");
    let printed = stream(folder, "$(ulimit -d)", &at_once).unwrap();
    assert!(printed.ends_with("strips: 1\n"), "{printed}");

    let [strips, whole] = ["strips", "whole"].map(|name| fs::read(folder.join(name)).unwrap());
    assert_eq!(whole.len(), WIDTH.div_ceil(2) * HEIGHT.div_ceil(2));
    assert!(strips == whole, "the strips differ from the single call");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("in"), [9; 12]).unwrap();
    fs::hard_link(folder.path().join("in"), folder.path().join("link")).unwrap();
    for (arguments, cause) in [
        ("absent out --width 4", "cannot open absent"),
        ("in out --width 5", "12 bytes are not whole rows of 5"),
        ("in ./in --width 4", "would overwrite the input"),
        ("in link --width 4", "would overwrite the input"),
        ("in out --width 4 --memory 0", "raise --memory"),
    ] {
        let error = stream(folder.path(), "$(ulimit -d)", arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(fs::read(folder.path().join("in")).unwrap(), [9; 12]);
}
