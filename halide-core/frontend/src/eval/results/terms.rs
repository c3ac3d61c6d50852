//! Recognises an accumulator that combines terms by an operator whose order cannot matter.
//!
//! ```text
//! for y { for x { if f(x, y) > 9 { n += 1 } }  n += g(y) }
//! ```
//!
//! is an `Add` of two terms in each pass of `y`: `if f(x, y) > 9 { 1 } else { 0 }` for each `x`, and `g(y)`.

use halide_ir::{BinOp, Expr, Fold, Kind, Scalar, Var};

/// A loop through `start..end`, in either direction.
#[derive(Clone, Copy, PartialEq)]
pub struct Header {
    pub var: Var,
    pub start: Expr,
    pub end: Expr,
}

/// A value that is combined in once for each pass of some loops, outermost first.
#[derive(Clone)]
pub struct Term {
    pub op: BinOp,
    pub loops: Vec<Header>,
    pub value: Expr,
}

impl Header {
    /// Unless data decides its range, or it has none.
    pub fn of(fold: &Fold) -> Option<Header> {
        let (var, start, end) = (fold.var, fold.start, fold.end);
        let is_plain = |end: Expr| !end.has_reads() && !end.has_folds();
        (is_plain(start) && is_plain(end) && !fold.is_endless()).then_some(Header {
            var,
            start,
            end,
        })
    }
}

impl Term {
    fn once(op: BinOp, value: Expr) -> Term {
        let loops = Vec::new();
        Term { op, loops, value }
    }

    pub fn identity(&self) -> Expr {
        self.op.identity(self.value.scalar())
    }

    /// Drops the innermost loops that only repeat the value, if repeating it changes nothing. The
    /// `Some` of a `max` is such a term.
    pub fn without_repeats(mut self) -> Term {
        let is_idempotent = matches!(self.op, BinOp::Min | BinOp::Max | BinOp::And | BinOp::Or);
        while is_idempotent
            && !self.value.has_reads()
            && let Some(each) = self.loops.pop_if(|each| !self.value.uses(each.var))
        {
            self.value = each.start.lt(each.end).select(self.value, self.identity());
        }
        self
    }
}

/// Finds the terms of the accumulators of one fold.
pub struct Finder {
    /// Whether floats may be added and multiplied in any order.
    may_round: bool,
    /// The accumulators of the folds around the present place, which no term may use.
    accumulators: Vec<Var>,
    /// For each of those folds, the one whose terms are being found.
    chain: Vec<Expr>,
}

impl Finder {
    pub fn new(may_round: bool) -> Finder {
        Finder {
            may_round,
            accumulators: Vec::new(),
            chain: Vec::new(),
        }
    }

    /// The terms that a whole fold combines into one accumulator. They all have one operator.
    pub fn terms_of(&mut self, fold: &Fold, place: usize) -> Option<Vec<Term>> {
        let header =
            Header::of(fold).filter(|it| self.is_free(it.start) && self.is_free(it.end))?;
        let outer = self.accumulators.len();
        self.accumulators.extend(&fold.accumulators);
        let own = fold.accumulators[place].expr();
        self.chain.push(own);
        let mut terms = self.terms_in(fold.next[place], own);
        terms.take_if(|all| all.iter().any(|term| term.op != all[0].op));
        terms.take_if(|all| fold.may_stop_early() && !self.may_run_on(fold, all));
        self.chain.pop();
        self.accumulators.truncate(outer);
        let mut terms = terms?;
        for term in &mut terms {
            term.loops.insert(0, header);
        }
        Some(terms)
    }

    /// Whether a loop that stops early is as well run to its end: it is an `any` or an `all`, which
    /// stops only because its result is settled, and the rest is no more than a pass over a buffer.
    fn may_run_on(&self, fold: &Fold, terms: &[Term]) -> bool {
        let is_flag = |value: &&Expr| value.scalar() == Scalar::Bool;
        let is_unsettled = |test: &Expr| {
            self.chain
                .iter()
                .filter(is_flag)
                .any(|&flag| *test == !flag)
        };
        let is_brief = |term: &Term| term.op == BinOp::Or && !term.value.has_loop_that_stops();
        // No scalar argument has this type.
        let is_of_buffer = |var: &Var| var.ty().scalar == Scalar::Index;
        !terms.is_empty()
            && terms.iter().all(is_brief)
            && self.chain.last().is_some_and(|own| is_flag(&own))
            && fold.goes_on.conjuncts().iter().all(is_unsettled)
            && !fold.end.is_constant()
            && fold.end.vars().iter().all(is_of_buffer)
    }

    fn is_free(&self, value: Expr) -> bool {
        !value.uses_any(&self.accumulators)
    }

    /// The terms by which `value` differs from `old`.
    fn terms_in(&mut self, value: Expr, old: Expr) -> Option<Vec<Term>> {
        let scalar = value.scalar();
        Some(match *value.kind() {
            _ if value == old => Vec::new(),
            _ if scalar == Scalar::Bool && value.is_constant() => {
                let op = if value.is_true() {
                    BinOp::Or
                } else {
                    BinOp::And
                };
                vec![Term::once(op, value)]
            }
            Kind::Binary(BinOp::Sub, a, b)
                if self.regroups(BinOp::Add, scalar) && self.is_free(b) =>
            {
                [self.terms_in(a, old)?, vec![Term::once(BinOp::Add, -b)]].concat()
            }
            Kind::Binary(op, a, b) if self.regroups(op, scalar) => {
                let (so_far, new) = if self.is_free(b) { (a, b) } else { (b, a) };
                let earlier = self.is_free(new).then(|| self.terms_in(so_far, old))??;
                [earlier, self.spread(op, new)].concat()
            }
            Kind::Select(condition, a, b) if self.is_free(condition) => {
                // One arm must be built on the other, whose terms both then have.
                let is_first = self.is_free(a) || !self.is_free(b) && a.depth() > b.depth();
                let (changed, kept) = if is_first { (a, b) } else { (b, a) };
                let changed = self.terms_in(changed, kept)?;
                let guarded = changed.into_iter().map(|term| Term {
                    value: match is_first {
                        true => condition.select(term.value, term.identity()),
                        false => condition.select(term.identity(), term.value),
                    },
                    ..term
                });
                [self.terms_in(kept, old)?, guarded.collect()].concat()
            }
            Kind::Fold(ref inner, place) => [
                self.terms_in(inner.initial[place], old)?,
                self.terms_of(inner, place)?,
            ]
            .concat(),
            _ => return None,
        })
    }

    /// A value as terms of `op`. In a sum of sums, those are the terms of the inner one.
    fn spread(&mut self, op: BinOp, value: Expr) -> Vec<Term> {
        if let Kind::Fold(inner, place) = value.kind()
            && let Some(terms) = self.terms_of(inner, *place)
            && terms.iter().all(|term| term.op == op)
        {
            return [self.spread(op, inner.initial[*place]), terms].concat();
        }
        Vec::from_iter((value != op.identity(value.scalar())).then(|| Term::once(op, value)))
    }

    fn regroups(&self, op: BinOp, scalar: Scalar) -> bool {
        use BinOp::*;
        match scalar {
            Scalar::Bool => matches!(op, And | Or | Xor),
            Scalar::Index => false,
            _ if scalar.is_float() => self.may_round && matches!(op, Add | Mul),
            _ => matches!(op, Add | Mul | Min | Max | And | Or | Xor),
        }
    }
}
