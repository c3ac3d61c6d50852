//! The order in which the tuner tries its changes.
//!
//! A candidate is a list of [`Choice`]s that override the model, such as "this stage's tile is 64
//! wide". The search is a hill climb:
//!
//! 1. It opens two *lines*, the model's own schedule and the one with packing, and tries on each
//!    the changes that affect the whole pipeline. It goes on with the faster line.
//! 2. It tries each single change in turn, and keeps one if the result beats the line so far.
//! 3. If a pass over them gained anything it makes another, since a change that lost may now win.
//! 4. Then it tries random pairs of changes, and goes back to step 2 if one wins.

use super::Subject;
use super::supervisor::Supervisor;
use super::worker::{MARGIN, Times, Verdict};
use crate::schedule;
use halide_build_support::cargo::Result;
use halide_core::schedule::auto::{Choice, Knob};
use indicatif::ProgressBar;

/// Once no single change helps, it tries this many random pairs of them before it ends.
const PAIRS: usize = 400;

pub(super) struct Search<'a> {
    supervisor: Supervisor<'a>,
    bar: &'a ProgressBar,
    subject: &'a Subject<'a>,
    /// The search goes on from the last.
    lines: Vec<Line>,
    is_over: bool,
    pub measured: usize,
}

/// Changes to the model's choice, of which each after the first was a gain.
struct Line {
    choices: Vec<Choice>,
    times: Times,
}

impl Line {
    fn gain(&self) -> f64 {
        self.times.given / self.times.tuned
    }
}

impl<'a> Search<'a> {
    pub fn new(supervisor: Supervisor<'a>, bar: &'a ProgressBar, subject: &'a Subject<'a>) -> Self {
        Search {
            supervisor,
            bar,
            subject,
            lines: Vec::new(),
            is_over: false,
            measured: 0,
        }
    }

    /// What the model must be told to choose, and its line's times, if that beats the given schedule.
    pub fn best(&self) -> Option<(&[Choice], Times)> {
        let best = self
            .lines
            .iter()
            .max_by(|a, b| a.gain().total_cmp(&b.gain()))?;
        (best.gain() * MARGIN > 1.0).then_some((&best.choices, best.times))
    }

    pub fn run(&mut self) -> Result<()> {
        // Packing changes every layout, and may pay only beside other changes, so it opens a line
        // of its own. A schedule by hand may lead both for a while.
        let mut broad = self.subject.propose(&[])?.alternatives;
        broad.retain(|choice| choice.stage.is_none());
        let (packed, others): (Vec<_>, Vec<_>) = broad
            .into_iter()
            .partition(|choice| choice.knob == Knob::Pack);
        for opening in [Vec::new(), packed] {
            // The model's own line goes on even if its start could not be measured.
            let untimed = opening.is_empty().then_some(Times {
                given: 0.0,
                tuned: 1.0,
            });
            let Some(times) = self.measure(&opening, &opening)?.or(untimed) else {
                continue;
            };
            self.lines.push(Line {
                choices: opening,
                times,
            });
            for &change in &others {
                self.extend(&[change])?;
            }
        }
        self.lines.sort_by(|a, b| a.gain().total_cmp(&b.gain()));
        self.climb()
    }

    fn climb(&mut self) -> Result<()> {
        let mut dice = fastrand::Rng::with_seed(0);
        let mut alternatives = self.alternatives()?;
        let mut tried = Vec::new();
        // Whether a change has been kept since `tried` was last emptied.
        let mut has_moved = false;
        let mut pairs = 0;
        while pairs < PAIRS && !alternatives.is_empty() && !self.is_over {
            let changes = match alternatives.iter().find(|choice| !tried.contains(*choice)) {
                Some(&choice) => vec![choice],
                None if std::mem::take(&mut has_moved) => {
                    tried.clear();
                    continue;
                }
                None => {
                    pairs += 1;
                    Vec::from_iter((0..2).filter_map(|_| dice.choice(&alternatives).copied()))
                }
            };
            tried.extend(&changes);
            if self.extend(&changes)? {
                (alternatives, has_moved) = (self.alternatives()?, true);
            }
        }
        Ok(())
    }

    fn alternatives(&self) -> Result<Vec<Choice>> {
        let of = |line: &Line| Ok(self.subject.propose(&line.choices)?.alternatives);
        self.lines.last().map_or(Ok(Vec::new()), of)
    }

    /// Adds changes to the last line, if they make it faster.
    fn extend(&mut self, changes: &[Choice]) -> Result<bool> {
        let last = self.lines.len() - 1;
        let rival = self.lines[last].choices.clone();
        let choices = [&rival[..], changes].concat();
        let Some(times) = self.measure(&rival, &choices)? else {
            return Ok(false);
        };
        self.lines[last] = Line { choices, times };
        Ok(true)
    }

    /// The candidate's times, if it beats its rival. A candidate that is its own rival is only
    /// timed.
    fn measure(&mut self, rival: &[Choice], candidate: &[Choice]) -> Result<Option<Times>> {
        let gain = self
            .best()
            .map_or(1.0, |(_, Times { given, tuned })| given / tuned);
        self.bar
            .set_message(format!("{} candidates, best {gain:.2}×", self.measured));
        let verdict = if self.is_over {
            None
        } else {
            self.supervisor.ask(rival, candidate)?
        };
        let Some(verdict) = verdict else {
            self.is_over = true;
            return Ok(None);
        };
        self.measured += usize::from(!matches!(verdict, Verdict::Skipped));
        match verdict {
            Verdict::Faster(times) => return Ok(Some(times)),
            Verdict::Fault(what) => {
                let block = self
                    .subject
                    .propose(candidate)
                    .and_then(|proposal| schedule::block(self.subject.job, &proposal.schedule));
                let block = block.unwrap_or_default().join("\n");
                self.bar.suspend(|| eprintln!("warning: a fault in the pipeline compiler, and not in your code; please report it: this schedule {what}\n{block}"));
            }
            _ => {}
        }
        Ok(None)
    }
}
