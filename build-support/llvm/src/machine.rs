//! LLVM's side of the work: parsing, optimising and emitting.

use super::arch::{Architecture, Platform};
use super::handles::{Bytes, Code, Context, Owned, c_string, message, outcome};
use super::legalize::Quirks;
use super::passes::PASSES;
use super::text::Unit;
use super::{Error, Output, version};
use llvm_sys::target::*;
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::{
    LLVMCreatePassBuilderOptions, LLVMDisposePassBuilderOptions, LLVMRunPasses,
};
use llvm_sys::{bit_writer, core};
use std::ptr;
use std::sync::Once;

/// Work on a module that has just been parsed.
pub type Prepare<'a> = dyn for<'c> Fn(&'c Context, &Code<'c>) -> Result<(), Error> + 'a;

pub struct Machine(Owned<LLVMOpaqueTargetMachine>, Quirks);

impl Machine {
    pub fn new(
        platform: &Platform,
        arch: &dyn Architecture,
        quirks: Quirks,
    ) -> Result<Machine, Error> {
        register_back_ends();
        let missing = || Error(format!("this LLVM cannot compile for {}", platform.triple));
        let (triple, abi) = (c_string(&platform.triple)?, c_string(platform.abi)?);
        let (cpu, features) = (c_string(arch.cpu())?, c_string(arch.features())?);
        let relocation = match platform.is_static {
            true => LLVMRelocMode::LLVMRelocStatic,
            false => LLVMRelocMode::LLVMRelocPIC,
        };
        let (mut back_end, mut reason) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: LLVM copies the strings. The message, the options and the machine are ours.
        let machine = unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut back_end, &mut reason) != 0 {
                message(reason);
                return Err(missing());
            }
            let options = Owned::new(
                LLVMCreateTargetMachineOptions(),
                LLVMDisposeTargetMachineOptions,
            );
            LLVMTargetMachineOptionsSetCPU(options.raw(), cpu.as_ptr());
            LLVMTargetMachineOptionsSetFeatures(options.raw(), features.as_ptr());
            LLVMTargetMachineOptionsSetABI(options.raw(), abi.as_ptr());
            LLVMTargetMachineOptionsSetRelocMode(options.raw(), relocation);
            let level = LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault;
            LLVMTargetMachineOptionsSetCodeGenOptLevel(options.raw(), level);
            let machine =
                LLVMCreateTargetMachineWithOptions(back_end, triple.as_ptr(), options.raw());
            Owned::new(machine, LLVMDisposeTargetMachine)
        };
        if machine.raw().is_null() {
            return Err(missing());
        }
        Ok(Machine(machine, quirks))
    }

    /// An empty module for this machine.
    pub fn unit(&self, arch: &dyn Architecture) -> Unit {
        // SAFETY: the machine is live, and the layout and both strings are ours.
        let (layout, triple, pointer_bytes) = unsafe {
            let data = Owned::new(
                LLVMCreateTargetDataLayout(self.0.raw()),
                LLVMDisposeTargetData,
            );
            let layout = message(LLVMCopyStringRepOfTargetData(data.raw()));
            (
                layout,
                message(LLVMGetTargetMachineTriple(self.0.raw())),
                LLVMPointerSize(data.raw()),
            )
        };
        // Estimates of reciprocals differ between makers of processors, so none is used.
        let preamble = format!(
            "target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n\
             attributes #0 = {{ nounwind uwtable \"reciprocal-estimates\"=\"none\" {} }}\n",
            arch.attributes()
        );
        Unit::new(preamble, pointer_bytes * 8, version().major)
    }

    pub fn compile(
        &self,
        text: &str,
        output: Output,
        prepare: &Prepare<'_>,
    ) -> Result<Vec<u8>, Error> {
        let context = Context::new();
        let code = context.parse(text.as_bytes()).map_err(rejected)?;
        prepare(&context, &code)?;
        // SAFETY: the context is live. Only parsing needs names, and the passes are quicker without.
        unsafe { core::LLVMContextSetDiscardValueNames(context.raw(), 1) };
        code.verify().map_err(rejected)?;
        // SAFETY: the module and the machine are live, and the options and the outcome are ours.
        unsafe {
            let options = Owned::new(
                LLVMCreatePassBuilderOptions(),
                LLVMDisposePassBuilderOptions,
            );
            outcome(LLVMRunPasses(
                code.raw(),
                PASSES.as_ptr(),
                self.0.raw(),
                options.raw(),
            ))
            .map_err(rejected)?;
        }
        self.1.apply(&code);
        self.emit(&code, output).map_err(rejected)
    }

    fn emit(&self, code: &Code<'_>, output: Output) -> Result<Vec<u8>, String> {
        let (code, mut file, mut reason) = (code.raw(), ptr::null_mut(), ptr::null_mut());
        let kind = match output {
            Output::Assembly => LLVMCodeGenFileType::LLVMAssemblyFile,
            _ => LLVMCodeGenFileType::LLVMObjectFile,
        };
        // SAFETY: the module and the machine are live, and each message and buffer is ours.
        unsafe {
            match output {
                Output::LlvmText => {
                    return Ok(message(core::LLVMPrintModuleToString(code)).into_bytes());
                }
                Output::Bitcode => file = bit_writer::LLVMWriteBitcodeToMemoryBuffer(code),
                Output::Assembly | Output::Object => {
                    let failed = LLVMTargetMachineEmitToMemoryBuffer(
                        self.0.raw(),
                        code,
                        kind,
                        &mut reason,
                        &mut file,
                    );
                    if failed != 0 {
                        drop(Bytes::own(file));
                        return Err(message(reason));
                    }
                }
            }
            Ok(Bytes::own(file).as_slice().to_vec())
        }
    }
}

