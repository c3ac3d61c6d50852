//! The commands that show source, values and memory.

use super::inspect::usage;
use super::{Debugger, Mode, Pause};
use crate::Frame;
use crate::group::State;
use crate::lanes::{Flaw, Lane};
use crate::peek::View;
use halide_ir::{BlockText, Scalar};

const LISTED_LINES: u32 = 10;
const MOST_DUMPED: i64 = 4096;
const DUMPED_IN_A_ROW: usize = 8;
/// The parser recurses, so it is given no more than this.
const LONGEST_EXPRESSION: usize = 80;

impl Debugger {
    pub(super) fn show_item(&mut self, pause: &Pause) {
        let pipeline = &pause.view.origins().pipeline;
        self.say(match (pause.view.work_item, pause.group) {
            (Some(item), Some(group)) => {
                format!("[{pipeline}::{}, {item}]", group.grid.kernel.name)
            }
            _ => format!("[{pipeline}, on the CPU]"),
        });
    }

    pub(super) fn show_frame(&mut self, pause: &Pause) {
        let (view, frame) = (&pause.view, pause.selected());
        let stmt = view
            .code
            .instructions
            .get(view.position)
            .map(|next| next.stmt);
        if let Some(frame) = &frame {
            let description = self.describe(frame, view);
            self.say(description);
            self.show_lines(frame, frame.line..frame.line + 1, view);
        }
        let is_plain = view
            .code
            .instructions
            .get(view.position)
            .is_some_and(|it| it.is_store());
        if let (Some(stmt), true) = (
            stmt,
            frame.is_none() || !is_plain || self.mode == Mode::Instruction,
        ) {
            let text = BlockText(std::slice::from_ref(stmt), None).to_string();
            self.say(format!("=> {}", text.lines().next().unwrap_or_default()));
        }
    }

    pub(super) fn backtrace(&mut self, pause: &Pause) {
        for (number, frame) in pause.view.frames(&pause.chain).iter().enumerate() {
            let description = self.describe(frame, &pause.view);
            self.say(format!("#{number} {description}"));
        }
    }

    pub(super) fn list(&mut self, line: &str, pause: &mut Pause) -> Result<(), String> {
        let frame = pause
            .selected()
            .ok_or("No source belongs to this statement.")?;
        let around = |line: u32| line.saturating_sub(LISTED_LINES / 2).max(1);
        let first = match line {
            "" => pause.listed.unwrap_or(around(frame.line)),
            line => around(line.parse().map_err(|_| "Write `list` or `list LINE`.")?),
        };
        let end = first.saturating_add(LISTED_LINES);
        pause.listed = Some(end);
        let is_shown = self.show_lines(&frame, first..end, &pause.view);
        is_shown
            .then_some(())
            .ok_or(format!("Line {first} of {} cannot be read.", frame.file))
    }

    pub(super) fn print(&mut self, text: &str, pause: &Pause) -> Result<(), String> {
        let parse = || syn::parse_str(text).ok().filter(|_| !text.is_empty());
        let value = match pause.variable(text) {
            Ok(value) => value,
            Err(_) if text.len() > LONGEST_EXPRESSION => return Err("That is too long.".to_owned()),
            Err(_) => pause.evaluate(&parse().ok_or_else(usage)?)?,
        };
        self.say(format!("{text} = {}", show(&value)));
        Ok(())
    }

    pub(super) fn dump(&mut self, text: &str, pause: &Pause) -> Result<(), String> {
        let usage = || "Write `x/COUNT BUFFER [INDEX]`. `info buffers` lists them.".to_owned();
        let mut words = text.split_whitespace().peekable();
        let count = words.next_if(|word| word.starts_with('/'));
        let count = count.map_or(Ok(DUMPED_IN_A_ROW as i64), |word| word[1..].parse());
        let (count, name) = count.ok().zip(words.next()).ok_or_else(usage)?;
        let (memory, scalar, held) = pause.memory(name)?;
        let first = words
            .next()
            .map_or(Ok(held.start), str::parse)
            .map_err(|_| usage())?;
        if !held.contains(&first) {
            return Err(format!("`{name}` has the indices {held:?}."));
        }
        let indices: Vec<_> = (first..held.end)
            .take(count.clamp(0, MOST_DUMPED) as usize)
            .collect();
        for row in indices.chunks(DUMPED_IN_A_ROW) {
            let cell = |&index: &i64| {
                pause
                    .cell(memory, index)
                    .map_or("-".into(), |it| show(&[(it, scalar)]))
            };
            let cells: Vec<_> = row.iter().map(cell).collect();
            self.say(format!("{name}[{}]: {}", row[0], cells.join(" ")));
        }
        Ok(())
    }

