//! Moves tests of the arguments out of the innermost loops, so that a mode costs nothing there.
//!
//! ```text
//! for x: out[x] = select(is_on, f[x] * gain, f[x])
//! ```
//!
//! becomes `if is_on { for x: out[x] = f[x] * gain } else { for x: out[x] = f[x] }`. Each test doubles the
//! code that it does not decide, so a loop has a budget. The tests past it stay where they are.

use super::has_edge_arm;
use halide_analysis::Facts;
use halide_analysis::simplify::simplify_block;
use halide_ir::{
    Block, Expr, Function, Kind, LoopKind, Parameter, Rewriter, Scalar, Set, Stmt, Target, Var,
    for_each_expr, for_each_stmt, map_exprs,
};
use halide_manifest::diagnostic::Result;

/// The most versions of one loop, and the most nodes in all of them.
const MOST_VERSIONS: usize = 12;
const MOST_NODES: usize = 3000;

pub fn separate_modes(function: &mut Function, _: &Target) -> Result<()> {
    let scalars = function.parameters.iter().flat_map(|it| match it {
        Parameter::Scalars(vars) => &vars[..],
        _ => &[],
    });
    let arguments = Set::from_iter(scalars.copied());
    if !arguments.is_empty() {
        visit(&mut function.body, &arguments);
    }
    Ok(())
}

fn visit(block: &mut Block, arguments: &Set<Var>) {
    for mut stmt in std::mem::take(block) {
        match &stmt {
            // On a GPU, a branch that all threads take alike costs little.
            Stmt::For(own) if own.kind.is_gpu() => {}
            Stmt::For(own) if own.kind == LoopKind::Serial && !has_outer_loops(&own.body) => {
                block.extend(in_versions(vec![stmt], arguments));
                continue;
            }
            _ => {
                // An edge is not worth more code.
                let arms = if has_edge_arm(&stmt) { 1 } else { usize::MAX };
                let blocks = stmt.blocks_mut().into_iter().take(arms);
                blocks.for_each(|inner| visit(inner, arguments));
            }
        }
        block.push(stmt);
    }
}

/// Whether a block has loops that are neither expanded nor inside a vector.
fn has_outer_loops(block: &Block) -> bool {
    block.iter().any(|stmt| match stmt {
        Stmt::For(own) if own.kind == LoopKind::Vectorized => false,
        Stmt::For(own) if own.kind != LoopKind::Unrolled => true,
        _ => stmt.blocks().into_iter().any(has_outer_loops),
    })
}

/// A loop, or the choice between two versions of it.
enum Version {
    /// With the tests that hold there.
    Loop(Block, Expr),
    Choice(Expr, [usize; 2]),
}

/// Splits the versions in the order in which they are made, so that the first tests go first in all of them.
fn in_versions(the_loop: Block, arguments: &Set<Var>) -> Block {
    let (mut nodes, mut count) = (size(&the_loop), 1);
    let mut versions = vec![Version::Loop(the_loop, Expr::bool(true))];
    let mut place = 0;
    while let Some(Version::Loop(code, known)) = versions.get(place) {
        if count < MOST_VERSIONS
            && nodes < MOST_NODES
            && let Some(test) = first_test(code, arguments)
        {
            let arms = [true, false].map(|holds| assuming(code, *known, test, holds));
            let sizes = arms.iter().map(|(arm, _)| size(arm));
            let grown = (nodes + sizes.sum::<usize>()).saturating_sub(size(code));
            if grown <= MOST_NODES {
                (nodes, count) = (grown, count + 1);
                versions[place] = Version::Choice(test, [versions.len(), versions.len() + 1]);
                versions.extend(arms.map(|(arm, known)| Version::Loop(arm, known)));
            }
        }
        place += 1;
    }
    joined(&mut versions, 0)
}

fn joined(versions: &mut [Version], place: usize) -> Block {
    match versions[place] {
        Version::Loop(ref mut code, _) => std::mem::take(code),
        Version::Choice(test, arms) => {
            let [then, otherwise] = arms.map(|arm| joined(versions, arm));
            Stmt::either(test, then, otherwise)
        }
    }
}

/// The code where a test holds or fails, and all that is known there.
fn assuming(code: &Block, known: Expr, test: Expr, holds: bool) -> (Block, Expr) {
    let (mut code, mut facts) = (code.clone(), Facts::default());
    let mut decided = Rewriter::replacing(&[(test, Expr::bool(holds))]);
    map_exprs(&mut code, &mut |expr| decided.apply(expr));
    let known = known.and(if holds { test } else { !test });
    facts.assume(known);
    (simplify_block(code, &mut facts), known)
}

/// The outermost test of the arguments alone that decides on some work.
fn first_test(code: &Block, arguments: &Set<Var>) -> Option<Expr> {
    let is_fixed = |expr: Expr| {
        !expr.touches_memory() && expr.vars().iter().all(|var| arguments.contains(var))
    };
    let is_mode = |test: &Expr| !test.is_constant() && is_fixed(*test);
    let mut tests = Vec::new();
    for_each_stmt(code, &mut |stmt| {
        if let Stmt::If { condition, .. } = *stmt {
            tests.push(condition);
        }
    });
    for_each_node(code, &mut |node| {
        if let Kind::Select(condition, then, otherwise) = *node.kind()
            && node.scalar() != Scalar::Index
            && [then, otherwise]
                .iter()
                .any(|&arm| arm.depth() > 1 && !is_fixed(arm))
        {
            tests.push(condition);
        }
    });
    tests.into_iter().flat_map(Expr::conjuncts).find(is_mode)
}

fn size(code: &Block) -> usize {
    let mut count = 0;
    for_each_node(code, &mut |_| count += 1);
    count
}

fn for_each_node(code: &Block, visit: &mut dyn FnMut(Expr)) {
    let mut seen = Set::default();
    for_each_expr(code, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            visit(node);
            true
        })
    });
}
