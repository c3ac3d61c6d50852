//! Lets the lanes of a loop that have stopped go on changing what nothing will look at.
//!
//! A vector runs until its last lane stops, so each accumulator is held still by a select. In
//!
//! ```text
//! while z * z < 4 { z = z * z + c; steps += 1 }
//! ```
//!
//! only `steps` is used afterwards. So `z` needs no select, and its next pass need not wait for the test.

use halide_analysis::simplify::simplify;
use halide_ir::{Expr, Fold, Kind, Rewriter, UnOp, Var};

/// A larger body gains too little.
const LARGEST_BODY: u32 = 2000;

/// The fold's next values. `is_used` says whether the accumulator at a place is wanted after the loop.
pub fn next_values(fold: &Fold, is_used: &dyn Fn(usize) -> bool) -> Vec<Expr> {
    let mut next = fold.next.clone();
    let Some((flag, place)) = stop_flag(fold).filter(|_| takes_any_values(fold)) else {
        return next;
    };
    let stopped = |value: Expr| simplify(value.substitute(flag, Expr::bool(true)));
    let (kept, free): (Vec<_>, Vec<_>) =
        (0..next.len()).partition(|&at| is_used(at) || fold.goes_on.uses(fold.accumulators[at]));
    let is_held = |&at: &usize| stopped(next[at]) == stopped(fold.accumulators[at].expr());
    if kept.iter().all(is_held) {
        let running = |value: Expr| simplify(value.substitute(flag, Expr::bool(false)));
        let stops = running(next[place]);
        for at in free {
            next[at] = while_going_on(running(next[at]), stops);
        }
        next[place] = flag.expr() | stops;
    }
    next
}

/// An accumulator that ends the loop once it is true, and its place.
fn stop_flag(fold: &Fold) -> Option<(Var, usize)> {
    fold.goes_on.conjuncts().into_iter().find_map(|test| {
        let Kind::Unary(UnOp::Not, flag) = *test.kind() else {
            return None;
        };
        let place = fold.accumulators.iter().position(|it| it.expr() == flag)?;
        Some((fold.accumulators[place], place))
    })
}

/// Whether the body is small, and its accumulators steer no access, call or loop.
fn takes_any_values(fold: &Fold) -> bool {
    let mut is_steered = |node: Expr| match node.kind() {
        Kind::Read(_) | Kind::Load { .. } | Kind::Assume(..) | Kind::CastInRange(_) => {
            node.uses_any(&fold.accumulators)
        }
        kind => matches!(kind, Kind::Call(..) | Kind::Fold(..)),
    };
    let is_plain = |next: &Expr| next.tree_size() < LARGEST_BODY && !next.contains(&mut is_steered);
    fold.next.iter().all(is_plain)
}

/// A value without the arms that are taken only where `stops` holds.
fn while_going_on(value: Expr, stops: Expr) -> Expr {
    let Kind::Select(condition, then, otherwise) = *value.kind() else {
        return value;
    };
    let given = |holds: bool| {
        let known = [
            (condition, Expr::bool(holds)),
            (simplify(!condition), Expr::bool(!holds)),
        ];
        simplify(Rewriter::replacing(&known).apply(stops))
    };
    match [true, false].map(given) {
        [first, rest] if first.is_true() => while_going_on(otherwise, rest),
        [rest, second] if second.is_true() => while_going_on(then, rest),
        _ => value,
    }
}
