//! A state with its cost, and the changes that keep both sound.

use super::tilings;
use crate::bodies::Bodies;
use crate::cost::{Cost, Pricer};
use crate::model::{Model, Role};
use crate::state::{Level, Place, State, Tiling};

#[derive(Clone)]
pub struct Candidate {
    pub state: State,
    /// Each definition's place among the bodies.
    pub body_of: Vec<usize>,
    /// For each definition at the root, the cost of its group.
    costs: Vec<Cost>,
    pub total: Cost,
}

impl Candidate {
    pub fn score(&self) -> f64 {
        self.total.score()
    }
}

/// One model, and all that has been worked out about it.
pub struct Space {
    pub model: Model,
    pub bodies: Bodies,
    /// For the prices of the last search, since only undecided nodes have any.
    pub(super) friction: Vec<Vec<f64>>,
    /// Whether a score counts scratch memory.
    pub(super) minds_scratch: bool,
    /// The definitions that have been priced.
    pricings: usize,
}

/// Working out this many places of a body takes as long as pricing one definition.
const SITES_PER_PRICING: usize = 6;

impl Space {
    pub fn new(model: Model) -> Space {
        Space {
            bodies: Bodies::new(&model),
            friction: Vec::new(),
            model,
            minds_scratch: false,
            pricings: 0,
        }
    }

    /// The work so far, counted in definitions priced. It is the same on every machine.
    pub fn effort(&self) -> usize {
        self.pricings + self.bodies.effort / SITES_PER_PRICING
    }

    pub fn pricer<'a>(&'a self, candidate: &'a Candidate) -> Pricer<'a> {
        Pricer {
            model: &self.model,
            bodies: &self.bodies,
            friction: &self.friction,
            state: &candidate.state,
            body_of: &candidate.body_of,
        }
    }

    /// The candidate with nothing decided. `index` is the model's, among the scheduler's.
    pub fn start(&self, index: usize) -> Candidate {
        let (nodes, defs) = (&self.model.nodes, self.model.works.len());
        let place = |role| {
            if role == Role::Given {
                Place::Root
            } else {
                Place::Undecided
            }
        };
        Candidate {
            state: State {
                model: index,
                places: nodes.iter().map(|it| place(it.role)).collect(),
                dense: nodes
                    .iter()
                    .map(|it| it.dense_dims.first().copied().unwrap_or(0))
                    .collect(),
                tilings: vec![Tiling::PLAIN; defs],
            },
            body_of: (0..defs).collect(),
            costs: vec![Cost::default(); defs],
            total: Cost::default(),
        }
    }

    /// Prices a state anew.
    pub fn candidate(&mut self, state: &State) -> Option<Candidate> {
        let mut candidate = self.start(state.model);
        if (state.places.len(), state.tilings.len())
            != (self.model.nodes.len(), self.model.works.len())
        {
            return None;
        }
        candidate.state = state.clone();
        let stored = (0..self.model.works.len())
            .filter(|&def| state.places[self.model.works[def].node] != Place::Inline);
        let stored = Vec::from_iter(stored);
        self.embody(&mut candidate, &stored)?;
        self.price(&mut candidate, &stored).then_some(candidate)
    }

    fn embody(&mut self, candidate: &mut Candidate, defs: &[usize]) -> Option<()> {
        let places = &candidate.state.places;
        for &def in defs {
            candidate.body_of[def] = self
                .bodies
                .of(&self.model, def, &|node| places[node] == Place::Inline)?;
        }
        Some(())
    }

    /// Prices the groups that these definitions are in now, or used to anchor. It is false if one of them
    /// cannot be compiled.
    fn price(&mut self, candidate: &mut Candidate, changed: &[usize]) -> bool {
        let mut anchors = Vec::with_capacity(changed.len());
        for &def in changed {
            candidate.costs[def] = Cost::default();
            anchors.push(candidate.state.anchor(&self.model, def));
        }
        anchors.sort_unstable();
        anchors.dedup();
        for anchor in anchors {
            if candidate.state.is_anchor(&self.model, anchor) {
                let pricer = self.pricer(candidate);
                let tree = pricer.tree(anchor);
                let costs = tree.as_ref().and_then(|tree| pricer.costs(tree));
                self.pricings += tree.map_or(1, |it| it.visits.len());
                let Some(costs) = costs else { return false };
                candidate.costs[anchor] = costs.into_iter().sum();
            }
        }
        self.add_up(candidate);
        true
    }

    pub(super) fn add_up(&self, candidate: &mut Candidate) {
        candidate.total = candidate.costs.iter().copied().sum();
        if !self.minds_scratch {
            candidate.total.scratch = 0.0;
        }
    }

