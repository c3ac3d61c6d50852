//! Loads compiled modules into this process, for tests and the fuzzer.

use super::{Error, Output, compile_for};
use crate::device::Devices;
use halide_core::ir::{Cpu, Function, Linkage, Module, Target};
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::orc2::lljit;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::targets::TargetMachine;
use std::ffi::{CStr, CString, c_void};
use std::mem::{self, ManuallyDrop};
use std::ptr;

/// A compiled function, called as `halide_core::ir::Module` describes.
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
    check(unsafe { lljit::LLVMOrcCreateLLJIT(&mut session, ptr::null_mut()) })?;
    let mut jit = Jit {
        session,
        functions: Vec::new(),
    };
    let object = ManuallyDrop::new(MemoryBuffer::create_from_memory_range_copy(&object, "jit"));
    // SAFETY: the session is live, and takes the buffer over.
    check(unsafe {
        let library = lljit::LLVMOrcLLJITGetMainJITDylib(session);
        lljit::LLVMOrcLLJITAddObjectFile(session, library, object.as_mut_ptr())
    })?;
    let is_visible = |function: &&Function| function.interface.linkage != Linkage::Internal;
    for function in module.functions.iter().filter(is_visible) {
        let name = CString::new(&*function.name).map_err(|error| Error(error.to_string()))?;
        let mut address = 0;
        // SAFETY: the session is live and the name ends in a zero.
        check(unsafe { lljit::LLVMOrcLLJITLookup(session, &mut address, name.as_ptr()) })?;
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
        let _ = check(unsafe { lljit::LLVMOrcDisposeLLJIT(self.session) });
    }
}

/// The levels that this machine runs, from the baseline up.
pub fn host_targets() -> Vec<Target> {
    let triple = TargetMachine::get_default_triple();
    let triple = triple.as_str().to_string_lossy();
    let baseline = Target::new(&triple, Cpu::Baseline);
    if baseline.arch() != "x86_64" {
        return vec![baseline];
    }
    let present = TargetMachine::get_host_cpu_features().to_string();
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

fn check(error: LLVMErrorRef) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the error is fresh from LLVM; taking its message consumes it.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(Error(format!("cannot load the generated code: {text}")))
    }
}
