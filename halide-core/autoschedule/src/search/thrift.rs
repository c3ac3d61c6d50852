//! A second search, for a pipeline whose quickest state takes much scratch memory.
//!
//! The first search does not mind memory, since a beam that does gives up time for what a later stage takes anyway.
//! The state that this one finds is taken only if it saves much, and loses little.

use super::{Candidate, Space, budget};

/// A state that takes no more bytes is left alone.
const FREE_SCRATCH: f64 = (16 << 20) as f64;
/// How much its beams trust the outlook.
const CAUTION: f64 = 4.0;
/// The bytes of the largest stage that each beam puts at the root, if that has any other place.
const LARGEST_ROOTS: [f64; 2] = [f64::MAX, FREE_SCRATCH / 8.0];
/// It gets one part in this many of the first search's budget.
const BUDGET_SHARE: usize = 3;
/// It may be predicted to take this many times as long.
const AFFORDABLE: f64 = 1.5;

/// A state to take in the place of the quickest, if there is one.
pub fn instead_of(quickest: &Candidate, spaces: &mut [&mut Space]) -> Option<Candidate> {
    let peak = spaces[quickest.state.model].peak_scratch(quickest);
    if peak <= FREE_SCRATCH {
        return None;
    }
    let each = budget(&spaces[0].model) / BUDGET_SHARE / spaces.len();
    let mut found = Vec::new();
    for (index, space) in spaces.iter_mut().enumerate() {
        space.minds_scratch = true;
        let beams = LARGEST_ROOTS.map(|it| space.beam(index, each / 2, CAUTION, it).swap_remove(0));
        let mut starts = Vec::from(beams);
        if quickest.state.model == index {
            starts.extend(space.candidate(&quickest.state));
        }
        let improved = starts.into_iter().map(|it| space.improve(it, each / 2));
        let improved = Vec::from_iter(improved);
        space.minds_scratch = false;
        for mut candidate in improved {
            space.add_up(&mut candidate);
            found.push((space.peak_scratch(&candidate).max(FREE_SCRATCH), candidate));
        }
    }
    found.retain(|(own, it)| {
        *own <= FREE_SCRATCH.max(peak / 2.0) && it.score() <= AFFORDABLE * quickest.score()
    });
    let least = found
        .into_iter()
        .min_by(|a, b| (a.0.total_cmp(&b.0)).then(a.1.score().total_cmp(&b.1.score())));
    least.map(|it| it.1)
}

impl Space {
    /// The most bytes of scratch memory that a state holds at once.
    fn peak_scratch(&self, candidate: &Candidate) -> f64 {
        let (model, pricer) = (&self.model, self.pricer(candidate));
        // From the last group to the first. A stage is held from its last use back to its first definition.
        let defs = model
            .order
            .iter()
            .flat_map(|&it| model.nodes[it].defs.clone().rev());
        let anchors = defs.filter(|&it| candidate.state.is_anchor(model, it));
        let (mut held, mut peak) = (Vec::new(), 0.0f64);
        for tree in anchors.filter_map(|it| pricer.tree(it)) {
            held.extend(pricer.stored_at_root(&tree));
            held.sort_unstable();
            held.dedup();
            let bytes = held.iter().map(|&it| model.nodes[it].total_bytes());
            peak = peak.max(bytes.sum::<f64>() + pricer.held_by_tasks(&tree));
            let begun = tree.visits.iter().map(|it| &model.works[it.def]);
            for work in begun.filter(|it| it.definition == 0) {
                held.retain(|&it| it != work.node);
            }
        }
        peak
    }
}
