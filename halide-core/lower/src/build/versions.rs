//! Tails: how each split handles its last, partial step, and where full tiles get code of their own.
//!
//! A vectorised or unrolled loop needs a constant extent, and the last step of a split may be short.
//! There are three ways out, which `frame.rs` tabulates: shift that step inwards, round it up, or
//! guard it. A guarded split is built in two *versions*. For `x` of extent `n`, split by 8:
//!
//! ```text
//! for xo:
//!     if likely(8 * xo + 8 <= n):  for xi in 0..8, vectorised       Mode::Fast
//!     else:                        for xi in 0..n - 8 * xo          Mode::Edge
//! ```
//!
//! All the splits that can be decided at one place share one test, so a tile has two versions, not
//! one for each combination of its sides. Partitioning later takes the test out of the loop.

use super::frame::{Form, Frame, Fullness};
use super::level::Placed;
use super::{Builder, Mode};
use halide_analysis::simplify::simplify;
use halide_ir::{Block, Expr, Kind, LoopKind, Source, StageId, Stmt, Tail};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Factor, MAX_UNROLLED, Nest, Plan, Split, Step};

/// A tile up to this wide shifts inwards as a whole. A wider one is cut short.
const NARROW_TILE: i64 = 64;
/// A tile of up to this many points is worth a version in which its producers have constant sizes.
const SMALL_TILE: i64 = 1024;

/// A frame in which some splits are taken to be full.
struct Filling<'a> {
    full: Frame<'a>,
    /// Where they are.
    condition: Expr,
    /// Their places among the nest's steps.
    filled: Vec<usize>,
}

pub type WithFrame<'a, 'b> = &'b mut dyn FnMut(&mut Builder<'a>, &Frame<'a>) -> Result<Block>;

/// The multiples to which the pure definition rounds a dimension up.
pub fn rounded_multiples(plan: &Plan, stage: StageId, dim: usize) -> Vec<i64> {
    let steps = plan.of(stage).nests[0]
        .variants()
        .into_iter()
        .flat_map(|nest| nest.steps.iter().map(move |step| (nest, step)));
    let multiple = |(nest, step): (&Nest, &Step)| match *step {
        Step::Split(
            split @ Split {
                factor: Factor::Constant(n),
                ..
            },
        ) if split.old + dim + 1 == nest.roots && may_round_up(plan, stage, nest, split) => Some(n),
        _ => None,
    };
    steps.filter_map(multiple).collect()
}

/// Whether the spare points of a pure definition are harmless: they go to padding in storage of
/// the stage's own, and read nothing that the other points do not.
fn may_round_up(plan: &Plan, stage: StageId, nest: &Nest, split: Split) -> bool {
    let (own, definition) = (plan.of(stage), plan.pipeline.stage(stage));
    let pads = plan.pipeline.output_of(stage).is_none()
        && plan.pipeline.carrying(stage).is_none()
        && own.store.is_none()
        && own.hoist.is_none()
        && own.folds.is_empty();
    if split.tail != Some(Tail::RoundUp)
        || !matches!(split.factor, Factor::Constant(_))
        || split.old >= nest.roots
        || !pads
    {
        return false;
    }
    let var = definition.vars[nest.roots - 1 - split.old];
    let is_formula = |source| match source {
        Source::Stage(id) => {
            plan.is_substituted(id)
                && plan
                    .pipeline
                    .stage(id)
                    .values
                    .iter()
                    .all(|value| !value.has_reads() && !value.has_folds())
        }
        _ => false,
    };
    let reaches_further = &mut |node: Expr| match node.kind() {
        Kind::Read(read) => !is_formula(read.source) && node.uses(var),
        Kind::Fold(..) => node.uses(var),
        Kind::Call(halide_ir::Callee::Report, _) => true,
        _ => false,
    };
    !definition
        .values
        .iter()
        .any(|value| value.contains(reaches_further))
}

impl<'a> Builder<'a> {
    /// Chooses each split's tail.
    pub(super) fn choose_forms(&mut self, frame: &mut Frame<'a>) {
        let unused = Form {
            factor: None,
            tail: Tail::Guard,
            nested: true,
            fullness: Fullness::Unknown,
        };
        frame.forms = vec![unused; frame.nest.steps.len()];
        for (index, split) in frame.splits() {
            let nested = frame.nest.encloses(split.outer, split.inner);
            frame.forms[index] = Form {
                tail: self.tail(frame, split, nested),
                nested,
                ..unused
            };
        }
        self.settle_factors(frame, 0);
    }

