//! Loads compiled modules into this process, for `cargo halide`, the tests and the fuzzer.
//!
//! inkwell's own JIT compiles a module afresh, and we want to run the very object that a build would
//! link. Only LLVM's ORC loads objects, and inkwell does not wrap it.

use super::{Error, Output, compile_for, library};
use crate::device::Devices;
use halide_ir::{Cpu, Function, Linkage, Module, Target};
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::support::load_library_permanently;
use inkwell::targets::TargetMachine;
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::orc2::lljit;
use std::env::consts::{ARCH, OS};
use std::ffi::{CStr, CString, c_void};
use std::mem::{self, ManuallyDrop};
use std::ptr;

/// A compiled function, called as [`halide_ir::abi`] describes.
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
    let library = library::get()?;
    let runs_here =
        |here: &Target| here.arch() == module.target.arch() && here.cpu == module.target.cpu;
    if !host_targets().iter().any(runs_here) {
        let (triple, cpu) = (&module.target.triple, module.target.cpu.name());
        return Err(Error(format!(
            "this machine cannot run {triple} at level {cpu}"
        )));
    }
    let object = compile_for(module, Output::Object, devices)?;
    // Objects call `fmod` and the like, which this program may not link but LLVM's library does.
    load_library_permanently(&library.path).map_err(|error| failure(error.to_string()))?;
    let mut session = ptr::null_mut();
    // SAFETY: a null builder asks for the defaults, under which this process's symbols resolve.
    unsafe { outcome(lljit::LLVMOrcCreateLLJIT(&mut session, ptr::null_mut())) }
        .map_err(failure)?;
    let mut jit = Jit {
        session,
        functions: Vec::new(),
    };
    let object = MemoryBuffer::create_from_memory_range_copy(&object, "pipeline");
    // SAFETY: the session is live, and takes the buffer over.
    unsafe {
        let library = lljit::LLVMOrcLLJITGetMainJITDylib(session);
        outcome(lljit::LLVMOrcLLJITAddObjectFile(
            session,
            library,
            ManuallyDrop::new(object).as_mut_ptr(),
        ))
        .map_err(failure)?;
    }
    let is_visible = |function: &&Function| function.interface.linkage != Linkage::Internal;
    for function in module.functions.iter().filter(is_visible) {
        let name = CString::new(&*function.name).map_err(|error| failure(error.to_string()))?;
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

/// The CPU levels that this machine runs, from the baseline up. With no LLVM to ask, only the
/// baseline.
pub fn host_targets() -> Vec<Target> {
    if library::get().is_err() {
        return vec![Target::new(&format!("{ARCH}-unknown-{OS}"), Cpu::Baseline)];
    }
    let triple = match OS {
        // LLVM's own name for it has `arm64` and the system's version, which no triple of Rust has.
        "macos" => format!("{ARCH}-apple-darwin"),
        _ => {
            let triple = TargetMachine::get_default_triple();
            triple.as_str().to_string_lossy().into_owned()
        }
    };
    let present = TargetMachine::get_host_cpu_features().to_string();
    let has = |feature: &str| {
        let feature = if feature == "bmi1" { "bmi" } else { feature };
        present
            .split(',')
            .any(|entry| entry.strip_prefix('+') == Some(feature))
    };
    let mut levels = Target::levels(&triple);
    levels.retain(|level| level.cpu == Cpu::Baseline || level.features().into_iter().all(has));
    levels
}

/// Takes over the outcome of a call.
///
/// # Safety
/// It is null or fresh from LLVM, and is not used again.
unsafe fn outcome(error: LLVMErrorRef) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: taking an error's message consumes it, and the message is ours to free.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

fn failure(reason: String) -> Error {
    Error(format!("cannot load the generated code: {reason}"))
}
