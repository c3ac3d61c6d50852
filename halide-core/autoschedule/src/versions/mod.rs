//! The further shapes of call that an automatic schedule is compiled for. Each gets a plan of its own,
//! and a call picks by a test of its arguments.
//!
//! | Module | The calls in which |
//! |---|---|
//! | [`sparse`] | a stored stage's box would be far larger than what is read of it |
//! | [`layouts`] | the images lie another way in memory |
//! | [`channels`] | a dimension has a few channels, or many points, against the likeliest guess |
//! | [`windows`] | a window is as short as a kernel often is |
//! | [`joined`] | several outputs, or several steps of an iteration, can share their tiles |
//! | [`sizes`] | the images are tiny, or huge |

mod channels;
mod joined;
mod layouts;
mod sizes;
mod sparse;
mod windows;

use crate::Scheduler;
use crate::model::guesses::Guesses;
use crate::model::sizes::point_bytes;
use crate::search::Candidate;
use halide_ir::{
    Action, Automatic, Cpu, Expr, Numbering, Pipeline, Scalar, Schedule, Source, Target,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::{Plan, Plans, apply_all, as_directed, finish, turning};

/// The most versions that are only for speed, for a pipeline of up to so many stages.
const MOST_VERSIONS: [(usize, usize); 3] = [(12, 4), (40, 2), (120, 1)];
/// A version must be predicted to take at most this share of the time, if that can be compared.
const WORTHWHILE: f64 = 0.88;

/// A shape of call, other than the likeliest.
struct Version {
    /// A test of the arguments.
    condition: Expr,
    /// The same, for people.
    label: String,
    guesses: Guesses,
    worth: Worth,
}

/// When a version is worth its code.
#[derive(Clone, Copy)]
enum Worth {
    Always,
    /// If it is predicted to take at most this share of the time that the likeliest plan would, for its calls.
    IfQuicker(f64),
    /// The same, with no more than single changes to the likeliest plan, which are quicker to find.
    IfAdapted(f64),
}

/// A plan, and how it was chosen.
struct Choice {
    plan: Plan,
    scheduler: Scheduler,
    /// `None` if there was no search.
    best: Option<Candidate>,
}

/// A plan for each shape of call that an automatic schedule tells apart, and just one for any other.
pub fn plans(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<Plans> {
    Ok(labelled(pipeline, schedule, target)?.0)
}

/// For people: the calls that each further version is for, in the order in which they are tried.
pub fn labels(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<Vec<String>> {
    let mut numbering = pipeline.numbering;
    Ok(numbering.run(|| labelled(pipeline, schedule, target))?.1)
}

fn labelled(
    pipeline: &Pipeline,
    schedule: &Schedule,
    target: &Target,
) -> Result<(Plans, Vec<String>)> {
    if schedule.automatic.is_none() {
        let mut plan = as_directed(pipeline.clone(), schedule)?;
        finish(&mut plan)?;
        return Ok((Plans::new(plan), Vec::new()));
    }
    let mut likeliest = Choice::new(
        as_directed(pipeline.clone(), schedule)?,
        schedule,
        target,
        None,
    )?;
    likeliest.best = likeliest.scheduler.best();
    likeliest.write()?;
    let (mut plans, mut labels) = (Plans::new(likeliest.plan.clone()), Vec::new());
    let mut are_sparse = Vec::from_iter(sparse::condition(&likeliest)?);
    let stages = pipeline.stages.len();
    let most = MOST_VERSIONS.iter().find(|it| stages <= it.0);
    let mut left = most.map_or(0, |it| it.1);
    for version in for_speed(pipeline, schedule, target, &likeliest) {
        // Those for layouts come first, and have their own limit.
        let is_turned = !version.guesses.orders.is_empty();
        if !is_turned && left == 0 {
            break;
        }
        let choice = Numbering::on_trial(|| {
            let mut own = plans.start_of_version(pipeline);
            joined::join_steps(&mut own, &version.guesses);
            turning::turn(&mut own, &version.guesses.orders);
            let plan = as_directed(own, schedule)?;
            let mut choice = Choice::new(plan, schedule, target, Some(version.guesses))?;
            Result::<_>::Ok(choice.is_worth(version.worth, &likeliest).then_some(choice))
        });
        if let Some(mut choice) = choice? {
            choice.write()?;
            let is_sparse = sparse::condition(&choice)?;
            are_sparse.extend(is_sparse.filter(|it| !are_sparse.contains(it)));
            plans.insert(labels.len(), version.condition, choice.plan);
            labels.push(version.label);
            left -= usize::from(!is_turned);
        }
    }
    if let Some(condition) = are_sparse.into_iter().reduce(Expr::or) {
        let guesses = Guesses {
            is_wary: true,
            ..likeliest.scheduler.guesses
        };
        // The stages that the user's directives add have the numbers that follow the algorithm's.
        let mut plan = as_directed(pipeline.clone(), schedule)?;
        plans.reserve_in(&mut plan);
        let mut choice = Choice::new(plan, schedule, target, Some(guesses))?;
        choice.best = choice.scheduler.best();
        choice.write()?;
        plans.insert(0, condition, choice.plan);
        labels.insert(0, sparse::LABEL.to_owned());
    }
    Ok((plans, labels))
}

/// The versions that might be quicker for some calls, those that matter most first.
fn for_speed(
    pipeline: &Pipeline,
    schedule: &Schedule,
    target: &Target,
    likeliest: &Choice,
) -> Vec<Version> {
    let mut actions = schedule.directives.iter().map(|it| &it.action);
    let is_open = actions.all(|it| matches!(it, Action::Estimate(_) | Action::Interleaved { .. }));
    // Few machines run the code for the oldest x86 processors.
    let is_fallback = target.arch() == "x86_64" && target.cpu == Cpu::Baseline;
    let is_searched = schedule.automatic == Some(Automatic::Cpu) && likeliest.best.is_some();
    if !is_open || is_fallback || !is_searched {
        return Vec::new();
    }
    let (model, guesses) = (
        &likeliest.scheduler.spaces[0].1.model,
        &likeliest.scheduler.guesses,
    );
    let mut versions = Vec::new();
    if let (Some(best), []) = (&likeliest.best, &schedule.directives[..]) {
        versions.extend(layouts::versions(model, guesses, best.total.time));
        versions.extend(channels::versions(pipeline, guesses));
    }
    versions.extend(joined::steps(model, guesses));
    versions.extend(joined::outputs(model, guesses));
    versions.extend(windows::versions(model, guesses));
    if schedule.directives.is_empty() {
        versions.extend(sizes::versions(model, guesses));
    }
    versions
}

impl Choice {
    /// With nothing chosen yet.
    fn new(
        plan: Plan,
        schedule: &Schedule,
        target: &Target,
        guesses: Option<Guesses>,
    ) -> Result<Choice> {
        // Pasted in, the same directives must meet the same variables' numbers.
        let scheduler = Scheduler::of_plan(&plan, schedule, target, guesses, Numbering::current())?;
        Ok(Choice {
            plan,
            scheduler,
            best: None,
        })
    }

    /// Searches, and says whether a version has gained enough.
    fn is_worth(&mut self, worth: Worth, likeliest: &Choice) -> bool {
        let (mut before, scheduler) = (likeliest.best.clone(), &mut self.scheduler);
        if scheduler.guesses.are_certain {
            before = before.and_then(|it| scheduler.carried_over(&likeliest.scheduler, &it.state));
        }
        self.best = match (worth, before.clone()) {
            (_, None) => return false,
            (Worth::IfAdapted(_), Some(it)) => Some(scheduler.spaces[it.state.model].1.adapt(it)),
            _ => scheduler.best(),
        };
        match (worth, self.best.as_ref().zip(before)) {
            (Worth::Always, _) => true,
            (Worth::IfQuicker(share) | Worth::IfAdapted(share), times) => {
                times.is_some_and(|(now, before)| now.total.time < share * before.total.time)
            }
        }
    }

    /// Gives the plan the directives that `auto()` or `auto_gpu()` stands for.
    fn write(&mut self) -> Result<()> {
        let written = self.scheduler.written(self.best.as_ref())?;
        apply_all(
            &mut self.plan,
            &written.directives[self.scheduler.given.directives.len()..],
        )?;
        finish(&mut self.plan)
    }
}

/// The tests of sizes are in floats, which cannot overflow.
fn number(value: f64) -> Expr {
    Expr::float(Scalar::F64, value)
}

fn product(extents: impl Iterator<Item = Expr>) -> Expr {
    extents.fold(number(1.0), |all, it| all * it.cast(Scalar::F64))
}

fn bytes_of(pipeline: &Pipeline, source: Source, extents: impl Iterator<Item = Expr>) -> Expr {
    product(extents) * number(point_bytes(pipeline, source))
}
