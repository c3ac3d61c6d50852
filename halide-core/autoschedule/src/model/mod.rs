//! All that is known of a pipeline before anything is decided, in numbers.
//!
//! Each source is a [`Node`], and each definition has its [`Work`]. A source that might gain from a
//! copy gets one as a further node, which costs nothing for as long as it is inlined.

pub mod chains;
pub mod channels;
pub mod coords;
mod copies;
mod families;
pub mod folds;
pub mod guesses;
mod layouts;
pub mod planes;
pub mod reach;
mod rights;
pub mod sizes;
pub mod work;

use guesses::Guesses;
use halide_analysis::regions::Regions;
use halide_analysis::simplify::simplify;
use halide_ir::{Description, GPU, Map, Prices, Source, StageId, Target};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Level, Plan};
use reach::Reach;
use rights::Rights;
use sizes::{Side, Sizes, length, point_bytes};
use std::ops::Range;
use work::Work;

/// The most intervals of irregular coordinates that are asked for.
const PROBES: u32 = 4000;
/// How often the step of an iteration is taken to run.
const TYPICAL_STEPS: f64 = 16.0;
/// The threads that a schedule is priced for. Strips can be sized for the real number at run time.
const TYPICAL_THREADS: f64 = 4.0;

/// What a schedule is priced for.
#[derive(Clone, Copy)]
pub struct Machine {
    pub is_gpu: bool,
    /// Of the GPU, if the schedule is for one.
    pub description: &'static Description,
    pub prices: Prices,
    pub threads: f64,
}

impl Machine {
    pub fn new(target: &Target, is_gpu: bool) -> Machine {
        let description = if is_gpu { &GPU } else { target.description() };
        Machine {
            is_gpu,
            description,
            prices: description.prices,
            threads: TYPICAL_THREADS,
        }
    }

    pub(crate) fn vector_bytes(&self) -> f64 {
        self.description.registers.vector_bytes.into()
    }
}

/// How much of a node is ours to decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// An input or a table, or a stage that nothing needs.
    #[default]
    Given,
    /// A stage that must be inlined.
    Inlined,
    /// A stored stage whose loops are not ours.
    Untouched,
    /// A stage that the user computes in some loop. Only its own innermost loops are ours.
    Pinned,
    /// A stage that must be computed at the root.
    Root,
    Free,
}

/// A stage, an input, a table, or a copy of one. A stage's node has the stage's number.
#[derive(Clone, Default)]
pub struct Node {
    /// For a copy, what it copies.
    pub source: Option<Source>,
    pub is_copy: bool,
    pub role: Role,
    /// Whether it may be inlined, and whether it may be computed in a reader's loops.
    pub may_inline: bool,
    pub may_join: bool,
    /// What a typical call touches of it.
    pub whole: Vec<Side>,
    pub points: f64,
    /// The bytes of one point, its components, and the bytes of the widest.
    pub bytes: f64,
    pub components: f64,
    pub scalar_bytes: u32,
    /// Whether the caller gives its memory.
    pub is_argument: bool,
    /// The dimension that holds an argument's interleaved channels, and how many.
    pub interleaved: Option<(usize, i64)>,
    /// The scalars from one point to the next along the dense dimension.
    pub stride: f64,
    /// The dimensions that could be the dense one.
    pub dense_dims: Vec<usize>,
    /// Its definitions, among the model's works.
    pub defs: Range<usize>,
    pub readers: Vec<usize>,
    pub producers: Vec<usize>,
    /// Its place in [`Model::order`].
    pub rank: usize,
    /// The step of an iteration that it is in.
    pub step: Option<usize>,
    /// How many times a call computes it, if it is stored.
    pub repeats: f64,
    /// How many of its points a call reads.
    pub demand: f64,
    pub reach: Reach,
    /// Whether a condition narrows some read of it.
    pub is_guarded: bool,
    /// On a GPU, whether its updates scatter or scan, and only along dimensions of constant extent.
    pub has_fixed_bins: bool,
}

impl Node {
    pub fn extent(&self, dim: usize) -> i64 {
        length(self.whole[dim]) as i64
    }

    pub fn total_bytes(&self) -> f64 {
        self.points * self.bytes
    }
}

pub struct Model {
    /// As the user left it, but for folds that became updates and for the checks of doubtful reads.
    pub plan: Plan,
    pub machine: Machine,
    pub sizes: Sizes,
    pub rights: Rights,
    pub nodes: Vec<Node>,
    pub works: Vec<Work>,
    /// The nodes that are computed, each before those that it reads.
    pub order: Vec<usize>,
    /// The bytes of all the inputs and outputs.
    pub argument_bytes: f64,
    /// As in the [`Guesses`].
    pub is_wary: bool,
    pub are_outputs_alike: bool,
    /// The output, if it is made one [plane](planes) at a time.
    pub by_planes: Option<StageId>,
    pub channels: Option<channels::Channels>,
}

