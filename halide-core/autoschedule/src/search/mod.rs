//! The search for the state of least cost. It is limited by a count of pricings, and never by a clock.
//!
//! A [`beam`] goes from the outputs backwards. For each of the best few partial states it tries the next
//! node inlined, at the root and in each loop around its readers, in each layout. The promising ones are
//! *polished*: each [knob](knobs) of the loops that they touch is turned for as long as that gains.
//! The best whole states then get the same moves for any node, until none gains or the budget is spent.
//! [`siblings`] may also share their loops, and [`thrift`] looks again if the best state takes much memory.

mod beam;
mod candidate;
mod knobs;
mod outlook;
mod places;
mod polish;
mod siblings;
mod thrift;
mod tilings;

pub use candidate::{Candidate, Space};

use crate::cost::friction;
use crate::model::{Model, Role};
use crate::state::Place;
use places::Care;

/// The pricings that the search may make: so many for any pipeline, more for each stage, and at most.
const BUDGET: usize = 6000;
const BUDGET_PER_STAGE: usize = 1000;
const MOST_BUDGET: usize = 70_000;
/// Adapting a state to other sizes gets one part in this many.
const ADAPTING: usize = 6;
/// Each beam trusts the outlook this much, for as long as half of the budget is left.
const CAUTIONS: [f64; 3] = [2.0, 0.5, 8.0];
/// A change must gain this share, so that ties go to what was tried first.
const GAIN: f64 = 0.998;

/// The best whole states of some models of one pipeline, from the best.
pub fn best(spaces: &mut [&mut Space]) -> Vec<Candidate> {
    let budget = budget(&spaces[0].model);
    let spent = |spaces: &[&mut Space]| spaces.iter().map(|it| it.effort()).sum::<usize>();
    let (start, each) = (spent(spaces), budget * 2 / 3 / spaces.len());
    let (mut leaders, mut others) = (Vec::new(), Vec::new());
    for space in spaces.iter_mut() {
        space.friction = friction::of(&space.model);
    }
    for caution in CAUTIONS {
        if spent(spaces) - start > budget / 2 {
            break;
        }
        for (index, space) in spaces.iter_mut().enumerate() {
            let mut found = space.beam(index, each, caution, f64::MAX).into_iter();
            leaders.extend(found.next());
            others.extend(found);
        }
    }
    // The best of each beam goes first, since those differ the most.
    sort(&mut leaders);
    sort(&mut others);
    let (mut found, end) = (
        [leaders, others].concat(),
        (start + budget).max(spent(spaces) + budget / 6),
    );
    for candidate in &mut found {
        let left = end.saturating_sub(spent(spaces));
        if left > 0 {
            *candidate = spaces[candidate.state.model].improve(candidate.clone(), left);
        }
    }
    sort(&mut found);
    let joined = spaces[found[0].state.model].with_members_joined(found[0].clone());
    found.push(joined);
    sort(&mut found);
    let thrifty = thrift::instead_of(&found[0], spaces);
    found.splice(..0, thrifty);
    found
}

fn budget(model: &Model) -> usize {
    (BUDGET + BUDGET_PER_STAGE * model.order.len()).min(MOST_BUDGET)
}

fn sort(candidates: &mut Vec<Candidate>) {
    candidates.sort_by(|a, b| a.score().total_cmp(&b.score()));
    candidates.dedup_by(|a, b| a.state == b.state);
}

impl Space {
    /// What a few single changes make of a state that was found for other sizes.
    pub fn adapt(&mut self, start: Candidate) -> Candidate {
        let parted = self.with_members_parted(&start);
        let improved = self.improve(parted, budget(&self.model) / ADAPTING);
        self.with_members_joined(improved)
    }

    /// Makes single changes to a whole state for as long as they gain, and the budget lasts.
    fn improve(&mut self, mut best: Candidate, budget: usize) -> Candidate {
        let end = self.effort() + budget;
        loop {
            let (before, mut done) = (best.score(), vec![false; self.model.nodes.len()]);
            for def in self.by_cost(&best) {
                if self.effort() >= end
                    || best.state.places[self.model.works[def].node] == Place::Inline
                {
                    continue;
                }
                best = self.polish(best, def, &|_| true);
                best = self.align_rows(best, def);
                for node in self.around(&best, def) {
                    if self.effort() < end && !std::mem::replace(&mut done[node], true) {
                        let mut options = self.options(&best, node, Care::Thorough);
                        sort(&mut options);
                        best = options
                            .into_iter()
                            .next()
                            .filter(|it| it.score() < GAIN * best.score())
                            .unwrap_or(best);
                    }
                }
            }
            if best.score() >= GAIN * before || self.effort() >= end {
                return best;
            }
        }
    }

    /// The free nodes that a definition's time depends on most: its own, and those inlined into it.
    fn around(&self, candidate: &Candidate, def: usize) -> Vec<usize> {
        let (mut nodes, mut next) = (vec![self.model.works[def].node], 0);
        while let Some(&node) = nodes.get(next) {
            for &producer in &self.model.nodes[node].producers {
                if candidate.state.places[producer] == Place::Inline && !nodes.contains(&producer) {
                    nodes.push(producer);
                }
            }
            next += 1;
        }
        nodes.retain(|&it| self.model.nodes[it].role == Role::Free);
        nodes
    }

    /// The stored definitions, the costliest first.
    fn by_cost(&self, candidate: &Candidate) -> Vec<usize> {
        let mut times = self.times(candidate);
        times.sort_by(|a, b| b.1.total_cmp(&a.1));
        times.into_iter().map(|it| it.0).collect()
    }

    /// Each stored definition, with its time.
    pub fn times(&self, candidate: &Candidate) -> Vec<(usize, f64)> {
        let (pricer, mut times) = (self.pricer(candidate), Vec::new());
        for def in 0..self.model.works.len() {
            if candidate.state.is_anchor(&self.model, def)
                && let Some(tree) = pricer.tree(def)
            {
                let costs = pricer.costs(&tree).into_iter().flatten();
                times.extend(
                    tree.visits
                        .iter()
                        .zip(costs)
                        .map(|(visit, cost)| (visit.def, cost.time)),
                );
            }
        }
        times
    }

    /// Every state that is one move away, the best first.
    pub fn neighbours(&mut self, before: &Candidate) -> Vec<Candidate> {
        let before = &self.with_members_parted(before);
        let mut all = vec![self.with_members_joined(before.clone())];
        for def in self.by_cost(before) {
            for knob in self.knobs(before, def) {
                all.extend(
                    [true, false]
                        .map(|up| self.tried(before, def, knob, up))
                        .into_iter()
                        .flatten(),
                );
            }
            if before.state.tilings[def].step > 0 {
                all.extend(
                    [1, 2, 4]
                        .map(|rows| self.with_rows(before, def, rows))
                        .into_iter()
                        .flatten(),
                );
            }
        }
        for node in self.model.order.clone() {
            if self.model.nodes[node].role == Role::Free {
                all.extend(self.options(before, node, Care::Thorough));
                if let Some(root) =
                    self.with_place(before, node, Place::Root, before.state.dense[node], &[])
                {
                    all.extend(self.joined(before, &root, node, Care::Thorough));
                }
            }
        }
        all.retain(|it| it.state != before.state);
        sort(&mut all);
        all
    }
}
