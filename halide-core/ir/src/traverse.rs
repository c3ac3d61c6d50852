//! Memoised walks and rewrites of expressions.

use super::expr::var_bit;
use super::{Expr, Fold, Kind, Map, Read, Set, Var};

impl Kind {
    pub fn for_each_child(&self, visit: &mut dyn FnMut(Expr)) {
        match *self {
            Kind::Int(_) | Kind::Float(_) | Kind::Var(_) => {}
            Kind::Cast(a)
            | Kind::CastInRange(a)
            | Kind::Bitcast(a)
            | Kind::Unary(_, a)
            | Kind::Broadcast(a)
            | Kind::Shuffle(a, _)
            | Kind::Reduce(_, a) => visit(a),
            Kind::Binary(_, a, b)
            | Kind::Compare(_, a, b)
            | Kind::Load {
                index: a, mask: b, ..
            }
            | Kind::Ramp { base: a, stride: b } => {
                visit(a);
                visit(b);
            }
            Kind::Select(a, b, c) | Kind::MulAdd(a, b, c) | Kind::Assume(a, b, c) => {
                visit(a);
                visit(b);
                visit(c);
            }
            Kind::Read(ref read) => {
                read.coords.iter().for_each(|&coord| visit(coord));
                visit(read.guard);
            }
            Kind::Fold(ref fold, _) => {
                visit(fold.start);
                visit(fold.end);
                fold.initial
                    .iter()
                    .chain(fold.body())
                    .for_each(|&value| visit(value));
            }
            Kind::Concat(ref parts) | Kind::Call(_, ref parts) | Kind::Intrinsic(_, ref parts) => {
                parts.iter().for_each(|&part| visit(part))
            }
        }
    }
}

impl Expr {
    /// This node over new operands, each of the type of the one that it replaces.
    pub fn map_children(self, f: &mut dyn FnMut(Expr) -> Expr) -> Expr {
        let mut changed = false;
        let mut f = |old: Expr| {
            let new = f(old);
            changed |= new != old;
            new
        };
        let kind = match *self.kind() {
            Kind::Int(_) | Kind::Float(_) | Kind::Var(_) => return self,
            Kind::Cast(a) => Kind::Cast(f(a)),
            Kind::CastInRange(a) => Kind::CastInRange(f(a)),
            Kind::Bitcast(a) => Kind::Bitcast(f(a)),
            Kind::Unary(op, a) => Kind::Unary(op, f(a)),
            Kind::Binary(op, a, b) => Kind::Binary(op, f(a), f(b)),
            Kind::Compare(op, a, b) => Kind::Compare(op, f(a), f(b)),
            Kind::Select(a, b, c) => Kind::Select(f(a), f(b), f(c)),
            Kind::MulAdd(a, b, c) => Kind::MulAdd(f(a), f(b), f(c)),
            Kind::Assume(a, b, c) => Kind::Assume(f(a), f(b), f(c)),
            Kind::Read(ref read) => Kind::Read(Read {
                coords: read.coords.iter().map(|&coord| f(coord)).collect(),
                guard: f(read.guard),
                ..*read
            }),
            Kind::Fold(ref fold, component) => {
                let fold = Fold {
                    start: f(fold.start),
                    end: f(fold.end),
                    accumulators: fold.accumulators.clone(),
                    initial: fold.initial.iter().map(|&value| f(value)).collect(),
                    next: fold.next.iter().map(|&value| f(value)).collect(),
                    goes_on: f(fold.goes_on),
                    ..*fold
                };
                Kind::Fold(fold, component)
            }
            Kind::Load {
                buffer,
                index,
                mask,
            } => {
                let (index, mask) = (f(index), f(mask));
                let mask = if mask.is_true() {
                    Expr::bool(true)
                } else {
                    mask
                };
                Kind::Load {
                    buffer,
                    index,
                    mask,
                }
            }
            Kind::Ramp { base, stride } => Kind::Ramp {
                base: f(base),
                stride: f(stride),
            },
            Kind::Broadcast(a) => Kind::Broadcast(f(a)),
            Kind::Concat(ref parts) => Kind::Concat(parts.iter().map(|&part| f(part)).collect()),
            Kind::Call(ref callee, ref operands) => Kind::Call(
                callee.clone(),
                operands.iter().map(|&operand| f(operand)).collect(),
            ),
            Kind::Shuffle(a, ref lanes) => Kind::Shuffle(f(a), lanes.clone()),
            Kind::Reduce(op, a) => Kind::Reduce(op, f(a)),
            Kind::Intrinsic(intrinsic, ref operands) => Kind::Intrinsic(
                intrinsic,
                operands.iter().map(|&operand| f(operand)).collect(),
            ),
        };
        if changed {
            Expr::new(kind, self.ty())
        } else {
            self
        }
    }

    /// Visits each distinct node once, parents first. `enter` says whether to go below a node.
    pub fn walk(self, enter: &mut dyn FnMut(Expr) -> bool) {
        self.walk_unseen(&mut Set::default(), enter);
    }

