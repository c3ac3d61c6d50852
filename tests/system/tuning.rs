//! `cargo halide schedule`, `tune` and `picture`.

use crate::command::{halide, output};
use crate::project::*;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

const SMOOTH: &str = "use halide_rt::prelude::*;
// é
#[pipeline]
pub fn smooth(input: In<u8, 2>, gain: u8) -> Out<u8, 2> {
    let rows = |x, y| (0..5).map(|i| input(x + i, y) as u16).sum::<u16>();
    let both = |x, y| ((0..5).map(|i| rows(x, y + i)).sum::<u16>() / 25) as u8 * gain;
    both
}
";
const SLOW: &str = "    #[schedule]\n    {\n        both.reorder([y, x]);\n    }\n    both\n";

fn with_source(name: &str, source: &str) -> Project {
    let project = Project::new(name);
    project.write("src/lib.rs", source);
    project
}

#[test]
fn the_printed_schedule_gives_the_same_code() {
    // With no estimate there would be versions for other sizes, which the block leaves out.
    let estimated = "#[schedule] { both.estimate([1920, 1080]); auto(); }";
    let source = SMOOTH.replace("    both\n", &format!("{estimated}\nboth\n"));
    let project = with_source("scheduled", &source);
    let code = || {
        let assembly = output(&project, "show smooth --asm");
        let is_instruction = |line: &&str| !line.contains("halide_scheduled");
        Vec::from_iter(assembly.lines().filter(is_instruction)).join("\n")
    };
    let (block, automatic) = (output(&project, "schedule smooth"), code());
    assert_has(&block, ".parallel(");
    assert!(!block.contains("auto()"));
    project.replace("src/lib.rs", estimated, &block);
    assert!(code() == automatic, "this gives other code:\n{block}");
    project.run("check");
}

#[test]
fn tuning_changes_a_file_only_when_asked_and_then_only_its_block() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let before = windows(&SMOOTH.replace("    both\n", SLOW));
    let project = with_source("tuned", &before);
    let read = || fs::read_to_string(project.root.join("src/lib.rs")).unwrap();
    let tune = "tune smooth --time 15 --size 300x200 --arg gain=2";
    let printed = output(&project, tune);
    assert_has(&printed, "× as fast");
    assert_has(&printed, "both.estimate([300, 200])");
    assert_eq!(read(), before);

    let printed = output(&project, &format!("{tune} --write"));
    let block: String = printed
        .lines()
        .skip(1)
        .map(|line| format!("    {line}\n"))
        .collect();
    assert_eq!(
        read(),
        windows(&SMOOTH.replace("    both\n", &(block + "    both\n")))
    );
    project.run("check");

    for (arguments, message) in [
        ("--size 0x4", "is not a size"),
        ("--size 90000x90000", "2 GiB or more"),
        ("--size nothing=4x4", "no buffer"),
        ("--arg gain=256", "`gain` takes 1 of u8"),
        ("--image absent.png", "cannot read absent.png"),
    ] {
        assert_has(
            &fail(&mut halide(&project, &format!("tune smooth {arguments}"))),
            message,
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_tuner_outlives_a_crash_and_a_hang_and_gives_its_best_when_interrupted() {
    let project = with_source("upset", &SMOOTH.replace("    both\n", SLOW));
    let mut command = halide(&project, "tune smooth --time 3000 --size 300x200");
    // Cargo replaces itself with the subcommand, so this is the tuner's process.
    let mut tuner = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut errors = BufReader::new(tuner.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    // SAFETY: Each process is a child of this one, or a child of that.
    let signal =
        |process: u32, signal: i32| assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
    for (blow, report) in [
        (libc::SIGILL, "this schedule crashed"),
        (libc::SIGSTOP, "this schedule hung"),
    ] {
        signal(busy_worker(&tuner), blow);
        let warning = errors.find(|line| line.starts_with("warning")).unwrap();
        assert_has(&warning, "a fault in the pipeline compiler");
        assert_has(&warning, report);
    }
    signal(tuner.id(), libc::SIGINT);
    let outcome = tuner.wait_with_output().unwrap();
    assert!(outcome.status.success());
    assert_has(&String::from_utf8_lossy(&outcome.stdout), "× as fast");
}

/// Waits for a worker that has said that it is ready, and has judged a candidate.
#[cfg(target_os = "linux")]
fn busy_worker(tuner: &Child) -> u32 {
    let find = || {
        let threads = fs::read_dir(format!("/proc/{}/task", tuner.id()))
            .unwrap()
            .flatten();
        let children: String = threads
            .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
            .collect();
        let worker = children.split_whitespace().next()?.parse().ok()?;
        let is_worker = fs::read_to_string(format!("/proc/{worker}/cmdline"))
            .ok()?
            .contains("--worker");
        // A process's own count includes that of its finished children, but a thread's does not.
        let writes = |thread: fs::DirEntry| {
            let counts = fs::read_to_string(thread.path().join("io")).ok()?;
            counts
                .lines()
                .find_map(|line| line.strip_prefix("syscw: ")?.parse::<u32>().ok())
        };
        let lines = fs::read_dir(format!("/proc/{worker}/task"))
            .ok()?
            .flatten()
            .filter_map(writes)
            .max()?;
        (is_worker && lines >= 3).then_some(worker)
    };
    std::iter::repeat_with(|| thread::sleep(Duration::from_millis(20)))
        .find_map(|()| find())
        .unwrap()
}

#[test]
fn any_stage_can_be_saved_as_a_picture() {
    let project = with_source("pictured", SMOOTH);
    let ramp = image::GrayImage::from_fn(40, 30, |x, y| [(5 * x + y) as u8].into());
    ramp.save(project.root.join("été.png")).unwrap();
    let open = |name: &str| image::open(project.root.join(name)).unwrap().into_luma8();

    let said = output(&project, "picture smooth rows --image été.png");
    assert_eq!(
        said,
        "rows.png: `rows` over 0..36 × 0..30, from 50 to 1070; black is 50 and white is 1070"
    );
    assert_eq!(
        open("rows.png")[(10, 2)].0,
        [((25 * 10 + 5 * 2) * 255 / 1020) as u8]
    );

    output(
        &project,
        "picture smooth both --image input=été.png --arg gain=1 -o out.png",
    );
    let both = open("out.png");
    assert_eq!((both.dimensions(), both[(7, 3)].0), ((36, 26), [5 * 9 + 5]));
    image::GrayImage::new(20_000, 5)
        .save(project.root.join("wide.jpg"))
        .unwrap();
    assert_has(
        &output(&project, "picture smooth rows --image wide.jpg"),
        "over 0..19996 × 0..5",
    );
    assert_has(
        &fail(&mut halide(&project, "picture smooth nothing")),
        "it has rows, both",
    );

    // The code of a failure is no part of the picture.
    let dividing = |by| SMOOTH.replace("as u16)", &format!("as u16 / {by} as u16)"));
    project.write("src/lib.rs", &dividing("input(x, y)"));
    let mut command = halide(&project, "picture smooth rows --image été.png");
    assert_has(&fail(&mut command), "attempt to divide by zero");
    project.write("src/lib.rs", &dividing("!input(x, y)"));
    output(&project, "picture smooth rows --image été.png");
    assert_eq!(open("rows.png").dimensions(), (36, 30));
}