/// Registering is not safe beside a lookup on another thread, so it is all done at once.
fn register_back_ends() {
    static REGISTERED: Once = Once::new();
    #[rustfmt::skip]
    const PARTS: &[unsafe extern "C" fn()] = &[
        LLVMInitializeX86TargetInfo, LLVMInitializeX86Target, LLVMInitializeX86TargetMC,
        LLVMInitializeX86AsmPrinter, LLVMInitializeX86AsmParser,
        LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target, LLVMInitializeAArch64TargetMC,
        LLVMInitializeAArch64AsmPrinter, LLVMInitializeAArch64AsmParser,
        LLVMInitializeARMTargetInfo, LLVMInitializeARMTarget, LLVMInitializeARMTargetMC,
        LLVMInitializeARMAsmPrinter, LLVMInitializeARMAsmParser,
        LLVMInitializePowerPCTargetInfo, LLVMInitializePowerPCTarget, LLVMInitializePowerPCTargetMC,
        LLVMInitializePowerPCAsmPrinter, LLVMInitializePowerPCAsmParser,
        LLVMInitializeRISCVTargetInfo, LLVMInitializeRISCVTarget, LLVMInitializeRISCVTargetMC,
        LLVMInitializeRISCVAsmPrinter, LLVMInitializeRISCVAsmParser,
        LLVMInitializeMipsTargetInfo, LLVMInitializeMipsTarget, LLVMInitializeMipsTargetMC,
        LLVMInitializeMipsAsmPrinter, LLVMInitializeMipsAsmParser,
        LLVMInitializeLoongArchTargetInfo, LLVMInitializeLoongArchTarget, LLVMInitializeLoongArchTargetMC,
        LLVMInitializeLoongArchAsmPrinter, LLVMInitializeLoongArchAsmParser,
        LLVMInitializeWebAssemblyTargetInfo, LLVMInitializeWebAssemblyTarget, LLVMInitializeWebAssemblyTargetMC,
        LLVMInitializeWebAssemblyAsmPrinter, LLVMInitializeWebAssemblyAsmParser,
        LLVMInitializeNVPTXTargetInfo, LLVMInitializeNVPTXTarget, LLVMInitializeNVPTXTargetMC,
        LLVMInitializeNVPTXAsmPrinter,
    ];
    // SAFETY: every lookup waits here first.
    REGISTERED.call_once(|| PARTS.iter().for_each(|register| unsafe { register() }));
}

fn rejected(message: String) -> Error {
    Error(format!("LLVM rejected the generated code: {message}"))
}
