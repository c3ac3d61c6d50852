//! Finds when 32 bits are enough for a kernel's indices.
//!
//! Sums and products are right in their low bits whatever wraps on the way, and an address is
//! within its buffer. So only the operands of comparisons, quotients and their kin must fit.
//!
//! In `input[min(x, width - 1) + y * stride]`, those are `x` and `width - 1`. The kernel's parameters
//! that feed them, and its grid, are assumed to be within ±2²⁹. If the operands' ranges then fit in
//! `i32`, that assumption is the test that the host makes. If not, a smaller limit is tried.

use super::Draft;
use halide_analysis::Facts;
use halide_ir::{
    BinOp, Buffer, Closure, Expr, Kind, MAX_BLOCK_THREADS, Map, Scalar, Set, Stmt, Var,
    for_each_stmt,
};

/// The limits on a narrow kernel's parameters that are tried, in bits.
const LIMITS: [u32; 5] = [29, 24, 20, 15, 12];
/// The farthest element that a narrow kernel addresses, which leaves room for constant offsets.
const NARROW_REACH: f64 = ((1u32 << 31) - (1 << 25)) as f64;

/// A condition under which 32 bits hold every `Index` that must be exact.
pub fn fits_in_32_bits(
    draft: &Draft,
    closure: &Closure,
    reaches: &Map<Buffer, Expr>,
) -> Option<Expr> {
    let parts = parts_of_exact(&draft.body);
    let is_limited = |var: &&Var| var.ty() == Scalar::Index.into() && parts.contains(&var.expr());
    let limited: Vec<Var> = closure.vars.iter().filter(is_limited).copied().collect();
    let strides = draft.block.map(|var| greatest_factor(&parts, var));
    let attempt = |bits: u32| {
        let (limit, mut facts, mut tests) = (1i64 << bits, Facts::default(), Vec::new());
        for &var in &limited {
            facts.range(var, Expr::index(-limit), Expr::index(limit));
            tests.push(var.expr().ge(-limit) & var.expr().le(limit));
        }
        for (axis, stride) in strides.into_iter().enumerate() {
            let blocks = (limit / stride).max(1);
            facts.range(draft.block[axis], Expr::index(0), Expr::index(blocks - 1));
            tests.push(draft.grid[axis].le(blocks));
        }
        let threads = draft.threads.as_i64().unwrap_or(MAX_BLOCK_THREADS);
        facts.range(draft.thread, Expr::index(0), Expr::index(threads - 1));
        let mut fits = true;
        with_facts(&draft.body, &mut facts, &mut |stmt, facts| {
            let operands = exact_operands(stmt);
            let (least, most) = Scalar::I32.limits();
            let mut ranges = operands.iter().map(|&it| facts.constant_range(it));
            fits = fits
                && ranges.all(|range| range.is_some_and(|(min, max)| least <= min && max <= most));
        });
        fits.then(|| Expr::all(tests))
    };
    let reaches = closure.buffers.iter().map(|it| reaches[&it.buffer]);
    let is_near = Expr::all(reaches.map(|it| it.le(Expr::float(Scalar::F64, NARROW_REACH))));
    Some(LIMITS.into_iter().find_map(attempt)?.and(is_near))
}

/// Visits each statement with the ranges of the variables around it.
fn with_facts(block: &[Stmt], facts: &mut Facts, visit: &mut dyn FnMut(&Stmt, &mut Facts)) {
    let mark = facts.mark();
    for stmt in block {
        visit(stmt, facts);
        match stmt {
            Stmt::Let(var, value) if value.scalar().is_integer() => facts.define(*var, *value),
            Stmt::For(each) => {
                let mark = facts.mark();
                facts.range(each.var, each.min, each.min + each.extent - 1);
                with_facts(&each.body, facts, visit);
                facts.rewind(mark);
            }
            _ => (stmt.blocks().into_iter()).for_each(|inner| with_facts(inner, facts, visit)),
        }
    }
    facts.rewind(mark);
}

/// The `Index`es in a statement whose low 32 bits would not do.
fn exact_operands(stmt: &Stmt) -> Vec<Expr> {
    let mut exact = match stmt {
        Stmt::For(each) => vec![each.min, each.extent, each.min + each.extent],
        _ => Vec::new(),
    };
    let mut seen = Set::default();
    stmt.for_each_own_expr(&mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            let wraps = match node.kind() {
                Kind::Binary(op, ..) | Kind::Reduce(op, _) => {
                    matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul)
                }
                Kind::Cast(_) => node.scalar().is_integer() && node.scalar().bits() <= 32,
                Kind::Compare(..) | Kind::Unary(..) | Kind::Bitcast(_) => false,
                _ => true,
            };
            let is_index = |it: &Expr| it.scalar() == Scalar::Index;
            let from_float = matches!(node.kind(), Kind::Cast(a) | Kind::CastInRange(a) if a.scalar().is_float());
            exact.extend(Some(node).filter(|it| from_float && is_index(it)));
            if !wraps {
                (node.kind()).for_each_child(&mut |child| exact.extend(Some(child).filter(is_index)));
            }
            true
        })
    });
    exact
}

/// All that goes into the operands that must be exact, other than through memory.
fn parts_of_exact(body: &[Stmt]) -> Set<Expr> {
    let (mut pending, mut lets) = (Vec::new(), Map::<Var, Vec<Expr>>::default());
    for_each_stmt(body, &mut |stmt| {
        pending.extend(exact_operands(stmt));
        if let Stmt::Let(var, value) = stmt {
            lets.entry(*var).or_default().push(*value);
        }
    });
    let mut parts = Set::default();
    while let Some(expr) = pending.pop() {
        expr.walk_unseen(&mut parts, &mut |node| {
            pending.extend(
                node.as_var()
                    .and_then(|var| lets.get(&var))
                    .into_iter()
                    .flatten(),
            );
            !matches!(node.kind(), Kind::Load { .. })
        });
    }
    parts
}

/// The greatest constant by which one of these multiplies a variable.
fn greatest_factor(parts: &Set<Expr>, var: Var) -> i64 {
    let factors = parts.iter().filter_map(|part| match *part.kind() {
        Kind::Binary(BinOp::Mul, a, b) if a == var.expr() => b.as_i64(),
        _ => None,
    });
    factors.map(i64::saturating_abs).fold(1, i64::max)
}
