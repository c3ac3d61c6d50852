//! Recognises accumulators that keep the best item so far, as `max_by_key` and `f32::max` do.
//!
//! People write that in many ways, so this goes by what one pass does. It finds the one comparison
//! of a new key with the old one, and works the pass out for each way in which that could go:
//!
//! ```text
//! if f(x) > 0 && (!found || best <= f(x)) { (found, best, at) = (true, f(x), x) }
//!
//!     new key less:                          keeps (best, at)
//!     equal, or greater, or nothing found:   takes (f(x), x), if f(x) > 0
//! ```
//!
//! So this keeps the last item with the greatest `f(x)` among those that pass `f(x) > 0`.

use super::super::algebra::Algebra;
use super::terms::{Header, Term};
use halide_analysis::simplify::simplify;
use halide_ir::{BinOp, CmpOp, Expr, Fold, Kind, Rewriter, Scalar, Var};
use std::cmp::Ordering;

pub struct Selection {
    /// A `Max` or a `Min` of integers. Of two runs of items, the one with the better result has
    /// the better item.
    pub key: Term,
    /// Whether the last of the best items is kept, or else the first.
    pub keeps_last: bool,
}

/// One pass of the innermost loop.
struct Pass {
    loops: Vec<Header>,
    accumulators: Vec<Var>,
    next: Vec<Expr>,
}

/// The comparison of a new item with the best so far.
#[derive(Clone, Copy, PartialEq)]
struct Keys {
    new: Expr,
    old: Expr,
}

/// A condition, and whether it holds.
type Test = (Expr, bool);

impl Selection {
    /// Of the accumulators at these places, which use no others.
    pub fn of(fold: &Fold, places: &[usize], algebra: &mut Algebra) -> Option<Selection> {
        let mut pass = Pass::innermost(fold, places)?;
        let skips_nan = pass.spell_out_extremes();
        let keys = pass.keys()?;
        let is_flag = |place: &usize| pass.accumulators[*place].ty().scalar == Scalar::Bool;
        let (flags, values): (Vec<_>, Vec<_>) = (0..places.len()).partition(is_flag);
        let mut outcome = |order: Option<Ordering>, has_found: bool| {
            let next = pass.supposing(keys, order, has_found, algebra);
            let pick = |places: &[usize]| Vec::from_iter(places.iter().map(|&place| next[place]));
            (pick(&flags), pick(&values))
        };
        let stays_found = vec![Expr::bool(true); flags.len()];
        let kept = values.iter().map(|&place| pass.accumulators[place].expr());
        let kept = (stays_found.clone(), Vec::from_iter(kept));
        let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater];
        let [less, equal, greater] = orders.map(|order| outcome(Some(order), true));
        let (op, taken) = match (less == kept, greater == kept) {
            (true, false) => (BinOp::Max, greater),
            (false, true) => (BinOp::Min, less),
            _ => return None,
        };
        if equal != kept && equal != taken || taken.0 != stays_found {
            return None;
        }

        // Every value is replaced on the same conditions, and the key that is kept is the new one.
        let (mut filter, mut replaced) = (None, Vec::new());
        for (&value, &old) in taken.1.iter().zip(&kept.1) {
            let (tests, new) = peel(value, old);
            let is_fresh = |part: Expr| !pass.uses_accumulators(part);
            let is_alike = *filter.get_or_insert_with(|| tests.clone()) == tests;
            if !(is_alike && is_fresh(new) && tests.iter().all(|test| is_fresh(test.0))) {
                return None;
            }
            replaced.push((old.as_var()?, new));
        }
        let filter = filter?;
        if simplify(keys.old.substitute_all(&replaced)) != simplify(keys.new) {
            return None;
        }
        // While nothing has been found, each item that passes is taken, and sets the flags.
        for order in orders.into_iter().filter(|_| !flags.is_empty()) {
            let (flags, values) = outcome(Some(order), false);
            if values != taken.1 || flags.iter().any(|&flag| !is_all_of(flag, &filter)) {
                return None;
            }
        }
        // A NaN must never be taken, unless any later item replaces it.
        if keys.new.scalar().is_float()
            && (outcome(None, true) != kept || !flags.is_empty() && !skips_nan)
        {
            return None;
        }

