//! Sliding windows: a stage that is stored outside a loop computes only what the loop's last
//! iteration did not.
//!
//! Take `out(y) = f(y - 1) + f(y) + f(y + 1)`, with `f` stored at the root and computed in the loop
//! over `y`. The *window* of `f` is `y - 1..=y + 1`. A stage slides if, as here, its window moves one
//! way in one dimension. The iteration before reached row `y`, so only row `y + 1` is new.
//!
//! The first iteration would still have to compute all three rows. Instead the loop *warms up*: it
//! starts early with its own body switched off, and no row before the first window is computed.
//!
//! ```text
//!  y    window    f computes    out computes
//! -2    -3..=-1   row -1
//! -1    -2..=0    row 0
//!  0    -1..=1    row 1         row 0
//!  1     0..=2    row 2         row 1
//! ```
//!
//! Every iteration now does the same work, so in a chain of stages each needs only a few rows of
//! the one before. Here three rows are *live* at once, and `storage.rs` folds `f` into a circular
//! buffer of four. Where no constant warm-up can be proved enough, the first iteration computes the
//! whole window.
//!
//! The loop may be inside another, as when `y` is split into strips. Each run then records where its
//! windows ended. If the next goes on from there, it *resumes*, with no warm-up.
//!
//! Guards on reads, as in `if y % 2 == 0`, can make a window jump about or vanish. It is then *widened*
//! to what the reads would need with no guards, as far as the whole loop needs that.

use super::Builder;
use super::clamped::{gap_in_call, widest_gap};
use super::frame::Frame;
use super::loops::Steps;
use super::outer_sliding::Kept;
use halide_analysis::bounds::Interval;
use halide_analysis::regions::is_fixed;
use halide_analysis::regions::{Flow, Needs, Region};
use halide_analysis::{Facts, Monotonic};
use halide_ir::{Block, Expr, LoopKind, LoopRange, Map, Source, Stage, StageId, Stmt, Var};
use halide_manifest::diagnostic::Result;
use halide_schedule::NestLoop;

/// The most iterations that a loop may start early.
const MAX_WARM_UP: i64 = 1024;
/// The largest window that is worth folding.
pub const MAX_FOLD: i64 = 1 << 24;

/// The slot of [`OpenStore::state`](super::storage::OpenStore::state) that says in which dimension
/// and direction the stage last slid. It holds 0 if none of the stage's values can be reused.
pub const TAG_SLOT: usize = 0;

/// The slots that hold the ends of the last window in one dimension.
fn min_slot(dim: usize) -> usize {
    1 + 2 * dim
}

fn max_slot(dim: usize) -> usize {
    2 + 2 * dim
}

/// The slots that a stage with this many dimensions needs.
pub fn state_slots(dims: usize) -> usize {
    1 + 2 * dims
}

/// The stages that keep their values across the iterations of one loop.
pub struct Sliding {
    /// False while the windows are filling.
    pub started: Expr,
    members: Map<StageId, Member>,
}

pub struct Member {
    /// All that the stage must hold for this iteration.
    pub window: Region,
    /// What it computes in this iteration.
    fresh: Region,
    pub slide: Option<Slide>,
    /// How many points of the sliding dimension are live at once.
    pub live: Option<i64>,
    /// No fewer than that, as a value of the arguments.
    pub live_in_call: Option<Expr>,
    /// What the storage keeps, if the stage slides along a loop further out too.
    pub kept: Option<Kept>,
    is_ahead: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slide {
    pub dim: usize,
    rising: bool,
}

impl Sliding {
    pub fn member(&self, stage: StageId) -> Option<&Member> {
        self.members.get(&stage)
    }

    pub fn fresh(&self, stage: StageId) -> Option<Region> {
        Some(self.member(stage)?.fresh.clone())
    }

    pub fn window(&self, stage: StageId) -> Option<&Region> {
        Some(&self.member(stage)?.window)
    }

    /// Whether what the stage computes in an iteration is first read in the next.
    pub fn is_ahead(&self, stage: StageId) -> bool {
        self.member(stage).is_some_and(|member| member.is_ahead)
    }
}

impl Slide {
    /// The window along its dimension, mirrored if need be so that it rises. Its own inverse.
    fn oriented(self, interval: Interval) -> Interval {
        if self.rising {
            interval
        } else {
            Interval::new(-interval.max, -interval.min)
        }
    }

