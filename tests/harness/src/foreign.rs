//! Code for another machine, run under qemu or Node.

use halide_build_support::llvm::{self, Output};
use halide_core::ir::{Cpu, Module, Target};
use halide_core::with_large_stack;
use halide_rt::runtime::{Dimension, Probe, Usage};
use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};
use tempfile::TempDir;

/// Rust's triple, Debian's triple, and qemu's name for the machine.
const TOOLCHAINS: [[&str; 3]; 5] = [
    ["aarch64-unknown-linux-gnu", "aarch64-linux-gnu", "aarch64"],
    [
        "armv7-unknown-linux-gnueabihf",
        "arm-linux-gnueabihf",
        "arm",
    ],
    [
        "powerpc64le-unknown-linux-gnu",
        "powerpc64le-linux-gnu",
        "ppc64le",
    ],
    ["mipsel-unknown-linux-gnu", "mipsel-linux-gnu", "mipsel"],
    [
        "riscv64gc-unknown-linux-gnu",
        "riscv64-linux-gnu",
        "riscv64",
    ],
];

/// The levels that tests run on, from the baseline up: this machine's, or else those of the triple
/// in `HALIDE_CROSS`, which may end in `:level` to pick one.
pub fn host_targets() -> Vec<Target> {
    let Some(wanted) = env::var("HALIDE_CROSS")
        .ok()
        .filter(|text| !text.is_empty())
    else {
        return llvm::host_targets();
    };
    let (triple, level) = wanted.split_once(':').unwrap_or((&wanted, ""));
    let mut levels = Target::levels(triple);
    levels.retain(|target| level.is_empty() || target.cpu.name() == level);
    assert!(!levels.is_empty(), "{triple} has no level `{level}`");
    levels
}

/// One argument's memory, which the call may change.
pub struct Memory<'a> {
    pub bytes: &'a mut [u8],
    /// The byte at the min corner.
    pub origin: usize,
    /// A scalar has none.
    pub dims: Option<&'a [Dimension]>,
}

/// A program that calls one function.
pub struct Foreign {
    folder: TempDir,
    command: Vec<String>,
}

impl Foreign {
    /// Whether code for this target needs emulating.
    pub fn is_needed(target: &Target) -> bool {
        target.arch() != env::consts::ARCH
    }

    pub fn new(mut module: Module) -> Result<Foreign, Box<dyn Error>> {
        "entry".clone_into(&mut module.functions[0].name);
        let object = with_large_stack(|| llvm::compile(&module, Output::Object))?;
        let folder = TempDir::new()?;
        fs::write(folder.path().join("entry.o"), object)?;
        let command = match module.target.arch() {
            "wasm32" => link_for_node(folder.path())?,
            _ => link_for_qemu(folder.path(), &module.target)?,
        };
        let command = command.split_whitespace().map(String::from).collect();
        Ok(Foreign { folder, command })
    }