    /// The tail of one split. Only a pure definition may compute a point twice or compute spare
    /// ones, so an update is always guarded.
    fn tail(&self, frame: &Frame, split: Split, nested: bool) -> Tail {
        let nest = frame.nest;
        let (Factor::Constant(factor), 0) = (split.factor, frame.definition) else {
            return Tail::Guard;
        };
        if may_round_up(self.plan, frame.stage, nest, split) {
            return Tail::RoundUp;
        }
        // Parallel steps cannot share points, so one that shifts must mask its stores. That pays
        // where it keeps the tile of a reduction in registers.
        let tile = nest.leaves(split.outer).last().map_or(0, |&at| at + 1);
        let mut inside = frame.placed[tile..].iter().flat_map(|at| &at.computed);
        let on_gpu = nest
            .leaves(split.old)
            .iter()
            .any(|&at| nest.loops[at].kind.is_gpu());
        let reduces = |&stage: &StageId| {
            let own = self.plan.pipeline.stage(stage);
            !own.updates.is_empty() || own.values.iter().any(|value| value.has_folds())
        };
        let may_shift = on_gpu
            || !frame.is_parallel(split.old)
            || (split.old < nest.roots && !frame.is_parallel(split.inner) && inside.any(reduces));
        let inner: Vec<_> = nest
            .leaves(split.inner)
            .into_iter()
            .map(|at| nest.loops[at].is_expanded())
            .collect();
        // On a GPU, only a stage that is computed once gains. One with updates keeps to their tiles.
        let wants_constant = if on_gpu {
            let holds_stages = !frame.placed[tile..].iter().all(Placed::is_empty);
            (inner.contains(&true) || holds_stages) && self.plan.of(frame.stage).nests.len() == 1
        } else {
            inner.iter().all(|&expanded| expanded)
                || (factor <= NARROW_TILE && inner.contains(&true))
        };
        // A window warms up in the iterations before the first, which a shift would fold onto it.
        let slides = nest
            .leaves(split.outer)
            .iter()
            .any(|&at| self.has_slider(&frame.placed[at + 1]));
        let shifts = split
            .tail
            .map_or(wants_constant && !slides, |tail| tail == Tail::ShiftInwards);
        if shifts && nested && may_shift {
            Tail::ShiftInwards
        } else {
            Tail::Guard
        }
    }

    /// Fixes the factors of the splits whose loops are all inside position `at`.
    pub(super) fn settle_factors(&mut self, frame: &mut Frame<'a>, at: usize) {
        for (index, split) in frame.splits() {
            if frame.nest.leaves(split.old)[0] < at || frame.forms[index].fullness == Fullness::Full
            {
                continue;
            }
            let extent = simplify(frame.extent(split.old));
            let mut at_most = |limit| self.constant_bound(extent, limit).map(|bound| bound.max(1));
            frame.forms[index].factor = match split.factor {
                Factor::Constant(n) => Some(Expr::index(at_most(n).unwrap_or(n))),
                Factor::Whole => at_most(MAX_UNROLLED)
                    .or_else(|| frame.tile_width(split.old).filter(|&it| it <= MAX_UNROLLED))
                    .map(Expr::index),
                other => other.at_run_time(extent, self.plan.threads),
            };
        }
    }

