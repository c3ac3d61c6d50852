//! LLVM's side of the work: parsing, optimising and emitting.

use crate::arch::{Architecture, Platform};
use crate::legalize::Quirks;
use crate::text::Unit;
use crate::{Error, Output, Version, library, passes};
use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module as Code;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    FileType, RelocMode, Target, TargetMachine, TargetMachineOptions, TargetTriple,
};
use llvm_sys::core::LLVMContextSetDiscardValueNames;

/// Work on a module that has just been parsed.
pub type Prepare<'a> = dyn for<'c> Fn(&'c Context, &Code<'c>) -> Result<(), Error> + 'a;

pub struct Machine {
    machine: TargetMachine,
    quirks: Quirks,
    version: Version,
}

impl Machine {
    pub fn new(
        platform: &Platform,
        arch: &dyn Architecture,
        quirks: Quirks,
    ) -> Result<Machine, Error> {
        let library = library::get()?;
        passes::configure();
        let relocation = match platform.is_static {
            true => RelocMode::Static,
            false => RelocMode::PIC,
        };
        let options = TargetMachineOptions::new()
            .set_cpu(arch.cpu())
            .set_features(arch.features())
            .set_abi(platform.abi)
            .set_reloc_mode(relocation)
            .set_level(OptimizationLevel::Default);
        let triple = TargetTriple::create(&platform.triple);
        let machine = Target::from_triple(&triple)
            .ok()
            .and_then(|back_end| back_end.create_target_machine_from_options(&triple, options))
            .ok_or_else(|| {
                let path = library.path.display();
                Error(format!("{path} has no back end for {}", platform.triple))
            })?;
        Ok(Machine {
            machine,
            quirks,
            version: library.version,
        })
    }

    /// An empty module for this machine.
    pub fn unit(&self, arch: &dyn Architecture) -> Unit {
        let data = self.machine.get_target_data();
        // Estimates of reciprocals differ between makers of processors, so none is used.
        let preamble = format!(
            "target datalayout = \"{}\"\ntarget triple = \"{}\"\n\
             attributes #0 = {{ nounwind uwtable \"reciprocal-estimates\"=\"none\" {} }}\n",
            data.get_data_layout().as_str().to_string_lossy(),
            self.machine.get_triple().as_str().to_string_lossy(),
            arch.attributes()
        );
        let pointer_bits = 8 * data.get_pointer_byte_size(None);
        Unit::new(preamble, pointer_bits, self.version.major)
    }

    pub fn compile(
        &self,
        text: &str,
        output: Output,
        prepare: &Prepare<'_>,
    ) -> Result<Vec<u8>, Error> {
        let context = Context::create();
        let code = parse(&context, text.as_bytes()).map_err(rejected)?;
        prepare(&context, &code)?;
        // SAFETY: the context is live. Only parsing needs names, and the passes are quicker without.
        unsafe { LLVMContextSetDiscardValueNames(context.raw(), 1) };
        code.verify()
            .and_then(|()| {
                code.run_passes(passes::PASSES, &self.machine, PassBuilderOptions::create())
            })
            .map_err(|reason| rejected(reason.to_string()))?;
        self.quirks.apply(&code);
        self.emit(&code, output)
    }

    fn emit(&self, code: &Code<'_>, output: Output) -> Result<Vec<u8>, Error> {
        let kind = match output {
            Output::LlvmText => return Ok(code.print_to_string().to_bytes().to_vec()),
            Output::Bitcode => return Ok(code.write_bitcode_to_memory().as_slice().to_vec()),
            Output::Assembly => FileType::Assembly,
            Output::Object => FileType::Object,
        };
        match self.machine.write_to_memory_buffer(code, kind) {
            Ok(file) => Ok(file.as_slice().to_vec()),
            Err(reason) => Err(rejected(reason.to_string())),
        }
    }
}

/// Takes LLVM's text or its bitcode.
pub fn parse<'c>(context: &'c Context, bytes: &[u8]) -> Result<Code<'c>, String> {
    let buffer = MemoryBuffer::create_from_memory_range_copy(bytes, "pipeline");
    context
        .create_module_from_ir(buffer)
        .map_err(|reason| reason.to_string())
}

fn rejected(message: String) -> Error {
    Error(format!("LLVM rejected the generated code: {message}"))
}
