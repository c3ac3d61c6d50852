//! The loops of one definition, and the directives that reshape them.
//!
//! A nest records what was done to the loops, and lowering derives the arithmetic from that. For
//! `f(x, y)` after `split(x, xo, xi, 8)` and `reorder([xi, y, xo])`:
//!
//! ```text
//! names   [y, x, xo, xi]      the axes, by number; the first two are the roots
//! steps   [x -> xo, xi]       which axis was made of which
//! loops   [xo, y, xi]         the axes that are left, outermost first
//! ```
//!
//! A loop's *position* is its place in `loops`. The *leaves* of `x` are the positions 0 and 2.

use halide_ir::{Expr, LoopKind, Name, Source, StageId, Tail, Var};
use halide_manifest::diagnostic::{Diagnostic, Result, Span};
use halide_manifest::refuse;

/// The most lanes that nested vectorised loops may have together.
pub const MAX_LANES: i64 = 1024;
/// The most copies of a body that nested unrolled loops may make.
pub const MAX_UNROLLED: i64 = 4096;

/// A counter from 0: one of a definition's variables, or something that a step made of them.
pub type AxisId = usize;

#[derive(Clone, Debug)]
pub struct Nest {
    /// The name of each axis. The first `roots` are the definition's variables, outermost first.
    pub names: Vec<String>,
    pub roots: usize,
    pub steps: Vec<Step>,
    /// The axes that no step has consumed, outermost first.
    pub loops: Vec<NestLoop>,
    pub atomic: Option<Span>,
    pub allow_races: bool,
    /// Whether iterations that combine into one point may run at once, in lanes or threads.
    pub combines: bool,
    pub prefetches: Vec<Prefetch>,
    /// Other nests for this definition. The first whose condition holds is used.
    pub specializations: Vec<(Expr, Nest)>,
    pub with: Option<With>,
    /// The calls in which the definition has any effect. See [`StagePlan::forks`](crate::StagePlan::forks).
    pub only_if: Expr,
    /// The last directive that changed the order of iterations.
    pub reordered_by: Span,
    /// How many steps the last directive added, if they are splits that `tail` may adjust.
    open_splits: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct NestLoop {
    pub axis: AxisId,
    pub kind: LoopKind,
    pub partition: bool,
    /// Whether a directive can name it.
    pub named: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Split(Split),
    /// `fused = outer * extent(inner) + inner`.
    Fuse {
        inner: AxisId,
        outer: AxisId,
        fused: AxisId,
    },
}

/// `old = outer * factor + inner`, apart from the tail.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub old: AxisId,
    pub outer: AxisId,
    pub inner: AxisId,
    pub factor: Factor,
    pub tail: Option<Tail>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Constant(i64),
    /// The constant that bounds the axis, so that there is no outer loop.
    Whole,
    /// Whatever gives each thread this many pieces.
    PerThread(i64),
    /// An `Index` expression of the arguments, which may have any value.
    AtRunTime(Expr),
}

#[derive(Clone, Debug)]
pub struct Prefetch {
    pub source: Source,
    pub at: Name,
    pub ahead: i64,
    pub span: Span,
}

/// The definition whose loops this one shares, from the outermost down to `through`.
#[derive(Clone, Debug)]
pub struct With {
    pub stage: StageId,
    pub definition: usize,
    pub through: Name,
    pub span: Span,
}

impl Factor {
    /// The size of each piece of an axis, from 1 to its extent, unless it is known at compile time.
    pub fn at_run_time(self, extent: Expr, threads: Var) -> Option<Expr> {
        match self {
            Factor::Constant(_) | Factor::Whole => None,
            Factor::PerThread(n) => Some(extent.div_ceil(threads.expr() * n).max(1)),
            Factor::AtRunTime(n) => Some(n.min(extent).max(1)),
        }
    }
}

impl NestLoop {
    /// Whether all the iterations are laid out at compile time.
    pub fn is_expanded(&self) -> bool {
        matches!(self.kind, LoopKind::Vectorized | LoopKind::Unrolled)
    }
}

