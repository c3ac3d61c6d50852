//! Decides the nodes one by one, from the outputs backwards, and keeps the best few partial states.

use super::outlook::{self, Outlook};
use super::places::Care;
use super::{Candidate, Space, sort};
use crate::model::Role;
use crate::state::{Level, Place};

/// The most states in the beam.
const WIDTH: usize = 6;
/// A state in the beam counts as this much worse for each better one that has the last node as it does.
const ALIKE: f64 = 0.08;
/// And as this many times as costly if it has that outside the steps, where its producers cannot slide.
const FORECLOSING: f64 = 1.04;

impl Space {
    /// Whole states, the best first. It spends about `budget`, or what a hasty choice for each node takes.
    /// What the undecided nodes will add is taken to be `caution` times their [`outlook`]. A stage of more bytes
    /// than `largest_root` goes to the root only if it has no other place.
    pub fn beam(
        &mut self,
        index: usize,
        budget: usize,
        caution: f64,
        largest_root: f64,
    ) -> Vec<Candidate> {
        let (order, spent) = (self.model.order.clone(), self.effort());
        let (mut beam, outlooks) = (vec![self.start(index)], outlook::of(&self.model, caution));
        let weights = Vec::from_iter(order.iter().map(|&it| usize::from(!self.is_trivial(it))));
        let (all, mut done) = (weights.iter().sum::<usize>().max(1), 0);
        for (node, weight) in order.into_iter().zip(weights) {
            done += weight;
            let allowed = spent + budget * done / all;
            let care = if self.effort() > allowed + budget / 4 {
                Care::Hasty
            } else {
                Care::Thorough
            };
            let mut next = Vec::new();
            for (place, candidate) in beam.iter().enumerate() {
                if place == 0 || weight == 0 || self.effort() < allowed {
                    let inlined = self
                        .is_trivial(node)
                        .then(|| self.inlined(candidate, node, Care::Hasty));
                    next.extend(
                        inlined
                            .flatten()
                            .map_or_else(|| self.options(candidate, node, care), |it| vec![it]),
                    );
                }
            }
            let is_inside = |it: &Candidate| it.state.places[node] != Place::Root;
            if self.model.nodes[node].total_bytes() > largest_root && next.iter().any(is_inside) {
                next.retain(is_inside);
            }
            beam = self.survivors(next, node, &outlooks);
        }
        sort(&mut beam);
        beam
    }

    /// The most promising partial states. Those that differ in where they have the last node go first,
    /// since the others are much alike.
    fn survivors(
        &self,
        candidates: Vec<Candidate>,
        node: usize,
        outlooks: &[Outlook],
    ) -> Vec<Candidate> {
        let has_producers = self.model.nodes[node]
            .producers
            .iter()
            .any(|&it| self.model.nodes[it].may_join);
        let mut ranked = Vec::new();
        for candidate in candidates {
            let is_outer =
                has_producers && matches!(candidate.state.places[node], Place::At(_, Level::Task));
            ranked.push((
                self.prospect(&candidate, outlooks) * if is_outer { FORECLOSING } else { 1.0 },
                candidate,
            ));
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.dedup_by(|a, b| {
            let [a, b] = [&a.1.state, &b.1.state];
            let mut tilings = a.tilings.iter().zip(&b.tilings);
            a.places == b.places
                && a.dense == b.dense
                && tilings.all(|it| it.0.leader == it.1.leader)
        });
        let (best, mut places) = (ranked[0].0, Vec::new());
        for (prospect, candidate) in &mut ranked {
            let place = (candidate.state.places[node], candidate.state.dense[node]);
            *prospect += best * ALIKE * places.iter().filter(|it| **it == place).count() as f64;
            places.push(place);
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().take(WIDTH).map(|it| it.1).collect()
    }

    /// Whether storing a node could save nothing, as it is inlined or has one point for each use.
    fn is_trivial(&self, id: usize) -> bool {
        let (model, node) = (&self.model, &self.model.nodes[id]);
        let works = node
            .readers
            .iter()
            .flat_map(|&it| &model.works[model.nodes[it].defs.clone()]);
        let mut reads = works.flat_map(|work| {
            work.reads
                .iter()
                .filter(|it| it.node == id)
                .map(move |it| (work, it))
        });
        let is_once = match (reads.next(), reads.next()) {
            (Some((work, read)), None) => {
                let follows = |axis: usize| {
                    read.coords
                        .get(axis)
                        .is_some_and(|it| it.moves == 1 << axis && it.follows(axis))
                };
                // What is inlined into its reader is evaluated as often as that.
                model.nodes[work.node].role != Role::Inlined
                    && work.ranges.is_empty()
                    && work.domains.iter().all(|it| follows(it.id))
            }
            _ => false,
        };
        let is_leaf = model.works[node.defs.start].operations.is_empty();
        node.role == Role::Inlined
            || node.role == Role::Free && node.may_inline && is_once && is_leaf
    }
}
