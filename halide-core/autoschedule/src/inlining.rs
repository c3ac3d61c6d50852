//! Chooses the stages to store, and their layouts, by pricing each with and without storage.
//!
//! A stored definition is a *host*. Its body is taken to be unrolled over a few rows and channels,
//! and what the copies have in common is counted once, as the optimiser will compute it once.

use super::choices::Knob;
use super::coords::{AxisSet, Coord, FIRST_RANGE, FOLD, axes_at, members, mix};
use super::machine::{Lanes, Layout};
use super::model::Model;
use super::sizes::FEW;
use super::work::{Access, Def, Work};
use halide_ir::{Map, Set, Source, StageId, TYPICAL_GPU};

/// The most rows that are unrolled.
pub const ROWS: i64 = 4;
/// A stage that is read at more places than this is stored if it can be, to keep the code small.
const MOST_USES: usize = 400;
/// What a stage's loops and memory cost, however small it is.
const SETUP: f64 = 200.0;
/// How often the step of an iteration is taken to run.
const TYPICAL_STEPS: f64 = 16.0;

/// One bit for each copy of a body: `row * FEW + channel`.
pub type Copies = u16;

/// One place at which a source is read, once the stages between are inlined.
#[derive(Clone)]
pub struct Use {
    pub host: Def,
    /// In the host's axes.
    pub access: Access,
    /// The copies of the host's body that need it.
    pub copies: Copies,
}

/// Something that a body computes or loads.
#[derive(Clone, Copy)]
pub struct Item {
    pub axes: AxisSet,
    pub copies: Copies,
    /// For one point.
    pub price: f64,
    /// In instructions.
    pub size: f64,
}

/// A host's body, with all that is inlined into it.
pub struct Body {
    pub lanes: Lanes,
    /// The axis of the rows that may be unrolled, and that of the channels.
    pub rows: Option<usize>,
    pub channels: Option<usize>,
    /// How many copies are priced.
    copies: f64,
    pub items: Vec<Item>,
    /// The axis along which it reads a source that lies across its own vectors.
    pub transposed: Option<usize>,
    /// The bytes of the narrowest and the widest value.
    pub widths: (u32, u32),
    /// Whether it has a fold that may stop early.
    pub may_stop: bool,
}

#[derive(Default)]
pub struct Storage {
    /// The stages that have memory, each before those that it reads.
    pub stored: Vec<StageId>,
    /// The stages whose storage is the model's own decision.
    pub optional: Vec<StageId>,
    /// The stages that are stored in order to anchor a group.
    pub roots: Set<StageId>,
    pub dense: Map<Source, usize>,
    pub bodies: Map<Def, Body>,
    /// The uses of each source that has memory.
    pub uses: Map<Source, Vec<Use>>,
    /// How many times a call evaluates each stage that is inlined, at fewest.
    pub evaluations: Map<StageId, f64>,
    /// The inlined stages of which another call could read only a few points far apart.
    pub sparse: Set<StageId>,
    /// For each host, its reads, with those that differ by a constant joined into one.
    pub reaches: Map<Def, Vec<Access>>,
}

/// What evaluating one definition at some uses adds to their hosts.
#[derive(Default)]
struct Expansion {
    items: Vec<(Def, Item)>,
    reads: Map<Source, Vec<Use>>,
}

struct Chooser<'a> {
    model: &'a Model<'a>,
    storage: Storage,
    hints: &'a Hints,
}

/// What earlier designs have shown.
#[derive(Clone, Default, PartialEq)]
pub struct Hints {
    /// The stages that would be computed at the root if they were stored.
    pub far: Set<StageId>,
    /// The stages to store so that larger ones before them need not go through memory.
    pub kept: Set<StageId>,
}

pub fn choose(model: &Model, hints: &Hints) -> Storage {
    let mut chooser = Chooser {
        model,
        storage: Storage::default(),
        hints,
    };
    for &stage in model.sizes.graph.order.iter().rev() {
        chooser.decide(stage);
    }
    let mut sources: Vec<_> = chooser.storage.uses.keys().copied().collect();
    sources.sort_unstable();
    for source in sources {
        if !matches!(source, Source::Stage(_)) {
            let uses = merged(chooser.storage.uses.remove(&source).unwrap_or_default());
            chooser.load_from(source, model.dense_dims(source)[0], uses);
        }
    }
    chooser.storage
}

