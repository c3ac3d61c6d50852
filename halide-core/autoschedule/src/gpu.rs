//! What is particular to a GPU: blocks, their price, and their directives.
//!
//! A thread computes one tile in its registers, a block is a task, and a member is in shared memory.

use super::coords::{Coord, FIRST_RANGE};
use super::cuts::{Account, Cut, Size};
use super::groups::Group;
use super::model::Model;
use super::script::{Loops, Script};
use super::tiles::Tile;
use super::work::{Def, Work};
use super::{Design, factoring};
use halide_ir::{
    ASSURED_SHARED_BYTES, Action, LoopKind, LoopRange, Source, StageId, TYPICAL_GPU, WARP_LANES,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Factor, Level, Step};

/// Below this many threads, a larger tile for each would leave the device idle.
pub const FEWEST_THREADS: f64 = 32_768.0;

/// The shapes of block that are worth pricing.
pub fn blocks(work: &Work, tile: &Tile) -> Vec<Cut> {
    let across = tile.across.and_then(|axis| work.axis(axis));
    let others = work.long_domains().filter(|it| Some(it.id) != tile.across);
    let threaded: Vec<_> = across.into_iter().chain(others).take(3).collect();
    let cut = |(mut left, width): (i64, i64)| {
        let mut sides = Vec::new();
        for (place, axis) in threaded.iter().enumerate() {
            let span = tile.span(axis.id);
            let enough = ((axis.extent + span - 1) / span) as u64;
            let most = if place == 0 && threaded.len() > 1 {
                width
            } else {
                left
            };
            // Some devices have few threads along their third axis.
            let threads = (enough.next_power_of_two() as i64)
                .min(most)
                .min(if place == 2 { 64 } else { left });
            left /= threads;
            sides.push((axis.id, Size::Points(threads * span)));
        }
        let rest = work
            .domains
            .iter()
            .filter(|it| threaded.iter().all(|own| own.id != it.id));
        sides.extend(rest.map(|it| (it.id, Size::Points(tile.span(it.id)))));
        Cut(sides)
    };
    [
        (128, WARP_LANES),
        (256, WARP_LANES),
        (64, WARP_LANES),
        (32, WARP_LANES),
    ]
    .map(cut)
    .to_vec()
}

/// The axes that have several threads in a block, and how many.
pub fn threads(cut: &Cut, tile: &Tile) -> Vec<(usize, i64)> {
    let counts = cut.0.iter().filter_map(|&(axis, size)| match size {
        Size::Points(points) => Some((axis, points / tile.span(axis))),
        Size::PerThread(_) => None,
    });
    counts.filter(|it| it.1 > 1).collect()
}

/// The price of a kernel, which is higher if it has too few threads at once.
pub fn price(account: &Account, reads: f64) -> f64 {
    if account.held > ASSURED_SHARED_BYTES as f64 {
        return f64::MAX / 4.0;
    }
    let multiprocessors = f64::from(TYPICAL_GPU.multiprocessors);
    let resident = (f64::from(TYPICAL_GPU.shared_bytes) / account.held.max(1.0))
        .floor()
        .min(TYPICAL_GPU.most_resident_blocks.into());
    let blocks = (account.tasks / multiprocessors).clamp(1.0, resident);
    let occupancy = (blocks * account.threads / f64::from(TYPICAL_GPU.busy_threads)).min(1.0);
    let spread = (account.tasks / multiprocessors).min(1.0);
    // The block's threads fill shared memory together, and then wait for each other.
    let sharing = if account.held > 0.0 {
        40.0 * account.tasks * account.threads
    } else {
        0.0
    };
    TYPICAL_GPU.launch_price
        + (account.work + reads + sharing) / (occupancy * spread).sqrt() / spread.sqrt().sqrt()
}

/// Whether a block's part of the stage has the same size in every call.
pub fn may_share(model: &Model, stage: StageId, place: &[Coord]) -> bool {
    let is_rigid = |it: &Coord| !it.is_elastic && !it.is_clamped && it.wild == 0;
    model.defs(stage).count() == 1 && !place.is_empty() && place.iter().all(is_rigid)
}