    pub fn with_tilings(
        &mut self,
        before: &Candidate,
        tilings: &[(usize, Tiling)],
    ) -> Option<Candidate> {
        let (mut candidate, mut changed) = (before.clone(), Vec::new());
        for &(def, tiling) in tilings {
            if tiling.streams != before.state.tilings[def].streams {
                changed.extend(self.hosts(&before.state, self.model.works[def].node));
            }
            candidate.state.tilings[def] = tiling;
            changed.push(def);
        }
        self.price(&mut candidate, &changed).then_some(candidate)
    }

    /// Moves a node, and those of its producers that its readers' loops are then no longer around.
    /// `tilings` are changed at the same time.
    pub fn with_place(
        &mut self,
        before: &Candidate,
        node: usize,
        place: Place,
        dense: usize,
        tilings: &[(usize, Tiling)],
    ) -> Option<Candidate> {
        let (mut candidate, was) = (before.clone(), before.state.places[node]);
        let (hosts, own) = (
            self.hosts(&before.state, node),
            Vec::from_iter(self.model.nodes[node].defs.clone()),
        );
        let anchors = own.iter().map(|&def| before.state.anchor(&self.model, def));
        let mut changed = Vec::from_iter(anchors.chain(hosts.iter().chain(&own).copied()));
        (candidate.state.places[node], candidate.state.dense[node]) = (place, dense);
        for def in own
            .iter()
            .flat_map(|&it| before.state.followers(it).chain([it]))
        {
            candidate.state.tilings[def].leader = None;
            changed.push(def);
        }
        if was == Place::Undecided && place == Place::Inline {
            for &host in &hosts {
                if self.bodies.loads_of(before.body_of[host], node).is_some() {
                    candidate.body_of[host] =
                        self.bodies.with(&self.model, before.body_of[host], node)?;
                }
            }
        } else if (was == Place::Inline) != (place == Place::Inline) {
            self.embody(&mut candidate, &hosts)?;
        }
        let is_new =
            matches!(was, Place::Undecided | Place::Inline) || dense != before.state.dense[node];
        if place != Place::Inline && is_new {
            self.embody(&mut candidate, &own)?;
            for &def in &own {
                let body = &self.bodies.all[candidate.body_of[def]];
                candidate.state.tilings[def] = tilings::first(&self.model, def, body, dense);
            }
        }
        tilings
            .iter()
            .for_each(|&(def, tiling)| candidate.state.tilings[def] = tiling);
        if was != Place::Undecided {
            self.settle(
                &mut candidate,
                if place == Place::Inline { &hosts } else { &own },
                &mut changed,
            );
        }
        if !self.price(&mut candidate, &changed) {
            // A body may have grown too long to unroll.
            hosts.iter().chain(&own).for_each(|&host| {
                tilings::roll_up(&self.model.works[host], &mut candidate.state.tilings[host])
            });
            return self.price(&mut candidate, &changed).then_some(candidate);
        }
        Some(candidate)
    }

    /// Finds new places for the members that these definitions read, and that need them.
    fn settle(&self, candidate: &mut Candidate, readers: &[usize], changed: &mut Vec<usize>) {
        let (model, mut waiting) = (&self.model, Vec::new());
        let mut readers = readers.to_vec();
        loop {
            for def in readers {
                for &loads in &self.bodies.all[candidate.body_of[def]].loads {
                    let node = self.bodies.loads[loads].node;
                    if matches!(candidate.state.places[node], Place::At(..))
                        && !waiting.contains(&node)
                    {
                        waiting.push(node);
                    }
                }
            }
            let Some(next) = (0..waiting.len()).min_by_key(|&at| model.nodes[waiting[at]].rank)
            else {
                return;
            };
            let node = waiting.swap_remove(next);
            readers = model.nodes[node].defs.clone().collect();
            changed.extend(
                readers
                    .iter()
                    .map(|&def| candidate.state.anchor(model, def)),
            );
            changed.extend(self.hosts(&candidate.state, node));
            let place = self.nearest_place(candidate, node);
            if let Place::At(host, level) = place {
                tilings::provide(
                    model,
                    &model.works[host],
                    &mut candidate.state.tilings[host],
                    level,
                );
            }
            candidate.state.places[node] = place;
            changed.extend(&readers);
        }
    }

