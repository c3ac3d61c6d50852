//! The stages that are worth adding before anything is placed.

use super::coords::{FIRST_RANGE, INNER_LOOPS};
use super::inlining::{Storage, Use};
use super::model::Model;
use super::script::Script;
use super::sizes::FEW;
use halide_ir::{Action, Fold, InputId, Source, StageId};
use halide_manifest::diagnostic::Result;
use halide_schedule::as_update::{obstacle, reductions};

/// A fold of more steps gains from the tiles and the vectors that only an update can have.
const LONG_FOLD: f64 = 32.0;
/// The most folds that are moved at a time, since each looks at the whole pipeline.
const MOST_FOLDS: usize = 16;
/// A reduction that reads each point of an input this often gains from a packed copy.
const REUSE: f64 = 32.0;

/// Turns long folds into updates.
pub fn updates(script: &mut Script, model: &Model, storage: &Storage) -> Result<()> {
    let mut moved = 0;
    for &stage in model
        .sizes
        .graph
        .order
        .iter()
        .filter(|&&it| model.has_free_loops(it))
    {
        let (own, points) = (
            model.plan.of(stage),
            model.sizes.points(Source::Stage(stage)),
        );
        // The new stage is computed over the whole box, so all of that must be needed.
        let is_dense = storage
            .evaluations
            .get(&stage)
            .is_none_or(|&it| it >= 0.9 * points);
        let is_root = own.placed_by.is_none()
            || matches!(own.compute_level(), Some(halide_schedule::Level::Root));
        if !is_dense || !is_root || !model.may_be_root(stage) || storage.sparse.contains(&stage) {
            continue;
        }
        for def in model.defs(stage) {
            let work = model.work(def);
            // An update with points enough for its vectors runs the folds inside it as they are.
            let is_wide = def.1 > 0 && work.long_domains().next().is_some();
            let mut folds = reductions(model.plan.pipeline.stage(stage), def.1);
            // A fold that another needs moves first, so that it does not end up inside that one's update.
            if folds.iter().any(|fold| !fold.invariants().is_empty()) {
                folds.sort_by_key(|fold| fold.result(0).depth());
            }
            for fold in folds
                .into_iter()
                .filter(|_| !is_wide && work.axes().count() < FIRST_RANGE)
            {
                let pipeline = &script.plan.pipeline;
                let left = reductions(pipeline.stage(stage), def.1);
                let same = |is_same: &dyn Fn(&Fold) -> bool| left.iter().position(|it| is_same(it));
                let Some(reduction) =
                    same(&|it| it == fold).or_else(|| same(&|it| it.var == fold.var))
                else {
                    continue;
                };
                let fold = left[reduction];
                let is_long = work.fold_steps.get(&fold.var) > Some(&LONG_FOLD)
                    || work.resamplings.contains(&fold.var) && !model.machine.is_gpu;
                // An update runs to its end. That pays only for a test such as `any`, made once.
                let is_one_test = pipeline.stage(stage).vars.is_empty() && fold.next.len() == 1;
                if !is_long
                    || fold.may_stop_early() && !is_one_test
                    || moved == MOST_FOLDS
                    || obstacle(pipeline, stage, fold).is_some()
                {
                    continue;
                }
                let (var, reduction) = (script.on(def).fresh_name("r"), reduction as i64);
                script.add_stage(|result| Action::AsUpdate {
                    reduction,
                    var,
                    result,
                })?;
                moved += 1;
            }
        }
    }
    Ok(())
}

/// Copies the inputs that a reduction reads over and over, the small tables that data indexes, and
/// whatever is resampled along its rows. The model then chooses the copy's layout and place.
pub fn copies(script: &mut Script, model: &Model, storage: &Storage) -> Result<()> {
    let pipeline = &model.plan.pipeline;
    let inputs = (0..pipeline.inputs.len()).map(InputId);
    let inputs = inputs.filter(|&id| pipeline.outputs.iter().all(|it| it.in_place_of != Some(id)));
    let is_ours =
        |stage: StageId| model.plan.of(stage).placed_by.is_none() && model.has_free_loops(stage);
    let stages = storage
        .stored
        .iter()
        .filter(|&&it| is_ours(it) && model.may_be_root(it));
    for source in inputs
        .map(Source::Input)
        .chain(stages.map(|&it| Source::Stage(it)))
    {
        let Some(uses) = storage.uses.get(&source).filter(|it| !it.is_empty()) else {
            continue;
        };
        let is_plain =
            |it: &Use| is_ours(it.host.0) && !it.access.is_stretched && it.access.guard == 0;
        let is_input = matches!(source, Source::Input(_));
        let is_table = |it: &Use| {
            matches!(it.access.coords[..], [index] if index.wild != 0)
                && model.point_bytes(source) <= 2.0
                && model.machine.holds_table(model.layout(source, 0))
        };
        let gains = |it: &Use| {
            is_input && (is_table(it) || is_panel(model, storage, it))
                || is_resampled(model, storage, it)
        };
        if !model.machine.is_gpu && uses.iter().all(|it| is_plain(it) && gains(it)) {
            let consumer = None;
            script
                .on_source(source, 0)
                .add_stage(|result| Action::Staged { consumer, result })?;
        }
    }
    Ok(())
}

/// Whether a reduction gathers here, and would not if it and its source were both transposed.
fn is_resampled(model: &Model, storage: &Storage, Use { host, access, .. }: &Use) -> bool {
    let (work, dense) = (model.work(*host), storage.dense[&access.source]);
    let mut turned = work
        .long_domains()
        .filter(|axis| access.coords.iter().any(|it| it.follows(axis.id)));
    work.is_reduction()
        && !model.is_output(host.0)
        && turned.any(|axis| access.coords[dense].moves & (1 << axis.id) == 0)
        && access.coords[dense].wild != 0
}

/// Whether every row of a column of tiles reads the same long run of vectors here.
fn is_panel(model: &Model, storage: &Storage, Use { host, access, .. }: &Use) -> bool {
    let work = model.work(*host);
    let moves = access.coords.iter().fold(0, |all, it| all | it.moves);
    let (own, others): (Vec<_>, Vec<_>) = work
        .long_domains()
        .partition(|it| moves & (1 << it.id) != 0);
    let reuse: f64 = others.iter().map(|it| it.extent as f64).product();
    let across = storage.dense.get(&Source::Stage(host.0));
    work.is_reduction()
        && work.steps() >= 16.0 * FEW as f64
        && reuse >= REUSE
        && moves & INNER_LOOPS != 0
        && own.iter().any(|it| Some(&it.id) == across)
        && access
            .coords
            .iter()
            .all(|it| it.wild == 0 && !it.is_clamped)
}