    pub(super) fn info(&mut self, topic: &str, pause: &Pause) -> Result<(), String> {
        let mut lines = Vec::new();
        match (topic, pause.group) {
            ("" | "workitem", group) => {
                self.show_item(pause);
                lines.extend(group.map(|group| {
                    let shape = group.grid.shape;
                    let ([a, b, c], [x, y, z]) = (shape.blocks, shape.threads);
                    let bytes = shape.shared_bytes;
                    format!("{a} x {b} x {c} blocks of {x} x {y} x {z} threads, with {bytes} shared bytes")
                }));
            }
            ("threads", Some(group)) => {
                let mut first = 0;
                for run in group.states.chunk_by(|a, b| a == b) {
                    let state = match run[0] {
                        State::Ready => "ready",
                        State::Waiting => "at a barrier",
                        State::Finished => "finished",
                        State::Faulted => "stopped by a fault",
                    };
                    lines.push(format!("threads {first}..{}: {state}", first + run.len()));
                    first += run.len();
                }
            }
            ("locals", _) => {
                let values = pause.activation().into_iter().flat_map(|own| &own.values);
                lines.extend(values.map(|(var, value)| format!("{} = {value}", var.name())));
            }
            ("buffers", group) => {
                for (slot, name, _) in pause.memories() {
                    let space =
                        group.map(|group| format!("{} ", group.grid.bindings[slot].space()));
                    let (_, scalar, held) = pause.memory(name)?;
                    lines.push(format!(
                        "{name}: {}{scalar}, {held:?}",
                        space.unwrap_or_default()
                    ));
                }
            }
            ("breakpoints" | "break" | "b", _) => {
                let numbered = self.breakpoints.iter().zip(1..);
                lines.extend(
                    numbered.filter_map(|(it, number)| Some(format!("{number}: {}", it.as_ref()?))),
                );
            }
            _ => return Err(format!("There is no `info {topic}` here. Try `help`.")),
        }
        lines.into_iter().for_each(|line| self.say(line));
        Ok(())
    }

    /// A frame, and the helper that its line is in.
    fn describe(&mut self, frame: &Frame, view: &View) -> String {
        let origins = view.origins();
        let text = self
            .console
            .source(&origins.root, &frame.file)
            .unwrap_or_default();
        let before = text.lines().take(frame.line as usize);
        match before.filter_map(function_name).last() {
            Some(name) if name != origins.pipeline => format!("{frame}, in the helper {name}"),
            _ => frame.to_string(),
        }
    }

    /// Returns whether there were any.
    fn show_lines(&mut self, frame: &Frame, wanted: std::ops::Range<u32>, view: &View) -> bool {
        let text = self
            .console
            .source(&view.origins().root, &frame.file)
            .unwrap_or_default();
        let lines = text
            .lines()
            .zip(1..)
            .filter(|(_, number)| wanted.contains(number));
        lines
            .map(|(line, number)| self.say(format!("{number}\t{line}").trim_end()))
            .count()
            > 0
    }
}

/// The function that begins on this line, if one does.
fn function_name(line: &str) -> Option<&str> {
    let code = line.split("//").next()?;
    let mut words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
    words
        .find(|&word| word == "fn")
        .and_then(|_| words.next())
        .filter(|name| !name.is_empty())
}

fn show(value: &[(Lane, Scalar)]) -> String {
    let part = |&(lane, scalar): &(Lane, Scalar)| match lane.flaw {
        None => lane.value.show(scalar),
        Some(Flaw::Unwritten(_) | Flaw::Overwritten(_)) => "<unwritten>".to_owned(),
        Some(_) => "<undefined>".to_owned(),
    };
    let parts: Vec<_> = value.iter().map(part).collect();
    if parts.len() == 1 {
        parts.concat()
    } else {
        format!("({})", parts.join(", "))
    }
}
