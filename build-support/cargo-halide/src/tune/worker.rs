//! The process that compiles, checks and times candidates. It takes a line for each, and gives one.

use super::Subject;
use crate::native::{Code, Memory};
use crate::schedule;
use halide_build_support::cargo::Result;
use halide_build_support::cargo::jobs::Job;
use halide_core::ir::{Argument, Set, StageId};
use halide_core::schedule::auto::{Choice, Knob};
use std::rc::Rc;
use std::time::Instant;

pub const READY: &str = "ready";
/// A candidate wins if it takes less than this share of the time, twice.
pub const MARGIN: f64 = 0.975;
/// It is not worth a closer look at this many times the time.
const HOPELESS: f64 = 1.3;
/// The least milliseconds between two readings of the clock.
const BATCH: f64 = 2.0;

pub enum Verdict {
    /// With the milliseconds of the given schedule, and its own.
    Faster([f64; 2]),
    Slower,
    /// It has been seen before, or cannot be compared.
    Skipped,
    Fault(String),
}

impl Verdict {
    fn line(&self) -> String {
        match self {
            Verdict::Faster([given, own]) => format!("faster {given} {own}"),
            Verdict::Slower => "slower".to_owned(),
            Verdict::Skipped => "skipped".to_owned(),
            Verdict::Fault(what) => what.replace('\n', " "),
        }
    }

    pub fn parse(line: &str) -> Verdict {
        match Vec::from_iter(line.split(' '))[..] {
            ["faster", given, own] => {
                Verdict::Faster([given, own].map(|time| time.parse().unwrap_or(f64::NAN)))
            }
            ["slower"] => Verdict::Slower,
            ["skipped"] => Verdict::Skipped,
            _ => Verdict::Fault(line.to_owned()),
        }
    }
}

pub fn request(rival: &[Choice], candidate: &[Choice]) -> String {
    let numbers = |it: &Choice| {
        format!(
            "{} {} {} ",
            it.knob as usize,
            it.stage.map_or(-1, |stage| stage.0 as i64),
            it.value
        )
    };
    [rival, candidate]
        .map(|choices| choices.iter().map(numbers).collect::<String>())
        .join("/")
}

fn choices(text: &str) -> Vec<Choice> {
    let numbers = Vec::from_iter(
        text.split_whitespace()
            .filter_map(|number| number.parse::<i64>().ok()),
    );
    let choice = |&[knob, stage, value]: &[i64; 3]| Choice {
        knob: Knob::ALL[knob as usize],
        stage: stage.try_into().ok().map(StageId),
        value,
    };
    numbers.as_chunks().0.iter().map(choice).collect()
}

pub fn serve(subject: &Subject) -> Result<()> {
    let say = |line: &str| crate::print(&format!("{}\n", line.replace('\n', " ")));
    let mut bench = match Bench::new(subject) {
        Ok(bench) => bench,
        Err(error) => return say(&error),
    };
    say(READY)?;
    for line in std::io::stdin().lines().map_while(|line| line.ok()) {
        let (rival, candidate) = line.split_once('/').unwrap_or_default();
        let verdict = bench.judge(&choices(rival), &choices(candidate));
        say(&verdict
            .unwrap_or_else(|error| Verdict::Fault(format!("failed: {error}")))
            .line())?;
    }
    Ok(())
}

