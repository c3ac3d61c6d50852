//! Offers the runtime a call whose buffers do not suit the body, before any of them is copied.
//!
//! The runtime calls the function again, on buffers that are turned or on pieces of the outputs. What
//! it may do without changing a result is decided here, from the algorithm: [`alike`] and [`reach`]
//! say when. The offers come after the entry checks, which therefore still see the whole call.

mod reach;

use super::{Builder, Mode};
use crate::Lowering;
use halide_analysis::{Facts, alike};
use halide_ir::abi::{self, Subject};
use halide_ir::{
    Argument, Block, Callee, Expr, Kind, Map, Offer, OutputForm, Pipeline, Rearrangement, Source,
    Stmt,
};
use halide_schedule::Plan;

/// Rows with fewer points than this may leave vectors part empty, so the runtime is asked to lengthen them.
const NARROW_ROW: i64 = 32;
/// A piece is this many times as long as the margin that its neighbours compute or copy too.
const PIECE_PER_MARGIN: i64 = 16;

impl Builder<'_> {
    /// `misfits` says, of each buffer that the body uses, when its strides are not the expected ones.
    pub(super) fn offers(&mut self, lowering: &Lowering, misfits: &Map<Source, Expr>) -> Block {
        let (plan, algorithm) = (self.plan, lowering.algorithm);
        let is_plain = self.mode == Mode::Fast
            && !plan.uses_gpu()
            && !self.is_turned(lowering)
            && plan.stages.iter().all(|stage| stage.memoized.is_none())
            && can_be_called_again(algorithm);
        if !is_plain {
            return Block::new();
        }
        let any_misfit = |sources: &mut dyn Iterator<Item = Source>| {
            let each = sources.filter_map(|source| misfits.get(&source).copied());
            each.fold(Expr::bool(false), Expr::or)
        };
        let mut block = Block::new();
        let mut offer = |facts: &mut Facts, condition, rearrangement, subjects: &[Source]| {
            let subject = |argument| subject_of(algorithm, argument, subjects);
            let offer = Stmt::Offer(Offer {
                rearrangement,
                subjects: algorithm.arguments.iter().map(subject).collect(),
            });
            block.extend(Stmt::when(facts.simplify(condition), vec![offer]));
        };

        let may_rename = |source, dim| !is_expected(plan, source, dim);
        if let Some((dimensions, sources)) = alike::leading_dimensions(algorithm, &may_rename) {
            let dims = &algorithm.outputs[0].buffer.part[..dimensions];
            let outer = dims[1..].iter().map(|dim| dim.extent.expr().gt(1));
            let has_rows = outer.fold(Expr::bool(false), Expr::or);
            let is_narrow = dims[0].extent.expr().lt(NARROW_ROW).and(has_rows);
            let condition = any_misfit(&mut sources.iter().copied()).or(is_narrow);
            let rearrangement = Rearrangement::Reorient(dimensions);
            offer(&mut self.facts, condition, rearrangement, &sources);
        }

        let reaches = reach::of_dimensions(algorithm, plan, &mut self.facts);
        let mut sources = Vec::new();
        let mut least = Vec::new();
        for reach in &reaches {
            let Some(reach) = reach else {
                least.push(Expr::index(0));
                continue;
            };
            sources.extend(&reach.followers);
            // Every piece would copy all of an input that does not shrink with it.
            let is_barred = any_misfit(&mut reach.others.iter().copied());
            let length = Expr::index((PIECE_PER_MARGIN * reach.margin).max(1));
            least.push(
                self.facts
                    .simplify(is_barred.select(Expr::index(0), length)),
            );
        }
        sources.sort();
        sources.dedup();
        let condition = any_misfit(&mut sources.iter().copied());
        offer(
            &mut self.facts,
            condition,
            Rearrangement::Divide(least),
            &sources,
        );
        block
    }
}

/// Whether calls for other boxes of the outputs have no effects but to fill those boxes.
fn can_be_called_again(pipeline: &Pipeline) -> bool {
    let has_effects = |expr: &Expr| {
        expr.contains(&mut |node| {
            matches!(
                node.kind(),
                Kind::Call(
                    Callee::Function { .. } | Callee::Stage { .. } | Callee::Print { .. },
                    _
                )
            )
        })
    };
    let mut outputs = pipeline.outputs.iter();
    pipeline.arguments.len() <= abi::MOST_OFFERED_ARGUMENTS
        && pipeline.iterations.is_empty()
        && outputs.all(|output| output.form == OutputForm::Grid)
        && !(pipeline.stages.iter()).any(|stage| stage.exprs().iter().any(has_effects))
}

/// Whether the schedule has a fast version for some extent of this dimension, which must then stay.
fn is_expected(plan: &Plan, source: Source, dim: usize) -> bool {
    plan.expectations.get(&source).is_some_and(|expected| {
        expected.bounds.iter().any(|bound| bound.dim == dim)
            || expected.interleaved.is_some_and(|(own, _)| own == dim)
    })
}

/// What the runtime is told of an argument: nothing, unless it is one of `sources`.
fn subject_of(pipeline: &Pipeline, argument: &Argument, sources: &[Source]) -> Subject<u32> {
    let buffer = match *argument {
        Argument::Scalar(_) => None,
        Argument::Input(id) => Some((Source::Input(id), &pipeline.inputs[id.0])),
        Argument::Output(place) => {
            let output = &pipeline.outputs[place];
            Some((Source::Stage(output.stage), &output.buffer))
        }
    };
    match buffer.filter(|(source, _)| sources.contains(source)) {
        Some((source, buffer)) => Subject {
            scalar_bytes: buffer.scalar.bytes(),
            components: buffer.components as u32,
            rank: buffer.dims.len() as u32,
            is_written: matches!(source, Source::Stage(_)).into(),
        },
        None => Subject::default(),
    }
}
