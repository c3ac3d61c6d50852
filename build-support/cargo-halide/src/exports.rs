//! The modules behind a function that C calls.

use halide_core::diagnostic;
use halide_core::ir::{Export, Function, Interface, Linkage, Module, Pipeline, Schedule, Target};
use halide_core::lower::{self, lower_required};

/// A module for each level, and then one at the last level that answers queries for bounds. The
/// levels come best first, each with its schedule.
pub fn lower(
    pipeline: &Pipeline,
    levels: &[(&Target, &Schedule)],
    export: &Export,
    linkage: Linkage,
) -> diagnostic::Result<Vec<Module>> {
    let mut modules = Vec::new();
    for &(target, schedule) in levels {
        let function = lower::lower(
            pipeline,
            schedule,
            target,
            &export.name.symbol(target.cpu.name()),
        )?;
        let interface = Interface {
            linkage,
            export: Some(export.clone()),
        };
        modules.push(Module::new(
            target.clone(),
            vec![Function {
                interface,
                ..function
            }],
        ));
    }
    if let Some(&(least, _)) = levels.last() {
        let bounds = lower_required(pipeline, least, &export.bounds)?;
        modules.push(Module::new(least.clone(), vec![bounds]));
    }
    Ok(modules)
}
