//! Takes barriers out of branches, where OpenCL allows them but PoCL miscompiles them.
//!
//! Every thread then passes the barriers of both arms, and the code between them is guarded.

use halide_ir::{Block, Expr, Kernel, Scalar, Stmt, Var};
use halide_manifest::diagnostic::Result;

/// Leaves no barrier or exchange under an `If`.
pub fn unbranch_barriers(kernel: &mut Kernel) -> Result<()> {
    kernel.body = unbranch(&kernel.body);
    Ok(())
}

fn unbranch(block: &[Stmt]) -> Block {
    guarded(block, Expr::bool(true))
}

/// Code that has the block's effects where `guard` holds, which it does in all threads or in none.
fn guarded(block: &[Stmt], guard: Expr) -> Block {
    let mut code = Block::new();
    for stmt in block {
        if !stmt.waits() && !matches!(stmt, Stmt::Let(..)) {
            match code.last_mut() {
                Some(Stmt::If {
                    condition,
                    then,
                    otherwise,
                }) if *condition == guard && otherwise.is_empty() && !guard.is_true() => {
                    then.push(stmt.clone())
                }
                _ => code.extend(Stmt::when(guard, vec![stmt.clone()])),
            }
            continue;
        }
        let mut stmt = stmt.clone();
        stmt.map_own_exprs(&mut |expr| Expr::with_loads_masked(expr, guard));
        match &mut stmt {
            Stmt::If {
                condition,
                then,
                otherwise,
            } => {
                let arms = [(*condition, then), (!*condition, otherwise)].map(|(holds, arm)| {
                    let is_taken = Var::fresh("is_taken", Scalar::Bool);
                    code.push(Stmt::Let(is_taken, guard.and(holds)));
                    scope(guarded(arm, is_taken.expr()))
                });
                code.extend(arms);
                continue;
            }
            Stmt::For(looped) => {
                if !guard.is_true() {
                    looped.extent = guard.select(looped.extent, 0);
                }
                looped.body = unbranch(&looped.body);
                // PoCL also goes wrong over what follows an iteration's last barrier.
                if looped.body.last() != Some(&Stmt::Barrier) {
                    looped.body.push(Stmt::Barrier);
                }
            }
            other => {
                for inner in other.blocks_mut() {
                    *inner = guarded(inner, guard);
                }
            }
        }
        code.push(stmt);
    }
    code
}

/// A block of its own, since two arms may bind the same variables.
fn scope(then: Block) -> Stmt {
    Stmt::If {
        condition: Expr::bool(true),
        then,
        otherwise: Block::new(),
    }
}
