//! What the loops of an update must satisfy if it has local variables.
//!
//! A local passes from each iteration to the next in all the loops from its depth inwards, so those
//! must run one after another, in the order written. The loops outside are free. If one is moved inside,
//! lowering keeps a copy of the local for each of its iterations.

use super::Nest;
use super::dependence::precedes;
use halide_ir::{LoopKind, Update};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// The position of the outermost loop that is made of a root from `depth` on.
pub fn first_carrier(nest: &Nest, depth: usize) -> Option<usize> {
    (depth..nest.roots).flat_map(|root| nest.leaves(root)).min()
}

pub(crate) fn check(update: &Update, nest: &Nest, owner: &str) -> Result<()> {
    for local in &update.locals {
        let (name, depth) = (&local.name, local.depth);
        let free = Vec::from_iter((0..depth).flat_map(|root| nest.leaves(root)));
        for root in depth..nest.roots {
            let why = format!(
                "loop `{}` of {owner} carries `{name}` from one iteration to the next",
                nest.names[root]
            );
            for at in nest.leaves(root) {
                let each = nest.loops[at];
                if !matches!(each.kind, LoopKind::Serial | LoopKind::Unrolled) {
                    refuse!(
                        each.span,
                        "{why}, so it cannot be vectorised or run in parallel; use a loop outside the declaration of `{name}`"
                    );
                }
                if free.contains(&at) {
                    refuse!(
                        nest.reordered_by,
                        "{why}, so it cannot be fused with a loop that does not"
                    );
                }
            }
            let mut later = (root + 1..nest.roots).map(Some).chain([None]);
            if !later.all(|later| precedes(nest, root, later)) {
                refuse!(
                    nest.reordered_by,
                    "{why}, so it cannot be reordered like this"
                );
            }
        }
        let (outside, inside) = nest.loops.split_at(first_carrier(nest, depth).unwrap_or(0));
        let mut blocks = inside
            .iter()
            .filter(|it| matches!(it.kind, LoopKind::GpuBlock(_)));
        if let (Some(block), true) = (blocks.next(), outside.iter().any(|it| it.kind.is_gpu())) {
            refuse!(
                block.span,
                "the loops that carry `{name}` in {owner} must be inside all its block loops, or outside them all"
            );
        }
    }
    Ok(())
}

/// Whether the first `depth` loops of a nest include one that carries a local.
pub(crate) fn carries_within(update: &Update, nest: &Nest, depth: usize) -> bool {
    let mut firsts = update
        .locals
        .iter()
        .filter_map(|it| first_carrier(nest, it.depth));
    firsts.any(|first| first < depth)
}
