//! The small changes that lead from one tiling of a definition to the next. Each gives a legal one.

use super::tilings::{
    FIRST_RUN, LONG_RANGE, MOST_COPIES, MOST_LANES, is_open, may_unroll, may_vectorize,
    power_at_most, roll_up, usual_lanes,
};
use crate::bodies::Body;
use crate::model::coords::{AXES, FIRST_RANGE};
use crate::model::sizes::{FEW, MOST_CHANNELS};
use crate::model::work::{SHORT_LOOP, Work};
use crate::model::{Model, Role};
use crate::state::Tiling;
use halide_ir::MAX_BLOCK_DEPTH;

/// A wider tile would leave the rows of a small image without a single full one.
const MOST_SPAN: i64 = 128;
/// The most registers that one of a fold's values is widened to.
const WIDEST_VALUE: f64 = 4.0;
/// The share of the registers that a tile of sums may fill.
const SUMS_SHARE: f64 = 0.75;
/// The side of the largest block that is transposed in registers.
const TRANSPOSED: i32 = 16;
/// The fewest and the most partial results of a factored update.
const PARTS: (i64, i64) = (8, 64);
/// The most bytes in all of those.
const PARTIAL_BYTES: f64 = 8e6;
/// The most threads in a block.
const MOST_THREADS: i32 = 256;
/// With fewer threads side by side, a warp would use only part of each line.
const FEWEST_ACROSS: i32 = 8;
/// The most bytes that a thread loads at once.
const THREAD_BYTES: i64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Knob {
    /// Vectorises this axis, or none.
    Across(Option<usize>),
    Lanes,
    Packed,
    Unroll(usize),
    /// Unrolls an axis as many times as there are lanes, so that blocks can be transposed.
    Square(usize),
    /// Fills the registers with sums: a few vectors side by side, for several points of an axis.
    Sums(usize),
    Swept,
    Chunk,
    Step,
    Run,
    Cut(usize),
    /// Cuts an axis by the number of threads.
    PerThread(usize),
    /// Does without runs, or if turned down without steps.
    Whole,
    /// Does without tasks.
    Serial,
    /// Makes each task one column of tiles.
    Columns,
    Streams,
    Prefetches,
}

impl Knob {
    /// Whether it shapes the innermost body, and not the loops around that.
    pub fn is_of_tile(self) -> bool {
        use Knob::*;
        matches!(
            self,
            Across(_) | Lanes | Packed | Unroll(_) | Square(_) | Sums(_) | Swept
        )
    }

    /// Whether it shapes the regions of members.
    pub fn is_of_regions(self) -> bool {
        use Knob::*;
        matches!(
            self,
            Chunk | Step | Run | Cut(_) | PerThread(_) | Whole | Serial | Columns
        )
    }
}

/// The knobs that a definition has.
pub fn all(model: &Model, def: usize, tiling: &Tiling, dense: usize, is_root: bool) -> Vec<Knob> {
    let (work, mut knobs) = (&model.works[def], Vec::new());
    let node = &model.nodes[work.node];
    let is_gpu = model.machine.is_gpu;
    if node.role == Role::Untouched || is_gpu && tiling.is_factored(work) {
        return knobs;
    }
    if !is_gpu {
        // The dense dimension is the one to vectorise. A scan along it can take a vector from several
        // rows, and so can an output whose rows are too short for one.
        let is_blocked = match work.axis(dense) {
            None => work.is_plain_scan,
            Some(own) => node.is_argument && own.extent <= 2 * FEW,
        };
        let other = work
            .long_domains()
            .find(|it| is_blocked && it.id != dense)
            .map(|it| it.id);
        let axes = [Some(dense), other, Some(FIRST_RANGE)]
            .into_iter()
            .flatten();
        knobs.extend(
            axes.filter(|&it| may_vectorize(work, it))
                .map(|it| Knob::Across(Some(it))),
        );
        knobs.extend(
            work.long_domains()
                .filter(|it| work.is_reduction() && it.is_fixed)
                .map(|it| Knob::Sums(it.id)),
        );
        knobs.extend([Knob::Packed, Knob::Lanes]);
    }
    for axis in work.axes().filter(|it| may_unroll(work, it.id)) {
        knobs.push(Knob::Unroll(axis.id));
    }
    if !is_gpu {
        knobs.extend(
            work.axes()
                .filter(|it| may_unroll(work, it.id))
                .map(|it| Knob::Square(it.id)),
        );
        knobs.extend([
            Knob::Swept,
            Knob::Across(None),
            Knob::Step,
            Knob::Run,
            Knob::Whole,
        ]);
    }
    knobs.push(Knob::Chunk);
    if is_root && node.role != Role::Pinned && (is_gpu || !is_open(model, work)) {
        let (along, down) = tiling.directions(work);
        knobs.extend(
            work.domains
                .iter()
                .rev()
                .filter(|it| it.extent > 1)
                .map(|it| Knob::Cut(it.id)),
        );
        if !is_gpu {
            knobs.extend(down.or(along).map(Knob::PerThread));
            knobs.extend(
                work.ranges
                    .last()
                    .filter(|_| work.may_factor)
                    .map(|it| Knob::Cut(it.id)),
            );
            knobs.extend([Knob::Serial, Knob::Columns, Knob::Prefetches, Knob::Streams]);
        }
    }
    // A task may then have just one point.
    if !is_gpu && is_open(model, work) {
        knobs.retain(|it| !matches!(it, Knob::Unroll(..FIRST_RANGE) | Knob::Sums(_) | Knob::Run));
    }
    knobs
}

