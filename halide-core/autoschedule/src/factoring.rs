//! Reductions with too few points to share out. Parts of their ranges get partial results.

use super::Design;
use super::coords::FIRST_RANGE;
use super::gpu;
use super::model::Model;
use super::script::Script;
use super::tiles::Tile;
use super::work::{Def, Work};
use halide_ir::{Action, LoopRange, Source, StageId, WARP_LANES};
use halide_manifest::diagnostic::Result;

/// The parts that keep a CPU's threads evenly busy, and the work that makes one worth a thread.
const CPU_PARTS: i64 = 32;
const PART_WORK: f64 = 50_000.0;
/// The blocks that fill a GPU, and the threads in each.
const GPU_PARTS: i64 = 256;
const GPU_THREADS: i64 = 256;

/// How many parts the definition is worth, if it may be factored and its own points are too few.
pub fn parts(model: &Model, def: Def, tile: &Tile) -> Option<i64> {
    let work = model.work(def);
    let (enough_points, most) = match tile.across {
        _ if model.machine.is_gpu => (super::gpu::FEWEST_THREADS / 4.0, GPU_PARTS),
        Some(..FIRST_RANGE) => (8.0 * tile.lanes as f64, CPU_PARTS),
        _ => (8.0, CPU_PARTS),
    };
    let loops = model.plan.pipeline.stage(def.0).loops(def.1);
    let is_plain = loops.iter().all(|(_, range)| match range {
        LoopRange::Range { start, end, .. } => [start, end]
            .iter()
            .all(|it| !it.has_reads() && !it.has_folds()),
        LoopRange::Domain(_) => true,
    });
    let is_rectangular = work.domains.iter().all(|axis| axis.is_fixed);
    // The merge visits every point once for each part.
    let for_merge = work.iterations / model.sizes.points(Source::Stage(def.0)) / 8.0;
    let for_work = tile.price / PART_WORK;
    let parts = (for_merge.min(for_work) as i64).min(most);
    let is_narrow = work.iterations / work.steps() < enough_points;
    let has_room = model.plan.pipeline.stage(def.0).vars.len() + 2 <= FIRST_RANGE;
    (work.commutes
        && !work.ranges.is_empty()
        && is_plain
        && is_rectangular
        && is_narrow
        && has_room
        && parts >= 4)
        .then_some(parts)
}

/// Factors a range of the subject, whose inner part keeps its name, into `parts` strips.
fn by_strips(
    script: &mut Script,
    range: &str,
    extent: i64,
    parts: i64,
) -> Result<(StageId, String)> {
    let strip = script.split(range, "strip", (extent + parts - 1) / parts)?;
    factor(script, &strip, "part")
}

fn factor(script: &mut Script, name: &str, stem: &str) -> Result<(StageId, String)> {
    let (var, new) = (script.name(name), script.name(&script.fresh(stem)));
    let dim = new.text.clone();
    let partial = script.add_stage(|result| Action::Rfactor { var, new, result })?;
    script.on((partial, 0)).add(Action::ComputeRoot)?;
    Ok((partial, dim))
}

fn ends(work: &Work) -> (&str, &str, i64) {
    let outermost = &work.ranges[work.ranges.len() - 1];
    (&work.ranges[0].name, &outermost.name, outermost.extent)
}

