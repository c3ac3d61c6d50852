//! All that is known of a pipeline before anything is decided.

use super::choices::{Choice, Knob, chosen};
use super::coords::{Coord, FIRST_RANGE};
use super::machine::{Lanes, Layout, Machine, UNCOALESCED};
use super::sizes::{FEW, Sizes, length};
use super::work::{Access, Def, Work};
use halide_ir::{LoopKind, Map, Set, Source, StageId};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Level, Nest, Plan};

/// The most intervals of irregular coordinates that are asked for.
const PROBES: u32 = 4000;
/// Past this many stages, fewer alternatives are priced.
const MANY_STAGES: usize = 256;

/// A range of so many steps is about a side of an image.
const LONG_RANGE: i64 = 256;

pub struct Model<'a> {
    /// As the user left it.
    pub plan: Plan,
    pub machine: Machine,
    pub choices: &'a [Choice],
    pub sizes: Sizes,
    /// How many stages there were before the model added any.
    given_stages: usize,
    works: Map<Def, Work>,
    /// About the least that a call could cost. What is far below it is not worth any more code.
    pub scale: f64,
    /// The stages that have a loop which a directive names.
    hosts: Set<StageId>,
    /// The stages that read something which the user computes in a later stage's loop.
    confined: Set<StageId>,
    /// What it would add to the cost of a stage, and of those before it, to vectorise each dimension.
    friction: Map<StageId, Vec<f64>>,
}

