//! The directives for each group: placements, and the loops of every definition.

use super::groups::{Group, has_free_loops};
use super::inlining::{Storage, may_be_root};
use super::script::Script;
use super::shape::{FEW, Shape, free_reduction, is_rectangular, offset_var};
use super::sizes::Sizes;
use crate::diagnostic::Result;
use crate::ir::{Action, InputId, LoopRange, Source, StageId, Target};
use crate::schedule::Plan;

/// About the operations that make a task worth handing to a thread.
const TASK_WORK: f64 = 100_000.0;
/// A strip is at least this many times as high as the rows that it shares with the next.
const STRIP_PER_OVERLAP: i64 = 16;
/// The tasks that keep many threads evenly busy.
const ENOUGH_TASKS: i64 = 32;
/// The vectors across one task of a scan.
const SCAN_VECTORS: i64 = 8;

struct Writer<'a, 'b> {
    script: &'a mut Script<'b>,
    /// As the user left it.
    given: &'a Plan,
    sizes: &'a Sizes<'a>,
    storage: &'a Storage,
}

/// The names of a definition's loops, innermost first.
struct Loops {
    /// Each dimension that has a `domain()` loop.
    dims: Vec<(usize, String)>,
    ranges: Vec<String>,
}

impl Loops {
    fn take(&mut self, dim: Option<usize>) -> Option<String> {
        let at = self.dims.iter().position(|(own, _)| Some(*own) == dim)?;
        Some(self.dims.remove(at).1)
    }
}

/// The loops of an anchor's main definition at which other stages go.
#[derive(Default)]
struct Levels {
    task: Option<String>,
    step: Option<String>,
    tile: Option<String>,
}

pub fn write(
    script: &mut Script,
    given: &Plan,
    sizes: &Sizes,
    storage: &Storage,
    groups: &[Group],
    target: &Target,
) -> Result<()> {
    let mut writer = Writer {
        script,
        given,
        sizes,
        storage,
    };
    for group in groups {
        writer.group(group)?;
    }
    let is_grouped = |stage| {
        groups.iter().any(|group| {
            group.anchor == stage || group.members.iter().any(|member| member.stage == stage)
        })
    };
    for &stage in storage.stored.iter().filter(|&&stage| !is_grouped(stage)) {
        let is_unplaced = given.of(stage).placed_by.is_none();
        if is_unplaced && may_be_root(given, sizes, stage) {
            writer.script.on(stage, 0).add(Action::ComputeRoot)?;
        } else if !is_unplaced
            && has_free_loops(given, stage)
            && given.of(stage).needs_storage.is_none()
        {
            writer.inner_stage(stage, &Shape::of(given, sizes, storage, target, stage))?;
        }
    }
    writer.interleave_inputs()
}

impl Writer<'_, '_> {
    fn group(&mut self, group: &Group) -> Result<()> {
        let Group {
            anchor, ref shape, ..
        } = *group;
        if self.given.pipeline.output_of(anchor).is_none() {
            self.script.on(anchor, 0).add(Action::ComputeRoot)?;
            self.lay_out(anchor, shape)?;
        } else if let Some((dim, extent)) = shape.interleaved {
            self.script.on(anchor, 0).add(Action::Interleaved {
                dim: dim as i64,
                extent,
            })?;
        }
        let mut levels = Levels::default();
        for definition in 0..self.given.of(anchor).nests.len() {
            let found = self.definition(anchor, definition, shape, Some(group))?;
            if definition == shape.main {
                levels = found;
            }
        }
        let host = self.script.handle(Source::Stage(anchor), shape.main);
        let at =
            |script: &Script, level: &Option<String>| level.as_ref().map(|name| script.name(name));
        for member in &group.members {
            let script = self.script.on(member.stage, 0);
            let step = at(script, &levels.step).expect("an anchor with members has rows");
            script.add(Action::ComputeAt(host, step))?;
            match at(script, &levels.task) {
                Some(task) if member.slides => script.add(Action::StoreAt(host, task))?,
                Some(task) => script.add(Action::HoistStorage(host, task))?,
                None => {}
            }
            self.lay_out(member.stage, &member.shape)?;
            self.inner_stage(member.stage, &member.shape)?;
        }
        for &panel in &shape.panels {
            let Some(task) = at(self.script, &levels.task) else {
                break;
            };
            let copy = self
                .script
                .on_source(panel, 0)
                .add_stage(|result| Action::Staged {
                    consumer: None,
                    result,
                })?;
            let dense = self.script.name(&self.script.plan.of(copy).dim_names[0]);
            self.script.on(copy, 0).add(Action::ComputeAt(host, task))?;
            self.script.add(Action::Vectorize(dense, shape.lanes))?;
        }
        if let (Some((source, dims)), Some(tile)) =
            (shape.transposed, at(self.script, &levels.tile))
        {
            let copy = self
                .script
                .on_source(source, 0)
                .add_stage(|result| Action::Staged {
                    consumer: None,
                    result,
                })?;
            let [dense, other] =
                dims.map(|dim| self.script.name(&self.script.plan.of(copy).dim_names[dim]));
            self.script.on(copy, 0).add(Action::ComputeAt(host, tile))?;
            self.script
                .add(Action::ReorderStorage(vec![other.clone(), dense.clone()]))?;
            self.script.add(Action::Vectorize(dense, shape.lanes))?;
            self.script.add(Action::Unroll(other, shape.lanes))?;
        }
        Ok(())
    }

