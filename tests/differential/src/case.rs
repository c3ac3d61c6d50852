//! A case, and the text files that hold cases.
//!
//! ```text
//! ## name [mark]
//! items, which may be left out along with the next line
//! --
//! a body of type `i64`, which sees `a`, `b`, `c`, `x: i32` and `f`, `g: f32`
//! => rustc's answers, if they have been recorded
//! ```

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    pub name: String,
    pub mark: Mark,
    pub items: String,
    pub body: String,
    pub answers: Option<Answers>,
}

/// What must become of a case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mark {
    /// It gives rustc's values.
    #[default]
    Agrees,
    /// The front end refuses it.
    Refused,
    /// It gives rustc's values or is refused.
    MayBeRefused,
    /// It does not build as a crate. The front end alone may be unable to see why.
    RefusedByCargo,
}

const MARKS: [(Mark, &str); 3] = [
    (Mark::Refused, " [refused]"),
    (Mark::MayBeRefused, " [may be refused]"),
    (Mark::RefusedByCargo, " [refused by cargo]"),
];

/// What rustc makes of a case.
#[derive(Clone, Debug, PartialEq)]
pub enum Answers {
    /// One for each of [`crate::arguments::all`], or `None` where the body panics.
    Values(Vec<Option<i64>>),
    /// It does not compile or never gives a value, for this reason.
    Invalid(String),
}

/// Reads a file of cases. Text before the first is a comment, and so is a line that starts with `//`.
pub fn parse(text: &str) -> Result<Vec<Case>, String> {
    let mut cases: Vec<Case> = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines() {
        if let Some(heading) = line.strip_prefix("## ") {
            cases.push(Case::headed(heading.trim_end())?);
        } else if let Some(case) = cases.last_mut() {
            if line.trim_end() == "--" {
                case.items = std::mem::take(&mut case.body);
            } else if let Some(answers) = line.strip_prefix("=> ") {
                case.answers = Some(answers.parse()?);
            } else if !line.trim().is_empty() && !line.starts_with("//") {
                case.body.extend([line, "\n"]);
            }
        }
    }
    Ok(cases)
}

impl Case {
    fn headed(heading: &str) -> Result<Case, String> {
        let marked = |&(mark, text): &(Mark, &str)| Some((heading.strip_suffix(text)?, mark));
        let (name, mark) = MARKS
            .iter()
            .find_map(marked)
            .unwrap_or((heading, Mark::Agrees));
        if name.contains(' ') {
            return Err(format!("`## {heading}` is not a name with a known mark"));
        }
        Ok(Case {
            name: name.to_owned(),
            mark,
            ..Case::default()
        })
    }

    /// This case with its paths from `crate` changed to start in one module of a larger crate.
    pub fn inside(&self, module: &str) -> Case {
        let moved = |text: &str| text.replace("crate::", &format!("crate::{module}::"));
        Case {
            items: moved(&self.items),
            body: moved(&self.body),
            ..self.clone()
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = MARKS.iter().find(|(mark, _)| *mark == self.mark);
        writeln!(f, "## {}{}", self.name, mark.map_or("", |(_, text)| text))?;
        if !self.items.trim().is_empty() {
            let mut lines = self.items.lines().filter(|line| !line.trim().is_empty());
            lines.try_for_each(|line| writeln!(f, "{line}"))?;
            writeln!(f, "--")?;
        }
        writeln!(f, "{}", self.body.trim_end())?;
        self.answers
            .iter()
            .try_for_each(|answers| writeln!(f, "=> {answers}"))
    }
}

impl FromStr for Answers {
    type Err = String;

    fn from_str(text: &str) -> Result<Answers, String> {
        if let Some(reason) = text.strip_prefix("invalid: ") {
            return Ok(Answers::Invalid(reason.to_owned()));
        }
        let value = |word: &str| match word {
            "panic" => Ok(None),
            _ => word
                .parse()
                .map(Some)
                .map_err(|_| format!("`{word}` is not an answer")),
        };
        let values: Vec<_> = text
            .split_whitespace()
            .map(value)
            .collect::<Result<_, _>>()?;
        let (found, wanted) = (values.len(), crate::arguments::all().len());
        if found != wanted {
            return Err(format!(
                "there are {found} answers for {wanted} sets of arguments"
            ));
        }
        if values.iter().all(Option::is_none) {
            return Ok(Answers::Invalid("it always panics".to_owned()));
        }
        Ok(Answers::Values(values))
    }
}

impl fmt::Display for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Answers::Invalid(reason) => write!(f, "invalid: {reason}"),
            Answers::Values(values) => values.iter().try_for_each(|value| match value {
                Some(value) => write!(f, "{value} "),
                None => f.write_str("panic "),
            }),
        }
    }
}
