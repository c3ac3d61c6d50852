//! The ways to cut a definition into tasks, or into a GPU's blocks, and what each way costs.

use super::choices::Knob;
use super::coords::Sides;
use super::gpu;
use super::inlining::{Storage, down_axis};
use super::model::Model;
use super::sizes::{FEW, Side, length};
use super::tiles::Tile;
use super::work::{Def, Work};
use halide_ir::Source;

/// The threads that the model expects. Strips are sized for the real number at run time.
pub const THREADS: f64 = 8.0;
/// The rows that a window moves by at a time, for pricing.
pub const STEP: f64 = 4.0;
/// What waking the other threads costs each of them, and what starting a task costs.
const WAKE: f64 = 30_000.0;
const TASK: f64 = 1500.0;
/// The bytes that pass while the hardware learns to prefetch a new run.
const RAMP: f64 = 256.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Points(i64),
    /// So many pieces for each thread.
    PerThread(i64),
}

/// What one task has of each axis, the innermost task loop first. It has the whole of the others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cut(pub Vec<(usize, Size)>);

/// What a task reads of a source that it does not compute.
#[derive(Clone)]
pub struct Need {
    pub source: Source,
    pub task: Vec<Side>,
    /// The part that one step reads, if the steps read it again.
    pub step: Option<Vec<Side>>,
    /// Whether data places the reads, so that a smaller task touches less of the same box.
    pub is_scattered: bool,
}

/// The running account of a group under one cut.
#[derive(Clone)]
pub struct Account {
    pub cut: Cut,
    pub tasks: f64,
    /// The steps in one task.
    pub steps: f64,
    /// The arithmetic of all tasks, and their writes to memory.
    pub work: f64,
    /// The bytes of the members that one task holds at once, and that it writes in all.
    pub held: f64,
    pub passed: f64,
    pub needs: Vec<Need>,
    /// A GPU's threads in one block.
    pub threads: f64,
}

impl Cut {
    /// The number of tasks, and a task in the middle of the region.
    pub fn sample(&self, work: &Work) -> (f64, Sides) {
        let (mut tasks, mut sides) = (1.0, work.sides);
        for &(axis, size) in &self.0 {
            let whole = length(sides[axis]);
            let pieces = match size {
                Size::Points(points) => (whole / points as f64).ceil(),
                Size::PerThread(pieces) => (pieces as f64 * THREADS).min(whole),
            };
            let first = sides[axis].0 + (whole - whole / pieces) / 2.0;
            sides[axis] = (first, first + whole / pieces - 1.0);
            tasks *= pieces;
        }
        (tasks, sides)
    }
}

/// The cuts that are worth pricing.
pub fn options(model: &Model, def: Def, tile: &Tile) -> Vec<Cut> {
    let work = model.work(def);
    if model.machine.is_gpu {
        return gpu::blocks(work, tile);
    }
    let down = down_axis(work, tile.across);
    let outer = work.domains.iter().filter(|axis| {
        let last = down.or(tile.across);
        last.is_some_and(|last| axis.id > last) && axis.extent > 1 && tile.span(axis.id) == 1
    });
    let outer: Vec<_> = outer.map(|axis| (axis.id, Size::Points(1))).collect();
    // Planes may be tasks of their own, or share one and what they have in common.
    let mut planes = vec![outer.clone(), outer.clone()];
    planes[1].retain(|it| work.extent(it.0) > FEW);
    planes.dedup();

    let mut strips = vec![None];
    if let Some(down) = down {
        let whole = work.extent(down);
        let heights: &[i64] = if model.is_huge() {
            &[64]
        } else {
            &[144, 72, 36, 16, 4, 1]
        };
        let heights = heights
            .iter()
            .filter(|&&rows| rows < whole && rows >= tile.span(down));
        let sizes = match model.chosen(Knob::Strip, def.0) {
            Some(rows @ 1..) => vec![Size::Points(rows)],
            Some(pieces) => vec![Size::PerThread((-pieces).max(1))],
            None => (heights.map(|&rows| Size::Points(rows)))
                .chain([Size::Points(whole), Size::PerThread(2), Size::PerThread(1)])
                .collect(),
        };
        strips = sizes.into_iter().map(|size| Some((down, size))).collect();
    }
    let mut columns = vec![None];
    // A few long rows and many short ones look alike until the call.
    let is_open = down.is_none() && !work.is_plain_scan && model.has_unknown_length(def.0);
    let is_free = |id: usize| Some(id) != down && outer.iter().all(|it| it.0 != id);
    for axis in work.long_domains().filter(|it| is_free(it.id)) {
        if is_open && model.chosen(Knob::Column, def.0).is_none() {
            columns = vec![Some((axis.id, Size::PerThread(4)))];
            continue;
        }
        let span = tile.span(axis.id);
        let widths = match model.chosen(Knob::Column, def.0) {
            Some(0) if down.is_some() => Vec::new(),
            Some(width @ 1..) => vec![width],
            _ if down.is_none() => vec![1 << 18, 1 << 16, 1 << 14, 4096, 1024, 256, 64, 16],
            _ if model.is_huge() => vec![512],
            _ if Some(axis.id) == tile.across => vec![1024, 512, 256, 128, 64, 32],
            _ => vec![256, 64, 16],
        };
        let widths = widths
            .into_iter()
            .filter(|&it| it < axis.extent && it >= span);
        let mut widths: Vec<_> = widths.map(|width| width / span * span).collect();
        // There may be far fewer channels than were guessed, and a tile of them is much work.
        let is_chosen = model.chosen(Knob::Column, def.0) > Some(0);
        if down.is_none() && work.is_plain_scan && !tile.sweeps && !is_chosen {
            widths = vec![span];
        } else if down.is_none() {
            widths.insert(0, (axis.extent + span - 1) / span * span);
        }
        if !widths.is_empty() && (down.is_none() || is_chosen) {
            columns.retain(Option::is_some);
        }
        columns.extend(
            widths
                .into_iter()
                .map(|it| Some((axis.id, Size::Points(it)))),
        );
    }
    let mut cuts = Vec::new();
    for (outer, column) in planes
        .iter()
        .flat_map(|it| columns.iter().map(move |column| (it, column)))
    {
        let cut =
            |strip: &Option<_>| Cut(strip.iter().chain(column).chain(outer).copied().collect());
        cuts.extend(strips.iter().map(cut));
    }
    cuts
}