    /// Makes the vectorised dimension the dense one.
    fn lay_out(&mut self, stage: StageId, shape: &Shape) -> Result<()> {
        let own = self.given.of(stage);
        let Some(across @ 1..) = shape.across.filter(|_| own.needs_own_memory.is_none()) else {
            return Ok(());
        };
        let order = [across]
            .into_iter()
            .chain(0..across)
            .map(|dim| self.script.name(&own.dim_names[dim]));
        let order = order.collect();
        self.script.on(stage, 0).add(Action::ReorderStorage(order))
    }

    fn inner_stage(&mut self, stage: StageId, shape: &Shape) -> Result<()> {
        (0..self.given.of(stage).nests.len())
            .try_for_each(|definition| self.definition(stage, definition, shape, None).map(drop))
    }

    /// An input whose first dimension is a few channels is read as interleaved pixels.
    fn interleave_inputs(&mut self) -> Result<()> {
        for (index, input) in self
            .given
            .pipeline
            .inputs
            .iter()
            .enumerate()
            .filter(|(_, input)| input.dims.len() > 2)
        {
            let source = Source::Input(InputId(index));
            let expected = self
                .given
                .expectations
                .get(&source)
                .filter(|each| each.interleaved.is_none());
            let channels = expected
                .and_then(|each| each.estimate.as_ref())
                .map(|extents| extents[0]);
            let is_own = self
                .given
                .pipeline
                .outputs
                .iter()
                .all(|output| output.in_place_of != Some(InputId(index)));
            if let Some(extent @ 2..=FEW) = channels.filter(|_| is_own && input.components == 1) {
                self.script
                    .on_source(source, 0)
                    .add(Action::Interleaved { dim: 0, extent })?;
            }
        }
        Ok(())
    }

    fn loops(&self, stage: StageId, definition: usize) -> Loops {
        let mut loops = Loops {
            dims: Vec::new(),
            ranges: Vec::new(),
        };
        let names = &self.given.of(stage).nests[definition].names;
        for ((_, range), name) in self
            .given
            .pipeline
            .stage(stage)
            .loops(definition)
            .into_iter()
            .zip(names)
            .rev()
        {
            match range {
                LoopRange::Domain(dim) => loops.dims.push((dim, name.clone())),
                LoopRange::Range { .. } => loops.ranges.push(name.clone()),
            }
        }
        loops
    }

    fn work(&self, stage: StageId, definition: usize) -> f64 {
        self.sizes.iterations(stage, definition)
            * (1.0 + self.storage.costs.get(&(stage, definition)).unwrap_or(&0.0))
    }

    /// Whether a reduction's innermost range walks along the dense dimension of what it reads.
    fn reduces_along_rows(&self, stage: StageId, definition: usize) -> bool {
        let loops = self.given.pipeline.stage(stage).loops(definition);
        let Some(&(var, LoopRange::Range { .. })) = loops.last() else {
            return false;
        };
        let update = &self.given.pipeline.stage(stage).updates[definition - 1];
        let uses = self
            .storage
            .uses
            .values()
            .flatten()
            .filter(|each| each.host == (stage, definition));
        let mut moving = uses.filter(|each| each.coords.iter().any(|coord| coord.uses(var)));
        free_reduction(self.given, stage, definition).is_some()
            && self.sizes.trips(stage, definition)[loops.len() - 1] > 4 * FEW
            && !update.assignments[0]
                .site
                .iter()
                .any(|coord| coord.uses(var))
            && moving.all(|each| {
                each.coords[0].uses(var) && !each.coords[1..].iter().any(|coord| coord.uses(var))
            })
    }

