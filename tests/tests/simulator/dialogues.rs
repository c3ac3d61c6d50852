//! Whole dialogues with the debugger, which runs in another copy of this program.

use crate::pipelines::*;
use expect_test::expect;
use halide_rt::prelude::*;
use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

#[test]
#[ignore = "the other tests debug it"]
fn subject() {
    let input = Buffer::from_fn([9, 5], |[x, y]| x * x * y);
    let mut output = Buffer::new([8, 4]);
    println!("BEGIN");
    match &*env::var("SUBJECT").unwrap_or_default() {
        "race" => _ = crate::count(|i, o| tally::racing(i, o)).map_err(|_| println!("It failed.")),
        "cpu" => slope(&input, 100, &mut output).unwrap(),
        _ => slope::gpu(&input, 100, &mut output).unwrap(),
    }
    println!("The result is {}.\nEND", output[[5, 3]]);
}

fn debuggee(subject: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        "--ignored",
        "--nocapture",
        "--test-threads=1",
        "dialogues::subject",
    ]);
    command.envs([
        ("HALIDE_DEVICE", "sim"),
        ("HALIDE_SIM", "debug,cpu"),
        ("SUBJECT", subject),
    ]);
    command
}

/// What is printed when these commands, with semicolons between them, come through a pipe.
fn dialogue(mut command: Command, commands: &str) -> String {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = commands.replace("; ", "\n");
    child
        .stdin
        .take()
        .unwrap()
        .write_all(lines.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}");
    let text = text
        .split_once("BEGIN\n")
        .unwrap()
        .1
        .split("END")
        .next()
        .unwrap();
    text.replace("tests/simulator/", "").replace('\t', " ")
}

