//! The role that each dimension of a stored stage plays in its loops.

use super::inlining::{Storage, Use};
use super::sizes::Sizes;
use crate::analysis::Linear;
use crate::ir::{Expr, LoopRange, Source, StageId, Target, Var};
use crate::schedule::{Plan, Reduction};

/// A dimension up to this long counts channels, and is neither vectorised nor cut into strips.
pub const FEW: i64 = 4;
/// A row of a one-dimensional stage.
const RUN: i64 = 1024;

#[derive(Clone, Debug)]
pub struct Shape {
    pub extents: Vec<i64>,
    pub lanes: i64,
    /// The definition that does the most work.
    pub main: usize,
    pub across: Option<usize>,
    /// The dimension that is cut into strips, which is `across` if there is no other.
    pub down: Option<usize>,
    /// Channels that are innermost in an output, and their number.
    pub interleaved: Option<(usize, i64)>,
    /// The vectors and rows of one step of the main definition.
    pub tile: (i64, i64),
    /// The rows for which the stages that run with this one are computed at a time.
    pub step: i64,
    /// A source that the main definition reads along its other axis, and those two of its dimensions.
    pub transposed: Option<(Source, [usize; 2])>,
    /// Inputs of a reduction that every row of a column of tiles reads alike.
    pub panels: Vec<Source>,
}

impl Shape {
    pub fn of(
        plan: &Plan,
        sizes: &Sizes,
        storage: &Storage,
        target: &Target,
        stage: StageId,
    ) -> Shape {
        let (extents, own) = (sizes.extents(stage), plan.of(stage));
        let work = |definition: &usize| {
            sizes.iterations(stage, *definition)
                * storage
                    .costs
                    .get(&(stage, *definition))
                    .unwrap_or(&0.0)
                    .max(1.0)
        };
        let main = (0..own.nests.len())
            .max_by(|a, b| work(a).total_cmp(&work(b)))
            .unwrap_or(0);
        let loops = plan.pipeline.stage(stage).loops(main);
        let var_of = |dim| {
            loops
                .iter()
                .find(|(_, range)| matches!(range, LoopRange::Domain(own) if *own == dim))
                .map(|(var, _)| *var)
        };
        let is_output = plan.pipeline.output_of(stage).is_some();
        let declared = plan
            .expectations
            .get(&Source::Stage(stage))
            .and_then(|each| each.interleaved);
        let interleaved = declared.or((is_output
            && extents.len() > 2
            && (2..=FEW).contains(&extents[0]))
        .then(|| (0, extents[0])));
        let others =
            (0..extents.len()).filter(|&dim| interleaved.is_none_or(|(channel, _)| channel != dim));
        let across = match is_output {
            true => others.clone().next(),
            false => others
                .clone()
                .find(|&dim| extents[dim] > FEW)
                .or(others.clone().next()),
        };
        let long = others
            .filter(|&dim| Some(dim) != across && var_of(dim).is_some() && extents[dim] > FEW);
        let down = long
            .clone()
            .rfind(|&dim| extents[dim] > 2 * FEW)
            .or(long.clone().next());
        let lanes = i64::from(target.vector_bytes() / storage.narrowest[&stage].clamp(1, 8));
        let mut shape = Shape {
            extents: extents.clone(),
            lanes,
            main,
            across,
            down,
            interleaved,
            tile: (1, 1),
            step: 1,
            transposed: None,
            panels: Vec::new(),
        };

        let Some(x) = across.and_then(var_of) else {
            return shape;
        };
        let mut reads: Vec<(Source, &Use)> = storage
            .uses
            .iter()
            .flat_map(|(&source, uses)| uses.iter().map(move |each| (source, each)))
            .collect();
        reads.retain(|(_, each)| each.host == (stage, main));
        reads.sort_by_key(|(source, _)| *source);
        let mentions = |each: &Use, var: Var| each.coords.iter().any(|coord| coord.uses(var));
        let registers = if target.has("avx512f") || target.arch() == "aarch64" {
            32
        } else {
            16
        };
        if is_pointwise_reduction(plan, stage, main) {
            let is_shared = |dim: &usize| {
                var_of(*dim).is_some_and(|y| {
                    reads
                        .iter()
                        .any(|(_, each)| mentions(each, x) && !mentions(each, y))
                })
            };
            shape.tile = (4, 1);
            if let Some(rows) = long.clone().find(is_shared) {
                (shape.down, shape.tile) =
                    (Some(rows), if registers == 32 { (4, 5) } else { (2, 6) });
                let outer: Vec<_> = long.filter_map(var_of).collect();
                let is_panel = |&(source, each): &(Source, &Use)| {
                    matches!(source, Source::Input(_))
                        && storage.uses[&source].len() == 1
                        && mentions(each, x)
                        && !outer.iter().any(|&y| mentions(each, y))
                        && each.coords.iter().all(|&coord| offset_var(coord).is_some())
                };
                shape.panels = reads
                    .iter()
                    .copied()
                    .filter(is_panel)
                    .map(|(source, _)| source)
                    .collect();
            }
        } else if main == 0 && reads.iter().any(|(_, each)| each.repeats > FEW as f64) {
            // A fold adds to one vector at a time, so it needs a wide one to hide the latency.
            shape.lanes *= 4;
        } else if let (0, Some(y)) = (main, down.and_then(var_of)) {
            let turned = |&(source, each): &(Source, &Use)| {
                let vars: Option<Vec<_>> =
                    each.coords.iter().map(|&coord| offset_var(coord)).collect();
                let place = |var| vars.as_ref()?.iter().position(|&own| own == var);
                let is_plain =
                    !matches!(source, Source::Table(_)) && storage.uses[&source].len() == 1;
                (is_plain && place(y)? == 0).then_some((source, [0, place(x)?]))
            };
            shape.transposed = reads.iter().find_map(turned);
            if shape.transposed.is_some() {
                shape.lanes = shape.lanes.min(16);
                shape.tile = (1, shape.lanes);
            }
        }
        shape.step = shape.tile.1;
        if shape.down.is_none() {
            (shape.down, shape.step) = (across, RUN);
        }
        shape
    }

