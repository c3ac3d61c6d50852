//! The directives for a GPU. A thread computes one tile in its registers, a block is a task, and a member
//! is in shared memory or in a thread's registers.

use super::script::{Loops, Script};
use super::{Writer, factoring};
use crate::cost::loops::{Setting, task_points};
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
        return factoring::on_gpu(
            writer.script,
            (&model.nodes[work.node], work),
            stage,
            parts,
            is_along_rows,
        );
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
    let counts = Vec::from_iter(axes.iter().map(|&it| tiling.cut[it].into()));
    // The loops that can hold a member.
    let mut homes = Vec::from_iter(
        [(Level::Task, &blocks), (Level::Tile, &threads)]
            .into_iter()
            .filter_map(|(level, names)| {
                Some((Place::At(anchor.def, level), names.first()?.clone()))
            }),
    );
    for (index, visit) in tree.visits.iter().enumerate().skip(1) {
        let work = &model.works[visit.def];
        let (stage, place) = (
            writer.stage(work.node),
            writer.pricer.state.places[work.node],
        );
        let Place::At(host, _) = place else {
            unreachable!("a kernel has only one definition at the root")
        };
        if writer.is_first_visit(tree, index) {
            let home = match visit.setting {
                Setting::Spanning(_) => Place::At(host, Level::Task),
                _ => place,
            };
            let home = homes.iter().find(|it| it.0 == home);
            let (_, name) = home.expect("a host is written before its members");
            let host = &model.works[host];
            let holder = writer.stage(host.node);
            let script = writer.script.on(holder, host.definition);
            let action = Action::ComputeAt(script.subject(), script.name(name));
            script.on(stage, 0).add(action)?;
            writer.lay_out(work.node)?;
            if visit.row_multiple > 1 {
                let script = writer.script.on(stage, 0);
                let dense = &script.plan.of(stage).dim_names[writer.pricer.state.dense[work.node]];
                script.add(Action::AlignStorage(script.name(dense), visit.row_multiple))?;
            }
        }
        match visit.setting {
            Setting::Spanning(_) => homes.extend(span(writer, visit, &axes)?),
            Setting::Registers => {
                let mut loops = Loops::of(writer.script, work, stage);
                let inside = writer.script.tile(&mut loops, work, &visit.loops.tiling)?;
                let order = [names(&inside), loops.ranges(), loops.domains()];
                writer.script.reorder(&order.concat())?;
                writer.script.expand(&inside, &visit.loops.tiling)?;
            }
            _ => share(writer, visit, &counts)?,
        }
    }
    Ok(())
}

/// Gives a definition its anchor's threads, which go along these axes, with only its innermost range inside
/// them. Returns the loops that can hold a member.
fn span(writer: &mut Writer, visit: &Visit, threaded: &[usize]) -> Result<Vec<(Place, String)>> {
    let (work, tiling) = (&writer.pricer.model.works[visit.def], &visit.loops.tiling);
    let (stage, script) = (writer.stage(work.node), &mut *writer.script);
    let mut loops = Loops::of(script, work, stage);
    let chunks = match loops.find(FIRST_RANGE).filter(|_| tiling.chunk > 0) {
        Some(range) => Some(script.split(range, "chunk", tiling.chunk.into())?),
        None => None,
    };
    let inside = script.tile(&mut loops, work, tiling)?;
    let threads = Vec::from_iter(threaded.iter().map(|&it| loops.take(it)));
    let mut inner = loops.ranges();
    let outer = inner.split_off(inner.len().min(1));
    let sweep = outer.first().cloned();
    let order = [
        names(&inside),
        inner,
        loops.domains(),
        threads.clone(),
        Vec::from_iter(chunks.clone()),
        outer,
    ];
    script.reorder(&order.concat())?;
    script.expand(&inside, tiling)?;
    script.add(Action::GpuThreads(script.names(&threads)))?;
    let homes = [(Level::Chunk, chunks), (Level::Sweep, sweep)].into_iter();
    Ok(Vec::from_iter(homes.filter_map(|(level, name)| {
        Some((Place::At(visit.def, level), name?))
    })))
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
    script.reorder(&[names(&inside), loops.ranges(), all.clone()].concat())?;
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
