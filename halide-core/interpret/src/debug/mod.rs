//! The debugger: where it stops. `commands` has what it then understands.
//!
//! It stops before statements that store or wait. A store has a stop for each point that it
//! computes, and under each of those a stop for each point of an inlined stage.

mod breakpoint;
mod commands;
mod inspect;
mod show;

use super::frames::Chain;
use super::group::{Group, State};
use super::peek::{Scene, View};
use super::{Report, WorkItem};
use breakpoint::Breakpoint;
use halide_ir::Stmt;

/// The debugger's user, and the files that the user can see.
pub trait Console: Send {
    /// `None` at the end of the input.
    fn read_line(&mut self) -> Option<String>;
    fn write_line(&mut self, line: &str);
    /// The text of a file, whose path may start from `root`.
    fn source(&mut self, root: &str, path: &str) -> Option<String>;
    /// Ends the program. If it returns, the run goes on without the debugger.
    fn quit(&mut self);
}

pub struct Debugger {
    console: Box<dyn Console>,
    mode: Mode,
    /// Numbered from 1. A deleted one leaves a gap.
    breakpoints: Vec<Option<Breakpoint>>,
    /// The work item that is being stepped, until it finishes.
    followed: Option<WorkItem>,
    /// Whether the user has been told of the present launch or call.
    is_announced: bool,
    /// What an empty line repeats.
    last_command: String,
}

/// Where to stop next, besides breakpoints and faults.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Continue,
    Step,
    /// At a stop that has no more than so many inlined stages.
    Next(usize),
    Instruction,
    /// At the next stop of this thread of this block, or else at the first after it finishes.
    Until {
        block: u64,
        thread: usize,
    },
    Detached,
}

/// What the user is looking at.
struct Pause<'a> {
    scene: &'a dyn Scene,
    group: Option<&'a Group<'a>>,
    view: View<'a>,
    chain: Chain,
    /// How many of the chain's activations are of inlined stages.
    depth: usize,
    /// Counted from the innermost.
    frame: usize,
    /// The first line that `list` has not shown.
    listed: Option<u32>,
    /// Set at a fault, where the scene is a replay that cannot be stepped.
    is_replay: bool,
}

impl Debugger {
    /// It stops at the first statement that it sees.
    pub fn new(console: Box<dyn Console>) -> Debugger {
        Debugger {
            console,
            mode: Mode::Step,
            breakpoints: Vec::new(),
            followed: None,
            is_announced: false,
            last_command: String::new(),
        }
    }

    /// A launch or a call is over.
    pub(super) fn finish(&mut self) {
        (self.followed, self.is_announced) = (None, false);
        if let Mode::Until { .. } = self.mode {
            self.mode = Mode::Step;
        }
    }

    /// A work item is about to run an instruction. Returns the one that should run instead.
    pub(super) fn before(
        &mut self,
        (scene, group): (&dyn Scene, Option<&Group>),
        thread: usize,
        (position, stmt): (usize, &Stmt),
    ) -> usize {
        let is_followed = self.is_followed(group, thread);
        let steps = is_followed && !matches!(self.mode, Mode::Continue | Mode::Detached);
        let (is_stop, computes) = (
            is_stop(stmt),
            matches!(stmt, Stmt::Store(_) | Stmt::Provide { .. }),
        );
        let may_stop = steps || self.breakpoints.iter().any(Option::is_some);
        if !(is_stop && may_stop || steps && self.mode == Mode::Instruction) {
            return thread;
        }
        let view = scene.view(thread, position);
        let mut stops = Vec::new();
        for chain in view.chains() {
            let own = chain.len();
            stops.push((chain.clone(), 0));
            if computes && self.may_stop_inside(&view, steps) {
                view.follow(&chain, &mut |chain, _| {
                    if chain.last().is_some_and(|last| last.definition.is_some()) {
                        stops.push((chain.clone(), chain.len() - own));
                    }
                    false
                });
            }
        }
        for (order, (chain, depth)) in stops.into_iter().enumerate() {
            let is_due = match self.mode {
                _ if !self.is_followed(group, thread) => false,
                Mode::Step | Mode::Until { .. } => true,
                Mode::Next(most) => depth <= most,
                Mode::Instruction => order == 0,
                Mode::Continue | Mode::Detached => false,
            };
            let hit = self.breakpoint_at(&view, &chain).filter(|_| computes);
            if let Some(number) = hit {
                self.say(format!("Breakpoint {number}"));
            } else if !is_due {
                continue;
            }
            let chosen = self.converse(Pause::new((scene, group), thread, position, chain, depth));
            if chosen != thread {
                return chosen;
            }
        }
        thread
    }

