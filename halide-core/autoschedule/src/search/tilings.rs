//! The first tiling of a definition, what it must have to hold a member, and what any may do.

use crate::bodies::Body;
use crate::model::coords::FIRST_RANGE;
use crate::model::sizes::FEW;
use crate::model::work::Work;
use crate::model::{Model, Role};
use crate::state::{Level, Tiling};
use crate::write::factoring;
use halide_ir::{LoopKind, MAX_BLOCK_DEPTH, StageId, WARP_LANES};

/// More lanes would leave the rows of a small image without a single full vector.
pub const MOST_LANES: i32 = 64;
/// The most points of a tile that are unrolled.
pub const MOST_COPIES: u32 = 32;
/// A task's first rows, or points if there is only one row.
const FIRST_STRIP: i32 = 32;
const FIRST_COLUMN: i32 = 4096;
/// The tiles in a first run, and the points in a first chunk.
pub const FIRST_RUN: i32 = 8;
const FIRST_CHUNK: i32 = 256;
/// The same for a chunk that a block's threads share.
const FIRST_SHARED_CHUNK: i32 = 16;
/// The threads in a first block.
const FIRST_BLOCK: i32 = 128;
/// A range of so many steps is about a side of an image.
pub const LONG_RANGE: i64 = 256;

pub fn may_vectorize(work: &Work, axis: usize) -> bool {
    let (moves, wild) = work.site_axes();
    match work.axis(axis) {
        Some(own) if axis == FIRST_RANGE => {
            work.commutes && moves & (1 << axis) == 0 && own.extent >= 2 * FEW
        }
        Some(own) => own.is_fixed && own.extent > 1 && wild & (1 << axis) == 0,
        None => false,
    }
}

pub fn may_unroll(work: &Work, axis: usize) -> bool {
    work.axis(axis).is_some_and(|it| {
        it.extent > 1 && (axis == FIRST_RANGE || axis < FIRST_RANGE && it.is_fixed)
    })
}

pub fn may_chunk(model: &Model, work: &Work) -> bool {
    let shortest = match model.machine.is_gpu {
        true => 2 * FIRST_SHARED_CHUNK,
        false => FIRST_CHUNK / 2 + 1,
    };
    (work.ranges.first()).is_some_and(|it| it.extent >= shortest.into())
}

pub fn power_at_most(count: i64) -> i32 {
    1 << count.clamp(1, 1 << 30).ilog2()
}

pub fn usual_lanes(model: &Model, work: &Work, body: &Body, axis: usize) -> i32 {
    let (narrowest, widest) = body.widths;
    let lanes =
        model.machine.vector_bytes() as i64 / i64::from(narrowest.max(widest / 2).clamp(1, 8));
    power_at_most(lanes.min(work.extent(axis))).clamp(2, MOST_LANES)
}

/// Whether a definition's only long axis has, for each point, a long loop whose length is a guess. A few
/// long rows and many short ones then look alike until the call.
pub fn is_open(model: &Model, work: &Work) -> bool {
    let nodes = model.nodes[work.node].producers.iter().chain([&work.node]);
    let works = nodes.flat_map(|&it| &model.works[model.nodes[it].defs.clone()]);
    let mut ranges = works
        .filter(|it| it.is_reduction())
        .flat_map(|it| &it.ranges);
    !model.sizes.are_given
        && work.long_domains().count() == 1
        && ranges.any(|it| !it.is_fixed && it.extent >= LONG_RANGE)
}

/// One vector at a time, in strips.
pub fn first(model: &Model, def: usize, body: &Body, dense: usize) -> Tiling {
    let (work, mut tiling) = (&model.works[def], Tiling::PLAIN);
    let node = &model.nodes[work.node];
    if model.machine.is_gpu {
        return first_block(model, work, dense);
    }
    let is_ours = node.role != Role::Untouched;
    let has_vectors = is_ours
        || model.plan.of(StageId(work.node)).nests[work.definition].has_kind(LoopKind::Vectorized);
    if has_vectors && may_vectorize(work, dense) {
        (tiling.across, tiling.lanes) = (Some(dense), usual_lanes(model, work, body, dense));
    }
    if !is_ours {
        return tiling;
    }
    unroll_channels(model, work, &mut tiling);
    if !work.is_pointwise && tiling.across.is_some() {
        tiling.swept = work.ranges.len();
    }
    match tiling.directions(work) {
        _ if node.role == Role::Pinned => {}
        (_, Some(down)) => tiling.cut[down] = FIRST_STRIP.min(power_at_most(work.extent(down) / 8)),
        (Some(along), _) if is_open(model, work) => tiling.cut[along] = -4,
        (Some(along), _) => {
            tiling.cut[along] = FIRST_COLUMN.min(power_at_most(work.extent(along) / 8))
        }
        _ => {}
    }
    tiling
}

