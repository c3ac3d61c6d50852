//! The directives for a GPU. A thread computes one tile in its registers, a block is a task, and a member
//! is in shared memory or in a thread's registers.

use super::script::{Loops, Script};
use super::{Writer, factoring};
use crate::cost::loops::task_points;
use crate::cost::tree::{Tree, Visit};
use crate::model::coords::FIRST_RANGE;
use crate::state::{Level, Place};
use halide_ir::{Action, LoopKind, LoopRange, StageId, WARP_LANES};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Factor, Step};

pub fn kernel(writer: &mut Writer, tree: &Tree) -> Result<()> {
    let (model, anchor) = (writer.pricer.model, &tree.visits[0]);
    let (work, tiling) = (&model.works[anchor.def], &anchor.loops.tiling);
    let stage = writer.stage(work.node);
    if let Some(parts) = factoring::gpu_parts(model, work) {
        let is_along_rows = writer.pricer.crosses(anchor.def, FIRST_RANGE);
        return factoring::on_gpu(writer.script, work, stage, parts, is_along_rows);
    }
    // A definition with no independent loop stays on the host.
    if work.domains.is_empty() {
        return Ok(());
    }
    let script = &mut *writer.script;
    let mut loops = Loops::of(script, work, stage);
    let mut axes = Vec::from_iter(work.domains.iter().map(|it| it.id));
    axes.sort_by_key(|&it| (tiling.across != Some(it), tiling.cut[it] == 1));
    let mut blocks = Vec::new();
    for &axis in &axes {
        blocks.push(match task_points(&model.machine, work, tiling, axis) {
            points @ 2.. => script.split(loops.name(axis), "block", points)?,
            _ => loops.take(axis),
        });
    }
    let inside = script.tile(&mut loops, work, tiling)?;
    axes.retain(|&it| tiling.cut[it] > 1);
    let threads = Vec::from_iter(axes.iter().map(|&it| loops.take(it)));
    script.reorder(
        &[
            names(&inside),
            loops.ranges(),
            loops.domains(),
            threads.clone(),
            blocks.clone(),
        ]
        .concat(),
    )?;
    script.expand(&inside, tiling)?;
    if blocks.len() > 3 {
        let rest = blocks.split_off(2);
        blocks.extend(script.fuse(&rest, "block")?);
    }
    script.add(Action::GpuBlocks(script.names(&blocks)))?;
    if !threads.is_empty() {
        script.add(Action::GpuThreads(script.names(&threads)))?;
    }
    let (host, counts) = (
        script.subject(),
        Vec::from_iter(axes.iter().map(|&it| tiling.cut[it].into())),
    );
    for (index, visit) in tree.visits.iter().enumerate().skip(1) {
        let work = &model.works[visit.def];
        let (stage, is_shared) = (
            writer.stage(work.node),
            matches!(
                writer.pricer.state.places[work.node],
                Place::At(_, Level::Task)
            ),
        );
        if writer.is_first_visit(tree, index) {
            let level = writer
                .script
                .name(if is_shared { &blocks[0] } else { &threads[0] });
            writer
                .script
                .on(stage, 0)
                .add(Action::ComputeAt(host, level))?;
            writer.lay_out(work.node)?;
        }
        if is_shared {
            share(writer, visit, &counts)?;
            continue;
        }
        let mut loops = Loops::of(writer.script, work, stage);
        let inside = writer.script.tile(&mut loops, work, &visit.loops.tiling)?;
        writer
            .script
            .reorder(&[names(&inside), loops.ranges(), loops.domains()].concat())?;
        writer.script.expand(&inside, &visit.loops.tiling)?;
    }
    Ok(())
}

fn names(inside: &[(usize, String)]) -> Vec<String> {
    inside.iter().map(|it| it.1.clone()).collect()
}

/// Deals the tiles of a stage out among a block's threads, which have these extents.
fn share(writer: &mut Writer, visit: &Visit, counts: &[i64]) -> Result<()> {
    let (work, tiling) = (&writer.pricer.model.works[visit.def], &visit.loops.tiling);
    let (stage, script) = (writer.stage(work.node), &mut *writer.script);
    let mut loops = Loops::of(script, work, stage);
    let inside = script.tile(&mut loops, work, tiling)?;
    let mut all = Vec::from_iter(tiling.across.map(|axis| loops.take(axis)));
    all.extend(loops.domains());
    script.reorder(&[names(&inside), all.clone()].concat())?;
    script.expand(&inside, tiling)?;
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
pub fn pinned(writer: &mut Writer, tree: &Tree) -> Result<()> {
    let model = writer.pricer.model;
    let (plan, own) = (
        &model.plan,
        model
            .plan
            .of(writer.stage(model.works[tree.visits[0].def].node)),
    );
    let Some(halide_schedule::Level::Loop {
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
            share(writer, &tree.visits[0], &counts)
        }
        _ => Ok(()),
    }
}

/// Gives a thread to each point of a definition that the model has not priced. Neighbouring threads
/// differ in the loop `first`, or else in dimension 0.
pub fn plain_kernel(
    script: &mut Script,
    def: (StageId, usize),
    first: Option<&String>,
) -> Result<()> {
    let (loops, nest) = (
        script.plan.pipeline.stage(def.0).loops(def.1),
        &script.plan.of(def.0).nests[def.1],
    );
    let domains = loops.iter().zip(&nest.names).rev();
    let domains = domains.filter(|(it, _)| matches!(it.1, LoopRange::Domain(_)));
    let mut domains: Vec<_> = domains.map(|(_, name)| name.clone()).collect();
    domains.sort_by_key(|name| Some(name) != first);
    let mut order = script.on(def.0, def.1).loop_names();
    order.retain(|name| !domains.contains(name));
    script.reorder(&[order, domains.clone()].concat())?;
    let Some(point) = script.fuse(&domains, "point")? else {
        return Ok(());
    };
    let block = script.split(&point, "block", 2 * WARP_LANES)?;
    script.add(Action::GpuBlocks(vec![script.name(&block)]))?;
    script.add(Action::GpuThreads(vec![script.name(&point)]))
}