impl Model {
    pub fn of(plan: &Plan, machine: Machine, guesses: &Guesses) -> Result<Model> {
        // In a typical call, no read is out of bounds.
        let mut plan = plan.clone();
        plan.pipeline.assume_reads_clear();
        let sizes = Sizes::of(&plan, guesses)?;
        let mut model = Model {
            machine,
            rights: Rights::of(&plan, &sizes),
            nodes: vec![Node::default(); plan.stages.len()],
            works: Vec::new(),
            order: sizes.graph.order.iter().rev().map(|it| it.0).collect(),
            argument_bytes: 0.0,
            is_wary: guesses.is_wary,
            are_outputs_alike: guesses.are_outputs_alike,
            by_planes: guesses.planes.map(|it| it.0),
            channels: None,
            sizes,
            plan,
        };
        let (mut probes, mut given) = (PROBES, Map::default());
        for stage in model.sizes.graph.order.clone() {
            let first = model.works.len();
            for definition in 0..model.plan.of(stage).nests.len() {
                let mut work = Work::of(
                    &model.plan,
                    &mut model.sizes,
                    &mut probes,
                    stage,
                    definition,
                );
                for read in &mut work.reads {
                    read.node = match read.source {
                        Source::Stage(producer) => producer.0,
                        other => *given.entry(other).or_insert_with(|| {
                            let node = model.node_of(other);
                            model.nodes.push(node);
                            model.nodes.len() - 1
                        }),
                    };
                }
                model.works.push(work);
            }
            let step = model.sizes.graph.steps[stage.0];
            let at_once = |it| guesses.steps_at_once.get(&it).map_or(1.0, |&it| it as f64);
            model.nodes[stage.0] = Node {
                defs: first..model.works.len(),
                step,
                repeats: step.map_or(1.0, |it| TYPICAL_STEPS / at_once(it)),
                ..model.node_of(Source::Stage(stage))
            };
        }
        model.link();
        reach::find(&mut model);
        for stage in model.sizes.graph.order.clone() {
            if model.is_wary && model.nodes[stage.0].reach.is_sparse {
                model.rights.confine(stage);
            }
        }
        // A stage may also be needed for a range, or by an outside function, which no work shows.
        let mut is_seen = vec![true; model.plan.stages.len()];
        for &stage in &model.sizes.graph.order {
            for producer in &model.sizes.graph.producers[stage.0] {
                is_seen[producer.0] &= model.nodes[stage.0].producers.contains(&producer.0);
            }
        }
        for stage in model.sizes.graph.order.clone() {
            model.grant(stage, is_seen[stage.0]);
        }
        if machine.is_gpu {
            model.find_fixed_bins()?;
        }
        model.channels = channels::expected(&model, guesses);
        copies::offer(&mut model);
        for id in model.order.clone() {
            if model.nodes[id].dense_dims.is_empty() {
                model.nodes[id].dense_dims = layouts::dense_dims(&model, id);
            }
        }
        let arguments = model.nodes.iter().filter(|it| it.is_argument);
        model.argument_bytes = arguments.map(Node::total_bytes).sum();
        if let Some(planes) = guesses.planes {
            planes::repeat(&mut model, planes);
        }
        Ok(model)
    }

    fn node_of(&self, source: Source) -> Node {
        let pipeline = &self.plan.pipeline;
        let scalars = pipeline.components_of(source);
        let interleaved = self.sizes.interleaved.get(&source).copied();
        let buffer = sizes::buffers(pipeline).find(|it| it.0 == source);
        Node {
            source: Some(source),
            whole: self.sizes.whole(source).to_vec(),
            points: self.sizes.points(source),
            bytes: point_bytes(pipeline, source),
            components: scalars.len() as f64,
            scalar_bytes: scalars.iter().map(|it| it.bytes()).max().unwrap_or(1),
            is_argument: buffer.is_some(),
            repeats: 1.0,
            interleaved,
            stride: interleaved.map_or(1.0, |it| it.1 as f64)
                * buffer.map_or(1.0, |it| it.1.components as f64),
            dense_dims: vec![usize::from(interleaved.is_some_and(|it| it.0 == 0))],
            ..Node::default()
        }
    }

