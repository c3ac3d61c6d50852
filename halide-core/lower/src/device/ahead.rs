//! Moves the loads of an unrolled scan above its stores, so that they are all in flight at once.
//!
//! A device's compiler cannot do this, since for all it knows the `stride` is 0. The host tests that.
//!
//! ```text
//! f[i]          = f[i - stride] + f[i]            let a = f[i - stride], b = f[i], c = f[i + stride]
//! f[i + stride] = f[i] + f[i + stride]       →    f[i]          = a + b
//!                                                 f[i + stride] = f[i] + c
//! ```
//!
//! The one load that is left follows a store to the same place, so it becomes that store's value.

use halide_analysis::Linear;
use halide_ir::{Block, Buffer, Closure, Expr, Kind, Rewriter, Set, Stmt, StoreMode, Var};

/// Each load that is in flight holds a register.
const MOST_IN_FLIGHT: usize = 64;

/// Returns the kernel's parameters that must not be 0, for the new order to give the same values.
pub fn load_ahead(body: &mut Block, closure: &Closure) -> Vec<Var> {
    let mut mover = Mover {
        closure,
        strides: Vec::new(),
    };
    mover.block(body);
    mover.strides
}

struct Mover<'a> {
    closure: &'a Closure,
    strides: Vec<Var>,
}

/// Why two places differ.
enum Gap {
    Constant,
    /// By a multiple of this parameter.
    Stride(Var),
}

/// An element of a buffer.
type Place = (Buffer, Expr);

fn is_straight(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Store(store) => store.mode == StoreMode::Plain,
        other => matches!(other, Stmt::Let(..)),
    }
}

fn place_of(stmt: &Stmt) -> Option<Place> {
    match stmt {
        Stmt::Store(store) => Some((store.buffer, store.index)),
        _ => None,
    }
}

impl Mover<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut left = std::mem::take(block).into_iter().peekable();
        while left.peek().is_some() {
            let mut run = Block::from_iter(std::iter::from_fn(|| left.next_if(is_straight)));
            if self.is_scan(&run) {
                block.extend(self.loads_of(&mut run));
            }
            block.extend(run);
            if let Some(mut other) = left.next() {
                (other.blocks_mut().into_iter()).for_each(|inner| self.block(inner));
                block.push(other);
            }
        }
    }

    /// `None` if the indices may be equal.
    fn gap(&self, a: Expr, b: Expr) -> Option<Gap> {
        if [a, b]
            .iter()
            .any(|it| it.lanes() > 1 || it.touches_memory())
        {
            return None;
        }
        let difference = Linear::difference(a, b)?;
        match (&difference.terms[..], difference.constant) {
            ([], 0) => None,
            ([], _) => Some(Gap::Constant),
            ([(term, _)], 0) => {
                let stride = term.as_var().filter(|it| self.closure.vars.contains(it));
                stride.map(Gap::Stride)
            }
            _ => None,
        }
    }

    /// Whether a run steps through a buffer that the kernel also reads.
    fn is_scan(&self, run: &[Stmt]) -> bool {
        let mut read = self.closure.buffers.iter().filter(|it| it.read);
        read.any(|used| {
            let places = run.iter().filter_map(place_of);
            let indices = Vec::from_iter(places.filter(|it| it.0 == used.buffer).map(|it| it.1));
            (indices.windows(2)).any(|it| self.gap(it[0], it[1]).is_some())
        })
    }

    /// Takes from a run the loads that nothing earlier in it can change, and returns their bindings.
    fn loads_of(&mut self, run: &mut [Stmt]) -> Block {
        let (mut loads, mut stored, mut bound) = (Block::new(), Vec::new(), Set::default());
        for stmt in run {
            // One node may be safe to move here and not in the next statement, so nothing is remembered.
            let mut rewriter = Rewriter::new(Expr::has_loads, |node| {
                if loads.len() == MOST_IN_FLIGHT || !self.may_move(node, &stored, &bound) {
                    return node;
                }
                let var = Var::fresh("ahead", node.ty());
                loads.push(Stmt::Let(var, node));
                var.expr()
            });
            stmt.map_own_exprs(&mut |expr| rewriter.apply(expr));
            drop(rewriter);
            stored.extend(place_of(stmt));
            if let Stmt::Let(var, _) = stmt {
                bound.insert(*var);
            }
        }
        loads
    }

    /// Whether a node is a load that may go above these stores and bindings. If so, it notes the strides
    /// that that relies on.
    fn may_move(&mut self, node: Expr, stored: &[Place], bound: &Set<Var>) -> bool {
        let Kind::Load {
            buffer,
            index,
            mask,
        } = *node.kind()
        else {
            return false;
        };
        let is_late = |it: Expr| it.touches_memory() || bound.iter().any(|&var| it.uses(var));
        let is_global = self.closure.buffers.iter().any(|it| it.buffer == buffer);
        if !is_global || is_late(index) || is_late(mask) {
            return false;
        }
        let earlier = stored.iter().filter(|it| it.0 == buffer);
        let gaps: Option<Vec<Gap>> = earlier.map(|it| self.gap(index, it.1)).collect();
        for gap in gaps.iter().flatten() {
            if let Gap::Stride(stride) = gap
                && !self.strides.contains(stride)
            {
                self.strides.push(*stride);
            }
        }
        gaps.is_some()
    }
}
