//! Runs the front end on each pipeline, and keeps what each item's macro must be told.

use super::crates::Crate;
use super::dependencies::Confirmation;
use super::item::Function;
use super::jobs::{Algorithm, Compiled, Job, Jobs};
use super::library::Libraries;
use super::scan::FoundPipeline;
use super::settings::Settings;
use super::sources::Sources;
use super::targets::Kind;
use super::{Result, arguments, faults, hints};
use halide_core::diagnostic::Diagnostic;
use halide_core::ir::Pipeline;
use halide_core::ir::{Cpu, Target};
use halide_core::manifest::{self, Code, Entry, Findings, Message, Site};
use halide_core::schedule::leaves_vectors_to_gpu;
use halide_core::syntax::{CallNote, Check, Elaborated, Notes, Signature};
use quote::ToTokens;
use std::collections::BTreeMap;
use std::time::Instant;

pub struct Ledger<'a> {
    sources: &'a Sources,
    crates: Vec<CrateLedger<'a>>,
}

/// Its lists follow those of the crate.
struct CrateLedger<'a> {
    found: &'a Crate,
    pipelines: Vec<Findings>,
    plans: Vec<Option<Vec<Plan>>>,
    /// Each pipeline's first error, whoever's macro reports it.
    first_errors: Vec<Option<Diagnostic>>,
    /// How each pipeline reaches the code of dependencies.
    calls: Vec<Vec<CallNote>>,
    helpers: Vec<Findings>,
}

/// The functions of one instance, before they are compiled.
pub struct Plan {
    described: manifest::Instance,
    reflection: Option<manifest::Reflection>,
    /// What to add to an error, which says which instance has it.
    context: String,
    pub required: Vec<Job>,
    /// The unnamed one first, and in each the best level first.
    pub schedules: Vec<Vec<Job>>,
}

/// A pipeline, as its crate's place and its own.
type Place = (usize, usize);

