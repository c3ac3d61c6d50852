//! The process that compiles, checks and times candidates. It takes a line for each, and gives one.
//!
//! Three schedules take part. The *given* one is in the user's source, and its outputs are taken
//! for right. The *rival* is the best so far, and the *candidate* must beat it. Most candidates
//! lose, so there are three races of rising length, and only a candidate that passes one enters the
//! next.

use super::Subject;
use crate::native::{Code, Memory};
use crate::schedule;
use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_core::ir::{Argument, Set};
use halide_core::schedule::auto::State;
use std::rc::Rc;
use std::time::Instant;

pub const READY: &str = "ready";
/// A candidate wins if it takes less than this share of the time, twice.
pub const MARGIN: f64 = 0.975;
/// It is not worth a closer look at this many times the time.
const HOPELESS: f64 = 1.3;
/// The least milliseconds between two readings of the clock.
const BATCH: f64 = 2.0;
/// The most calls between two readings, however quick a call is.
const MOST_CALLS: f64 = 1e5;

// The rounds of each race: the one that sizes a batch, and then a candidate's three.
const CALIBRATION_ROUNDS: usize = 3;
const FIRST_ROUNDS: usize = 2;
const SECOND_ROUNDS: usize = 7;
const FINAL_ROUNDS: usize = 21;

/// The milliseconds of a call under the given schedule and under a candidate, measured side by side.
#[derive(Clone, Copy)]
pub struct Times {
    pub given: f64,
    pub tuned: f64,
}

pub enum Verdict {
    Faster(Times),
    Slower,
    /// It has been seen before, or cannot be compared.
    Skipped,
    Fault(String),
}

impl Verdict {
    fn line(&self) -> String {
        match self {
            Verdict::Faster(Times { given, tuned }) => format!("faster {given} {tuned}"),
            Verdict::Slower => "slower".to_owned(),
            Verdict::Skipped => "skipped".to_owned(),
            Verdict::Fault(what) => what.replace('\n', " "),
        }
    }

    pub fn parse(line: &str) -> Verdict {
        match Vec::from_iter(line.split(' '))[..] {
            ["faster", given, tuned] => {
                let [given, tuned] = [given, tuned].map(|time| time.parse().unwrap_or(f64::NAN));
                Verdict::Faster(Times { given, tuned })
            }
            ["slower"] => Verdict::Slower,
            ["skipped"] => Verdict::Skipped,
            _ => Verdict::Fault(line.to_owned()),
        }
    }
}

/// The line that asks for a verdict.
pub fn request(rival: &State, candidate: &State) -> String {
    serde_json::to_string(&[rival, candidate]).expect("a state is plain data")
}

pub fn serve(subject: &Subject) -> Result<()> {
    let say = |line: &str| crate::print(&format!("{}\n", line.replace('\n', " ")));
    let mut bench = match Bench::new(subject) {
        Ok(bench) => bench,
        Err(error) => return say(&error),
    };
    say(READY)?;
    for line in std::io::stdin().lines().map_while(|line| line.ok()) {
        let states = serde_json::from_str(&line).map_err(|error| error.to_string());
        let verdict =
            states.and_then(|[rival, candidate]: [State; 2]| bench.judge(&rival, &candidate));
        say(&verdict
            .unwrap_or_else(|error| Verdict::Fault(format!("failed: {error}")))
            .line())?;
    }
    Ok(())
}

struct Bench<'a> {
    subject: &'a Subject<'a>,
    memory: Vec<Memory>,
    outputs: Vec<Output>,
    given: Rc<Code>,
    /// The last rival, which is kept so that it is compiled once.
    rival: Option<Rival>,
    /// The text of each schedule that has been judged. Different states can give the same one.
    seen: Set<Vec<String>>,
    /// The calls between two readings of the clock.
    batch: u32,
}

struct Output {
    /// Its place among the arguments.
    place: usize,
    /// Its contents before a call, which an update in place reads.
    before: Memory,
    /// Its contents after a call under the given schedule.
    expected: Memory,
}

struct Rival {
    state: State,
    code: Rc<Code>,
}

fn compile(subject: &Subject, job: &Job) -> Result<Rc<Code>> {
    let function = job
        .lower(&mut |_| {})
        .map_err(|error| subject.survey.describe(&error))?;
    Code::load(function, &job.target).map(Rc::new)
}