    /// As [`Expr::walk`], skipping the nodes in `seen` and adding the others to it.
    pub fn walk_unseen(self, seen: &mut Set<Expr>, enter: &mut dyn FnMut(Expr) -> bool) {
        if seen.insert(self) && enter(self) {
            self.kind()
                .for_each_child(&mut |child| child.walk_unseen(seen, enter));
        }
    }

    /// Whether any node, this one included, passes `test`.
    pub fn contains(self, test: &mut dyn FnMut(Expr) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |node| {
            found = found || test(node);
            !found
        });
        found
    }

    /// A quick test that is false only if `var` does not occur.
    pub fn may_use(self, var: Var) -> bool {
        self.var_bits() & var_bit(var) != 0
    }

    pub fn uses(self, var: Var) -> bool {
        self.may_use(var) && self.uses_any(&[var])
    }

    pub fn uses_any(self, vars: &[Var]) -> bool {
        let bits = vars.iter().fold(0, |bits, &var| bits | var_bit(var));
        let mut found = false;
        if self.var_bits() & bits != 0 {
            self.walk(&mut |node| {
                found |= node.as_var().is_some_and(|var| vars.contains(&var));
                !found && node.var_bits() & bits != 0
            });
        }
        found
    }

    /// The variables that occur, in order of first occurrence.
    pub fn vars(self) -> Vec<Var> {
        let mut vars = Vec::new();
        self.walk(&mut |node| {
            vars.extend(node.as_var());
            node.var_bits() != 0
        });
        vars
    }

    /// The operands of a tree of `&` on conditions.
    pub fn conjuncts(self) -> Vec<Expr> {
        let mut leaves = Vec::new();
        self.walk(&mut |node| {
            let joins = matches!(node.kind(), Kind::Binary(super::BinOp::And, ..));
            if !joins && !node.is_true() {
                leaves.push(node);
            }
            joins
        });
        leaves
    }

    pub fn substitute(self, var: Var, value: Expr) -> Expr {
        self.substitute_all(&[(var, value)])
    }

    /// Replaces all the variables at once.
    pub fn substitute_all(self, values: &[(Var, Expr)]) -> Expr {
        Rewriter::substituting(values).apply(self)
    }

    /// Rewrites from the leaves up: see [`Rewriter::new`].
    pub fn rewrite(self, enter: impl Fn(Expr) -> bool, rule: impl FnMut(Expr) -> Expr) -> Expr {
        Rewriter::new(enter, rule).apply(self)
    }
}

/// A rewrite that remembers its results across all the expressions that it is applied to.
pub struct Rewriter<'a> {
    enter: Box<dyn Fn(Expr) -> bool + 'a>,
    rule: Box<dyn FnMut(Expr) -> Expr + 'a>,
    done: Map<Expr, Expr>,
}

impl<'a> Rewriter<'a> {
    /// Passes each node to `rule` once its operands are rewritten. A node that `enter` refuses
    /// stays as it is, with everything below it.
    pub fn new(enter: impl Fn(Expr) -> bool + 'a, rule: impl FnMut(Expr) -> Expr + 'a) -> Self {
        Rewriter {
            enter: Box::new(enter),
            rule: Box::new(rule),
            done: Map::default(),
        }
    }

    /// Replaces all the variables at once, each with a value of its type.
    pub fn substituting(values: &[(Var, Expr)]) -> Self {
        let bits = values.iter().fold(0, |bits, &(var, _)| bits | var_bit(var));
        let mut rewriter = Rewriter::new(move |node| node.var_bits() & bits != 0, |node| node);
        for &(var, value) in values {
            assert_eq!(var.ty(), value.ty(), "{} replaced by {value}", var.name());
            rewriter.done.insert(var.expr(), value);
        }
        rewriter
    }

    /// Replaces all the nodes at once, each with a value of its type.
    pub fn replacing(values: &[(Expr, Expr)]) -> Self {
        let least = values.iter().map(|(node, _)| node.depth()).min();
        let may_hold_one = move |node: Expr| least.is_some_and(|least| node.depth() >= least);
        let mut rewriter = Rewriter::new(may_hold_one, |node| node);
        rewriter.done.extend(values.iter().copied());
        rewriter
    }

    pub fn apply(&mut self, expr: Expr) -> Expr {
        if !(self.enter)(expr) {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let rebuilt = expr.map_children(&mut |child| self.apply(child));
        let result = (self.rule)(rebuilt);
        self.done.insert(expr, result);
        result
    }
}

impl Expr {
    /// The expression with `guard` added to each load's mask. It is then safe to evaluate where the
    /// guard is false, since nothing else in an expression can go wrong.
    pub fn with_loads_masked(self, guard: Expr) -> Expr {
        self.rewrite(Expr::has_loads, |node| match *node.kind() {
            Kind::Load {
                buffer,
                index,
                mask,
            } => Expr::masked_load(buffer, index, guard.and(mask)),
            _ => node,
        })
    }
}
