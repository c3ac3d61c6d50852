//! Directives and their legality: from what a user wrote to a checked [`Plan`].
//!
//! A plan starts with every stage inlined and every loop serial. [`apply_all`] carries out the
//! directives in order. Each one reshapes a definition's loops (its [`Nest`]), says where a stage is
//! computed or stored (its [`StagePlan`]), or adds a stage. [`finish`] then refuses what could not
//! take effect or could change a result. Nothing here knows a region or a size.
//!
//! A stage's *definitions* are numbered: 0 is its pure definition, and `n + 1` is `.update(n)`,
//! unless a specialisation has [forked](StagePlan::forks) an update before it.

mod apply;
pub mod as_update;
mod check;
mod copies;
mod dependence;
mod duties;
mod external;
mod failures;
mod forks;
mod gpu;
mod iteration;
mod locals;
mod nest;
mod once;
mod reduction;
mod rfactor;
pub mod steps;
pub mod turning;

pub use apply::{apply_all, describe};
pub use duties::is_fixed;
pub use failures::{may_fail_where_only_written, reporter_among};
pub use halide_analysis::regions::{Graph, sources_read};
pub use locals::first_carrier;
pub use nest::{AxisId, Factor, MAX_LANES, MAX_UNROLLED, Nest, NestLoop, Prefetch, Split, Step};
pub use reduction::{Combiner, Reduction};

use halide_analysis::regions::Alignment;
use halide_ir::{Expr, Map, Memory, Name, Pipeline, Schedule, Source, Stage, StageId, Var};
use halide_manifest::diagnostic::{Result, Span};

/// The slots of a ring buffer that no directive sizes: one to fill, and one to read.
pub const DEFAULT_SLOTS: i64 = 2;

/// A pipeline with the stages that its schedule adds, and how to compute and store each.
#[derive(Clone, Debug)]
pub struct Plan {
    pub pipeline: Pipeline,
    /// One for each stage of `pipeline`.
    pub stages: Vec<StagePlan>,
    /// For each stage, a definition of its values that no directive has changed, from which their
    /// intervals are found. After `rfactor`, the stage's own definition has wider intervals. An index
    /// that was bounded by those could need more of an input than the entry checks have asked for.
    pub meanings: Vec<Stage>,
    /// What the fast path expects of inputs and outputs, and of stages' regions.
    pub expectations: Map<Source, Expectations>,
    /// The number of threads, which `split_per_thread` depends on.
    pub threads: Var,
}

/// The plans of one function. A call takes the first whose condition on the arguments holds.
///
/// A number means one stage in all of them, and `otherwise` has every stage, even if it does not use it.
#[derive(Clone, Debug)]
pub struct Plans {
    pub versions: Vec<(Expr, Plan)>,
    pub otherwise: Plan,
}

#[derive(Clone, Debug, Default)]
pub struct StagePlan {
    pub compute: Placement,
    /// The directive that chose `compute`.
    pub placed_by: Option<Span>,
    /// Where the values live, if that is outside where they are computed.
    pub store: Option<(Level, Span)>,
    /// Where the memory is allocated, if that is outside where the values live.
    pub hoist: Option<(Level, Span)>,
    pub dim_names: Vec<String>,
    /// The dimensions from the innermost in memory to the outermost.
    pub storage_order: Vec<usize>,
    /// By dimension, the multiple that `align_storage` asks for.
    pub alignments: Map<usize, i64>,
    /// By dimension, what `align_bounds` asks for.
    pub aligned_bounds: Map<usize, Alignment>,
    /// The slots that `ring_buffer` asks for, and that directive.
    pub ring: Option<(i64, Span)>,
    /// By dimension, the size that `fold_storage` asks for, and that directive.
    pub folds: Map<usize, (i64, Span)>,
    /// What `store_in` asks for, and that directive.
    pub memory: Option<(Memory, Span)>,
    /// The directive that asks for this, if one does. So for the next two.
    pub streams: Option<Span>,
    pub concurrent: Option<Span>,
    pub memoized: Option<Span>,
    /// The pure definition's loops, and then each update's.
    pub nests: Vec<Nest>,
    /// The definitions that stand in for an earlier one where a specialisation with an `rfactor`
    /// applies. Handles and levels do not count them.
    pub forks: Vec<usize>,
    /// The first directive that means nothing unless the stage is stored.
    pub needs_storage: Option<Span>,
    /// The first directive that means nothing unless lowering chooses the stage's memory.
    pub needs_own_memory: Option<Span>,
}

#[derive(Clone, Debug, Default)]
pub enum Placement {
    /// Substituted into its readers, or, with updates, computed in their innermost loops.
    #[default]
    Inline,
    At(Level),
}

