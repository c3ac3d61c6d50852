//! Times the gallery's GPU schedules on the simulator and under Oclgrind, with equal threads.
//!
//! Both look for races and unwritten values. Each time is of a second call, so it leaves out
//! compiling, and each result is compared with the evaluator's. The argument is the number of threads.

use halide_harness::{Program, Setup, compare, gallery_source, host_targets};
use halide_interpret::{Arg, Value};
use std::env;
use std::error::Error;
use std::process::Command;
use std::time::Instant;

const WORKLOADS: [(&str, &[i64]); 3] = [
    ("blur", &[256, 128]),
    ("unsharp", &[128, 64, 3]),
    ("sgemm", &[128, 128]),
];

fn main() -> Result<(), Box<dyn Error>> {
    let argument = env::args().nth(1).unwrap_or("1".to_owned());
    if let Some(&(name, extents)) = WORKLOADS.iter().find(|it| it.0 == argument) {
        println!("{}", seconds(name, extents)?);
        // Oclgrind preloads another LLVM, which shares a static with ours. At a normal exit both would destroy it.
        // SAFETY: It only ends the process, and the line above has been written.
        unsafe { libc::_exit(0) }
    }
    let (threads, program) = (argument.parse::<u32>()?.to_string(), env::current_exe()?);
    println!("workload  size            simulator   Oclgrind   ratio   ({threads} threads)");
    for (name, extents) in WORKLOADS {
        let mut simulator = Command::new(&program);
        simulator.envs([("HALIDE_DEVICE", "sim"), ("RAYON_NUM_THREADS", &threads)]);
        let mut oclgrind = Command::new("oclgrind");
        oclgrind.args(["--data-races", "--uninitialized", "--num-threads", &threads]);
        oclgrind.arg(&program).env("HALIDE_DEVICE", "opencl");
        let (ours, theirs) = (time(simulator.arg(name))?, time(oclgrind.arg(name))?);
        let (size, ratio) = (format!("{extents:?}"), theirs / ours);
        println!("{name:9} {size:14} {ours:8.3} s {theirs:8.3} s {ratio:7.1}");
    }
    Ok(())
}

/// What a child prints, unless it fails or reports anything.
fn time(command: &mut Command) -> Result<f64, Box<dyn Error>> {
    let output = command
        .output()
        .map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() || !output.stderr.is_empty() {
        return Err(format!(
            "{command:?}: {:.2000}",
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
}

fn seconds(name: &str, extents: &[i64]) -> Result<f64, Box<dyn Error>> {
    let program = Program::parse(&gallery_source(name), &host_targets()[0])?;
    let mut schedules = program.schedules.iter();
    let schedule = schedules.position(|it| it.name.as_deref() == Some("gpu"));
    let native = program
        .lower(schedule.ok_or("it has no GPU schedule")?)?
        .native()?;
    let mut arguments = program.arguments(&Setup::sized(extents))?;
    // Small and positive, as the workloads want them.
    for argument in &mut arguments {
        if let Arg::Buffer(array) = argument {
            let values = array.values.iter_mut().enumerate();
            values.for_each(|(at, it)| *it = Value::int(array.scalar, 1 + at as i128 * 7 % 23));
        }
    }
    native.run(&mut arguments.clone())?;
    let (mut results, start) = (arguments.clone(), Instant::now());
    native.run(&mut results)?;
    let seconds = start.elapsed().as_secs_f64();
    compare(&program.evaluate(&arguments)?, &results, program.tolerance)?;
    Ok(seconds)
}
