//! The automatic schedule. It times nothing, and gives the same directives for the same program.
//!
//! From the outputs backwards, it stores a stage if that costs less than recomputing it. A stored
//! stage then slides down the strips of its consumers' *anchor* if the rows that strips share cost
//! less than a trip through memory, and otherwise anchors a group of its own at the root.

mod groups;
mod inlining;
mod nests;
mod script;
mod shape;
mod sizes;

use super::Plan;
use crate::diagnostic::Result;
use crate::ir::{Directive, Target};

/// Places and schedules the stages that no directive has, and returns the directives that do so.
pub fn complete(plan: &mut Plan, target: &Target) -> Result<Vec<Directive>> {
    let given = plan.clone();
    let mut sizes = sizes::Sizes::of(&given)?;
    let storage = inlining::choose(&given, &sizes);
    let groups = groups::form(&given, &mut sizes, &storage, target)?;
    let mut script = script::Script::new(plan);
    nests::write(&mut script, &given, &sizes, &storage, &groups, target)?;
    Ok(script.directives)
}
