//! Keeps the [`Origins`] of a function as it is lowered.

use super::Lowering;
use super::flatten::Flat;
use halide_ir::{
    Allocation, Expr, Function, InputId, Layout, LayoutDimension, Origins, Source, StageId, Stmt,
    for_each_stmt,
};
use std::sync::Arc;

/// Completes what building the loops noted, from the function that it built.
pub(super) fn begin(function: &mut Function, mut origins: Origins, lowering: &Lowering) {
    let (plan, pipeline) = (lowering.plan, &lowering.plan.pipeline);
    let stages = (0..pipeline.stages.len()).map(StageId);
    for (&source, flat) in &lowering.arguments.flats {
        let (mut outputs, buffer) = (pipeline.outputs.iter(), flat.buffer());
        let output = outputs.find(|output| Source::Stage(output.stage) == source);
        note_layout(&mut origins, source, flat, None);
        origins.layouts.entry(buffer).and_modify(|layout| {
            layout.is_output = Expr::bool(output.is_some());
            layout.is_input = output.is_none_or(|output| output.in_place_of.is_some());
        });
    }
    let inputs = (0..pipeline.inputs.len()).map(|id| Source::Input(InputId(id)));
    let others = lowering.arguments.flats.keys().copied().chain(inputs);
    let sources = stages.clone().map(Source::Stage).chain(others);
    origins.names = (sources.map(|source| (source, pipeline.name_of(source).into()))).collect();
    origins.pipeline = pipeline.name.clone();
    origins.stages = pipeline.stages.clone();
    let plans = || lowering.versions.iter().map(|it| &it.1).chain([plan]);
    // The plans that did not add a stage lack it, or have it unused.
    let is_inlined = |stage: StageId| match stage.0 < lowering.algorithm.stages.len() {
        true => plans().any(|it| it.is_substituted(stage)),
        false => plans().all(|it| stage.0 >= it.stages.len() || it.is_substituted(stage)),
    };
    origins.inlined = stages.map(is_inlined).collect();
    origins.spans = pipeline.spans.clone();
    for_each_stmt(&function.body, &mut |stmt| match *stmt {
        Stmt::For(ref each) => _ = origins.extents.insert(each.var, each.extent),
        Stmt::Allocate(Allocation {
            buffer,
            alias: Some((condition, other)),
            ..
        }) => {
            let is_output = origins.layouts.get(&other).map(|layout| layout.is_output);
            if let (Some(layout), Some(is_output)) = (origins.layouts.get_mut(&buffer), is_output) {
                layout.is_output = condition.and(is_output);
            }
        }
        _ => {}
    });
    origins.note_definitions(&function.body);
    if !plan.uses_gpu() {
        origins.first_body = function.body.clone();
    }
    function.origins = Arc::new(origins);
}

/// `size` is for a stage's own storage.
pub(super) fn note_layout(origins: &mut Origins, source: Source, flat: &Flat, size: Option<Expr>) {
    let dims = flat.dims.iter();
    let dims = dims.map(|dim| LayoutDimension {
        min: dim.fold.is_none().then_some(dim.min),
        stride: dim.stride,
    });
    for (component, &(buffer, _)) in flat.components.iter().enumerate() {
        let layout = origins.layouts.entry(buffer).or_insert_with(|| Layout {
            source,
            components: Vec::new(),
            dims: dims.clone().collect(),
            size,
            is_repeated: false,
            is_output: Expr::bool(false),
            is_input: false,
        });
        if !layout.components.contains(&component) {
            layout.components.push(component);
        }
    }
}
