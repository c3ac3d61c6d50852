//! What the undecided nodes of a partial state will add to its cost, beyond their own work.
//!
//! A node that several groups read cannot be in the loops of any. Nor can one that each task would need most of. It must go through memory, or else be
//! inlined into each, which passes the same choice on to its producers. Without this, the beam would
//! inline a small level of a pyramid for free, and find out too late that the level before is four times
//! as large.

use super::{Candidate, Space};
use crate::cost::tree::Tree;
use crate::model::sizes::length;
use crate::model::{Model, Role};
use crate::state::Place;
use halide_ir::Map;

/// Computing a node again costs its work, and one part in this many of a trip for reading its sources again.
const AGAIN: f64 = 4.0;

/// For one node, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Outlook {
    /// Writing it to memory and reading it back, and computing all of it once.
    trip: f64,
    work: f64,
    /// The least that it costs for its producers to be read by several groups.
    upstream: f64,
}

pub fn of(model: &Model, caution: f64) -> Vec<Outlook> {
    let (machine, mut all) = (&model.machine, vec![Outlook::default(); model.nodes.len()]);
    let (prices, caches) = (&machine.prices, &machine.description.caches);
    let (threads, vector_bytes) = if machine.is_gpu {
        (1.0, 4.0)
    } else {
        (machine.threads, machine.vector_bytes())
    };
    for &id in model.order.iter().rev() {
        let (node, own) = (&model.nodes[id], &model.works[model.nodes[id].defs.start]);
        let bytes = node.total_bytes();
        let far = if bytes > caches.shared_bytes.into() {
            prices.memory_byte
        } else {
            0.0
        };
        let operations = own.operations.iter().flat_map(|it| it.bytes).sum::<f64>() * prices.simple;
        let loads = own
            .reads
            .iter()
            .map(|it| it.repeats * model.nodes[it.node].bytes * prices.dense_load);
        let passes = model.works[node.defs.clone()]
            .iter()
            .filter(|it| it.iterations >= node.points / 2.0)
            .count();
        let mut outlook = Outlook {
            trip: prices.wake
                + (passes as f64 * (1.0 + prices.write_share.max(1.0)))
                    * bytes
                    * (prices.shared_byte + far)
                    / threads,
            work: node.points * (operations + loads.sum::<f64>()) / vector_bytes / threads,
            upstream: 0.0,
        };
        for &producer in &node.producers {
            let reads = own
                .reads
                .iter()
                .filter(|it| it.node == producer)
                .map(|it| it.repeats);
            let evaluations = 2.0 * node.points * reads.sum::<f64>();
            outlook.upstream += all[producer].if_shared(model, producer, evaluations)
                / model.nodes[producer].readers.len() as f64;
        }
        all[id] = outlook;
    }
    let scaled = |it: Outlook| Outlook {
        trip: caution * it.trip,
        work: caution * it.work,
        upstream: caution * it.upstream,
    };
    all.into_iter().map(scaled).collect()
}

impl Outlook {
    /// If several groups read the node, so many times in all.
    fn if_shared(&self, model: &Model, node: usize, evaluations: f64) -> f64 {
        let node = &model.nodes[node];
        let inlined = (evaluations / node.points - 1.0).max(0.0) * self.work + self.upstream;
        match node.role {
            Role::Inlined => inlined,
            Role::Free if node.may_inline => self.trip.min(inlined),
            Role::Free => self.trip,
            _ => 0.0,
        }
    }
}

impl Space {
    /// A partial state's score, with what is still to come.
    pub(super) fn prospect(&self, candidate: &Candidate, outlooks: &[Outlook]) -> f64 {
        let (model, state) = (&self.model, &candidate.state);
        // Each undecided node that is read: its first group, whether there are others, and its reads.
        let mut frontier: Vec<(usize, usize, bool, f64)> = Vec::new();
        for (def, work) in model.works.iter().enumerate() {
            if matches!(state.places[work.node], Place::Undecided | Place::Inline) {
                continue;
            }
            for &loads in &self.bodies.all[candidate.body_of[def]].loads {
                let loads = &self.bodies.loads[loads];
                if state.places[loads.node] != Place::Undecided {
                    continue;
                }
                let (anchor, count) = (
                    state.anchor(model, def),
                    loads.patterns.iter().map(|it| it.count).sum::<f64>(),
                );
                match frontier.iter_mut().find(|it| it.0 == loads.node) {
                    Some(known) => {
                        (known.2, known.3) = (
                            known.2 || known.1 != anchor,
                            known.3 + work.iterations * count,
                        )
                    }
                    None => frontier.push((loads.node, anchor, false, work.iterations * count)),
                }
            }
        }
        let (mut prospect, mut trees) = (candidate.score(), Map::default());
        for (node, anchor, is_shared, reads) in frontier {
            let apart = outlooks[node].if_shared(model, node, reads);
            let tree = (!is_shared).then(|| {
                trees
                    .entry(anchor)
                    .or_insert_with(|| self.pricer(candidate).tree(anchor))
                    .as_ref()
            });
            let joined = tree.flatten().and_then(|it| recomputed(model, it, node));
            prospect += joined.map_or(apart, |again| {
                apart.min(again * (outlooks[node].work + outlooks[node].trip / AGAIN))
            });
        }
        prospect
    }
}

/// How many times more than once a node would be computed, if each task had its own.
fn recomputed(model: &Model, tree: &Tree, id: usize) -> Option<f64> {
    let (node, task) = (&model.nodes[id], tree.task());
    let (works, touch) = (&model.works[node.defs.clone()], task.touch(id)?);
    // An update that scans or scatters along a dimension needs the whole of it.
    let side = |dim: usize| {
        if works.iter().all(|it| it.axis(dim).is_some()) {
            touch.region[dim]
        } else {
            node.whole[dim]
        }
    };
    let points: f64 = (0..node.whole.len()).map(|dim| length(side(dim))).product();
    Some((task.runs / node.repeats * points / node.points - 1.0).max(0.0))
}
