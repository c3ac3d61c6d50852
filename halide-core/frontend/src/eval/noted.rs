//! What evaluation notes beside the values that it returns, for code that is evaluated more than once.

use super::Evaluator;
use super::debug::Rider;
use super::failures::Failure;

/// The failures and prints that were waiting at some moment, and how many reads were certain.
pub struct Noted {
    failures: Vec<Failure>,
    prints: Vec<Rider>,
    certain_reads: usize,
}

impl Evaluator<'_> {
    pub(super) fn noted(&self) -> Noted {
        Noted {
            failures: self.failures.pending.clone(),
            prints: self.prints.clone(),
            certain_reads: self.checks.certain.len(),
        }
    }

    /// Goes back to that moment. It also brings back what an assignment has taken since.
    pub(super) fn restore(&mut self, noted: &Noted) {
        self.failures.pending.clone_from(&noted.failures);
        self.prints.clone_from(&noted.prints);
        let certain = &mut self.checks.certain;
        certain.retain(|_, order| *order < noted.certain_reads);
    }
}
