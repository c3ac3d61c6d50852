//! Has an outside function compute a stage over a region.
//!
//! The function takes plain boxes of memory. A box of a stage that slides or folds may wrap around its
//! storage, so it goes through a dense copy.

use super::Builder;
use super::snapshot::Snapshot;
use crate::flatten::Flat;
use halide_analysis::regions::{Needs, Region};
use halide_ir::{
    Block, CallArgument, ErrorCode, Expr, Kind, Source, StageCall, StageId, Stmt, Window,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::sources_read;

impl Builder<'_> {
    /// Whether a call is given the memory of this source.
    pub(super) fn is_passed_out(&self, source: Source) -> bool {
        self.plan
            .pipeline
            .stages
            .iter()
            .enumerate()
            .any(|(index, stage)| {
                stage.external().is_some_and(|(_, parameters)| {
                    source == Source::Stage(StageId(index))
                        || sources_read(parameters).contains(&source)
                })
            })
    }

    pub(super) fn call_out(
        &mut self,
        stage: StageId,
        symbol: &str,
        parameters: &[Expr],
        region: &Region,
    ) -> Result<Block> {
        let (plan, mut needs) = (self.plan, Needs::default());
        self.require_plain_host(
            plan.of(stage).placed_by.unwrap_or_default(),
            "a call of an outside function",
        )?;
        self.regions.add_stage(stage, region, &mut needs)?;
        let flow = self.flow(needs, &mut |_, region| Ok(region))?;
        let (mut block, mut arguments) = (Block::new(), Vec::new());
        let mut copies = Vec::new();
        for &parameter in parameters {
            arguments.push(match parameter.kind() {
                Kind::Read(read) if !self.available.contains_key(&read.source) => {
                    return Err(self.misplaced(stage, 0, &plan.of(stage).nests[0], read.source));
                }
                Kind::Read(read) => {
                    let region = &flow.needed[&read.source];
                    let (flat, copy) = self.plain_memory(read.source, region);
                    block.extend(copy.iter().flat_map(|copy| self.fill_copy(copy)));
                    copies.extend(copy);
                    self.window(read.source, &flat, region, symbol, &mut block)
                }
                _ => CallArgument::Value(parameter),
            });
        }
        let (flat, result) = self.plain_memory(Source::Stage(stage), region);
        arguments.push(self.window(Source::Stage(stage), &flat, region, symbol, &mut block));
        let failure = format!(
            "{}: `{symbol}` failed to compute `{}`, with code ",
            plan.pipeline.name,
            plan.name(stage)
        );
        block.push(Stmt::Call(StageCall {
            symbol: symbol.to_owned(),
            arguments,
            failure,
        }));
        block.extend(result.iter().flat_map(|copy| self.write_back(stage, copy)));
        let copies = copies.iter().chain(&result);
        Ok(copies.fold(block, |block, copy| copy.around(block)))
    }

    /// Unfolded memory for a box of a source: its own, or else that of a copy, which comes second.
    fn plain_memory(&self, source: Source, region: &Region) -> (Flat, Option<Snapshot>) {
        let own = self.externals.get(&source).or(self.addressed.get(&source));
        match own.filter(|flat| flat.dims.iter().all(|dim| dim.fold.is_none())) {
            Some(flat) => (flat.clone(), None),
            None => {
                let copy = self.copy_of(source, region, "unfolded");
                (copy.flat.clone(), Some(copy))
            }
        }
    }

    /// A box of a source's memory. `checks` gets those that it fits a `halide_buffer_t`.
    fn window(
        &mut self,
        source: Source,
        flat: &Flat,
        region: &Region,
        symbol: &str,
        checks: &mut Block,
    ) -> CallArgument {
        let mins: Vec<_> = region
            .dims
            .iter()
            .map(|dim| region.used.select(dim.min, 0))
            .collect();
        let (buffer, first) = flat.address(0, &mins);
        let dims: Vec<_> = (0..mins.len())
            .map(|dim| {
                [
                    mins[dim],
                    region.used.select(region.extent(dim), 0),
                    flat.dims[dim].stride,
                ]
            })
            .collect();
        let fits = |&value: &Expr| value.ge(i64::from(i32::MIN)) & value.le(i64::from(i32::MAX));
        let condition = self
            .facts
            .simplify(Expr::all(dims.iter().flat_map(|dim| &dim[1..]).map(fits)));
        let pipeline = &self.plan.pipeline;
        let message = format!(
            "{}: an extent or stride of `{}` overflows the i32 that `{symbol}` takes",
            pipeline.name,
            pipeline.name_of(source)
        );
        checks.push(Stmt::Check {
            condition,
            code: ErrorCode::Overflow,
            message: vec![message.into()],
        });
        CallArgument::Buffer(Window {
            buffer,
            first: region.used.select(first, 0),
            dims,
        })
    }
}
