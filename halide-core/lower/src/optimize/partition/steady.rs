//! Finds the steady state of a loop's body, and the conditions under which it is right.
//!
//! The body is rewritten from the leaves up. At each clamp or guard, we ask to assume the outcome that
//! it has away from the edges. For `min(8 * x + lane, last)` that is `8 * x + lane <= last`. This must
//! hold for the whole of an iteration, so the inner loops' variables take their worst values, which
//! leaves the *margin* `last - 8 * x - 7 >= 0`. If there is such a margin, and it does not contradict
//! an earlier one, it joins the conditions and the `min` becomes its first operand. Otherwise the
//! node stays. A poor choice can only make the steady state short, never wrong.

use super::choose::iterates;
use super::has_edge_arm;
use halide_analysis::Linear;
use halide_analysis::simplify::simplify;
use halide_ir::{
    BinOp, Block, CmpOp, Expr, Fold, Kind, Loop, Map, Scalar, Set, Stmt, UnOp, Var, for_each_expr,
    for_each_stmt,
};

/// The body without the clamps and guards that matter only at the edges, and the conditions on
/// the loop's variable and the values outside it under which the two agree.
///
/// The variables `beside` move with the loop's own: one test finds the interior blocks of a grid.
pub(super) fn steady_state(the_loop: &Loop, beside: &[Var]) -> Option<(Block, Vec<Expr>)> {
    let moving = [beside, &[the_loop.var]].concat();
    let mut finder = Finder {
        reasons: Reasons::of(&the_loop.body),
        lets: Map::default(),
        ranges: Map::default(),
        vars: moving.iter().map(|&var| (var, MOVES)).collect(),
        moving,
        memo: Memo::default(),
        margins: Vec::new(),
        others: Vec::new(),
    };
    let mut body = the_loop.body.clone();
    finder.block(&mut body);
    let margins = finder.margins.iter().map(|margin| margin.to_expr().ge(0));
    let conditions: Vec<Expr> = margins.chain(finder.others.iter().copied()).collect();
    let moves = conditions.iter().any(|&it| finder.moves(it));
    moves.then_some((body, conditions))
}

/// What a value depends on, as a set of the flags below.
type Flags = u8;
/// The variable of the loop that is being partitioned.
const MOVES: Flags = 1;
/// An inner loop whose steps all run at once: vectorized, unrolled or over threads.
const LANES: Flags = 2;
/// An inner loop that stays a loop.
const INNER: Flags = 4;
/// Memory, or an inner loop that will find its own edges.
const UNKNOWN: Flags = 8;

/// Why a condition should hold in the steady state, from the weakest reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// It guards statements, and would be a mask if it varied by lane.
    Mask,
    /// It picks a fast body, perhaps at the edge of an inner loop that every iteration reaches.
    Guard,
    /// It guards a load or is a side of a clamp.
    Interior,
    Likely,
}

/// Finds the conditions in a body that should hold in the steady state.
#[derive(Default)]
struct Reasons {
    conditions: Map<Expr, Reason>,
    lets: Map<Var, Expr>,
}

impl Reasons {
    fn of(body: &Block) -> Map<Expr, Reason> {
        let mut reasons = Reasons::default();
        for_each_stmt(body, &mut |stmt| {
            if let Stmt::Let(var, value) = stmt
                && value.scalar() == Scalar::Bool
            {
                reasons.lets.insert(*var, *value);
            }
        });
        let mut seen = Set::default();
        for_each_stmt(body, &mut |stmt| {
            if let Stmt::If {
                condition,
                otherwise,
                ..
            } = stmt
            {
                seen.extend(condition.conjuncts());
                if has_edge_arm(stmt) {
                    reasons.add(*condition, Reason::Guard);
                } else if otherwise.is_empty() {
                    reasons.add(*condition, Reason::Mask);
                }
            }
        });
        for_each_expr(body, &mut |expr| {
            expr.walk_unseen(&mut seen, &mut |node| {
                match *node.kind() {
                    Kind::Load { mask, .. } => reasons.add(mask, Reason::Interior),
                    Kind::Unary(UnOp::Likely, condition) => reasons.add(condition, Reason::Likely),
                    _ => {}
                }
                true
            });
        });
        reasons.conditions
    }

