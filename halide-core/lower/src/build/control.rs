//! Turns the folds and the costly selects in expressions into loops and branches.
//!
//! ```text
//! out(x) = select(f(x) > 0, (0..n).fold(0, |sum, r| sum + f(x + r)), 0)
//! ```
//!
//! becomes:
//!
//! ```text
//! allocate arm[1]
//!     arm[0] = 0
//!     if any_lane(f(x) > 0):
//!         allocate sum[1]
//!             sum[0] = 0
//!             for r in 0..n: sum[0] = sum[0] + f(x + r)
//!             arm[0] = sum[0]
//!     out(x) = select(f(x) > 0, arm[0], 0)
//! ```
//!
//! The select stays, so the branch only saves time, and a vector may run it for lanes that do not want
//! it. That is safe, since regions hold what either arm reads. The one thing that could go wrong is a loop
//! that never ends, so a loop that can stop early also stops for the lanes that are not `active`.
//!
//! Each fold runs once, however many of its results are used, and outside any loop that does not change it.

use super::arrays::Arrays;
use super::branches::{Arm, Branches, is_free, is_of_arguments, operands};
use super::stopped::next_values;
use crate::flatten::{allocate, evaluate_now};
use halide_ir::{
    Block, Buffer, Expr, Fold, Kind, Loop, Map, Memory, Rewriter, Scalar, Set, Stmt, UnOp, Var,
};
use halide_manifest::diagnostic::Result;

/// Statements that compute parts of some expressions, before the statement that uses them.
pub struct Control<'a> {
    arguments: &'a Set<Var>,
    /// Where the expressions' values are wanted.
    active: Expr,
    branches: Branches,
    /// The buffers of one element that `block` uses.
    cells: Vec<Buffer>,
    pub arrays: Arrays,
    pub block: Block,
    /// The expressions' nodes that hold folds, among which are the results that they use.
    used: Set<Expr>,
    results: Map<&'static Fold, Vec<Expr>>,
    /// What stands for each node after `block`.
    done: Map<Expr, Expr>,
    /// The nodes that are waiting for their operands.
    pub waiting: Vec<Expr>,
}

/// Runs the loops and branches of `exprs`, and then what `then` builds from what is left of them.
pub fn extract(
    exprs: &[Expr],
    arguments: &Set<Var>,
    then: &mut dyn FnMut(&[Expr]) -> Result<Block>,
) -> Result<Block> {
    let (control, exprs) = Control::of(exprs, arguments, Expr::bool(true), &[], Arrays::default());
    Ok(control.around(then(&exprs)?))
}

impl<'a> Control<'a> {
    /// With the expressions that stand for `exprs` afterwards. `known` is for [`Branches::of`].
    fn of(
        exprs: &[Expr],
        arguments: &'a Set<Var>,
        active: Expr,
        known: &[Expr],
        mut arrays: Arrays,
    ) -> (Self, Vec<Expr>) {
        arrays.note_users(exprs);
        let mut used = Set::default();
        for expr in exprs.iter().filter(|expr| expr.has_folds()) {
            expr.walk_unseen(&mut used, &mut Expr::has_folds);
        }
        let mut control = Control {
            arguments,
            active,
            branches: Branches::of(exprs, arguments, known),
            cells: Vec::new(),
            arrays,
            block: Block::new(),
            used,
            results: Map::default(),
            done: Map::default(),
            waiting: Vec::new(),
        };
        let exprs = exprs.iter().map(|&expr| control.replace(expr)).collect();
        (control, exprs)
    }

    fn around(mut self, rest: Block) -> Block {
        self.block.extend(rest);
        let block = allocate(&self.cells, &[Expr::index(1)], Memory::Register, self.block);
        let arrays = self.arrays.allocated.into_iter();
        arrays.fold(block, |block, (array, length)| {
            allocate(
                &[array],
                &[Expr::index(length.into())],
                Memory::Stack,
                block,
            )
        })
    }