#[test]
fn a_kernel_is_stepped_through_its_inlined_stages() {
    let commands = "break rows(2, 1); continue; step; ; backtrace; print x; print wide; print bias; up; \
        print y; print wide(x + 1, y); list; delete; next; break 40; c; info; info threads; \
        info buffers; x/10 rows; print rows(x + 1, y); p input[11]; info breakpoints; d 2; continue";
    expect![[r#"
        [slope::k0_steps, work item (0, 0, 0), thread (0, 0, 0) of block (0, 0, 0)]
        computing rows(0, 0) at pipelines.rs:39
        39     let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
        (halide) break rows(2, 1)
        Breakpoint 1 at rows(2, 1)
        (halide) continue
        Breakpoint 1
        [slope::k0_steps, work item (7, 0, 0), thread (7, 0, 0) of block (0, 0, 0)]
        computing rows(2, 1) at pipelines.rs:39
        39     let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
        (halide) step
        computing twice(2, 2) at pipelines.rs:31, in the helper doubled
        31     let twice = |x, y| f(x, y) * 2;
        (halide)
        computing wide(2, 2) at pipelines.rs:37
        37     let wide = |x, y| input(x, y) + bias;
        (halide) backtrace
        #0 computing wide(2, 2) at pipelines.rs:37
        #1 computing twice(2, 2) at pipelines.rs:31, in the helper doubled
        #2 computing rows(2, 1) at pipelines.rs:39
        #3 computing steps at pipelines.rs:40
        (halide) print x
        x = 2
        (halide) print wide
        wide = 108
        (halide) print bias
        bias = 100
        (halide) up
        computing twice(2, 2) at pipelines.rs:31, in the helper doubled
        31     let twice = |x, y| f(x, y) * 2;
        (halide) print y
        y = 2
        (halide) print wide(x + 1, y)
        wide(x + 1, y) = 118
        (halide) list
        26     count
        27 }
        28
        29 #[helper]
        30 fn doubled(f: Stage<i32, 2>) -> Stage<i32, 2> {
        31     let twice = |x, y| f(x, y) * 2;
        32     twice
        33 }
        34
        35 #[pipeline]
        (halide) delete
        (halide) next
        computing twice(2, 1) at pipelines.rs:31, in the helper doubled
        31     let twice = |x, y| f(x, y) * 2;
        (halide) break 40
        Breakpoint 2 at line 40
        (halide) c
        Breakpoint 2
        [slope::k0_steps, work item (0, 0, 0), thread (0, 0, 0) of block (0, 0, 0)]
        computing steps(0, 0) at pipelines.rs:40
        40     let steps = |x, y| rows(x + 1, y) - rows(x, y);
        (halide) info
        [slope::k0_steps, work item (0, 0, 0), thread (0, 0, 0) of block (0, 0, 0)]
        2 x 2 x 1 blocks of 10 x 1 x 1 threads, with 48 shared bytes
        (halide) info threads
        threads 0..10: ready
        (halide) info buffers
        steps: global i32, 0..32
        input: global i32, 0..45
        rows: shared i32, 0..10
        (halide) x/10 rows
        rows[0]: 0 2 8 18 32 0 2 8
        rows[8]: 18 32
        (halide) print rows(x + 1, y)
        rows(x + 1, y) = 2
        (halide) p input[11]
        input[11] = 4
        (halide) info breakpoints
        2: line 40
        (halide) d 2
        (halide) continue
        The result is 22.
    "#]]
    .assert_eq(&dialogue(debuggee("gpu"), commands));
}

#[test]
fn work_items_are_switched_and_mistakes_are_answered() {
    let commands = "workitem 3; next; next; workitem 15 1; print x; workitem 0; workitem 99; \
        workitem x; frobnicate; print z; print rows(1); print 1 / 0; print (; x/4 nothing; x rows 99; \
        break; break nowhere; delete 7; frame 9; info nothing";
    expect![[r#"
        [slope::k0_steps, work item (0, 0, 0), thread (0, 0, 0) of block (0, 0, 0)]
        computing rows(0, 0) at pipelines.rs:39
        39     let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
        (halide) workitem 3
        [slope::k0_steps, work item (3, 0, 0), thread (3, 0, 0) of block (0, 0, 0)]
        computing rows(3, 0) at pipelines.rs:39
        39     let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
        (halide) next
        computing steps at pipelines.rs:40
        40     let steps = |x, y| rows(x + 1, y) - rows(x, y);
        => barrier
        (halide) next
        computing steps(3, 0) at pipelines.rs:40
        40     let steps = |x, y| rows(x + 1, y) - rows(x, y);
        (halide) workitem 15 1
        [slope::k0_steps, work item (15, 1, 0), thread (5, 0, 0) of block (1, 1, 0)]
        computing rows(4, 3) at pipelines.rs:39
        39     let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
        (halide) print x
        x = 4
        (halide) workitem 0
        That work item has finished.
        (halide) workitem 99
        There is no such work item: the launch has 20 x 2 x 1.
        (halide) workitem x
        Write `workitem X [Y [Z]]`, with the global ids.
        (halide) frobnicate
        There is no command `frobnicate`. Try `help`.
        (halide) print z
        There is no variable `z` here.
        (halide) print rows(1)
        `rows` has 2 dimensions.
        (halide) print 1 / 0
        That overflows, or divides by 0.
        (halide) print (
        Write `print NAME`, `print STAGE(x - 1, y)` or `print BUFFER[7]`.
        (halide) x/4 nothing
        There is no buffer `nothing` here.
        (halide) x rows 99
        `rows` has the indices 0..10.
        (halide) break
        Write `break LINE`, `break FILE:LINE`, `break STAGE` or `break STAGE(3, _)`.
        (halide) break nowhere
        Breakpoint 1 at nowhere
        Nothing in `slope` matches it, but another pipeline may.
        (halide) delete 7
        There is no breakpoint 7.
        (halide) frame 9
        There is no such frame.
        (halide) info nothing
        There is no `info nothing` here. Try `help`.
    "#]]
    .assert_eq(&dialogue(debuggee("gpu"), commands));
}

#[test]
fn it_stops_at_a_failed_check_with_commands_from_a_file() {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), debuggee("race"));
    let file = folder.path().join("déjà vu.txt");
    fs::write(
        &file,
        "\u{feff}continue\r\n\r\n# Who is it?\r\ninfo locals\r\n",
    )
    .unwrap();
    command.env("HALIDE_SIM_COMMANDS", file);
    expect![[r#"
        [tally::k0_count, work item (0, 0, 0), thread (0, 0, 0) of block (0, 0, 0)]
        updating count(0) at pipelines.rs:9
        9         count[(input(i) % 4) as i32] += 1;
        (halide) continue
        A check failed: a read of count[1] races with a write by another thread
          by work item (3, 0, 0), thread (3, 0, 0) of block (0, 0, 0)
            reading count(1) at pipelines.rs:9
            updating count(1) at pipelines.rs:9
          and the other, work item (1, 0, 0), thread (1, 0, 0) of block (0, 0, 0)
            updating count(1) at pipelines.rs:9
        [tally::k0_count, work item (3, 0, 0), thread (3, 0, 0) of block (0, 0, 0)]
        updating count(1) at pipelines.rs:9
        9         count[(input(i) % 4) as i32] += 1;
        (halide) # Who is it?
        (halide) info locals
        i = 3
        (halide) print input(i)
        input(i) = 1
        (halide) x/4 count
        count[0]: 1 2 1 0
        (halide) continue
        It failed.
        The result is 0.
    "#]]
    .assert_eq(&dialogue(command, "print input(i); x/4 count; continue"));
}

#[test]
fn a_cpu_schedule_is_debugged() {
    let commands = "break twice(3, 2); continue; bt; print twice; delete; break steps(5, 3); c; \
        print rows(x + 1, y); workitem 1; quit";
    expect![[r#"
        [slope, on the CPU]
        computing rows(0, 0) at pipelines.rs:39
        39     let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
        (halide) break twice(3, 2)
        Breakpoint 1 at twice(3, 2)
        (halide) continue
        Breakpoint 1
        [slope, on the CPU]
        computing twice(3, 2) at pipelines.rs:31, in the helper doubled
        31     let twice = |x, y| f(x, y) * 2;
        (halide) bt
        #0 computing twice(3, 2) at pipelines.rs:31, in the helper doubled
        #1 computing rows(3, 1) at pipelines.rs:39
        #2 computing steps at pipelines.rs:40
        (halide) print twice
        twice = 236
        (halide) delete
        (halide) break steps(5, 3)
        Breakpoint 2 at steps(5, 3)
        (halide) c
        Breakpoint 2
        [slope, on the CPU]
        computing steps(5, 3) at pipelines.rs:40
        40     let steps = |x, y| rows(x + 1, y) - rows(x, y);
        (halide) print rows(x + 1, y)
        rows(x + 1, y) = 72
        (halide) workitem 1
        A CPU schedule has no work items.
        (halide) quit
    "#]]
    .assert_eq(&dialogue(debuggee("cpu"), commands));
}

#[cfg(unix)]
#[test]
fn a_terminal_has_line_editing_and_history() {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    use std::ptr::null_mut;

    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: It is given places for the two descriptors, which are then ours alone.
    let (mut terminal, theirs) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()),
            0
        );
        (fs::File::from_raw_fd(ours), fs::File::from_raw_fd(theirs))
    };
    let mut child = (debuggee("gpu").env("TERM", "xterm"))
        .stdin(theirs.try_clone().unwrap())
        .stdout(theirs)
        .spawn()
        .unwrap();
    let mut answer = |keys: &str, wanted: &str| {
        terminal.write_all(keys.as_bytes()).unwrap();
        let mut seen = Vec::new();
        for end in [wanted, "(halide) "] {
            while !seen.ends_with(end.as_bytes()) {
                let mut byte = [0];
                let read = terminal.read_exact(&mut byte);
                assert!(read.is_ok(), "{}", String::from_utf8_lossy(&seen));
                seen.extend(byte);
            }
        }
    };
    answer("", "computing rows(0, 0)");
    answer("print bias\r", "bias = 100");
    // The up arrow recalls the line, which is then added to at its end and at its start.
    answer("\x1b[A + 1\r", "bias + 1 = 101");
    answer("rint 2 * bias\x01p\r", "2 * bias = 200");
    terminal.write_all(b"\x04").unwrap();
    assert!(child.wait().unwrap().success());
}
