//! Adds a module's buffers and external code to its generated functions.

use super::Error;
use super::machine::parse;
use halide_core::ir::{ConstantBuffer, Cpu, ExternalCode, Linkage, Module, Target};
use inkwell::context::Context;
use inkwell::llvm_sys::core::LLVMContextSetDiagnosticHandler;
use inkwell::module::{self, Module as Code};
use inkwell::values::{BasicValue, BasicValueEnum};

pub fn complete<'c>(module: &Module, context: &'c Context, code: &Code<'c>) -> Result<(), Error> {
    for ConstantBuffer { name, bytes } in &module.buffers {
        let size = context.i64_type().const_int(bytes.len() as u64, false);
        define(
            code,
            name,
            context.const_string(bytes, false).as_basic_value_enum(),
        )?;
        define(code, &format!("{name}_size"), size.as_basic_value_enum())?;
    }
    for external in &module.external_code {
        if let ExternalCode::Llvm { name, bytes } = external {
            let failed = |reason| Error(format!("cannot link {name}: {reason}"));
            link(context, code, bytes).map_err(failed)?;
        }
    }
    let functions = module.functions.iter();
    let internal = functions.filter(|function| function.interface.linkage == Linkage::Internal);
    for function in internal.filter_map(|function| code.get_function(&function.name)) {
        function.set_linkage(module::Linkage::Internal);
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
    global.set_alignment(64);
    Ok(())
}

/// Code that names no target takes the module's.
fn link<'c>(context: &'c Context, code: &Code<'c>, bytes: &[u8]) -> Result<(), String> {
    let other = parse(context, bytes)?;
    other.verify().map_err(|error| error.to_string())?;
    let [ours, theirs] =
        [code, &other].map(|code| code.get_triple().as_str().to_string_lossy().into_owned());
    if !theirs.is_empty() && architecture(&ours) != architecture(&theirs) {
        return Err(format!("it is for {theirs}, and the module is for {ours}"));
    }
    other.set_triple(&code.get_triple());
    other.set_data_layout(&code.get_data_layout());
    let linked = code.link_in_module(other);
    // SAFETY: the context is live. Linking left it a handler whose data is gone.
    unsafe { LLVMContextSetDiagnosticHandler(context.raw(), None, std::ptr::null_mut()) };
    linked.map_err(|error| error.to_string())
}

fn architecture(triple: &str) -> String {
    Target::new(triple, Cpu::Baseline).arch().to_owned()
}