    /// Whether neighbouring points of `across` write neighbouring elements, or gather nothing.
    fn is_dense(&self, stage: StageId, definition: usize) -> bool {
        let Some(update) = definition
            .checked_sub(1)
            .map(|index| &self.given.pipeline.stage(stage).updates[index])
        else {
            return true;
        };
        update
            .assignments
            .iter()
            .flat_map(|each| &each.site)
            .all(|&coord| !coord.has_reads() || offset_var(coord).is_some())
    }

    /// Schedules one definition. Only an anchor's, which comes with its `group`, may be parallel.
    fn definition(
        &mut self,
        stage: StageId,
        definition: usize,
        shape: &Shape,
        group: Option<&Group>,
    ) -> Result<Levels> {
        let mut loops = self.loops(stage, definition);
        let is_main = definition == shape.main;
        let members = group
            .filter(|_| is_main)
            .map_or(&[][..], |group| &group.members);
        let work = self.work(stage, definition)
            + members
                .iter()
                .map(|member| self.work(member.stage, member.shape.main))
                .sum::<f64>();
        let is_parallel = group.is_some() && work > 2.0 * TASK_WORK;
        let along_rows =
            self.reduces_along_rows(stage, definition) && (!is_main || shape.tile.1 == 1);
        self.script.on(stage, definition);
        if loops.dims.is_empty() {
            return self
                .undivided(stage, definition, shape, along_rows, is_parallel)
                .map(|()| Levels::default());
        }
        let movable = is_rectangular(self.given, stage, definition);
        let (vectors, rows) = if is_main && movable {
            shape.tile
        } else {
            (1, 1)
        };
        let is_scan = !loops.ranges.is_empty() && loops.dims.len() < shape.extents.len() && movable;
        let channel = loops.take(shape.interleaved.map(|(dim, _)| dim));
        let across = loops.take(shape.across);
        let down = if shape.down == shape.across {
            across.clone()
        } else {
            loops.take(shape.down)
        };
        let is_flat = shape.down == shape.across;
        let (outer, middle): (Vec<_>, Vec<_>) = loops
            .dims
            .into_iter()
            .partition(|(dim, _)| group.is_some() && shape.is_outer(*dim));
        let vectorized = across
            .clone()
            .filter(|_| !along_rows && self.is_dense(stage, definition));

        // The splits, from the outermost inwards.
        let (mut levels, mut tasks) = (Levels::default(), Vec::new());
        let width = shape.lanes * if is_scan { SCAN_VECTORS } else { vectors };
        let column = match group {
            Some(_) if is_flat => None,
            Some(_) if is_scan || (is_main && !shape.panels.is_empty()) => Some(width),
            Some(group) if is_main => group.column(),
            _ => None,
        };
        let mut step = None;
        if let (Some(down), Some(group)) = (&down, group) {
            let height = shape.down.map_or(1, |dim| shape.extents[dim]);
            let slices = outer
                .iter()
                .map(|(dim, _)| shape.extents[*dim])
                .product::<i64>()
                * column
                    .zip(shape.across)
                    .map_or(1, |(width, dim)| (shape.extents[dim] / width).max(1));
            tasks.push(self.strips(down, group, is_main, height, slices, work)?);
            if is_main && !members.is_empty() {
                step = (shape.step > 1)
                    .then(|| self.script.split(down, "step", shape.step))
                    .transpose()?;
                levels.step = Some(step.clone().unwrap_or(down.clone()));
            }
        }
        if let (Some(across), Some(column)) = (&across, column) {
            tasks.push(self.script.split(across, "column", column)?);
        }
        tasks.extend(outer.into_iter().map(|(_, name)| name));
        let (mut tile, mut tiles) = (Vec::from_iter(channel.clone()), Vec::new());
        if let Some(across) = &across {
            let is_tiled = vectorized.is_some() && movable;
            if is_tiled
                && (!is_scan || is_flat || group.is_none())
                && (width > shape.lanes
                    || rows > 1
                    || !loops.ranges.is_empty()
                    || channel.is_some())
            {
                levels.tile = Some(self.script.split(across, "tile", width)?);
                tiles.extend(levels.tile.clone());
            }
            if is_tiled { &mut tile } else { &mut tiles }.push(across.clone());
        }
        tiles.extend(middle.into_iter().map(|(_, name)| name));
        let unrolled = down.clone().filter(|_| rows > 1 && !is_flat);
        if let Some(down) = &unrolled {
            let rest = self.script.split(down, "tile", rows)?;
            levels
                .step
                .as_mut()
                .filter(|step| *step == down)
                .into_iter()
                .for_each(|step| *step = rest.clone());
            tile.push(down.clone());
            tiles.push(rest);
        } else {
            tiles.extend(down.filter(|_| !is_flat));
        }
        let (inside, outside) = if movable {
            (tile, Vec::new())
        } else {
            (Vec::new(), tile)
        };
        self.script.reorder(
            &[
                inside,
                loops.ranges.clone(),
                outside,
                tiles,
                Vec::from_iter(step),
                tasks.clone(),
            ]
            .concat(),
        )?;

        if !tasks.is_empty() {
            let task = self.script.fuse(&tasks)?;
            if is_parallel {
                self.script.add(Action::Parallel(self.script.name(&task)))?;
            }
            levels.task = Some(task);
        }
        if let Some(across) = vectorized {
            self.script
                .add(Action::Vectorize(self.script.name(&across), shape.lanes))?;
            if vectors > 1 && levels.tile.is_some() {
                self.script
                    .add(Action::UnrollAll(self.script.name(&across)))?;
            }
        } else if along_rows {
            self.script.add(Action::Vectorize(
                self.script.name(&loops.ranges[0]),
                2 * shape.lanes,
            ))?;
        }
        if let Some(down) = unrolled {
            self.script
                .add(Action::UnrollAll(self.script.name(&down)))?;
        }
        if let (Some(channel), Some((_, count))) = (channel, shape.interleaved) {
            self.script
                .add(Action::Unroll(self.script.name(&channel), count))?;
        }
        Ok(levels)
    }

