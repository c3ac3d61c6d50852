//! The arithmetic of one definition's loops: each axis's extent, value and interval.
//!
//! An *axis* is one of the definition's variables (a *root*), or what a split or a fusion made of
//! others. The axes that nothing consumed are the loops, and each counts from 0. Splitting `x`, of
//! extent 10, by 4 gives an outer axis `xo` of extent 3, and an inner one `xi`:
//!
//! | Tail | Extent of `xi` | `x - start` | Points of each step |
//! |---|---|---|---|
//! | `Guard` | `min(10 - 4 * xo, 4)` | `4 * xo + xi` | 0..4, 4..8, 8..10 |
//! | `ShiftInwards` | 4 | `min(4 * xo, 6) + xi` | 0..4, 4..8, 6..10 |
//! | `RoundUp` | 4 | `4 * xo + xi` | 0..4, 4..8, 8..12 |
//!
//! Extents are derived from the roots down, and values from the loops up. Inside `xo` but outside
//! `xi`, the interval of `x` is the points of one step. That is what bounds a stage computed there.

use super::level::Placed;
use halide_analysis::bounds::Interval;
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, StageId, Tail, Var};
use halide_schedule::{AxisId, Factor, Nest, Split, Step};
use std::rc::Rc;

/// One nest, as it is being built. Position `p` is the place inside its first `p` loops.
#[derive(Clone)]
pub struct Frame<'a> {
    pub stage: StageId,
    pub definition: usize,
    pub nest: &'a Nest,
    pub roots: Vec<Root>,
    /// The variable of each loop, which counts from 0.
    pub vars: Vec<Var>,
    /// One for each step. Those of fusions are not used.
    pub forms: Vec<Form>,
    /// What is computed, stored and allocated at each position.
    pub placed: Rc<Vec<Placed>>,
}

/// One of the definition's variables. The ends may use the variables of earlier roots.
#[derive(Clone, Copy)]
pub struct Root {
    pub var: Var,
    pub start: Expr,
    pub extent: Expr,
    pub reversed: bool,
    /// The range as written, unless this is a dimension of the stage.
    pub range: Option<(Expr, Expr)>,
    /// The points to compute, if `align_bounds` makes the loops cover more.
    pub region: Option<Interval>,
}

/// How a split is built.
#[derive(Clone, Copy)]
pub struct Form {
    /// `None` for a whole axis that no constant bounds.
    pub factor: Option<Expr>,
    pub tail: Tail,
    /// Whether the outer loops are all outside the inner ones, whose extent can then depend on
    /// them. Otherwise a condition skips the spare iterations.
    pub nested: bool,
    pub fullness: Fullness,
}

/// Whether the inner loops are known to cover the whole factor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fullness {
    Unknown,
    Full,
    /// Asking again would not help.
    Partial,
}

