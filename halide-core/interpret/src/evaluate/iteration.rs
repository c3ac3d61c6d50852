//! The meaning of an iteration. It runs whole, when one of its results is first asked for.
//!
//! A state's points are written where the evaluator keeps those of its pure definition, so that a step
//! finds them there. Before each step, all that the step before computed is forgotten.

use super::Evaluator;
use crate::{Stop, Value};
use halide_ir::{Carried, Iteration, Kind, Set, Source, StageId};

/// Points of a stage, each with its components.
type Points = Vec<(Vec<i64>, Vec<Value>)>;

impl Evaluator<'_> {
    /// Leaves the last values in the states, unless they are there.
    pub(super) fn iterate(&mut self, index: usize) -> Result<(), Stop> {
        if !self.ended.insert(index) {
            return Ok(());
        }
        let iteration = &self.pipeline.iterations[index];
        let count = iteration.count.map(|it| self.closed(it)).transpose()?;
        let step = self.step_of(iteration);
        let mut states = Vec::new();
        for carried in &iteration.carried {
            self.forget(carried.state);
            states.push(self.whole(carried, carried.state)?);
        }
        for made in 0.. {
            self.spend(1)?;
            step.iter().for_each(|&stage| self.forget(stage));
            for (carried, points) in iteration.carried.iter().zip(&states) {
                for (point, values) in points {
                    self.write((carried.state, 0), point.clone(), values);
                }
            }
            if count.is_some_and(|count| made >= count.as_index()) || !self.holds(iteration.test)? {
                break;
            }
            for (carried, points) in iteration.carried.iter().zip(&mut states) {
                if self.holds(carried.advances)? {
                    *points = self.whole(carried, carried.next)?;
                }
            }
        }
        Ok(())
    }

    /// The stages of an iteration's step.
    fn step_of(&self, iteration: &Iteration) -> Set<StageId> {
        let mut step = Set::from_iter(iteration.carried.iter().flat_map(|it| [it.state, it.next]));
        loop {
            let known = step.len();
            for (id, stage) in self.pipeline.stages.iter().enumerate() {
                let mut is_in_step = |node: halide_ir::Expr| {
                    matches!(node.kind(), Kind::Read(read)
                        if matches!(read.source, Source::Stage(read) if step.contains(&read)))
                };
                let mut reads_step = stage.exprs().iter().any(|it| it.contains(&mut is_in_step));
                if let Some(inner) = self.pipeline.ended_by(StageId(id)) {
                    let inner = &self.pipeline.iterations[inner];
                    let is_own = std::ptr::eq(inner, iteration);
                    reads_step = !is_own && inner.parts().iter().any(|it| step.contains(it));
                }
                step.extend(reads_step.then_some(StageId(id)));
            }
            if step.len() == known {
                return step;
            }
        }
    }

    fn forget(&mut self, stage: StageId) {
        for definition in &mut self.definitions[stage.0] {
            definition.written.clear();
            definition.begun.clear();
        }
        if let Some(inner) = self.pipeline.ended_by(stage) {
            self.ended.remove(&inner);
        }
    }

    fn holds(&mut self, condition: Option<StageId>) -> Result<bool, Stop> {
        let Some(stage) = condition else {
            return Ok(true);
        };
        let place = self.point(stage, 0, &[])?;
        Ok(self.heap[place].is_true())
    }

    /// The values of a stage in the box of something carried.
    fn whole(&mut self, carried: &Carried, stage: StageId) -> Result<Points, Stop> {
        let mut points = vec![Vec::new()];
        for (&first, &last) in carried.first.iter().zip(&carried.last) {
            let side = self.closed(first)?.as_index()..=self.closed(last)?.as_index();
            let length = (side.end() - side.start() + 1).max(0) as u64;
            self.spend(length.saturating_mul(points.len() as u64))?;
            let along = |point: &Vec<i64>| {
                Vec::from_iter(side.clone().map(|at| [point, &[at][..]].concat()))
            };
            points = points.iter().flat_map(along).collect();
        }
        let own = self.pipeline.stage(stage);
        let values = |point: Vec<i64>| {
            let first = self.point(stage, own.updates.len(), &point)?;
            Ok((point, self.heap[first..first + own.values.len()].to_vec()))
        };
        points.into_iter().map(values).collect()
    }
}
