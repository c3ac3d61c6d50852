//! Loads compiled modules into this process, for tests and the fuzzer.

use super::handles::{Bytes, c_string, message, outcome};
use super::{Error, Output, compile_for};
use crate::device::Devices;
use halide_ir::{Cpu, Function, Linkage, Module, Target};
use llvm_sys::orc2::lljit;
use llvm_sys::target_machine::{LLVMGetDefaultTargetTriple, LLVMGetHostCPUFeatures};
use std::ffi::c_void;
use std::{mem, ptr};

/// A compiled function, called as `halide_ir::Module` describes.
pub type Entry =
    unsafe extern "C" fn(runtime: *const c_void, arguments: *const *const c_void) -> i32;

/// Loaded code, which is unloaded when this is dropped.
pub struct Jit {
    session: lljit::LLVMOrcLLJITRef,
    functions: Vec<(String, Entry)>,
}

// SAFETY: after loading, the session is touched only to dispose of it, which any thread may do.
unsafe impl Send for Jit {}
// SAFETY: a shared reference reaches only the list of functions.
unsafe impl Sync for Jit {}

/// Loads the very object that [`compile`](super::compile) makes. The target must be one of [`host_targets`].
pub fn jit(module: &Module) -> Result<Jit, Error> {
    jit_for(module, &Devices::default())
}

/// As [`jit`], with the kernels' code for these devices.
pub fn jit_for(module: &Module, devices: &Devices) -> Result<Jit, Error> {
    let runs_here =
        |host: &Target| host.arch() == module.target.arch() && host.cpu == module.target.cpu;
    if !host_targets().iter().any(runs_here) {
        let (triple, cpu) = (&module.target.triple, module.target.cpu.name());
        return Err(Error(format!(
            "this machine cannot run {triple} at level {cpu}"
        )));
    }
    let object = compile_for(module, Output::Object, devices)?;
    let mut session = ptr::null_mut();
    // SAFETY: a null builder asks for the defaults, under which this process's symbols resolve.
    unsafe { outcome(lljit::LLVMOrcCreateLLJIT(&mut session, ptr::null_mut())) }
        .map_err(failure)?;
    let mut jit = Jit {
        session,
        functions: Vec::new(),
    };
    let object = Bytes::copy_of(&object);
    // SAFETY: the session is live, and takes the buffer over.
    unsafe {
        let library = lljit::LLVMOrcLLJITGetMainJITDylib(session);
        outcome(lljit::LLVMOrcLLJITAddObjectFile(
            session,
            library,
            object.release(),
        ))
        .map_err(failure)?;
    }
    let is_visible = |function: &&Function| function.interface.linkage != Linkage::Internal;
    for function in module.functions.iter().filter(is_visible) {
        let name = c_string(&function.name)?;
        let mut address = 0;
        // SAFETY: the session is live and the name ends in a zero.
        unsafe {
            outcome(lljit::LLVMOrcLLJITLookup(
                session,
                &mut address,
                name.as_ptr(),
            ))
        }
        .map_err(failure)?;
        // SAFETY: the symbol is a generated function, and they all have this signature.
        let entry = unsafe { mem::transmute::<usize, Entry>(address as usize) };
        jit.functions.push((function.name.clone(), entry));
    }
    Ok(jit)
}

impl Jit {
    /// The function of this name, which may be called for as long as `self` lives.
    pub fn function(&self, name: &str) -> Option<Entry> {
        let found = self.functions.iter().find(|(known, _)| known == name);
        found.map(|&(_, entry)| entry)
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the session is live and is not used again.
        let _ = unsafe { outcome(lljit::LLVMOrcDisposeLLJIT(self.session)) };
    }
}

/// The levels that this machine runs, from the baseline up.
pub fn host_targets() -> Vec<Target> {
    // SAFETY: both strings are ours.
    let (triple, present) = unsafe {
        (
            message(LLVMGetDefaultTargetTriple()),
            message(LLVMGetHostCPUFeatures()),
        )
    };
    let baseline = Target::new(&triple, Cpu::Baseline);
    if baseline.arch() != "x86_64" {
        return vec![baseline];
    }
    let has = |feature: &str| {
        let feature = if feature == "bmi1" { "bmi" } else { feature };
        present
            .split(',')
            .any(|entry| entry.strip_prefix('+') == Some(feature))
    };
    [Cpu::Baseline, Cpu::X86V3, Cpu::X86V4]
        .into_iter()
        .map(|cpu| Target::new(&triple, cpu))
        .filter(|target| target.features().into_iter().all(has))
        .collect()
}

fn failure(reason: String) -> Error {
    Error(format!("cannot load the generated code: {reason}"))
}
