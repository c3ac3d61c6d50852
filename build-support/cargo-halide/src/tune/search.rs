//! The order in which the tuner times states. The cost function says what is worth a try, and the clock
//! says what is kept.
//!
//! 1. It times the best states that the automatic scheduler found, and goes on from the fastest.
//! 2. It times that one's neighbours, from the one that is predicted fastest, and moves to the first that
//!    wins. Then it begins this step again.
//! 3. When no neighbour wins, it tries states that are two random moves away, and goes back to step 2 if
//!    one wins.

use super::Subject;
use super::supervisor::Supervisor;
use super::worker::{MARGIN, Times, Verdict};
use crate::schedule;
use halide_build_support::cargo::Result;
use halide_core::schedule::auto::State;
use indicatif::ProgressBar;

/// Once no single move helps, it tries this many random pairs of them before it ends.
const PAIRS: usize = 400;

pub(super) struct Search<'a> {
    supervisor: Supervisor<'a>,
    bar: &'a ProgressBar,
    subject: &'a Subject<'a>,
    /// The fastest state so far.
    leader: Option<(State, Times)>,
    is_over: bool,
    pub measured: usize,
}

impl<'a> Search<'a> {
    pub fn new(supervisor: Supervisor<'a>, bar: &'a ProgressBar, subject: &'a Subject<'a>) -> Self {
        Search {
            supervisor,
            bar,
            subject,
            leader: None,
            is_over: false,
            measured: 0,
        }
    }

    /// The fastest state and its times, if it beats the given schedule.
    pub fn best(&self) -> Option<(&State, Times)> {
        let (state, times) = self.leader.as_ref()?;
        (times.given * MARGIN > times.tuned).then_some((state, *times))
    }

    pub fn run(&mut self) -> Result<()> {
        let found = self.subject.scheduler.borrow_mut().search();
        for state in &found {
            self.wins(state)?;
        }
        let (mut dice, mut pairs) = (fastrand::Rng::with_seed(0), 0);
        'moved: while !self.is_over {
            let near = self.neighbours(self.leader.as_ref().map_or(&found[0], |it| &it.0));
            for state in &near {
                if self.wins(state)? {
                    continue 'moved;
                }
            }
            while pairs < PAIRS && !self.is_over {
                pairs += 1;
                // The first move is more often one that is predicted to lose little.
                let first = near.get((dice.f64().powi(2) * near.len() as f64) as usize);
                if let Some(state) = first.and_then(|it| dice.choice(self.neighbours(it)))
                    && self.wins(&state)?
                {
                    continue 'moved;
                }
            }
            break;
        }
        Ok(())
    }

    fn neighbours(&self, state: &State) -> Vec<State> {
        self.subject.scheduler.borrow_mut().neighbours(state)
    }

    /// Makes a state the leader, if it is the first or the fastest.
    fn wins(&mut self, state: &State) -> Result<bool> {
        let rival = self.leader.as_ref().map_or(state, |it| &it.0).clone();
        let Some(times) = self.measure(&rival, state)? else {
            return Ok(false);
        };
        self.leader = Some((state.clone(), times));
        Ok(true)
    }

    /// The candidate's times, if it beats its rival. A candidate that is its own rival is only
    /// timed.
    fn measure(&mut self, rival: &State, candidate: &State) -> Result<Option<Times>> {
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
                    .schedule(candidate)
                    .and_then(|written| schedule::block(self.subject.job, &written));
                let block = block.unwrap_or_default().join("\n");
                self.bar.suspend(|| eprintln!("warning: a fault in the pipeline compiler, and not in your code; please report it: this schedule {what}\n{block}"));
            }
            _ => {}
        }
        Ok(None)
    }
}
