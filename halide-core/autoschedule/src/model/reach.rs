//! How each node is read, by all its readers together.
//!
//! A stored stage is computed over the box around all that is read of it. Some calls could make that
//! box far larger than what they need: `f(x * step)`, or `f(x) + f(x + distance)`. Such a stage is
//! *sparse*. A typical call may still gain by storing it, and those calls then get
//! [a version](crate::versions) that computes it where it is read.

use super::Model;
use super::work::Access;
use halide_ir::{OutputForm, StageId};

/// No more offsets than this are told apart.
const MOST_SHIFTS: usize = 8;

/// How one node is read, if the sparse stages after it are computed where they are read.
#[derive(Clone, Default)]
pub struct Reach {
    pub is_sparse: bool,
    /// Whether the box of a strip or a tile may be sparse even if the whole call's is not.
    pub is_displaced: bool,
    /// How many copies of it the code of one stored reader would have.
    pub places: f64,
    /// The stored nodes that it would be computed for, and how often for each of their points.
    pub uses: Vec<(usize, f64)>,
    /// Whether those numbers rest on the typical length of a loop.
    pub is_repeated: bool,
    /// The offsets without a limit at which it is read, with all dimensions in one number.
    shifts: Vec<f64>,
}

/// Sets each node's `demand`, `reach` and `is_guarded`.
pub fn find(model: &mut Model) {
    for id in model.order.clone() {
        let own = as_reader(model, id);
        let node = &mut model.nodes[id];
        let is_pure = node.defs.len() == 1 && !node.is_argument;
        node.demand = if is_pure {
            node.demand.min(node.points)
        } else {
            node.points
        };
        let (points, share) = (node.points, node.demand / node.points);
        let is_guarded = node.is_guarded;
        for work in &model.works[node.defs.clone()] {
            for read in &work.reads {
                let source = &mut model.nodes[read.node];
                source.demand += share * work.iterations * read.repeats;
                source.is_guarded |= is_guarded || read.guard != 0;
                source.reach.is_repeated |= work.ranges.iter().any(|it| !it.is_fixed);
                (source.reach).add(&own, read, work.iterations / points * read.repeats);
            }
        }
    }
}

/// Settles a stage's own reach, and returns the one that its producers inherit.
fn as_reader(model: &mut Model, id: usize) -> Reach {
    let (plan, stage) = (&model.plan, StageId(id));
    let (node, own) = (&mut model.nodes[id], plan.of(stage));
    let mut works = model.works[node.defs.clone()].iter();
    // A stage with updates is computed over the box around all that one point reads of it.
    let has_points =
        node.defs.len() == 1 || works.all(|it| it.is_pointwise) && node.reach.shifts.len() <= 1;
    let is_unplaced = own.compute_level().is_none() && own.needs_storage.is_none();
    node.reach.is_sparse &= has_points && is_unplaced && !node.is_argument;
    if node.reach.is_sparse {
        return node.reach.clone();
    }
    let mut shifts = node.reach.shifts.clone();
    shifts.truncate(1);
    // One output may lie anywhere beside another.
    let outputs = plan.pipeline.outputs.iter();
    let mut grids = outputs.filter(|it| it.form == OutputForm::Grid);
    if let Some(place) = grids.position(|it| it.stage == stage && !model.are_outputs_alike) {
        shifts = vec![std::f64::consts::PI * place as f64];
    }
    shifts.resize(1, 0.0);
    Reach {
        places: 1.0,
        uses: vec![(id, 1.0)],
        shifts,
        ..Reach::default()
    }
}

impl Reach {
    /// Notes a read, which a reader makes so many times for each of its points.
    fn add(&mut self, reader: &Reach, read: &Access, times: f64) {
        for &(stored, count) in &reader.uses {
            match self.uses.iter_mut().find(|it| it.0 == stored) {
                Some(known) => known.1 += count * times,
                None => self.uses.push((stored, count * times)),
            }
        }
        self.places += reader.places;
        self.is_repeated |= reader.is_repeated || read.is_repeated;
        let shift = read.coords.iter().fold(0.0, |all, it| all * 3.5 + it.shift);
        // A table, or what is behind a clamp, stays where it is however its reader is moved.
        let mut coords = read.coords.iter();
        let follows = coords.any(|it| !it.is_clamped && it.slopes.iter().any(|&it| it != 0.0));
        for before in &reader.shifts {
            let shift = shift + if follows { *before } else { 0.0 };
            if self.shifts.len() < MOST_SHIFTS && !self.shifts.contains(&shift) {
                self.shifts.push(shift);
            }
        }
        self.is_displaced |= reader.is_displaced && follows
            || self.shifts.len() > 1
            || read.coords.iter().any(|it| it.is_warped);
        self.is_sparse |= self.is_displaced || reader.is_sparse && follows || read.is_stretched;
    }
}
