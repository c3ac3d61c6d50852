//! The CPU levels that a target triple is compiled for.

use super::Result;
use halide_core::ir::{Cpu, Target};

/// The chosen CPU levels of a triple, or all. The best comes first, and there is at least one.
///
/// A choice that is only about another architecture's levels leaves this one's alone.
pub fn targets(triple: &str, chosen: Option<&[Cpu]>) -> Result<Vec<Target>> {
    let chosen = chosen.unwrap_or(&Cpu::ALL);
    if chosen.is_empty() {
        return Err("the list of CPU levels is empty: give at least one".to_owned());
    }
    let mut levels = Target::levels(triple);
    let is_chosen = |target: &Target| chosen.contains(&target.cpu);
    if levels[1..].iter().any(is_chosen) || chosen.iter().all(|&cpu| cpu == Cpu::Baseline) {
        levels.retain(is_chosen);
    }
    levels.reverse();
    Ok(levels)
}

/// The CPU level that a user's word stands for.
pub fn named(name: &str) -> Result<Cpu> {
    let found = match name {
        "native" => Some(native()),
        _ => Cpu::ALL.into_iter().find(|cpu| cpu.name() == name),
    };
    found.ok_or_else(|| {
        let names = Cpu::ALL.map(Cpu::name).join(", ");
        format!("there is no CPU level `{name}`: the levels are {names} and native")
    })
}

/// This machine's CPU level. Only LLVM is asked, and with prebuilt code any level will do.
fn native() -> Cpu {
    #[cfg(feature = "llvm")]
    if let Some(target) = halide_llvm::host_targets().pop() {
        return target.cpu;
    }
    Cpu::Baseline
}
