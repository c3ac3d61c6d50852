//! The environment is read once, so each case runs in a process of its own.

use crate::fake::{call, pool};
use halide_rt::runtime::{CpuLevel, cpu_level};
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

/// Also the child of the other tests, which read what it prints.
#[test]
fn nested_loops_stay_within_the_thread_count() {
    let [threads, running, most] = [0; 3].map(AtomicI64::new);
    let result = pool(6).install(|| {
        call(|table| {
            threads.store(table.thread_count(), SeqCst);
            table.parallel(0, 8, |table, _| {
                table.parallel(0, 8, |_, _| {
                    most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                    thread::sleep(Duration::from_micros(200));
                    running.fetch_sub(1, SeqCst);
                    0
                })
            })
        })
    });
    println!("{result:?}, {threads:?} threads, {}", cpu_level().name());
    assert!(most.into_inner() <= threads.into_inner());
}

#[track_caller]
fn assert_prints(variable: &str, value: &str, expected: &str) {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["nested_loops_stay_within", "--nocapture"]);
    child.env_remove("HALIDE_THREADS").env_remove("HALIDE_CPU");
    let output = child.env(variable, value).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn halide_threads_is_a_cap() {
    for (value, threads) in [("1", 1), ("3", 3), (" 2\r", 2), ("100", 6), ("", 6)] {
        let expected = format!("Ok(()), {threads} threads");
        assert_prints("HALIDE_THREADS", value, &expected);
    }
}

#[test]
fn halide_cpu_is_a_cap() {
    for level in CpuLevel::ALL {
        let expected = format!("threads, {}", level.min(CpuLevel::detect()).name());
        assert_prints("HALIDE_CPU", level.name(), &expected);
    }
}

#[test]
fn a_senseless_value_is_an_error() {
    let expected = "Err(Environment: HALIDE_THREADS must be a number from 1 up, but is `0`)";
    assert_prints("HALIDE_THREADS", "0", expected);
    assert_prints("HALIDE_THREADS", "many", "but is `many`");
    assert_prints(
        "HALIDE_CPU",
        "avx9",
        "HALIDE_CPU must be baseline, v3 or v4",
    );
}
