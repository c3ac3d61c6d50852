//! Turns a lowered module into native code.
//!
//! The generator writes LLVM's text form, which LLVM then parses, optimises and compiles. That
//! needs only a handful of calls into the library, and its parser upgrades the intrinsics that
//! change between versions.

mod arch;
mod byte_picks;
#[cfg(feature = "call")]
pub mod call;
pub mod device;
mod diagnostics;
mod generate;
mod halves;
mod jit;
mod legalize;
mod library;
mod lines;
mod link;
mod machine;
mod negations;
mod passes;
mod text;
mod walk;

pub use diagnostics::Diagnostics;
pub use jit::{Entry, Jit, host_targets, jit, jit_for};
pub use library::VARIABLES;
pub use lines::Lines;

use crate::device::Devices;
use halide_ir::DeviceProgram;
use halide_ir::{Module, Target};
use machine::Machine;
use std::fmt;

/// Compiles a module for its target. The result depends only on the module and LLVM's version.
///
/// It recurses as deeply as the module nests, so call it under `with_large_stack`.
/// It embeds no code for devices.
pub fn compile(module: &Module, output: Output) -> Result<Vec<u8>, Error> {
    compile_for(module, output, &Devices::default())
}

/// As [`compile`], with the kernels' code for these devices.
pub fn compile_for(module: &Module, output: Output, devices: &Devices) -> Result<Vec<u8>, Error> {
    compile_with(module, output, devices, Instruments::default())
}

/// What lets a user see inside a module of one function.
#[derive(Clone, Copy, Default)]
pub struct Instruments<'a> {
    /// The function's name in the profiler's report.
    pub profile: Option<&'a str>,
    pub lines: Option<&'a Lines>,
    /// Is told what LLVM says, such as the size of the function's frames.
    pub diagnostics: Option<&'a Diagnostics>,
}

/// As [`compile_for`], with instruments.
pub fn compile_with(
    module: &Module,
    output: Output,
    devices: &Devices,
    instruments: Instruments<'_>,
) -> Result<Vec<u8>, Error> {
    if !module.submodules.is_empty() {
        let object = |submodule: &Module| compile_for(submodule, Output::Object, devices);
        return compile_for(&module.clone().resolve_submodules(object)?, output, devices);
    }
    let platform = arch::Platform::of(&module.target)?;
    let arch = arch::for_target(&module.target, &platform);
    let is_fast_math = module.functions.iter().all(|function| function.fast_math);
    let quirks = legalize::Quirks::of(&module.target, is_fast_math);
    let machine = Machine::new(&platform, &*arch, quirks)?;
    let unit = machine.unit(&*arch);
    generate::generate(module, &*arch, devices, instruments, &unit)?;
    let unread = Diagnostics::default();
    let diagnostics = instruments.diagnostics.unwrap_or(&unread);
    let compiled = machine.compile(&unit.finish(), output, &|context, code| {
        link::complete(module, context, code)?;
        // Text for people and for other compilers stays free of the attribute that this adds.
        if matches!(output, Output::Object | Output::Assembly) {
            // SAFETY: The context ends when `compile` returns, and `diagnostics` is borrowed past
            // that.
            unsafe { diagnostics.listen(context, code) };
        }
        Ok(())
    })?;
    match diagnostics.first_error() {
        Some(error) => Err(Error(format!(
            "LLVM cannot compile the generated code: {error}"
        ))),
        None => Ok(compiled),
    }
}

/// The kernels as one module of PTX.
pub(crate) fn ptx(program: &DeviceProgram) -> Result<String, Error> {
    let (arch, platform) = (&arch::Nvptx, arch::Nvptx::platform());
    let target = Target::gpu();
    let machine = Machine::new(
        &platform,
        arch,
        legalize::Quirks::of(&target, program.fast_math),
    )?;
    let unit = machine.unit(arch);
    generate::generate_kernels(program, arch, &target, &unit)?;
    let text = machine.compile(&unit.finish(), Output::Assembly, &|_, _| Ok(()))?;
    Ok(negations::hide(&String::from_utf8_lossy(&text)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    /// A position-independent object file with each function and buffer under its name.
    Object,
    Assembly,
    /// LLVM's IR, once optimised.
    LlvmText,
    /// The same, as bitcode.
    Bitcode,
}

/// There is no LLVM, the target cannot be compiled for, or the module is not fully lowered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

/// Opens LLVM, if it is not open yet, and gives its version. The error says how to get an LLVM.
pub fn version() -> Result<Version, Error> {
    Ok(library::get()?.version)
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