    /// The function's code, what it reported, and how it used scratch memory.
    pub fn call(
        &self,
        arguments: &mut [Memory<'_>],
        probe: Probe,
        at_end: bool,
    ) -> Result<(i32, String, Usage), String> {
        let fail_at = probe.fail_at.map_or(-1, |number| number as i64);
        let words = |words: &[i64]| {
            words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>()
        };
        let poison = probe.poison.unwrap_or(0).into();
        let mut input = words(&[poison, fail_at, at_end.into(), arguments.len() as i64]);
        for Memory {
            bytes,
            origin,
            dims,
        } in &*arguments
        {
            let sides = dims.unwrap_or_default().iter();
            let sides: Vec<_> = sides
                .flat_map(|dim| [dim.min, dim.extent, dim.stride])
                .collect();
            input.extend(words(&[
                dims.is_some().into(),
                *origin as i64,
                8 * sides.len() as i64,
            ]));
            input.extend(words(&[&sides[..], &[bytes.len() as i64]].concat()));
            input.extend_from_slice(bytes);
        }
        let mut program = Command::new(&self.command[0]);
        program.current_dir(&self.folder).args(&self.command[1..]);
        let (output, message) = run(&mut program, &input)?;

        let (results, mut rest) = output.split_at(32);
        let result = |place: usize| i64::from_le_bytes(results.as_chunks().0[place]);
        for argument in arguments {
            let bytes;
            (bytes, rest) = rest.split_at(argument.bytes.len());
            argument.bytes.copy_from_slice(bytes);
        }
        let usage = Usage {
            allocations: result(1) as usize,
            live_blocks: result(2) as usize,
            overruns: result(3) as usize,
            ..Usage::default()
        };
        Ok((result(0) as i32, message, usage))
    }
}

/// Gives the command that runs the program.
fn link_for_qemu(folder: &Path, target: &Target) -> Result<String, Box<dyn Error>> {
    static RUNNERS: [OnceLock<Vec<u8>>; TOOLCHAINS.len()] = [const { OnceLock::new() }; _];
    let toolchain = TOOLCHAINS
        .iter()
        .position(|names| names[0] == target.triple);
    let toolchain =
        toolchain.ok_or(format!("there is no way to run code for {}", target.triple))?;
    let [_, debian, machine] = TOOLCHAINS[toolchain];
    let gcc = |arguments: &str, input: &[u8]| {
        let mut gcc = Command::new(format!("{debian}-gcc"));
        run(gcc.current_dir(folder).args(arguments.split(' ')), input)
    };
    if let Some(runner) = RUNNERS[toolchain].get() {
        fs::write(folder.join("runner.o"), runner)?;
    } else {
        gcc("-O1 -c -xc - -o runner.o", include_bytes!("foreign.c"))?;
        let _ = RUNNERS[toolchain].set(fs::read(folder.join("runner.o"))?);
    }
    gcc(
        "-static -Wl,--fatal-warnings runner.o entry.o -lm -o program",
        &[],
    )?;

    // A processor with no more than the level promises, so that a stray instruction traps.
    let processor = match (machine, target.cpu) {
        ("aarch64", Cpu::Baseline) => "-cpu cortex-a53",
        ("aarch64", _) => "-cpu cortex-a76",
        ("arm", Cpu::Baseline) => "-cpu cortex-a9,neon=off",
        ("arm", _) => "-cpu cortex-a8",
        ("ppc64le", _) => "-cpu power8",
        _ => "",
    };
    Ok(format!("qemu-{machine} {processor} ./program"))
}

/// Uses the linker that comes with Rust.
fn link_for_node(folder: &Path) -> Result<String, Box<dyn Error>> {
    let (libraries, _) = run(Command::new("rustc").arg("--print=target-libdir"), &[])?;
    let linker = Path::new(str::from_utf8(&libraries)?.trim()).with_file_name("bin/rust-lld");
    let arguments = "-flavor wasm entry.o -o program --no-entry --export=entry --export=__heap_base \
                     --export-table --growable-table --import-undefined -z stack-size=1048576";
    run(
        Command::new(linker)
            .current_dir(folder)
            .args(arguments.split(' ')),
        &[],
    )?;
    fs::write(folder.join("runner.js"), include_bytes!("foreign.js"))?;
    Ok("node runner.js".to_owned())
}

/// The standard output and the standard error of a program that reads before it writes.
fn run(command: &mut Command, input: &[u8]) -> Result<(Vec<u8>, String), String> {
    let name = command.get_program().display().to_string();
    let cannot = |error| format!("cannot run {name}: {error}");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().map_err(cannot)?;
    let written = child
        .stdin
        .take()
        .map_or(Ok(()), |mut stdin| stdin.write_all(input));
    let output = child.wait_with_output().map_err(cannot)?;
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    if !output.status.success() {
        return Err(format!("{name} ended with {}: {message}", output.status));
    }
    written.map_err(cannot)?;
    Ok((output.stdout, message))
}
