//! Reductions with too few points to share out. Parts of their ranges get partial results.

use super::gpu;
use super::script::{Loops, Script};
use crate::cost::loops::task_points;
use crate::model::coords::FIRST_RANGE;
use crate::model::work::Work;
use crate::model::{Model, Node};
use crate::state::Tiling;
use halide_ir::{Action, StageId, WARP_LANES};
use halide_manifest::diagnostic::Result;

/// The blocks that fill a GPU, and the threads in each.
pub const GPU_PARTS: i64 = 256;
pub const GPU_THREADS: i64 = 256;
/// A definition with fewer points would leave most of a GPU idle.
const FEWEST_POINTS: f64 = 8192.0;
/// The iterations that make a part worth a block, and how many there must be for each point to merge.
const PART_WORK: f64 = 5000.0;
const WORK_PER_POINT: f64 = 8.0;
/// The most bytes of bins that are counted in shared memory, the blocks that then fill a GPU, and the
/// points that each thread loads before it counts them.
const SHARED_BINS_BYTES: f64 = 16384.0;
const BLOCKS_OF_BINS: i64 = 1024;
const POINTS_IN_FLIGHT: i64 = 2;
/// The lanes in which the partial results are cleared and merged.
const MERGED_LANES: i64 = 16;

/// How many parts a definition has on a GPU, if it must be factored to fill one.
pub fn gpu_parts(model: &Model, work: &Work) -> Option<i64> {
    let for_merge = work.iterations / model.nodes[work.node].points / WORK_PER_POINT;
    let parts = (for_merge.min(work.iterations / PART_WORK) as i64).min(GPU_PARTS);
    let is_narrow = work.iterations / work.steps() < FEWEST_POINTS;
    (work.may_factor && work.commutes && is_narrow && parts >= 4).then_some(parts)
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
    script.on(partial, 0).add(Action::ComputeRoot)?;
    Ok((partial, dim))
}

/// Factors the subject, and makes the update of the partial results the subject in its place. Returns
/// the loop over those.
pub fn on_cpu(
    script: &mut Script,
    loops: &Loops,
    model: &Model,
    work: &Work,
    tiling: &Tiling,
) -> Result<String> {
    let (outermost, merge) = (work.ranges[work.ranges.len() - 1].id, script.subject());
    let strip = script.split(
        loops.name(outermost),
        "strip",
        task_points(&model.machine, work, tiling, outermost),
    )?;
    let (partial, part) = factor(script, &strip, "part")?;
    let node = &model.nodes[work.node];
    if !node.whole.is_empty() && node.extent(0) >= MERGED_LANES {
        let bins = script.name(&script.plan.of(partial).dim_names[0]);
        script.add(Action::Vectorize(bins.clone(), MERGED_LANES))?;
        if script.on_handle(merge).loop_names().first() == Some(&bins.text) {
            script.add(Action::Vectorize(bins, MERGED_LANES))?;
        }
    }
    script.on(partial, 1);
    Ok(part)
}

/// The same for a GPU, with all the kernels. `is_along_rows` says that the innermost range reads along a
/// source's rows.
pub fn on_gpu(
    script: &mut Script,
    (node, work): (&Node, &Work),
    stage: StageId,
    parts: i64,
    is_along_rows: bool,
) -> Result<()> {
    let (def, loops) = ((stage, work.definition), Loops::of(script, work, stage));
    let last = work.ranges[work.ranges.len() - 1];
    let (innermost, outermost, extent) =
        (loops.name(FIRST_RANGE), loops.name(last.id), last.extent);
    let points = (work.iterations / work.steps()) as i64;
    let scatters = work.site_axes().0 >> FIRST_RANGE != 0;
    let has_few_bins =
        node.whole.len() == 1 && node.has_fixed_bins && node.total_bytes() <= SHARED_BINS_BYTES;
    if scatters && work.domains.is_empty() && work.ranges.len() > 1 && has_few_bins {
        return in_shared_bins(script, [innermost, outermost], extent);
    } else if points >= 2 * WARP_LANES {
        // Each point gets a warp that reads along its row, or else threads that each take a strip.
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
        return Ok(());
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
        script.on(each, 1);
    }
    let (partial, part) = by_strips(script, outermost, extent, parts)?;
    gpu::plain_kernel(script, (partial, 0), None)?;
    script.on(partial, 1);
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
        .try_for_each(|merge| gpu::plain_kernel(script, merge, None))
}

/// Each block counts a strip into bins of its own, in shared memory, and adds those to the subject's.
fn in_shared_bins(script: &mut Script, [across, down]: [&str; 2], rows: i64) -> Result<()> {
    let (merge, strips) = (script.subject(), BLOCKS_OF_BINS.min(rows));
    let strip = script.split(down, "strip", (rows + strips - 1) / strips)?;
    let (var, new) = (script.name(&strip), script.fresh_name("part"));
    let partial = script.add_stage(|result| Action::Rfactor { var, new, result })?;
    let bins = script.plan.of(partial).dim_names[0].clone();
    let spread = |script: &mut Script, name: &str, outside: &[String]| {
        script.split(name, "turn", GPU_THREADS)?;
        let mut order = script.loop_names();
        order.retain(|it| it != name && !outside.contains(it));
        script.reorder(&[&order[..], &[name.to_owned()], outside].concat())?;
        script.add(Action::GpuThreads(vec![script.name(name)]))
    };
    script.on_handle(merge).add(Action::Atomic)?;
    let own_bins = script.loop_names().into_iter().find(|it| *it != strip);
    let own_bins = own_bins.expect("the merge has a loop over the bins");
    spread(script, &own_bins, std::slice::from_ref(&strip))?;
    script.add(Action::GpuBlocks(vec![script.name(&strip)]))?;
    let level = script.name(&strip);
    script.on(partial, 0).add(Action::ComputeAt(merge, level))?;
    spread(script, &bins, &[])?;
    script.on(partial, 1).add(Action::Atomic)?;
    let run = script.split(across, "run", GPU_THREADS * POINTS_IN_FLIGHT)?;
    spread(script, across, &[])?;
    let mut turns = script.loop_names().into_iter();
    let turns = turns.next().filter(|it| *it != run);
    turns.map_or(Ok(()), |it| script.add(Action::UnrollAll(script.name(&it))))
}
