//! Compiles pipelines from source text, without cargo, and checks them against the evaluator.
//!
//! Most tests need one of the functions here, which panic on a failure. [`Program`], [`Lowered`]
//! and [`Native`] are the steps that they are made of.

mod foreign;
pub mod fuzz;
mod guarded;
mod native;
mod program;
mod setup;
mod tile;
mod trial;

pub use foreign::host_targets;
pub use guarded::GuardedMemory;
pub use halide_core::ir::Scalar;
pub use halide_interpret::{Arg, Array, Counters, Interpreter, Region, Stop, Value};
pub use native::Native;
pub use program::{Failure, Lowered, Program};
pub use setup::{Setup, fits_doubtful_reads};
pub use trial::{Outcome, compare};

use halide_core::ir::{Cpu, Target};

/// Whether `HALIDE_LONG` asks for the full matrices.
pub fn is_long() -> bool {
    std::env::var_os("HALIDE_LONG").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Checks every schedule of a pipeline at [`Setup::awkward`] sizes, interpreted and natively.
///
/// One of this machine's levels is used, which the source picks. `HALIDE_LONG` uses them all.
#[track_caller]
pub fn check(source: &str) {
    let mut targets = host_targets();
    if !is_long() {
        targets = vec![targets.swap_remove(source.len() % targets.len())];
    }
    check_with(source, &targets, &Setup::awkward());
}

/// Checks that every schedule accepts the same setups, at least one, and gives the right values.
#[track_caller]
pub fn check_with(source: &str, targets: &[Target], setups: &[Setup]) {
    for target in targets {
        let program = or_panic(Program::parse(source, target));
        let mut first = None;
        for schedule in 0..program.schedules.len() {
            let outcomes = or_panic(or_panic(program.lower(schedule)).check(setups, &mut |_| ()));
            assert!(
                outcomes.contains(&Outcome::Computed),
                "nothing was computed: {outcomes:?}"
            );
            let first = first.get_or_insert_with(|| outcomes.clone());
            let differs = |(a, b): (&Outcome, &Outcome)| a.contradicts(b);
            let disputed = first.iter().zip(&outcomes).position(differs);
            assert_eq!(
                disputed, None,
                "schedules 0 and {schedule} accept different setups"
            );
        }
    }
}

/// The unnamed schedule's code after a pass, for x86-64 v3.
#[track_caller]
pub fn nest(source: &str, pass: &str) -> String {
    let program = or_panic(Program::parse(source, &Target::x86(Cpu::X86V3)));
    or_panic(program.lower(0)).text_after(pass)
}

/// Why the front end or some schedule refuses a program: the tokens at fault, and the message.
#[track_caller]
pub fn refusal(source: &str) -> String {
    let lower_all = |program: Program| {
        (0..program.schedules.len()).try_for_each(|schedule| program.lower(schedule).map(drop))
    };
    match Program::parse(source, &Target::x86(Cpu::X86V3)).and_then(lower_all) {
        Err(refusal @ Failure::Refused { .. }) => refusal.to_string(),
        Err(failure) => panic!("{failure}"),
        Ok(()) => panic!("the program was accepted"),
    }
}

/// The work that the unnamed schedule does for x86-64 v3, on dense outputs of these extents.
#[track_caller]
pub fn counters(source: &str, extents: &[i64]) -> Counters {
    let program = or_panic(Program::parse(source, &Target::x86(Cpu::X86V3)));
    let mut arguments = or_panic(program.arguments(&Setup::sized(extents)));
    let expected = or_panic(program.evaluate(&arguments));
    let lowered = or_panic(program.lower(0));
    let counters = or_panic(Interpreter::default().count(lowered.function(), &mut arguments));
    or_panic(compare(&expected, &arguments, program.tolerance));
    counters
}

/// As `unwrap`, but shows the error's text as it is laid out.
#[track_caller]
pub fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// A pipeline of the gallery, with the modules that it uses.
pub fn gallery_source(name: &str) -> String {
    let gallery = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/src/gallery");
    let module = |name| {
        format!(
            "mod {name} {{\n{}}}\n",
            or_panic(std::fs::read_to_string(format!("{gallery}/{name}.rs")))
        )
    };
    ["colour", "gpu", name].map(module).concat()
}
