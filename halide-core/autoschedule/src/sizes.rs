//! Typical sizes: the regions of a call whose arguments are as estimated.

use halide_analysis::bounds::{Bounds, Interval};
use halide_analysis::regions::{Graph, Needs, Region, Regions};
use halide_analysis::simplify::simplify;
use halide_ir::{
    Action, BufferArgument, Expr, InputId, Map, Pipeline, Scalar, ScalarArgument, Schedule, Set,
    Source, Stage, StageId, Var,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::Plan;

/// A dimension up to this long counts channels.
pub const FEW: i64 = 4;
/// Stands in for an extent that the estimates do not settle.
const UNKNOWN_EXTENT: f64 = 1024.0;
/// Stands in for an integer argument with no default, which is often a radius.
const TYPICAL_COUNT: i128 = 8;
const EXTENT_NAMES: [&str; 9] = [
    "width", "height", "depth", "rows", "cols", "columns", "len", "length", "n",
];
const CHANNEL_NAMES: [&str; 4] = ["c", "ch", "chan", "channel"];
/// An input with fewer points is not worth a guess at its layout.
const SMALL_INPUT: f64 = 16384.0;
/// No machine addresses more bytes.
const MOST_BYTES: f64 = (1u64 << 57) as f64;

/// The first and last coordinate in one dimension.
pub type Side = (f64, f64);

pub fn length(side: Side) -> f64 {
    (side.1 - side.0 + 1.0).max(1.0)
}

pub struct Sizes {
    pub graph: Graph,
    pub bounds: Bounds,
    /// A typical value for each argument's variables.
    arguments: Vec<(Var, Expr)>,
    /// What a typical call touches of each source.
    whole: Map<Source, Vec<Side>>,
    /// The extents of each input and output.
    pub extents: Map<Source, Vec<i64>>,
    pub point_bytes: Map<Source, f64>,
    /// The bytes of each source's widest component.
    pub scalar_bytes: Map<Source, u32>,
    /// The stages that data may read anywhere.
    pub unbounded: Set<StageId>,
    /// The arguments whose channels are innermost in memory: that dimension, and its extent.
    pub interleaved: Map<Source, (usize, i64)>,
    /// Whether the user gave any estimate.
    pub are_given: bool,
}

impl Sizes {
    pub fn of(plan: &Plan) -> Result<Sizes> {
        let (pipeline, mut extents) = (&plan.pipeline, Map::default());
        let arguments = typical_arguments(plan, &mut extents);
        let (mut regions, mut needs) = (Regions::new(pipeline, &plan.meanings), Needs::default());
        for output in &pipeline.outputs {
            let dims = output.buffer.dims.iter();
            let dims = dims.map(|dim| Interval::new(dim.min.expr(), dim.max()));
            let region = Region::new(dims.collect(), Expr::bool(true));
            regions.add(&mut needs, Source::Stage(output.stage), region);
        }
        let settle = |expr: Expr| simplify(expr.substitute_all(&arguments));
        let flow = regions.flow(needs, &|_| false, &mut |stage, region| {
            let mut region = region.map(&mut |expr| settle(expr));
            region.used = Expr::bool(true);
            let estimate = estimate_of(plan, Source::Stage(stage)).unwrap_or_default();
            for (dim, extent) in region.dims.iter_mut().zip(estimate) {
                dim.max = simplify(dim.min + (extent - 1));
            }
            Ok(region)
        })?;
        let side = |dim: &Interval| match [dim.min, dim.max].map(|end| settle(end).as_i64()) {
            [Some(min), Some(max)] => (min as f64, max.max(min) as f64),
            _ => (0.0, UNKNOWN_EXTENT - 1.0),
        };
        let stages = flow.stored.iter().map(|(&id, it)| (Source::Stage(id), it));
        let others = flow.needed.iter().map(|(&source, it)| (source, it));
        let others = others.filter(|(source, _)| !matches!(source, Source::Stage(_)));
        let whole = stages.chain(others);
        let whole = whole.map(|(source, it)| (source, it.dims.iter().map(side).collect()));
        let whole: Map<_, _> = whole.collect();
        let bytes = whole.keys().map(|&it| (it, point_bytes(pipeline, it)));
        let unbounded = flow.stored.iter().filter(|(_, it)| !it.is_bounded());
        let mut sizes = Sizes {
            point_bytes: bytes.collect(),
            scalar_bytes: whole
                .keys()
                .map(|&it| (it, scalar_bytes(pipeline, it)))
                .collect(),
            whole,
            unbounded: unbounded.map(|(&stage, _)| stage).collect(),
            graph: regions.graph,
            bounds: regions.bounds,
            arguments,
            extents,
            interleaved: Map::default(),
            are_given: plan.expectations.values().any(|it| it.estimate.is_some()),
        };
        for (source, buffer) in buffers(pipeline) {
            let layout = sizes.channels(plan, source, buffer);
            sizes.interleaved.extend(layout.map(|it| (source, it)));
        }
        Ok(sizes)
    }

    /// A buffer whose first dimension has only a few points holds interleaved pixels.
    fn channels(
        &self,
        plan: &Plan,
        source: Source,
        buffer: &BufferArgument,
    ) -> Option<(usize, i64)> {
        let declared = plan.expectations.get(&source).and_then(|it| it.interleaved);
        let mut outputs = plan.pipeline.outputs.iter();
        let is_in_place = outputs.any(|it| it.in_place_of.map(Source::Input) == Some(source));
        if declared.is_some() || is_in_place || buffer.dims.len() < 2 || buffer.components > 1 {
            return declared;
        }
        let first = *self.whole.get(&source)?.first()?;
        let count = match estimate_of(plan, source) {
            Some(extents) => extents[0],
            None if first.0 == 0.0 => length(first) as i64,
            None => return None,
        };
        ((2..=FEW).contains(&count) && self.points(source) > SMALL_INPUT).then_some((0, count))
    }

    /// Whether a value is the same throughout a call.
    pub fn is_of_arguments(&self, expr: Expr) -> bool {
        let is_argument = |var: &Var| self.arguments.iter().any(|(other, _)| other == var);
        !expr.has_reads() && expr.vars().iter().all(is_argument)
    }

    /// Refuses estimates that no call could have.
    pub fn check(&self, plan: &Plan, schedule: &Schedule) -> Result<()> {
        for directive in &schedule.directives {
            if let Action::Estimate(extents) = &directive.action {
                self.check_estimate(plan, directive.subject.source, extents, directive.span)?;
            }
        }
        Ok(())
    }

    fn check_estimate(
        &self,
        plan: &Plan,
        source: Source,
        extents: &[i64],
        span: Span,
    ) -> Result<()> {
        let name = plan.pipeline.name_of(source);
        let points: f64 = extents.iter().map(|&extent| extent as f64).product();
        if points * point_bytes(&plan.pipeline, source) > MOST_BYTES {
            refuse!(
                span,
                "at this estimate `{name}` would not fit in any machine's memory"
            );
        }
        if estimate_of(plan, source).is_some_and(|last| last != extents) {
            refuse!(
                span,
                "`{name}` has another estimate below; remove one of the two"
            );
        }
        for (dim, expected) in fixed_extents(plan, source) {
            if extents[dim] != expected {
                refuse!(
                    span,
                    "this estimates {} points in dimension {dim} of `{name}`, but `bound` or `interleaved` expects {expected}",
                    extents[dim]
                );
            }
        }
        // What is needed of an input rests on guesses unless every argument has an estimate.
        let pipeline = &plan.pipeline;
        let is_settled = buffers(pipeline).all(|(each, _)| estimate_of(plan, each).is_some())
            && pipeline.scalars.iter().all(|it| it.default.is_some());
        let needed = self.whole.get(&source).filter(|_| is_settled);
        for (dim, (&side, &extent)) in needed.into_iter().flatten().zip(extents).enumerate() {
            if matches!(source, Source::Input(_)) && length(side) > extent as f64 {
                refuse!(
                    span,
                    "the estimated outputs need {} points in dimension {dim} of `{name}`, but this estimates {extent}",
                    length(side)
                );
            }
        }
        Ok(())
    }

    pub fn number(&self, value: Expr) -> Option<f64> {
        let known = value.as_i64();
        let known = known.or_else(|| simplify(value.substitute_all(&self.arguments)).as_i64());
        known.map(|value| value as f64)
    }

    pub fn whole(&self, source: Source) -> &[Side] {
        self.whole.get(&source).map_or(&[], Vec::as_slice)
    }

    pub fn extent(&self, stage: StageId, dim: usize) -> i64 {
        length(self.whole(Source::Stage(stage))[dim]) as i64
    }

    pub fn points(&self, source: Source) -> f64 {
        self.whole(source)
            .iter()
            .map(|&side| length(side))
            .product()
    }
}

fn point_bytes(pipeline: &Pipeline, source: Source) -> f64 {
    let components = pipeline.components_of(source);
    components.iter().map(|it| f64::from(it.bytes())).sum()
}

fn scalar_bytes(pipeline: &Pipeline, source: Source) -> u32 {
    let components = pipeline.components_of(source);
    components.iter().map(|it| it.bytes()).max().unwrap_or(1)
}

/// The outputs, and then the inputs.
pub fn buffers(pipeline: &Pipeline) -> impl Iterator<Item = (Source, &BufferArgument)> {
    let outputs = pipeline.outputs.iter();
    let outputs = outputs.map(|output| (Source::Stage(output.stage), &output.buffer));
    let inputs = pipeline.inputs.iter().enumerate();
    outputs.chain(inputs.map(|(index, input)| (Source::Input(InputId(index)), input)))
}

fn estimate_of(plan: &Plan, source: Source) -> Option<Vec<i64>> {
    plan.expectations.get(&source)?.estimate.clone()
}

/// The dimensions that `bound` or `interleaved` gives a constant extent.
fn fixed_extents(plan: &Plan, source: Source) -> Vec<(usize, i64)> {
    let Some(expected) = plan.expectations.get(&source) else {
        return Vec::new();
    };
    let bounds = expected.bounds.iter();
    let bounds = bounds.filter_map(|it| Some((it.dim, simplify(it.end - it.start).as_i64()?)));
    bounds.chain(expected.interleaved).collect()
}

fn typical_arguments(plan: &Plan, all_extents: &mut Map<Source, Vec<i64>>) -> Vec<(Var, Expr)> {
    let pipeline = &plan.pipeline;
    let mut arguments = vec![(plan.threads, Expr::index(8))];
    for scalar in &pipeline.scalars {
        let vars = scalar.vars.iter().enumerate();
        arguments.extend(vars.map(|(index, &var)| (var, typical_value(scalar, index))));
    }
    // A buffer with no estimate is like the first of its rank that has one, or like an output.
    let mut models: Vec<_> = buffers(pipeline)
        .filter_map(|(source, _)| estimate_of(plan, source))
        .collect();
    for (source, buffer) in buffers(pipeline) {
        let rank = buffer.dims.len();
        let like = models.iter().find(|model| model.len() == rank).cloned();
        let mut extents = estimate_of(plan, source)
            .or(like)
            .unwrap_or_else(|| match source {
                Source::Stage(stage) if rank == 1 && is_scattered(pipeline.stage(stage)) => {
                    vec![256]
                }
                Source::Stage(stage) => default_extents(&plan.of(stage).dim_names, rank),
                _ => default_extents(&[], rank),
            });
        for (dim, extent) in fixed_extents(plan, source) {
            extents[dim] = extent.max(1);
        }
        for (dim, &extent) in buffer.dims.iter().zip(&extents) {
            if arguments.iter().all(|(var, _)| *var != dim.min) {
                arguments.extend([(dim.min, Expr::index(0)), (dim.extent, Expr::index(extent))]);
            }
        }
        all_extents.insert(source, extents.clone());
        models.push(extents);
    }
    arguments
}

/// Whether data decides where a stage is written, as in a histogram.
fn is_scattered(stage: &Stage) -> bool {
    let assignments = stage.updates.iter().flat_map(|it| &it.assignments);
    assignments.flat_map(|it| &it.site).any(|it| it.has_reads())
}

/// The extents that a buffer has if nothing says otherwise: an image, or else a tensor.
fn default_extents(names: &[String], rank: usize) -> Vec<i64> {
    let is_channel = |name: &String| CHANNEL_NAMES.contains(&name.as_str());
    match (rank, names.iter().position(is_channel)) {
        // An index into rows or bins is far shorter than a signal.
        (1, _)
            if names
                .first()
                .is_some_and(|name| name == "y" || name == "row") =>
        {
            vec![1080]
        }
        (1, _) => vec![1 << 16],
        (3, Some(0)) => vec![3, 1920, 1080],
        (3, None) if !names.is_empty() => vec![256, 256, 64],
        (..=3, _) => [1920, 1080, 3][..rank].to_vec(),
        _ => (0..rank).map(|dim| if dim < 3 { 64 } else { 4 }).collect(),
    }
}

/// The value that the model and the tuner give one component of a scalar argument.
pub fn typical_value(argument: &ScalarArgument, component: usize) -> Expr {
    if let Some(default) = &argument.default {
        return default[component];
    }
    let ty = argument.vars[component].ty();
    if let Some(&(_, first)) = argument.variants.first() {
        return Expr::int(ty, first.into());
    }
    let value = match ty.scalar {
        scalar if !scalar.is_integer() => 1,
        scalar if scalar.bytes() > 1 && EXTENT_NAMES.contains(&argument.name.as_str()) => 1024,
        _ => TYPICAL_COUNT,
    };
    let value = Expr::int(ty, value);
    if ty.scalar == Scalar::Bool || ty.scalar.is_half() {
        return value;
    }
    let value = argument.max.map_or(value, |max| value.min(max));
    simplify(argument.min.map_or(value, |min| value.max(min)))
}
