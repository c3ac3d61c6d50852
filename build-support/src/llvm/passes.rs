//! The optimisations that LLVM runs.

/// The schedule decides the loops, so nothing here vectorises, unrolls or duplicates them.
pub const PASSES: &str = "function(sroa,early-cse<memssa>,simplifycfg,\
    instcombine<no-verify-fixpoint>,loop-mssa(licm),gvn,sroa,dse,\
    instcombine<no-verify-fixpoint>,adce,simplifycfg,infer-alignment),globaldce";
