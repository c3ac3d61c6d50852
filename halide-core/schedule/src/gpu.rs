//! What one nest's GPU loops must satisfy. Lowering checks how nests fit into each other.

use super::{Nest, NestLoop};
use halide_ir::{LoopKind, LoopRange, Update};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// The axes of a grid.
const MAX_BLOCK_LOOPS: u8 = 3;

/// Checks the order of a nest's GPU loops, and numbers the axes of each kind from the innermost.
pub fn check(nest: &mut Nest, owner: &str, update: Option<&Update>) -> Result<()> {
    let (mut blocks, mut threads) = (0, 0);
    for at in (0..nest.loops.len()).rev() {
        let NestLoop { axis, span, .. } = nest.loops[at];
        let name = &nest.names[axis];
        match &mut nest.loops[at].kind {
            LoopKind::GpuBlock(_) if blocks == MAX_BLOCK_LOOPS => refuse!(
                span,
                "{owner} has more than three block loops; `fuse` two of them"
            ),
            LoopKind::GpuBlock(number) => (*number, blocks) = (blocks, blocks + 1),
            LoopKind::GpuThread(_) | LoopKind::GpuLane if blocks > 0 => refuse!(
                span,
                "the thread loop `{name}` of {owner} is outside a block loop; `reorder` them so that threads are inside blocks"
            ),
            LoopKind::GpuThread(number) => (*number, threads) = (threads, threads + 1),
            LoopKind::GpuLane => threads += 1,
            _ => {}
        }
    }
    update.map_or(Ok(()), |update| check_steps(nest, owner, update))
}

/// Blocks cannot wait for each other, so no step of a loop among them may need the step before.
fn check_steps(nest: &Nest, owner: &str, update: &Update) -> Result<()> {
    let is_block = |at: &usize| matches!(nest.loops[*at].kind, LoopKind::GpuBlock(_));
    let Some(first) = (0..nest.loops.len()).find(is_block) else {
        return Ok(());
    };
    let is_range = |root: &usize| matches!(update.loops[*root].range, LoopRange::Range { .. });
    let roots = (0..nest.roots).filter(is_range);
    let ranges: Vec<_> = roots.flat_map(|root| nest.leaves(root)).collect();
    let last = ranges.iter().copied().filter(is_block).max().unwrap_or(0);
    let step = (first..last).find(|at| ranges.contains(at) && !is_block(at));
    if let (Some(step), None, false) = (step, nest.atomic, nest.allow_races) {
        let [step, block] = [step, last].map(|at| &nest.names[nest.loops[at].axis]);
        refuse!(
            nest.loops[last].span,
            "the blocks over `{block}` cannot wait for each other after each step of `{step}`; move `{step}` outside all the block loops of {owner}"
        );
    }
    Ok(())
}
