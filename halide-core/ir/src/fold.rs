//! The parts of a loop inside an expression.

use crate::{Expr, Fold, Kind, Set, Var};

impl Fold {
    /// The end of a loop that only its `goes_on` stops. No loop gets there, and sums of it fit in an `Index`.
    pub const ENDLESS: i64 = 1 << 61;

    pub fn is_endless(&self) -> bool {
        Fold::is_endless_at(self.end)
    }

    /// Whether a loop would never get to this end.
    pub fn is_endless_at(end: Expr) -> bool {
        end.as_i64() > Some(Fold::ENDLESS / 2)
    }

    pub fn may_stop_early(&self) -> bool {
        !self.goes_on.is_true()
    }

    /// The final value of one accumulator.
    pub fn result(&self, place: usize) -> Expr {
        let ty = self.accumulators[place].ty();
        Expr::new(Kind::Fold(self.clone(), place), ty)
    }

    /// The expressions in which the loop's variables are bound.
    pub fn body(&self) -> impl Iterator<Item = &Expr> {
        self.next.iter().chain([&self.goes_on])
    }

    pub fn bound_vars(&self) -> impl Iterator<Item = Var> {
        self.accumulators.iter().copied().chain([self.var])
    }

    /// The largest parts of the body that hold other folds or arrays, and are the same in every iteration, as
    /// the mean is in a sum of deviations from it. They are computed once, before the loop. So are the
    /// conditions for its running at all.
    pub fn invariants(&self) -> Vec<Expr> {
        let mut found = self.goes_on.conjuncts();
        found.retain(|test| !test.uses_any(&self.accumulators));
        let mut seen = Set::from_iter(found.iter().copied());
        self.find_invariants(&mut Vec::new(), &mut seen, &mut found);
        found
    }

    /// `bound` has the variables of the folds around this one that are being searched.
    fn find_invariants(&self, bound: &mut Vec<Var>, seen: &mut Set<Expr>, found: &mut Vec<Expr>) {
        let outer = bound.len();
        bound.extend(self.bound_vars());
        let mut pending: Vec<Expr> = self.body().copied().collect();
        while let Some(node) = pending.pop() {
            let is_filled = matches!(node.kind(), Kind::Broadcast(_));
            if !(node.has_folds() || node.has_arrays() && !is_filled) || !seen.insert(node) {
                continue;
            }
            match node.kind() {
                _ if !node.uses_any(bound) => found.push(node),
                Kind::Fold(inner, _) => {
                    pending.extend(inner.initial.iter().chain([&inner.start, &inner.end]));
                    inner.find_invariants(bound, seen, found);
                }
                kind => kind.for_each_child(&mut |child| pending.push(child)),
            }
        }
        bound.truncate(outer);
    }
}

impl Expr {
    /// Whether it holds a fold that [may stop early](Fold::may_stop_early).
    pub fn has_loop_that_stops(self) -> bool {
        self.has_folds()
            && self.contains(
                &mut |node| matches!(node.kind(), Kind::Fold(fold, _) if fold.may_stop_early()),
            )
    }
}
