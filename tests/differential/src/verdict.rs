//! What became of a case.

use crate::case::Mark;
use std::fmt;
use std::str::FromStr;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Agrees,
    /// Some calls give an `Err` where Rust has a value, as when an index of coordinates overflows.
    /// The others agree.
    Declines,
    Refused,
    Invalid,
    Differs,
    Crashed,
}

const NAMES: [(Outcome, &str); 6] = [
    (Outcome::Agrees, "agrees"),
    (Outcome::Declines, "agrees or gives Err"),
    (Outcome::Refused, "refused"),
    (Outcome::Invalid, "invalid Rust"),
    (Outcome::Differs, "differs"),
    (Outcome::Crashed, "crashed"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    /// What cases with one cause are likely to share.
    pub message: String,
    /// The tokens or the arguments at which it happened.
    pub place: String,
}

impl Outcome {
    /// Whether the compiler is at fault, whatever the case is.
    pub fn is_failure(self) -> bool {
        self >= Outcome::Differs
    }

    pub fn because(self, message: impl ToString, place: impl ToString) -> Verdict {
        let one_line = |text: String| text.replace(['\n', '\t'], " ");
        Verdict {
            outcome: self,
            message: one_line(message.to_string()),
            place: one_line(place.to_string()),
        }
    }

    pub fn meets(self, mark: Mark) -> bool {
        match mark {
            Mark::Agrees => self <= Outcome::Declines,
            Mark::MayBeRefused => self <= Outcome::Refused,
            Mark::Refused | Mark::RefusedByCargo => self == Outcome::Refused,
        }
    }
}

impl Verdict {
    pub fn agrees() -> Verdict {
        Outcome::Agrees.because("", "")
    }

    /// The worse of the two, or this one if they tie.
    pub fn or_worse(self, other: Verdict) -> Verdict {
        if other.outcome > self.outcome {
            other
        } else {
            self
        }
    }

    /// As `from_str` reads it.
    pub fn to_line(&self) -> String {
        format!("{}\t{}\t{}", self.outcome, self.message, self.place)
    }
}

impl FromStr for Verdict {
    type Err = ();

    fn from_str(line: &str) -> Result<Verdict, ()> {
        let [name, message, place] = line.split('\t').collect::<Vec<_>>()[..] else {
            return Err(());
        };
        let (outcome, _) = NAMES.iter().find(|(_, known)| *known == name).ok_or(())?;
        Ok(outcome.because(message, place))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.outcome)?;
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        if !self.place.is_empty() {
            write!(f, " ({})", self.place)?;
        }
        Ok(())
    }
}