impl<'a> Ledger<'a> {
    pub fn new(crates: &'a [Crate], sources: &'a Sources) -> Self {
        let ledger = |found: &'a Crate| {
            let helpers = Vec::from_iter(found.helpers.iter().map(|helper| helper.id));
            let facts = faults::catch(|| found.index.helper_facts(&helpers)).unwrap_or_default();
            let first = |(place, helper)| hints::first_findings(helper, facts.get(place));
            let pipelines = found
                .pipelines
                .iter()
                .map(|pipeline| hints::first_findings(&pipeline.function, None));
            CrateLedger {
                found,
                pipelines: pipelines.collect(),
                plans: found.pipelines.iter().map(|_| None).collect(),
                calls: vec![Vec::new(); found.pipelines.len()],
                first_errors: vec![None; found.pipelines.len()],
                helpers: found.helpers.iter().enumerate().map(first).collect(),
            }
        };
        Ledger {
            sources,
            crates: crates.iter().map(ledger).collect(),
        }
    }

    fn places(&self) -> Vec<Place> {
        let crates = self.crates.iter().enumerate();
        crates
            .flat_map(|(at, ledger)| (0..ledger.pipelines.len()).map(move |place| (at, place)))
            .collect()
    }

    fn pipeline(&self, (at, place): Place) -> &'a FoundPipeline {
        &self.crates[at].found.pipelines[place]
    }

    pub fn elaborate(&mut self, settings: &Settings, jobs: &mut Jobs) {
        for place in self.places() {
            if let Some(Ok(signature)) = &self.pipeline(place).function.signature {
                let plan = |instance| self.plan(place, signature, instance, settings, jobs);
                let plans = (0..signature.instances.len()).map(plan).collect();
                self.crates[place.0].plans[place.1] = plans;
            }
        }
    }

    fn plan(
        &mut self,
        place: Place,
        signature: &Signature,
        instance: usize,
        settings: &Settings,
        jobs: &mut Jobs,
    ) -> Option<Plan> {
        let FoundPipeline { id, function, .. } = self.pipeline(place);
        let text = |argument: &syn::GenericArgument| {
            argument.to_token_stream().to_string().replace(' ', "")
        };
        let generics: Vec<_> = signature.instances[instance].iter().map(text).collect();
        let (mut label, mut context) = (function.name.clone(), String::new());
        if !generics.is_empty() {
            context = format!("\nin the instance `{label}::<{}>`", generics.join(", "));
            label = format!("{label}-{}", generics.join("-")).replace(['/', ':'], "_");
        }

        let (index, start) = (&self.crates[place.0].found.index, Instant::now());
        let outcome = faults::catch(|| index.elaborate(*id, instance, &settings.targets));
        jobs.front_end_times.push((label.clone(), start.elapsed()));
        let Elaborated {
            pipeline,
            schedules,
            reflection,
            notes,
        } = match outcome {
            Ok(Ok(elaborated)) => elaborated,
            Ok(Err(failure)) => {
                self.take_notes(place, &failure.notes);
                self.refuse(place, failure.diagnostic, &context);
                return None;
            }
            Err(fault) => {
                self.refuse(place, Diagnostic::new(function.name_span, fault), &context);
                return None;
            }
        };
        self.take_notes(place, &notes);

        let described = arguments::describe(&pipeline);
        let empty = vec![Vec::new(); signature.schedules.len() + 1];
        let mut plan = Plan {
            reflection: reflection.clone(),
            described,
            context,
            required: Vec::new(),
            schedules: empty,
        };
        if settings.compiles(&function.name) {
            let pipeline = Pipeline {
                kernels_take_any_layout: settings.serves_python,
                ..pipeline
            };
            let algorithm =
                Algorithm::new(pipeline, label, reflection, index.source_key(*id, &notes));
            let baseline = Target::new(&settings.targets[0].triple, Cpu::Baseline);
            plan.required
                .push(jobs.add(settings, &algorithm, None, &baseline));
            // A device cannot call out, which is no reason to refuse a kernel's launch on the CPU.
            if algorithm.reflection.is_some() && algorithm.calls_out() {
                plan.schedules.truncate(1);
            }
            for (which, variants) in plan.schedules.iter_mut().enumerate() {
                let mut levels = Vec::from_iter(
                    settings
                        .targets
                        .iter()
                        .zip(schedules.iter().map(|all| &all[which])),
                );
                let least = levels[levels.len() - 1].1;
                if least
                    .name
                    .as_ref()
                    .is_some_and(|name| settings.skipped_schedules.contains(name))
                {
                    continue;
                }
                // A panic here comes again in lowering, which reports it.
                if faults::catch(|| leaves_vectors_to_gpu(&algorithm.pipeline, least, &baseline))
                    .unwrap_or(false)
                {
                    levels = vec![(&baseline, least)];
                }
                for (target, schedule) in levels {
                    variants.push(jobs.add(settings, &algorithm, Some(schedule.clone()), target));
                }
            }
        }
        Some(plan)
    }

    /// The helpers of the package's library learn from the other crates' pipelines too.
    fn take_notes(&mut self, (at, place): Place, notes: &Notes) {
        let function = &self.pipeline((at, place)).function;
        hints::record(function, notes, &mut self.crates[at].pipelines[place]);
        self.crates[at].calls[place].splice(..0, notes.calls.iter().copied());
        let has_library = self.crates[0].found.kind == Kind::Library
            && self.crates[at].found.kind != Kind::Library;
        let crates = Vec::from_iter([at].into_iter().chain(has_library.then_some(0)));
        for &at in &crates {
            let CrateLedger { found, helpers, .. } = &mut self.crates[at];
            for (helper, findings) in found.helpers.iter().zip(helpers) {
                hints::record(helper, notes, findings);
            }
        }
        for check in &notes.checks {
            let is_in_helper = crates
                .iter()
                .any(|&at| self.crates[at].give_to_helper(check));
            if !is_in_helper {
                self.crates[at].give_to_pipeline(place, check);
            }
        }
    }

    /// Has the library's own macros confirm what its dependents will read.
    pub fn survey_library(&mut self) -> Confirmation {
        let libraries = self
            .crates
            .iter_mut()
            .filter(|it| it.found.kind == Kind::Library);
        // With `cfg(test)` it is no one's dependency, but its helpers should be checked alike.
        Vec::from_iter(libraries.map(CrateLedger::survey)).swap_remove(0)
    }

    /// Records an error at its own tokens, where a macro of this crate has them. One in a dependency
    /// is recorded at the call that led there.
    fn refuse(
        &mut self,
        (at, place): Place,
        Diagnostic { span, message }: Diagnostic,
        context: &str,
    ) {
        let FoundPipeline {
            function,
            is_expected,
            ..
        } = self.pipeline((at, place));
        let CrateLedger {
            found,
            pipelines,
            helpers,
            first_errors,
            calls,
            ..
        } = &mut self.crates[at];
        let (span, text) = match CallNote::origin(&calls[place], span) {
            Some(call) => (
                call,
                format!("{message}\nat {}{context}", self.sources.quote(span)),
            ),
            None => (span, format!("{message}{context}")),
        };
        first_errors[place].get_or_insert_with(|| Diagnostic::new(span, text.clone()));
        let in_helpers = found
            .helpers
            .iter()
            .zip(helpers)
            .filter(|(helper, _)| helper.tokens_of(span).is_some());
        let error = match (
            function.tokens_of(span),
            in_helpers.min_by_key(|(helper, _)| helper.token_count()),
        ) {
            (tokens @ Some(_), _) => Message { tokens, text },
            (None, Some((helper, findings))) if *is_expected => {
                let tokens = helper.tokens_of(span);
                if findings.errors.iter().all(|known| known.tokens != tokens) {
                    findings.errors.push(Message { tokens, text });
                }
                let text = format!(
                    "`{}` cannot be compiled because of the error in the helper `{}`",
                    function.name, helper.name
                );
                Message { tokens: None, text }
            }
            _ if span.start.line == 0 => Message { tokens: None, text },
            _ => Message {
                tokens: None,
                text: format!("{text}\nat {}", self.sources.quote(span)),
            },
        };
        let errors = &mut pipelines[place].errors;
        if errors.iter().all(|known| known.tokens != error.tokens) {
            errors.push(error);
        }
    }

    /// Gives each pipeline its library, or else the errors that lowering found.
    pub fn link(&mut self, compiled: &Compiled, libraries: &mut Libraries) -> Result<()> {
        for place in self.places() {
            let Some(plans) = self.crates[place.0].plans[place.1].take() else {
                continue;
            };
            let mut objects = Vec::new();
            for plan in &plans {
                for variants in plan.schedules.iter().chain([&plan.required]) {
                    match variants.iter().map(|job| job.outcome(compiled)).collect() {
                        Ok::<Vec<_>, _>(found) => objects.extend(found),
                        Err(diagnostic) => self.refuse(place, diagnostic, &plan.context),
                    }
                }
            }
            objects.sort_by_key(|object| &object.symbol);
            objects.dedup_by_key(|object| &object.symbol);
            let findings = &mut self.crates[place.0].pipelines[place.1];
            if findings.errors.is_empty() {
                let library = (!objects.is_empty())
                    .then(|| libraries.add(&objects))
                    .transpose()?;
                let reflection = plans.first().and_then(|plan| plan.reflection.clone());
                let instances = plans
                    .into_iter()
                    .map(|plan| plan.into_instance(compiled))
                    .collect();
                findings.code = Some(Code {
                    library,
                    instances,
                    reflection,
                });
            }
        }
        Ok(())
    }

    /// Each pipeline, with a plan for each instance or with its first error.
    pub fn into_plans(
        self,
    ) -> impl Iterator<
        Item = (
            &'a Crate,
            &'a Function,
            std::result::Result<Vec<Plan>, Diagnostic>,
        ),
    > {
        self.crates.into_iter().flat_map(|ledger| {
            let outcomes = ledger.plans.into_iter().zip(ledger.first_errors);
            ledger.found.pipelines.iter().zip(outcomes).filter_map(
                move |(pipeline, (plans, error))| {
                    let error = error.or_else(|| pipeline.function.signature.clone()?.err());
                    let outcome = plans.map(Ok).or(error.map(Err))?;
                    Some((ledger.found, &pipeline.function, outcome))
                },
            )
        })
    }

    /// By the fingerprint of their tokens.
    pub fn into_entries(self) -> BTreeMap<String, Vec<Entry>> {
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for CrateLedger {
            found,
            pipelines,
            helpers,
            ..
        } in self.crates
        {
            let functions = found
                .pipelines
                .iter()
                .map(|pipeline| &pipeline.function)
                .chain(&found.helpers);
            for (function, findings) in functions.zip(pipelines.into_iter().chain(helpers)) {
                let Function {
                    fingerprint,
                    name_span,
                    ..
                } = function;
                let site = Site {
                    file: self.sources.paths()[name_span.file as usize]
                        .to_string_lossy()
                        .into_owned(),
                    line: name_span.start.line,
                    crate_name: found.name.clone(),
                    is_binary: found.kind == Kind::Binary,
                    test: found.test,
                };
                entries
                    .entry(fingerprint.clone())
                    .or_default()
                    .push(Entry { site, findings });
            }
        }
        entries
    }
}

