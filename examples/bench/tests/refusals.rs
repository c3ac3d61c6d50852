//! The benchmark's command line.

use std::process::Command;

#[test]
fn the_benchmark_refuses_what_it_cannot_run() {
    let cases: [(&[&str], &str); 2] = [
        (&["sepia"], "no workload `sepia`"),
        (&["--peer", "nowhere"], "manifest.json"),
    ];
    for (arguments, expected) in cases {
        let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
        let output = bench.args(arguments).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{errors}");
        assert!(
            errors.lines().count() == 1 && errors.contains(expected),
            "{errors}"
        );
    }
}
