//! The automatic schedule. It times nothing, and gives the same directives for the same program.
//!
//! [`model`] describes the pipeline in numbers, at the [`sizes`] of a typical call. From the outputs
//! backwards, [`inlining`] then chooses the stages to store and their layouts, [`tiles`] the
//! innermost loops of each, and [`groups`] where each is computed and how the work is [`cuts`].
//! [`nests`] and [`gpu`] write the result as ordinary directives.
#![allow(
    rustdoc::private_intra_doc_links,
    reason = "this is a map of the folder"
)]

mod additions;
mod choices;
mod coords;
mod cuts;
mod factoring;
mod gpu;
mod groups;
mod inlining;
mod machine;
mod model;
mod near;
mod nests;
mod script;
mod sizes;
mod text;
mod tiles;
mod work;

pub use choices::{Choice, Knob};
pub use sizes::typical_value;
pub use text::text;

use groups::Group;
use halide_ir::{
    Action, Automatic, Callee, Directive, Expr, Kind, Map, Numbering, Pipeline, Schedule, Set,
    Source, StageId, Target,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Plan, apply_all, as_directed};
use inlining::{Hints, Storage};
use machine::Machine;
use model::Model;
use script::Script;
use tiles::Tile;
use work::Def;

/// The most times that the stages to store are chosen again, once it is known where they would be.
const ROUNDS: usize = 4;

/// A schedule with nothing left to the model.
pub struct Proposal {
    pub schedule: Schedule,
    /// Changes to the model's decisions, those that may matter most first.
    pub alternatives: Vec<Choice>,
    /// The extents that the model took each input and output to have.
    pub extents: Map<Source, Vec<i64>>,
}

/// Adds the directives that `auto()` or `auto_gpu()` stands for, if the schedule has one.
pub fn complete(plan: &mut Plan, schedule: &Schedule, target: &Target) -> Result<()> {
    if schedule.automatic.is_none() {
        return Ok(());
    }
    // Pasted in, the same directives must meet the same variables' numbers.
    let written = Numbering::current().run(|| write(plan, schedule, target, &[]))?;
    apply_all(
        plan,
        &written.schedule.directives[schedule.directives.len()..],
    )
}

/// The schedule that the model makes of an automatic one, if these choices are made for it.
pub fn propose(
    pipeline: &Pipeline,
    schedule: &Schedule,
    target: &Target,
    choices: &[Choice],
) -> Result<Proposal> {
    let mut numbering = pipeline.numbering;
    numbering.run(|| {
        let mut usual = pipeline.clone();
        usual.assume_reads_clear();
        let plan = as_directed(usual, schedule)?;
        write(&plan, schedule, target, choices)
    })
}

/// All the decisions.
struct Design<'a> {
    model: &'a Model<'a>,
    storage: Storage,
    tiles: Map<Def, Tile>,
    groups: Vec<Group>,
}

fn write(
    plan: &Plan,
    schedule: &Schedule,
    target: &Target,
    choices: &[Choice],
) -> Result<Proposal> {
    let machine = Machine::new(target, schedule.automatic == Some(Automatic::Gpu));
    let study = |script: Script| {
        let model = Model::of(&script.plan, machine, choices, plan.stages.len())?;
        Result::<_>::Ok((script, model))
    };
    let mut studies = vec![study(Script::new(plan.clone()))?];
    studies[0].1.sizes.check(plan, schedule)?;
    if !studies[0].1.machine.is_gpu && prints(&plan.pipeline) {
        let (script, model) = studies.remove(0);
        return plain(script, &model, schedule);
    }
    let mut storages = vec![inlining::choose(&studies[0].1, &Hints::default())];
    // The second turn of updates finds the folds that were inside those of the first.
    for add in [additions::updates, additions::updates, additions::copies] {
        let (last, model) = &studies[studies.len() - 1];
        if model.is_huge() {
            break;
        }
        let mut script = last.clone();
        add(&mut script, model, &storages[storages.len() - 1])?;
        if script.directives.len() > last.directives.len() {
            let (script, model) = study(script)?;
            storages.push(inlining::choose(&model, &Hints::default()));
            studies.push((script, model));
        }
    }
    let designs = studies.iter().zip(storages);
    let designs =
        designs.map(|((script, model), storage)| (script, Design::search(model, storage)));
    // Added stages also gain in ways that have no price, such as latency, so a near tie goes to them.
    let (_, (script, design)) = model::cheapest(designs.enumerate(), |(added, (_, design))| {
        design.price() * 0.85f64.powi(*added as i32)
    });
    let mut script = script.clone();
    design.write(&mut script)?;
    Ok(Proposal {
        alternatives: choices::alternatives(&design),
        ..Proposal::of(&script, design.model, schedule)
    })
}

