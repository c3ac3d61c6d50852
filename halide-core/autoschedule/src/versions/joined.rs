//! The versions in which one pass over memory does the work of several.

use super::{Version, WORTHWHILE, Worth, bytes_of, number};
use crate::model::Model;
use crate::model::guesses::Guesses;
use halide_ir::{Expr, OutputForm, Pipeline, Source};
use halide_schedule::{Graph, steps};

/// A state that fills a core's cache fewer times than this is near enough at each step.
const LARGE_STATE: f64 = 8.0;
/// So many steps are made at once, if a step has up to so many stages that compute something.
const AT_ONCE: [(i64, usize); 2] = [(4, 4), (2, 12)];

/// Several steps of each iteration at once.
pub fn steps(model: &Model, likeliest: &Guesses) -> Option<Version> {
    let (pipeline, mut guesses) = (&model.plan.pipeline, likeliest.clone());
    let mut conditions = Vec::new();
    for (index, iteration) in pipeline.iterations.iter().enumerate() {
        let Some(stages) = steps::joinable(pipeline, &model.sizes.graph, index) else {
            continue;
        };
        let works = stages.iter().map(|it| model.nodes[it.0].defs.clone());
        let works = works.flat_map(|it| &model.works[it]);
        let busy = works.clone().filter(|it| !it.operations.is_empty()).count();
        // A strip at the edge of a torus would need the other edge, and all that is between.
        let mut coords = works.flat_map(|it| &it.reads).flat_map(|it| &it.coords);
        if coords.any(|it| it.is_wrapped) {
            continue;
        }
        if let Some(&(count, _)) = AT_ONCE.iter().find(|it| busy <= it.1) {
            guesses.steps_at_once.insert(index, count);
            conditions.extend(iteration.count.map(|it| it.ge(count)));
            let sides = iteration.carried.iter();
            let sides = sides.flat_map(|it| it.first.iter().zip(&it.last));
            conditions.extend(sides.map(|(&first, &last)| first.le(last)));
            let bytes = iteration.carried.iter().map(|it| {
                let sides = it.first.iter().zip(&it.last);
                bytes_of(
                    pipeline,
                    Source::Stage(it.state),
                    sides.map(|it| *it.1 - *it.0 + 1),
                )
            });
            let least = LARGE_STATE * f64::from(model.machine.description.caches.private_bytes);
            conditions.extend(
                bytes
                    .reduce(|all, it| all + it)
                    .map(|it| it.ge(number(least))),
            );
        }
    }
    let most = *guesses.steps_at_once.values().max()?;
    Some(Version {
        condition: Expr::all(Expr::all(conditions).conjuncts()),
        label: format!("a loop has a large state and {most} steps or more, which are made at once"),
        guesses,
        worth: Worth::IfQuicker(WORTHWHILE),
    })
}

/// Rewrites the iterations that a version makes several steps of at once.
pub fn join_steps(pipeline: &mut Pipeline, guesses: &Guesses) {
    for index in 0..pipeline.iterations.len() {
        if let Some(&count) = guesses.steps_at_once.get(&index)
            && let Some(stages) = steps::joinable(pipeline, &Graph::of(pipeline), index)
        {
            steps::join(pipeline, index, &stages, count);
        }
    }
}

/// The outputs in the same strips, if they have the same region.
pub fn outputs(model: &Model, likeliest: &Guesses) -> Option<Version> {
    let outputs = model.plan.pipeline.outputs.iter();
    let grids = Vec::from_iter(outputs.filter(|it| it.form == OutputForm::Grid));
    let (first, others) = grids.split_first().filter(|it| !it.1.is_empty())?;
    let extents_of = |stage| &likeliest.extents[&Source::Stage(stage)];
    let mut conditions = Vec::new();
    for other in others {
        if extents_of(other.stage) != extents_of(first.stage) {
            return None;
        }
        for (a, b) in first.buffer.part.iter().zip(&other.buffer.part) {
            conditions.extend([a.min.expr().equals(b.min), a.extent.expr().equals(b.extent)]);
        }
    }
    Some(Version {
        condition: Expr::all(conditions),
        label: "the outputs have the same region".to_owned(),
        guesses: Guesses {
            are_outputs_alike: true,
            ..likeliest.clone()
        },
        worth: Worth::IfQuicker(WORTHWHILE),
    })
}
