//! The commands that move about, and the table of them all.

use super::breakpoint::Breakpoint;
use super::{Debugger, Mode, Pause, is_stop};
use crate::group::State;

/// How the run goes on, if it does, or else what is wrong with the command.
pub(super) type Answer = Result<Option<Mode>, String>;

/// Each command's names, the first of which is its own, with its arguments and its meaning.
const COMMANDS: [(&[&str], &str, &str); 16] = [
    (&["break", "b"], "[FILE:]LINE | STAGE[(X, _)]", "stop there"),
    (&["delete", "d"], "[N]", "remove a breakpoint, or all"),
    (
        &["continue", "c"],
        "",
        "run to a breakpoint or a failed check",
    ),
    (
        &["step", "s"],
        "",
        "go to the next point, of an inlined stage too",
    ),
    (
        &["next", "n"],
        "",
        "go to the next point, over inlined stages",
    ),
    (&["stepi", "si"], "", "run one lowered statement"),
    (
        &["backtrace", "bt", "where"],
        "",
        "show the stages that lead here",
    ),
    (&["frame", "f"], "[N]", "look at one of them"),
    (&["up"], "", "look at the next one out"),
    (&["down"], "", "look at the next one in"),
    (&["list", "l"], "[LINE]", "show the source"),
    (
        &["print", "p"],
        "x | gain | f(x - 1, y) | f[7]",
        "show a value",
    ),
    (&["x"], "/COUNT BUFFER [INDEX]", "show memory"),
    (
        &["info", "i"],
        "[workitem | threads | locals | buffers | breakpoints]",
        "show the state",
    ),
    (
        &["workitem", "wi", "thread"],
        "X [Y [Z]]",
        "switch to the work item with these global ids",
    ),
    (&["quit", "q"], "", "end the program"),
];

impl Debugger {
    pub(super) fn obey(&mut self, line: &str, pause: &mut Pause) -> Answer {
        let line = match line.trim() {
            "" => self.last_command.clone(),
            line => line.to_owned(),
        };
        let (word, rest) = line.split_at(line.find([' ', '\t', '/']).unwrap_or(line.len()));
        let command = COMMANDS.iter().find(|(names, ..)| names.contains(&word));
        let (name, rest) = (command.map_or(word, |(names, ..)| names[0]), rest.trim());
        let repeats = ["continue", "step", "next", "stepi", "list", "up", "down"].contains(&name);
        self.last_command = if repeats { name } else { "" }.to_owned();
        match name {
            "continue" => return Ok(Some(Mode::Continue)),
            "step" => return Ok(Some(Mode::Step)),
            "next" => return Ok(Some(Mode::Next(pause.depth))),
            "stepi" => return Ok(Some(Mode::Instruction)),
            "quit" => return Ok(Some(self.quit())),
            "workitem" => return self.switch(rest, pause),
            "break" => self.add_breakpoint(rest.parse()?, pause),
            "delete" => self.delete(rest)?,
            "backtrace" => self.backtrace(pause),
            "frame" if rest.is_empty() => self.show_frame(pause),
            "frame" => self.select_frame(rest.parse().ok(), pause)?,
            "up" => self.select_frame(Some(pause.frame + 1), pause)?,
            "down" => self.select_frame(pause.frame.checked_sub(1), pause)?,
            "list" => self.list(rest, pause)?,
            "print" => self.print(rest, pause)?,
            "x" => self.dump(rest, pause)?,
            "info" => self.info(rest, pause)?,
            "help" | "h" => {
                for (names, arguments, meaning) in COMMANDS {
                    let usage = format!("{} {arguments}", names.join(", "));
                    self.say(format!("{}: {meaning}", usage.trim_end()));
                }
            }
            _ if name.is_empty() || name.starts_with('#') => {}
            _ => return Err(format!("There is no command `{word}`. Try `help`.")),
        }
        Ok(None)
    }

    fn add_breakpoint(&mut self, breakpoint: Breakpoint, pause: &Pause) {
        let (number, origins) = (self.breakpoints.len() + 1, pause.view.origins());
        self.say(format!("Breakpoint {number} at {breakpoint}"));
        if !breakpoint.may_match(origins) {
            let name = &origins.pipeline;
            self.say(format!(
                "Nothing in `{name}` matches it, but another pipeline may."
            ));
        }
        self.breakpoints.push(Some(breakpoint));
    }

    fn delete(&mut self, text: &str) -> Result<(), String> {
        if text.is_empty() {
            self.breakpoints.fill_with(|| None);
            return Ok(());
        }
        let place = text
            .parse()
            .ok()
            .and_then(|number: usize| number.checked_sub(1));
        let deleted = place.and_then(|place| self.breakpoints.get_mut(place)?.take());
        deleted
            .map(drop)
            .ok_or(format!("There is no breakpoint {text}."))
    }

    fn select_frame(&mut self, frame: Option<usize>, pause: &mut Pause) -> Result<(), String> {
        let frame = frame.filter(|&frame| frame < pause.chain.len());
        (pause.frame, pause.listed) = (frame.ok_or("There is no such frame.")?, None);
        self.show_frame(pause);
        Ok(())
    }

    /// If the thread is not at a stop, the run goes on until it is.
    fn switch(&mut self, text: &str, pause: &mut Pause) -> Answer {
        let group = pause.group.ok_or("A CPU schedule has no work items.")?;
        let words = text
            .split([' ', ',', '(', ')'])
            .filter(|word| !word.is_empty());
        let ids: Result<Vec<i64>, _> = words.map(str::parse).collect();
        let ids = ids.ok().filter(|ids| (1..=3).contains(&ids.len()));
        let ids = ids.ok_or("Write `workitem X [Y [Z]]`, with the global ids.")?;
        let (shape, mut block, mut thread) = (group.grid.shape, 0, 0);
        let extents = [0, 1, 2].map(|axis| shape.blocks[axis] * shape.threads[axis]);
        for axis in (0..3).rev() {
            let (id, threads) = (ids.get(axis).copied().unwrap_or(0), shape.threads[axis]);
            if !(0..extents[axis]).contains(&id) {
                let [x, y, z] = extents;
                return Err(format!(
                    "There is no such work item: the launch has {x} x {y} x {z}."
                ));
            }
            block = block * shape.blocks[axis] + id / threads;
            thread = thread * threads + id % threads;
        }
        let (block, thread) = (block as u64, thread as usize);
        if block > group.block {
            return Ok(Some(Mode::Until { block, thread }));
        }
        if block < group.block || group.states[thread] == State::Finished {
            return Err("That work item has finished.".to_owned());
        }
        let position = group.items[thread].position;
        let chain = pause.scene.view(thread, position).chains().swap_remove(0);
        *pause = Pause {
            is_replay: pause.is_replay,
            ..Pause::new((pause.scene, pause.group), thread, position, chain, 0)
        };
        if !pause.is_replay && !is_stop(group.grid.code.instructions[position].stmt) {
            return Ok(Some(Mode::Until { block, thread }));
        }
        self.show_item(pause);
        self.show_frame(pause);
        Ok(None)
    }
}
