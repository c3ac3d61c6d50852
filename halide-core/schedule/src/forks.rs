//! A specialisation that factors an update, and so needs a definition of its own.
//!
//! Other specialisations only give a definition other loops. `rfactor` rewrites what it computes, so
//! the update is first *forked* into two, of which each call runs one:
//!
//! ```text
//! before:   for r: f() += g(r)
//!
//! after:    for r: if !tall { f() += g(r) }
//!           for r: if tall { f() += g(r) }         the fork, which takes the specialisation's directives
//! ```

use super::Plan;
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, StageId};

/// Forks an update for the calls in which `condition` is the first of its specialisations to hold.
/// The fork follows it, with its loops so far. Returns the fork's number.
pub fn fork(plan: &mut Plan, stage: StageId, definition: usize, condition: Expr) -> usize {
    let fork = definition + 1;
    let nests = plan.stages.iter_mut().flat_map(|own| &mut own.nests);
    for with in nests.filter_map(|nest| nest.with.as_mut()) {
        with.definition += usize::from(with.stage == stage && with.definition >= fork);
    }
    let own = &mut plan.stages[stage.0];
    for other in &mut own.forks {
        *other += usize::from(*other >= fork);
    }
    own.forks.push(fork);

    let mut nest = own.nests[definition].clone();
    let earlier = nest.specializations.drain(..).map(|(holds, _)| !holds);
    let is_taken = simplify(Expr::all(earlier).and(condition));
    nest.with = None;
    own.nests.insert(fork, nest);
    let updates = &mut plan.pipeline.stages[stage.0].updates;
    updates.insert(fork - 1, updates[definition - 1].clone());
    for (definition, runs) in [(definition, simplify(!is_taken)), (fork, is_taken)] {
        let only_if = &mut own.nests[definition].only_if;
        *only_if = only_if.and(runs);
        for assignment in &mut updates[definition - 1].assignments {
            assignment.condition = runs.and(assignment.condition);
        }
    }
    fork
}

/// Says which of a clone's updates are forks, since it has all the original's.
pub fn copy(plan: &mut Plan, original: StageId, clone: StageId) {
    plan.stages[clone.0].forks = plan.of(original).forks.clone();
    for definition in 0..plan.of(clone).nests.len() {
        plan.stages[clone.0].nests[definition].only_if =
            plan.of(original).nests[definition].only_if;
    }
}
