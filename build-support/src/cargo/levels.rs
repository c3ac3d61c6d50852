//! The CPU levels that a target triple is compiled for.

use super::Result;
use halide_core::ir::{Cpu, Target};

/// The best first.
const CPUS: [Cpu; 3] = [Cpu::X86V4, Cpu::X86V3, Cpu::Baseline];

/// The chosen levels of a triple, or all of them. The best comes first, and there is at least one.
pub fn targets(triple: &str, chosen: Option<&[Cpu]>) -> Result<Vec<Target>> {
    let chosen = chosen.unwrap_or(&CPUS);
    if chosen.is_empty() {
        return Err("the list of CPU levels is empty: give at least one".to_owned());
    }
    let baseline = Target::new(triple, Cpu::Baseline);
    if baseline.arch() != "x86_64" {
        return Ok(vec![baseline]);
    }
    let cpus = CPUS.into_iter().filter(|cpu| chosen.contains(cpu));
    Ok(cpus.map(|cpu| Target::new(triple, cpu)).collect())
}

pub fn named(name: &str) -> Result<Cpu> {
    let found = match name {
        "native" => Some(native()),
        _ => CPUS.into_iter().find(|cpu| cpu.name() == name),
    };
    found.ok_or_else(|| {
        let names = CPUS.map(Cpu::name).join(", ");
        format!("there is no CPU level `{name}`: the levels are {names} and native")
    })
}

/// This machine's level. Only LLVM is asked, and with prebuilt code any level will do.
fn native() -> Cpu {
    #[cfg(feature = "llvm")]
    if let Some(target) = crate::llvm::host_targets().pop() {
        return target.cpu;
    }
    Cpu::Baseline
}
