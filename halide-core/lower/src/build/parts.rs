//! What the loops may take for granted about an output that is a part of a larger image.
//!
//! The algorithm sees the whole, and the loops run over the part. So what a pipeline asks of its
//! output's size says little about the loops. After `assert!(width % 16 == 0)` a call on the whole
//! needs no partial vectors, but a tile may be 5 wide. Such a condition is therefore *expected* of
//! the part too, and other tiles take the general version.

use crate::entry::covers;
use halide_analysis::Facts;
use halide_analysis::alike::depends_on;
use halide_analysis::regions::Region;
use halide_ir::{Expr, Pipeline, Var};

/// Learns that each output with any points lies inside its whole.
pub fn assume_inside_wholes(pipeline: &Pipeline, facts: &mut Facts) {
    for buffer in pipeline.outputs.iter().map(|output| &output.buffer) {
        let (whole, part) = (Region::of(&buffer.dims), Region::of(&buffer.part));
        facts.assume((!part.used).or(whole.used));
        // Facts about any other dimension would only use up the prover's budget.
        let is_seen = |&dim: &usize| depends_on(pipeline, &buffer.dims[dim].vars());
        for dim in (0..buffer.dims.len()).filter(is_seen) {
            let is_no_longer = part.extent(dim).le(whole.extent(dim));
            facts.assume((!part.used).or(covers(whole.dims[dim], part.dims[dim]) & is_no_longer));
        }
    }
}

/// The preconditions that are about the outputs' wholes alone, each as it would be about their parts.
pub fn expected_of_parts(pipeline: &Pipeline) -> Vec<Expr> {
    let renaming = renaming(pipeline);
    let is_renamed = |var: &Var| renaming.iter().any(|(whole, _)| whole == var);
    let conditions = pipeline.preconditions.iter();
    conditions
        .flat_map(|it| it.condition.conjuncts())
        .filter(|condition| condition.vars().iter().all(is_renamed))
        .map(|condition| condition.substitute_all(&renaming))
        .collect()
}

fn renaming(pipeline: &Pipeline) -> Vec<(Var, Expr)> {
    let buffers = pipeline.outputs.iter().map(|output| &output.buffer);
    buffers
        .flat_map(|buffer| buffer.dims.iter().zip(&buffer.part))
        .flat_map(|(whole, part)| whole.vars().into_iter().zip(part.vars().map(Var::expr)))
        .collect()
}