impl<'a> Bench<'a> {
    fn new(subject: &'a Subject<'a>) -> Result<Self> {
        let pipeline = &subject.job.algorithm.pipeline;
        let mut memory = Memory::of(pipeline, &subject.sample)?;
        let given = compile(subject, subject.job)?;
        let places = (0..memory.len())
            .filter(|&place| matches!(pipeline.arguments[place], Argument::Output(_)));
        let before = Vec::from_iter(places.map(|place| (place, memory[place].clone())));
        given
            .call(&pipeline.name, &mut memory)
            .map_err(|error| format!("the sample call is refused: {error}"))?;
        let outputs = before
            .into_iter()
            .map(|(place, before)| Output {
                place,
                before,
                expected: memory[place].clone(),
            })
            .collect();
        let mut bench = Bench {
            subject,
            memory,
            outputs,
            given: given.clone(),
            rival: None,
            seen: Set::default(),
            batch: 1,
        };
        bench.batch =
            (BATCH / bench.race([&given], CALIBRATION_ROUNDS)?[0]).clamp(1.0, MOST_CALLS) as u32;
        Ok(bench)
    }

    fn candidate(&self, state: &State) -> Result<Job> {
        let schedule = Some(self.subject.schedule(state)?);
        Ok(Job {
            schedule,
            ..self.subject.job.clone()
        })
    }

    fn judge(&mut self, rival: &State, state: &State) -> Result<Verdict> {
        let job = self.candidate(state)?;
        if !schedule::block(&job, schedule::of(&job)).is_ok_and(|block| self.seen.insert(block)) {
            return Ok(Verdict::Skipped);
        }
        let code = compile(self.subject, &job)?;
        if let Some(verdict) = self.check(&code)? {
            return Ok(verdict);
        }
        let rival = match self.rival.take().filter(|known| known.state == *rival) {
            Some(known) => known,
            None if rival == state => Rival {
                state: rival.clone(),
                code: code.clone(),
            },
            None => Rival {
                state: rival.clone(),
                code: compile(self.subject, &self.candidate(rival)?)?,
            },
        };
        let rival = self.rival.insert(rival).code.clone();
        let given = self.given.clone();
        // The first candidate has nothing to beat.
        let is_first = Rc::ptr_eq(&rival, &code);
        for (rounds, limit) in [(FIRST_ROUNDS, HOPELESS), (SECOND_ROUNDS, MARGIN)]
            .into_iter()
            .filter(|_| !is_first)
        {
            let [theirs, ours] = self.race([&rival, &code], rounds)?;
            if ours > limit * theirs {
                return Ok(Verdict::Slower);
            }
        }
        let [given, theirs, ours] = self.race([&given, &rival, &code], FINAL_ROUNDS)?;
        if !is_first && ours > MARGIN * theirs {
            return Ok(Verdict::Slower);
        }
        self.rival = Some(Rival {
            state: state.clone(),
            code,
        });
        Ok(Verdict::Faster(Times { given, tuned: ours }))
    }

    /// A verdict if the outputs are not those of the given schedule.
    fn check(&mut self, code: &Code) -> Result<Option<Verdict>> {
        let pipeline = &self.subject.job.algorithm.pipeline;
        for Output { place, before, .. } in &self.outputs {
            self.memory[*place]
                .bytes
                .as_mut_slice()
                .copy_from_slice(before.bytes.as_slice());
        }
        code.call(&pipeline.name, &mut self.memory)?;
        for Output {
            place, expected, ..
        } in &self.outputs
        {
            let found = &self.memory[*place];
            match (found.is_same(expected), pipeline.is_exact()) {
                (false, true) => return Ok(Some(Verdict::Fault("gave a wrong result".to_owned()))),
                (false, false) if !found.is_close(expected) => return Ok(Some(Verdict::Skipped)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The milliseconds of a call of each. They take turns, so that all meet the same noise.
    fn race<const N: usize>(&mut self, codes: [&Code; N], rounds: usize) -> Result<[f64; N]> {
        let mut times = [const { Vec::new() }; N];
        for _ in 0..rounds {
            for (code, times) in codes.iter().zip(&mut times) {
                let start = Instant::now();
                for _ in 0..self.batch {
                    code.call("", &mut self.memory)?;
                }
                code.finish()?;
                times.push(start.elapsed().as_secs_f64() * 1e3 / f64::from(self.batch));
            }
        }
        // Noise only adds time, so a low rank is steadier than the median.
        Ok(times.map(|mut times| *times.select_nth_unstable_by(rounds / 4, f64::total_cmp).1))
    }
}
