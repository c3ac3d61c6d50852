//! Computing one stage over a region.

use super::Builder;
use super::level::Context;
use halide_analysis::regions::Region;
use halide_ir::{Block, Expr, Source, Stage, StageId, Stmt};
use halide_manifest::diagnostic::Result;
use halide_schedule::Level;

impl<'a> Builder<'a> {
    /// Computes stages that share loops, or just one, and makes them available.
    pub(super) fn produce(&mut self, unit: &[StageId], context: Context) -> Result<Block> {
        let mut block = Block::new();
        for &stage in unit {
            let (source, stored) = (Source::Stage(stage), &context.flow.stored[&stage]);
            self.regions.require_bounded(source, stored)?;
            block.extend(self.note_production(stage, stored, context.sliding)?);
            let window = context.sliding.and_then(|sliding| sliding.window(stage));
            self.available
                .insert(source, window.unwrap_or(stored).clone());
        }
        let needed = |stage: StageId| &context.flow.needed[&Source::Stage(stage)];
        let (stage, region) = (unit[0], needed(unit[0]));
        let mut body = if unit.len() > 1 || self.shares_its_own_loops(stage) {
            self.produce_together(
                &unit
                    .iter()
                    .map(|&stage| (stage, needed(stage)))
                    .collect::<Vec<_>>(),
            )?
        } else {
            self.when(region.used, &mut |builder| {
                let region = builder.known_nonempty(region);
                builder.memoized(stage, &region, &mut |builder| {
                    let mut block = builder.definitions(stage, &region)?;
                    // What follows a failure could loop for ever, or be kept in the cache.
                    let in_step = builder.regions.graph.steps[stage.0].is_some()
                        && matches!(builder.plan.of(stage).compute_level(), Some(Level::Root));
                    if (builder.path.is_empty() || in_step) && builder.must_stop_after(stage) {
                        block.extend(builder.stop_if_failed());
                    }
                    Ok(block)
                })
            })?
        };
        if let Some(span) = unit.iter().find_map(|&stage| self.plan.of(stage).streams) {
            self.refuse_in_kernel(span, "a stage that streams its stores")?;
            body.push(Stmt::StreamFence);
        }
        let name = unit
            .iter()
            .map(|&stage| self.plan.name(stage))
            .collect::<Vec<_>>()
            .join(" with ");
        block.push(Stmt::Produce { stage, name, body });
        Ok(block)
    }

    fn shares_its_own_loops(&self, stage: StageId) -> bool {
        let mut links = self.plan.of(stage).nests.iter().flat_map(|nest| &nest.with);
        links.any(|with| with.stage == stage)
    }

    fn must_stop_after(&self, stage: StageId) -> bool {
        let (own, pipeline) = (self.plan.of(stage), &self.plan.pipeline);
        let is_alone = self
            .plan
            .stages
            .iter()
            .all(|other| other.concurrent.is_none());
        let has_loops = || {
            pipeline
                .stages
                .iter()
                .flat_map(Stage::exprs)
                .any(Expr::has_loop_that_stops)
        };
        self.failure.is_some()
            && (own.memoized.is_some()
                || is_alone && pipeline.stage(stage).reports() && has_loops())
    }

    fn known_nonempty(&mut self, region: &Region) -> Region {
        let mut region = region.map(&mut |expr| self.facts.simplify(expr));
        region.used = Expr::bool(true);
        region
            .dims
            .iter()
            .for_each(|dim| self.facts.assume(dim.min.le(dim.max)));
        region
    }

    fn definitions(&mut self, stage: StageId, needed: &Region) -> Result<Block> {
        if let Some((symbol, parameters)) = self.plan.pipeline.stage(stage).external() {
            return self.call_out(stage, symbol, parameters, needed);
        }
        if let Some(output) = self.plan.pipeline.list_of(stage) {
            return self.fill_list(output, needed);
        }
        let mut block = Block::new();
        let regions = self.regions.definition_regions(stage, needed)?;
        for (definition, region) in regions
            .iter()
            .enumerate()
            .skip(self.first_definition(stage))
        {
            let nest = &self.plan.of(stage).nests[definition];
            let code = self.when(nest.only_if, &mut |builder| {
                builder.definition(stage, definition, nest, region, 0)
            })?;
            self.follow(&mut block, code);
        }
        Ok(block)
    }

    /// An `InOut` holds its pure definition's values from the start.
    pub(super) fn first_definition(&self, stage: StageId) -> usize {
        usize::from(
            self.plan
                .pipeline
                .output_of(stage)
                .is_some_and(|output| output.in_place_of.is_some()),
        )
    }
}
