//! Which helpers are ordinary Rust functions too.
//!
//! One that takes and returns only values and functions is given to rustc as it stands. One that uses
//! stages is not, and neither is a generic one that needs more of its arguments than its bounds say, as
//! `T: Element` with `a + b` does. To tell, its body is inferred with types that have nothing of their own.

use crate::ast::{Function, TypeForm};
use crate::eval::Evaluator;
use crate::index::{Index, Item, ItemId, Namespace};
use crate::infer::{Inference, Meaning, Ty, Types};
use crate::{Check, ClosureNote, Notes, Placement, library};
use halide_ir::{Map, Numbering, Scalar};
use halide_manifest::diagnostic::Result;
use halide_manifest::with_large_stack;

/// The bounds that give a type no operations.
const MARKERS: [&str; 6] = ["Clone", "Copy", "Element", "Send", "Sized", "Sync"];

#[derive(Clone, Debug, Default)]
pub struct HelperFacts {
    /// `None` if the front end cannot read it.
    pub is_ordinary: Option<bool>,
    /// Its closures, with `_` for the types that differ between instances. `None` if they were not inferred.
    pub closures: Option<Vec<ClosureNote>>,
    /// It implements a trait's method that ordinary Rust can call, and so can take no other bound.
    pub has_fixed_bounds: bool,
    /// What rustc needs to accept the stages in it, whether or not a pipeline calls it.
    pub conversions: Vec<Check>,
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
        if let Some(facts) = known.get(&item) {
            return facts.clone();
        }
        // For a helper that calls itself.
        known.insert(item, HelperFacts::default());
        let mut facts = HelperFacts {
            has_fixed_bounds: self.has_fixed_bounds(item, known),
            ..HelperFacts::default()
        };
        if let Item::Function(Ok(function)) = self.item(item) {
            match self.infer_with(item, function, &Ty::opaque()) {
                Ok((types, notes)) => {
                    // An `impl` such as that of `Clone` stays ordinary if it only passes stages on.
                    let defines_stages = types.closures.values().any(|it| it.element.is_some());
                    let uses_stages =
                        types.names_stages && (defines_stages || !facts.has_fixed_bounds);
                    let is_restricted = types.is_beyond_rust
                        || uses_stages
                        || self.uses_restricted(&types, &notes, known);
                    facts.is_ordinary = Some(!is_restricted);
                    let converts = |check: &Check| {
                        check.placement == Placement::AroundStage
                            && check.owner == Some(function.span)
                    };
                    facts.conversions = notes.checks.into_iter().filter(converts).collect();
                    facts.closures = Some(self.for_every_instance(item, notes.closures));
                }
                // Otherwise it is Rust that the language lacks, whatever the arguments.
                Err(_) if has_bare_parameter(function) => {
                    let serves =
                        |scalar| self.infer_with(item, function, &Ty::Scalar(scalar)).is_ok();
                    facts.is_ordinary = [Scalar::I32, Scalar::F32]
                        .into_iter()
                        .any(serves)
                        .then_some(false);
                }
                Err(_) => {}
            }
        }
        known.insert(item, facts.clone());
        facts
    }

    /// Infers a function with `argument` for each of its type parameters.
    fn infer_with(
        &self,
        item: ItemId,
        function: &Function,
        argument: &Ty,
    ) -> Result<(Types, Notes)> {
        let generics = self.all_generics(item)?.into_iter();
        let arguments = Vec::from_iter(generics.map(|generic| match generic.constant {
            Some(_) => Ty::Count(1),
            None => argument.clone(),
        }));
        let mut evaluator = Evaluator::new(self, item);
        let inference = Inference::new(&mut evaluator, self.instance(item, &arguments)?);
        let types = match &function.body {
            Some(body) => inference.function(function, body)?,
            None => inference.declaration(function)?,
        };
        Ok((types, evaluator.notes))
    }

    /// A `const` parameter was taken to be 1, so no type that may hold one can be written down.
    fn for_every_instance(&self, item: ItemId, mut closures: Vec<ClosureNote>) -> Vec<ClosureNote> {
        if self
            .all_generics(item)
            .is_ok_and(|all| all.iter().any(|it| it.constant.is_some()))
        {
            let texts = closures
                .iter_mut()
                .flat_map(|it| it.parameters.iter_mut().chain(&mut it.element));
            texts
                .filter(|text| text.contains(['[', '<']))
                .for_each(|text| "_".clone_into(text));
        }
        closures
    }

    /// Whether a body calls a function, or relies on an `impl`, that is for pipelines alone.
    fn uses_restricted(
        &self,
        types: &Types,
        notes: &Notes,
        known: &mut Map<ItemId, HelperFacts>,
    ) -> bool {
        let calls_one = types.meanings.values().any(|meaning| match *meaning {
            Meaning::Function(callee, _) if self.is_library(callee) => {
                self.is_for_pipelines(callee)
            }
            Meaning::Function(callee, _) => self.is_restricted(callee, known),
            _ => false,
        });
        let blocks = notes
            .used
            .iter()
            .filter(|&&item| self.trait_of(item).is_some());
        let mut methods = blocks.flat_map(|&block| self.members_of(block));
        calls_one
            || methods
                .any(|it| self.is_restricted(it, known) && self.facts(it, known).has_fixed_bounds)
    }

    /// A trait's method with no mark has no macro to keep ordinary Rust from calling it.
    fn is_restricted(&self, item: ItemId, known: &mut Map<ItemId, HelperFacts>) -> bool {
        let declared = self.declared(item);
        (declared.is_marked || declared.membership.is_none())
            && self.facts(item, known).is_ordinary == Some(false)
    }

    fn has_fixed_bounds(&self, item: ItemId, known: &mut Map<ItemId, HelperFacts>) -> bool {
        let declared = self.declared(item);
        let Some(block) = declared.membership.map(|it| it.parent) else {
            return false;
        };
        let of_trait = self.trait_of(block);
        let original = of_trait.and_then(|it| self.member(it, &declared.name, Namespace::Values));
        matches!(self.item(block), Item::Impl(Ok(block)) if block.of_trait.is_some())
            && !original.is_some_and(|it| self.is_restricted(it, known))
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
