//! Keeps a worker process going, so that a candidate that crashes or hangs costs only itself.

use super::worker::{self, READY, Verdict};
use halide_build_support::cargo::Result;
use halide_core::schedule::auto::State;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

/// A candidate has hung after this long, plus [`PATIENCE`] times what the given schedule took to
/// compile and run.
const GRACE: Duration = Duration::from_secs(5);
const PATIENCE: u32 = 20;
const POLL: Duration = Duration::from_millis(50);

pub struct Supervisor<'a> {
    is_over: &'a dyn Fn() -> bool,
    worker: Option<Worker>,
}

struct Worker {
    process: Child,
    lines: Receiver<String>,
    limit: Duration,
}

enum Heard {
    Line(String),
    Failure(String),
    /// The search ended first.
    Nothing,
}

impl<'a> Supervisor<'a> {
    pub fn new(is_over: &'a dyn Fn() -> bool) -> Self {
        Supervisor {
            is_over,
            worker: None,
        }
    }

    /// `None` once the search is over.
    pub fn ask(&mut self, rival: &State, candidate: &State) -> Result<Option<Verdict>> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => {
                let (start, mut worker) = (Instant::now(), Worker::start()?);
                match worker.listen(self.is_over) {
                    Heard::Line(line) if line == READY => {
                        worker.limit = GRACE + PATIENCE * start.elapsed()
                    }
                    Heard::Line(error) => return Err(error),
                    Heard::Failure(what) => return Err(format!("the present schedule {what}")),
                    Heard::Nothing => return Ok(None),
                }
                worker
            }
        };
        // A worker that has died is found out by listening.
        _ = worker
            .process
            .stdin
            .as_mut()
            .map(|input| writeln!(input, "{}", worker::request(rival, candidate)));
        Ok(match worker.listen(self.is_over) {
            Heard::Line(line) => {
                self.worker = Some(worker);
                Some(Verdict::parse(&line))
            }
            Heard::Failure(what) => Some(Verdict::Fault(what)),
            Heard::Nothing => None,
        })
    }
}

impl Worker {
    fn start() -> Result<Worker> {
        let process = env::current_exe().and_then(|program| {
            Command::new(program)
                .args(env::args_os().skip(1))
                .arg("--worker")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
        });
        let mut process = process.map_err(|error| format!("cannot start a worker: {error}"))?;
        let (sender, lines) = mpsc::channel();
        let output = process.stdout.take().expect("it is piped");
        thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(|line| line.ok())
                .try_for_each(|line| sender.send(line))
        });
        Ok(Worker {
            process,
            lines,
            limit: Duration::MAX,
        })
    }

    fn listen(&mut self, is_over: &dyn Fn() -> bool) -> Heard {
        let start = Instant::now();
        loop {
            match self.lines.recv_timeout(POLL) {
                // Ctrl-C ends the worker too.
                _ if is_over() => return Heard::Nothing,
                Ok(line) => return Heard::Line(line),
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.process.wait().map(|status| status.to_string());
                    return Heard::Failure(format!("crashed ({})", status.unwrap_or_default()));
                }
                Err(_) if start.elapsed() > self.limit => {
                    return Heard::Failure(format!("hung for {} s", self.limit.as_secs()));
                }
                Err(_) => {}
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