impl<'a> Model<'a> {
    pub fn of(
        plan: &Plan,
        machine: Machine,
        choices: &'a [Choice],
        given_stages: usize,
    ) -> Result<Model<'a>> {
        let (mut sizes, mut works, mut probes) = (Sizes::of(plan)?, Map::default(), PROBES);
        let order = sizes.graph.order.clone();
        for &stage in &order {
            for definition in 0..plan.of(stage).nests.len() {
                let def = (stage, definition);
                works.insert(
                    def,
                    Work::of(
                        plan,
                        &machine.description.costs,
                        &mut sizes,
                        &mut probes,
                        def,
                    ),
                );
            }
        }
        let least = |it: &Work| {
            let count: f64 = it.operations.iter().map(|it| it.count).sum();
            it.iterations * (count + 1.0)
                / if machine.is_gpu {
                    1.0
                } else {
                    machine.vector_bytes / 4.0
                }
        };
        // A stage that is inlined may be computed over far less than its box.
        let stored = works.iter().filter(|(def, _)| {
            !plan.is_substituted(def.0) || plan.pipeline.output_of(def.0).is_some()
        });
        let mut model = Model {
            scale: stored.map(|(_, work)| least(work)).sum(),
            plan: plan.clone(),
            machine,
            choices,
            given_stages,
            hosts: hosts(plan),
            confined: confined(plan, &sizes),
            sizes,
            works,
            friction: Map::default(),
        };
        for stage in order {
            let friction = model.friction_of(stage);
            model.friction.insert(stage, friction);
        }
        Ok(model)
    }

    pub fn work(&self, def: Def) -> &Work {
        &self.works[&def]
    }

    pub fn defs(&self, stage: StageId) -> impl Iterator<Item = Def> + use<> {
        (0..self.plan.of(stage).nests.len()).map(move |definition| (stage, definition))
    }

    pub fn chosen(&self, knob: Knob, stage: StageId) -> Option<i64> {
        chosen(self.choices, knob, stage)
    }

    pub fn is_huge(&self) -> bool {
        self.sizes.graph.order.len() > MANY_STAGES
    }

    pub fn is_output(&self, stage: StageId) -> bool {
        self.plan.pipeline.output_of(stage).is_some()
    }

    pub fn is_host(&self, stage: StageId) -> bool {
        self.hosts.contains(&stage)
    }

    pub fn may_be_root(&self, stage: StageId) -> bool {
        !self.confined.contains(&stage) && !self.sizes.unbounded.contains(&stage)
    }

    /// Whether the stage's loops are ours to choose.
    pub fn has_free_loops(&self, stage: StageId) -> bool {
        let is_untouched = |nest: &Nest| {
            let names = &nest.names;
            let is_nameable = |(at, name): (usize, &String)| {
                !name.is_empty() && name != "_" && !names[..at].contains(name)
            };
            nest.is_as_written()
                && names.len() <= FIRST_RANGE
                && names.iter().enumerate().all(is_nameable)
        };
        self.plan.of(stage).nests.iter().all(is_untouched)
            && !self.is_host(stage)
            && !halide_schedule::is_fixed(&self.plan.pipeline, stage)
            && self.plan.pipeline.stage(stage).external().is_none()
            && self.plan.pipeline.ended_by(stage).is_none()
    }

    /// Whether a stage, or one that it reads, runs a long loop whose length is only a guess.
    pub fn has_unknown_length(&self, stage: StageId) -> bool {
        let stages = self.sizes.graph.producers[stage.0].iter().chain([&stage]);
        let works = stages.flat_map(|&it| self.defs(it)).map(|it| self.work(it));
        let mut ranges = works
            .filter(|it| it.is_reduction())
            .flat_map(|it| &it.ranges);
        !self.sizes.are_given && ranges.any(|it| !it.is_fixed && it.extent >= LONG_RANGE)
    }

    /// Whether the model added the stage.
    pub fn is_own_copy(&self, stage: StageId) -> bool {
        stage.0 >= self.given_stages
    }

    pub fn point_bytes(&self, source: Source) -> f64 {
        self.sizes.point_bytes[&source]
    }

    pub fn bytes(&self, source: Source) -> f64 {
        self.sizes.points(source) * self.point_bytes(source)
    }

    /// Whether the stage's vectors hold the channels of several neighbouring points.
    pub fn is_packed(&self, stage: StageId) -> bool {
        self.chosen(Knob::Pack, stage) == Some(1)
            && !self.machine.is_gpu
            && !self.is_output(stage)
            && self.has_free_loops(stage)
            && self.sizes.whole(Source::Stage(stage)).len() > 1
            && matches!(self.sizes.extent(stage, 0), 2 | FEW)
    }

    /// The axis that shares a definition's vectors with this one.
    pub fn packed_axis(&self, def: Def, across: Option<usize>) -> Option<usize> {
        let next = self.work(def).axis(1).filter(|it| it.is_fixed);
        next.filter(|_| across == Some(0) && self.is_packed(def.0))
            .map(|it| it.id)
    }

    /// The dimensions that could be the source's dense one.
    pub fn dense_dims(&self, source: Source) -> Vec<usize> {
        let rank = self.sizes.whole(source).len();
        let channels = self.sizes.interleaved.get(&source).map(|it| it.0);
        let Source::Stage(stage) = source else {
            return vec![usize::from(channels == Some(0))];
        };
        let own = self.plan.of(stage);
        if self.is_output(stage) || rank == 0 {
            return vec![usize::from(channels == Some(0))];
        }
        let is_pinned = own.needs_own_memory.is_some() || own.memoized.is_some();
        let is_passed_out = || {
            let stages = self.plan.pipeline.stages.iter().enumerate();
            let mut outside = stages.filter(|(_, it)| it.external().is_some());
            outside.any(|(reader, _)| self.sizes.graph.producers[reader].contains(&stage))
        };
        if is_pinned || !self.has_free_loops(stage) || own.placed_by.is_some() && is_passed_out() {
            return vec![own.storage_order[0]];
        }
        let long: Vec<_> = (0..rank)
            .filter(|&dim| self.sizes.extent(stage, dim) > FEW)
            .collect();
        match self.chosen(Knob::Across, stage) {
            _ if self.is_packed(stage) => vec![0],
            Some(dim) if long.contains(&(dim as usize)) => vec![dim as usize],
            _ if long.is_empty() => vec![0],
            _ => long,
        }
    }

    pub fn layout(&self, source: Source, dense: usize) -> Layout {
        let channels = self.sizes.interleaved.get(&source).map_or(1, |it| it.1);
        let components = match source {
            Source::Input(id) => self.plan.pipeline.inputs[id.0].components,
            _ => 1,
        };
        let past_channels = match source {
            Source::Stage(stage) if dense == 0 && self.is_packed(stage) => {
                let mut scalars = 1.0;
                self.sizes.whole(source).iter().position(|&side| {
                    scalars *= length(side);
                    scalars > FEW as f64
                })
            }
            _ => None,
        };
        Layout {
            dense,
            past_channels,
            stride: channels as f64 * components as f64,
            bytes: self.point_bytes(source),
            total: self.bytes(source),
            scalar_bytes: self.sizes.scalar_bytes[&source],
        }
    }

    /// The cheapest dense dimension for a source, and the price with it. `reads` prices the reads
    /// of the source in a layout.
    pub fn best_layout(&self, source: Source, reads: &dyn Fn(Layout) -> f64) -> (usize, f64) {
        let friction = match source {
            Source::Stage(stage) => &self.friction[&stage][..],
            _ => &[],
        };
        let price = |dense: usize| {
            let own = friction.get(dense).copied().unwrap_or(0.0);
            (dense, reads(self.layout(source, dense)) + own)
        };
        cheapest(self.dense_dims(source).into_iter().map(price), |it| it.1)
    }

    /// The axis to vectorise in a definition whose stage has this dense dimension, and the price.
    pub fn best_lanes(&self, def: Def, dense: usize) -> (Lanes, f64) {
        let work = self.work(def);
        let lanes = |axis: Option<usize>| Lanes {
            axis,
            extent: (axis.into_iter().chain(self.packed_axis(def, axis)))
                .map(|axis| work.extent(axis) as f64)
                .product(),
        };
        let across = work
            .axis(dense)
            .filter(|axis| axis.is_fixed || self.machine.is_gpu);
        let across = across.map(|axis| axis.id);
        let mut options = match self.has_free_loops(def.0) {
            _ if self.machine.is_gpu => {
                vec![across.or(work.long_domains().next().map(|axis| axis.id))]
            }
            false if self.plan.of(def.0).nests[def.1].has_kind(LoopKind::Vectorized) => {
                return (lanes(across), self.price(def, lanes(across)));
            }
            false => return (lanes(None), self.price(def, lanes(None))),
            true => vec![
                across.filter(|_| work.site.1 == 0 && work.extent(dense) > 1),
                None,
            ],
        };
        // A scan along the dense dimension can take a vector from several rows, and transpose blocks.
        if work.is_plain_scan
            && work.axis(dense).is_none()
            && work.site.1 == 0
            && !self.machine.is_gpu
        {
            let rows = work.long_domains().find(|axis| axis.is_fixed);
            options.extend(rows.map(|axis| Some(axis.id)));
        }
        let sums_a_row = work.commutes && work.site.0 & (1 << FIRST_RANGE) == 0;
        if sums_a_row && !self.machine.is_gpu && work.extent(FIRST_RANGE) >= 4 * FEW {
            options.push(Some(FIRST_RANGE));
        }
        let priced = options.into_iter().map(|axis| {
            let is_scattered = self.machine.is_gpu && axis != Some(dense);
            let stores = if is_scattered {
                2.0 * UNCOALESCED * work.iterations
            } else {
                0.0
            };
            (lanes(axis), self.price(def, lanes(axis)) + stores)
        });
        cheapest(priced, |it| it.1)
    }

    /// The price of a whole definition if all that it reads is stored.
    fn price(&self, def: Def, lanes: Lanes) -> f64 {
        let (work, machine) = (self.work(def), &self.machine);
        let operations = work.operations.iter();
        let mut each: f64 = operations
            .map(|it| machine.compute(lanes, it, it.axes))
            .sum();
        each += match lanes.axis {
            Some(FIRST_RANGE) => 8.0 / work.steps(),
            _ if work.is_reduction() => 0.0,
            _ => machine.store(lanes, f64::from(work.widths.1)) / 5.0,
        };
        let mut sources: Vec<_> = work.reads.iter().map(|read| read.source).collect();
        sources.sort_unstable();
        sources.dedup();
        // In a tile of sums, a few points share each load that is the same for them.
        let is_tiled = work.is_reduction() && lanes.axis.is_some_and(|axis| axis < FIRST_RANGE);
        let sharing = |read: &Access| {
            let is_same = |id: usize| read.coords.iter().all(|it| it.moves & (1 << id) == 0);
            if is_tiled && work.long_domains().any(|it| is_same(it.id)) {
                4.0
            } else {
                1.0
            }
        };
        let of_source = |&source: &Source| {
            let reads = work.reads.iter().filter(|read| read.source == source);
            let price = |layout| {
                let loads = reads.clone();
                let loads = loads
                    .map(|it| it.repeats * self.load(lanes, &it.coords, layout).0 / sharing(it));
                work.iterations * loads.sum::<f64>()
            };
            self.best_layout(source, &price).1
        };
        work.iterations * each + sources.iter().map(of_source).sum::<f64>()
    }

    pub fn load(&self, lanes: Lanes, coords: &[Coord], layout: Layout) -> (f64, Option<usize>) {
        match coords {
            [] => (0.0, None),
            _ => self.machine.load(lanes, coords, layout),
        }
    }

    fn friction_of(&self, stage: StageId) -> Vec<f64> {
        let dims = self.dense_dims(Source::Stage(stage));
        let mut prices = vec![0.0; self.sizes.whole(Source::Stage(stage)).len()];
        if dims.len() > 1 {
            for &dim in &dims {
                prices[dim] = self
                    .defs(stage)
                    .map(|def| self.best_lanes(def, dim).1)
                    .sum();
            }
            let least = cheapest(dims.iter().map(|&dim| prices[dim]), |&price| price);
            dims.iter().for_each(|&dim| prices[dim] -= least);
        }
        prices
    }
}

