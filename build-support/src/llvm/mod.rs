//! Turns a lowered module into native code.
//!
//! The generator writes LLVM's text form, which LLVM then parses, optimises and compiles. That
//! needs only a handful of calls into the library, and its parser upgrades the intrinsics that
//! change between versions.

mod arch;
mod generate;
mod jit;
mod legalize;
mod machine;
mod passes;
mod text;

pub use jit::{Entry, Jit, host_targets, jit};

use halide_core::ir::Module;
use machine::Machine;
use std::fmt;

/// Compiles a module for its target. The result depends only on the module and LLVM's version.
///
/// It recurses as deeply as the module nests, so call it under `with_large_stack`.
pub fn compile(module: &Module, output: Output) -> Result<Vec<u8>, Error> {
    passes::configure();
    let platform = arch::Platform::of(&module.target)?;
    let arch = arch::for_target(&module.target, &platform);
    let is_fast_math = module.functions.iter().all(|function| function.fast_math);
    let quirks = legalize::Quirks::of(&module.target, is_fast_math);
    let machine = Machine::new(&platform, &*arch, quirks)?;
    let unit = machine.unit(&*arch);
    generate::generate(module, &*arch, &unit)?;
    machine.compile(&unit.finish(), output)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    /// A position-independent object file that exports each function under its name.
    Object,
    Assembly,
    /// LLVM's IR, once optimised.
    LlvmText,
}

/// A target that cannot be compiled for, or a module that is not fully lowered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

/// The version of the LLVM that is loaded.
pub fn version() -> Version {
    let (major, minor, patch) = inkwell::support::get_llvm_version();
    Version {
        major,
        minor,
        patch,
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
