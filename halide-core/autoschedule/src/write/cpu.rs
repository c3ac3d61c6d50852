//! The directives for a CPU: the loops of each definition in a group, and the members' places in them.

use super::script::{Loops, Script};
use super::{Writer, factoring};
use crate::cost::loops::{following, task_points, tile_order};
use crate::cost::traffic::{prefetched, scanned};
use crate::cost::tree::{Tree, Visit};
use crate::model::Model;
use crate::model::coords::FIRST_RANGE;
use crate::model::work::Work;
use crate::state::{Level, Place, Tiling};
use halide_ir::{Action, Handle, StageId};
use halide_manifest::diagnostic::Result;
use halide_schedule::Plan;

/// Storage of up to this many bytes may be kept in registers, and is left where it is.
const REGISTER_BYTES: f64 = 2048.0;

/// How far a scan's prefetches lead it.
const ROWS_AHEAD: i64 = 8;

/// The name of the tasks that siblings share.
pub const SHARED_LOOP: &str = "joint_task";

/// A definition that has been given its loops.
struct Host {
    handle: Handle,
    /// The name of each level's loop.
    levels: [Option<String>; Level::ALL.len()],
}

pub fn group(writer: &mut Writer, tree: &Tree) -> Result<()> {
    let (model, state, mut hosts) = (writer.pricer.model, writer.pricer.state, Vec::new());
    for (index, visit) in tree.visits.iter().enumerate() {
        let work = &model.works[visit.def];
        let stage = writer.stage(work.node);
        if writer.is_first_visit(tree, index) {
            place(writer, tree, &hosts, visit)?;
            writer.lay_out(work.node)?;
        }
        let is_root = state.places[work.node] == Place::Root;
        let mut tiling = visit.loops.tiling;
        if is_root && index > 0 {
            let anchor = &tree.visits[0];
            let leader = (&model.works[anchor.def], &anchor.loops.tiling);
            tiling = following(&model.machine, (work, tiling), leader).expect("it has been priced");
        }
        let holds_tiles = state.places.contains(&Place::At(visit.def, Level::Tile));
        let mut host = nest(writer.script, model, work, stage, &tiling, holds_tiles)?;
        if is_root && state.followers(tree.visits[0].def).next().is_some() {
            rename_tasks(writer.script, &mut host)?;
        }
        hosts.push(host);
    }
    for (visit, host) in tree.visits.iter().zip(&hosts) {
        if let Some(leader) = visit.loops.tiling.leader {
            let level = match state.places[model.works[visit.def].node] {
                Place::Root => Level::Task,
                _ => Level::Tile,
            };
            let name = host.levels[level as usize]
                .as_ref()
                .expect("it has been priced");
            let script = writer.script.on_handle(host.handle);
            script.add(Action::ComputeWith(
                host_of(tree, &hosts, leader).handle,
                script.name(name),
            ))?;
        }
    }
    prefetch(
        writer,
        &hosts[0],
        Level::Step,
        &prefetched(writer.pricer, tree),
        1,
    )?;
    for (index, host) in hosts.iter().enumerate() {
        let nodes = scanned(writer.pricer, tree, index);
        prefetch(writer, host, Level::Sweep, &nodes, ROWS_AHEAD)?;
    }
    Ok(())
}

fn prefetch(
    writer: &mut Writer,
    host: &Host,
    level: Level,
    nodes: &[usize],
    ahead: i64,
) -> Result<()> {
    let Some(name) = &host.levels[level as usize] else {
        return Ok(());
    };
    for source in nodes.iter().filter_map(|&it| writer.sources[it]) {
        let script = writer.script.on_handle(host.handle);
        let (source, var) = (script.handle(source, 0), script.name(name));
        script.add(Action::Prefetch { source, var, ahead })?;
    }
    Ok(())
}