    fn find_fixed_bins(&mut self) -> Result<()> {
        if self.works.iter().all(|it| it.is_pointwise) {
            return Ok(());
        }
        let flow = Regions::new(&self.plan.pipeline, &self.plan.meanings).of_call()?;
        for (stage, region) in &flow.stored {
            let node = &mut self.nodes[stage.0];
            let works = &self.works[node.defs.clone()];
            let is_fixed = |dim: usize| {
                works.iter().all(|it| it.axis(dim).is_some())
                    || simplify(region.extent(dim)).is_constant()
            };
            node.has_fixed_bins =
                works.iter().any(|it| !it.is_pointwise) && (0..region.dims.len()).all(is_fixed);
        }
        Ok(())
    }

    /// Finds each node's readers, producers and rank.
    fn link(&mut self) {
        for node in &mut self.nodes {
            (node.readers, node.producers) = (Vec::new(), Vec::new());
        }
        for (rank, &id) in self.order.iter().enumerate() {
            let reads = self.works[self.nodes[id].defs.clone()]
                .iter()
                .flat_map(|it| &it.reads);
            let mut producers = Vec::from_iter(reads.map(|it| it.node));
            producers.sort_unstable();
            producers.dedup();
            producers
                .iter()
                .for_each(|&it| self.nodes[it].readers.push(id));
            (self.nodes[id].producers, self.nodes[id].rank) = (producers, rank);
        }
    }

    /// Finds what may be decided of a stage. `is_seen` says that the works show all its uses.
    fn grant(&mut self, stage: StageId, is_seen: bool) {
        let (plan, rights, own) = (&self.plan, &self.rights, self.plan.of(stage));
        let node = &self.nodes[stage.0];
        let is_output = plan.pipeline.output_of(stage).is_some();
        let has_free_loops = rights.has_free_loops(plan, stage);
        let is_pure = plan.is_substituted(stage) && !is_output;
        let is_placed = own.placed_by.is_some();
        let may_inline =
            is_pure && (is_placed || own.needs_storage.is_none() && !rights.is_host(stage));
        let is_root = is_output || matches!(own.compute_level(), Some(Level::Root));
        let may_be_root = rights.may_be_root(stage);
        let role = match own.compute_level() {
            _ if may_inline && (is_placed || !may_be_root) => Role::Inlined,
            _ if may_inline && !has_free_loops => Role::Inlined,
            _ if !has_free_loops => Role::Untouched,
            _ if is_root || !is_placed && may_be_root && own.needs_storage.is_some() => Role::Root,
            Some(_) if own.needs_storage.is_none() => Role::Pinned,
            None if !is_placed && may_be_root => Role::Free,
            _ => Role::Untouched,
        };
        let has_layout = node.is_argument || node.whole.is_empty();
        let is_laid_out = own.needs_own_memory.is_some() || own.memoized.is_some() || !is_seen;
        let node = &mut self.nodes[stage.0];
        (node.role, node.may_inline) = (role, may_inline);
        node.may_join = role == Role::Free && is_seen && !node.reach.is_displaced;
        node.dense_dims = match role {
            _ if has_layout => return,
            _ if is_laid_out || role == Role::Untouched => vec![own.storage_order[0]],
            _ => Vec::new(),
        };
    }

    /// Whether another model has the same nodes, with the same loops and rights.
    pub fn is_like(&self, other: &Model) -> bool {
        let outline = |model: &Model| {
            let nodes = model.nodes.iter();
            let nodes = nodes.map(|it| {
                (
                    it.is_copy,
                    it.role,
                    it.may_join,
                    it.interleaved,
                    it.producers.clone(),
                )
            });
            let works = model.works.iter();
            let works = works.map(|it| (it.node, it.ranges.len(), it.may_factor, it.site_axes()));
            (Vec::from_iter(nodes), Vec::from_iter(works))
        };
        outline(self) == outline(other) && self.by_planes == other.by_planes
    }

    pub fn is_output(&self, node: usize) -> bool {
        self.nodes[node].is_argument && self.nodes[node].role != Role::Given
    }

    /// Whether a node's results are a call's own, or what a list or a value is made from.
    pub fn is_main(&self, node: usize) -> bool {
        self.is_output(node)
            || !self.nodes[node].is_copy && self.plan.pipeline.duty_of(StageId(node)).is_some()
    }

    /// The name that the user knows a node by.
    pub fn name(&self, node: usize) -> String {
        let node = &self.nodes[node];
        let name = node.source.map_or("", |it| self.plan.pipeline.name_of(it));
        format!("{name}{}", if node.is_copy { ".staged" } else { "" })
    }
}
