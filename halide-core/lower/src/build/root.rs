//! The whole computation, inside the working layouts of its buffers.

use super::{Builder, Mode};
use crate::Lowering;
use crate::arguments::{Strides, Usage, Working};
use crate::entry;
use crate::hoist::hoist_float_bounds;
use halide_analysis::regions::{Flow, Region};
use halide_ir::{Block, BufferArgument, Expr, InputId, Pipeline, Source, Stmt, TableId};
use halide_manifest::diagnostic::Result;

impl Builder<'_> {
    pub(super) fn root(&mut self, lowering: &Lowering) -> Result<Block> {
        let mut any = |builder: &mut Self| builder.root_for(lowering, true);
        if !(lowering.algorithm.kernels_take_any_layout && self.plan.uses_gpu()) {
            return self.root_for(lowering, false);
        } else if self.mode != Mode::Fast {
            return any(self);
        }
        let all_suit = self.all_suit(lowering);
        let mut expected = |builder: &mut Self| builder.root_for(lowering, false);
        self.branch(all_suit.likely(), &mut expected, &mut any)
    }

    /// Whether every buffer has the strides that the plan expects.
    fn all_suit(&self, lowering: &Lowering) -> Expr {
        let suits = |(source, argument, _)| {
            let given = lowering.arguments.given(source, argument)?;
            Some(self.expected_strides(source).hold(argument, &given))
        };
        Expr::all(buffers_of(&self.plan.pipeline).filter_map(suits))
    }

    /// The buffers whose dimensions the plan has in another order than the algorithm.
    fn turned(&self, lowering: &Lowering) -> impl Iterator<Item = (Source, &BufferArgument)> {
        let buffers =
            buffers_of(&self.plan.pipeline).map(|(source, argument, _)| (source, argument));
        buffers.filter(|&(source, argument)| {
            lowering.arguments.flats.contains_key(&source)
                && !lowering.arguments.order_of(source, argument).is_sorted()
        })
    }

    pub(super) fn is_turned(&self, lowering: &Lowering) -> bool {
        self.turned(lowering).next().is_some()
    }

    /// The layouts that the plan is for. One that has turned some buffers makes no copies, and leaves
    /// alone the calls in which that changes nothing, as their rows have one point.
    pub(super) fn layouts_served(&self, lowering: &Lowering) -> Expr {
        let has_row = |(source, argument): (Source, &BufferArgument)| {
            let along = matches!(self.expected_strides(source), Strides::Interleaved(0, _));
            argument.part[usize::from(along)].extent.expr().gt(1)
        };
        match self.turned(lowering).map(has_row).reduce(Expr::or) {
            Some(has_rows) => has_rows.and(self.all_suit(lowering)),
            None => Expr::bool(true),
        }
    }

    fn expected_strides(&self, source: Source) -> Strides {
        let expectations = self.plan.expectations.get(&source);
        match expectations.and_then(|each| each.interleaved) {
            Some((dim, extent)) if self.mode == Mode::Fast => Strides::Interleaved(dim, extent),
            _ => Strides::Dense,
        }
    }

    fn root_for(&mut self, lowering: &Lowering, takes_any_strides: bool) -> Result<Block> {
        let (plan, needs) = (self.plan, self.output_needs());
        let (mut block, facts) = (Block::new(), &mut self.facts);
        let flow = self.regions.flow(needs, &|_| false, &mut |stage, region| {
            Ok(entry::bind_region(
                plan.name(stage),
                &region,
                facts,
                &mut block,
            ))
        })?;
        let workings = self.open_buffers(lowering, &flow, takes_any_strides, &mut block);
        let misfits = workings.iter().map(|(source, it)| (*source, it.misfit));
        block.extend(self.offers(lowering, &misfits.collect()));
        let placed = self.placed_at_root(None, &|_| true);
        self.regions.aligned = self.aligned_dims(&flow);
        let mut body = self.open_level(&placed, &flow, None, &mut |_| Ok(Block::new()))?;
        self.regions.aligned.clear();
        self.available.clear();
        body = self.with_failure_cell(body);
        let mut known = plan.pipeline.argument_vars();
        known.extend(block.iter().filter_map(|stmt| {
            if let Stmt::Let(var, _) = stmt {
                Some(*var)
            } else {
                None
            }
        }));
        block.extend(hoist_float_bounds(&mut body, &known));
        block.extend(
            workings
                .into_iter()
                .rev()
                .fold(body, |body, (_, working)| working.around(body)),
        );
        Ok(block)
    }

    fn open_buffers(
        &mut self,
        lowering: &Lowering,
        flow: &Flow,
        takes_any_strides: bool,
        block: &mut Block,
    ) -> Vec<(Source, Working)> {
        let (pipeline, flats) = (&self.plan.pipeline, &lowering.arguments.flats);
        for (index, table) in pipeline.tables.iter().enumerate() {
            let source = Source::Table(TableId(index));
            self.externals.insert(source, flats[&source].clone());
            self.available.insert(
                source,
                Region::new(entry::edges_of(table), Expr::bool(true)),
            );
        }
        let mut workings = Vec::new();
        for (source, argument, in_place_of) in buffers_of(pipeline) {
            let (region, written) = match source {
                Source::Stage(stage) => (flow.stored.get(&stage), true),
                _ => (flow.needed.get(&source), false),
            };
            let (Some(region), Some(given)) = (region, lowering.arguments.given(source, argument))
            else {
                continue;
            };
            let region = entry::bind_region(
                &format!("{}.touched", argument.name),
                region,
                &mut self.facts,
                block,
            );
            let strides = match takes_any_strides {
                true => Strides::Any,
                false => self.expected_strides(source),
            };
            let read = !written || in_place_of.is_some();
            let working = Working::new(
                &Usage {
                    argument,
                    given: &given,
                    region: &region,
                    strides,
                    from_first_touched: self.plan.uses_gpu(),
                    read,
                    written,
                },
                &mut self.facts,
            );
            crate::origins::note_layout(&mut self.origins, source, &working.flat, None);
            self.externals.insert(source, working.flat.clone());
            if let Some(input) = in_place_of
                .map(Source::Input)
                .or((!written).then_some(source))
            {
                self.externals.insert(input, working.flat.clone());
                self.available.insert(input, region);
            }
            workings.push((source, working));
        }
        workings
    }
}

/// Each input and output, with the input whose memory an output shares.
pub(super) fn buffers_of(
    pipeline: &Pipeline,
) -> impl Iterator<Item = (Source, &BufferArgument, Option<InputId>)> {
    let inputs = pipeline
        .inputs
        .iter()
        .enumerate()
        .map(|(index, input)| (Source::Input(InputId(index)), input, None));
    let outputs = pipeline.outputs.iter().map(|output| {
        (
            Source::Stage(output.stage),
            &output.buffer,
            output.in_place_of,
        )
    });
    inputs.chain(outputs)
}