/// A place in the loops at which a stage can be computed or stored.
#[derive(Clone, Debug)]
pub enum Level {
    Root,
    /// Inside a loop of one definition of a stage, or of each.
    Loop {
        stage: StageId,
        /// [As written](StagePlan::as_written).
        definition: Option<usize>,
        name: Name,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Expectations {
    pub bounds: Vec<Bound>,
    /// A dimension with stride 1, and its extent.
    pub interleaved: Option<(usize, i64)>,
    /// Typical extents, for the automatic schedule.
    pub estimate: Option<Vec<i64>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub dim: usize,
    pub start: Expr,
    pub end: Expr,
    pub span: Span,
}

/// The plan with only what the directives say, not yet checked as a whole.
pub fn as_directed(mut pipeline: Pipeline, schedule: &Schedule) -> Result<Plan> {
    pipeline.remove_touches();
    let with_gaps = failures::with_gaps(&pipeline);
    let stages = pipeline.stages.iter().map(StagePlan::new).collect();
    let threads = Var::index("threads");
    let mut plan = Plan {
        meanings: pipeline.stages.clone(),
        pipeline,
        stages,
        expectations: Map::default(),
        threads,
    };
    apply::apply_all(&mut plan, &schedule.directives)?;
    duties::place(&mut plan, schedule)?;
    iteration::place(&mut plan)?;
    external::place(&mut plan)?;
    failures::place(&mut plan, &with_gaps)?;
    failures::check_memoized(&plan)?;
    Ok(plan)
}

/// Completes a plan that has all its directives, and refuses any that cannot take effect or could change a result.
pub fn finish(plan: &mut Plan) -> Result<()> {
    once::compute_once(plan);
    check::check(plan)
}

impl Plans {
    pub fn new(otherwise: Plan) -> Plans {
        Plans {
            versions: Vec::new(),
            otherwise,
        }
    }

    /// The algorithm that a further version starts from, in which the numbers so far are taken.
    pub fn start_of_version(&self, algorithm: &Pipeline) -> Pipeline {
        let mut pipeline = algorithm.clone();
        let added = &self.otherwise.pipeline.stages[algorithm.stages.len()..];
        pipeline.stages.extend_from_slice(added);
        pipeline
    }

    /// Takes the same numbers in a version that has the stages of the user's own directives, and no others yet.
    pub fn reserve_in(&self, plan: &mut Plan) {
        plan.extend_to(&self.otherwise);
    }

    /// Adds a version, at this place in the order in which they are tried.
    pub fn insert(&mut self, place: usize, condition: Expr, plan: Plan) {
        self.otherwise.extend_to(&plan);
        self.versions.insert(place, (condition, plan));
    }
}

impl Plan {
    pub fn of(&self, stage: StageId) -> &StagePlan {
        &self.stages[stage.0]
    }

    pub fn name(&self, stage: StageId) -> &str {
        &self.pipeline.stage(stage).name
    }

    /// Whether the stage has no memory, because its value is substituted into its readers.
    pub fn is_substituted(&self, stage: StageId) -> bool {
        matches!(self.of(stage).compute, Placement::Inline)
            && self.pipeline.stage(stage).updates.is_empty()
    }

    pub fn uses_gpu(&self) -> bool {
        let mut nests = self.stages.iter().flat_map(|own| &own.nests);
        nests.any(Nest::is_on_gpu)
    }

    /// Adds, unused, the stages that another plan has beyond these.
    fn extend_to(&mut self, other: &Plan) {
        for stage in &other.pipeline.stages[self.stages.len()..] {
            self.add_stage(stage.clone());
        }
    }

    fn add_stage(&mut self, stage: Stage) -> StageId {
        self.stages.push(StagePlan::new(&stage));
        self.meanings.push(stage.clone());
        self.pipeline.stages.push(stage);
        StageId(self.stages.len() - 1)
    }
}

impl StagePlan {
    fn new(stage: &Stage) -> StagePlan {
        let pure = Nest::over(stage.vars.iter().rev().map(|var| var.name()), stage.span);
        let updates = stage
            .updates
            .iter()
            .map(|update| Nest::over(update.loops.iter().map(|each| each.var.name()), update.span));
        StagePlan {
            dim_names: stage.vars.iter().map(|var| var.name().to_owned()).collect(),
            storage_order: (0..stage.vars.len()).collect(),
            nests: [pure].into_iter().chain(updates).collect(),
            ..StagePlan::default()
        }
    }

    /// The number that a definition has in the algorithm. A fork has its original's.
    pub fn as_written(&self, definition: usize) -> usize {
        definition
            - self
                .forks
                .iter()
                .filter(|&&fork| fork <= definition)
                .count()
    }

    /// How many iterations' values the stage keeps at once, if it works ahead of its consumer in a
    /// ring buffer. A concurrent stage in hoisted storage has one without asking.
    pub fn ring_slots(&self) -> Option<i64> {
        let is_implied = self.concurrent.is_some() && self.hoist.is_some() && self.store.is_none();
        let slots = self.ring.map(|(slots, _)| slots);
        slots
            .or(is_implied.then_some(DEFAULT_SLOTS))
            .filter(|&slots| slots > 1)
    }

    pub fn compute_level(&self) -> Option<&Level> {
        match &self.compute {
            Placement::Inline => None,
            Placement::At(level) => Some(level),
        }
    }
}

impl Level {
    /// The loop's name, if this level is in that definition.
    pub fn loop_in(&self, plan: &Plan, stage: StageId, definition: usize) -> Option<&Name> {
        let definition = plan.of(stage).as_written(definition);
        match self {
            Level::Loop {
                stage: own,
                definition: only,
                name,
            } if *own == stage && only.is_none_or(|only| only == definition) => Some(name),
            _ => None,
        }
    }

    fn same_as(&self, other: &Level) -> bool {
        match other {
            Level::Root => matches!(self, Level::Root),
            Level::Loop {
                stage,
                definition,
                name,
            } => matches!(
                self,
                Level::Loop { stage: s, definition: d, name: n }
                    if (s, d, &n.text) == (stage, definition, &name.text)
            ),
        }
    }
}