    fn add(&mut self, condition: Expr, reason: Reason) {
        for part in condition.conjuncts() {
            if self.conditions.get(&part) >= Some(&reason) {
                continue;
            }
            self.conditions.insert(part, reason);
            match *part.kind() {
                Kind::Unary(UnOp::Likely, inner) => self.add(inner, reason),
                Kind::Var(var) if self.lets.contains_key(&var) => self.add(self.lets[&var], reason),
                _ => {}
            }
        }
    }
}

struct Finder {
    moving: Vec<Var>,
    reasons: Map<Expr, Reason>,
    /// The values of the `Let`s inside the loop, in terms of loop variables and what is outside.
    lets: Map<Var, Expr>,
    /// The first and last values of inner loops' variables, in the same terms.
    ranges: Map<Var, [Expr; 2]>,
    vars: Map<Var, Flags>,
    memo: Memo,
    /// Sums that are not negative in the steady state.
    margins: Vec<Linear>,
    /// Other conditions that hold there.
    others: Vec<Expr>,
}

#[derive(Default)]
struct Memo {
    steady: Map<Expr, Expr>,
    flags: Map<Expr, Flags>,
    expanded: Map<Expr, Expr>,
    extremes: Map<(Expr, bool), Option<Expr>>,
}

impl Finder {
    fn block(&mut self, block: &mut Block) {
        for stmt in block {
            stmt.map_own_exprs(&mut |expr| self.steady(expr));
            match stmt {
                Stmt::Let(var, value) => {
                    let flags = self.flags(*value);
                    self.bind(*var, flags);
                    if flags & UNKNOWN == 0 {
                        let value = self.expand(*value);
                        self.lets.insert(*var, value);
                    }
                }
                Stmt::ThreadCount(var) => self.bind(*var, UNKNOWN),
                Stmt::For(inner) => self.enter(inner),
                _ => {}
            }
            let arms = if has_edge_arm(stmt) { 1 } else { 2 };
            for inner in stmt.blocks_mut().into_iter().take(arms) {
                self.block(inner);
            }
        }
    }

    fn moves(&self, expr: Expr) -> bool {
        self.moving.iter().any(|&var| expr.uses(var))
    }

    /// Another copy of a statement may have bound the variable differently.
    fn bind(&mut self, var: Var, flags: Flags) {
        self.lets.remove(&var);
        self.ranges.remove(&var);
        if self.vars.insert(var, flags).is_some() {
            self.memo = Memo::default();
        }
    }

    fn enter(&mut self, inner: &Loop) {
        let bounds = self.flags(inner.min) | self.flags(inner.extent);
        // A margin at the end of an endless loop would overflow.
        let is_endless = inner.flag.is_some() && inner.extent.contains(&mut Fold::is_endless_at);
        if inner.partition || bounds & UNKNOWN != 0 || is_endless {
            return self.bind(inner.var, UNKNOWN);
        }
        let own = if iterates(inner.kind) && !inner.kind.is_thread() {
            INNER
        } else {
            LANES
        };
        let flags = own | self.flags(inner.min);
        self.bind(inner.var, flags);
        let range = [inner.min, inner.min + inner.extent - 1].map(|end| self.expand(end));
        self.ranges.insert(inner.var, range);
    }

    fn flags(&mut self, expr: Expr) -> Flags {
        match *expr.kind() {
            _ if expr.touches_memory() => return UNKNOWN,
            Kind::Int(_) | Kind::Float(_) => return 0,
            Kind::Var(var) => return self.vars.get(&var).copied().unwrap_or(0),
            _ => {}
        }
        if let Some(&flags) = self.memo.flags.get(&expr) {
            return flags;
        }
        let mut flags = 0;
        expr.kind()
            .for_each_child(&mut |child| flags |= self.flags(child));
        self.memo.flags.insert(expr, flags);
        flags
    }