    /// A check has failed, for the first time at this place.
    pub(super) fn at_fault(
        &mut self,
        scene: (&dyn Scene, Option<&Group>),
        (thread, position): (usize, usize),
        chain: Chain,
        report: &Report,
    ) {
        if self.mode != Mode::Detached {
            self.say(format!("A check failed: {report}"));
            let mut pause = Pause::new(scene, thread, position, chain, 0);
            pause.is_replay = true;
            pause.frame = pause
                .chain
                .last()
                .map_or(0, |last| last.definition.is_none().into());
            self.converse(pause);
        }
    }

    fn is_followed(&self, group: Option<&Group>, thread: usize) -> bool {
        let Some(group) = group else {
            return true;
        };
        let item = group.grid.work_item(group.block, thread);
        let wanted = match (self.mode, self.followed) {
            (
                Mode::Until {
                    block,
                    thread: wanted,
                },
                _,
            ) if block == group.block => wanted,
            (Mode::Until { block, .. }, _) => return block < group.block,
            (_, Some(followed)) if followed.block == item.block => followed.number(),
            _ => return true,
        };
        thread == wanted || !matches!(group.states[wanted], State::Ready | State::Waiting)
    }

    /// Whether the points of inlined stages are worth finding, which is slow.
    fn may_stop_inside(&self, view: &View, steps: bool) -> bool {
        let mut breakpoints = self.breakpoints.iter().flatten();
        steps || breakpoints.any(|it| it.may_match(view.origins()))
    }

    fn breakpoint_at(&self, view: &View, chain: &Chain) -> Option<usize> {
        let own = chain.last()?;
        let hits = |it: &Option<Breakpoint>| {
            it.as_ref()
                .is_some_and(|it| it.matches(view.origins(), own))
        };
        Some(self.breakpoints.iter().position(hits)? + 1)
    }

    /// Takes commands until one resumes the run, and returns the thread that the user is on.
    fn converse(&mut self, mut pause: Pause) -> usize {
        let is_new = !std::mem::replace(&mut self.is_announced, true);
        let is_other =
            pause.view.work_item != self.followed || matches!(self.mode, Mode::Until { .. });
        if is_new || is_other || self.mode == Mode::Continue {
            self.show_item(&pause);
        }
        self.show_frame(&pause);
        self.mode = loop {
            let Some(line) = self.console.read_line() else {
                break self.quit();
            };
            match self.obey(&line, &mut pause) {
                Ok(Some(mode)) => break mode,
                Ok(None) => {}
                Err(message) => self.say(message),
            }
        };
        self.followed = pause.view.work_item;
        pause.view.thread
    }

    fn quit(&mut self) -> Mode {
        self.console.quit();
        self.breakpoints.clear();
        Mode::Detached
    }

    fn say(&mut self, line: impl AsRef<str>) {
        self.console.write_line(line.as_ref());
    }
}

fn is_stop(stmt: &Stmt) -> bool {
    matches!(
        stmt,
        Stmt::Store(_) | Stmt::Provide { .. } | Stmt::Barrier | Stmt::Exchange(_)
    )
}

impl<'a> Pause<'a> {
    fn new(
        (scene, group): (&'a dyn Scene, Option<&'a Group<'a>>),
        thread: usize,
        position: usize,
        chain: Chain,
        depth: usize,
    ) -> Self {
        Pause {
            scene,
            group,
            view: scene.view(thread, position),
            chain,
            depth,
            frame: 0,
            listed: None,
            is_replay: false,
        }
    }
}