impl Chooser<'_> {
    fn decide(&mut self, stage: StageId) {
        let (model, source) = (self.model, Source::Stage(stage));
        let uses = merged(self.storage.uses.remove(&source).unwrap_or_default());
        let (dense, _) = model.best_layout(source, &|layout| self.loads(&uses, layout));
        let mut own = Expansion::default();
        for def in model.defs(stage) {
            let body = body_of(model, def, dense);
            let points = copies_of(model.work(def), def, &body);
            self.storage.bodies.insert(def, body);
            expand(model, &self.storage, model.work(def), &points, &mut own);
        }
        let mut inlined = Expansion::default();
        let forced = self.forced(stage, &uses);
        if forced != Some(true) {
            let uses = &uses[..uses.len().min(MOST_USES)];
            expand(
                model,
                &self.storage,
                model.work((stage, 0)),
                uses,
                &mut inlined,
            );
        }
        let is_stored = forced.unwrap_or_else(|| {
            self.storage.optional.push(stage);
            let chosen = model.chosen(Knob::Store, stage).map(|value| value == 1);
            let is_bloated = uses.len() > MOST_USES
                || inlined
                    .reads
                    .values()
                    .any(|reads| reads.len() > 2 * MOST_USES);
            let is_needed = model.sizes.points(source) <= 2.0 * self.evaluations(&uses);
            is_bloated && is_needed
                || chosen.unwrap_or_else(|| {
                    let ends_passes = self.ends_passes(stage, &uses);
                    self.storage.roots.extend(ends_passes.then_some(stage));
                    ends_passes
                        || self.hints.kept.contains(&stage)
                        || self.stored_price(stage, dense, &uses, &own) < self.price(&inlined)
                })
        });
        let work = model.work((stage, 0));
        let expansion = if is_stored {
            self.storage.stored.push(stage);
            self.load_from(source, dense, uses);
            own
        } else {
            self.storage.bodies.remove(&(stage, 0));
            self.storage
                .evaluations
                .insert(stage, self.evaluations(&uses));
            let is_sparse = uses.iter().any(|it| it.access.is_stretched);
            self.storage.sparse.extend(is_sparse.then_some(stage));
            uses.iter().for_each(|it| self.body(it.host).take_in(work));
            inlined
        };
        for (host, item) in expansion.items {
            self.body(host).add(item);
        }
        for (source, uses) in expansion.reads {
            self.storage.uses.entry(source).or_default().extend(uses);
        }
    }

    fn body(&mut self, host: Def) -> &mut Body {
        self.storage
            .bodies
            .get_mut(&host)
            .expect("a host has a body")
    }

    /// Whether the stage must be stored, or must not be.
    fn forced(&self, stage: StageId, uses: &[Use]) -> Option<bool> {
        let (model, own) = (self.model, self.model.plan.of(stage));
        if !model.plan.is_substituted(stage) || model.is_output(stage) {
            return Some(true);
        }
        if own.placed_by.is_some() {
            return Some(false);
        }
        if own.needs_storage.is_some() || model.is_host(stage) {
            return Some(true);
        }
        // Sizes are guesses, so a stage that is read here and there could be vast in another call.
        let is_sparse = uses.iter().any(|it| it.access.is_stretched);
        (is_sparse || !model.may_be_root(stage)).then_some(false)
    }

    /// Whether the stage lies between two that each make several passes over much memory. Stored,
    /// it gives the first one tiles in which to make them.
    fn ends_passes(&self, stage: StageId, uses: &[Use]) -> bool {
        let model = self.model;
        let makes_passes = |&other: &StageId| {
            let defs = model.defs(other).map(|def| model.work(def));
            let scans = defs.filter(|it| !it.is_pointwise && it.steps() > 1.0);
            scans
                .filter(|it| it.long_domains().next().is_some())
                .count()
                > 1
        };
        let is_large =
            model.machine.traffic(model.bytes(Source::Stage(stage))) > model.machine.traffic(0.0);
        is_large
            && model.sizes.graph.producers[stage.0]
                .iter()
                .any(makes_passes)
            && uses
                .iter()
                .all(|it| it.host.1 > 0 || makes_passes(&it.host.0))
    }

    /// How many times a call computes a stored stage.
    fn repeats(&self, stage: StageId) -> f64 {
        self.model.sizes.graph.steps[stage.0].map_or(1.0, |_| TYPICAL_STEPS)
    }

    /// How many times a call runs something that all the copies of a host's body share.
    fn runs(&self, host: Def) -> f64 {
        self.repeats(host.0) * self.model.work(host).iterations / self.storage.bodies[&host].copies
    }

    fn evaluations(&self, uses: &[Use]) -> f64 {
        let runs = uses.iter().map(|it| it.access.repeats * self.runs(it.host));
        runs.sum()
    }

    fn loads(&self, uses: &[Use], layout: Layout) -> f64 {
        let price = |each: &Use| {
            let lanes = self.storage.bodies[&each.host].lanes;
            let (price, _) = self.model.load(lanes, &each.access.coords, layout);
            price * each.access.repeats * self.runs(each.host)
        };
        uses.iter().map(price).sum()
    }

    /// The price of an expansion if all that it reads is stored.
    fn price(&self, expansion: &Expansion) -> f64 {
        let items = expansion.items.iter();
        let loads = expansion.reads.iter().map(|(&source, uses)| {
            let price = |layout| self.loads(uses, layout);
            self.model.best_layout(source, &price).1
        });
        let items = items.map(|(host, item)| item.price * self.runs(*host));
        items.chain(loads).sum()
    }

    fn stored_price(&self, stage: StageId, dense: usize, uses: &[Use], own: &Expansion) -> f64 {
        let (model, source) = (self.model, Source::Stage(stage));
        let (layout, lanes) = (
            model.layout(source, dense),
            self.storage.bodies[&(stage, 0)].lanes,
        );
        let launch = if model.machine.is_gpu {
            TYPICAL_GPU.launch_price
        } else {
            0.0
        };
        let trip = launch + 2.5 * layout.total * model.machine.traffic(layout.total);
        let memory = if self.hints.far.contains(&stage) {
            trip
        } else {
            0.0
        };
        let stores = model.sizes.points(source) * model.machine.store(lanes, layout.bytes);
        let writing = self.repeats(stage) * (stores + memory);
        SETUP + 0.002 * model.scale + self.price(own) + writing + self.loads(uses, layout)
    }

    /// Gives a source its layout, and its readers their loads.
    fn load_from(&mut self, source: Source, dense: usize, uses: Vec<Use>) {
        let (model, layout) = (self.model, self.model.layout(source, dense));
        for Use {
            host,
            access,
            copies,
        } in &uses
        {
            let body = self.body(*host);
            let (price, transposed) = model.load(body.lanes, &access.coords, layout);
            body.transposed = body.transposed.or(transposed);
            body.add(Item {
                axes: access.coords.iter().fold(0, |all, it| all | it.moves),
                copies: *copies,
                price: price * access.repeats,
                // A gather may be spelt out lane by lane.
                size: if price > 1.0 && body.lanes.axis.is_some() && !model.machine.is_gpu {
                    12.0
                } else {
                    1.0
                },
            });
            if copies & 1 == 1 {
                add_reach(self.storage.reaches.entry(*host).or_default(), access);
            }
        }
        self.storage.dense.insert(source, dense);
        self.storage.uses.insert(source, uses);
    }
}