/// The next value on a ladder that rises, above or below this one.
fn rung(ladder: &[i32], value: i32, up: bool) -> Option<i32> {
    match up {
        true => ladder.iter().copied().find(|&it| it > value),
        false => ladder.iter().copied().rfind(|&it| it < value),
    }
}

/// The tiling with one knob a step up or down. `None` if there is no such step.
pub fn turned(
    model: &Model,
    def: usize,
    body: &Body,
    before: &Tiling,
    knob: Knob,
    up: bool,
) -> Option<Tiling> {
    let (work, mut tiling) = (&model.works[def], *before);
    let node = &model.nodes[work.node];
    let (along, down) = tiling.directions(work);
    match knob {
        Knob::Across(axis) if up && axis != tiling.across => {
            (tiling.across, tiling.packed) = (axis, 1);
            tiling.lanes = axis.map_or(1, |axis| usual_lanes(model, work, body, axis));
            roll_up(work, &mut tiling);
            tiling.swept *= usize::from(axis.is_some_and(|it| it < FIRST_RANGE));
            tiling.run = tiling.run.min(FIRST_RUN);
        }
        Knob::Lanes => {
            let extent = work.extent(tiling.across.filter(|_| tiling.packed == 1)?);
            tiling.lanes = rung(&[2, 4, 8, 16, 32, MOST_LANES], tiling.lanes, up)
                .filter(|&it| i64::from(it) <= extent)?;
            // Only the steps of a fold, or of a sum across lanes, gain more from width than from unrolling.
            let registers =
                f64::from(tiling.lanes * body.widths.1 as i32) / model.machine.vector_bytes();
            let is_chained = body.fold_chain > 0.0 && registers <= WIDEST_VALUE
                || tiling.across == Some(FIRST_RANGE);
            if up
                && !is_chained
                && f64::from(tiling.lanes * body.widths.0 as i32) > model.machine.vector_bytes()
            {
                return None;
            }
        }
        Knob::Packed => {
            let is_short = tiling.across == Some(0)
                && i64::from(tiling.lanes) == work.extent(0)
                && tiling.lanes <= 8;
            let fits = |&points: &i32| {
                points * tiling.lanes <= MOST_LANES && i64::from(points) <= work.extent(1)
            };
            let is_possible = is_short && !node.is_argument && may_vectorize(work, 1);
            tiling.packed =
                rung(&[1, 2, 4, 8, 16], tiling.packed, up).filter(|it| is_possible && fits(it))?;
        }
        Knob::Unroll(axis) => tiling.unrolled[axis] = unrolled(model, work, &tiling, axis, up)?,
        Knob::Square(axis)
            if up
                && tiling.packed == 1
                && tiling.across.is_some_and(|it| it != axis)
                && work.extent(axis) > FEW =>
        {
            roll_up(work, &mut tiling);
            tiling.lanes = tiling
                .lanes
                .min(TRANSPOSED)
                .min(power_at_most(work.extent(axis)));
            tiling.unrolled[axis] = tiling.lanes as u8;
            tiling.swept *= usize::from(axis != FIRST_RANGE);
        }
        Knob::Sums(axis) if tiling.across != Some(axis) && tiling.packed == 1 => {
            roll_up(work, &mut tiling);
            let across = tiling.across?;
            tiling.lanes = usual_lanes(model, work, body, across);
            let channels = tiling
                .unrolled
                .iter()
                .map(|&it| f64::from(it))
                .product::<f64>();
            let each = channels
                * (f64::from(tiling.lanes) * node.bytes / model.machine.vector_bytes())
                    .max(node.components);
            let sums = SUMS_SHARE * f64::from(model.machine.description.registers.vectors) / each;
            // Along a range, the other side of the tile is a further axis.
            let beside = work.long_domains().find(|it| {
                it.id != axis && it.is_fixed && (it.id == across || across == FIRST_RANGE)
            });
            let room = |axis: usize| (work.extent(axis) / tiling.span(axis)).clamp(1, 8) as f64;
            let vectors = beside.map_or(1.0, |it| {
                (if up { sums / 6.0 } else { sums / 3.0 })
                    .round()
                    .clamp(1.0, room(it.id).min(4.0))
            });
            tiling.unrolled[axis] = (sums / vectors).clamp(1.0, room(axis)) as u8;
            beside.inspect(|it| tiling.unrolled[it.id] = vectors as u8);
            tiling.swept = 0;
        }
        Knob::Swept
            if work.long_domains().next().is_some() && tiling.across != Some(FIRST_RANGE) =>
        {
            tiling.swept = tiling
                .swept
                .checked_add_signed(if up { 1 } else { -1 })
                .filter(|&it| it <= work.ranges.len())?;
        }
        Knob::Chunk if tiling.chunk > 0 && model.machine.is_gpu => {
            tiling.chunk = rung(&[0, 8, 16, 32, 64], tiling.chunk, up)
                .filter(|&it| 2 * i64::from(it) <= work.extent(FIRST_RANGE))?
        }
        Knob::Chunk if tiling.chunk > 0 => {
            tiling.chunk = rung(&[0, 64, 256, 1024], tiling.chunk, up)?
        }
        Knob::Step if down.is_some() => {
            tiling.step = rung(&[0, 1, 2, 4, 8, 16, 32, 64], tiling.step, up)?
        }
        Knob::Run if along.is_some() => {
            tiling.run = rung(&[0, 2, 4, 8, 16, 32, 64], tiling.run, up)?
        }
        Knob::Cut(axis) if model.machine.is_gpu => {
            tiling.cut[axis] = threads(work, &tiling, axis, up)?
        }
        Knob::Cut(axis @ FIRST_RANGE..) => {
            let extent = work.extent(axis);
            let parts = if tiling.cut[axis] == 0 {
                0
            } else {
                extent / i64::from(tiling.cut[axis])
            };
            let parts = if up {
                (2 * parts).max(PARTS.0)
            } else {
                parts / 2
            };
            tiling.cut = [0; AXES];
            let most = PARTS.1.min((PARTIAL_BYTES / node.total_bytes()) as i64);
            if parts > most.min(extent) || !up && !before.is_factored(work) {
                return None;
            } else if parts >= PARTS.0 {
                tiling.cut[axis] = (extent / parts) as i32;
            }
        }
        Knob::Cut(axis) if !tiling.is_factored(work) => {
            tiling.cut[axis] = cut(model, work, &tiling, axis, up)?
        }
        Knob::PerThread(axis)
            if !tiling.is_factored(work) && work.extent(axis) >= LONG_RANGE / 2 =>
        {
            tiling.cut[axis] = if up { -1 } else { -2 };
        }
        Knob::Whole if up => tiling.run = 0,
        Knob::Whole => (tiling.step, tiling.prefetches) = (0, false),
        Knob::Serial if up => tiling.cut = [0; AXES],
        Knob::Columns if up && !tiling.is_factored(work) && down.is_some() => {
            let axis = tiling.across.filter(|&it| it < FIRST_RANGE).or(along)?;
            (tiling.cut[down?], tiling.cut[axis]) = (0, tiling.span(axis) as i32);
        }
        Knob::Streams if up => {
            let caches = &model.machine.description.caches;
            let own = model.plan.stages.get(work.node).filter(|_| !node.is_copy)?;
            let fills_lines =
                f64::from(tiling.lanes * tiling.packed) * node.bytes >= caches.line_bytes.into();
            // A small image would be slower for it, and only an estimate rules that out.
            let planes = if model.by_planes.is_some() && node.is_argument {
                node.repeats
            } else {
                1.0
            };
            let is_large =
                model.sizes.are_given && planes * node.total_bytes() >= caches.shared_bytes.into();
            tiling.streams ^=
                node.defs.len() == 1 && own.needs_storage.is_none() && fills_lines && is_large;
        }
        Knob::Prefetches if up && down.is_some() => {
            (tiling.prefetches, tiling.step) = (!tiling.prefetches, tiling.step.max(1));
        }
        _ => return None,
    }
    let copies = tiling.unrolled[..FIRST_RANGE]
        .iter()
        .map(|&it| u32::from(it))
        .product::<u32>();
    let is_modest = copies <= MOST_COPIES
        && copies * u32::from(tiling.unrolled[FIRST_RANGE])
            <= MOST_COPIES * if model.machine.is_gpu { 8 } else { 3 }
        && tiling.across.is_none_or(|it| {
            tiling.span(it)
                <= if model.machine.is_gpu {
                    (THREAD_BYTES
                        / i64::from(node.scalar_bytes.max(body.widths.1 / 2))
                        / node.stride as i64)
                        .max(1)
                } else {
                    MOST_SPAN
                }
        });
    let is_sound = is_modest
        && (tiling.chunk == 0 || tiling.swept < work.ranges.len())
        && (!tiling.streams || tiling.across.is_some());
    // A call's main work stays in tasks, so that a larger call than was estimated has several.
    let keeps_tasks = tiling.has_tasks()
        || !before.has_tasks()
        || !model.is_main(work.node)
        || before.is_factored(work);
    (is_sound && keeps_tasks && tiling != *before).then_some(tiling)
}