    /// A member's place, or if that is no longer possible the one that is most like it.
    fn nearest_place(&self, candidate: &Candidate, node: usize) -> Place {
        let Place::At(host, level) = candidate.state.places[node] else {
            return Place::Root;
        };
        let places = self.places_for(candidate, node);
        let is_root = |def: usize| candidate.state.is_anchor(&self.model, def);
        // Only an anchor has tasks, and only its steps let a member slide.
        let is_alike =
            |it: &&(usize, Level)| it.1 == level && (level != Level::Step || is_root(it.0));
        let same = places.iter().filter(is_alike).find(|it| it.0 == host);
        let outer = || places.iter().find(|it| it.1 < level && is_root(it.0));
        (same.or_else(|| places.iter().find(is_alike)).or_else(outer))
            .map_or(Place::Root, |it| Place::At(it.0, it.1))
    }

    /// The stored definitions that may read a node, themselves or through what is inlined.
    pub fn hosts(&self, state: &State, node: usize) -> Vec<usize> {
        let (mut hosts, mut seen, mut next) = (Vec::new(), vec![node], 0);
        while let Some(&node) = seen.get(next) {
            for &reader in &self.model.nodes[node].readers {
                if state.places[reader] != Place::Inline {
                    hosts.extend(self.model.nodes[reader].defs.clone());
                } else if !seen.contains(&reader) {
                    seen.push(reader);
                }
            }
            next += 1;
        }
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }

    /// The loops that are around all the readers of a node, from the innermost.
    pub fn places_for(&self, candidate: &Candidate, node: usize) -> Vec<(usize, Level)> {
        let (model, state, own) = (&self.model, &candidate.state, &self.model.nodes[node]);
        let mut common: Option<Vec<(usize, Level)>> = None;
        for reader in self.hosts(state, node) {
            // A stage that is inlined now is read by whatever reads its producers for it.
            let is_reader = state.places[node] == Place::Inline
                || self
                    .bodies
                    .loads_of(candidate.body_of[reader], node)
                    .is_some();
            if !is_reader {
                continue;
            }
            let mut around = vec![(reader, Level::Chunk)];
            while let Place::At(host, level) =
                state.places[model.works[around[around.len() - 1].0].node]
            {
                around.push((host, level));
            }
            let leader = state.tilings[around[around.len() - 1].0].leader;
            around.extend(leader.map(|it| (it, Level::Task)));
            let common = common.get_or_insert_with(|| around.clone());
            common.retain_mut(|(host, level)| {
                let other = around.iter().find(|it| it.0 == *host);
                other.inspect(|it| *level = it.1.min(*level)).is_some()
            });
        }
        let mut places = Vec::new();
        for (host, deepest) in common.into_iter().flatten().filter(|_| own.may_join) {
            let (work, tiling) = (&model.works[host], &state.tilings[host]);
            let holder = &model.nodes[work.node];
            // In a step's loops, a stage that is the same in all steps would be computed in each.
            if !matches!(holder.role, Role::Free | Role::Root) || holder.step != own.step {
                continue;
            }
            let is_root = state.is_anchor(model, host);
            let (along, down) = tiling.directions(work);
            let mut defs = model.works[own.defs.clone()].iter();
            let may_be_shared = (own.defs.len() == 1 || own.has_fixed_bins)
                && defs.all(|it| !it.domains.is_empty());
            let may_span = may_be_shared
                && matches!(state.places[work.node], Place::At(_, Level::Tile))
                && work.is_reduction()
                && !work.has_state
                && work.domains.iter().all(|it| it.is_fixed);
            let is_possible = |level: &Level| match level {
                Level::Task if model.machine.is_gpu => is_root && may_be_shared,
                Level::Sweep if model.machine.is_gpu => may_span && work.ranges.len() > 1,
                Level::Chunk if model.machine.is_gpu => may_span && tilings::may_chunk(model, work),
                Level::Tile if model.machine.is_gpu => {
                    is_root && own.defs.len() == 2 && work.ranges.is_empty()
                }
                _ if model.machine.is_gpu => false,
                Level::Task => is_root && tiling.has_tasks(),
                Level::Step => down.is_some(),
                Level::Run => along.is_some(),
                Level::Sweep => !work.ranges.is_empty() && work.long_domains().next().is_some(),
                Level::Tile => !work.domains.is_empty(),
                Level::Chunk => tilings::may_chunk(model, work),
            };
            let has_threads = !model.machine.is_gpu
                || tiling.cut.iter().any(|&it| it > 1) && !tiling.is_factored(work);
            let levels = Level::ALL
                .into_iter()
                .rev()
                .filter(|it| *it <= deepest && has_threads);
            places.extend(levels.filter(is_possible).map(|level| (host, level)));
        }
        places
    }
}
