//! Reports of faults, and the monitor that gathers them during a run.

use super::code::Part;
use super::frames::{Chain, Touch};
use super::peek::View;
use super::races::{Origin, Races, Rival, Who};
use super::{Access, Debugger, FaultKind, Interpreter, Observer, Stop, WorkItem};
use halide_ir::{BlockText, Map, Stmt};
use std::fmt;

/// One fault, and all its repeats at the same statements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The rule that was broken.
    pub kind: FaultKind,
    /// What happened the first time.
    pub message: String,
    /// Where it first happened and then, for a race or divergence, where the other party was.
    pub places: Vec<Place>,
    /// How often it happened.
    pub count: u64,
}

/// Where a thread was.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// In a kernel, which thread it is.
    pub item: Option<WorkItem>,
    /// On the CPU, its iteration of a parallel loop around it.
    pub task: Option<i64>,
    /// The stages that it was computing, from the innermost.
    pub frames: Vec<Frame>,
    /// The lowered statement and those around it, from the innermost.
    lowered: Vec<String>,
}

/// A point that is being computed or read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The stage, input or table.
    pub name: String,
    /// Whether the point is being read from memory.
    pub is_read: bool,
    /// Which of the stage's updates is running, if one is.
    pub update: Option<usize>,
    /// `None` for one that is not fixed here, or that the compiled code does not keep.
    pub coordinates: Vec<Option<i64>>,
    /// The path of the source file, from its package if it is inside that.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

/// What follows a run.
pub struct Watchers<'o> {
    pub observer: &'o mut dyn Observer,
    pub debugger: Option<&'o mut Debugger>,
    /// Receives a report of each fault.
    pub reports: &'o mut Vec<Report>,
}

pub(super) struct Monitor<'o> {
    pub observer: &'o mut dyn Observer,
    pub debugger: Option<&'o mut Debugger>,
    pub reports: &'o mut Vec<Report>,
    pub races: Races,
    pub checks_races: bool,
    /// Whether the run looks for more faults after the first, as far as it can.
    pub keeps_going: bool,
    /// The place in `reports` of each kind of fault, by its instructions.
    known: Map<(FaultKind, Origin, Origin), usize>,
}

/// A run looks no further once it has so many reports.
const MOST_REPORTS: usize = 20;

impl<'o> Monitor<'o> {
    pub fn new(settings: &Interpreter, watchers: Watchers<'o>) -> Self {
        watchers.reports.clear();
        Monitor {
            observer: watchers.observer,
            debugger: watchers.debugger,
            reports: watchers.reports,
            races: Races::default(),
            checks_races: settings.check_races,
            keeps_going: settings.keeps_going,
            known: Map::default(),
        }
    }

    /// Shows an access to the observer, and returns its objection.
    pub fn show(&mut self, access: &Access) -> Option<Stop> {
        self.observer.access(access);
        let objection = self.observer.objection()?;
        Some(Stop::fault(FaultKind::Objection, objection))
    }

    /// Counts a fault that needs no report of its own. Any other must be the next to be reported.
    pub fn is_repeat(&mut self, stop: &Stop, origin: Origin, other: Option<Origin>) -> bool {
        let other = other.unwrap_or(origin);
        let key = (stop.kind(), origin.min(other), origin.max(other));
        if let Some(&place) = self.known.get(&key) {
            self.reports[place].count += 1;
        } else if !self.has_had_enough() {
            self.known.insert(key, self.reports.len());
            return false;
        }
        true
    }

    pub fn report(&mut self, stop: Stop, places: Vec<Place>) -> Report {
        let report = Report {
            kind: stop.kind(),
            message: match stop {
                Stop::Fault { message, .. } => message,
                stop => stop.to_string(),
            },
            places,
            count: 1,
        };
        self.reports.push(report.clone());
        report
    }

    pub fn has_had_enough(&self) -> bool {
        self.reports.len() >= if self.keeps_going { MOST_REPORTS } else { 1 }
    }

    /// Ends the run, with all the reports as one fault of the first one's kind.
    pub fn verdict(&mut self) -> Result<(), Stop> {
        self.debugger
            .iter_mut()
            .for_each(|debugger| debugger.finish());
        let texts: Vec<_> = self.reports.iter().map(|it| format!("{it:#}")).collect();
        match self.reports.first() {
            Some(first) => Err(Stop::fault(first.kind, texts.join("\n"))),
            None => Ok(()),
        }
    }
}

pub(super) fn race_message(access: &Access, rival: &Rival) -> String {
    let other = match rival.who {
        Who::Task(_) => "task",
        Who::Thread(_) => "thread",
    };
    let (kind, name, place, earlier) = (access.kind, access.name, access.place, rival.kind);
    format!("{kind} of {name}{place:?} races with {earlier} by another {other}")
}

impl View<'_> {
    /// This as the place of a fault, and the chain that its frames show.
    pub fn place(&self, kind: FaultKind, touch: Option<&Touch>) -> (Place, Chain) {
        let (code, mut lowered, mut task) = (self.code, Vec::new(), None);
        if let Some(instruction) = code.instructions.get(self.position) {
            if instruction.part == Part::Begin && instruction.stmt.blocks().is_empty() {
                let text = BlockText(std::slice::from_ref(instruction.stmt), None);
                let text = text.to_string();
                lowered.push(format!("in {}", text.trim_end()));
            }
            for outer in code.ancestors(self.position) {
                if let Some(nest) = outer.as_loop() {
                    let index = self.item.index(outer.bound.first);
                    task = task.or(outer.has_tasks().then_some(index));
                    lowered.push(format!("at {} = {index}", nest.var.name()));
                } else if let Stmt::Produce { name, .. } = outer.stmt {
                    lowered.push(format!("computing {name}"));
                }
            }
        }
        lowered.extend(code.kernel.map(|name| format!("in kernel {name}")));
        let chain = self.culprit(kind, touch);
        let place = Place {
            item: self.work_item,
            task,
            frames: self.frames(&chain),
            lowered,
        };
        (place, chain)
    }
}

impl Place {
    pub(super) fn of_task(index: i64) -> Place {
        Place {
            task: Some(index),
            ..Place::default()
        }
    }
}

/// Coordinates, with commas between them.
pub(super) fn list(point: &[Option<i64>], unknown: &str) -> String {
    let show = |at: &Option<i64>| at.map_or(unknown.to_owned(), |at| at.to_string());
    point.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// The alternate form adds the lowered code.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        for (order, place) in self.places.iter().enumerate() {
            let role = if order == 0 { "by" } else { "and the other," };
            match (place.item, place.task) {
                (Some(item), _) => write!(f, "\n  {role} {item}")?,
                (_, Some(task)) => write!(f, "\n  {role} iteration {task} of a parallel loop")?,
                _ => {}
            }
            for frame in &place.frames {
                write!(f, "\n    {frame}")?;
            }
            if f.alternate() || place.frames.is_empty() {
                place
                    .lowered
                    .iter()
                    .try_for_each(|line| write!(f, "\n    {line}"))?;
            }
        }
        Ok(())
    }
}

/// Such as `computing rows(3, 4) at src/main.rs:12`.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (self.is_read, self.update) {
            (true, _) => "reading",
            (_, Some(_)) => "updating",
            _ => "computing",
        };
        write!(f, "{verb} {}", self.name)?;
        if self.coordinates.iter().any(Option::is_some) {
            write!(f, "({})", list(&self.coordinates, "_"))?;
        }
        match &*self.file {
            "" => write!(f, " at line {}", self.line),
            file => write!(f, " at {file}:{}", self.line),
        }
    }
}