impl Proposal {
    fn of(script: &Script, model: &Model, given: &Schedule) -> Proposal {
        let directives: Vec<Directive> = [&given.directives[..], &script.directives].concat();
        Proposal {
            schedule: Schedule {
                directives,
                automatic: None,
                ..given.clone()
            },
            alternatives: Vec::new(),
            extents: model.sizes.extents.clone(),
        }
    }
}

fn prints(pipeline: &Pipeline) -> bool {
    let mut exprs = pipeline.stages.iter().flat_map(|stage| stage.exprs());
    exprs.any(|expr| {
        expr.contains(&mut |node| matches!(node.kind(), Kind::Call(Callee::Print { .. }, _)))
    })
}

/// Every stage whole and in order, so that a `dbg!` prints once for each point.
fn plain(mut script: Script, model: &Model, schedule: &Schedule) -> Result<Proposal> {
    for &stage in &model.sizes.graph.order {
        if model.plan.of(stage).placed_by.is_none()
            && model.may_be_root(stage)
            && !model.is_output(stage)
        {
            script.on((stage, 0)).add(Action::ComputeRoot)?;
        }
    }
    Ok(Proposal::of(&script, model, schedule))
}

impl<'a> Design<'a> {
    fn new(model: &'a Model<'a>, storage: Storage) -> Self {
        let defs = storage.stored.iter().flat_map(|&stage| model.defs(stage));
        let tiles = defs
            .map(|def| (def, Tile::of(model, &storage, def)))
            .collect();
        Design {
            model,
            groups: groups::form(model, &storage, &tiles),
            storage,
            tiles,
        }
    }

    /// Chooses the stages to store again, for as long as knowing which go through memory helps.
    fn search(model: &'a Model<'a>, storage: Storage) -> Self {
        let (mut best, mut hints) = (Design::new(model, storage), Hints::default());
        for round in (0..ROUNDS).filter(|_| !model.is_huge()) {
            let mut next = hints.clone();
            let roots = best.groups.iter().map(|group| group.anchor.0);
            for root in roots.filter(|stage| best.storage.optional.contains(stage)) {
                if round % 2 == 0 {
                    next.kept.extend(best.smaller_reader(root));
                } else {
                    next.far.insert(root);
                }
            }
            let storage = (next != hints).then(|| inlining::choose(model, &next));
            if let Some(storage) = storage.filter(|it| it.stored != best.storage.stored) {
                let design = Design::new(model, storage);
                if design.price() < best.price() {
                    (best, hints) = (design, next);
                }
            }
        }
        best
    }

    /// The only stage that reads this one, if it is inlined and would take less memory.
    fn smaller_reader(&self, stage: StageId) -> Option<StageId> {
        let (model, graph) = (self.model, &self.model.sizes.graph);
        let mut readers = graph
            .order
            .iter()
            .filter(|it| graph.producers[it.0].contains(&stage));
        let reader = *readers.next().filter(|_| readers.next().is_none())?;
        let is_smaller =
            model.bytes(Source::Stage(reader)) < 0.9 * model.bytes(Source::Stage(stage));
        (is_smaller && self.storage.evaluations.contains_key(&reader)).then_some(reader)
    }