    /// The only dimension of the region that moves with `var`, if it moves one way.
    fn of(region: &Region, var: Var, facts: &mut Facts) -> Option<Slide> {
        let mut moving = (0..region.dims.len()).filter(|&dim| moves(region.dims[dim], var));
        let (Some(dim), None, false) = (moving.next(), moving.next(), region.used.uses(var)) else {
            return None;
        };
        let ends =
            [region.dims[dim].min, region.dims[dim].max].map(|end| facts.monotonic(end, var));
        let all = |way| {
            ends.iter()
                .all(|&end| end == way || end == Monotonic::Constant)
        };
        (all(Monotonic::Rising) || all(Monotonic::Falling)).then(|| Slide {
            dim,
            rising: all(Monotonic::Rising),
        })
    }
}

pub fn moves(interval: Interval, var: Var) -> bool {
    interval.min.uses(var) || interval.max.uses(var)
}

fn varies(region: &Region, var: Var) -> bool {
    region.used.uses(var) || region.dims.iter().any(|&dim| moves(dim, var))
}

/// The part of a widened window that is inside `limit`. It is used whatever `var` is, and where that
/// takes it outside the limit, its ends cross.
fn confined(window: &Region, limit: &Region, var: Var) -> Region {
    let mut part = limit.clone();
    for (own, &wide) in part.dims.iter_mut().zip(&window.dims) {
        // A side that stays still is the same in the whole loop, which also keeps it from being empty.
        if moves(wide, var) {
            *own = wide.intersection(*own);
        }
    }
    part.map(&mut halide_analysis::simplify::simplify)
}

/// Whether each of a stage's updates loops over a dimension. Only then can a part of the stage be
/// computed apart from the rest.
pub fn is_sliced(stage: &Stage, dim: usize) -> bool {
    stage.updates.iter().all(|update| {
        let mut ranges = update.loops.iter().map(|each| each.range);
        ranges.any(|range| matches!(range, LoopRange::Domain(own) if own == dim))
    })
}

/// A stage that slides, and its window as a rising function of the loop's variable.
#[derive(Clone, Copy)]
pub struct Slider {
    stage: StageId,
    pub slide: Slide,
    pub window: Interval,
    var: Var,
}

/// How the stages that are stored outside a loop move along it.
struct Motion {
    windows: Flow,
    sliders: Vec<Slider>,
    /// How many iterations early the loop starts, if a constant is enough.
    warm_up: Option<i64>,
    /// The concurrent stages that work an iteration ahead.
    ahead: Vec<StageId>,
    /// How many points of each sliding window are live at once, where a constant bounds that.
    live: Map<StageId, i64>,
    /// False if the windows have been widened.
    is_exact: bool,
}

impl Slider {
    /// The first point of the window when the loop's variable is `at`.
    fn trailing(self, at: Expr) -> Expr {
        self.window.min.substitute(self.var, at)
    }

    /// The last point of the window when the loop's variable is `at`.
    fn leading(self, at: Expr) -> Expr {
        self.window.max.substitute(self.var, at)
    }

    /// The first point that the previous iteration did not reach.
    pub fn next(self) -> Expr {
        self.leading(self.var.expr() - 1) + 1
    }