pub fn points(sides: &[Side]) -> f64 {
    sides.iter().map(|&side| length(side)).product()
}

/// The price of moving a box of a source between memory and a core.
pub fn traffic(model: &Model, storage: &Storage, source: Source, sides: &[Side]) -> f64 {
    let layout = model.layout(source, storage.dense.get(&source).copied().unwrap_or(0));
    let (bytes, whole) = (points(sides) * layout.bytes, model.sizes.whole(source));
    if model.machine.is_gpu {
        // What neighbouring blocks share comes from the cache, which loads are priced with.
        return bytes * model.machine.traffic(layout.total);
    }
    let order = (0..sides.len()).filter(|&dim| dim != layout.dense);
    let mut run = layout.bytes * layout.stride;
    for dim in sides
        .get(layout.dense)
        .map(|_| layout.dense)
        .into_iter()
        .chain(order)
    {
        run *= length(sides[dim]);
        if length(sides[dim]) < 0.9 * length(whole[dim]) {
            break;
        }
    }
    let line = model.machine.description.caches.line_bytes.into();
    bytes * (1.0 + RAMP / run.max(line)) * model.machine.traffic(layout.total)
}

impl Account {
    /// The time of the whole group, as if on one thread.
    pub fn price(&self, model: &Model, storage: &Storage) -> f64 {
        let bytes = |need: &Need, sides: &[Side]| points(sides) * model.point_bytes(need.source);
        if model.machine.is_gpu {
            let reads = self.needs.iter().map(|need| {
                let total = model.bytes(need.source);
                (self.tasks * bytes(need, &need.task)).min(total) * model.machine.traffic(total)
            });
            return gpu::price(self, reads.sum());
        }
        let caches = &model.machine.description.caches;
        let (mut reads, mut reread, mut held) = (0.0, 0.0, self.held);
        for need in &self.needs {
            let sharing = if need.is_scattered {
                self.tasks / THREADS
            } else {
                1.0
            };
            reads += traffic(model, storage, need.source, &need.task) / sharing.max(1.0);
            let Some(step) = &need.step else { continue };
            let again = self.steps * bytes(need, step) - bytes(need, &need.task);
            if again > 0.0 {
                (held, reread) = (held + bytes(need, step), reread + again);
                // Short rows that lie far apart compete for the same places in the cache.
                let is_gapped = step.len() > 1
                    && again > 8.0 * bytes(need, &need.task)
                    && length(step[0]) < 0.9 * length(model.sizes.whole(need.source)[0]);
                reads += if is_gapped {
                    caches.private.price * again
                } else {
                    0.0
                };
            }
        }
        let private = f64::from(caches.private.bytes);
        let misses = ((held - private) / (3.0 * private)).clamp(0.0, 1.0);
        let spilt = misses * (2.0 * self.passed + reread) * model.machine.traffic(held * THREADS);
        let cached = if held > caches.nearest_bytes.into() {
            caches.private.price * self.passed
        } else {
            0.0
        };
        // If the size is a guess, a task must be worth a thread in a far smaller image too.
        let start = if model.sizes.are_given { TASK } else { WAKE };
        let total = self.work + self.tasks * (start + reads + spilt + cached);
        let pieces = self.cut.0.iter().find_map(|it| match it.1 {
            Size::PerThread(pieces) => Some(pieces as f64),
            Size::Points(_) => None,
        });
        let waiting = match pieces {
            // Such strips wake every thread even for a small image, which fixed ones do not.
            Some(pieces) if self.tasks >= THREADS => {
                1.0 + 0.04 / pieces + if model.sizes.are_given { 0.0 } else { 0.25 }
            }
            _ => (1.0 + 0.25 * THREADS / self.tasks).max(THREADS / self.tasks),
        };
        total * waiting
            + if self.tasks > 1.0 {
                WAKE * THREADS
            } else {
                0.0
            }
    }
}
