//! Writes a state as ordinary directives.

mod cpu;
pub mod factoring;
mod gpu;
mod script;

pub use cpu::SHARED_LOOP;
pub use script::Script;

use crate::cost::Pricer;
use crate::cost::tree::{Tree, Visit};
use crate::model::channels::Channels;
use crate::model::{Role, planes, sizes};
use crate::state::Place;
use halide_ir::{Action, Expr, Source, StageId};
use halide_manifest::diagnostic::Result;

struct Writer<'a> {
    pricer: &'a Pricer<'a>,
    script: &'a mut Script,
    /// Each node's source in the script's plan. A copy that is not made has its original's.
    sources: Vec<Option<Source>>,
    /// The directive that puts a stage at the model's root.
    at_root: Action,
}

pub fn write(script: &mut Script, pricer: &Pricer) -> Result<()> {
    let (model, state) = (pricer.model, pricer.state);
    let mut writer = Writer {
        pricer,
        script,
        sources: model.nodes.iter().map(|it| it.source).collect(),
        at_root: Action::ComputeRoot,
    };
    writer.expect()?;
    if let Some(output) = model.by_planes {
        let script = writer.script.on(output, 0);
        let channels = script.plan.of(output).dim_names[planes::DIM].clone();
        let planes = script.split(&channels, "plane", 1)?;
        writer.at_root = Action::ComputeAt(script.subject(), script.name(&planes));
    }
    for &node in model
        .order
        .iter()
        .filter(|&&it| model.nodes[it].is_copy && state.places[it] != Place::Inline)
    {
        let script = writer
            .script
            .on_source(writer.sources[node].expect("a copy has an original"), 0);
        let copy = script.add_stage(|result| Action::Staged {
            consumer: None,
            result,
        })?;
        writer.sources[node] = Some(Source::Stage(copy));
    }
    for &node in model
        .order
        .iter()
        .filter(|&&it| state.places[it] == Place::Root)
    {
        writer.root(node)?;
    }
    Ok(())
}

impl Writer<'_> {
    fn stage(&self, node: usize) -> StageId {
        match self.sources[node] {
            Some(Source::Stage(stage)) => stage,
            _ => unreachable!("only a stage is computed"),
        }
    }

    fn root(&mut self, node: usize) -> Result<()> {
        let (model, stage) = (self.pricer.model, self.stage(node));
        let (own, is_gpu) = (&model.nodes[node], model.machine.is_gpu);
        let is_placed = self.script.plan.of(stage).placed_by.is_some() || model.is_output(node);
        if !is_placed && model.rights.may_be_root(stage) {
            self.script.on(stage, 0).add(self.at_root.clone())?;
        }
        let has_room =
            own.role != Role::Pinned || cpu::has_room_for_vectors(&self.script.plan, stage);
        if own.role == Role::Untouched || own.role == Role::Pinned && is_gpu && has_room {
            return Ok(());
        } else if has_room {
            self.lay_out(node)?;
        }
        let state = self.pricer.state;
        for def in own.defs.clone().filter(|&it| state.is_anchor(model, it)) {
            let tree = self.pricer.tree(def).expect("the state has been priced");
            self.align(&tree.visits[0])?;
            match (has_room, is_gpu) {
                (false, _) => return gpu::pinned(self, &tree),
                (true, true) => gpu::kernel(self, &tree)?,
                (true, false) => cpu::group(self, &tree)?,
            }
        }
        Ok(())
    }

    /// Makes an anchor's tiles start where they were priced to.
    fn align(&mut self, anchor: &Visit) -> Result<()> {
        let work = &self.pricer.model.works[anchor.def];
        let stage = self.stage(work.node);
        for dim in work.domains.iter().map(|it| it.id) {
            let (modulus, script) = (self.pricer.block(anchor, dim), self.script.on(stage, 0));
            let own = script.plan.of(stage);
            if modulus > 1 && !own.aligned_bounds.contains_key(&dim) {
                let var = script.name(&own.dim_names[dim]);
                script.add(Action::AlignBounds {
                    var,
                    modulus,
                    remainder: 0,
                })?;
            }
        }
        Ok(())
    }

    /// Makes the chosen dimension the dense one.
    fn lay_out(&mut self, node: usize) -> Result<()> {
        let (stage, dense) = (self.stage(node), self.pricer.state.dense[node]);
        let own = self.script.plan.of(stage);
        if self.pricer.model.is_output(node)
            || own
                .storage_order
                .first()
                .is_none_or(|&first| first == dense)
        {
            return Ok(());
        }
        let order = [dense].into_iter().chain(0..dense);
        let order = Vec::from_iter(order.map(|dim| own.dim_names[dim].clone()));
        let script = self.script.on(stage, 0);
        script.add(Action::ReorderStorage(script.names(&order)))
    }

    /// Tells the compiler of the layouts that were guessed, and of channels whose choices it can then
    /// make at compile time.
    fn expect(&mut self) -> Result<()> {
        let (model, plan) = (self.pricer.model, &self.pricer.model.plan);
        for (source, _) in sizes::buffers(&plan.pipeline) {
            let given = plan.expectations.get(&source).and_then(|it| it.interleaved);
            if let (Some(&(dim, extent)), None) = (model.sizes.interleaved.get(&source), given) {
                let dim = dim as i64;
                let script = self.script.on_source(source, 0);
                script.add(Action::Interleaved { dim, extent })?;
            }
        }
        if let Some(Channels { stage, dim, count }) = model.channels {
            let script = self.script.on(stage, 0);
            let var = script.name(&plan.of(stage).dim_names[dim]);
            let [start, end] = [0, count].map(Expr::index);
            script.add(Action::Bound { var, start, end })?;
        }
        Ok(())
    }

    /// Whether a visit is a member's first, which places it.
    fn is_first_visit(&self, tree: &Tree, visit: usize) -> bool {
        let work = &self.pricer.model.works[tree.visits[visit].def];
        work.definition == 0 && self.pricer.state.places[work.node] != Place::Root
    }
}
