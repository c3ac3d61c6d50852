//! Picks the loops that are worth partitioning, since each one doubles the code inside it.
//!
//! A clamp or guard that varies from lane to lane is costly, and so are those of an innermost
//! loop. Each of them votes for the innermost loop that moves it.
//!
//! In a stencil with loops `y`, `xo` and a vectorized `xi`, the clamp on `8 * xo + xi` differs between
//! lanes, so `xo` is chosen. The clamp on `y` is one scalar operation for a whole row, and gets no vote.

use super::has_edge_arm;
use halide_ir::{
    BinOp, Block, Expr, Kind, Loop, LoopKind, Map, Scalar, Set, Stmt, UnOp, Var, for_each_stmt,
};

/// The votes that a loop needs. A tail that shifts inwards is worth less than this, with its `min`
/// and `max` on scalars.
const ENOUGH: u32 = 3;

/// A loop of a constant extent up to this is left whole, if one around it can take its edges.
const SMALL: i64 = 16;

/// The outer loop takes them only if its body is at most this many times as large as the inner one's.
const MOST_GROWTH: u64 = 4;

/// One expression counts as at most this many nodes of a body, since a tree's size ignores sharing.
const LARGEST_COUNTED: u32 = 999;

/// One bit for each enclosing loop that a value depends on, the outermost lowest.
type Movers = u128;

/// Stands for memory, and for loops nested too deeply to have a bit.
const DATA: Movers = 1 << 127;

/// The most loops that have a bit of their own.
const DEEPEST: usize = 127;

/// Leaves `Loop::partition` set on the chosen loops alone.
pub(super) fn choose(block: &mut Block) {
    Chooser::default().block(block);
}

#[derive(Default)]
struct Chooser {
    loops: Vec<Candidate>,
    vars: Map<Var, Movers>,
    done: Map<Expr, Movers>,
    /// Sums with a term that a `min` or `max` limits, and that a loop moves.
    limited: Set<Expr>,
}

struct Candidate {
    kind: LoopKind,
    small: bool,
    innermost: bool,
    holds_vectors: bool,
    size: u64,
    votes: u32,
}

impl Candidate {
    fn of(the_loop: &Loop) -> Candidate {
        let mut candidate = Candidate {
            kind: the_loop.kind,
            small: the_loop.extent.as_i64().is_some_and(|it| it <= SMALL),
            innermost: true,
            holds_vectors: false,
            size: 0,
            votes: 0,
        };
        for_each_stmt(&the_loop.body, &mut |stmt| {
            stmt.for_each_own_expr(&mut |it| {
                candidate.size += u64::from(it.tree_size().min(LARGEST_COUNTED))
            });
            if let Stmt::For(inner) = stmt {
                candidate.innermost &= !iterates(inner.kind);
                candidate.holds_vectors |= inner.kind == LoopKind::Vectorized;
            }
        });
        candidate
    }
}

/// Whether loops of this kind are still loops in the compiled code.
pub(super) fn iterates(kind: LoopKind) -> bool {
    !matches!(kind, LoopKind::Vectorized | LoopKind::Unrolled)
}

fn only_stores(block: &Block) -> bool {
    block
        .iter()
        .all(|stmt| matches!(stmt, Stmt::Store(store) if !store.value.touches_memory()))
}

fn leave_whole(block: &mut Block) {
    for stmt in block {
        if let Stmt::For(inner) = stmt {
            inner.partition = false;
        }
        stmt.blocks_mut().into_iter().for_each(leave_whole);
    }
}

impl Chooser {
    fn bind(&mut self, var: Var, movers: Movers) {
        if self.vars.insert(var, movers).is_some() {
            self.done = Map::default();
        }
    }

    fn block(&mut self, block: &mut Block) {
        for stmt in block {
            match stmt {
                Stmt::Let(var, value) => {
                    let movers = self.expr(*value);
                    self.bind(*var, movers);
                    if self.limited.contains(value) {
                        self.limited.insert(var.expr());
                    }
                }
                Stmt::For(inner) => self.for_loop(inner),
                // A GPU masks a store for nothing.
                Stmt::If { then, .. }
                    if self.loops.iter().any(|it| it.kind.is_gpu()) && only_stores(then) => {}
                // A branch on a scalar is cheap: only one that becomes a mask votes.
                Stmt::If { condition, .. } => {
                    for part in condition.conjuncts() {
                        let movers = match *part.kind() {
                            Kind::Unary(UnOp::Likely, marked) => self.expr(marked),
                            _ => self.expr(part),
                        };
                        if self.varies_by_lane(movers) {
                            self.vote(movers, 0);
                        }
                    }
                }
                _ => stmt.for_each_own_expr(&mut |expr| _ = self.expr(expr)),
            }
            if !matches!(stmt, Stmt::For(_)) {
                let versioned = has_edge_arm(stmt);
                for (arm, inner) in stmt.blocks_mut().into_iter().enumerate() {
                    match versioned && arm == 1 {
                        true => leave_whole(inner),
                        false => self.block(inner),
                    }
                }
            }
        }
    }

