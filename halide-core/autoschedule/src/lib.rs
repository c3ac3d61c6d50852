//! The automatic schedule. It times nothing, and gives the same directives for the same program.
//!
//! [`model`] describes the pipeline in numbers, at the sizes of a typical call. A [`State`] is a whole
//! schedule: where each stage is computed, how it lies in memory, and the loops of each definition.
//! [`search`] looks for the state of least [`cost`], with the [`bodies`] that its inlining gives, and
//! [`write`](mod@write) turns that into ordinary directives. Where the shape of a call is in doubt, all
//! that is done for each of a few [`versions`].
#![allow(
    rustdoc::private_intra_doc_links,
    reason = "this is a map of the folder"
)]

mod bodies;
mod cost;
mod explain;
mod model;
mod search;
mod state;
mod text;
mod versions;
mod write;

pub use model::Machine;
pub use model::guesses::Guesses;
pub use state::State;
pub use text::text;
pub use versions::{labels, plans};

use halide_ir::{Action, Automatic, Numbering, Pipeline, Schedule, Source, Stage, Target};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Plan, as_directed};
use model::work::SHORT_LOOP;
use model::{Model, folds, planes};
use search::{Candidate, Space};
use write::Script;

/// A pipeline with more stages has its folds left as they are, since each move looks at all of them.
const MANY_STAGES: usize = 256;
/// Each further model has the folds of more than so many steps as updates.
const LONG_FOLDS: [f64; 2] = [32.0, SHORT_LOOP as f64];

/// The schedules of one pipeline for one target.
pub struct Scheduler {
    /// As the user wrote it.
    given: Schedule,
    guesses: Guesses,
    /// Each model, with the directives that lead to it from the user's.
    spaces: Vec<(Script, Space)>,
    numbering: Numbering,
}

