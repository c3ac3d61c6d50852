//! Gathers the [`Notes`](crate::Notes): what a pipeline has used, and what rustc must confirm.

use super::Evaluator;
use crate::cfg::Condition;
use crate::index::{Definition, Item, ItemId, Namespace};
use crate::infer::support;
use crate::{Check, Placement};
use halide_ir::{Map, Set};
use halide_manifest::diagnostic::Span;
use std::rc::Rc;

#[derive(Default)]
pub struct Seen {
    items: Set<ItemId>,
    /// A check that is an item is the same wherever in a scope it stands.
    checks: Set<(Option<Span>, Option<Span>, String)>,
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
        for Condition {
            portable, truth, ..
        } in conditions
        {
            let (holds, found) = (truth.holds(), if truth.holds() { "set" } else { "not set" });
            let text = format!(
                "the build script took `cfg({portable})` to be {found}, and rustc does not. The script sees only cargo's \
                 features and target: give it any other `cfg` with `Build::cfg`"
            );
            self.add_check(Check {
                owner: None,
                at: Span::default(),
                placement: Placement::Beside,
                code: format!(
                    "const _: () = {}(::core::cfg!({portable}) == {holds}, {text:?});",
                    support("require")
                ),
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

    /// The name of a function whose macro sees its tokens.
    pub fn owner_of(&self, item: Option<ItemId>) -> Option<Span> {
        match self
            .index
            .item(item.filter(|&item| self.index.declared(item).is_marked)?)
        {
            Item::Function(Ok(function)) => Some(function.span),
            Item::Pipeline(Ok(pipeline)) => Some(pipeline.function.span),
            _ => None,
        }
    }

    pub fn impls_of(&mut self, wanted: ItemId) -> Rc<[ItemId]> {
        let index = self.index;
        let is_of_it = |&block: &ItemId| match index.item(block) {
            Item::Impl(Ok(block)) => block.of_trait.as_ref().is_some_and(|path| {
                let found = index.resolve(path, path.names.len(), Namespace::Types);
                found.definition == Definition::Item(wanted)
            }),
            _ => false,
        };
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