        let is_even = |each: &Header| {
            pass.loops
                .iter()
                .all(|outer| !(each.end - each.start).uses(outer.var))
        };
        let may_lack_items = !filter.is_empty() || !pass.loops.iter().all(is_even);
        let key = as_integer(keys.new, op, may_lack_items)?;
        let worst = op.identity(key.scalar());
        let value = filter.iter().rfold(key, |key, &(test, holds)| match holds {
            true => test.select(key, worst),
            false => test.select(worst, key),
        });
        let loops = pass.loops;
        Some(Selection {
            key: Term { op, loops, value },
            keeps_last: equal == taken,
        })
    }
}

impl Pass {
    /// Goes into inner loops for as long as they only carry the accumulators on.
    fn innermost(fold: &Fold, places: &[usize]) -> Option<Pass> {
        let (mut fold, mut places, mut loops) = (fold, places.to_vec(), Vec::new());
        loop {
            loops.push(Header::of(fold).filter(|_| !fold.may_stop_early())?);
            let accumulators = Vec::from_iter(places.iter().map(|&at| fold.accumulators[at]));
            let next = Vec::from_iter(places.iter().map(|&at| fold.next[at]));
            let Kind::Fold(inner, _) = next[0].kind() else {
                let others = fold
                    .accumulators
                    .iter()
                    .filter(|it| !accumulators.contains(it));
                let is_apart = others
                    .clone()
                    .all(|&other| next.iter().all(|it| !it.uses(other)));
                return is_apart.then_some(Pass {
                    loops,
                    accumulators,
                    next,
                });
            };
            // The inner loop sees the outer accumulators only through its own.
            let sees_outer = |part: &Expr| part.uses_any(&fold.accumulators);
            let carried = next
                .iter()
                .zip(&accumulators)
                .map(|(value, old)| match value.kind() {
                    Kind::Fold(own, place)
                        if own == inner && inner.initial[*place] == old.expr() =>
                    {
                        (![inner.next[*place], inner.start, inner.end]
                            .iter()
                            .any(sees_outer))
                        .then_some(*place)
                    }
                    _ => None,
                });
            (places, fold) = (carried.collect::<Option<_>>()?, inner);
        }
    }

    fn uses_accumulators(&self, value: Expr) -> bool {
        value.uses_any(&self.accumulators)
    }

    /// Writes `f32::max` and its kin as choices, and says whether there were any. The two differ
    /// only where the old value is a NaN, which the first replaces with any item.
    fn spell_out_extremes(&mut self) -> bool {
        let accumulators = self.accumulators.clone();
        let is_old = |value: Expr| {
            value
                .as_var()
                .is_some_and(|var| accumulators.contains(&var))
        };
        let mut rewriter = Rewriter::new(Expr::has_intrinsics, |node| {
            let Kind::Intrinsic(intrinsic, operands) = node.kind() else {
                return node;
            };
            // Of two zeros, they give the second operand.
            match (intrinsic.extremum(), &operands[..]) {
                (Some(BinOp::Max), &[old, new]) if is_old(old) => old.le(new).select(new, old),
                (Some(BinOp::Min), &[old, new]) if is_old(old) => new.le(old).select(new, old),
                (Some(BinOp::Max), &[new, old]) if is_old(old) => old.lt(new).select(new, old),
                (Some(BinOp::Min), &[new, old]) if is_old(old) => new.lt(old).select(new, old),
                _ => node,
            }
        });
        let next = Vec::from_iter(self.next.iter().map(|&value| rewriter.apply(value)));
        // With any other value beside it, that difference would show.
        let values = accumulators
            .iter()
            .filter(|var| var.ty().scalar != Scalar::Bool);
        let is_changed = next != self.next && values.count() == 1;
        if is_changed {
            self.next = next;
        }
        is_changed
    }

