//! The module behind a function that C calls.

use halide_core::diagnostic;
use halide_core::ir::{Export, Interface, Linkage, Module, Pipeline, Schedule, Target};
use halide_core::lower::{self, lower_required};

/// A module with a submodule for each CPU level, under that level's name. Its own function answers
/// queries for bounds, and is compiled for the lowest level so that it runs wherever any does.
///
/// `levels` come best first, each with its schedule, and there is at least one.
pub fn lower(
    pipeline: &Pipeline,
    levels: &[(&Target, &Schedule)],
    export: &Export,
    linkage: Linkage,
) -> diagnostic::Result<Module> {
    let mut submodules = Vec::new();
    for &(target, schedule) in levels {
        let level = target.cpu.name();
        let mut function = lower::lower(pipeline, schedule, target, &export.name.symbol(level))?;
        function.interface = Interface {
            linkage,
            export: Some(export.clone()),
        };
        submodules.push((
            level.to_owned(),
            Module::new(target.clone(), vec![function]),
        ));
    }
    let (least, _) = levels[levels.len() - 1];
    let bounds = lower_required(pipeline, least, &export.bounds)?;
    Ok(Module {
        submodules,
        ..Module::new(least.clone(), vec![bounds])
    })
}
