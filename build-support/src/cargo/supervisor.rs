//! Runs the build in a process of its own, so that a crash becomes an error at one pipeline.
//!
//! LLVM ends its process when it meets a fatal error, and no thread can catch that, nor a signal.
//! So the script waits for a child, which notes in a [`Journal`] each function that it is compiling.
//! If the child dies during one function, the journal blames it, and another child goes on from the
//! cache. If it dies during several, the next child takes them one at a time. A build with no crash
//! pays for one process.

use super::{Result, files};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitStatus;

// The names of the journal's files. The first two are followed by a function's symbol.
const RUNNING: &str = "running-";
const CRASHED: &str = "crashed-";
const ONE_AT_A_TIME: &str = "one-at-a-time";
/// What the child wrote to standard error.
const STDERR: &str = "stderr";
/// Written when the child ends of its own accord: its error, or nothing.
const OUTCOME: &str = "outcome";

/// A folder through which the script and its children speak.
pub struct Journal(PathBuf);

impl Journal {
    /// How many functions may be compiled at once.
    pub fn threads(&self, wanted: usize) -> usize {
        match self.0.join(ONE_AT_A_TIME).exists() {
            true => 1,
            false => wanted,
        }
    }

    /// Does the work for a function, unless that has crashed a child: then it says how.
    pub fn attempt<T>(&self, symbol: &str, work: impl FnOnce() -> T) -> Result<Result<T>> {
        // A symbol may be too long for a file's name.
        let name = super::cache::digest(&symbol);
        if let Ok(cause) = fs::read_to_string(self.0.join(format!("{CRASHED}{name}"))) {
            return Ok(Err(cause));
        }
        let mark = self.0.join(format!("{RUNNING}{name}"));
        files::write(&mark, b"")?;
        let result = work();
        let _ = fs::remove_file(mark);
        Ok(Ok(result))
    }

    /// The functions that a child began and did not end. They are forgotten.
    fn take_running(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let running = names.filter_map(|name| Some(name.strip_prefix(RUNNING)?.to_owned()));
        // A name with a dot is a file that `files::write` had not yet renamed.
        let running = running.filter(|name| !name.contains('.')).collect();
        files::retain(&self.0, |name| !name.starts_with(RUNNING));
        running
    }

    fn start_afresh(&self) -> Result<()> {
        files::create_folder(&self.0)?;
        files::retain(&self.0, |_| false);
        Ok(())
    }

    /// The child's whole life.
    fn serve(&self, work: &Work<'_>) {
        let outcome = work(self).err().unwrap_or_default();
        let _ = io::stdout().flush();
        if let Err(error) = files::write(&self.0.join(OUTCOME), outcome.as_bytes()) {
            eprintln!("{error}");
        }
    }
}

type Work<'a> = dyn Fn(&Journal) -> Result<()> + 'a;

/// Runs `work` in children until one of them ends of its own accord.
pub fn run(folder: PathBuf, work: &Work<'_>) -> Result<()> {
    let journal = Journal(folder);
    let Some(children) = child::Children::new(&journal, work) else {
        return Ok(());
    };
    journal.start_afresh()?;
    let file = |name: &str| journal.0.join(name);
    loop {
        let status = File::create(file(STDERR)).and_then(|stderr| children.run_one(stderr));
        let status =
            status.map_err(|error| format!("cannot run the compiler's process: {error}"))?;
        let stderr = String::from_utf8_lossy(&files::read(&file(STDERR))?).into_owned();
        eprint!("{stderr}");
        if let Ok(error) = fs::read_to_string(file(OUTCOME)) {
            return if error.is_empty() { Ok(()) } else { Err(error) };
        }
        match &journal.take_running()[..] {
            [culprit] => {
                let cause = describe(status, &stderr);
                files::write(&file(&format!("{CRASHED}{culprit}")), cause.as_bytes())?
            }
            [_, _, ..] if !file(ONE_AT_A_TIME).exists() => files::write(&file(ONE_AT_A_TIME), b"")?,
            _ => return Err(super::faults::describe(describe(status, &stderr))),
        }
    }
}