    /// Cuts rows into strips that are worth a task and share few rows, and returns their loop.
    fn strips(
        &mut self,
        down: &str,
        group: &Group,
        is_main: bool,
        height: i64,
        slices: i64,
        work: f64,
    ) -> Result<String> {
        let shape = &group.shape;
        let step = if is_main || shape.down == shape.across {
            shape.step
        } else {
            1
        };
        let for_work = (height as f64 * slices as f64 * TASK_WORK / work) as i64;
        let for_balance = height.saturating_mul(slices) / ENOUGH_TASKS;
        let for_overlap = if is_main {
            group.overlap * STRIP_PER_OVERLAP
        } else {
            0
        };
        if for_overlap > 2 * for_balance.max(for_work) {
            let outer = self.script.fresh(&format!("{down}_strip"));
            let (var, inner) = (self.script.name(down), self.script.name(down));
            self.script.add(Action::SplitPerThread {
                var,
                outer: self.script.name(&outer),
                inner,
                pieces: 1,
            })?;
            return Ok(outer);
        }
        // Each task copies its panels, so it should use them for as long as it can.
        let for_copies = if is_main && !shape.panels.is_empty() {
            for_balance
        } else {
            for_balance.min(ENOUGH_TASKS)
        };
        let rows = for_work.max(for_overlap).max(for_copies).clamp(1, 1 << 24);
        self.script
            .split(down, "strip", (rows + step - 1) / step * step)
    }

    /// An update with no independent loop. If it is a reduction, strips of it run apart.
    fn undivided(
        &mut self,
        stage: StageId,
        definition: usize,
        shape: &Shape,
        along_rows: bool,
        is_parallel: bool,
    ) -> Result<()> {
        let (ranges, trips) = (
            self.loops(stage, definition).ranges,
            self.sizes.trips(stage, definition),
        );
        let is_fixed = |(_, range): &(_, LoopRange)| matches!(range, LoopRange::Range { start, end, .. } if !start.has_reads() && !end.has_reads());
        let merges_cheaply = self.sizes.points(stage) * (4 * ENOUGH_TASKS) as f64
            <= self.sizes.iterations(stage, definition);
        let divides = is_parallel
            && merges_cheaply
            && self
                .given
                .pipeline
                .stage(stage)
                .loops(definition)
                .iter()
                .all(is_fixed);
        let (Some(innermost), Some(outermost)) = (ranges.first(), ranges.last()) else {
            return Ok(());
        };
        if divides && free_reduction(self.given, stage, definition).is_some() {
            let strip = self
                .script
                .split(outermost, "strip", (trips[0] / ENOUGH_TASKS).max(1))?;
            let (var, part) = (
                self.script.name(&strip),
                self.script.name(&self.script.fresh("part")),
            );
            let partial = self.script.add_stage(|result| Action::Rfactor {
                var,
                new: part.clone(),
                result,
            })?;
            self.script.on(partial, 0).add(Action::ComputeRoot)?;
            self.script.on(partial, 1).add(Action::Parallel(part))?;
        }
        if along_rows {
            self.script.add(Action::Vectorize(
                self.script.name(innermost),
                2 * shape.lanes,
            ))?;
        }
        Ok(())
    }
}
