//! The expressions of one definition as a numbered graph, which remembers each node's value.
//!
//! A scope is the definition itself or the body of a fold. A node belongs to the innermost scope
//! whose variables it uses, and its value lasts until that scope's variables change.
//!
//! In `f(x) = sum over r of g(x) * w(r)`, `g(x)` belongs to the definition, and is computed once for a
//! point. `w(r)` and the product belong to the fold, and are computed again at each step.

use super::Value;
use halide_ir::{Expr, Fold, Kind, Map, Var};

#[derive(Default)]
pub(super) struct Formula {
    pub nodes: Vec<Node>,
    pub loops: Vec<FoldLoop>,
    /// For each scope, a number that changes whenever its variables do.
    pub versions: Vec<u64>,
}

pub(super) struct Node {
    pub expr: Expr,
    /// In the order of [`Kind::for_each_child`]. For a fold, its place in `loops`.
    pub operands: Vec<usize>,
    pub scope: usize,
    pub value: Value,
    /// The version of the scope that `value` is for, or [`ALWAYS`].
    pub version: u64,
}

/// The version of a constant, an argument or a bound variable, whose value is always at hand.
pub(super) const ALWAYS: u64 = u64::MAX;

/// A [`Fold`], by the numbers of its nodes. The results stay in the accumulators.
#[derive(Clone)]
pub(super) struct FoldLoop {
    pub var: usize,
    pub range: [usize; 2],
    pub reversed: bool,
    pub accumulators: Vec<usize>,
    pub initial: Vec<usize>,
    pub next: Vec<usize>,
    pub goes_on: usize,
    pub inner_scope: usize,
    /// The version of the enclosing scope that the results are for.
    pub version: u64,
}

struct OpenScope {
    number: usize,
    vars: Vec<Var>,
    nodes: Map<Expr, usize>,
    loops: Map<&'static Fold, usize>,
}

pub(super) struct Builder<'a> {
    pub formula: Formula,
    arguments: &'a Map<Var, Value>,
    scopes: Vec<OpenScope>,
}

impl<'a> Builder<'a> {
    /// Starts a definition over `vars`, which become the first nodes.
    pub fn new(arguments: &'a Map<Var, Value>, vars: Vec<Var>) -> Self {
        let mut builder = Builder {
            formula: Formula::default(),
            arguments,
            scopes: Vec::new(),
        };
        builder.open(vars);
        builder
    }

    pub fn nodes(&mut self, exprs: &[Expr]) -> Vec<usize> {
        exprs.iter().map(|&expr| self.node(expr)).collect()
    }

    pub fn node(&mut self, expr: Expr) -> usize {
        if let Some(&node) = self
            .scopes
            .iter()
            .rev()
            .find_map(|scope| scope.nodes.get(&expr))
        {
            return node;
        }
        let is_used = |&depth: &usize| self.scopes[depth].vars.iter().any(|&var| expr.uses(var));
        let depth = (1..self.scopes.len()).rev().find(is_used).unwrap_or(0);
        let (mut known, mut operands) = (Value::of(expr).filter(|_| expr.lanes() == 1), Vec::new());
        match expr.kind() {
            Kind::Var(var) => known = self.arguments.get(var).copied(),
            Kind::Intrinsic(intrinsic, arguments) => {
                let node = self.node(intrinsic.expansion(arguments));
                self.scopes[depth].nodes.insert(expr, node);
                return node;
            }
            Kind::Fold(fold, _) => operands.push(self.fold(fold, depth)),
            kind => kind.for_each_child(&mut |child| operands.push(self.node(child))),
        }
        self.add(depth, expr, operands, known)
    }

    fn add(
        &mut self,
        depth: usize,
        expr: Expr,
        operands: Vec<usize>,
        known: Option<Value>,
    ) -> usize {
        let (nodes, scope) = (&mut self.formula.nodes, &mut self.scopes[depth]);
        scope.nodes.insert(expr, nodes.len());
        let (value, version) = known.map_or((Value::default(), 0), |value| (value, ALWAYS));
        nodes.push(Node {
            expr,
            operands,
            scope: scope.number,
            value,
            version,
        });
        nodes.len() - 1
    }

    /// Opens a scope, and returns the nodes of its variables.
    fn open(&mut self, vars: Vec<Var>) -> Vec<usize> {
        let (number, depth) = (self.formula.versions.len(), self.scopes.len());
        self.formula.versions.push(1);
        let (nodes, loops) = Default::default();
        self.scopes.push(OpenScope {
            number,
            vars: vars.clone(),
            nodes,
            loops,
        });
        let bind = |var: &Var| self.add(depth, var.expr(), Vec::new(), Some(Value::default()));
        vars.iter().map(bind).collect()
    }

    fn fold(&mut self, fold: &'static Fold, depth: usize) -> usize {
        if let Some(&place) = self.scopes[depth].loops.get(fold) {
            return place;
        }
        let (range, initial) = (
            [self.node(fold.start), self.node(fold.end)],
            self.nodes(&fold.initial),
        );
        let inner_scope = self.formula.versions.len();
        let mut accumulators = self.open([&[fold.var], &fold.accumulators[..]].concat());
        let (var, next) = (accumulators.remove(0), self.nodes(&fold.next));
        let goes_on = self.node(fold.goes_on);
        self.scopes.pop();
        let (place, reversed) = (self.formula.loops.len(), fold.reversed);
        self.scopes[depth].loops.insert(fold, place);
        self.formula.loops.push(FoldLoop {
            var,
            range,
            reversed,
            accumulators,
            initial,
            next,
            goes_on,
            inner_scope,
            version: 0,
        });
        place
    }
}