impl Nest {
    /// Serial loops with these names, outermost first.
    pub(super) fn over<'a>(names: impl Iterator<Item = &'a str>, span: Span) -> Nest {
        let names: Vec<String> = names.map(str::to_owned).collect();
        let serial = |axis| NestLoop {
            axis,
            kind: LoopKind::Serial,
            partition: true,
            named: true,
            span,
        };
        Nest {
            roots: names.len(),
            loops: (0..names.len()).map(serial).collect(),
            names,
            steps: Vec::new(),
            atomic: None,
            allow_races: false,
            combines: false,
            prefetches: Vec::new(),
            specializations: Vec::new(),
            with: None,
            only_if: Expr::bool(true),
            reordered_by: span,
            open_splits: 0,
        }
    }

    /// Whether no directive has touched the nest.
    pub fn is_as_written(&self) -> bool {
        let in_place =
            |(at, each): (usize, &NestLoop)| each.axis == at && each.kind == LoopKind::Serial;
        let extras = self.prefetches.len()
            + self.specializations.len()
            + usize::from(self.with.is_some() || self.atomic.is_some() || !self.only_if.is_true());
        self.steps.is_empty() && self.loops.iter().enumerate().all(in_place) && extras == 0
    }

    /// This nest and, at any depth, its specialisations.
    pub fn variants(&self) -> Vec<&Nest> {
        let special = self
            .specializations
            .iter()
            .flat_map(|(_, nest)| nest.variants());
        special.chain([self]).collect()
    }

    /// The position of the innermost loop with this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.loops
            .iter()
            .rposition(|each| each.named && self.names[each.axis] == name)
    }

    /// As [`Nest::find`], with an error that lists the loops. `owner` is what that calls the definition.
    pub fn position(&self, name: &Name, owner: &str) -> Result<usize> {
        self.find(&name.text).ok_or_else(|| {
            let named = self.loops.iter().rev().filter(|each| each.named);
            let known: Vec<_> = named
                .map(|each| format!("`{}`", self.names[each.axis]))
                .collect();
            let advice = match known[..] {
                [] => "it has no loops".to_owned(),
                _ => format!("its loops, innermost first, are {}", known.join(", ")),
            };
            Diagnostic::new(
                name.span,
                format!("{owner} has no loop `{}`; {advice}", name.text),
            )
        })
    }

    /// The positions of the loops that make up an axis.
    pub fn leaves(&self, axis: AxisId) -> Vec<usize> {
        let mut parts = vec![false; self.names.len()];
        parts[axis] = true;
        for step in &self.steps {
            match *step {
                Step::Split(Split {
                    old, outer, inner, ..
                }) if parts[old] => {
                    (parts[outer], parts[inner]) = (true, true);
                }
                Step::Fuse {
                    inner,
                    outer,
                    fused,
                } => parts[fused] |= parts[inner] || parts[outer],
                Step::Split(_) => {}
            }
        }
        (0..self.loops.len())
            .filter(|&at| parts[self.loops[at].axis])
            .collect()
    }

    /// Whether every loop of `outer` is outside every loop of `inner`.
    pub fn encloses(&self, outer: AxisId, inner: AxisId) -> bool {
        self.leaves(outer).last() < self.leaves(inner).first()
    }

    pub fn has_kind(&self, kind: LoopKind) -> bool {
        self.variants()
            .iter()
            .any(|nest| nest.loops.iter().any(|each| each.kind == kind))
    }

    /// Whether some variant has a loop of this sort.
    pub fn has_loop(&self, test: fn(LoopKind) -> bool) -> bool {
        let mut loops = self.variants().into_iter().flat_map(|nest| &nest.loops);
        loops.any(|each| test(each.kind))
    }

    pub fn is_on_gpu(&self) -> bool {
        self.has_loop(LoopKind::is_gpu)
    }

    pub(super) fn add_axis(&mut self, name: &str) -> AxisId {
        self.names.push(name.to_owned());
        self.names.len() - 1
    }

    /// Forgets which splits `tail` would adjust, as a new directive begins.
    pub(super) fn close_splits(&mut self) {
        self.open_splits = 0;
    }

    pub(super) fn set_tail(&mut self, tail: Tail, span: Span) -> Result<()> {
        if self.open_splits == 0 {
            refuse!(
                span,
                "`tail` must come right after `split`, `tile`, `vectorize` or `unroll`"
            );
        }
        for step in self.steps.iter_mut().rev().take(self.open_splits) {
            if let Step::Split(split) = step {
                split.tail = Some(tail);
            }
        }
        Ok(())
    }

    /// Refuses a new name that a loop has, unless that loop is among those being replaced.
    pub(super) fn check_unused(&self, name: &Name, replaced: &[usize]) -> Result<()> {
        if self
            .find(&name.text)
            .is_some_and(|at| !replaced.contains(&at))
        {
            refuse!(
                name.span,
                "there is already a loop named `{}`; choose another name",
                name.text
            );
        }
        Ok(())
    }

    fn check_not_expanded(&self, at: usize, span: Span) -> Result<()> {
        if self.loops[at].is_expanded() {
            let name = &self.names[self.loops[at].axis];
            refuse!(
                span,
                "`{name}` is already vectorised or unrolled; reshape it before that"
            );
        }
        Ok(())
    }

    /// Replaces a loop with two. The outer one keeps its position and kind.
    pub(super) fn split(
        &mut self,
        at: usize,
        names: [&str; 2],
        factor: Factor,
        span: Span,
    ) -> Result<()> {
        if let Factor::Constant(n) | Factor::PerThread(n) = factor
            && !(1..=i32::MAX.into()).contains(&n)
        {
            refuse!(
                span,
                "the factor is {n}, but it must be from 1 to {}",
                i32::MAX
            );
        }
        self.check_not_expanded(at, span)?;
        let old = self.loops[at];
        let [outer, inner] = names.map(|name| self.add_axis(name));
        self.steps.push(Step::Split(Split {
            old: old.axis,
            outer,
            inner,
            factor,
            tail: None,
            span,
        }));
        self.open_splits += 1;
        self.loops[at].axis = outer;
        self.loops.insert(
            at + 1,
            NestLoop {
                axis: inner,
                kind: LoopKind::Serial,
                ..old
            },
        );
        Ok(())
    }

    /// Splits off a vectorised or unrolled loop. The name stays with the outer loop, or with the
    /// new one if that is the whole.
    pub(super) fn expand(
        &mut self,
        at: usize,
        kind: LoopKind,
        factor: Factor,
        span: Span,
    ) -> Result<()> {
        let name = self.names[self.loops[at].axis].clone();
        if factor == Factor::Whole {
            self.check_serial(at, span)?;
            self.split(at, [&format!("{name}.whole"), &name], factor, span)?;
            self.loops.remove(at);
        } else {
            let suffix = if kind == LoopKind::Vectorized {
                "lanes"
            } else {
                "unrolled"
            };
            self.split(at, [&name, &format!("{name}.{suffix}")], factor, span)?;
            self.loops[at + 1].named = false;
        }
        let new = &mut self.loops[at + usize::from(factor != Factor::Whole)];
        (new.kind, new.span) = (kind, span);
        Ok(())
    }

    fn check_serial(&self, at: usize, span: Span) -> Result<()> {
        let kind = match self.loops[at].kind {
            LoopKind::Serial => return Ok(()),
            LoopKind::Vectorized => "vectorised",
            LoopKind::Unrolled => "unrolled",
            LoopKind::Parallel => "parallel",
            LoopKind::GpuBlock(_) => "over blocks",
            LoopKind::GpuThread(_) | LoopKind::GpuLane => "over threads",
        };
        let name = &self.names[self.loops[at].axis];
        refuse!(
            span,
            "`{name}` is already {kind}; split it to run it in two ways"
        )
    }

    pub(super) fn parallelize(&mut self, at: usize, kind: LoopKind, span: Span) -> Result<()> {
        self.check_serial(at, span)?;
        (self.loops[at].kind, self.loops[at].span) = (kind, span);
        Ok(())
    }

    /// Replaces two loops with one, which stands where the outer one did.
    pub(super) fn fuse(
        &mut self,
        inner: usize,
        outer: usize,
        name: &str,
        span: Span,
    ) -> Result<()> {
        if inner == outer {
            refuse!(span, "a loop cannot be fused with itself");
        }
        self.check_not_expanded(inner, span)?;
        self.check_not_expanded(outer, span)?;
        let kinds = [inner, outer].map(|at| self.loops[at].kind);
        if kinds[0] != kinds[1] && !kinds.contains(&LoopKind::Serial) {
            refuse!(
                span,
                "these loops run in different ways; fuse them before you say how"
            );
        }
        let fused = self.add_axis(name);
        let (inner_loop, outer_loop) = (self.loops[inner], &mut self.loops[outer]);
        self.steps.push(Step::Fuse {
            inner: inner_loop.axis,
            outer: outer_loop.axis,
            fused,
        });
        outer_loop.axis = fused;
        outer_loop.partition &= inner_loop.partition;
        if inner_loop.kind.is_parallel() {
            (outer_loop.kind, outer_loop.span) = (inner_loop.kind, inner_loop.span);
        }
        self.loops.remove(inner);
        self.reordered_by = span;
        Ok(())
    }

    /// Permutes the loops at these positions, which are given innermost first, among themselves.
    pub(super) fn reorder(&mut self, innermost_first: &[usize], span: Span) {
        let moved: Vec<_> = innermost_first.iter().map(|&at| self.loops[at]).collect();
        let mut places = innermost_first.to_vec();
        places.sort_unstable();
        for (place, each) in places.into_iter().rev().zip(moved) {
            self.loops[place] = each;
        }
        self.reordered_by = span;
    }
}