impl Frame<'_> {
    /// The splits, with their places among the steps.
    pub fn splits(&self) -> impl Iterator<Item = (usize, Split)> + use<> {
        let splits = self
            .nest
            .steps
            .iter()
            .enumerate()
            .filter_map(|(index, step)| match *step {
                Step::Split(split) => Some((index, split)),
                Step::Fuse { .. } => None,
            });
        splits.collect::<Vec<_>>().into_iter()
    }

    fn step_that(&self, test: impl Fn(Step) -> bool) -> Option<(usize, Step)> {
        self.nest
            .steps
            .iter()
            .copied()
            .enumerate()
            .find(|&(_, step)| test(step))
    }

    /// The step that consumed an axis.
    fn consumer(&self, axis: AxisId) -> Option<(usize, Step)> {
        self.step_that(|step| match step {
            Step::Split(split) => split.old == axis,
            Step::Fuse { inner, outer, .. } => inner == axis || outer == axis,
        })
    }

    /// The step that made an axis.
    pub fn origin(&self, axis: AxisId) -> Option<(usize, Step)> {
        self.step_that(|step| match step {
            Step::Split(split) => split.outer == axis || split.inner == axis,
            Step::Fuse { fused, .. } => fused == axis,
        })
    }

    /// The constant factor of the split whose inner axis this is. It bounds the axis, even where the
    /// simplified extent no longer shows that.
    pub fn tile_width(&self, axis: AxisId) -> Option<i64> {
        match self.origin(axis)? {
            (index, Step::Split(split)) if split.inner == axis => {
                self.forms[index].factor?.as_i64()
            }
            _ => None,
        }
    }

    fn position(&self, axis: AxisId) -> Option<usize> {
        self.nest.loops.iter().position(|each| each.axis == axis)
    }

    /// Writes an end of a root's range in terms of the loops.
    fn resolve(&self, root: AxisId, end: Expr) -> Expr {
        let earlier = (0..root).filter(|&other| end.uses(self.roots[other].var));
        end.substitute_all(
            &earlier
                .map(|other| (self.roots[other].var, self.coordinate(other)))
                .collect::<Vec<_>>(),
        )
    }

    pub fn start(&self, root: AxisId) -> Expr {
        self.resolve(root, self.roots[root].start)
    }

    /// The value of a root's variable when its counter has this value.
    fn coordinate_at(&self, root: AxisId, counter: Expr) -> Expr {
        let start = self.start(root);
        if self.roots[root].reversed {
            start + self.extent(root) - 1 - counter
        } else {
            start + counter
        }
    }

    pub fn coordinate(&self, root: AxisId) -> Expr {
        self.coordinate_at(root, self.value(root))
    }

    /// Whether every inner loop of a split covers the whole factor.
    pub fn is_full(&self, index: usize, split: Split) -> bool {
        let form = self.forms[index];
        let known = || {
            let (factor, extent) = (
                form.factor?.as_i64()?,
                simplify(self.extent(split.old)).as_i64()?,
            );
            Some(extent % factor == 0 || (form.tail == Tail::ShiftInwards && extent >= factor))
        };
        form.fullness == Fullness::Full || form.tail == Tail::RoundUp || known() == Some(true)
    }

    /// The number of values of an axis. It may depend on the variables of outer loops.
    pub fn extent(&self, axis: AxisId) -> Expr {
        let (index, split) = match self.origin(axis) {
            None => return self.resolve(axis, self.roots[axis].extent),
            Some((_, Step::Fuse { inner, outer, .. })) => {
                return self.extent(inner) * self.extent(outer);
            }
            Some((index, Step::Split(split))) => (index, split),
        };
        let (form, whole) = (self.forms[index], self.extent(split.old));
        match form.factor {
            _ if axis == split.outer && split.factor == Factor::Whole => Expr::index(1),
            None => whole,
            Some(factor) if axis == split.outer => whole.div_ceil(factor),
            Some(factor) if !form.nested || self.is_full(index, split) => factor,
            Some(_) if split.factor == Factor::Whole => whole,
            Some(factor) if form.tail == Tail::ShiftInwards => whole.min(factor),
            Some(factor) => (whole - self.value(split.outer) * factor).min(factor),
        }
    }

    /// Where the inner loops of a split begin when its outer axis has this value.
    fn base(&self, index: usize, split: Split, outer: Expr) -> Expr {
        let form = self.forms[index];
        let Some(factor) = form.factor else {
            return Expr::index(0);
        };
        if form.tail != Tail::ShiftInwards {
            return outer * factor;
        }
        let last = simplify(self.extent(split.old) - factor);
        match (last.as_i64(), factor.as_i64()) {
            (Some(last), Some(factor)) if last % factor == 0 => outer * factor,
            _ if self.is_full(index, split) => (outer * factor).min(last),
            _ => (outer * factor).min(last).max(0),
        }
    }

    /// An axis's offset from its start, in terms of the loops' variables.
    pub fn value(&self, axis: AxisId) -> Expr {
        match self.consumer(axis) {
            None => self
                .position(axis)
                .map_or(Expr::index(0), |at| self.vars[at].expr()),
            Some((index, Step::Split(split))) => {
                self.base(index, split, self.value(split.outer)) + self.value(split.inner)
            }
            Some((_, Step::Fuse { inner, fused, .. })) if axis == inner => {
                self.value(fused).rem_euclid(self.extent(inner))
            }
            Some((_, Step::Fuse { inner, fused, .. })) => {
                self.value(fused).div_euclid(self.extent(inner))
            }
        }
    }

    /// The values of an axis inside position `at`, or `None` if none of its loops is outside that.
    /// A condition for there being any is added to `runs`.
    fn values_inside(&self, axis: AxisId, at: usize, runs: &mut Expr) -> Option<Interval> {
        let leaves = self.nest.leaves(axis);
        if leaves.first().is_none_or(|&first| first >= at) {
            return None;
        }
        if leaves.iter().all(|&leaf| leaf < at) {
            return Some(Interval::point(self.value(axis)));
        }
        Some(
            match self.consumer(axis).expect("a loop is inside or outside") {
                (index, Step::Split(split)) => {
                    let form = self.forms[index];
                    let outer = self.values_inside_or_all(split.outer, at, runs);
                    let known = self.values_inside(split.inner, at, runs);
                    let inner = known.unwrap_or_else(|| {
                        Interval::new(
                            Expr::index(0),
                            form.factor.expect("a split with an outer loop") - 1,
                        )
                    });
                    let min = self.base(index, split, outer.min) + inner.min;
                    let max = self.base(index, split, outer.max) + inner.max;
                    if self.is_full(index, split) || (form.nested && known.is_some()) {
                        return Some(Interval::new(min, max));
                    }
                    let last = self.extent(axis) - 1;
                    if !form.nested {
                        *runs = runs.and(min.le(last));
                    }
                    Interval::new(min, max.min(last))
                }
                (_, Step::Fuse { inner, fused, .. }) => {
                    let (fused, width) = (
                        self.values_inside_or_all(fused, at, runs),
                        self.extent(inner),
                    );
                    if axis == inner {
                        Interval::new(Expr::index(0), width - 1)
                    } else {
                        Interval::new(fused.min.div_euclid(width), fused.max.div_euclid(width))
                    }
                }
            },
        )
    }

    fn values_inside_or_all(&self, axis: AxisId, at: usize, runs: &mut Expr) -> Interval {
        self.values_inside(axis, at, runs)
            .unwrap_or_else(|| Interval::new(Expr::index(0), self.extent(axis) - 1))
    }

    /// The values of a root's variable inside position `at`, unless all its loops are inside.
    pub fn interval(&self, root: AxisId, at: usize, runs: &mut Expr) -> Option<Interval> {
        let Some(counter) = self.values_inside(root, at, runs) else {
            return self.roots[root].region;
        };
        let [first, last] =
            [counter.min, counter.max].map(|end| simplify(self.coordinate_at(root, end)));
        if let Some(region) = self.roots[root].region {
            *runs = runs.and(simplify(first.le(region.max) & region.min.le(last)));
            let Interval { min, max } = Interval::new(first, last).intersection(region);
            return Some(Interval::new(simplify(min), simplify(max)));
        }
        Some(if self.roots[root].reversed {
            Interval::new(last, first)
        } else {
            Interval::new(first, last)
        })
    }

    /// The condition that a split is full in all the iterations inside position `at`.
    pub fn fullness(&self, index: usize, split: Split, at: usize) -> Option<Expr> {
        let form = self.forms[index];
        let factor = form.factor.filter(|factor| factor.is_constant())?;
        let last = match form.tail {
            Tail::ShiftInwards => Expr::index(0),
            _ => {
                self.values_inside_or_all(split.outer, at, &mut Expr::bool(true))
                    .max
            }
        };
        let condition = simplify((last * factor + factor).le(self.extent(split.old)));
        let is_known = !condition.has_reads()
            && !condition.has_folds()
            && !self.vars[at..].iter().any(|&var| condition.uses(var));
        is_known.then_some(condition)
    }

    pub fn is_parallel(&self, axis: AxisId) -> bool {
        let mut leaves = self.nest.leaves(axis).into_iter();
        leaves.any(|at| self.nest.loops[at].kind.is_parallel())
    }

    /// The condition that the current point belongs to this step. A step that shifts inwards overlaps
    /// the one before, and parallel steps must not both write those points.
    pub fn owns_point(&self) -> Expr {
        let shifted = self.splits().filter(|&(index, split)| {
            self.forms[index].tail == Tail::ShiftInwards && self.is_parallel(split.old)
        });
        Expr::all(shifted.filter_map(|(index, split)| {
            let first = self.value(split.outer) * self.forms[index].factor?;
            Some(first.le(self.value(split.old)).likely())
        }))
    }

    /// The condition that skips the spare points of blocks, for the roots whose last loop ends at `at`.
    pub fn in_region(&self, at: usize) -> Expr {
        Expr::all(self.roots.iter().enumerate().filter_map(|(axis, root)| {
            let region = root.region?;
            (self.nest.leaves(axis).last()? + 1 == at).then(|| {
                let point = self.coordinate(axis);
                region.min.le(point).likely() & point.le(region.max).likely()
            })
        }))
    }

    /// The condition that skips spare iterations, for the splits whose last loop ends at `at`.
    pub fn guard(&self, at: usize) -> Expr {
        let ends_here = |split: Split| {
            self.nest
                .leaves(split.old)
                .last()
                .is_some_and(|&last| last + 1 == at)
        };
        let guarded = self.splits().filter(|&(index, split)| {
            !self.forms[index].nested && ends_here(split) && !self.is_full(index, split)
        });
        Expr::all(
            guarded.map(|(_, split)| self.value(split.old).lt(self.extent(split.old)).likely()),
        )
    }
}
