//! Typical sizes: the regions of a call whose arguments are as estimated.

use crate::bounds::Interval;
use crate::diagnostic::Result;
use crate::ir::{Expr, InputId, Map, Scalar, ScalarArgument, Source, StageId, Var};
use crate::regions::{Needs, Region, Regions};
use crate::schedule::Plan;
use crate::simplify::simplify;

/// Stands in for an extent that the estimates do not settle.
const UNKNOWN_EXTENT: i64 = 1 << 10;
/// Stands in for an integer argument with no default, which is often a radius or a count.
const TYPICAL_COUNT: i128 = 8;

pub struct Sizes<'a> {
    plan: &'a Plan,
    pub regions: Regions<'a>,
    /// A typical value for each argument's variables.
    arguments: Vec<(Var, Expr)>,
    /// What each stage must hold in a typical call.
    pub whole: Map<StageId, Region>,
    /// The extent of each loop of each definition, outermost first.
    trips: Map<(StageId, usize), Vec<i64>>,
    /// The extents of the reductions inside expressions.
    fold_trips: Map<Var, i64>,
}

/// The extents that a buffer has if nothing says otherwise: an image, or else a tensor.
fn default_extents(names: &[String], rank: usize) -> Vec<i64> {
    let is_channel = |name: &String| ["c", "ch", "chan", "channel"].contains(&name.as_str());
    match (rank, names.iter().position(is_channel)) {
        (1, _) => vec![1 << 20],
        (3, Some(0)) => vec![3, 1920, 1080],
        (3, None) if !names.is_empty() => vec![256, 256, 64],
        (..=3, _) => [1920, 1080, 3][..rank].to_vec(),
        _ => (0..rank).map(|dim| if dim < 3 { 64 } else { 4 }).collect(),
    }
}

fn typical_value(argument: &ScalarArgument, component: usize) -> Expr {
    let ty = argument.vars[component].ty();
    if let Some(default) = &argument.default {
        return default[component];
    }
    let value = Expr::int(
        ty,
        if ty.scalar.is_integer() {
            TYPICAL_COUNT
        } else {
            1
        },
    );
    if ty.scalar == Scalar::Bool || ty.scalar.is_half() {
        return value;
    }
    let value = argument.max.map_or(value, |max| value.min(max));
    simplify(argument.min.map_or(value, |min| value.max(min)))
}

impl<'a> Sizes<'a> {
    pub fn of(plan: &'a Plan) -> Result<Self> {
        let pipeline = &plan.pipeline;
        let mut arguments = vec![(plan.threads, Expr::index(8))];
        for scalar in &pipeline.scalars {
            arguments.extend(
                scalar
                    .vars
                    .iter()
                    .enumerate()
                    .map(|(index, &var)| (var, typical_value(scalar, index))),
            );
        }
        let outputs = pipeline
            .outputs
            .iter()
            .map(|output| (Source::Stage(output.stage), &output.buffer));
        let inputs = pipeline
            .inputs
            .iter()
            .enumerate()
            .map(|(index, input)| (Source::Input(InputId(index)), input));
        let mut like_output: Option<Vec<i64>> = None;
        for (source, buffer) in outputs.chain(inputs) {
            let expected = plan.expectations.get(&source).cloned().unwrap_or_default();
            let rank = buffer.dims.len();
            let mut extents = expected.estimate.unwrap_or_else(|| match source {
                Source::Stage(stage) => default_extents(&plan.of(stage).dim_names, rank),
                _ => like_output
                    .clone()
                    .filter(|extents| extents.len() == rank)
                    .unwrap_or_else(|| default_extents(&[], rank)),
            });
            let bounds = expected
                .bounds
                .iter()
                .filter_map(|bound| Some((bound.dim, simplify(bound.end - bound.start).as_i64()?)));
            bounds
                .chain(expected.interleaved)
                .for_each(|(dim, extent)| extents[dim] = extent.max(1));
            for (dim, &extent) in buffer.dims.iter().zip(&extents) {
                if arguments.iter().all(|(var, _)| *var != dim.min) {
                    arguments
                        .extend([(dim.min, Expr::index(0)), (dim.extent, Expr::index(extent))]);
                }
            }
            like_output.get_or_insert(extents);
        }
        let mut sizes = Sizes {
            plan,
            regions: Regions::new(pipeline),
            arguments,
            whole: Map::default(),
            trips: Map::default(),
            fold_trips: Map::default(),
        };
        let mut needs = Needs::default();
        for output in &pipeline.outputs {
            let dims = output
                .buffer
                .dims
                .iter()
                .map(|dim| Interval::new(dim.min.expr(), dim.max()));
            sizes.regions.add(
                &mut needs,
                Source::Stage(output.stage),
                Region::new(dims.collect(), Expr::bool(true)),
            );
        }
        sizes.whole = sizes.flow(needs)?;
        for stage in sizes.regions.graph.order.clone() {
            sizes.count_trips(stage)?;
        }
        Ok(sizes)
    }

