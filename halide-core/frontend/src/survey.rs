//! Has rustc confirm, while it compiles a library, what the library's dependents will take for granted.
//!
//! A dependent's build script reads the library's source, but its macros cannot put a check beside a
//! private name there, nor ask about the library's `cfg`s. So the library's own macros write these:
//!
//! - for each helper, the checks that a pipeline which called it would ask for;
//! - for each `cfg` that was guessed, that the guess is right;
//! - for each public name whose lookup passed over a macro, that the macro has not taken the name.
//!
//! A generic helper that rustc does not compile as it stands is inferred at the first sample types that
//! meet its bounds and its body: `soften<T: Element + Add<Output = T>>` at `f32`.

use crate::ast::{Function, Generic, TypeForm};
use crate::eval::Evaluator;
use crate::index::{Index, Item, ItemId, escaped};
use crate::infer::{Inference, Meaning, Shape, Ty, support};
use crate::{Check, HelperUse, Notes, Placement};
use halide_ir::{Numbering, Scalar, Set};
use halide_manifest::diagnostic::Span;
use halide_manifest::with_large_stack;

const SAMPLE_SCALARS: [Scalar; 4] = [Scalar::F32, Scalar::I32, Scalar::U8, Scalar::U16];
const SAMPLE_COUNTS: [i128; 3] = [2, 1, 3];
/// Each costs at most one inference of a body.
const MOST_SAMPLES: usize = 64;

impl Index {
    /// What a pipeline that called this helper would note, or `None` if no instance of it can be
    /// inferred. Every check has an owner.
    pub fn survey_helper(&self, helper: ItemId, is_ordinary: bool) -> Option<Notes> {
        with_large_stack(|| Numbering::default().run(|| self.notes_of(helper, is_ordinary)))
    }

    fn notes_of(&self, helper: ItemId, is_ordinary: bool) -> Option<Notes> {
        let Item::Function(Ok(function)) = self.item(helper) else {
            return None;
        };
        // rustc checks these with their parameters as they are.
        let stays_generic = is_ordinary || self.declared(helper).membership.is_some();
        let mut samples = vec![Vec::new()];
        for generic in self.all_generics(helper).ok()? {
            let choices = self.samples_for(generic, function, stays_generic);
            let longer = samples.iter().flat_map(|start: &Vec<Ty>| {
                (choices.iter()).map(move |ty| [&start[..], std::slice::from_ref(ty)].concat())
            });
            samples = longer.take(MOST_SAMPLES).collect();
        }
        let attempt = |arguments: &Vec<Ty>| {
            let mut evaluator = Evaluator::new(self, helper);
            let bounds = Inference::new(&mut evaluator, Default::default());
            if !stays_generic && !bounds.meets_bounds(function.span, helper, arguments) {
                return None;
            }
            self.infer_with_callees(helper, arguments)
        };
        let mut attempts = samples.iter().filter_map(|it| Some((it, attempt(it)?)));
        let (arguments, mut notes) = attempts.next()?;
        notes.helpers = vec![HelperUse {
            span: function.span,
            generics: self.arguments_text(helper, arguments, Some(self.declared(helper).scope)),
        }];
        for check in &mut notes.checks {
            check.owner.get_or_insert(function.span);
        }
        Some(notes)
    }

    fn samples_for(&self, generic: &Generic, function: &Function, stays_generic: bool) -> Vec<Ty> {
        let is_called = function.generics.predicates.iter().any(|(ty, bounds)| {
            matches!(&ty.form, TypeForm::Named(path) if path.word() == Some(&generic.name))
                && bounds.iter().any(|bound| bound.call.is_some())
        });
        if generic.constant.is_some() {
            return SAMPLE_COUNTS.map(Ty::Count).into();
        }
        if stays_generic || generic.is_anonymous || is_called {
            return vec![Ty::opaque()];
        }
        let is_plain = |&item: &ItemId| {
            (self.record(item)).is_some_and(|record| record.generics.parameters.is_empty())
        };
        let records = self.users_items().filter(is_plain);
        let records = records.map(|item| Ty::made(Shape::Record(item), []));
        Vec::from_iter(SAMPLE_SCALARS.map(Ty::Scalar).into_iter().chain(records))
    }

    /// A function with no macro of its own, such as a `const fn`, is checked from the helper that calls it.
    fn infer_with_callees(&self, helper: ItemId, arguments: &[Ty]) -> Option<Notes> {
        let mut evaluator = Evaluator::new(self, helper);
        let (mut pending, mut seen) = (vec![(helper, arguments.to_vec())], Set::default());
        while let Some((item, arguments)) = pending.pop() {
            let Item::Function(Ok(function)) = self.item(item) else {
                continue;
            };
            let Some(body) = function.body.as_ref().filter(|_| seen.insert(item)) else {
                continue;
            };
            let inference = Inference::new(&mut evaluator, self.instance(item, &arguments).ok()?);
            let types = match inference.function(function, body) {
                Ok(types) => types,
                Err(_) if item == helper => return None,
                Err(_) => continue,
            };
            for meaning in types.meanings.into_values() {
                if let Meaning::Function(callee, arguments) = meaning
                    && !self.is_library(callee)
                    && !self.declared(callee).is_marked
                {
                    pending.push((callee, arguments));
                }
            }
            pending.sort_by_key(|(item, _)| *item);
        }
        Some(evaluator.notes)
    }

    /// The checks of the crate as a whole, for the macros of some of the `marked` functions. `guesses`
    /// are the names that were taken to be unset. `None` if none of those macros is sure to run.
    pub fn survey_crate(&self, marked: &[ItemId], guesses: &[String]) -> Option<Vec<Check>> {
        let witnesses = Vec::from_iter(marked.iter().filter_map(|&item| {
            let owner = self.owner_of(item).filter(|_| self.is_certain(item))?;
            Some((owner, self.declared(item).scope))
        }));
        let check = |owner, code| Check {
            owner: Some(owner),
            at: Span::default(),
            placement: Placement::Beside,
            code,
        };
        let &(first, _) = witnesses.first()?;
        let mut checks = Vec::from_iter(guesses.iter().map(|guess| {
            let text = format!(
                "the build script took `cfg({guess})` to be not set, and so will those of this library's \
                 dependents. It is set: do that with `Build::cfg`"
            );
            let require = support("require");
            check(first, format!("const _: () = {require}(!::core::cfg!({guess}), {text:?});"))
        }));
        for export in self.exports(Index::ROOT).iter().filter(|it| it.is_open) {
            let public = format!("crate::{}", escaped(&export.path));
            checks.extend(witnesses.iter().find_map(|&(owner, scope)| {
                let meant = self.path_to(&export.definition, scope)?;
                Some(check(owner, crate::infer::same_item(&public, &meant)))
            }));
        }
        Some(checks)
    }
}
