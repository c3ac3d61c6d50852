//! Adds a module's buffers and external code to its generated functions.

use crate::Error;
use crate::machine::parse;
use halide_ir::{ConstantBuffer, Cpu, ExternalCode, Linkage, Module, Target};
use inkwell::context::Context;
use inkwell::module::{Linkage as CodeLinkage, Module as Code};
use inkwell::values::BasicValueEnum;
use llvm_sys::core::{
    LLVMContextGetDiagnosticContext, LLVMContextGetDiagnosticHandler,
    LLVMContextSetDiagnosticHandler,
};

/// In bytes: a cache line, and the widest vector.
const BUFFER_ALIGNMENT: u32 = 64;

/// Adds all of `module` that the generator does not write to `code`, which holds its functions.
pub fn complete<'c>(module: &Module, context: &'c Context, code: &Code<'c>) -> Result<(), Error> {
    for ConstantBuffer { name, bytes } in &module.buffers {
        let size = context.i64_type().const_int(bytes.len() as u64, false);
        define(code, name, context.const_string(bytes, false).into())?;
        define(code, &format!("{name}_size"), size.into())?;
    }
    for external in &module.external_code {
        if let ExternalCode::Llvm { name, bytes } = external {
            let failed = |reason| Error(format!("cannot link {name}: {reason}"));
            link(context, code, bytes).map_err(failed)?;
        }
    }
    for function in &module.functions {
        if function.interface.linkage == Linkage::Internal
            && let Some(found) = code.get_function(&function.name)
        {
            found.set_linkage(CodeLinkage::Internal);
        }
    }
    Ok(())
}

fn define<'c>(code: &Code<'c>, name: &str, value: BasicValueEnum<'c>) -> Result<(), Error> {
    if name.is_empty() || name.contains('\0') || name.starts_with("llvm.") {
        return Err(Error(format!(
            "a buffer cannot be called `{}`",
            name.escape_debug()
        )));
    }
    if code.get_function(name).is_some() || code.get_global(name).is_some() {
        return Err(Error(format!("the module has two things called `{name}`")));
    }
    let global = code.add_global(value.get_type(), None, name);
    global.set_initializer(&value);
    global.set_constant(true);
    global.set_alignment(BUFFER_ALIGNMENT);
    Ok(())
}

/// Code that names no target takes the module's.
fn link<'c>(context: &'c Context, code: &Code<'c>, bytes: &[u8]) -> Result<(), String> {
    let other = parse(context, bytes)?;
    other.verify().map_err(|reason| reason.to_string())?;
    let [ours, theirs] =
        [code, &other].map(|code| code.get_triple().as_str().to_string_lossy().into_owned());
    if !theirs.is_empty() && architecture(&ours) != architecture(&theirs) {
        return Err(format!("it is for {theirs}, and the module is for {ours}"));
    }
    other.set_triple(&code.get_triple());
    other.set_data_layout(&code.get_data_layout());
    // inkwell leaves the context with a handler of errors that points into its own stack frame.
    // SAFETY: the context is live, and gets back the handler that it had.
    unsafe {
        let handler = LLVMContextGetDiagnosticHandler(context.raw());
        let state = LLVMContextGetDiagnosticContext(context.raw());
        let linked = code.link_in_module(other);
        LLVMContextSetDiagnosticHandler(context.raw(), handler, state);
        linked.map_err(|reason| reason.to_string())
    }
}

fn architecture(triple: &str) -> String {
    Target::new(triple, Cpu::Baseline).arch().to_owned()
}
