//! Gathers the [`Notes`](crate::Notes): what a pipeline has used, and what rustc must confirm.

use super::Evaluator;
use crate::cfg::Condition;
use crate::index::ItemId;
use crate::infer::support;
use crate::{CallNote, Check, Placement, library};
use halide_ir::{Map, Set};
use halide_manifest::diagnostic::{Diagnostic, Span};
use std::rc::Rc;

#[derive(Default)]
pub struct Seen {
    items: Set<ItemId>,
    /// A check that is an item is the same wherever in a scope it stands.
    checks: Set<(Option<Span>, Option<Span>, String)>,
    /// The places in dependencies that have a [`CallNote`].
    called: Set<Span>,
    impls: Map<ItemId, Rc<[ItemId]>>,
}

impl Evaluator<'_> {
    pub fn note_use(&mut self, item: ItemId) {
        if !self.index.is_library(item) && self.seen.items.insert(item) {
            self.notes.used.push(item);
            self.rely_on(&self.index.declared(item).conditions);
        }
    }

    /// Has the pipeline's macro check that rustc gives these `cfg`s the same answers.
    pub fn rely_on(&mut self, conditions: &[Condition]) {
        for condition in conditions {
            let (portable, holds) = (&condition.portable, condition.truth.holds());
            let (test, text) = match &condition.unconfirmed_in {
                Some(library) => (
                    "false".to_owned(),
                    format!(
                        "the library `{library}` has a `cfg({portable})` that no build script can see: it must set \
                         that with `Build::cfg`, or have a helper that no such `cfg` removes"
                    ),
                ),
                None => (
                    format!("::core::cfg!({portable}) == {holds}"),
                    format!(
                        "the build script took `cfg({portable})` to be {}, and rustc does not. The script sees only \
                         cargo's features and target: give it any other `cfg` with `Build::cfg`",
                        if holds { "set" } else { "not set" }
                    ),
                ),
            };
            self.add_check(Check {
                owner: None,
                at: Span::default(),
                placement: Placement::Beside,
                code: format!("const _: () = {}({test}, {text:?});", support("require")),
            });
        }
    }

    pub fn add_check(&mut self, check: Check) {
        let position = match check.placement {
            Placement::Beside | Placement::First => None,
            Placement::Before(anchor) => Some(anchor),
            Placement::Around | Placement::AroundStage => Some(check.at),
        };
        if self
            .seen
            .checks
            .insert((check.owner, position, check.code.clone()))
        {
            self.notes.checks.push(check);
        }
    }

    /// Notes the first call of each function of a dependency.
    pub(super) fn note_call(&mut self, function: Span, at: Span) {
        if self.index.is_of_dependency(function) && self.seen.called.insert(function) {
            let within = function;
            self.notes.calls.push(CallNote { within, at });
        }
    }

    /// Notes the innermost of the package's own expressions that an error in a dependency has stopped.
    pub fn note_failure(&mut self, error: &Diagnostic, at: Span) {
        let is_own = at.file != library::FILE && !self.index.is_of_dependency(at);
        if is_own && self.index.is_of_dependency(error.span) && self.seen.called.insert(error.span)
        {
            let within = error.span;
            self.notes.calls.insert(0, CallNote { within, at });
        }
    }

    pub fn impls_of(&mut self, wanted: ItemId) -> Rc<[ItemId]> {
        let index = self.index;
        let is_of_it = |&block: &ItemId| index.trait_of(block) == Some(wanted);
        let find = || {
            index
                .trait_impls()
                .iter()
                .copied()
                .filter(is_of_it)
                .collect()
        };
        self.seen.impls.entry(wanted).or_insert_with(find).clone()
    }
}
