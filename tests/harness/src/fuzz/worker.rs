//! Runs cases in a child process, which may crash or hang without ending the campaign.
//!
//! The parent writes a case and then a line that says how to run it. The child answers with one
//! line for each event, so that what it did before a crash is known.

use super::Case;
use crate::{Failure, Outcome, Program, host_targets};
use halide_core::ir::{
    Action, Automatic, Directive, Function, Schedule, Stmt, StoreMode, for_each_stmt,
};
use std::collections::BTreeSet;
use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

/// Interned expressions are never freed, so a child is replaced after so many cases.
const CASES_PER_CHILD: usize = 300;
/// A case that takes more processor time than this hangs.
const BUSY_SECONDS: libc::time_t = 60;
/// One that lasts longer than this is in a deadlock.
const WAITING_SECONDS: u32 = 600;
/// The most operations in one run of the evaluator or the interpreter.
const BUDGET: u64 = 500_000;
/// PoCL runs each kernel for microseconds, so it should compile each once, quickly, and keep none.
/// Its optimiser stays on, since it miscompiles loops without it.
const POCL: [(&str, &str); 4] = [
    ("POCL_WORK_GROUP_SPECIALIZATION", "0"),
    ("POCL_WORK_GROUP_METHOD", "cbs"),
    ("POCL_KERNEL_CACHE", "0"),
    ("POCL_MAX_PTHREAD_COUNT", "2"),
];
const RUN_NATIVELY: &str = "!native";
const RUN_INTERPRETED: &str = "!interpreted";

/// What became of a case.
#[derive(Clone, Debug)]
pub struct Report {
    /// Without the lines of its schedule that were refused.
    pub case: Case,
    /// Each compile error that was met on the way.
    pub refusals: Vec<String>,
    /// Whether what was left of the schedule was lowered.
    pub is_accepted: bool,
    /// The methods of the accepted schedule.
    pub directives: Vec<String>,
    /// For each setup: `computed`, `refused` or `over budget`.
    pub outcomes: Vec<String>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub culprit: String,
    pub message: String,
}

impl Fault {
    /// What two faults with one cause are likely to share.
    pub fn signature(&self) -> String {
        let is_panic = self.message.starts_with("panic");
        let head = self.message.split(if is_panic { '\n' } else { ':' }).next();
        format!(
            "{}: {}",
            self.culprit,
            head.and_then(|head| head.lines().next())
                .unwrap_or_default()
        )
    }

    /// Whether it takes machine code to show it.
    pub fn is_native(&self) -> bool {
        ["code generation", "native code"].contains(&&*self.culprit)
    }
}

pub struct Worker {
    program: PathBuf,
    child: Option<(Child, BufReader<ChildStdout>)>,
    cases: usize,
}

impl Worker {
    /// `program` must call [`serve`] when its argument is `serve`.
    pub fn new(program: impl Into<PathBuf>) -> Worker {
        Worker {
            program: program.into(),
            child: None,
            cases: 0,
        }
    }

    /// Runs a case, dropping each line of its schedule that is refused.
    pub fn run(&mut self, case: &Case, natively: bool) -> io::Result<Report> {
        self.cases += 1;
        if self.cases.is_multiple_of(CASES_PER_CHILD) {
            self.stop()?;
        }
        let (child, answers) = match &mut self.child {
            Some(running) => running,
            stopped => {
                let mut command = Command::new(&self.program);
                command.arg("serve").env("RAYON_NUM_THREADS", "3");
                command.envs(
                    POCL.into_iter()
                        .filter(|(name, _)| env::var_os(name).is_none()),
                );
                let mut child = command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .spawn()?;
                let answers = BufReader::new(child.stdout.take().expect("it is piped"));
                stopped.insert((child, answers))
            }
        };
        let request = format!(
            "{case}\n{}\n",
            if natively {
                RUN_NATIVELY
            } else {
                RUN_INTERPRETED
            }
        );
        child
            .stdin
            .as_mut()
            .expect("it is piped")
            .write_all(request.as_bytes())?;

        let (refusals, directives, outcomes) = Default::default();
        let case = case.to_string().parse().map_err(io::Error::other)?;
        let mut report = Report {
            case,
            refusals,
            is_accepted: false,
            directives,
            outcomes,
            fault: None,
        };
        let mut culprit = String::new();
        for line in answers.lines() {
            let line = line?.replace('\u{1f}', "\n");
            let (event, text) = line.split_once(' ').unwrap_or((&line, ""));
            let text = text.to_owned();
            match event {
                "culprit" => culprit = text,
                "refusal" => report.refusals.push(text),
                "source" => report.case.source = text,
                "accepted" => report.is_accepted = true,
                "directive" => report.directives.push(text),
                "outcome" => report.outcomes.push(text),
                "fault" => drop(report.fault.get_or_insert(Fault {
                    culprit: culprit.clone(),
                    message: text,
                })),
                "done" => return Ok(report),
                _ => eprintln!("{line}"),
            }
        }
        let message = format!(
            "the process died or hung ({})",
            self.stop()?.replace(':', "")
        );
        report.fault.get_or_insert(Fault { culprit, message });
        Ok(report)
    }

