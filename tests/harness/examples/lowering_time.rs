//! Measures how long lowering takes, pass by pass, in the profile that it is built with.
//!
//! `cargo run -p halide-harness --example lowering_time` compares chains of 20 and 200 stencils.
//! Given files, it times the last pipeline in each instead. `--show` prints the lowered code.

use clap::Parser;
use halide_core::ir::{Cpu, Target};
use halide_core::{lower, with_large_stack};
use halide_harness::Program;
use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Parser)]
struct Options {
    files: Vec<PathBuf>,
    /// Prints the code after this pass.
    #[arg(long)]
    show: Option<String>,
}

/// The most that ten times the stages may multiply the time by.
const GROWTH_LIMIT: f64 = 15.0;

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    for file in &options.files {
        measure(
            &file.display().to_string(),
            &std::fs::read_to_string(file)?,
            &options,
        )?;
    }
    if options.files.is_empty() {
        for (name, schedule) in SCHEDULES {
            let time = |stages| {
                measure(
                    &format!("{stages} {name}"),
                    &chain(stages, schedule),
                    &options,
                )
            };
            let (short, long) = (time(20)?, time(200)?);
            println!(
                "growth: {:.1} times (at most {GROWTH_LIMIT})\n",
                long.div_duration_f64(short)
            );
        }
    }
    Ok(())
}

/// Where each `stage` before the `output` is placed.
const SCHEDULES: [(&str, &str); 3] = [
    ("stencils at the root", "stage.compute_root().parallel(y)"),
    ("stencils in strips", "stage.compute_at(output, strip)"),
    (
        "sliding stencils",
        "stage.store_at(output, strip).compute_at(output, row)",
    ),
];

fn chain(stages: usize, placement: &str) -> String {
    format!(
        "#[pipeline]
        pub fn chain(input: In<f32, 2>) -> Out<f32, 2> {{
            let mut stages = vec![input.repeat_edge()];
            for index in 0..{stages} {{
                let f = stages[index];
                let next = |x, y| f(x - 1, y) + f(x + 1, y) + f(x, y - 1) + f(x, y + 1);
                stages.push(next);
            }}
            let output = stages[{stages}];
            #[schedule]
            {{
                output.split(y, strip, row, 64).parallel(strip).vectorize(x, 8);
                for index in 1..{stages} {{
                    let stage = stages[index];
                    {placement}.vectorize(x, 8);
                }}
            }}
            output
        }}"
    )
}

/// Lowers the unnamed schedule, and prints the passes that took a twentieth of the time or more.
fn measure(name: &str, source: &str, options: &Options) -> Result<Duration, Box<dyn Error>> {
    let target = Target::x86(Cpu::X86V4);
    let program = Program::parse(source, &target)?;
    let mut passes = Vec::new();
    with_large_stack(|| {
        let mut before = thread_time();
        lower::lower_observed(
            &program.pipeline,
            &program.schedules[0],
            &target,
            "run",
            &mut |step| {
                passes.push((step.pass, thread_time() - before));
                if options.show.as_deref() == Some(step.pass) {
                    println!("{}", step.function);
                }
                before = thread_time();
            },
        )
    })
    .map_err(|error| error.message)?;
    let total: Duration = passes.iter().map(|pass| pass.1).sum();
    let slow = passes.iter().filter(|pass| pass.1 >= total / 20);
    let slow: Vec<_> = slow
        .map(|(pass, time)| format!("{pass} {}", time.as_millis()))
        .collect();
    println!("{name}: {} ms ({})", total.as_millis(), slow.join(", "));
    Ok(total)
}

/// Processor time, which other programs' load does not change.
fn thread_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live `timespec`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    assert_eq!(status, 0, "the thread's clock is readable");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
