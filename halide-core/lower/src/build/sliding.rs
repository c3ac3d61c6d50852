//! Sliding windows: a stage that is stored outside a loop computes only what the loop's last
//! iteration did not.
//!
//! A stage slides if its window moves one way in one dimension. Where it can, the loop starts a
//! few iterations early with its own body switched off. The first windows then fill at the steady
//! rate, so that in a chain of stages each needs only a few rows of the one before. If the loop
//! runs again and its windows go on from where they stopped, nothing is filled twice.

use super::Builder;
use super::frame::Frame;
use halide_analysis::bounds::Interval;
use halide_analysis::regions::{Flow, Needs, Region};
use halide_analysis::{Facts, Monotonic};
use halide_ir::{Block, Expr, LoopKind, Map, Source, StageId, Stmt, Var};
use halide_manifest::diagnostic::Result;
use halide_schedule::NestLoop;

/// The most iterations that a loop may start early.
const MAX_WARM_UP: i64 = 1024;
/// The largest window that is worth folding.
pub const MAX_FOLD: i64 = 1 << 24;

/// The stages that keep their values across the iterations of one loop.
pub struct Sliding {
    /// False while the windows are filling.
    pub started: Expr,
    members: Map<StageId, Member>,
}

pub struct Member {
    /// All that the stage must hold for this iteration.
    window: Region,
    /// What it computes in this iteration.
    fresh: Region,
    pub slide: Option<Slide>,
    /// How many points of the sliding dimension are live at once.
    pub live: Option<i64>,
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

fn moves(interval: Interval, var: Var) -> bool {
    interval.min.uses(var) || interval.max.uses(var)
}

/// A stage that slides, and its window as a rising function of the loop's variable.
#[derive(Clone, Copy)]
struct Slider {
    stage: StageId,
    slide: Slide,
    window: Interval,
    var: Var,
}

impl Slider {
    fn trailing(self, at: Expr) -> Expr {
        self.window.min.substitute(self.var, at)
    }

    fn leading(self, at: Expr) -> Expr {
        self.window.max.substitute(self.var, at)
    }

    /// The first point that the previous iteration did not reach.
    fn next(self) -> Expr {
        self.leading(self.var.expr() - 1) + 1
    }

    /// `whole`, from `first` up to the leading edge.
    fn part(self, whole: &Region, first: Expr) -> Region {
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
        let (var, mut needs) = (frame.vars[at], Needs::default());
        self.add_needs(frame, at + 1, Expr::bool(true), &mut needs)?;
        let placed = &frame.placed[at + 1];
        let stages: Vec<_> = placed
            .computed
            .iter()
            .copied()
            .filter(|stage| self.stores.contains_key(stage))
            .collect();
        let may_warm_up = each.kind == LoopKind::Serial;
        let mut ahead: Vec<_> = stages
            .iter()
            .copied()
            .filter(|&stage| may_warm_up && self.plan.of(stage).concurrent.is_some())
            .collect();
        let (windows, sliders, warm_up) = loop {
            let windows = self.windows(needs.clone(), var, extent, &mut ahead)?;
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
        let live = self.live_sizes(needs, &windows, &sliders, warm_up.is_some())?;

        let (mut block, mut after) = (Block::new(), Block::new());
        let resumes = self.resumption(&sliders, &windows, extent, &mut block, &mut after);
        let early = self
            .facts
            .simplify(resumes.select(Expr::index(0), warm_up.unwrap_or(0)));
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
                let first = match warm_up {
                    Some(_) => onward.max(slider.trailing(Expr::index(0))),
                    None => (var.expr().gt(0) | resumes).select(onward, slider.window.min),
                };
                fresh = slider.part(needed, first);
                fresh.used = fresh.used.and(halide_analysis::simplify::simplify(
                    first.le(slider.window.max),
                ));
            } else if needed.used.uses(var) || needed.dims.iter().any(|&dim| moves(dim, var)) {
                continue;
            } else {
                fresh.used = fresh.used.and(counter.expr().equals(0));
            }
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
        block.extend(self.emit_loop(frame, each, counter, count, &mut |builder| {
            let mut body = Block::new();
            if counter != var {
                builder.facts.range(var, -early, extent - 1);
                body.push(Stmt::Let(var, counter.expr() - early));
            }
            body.extend(builder.level(frame, at + 1, Some(&sliding))?);
            Ok(body)
        })?);
        block.extend(after);
        Ok(block)
    }

    /// All that each stage must hold in one iteration. Those in `ahead` hold the next's too, and
    /// any that cannot is taken out of it.
    fn windows(
        &mut self,
        needs: Needs,
        var: Var,
        extent: Expr,
        ahead: &mut Vec<StageId>,
    ) -> Result<Flow> {
        let (wanted, next) = (std::mem::take(ahead), (var.expr() + 1).min(extent - 1));
        let mut facts = if wanted.is_empty() {
            Facts::default()
        } else {
            self.facts.clone()
        };
        self.flow(needs, &mut |stage, mut region| {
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

    fn slider(&mut self, stage: StageId, windows: &Flow, var: Var) -> Option<Slider> {
        let (needed, stored) = (
            windows.needed.get(&Source::Stage(stage))?,
            windows.stored.get(&stage)?,
        );
        let slide = Slide::of(needed, var, &mut self.facts)?;
        let is_independent = |update: &halide_ir::Update| {
            update.loops.iter().any(
                |each| matches!(each.range, halide_ir::LoopRange::Domain(dim) if dim == slide.dim),
            )
        };
        let others_stay = stored
            .dims
            .iter()
            .enumerate()
            .all(|(dim, &interval)| dim == slide.dim || !moves(interval, var));
        let window = slide.oriented(needed.dims[slide.dim]);
        (others_stay
            && self
                .plan
                .pipeline
                .stage(stage)
                .updates
                .iter()
                .all(is_independent))
        .then_some(Slider {
            stage,
            slide,
            window,
            var,
        })
    }

    /// The fewest early iterations before which no window has reached its first position.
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

    /// How far back from its leading edge each window is read or written in one iteration.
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
            Some((
                slider.stage,
                self.constant_bound(slider.window.max - oldest[&slider.stage] + 1, MAX_FOLD)?,
            ))
        };
        Ok(sliders.iter().filter_map(size).collect())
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
            let mut record = |slot: usize, value: Expr| {
                after.push(Stmt::store(store.state, Expr::index(slot as i64), value));
                Expr::load(store.state, Expr::index(slot as i64))
            };
            let kind =
                Expr::index(1 + 2 * slider.slide.dim as i64 + i64::from(slider.slide.rising));
            resumes = resumes.and(record(0, region.used.select(kind, 0)).equals(kind));
            for (dim, interval) in region.dims.iter().enumerate() {
                resumes = resumes.and(if dim == slider.slide.dim {
                    let trailing = record(1 + 2 * dim, slider.trailing(extent - 1));
                    let leading = record(2 + 2 * dim, slider.leading(extent - 1));
                    trailing.le(slider.trailing(Expr::index(0)))
                        & leading.equals(slider.leading(Expr::index(-1)))
                } else {
                    record(1 + 2 * dim, interval.min).equals(interval.min)
                        & record(2 + 2 * dim, interval.max).equals(interval.max)
                });
            }
        }
        crate::flatten::evaluate_now(resumes, before)
    }
}