fn add_reach(reaches: &mut Vec<Access>, access: &Access) {
    let is_parallel = |known: &&mut Access| {
        let mut pairs = known.coords.iter().zip(&access.coords);
        known.source == access.source && pairs.all(|(a, b)| a.direction() == b.direction())
    };
    let Some(known) = reaches.iter_mut().rfind(is_parallel) else {
        return reaches.push(access.clone());
    };
    known.guard |= access.guard;
    for (all, new) in known.coords.iter_mut().zip(&access.coords) {
        (all.low, all.high) = (all.low.min(new.low), all.high.max(new.high));
        all.wild |= new.wild;
        all.is_clamped |= new.is_clamped;
        all.is_elastic |= new.is_elastic;
    }
}

impl Body {
    fn add(&mut self, item: Item) {
        let mut items = self.items.iter_mut();
        match items.find(|it| (it.axes, it.copies) == (item.axes, item.copies)) {
            Some(known) => {
                (known.price, known.size) = (known.price + item.price, known.size + item.size)
            }
            None => self.items.push(item),
        }
    }

    /// Notes a definition that is inlined into it.
    fn take_in(&mut self, work: &Work) {
        let (least, most) = work.widths;
        self.widths = (self.widths.0.min(least), self.widths.1.max(most));
        self.may_stop |= work.may_stop;
    }

    pub fn has_folds(&self) -> bool {
        self.items.iter().any(|item| item.axes & FOLD != 0)
    }
}

/// The axis that is cut into strips: the outermost long one, other than that of the vectors.
pub fn down_axis(work: &Work, across: Option<usize>) -> Option<usize> {
    let mut others = work.long_domains().filter(|axis| Some(axis.id) != across);
    let longest = others.clone().max_by_key(|axis| axis.extent);
    others
        .rfind(|axis| axis.extent >= 64)
        .or(longest)
        .map(|axis| axis.id)
}