/// Loops that are shared must have the same name.
fn rename_tasks(script: &mut Script, host: &mut Host) -> Result<()> {
    let old = host.levels[Level::Task as usize].clone();
    for level in host.levels.iter_mut().filter(|it| **it == old) {
        *level = Some(SHARED_LOOP.to_owned());
    }
    script.add(Action::Rename {
        var: script.name(&old.expect("siblings share tasks")),
        new: script.name(SHARED_LOOP),
    })
}

fn host_of<'a>(tree: &Tree, hosts: &'a [Host], def: usize) -> &'a Host {
    let place = tree.visits.iter().position(|it| it.def == def);
    &hosts[place.expect("a host is in its member's group")]
}

fn place(writer: &mut Writer, tree: &Tree, hosts: &[Host], visit: &Visit) -> Result<()> {
    let node = writer.pricer.model.works[visit.def].node;
    let Place::At(host, level) = writer.pricer.state.places[node] else {
        unreachable!("a member is in a loop")
    };
    let outermost = writer.pricer.state.outermost(writer.pricer.model, host);
    let (host, outermost) = (host_of(tree, hosts, host), host_of(tree, hosts, outermost));
    let stage = writer.stage(node);
    let script = writer.script.on(stage, 0);
    if let Some(task) = outermost.levels[Level::Task as usize]
        .as_ref()
        .filter(|_| level != Level::Task)
    {
        let (anchor, task) = (outermost.handle, script.name(task));
        if visit.slides {
            script.add(Action::StoreAt(anchor, task))?;
        } else if !visit.course.is_wild && visit.stored_bytes > REGISTER_BYTES {
            script.add(Action::HoistStorage(anchor, task))?;
        }
    }
    let name = host.levels[level as usize]
        .as_ref()
        .expect("the state has been priced");
    script.add(Action::ComputeAt(host.handle, script.name(name)))
}

/// Gives a definition the loops that [`crate::cost::loops`] priced.
fn nest(
    script: &mut Script,
    model: &Model,
    work: &Work,
    stage: StageId,
    tiling: &Tiling,
    holds_tiles: bool,
) -> Result<Host> {
    let mut loops = Loops::of(script, work, stage);
    let mut levels: [Option<String>; Level::ALL.len()] = Default::default();
    let tasks = tasks(script, &mut loops, model, work, tiling)?;
    let (along, down) = tiling.directions(work);
    let steps = [
        (down, tiling.step, Level::Step, "step"),
        (along, tiling.run, Level::Run, "run"),
    ];
    for (axis, tiles, level, role) in steps {
        if let (Some(axis), 2..) = (axis, tiles) {
            levels[level as usize] =
                Some(script.split(loops.name(axis), role, tiling.span(axis) * i64::from(tiles))?);
        }
    }
    if tiling.chunk > 0 && tiling.swept < work.ranges.len() {
        levels[Level::Chunk as usize] =
            Some(script.split(loops.name(FIRST_RANGE), "chunk", tiling.chunk.into())?);
    }
    // `vectorize` alone makes the innermost loop's tile.
    let innermost = match work.ranges.len() > tiling.swept {
        true => Some(FIRST_RANGE),
        false => tile_order(work, tiling).last().copied(),
    };
    let is_plain = tiling.unrolled.iter().all(|&it| it == 1)
        && tiling.packed == 1
        && tiling.across == innermost;
    let is_plain = is_plain && (!holds_tiles || tiling.across == Some(FIRST_RANGE));
    let inside = if is_plain {
        Vec::new()
    } else {
        script.tile(&mut loops, work, tiling)?
    };

    let mut order = Vec::from_iter(tasks.iter().rev().cloned());
    if let (Some(down), 1) = (down, tiling.step) {
        levels[Level::Step as usize] = Some(loops.take(down));
    }
    order.extend(
        [Level::Step, Level::Run]
            .into_iter()
            .filter_map(|it| levels[it as usize].clone()),
    );
    let name_of = |axis: usize| loops.find(axis).map(str::to_owned);
    let (fixed, others): (Vec<_>, Vec<_>) = tile_order(work, tiling)
        .into_iter()
        .partition(|&it| work.axis(it).is_some_and(|it| it.is_fixed));
    order.extend(others.into_iter().filter_map(name_of));
    let (inner, swept) = work.ranges.split_at(work.ranges.len() - tiling.swept);
    order.extend(swept.iter().rev().filter_map(|it| name_of(it.id)));
    levels[Level::Sweep as usize] = order.last().cloned();
    order.extend(fixed.into_iter().filter_map(name_of));
    levels[Level::Tile as usize] = order.last().cloned();
    for range in inner.iter().rev() {
        order.extend(
            levels[Level::Chunk as usize]
                .clone()
                .filter(|_| range.id == FIRST_RANGE),
        );
        order.extend(name_of(range.id));
    }
    order.extend(inside.iter().rev().map(|it| it.1.clone()));
    order.reverse();
    script.reorder(&order)?;
    match tiling.across.filter(|_| is_plain) {
        Some(axis) => script.add(Action::Vectorize(
            script.name(loops.name(axis)),
            tiling.lanes.into(),
        ))?,
        None => script.expand(&inside, tiling)?,
    }
    // A loop with one task wakes no thread, and a larger call than was estimated has more.
    let task = script.fuse(&tasks, "task")?;
    if let Some(task) = &task {
        script.add(Action::Parallel(script.name(task)))?;
    }
    // A task may have taken the only loop of a tile.
    for level in levels
        .iter_mut()
        .filter(|it| it.as_ref().is_some_and(|it| tasks.contains(it)))
    {
        level.clone_from(&task);
    }
    levels[Level::Task as usize] = task;
    if tiling.streams {
        script.add(Action::StreamStores)?;
    }
    Ok(Host {
        handle: script.subject(),
        levels,
    })
}