    /// The regions that meet these needs, taking every condition on them to hold.
    pub fn flow(&mut self, needs: Needs) -> Result<Map<StageId, Region>> {
        let arguments = &self.arguments;
        let settle = |region: &Region| {
            let mut region = region.map(&mut |expr| simplify(expr.substitute_all(arguments)));
            region.used = Expr::bool(true);
            region
        };
        let flow = self
            .regions
            .flow(needs, &|_| false, &mut |_, region| Ok(settle(&region)))?;
        Ok(flow
            .stored
            .iter()
            .map(|(&stage, region)| (stage, settle(region)))
            .collect())
    }

    fn count_trips(&mut self, stage: StageId) -> Result<()> {
        let whole = self.whole[&stage].clone();
        for definition in 0..self.plan.of(stage).nests.len() {
            let scope = self.regions.scope(stage, definition, &whole)?;
            let mut trips: Vec<_> = scope
                .intervals
                .iter()
                .map(|&(_, interval)| self.length(interval))
                .collect();
            if definition == 0 {
                trips.reverse();
            }
            self.trips.insert((stage, definition), trips);
            for group in self
                .regions
                .summary(stage, definition)
                .iter()
                .filter(|group| !group.folds.is_empty())
            {
                for (var, interval) in self.regions.narrow(stage, &scope, group)?.intervals {
                    let trips = self.length(interval);
                    self.fold_trips.insert(var, trips);
                }
            }
        }
        Ok(())
    }

    pub fn number(&self, value: Expr) -> Option<i64> {
        simplify(value.substitute_all(&self.arguments)).as_i64()
    }

    pub fn length(&self, interval: Interval) -> i64 {
        self.number(interval.max - interval.min + 1)
            .unwrap_or(UNKNOWN_EXTENT)
            .max(1)
    }

    pub fn extents(&self, stage: StageId) -> Vec<i64> {
        self.whole[&stage]
            .dims
            .iter()
            .map(|&dim| self.length(dim))
            .collect()
    }

    pub fn points(&self, stage: StageId) -> f64 {
        self.extents(stage)
            .into_iter()
            .map(|extent| extent as f64)
            .product()
    }

    pub fn trips(&self, stage: StageId, definition: usize) -> &[i64] {
        &self.trips[&(stage, definition)]
    }

    pub fn iterations(&self, stage: StageId, definition: usize) -> f64 {
        self.trips(stage, definition)
            .iter()
            .map(|&trips| trips as f64)
            .product()
    }

    /// How many times a fold over `var` repeats its step. A window that moves with a coordinate
    /// counts as its own width, not as all that it sweeps.
    pub fn fold_trips(&self, var: Var, start: Expr, end: Expr) -> f64 {
        let exact = self.number(end - start);
        exact
            .or(self.fold_trips.get(&var).copied())
            .unwrap_or(TYPICAL_COUNT as i64)
            .max(1) as f64
    }
}