    /// Closes the child's input, and says how it ended.
    fn stop(&mut self) -> io::Result<String> {
        let status = self
            .child
            .take()
            .map(|(mut child, _)| child.wait())
            .transpose()?;
        Ok(status.map(|status| status.to_string()).unwrap_or_default())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

/// The child's side: runs the cases that arrive on standard input.
pub fn serve() -> io::Result<()> {
    std::panic::set_hook(Box::new(|panic| tell("fault", &panic.to_string())));
    let mut text = String::new();
    for line in io::stdin().lines() {
        let line = line?;
        if ![RUN_NATIVELY, RUN_INTERPRETED].contains(&&*line) {
            text.extend([&line, "\n"]);
            continue;
        }
        let case: Case = std::mem::take(&mut text)
            .parse()
            .map_err(io::Error::other)?;
        set_deadlines(BUSY_SECONDS, WAITING_SECONDS);
        if let Ok(Err(Failure::Wrong { culprit, message })) =
            std::panic::catch_unwind(|| run(case, line == RUN_NATIVELY))
        {
            tell("culprit", &culprit);
            tell("fault", &message);
        }
        set_deadlines(0, 0);
        tell("done", "");
    }
    Ok(())
}

fn tell(event: &str, text: &str) {
    println!("{event} {}", text.replace('\n', "\u{1f}"));
}

/// Has a signal end the process after so many seconds, or never for 0.
fn set_deadlines(busy: libc::time_t, waiting: u32) {
    let after = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval {
        it_interval: after(0),
        it_value: after(busy),
    };
    // SAFETY: Both only set timers, and the second may be given no place for the old one.
    unsafe {
        libc::alarm(waiting);
        libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut());
    }
}

fn run(mut case: Case, natively: bool) -> Result<(), Failure> {
    loop {
        let Err(failure) = attempt(&case, natively) else {
            return Ok(());
        };
        let Failure::Refused { line, message, .. } = &failure else {
            return Err(failure);
        };
        tell("refusal", message);
        let mut lines: Vec<&str> = case.source.lines().collect();
        let schedule = lines.iter().position(|line| line.trim() == "#[schedule]");
        let is_directive = |at: &usize| {
            schedule.is_some_and(|first| first < *at)
                && lines.get(*at).is_some_and(|line| line.contains(';'))
        };
        let Some(at) = line.checked_sub(1).filter(is_directive) else {
            return Err(failure);
        };
        lines.remove(at);
        case.source = lines.join("\n") + "\n";
        tell("source", &case.source);
    }
}

fn attempt(case: &Case, natively: bool) -> Result<(), Failure> {
    let mut targets = host_targets().into_iter();
    let target = targets
        .rfind(|target| target.cpu <= case.level)
        .expect("the baseline runs");
    tell("culprit", "the front end");
    let mut program = case.program(&target)?;
    (program.budget, program.runs_natively) = (BUDGET, natively);
    tell("culprit", "lowering");
    let lowered = program
        .lower(0)
        .map_err(|failure| blame_automatic(&program, failure))?;
    let outcomes = lowered.check(&case.setups, &mut |step| tell("culprit", step))?;

    tell("accepted", "");
    let mut methods = BTreeSet::new();
    name_all(&lowered.schedule.directives, &mut methods);
    methods.extend(lowered.schedule.automatic.map(|kind| match kind {
        Automatic::Cpu => "auto".to_owned(),
        Automatic::Gpu => "auto_gpu".to_owned(),
    }));
    methods.extend(features(lowered.function()).map(|name| format!("({name})")));
    methods.extend(
        case.source
            .contains("assume_in_range")
            .then(|| "assume_in_range".to_owned()),
    );
    methods.extend(program.pipeline.fast_math.then(|| "fast_math".to_owned()));
    methods.iter().for_each(|method| tell("directive", method));
    for outcome in outcomes {
        let word = match outcome {
            Outcome::Computed => "computed",
            Outcome::Refused(_) => "refused",
            Outcome::OverBudget => "over budget",
        };
        tell("outcome", word);
    }
    Ok(())
}

/// What a function's kernels have in them, some things many times over.
fn features(function: &Function) -> impl Iterator<Item = &str> {
    let mut found = Vec::new();
    let mut note = |stmt: &Stmt| match stmt {
        Stmt::Launch(_) => found.push("kernel"),
        Stmt::UseOnHost { .. } => found.push("mirror"),
        Stmt::Barrier => found.push("barrier"),
        Stmt::Exchange(_) => found.push("exchange"),
        _ => {}
    };
    let mut kernels = function.kernels.iter();
    for_each_stmt(&function.body, &mut note);
    kernels
        .clone()
        .for_each(|kernel| for_each_stmt(&kernel.body, &mut note));
    for kernel in kernels.clone() {
        for_each_stmt(&kernel.body, &mut |stmt| {
            if matches!(stmt, Stmt::Store(store) if matches!(store.mode, StoreMode::Atomic(_))) {
                found.push("atomics");
            }
        });
    }
    found.extend(
        kernels
            .any(|kernel| !kernel.shared.is_empty())
            .then_some("shared"),
    );
    found.into_iter()
}

/// A wholly automatic schedule may be refused only where an empty one is.
fn blame_automatic(program: &Program, failure: Failure) -> Failure {
    let Schedule {
        directives,
        automatic,
        ..
    } = &program.schedules[0];
    let is_hint = |directive: &Directive| matches!(directive.action, Action::Estimate(_));
    let is_ours = matches!(failure, Failure::Refused { .. })
        && automatic.is_some()
        && directives.iter().all(is_hint);
    if is_ours && program.lower_under(&Schedule::default()).is_ok() {
        return Failure::wrong(
            "the automatic schedule",
            format!("it is refused: {failure}"),
        );
    }
    failure
}

/// Adds each directive's name as the user writes it.
fn name_all(directives: &[Directive], names: &mut BTreeSet<String>) {
    for Directive { action, .. } in directives {
        let mut name = String::new();
        for letter in format!("{action:?}")
            .chars()
            .take_while(char::is_ascii_alphabetic)
        {
            name.extend((letter.is_ascii_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        match action {
            Action::Staged {
                consumer: Some(_), ..
            } => name.push_str("_for"),
            Action::Specialize { directives, .. } => name_all(directives, names),
            _ => {}
        }
        names.insert(name);
    }
}
