//! Copies the points beyond an image's edge, where a target cannot load them well.
//!
//! A vector load through a boundary condition is a gather, which many targets spell out lane by
//! lane. A short copy for each row of a stencil is faster than that, and far less code.
//!
//! Take 16 lanes of `f(clamp(x - 1)) + f(clamp(x)) + f(clamp(x + 1))`. The 18 points that they read
//! are copied to the stack, through the clamp, and the taps become dense loads at 0, 1 and 2.

mod fill;
mod rows;
mod search;
mod windows;

use halide_ir::{
    Allocation, Block, Expr, Function, Loop, LoopKind, Map, Rewriter, Stmt, Target, map_exprs,
};
use halide_manifest::diagnostic::Result;
use search::{may_be_awkward, sure_loads};

/// Shorter vectors are no more code than the loop would be.
const FEWEST_LANES: i64 = 8;
/// The most scalars between neighbouring points that vectors can gather well.
const WIDEST_PIXEL: i64 = 4;

/// What a vector loop reads in place of its awkward loads.
#[derive(Default)]
struct Copies {
    /// Each one's body fills it.
    allocations: Vec<Allocation>,
    loads: Map<Expr, Expr>,
}

pub fn copy_edges(function: &mut Function, target: &Target) -> Result<()> {
    copy_edges_in(&mut function.body, target);
    Ok(())
}

fn copy_edges_in(block: &mut Block, target: &Target) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(vector) if vector.kind == LoopKind::Vectorized => {
                for mut copy in read_copies(vector, target) {
                    copy.body.push(stmt);
                    stmt = Stmt::Allocate(copy);
                }
            }
            _ => {
                for inner in stmt.blocks_mut() {
                    copy_edges_in(inner, target);
                }
            }
        }
        block.push(stmt);
    }
}

/// Finds the copies that the loop is better off reading, and makes it do so.
fn read_copies(vector: &mut Loop, target: &Target) -> Vec<Allocation> {
    let (lane, lanes) = (vector.var, vector.extent.as_i64().unwrap_or(0));
    if lanes < FEWEST_LANES
        || vector.min.as_int() != Some(0)
        || !may_be_awkward(&vector.body, target)
    {
        return Vec::new();
    }
    let (single, repeated) = sure_loads(vector)
        .into_iter()
        .partition(|it| it.turns.is_empty());
    let mut copies = Copies::default();
    rows::copy(single, lane, lanes, target, &mut copies);
    windows::copy(repeated, lane, lanes, target, &mut copies);
    let loads = &copies.loads;
    let mut rewriter = Rewriter::new(
        |node| !loads.is_empty() && node.has_loads(),
        |node| loads.get(&node).copied().unwrap_or(node),
    );
    map_exprs(&mut vector.body, &mut |expr| rewriter.apply(expr));
    drop(rewriter);
    copies.allocations
}
