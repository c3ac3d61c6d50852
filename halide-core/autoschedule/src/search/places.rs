//! The moves that place one node: inlined, at the root, or in a loop around its readers.

use super::knobs::Knob;
use super::tilings;
use super::{Candidate, Space, sort};
use crate::model::Role;
use crate::state::{Level, Place};

/// A second layout is tried in loops unless it adds this many times what the best one adds.
const HOPELESS: f64 = 2.0;
/// The most loops that a node is tried in.
const MOST_PLACES: usize = 8;

/// How much is tried for one node.
#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    /// A few options, as they come.
    Hasty,
    Thorough,
}

impl Space {
    /// The good ways to place one node. For a node that is undecided there is at least one.
    pub(super) fn options(
        &mut self,
        before: &Candidate,
        node: usize,
        care: Care,
    ) -> Vec<Candidate> {
        let (own, mut options) = (self.model.nodes[node].clone(), Vec::new());
        if own.may_inline && before.state.places[node] != Place::Inline {
            options.extend(self.inlined(before, node, care));
        }
        if own.role == Role::Inlined {
            return options;
        }
        let mut roots = Vec::new();
        for &dense in &own.dense_dims {
            roots.extend(self.with_place(before, node, Place::Root, dense, &[]));
        }
        sort(&mut roots);
        let mut polished = Vec::new();
        for mut root in roots
            .into_iter()
            .take(if care == Care::Hasty { 1 } else { 3 })
        {
            for def in own.defs.clone() {
                root = self.polish(root, def, &|it| {
                    care == Care::Thorough || it.is_of_regions()
                });
            }
            polished.push(root);
        }
        sort(&mut polished);
        // In a reader's loops it would save its trips through memory, and little else.
        let floor = if before.state.places[node] == Place::Undecided {
            before.score()
        } else {
            0.0
        };
        let most = polished
            .first()
            .map_or(0.0, |best| floor + HOPELESS * (best.score() - floor).abs());
        for root in polished
            .into_iter()
            .take(2)
            .enumerate()
            .filter(|it| it.0 == 0 || it.1.score() < most && floor > 0.0)
        {
            options.extend(self.members(before, &root.1, node, care));
            options.extend(self.followings(&root.1, node));
            options.push(root.1);
        }
        options
    }

    pub(super) fn inlined(
        &mut self,
        before: &Candidate,
        node: usize,
        care: Care,
    ) -> Option<Candidate> {
        let mut inlined =
            self.with_place(before, node, Place::Inline, before.state.dense[node], &[])?;
        let work = &self.model.works[self.model.nodes[node].defs.start];
        // A copy or a boundary condition changes no tile's worth.
        if care == Care::Thorough && !work.operations.is_empty() {
            for host in self.hosts(&before.state, node).into_iter().take(3) {
                if inlined.body_of[host] != before.body_of[host] {
                    inlined = self.polish(inlined, host, &|it| {
                        matches!(it, Knob::Lanes | Knob::Unroll(_) | Knob::Square(_))
                    });
                }
            }
        }
        Some(inlined)
    }

    /// The node in each loop around its readers, with the layout and the tiles that it has in `root`.
    pub(super) fn joined(
        &mut self,
        before: &Candidate,
        root: &Candidate,
        node: usize,
        care: Care,
    ) -> Vec<Candidate> {
        let own = Vec::from_iter(
            self.model.nodes[node]
                .defs
                .clone()
                .map(|def| (def, root.state.tilings[def])),
        );
        let mut places = self.places_for(root, node);
        if care == Care::Hasty {
            places.retain(|it| it.1 <= Level::Step);
            places.drain(..places.len().saturating_sub(2));
        }
        // Those that are left out are in the middle: the innermost and the outermost matter most.
        while places.len() > MOST_PLACES {
            places.remove(MOST_PLACES / 2);
        }
        let mut joined = Vec::new();
        for (host, level) in places {
            let (work, mut tiling) = (&self.model.works[host], before.state.tilings[host]);
            let is_new = level == Level::Step && tiling.step == 0;
            tilings::provide(&self.model, work, &mut tiling, level);
            if let (true, (_, Some(down)), Some((def, tile))) =
                (is_new, tiling.directions(work), own.last())
            {
                let rows = tile
                    .directions(&self.model.works[*def])
                    .1
                    .map_or(1, |it| tile.span(it));
                tiling.step = (rows / tiling.span(down)).max(1) as i32;
            }
            if let (Level::Tile, [_, .., (def, tile)]) = (level, &own[..]) {
                tilings::take_tile(
                    &self.model,
                    work,
                    &mut tiling,
                    &self.model.works[*def],
                    tile,
                );
            }
            let tilings = [&own[..], &[(host, tiling)]].concat();
            joined.extend(self.with_place(
                before,
                node,
                Place::At(host, level),
                root.state.dense[node],
                &tilings,
            ));
        }
        joined
    }

    fn members(
        &mut self,
        before: &Candidate,
        root: &Candidate,
        node: usize,
        care: Care,
    ) -> Vec<Candidate> {
        let mut joined = self.joined(before, root, node, care);
        sort(&mut joined);
        if care == Care::Hasty {
            return joined;
        }
        let (defs, mut members) = (self.model.nodes[node].defs.clone(), Vec::new());
        for (rank, mut member) in joined.into_iter().enumerate() {
            let Place::At(host, level) = member.state.places[node] else {
                continue;
            };
            // These three seldom gain until the host's loops are made for them.
            let is_slow_to_gain = match level {
                Level::Tile => defs.len() > 1,
                Level::Sweep => true,
                Level::Task => self.model.nodes[node].is_copy || defs.len() > 1,
                _ => false,
            };
            if rank >= 2 && !is_slow_to_gain || member.state == before.state {
                continue;
            }
            let mut outer = Some(host);
            while let Some(def) = outer {
                let shapes_tile = def == host && level == Level::Tile;
                member = self.polish(member, def, &|it| {
                    it.is_of_regions() || shapes_tile && it.is_of_tile()
                });
                outer = match member.state.places[self.model.works[def].node] {
                    Place::At(next, _) => Some(next),
                    _ => None,
                };
            }
            for def in defs.clone() {
                member = self.polish(member, def, &|it| {
                    matches!(it, Knob::Lanes | Knob::Unroll(_) | Knob::Swept)
                });
            }
            members.push(member);
        }
        members
    }
}
