//! The profiler, `dbg!` and line tables.

use crate::project::*;
use std::process::Command;

const STAGES: &str = "use halide_rt::prelude::*;
#[pipeline]
fn mix(input: In<f32, 2>) -> Out<f32, 2> {
    let cheap = |x, y| input(x, y) + 1.0;
    let mut costly = |x, y| cheap(x, y);
    for (x, y) in costly.domain() {
        for _step in 0..300 {
            costly[(x, y)] = costly(x, y).sqrt() + 1.0;
        }
    }
    let output = |x, y| costly(x, y) * 2.0;
    #[schedule]
    {
        cheap.compute_root();
        output.split(x, xo, xi, 64).parallel(y);
        costly.compute_at(output, xo);
    }
    output
}
fn main() {
    let (input, mut output) = (Buffer::new([256, 100]), Buffer::new([256, 100]));
    let mut call = || mix(&input, &mut output).unwrap();
    (0..5).for_each(|_| call());
    for pipeline in halide_rt::Profile::take().pipelines {
        println!(\"{} {} {}\", pipeline.name, pipeline.calls, pipeline.peak_heap_bytes);
        for stage in pipeline.stages {
            let is_most = stage.time > pipeline.time / 2 && stage.threads >= 1.0;
            println!(\"{} {is_most} {} {}\", stage.name, stage.peak_heap_bytes, stage.stack_bytes);
        }
    }
    call();
}
";

#[test]
fn the_profiler_finds_the_costly_stage_and_is_absent_unless_asked_for() {
    let project = Project::new("profiled");
    project.write("src/main.rs", STAGES);
    let plain = succeed(project.cargo("run --quiet").env("HALIDE_DUMP", "dump"));
    assert_eq!((&plain.stdout[..], &plain.stderr[..]), ("", ""));
    let code =
        std::fs::read_to_string(project.root.join("dump/mix.default.baseline/code.ll")).unwrap();
    assert!(!code.contains("store atomic"));

    let profiled = succeed(project.cargo("run --quiet").env("HALIDE_PROFILE", "1"));
    let expected = "mix 5 102400\ncheap false 102400 0\noutput false 0 0\ncostly true 0 256\n(other) false 0 0";
    assert_eq!(profiled.stdout, expected);
    assert_has(&profiled.stderr, "mix: 1 calls of ");
    assert_has(&profiled.stderr, "ms a call  share  threads  peak heap");
}

#[test]
fn dbg_prints_where_it_is_reached_and_changes_no_value() {
    let project = Project::new("printed");
    let source = "use halide_rt::prelude::*;
#[pipeline]
fn noisy(input: In<u8, 1>) -> Out<u8, 1> {
    let place = |x| if x == 1 { dbg!(x + 1) } else { x }.clamp(0, 2);
    let mut sums = |x| input.range(0).map(|i| if x == 0 && i > 0 { dbg!([i, -i])[0] } else { i }).sum::<i32>() as u8;
    for x in sums.domain() {
        if x == 2 {
            sums[x] += dbg!((input(place(x)), 0.5f32, true)).0;
        }
    }
    let output = |x| sums(x) + input(place(x));
    #[schedule(wide)]
    {
        place.compute_root().vectorize(x, 4);
    }
    output
}
fn main() {
    let (input, mut output) = (Buffer::from_fn([3], |[x]| 10 * x as u8), Buffer::new([4]));
    noisy(&input, &mut output).unwrap();
    println!(\"{:?}\", output.as_slice());
    eprintln!(\"--\");
    noisy::wide(&input, &mut output).unwrap();
    println!(\"{:?}\", output.as_slice());
}";
    project.write("src/main.rs", source);
    let report = succeed(&mut project.cargo("run --quiet"));
    assert_eq!(report.stdout, "[3, 23, 43, 23]\n[3, 23, 43, 23]");
    let expected = "\
[noisy, line 4] at (1): x + 1 = 2
[noisy, line 5] at (0): [i, -i] = [1, -1]
[noisy, line 5] at (0): [i, -i] = [2, -2]
[noisy, line 8] at (2): (input(place(x)), 0.5f32, true) = (20, 0.5, true)";
    assert_eq!(report.stderr, format!("{expected}\n--\n{expected}"));
}

#[test]
fn gdb_stops_at_a_stage_s_line_even_after_it_moves() {
    let project = Project::new("lined");
    project.append(
        "Cargo.toml",
        "\n[profile.dev.package.lined]\ndebug = true\n",
    );
    let stop_at = |line: usize| {
        let mut gdb = Command::new("gdb");
        gdb.args([
            "-nx",
            "-batch",
            "-ex",
            &format!("break main.rs:{line}"),
            "-ex",
            "run",
        ]);
        let report = succeed(
            gdb.arg(project.target.join("debug/lined"))
                .current_dir(&project.root),
        );
        assert_has(&report.stdout, &format!("mix () at src/main.rs:{line}"));
        report.stdout
    };
    project.write("src/main.rs", STAGES);
    assert_eq!(project.compiled().len(), 2);
    assert_has(&stop_at(4), "let cheap");
    assert_has(&stop_at(6), "in costly.domain()");

    project.write("src/main.rs", &("\n".repeat(200) + STAGES));
    assert!(project.compiled().is_empty());
    assert_has(&stop_at(211), "let output");
}