    /// `whole`, from `first` up to the leading edge.
    pub fn part(self, whole: &Region, first: Expr) -> Region {
        let mut part = whole.clone();
        part.dims[self.slide.dim] = self.slide.oriented(Interval::new(first, self.window.max));
        part.map(&mut halide_analysis::simplify::simplify)
    }
}

impl<'a> Builder<'a> {
    /// The loop at `at`, which runs at least once, with the stages that slide along it.
    pub(super) fn sliding_loop(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        each: NestLoop,
        extent: Expr,
    ) -> Result<Block> {
        let var = frame.vars[at];
        let stages: Vec<_> = frame.placed[at + 1]
            .computed
            .iter()
            .copied()
            .filter(|stage| self.stores.contains_key(stage))
            .collect();
        let Motion {
            windows,
            sliders,
            warm_up,
            ahead,
            live,
            is_exact,
        } = self.best_motion(frame, at, each, extent, &stages)?;

        let (mut block, mut after) = (Block::new(), Block::new());
        let resumes = self.resumption(&sliders, &windows, extent, &mut block, &mut after);
        let early = self
            .facts
            .simplify(resumes.select(Expr::index(0), warm_up.unwrap_or(0)));
        // Loops count from 0, so one that starts early needs a counter apart from its variable.
        let counter = if early.as_i64() == Some(0) {
            var
        } else {
            Var::index(&format!("{}.step", var.name()))
        };
        let mut members = Map::default();
        for &stage in &stages {
            // A loop outside may have computed it already, for one of its ranges.
            let needed = windows.needed.get(&Source::Stage(stage));
            let Some(needed) = needed.filter(|_| windows.stored.contains_key(&stage)) else {
                continue;
            };
            let slider = sliders.iter().find(|slider| slider.stage == stage);
            let mut fresh = needed.clone();
            if let Some(&slider) = slider {
                let onward = slider.next().max(slider.window.min);
                // With a warm-up, skip the points before the first real window. Without one, the
                // first iteration fills its whole window, unless it resumes.
                let first = match warm_up {
                    Some(_) => onward.max(slider.trailing(Expr::index(0))),
                    None => (var.expr().gt(0) | resumes).select(onward, slider.window.min),
                };
                fresh = slider.part(needed, first);
                fresh.used = fresh.used.and(halide_analysis::simplify::simplify(
                    first.le(slider.window.max),
                ));
            } else if varies(needed, var) {
                continue;
            } else {
                // The window stays still, so it is computed once, in the very first iteration.
                fresh.used = fresh.used.and(counter.expr().equals(0));
            }
            let kept = match is_exact {
                true => self.slide_outside(frame, at, stage, &windows, &mut fresh),
                false => None,
            };
            let (window, slide) = (
                windows.stored[&stage].clone(),
                slider.map(|slider| slider.slide),
            );
            members.insert(
                stage,
                Member {
                    window,
                    fresh,
                    slide,
                    live: live.get(&stage).copied(),
                    live_in_call: slider.and_then(|it| self.live_in_call(it)),
                    kept,
                    is_ahead: ahead.contains(&stage),
                },
            );
        }
        let sliding = Sliding {
            started: if counter == var {
                Expr::bool(true)
            } else {
                var.expr().ge(0)
            },
            members,
        };
        let count = self.facts.simplify(extent + early);
        let steps = Steps {
            counter,
            count,
            early,
            extent,
            sliding: Some(&sliding),
        };
        block.extend(self.loop_of_steps(frame, at, each, steps)?);
        block.extend(after);
        Ok(block)
    }

    /// The motion with exact windows, unless widened ones let more of `stages` slide.
    fn best_motion(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        each: NestLoop,
        extent: Expr,
        stages: &[StageId],
    ) -> Result<Motion> {
        let exact = self.motion(frame, at, each, extent, stages, None)?;
        let var = frame.vars[at];
        let slides =
            |motion: &Motion, stage| motion.sliders.iter().any(|slider| slider.stage == stage);
        let is_stuck = |&stage: &StageId| {
            let window = exact.windows.stored.get(&stage);
            !slides(&exact, stage) && window.is_some_and(|window| varies(window, var))
        };
        if !stages.iter().any(is_stuck) {
            return Ok(exact);
        }
        let whole = self.flow_at(frame, at, None)?;
        self.regions.ignores_guards = true;
        let widened = self.motion(frame, at, each, extent, stages, Some(&whole));
        self.regions.ignores_guards = false;
        // It fails if only a guard bounds some read. A window that no constant bounds could be the
        // whole region in every iteration, and a larger one must still fit the fold that was asked for.
        let fits = |widened: &Motion, slider: &Slider| {
            let fold = self.plan.of(slider.stage).folds.get(&slider.slide.dim);
            let live = widened.live.get(&slider.stage);
            live.is_some_and(|&live| fold.is_none_or(|&(fold, _)| live <= fold))
        };
        let gains = |widened: &Motion| {
            widened.sliders.len() > exact.sliders.len()
                && widened.sliders.iter().all(|slider| fits(widened, slider))
                && exact
                    .sliders
                    .iter()
                    .all(|slider| slides(widened, slider.stage))
        };
        Ok(widened.ok().filter(gains).unwrap_or(exact))
    }

