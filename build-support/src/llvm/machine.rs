//! LLVM's side of the work: parsing, optimising and emitting.

use super::arch::{Architecture, Platform};
use super::legalize::Quirks;
use super::passes::PASSES;
use super::text::Unit;
use super::{Error, Output, version};

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::llvm_sys::{core, ir_reader};
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    self, FileType, InitializationConfig, RelocMode, TargetMachine, TargetMachineOptions,
    TargetTriple,
};
use std::ffi::CStr;
use std::ptr;
use std::sync::Once;

/// Work on a module that has just been parsed.
pub type Prepare<'a> = dyn for<'c> Fn(&'c Context, &Module<'c>) -> Result<(), Error> + 'a;

pub struct Machine(TargetMachine, Quirks);

impl Machine {
    pub fn new(
        platform: &Platform,
        arch: &dyn Architecture,
        quirks: Quirks,
    ) -> Result<Machine, Error> {
        register_back_ends();
        let triple = TargetTriple::create(&platform.triple);
        let options = TargetMachineOptions::new()
            .set_cpu(arch.cpu())
            .set_features(arch.features())
            .set_abi(platform.abi)
            .set_level(OptimizationLevel::Default)
            .set_reloc_mode(if platform.is_static {
                RelocMode::Static
            } else {
                RelocMode::PIC
            });
        let back_end = targets::Target::from_triple(&triple).ok();
        let machine = back_end
            .and_then(|back_end| back_end.create_target_machine_from_options(&triple, options));
        let missing = || Error(format!("this LLVM cannot compile for {}", platform.triple));
        machine
            .map(|machine| Machine(machine, quirks))
            .ok_or_else(missing)
    }

    /// An empty module for this machine.
    pub fn unit(&self, arch: &dyn Architecture) -> Unit {
        let data = self.0.get_target_data();
        let (layout, triple) = (data.get_data_layout(), self.0.get_triple());
        let [layout, triple] = [layout.as_str(), triple.as_str()].map(CStr::to_string_lossy);
        // Estimates of reciprocals differ between makers of processors, so none is used.
        let preamble = format!(
            "target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n\
             attributes #0 = {{ nounwind uwtable \"reciprocal-estimates\"=\"none\" {} }}\n",
            arch.attributes()
        );
        Unit::new(
            preamble,
            data.get_pointer_byte_size(None) * 8,
            version().major,
        )
    }

    pub fn compile(
        &self,
        text: &str,
        output: Output,
        prepare: &Prepare<'_>,
    ) -> Result<Vec<u8>, Error> {
        let context = Context::create();
        let module = parse(&context, text.as_bytes()).map_err(rejected)?;
        prepare(&context, &module)?;
        // SAFETY: the context is live. Only parsing needs names, and the passes are quicker without.
        unsafe { core::LLVMContextSetDiscardValueNames(context.raw(), 1) };
        module.verify().map_err(rejected)?;
        module
            .run_passes(PASSES, &self.0, PassBuilderOptions::create())
            .map_err(rejected)?;
        self.1.apply(&module).map_err(rejected)?;
        let file_type = match output {
            Output::LlvmText => return Ok(module.print_to_string().to_bytes().to_vec()),
            Output::Bitcode => return Ok(module.write_bitcode_to_memory().as_slice().to_vec()),
            Output::Assembly => FileType::Assembly,
            Output::Object => FileType::Object,
        };
        let file = self.0.write_to_memory_buffer(&module, file_type);
        Ok(file.map_err(rejected)?.as_slice().to_vec())
    }
}

/// Registering is not safe beside a lookup on another thread, so it is all done at once.
fn register_back_ends() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let parts = InitializationConfig::default();
        targets::Target::initialize_x86(&parts);
        targets::Target::initialize_aarch64(&parts);
        targets::Target::initialize_arm(&parts);
        targets::Target::initialize_power_pc(&parts);
        targets::Target::initialize_riscv(&parts);
        targets::Target::initialize_mips(&parts);
        targets::Target::initialize_loongarch(&parts);
        targets::Target::initialize_webassembly(&parts);
        targets::Target::initialize_nvptx(&parts);
    });
}

fn rejected(message: impl ToString) -> Error {
    let message = message.to_string();
    Error(format!("LLVM rejected the generated code: {message}"))
}

/// Takes LLVM's text or its bitcode.
pub(super) fn parse<'c>(context: &'c Context, bytes: &[u8]) -> Result<Module<'c>, String> {
    let buffer = MemoryBuffer::create_from_memory_range_copy(bytes, "pipeline");
    let (mut module, mut message) = (ptr::null_mut(), ptr::null_mut());
    // LLVM 21 has only the older entry point, which takes the buffer over.
    #[cfg(llvm_21)]
    #[allow(deprecated)]
    let (parse, buffer) = (
        ir_reader::LLVMParseIRInContext,
        std::mem::ManuallyDrop::new(buffer),
    );
    #[cfg(not(llvm_21))]
    let parse = ir_reader::LLVMParseIRInContext2;
    // SAFETY: the context and the buffer are live. The parser gives us either a module in that
    // context or a message, and each is disposed of once.
    unsafe {
        if parse(
            context.raw(),
            buffer.as_mut_ptr(),
            &mut module,
            &mut message,
        ) != 0
        {
            let error = CStr::from_ptr(message).to_string_lossy().into_owned();
            core::LLVMDisposeMessage(message);
            return Err(error);
        }
        Ok(Module::new(module))
    }
}