/// Splits off the loops over tasks, and returns them from the innermost.
fn tasks(
    script: &mut Script,
    loops: &mut Loops,
    model: &Model,
    work: &Work,
    tiling: &Tiling,
) -> Result<Vec<String>> {
    if tiling.is_factored(work) {
        return Ok(vec![factoring::on_cpu(script, loops, model, work, tiling)?]);
    }
    let (along, down) = tiling.directions(work);
    let mut axes = Vec::from_iter(
        work.domains
            .iter()
            .map(|it| it.id)
            .filter(|&it| tiling.cut[it] != 0),
    );
    axes.sort_by_key(|&it| (Some(it) != down, Some(it) != along));
    let mut tasks = Vec::new();
    for axis in axes {
        let (role, tiles) = match Some(axis) {
            it if it == down => ("strip", tiling.step),
            it if it == along => ("column", tiling.run),
            _ => ("part", 0),
        };
        if tiling.cut[axis] < 0 {
            tasks.push(script.split_per_thread(loops.name(axis), (-tiling.cut[axis]).into())?);
            continue;
        }
        tasks.push(match task_points(&model.machine, work, tiling, axis) {
            1 if tiles == 0 => loops.take(axis),
            points => script.split(loops.name(axis), role, points)?,
        });
    }
    Ok(tasks)
}

/// Whether a stage that the user placed runs on a CPU, and not in each lane or each copy of a body.
pub fn has_room_for_vectors(plan: &Plan, mut stage: StageId) -> bool {
    for _ in 0..plan.stages.len() {
        let Some(halide_schedule::Level::Loop {
            stage: host, name, ..
        }) = plan.of(stage).compute_level()
        else {
            return plan.of(stage).compute_level().is_some()
                || plan.pipeline.output_of(stage).is_some();
        };
        for nest in plan.of(*host).nests.iter().flat_map(|it| it.variants()) {
            let around = nest
                .find(&name.text)
                .map_or(&[][..], |at| &nest.loops[..=at]);
            if around.iter().any(|it| it.is_expanded() || it.kind.is_gpu()) {
                return false;
            }
        }
        stage = *host;
    }
    false
}
