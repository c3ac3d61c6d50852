//! A summary of what one definition reads and writes, from which regions are inferred.
//!
//! `f(x - 1, y) + f(x, y) + f(x + 1, y)` is one [`Access`], at `x + (-1..=1)` and `y`. So a stencil
//! costs one interval for each dimension, however many taps it has.

use super::Alignment;
use crate::Linear;
use crate::guards::Test;
use halide_ir::{
    BinOp, CmpOp, Expr, Fold, Kind, LoopRange, Pipeline, Rewriter, Scalar, Set, Source, StageId,
    Var,
};

/// The accesses that happen inside the same loops and under the same guard.
pub struct Group {
    /// How many of the update's loops are around them.
    pub depth: usize,
    /// The reductions around them, outermost first.
    pub folds: Vec<FoldRange>,
    pub limits: Vec<Limit>,
    /// Values that variables do not have.
    pub gaps: Vec<(Var, Expr)>,
    /// The rest of the guard.
    pub tests: Vec<Expr>,
    /// Variables that stand for the compound expressions that a limit applies to.
    pub aliases: Vec<(Var, Expr)>,
    pub accesses: Vec<Access>,
    guard: Expr,
}

impl Group {
    /// The same loops, with no guard and no accesses.
    pub(super) fn unguarded(&self) -> Group {
        Group {
            depth: self.depth,
            folds: self.folds.clone(),
            limits: Vec::new(),
            gaps: Vec::new(),
            tests: Vec::new(),
            aliases: self.aliases.clone(),
            accesses: Vec::new(),
            guard: Expr::bool(true),
        }
    }

