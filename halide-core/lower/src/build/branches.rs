//! Decides which arms of selects are worth a branch that skips them.
//!
//! Only work that nothing else needs can be skipped. So each node is given an *owner*: the one arm
//! through which all its uses pass, or nobody. In
//!
//! ```text
//! v = input(x)
//! out(x) = select(v > 0, pow(v, gamma), v)
//! ```
//!
//! the first arm owns the power. Nobody owns `v`, which the condition uses too. An arm becomes a branch
//! if what it owns costs more than testing a vector of conditions, and mispredicting now and then.
//! Selects on one condition, such as those of a pixel's channels, share their arms.

use halide_ir::{BinOp, CmpOp, Expr, Fold, Kind, Map, Scalar, Set, UnOp, Var};

// Costs are in simple arithmetic operations.
const LOOP: usize = 1000;
const CALL: usize = 100;
const SLOW_OPERATION: usize = 8;
/// The least cost that is worth a branch on arguments, which always goes the same way.
const WORTH_ON_ARGUMENTS: usize = 12;
/// The same on data.
const WORTH_ON_DATA: usize = 60;
/// The same on coordinates, where unrolling or partitioning is likely to remove the select.
const WORTH_ON_COORDINATES: usize = LOOP;

/// One side of all the selects on a condition.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Arm {
    pub condition: Expr,
    pub holds: bool,
}

impl Arm {
    /// The same for a condition and for the other side of its negation.
    fn new(condition: Expr, holds: bool) -> Arm {
        match *condition.kind() {
            Kind::Unary(UnOp::Not, a) => Arm::new(a, !holds),
            Kind::Compare(CmpOp::Ne, a, b) => Arm::new(a.equals(b), !holds),
            Kind::Compare(CmpOp::Le, a, b) if a.scalar().is_integer() => Arm::new(b.lt(a), !holds),
            _ => Arm { condition, holds },
        }
    }

    pub fn is_taken(self) -> Expr {
        match self.holds {
            true => self.condition,
            false => !self.condition,
        }
    }
}

#[derive(Default)]
pub struct Branches {
    owners: Map<Expr, Option<Arm>>,
    /// For each arm that is worth a branch, the values that it gives to selects, operands first.
    results: Map<Arm, Vec<Expr>>,
}

impl Branches {
    /// `known` are conditions that hold in some lane, so that a branch on one would always be taken.
    pub fn of(roots: &[Expr], arguments: &Set<Var>, known: &[Expr]) -> Branches {
        let mut branches = Branches::default();
        if !roots.iter().any(|root| root.has_selects()) {
            return branches;
        }
        let mut graph = Graph::default();
        roots.iter().for_each(|&root| graph.add(root));
        branches
            .owners
            .extend(roots.iter().map(|&root| (root, None)));
        let mut costs = Map::<Arm, usize>::default();
        let mut choices = Vec::new();
        for (node, operands) in graph.nodes.iter().rev() {
            // An array is changed in place, in an order that a branch would upset.
            if node.has_arrays() && matches!(node.kind(), Kind::Call(..) | Kind::Fold(..))
                || node.ty().is_vector()
            {
                branches.owners.insert(*node, None);
            }
            let owner = branches.owners[node];
            if let Some(arm) = owner {
                *costs.entry(arm).or_default() += cost(*node);
            }
            match *node.kind() {
                Kind::Select(condition, then, otherwise)
                    if owner.is_none() && node.lanes() == 1 =>
                {
                    branches.add_use(condition, None);
                    // A branch tests this form, which may also be a value that an arm gives.
                    branches.add_use(Arm::new(condition, true).condition, None);
                    for (value, holds) in [(then, true), (otherwise, false)] {
                        let arm = Arm::new(condition, holds);
                        branches.add_use(value, Some(arm));
                        choices.push((arm, value));
                    }
                }
                _ => operands
                    .iter()
                    .for_each(|&operand| branches.add_use(operand, owner)),
            }
        }
        for (arm, value) in choices.into_iter().rev() {
            let cost = costs.get(&arm).copied().unwrap_or(0);
            if branches.any_owner(value) == Some(arm)
                && !is_free(value)
                && is_worthwhile(arm.condition, cost, arguments)
                && known.iter().all(|&test| Arm::new(test, true) != arm)
            {
                let results = branches.results.entry(arm).or_default();
                results.extend((!results.contains(&value)).then_some(value));
            }
        }
        branches
    }

