//! `bound` and `interleaved`: a fast version of the whole pipeline for the calls that they expect.
//!
//! Neither directive restricts what a caller may pass. `bound(c, 0..3)` on an output builds
//! `if c.min == 0 && c.extent == 3 { fast } else { general }`. The first arm knows the extent, and so
//! can unroll over `c`. The second is built in a plainer [`Mode`], which keeps its code small.

use super::root::buffers_of;
use super::{Builder, Mode, parts};
use crate::Lowering;
use halide_analysis::alike::depends_on;
use halide_analysis::bounds::Interval;
use halide_analysis::regions::{FixedDim, Flow};
use halide_analysis::simplify::simplify;
use halide_ir::{Block, Expr, LoopRange, Source, StageId};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use halide_schedule::Bound;

/// An expected extent up to this is a count of channels, and few callers will have another.
const FEW_CHANNELS: i64 = 8;

/// What holds on the fast path, and how to build the other.
struct Expected {
    condition: Expr,
    otherwise: Mode,
}

impl Expected {
    fn add(&mut self, condition: Expr, extent: Expr) {
        self.condition = self.condition.and(condition);
        if simplify(extent)
            .as_i64()
            .is_none_or(|extent| extent > FEW_CHANNELS)
        {
            self.otherwise = Mode::Edge;
        }
    }
}

impl Builder<'_> {
    /// The computation for expected calls, and for others. `whole` has the regions of a call.
    pub(super) fn expecting(&mut self, lowering: &Lowering, whole: &Flow) -> Result<Block> {
        let mut expected = self.of_arguments(lowering, whole);
        let mut bounds = Vec::new();
        self.assuming(expected.condition, &mut |builder| {
            bounds = builder.of_stages(&mut expected)?;
            Ok(Block::new())
        })?;
        let mut fast = |builder: &mut Self| {
            builder.regions.fixed = std::mem::take(&mut bounds);
            let block = builder.root(lowering);
            builder.regions.fixed.clear();
            block
        };
        self.branch(expected.condition.likely(), &mut fast, &mut |builder| {
            builder.in_mode(expected.otherwise, &mut |builder| builder.root(lowering))
        })
    }

    fn of_arguments(&mut self, lowering: &Lowering, whole: &Flow) -> Expected {
        let pipeline = &self.plan.pipeline;
        let mut expected = Expected {
            condition: Expr::bool(true),
            otherwise: Mode::Plain,
        };
        if let Some(clearance) = pipeline.clearance {
            expected.condition = clearance.var.expr();
            if clearance.covers_reads {
                expected.otherwise = Mode::Edge;
            }
        }
        for condition in parts::expected_of_parts(pipeline) {
            let condition = self.facts.simplify(condition);
            if !condition.is_true() {
                expected.condition = expected.condition.and(condition);
                expected.otherwise = Mode::Edge;
            }
        }
        for (source, argument, _) in buffers_of(pipeline) {
            let Some(expectations) = self.plan.expectations.get(&source) else {
                continue;
            };
            let bounds = expectations
                .bounds
                .iter()
                .map(|bound| (bound.dim, bound.start, bound.end));
            let channels = expectations
                .interleaved
                .map(|(dim, extent)| (dim, Expr::index(0), Expr::index(extent)));
            for (dim, start, end) in bounds.chain(channels) {
                let extent = simplify(end - start);
                // The loops and the layout go by the part, and the algorithm by the whole.
                let is_seen = depends_on(pipeline, &argument.dims[dim].vars());
                let shapes_code = matches!(source, Source::Stage(_))
                    || channels.is_some_and(|(interleaved, ..)| interleaved == dim);
                let part = (shapes_code || !is_seen).then_some(argument.part[dim]);
                for given in part
                    .into_iter()
                    .chain(is_seen.then_some(argument.dims[dim]))
                {
                    expected.add(
                        given.min.expr().equals(start) & given.extent.expr().equals(extent),
                        extent,
                    );
                }
            }
            // A temporary with the interleaved layout has no room for more channels.
            if let (Source::Stage(stage), Some((dim, _, extent))) = (source, channels) {
                let order = lowering.arguments.order_of(source, argument);
                let (held, own) = (whole.stored[&stage].dims[order[dim]], argument.part[dim]);
                expected.add(
                    simplify(held.min.ge(own.min) & held.max.le(own.max())),
                    extent,
                );
            }
        }
        expected
    }

    /// Expects each bounded stage to be needed over just its bound, which every tile may then
    /// compute in full without asking more of an input.
    fn of_stages(&mut self, expected: &mut Expected) -> Result<Vec<FixedDim>> {
        let plan = self.plan;
        let bounds_of = |&stage: &StageId| {
            let bounds = plan
                .expectations
                .get(&Source::Stage(stage))
                .into_iter()
                .flat_map(|each| &each.bounds);
            bounds.map(move |bound| (stage, *bound))
        };
        let bounds: Vec<_> = self
            .regions
            .graph
            .order
            .iter()
            .rev()
            .flat_map(bounds_of)
            .collect();
        if bounds.is_empty()
            || (plan.pipeline.outputs.len() == 1
                && bounds
                    .iter()
                    .all(|(stage, _)| plan.pipeline.output_of(*stage).is_some()))
        {
            return Ok(Vec::new());
        }
        let needs = self.output_needs();
        let whole = self
            .regions
            .flow(needs, &|_| false, &mut |_, region| Ok(region))?;
        let mut fixed = Vec::new();
        for (
            stage,
            Bound {
                dim,
                start,
                end,
                span,
            },
        ) in bounds
        {
            let mut loops = plan
                .pipeline
                .stage(stage)
                .updates
                .iter()
                .flat_map(|update| &update.loops);
            let is_domain =
                loops.any(|each| matches!(each.range, LoopRange::Domain(own) if own == dim));
            let region = if is_domain {
                whole.needed.get(&Source::Stage(stage))
            } else {
                whole.stored.get(&stage)
            };
            let Some(region) =
                region.map(|region| region.map(&mut |expr| self.facts.simplify(expr)))
            else {
                continue;
            };
            let (actual, bound) = (
                region.dims[dim],
                Interval::new(self.facts.simplify(start), self.facts.simplify(end - 1)),
            );
            let holds = self.facts.simplify(
                (!region.used).or(actual.min.equals(bound.min) & actual.max.equals(bound.max)),
            );
            if holds.is_false() {
                let end = self.facts.simplify(actual.max + 1);
                refuse!(
                    span,
                    "this bound can never hold: `{}` is needed over {}..{end}",
                    plan.name(stage),
                    actual.min
                );
            }
            if !holds.is_true() {
                expected.add(holds, end - start);
                self.facts.assume(holds);
            }
            fixed.push(FixedDim {
                stage,
                dim,
                interval: bound,
            });
        }
        Ok(fixed)
    }
}