    /// Takes as full each split that `wanted` picks, and that can be decided at position `at`.
    fn fill(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        wanted: &dyn Fn(Split) -> bool,
    ) -> Filling<'a> {
        let nest = frame.nest;
        let mut full = frame.clone();
        let mut condition = Expr::bool(true);
        let mut filled = Vec::new();
        for (index, split) in frame.splits() {
            let form = full.forms[index];
            let outer_is_settled = form.tail == Tail::ShiftInwards
                || nest.leaves(split.outer).iter().all(|&leaf| {
                    leaf < at || (self.mode == Mode::Fast && nest.loops[leaf].is_expanded())
                });
            let is_open = form.nested
                && form.fullness == Fullness::Unknown
                && nest.leaves(split.inner)[0] >= at;
            if !is_open || !outer_is_settled || !wanted(split) || full.is_full(index, split) {
                continue;
            }
            if let Some(fullness) = full.fullness(index, split, at) {
                condition = condition.and(fullness.likely());
                full.forms[index].fullness = Fullness::Full;
                self.settle_factors(&mut full, at);
                filled.push(index);
            }
        }
        Filling {
            full,
            condition,
            filled,
        }
    }

    /// Builds the level at `at` twice if it is a small tile, so that in the full version its
    /// producers have constant extents and can live in registers.
    pub(super) fn version_tile(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let placed = &frame.placed[at];
        let expands =
            |nest: &Nest| nest.has_kind(LoopKind::Vectorized) || nest.has_kind(LoopKind::Unrolled);
        let gains = expands(frame.nest)
            || placed
                .computed
                .iter()
                .any(|&stage| self.plan.of(stage).nests.iter().any(expands));
        if self.mode != Mode::Fast || placed.computed.is_empty() || at == frame.vars.len() || !gains
        {
            return then(self, frame);
        }
        let filling = self.fill(frame, at, &|_| true);
        let mut points = 1i64;
        for (position, each) in frame.nest.loops.iter().enumerate().skip(at) {
            match self.facts.simplify(filling.full.extent(each.axis)).as_i64() {
                Some(extent) if each.axis >= frame.nest.roots => {
                    points = points.saturating_mul(extent)
                }
                // Channels and reductions may run for any length inside a tile.
                _ if each.axis < frame.nest.roots && position + 1 < frame.vars.len() => {}
                Some(_) => {}
                None => points = i64::MAX,
            }
        }
        if points > SMALL_TILE && !self.in_kernel() {
            return then(self, frame);
        }
        self.version(frame, filling, then)
    }

    /// Builds the kernel that begins at `at` twice: with every tile whole, and with guards for a
    /// region that is smaller than one.
    pub(super) fn version_kernel(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        let shifts = |split: Split| {
            let index = frame.origin(split.inner).expect("a step made it").0;
            frame.forms[index].tail == Tail::ShiftInwards
        };
        let filling = match self.mode {
            Mode::Fast => self.fill(frame, at, &shifts),
            _ => Filling {
                full: frame.clone(),
                condition: Expr::bool(false),
                filled: Vec::new(),
            },
        };
        self.version(frame, filling, &mut |builder, frame| {
            let mut frame = frame.clone();
            for (index, split) in frame.splits().filter(|_| builder.mode != Mode::Fast) {
                if shifts(split) && frame.nest.leaves(split.old)[0] >= at {
                    frame.forms[index].tail = Tail::Guard;
                }
            }
            builder.in_fast_kernel = builder.mode == Mode::Fast;
            let kernel = builder.run_loop(&frame, at);
            builder.in_fast_kernel = false;
            kernel
        })
    }

    /// Builds the ranges of an update from `at` inwards, for full and partial tiles of its points.
    pub(super) fn version_tile_of_points(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let nest = frame.nest;
        let filling = self.fill(frame, at, &|split| {
            nest.leaves(split.old)
                .iter()
                .all(|&leaf| leaf < at || nest.loops[leaf].is_expanded())
        });
        self.version(frame, filling, then)
    }

    /// Builds the vectorised or unrolled loop at `at`, and all inside it, for full and partial steps.
    pub(super) fn version_expanded(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        let (nest, mode) = (frame.nest, self.mode);
        let wanted = |split: Split| match mode {
            Mode::Fast => nest
                .leaves(split.inner)
                .iter()
                .any(|&leaf| nest.loops[leaf].is_expanded()),
            Mode::Edge => {
                nest.loops[at].kind == LoopKind::Vectorized && nest.loops[at].axis == split.inner
            }
            Mode::Plain => false,
        };
        let filling = self.fill(frame, at, &wanted);
        self.version(frame, filling, &mut |builder, frame| {
            // A partial tile may still have full vectors.
            if builder.mode == mode {
                builder.run_loop(frame, at)
            } else {
                builder.version_expanded(frame, at)
            }
        })
    }

    /// Builds `then` for the full frame where its condition holds, and as an edge elsewhere.
    fn version(
        &mut self,
        frame: &Frame<'a>,
        filling: Filling<'a>,
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let Filling {
            full,
            condition,
            filled,
        } = filling;
        let condition = self.facts.simplify(condition);
        if condition.is_true() {
            return then(self, &full);
        }
        let mut partial = frame.clone();
        if let [only] = filled[..] {
            partial.forms[only].fullness = Fullness::Partial;
        }
        if condition.is_false() {
            return then(self, &partial);
        }
        self.among_others(&mut |builder| {
            let fast = builder.assuming(condition, &mut |builder| then(builder, &full))?;
            let edge = builder.assuming(!condition, &mut |builder| {
                builder.in_mode(Mode::Edge, &mut |builder| then(builder, &partial))
            })?;
            Ok(Stmt::either(condition, fast, edge))
        })
    }
}