/// An argument's interleaved channels are stored together.
fn unroll_channels(model: &Model, work: &Work, tiling: &mut Tiling) {
    if let Some((dim, channels)) = model.nodes[work.node].interleaved
        && may_unroll(work, dim)
        && tiling.across != Some(dim)
    {
        tiling.unrolled[dim] = channels.clamp(1, 2 * FEW) as u8;
    }
}

fn first_block(model: &Model, work: &Work, dense: usize) -> Tiling {
    let mut tiling = Tiling::PLAIN;
    let across = work
        .axis(dense)
        .filter(|it| it.id < FIRST_RANGE)
        .or(work.long_domains().next());
    tiling.across = across.map(|it| it.id);
    if let (Some(parts), Some(outermost)) = (factoring::gpu_parts(model, work), work.ranges.last())
    {
        tiling.cut[outermost.id] = ((outermost.extent + parts - 1) / parts) as i32;
        return tiling;
    }
    work.domains.iter().for_each(|it| tiling.cut[it.id] = 1);
    unroll_channels(model, work, &mut tiling);
    let others = work
        .long_domains()
        .filter(|it| Some(it.id) != tiling.across);
    let (threaded, mut left) = (
        Vec::from_iter(across.into_iter().chain(others).take(3)),
        FIRST_BLOCK,
    );
    for (place, axis) in threaded.iter().enumerate() {
        let most = if place == 0 && threaded.len() > 1 {
            WARP_LANES as i32
        } else {
            left
        };
        let threads = power_at_most(2 * axis.extent - 1).min(most).min(left);
        tiling.cut[axis.id] = if place == 2 {
            threads.min(MAX_BLOCK_DEPTH as i32)
        } else {
            threads
        };
        left /= tiling.cut[axis.id];
    }
    tiling
}

/// Gives a tiling the loop of a level, if it lacks it.
pub fn provide(model: &Model, work: &Work, tiling: &mut Tiling, level: Level) {
    match level {
        Level::Chunk if model.machine.is_gpu && tiling.chunk == 0 => {
            tiling.chunk = FIRST_SHARED_CHUNK
        }
        _ if model.machine.is_gpu => {}
        Level::Step if tiling.step == 0 => tiling.step = 1,
        Level::Run if tiling.run == 0 => tiling.run = FIRST_RUN,
        Level::Sweep if tiling.swept == 0 && tiling.across != Some(FIRST_RANGE) => {
            tiling.swept = work.ranges.len()
        }
        Level::Chunk if tiling.chunk == 0 => {
            (tiling.chunk, tiling.swept) = (FIRST_CHUNK, tiling.swept.min(work.ranges.len() - 1));
        }
        _ => {}
    }
}

/// Gives a host the tile of a reduction that is to be computed in its tiles, if they have the same axes.
pub fn take_tile(model: &Model, work: &Work, tiling: &mut Tiling, reduction: &Work, tile: &Tiling) {
    let is_alike = work.ranges.is_empty()
        && work.domains.len() == reduction.domains.len()
        && work
            .domains
            .iter()
            .all(|it| it.is_fixed && reduction.axis(it.id).is_some())
        && tiling.packed == 1;
    if !is_alike || tile.swept > 0 {
        return;
    }
    for axis in work.long_domains().map(|it| it.id) {
        let mut span = if tile.across == Some(FIRST_RANGE) {
            tile.unrolled[axis].into()
        } else {
            tile.span(axis) as i32
        };
        if tiling.across == Some(axis) && !model.machine.is_gpu {
            span = span.max(2);
            tiling.lanes = tiling.lanes.min(1 << span.trailing_zeros()).max(2);
            span /= tiling.lanes;
        }
        tiling.unrolled[axis] = span.clamp(1, MOST_COPIES as i32) as u8;
    }
}

/// Unrolls nothing but channels.
pub fn roll_up(work: &Work, tiling: &mut Tiling) {
    work.axes()
        .filter(|it| it.extent > FEW)
        .for_each(|it| tiling.unrolled[it.id] = 1);
}
