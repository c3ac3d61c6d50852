//! Typical sizes: the regions of a call whose arguments are as estimated.

use super::guesses::Guesses;
use super::planes;
use halide_analysis::bounds::{Bounds, Interval};
use halide_analysis::regions::{Graph, Needs, Region, Regions, is_fixed};
use halide_analysis::simplify::simplify;
use halide_ir::{
    Action, BufferArgument, Expr, InputId, Map, Pipeline, Scalar, Schedule, Set, Source, StageId,
    Var,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::{Expectations, Plan};

/// A dimension up to this long counts channels.
pub const FEW: i64 = 4;
/// One up to this long may too, if the program tells its points apart.
pub const MOST_CHANNELS: i64 = 9;
/// Stands in for an extent that the estimates do not settle.
const UNKNOWN_EXTENT: f64 = 1024.0;
/// An argument whose range is shorter cannot move a read far.
const FAR_OFFSET: i64 = 512;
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
    /// The variables that are the same throughout a call.
    fixed: Set<Var>,
    /// Those of the scalar arguments that may be very large.
    unlimited: Set<Var>,
    /// What a typical call touches of each source.
    whole: Map<Source, Vec<Side>>,
    /// The stages that data may read anywhere.
    pub unbounded: Set<StageId>,
    /// The arguments whose channels are innermost in memory: that dimension, and its extent.
    pub interleaved: Map<Source, (usize, i64)>,
    /// The arguments' variables that have these very values in every call that the schedule is for.
    known: Vec<(Var, Expr)>,
    /// Whether the user gave any estimate.
    pub are_given: bool,
}

impl Sizes {
    pub fn of(plan: &Plan, guesses: &Guesses) -> Result<Sizes> {
        let pipeline = &plan.pipeline;
        let arguments = guesses.values(plan);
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
            if guesses.planes.is_some_and(|it| it.0 == stage) {
                region.dims[planes::DIM].max = region.dims[planes::DIM].min;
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
        let unbounded = flow.stored.iter().filter(|(_, it)| !it.is_bounded());
        let mut sizes = Sizes {
            fixed: arguments.iter().map(|&(var, _)| var).collect(),
            unlimited: unlimited(pipeline),
            whole,
            unbounded: unbounded.map(|(&stage, _)| stage).collect(),
            graph: regions.graph,
            bounds: regions.bounds,
            arguments,
            interleaved: Map::default(),
            known: guesses.known.clone(),
            are_given: guesses.are_certain
                || plan.expectations.values().any(|it| it.estimate.is_some()),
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
        is_fixed(expr, &self.fixed)
    }

    /// An expression with the arguments that are known put in.
    pub fn with_known(&self, expr: Expr) -> Expr {
        match expr.substitute_all(&self.known) {
            same if same == expr || same.has_reads() => same,
            changed => simplify(changed),
        }
    }

    /// Whether a value of the arguments could be very large.
    pub fn has_no_limit(&self, expr: Expr) -> bool {
        expr.vars().iter().any(|var| self.unlimited.contains(var))
    }

    /// The same, or with the size of a buffer.
    pub fn may_grow(&self, expr: Expr) -> bool {
        let is_of_region = |var: &Var| var.ty().scalar == Scalar::Index;
        self.has_no_limit(expr) || expr.vars().iter().any(is_of_region)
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
        for (dim, expected) in fixed_extents(plan.expectations.get(&source)) {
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

    pub fn points(&self, source: Source) -> f64 {
        self.whole(source)
            .iter()
            .map(|&side| length(side))
            .product()
    }
}

pub fn point_bytes(pipeline: &Pipeline, source: Source) -> f64 {
    let components = pipeline.components_of(source);
    components.iter().map(|it| f64::from(it.bytes())).sum()
}

fn unlimited(pipeline: &Pipeline) -> Set<Var> {
    let mut vars = Set::default();
    for scalar in &pipeline.scalars {
        let [min, max] = [scalar.min, scalar.max].map(|end| end.and_then(Expr::as_i64));
        let is_limited = |var: &&Var| {
            let own = var.ty().scalar;
            let min = min.or((!own.is_signed()).then_some(0));
            own.bytes() == 1
                || min
                    .zip(max)
                    .is_some_and(|(min, max)| max.saturating_sub(min) < FAR_OFFSET)
        };
        vars.extend(scalar.vars.iter().filter(|var| !is_limited(var)));
    }
    vars
}

/// The outputs, and then the inputs.
pub fn buffers(pipeline: &Pipeline) -> impl Iterator<Item = (Source, &BufferArgument)> {
    let outputs = pipeline.outputs.iter();
    let outputs = outputs.map(|output| (Source::Stage(output.stage), &output.buffer));
    let inputs = pipeline.inputs.iter().enumerate();
    outputs.chain(inputs.map(|(index, input)| (Source::Input(InputId(index)), input)))
}

pub fn estimate_of(plan: &Plan, source: Source) -> Option<Vec<i64>> {
    plan.expectations.get(&source)?.estimate.clone()
}

/// The dimensions that `bound` or `interleaved` gives a constant extent.
pub fn fixed_extents(expected: Option<&Expectations>) -> Vec<(usize, i64)> {
    let Some(expected) = expected else {
        return Vec::new();
    };
    let bounds = expected.bounds.iter();
    let bounds = bounds.filter_map(|it| Some((it.dim, simplify(it.end - it.start).as_i64()?)));
    bounds.chain(expected.interleaved).collect()
}