impl Scheduler {
    /// For a schedule that is wholly or partly automatic.
    pub fn new(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<Scheduler> {
        let mut numbering = pipeline.numbering;
        let plan = numbering.run(|| as_directed(pipeline.clone(), schedule))?;
        Scheduler::of_plan(&plan, schedule, target, None, numbering)
    }

    /// Without `guesses`, it is for the likeliest call.
    fn of_plan(
        plan: &Plan,
        schedule: &Schedule,
        target: &Target,
        guesses: Option<Guesses>,
        mut numbering: Numbering,
    ) -> Result<Scheduler> {
        let machine = Machine::new(target, schedule.automatic == Some(Automatic::Gpu));
        let (guesses, spaces) = numbering.run(|| {
            let is_likeliest = guesses.is_none();
            let guesses =
                guesses.unwrap_or_else(|| Guesses::of(&plan.pipeline, &plan.expectations));
            let first = Model::of(plan, machine, &guesses)?;
            if is_likeliest {
                first.sizes.check(plan, schedule)?;
            }
            let is_changed = first.order.len() <= MANY_STAGES && !prints(&first);
            let mut spaces = vec![(Script::new(plan.clone()), Space::new(first))];
            for steps in LONG_FOLDS.into_iter().filter(|_| is_changed) {
                let mut found = None;
                // The second turn finds the folds that were inside those of the first.
                for _ in 0..2 {
                    let (last, space) = found.as_ref().unwrap_or(&spaces[spaces.len() - 1]);
                    let mut script = Script::clone(last);
                    folds::into_updates(&mut script, &space.model, steps)?;
                    if script.directives.len() > last.directives.len() {
                        let model = Model::of(&script.plan, machine, &guesses)?;
                        found = Some((script, Space::new(model)));
                    }
                }
                spaces.extend(found);
            }
            let (script, space) = &spaces[spaces.len() - 1];
            if let Some(own) = planes::guesses(&space.model, &guesses).filter(|_| is_changed) {
                let model = Model::of(&script.plan, machine, &own)?;
                spaces.push((script.clone(), Space::new(model)));
            }
            Result::<_>::Ok((guesses, spaces))
        })?;
        Ok(Scheduler {
            given: schedule.clone(),
            guesses,
            spaces,
            numbering,
        })
    }

    /// The call that it plans for.
    pub fn guesses(&self) -> &Guesses {
        &self.guesses
    }

    /// The dimension of an input or an output that it expects to be innermost in memory.
    pub fn innermost(&self, source: Source) -> usize {
        let interleaved = &self.spaces[0].1.model.sizes.interleaved;
        interleaved.get(&source).map_or(0, |it| it.0)
    }

    /// Changes the prices, or the number of threads, that later answers are for.
    pub fn set_machine(&mut self, change: &dyn Fn(&mut Machine)) {
        for (_, space) in &mut self.spaces {
            change(&mut space.model.machine);
        }
    }

    /// The best states that the search finds, from the best.
    pub fn search(&mut self) -> Vec<State> {
        let mut spaces = Vec::from_iter(self.spaces.iter_mut().map(|it| &mut it.1));
        search::best(&mut spaces)
            .into_iter()
            .map(|it| it.state)
            .collect()
    }

    fn candidate(&mut self, state: &State) -> Option<(&mut Space, Candidate)> {
        let space = &mut self.spaces.get_mut(state.model)?.1;
        let candidate = space.candidate(state)?;
        Some((space, candidate))
    }

    /// The states that are one move from this one, from the best.
    pub fn neighbours(&mut self, state: &State) -> Vec<State> {
        let found = self
            .candidate(state)
            .map(|(space, candidate)| space.neighbours(&candidate));
        found.into_iter().flatten().map(|it| it.state).collect()
    }

    /// The nanoseconds that it predicts for a call. `None` if the state is not one of its own.
    pub fn time(&mut self, state: &State) -> Option<f64> {
        self.candidate(state)
            .map(|(_, candidate)| candidate.total.time)
    }

    /// The schedule that a build uses, and lines for people that say what was assumed and what each
    /// stage is predicted to cost.
    pub fn explained(&mut self) -> Result<(Schedule, Vec<String>)> {
        let best = self.best();
        let notes = (best.as_ref())
            .map(|it| explain::lines(&self.spaces[it.state.model].1, it, &self.guesses));
        Ok((self.written(best.as_ref())?, notes.unwrap_or_default()))
    }

    /// The schedule that a build uses.
    pub fn best_schedule(&mut self) -> Result<Schedule> {
        let best = self.best();
        self.written(best.as_ref())
    }

    /// `None` for a pipeline that prints, which has no choices.
    fn best(&mut self) -> Option<Candidate> {
        let best = (!prints(&self.spaces[0].1.model)).then(|| self.search().swap_remove(0))?;
        Some(self.candidate(&best)?.1)
    }

    /// A state of the same pipeline at other sizes, if it means the same and is legal at these.
    fn carried_over(&mut self, other: &Scheduler, state: &State) -> Option<Candidate> {
        let [own, theirs] = [self.spaces.get(state.model)?, &other.spaces[state.model]];
        let actions = |script: &Script| script.directives.len();
        let is_alike =
            actions(&own.0) == actions(&theirs.0) && own.1.model.is_like(&theirs.1.model);
        Some(self.candidate(state).filter(|_| is_alike)?.1)
    }

    fn written(&mut self, best: Option<&Candidate>) -> Result<Schedule> {
        if let Some(best) = best {
            return self.schedule(&best.state);
        }
        let (script, space) = &self.spaces[0];
        // Every stage is whole and in order, so that a `dbg!` prints once for each point.
        let (mut script, model) = (script.clone(), &space.model);
        for &stage in &model.sizes.graph.order {
            if model.plan.of(stage).placed_by.is_none()
                && model.rights.may_be_root(stage)
                && !model.is_output(stage.0)
            {
                script.on(stage, 0).add(Action::ComputeRoot)?;
            }
        }
        Ok(self.with(script))
    }

    /// A state as a schedule with nothing left to the model.
    ///
    /// # Panics
    /// If the state is not one of its own.
    pub fn schedule(&mut self, state: &State) -> Result<Schedule> {
        let (_, candidate) = self
            .candidate(state)
            .expect("the state is the scheduler's own");
        let (script, space) = &self.spaces[state.model];
        let (mut script, mut numbering) = (script.clone(), self.numbering);
        numbering.run(|| write::write(&mut script, &space.pricer(&candidate)))?;
        Ok(self.with(script))
    }

    fn with(&self, script: Script) -> Schedule {
        Schedule {
            directives: [self.given.directives.clone(), script.directives].concat(),
            automatic: None,
            ..self.given.clone()
        }
    }
}

fn prints(model: &Model) -> bool {
    !model.machine.is_gpu && model.plan.pipeline.stages.iter().any(Stage::prints)
}