    fn add_use(&mut self, node: Expr, user: Option<Arm>) {
        let owner = self.owners.entry(node).or_insert(user);
        if *owner != user {
            *owner = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// The arm that owns a node, if that is worth a branch.
    pub fn owner(&self, node: Expr) -> Option<Arm> {
        self.any_owner(node)
            .filter(|owner| self.results.contains_key(owner))
    }

    fn any_owner(&self, node: Expr) -> Option<Arm> {
        match node.kind() {
            Kind::Fold(fold, 1..) => self.any_owner(fold.result(0)),
            _ => *self.owners.get(&node)?,
        }
    }

    pub fn results(&self, arm: Arm) -> &[Expr] {
        &self.results[&arm]
    }
}

/// What must have been computed before a node is. The body of a fold is not among that.
pub fn operands(node: Expr) -> Vec<Expr> {
    let mut operands = Vec::new();
    match node.kind() {
        Kind::Fold(fold, 0) => {
            operands.extend(fold.initial.iter().chain([&fold.start, &fold.end]));
            operands.extend(fold.invariants());
        }
        // The first result stands for the loop, which so has one owner.
        Kind::Fold(fold, _) => operands.push(Fold::result(fold, 0)),
        kind => kind.for_each_child(&mut |child| operands.push(child)),
    }
    operands
}

/// Nodes with their operands, each after those.
#[derive(Default)]
struct Graph {
    nodes: Vec<(Expr, Vec<Expr>)>,
    seen: Set<Expr>,
}

impl Graph {
    fn add(&mut self, node: Expr) {
        if self.seen.insert(node) {
            let operands = operands(node);
            operands.iter().for_each(|&operand| self.add(operand));
            self.nodes.push((node, operands));
        }
    }
}

/// Leaves cost nothing, and neither does the arithmetic of addresses, which mostly leaves the loop.
pub fn is_free(node: Expr) -> bool {
    node.depth() == 1
        || node.scalar() == Scalar::Index && !node.touches_memory() && !node.has_folds()
}

fn cost(node: Expr) -> usize {
    match *node.kind() {
        _ if is_free(node) => 0,
        Kind::Fold(_, 0) => LOOP,
        Kind::Call(..) => CALL,
        Kind::Intrinsic(intrinsic, _) => intrinsic.expanded_size(node.scalar()).operations,
        Kind::Load { index, .. } if index.touches_memory() => SLOW_OPERATION,
        Kind::Binary(BinOp::Div | BinOp::Rem, _, by) if !by.is_constant() => SLOW_OPERATION,
        Kind::Unary(UnOp::Sqrt, _) => SLOW_OPERATION,
        _ => 1,
    }
}

fn is_worthwhile(condition: Expr, cost: usize, arguments: &Set<Var>) -> bool {
    let is_data = |var: &Var| var.ty().scalar != Scalar::Index && !arguments.contains(var);
    cost >= if is_of_arguments(condition, arguments) {
        WORTH_ON_ARGUMENTS
    } else if condition.touches_memory() || condition.vars().iter().any(is_data) {
        WORTH_ON_DATA
    } else {
        WORTH_ON_COORDINATES
    }
}

pub fn is_of_arguments(condition: Expr, arguments: &Set<Var>) -> bool {
    !condition.touches_memory()
        && !condition.has_folds()
        && condition.vars().iter().all(|var| arguments.contains(var))
}
