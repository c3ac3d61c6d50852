//! Writes the directives for a CPU: each group's placements, and the loops of every definition.

use super::choices::Knob;
use super::coords::FIRST_RANGE;
use super::cuts::Size;
use super::groups::{Group, Member};
use super::script::{Loops, Script};
use super::tiles::Tile;
use super::{Design, factoring, near};
use halide_ir::{Action, Cache, Set, Source, StageId};
use halide_manifest::diagnostic::Result;
use halide_schedule::Level;

/// A stage whose price is less is not cut into tasks.
const SMALL_WORK: f64 = 20_000.0;

pub fn group(script: &mut Script, design: &Design, group: &Group) -> Result<()> {
    let (model, def) = (design.model, group.anchor);
    let (mut tile, account) = (design.tiles[&def].clone(), group.account());
    if factoring::on_cpu(script, design, def)? {
        return Ok(());
    }
    let step = group
        .down
        .map_or(1, |down| granted(1, wishes(design, group, down, true)));
    if let Some(down) = group.down {
        fit(&mut tile, down, step as f64);
    }
    let mut loops = Loops::of(script, model.work(def), def);
    // The stages behind a list or a value are a call's main work, as its outputs are.
    let is_main = model.is_output(def.0) || model.plan.pipeline.duty_of(def.0).is_some();
    let is_small = tile.price < SMALL_WORK && group.members.is_empty() && !is_main;
    let mut tasks = Vec::new();
    for &(axis, size) in account.cut.0.iter().filter(|_| !is_small) {
        let is_down = group.down == Some(axis);
        let first = if is_down { step } else { 1 };
        let multiple = granted(first, wishes(design, group, axis, false));
        tasks.push(match size {
            Size::Points(1) if multiple == 1 && !is_down => loops.take(axis),
            Size::Points(points) => {
                let is_whole = points >= model.work(def).extent(axis);
                let points =
                    (points + if is_whole { multiple - 1 } else { multiple / 2 }) / multiple;
                let role = if is_down { "strip" } else { "column" };
                script.split(loops.name(axis), role, points.max(1) * multiple)?
            }
            Size::PerThread(pieces) => script.split_per_thread(loops.name(axis), pieces)?,
        });
    }
    let is_stepped = group.members.iter().any(|it| it.motion.is_some());
    let mut steps = None;
    if let Some(down) = group
        .down
        .filter(|&down| is_stepped && step > tile.span(down))
    {
        steps = Some(script.split(loops.name(down), "step", step)?);
    }
    let outside: Vec<_> = steps.iter().chain(&tasks).cloned().collect();
    let tiles = model.chosen(Knob::Near, def.0).unwrap_or(0);
    let near = match tiles {
        1.. => near::members(design, group, &tile),
        _ => Set::default(),
    };
    let across = tile.across.filter(|_| !near.is_empty());
    let run = across
        .filter(|_| tiles > 1)
        .map(|axis| script.split(loops.name(axis), "run", tiles * tile.span(axis)))
        .transpose()?;
    nest(
        script,
        &mut loops,
        &tile,
        run.as_slice(),
        group.down,
        &outside,
    )?;
    let run = run.or(across.map(|axis| loops.name(axis).to_owned()));
    let steps = steps.or(group
        .down
        .filter(|_| is_stepped)
        .map(|it| loops.name(it).to_owned()));
    let task = script.fuse(&tasks, "task")?;
    // A loop with one task wakes no thread, and a larger call than was estimated has more.
    if let Some(task) = &task {
        script.add(Action::Parallel(script.name(task)))?;
    }
    if streams(design, def.0, &tile) {
        script.add(Action::StreamStores)?;
    }

    if let Some(steps) = steps
        .as_ref()
        .filter(|_| model.chosen(Knob::Prefetch, def.0) == Some(1))
    {
        for source in distant_sources(design, group) {
            let (source, var) = (script.handle(source, 0), script.name(steps));
            script.add(Action::Prefetch {
                source,
                var,
                ahead: 1,
            })?;
        }
    }

    let host = script.handle(Source::Stage(def.0), def.1);
    for member @ &Member { stage, .. } in &group.members {
        let script = script.on((stage, 0));
        let task = script.name(task.as_deref().expect("a group with members has tasks"));
        let run = run.as_ref().filter(|_| near.contains(&stage));
        match (run, member.motion, &steps) {
            (Some(run), ..) => script.add(Action::ComputeAt(host, script.name(run)))?,
            (_, Some(_), Some(steps)) => {
                let outer = if member.overlaps {
                    Action::StoreAt
                } else {
                    Action::HoistStorage
                };
                script.add(outer(host, task))?;
                script.add(Action::ComputeAt(host, script.name(steps)))?;
            }
            _ => script.add(Action::ComputeAt(host, task))?,
        }
        design.lay_out(script, stage)?;
        let rows = match (run, group.down) {
            (Some(_), Some(down)) => {
                let dim = member
                    .place
                    .iter()
                    .flatten()
                    .position(|it| it.follows(down));
                dim.map(|dim| (dim, tile.span(down) as f64))
            }
            _ => member
                .motion
                .map(|(dim, speed)| (dim, speed.abs() * step as f64)),
        };
        inner_stage(script, design, stage, rows)?;
    }
    Ok(())
}

/// What the sliding members of a group read from outside it, and is too large for a core's cache.
fn distant_sources(design: &Design, group: &Group) -> Vec<Source> {
    let model = design.model;
    let is_outside = |source: Source| match source {
        Source::Stage(stage) => {
            stage != group.anchor.0 && design.groups.iter().any(|it| it.anchor.0 == stage)
        }
        other => matches!(other, Source::Input(_)),
    };
    let sliders = group.members.iter().filter(|it| it.motion.is_some());
    let mut sources = Vec::new();
    for def in sliders.flat_map(|it| model.defs(it.stage)) {
        for access in design.storage.reaches.get(&def).into_iter().flatten() {
            let source = access.source;
            if is_outside(source)
                && overflows(
                    model.bytes(source),
                    model.machine.description.caches.private,
                )
                && !sources.contains(&source)
            {
                sources.push(source);
            }
        }
    }
    sources
}

