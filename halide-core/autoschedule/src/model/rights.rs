//! What the user's own directives leave open.

use super::coords::FIRST_RANGE;
use super::sizes::Sizes;
use halide_ir::{Map, Set, StageId};
use halide_schedule::{Level, Nest, Plan};

pub struct Rights {
    /// The stages that have a loop which a directive names.
    hosts: Set<StageId>,
    /// The stages that read something which the user computes in a later stage's loop, or that data
    /// may read anywhere.
    confined: Set<StageId>,
}

impl Rights {
    pub fn of(plan: &Plan, sizes: &Sizes) -> Rights {
        let hosts = hosts(plan);
        let mut confined = confined(plan, sizes, &hosts);
        confined.extend(&sizes.unbounded);
        Rights { hosts, confined }
    }

    /// Leaves a stage to be computed where it is read.
    pub fn confine(&mut self, stage: StageId) {
        self.confined.insert(stage);
    }

    pub fn is_host(&self, stage: StageId) -> bool {
        self.hosts.contains(&stage)
    }

    pub fn may_be_root(&self, stage: StageId) -> bool {
        !self.confined.contains(&stage)
    }

    /// Whether the stage's loops are ours to choose.
    pub fn has_free_loops(&self, plan: &Plan, stage: StageId) -> bool {
        let is_untouched = |nest: &Nest| {
            let names = &nest.names;
            let is_nameable = |(at, name): (usize, &String)| {
                !name.is_empty() && name != "_" && !names[..at].contains(name)
            };
            nest.is_as_written()
                && names.len() <= FIRST_RANGE
                && names.iter().enumerate().all(is_nameable)
        };
        plan.of(stage).nests.iter().all(is_untouched)
            && !self.is_host(stage)
            && !halide_schedule::is_fixed(&plan.pipeline, stage)
            && plan.pipeline.stage(stage).external().is_none()
            && plan.pipeline.ended_by(stage).is_none()
    }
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

fn confined(plan: &Plan, sizes: &Sizes, all: &Set<StageId>) -> Set<StageId> {
    // For each stage: the hosts of what it reads, and the hosts that it reads.
    let mut upstream: Map<StageId, (Set<StageId>, Set<StageId>)> = Map::default();
    let mut confined = Set::default();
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