    /// How `stages` move along the loop at `at`. Widened windows stay within the regions of `whole`.
    fn motion(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        each: NestLoop,
        extent: Expr,
        stages: &[StageId],
        whole: Option<&Flow>,
    ) -> Result<Motion> {
        let (var, mut needs) = (frame.vars[at], Needs::default());
        self.add_needs(frame, at + 1, Expr::bool(true), &mut needs)?;
        let limits = stages
            .iter()
            .filter_map(|&stage| Some((stage, whole?.needed.get(&Source::Stage(stage))?)));
        let limits = Map::from_iter(limits);
        let may_warm_up = each.kind == LoopKind::Serial;
        let mut ahead: Vec<_> = stages
            .iter()
            .copied()
            .filter(|&stage| may_warm_up && self.plan.of(stage).concurrent.is_some())
            .collect();
        // A concurrent stage can work an iteration ahead only if it slides and the loop warms up.
        // If any cannot, the windows are found once more with none ahead.
        let (windows, sliders, warm_up) = loop {
            let windows = self.windows(needs.clone(), var, extent, &limits, &mut ahead)?;
            let sliders: Vec<_> = stages
                .iter()
                .filter_map(|&stage| self.slider(stage, &windows, var))
                .collect();
            let warm_up = if may_warm_up {
                self.warm_up(&sliders)
            } else {
                None
            };
            if ahead.iter().all(|&stage| {
                warm_up.is_some() && sliders.iter().any(|slider| slider.stage == stage)
            }) {
                break (windows, sliders, warm_up);
            }
            ahead.clear();
        };
        let is_exact = whole.is_none();
        let live = self.live_sizes(needs, &windows, &sliders, warm_up.is_some() && is_exact)?;
        Ok(Motion {
            windows,
            sliders,
            warm_up,
            ahead,
            live,
            is_exact,
        })
    }

    /// All that each stage must hold in one iteration, within its limit if it has one. Those in `ahead`
    /// hold the next's too, and any that cannot is taken out of it.
    fn windows(
        &mut self,
        needs: Needs,
        var: Var,
        extent: Expr,
        limits: &Map<StageId, &Region>,
        ahead: &mut Vec<StageId>,
    ) -> Result<Flow> {
        let (wanted, next) = (std::mem::take(ahead), (var.expr() + 1).min(extent - 1));
        let mut facts = if wanted.is_empty() {
            Facts::default()
        } else {
            self.facts.clone()
        };
        self.flow(needs, &mut |stage, mut region| {
            if let Some(limit) = limits.get(&stage) {
                region = confined(&region, limit, var);
            }
            if wanted.contains(&stage)
                && let Some(slide) = Slide::of(&region, var, &mut facts)
            {
                let window = slide.oriented(region.dims[slide.dim]);
                region.dims[slide.dim] =
                    slide.oriented(Interval::new(window.min, window.max.substitute(var, next)));
                region = region.map(&mut halide_analysis::simplify::simplify);
                ahead.push(stage);
            }
            Ok(region)
        })
    }

    /// How a stage slides along `var`, if it does.
    pub(super) fn slider(&mut self, stage: StageId, windows: &Flow, var: Var) -> Option<Slider> {
        let (needed, stored) = (
            windows.needed.get(&Source::Stage(stage))?,
            windows.stored.get(&stage)?,
        );
        let slide = Slide::of(needed, var, &mut self.facts)?;
        let others_stay = stored
            .dims
            .iter()
            .enumerate()
            .all(|(dim, &interval)| dim == slide.dim || !moves(interval, var));
        let window = slide.oriented(needed.dims[slide.dim]);
        (others_stay && is_sliced(self.plan.pipeline.stage(stage), slide.dim)).then_some(Slider {
            stage,
            slide,
            window,
            var,
        })
    }

    /// How many iterations early the loop must start, if a constant is enough.
    ///
    /// Each iteration computes from where the one before it ended. So the iteration before the first
    /// must end short of the first real window, for every stage. A bisection finds the least such count.
    fn warm_up(&mut self, sliders: &[Slider]) -> Option<i64> {
        let mut early = 0;
        for slider in sliders {
            let first = slider.trailing(Expr::index(0));
            let mut suffices = |early: i64| {
                self.facts
                    .proves(slider.leading(Expr::index(-early - 1)).lt(first))
            };
            if suffices(early) {
                continue;
            }
            let mut enough = MAX_WARM_UP;
            suffices(enough).then_some(())?;
            while enough - early > 1 {
                let middle = (early + enough) / 2;
                if suffices(middle) {
                    enough = middle
                } else {
                    early = middle
                }
            }
            early = enough;
        }
        Some(early)
    }

