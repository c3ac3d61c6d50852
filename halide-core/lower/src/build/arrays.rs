//! Gives memory to the local arrays in expressions.
//!
//! Writing an item makes a new array of an old one. That is done in place if whatever else uses the old one can
//! be computed first, as it nearly always can. In `a.with_item(i, a.item(j)).item(k) + a.item(k)`, both reads of
//! `a` come before the write. Otherwise the old array is copied.

use super::branches::operands;
use super::control::Control;
use halide_ir::{Block, Buffer, Callee, Expr, Kind, Loop, Map, Set, Stmt, Var};

/// What the arrays of one block are in. Each is known there by a variable that stands for its buffer.
#[derive(Default)]
pub struct Arrays {
    /// Those of this block and of the blocks around it.
    buffers: Map<Expr, Buffer>,
    /// Those that the block may change.
    own: Set<Expr>,
    /// Those that it allocates, with their lengths.
    pub allocated: Vec<(Buffer, u32)>,
    /// The nodes that have each array as an operand. One that is a result of the block is its own user.
    users: Map<Expr, Vec<Expr>>,
}

impl Arrays {
    /// For a block inside this one, which may change these arrays.
    pub fn lend(&self, changed: &[Expr]) -> Arrays {
        Arrays {
            buffers: self.buffers.clone(),
            own: changed.iter().copied().collect(),
            ..Arrays::default()
        }
    }

    pub fn note_users(&mut self, roots: &[Expr]) {
        let (mut pending, mut seen) = (roots.to_vec(), Set::default());
        for &root in roots.iter().filter(|root| root.ty().is_vector()) {
            self.users.entry(root).or_default().push(root);
        }
        while let Some(node) = pending.pop() {
            if node.has_arrays() && seen.insert(node) {
                let is_result = matches!(node.kind(), Kind::Fold(_, 1..));
                for operand in operands(node) {
                    if operand.ty().is_vector() && !is_result {
                        self.users.entry(operand).or_default().push(node);
                    }
                    pending.push(operand);
                }
            }
        }
    }
}

impl Control<'_> {
    /// What stands for a node that makes an array or reads one, if it does.
    pub(super) fn replace_array_node(&mut self, node: Expr) -> Option<Expr> {
        let array = match *node.kind() {
            Kind::Call(Callee::Item, ref operands) => {
                let [array, index] =
                    [operands[0], operands[1]].map(|operand| self.replace(operand));
                return Some(self.bind(Expr::load(self.arrays.buffers[&array], index)));
            }
            Kind::Call(Callee::WithItem, ref operands) => {
                let [index, value] =
                    [operands[1], operands[2]].map(|operand| self.replace(operand));
                let array = self.take_array(operands[0], node);
                self.block
                    .push(Stmt::store(self.arrays.buffers[&array], index, value));
                array
            }
            Kind::Broadcast(value) => {
                let value = self.settle(value);
                self.new_array(node, &|_| value)
            }
            Kind::Concat(ref items) => {
                let items: Vec<_> = items.iter().map(|&item| self.replace(item)).collect();
                let (array, buffer) = self.allocate_array(node);
                let store = |(place, item)| Stmt::store(buffer, Expr::index(place as i64), item);
                self.block.extend(items.into_iter().enumerate().map(store));
                array
            }
            Kind::Select(condition, a, b) if node.ty().is_vector() => {
                let (condition, arms) =
                    (self.settle(condition), [a, b].map(|arm| self.replace(arm)));
                let [a, b] = arms.map(|arm| self.arrays.buffers[&arm]);
                self.new_array(node, &|at| {
                    condition.select(Expr::load(a, at), Expr::load(b, at))
                })
            }
            _ => return None,
        };
        Some(array)
    }

    /// An array with the items of `old`, which `user` may change.
    pub(super) fn take_array(&mut self, old: Expr, user: Expr) -> Expr {
        let array = self.replace(old);
        let users = self.arrays.users.get(&old).cloned().unwrap_or_default();
        let (own, others): (Vec<_>, Vec<_>) = users.into_iter().partition(|&other| other == user);
        self.waiting.push(user);
        let mut ready = Set::default();
        let is_last = own.len() == 1
            && self.arrays.own.contains(&array)
            && others
                .iter()
                .all(|&other| other != old && self.is_ready(other, &mut ready));
        for other in others.into_iter().filter(|_| is_last) {
            self.replace(other);
        }
        self.waiting.pop();
        if is_last { array } else { self.copy_of(array) }
    }

    fn copy_of(&mut self, array: Expr) -> Expr {
        let buffer = self.arrays.buffers[&array];
        self.new_array(array, &|at| Expr::load(buffer, at))
    }

    fn new_array(&mut self, like: Expr, item: &dyn Fn(Expr) -> Expr) -> Expr {
        let (array, buffer) = self.allocate_array(like);
        self.block.extend(fill(buffer, like.lanes(), item));
        array
    }

    fn allocate_array(&mut self, like: Expr) -> (Expr, Buffer) {
        let (array, buffer) = (
            Var::fresh("array", like.ty()).expr(),
            Buffer::fresh("array", like.scalar()),
        );
        self.arrays.buffers.insert(array, buffer);
        self.arrays.own.insert(array);
        self.arrays.allocated.push((buffer, like.lanes()));
        (array, buffer)
    }

    /// Gives each array of `targets` the items of the one beside it in `values`, all at once.
    pub(super) fn assign_arrays(&mut self, pairs: &[(Expr, Expr)]) {
        let mut changed: Vec<_> = pairs
            .iter()
            .copied()
            .filter(|(target, value)| target != value)
            .collect();
        for (_, value) in &mut changed {
            if pairs.iter().any(|(target, _)| target == value) {
                *value = self.copy_of(*value);
            }
        }
        for (target, value) in changed {
            let [to, from] = [target, value].map(|array| self.arrays.buffers[&array]);
            self.block
                .extend(fill(to, target.lanes(), &|at| Expr::load(from, at)));
        }
    }
}

fn fill(buffer: Buffer, length: u32, item: &dyn Fn(Expr) -> Expr) -> Block {
    let at = Var::index("item");
    let body = vec![Stmt::store(buffer, at.expr(), item(at.expr()))];
    vec![Stmt::For(Loop::serial(
        at,
        Expr::index(length.into()),
        body,
    ))]
}