fn unrolled(model: &Model, work: &Work, tiling: &Tiling, axis: usize, up: bool) -> Option<u8> {
    let (own, node) = (work.axis(axis)?, &model.nodes[work.node]);
    let room = (own.extent * i64::from(tiling.unrolled[axis]) / tiling.span(axis)).max(1);
    let is_short = if axis == FIRST_RANGE {
        own.is_fixed && room <= SHORT_LOOP
    } else {
        room <= FEW
    };
    let mut near = node
        .producers
        .iter()
        .chain([&work.node])
        .flat_map(|&it| &model.works[model.nodes[it].defs.clone()]);
    let ladder: &[i32] = match axis {
        _ if tiling.across == Some(FIRST_RANGE) && axis == FIRST_RANGE => return None,
        _ if is_short => &[1, room as i32],
        _ if room <= MOST_CHANNELS && tiling.across != Some(axis) && axis < FIRST_RANGE => {
            &[1, 2, 3, 4, room as i32]
        }
        // The few threads of a scan must each keep many loads in flight.
        FIRST_RANGE if model.machine.is_gpu && !work.is_pointwise => &[1, 4, 8, 16, 32, 64],
        FIRST_RANGE => &[1, 4, 8],
        // A tile of sums fills the registers as nearly as it can.
        _ if !model.machine.is_gpu && near.any(Work::is_reduction) => &[1, 2, 3, 4, 5, 6, 8],
        _ if !model.machine.is_gpu && tiling.across == Some(axis) => &[1, 2],
        _ => &[1, 2, 4, 8],
    };
    // A short axis has too few tiles to hide a partial one.
    let ladder = Vec::from_iter(
        ladder
            .iter()
            .copied()
            .filter(|&it| own.extent > 4 * FEW || room % i64::from(it) == 0),
    );
    let count = rung(&ladder, tiling.unrolled[axis].into(), up)?;
    (i64::from(count) <= room).then_some(count as u8)
}

