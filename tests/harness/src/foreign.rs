//! Code for another machine, run under qemu or Node.
//!
//! An emulator takes longer to start than most calls to run, so one stays up and loads each function.

use halide_core::ir::{Cpu, Module, Target};
use halide_core::with_large_stack;
use halide_llvm::{self as llvm, Output};
use halide_rt::runtime::{Dimension, Probe, Usage};
use std::error::Error;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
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
    /// Those of the buffer, and then those of its whole. A scalar has none.
    pub dims: Option<&'a [Dimension]>,
    pub component_stride: i64,
    /// Receives the items, if the argument is a list.
    pub list: &'a mut Vec<u8>,
}

/// One function, as a shared library or a WebAssembly module.
pub struct Foreign {
    folder: TempDir,
    target: Target,
}

/// The emulators that wait for a call. They end when this process closes their input.
static IDLE: Mutex<Vec<(Target, Child)>> = Mutex::new(Vec::new());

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
        link(folder.path(), &module.target)?;
        let target = module.target;
        Ok(Foreign { folder, target })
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
        let path = self.folder.path().join("entry");
        let path = path.as_os_str().as_encoded_bytes();
        let mut input = [&words(&[path.len() as i64]), path].concat();
        input.extend(words(&[
            poison,
            fail_at,
            at_end.into(),
            arguments.len() as i64,
        ]));
        for Memory {
            bytes,
            origin,
            dims,
            component_stride,
            ..
        } in &*arguments
        {
            let sides = dims.unwrap_or_default().iter();
            let sides: Vec<_> = sides
                .flat_map(|dim| [dim.min, dim.extent, dim.stride])
                .collect();
            input.extend(words(&[
                dims.is_some().into(),
                *origin as i64,
                *component_stride,
                8 * sides.len() as i64,
            ]));
            input.extend(words(&[&sides[..], &[bytes.len() as i64]].concat()));
            input.extend_from_slice(bytes);
        }

        let idle = || IDLE.lock().expect("nothing panics under this lock");
        let found = idle()
            .extract_if(.., |(target, _)| *target == self.target)
            .next();
        let mut emulator = found.map_or_else(|| start(&self.target), |(_, child)| Ok(child))?;
        match exchange(&mut emulator, &input, arguments) {
            Ok(answer) => {
                idle().push((self.target.clone(), emulator));
                Ok(answer)
            }
            Err(_) => {
                let ended = emulator
                    .wait_with_output()
                    .map_err(|error| error.to_string())?;
                let message = String::from_utf8_lossy(&ended.stderr);
                Err(format!(
                    "the emulator ended with {}: {message}",
                    ended.status
                ))
            }
        }
    }
}

fn exchange(
    emulator: &mut Child,
    input: &[u8],
    arguments: &mut [Memory<'_>],
) -> io::Result<(i32, String, Usage)> {
    emulator
        .stdin
        .as_mut()
        .expect("it is piped")
        .write_all(input)?;
    let output = emulator.stdout.as_mut().expect("it is piped");
    let mut results = [[0; 8]; 5];
    output.read_exact(results.as_flattened_mut())?;
    let [code, allocations, live_blocks, overruns, length] = results.map(i64::from_le_bytes);
    let mut message = vec![0; length as usize];
    output.read_exact(&mut message)?;
    for argument in arguments {
        output.read_exact(argument.bytes)?;
        // How many bytes were delivered to it as a list, or -1 if none were.
        let mut length = [0; 8];
        output.read_exact(&mut length)?;
        if let Ok(length) = usize::try_from(i64::from_le_bytes(length)) {
            argument.list.resize(length, 0);
            output.read_exact(argument.list)?;
        }
    }
    let usage = Usage {
        allocations: allocations as usize,
        live_blocks: live_blocks as usize,
        overruns: overruns as usize,
        ..Usage::default()
    };
    Ok((code as i32, String::from_utf8_lossy(&message).into(), usage))
}

/// Debian's triple, and qemu's name for the machine.
fn toolchain(target: &Target) -> Result<[&'static str; 2], String> {
    let found = TOOLCHAINS
        .into_iter()
        .find(|names| names[0] == target.triple);
    let unknown = || format!("there is no way to run code for {}", target.triple);
    found.map(|[_, names @ ..]| names).ok_or_else(unknown)
}

/// Makes `entry` of `entry.o`. For WebAssembly it uses the linker that comes with Rust.
fn link(folder: &Path, target: &Target) -> Result<(), String> {
    let (linker, options) = if target.arch() == "wasm32" {
        let libraries = run(Command::new("rustc").arg("--print=target-libdir"))?;
        let options = "-flavor wasm --no-entry --export=entry --export=__heap_base --export-table \
                       --growable-table --import-undefined -z stack-size=1048576 entry.o";
        (
            Path::new(libraries.trim()).with_file_name("bin/rust-lld"),
            options,
        )
    } else {
        let options = "-shared -nostdlib -fno-use-linker-plugin -Wl,--fatal-warnings entry.o -lgcc";
        (format!("{}-gcc", toolchain(target)?[0]).into(), options)
    };
    let mut command = Command::new(linker);
    run(command
        .current_dir(folder)
        .args(options.split(' '))
        .args(["-o", "entry"]))
    .map(drop)
}

fn start(target: &Target) -> Result<Child, String> {
    let folder = TempDir::new().map_err(|error| error.to_string())?;
    let mut command;
    if target.arch() == "wasm32" {
        command = Command::new("node");
        command.args(["-e", include_str!("foreign.js")]);
    } else {
        let [debian, machine] = toolchain(target)?;
        let source = folder.path().join("runner.c");
        fs::write(&source, include_bytes!("foreign.c")).map_err(|error| error.to_string())?;
        fs::write(folder.path().join("abi.h"), halide_c::ABI_HEADER)
            .map_err(|error| error.to_string())?;
        let options = "-O1 runner.c -o runner -Wl,--no-as-needed -lm -ldl".split(' ');
        run(Command::new(format!("{debian}-gcc"))
            .current_dir(&folder)
            .args(options))?;
        // A processor with no more than the level promises, so that a stray instruction traps.
        let processor = match (machine, target.cpu) {
            ("aarch64", Cpu::Baseline) => "-cpu cortex-a53",
            ("aarch64", _) => "-cpu cortex-a76",
            ("arm", Cpu::Baseline) => "-cpu cortex-a9,neon=off",
            ("arm", _) => "-cpu cortex-a8",
            ("ppc64le", _) => "-cpu power8",
            _ => "",
        };
        command = Command::new(format!("qemu-{machine}"));
        command
            .args(processor.split_whitespace())
            .arg("-L")
            .arg(format!("/usr/{debian}"));
        command.arg(folder.path().join("runner"));
    }
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let name = command.get_program().display().to_string();
    let cannot = |error| format!("cannot run {name}: {error}");
    let mut child = command.spawn().map_err(cannot)?;
    // The runner sends a byte once it no longer needs its file.
    child
        .stdout
        .as_mut()
        .expect("it is piped")
        .read_exact(&mut [0])
        .map_err(cannot)?;
    Ok(child)
}

/// The standard output of a program that must succeed.
fn run(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| format!("cannot run {name}: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(format!(
            "{name} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        )),
    }
}