/// The definition whose threads can each keep their own points of this reduction in registers,
/// because it alone reads them, point by point.
pub fn held_by(design: &Design, group: &Group) -> Option<Def> {
    let (model, (stage, definition)) = (design.model, group.anchor);
    let (source, own) = (Source::Stage(stage), model.plan.of(stage));
    let is_free = model.machine.is_gpu && own.placed_by.is_none() && own.needs_storage.is_none();
    if !is_free || definition != 1 || own.nests.len() != 2 || model.is_output(stage) {
        return None;
    }
    let (uses, work, tile) = (
        &design.storage.uses[&source],
        model.work(group.anchor),
        &design.tiles[&group.anchor],
    );
    let host = uses.first()?.host;
    let is_own_point = |(dim, coord): (usize, &Coord)| coord.key() == Coord::along(dim).key();
    let is_pointwise = uses.iter().all(|it| {
        let is_same = it.access.coords.iter().enumerate().all(is_own_point) && it.access.guard == 0;
        it.host == host && (is_same || it.copies & 1 == 0)
    });
    let mut kernels = design
        .groups
        .iter()
        .filter(|it| it.anchor == host || it.anchor.0 == stage);
    // The host takes the shape of just one reduction.
    let mut others = design.storage.reaches[&host]
        .iter()
        .filter(|it| it.source != source);
    let is_alone =
        others.all(|it| !matches!(it.source, Source::Stage(id) if model.defs(id).count() > 1));
    (is_pointwise
        && is_alone
        && work.is_reduction()
        && model.defs(host.0).count() == 1
        && model.work(host).domains.len() == work.domains.len()
        && kernels.clone().count() == 3
        && kernels.all(|it| it.members.is_empty())
        && !threads(&group.account().cut, tile).is_empty()
        && factoring::parts(model, group.anchor, tile).is_none())
    .then_some(host)
}

pub fn kernel(script: &mut Script, design: &Design, group: &Group) -> Result<()> {
    let (model, def) = (design.model, group.anchor);
    // A reduction in this kernel's registers decides the shape of its tiles and blocks.
    let producers = design
        .storage
        .reaches
        .get(&def)
        .into_iter()
        .flatten()
        .map(|it| it.source);
    let reads = |group: &&Group| {
        producers
            .clone()
            .any(|it| it == Source::Stage(group.anchor.0))
    };
    let sums = design
        .groups
        .iter()
        .filter(reads)
        .find(|it| held_by(design, it) == Some(def));
    let shaping = sums.unwrap_or(group);
    let (mut tile, cut) = (
        design.tiles[&shaping.anchor].clone(),
        &shaping.account().cut,
    );
    tile.unrolled
        .retain(|it| sums.is_none() || it.0 < FIRST_RANGE);
    let tile = &tile;
    // A definition with no independent loop stays on the host, unless it can be factored.
    if factoring::on_gpu(script, design, def)? || cut.0.is_empty() {
        return Ok(());
    }
    let mut loops = Loops::of(script, model.work(def), def);
    let counts = threads(cut, tile);
    let mut blocks = Vec::new();
    for &(axis, size) in &cut.0 {
        blocks.push(match size {
            Size::Points(points @ 2..) => script.split(loops.name(axis), "block", points)?,
            _ => loops.take(axis),
        });
    }
    let inside = script.tile(&mut loops, tile)?;
    let threads: Vec<_> = counts.iter().map(|it| loops.take(it.0)).collect();
    let serial = [loops.ranges(), loops.domains(None)].concat();
    script.reorder(&[&inside[..], &serial, &threads, &blocks].concat())?;
    script.expand(&inside, tile)?;
    if blocks.len() > 3 {
        let rest = blocks.split_off(2);
        blocks.extend(script.fuse(&rest, "block")?);
    }
    script.add(Action::GpuBlocks(script.names(&blocks)))?;
    if !threads.is_empty() {
        script.add(Action::GpuThreads(script.names(&threads)))?;
    }
    let counts: Vec<_> = counts.iter().map(|it| it.1).collect();
    let host = script.handle(Source::Stage(def.0), def.1);
    if let Some(&Group {
        anchor: (stage, _), ..
    }) = sums
    {
        let script = script.on((stage, 0));
        script.add(Action::ComputeAt(host, script.name(&threads[0])))?;
        design.lay_out(script, stage)?;
        for def in model.defs(stage) {
            let own = if def.1 == 0 {
                tile
            } else {
                &design.tiles[&def]
            };
            let mut loops = Loops::of(script, model.work(def), def);
            let inside = script.tile(&mut loops, own)?;
            script.reorder(&[inside.clone(), loops.ranges(), loops.domains(None)].concat())?;
            script.expand(&inside, own)?;
        }
    }
    for member in &group.members {
        let script = script.on((member.stage, 0));
        script.add(Action::ComputeAt(host, script.name(&blocks[0])))?;
        design.lay_out(script, member.stage)?;
        share(script, design, member.stage, &counts)?;
    }
    Ok(())
}