fn cut(model: &Model, work: &Work, tiling: &Tiling, axis: usize, up: bool) -> Option<i32> {
    let (extent, span) = (
        work.extent(axis).min(1 << 30) as i32,
        tiling.span(axis) as i32,
    );
    let points = match tiling.cut[axis] {
        0 => {
            return (!up && extent > span).then(|| {
                if extent <= 2 * FEW as i32 {
                    span
                } else {
                    power_at_most((extent / 2).into()).max(span)
                }
            });
        }
        pieces @ ..0 => extent / (-pieces * model.machine.threads as i32),
        points => points,
    };
    let next = if up {
        2 * power_at_most(points.into())
    } else {
        power_at_most((points - 1).into())
    };
    let is_last = tiling.cut.iter().filter(|&&it| it != 0).count() == 1 && model.is_main(work.node);
    match next {
        _ if up && is_last => (points < extent).then_some(next),
        _ if next >= extent => Some(0),
        _ => (up || points > span).then_some(next),
    }
}

fn threads(work: &Work, tiling: &Tiling, axis: usize, up: bool) -> Option<i32> {
    let mut cut = tiling.cut;
    cut[axis] = if up { 2 * cut[axis] } else { cut[axis] / 2 };
    let threaded = Vec::from_iter(cut.iter().copied().filter(|&it| it > 1));
    let is_shallow =
        threaded.len() < 3 || threaded.iter().all(|&it| i64::from(it) <= MAX_BLOCK_DEPTH);
    let is_used = i64::from(cut[axis]) * tiling.span(axis) < 2 * work.extent(axis) || !up;
    let fits =
        (1..=3).contains(&threaded.len()) && threaded.iter().product::<i32>() <= MOST_THREADS;
    let stays_coalesced = up || tiling.across != Some(axis) || cut[axis] >= FEWEST_ACROSS;
    (cut[axis] > 0 && stays_coalesced && is_shallow && is_used && fits).then_some(cut[axis])
}
