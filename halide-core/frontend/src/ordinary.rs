//! Which helpers are ordinary Rust functions too.
//!
//! One that takes and returns only values and functions is given to rustc as it stands. One that uses
//! stages is not, and neither is a generic one that needs more of its arguments than its bounds say, as
//! `T: Element` with `a + b` does. To tell, its body is inferred with types that have nothing of their own.

use crate::ast::{Function, TypeForm};
use crate::eval::Evaluator;
use crate::index::{Index, Item, ItemId};
use crate::infer::{Inference, Meaning, Ty};
use crate::{ClosureNote, library};
use halide_ir::{Map, Numbering};
use halide_manifest::with_large_stack;

/// The bounds that give a type no operations.
const MARKERS: [&str; 6] = ["Clone", "Copy", "Element", "Send", "Sized", "Sync"];

#[derive(Clone, Debug, Default)]
pub struct HelperFacts {
    /// `None` if the front end cannot read it.
    pub is_ordinary: Option<bool>,
    /// Those of its closures' types that hold at every instance.
    pub closures: Vec<ClosureNote>,
}

impl Index {
    pub fn helper_facts(&self, helpers: &[ItemId]) -> Vec<HelperFacts> {
        with_large_stack(|| {
            let mut known = Map::default();
            Numbering::default().run(|| {
                helpers
                    .iter()
                    .map(|&helper| self.facts(helper, &mut known))
                    .collect()
            })
        })
    }

    fn facts(&self, item: ItemId, known: &mut Map<ItemId, HelperFacts>) -> HelperFacts {
        let Item::Function(Ok(
            function @ Function {
                body: Some(body), ..
            },
        )) = self.item(item)
        else {
            return HelperFacts::default();
        };
        if let Some(facts) = known.get(&item) {
            return facts.clone();
        }
        // For a helper that calls itself.
        known.insert(item, HelperFacts::default());
        let generics = self.all_generics(item).unwrap_or_default();
        let arguments = generics.iter().map(|generic| {
            if generic.constant.is_some() {
                Ty::Count(1)
            } else {
                Ty::opaque()
            }
        });
        let (mut evaluator, instance) = (
            Evaluator::new(self, item),
            self.instance(item, &Vec::from_iter(arguments)),
        );
        let types = instance
            .and_then(|instance| Inference::new(&mut evaluator, instance).function(function, body));
        let mut calls_other = |meaning: &Meaning| match *meaning {
            Meaning::Function(callee, _) if self.is_library(callee) => {
                self.is_for_pipelines(callee)
            }
            Meaning::Function(callee, _) => self.facts(callee, known).is_ordinary == Some(false),
            _ => false,
        };
        let is_ordinary = match types {
            Ok(types) => {
                Some(!types.is_beyond_rust && !types.meanings.values().any(&mut calls_other))
            }
            Err(_) => has_bare_parameter(function).then_some(false),
        };
        let mut closures = evaluator.notes.closures;
        for text in closures
            .iter_mut()
            .flat_map(|closure| &mut closure.parameters)
        {
            if !generics.is_empty() && text.contains('[') {
                "_".clone_into(text);
            }
        }
        let facts = HelperFacts {
            is_ordinary,
            closures,
        };
        known.insert(item, facts.clone());
        facts
    }

    /// Whether a function of the library has no meaning outside a pipeline.
    fn is_for_pipelines(&self, item: ItemId) -> bool {
        let root = self
            .ancestors(self.declared(item).scope)
            .last()
            .and_then(|root| self.module_name(root));
        root.is_some_and(|root| &**root == library::RUNTIME)
            && matches!(
                &*self.declared(item).name,
                "auto" | "auto_gpu" | "extern_stage" | "stage_named"
            )
    }
}

/// Whether some type parameter has only bounds that give it no operations, or is an `Element`.
fn has_bare_parameter(function: &Function) -> bool {
    let mut types = function
        .generics
        .parameters
        .iter()
        .filter(|generic| generic.constant.is_none());
    types.any(|generic| {
        let is_its = |ty: &TypeForm| matches!(ty, TypeForm::Named(path) if path.word() == Some(&generic.name));
        let predicates = function.generics.predicates.iter().filter(|(ty, _)| is_its(&ty.form));
        let bounds = predicates.flat_map(|(_, bounds)| bounds).filter_map(|bound| bound.path.names.last());
        let bounds = Vec::from_iter(bounds.map(|name| &**name));
        bounds.contains(&"Element") || bounds.iter().all(|name| MARKERS.contains(name))
    })
}
