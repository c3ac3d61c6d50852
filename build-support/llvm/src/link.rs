//! Adds a module's buffers and external code to its generated functions.

use super::Error;
use super::handles::{Code, Context, c_string, message};
use halide_ir::{ConstantBuffer, Cpu, ExternalCode, Linkage, Module, Target};
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMDiagnosticInfoRef, LLVMValueRef};
use llvm_sys::{LLVMDiagnosticSeverity, LLVMLinkage, linker};
use std::ffi::{CStr, c_void};
use std::ptr;

pub fn complete<'c>(module: &Module, context: &'c Context, code: &Code<'c>) -> Result<(), Error> {
    for ConstantBuffer { name, bytes } in &module.buffers {
        // SAFETY: LLVM copies the bytes, and both constants belong to the module's context.
        unsafe {
            let contents =
                LLVMConstStringInContext2(context.raw(), bytes.as_ptr().cast(), bytes.len(), 1);
            let size = LLVMConstInt(LLVMInt64TypeInContext(context.raw()), bytes.len() as u64, 0);
            define(code, name, contents)?;
            define(code, &format!("{name}_size"), size)?;
        }
    }
    for external in &module.external_code {
        if let ExternalCode::Llvm { name, bytes } = external {
            let failed = |reason| Error(format!("cannot link {name}: {reason}"));
            link(context, code, bytes).map_err(failed)?;
        }
    }
    let functions = module.functions.iter();
    for function in functions.filter(|function| function.interface.linkage == Linkage::Internal) {
        let name = c_string(&function.name)?;
        // SAFETY: the module is live, and so is a function that it finds.
        unsafe {
            let found = LLVMGetNamedFunction(code.raw(), name.as_ptr());
            if !found.is_null() {
                LLVMSetLinkage(found, LLVMLinkage::LLVMInternalLinkage);
            }
        }
    }
    Ok(())
}

/// # Safety
/// The value is a constant of the module's context.
unsafe fn define(code: &Code<'_>, name: &str, value: LLVMValueRef) -> Result<(), Error> {
    if name.is_empty() || name.contains('\0') || name.starts_with("llvm.") {
        return Err(Error(format!(
            "a buffer cannot be called `{}`",
            name.escape_debug()
        )));
    }
    let (code, symbol) = (code.raw(), c_string(name)?);
    // SAFETY: the module is live, and the global has the type of its value.
    unsafe {
        let rivals =
            [LLVMGetNamedFunction, LLVMGetNamedGlobal].map(|find| find(code, symbol.as_ptr()));
        if rivals.iter().any(|rival| !rival.is_null()) {
            return Err(Error(format!("the module has two things called `{name}`")));
        }
        let global = LLVMAddGlobal(code, LLVMTypeOf(value), symbol.as_ptr());
        LLVMSetInitializer(global, value);
        LLVMSetGlobalConstant(global, 1);
        LLVMSetAlignment(global, 64);
    }
    Ok(())
}

/// Code that names no target takes the module's.
fn link<'c>(context: &'c Context, code: &Code<'c>, bytes: &[u8]) -> Result<(), String> {
    let other = context.parse(bytes)?;
    other.verify()?;
    let [ours, theirs] = [code, &other].map(|code| {
        // SAFETY: the module is live, and its triple is copied at once.
        unsafe {
            CStr::from_ptr(LLVMGetTarget(code.raw()))
                .to_string_lossy()
                .into_owned()
        }
    });
    if !theirs.is_empty() && architecture(&ours) != architecture(&theirs) {
        return Err(format!("it is for {theirs}, and the module is for {ours}"));
    }
    let mut reason = String::new();
    // SAFETY: both modules are of this context, and the linker takes the second over. The handler
    // is removed while `reason` lives.
    let failed = unsafe {
        LLVMSetTarget(other.raw(), LLVMGetTarget(code.raw()));
        LLVMSetDataLayout(other.raw(), LLVMGetDataLayoutStr(code.raw()));
        // With no handler, an error ends the process.
        LLVMContextSetDiagnosticHandler(
            context.raw(),
            Some(record_error),
            (&raw mut reason).cast(),
        );
        let failed = linker::LLVMLinkModules2(code.raw(), other.release());
        LLVMContextSetDiagnosticHandler(context.raw(), None, ptr::null_mut());
        failed
    };
    if failed != 0 { Err(reason) } else { Ok(()) }
}

extern "C" fn record_error(report: LLVMDiagnosticInfoRef, reason: *mut c_void) {
    // SAFETY: LLVM passes a live report, and the string that `link` gave it.
    unsafe {
        if LLVMGetDiagInfoSeverity(report) == LLVMDiagnosticSeverity::LLVMDSError {
            *reason.cast::<String>() = message(LLVMGetDiagInfoDescription(report));
        }
    }
}

fn architecture(triple: &str) -> String {
    Target::new(triple, Cpu::Baseline).arch().to_owned()
}