    /// A value that is not `UNKNOWN`, without the `Let`s of the loop's body.
    fn expand(&mut self, expr: Expr) -> Expr {
        if let Kind::Var(var) = *expr.kind() {
            return self.lets.get(&var).copied().unwrap_or(expr);
        }
        if let Some(&done) = self.memo.expanded.get(&expr) {
            return done;
        }
        let expanded = expr.map_children(&mut |child| self.expand(child));
        self.memo.expanded.insert(expr, expanded);
        expanded
    }

    fn steady(&mut self, expr: Expr) -> Expr {
        if let Some(&done) = self.memo.steady.get(&expr) {
            return done;
        }
        let node = expr.map_children(&mut |child| self.steady(child));
        let reason = self.reasons.get(&expr).copied();
        let result = match *node.kind() {
            Kind::Unary(UnOp::Likely, condition) if condition.is_true() => condition,
            Kind::Binary(BinOp::And, a, b) if node.scalar() == Scalar::Bool => a.and(b),
            Kind::Select(condition, then, _) if condition.is_true() => then,
            Kind::Binary(op, a, b) if node.scalar() == Scalar::Index => {
                self.coordinate(op, a, b).unwrap_or(node)
            }
            _ if reason.is_some_and(|reason| self.try_assume(node, reason)) => Expr::bool(true),
            _ => node,
        };
        self.memo.steady.insert(expr, result);
        result
    }

    /// The simpler form that an operation on coordinates has away from the edges.
    fn coordinate(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        if matches!(op, BinOp::Div | BinOp::Rem) && b.as_int() > Some(0) {
            let rounded = if op == BinOp::Div {
                a.div_euclid(b)
            } else {
                a.rem_euclid(b)
            };
            return self
                .try_assume(a.ge(0), Reason::Interior)
                .then_some(rounded);
        }
        if !matches!(op, BinOp::Min | BinOp::Max) {
            return None;
        }
        let (moving, still) = match (self.flags(a), self.flags(b)) {
            (flags, 0) if flags & (MOVES | UNKNOWN) == MOVES => (a, b),
            (0, flags) if flags & (MOVES | UNKNOWN) == MOVES => (b, a),
            _ => return None,
        };
        let (kept, dropped) = match op == BinOp::Min && self.is_remainder(moving, still) {
            true => (still, moving),
            false => (moving, still),
        };
        let wins = if op == BinOp::Min {
            kept.le(dropped)
        } else {
            dropped.le(kept)
        };
        self.try_assume(wins, Reason::Interior).then_some(kept)
    }

    /// Whether `min(moving, still)` is the size of a tile, as in `min(n - 8 * x, 8)`. Unlike a clamp's,
    /// its steady value is the operand that holds still.
    fn is_remainder(&mut self, moving: Expr, still: Expr) -> bool {
        let sum = Linear::of(self.expand(moving));
        let steps = self.moving.iter().map(|var| sum.coefficient(var.expr()));
        let step = steps.min().unwrap_or(0);
        let of_constant = |full: i64| step < 0 && (sum.terms.len() > 1 || -step >= full / 2);
        let by_itself = |term: &(Expr, i64)| {
            let times = |a: Expr, b: Expr| {
                a.as_var().is_some_and(|var| self.moving.contains(&var)) && b == still
            };
            matches!(*term.0.kind(), Kind::Binary(BinOp::Mul, a, b) if times(a, b) || times(b, a))
                && term.1 < 0
        };
        let shrinks = still.as_i64().is_some_and(of_constant) || sum.terms.iter().any(by_itself);
        shrinks && self.flags(moving) == MOVES
    }