    /// How many points of each window are live at once, where a constant bounds that.
    ///
    /// After a warm-up (`steady`), a consumer that slides too computes only its new points, and so
    /// reads less than the whole of its producer's window.
    fn live_sizes(
        &mut self,
        needs: Needs,
        windows: &Flow,
        sliders: &[Slider],
        steady: bool,
    ) -> Result<Map<StageId, i64>> {
        let mut oldest: Map<_, _> = sliders
            .iter()
            .map(|slider| (slider.stage, slider.window.min))
            .collect();
        if steady {
            self.flow(needs, &mut |stage, read| {
                let Some(&slider) = sliders.iter().find(|slider| slider.stage == stage) else {
                    return Ok(read);
                };
                let first_read = slider.slide.oriented(read.dims[slider.slide.dim]).min;
                oldest.insert(stage, first_read.min(slider.next()).max(slider.window.min));
                Ok(slider.part(&windows.needed[&Source::Stage(stage)], slider.next()))
            })?;
        }
        let size = |slider: &Slider| {
            let Interval { min, max } = slider.window;
            let live = self
                .constant_bound(max - oldest[&slider.stage] + 1, MAX_FOLD)
                .or_else(|| {
                    let length = widest_gap(&mut self.facts, max + 1, min, slider.var)?;
                    (length <= MAX_FOLD.into()).then(|| length.max(1) as i64)
                });
            Some((slider.stage, live?))
        };
        Ok(sliders.iter().filter_map(size).collect())
    }

    /// A value of the arguments that a window's length does not exceed.
    fn live_in_call(&mut self, slider: &Slider) -> Option<Expr> {
        let Interval { min, max } = slider.window;
        gap_in_call(max + 1, min, slider.var, &mut |gap| {
            let gap = self.facts.simplify(gap);
            match is_fixed(gap, &self.arguments) {
                true => Some(gap),
                false => self.constant_bound(gap, MAX_FOLD).map(Expr::index),
            }
        })
    }

    /// Whether every window goes on from where the last run of a loop left it. `before` gets the
    /// statements that find out, and `after` those that record this run's end.
    fn resumption(
        &mut self,
        sliders: &[Slider],
        windows: &Flow,
        extent: Expr,
        before: &mut Block,
        after: &mut Block,
    ) -> Expr {
        let mut resumes = Expr::bool(!sliders.is_empty());
        for slider in sliders {
            let store = self
                .stores
                .get_mut(&slider.stage)
                .expect("a slider is stored outside");
            if store.depth == self.path.len() {
                resumes = Expr::bool(false);
                continue;
            }
            store.remembers = true;
            let region = &windows.needed[&Source::Stage(slider.stage)];
            // Stores this run's value after the loop, and gives the last run's.
            let mut record = |slot: usize, value: Expr| {
                after.push(Stmt::store(store.state, Expr::index(slot as i64), value));
                Expr::load(store.state, Expr::index(slot as i64))
            };
            // Each dimension and direction has a tag of its own, and none is 0.
            let tag = Expr::index(1 + 2 * slider.slide.dim as i64 + i64::from(slider.slide.rising));
            resumes = resumes.and(record(TAG_SLOT, region.used.select(tag, 0)).equals(tag));
            for (dim, interval) in region.dims.iter().enumerate() {
                resumes = resumes.and(if dim == slider.slide.dim {
                    let trailing = record(min_slot(dim), slider.trailing(extent - 1));
                    let leading = record(max_slot(dim), slider.leading(extent - 1));
                    trailing.le(slider.trailing(Expr::index(0)))
                        & leading.equals(slider.leading(Expr::index(-1)))
                } else {
                    record(min_slot(dim), interval.min).equals(interval.min)
                        & record(max_slot(dim), interval.max).equals(interval.max)
                });
            }
        }
        crate::flatten::evaluate_now(resumes, before)
    }
}