/// The first of the options, of which there is at least one, with the lowest price.
pub fn cheapest<T>(options: impl IntoIterator<Item = T>, price: impl Fn(&T) -> f64) -> T {
    let priced = options.into_iter().map(|option| (price(&option), option));
    let best = priced.reduce(|best, next| if next.0 < best.0 * 0.999 { next } else { best });
    best.expect("there is an option").1
}

fn hosts(plan: &Plan) -> Set<StageId> {
    let mut hosts = Set::default();
    for own in &plan.stages {
        let outer = [&own.store, &own.hoist].into_iter().flatten();
        for level in outer.map(|(level, _)| level).chain(own.compute_level()) {
            if let Level::Loop { stage, .. } = level {
                hosts.insert(*stage);
            }
        }
        hosts.extend(
            own.nests
                .iter()
                .filter_map(|it| Some(it.with.as_ref()?.stage)),
        );
    }
    hosts
}

fn confined(plan: &Plan, sizes: &Sizes) -> Set<StageId> {
    // For each stage: the hosts of what it reads, and the hosts that it reads.
    let mut upstream: Map<StageId, (Set<StageId>, Set<StageId>)> = Map::default();
    let (all, mut confined) = (hosts(plan), Set::default());
    for &stage in &sizes.graph.order {
        let (mut wanted, mut met) = (Set::default(), Set::default());
        for producer in &sizes.graph.producers[stage.0] {
            wanted.extend(&upstream[producer].0);
            met.extend(&upstream[producer].1);
        }
        if let Some(Level::Loop { stage: host, .. }) = plan.of(stage).compute_level() {
            wanted.insert(*host);
        }
        met.extend(all.contains(&stage).then_some(stage));
        confined.extend((!wanted.is_subset(&met)).then_some(stage));
        upstream.insert(stage, (wanted, met));
    }
    confined
}