impl CrateLedger<'_> {
    fn survey(&mut self) -> Confirmation {
        let (found, mut confirmation) = (self.found, Confirmation::default());
        let mut checks = Vec::new();
        for (helper, findings) in found.helpers.iter().zip(&mut self.helpers) {
            let is_ordinary = findings.is_ordinary == Some(true);
            match faults::catch(|| found.index.survey_helper(helper.id, is_ordinary)) {
                Ok(Some(notes)) => {
                    hints::record(helper, &notes, findings);
                    checks.extend(notes.checks);
                }
                _ => confirmation.missed_helpers.push(helper.name.clone()),
            }
        }
        let pipelines = found.pipelines.iter().map(|pipeline| &pipeline.function);
        let marked = Vec::from_iter(found.helpers.iter().chain(pipelines).map(|it| it.id));
        match faults::catch(|| found.index.survey_crate(&marked, &found.guesses)) {
            Ok(Some(of_crate)) => checks.extend(of_crate),
            _ => confirmation.open_guesses.clone_from(&found.guesses),
        }
        for check in &checks {
            if !self.give_to_helper(check) && !self.pipelines.is_empty() {
                self.give_to_pipeline(0, check);
            }
        }
        confirmation
    }

    /// Says whether the check's owner is a helper of this crate.
    fn give_to_helper(&mut self, check: &Check) -> bool {
        let helpers = self.found.helpers.iter().zip(&mut self.helpers);
        let owners = helpers.filter(|(helper, _)| Some(helper.name_span) == check.owner);
        owners
            .map(|(helper, findings)| hints::add_check(helper, check, findings))
            .count()
            > 0
    }

    /// The owner may be a kernel that the pipeline calls, or a part of one.
    fn give_to_pipeline(&mut self, place: usize, check: &Check) {
        let pipelines = &self.found.pipelines;
        let holds = |owner, place: &usize| pipelines[*place].function.tokens_of(owner).is_some();
        let found = match check.owner {
            Some(owner) => [place]
                .into_iter()
                .chain(0..pipelines.len())
                .find(|place| holds(owner, place)),
            None => Some(place),
        };
        if let Some(place) = found {
            hints::add_check(
                &pipelines[place].function,
                check,
                &mut self.pipelines[place],
            );
        }
    }
}

impl Plan {
    fn into_instance(self, compiled: &Compiled) -> manifest::Instance {
        let variants = |jobs: &Vec<Job>| {
            jobs.iter()
                .filter_map(|job| job.variant(compiled))
                .collect()
        };
        manifest::Instance {
            required: variants(&self.required),
            schedules: self.schedules.iter().map(variants).collect(),
            ..self.described
        }
    }
}
