//! The moves that let *siblings*, stages that the same stages read, share loops.
//!
//! At the root they share tasks, so what both read passes through memory once, or is computed in those
//! tasks. Inside a group they share all their loops, and with those the loads that both make.

use super::{Candidate, GAIN, Space};
use crate::model::Role;
use crate::state::Place;
use crate::write::SHARED_LOOP;
use halide_ir::StageId;

/// The boxes of two stages at the root may differ by so many points at each end.
const MARGIN: f64 = 8.0;
/// The most siblings that a stage is tried with.
const MOST_LEADERS: usize = 2;

impl Space {
    /// A node that is at the root, in the tasks of each sibling there.
    pub(super) fn followings(&mut self, root: &Candidate, node: usize) -> Vec<Candidate> {
        let mut found = Vec::new();
        for leader in self.leaders(root, node, MARGIN) {
            let def = self.model.nodes[node].defs.start;
            let tiling = root.state.tilings[def].led_by(Some(leader));
            found.extend(self.with_tilings(root, &[(def, tiling)]));
        }
        found
    }

    /// Joins each member to a sibling where that gains. No other move keeps two members alike, so this is the last.
    pub(super) fn with_members_joined(&mut self, mut best: Candidate) -> Candidate {
        for node in self.model.order.clone() {
            if !matches!(best.state.places[node], Place::At(..)) {
                continue;
            }
            let def = self.model.nodes[node].defs.start;
            for leader in self.leaders(&best, node, 0.0) {
                let tiling = best.state.tilings[leader].led_by(Some(leader));
                let joined = self.with_tilings(&best, &[(def, tiling)]);
                best = (joined.filter(|it| it.score() < GAIN * best.score())).unwrap_or(best);
            }
        }
        best
    }

    pub(super) fn with_members_parted(&mut self, joined: &Candidate) -> Candidate {
        let mut parted = Vec::new();
        for (def, &tiling) in joined.state.tilings.iter().enumerate() {
            let is_member = joined.state.places[self.model.works[def].node] != Place::Root;
            if is_member && tiling.leader.is_some() {
                parted.push((def, tiling.led_by(None)));
            }
        }
        (self.with_tilings(joined, &parted)).unwrap_or_else(|| joined.clone())
    }

    /// The definitions at a node's place whose loops it could share.
    fn leaders(&self, candidate: &Candidate, node: usize, margin: f64) -> Vec<usize> {
        let (model, state) = (&self.model, &candidate.state);
        let own = &model.nodes[node];
        if !self.may_share(node) || state.followers(own.defs.start).next().is_some() {
            return Vec::new();
        }
        let hosts = self.hosts(state, node);
        let is_sibling = |&id: &usize| {
            let other = &model.nodes[id];
            let mut sides = own.whole.iter().zip(&other.whole);
            id != node
                && state.places[id] == state.places[node]
                && (other.step, other.whole.len()) == (own.step, own.whole.len())
                && sides.all(|(a, b)| (a.0 - b.0).abs().max((a.1 - b.1).abs()) <= margin)
                && self.may_share(id)
                && state.tilings[other.defs.start].leader.is_none()
                && self.hosts(state, id) == hosts
                && (!hosts.is_empty() || self.have_one_region(node, id))
        };
        let siblings = model.order.iter().copied().filter(is_sibling);
        let leaders = siblings.map(|it| model.nodes[it].defs.start);
        leaders.take(MOST_LEADERS).collect()
    }

    fn may_share(&self, id: usize) -> bool {
        let (model, node) = (&self.model, &self.model.nodes[id]);
        if model.machine.is_gpu || node.is_copy || node.defs.len() != 1 || node.reach.is_sparse {
            return false;
        }
        let (own, pipeline) = (model.plan.of(StageId(id)), &model.plan.pipeline);
        let is_next = (pipeline.carrying(StageId(id))).is_some_and(|it| it.1.next.0 == id);
        (node.may_join || node.role == Role::Root && (node.is_argument || is_next))
            && own.concurrent.or(own.memoized).is_none()
            && own.dim_names.iter().all(|it| it != SHARED_LOOP)
    }

    /// For two stages that no other reads.
    fn have_one_region(&self, a: usize, b: usize) -> bool {
        let pipeline = &self.model.plan.pipeline;
        match [a, b].map(|it| pipeline.carrying(StageId(it))) {
            [Some((_, a)), Some((_, b))] => (&a.first, &a.last) == (&b.first, &b.last),
            _ => self.model.are_outputs_alike && [a, b].iter().all(|&it| self.model.is_output(it)),
        }
    }
}