    /// The two sides of the first comparison of something new with something kept.
    fn keys(&self) -> Option<Keys> {
        let mut found = None;
        for value in &self.next {
            value.walk(&mut |node| {
                if let Kind::Compare(_, a, b) = *node.kind() {
                    let (new, old) = if self.uses_accumulators(a) {
                        (b, a)
                    } else {
                        (a, b)
                    };
                    let is_new = !new.is_constant() && !self.uses_accumulators(new);
                    if is_new && self.uses_accumulators(old) {
                        found.get_or_insert(Keys { new, old });
                    }
                }
                found.is_none()
            });
        }
        found
    }

    /// The accumulators' next values if the new key has this order beside the old, or none for a NaN.
    fn supposing(
        &self,
        keys: Keys,
        order: Option<Ordering>,
        has_found: bool,
        algebra: &mut Algebra,
    ) -> Vec<Expr> {
        let mut rewriter = Rewriter::new(
            |_| true,
            |node| match *node.kind() {
                Kind::Var(var)
                    if node.scalar() == Scalar::Bool && self.accumulators.contains(&var) =>
                {
                    Expr::bool(has_found)
                }
                Kind::Compare(op, a, b) if (a, b) == (keys.new, keys.old) => holds(op, order),
                Kind::Compare(op, a, b) if (b, a) == (keys.new, keys.old) => {
                    holds(op, order.map(Ordering::reverse))
                }
                _ => node,
            },
        );
        let next = self.next.iter();
        next.map(|&value| algebra.tidy(rewriter.apply(value)))
            .collect()
    }
}

fn holds(op: CmpOp, order: Option<Ordering>) -> Expr {
    Expr::bool(match op {
        CmpOp::Eq => order.is_some_and(Ordering::is_eq),
        CmpOp::Ne => order.is_none_or(Ordering::is_ne),
        CmpOp::Lt => order.is_some_and(Ordering::is_lt),
        CmpOp::Le => order.is_some_and(Ordering::is_le),
    })
}

/// The tests on which `value` is not just `old`, outermost first, and what it is then.
fn peel(mut value: Expr, old: Expr) -> (Vec<Test>, Expr) {
    let mut tests = Vec::new();
    while let Kind::Select(test, a, b) = *value.kind()
        && (a == old || b == old)
    {
        tests.push((test, b == old));
        value = if b == old { a } else { b };
    }
    (tests, value)
}

/// Whether a condition is the conjunction of the tests.
fn is_all_of(condition: Expr, tests: &[Test]) -> bool {
    let signed = |&(test, holds): &Test| if holds { test } else { !test };
    let all = Expr::all(tests.iter().map(signed));
    simplify(condition) == simplify(all)
}

/// An integer that orders items as the key does. If `may_lack_items`, it never is the identity of
/// `op`, which then stands for a run with no items.
fn as_integer(key: Expr, op: BinOp, may_lack_items: bool) -> Option<Expr> {
    let scalar = key.scalar();
    if scalar.is_float() {
        let (signed, unsigned) = (
            Scalar::integer(true, scalar.bits())?,
            Scalar::integer(false, scalar.bits())?,
        );
        // Adding zero makes the two zeros one. Negative floats then need their order turned round.
        let bits = (key + Expr::float(scalar, 0.0)).bitcast(signed);
        let sign = bits >> Expr::int(signed, (scalar.bits() - 1).into());
        let ordered = bits ^ (sign.cast(unsigned) >> Expr::int(unsigned, 1)).cast(signed);
        let next_to_worst = op.identity(signed) + if op == BinOp::Max { 1 } else { -1 };
        return Some(key.equals(key).select(ordered, simplify(next_to_worst)));
    }
    match may_lack_items {
        _ if !scalar.is_integer() || scalar == Scalar::Index => None,
        true => Some(key.cast(Scalar::integer(true, 2 * scalar.bits())?)),
        false => Some(key),
    }
}