    pub fn replace(&mut self, expr: Expr) -> Expr {
        if !expr.has_folds() && !expr.has_arrays() && self.branches.is_empty() || is_free(expr) {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let result = match (self.branches.owner(expr), expr.kind()) {
            (Some(arm), _) => {
                self.branch(arm, expr);
                return self.done[&expr];
            }
            (None, Kind::Fold(fold, component)) => {
                if !self.results.contains_key(fold) {
                    let results = self.run(fold);
                    self.results.insert(fold, results);
                }
                self.results[fold][*component]
            }
            _ => match self.replace_array_node(expr) {
                Some(replaced) => replaced,
                None => expr.map_children(&mut |child| self.replace(child)),
            },
        };
        self.done.insert(expr, result);
        result
    }

    /// Computes a node here, so that inner blocks need not.
    pub fn settle(&mut self, expr: Expr) -> Expr {
        let value = self.replace(expr);
        if is_free(value) {
            return value;
        }
        let value = self.bind(value);
        self.done.insert(expr, value);
        value
    }

    pub fn bind(&mut self, value: Expr) -> Expr {
        let var = Var::fresh("value", value.ty());
        self.block.push(Stmt::Let(var, value));
        var.expr()
    }

    fn cell(&mut self, name: &str, scalar: Scalar) -> Buffer {
        self.cells.push(Buffer::fresh(name, scalar));
        self.cells[self.cells.len() - 1]
    }

    /// Computes one of an arm's results, and with it the others that can be.
    fn branch(&mut self, arm: Arm, wanted: Expr) {
        let first = self.waiting.len();
        self.waiting.push(wanted);
        let mut ready = Set::default();
        for other in self.branches.results(arm).to_vec() {
            if !self.done.contains_key(&other) && self.is_ready(other, &mut ready) {
                self.waiting.push(other);
                ready.clear();
            }
        }
        let results = self.waiting[first..].to_vec();
        let condition = self.settle(arm.condition);
        let taken = Arm { condition, ..arm }.is_taken();
        let mut shared = Vec::new();
        let (mut pending, mut seen) = (results.clone(), Set::default());
        while let Some(node) = pending.pop() {
            match self.branches.owner(node) {
                _ if is_free(node) || !seen.insert(node) => {}
                Some(owner) if owner == arm => pending.extend(operands(node)),
                _ => shared.push((node, self.settle(node))),
            }
        }
        self.waiting.truncate(first);

        let mut outside = Rewriter::replacing(&shared);
        let values: Vec<_> = results.iter().map(|&value| outside.apply(value)).collect();
        let (inner, values) = Control::of(
            &values,
            self.arguments,
            self.active.and(taken),
            &[taken],
            Arrays::default(),
        );
        let cells: Vec<_> = values
            .iter()
            .map(|value| self.cell("arm", value.scalar()))
            .collect();
        let zeros: Vec<_> = values.iter().map(|value| Expr::zero(value.ty())).collect();
        self.block.extend(store(&cells, &zeros));
        // A plain condition also tells the simplifier what holds inside.
        let test = match is_of_arguments(arm.condition, self.arguments) {
            true => arm.is_taken(),
            false => taken.unary(UnOp::AnyLane),
        };
        self.block
            .extend(Stmt::when(test, inner.around(store(&cells, &values))));
        self.done
            .extend(results.into_iter().zip(load(&cells, &mut self.block)));
    }

    /// Whether a node needs none of the results that are waiting. `ready` has nodes that do not.
    pub fn is_ready(&self, node: Expr, ready: &mut Set<Expr>) -> bool {
        if is_free(node) || self.done.contains_key(&node) || ready.contains(&node) {
            return true;
        }
        let is_ready = !self.waiting.contains(&node)
            && operands(node)
                .into_iter()
                .all(|operand| self.is_ready(operand, ready));
        ready.extend(is_ready.then_some(node));
        is_ready
    }

    /// Runs a fold, and returns its results.
    fn run(&mut self, fold: &Fold) -> Vec<Expr> {
        let [start, end] = [fold.start, fold.end].map(|end| {
            let end = self.replace(end);
            evaluate_now(end, &mut self.block)
        });
        let invariants = fold.invariants().into_iter();
        let invariants: Vec<_> = invariants.map(|part| (part, self.settle(part))).collect();
        // Each accumulator is either in a cell, or an array that the loop changes in place.
        let (arrays, scalars): (Vec<_>, Vec<_>) =
            (0..fold.next.len()).partition(|&at| fold.next[at].ty().is_vector());
        let initial: Vec<_> = scalars
            .iter()
            .map(|&at| self.replace(fold.initial[at]))
            .collect();
        let take = |&at: &usize| self.take_array(fold.initial[at], fold.result(0));
        let taken: Vec<_> = arrays.iter().map(take).collect();
        let cell = |&at: &usize| self.cell(fold.accumulators[at].name(), fold.next[at].scalar());
        let cells: Vec<_> = scalars.iter().map(cell).collect();
        self.block.extend(store(&cells, &initial));
        let order = [&scalars[..], &arrays].concat();

        let counter = Var::index(fold.var.name());
        let position = match fold.reversed {
            true => end - 1 - counter,
            false => start + counter,
        };
        // Reads the accumulators as they then stand, for the expressions of the body.
        let present = |block: &mut Block| {
            let accumulators = order.iter().map(|&at| fold.accumulators[at].expr());
            let mut values: Vec<_> = accumulators
                .zip([load(&cells, block), taken.clone()].concat())
                .collect();
            values.push((fold.var.expr(), position));
            values.extend(&invariants);
            Rewriter::replacing(&values)
        };
        let mut body = Block::new();
        let mut inside = present(&mut body);
        let next = next_values(fold, &|at| self.used.contains(&fold.result(at)));
        let next: Vec<_> = order.iter().map(|&at| inside.apply(next[at])).collect();
        let goes_on = inside.apply(fold.goes_on);
        let (active, known) = (self.active.and(goes_on), goes_on.conjuncts());
        let (mut inner, next) = Control::of(
            &next,
            self.arguments,
            active,
            &known,
            self.arrays.lend(&taken),
        );
        inner.assign_arrays(&Vec::from_iter(
            taken
                .iter()
                .copied()
                .zip(next[cells.len()..].iter().copied()),
        ));
        body.extend(inner.around(store(&cells, &next)));

        let mut repeat = Loop::serial(counter, end - start, body);
        let mut starts = Expr::bool(true);
        if fold.may_stop_early() {
            let flag = self.cell("goes_on", Scalar::Bool);
            let goes_on = self
                .active
                .and(present(&mut repeat.body).apply(fold.goes_on));
            repeat.body.extend(store(&[flag], &[goes_on]));
            repeat.flag = Some(flag);
            starts = self
                .active
                .and(present(&mut self.block).apply(fold.goes_on));
            starts = starts.unary(UnOp::AnyLane);
        }
        self.block
            .extend(Stmt::when(starts, vec![Stmt::For(repeat)]));
        let mut results = present(&mut self.block);
        fold.accumulators
            .iter()
            .map(|var| results.apply(var.expr()))
            .collect()
    }
}

fn store(cells: &[Buffer], values: &[Expr]) -> Block {
    let store = |(&cell, &value)| Stmt::store(cell, Expr::index(0), value);
    cells.iter().zip(values).map(store).collect()
}

fn load(cells: &[Buffer], block: &mut Block) -> Vec<Expr> {
    let load = |&cell| evaluate_now(Expr::load(cell, Expr::index(0)), block);
    cells.iter().map(load).collect()
}