/// The points of one of the anchor's axes that make a whole tile of each definition in the group, or
/// of each that runs at every step. The costliest come first.
fn wishes(design: &Design, group: &Group, axis: usize, at_each_step: bool) -> Vec<i64> {
    let own = &design.tiles[&group.anchor];
    let mut wishes = vec![(own.span(axis), own.price)];
    for member in group
        .members
        .iter()
        .filter(|it| it.motion.is_some() || !at_each_step)
    {
        let place = member
            .place
            .iter()
            .flatten()
            .map(|it| it.slopes[axis].abs());
        let Some((dim, speed)) = place.enumerate().find(|it| it.1 != 0.0) else {
            continue;
        };
        for tile in design
            .model
            .defs(member.stage)
            .map(|def| &design.tiles[&def])
        {
            let points = (tile.span(dim) as f64 / speed).ceil() as i64;
            let most = if at_each_step { 16 } else { 64 };
            wishes.push((if points > most { 1 } else { points }, tile.price));
        }
    }
    wishes.sort_by(|a, b| b.1.total_cmp(&a.1));
    wishes.into_iter().map(|it| it.0).collect()
}

/// Meets each wish that is a multiple of those before it.
fn granted(first: i64, wishes: Vec<i64>) -> i64 {
    let grant = |so_far: i64, wish: i64| if wish % so_far == 0 { wish } else { so_far };
    wishes.into_iter().fold(first, grant)
}

/// Unrolls no more rows than divide those of a step.
fn fit(tile: &mut Tile, axis: usize, rows: f64) {
    for (_, count) in tile.unrolled.iter_mut().filter(|it| it.0 == axis) {
        let divides = |count: &i64| rows % *count as f64 == 0.0;
        *count = (1..=*count).rev().find(divides).unwrap_or(1);
    }
    tile.unrolled.retain(|it| it.1 > 1);
}

/// Whether most of a buffer would have left a cache by the time that it is read.
fn overflows(bytes: f64, cache: Cache) -> bool {
    bytes >= 2.0 * f64::from(cache.bytes)
}

fn streams(design: &Design, stage: StageId, tile: &Tile) -> bool {
    let (model, source) = (design.model, Source::Stage(stage));
    let own = model.plan.of(stage);
    let is_plain = own.nests.len() == 1 && own.needs_storage.is_none();
    let caches = &model.machine.description.caches;
    let fills_lines = tile.lanes as f64 * model.point_bytes(source) >= caches.line_bytes.into();
    let is_large =
        model.sizes.are_given && overflows(model.bytes(source), caches.shared) && fills_lines;
    let chosen = model.chosen(Knob::Stream, stage).map(|value| value == 1);
    is_plain && tile.across.is_some() && chosen.unwrap_or(is_large)
}

/// The loops of a stage that is computed inside another's. `rows` are those of each step, and their
/// dimension.
pub fn inner_stage(
    script: &mut Script,
    design: &Design,
    stage: StageId,
    rows: Option<(usize, f64)>,
) -> Result<()> {
    for def in design.model.defs(stage) {
        let mut tile = design.tiles[&def].clone();
        if let Some((dim, rows)) = rows {
            fit(&mut tile, dim, rows);
        }
        let mut loops = Loops::of(script, design.model.work(def), def);
        nest(script, &mut loops, &tile, &[], None, &[])?;
    }
    Ok(())
}

/// Whether a stage that the user placed runs on a CPU, and not in each lane or each copy of a body.
pub fn has_room_for_vectors(design: &Design, mut stage: StageId) -> bool {
    let plan = &design.model.plan;
    for _ in 0..plan.stages.len() {
        let Some(Level::Loop {
            stage: host, name, ..
        }) = plan.of(stage).compute_level()
        else {
            return plan.of(stage).compute_level().is_some() || design.model.is_output(stage);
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

/// Makes a tile, and orders all the loops. Those of the `runs` are around a row of tiles. `last` is the
/// outermost axis, inside the loops `outside`.
fn nest(
    script: &mut Script,
    loops: &mut Loops,
    tile: &Tile,
    runs: &[String],
    last: Option<usize>,
    outside: &[String],
) -> Result<()> {
    if tile.across == Some(FIRST_RANGE) {
        script.reorder(&[loops.ranges(), loops.domains(last), outside.to_vec()].concat())?;
        return script.add(Action::Vectorize(
            script.name(loops.name(FIRST_RANGE)),
            tile.lanes,
        ));
    }
    let is_plain =
        tile.unrolled.is_empty() && tile.vectors == 1 && (tile.sweeps || loops.ranges().is_empty());
    let inside = if is_plain {
        Vec::new()
    } else {
        script.tile(loops, tile)?
    };
    let across = tile
        .across
        .and_then(|axis| loops.find(axis))
        .map(str::to_owned);
    let mut domains = loops.domains(last);
    domains.retain(|name| Some(name) != across.as_ref());
    let (across, ranges) = (Vec::from_iter(across), loops.ranges());
    let middle = match tile.sweeps {
        true => [&across[..], &ranges].concat(),
        false => [&ranges[..], &across].concat(),
    };
    script.reorder(&[&inside[..], &middle, runs, &domains, outside].concat())?;
    match &across[..] {
        [name] if is_plain => script.add(Action::Vectorize(script.name(name), tile.lanes)),
        _ => script.expand(&inside, tile),
    }
}