    /// The variables whose remainders the guard fixes, as `y % 2 == 0` does.
    pub(super) fn remainders(&self) -> impl Iterator<Item = (Var, Alignment)> {
        self.guard.conjuncts().into_iter().filter_map(|test| {
            let Kind::Compare(op, left, right) = *test.kind() else {
                return None;
            };
            let Kind::Binary(BinOp::RemEuclid, subject, by) = *left.kind() else {
                return None;
            };
            let (modulus, remainder) = match (op, by.as_i64()?, right.as_i64()?) {
                (CmpOp::Eq, modulus @ 2.., value) => (modulus, value),
                (CmpOp::Ne, 2, value @ 0..=1) => (2, 1 - value),
                _ => return None,
            };
            Some((subject.as_var()?, Alignment { modulus, remainder }))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct FoldRange {
    pub var: Var,
    pub start: Expr,
    pub end: Expr,
    pub is_endless: bool,
}

/// One comparison of a guard: `var <= value` if it `is_upper`, or else `value <= var`.
#[derive(Clone, Copy)]
pub struct Limit {
    pub var: Var,
    pub value: Expr,
    pub is_upper: bool,
}

/// All the accesses to a source whose coordinates differ only by constants: a stencil.
pub struct Access {
    pub source: Source,
    pub coords: Vec<Coordinate>,
    /// One of the reads, to point at in a message.
    pub example: Expr,
}

/// `base + low ..= base + high`.
#[derive(Clone, Copy)]
pub struct Coordinate {
    pub base: Expr,
    pub low: i64,
    pub high: i64,
}

/// The accesses of one definition: 0 is the stage's pure definition, and `n` its `n`th update.
pub fn summarize(
    pipeline: &Pipeline,
    arguments: &Set<Var>,
    stage: StageId,
    definition: usize,
) -> Vec<Group> {
    let own = pipeline.stage(stage);
    let mut summary = Summary {
        arguments,
        groups: Vec::new(),
        folds: Vec::new(),
        accumulators: Vec::new(),
    };
    let Some(update) = definition.checked_sub(1).map(|index| &own.updates[index]) else {
        summary.visit(&own.values, 0);
        return summary.groups;
    };
    for (depth, each) in update.loops.iter().enumerate() {
        if let LoopRange::Range { start, end, .. } = each.range {
            summary.visit(&[start, end], depth);
        }
    }
    for assignment in &update.assignments {
        let (source, site) = (Source::Stage(stage), &assignment.site);
        summary.visit(
            &[&[assignment.condition], &site[..], &assignment.values].concat(),
            update.loops.len(),
        );
        let example = Expr::read(source, 0, site.clone(), own.values[0].scalar());
        let mut narrowing = assignment.condition.conjuncts();
        narrowing.retain(|&test| {
            let is_of_data = test.has_reads() || test.has_folds() || test.has_reports();
            !is_of_data
                && (is_fixed(test, arguments)
                    || !matches!(Test::of(test, &|it| is_fixed(it, arguments)), Test::Other))
        });
        summary.add(
            source,
            site,
            Expr::all(narrowing),
            example,
            update.loops.len(),
        );
    }
    summary.visit(&update.carried(), update.loops.len());
    summary.groups
}

struct Summary<'a> {
    arguments: &'a Set<Var>,
    groups: Vec<Group>,
    folds: Vec<FoldRange>,
    /// Each accumulator in scope, and its fold's result, whose bounds hold all along.
    accumulators: Vec<(Var, Expr)>,
}

impl Summary<'_> {
    fn visit(&mut self, exprs: &[Expr], depth: usize) {
        self.visit_unseen(exprs, depth, Set::default());
    }

    fn visit_unseen(&mut self, exprs: &[Expr], depth: usize, mut seen: Set<Expr>) {
        let mut entered = Set::<&Fold>::default();
        let mut pending = exprs.to_vec();
        pending.reverse();
        while let Some(node) = pending.pop() {
            if !node.has_reads() || !seen.insert(node) {
                continue;
            }
            match node.kind() {
                Kind::Fold(fold, _) if !entered.insert(fold) => {}
                Kind::Fold(fold, _) => {
                    let invariants = fold.invariants();
                    pending.extend(fold.initial.iter().chain([&fold.start, &fold.end]));
                    pending.extend(&invariants);
                    self.visit_fold(fold, depth, Set::from_iter(invariants));
                }
                kind => {
                    if let Kind::Read(read) = kind
                        && !matches!(read.source, Source::Local(_))
                    {
                        self.add(read.source, &read.coords, read.guard, node, depth);
                    }
                    kind.for_each_child(&mut |child| pending.push(child));
                }
            }
        }
    }

    /// `outside` are the parts of the body that run before the loop.
    fn visit_fold(&mut self, fold: &Fold, depth: usize, outside: Set<Expr>) {
        let outer = self.accumulators.len();
        let mut results = Rewriter::substituting(&self.accumulators);
        let (start, end) = (results.apply(fold.start), results.apply(fold.end));
        self.folds.push(FoldRange {
            var: fold.var,
            start,
            end,
            is_endless: fold.is_endless(),
        });
        for (index, &var) in fold.accumulators.iter().enumerate() {
            self.accumulators
                .push((var, results.apply(fold.result(index))));
        }
        self.visit_unseen(&Vec::from_iter(fold.body().copied()), depth, outside);
        self.accumulators.truncate(outer);
        self.folds.pop();
    }

    fn add(&mut self, source: Source, coords: &[Expr], guard: Expr, example: Expr, depth: usize) {
        let same =
            |group: &Group| (group.depth, group.guard, &group.folds) == (depth, guard, &self.folds);
        let index = self.groups.iter().position(same).unwrap_or_else(|| {
            self.groups
                .push(Group::new(depth, self.folds.clone(), guard, self.arguments));
            self.groups.len() - 1
        });
        let group = &mut self.groups[index];
        let split = |&coord: &Expr| {
            let mut linear = Linear::of(group.in_aliases(coord).substitute_all(&self.accumulators));
            let offset = std::mem::take(&mut linear.constant);
            Coordinate {
                base: linear.to_expr(),
                low: offset,
                high: offset,
            }
        };
        let coords: Vec<_> = coords.iter().map(split).collect();
        let same_bases = |access: &&mut Access| {
            access.source == source
                && access
                    .coords
                    .iter()
                    .zip(&coords)
                    .all(|(a, b)| a.base == b.base)
        };
        match group.accesses.iter_mut().find(same_bases) {
            Some(access) => {
                for (known, new) in access.coords.iter_mut().zip(coords) {
                    (known.low, known.high) = (known.low.min(new.low), known.high.max(new.high));
                }
            }
            None => group.accesses.push(Access {
                source,
                coords,
                example,
            }),
        }
    }
}

impl Group {
    fn new(depth: usize, folds: Vec<FoldRange>, guard: Expr, arguments: &Set<Var>) -> Group {
        let mut group = Group {
            depth,
            folds,
            limits: Vec::new(),
            gaps: Vec::new(),
            tests: Vec::new(),
            aliases: Vec::new(),
            accesses: Vec::new(),
            guard,
        };
        for condition in guard.conjuncts() {
            match Test::of(condition, &|expr| is_fixed(expr, arguments)) {
                Test::Limit {
                    subject,
                    value,
                    is_upper,
                } => {
                    let var = group.alias(subject);
                    group.limits.push(Limit {
                        var,
                        value,
                        is_upper,
                    });
                }
                Test::Gap { subject, value } => {
                    let var = group.alias(subject);
                    group.gaps.push((var, value));
                }
                Test::Other => group.tests.push(condition),
            }
        }
        group
            .gaps
            .sort_by_key(|(_, value)| Linear::of(*value).constant);
        for index in 0..group.folds.len() {
            let fold = group.folds[index];
            group.folds[index] = FoldRange {
                start: group.in_aliases(fold.start),
                end: group.in_aliases(fold.end),
                ..fold
            };
        }
        group
    }

    fn alias(&mut self, subject: Expr) -> Var {
        let known = self
            .aliases
            .iter()
            .find(|(_, value)| *value == subject)
            .map(|(var, _)| *var);
        subject.as_var().or(known).unwrap_or_else(|| {
            self.aliases.push((Var::index("alias"), subject));
            self.aliases[self.aliases.len() - 1].0
        })
    }

    fn in_aliases(&self, expr: Expr) -> Expr {
        if self.aliases.is_empty() {
            return expr;
        }
        let in_aliases = |node: Expr| {
            let is_sum = matches!(node.kind(), Kind::Binary(BinOp::Add | BinOp::Sub, ..));
            let aliased = self.aliases.iter().find_map(|&(var, value)| match () {
                () if node == value => Some(var.expr()),
                () if is_sum && node.scalar() == Scalar::Index => {
                    let (times, rest) = Linear::of(node).divided_by(&Linear::of(value))?;
                    Some(var.expr() * times + rest.to_expr())
                }
                () => None,
            });
            aliased.unwrap_or(node)
        };
        expr.rewrite(|_| true, in_aliases)
    }
}

pub fn is_fixed(expr: Expr, arguments: &Set<Var>) -> bool {
    !expr.has_reads() && expr.vars().iter().all(|var| arguments.contains(var))
}