    fn price(&self) -> f64 {
        self.groups.iter().map(Group::price).sum()
    }

    /// Tells the compiler of the layouts that were guessed, and of channels whose choices it can
    /// then make at compile time.
    fn expect(&self, script: &mut Script) -> Result<()> {
        let (model, plan) = (self.model, &self.model.plan);
        let works = model
            .sizes
            .graph
            .order
            .iter()
            .flat_map(|&it| model.defs(it))
            .map(|it| model.work(it));
        let mut switches = works.flat_map(|work| {
            work.domains
                .iter()
                .filter(|it| work.switches & (1 << it.id) != 0)
        });
        let has_switch = switches.any(|axis| (2..=sizes::FEW).contains(&axis.extent));
        for (source, _) in sizes::buffers(&plan.pipeline) {
            let given = plan.expectations.get(&source).cloned().unwrap_or_default();
            let script = script.on_source(source, 0);
            if let (Some(&(dim, extent)), None) =
                (model.sizes.interleaved.get(&source), given.interleaved)
            {
                let dim = dim as i64;
                script.add(Action::Interleaved { dim, extent })?;
            } else if let (Source::Stage(stage), Some(extents), None) =
                (source, given.estimate, given.interleaved)
                && let Some(dim) = extents.iter().position(|it| (2..=sizes::FEW).contains(it))
                && has_switch
                && given.bounds.is_empty()
                && model.has_free_loops(stage)
                && plan.of(stage).nests.len() == 1
                && plan.pipeline.outputs.len() == 1
            {
                let var = script.name(&plan.of(stage).dim_names[dim]);
                let [start, end] = [0, extents[dim]].map(Expr::index);
                script.add(Action::Bound { var, start, end })?;
            }
        }
        Ok(())
    }

    fn write(&self, script: &mut Script) -> Result<()> {
        let (model, plan) = (self.model, &self.model.plan);
        self.expect(script)?;
        let held = self
            .groups
            .iter()
            .filter(|it| gpu::held_by(self, it).is_some());
        let held: Set<_> = held.map(|it| it.anchor.0).collect();
        let mut done = held.clone();
        for group in self.groups.iter().filter(|it| !held.contains(&it.anchor.0)) {
            let stage = group.anchor.0;
            if done.insert(stage) && !model.is_output(stage) {
                if plan.of(stage).placed_by.is_none() {
                    script.on((stage, 0)).add(Action::ComputeRoot)?;
                }
                self.lay_out(script, stage)?;
            }
            done.extend(group.members.iter().map(|member| member.stage));
            let write = if model.machine.is_gpu {
                gpu::kernel
            } else {
                nests::group
            };
            write(script, self, group)?;
        }
        for &stage in self.storage.stored.iter().filter(|it| !done.contains(it)) {
            let own = plan.of(stage);
            if own.placed_by.is_none() {
                if model.may_be_root(stage) && !model.is_output(stage) {
                    script.on((stage, 0)).add(Action::ComputeRoot)?;
                }
            } else if model.has_free_loops(stage) && own.needs_storage.is_none() {
                if nests::has_room_for_vectors(self, stage) {
                    self.lay_out(script, stage)?;
                    nests::inner_stage(script, self, stage, None)?;
                } else {
                    gpu::inner_stage(script, self, stage)?;
                }
            }
        }
        Ok(())
    }

    /// Makes the vectorised dimension the dense one.
    fn lay_out(&self, script: &mut Script, stage: StageId) -> Result<()> {
        let (own, dense) = (
            self.model.plan.of(stage),
            self.storage.dense[&Source::Stage(stage)],
        );
        if own
            .storage_order
            .first()
            .is_none_or(|&first| first == dense)
        {
            return Ok(());
        }
        let order = [dense].into_iter().chain(0..dense);
        let order: Vec<_> = order.map(|dim| own.dim_names[dim].clone()).collect();
        let script = script.on((stage, 0));
        script.add(Action::ReorderStorage(script.names(&order)))
    }
}
