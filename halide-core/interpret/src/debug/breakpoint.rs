//! Breakpoints on a line, a stage, or a point of a stage.

use crate::frames::Activation;
use halide_ir::{Origins, Source, StageId};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

pub(super) enum Breakpoint {
    /// The file is the end of a path, and may be empty.
    Line(String, u32),
    /// `None` stands for any coordinate, and so do those that are left out.
    Stage(String, Vec<Option<i64>>),
}

impl Breakpoint {
    pub fn matches(&self, origins: &Origins, at: &Activation) -> bool {
        let (Source::Stage(stage), Some(definition)) = (at.source, at.definition) else {
            return false;
        };
        let is_at_point = match self {
            Breakpoint::Line(..) => true,
            Breakpoint::Stage(_, point) => {
                (point.iter().zip(&at.point)).all(|(wanted, at)| wanted.is_none() || wanted == at)
            }
        };
        is_at_point && self.is_in(origins, stage, definition)
    }

    /// Whether any definition of a pipeline is what it names.
    pub fn may_match(&self, origins: &Origins) -> bool {
        origins.stages.iter().enumerate().any(|(id, stage)| {
            (0..=stage.updates.len()).any(|definition| self.is_in(origins, StageId(id), definition))
        })
    }

    fn is_in(&self, origins: &Origins, stage: StageId, definition: usize) -> bool {
        match self {
            Breakpoint::Stage(name, point) => {
                let stage = &origins.stages[stage.0];
                stage.name == *name && point.len() <= stage.vars.len()
            }
            Breakpoint::Line(file, line) => {
                origins.spans_of(stage, definition).iter().any(|span| {
                    let path = origins
                        .files
                        .get(span.file as usize)
                        .map_or("", |path| path);
                    (span.start.line..=span.end.line).contains(line)
                        && Path::new(path).ends_with(file)
                })
            }
        }
    }
}

impl FromStr for Breakpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (file, line) = text.rsplit_once(':').unwrap_or(("", text));
        if let Ok(line) = line.parse() {
            return Ok(Breakpoint::Line(file.to_owned(), line));
        }
        let usage =
            || "Write `break LINE`, `break FILE:LINE`, `break STAGE` or `break STAGE(3, _)`.";
        let (name, rest) = text.split_once('(').unwrap_or((text, ")"));
        let list = rest
            .strip_suffix(')')
            .filter(|_| !name.is_empty())
            .ok_or_else(usage)?;
        let coordinate = |text: &str| match text.trim() {
            "_" => Ok(None),
            text => text.parse().map(Some).map_err(|_| usage()),
        };
        let point = list.split_terminator(',').map(coordinate);
        Ok(Breakpoint::Stage(
            name.trim().to_owned(),
            point.collect::<Result<_, _>>()?,
        ))
    }
}

impl fmt::Display for Breakpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Breakpoint::Line(file, line) if file.is_empty() => write!(f, "line {line}"),
            Breakpoint::Line(file, line) => write!(f, "{file}:{line}"),
            Breakpoint::Stage(name, point) if point.is_empty() => f.write_str(name),
            Breakpoint::Stage(name, point) => {
                write!(f, "{name}({})", crate::report::list(point, "_"))
            }
        }
    }
}
