//! The moves that change a definition's loops, and the climb that makes them for as long as they gain.

use super::knobs::{self, Knob};
use super::{Candidate, GAIN, Space};
use crate::state::{Level, Place, Tiling};

/// A change that makes less code need only not lose.
fn beats(changed: &Candidate, best: &Candidate) -> bool {
    changed.score()
        < best.score()
            * if changed.total.size < best.total.size {
                1.0
            } else {
                GAIN
            }
}

impl Space {
    pub(super) fn knobs(&self, candidate: &Candidate, def: usize) -> Vec<Knob> {
        let (state, node) = (&candidate.state, self.model.works[def].node);
        let mut knobs = knobs::all(
            &self.model,
            def,
            &state.tilings[def],
            state.dense[node],
            state.is_anchor(&self.model, def),
        );
        knobs.retain(
            |it| !matches!(*it, Knob::Square(axis) if !self.pricer(candidate).crosses(def, axis)),
        );
        knobs
    }

    fn turned(
        &mut self,
        before: &Candidate,
        def: usize,
        knob: Knob,
        up: bool,
    ) -> Option<Candidate> {
        let body = &self.bodies.all[before.body_of[def]];
        let tiling = knobs::turned(&self.model, def, body, &before.state.tilings[def], knob, up)?;
        self.with_tilings(before, &[(def, tiling)])
    }

    /// Turns each of these knobs of a definition for as long as that gains.
    pub(super) fn polish(
        &mut self,
        mut best: Candidate,
        def: usize,
        is_wanted: &dyn Fn(Knob) -> bool,
    ) -> Candidate {
        let mut knobs = self.knobs(&best, def);
        let (mut next, mut unchanged) = (0, 0);
        // It goes round until no knob has moved since it was last tried.
        while unchanged < knobs.len() {
            let (knob, across) = (knobs[next % knobs.len()], best.state.tilings[def].across);
            (next, unchanged) = (next + 1, unchanged + 1);
            for up in [true, false].into_iter().filter(|_| is_wanted(knob)) {
                let before = best.score();
                while let Some(better) = self
                    .tried(&best, def, knob, up)
                    .filter(|it| beats(it, &best))
                {
                    best = better;
                }
                if best.score() < before {
                    unchanged = 1;
                    break;
                }
            }
            if best.state.tilings[def].across != across {
                knobs = self.knobs(&best, def);
            }
        }
        best
    }

    /// Turns a knob, along with those that it gains nothing without.
    pub(super) fn tried(
        &mut self,
        before: &Candidate,
        def: usize,
        knob: Knob,
        up: bool,
    ) -> Option<Candidate> {
        let turned = self.turned(before, def, knob, up)?;
        let Knob::Across(Some(_)) = knob else {
            return Some(turned);
        };
        let squares = self
            .knobs(&turned, def)
            .into_iter()
            .filter(|it| matches!(it, Knob::Square(_) | Knob::Sums(_)));
        let squares = Vec::from_iter(squares.filter_map(|it| self.turned(&turned, def, it, true)));
        squares
            .into_iter()
            .chain([turned])
            .min_by(|a, b| a.score().total_cmp(&b.score()))
    }

    /// The same rows unrolled in an anchor and in all that is computed at its steps, since a step can
    /// only have whole tiles of each.
    pub(super) fn with_rows(
        &mut self,
        before: &Candidate,
        anchor: usize,
        rows: u8,
    ) -> Option<Candidate> {
        let mut tilings = Vec::new();
        for (def, work) in self.model.works.iter().enumerate() {
            let mut tiling = before.state.tilings[def];
            let is_member = before.state.places[work.node] == Place::At(anchor, Level::Step);
            if (def == anchor || is_member)
                && work.ranges.is_empty()
                && let (_, Some(down)) = tiling.directions(work)
                && work.axis(down).is_some_and(|it| it.is_fixed)
            {
                tiling.unrolled[down] = rows;
                tilings.push((
                    def,
                    if def == anchor {
                        Tiling { step: 1, ..tiling }
                    } else {
                        tiling
                    },
                ));
            }
        }
        (tilings.len() > 1).then(|| self.with_tilings(before, &tilings))?
    }

    pub(super) fn align_rows(&mut self, mut best: Candidate, def: usize) -> Candidate {
        if best.state.tilings[def].step > 0 {
            for rows in [1, 2, 4] {
                best = self
                    .with_rows(&best, def, rows)
                    .filter(|it| it.score() < GAIN * best.score())
                    .unwrap_or(best);
            }
        }
        best
    }
}