/// Deals the tiles of a stage out among a block's threads, which have these extents.
fn share(script: &mut Script, design: &Design, stage: StageId, counts: &[i64]) -> Result<()> {
    let (def, tile) = ((stage, 0), &design.tiles[&(stage, 0)]);
    let mut loops = Loops::of(script, design.model.work(def), def);
    let inside = script.tile(&mut loops, tile)?;
    let mut all = Vec::from_iter(tile.across.map(|axis| loops.take(axis)));
    all.extend(loops.domains(None));
    script.reorder(&[&inside[..], &all].concat())?;
    script.expand(&inside, tile)?;
    let Some(flat) = script.fuse(&all, "point")?.filter(|_| !counts.is_empty()) else {
        return Ok(());
    };
    let mut order = vec![script.split(&flat, "turn", counts.iter().product())?];
    let mut threads = vec![flat.clone()];
    for axis in (1..counts.len()).rev() {
        threads.insert(
            1,
            script.split(&flat, "thread", counts[..axis].iter().product())?,
        );
    }
    order.extend(threads.clone());
    script.reorder(&order)?;
    script.add(Action::GpuThreads(script.names(&threads)))
}

/// Gives threads to a stage that the user computes at a block loop: as many as its host has.
pub fn inner_stage(script: &mut Script, design: &Design, stage: StageId) -> Result<()> {
    let (plan, own) = (&design.model.plan, design.model.plan.of(stage));
    let Some(Level::Loop {
        stage: host, name, ..
    }) = own.compute_level()
    else {
        return Ok(());
    };
    let ([nest], [_]) = (&plan.of(*host).nests[..], &own.nests[..]) else {
        return Ok(());
    };
    let Some(at) = nest
        .find(&name.text)
        .filter(|_| nest.specializations.is_empty())
    else {
        return Ok(());
    };
    let threads = nest.loops[at..]
        .iter()
        .rev()
        .filter(|it| it.kind.is_thread());
    let counts = threads.map(|each| {
        nest.steps.iter().find_map(|step| match step {
            Step::Split(split) if split.inner == each.axis => match split.factor {
                Factor::Constant(count) => Some(count),
                _ => None,
            },
            _ => None,
        })
    });
    match counts.collect::<Option<Vec<_>>>() {
        Some(counts) if matches!(nest.loops[at].kind, LoopKind::GpuBlock(_)) => {
            share(script, design, stage, &counts)
        }
        _ => Ok(()),
    }
}

/// Gives a thread to each point of a definition that the model has not priced. Neighbouring threads
/// differ in the loop `first`, or else in dimension 0.
pub fn plain_kernel(script: &mut Script, def: Def, first: Option<&String>) -> Result<()> {
    let (loops, nest) = (
        script.plan.pipeline.stage(def.0).loops(def.1),
        &script.plan.of(def.0).nests[def.1],
    );
    let domains = loops.iter().zip(&nest.names).rev();
    let domains = domains.filter(|(it, _)| matches!(it.1, LoopRange::Domain(_)));
    let mut domains: Vec<_> = domains.map(|(_, name)| name.clone()).collect();
    domains.sort_by_key(|name| Some(name) != first);
    let mut order = script.on(def).loop_names();
    order.retain(|name| !domains.contains(name));
    script.reorder(&[order, domains.clone()].concat())?;
    let Some(point) = script.fuse(&domains, "point")? else {
        return Ok(());
    };
    let block = script.split(&point, "block", 2 * WARP_LANES)?;
    script.add(Action::GpuBlocks(vec![script.name(&block)]))?;
    script.add(Action::GpuThreads(vec![script.name(&point)]))
}