fn body_of(model: &Model, def: Def, dense: usize) -> Body {
    let (work, (lanes, _)) = (model.work(def), model.best_lanes(def, dense));
    let is_free = model.has_free_loops(def.0) && lanes.axis != Some(FIRST_RANGE);
    let packed = model.packed_axis(def, lanes.axis);
    let mut others = work
        .domains
        .iter()
        .filter(|it| ![lanes.axis, packed].contains(&Some(it.id)) && it.is_fixed);
    // Beside a short vector, the next axis is the one whose neighbours share the most.
    let rows = match lanes.axis.is_some() && lanes.extent <= 16.0 && !model.machine.is_gpu {
        true => others
            .clone()
            .find(|it| it.extent > 2 * FEW)
            .map(|it| it.id),
        false => down_axis(work, lanes.axis).filter(|&it| Some(it) != packed),
    };
    let has_threads = !model.machine.is_gpu || work.iterations >= 16.0 * super::gpu::FEWEST_THREADS;
    let rows =
        rows.filter(|_| is_free && work.ranges.is_empty() && has_threads && !model.is_huge());
    let interleaved = model.sizes.interleaved.get(&Source::Stage(def.0));
    let channels = others
        .find(|it| (2..=FEW).contains(&it.extent) && interleaved.is_none_or(|own| own.0 == it.id));
    let channels = channels.filter(|_| is_free);
    let bytes = model.point_bytes(Source::Stage(def.0));
    let mut body = Body {
        lanes,
        rows,
        channels: channels.map(|it| it.id),
        copies: (rows.map_or(1, |_| ROWS) * channels.map_or(1, |it| it.extent)) as f64,
        items: Vec::new(),
        transposed: None,
        widths: work.widths,
        may_stop: work.may_stop,
    };
    let stores = if work.is_reduction() {
        1.0 / work.steps()
    } else {
        1.0
    };
    for point in copies_of(work, def, &body) {
        body.add(Item {
            axes: !FOLD,
            copies: point.copies,
            price: stores * model.machine.store(lanes, bytes) / 4.0,
            size: 1.0,
        });
    }
    body
}

/// The point that each copy of a host's body computes.
fn copies_of(work: &Work, host: Def, body: &Body) -> Vec<Use> {
    let last = work.axes().map(|axis| axis.id + 1).max().unwrap_or(0);
    let channels = body.channels.map_or(1, |axis| work.extent(axis));
    let copy = |index: i64| {
        let (row, channel) = (index / channels, index % channels);
        let mut coords: Vec<_> = (0..last).map(Coord::along).collect();
        for (axis, offset) in [(body.rows, row), (body.channels, channel)] {
            if let Some(axis) = axis {
                (coords[axis].low, coords[axis].high) = (offset as f64, offset as f64);
            }
        }
        Use {
            host,
            access: Access {
                source: Source::Stage(host.0),
                coords,
                repeats: 1.0,
                guard: 0,
                is_stretched: false,
            },
            copies: 1 << (row * FEW + channel),
        }
    };
    (0..body.copies as i64).map(copy).collect()
}

fn key_of<'a>(host: Def, coords: impl Iterator<Item = &'a Coord>) -> u64 {
    coords.fold(mix(host.0.0 as u64, host.1 as u64), |hash, it| {
        mix(hash, it.key())
    })
}

/// Joins the uses that are the same.
fn merged(uses: Vec<Use>) -> Vec<Use> {
    let (mut distinct, mut places) = (Vec::<Use>::new(), Map::default());
    for each in uses {
        let key = key_of(each.host, each.access.coords.iter());
        match *places.entry(key).or_insert(distinct.len()) {
            place if place < distinct.len() => distinct[place].copies |= each.copies,
            _ => distinct.push(each),
        }
    }
    distinct
}

fn expand(model: &Model, storage: &Storage, work: &Work, uses: &[Use], into: &mut Expansion) {
    for operations in &work.operations {
        let mut places = Map::default();
        for Use {
            host,
            access,
            copies,
        } in uses
        {
            let coords = || members(operations.axes).map(|axis| &access.coords[axis]);
            let place = *places
                .entry(key_of(*host, coords()))
                .or_insert(into.items.len());
            if let Some((_, known)) = into.items.get_mut(place) {
                known.copies |= copies;
                continue;
            }
            let axes = axes_at(operations.axes, &access.coords);
            let price = model
                .machine
                .compute(storage.bodies[host].lanes, operations, axes);
            let item = Item {
                axes,
                copies: *copies,
                price: price * access.repeats,
                size: operations.size,
            };
            into.items.push((*host, item));
        }
    }
    for read in &work.reads {
        let within = uses.iter().map(|each| Use {
            access: Access {
                source: read.source,
                coords: read
                    .coords
                    .iter()
                    .map(|it| it.at(&each.access.coords))
                    .collect(),
                repeats: read.repeats * each.access.repeats,
                guard: axes_at(read.guard, &each.access.coords) | each.access.guard,
                is_stretched: read.is_stretched || each.access.is_stretched,
            },
            ..*each
        });
        into.reads.entry(read.source).or_default().extend(within);
    }
    for uses in into.reads.values_mut() {
        *uses = merged(std::mem::take(uses));
    }
}