/// Factors the definition if that pays, and says whether it did.
pub fn on_cpu(script: &mut Script, design: &Design, def: Def) -> Result<bool> {
    let (model, work, tile) = (design.model, design.model.work(def), &design.tiles[&def]);
    let is_across_points = tile.across.is_some_and(|axis| axis < FIRST_RANGE);
    let Some(parts) = parts(model, def, tile) else {
        return Ok(false);
    };
    let (innermost, outermost, extent) = ends(work);
    let (partial, part) = by_strips(script.on(def), outermost, extent, parts)?;
    let bins = model
        .plan
        .of(def.0)
        .dim_names
        .first()
        .filter(|_| model.sizes.extent(def.0, 0) >= 16);
    if let Some(bins) = bins {
        script.add(Action::Vectorize(script.name(bins), 16))?;
        let merge = &script.plan.of(def.0).nests[def.1];
        if merge
            .loops
            .last()
            .is_some_and(|it| merge.names[it.axis] == *bins)
        {
            let bins = script.name(bins);
            script.on(def).add(Action::Vectorize(bins, 16))?;
        }
    }
    let script = script.on((partial, 1));
    let across = tile
        .across
        .filter(|_| is_across_points)
        .and_then(|it| work.axis(it));
    let others = work.domains.iter().filter(|it| Some(it.id) != tile.across);
    let order = across.into_iter().chain(&work.ranges).chain(others);
    let order: Vec<_> = order
        .map(|it| it.name.clone())
        .chain([part.clone()])
        .collect();
    script.reorder(&order)?;
    script.add(Action::Parallel(script.name(&part)))?;
    let vectorized = across.map_or(innermost, |axis| &axis.name);
    match tile.across {
        Some(_) => script.add(Action::Vectorize(script.name(vectorized), tile.lanes))?,
        None if tile.span(FIRST_RANGE) > 1 => {
            script.add(Action::Unroll(script.name(innermost), 8))?
        }
        None => {}
    }
    Ok(true)
}

/// The same for a GPU.
pub fn on_gpu(script: &mut Script, design: &Design, def: Def) -> Result<bool> {
    let work = design.model.work(def);
    let Some(parts) = parts(design.model, def, &design.tiles[&def]) else {
        return Ok(false);
    };
    let (innermost, outermost, extent) = ends(work);
    let points = (work.iterations / work.steps()) as i64;
    let scatters = work.site.0 >> FIRST_RANGE != 0;
    script.on(def);
    if points >= 2 * WARP_LANES {
        // Each point gets a warp that reads along its row, or else threads that each take a strip.
        let is_along_rows = design.storage.bodies[&def].transposed == Some(FIRST_RANGE);
        let (partial, dim) = if is_along_rows && !scatters {
            script.split(innermost, "turn", WARP_LANES)?;
            factor(script, innermost, "thread")?
        } else {
            by_strips(
                script,
                outermost,
                extent,
                parts.min(GPU_PARTS * GPU_THREADS / points),
            )?
        };
        gpu::plain_kernel(script, (partial, 0), None)?;
        gpu::plain_kernel(script, (partial, 1), Some(&dim).filter(|_| is_along_rows))?;
        gpu::plain_kernel(script, def, None)?;
        return Ok(true);
    }
    // A block takes a strip. Its threads scatter atomically, or else each has a result of its own.
    let turns = script.split(innermost, "turn", GPU_THREADS)?;
    let (outermost, extent) = match work.ranges.len() {
        1 => (&*turns, (extent + GPU_THREADS - 1) / GPU_THREADS),
        _ => (outermost, extent),
    };
    let (mut merges, mut threads) = (vec![def], innermost.to_owned());
    if !scatters {
        let each;
        (each, threads) = factor(script, innermost, "thread")?;
        gpu::plain_kernel(script, (each, 0), None)?;
        merges.push((each, 1));
        script.on((each, 1));
    }
    let (partial, part) = by_strips(script, outermost, extent, parts)?;
    gpu::plain_kernel(script, (partial, 0), None)?;
    script.on((partial, 1));
    if scatters {
        script.add(Action::Atomic)?;
    }
    let mut order = script.loop_names();
    order.retain(|name| ![&threads, &part].contains(&name));
    script.reorder(&[order, vec![threads.clone(), part.clone()]].concat())?;
    script.add(Action::GpuBlocks(vec![script.name(&part)]))?;
    script.add(Action::GpuThreads(vec![script.name(&threads)]))?;
    merges
        .into_iter()
        .try_for_each(|merge| gpu::plain_kernel(script, merge, None))?;
    Ok(true)
}
