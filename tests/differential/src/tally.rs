//! The counts of a run.

use crate::case::Case;
use crate::generate::families_of;
use crate::verdict::{Outcome, Verdict};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// How many of the commonest messages are shown for each outcome.
const MESSAGES_SHOWN: usize = 25;

/// Each case's name and verdict, in the order of the seeds.
#[derive(Default)]
pub struct Tally(Vec<(String, Verdict)>);

impl Tally {
    pub fn add(&mut self, case: &Case, verdict: Verdict) {
        self.0.push((case.name.clone(), verdict));
    }

    pub fn failures(&self) -> usize {
        self.0
            .iter()
            .filter(|(_, verdict)| verdict.outcome.is_failure())
            .count()
    }

    pub fn percent(&self, outcome: Outcome) -> f64 {
        let count = self
            .0
            .iter()
            .filter(|(_, verdict)| verdict.outcome == outcome)
            .count();
        100.0 * count as f64 / self.0.len() as f64
    }

    fn write_messages(&self, f: &mut fmt::Formatter<'_>, outcome: Outcome) -> fmt::Result {
        // Messages that differ only in their numbers and quotations count as one.
        let mut groups: BTreeMap<String, Vec<&(String, Verdict)>> = BTreeMap::new();
        for entry in self
            .0
            .iter()
            .filter(|(_, verdict)| verdict.outcome == outcome)
        {
            let unquoted = entry.1.message.split('`').step_by(2).flat_map(str::chars);
            groups
                .entry(unquoted.filter(|letter| !letter.is_numeric()).collect())
                .or_default()
                .push(entry);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups.iter().take(MESSAGES_SHOWN) {
            let (name, verdict) = group[0];
            writeln!(f, "{:6} like {name}: {verdict}", group.len())?;
        }
        Ok(())
    }

    fn write_families(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut families: BTreeMap<&str, Vec<Outcome>> = BTreeMap::new();
        for (name, verdict) in &self.0 {
            families_of(name).for_each(|family| {
                families
                    .entry(family.name)
                    .or_default()
                    .push(verdict.outcome)
            });
        }
        writeln!(f, "{:18} bodies refused failed", "family")?;
        for (name, outcomes) in families {
            let refused = outcomes
                .iter()
                .filter(|&&outcome| outcome == Outcome::Refused)
                .count();
            let failed = outcomes
                .iter()
                .filter(|outcome| outcome.is_failure())
                .count();
            writeln!(f, "{name:18} {:6} {refused:7} {failed:6}", outcomes.len())?;
        }
        Ok(())
    }

    /// A failure is put down to a kind if the body draws on no other kind.
    fn write_kinds(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut failures: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, _) in self
            .0
            .iter()
            .filter(|(_, verdict)| verdict.outcome.is_failure())
        {
            let kinds = BTreeSet::from_iter(families_of(name).filter_map(|family| family.kind));
            let kind = if kinds.len() > 1 {
                "several"
            } else {
                kinds.first().copied().unwrap_or("none")
            };
            failures.entry(kind).or_default().push(name);
        }
        for (kind, names) in failures {
            writeln!(f, "kind {kind}: {} failed, first {}", names.len(), names[0])?;
        }
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::new();
        for (_, verdict) in &self.0 {
            *counts.entry(verdict.outcome).or_insert(0) += 1;
        }
        self.write_families(f)?;
        for &outcome in counts.keys().filter(|&&outcome| outcome != Outcome::Agrees) {
            self.write_messages(f, outcome)?;
        }
        self.write_kinds(f)?;
        for (outcome, count) in counts {
            writeln!(f, "{outcome}: {count} ({:.1}%)", self.percent(outcome))?;
        }
        write!(f, "{} of {} bodies failed", self.failures(), self.0.len())
    }
}