    /// Whether a dimension is outside the strips, as the images of a batch are.
    pub fn is_outer(&self, dim: usize) -> bool {
        self.down.is_some_and(|down| dim > down) && self.extents[dim] > FEW
    }
}

/// The variable of a coordinate that is one variable plus a constant.
pub fn offset_var(coord: Expr) -> Option<Var> {
    match Linear::of(coord).terms[..] {
        [(term, 1)] => term.as_var(),
        _ => None,
    }
}

/// Whether the `domain()` loops of a definition may move inside its ranges.
pub fn is_rectangular(plan: &Plan, stage: StageId, definition: usize) -> bool {
    let loops = plan.pipeline.stage(stage).loops(definition);
    let domains: Vec<_> = loops
        .iter()
        .filter(|(_, range)| matches!(range, LoopRange::Domain(_)))
        .collect();
    loops.iter().all(|(_, range)| match *range {
        LoopRange::Range { start, end, .. } => domains
            .iter()
            .all(|(var, _)| !start.uses(*var) && !end.uses(*var)),
        LoopRange::Domain(_) => true,
    })
}

/// Whether an update runs ranges for each point of its stage on its own.
fn is_pointwise_reduction(plan: &Plan, stage: StageId, definition: usize) -> bool {
    let loops = plan.pipeline.stage(stage).loops(definition);
    let domains = loops
        .iter()
        .filter(|(_, range)| matches!(range, LoopRange::Domain(_)))
        .count();
    domains == plan.pipeline.stage(stage).vars.len()
        && loops.len() > domains
        && is_rectangular(plan, stage, definition)
}

/// The update's reduction, if its iterations may run in any order.
pub fn free_reduction(plan: &Plan, stage: StageId, definition: usize) -> Option<Reduction> {
    let update = &plan.pipeline.stage(stage).updates[definition.checked_sub(1)?];
    let reduction = Reduction::of(stage, update)?;
    let may_round = update.reassociate || plan.pipeline.fast_math;
    (reduction.commutes() && reduction.operands.len() == 1 && (may_round || !reduction.rounds()))
        .then_some(reduction)
}
