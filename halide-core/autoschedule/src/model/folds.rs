//! Turns long folds into updates, which have loops to tile, to factor and to place stages in.

use super::Model;
use super::coords::FIRST_RANGE;
use crate::write::Script;
use halide_ir::{Action, Fold, StageId};
use halide_manifest::diagnostic::Result;
use halide_schedule::Level;
use halide_schedule::as_update::{obstacle, reductions};

/// The most folds that are moved at a time, since each looks at the whole pipeline.
const MOST_FOLDS: usize = 16;
/// The new stage is computed over the whole box, so about all of that must be needed.
const DENSE: f64 = 0.9;

/// Moves the outermost folds that have more than `steps` steps, or that resample.
pub fn into_updates(script: &mut Script, model: &Model, steps: f64) -> Result<()> {
    let mut moved = 0;
    for &stage in &model.sizes.graph.order {
        let (node, own) = (&model.nodes[stage.0], model.plan.of(stage));
        let is_root = own.placed_by.is_none() || matches!(own.compute_level(), Some(Level::Root));
        if !is_root
            || !model.rights.has_free_loops(&model.plan, stage)
            || !model.rights.may_be_root(stage)
            || node.demand < DENSE * node.points
        {
            continue;
        }
        for work in &model.works[node.defs.clone()] {
            // An update with points enough for its vectors runs the folds inside it as they are.
            let is_wide = work.definition > 0 && work.long_domains().next().is_some();
            if is_wide || work.axes().count() >= FIRST_RANGE {
                continue;
            }
            let mut folds = reductions(model.plan.pipeline.stage(stage), work.definition);
            // A fold that another needs moves first, so that it does not end up inside that one's update.
            if folds.iter().any(|fold| !fold.invariants().is_empty()) {
                folds.sort_by_key(|fold| fold.result(0).depth());
            }
            for fold in folds {
                let is_long = work.fold_steps.get(&fold.var) > Some(&steps)
                    || work.resamplings.contains(&fold.var) && !model.machine.is_gpu;
                if is_long && moved < MOST_FOLDS {
                    moved += usize::from(move_out(script, stage, work.definition, fold)?);
                }
            }
        }
    }
    Ok(())
}

/// Says whether the fold could move.
fn move_out(script: &mut Script, stage: StageId, definition: usize, fold: &Fold) -> Result<bool> {
    let pipeline = &script.plan.pipeline;
    let left = reductions(pipeline.stage(stage), definition);
    let same = |is_same: &dyn Fn(&Fold) -> bool| left.iter().position(|it| is_same(it));
    let Some(reduction) = same(&|it| it == fold).or_else(|| same(&|it| it.var == fold.var)) else {
        return Ok(false);
    };
    let fold = left[reduction];
    // An update runs to its end. That pays only for a test such as `any`, made once.
    let is_one_test = pipeline.stage(stage).vars.is_empty() && fold.next.len() == 1;
    if fold.may_stop_early() && !is_one_test || obstacle(pipeline, stage, fold).is_some() {
        return Ok(false);
    }
    let (var, reduction) = (
        script.on(stage, definition).fresh_name("r"),
        reduction as i64,
    );
    script.add_stage(|result| Action::AsUpdate {
        reduction,
        var,
        result,
    })?;
    Ok(true)
}
