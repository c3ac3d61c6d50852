//! Reports of faults, and the monitor that gathers them during a run.

use super::code::{Code, Part};
use super::group::Group;
use super::item::Item;
use super::races::{Origin, Races, Rival, Who};
use super::{Access, FaultKind, Observer, Stop, WorkItem};
use crate::ir::{BlockText, Map, Stmt};
use std::fmt;

/// One fault, and all its repeats at the same instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub kind: FaultKind,
    pub message: String,
    /// Where it first happened and then, for a race or divergence, where the other party was.
    pub places: Vec<Place>,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub item: Option<WorkItem>,
    /// The lowered statement and those around it, from the innermost.
    pub lowered: Vec<String>,
}

pub(super) struct Monitor<'o> {
    pub observer: &'o mut dyn Observer,
    pub races: Races,
    pub checks_races: bool,
    /// Whether the run looks for more faults after the first, as far as it can.
    pub keeps_going: bool,
    pub reports: Vec<Report>,
    /// The place in `reports` of each kind of fault, by its instructions.
    known: Map<(FaultKind, Origin, Option<Origin>), usize>,
}

impl<'o> Monitor<'o> {
    pub fn new(observer: &'o mut dyn Observer, checks_races: bool, keeps_going: bool) -> Self {
        Monitor {
            observer,
            races: Races::default(),
            checks_races,
            keeps_going,
            reports: Vec::new(),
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
        let key = (
            parts(stop).0,
            origin.min(other.unwrap_or(origin)),
            other.max(Some(origin)),
        );
        if let Some(&place) = self.known.get(&key) {
            self.reports[place].count += 1;
        } else if !self.has_had_enough() {
            self.known.insert(key, self.reports.len());
            return false;
        }
        true
    }

    pub fn report(&mut self, stop: Stop, places: Vec<Place>) {
        let (kind, message) = parts(&stop);
        self.reports.push(Report {
            kind,
            message: message.to_owned(),
            places,
            count: 1,
        });
    }

    pub fn has_had_enough(&self) -> bool {
        !self.keeps_going && !self.reports.is_empty()
    }

    /// All the reports as one fault, of the first one's kind.
    pub fn verdict(&self) -> Result<(), Stop> {
        let texts: Vec<_> = self.reports.iter().map(Report::to_string).collect();
        match self.reports.first() {
            Some(first) => Err(Stop::fault(first.kind, texts.join("\n"))),
            None => Ok(()),
        }
    }
}

fn parts(stop: &Stop) -> (FaultKind, &str) {
    match stop {
        Stop::Fault { kind, message } => (*kind, message),
        Stop::Refused { message, .. } => (FaultKind::Malformed, message),
        Stop::OverBudget => (FaultKind::OverLimit, "the run is over its budget"),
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

impl Place {
    pub(super) fn of_host(code: &Code, item: &Item, position: usize) -> Place {
        let Some(instruction) = code.instructions.get(position) else {
            let lowered = vec!["at the end".to_owned()];
            return Place {
                lowered,
                ..Place::default()
            };
        };
        let mut lowered = Vec::new();
        if instruction.part == Part::Begin && instruction.stmt.blocks().is_empty() {
            let text = BlockText(std::slice::from_ref(instruction.stmt), None).to_string();
            lowered.push(format!("in {}", text.trim_end()));
        }
        for outer in code.ancestors(position) {
            if let Some(nest) = outer.as_loop() {
                let index = item.index(outer.bound.first);
                lowered.push(format!("at {} = {index}", nest.var.name()));
            } else if let Stmt::Produce { name, .. } = outer.stmt {
                lowered.push(format!("computing {name}"));
            }
        }
        Place {
            lowered,
            ..Place::default()
        }
    }

    pub(super) fn of_thread(group: &Group, thread: usize, position: usize) -> Place {
        let grid = group.grid;
        let mut place = Place::of_host(grid.code, &group.items[thread], position);
        place
            .lowered
            .push(format!("in kernel {}", grid.kernel.name));
        place.item = Some(grid.work_item(group.block, thread));
        place
    }

    pub(super) fn of_task(index: i64) -> Place {
        Place {
            lowered: vec![format!("in iteration {index} of a parallel loop")],
            ..Place::default()
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        for (order, place) in self.places.iter().enumerate() {
            let role = if order == 0 { "by" } else { "and the other," };
            match place.item {
                Some(item) => write!(f, "\n  {role} {item}")?,
                None if order > 0 => write!(f, "\n  {role}")?,
                None => {}
            }
            for line in &place.lowered {
                write!(f, "\n    {line}")?;
            }
        }
        Ok(())
    }
}