    fn for_loop(&mut self, the_loop: &mut Loop) {
        let own = 1 << self.loops.len().min(DEEPEST);
        let movers = own | self.expr(the_loop.min);
        self.bind(the_loop.var, movers);
        // A loop inside a vectorized one may have different edges in each lane.
        let in_vector = self.loops.iter().any(|it| it.kind == LoopKind::Vectorized);
        self.loops.push(Candidate::of(the_loop));
        self.block(&mut the_loop.body);
        let votes = self.loops.pop().map_or(0, |candidate| candidate.votes);
        the_loop.partition &= votes >= ENOUGH && !in_vector;
    }

    fn expr(&mut self, expr: Expr) -> Movers {
        match *expr.kind() {
            Kind::Int(_) | Kind::Float(_) => return 0,
            Kind::Var(var) => return self.vars.get(&var).copied().unwrap_or(0),
            _ => {}
        }
        if let Some(&movers) = self.done.get(&expr) {
            return movers;
        }
        let mut movers = if expr.touches_memory() { DATA } else { 0 };
        expr.kind()
            .for_each_child(&mut |child| movers |= self.expr(child));
        match *expr.kind() {
            Kind::Binary(op, a, b) if expr.scalar() == Scalar::Index => {
                self.coordinate(expr, op, a, b);
            }
            Kind::Load { mask: guard, .. } | Kind::Unary(UnOp::Likely, guard) => {
                for part in guard.conjuncts() {
                    let movers = self.expr(part);
                    self.vote(movers, 0);
                }
            }
            _ => {}
        }
        self.done.insert(expr, movers);
        movers
    }

    fn coordinate(&mut self, expr: Expr, op: BinOp, a: Expr, b: Expr) {
        let (first, second) = (self.expr(a), self.expr(b));
        let limited = self.limited.contains(&a) || self.limited.contains(&b);
        match op {
            BinOp::Min | BinOp::Max => {
                self.vote(first.max(second), first.min(second));
                if (first | second) != 0 {
                    self.limited.insert(expr);
                }
            }
            BinOp::Add | BinOp::Sub | BinOp::Mul if limited => _ = self.limited.insert(expr),
            BinOp::Div | BinOp::Rem if b.is_constant() => self.vote(first, 0),
            // A tail that shifts inwards hides the remainder, which is otherwise often known.
            BinOp::DivEuclid | BinOp::RemEuclid if b.is_constant() && limited => {
                self.vote(first, 0);
            }
            _ => {}
        }
    }

    /// The depths of the loops among `movers`, from the outermost.
    fn depths(&self, movers: Movers) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (0..self.loops.len().min(DEEPEST)).filter(move |depth| movers >> depth & 1 == 1)
    }

    fn varies_by_lane(&self, movers: Movers) -> bool {
        let mut depths = self.depths(movers);
        depths.any(|depth| self.loops[depth].kind == LoopKind::Vectorized)
    }

    /// Votes for the loop that moves one side of a comparison past the other, which holds still.
    fn vote(&mut self, moving: Movers, still: Movers) {
        if (moving | still) & DATA != 0 {
            return;
        }
        let loops = &self.loops;
        // In a kernel, a branch is free only if a whole block takes it.
        if let Some(block) = loops.iter().position(|it| it.kind == LoopKind::GpuBlock(0)) {
            let mut depths = self.depths(moving);
            let by_block = depths.any(|depth| loops[depth].kind.is_gpu() && depth <= block);
            let is_edge = by_block && self.depths(moving).any(|depth| depth > block);
            self.loops[block].votes += if is_edge { ENOUGH } else { 0 };
            return;
        }
        let vector = loops.iter().position(|it| it.kind == LoopKind::Vectorized);
        let splits = |&depth: &usize| {
            iterates(loops[depth].kind) && !loops[depth].kind.is_gpu() && still >> depth == 0
        };
        let outside_vectors = |depth: &usize| vector.is_none_or(|vector| *depth < vector);
        let mut owners = self
            .depths(moving)
            .rev()
            .filter(splits)
            .filter(outside_vectors);
        let Some(mut owner) = owners.next() else {
            return;
        };
        let inner = &loops[owner];
        let votes = if self.varies_by_lane(moving) || (inner.innermost && !inner.holds_vectors) {
            for outer in owners {
                if !loops[owner].small || loops[outer].size > MOST_GROWTH * inner.size {
                    break;
                }
                owner = outer;
            }
            ENOUGH
        } else {
            u32::from(inner.innermost && !inner.small)
        };
        self.loops[owner].votes += votes;
    }
}
