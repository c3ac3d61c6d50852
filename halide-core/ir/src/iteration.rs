//! Stages that are computed again and again, each time from what the last time left.

use super::{Expr, Pipeline, StageId};
use halide_manifest::diagnostic::Span;

/// A loop at run time around some stages, which are its *step*.
///
/// The step is the carried stages' states and next values, and every stage that reads one of those other
/// than through a result. Nothing else reads a stage of the step, so the graph has no cycle.
#[derive(Clone, Debug)]
pub struct Iteration {
    pub span: Span,
    /// The most steps: an `Index` that depends only on the arguments, and may be negative.
    pub count: Option<Expr>,
    /// A `Bool` with no dimensions. Each step begins with it, and if it is false the loop has ended.
    pub test: Option<StageId>,
    /// At the end of a step, all take their next values at once.
    pub carried: Vec<Carried>,
}

/// A box of values that an iteration hands from each step to the next.
#[derive(Clone, Debug)]
pub struct Carried {
    /// The values as a step begins. Its definition gives only the first ones. It is read only in the box.
    pub state: StageId,
    pub next: StageId,
    /// A `Bool` with no dimensions. In a step where it is false, the state stays as it is.
    pub advances: Option<StageId>,
    /// The state once the loop has ended, which its definition reads point by point.
    pub result: StageId,
    /// The box's corners, both included, which depend only on the arguments. It may be empty.
    pub first: Vec<Expr>,
    pub last: Vec<Expr>,
}

impl Iteration {
    /// The stages that the loop itself computes, apart from the results.
    pub fn parts(&self) -> Vec<StageId> {
        let carried = self.carried.iter();
        let carried = carried.flat_map(|it| [Some(it.state), Some(it.next), it.advances]);
        carried.chain([self.test]).flatten().collect()
    }

    /// A condition without which there is no step.
    pub fn has_steps(&self) -> Expr {
        self.count.map_or(Expr::bool(true), |count| count.gt(0))
    }
}

impl Pipeline {
    /// The place in [`Pipeline::iterations`] of the one for which a stage is a state, a next value or a
    /// result, and what is carried there.
    pub fn carrying(&self, stage: StageId) -> Option<(usize, &Carried)> {
        self.iterations
            .iter()
            .enumerate()
            .find_map(|(index, iteration)| {
                let mut all = iteration.carried.iter();
                Some((
                    index,
                    all.find(|it| [it.state, it.next, it.result].contains(&stage))?,
                ))
            })
    }

    pub fn is_state(&self, stage: StageId) -> bool {
        self.carrying(stage)
            .is_some_and(|(_, it)| it.state == stage)
    }

    /// The place of the iteration of which a stage is a result.
    pub fn ended_by(&self, stage: StageId) -> Option<usize> {
        let (index, carried) = self.carrying(stage)?;
        (carried.result == stage).then_some(index)
    }
}
