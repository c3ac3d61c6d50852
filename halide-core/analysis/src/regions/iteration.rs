//! What an iteration needs. However little is wanted of a result, each step computes its whole box.

use super::{Needs, Region, Regions};
use crate::bounds::Interval;
use halide_ir::{Carried, Expr, Source, StageId};

fn sides(carried: &Carried) -> Vec<Interval> {
    let corners = carried.first.iter().zip(&carried.last);
    corners
        .map(|(&min, &max)| Interval::new(min, max))
        .collect()
}

impl Regions<'_> {
    /// Adds what an iteration computes if `wanted` holds.
    pub(super) fn add_iteration(&mut self, index: usize, wanted: Expr, needs: &mut Needs) {
        let iteration = &self.pipeline.iterations[index];
        let steps = wanted.and(self.plain.simplify(iteration.has_steps()));
        let mut conditions = Vec::from_iter(iteration.test);
        for carried in &iteration.carried {
            let dims = sides(carried);
            let has_points = Expr::all(
                dims.iter()
                    .map(|dim| self.plain.simplify(dim.min.le(dim.max))),
            );
            for (stage, used) in [(carried.state, wanted), (carried.next, steps)] {
                let region = Region::new(dims.clone(), crate::guards::join(used, has_points));
                self.add(needs, Source::Stage(stage), region);
            }
            conditions.extend(carried.advances);
        }
        for stage in conditions {
            self.add(needs, Source::Stage(stage), Region::new(Vec::new(), steps));
        }
    }

    /// The region to compute of a stage, which for a state is just its box.
    pub(super) fn within_state(&self, stage: StageId, needed: Region) -> Region {
        match self
            .pipeline
            .carrying(stage)
            .filter(|it| it.1.state == stage)
        {
            Some((_, carried)) => Region::new(sides(carried), needed.used),
            None => needed,
        }
    }
}