    /// Makes the condition hold throughout the steady state, if that can be expressed and seems
    /// to leave a steady state.
    fn try_assume(&mut self, condition: Expr, reason: Reason) -> bool {
        let flags = self.flags(condition);
        let moves = flags & MOVES != 0;
        let spans_inner_loop = flags & INNER != 0 && (reason <= Reason::Guard || !moves);
        let gains = match reason {
            Reason::Mask => moves && flags & LANES != 0,
            Reason::Guard | Reason::Interior => moves,
            Reason::Likely => true,
        };
        if flags & UNKNOWN != 0 || spans_inner_loop || !gains {
            return false;
        }
        let condition = self.expand(condition);
        let margin = match *condition.kind() {
            Kind::Compare(CmpOp::Le, a, b) if a.scalar() == Scalar::Index => b - a,
            Kind::Compare(CmpOp::Lt, a, b) if a.scalar() == Scalar::Index => b - a - 1,
            _ if reason == Reason::Likely && flags & (LANES | INNER) == 0 => {
                self.others.push(condition);
                return true;
            }
            _ => return false,
        };
        let Some(margin) = self.extreme(margin, false).map(simplify) else {
            return false;
        };
        match margin.as_int() {
            Some(constant) => constant >= 0,
            None => {
                (reason > Reason::Guard || self.moves(margin)) && self.require(Linear::of(margin))
            }
        }
    }

    /// Adds a margin, unless it contradicts an earlier one.
    fn require(&mut self, margin: Linear) -> bool {
        let mut sums = self
            .margins
            .iter()
            .map(|known| known.clone().plus(&margin, 1));
        if sums.any(|sum| {
            sum.and_then(|sum| sum.as_constant())
                .is_some_and(|sum| sum < 0)
        }) {
            return false;
        }
        match self.margins.iter_mut().find(|it| it.terms == margin.terms) {
            Some(known) => known.constant = known.constant.min(margin.constant),
            None => self.margins.push(margin),
        }
        true
    }

    /// An upper or lower bound of an expanded value over all iterations of the inner loops.
    fn extreme(&mut self, expr: Expr, upper: bool) -> Option<Expr> {
        if self.flags(expr) & (LANES | INNER) == 0 {
            return Some(expr);
        }
        if let Some(&done) = self.memo.extremes.get(&(expr, upper)) {
            return done;
        }
        let sum = Linear::of(expr);
        let mut bound = Some(Expr::index(sum.constant));
        for (term, factor) in sum.terms {
            let term = self.extreme_of_term(term, upper == (factor > 0));
            bound = bound.zip(term).map(|(bound, term)| bound + term * factor);
        }
        self.memo.extremes.insert((expr, upper), bound);
        bound
    }

    fn extreme_of_term(&mut self, term: Expr, upper: bool) -> Option<Expr> {
        if self.flags(term) & (LANES | INNER) == 0 {
            return Some(term);
        }
        match *term.kind() {
            Kind::Var(var) => self.extreme(self.ranges.get(&var)?[usize::from(upper)], upper),
            Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => {
                Some(self.extreme(a, upper)?.binary(op, self.extreme(b, upper)?))
            }
            Kind::Binary(op @ (BinOp::Div | BinOp::DivEuclid), a, b) if b.as_int() > Some(0) => {
                Some(self.extreme(a, upper)?.binary(op, b))
            }
            Kind::Binary(BinOp::RemEuclid, _, b) if b.as_int() > Some(0) => {
                Some(if upper { b - 1 } else { Expr::index(0) })
            }
            // A product is extreme where one of its factors is, if the other holds still.
            Kind::Binary(BinOp::Mul, a, b) if !a.is_constant() && !b.is_constant() => {
                let (varying, still) = match self.flags(b) & (LANES | INNER) {
                    0 => (a, b),
                    _ if self.flags(a) & (LANES | INNER) == 0 => (b, a),
                    _ => return None,
                };
                let (low, high) = (self.extreme(varying, false)?, self.extreme(varying, true)?);
                let op = if upper { BinOp::Max } else { BinOp::Min };
                Some((low * still).binary(op, high * still))
            }
            Kind::Select(_, a, b) => {
                let op = if upper { BinOp::Max } else { BinOp::Min };
                Some(self.extreme(a, upper)?.binary(op, self.extreme(b, upper)?))
            }
            _ => None,
        }
    }
}
