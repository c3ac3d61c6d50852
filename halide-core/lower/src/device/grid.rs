//! Gives a kernel's GPU loops and allocations extents that the host can compute.
//!
//! A launch has one shape for all its blocks. A thread loop to `min(width - 16 * block, 16)` has not,
//! so it becomes a loop to a bound that holds in every block, whose body tests the true extent.

use super::bindings::Bindings;
use halide_ir::{Block, Expr, Loop, LoopKind, Stmt};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// Raises each such extent to a bound, with a guard for the spare steps. Returns the grid.
pub fn fix_extents(body: &mut Block) -> Result<[Expr; 3]> {
    let mut fixer = Fixer::default();
    fixer.block(body, Span::default())?;
    Ok(fixer.grid.map(|extent| extent.unwrap_or(Expr::index(1))))
}

#[derive(Default)]
struct Fixer {
    bindings: Bindings,
    grid: [Option<Expr>; 3],
}

impl Fixer {
    fn block(&mut self, block: &mut Block, mut span: Span) -> Result<()> {
        block.retain(|stmt| !matches!(stmt, Stmt::Free(_)));
        for stmt in block {
            self.bindings.enter(stmt);
            match stmt {
                Stmt::For(each) if each.kind.is_gpu() => {
                    span = each.span;
                    self.gpu_loop(each)?;
                }
                Stmt::Allocate(allocation) => {
                    for extent in &mut allocation.extents {
                        let Some(most) = self.bindings.most(*extent) else {
                            refuse!(
                                span,
                                "nothing that is known at the launch bounds the size of `{}` in this kernel; compute it in a tile of constant size, or at the root",
                                allocation.buffer.name()
                            );
                        };
                        *extent = halide_analysis::simplify::simplify(most.max(0));
                    }
                }
                _ => {}
            }
            for inner in stmt.blocks_mut() {
                self.block(inner, span)?;
            }
        }
        Ok(())
    }

    fn gpu_loop(&mut self, each: &mut Loop) -> Result<()> {
        let Some(most) = self.bindings.most(each.extent) else {
            refuse!(
                each.span,
                "nothing that is known at the launch bounds the GPU loop `{}`; split it, and keep the outer loop serial",
                each.var.name()
            );
        };
        debug_assert_eq!(each.min.as_int(), Some(0));
        if most != each.extent {
            let runs = each
                .var
                .expr()
                .lt(std::mem::replace(&mut each.extent, most));
            each.body = Stmt::when(runs, std::mem::take(&mut each.body));
        }
        if let LoopKind::GpuBlock(axis) = each.kind {
            let extent = &mut self.grid[usize::from(axis)];
            *extent = Some(extent.map_or(most, |other| other.max(most)));
        }
        Ok(())
    }
}
