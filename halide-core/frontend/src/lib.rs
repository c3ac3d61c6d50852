//! The front end: from Rust's syntax to a typed [`Pipeline`] and its schedules.
//!
//! `read` turns the parser's tree into one of our own, which an [`Index`] holds. For each function
//! that a pipeline reaches, `infer` finds the types, and `eval` then runs the body at build time. What `std`
//! and `halide-rt` offer to a body is declared in `library`.

mod ast;
pub mod cfg;
mod eval;
mod index;
mod infer;
mod library;
mod notes;
mod ordinary;
mod read;
mod survey;

pub use halide_manifest::extern_stage_symbol;
pub use halide_manifest::signature::{
    BufferType, Parameter, ParameterKind, Signature, attribute_arguments, compiled_attribute,
    find_attribute,
};
pub use halide_manifest::span::span_of;
pub use halide_manifest::{kernel, limits};
pub use index::{
    CrateOptions, DeclaredModule, Edition, Index, ItemId, Marked, ModuleId, Options, PipelineId,
};
pub use notes::{CallNote, Check, ClosureNote, HelperUse, Notes, Placement};
pub use ordinary::HelperFacts;

use halide_ir::{Numbering, Pipeline, Schedule, Target};
use halide_manifest::Reflection;
use halide_manifest::diagnostic::{Diagnostic, Result, Span};
use halide_manifest::{refuse, span, with_large_stack};

/// One instance of a pipeline.
#[derive(Clone, Debug)]
pub struct Elaborated {
    pub pipeline: Pipeline,
    /// For each target: the unnamed schedule, and then those of [`Signature::schedules`].
    pub schedules: Vec<Vec<Schedule>>,
    /// If it is the launch of a kernel.
    pub reflection: Option<Reflection>,
    pub notes: Notes,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub diagnostic: Diagnostic,
    /// As far as elaboration got.
    pub notes: Notes,
}

impl Index {
    /// Elaborates one of [`Signature::instances`], on a thread with a large stack.
    pub fn elaborate(
        &self,
        pipeline: PipelineId,
        instance: usize,
        targets: &[Target],
    ) -> Result<Elaborated, Box<Failure>> {
        let attempt = |unrolls, doubtful_reads| {
            let mut evaluator = eval::Evaluator::new(self, pipeline.0);
            evaluator.stage_loops.unrolls = unrolls;
            evaluator.checks.doubtful_reads = doubtful_reads;
            let result = match self.item(pipeline.0) {
                index::Item::Pipeline(Ok(item)) => Numbering::default()
                    .run(|| evaluator.elaborate((pipeline.0, item), instance, targets)),
                index::Item::Pipeline(Err(diagnostic)) => Err(diagnostic.clone()),
                _ => Err(Diagnostic::new(
                    Span::default(),
                    "this pipeline belongs to another index",
                )),
            };
            (evaluator, result)
        };
        // Only a whole pipeline shows which of its reads may not happen.
        let evaluate = |unrolls: bool| {
            let (evaluator, result) = attempt(unrolls, Default::default());
            match evaluator.checks.doubtful_reads.is_empty() {
                true => (evaluator, result),
                false => attempt(unrolls, evaluator.checks.doubtful_reads),
            }
        };
        with_large_stack(|| {
            let (mut evaluator, mut result) = evaluate(false);
            // What follows a long loop over a constant range may need its steps to be unrolled.
            let is_satisfied = result.as_ref().is_ok_and(|(pipeline, schedules)| {
                let mut all = schedules.iter().flatten();
                !all.any(|it| evaluator.needs_unrolling(pipeline, it))
            });
            if !is_satisfied
                && !evaluator.stage_loops.kept.is_empty()
                && let unrolled @ (_, Ok(_)) = evaluate(true)
            {
                (evaluator, result) = unrolled;
            }
            let (notes, reflection) = (evaluator.notes, evaluator.reflection);
            match result {
                Ok((pipeline, schedules)) => Ok(Elaborated {
                    pipeline,
                    schedules,
                    reflection,
                    notes,
                }),
                Err(diagnostic) => Err(Box::new(Failure { diagnostic, notes })),
            }
        })
    }
}

/// The first instance of the last pipeline in a file's text, and its schedules, the unnamed one
/// first.
pub fn parse_pipeline(source: &str, target: &Target) -> Result<(Pipeline, Vec<Schedule>)> {
    let mut index = Index::default();
    let pipelines = with_large_stack(|| {
        let file = syn::parse_file(source).map_err(|error| span::syn_error(0, &error))?;
        Ok(index.add_items(Index::ROOT, 0, &file.items))
    })?;
    let Some(&last) = pipelines.last() else {
        refuse!(Span::default(), "there is no `#[pipeline]` here");
    };
    let mut elaborated = index
        .elaborate(last, 0, std::slice::from_ref(target))
        .map_err(|failure| failure.diagnostic)?;
    Ok((elaborated.pipeline, elaborated.schedules.remove(0)))
}
