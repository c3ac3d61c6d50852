//! The optimisations that LLVM runs.

use llvm_sys::support::LLVMParseCommandLineOptions;
use std::ffi::CStr;
use std::sync::Once;

/// The schedule decides the loops, so nothing here vectorises, unrolls or duplicates them.
pub const PASSES: &str = "function(sroa,early-cse<memssa>,simplifycfg,\
    instcombine<no-verify-fixpoint>,loop-mssa(licm),gvn,sroa,dse,\
    instcombine<no-verify-fixpoint>,adce,simplifycfg,infer-alignment),globaldce";

const OPTIONS: [&CStr; 2] = [
    // The generator builds addresses loop by loop. Reducing their strength on top of that takes a
    // third of LLVM's time, and chains addresses that were independent.
    c"-disable-lsr",
    // A GPU's atomic sum of `f32` flushes subnormals. From version 23, LLVM uses a far slower loop
    // in its place unless it is told that this will do.
    c"-nvptx-allow-ftz-atomics",
];

/// Sets the options that LLVM keeps for the whole process. It ignores any that it does not know.
pub fn configure() {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        for option in OPTIONS {
            let arguments = [c"halide".as_ptr(), option.as_ptr()];
            // SAFETY: the strings are static, and every compilation waits here before it begins.
            unsafe { LLVMParseCommandLineOptions(2, arguments.as_ptr(), c"".as_ptr()) };
        }
    });
}