struct Bench<'a> {
    subject: &'a Subject<'a>,
    memory: Vec<Memory>,
    /// Each output's place among the arguments, and its contents before and after a call.
    outputs: Vec<(usize, Memory, Memory)>,
    given: Rc<Code>,
    rival: Option<(Vec<Choice>, Rc<Code>)>,
    seen: Set<Vec<String>>,
    /// The calls between two readings of the clock.
    batch: u32,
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
        let (mut memory, given) = (
            Memory::of(pipeline, &subject.sample)?,
            compile(subject, subject.job)?,
        );
        let places = (0..memory.len())
            .filter(|&place| matches!(pipeline.arguments[place], Argument::Output(_)));
        let before = Vec::from_iter(places.map(|place| (place, memory[place].clone())));
        given
            .call(&pipeline.name, &mut memory)
            .map_err(|error| format!("the sample call is refused: {error}"))?;
        let outputs = before
            .into_iter()
            .map(|(place, before)| (place, before, memory[place].clone()))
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
        bench.batch = (BATCH / bench.race([&given], 3)?[0]).clamp(1.0, 1e5) as u32;
        Ok(bench)
    }

    fn candidate(&self, choices: &[Choice]) -> Result<Job> {
        let schedule = Some(self.subject.propose(choices)?.schedule);
        Ok(Job {
            schedule,
            ..self.subject.job.clone()
        })
    }

    fn judge(&mut self, rival: &[Choice], choices: &[Choice]) -> Result<Verdict> {
        let job = self.candidate(choices)?;
        if !schedule::block(&job, schedule::of(&job)).is_ok_and(|block| self.seen.insert(block)) {
            return Ok(Verdict::Skipped);
        }
        let code = compile(self.subject, &job)?;
        if let Some(verdict) = self.check(&code)? {
            return Ok(verdict);
        }
        let rival = match self.rival.take().filter(|known| known.0 == rival) {
            Some(known) => known,
            None if rival == choices => (rival.to_vec(), code.clone()),
            None => (
                rival.to_vec(),
                compile(self.subject, &self.candidate(rival)?)?,
            ),
        };
        let (rival, given) = (self.rival.insert(rival).1.clone(), self.given.clone());
        let is_first = Rc::ptr_eq(&rival, &code);
        for (rounds, limit) in [(2, HOPELESS), (7, MARGIN)]
            .into_iter()
            .filter(|_| !is_first)
        {
            let [theirs, ours] = self.race([&rival, &code], rounds)?;
            if ours > limit * theirs {
                return Ok(Verdict::Slower);
            }
        }
        let [given, theirs, ours] = self.race([&given, &rival, &code], 21)?;
        if !is_first && ours > MARGIN * theirs {
            return Ok(Verdict::Slower);
        }
        self.rival = Some((choices.to_vec(), code));
        Ok(Verdict::Faster([given, ours]))
    }

    /// A verdict if the outputs are not those of the given schedule.
    fn check(&mut self, code: &Code) -> Result<Option<Verdict>> {
        let pipeline = &self.subject.job.algorithm.pipeline;
        for (place, before, _) in &self.outputs {
            self.memory[*place]
                .bytes
                .as_mut_slice()
                .copy_from_slice(before.bytes.as_slice());
        }
        code.call(&pipeline.name, &mut self.memory)?;
        let mut updates = pipeline.stages.iter().flat_map(|stage| &stage.updates);
        let is_exact = !pipeline.fast_math && !updates.any(|update| update.reassociate);
        for (place, _, expected) in &self.outputs {
            let found = &self.memory[*place];
            let is_same = found.bytes.as_slice() == expected.bytes.as_slice()
                || found
                    .values()
                    .zip(expected.values())
                    .all(|(a, b)| a.matches(b, found.scalar));
            match is_same {
                false if is_exact => {
                    return Ok(Some(Verdict::Fault("gave a wrong result".to_owned())));
                }
                false if !is_close(found, expected) => return Ok(Some(Verdict::Skipped)),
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
                times.push(start.elapsed().as_secs_f64() * 1e3 / f64::from(self.batch));
            }
        }
        // Noise only adds time, so a low rank is steadier than the median.
        Ok(times.map(|mut times| *times.select_nth_unstable_by(rounds / 4, f64::total_cmp).1))
    }
}

/// Whether all but one value in a thousand are within a thousandth of the greatest, or one level.
fn is_close(found: &Memory, expected: &Memory) -> bool {
    let greatest = expected
        .numbers()
        .map(f64::abs)
        .filter(|it| it.is_finite())
        .fold(0.0, f64::max);
    let tolerance = (greatest / 1e3).max(if found.scalar.is_integer() { 1.0 } else { 0.0 });
    let is_far = |&(a, b): &(f64, f64)| (a - b).abs() > tolerance || a.is_nan() != b.is_nan();
    1000 * found
        .numbers()
        .zip(expected.numbers())
        .filter(is_far)
        .count()
        <= expected.values().count()
}
