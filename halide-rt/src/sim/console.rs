//! The debugger's terminal, and its file of commands.

use crate::{Error, ErrorKind};
use halide_interpret::Console;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::{env, fs};

const PROMPT: &str = "(halide) ";

pub(super) struct Terminal {
    /// What is left of the file of commands.
    script: VecDeque<String>,
    /// `None` unless a person is typing.
    editor: Option<DefaultEditor>,
}

impl Terminal {
    pub fn new() -> Result<Terminal, Error> {
        let path = env::var_os("HALIDE_SIM_COMMANDS").filter(|path| !path.is_empty());
        let read = |path| {
            fs::read_to_string(&path).map_err(|error| {
                let path = Path::new(&path).display();
                let message =
                    format!("HALIDE_SIM_COMMANDS names {path}, which cannot be read: {error}");
                Error::new(ErrorKind::Environment, message)
            })
        };
        let script = path.map(read).transpose()?.unwrap_or_default();
        let lines = script.trim_start_matches('\u{feff}').lines();
        let commands = lines.filter(|line| !line.trim().is_empty());
        Ok(Terminal {
            script: commands.map(str::to_owned).collect(),
            editor: io::stdin()
                .is_terminal()
                .then(DefaultEditor::new)
                .and_then(Result::ok),
        })
    }
}

impl Console for Terminal {
    fn read_line(&mut self) -> Option<String> {
        let line = match (self.script.pop_front(), &mut self.editor) {
            (Some(line), _) => line,
            (None, Some(editor)) => loop {
                match editor.readline(PROMPT) {
                    Ok(line) => {
                        _ = editor.add_history_entry(&line);
                        return Some(line);
                    }
                    Err(ReadlineError::Interrupted) => {}
                    Err(_) => return None,
                }
            },
            (None, None) => io::stdin().lines().next()?.ok()?,
        };
        // What nobody typed is echoed, so that the output reads as a dialogue.
        self.write_line(format!("{PROMPT}{line}").trim_end());
        Some(line)
    }

    fn write_line(&mut self, line: &str) {
        _ = writeln!(io::stdout(), "{line}");
    }

    fn source(&mut self, root: &str, path: &str) -> Option<String> {
        let text = fs::read_to_string(Path::new(root).join(path)).ok()?;
        Some(text.trim_start_matches('\u{feff}').to_owned())
    }

    fn quit(&mut self) {
        std::process::exit(0);
    }
}