/// How a child died, with LLVM's last words if it had any.
fn describe(status: ExitStatus, stderr: &str) -> String {
    let is_reason = |line: &&str| line.starts_with("LLVM ERROR") || line.starts_with("error");
    let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
    match stderr.lines().rfind(is_reason).or(last_line) {
        Some(reason) => format!("the compiler's process ended with {status}: {reason}"),
        None => format!("the compiler's process ended with {status}"),
    }
}

/// A child is a copy of the script at this point.
#[cfg(unix)]
mod child {
    use super::*;
    use std::os::fd::AsRawFd;
    use std::os::unix::process::ExitStatusExt;
    use std::panic::{self, AssertUnwindSafe};

    pub struct Children<'a> {
        journal: &'a Journal,
        work: &'a Work<'a>,
    }

    impl<'a> Children<'a> {
        pub fn new(journal: &'a Journal, work: &'a Work<'a>) -> Option<Self> {
            Some(Children { journal, work })
        }

        pub fn run_one(&self, stderr: File) -> io::Result<ExitStatus> {
            io::stdout().flush()?;
            // SAFETY: The child shares no memory with the script, and never returns into its code.
            // The compiler has started no thread yet, so none of its locks is held, and the C
            // library keeps its allocator usable.
            let child = unsafe { libc::fork() };
            if child < 0 {
                return Err(io::Error::last_os_error());
            }
            if child == 0 {
                // SAFETY: Both descriptors are open.
                unsafe { libc::dup2(stderr.as_raw_fd(), libc::STDERR_FILENO) };
                let served =
                    panic::catch_unwind(AssertUnwindSafe(|| self.journal.serve(self.work)));
                // SAFETY: It ends the process, and runs none of the script's exit handlers.
                unsafe { libc::_exit(served.is_err().into()) }
            }
            let mut status = 0;
            // SAFETY: It writes only `status`.
            while unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
                let error = io::Error::last_os_error();
                if error.kind() != io::ErrorKind::Interrupted {
                    return Err(error);
                }
            }
            Ok(ExitStatus::from_raw(status))
        }
    }
}

/// A process cannot be copied here, so a child runs the script again from its start up to this point.
#[cfg(not(unix))]
mod child {
    use super::*;
    use std::env;
    use std::process::{self, Command};
    use std::sync::atomic::{AtomicUsize, Ordering};

    /// Tells a child which call of `compile` it is for, and in which package's build.
    const VARIABLE: &str = "HALIDE_COMPILER_PROCESS";
    /// What a child prints before this line, the script has printed already.
    const START: &str = "halide-build-support starts here\n";

    pub struct Children {
        role: String,
    }

    impl Children {
        /// In a child, this does the work and exits, or gives `None` for an earlier call than its own.
        pub fn new(journal: &Journal, work: &Work<'_>) -> Option<Self> {
            static CALLS: AtomicUsize = AtomicUsize::new(0);
            let build = format!("{} ", journal.0.display());
            let role = format!("{build}{}", CALLS.fetch_add(1, Ordering::Relaxed));
            match env::var(VARIABLE) {
                Ok(given) if given == role => {
                    print!("{START}");
                    journal.serve(work);
                    process::exit(0)
                }
                Ok(given) if given.starts_with(&build) => None,
                _ => Some(Children { role }),
            }
        }

        pub fn run_one(&self, stderr: File) -> io::Result<ExitStatus> {
            let mut script = Command::new(env::current_exe()?);
            let output = script.env(VARIABLE, &self.role).stderr(stderr).output()?;
            let printed = String::from_utf8_lossy(&output.stdout);
            print!("{}", printed.split_once(START).unwrap_or_default().1);
            Ok(output.status)
        }
    }
}
