//! The settings, the observers and the findings of one simulation.

use super::console::Terminal;
use super::{Access, Check, Report};
use crate::runtime::settings::variable;
use crate::runtime::sync::{Mutex, lock};
use crate::{Error, ErrorKind};
use halide_interpret::{self as interpret, Debugger, Interpreter, Launched, Observer, Profile};
use halide_interpret::{Stop, Watchers};
use halide_ir::Expr;
use std::cell::RefCell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

pub(crate) type SharedSession = Arc<Mutex<Session>>;

pub(crate) struct Session {
    pub settings: Interpreter,
    pub takes_cpu: bool,
    pub(super) observers: Observers,
    pub reports: Vec<Report>,
    prints_counters: bool,
    debugger: Option<&'static Mutex<Debugger>>,
}

#[derive(Default)]
pub(super) struct Observers {
    pub checks: Vec<Box<dyn Check>>,
    pub profile: Option<Profile>,
    /// The first complaint of a user's check that the interpreter has not yet collected.
    objection: Option<String>,
}

const OPTIONS: [&str; 4] = ["cpu", "counters", "no-races", "debug"];

thread_local! {
    static SCOPED: RefCell<Option<SharedSession>> = const { RefCell::new(None) };
}

impl Session {
    pub fn from_environment() -> Result<SharedSession, Error> {
        let parse = |text: &str| {
            let words: Vec<_> = text.split(',').map(str::trim).collect();
            let is_known = words.iter().all(|word| OPTIONS.contains(word));
            is_known.then(|| OPTIONS.map(|option| words.contains(&option)))
        };
        let expected = "any of cpu, counters, no-races and debug, with commas between them";
        let options = variable("HALIDE_SIM", expected, parse)?;
        let [takes_cpu, prints_counters, allows_races, debugs] = options.unwrap_or_default();
        let mut settings = Interpreter::default();
        settings.check_races = !allows_races;
        settings.keeps_going = true;
        settings.workers = crate::runtime::thread_count();
        settings.threads = settings.workers.max(2) as i64;
        Ok(Arc::new(Mutex::new(Session {
            settings,
            takes_cpu,
            observers: Observers::default(),
            reports: Vec::new(),
            prints_counters,
            debugger: debugs.then(debugger).transpose()?,
        })))
    }

    /// The session of the device `sim`, which calls use outside any `Simulation`.
    pub fn usual() -> Result<SharedSession, Error> {
        static USUAL: OnceLock<Result<SharedSession, Error>> = OnceLock::new();
        USUAL.get_or_init(Session::from_environment).clone()
    }

    /// The one that takes this thread's CPU schedules, if one does.
    pub fn for_cpu() -> Result<Option<SharedSession>, Error> {
        // The usual one is asked once, so that a call never waits for another's simulation.
        static USUAL: OnceLock<Result<Option<SharedSession>, Error>> = OnceLock::new();
        let takes_cpu = |session: &SharedSession| lock(session).takes_cpu;
        match SCOPED.try_with(|scoped| scoped.borrow().clone()) {
            Ok(Some(session)) => Ok(Some(session).filter(takes_cpu)),
            _ if std::env::var_os("HALIDE_SIM").is_none() => Ok(None),
            _ => (USUAL.get_or_init(|| Ok(Some(Session::usual()?).filter(takes_cpu)))).clone(),
        }
    }

    pub fn scope<R>(session: &SharedSession, body: impl FnOnce() -> R) -> R {
        struct Leave(Option<SharedSession>);
        impl Drop for Leave {
            fn drop(&mut self) {
                SCOPED.set(self.0.take());
            }
        }

        let _leave = Leave(SCOPED.replace(Some(Arc::clone(session))));
        body()
    }

    /// Runs a launch or a call. A refusal is the pipeline's own, and is left to the caller.
    pub fn run(
        &mut self,
        work: impl FnOnce(&mut Interpreter, Watchers) -> Result<(), Stop> + Send,
    ) -> Result<Result<(), Stop>, Error> {
        let prints = self.prints_counters && self.observers.profile.is_none();
        if prints {
            self.observers.profile = Some(Profile::default());
        }
        let (mut debugger, mut reports) = (self.debugger.map(lock), Vec::new());
        let (debugger, observer) = (debugger.as_deref_mut(), &mut self.observers);
        let run = || {
            let watchers = Watchers {
                observer,
                debugger,
                reports: &mut reports,
            };
            work(&mut self.settings.clone(), watchers)
        };
        let result = catch_unwind(AssertUnwindSafe(|| halide_interpret::with_large_stack(run)));
        if let Some(mut profile) = self.observers.profile.take_if(|_| prints) {
            for counters in profile.counters() {
                _ = writeln!(std::io::stderr(), "{counters}");
            }
        }
        let (kind, message) = match result {
            _ if !reports.is_empty() => {
                let texts: Vec<_> = reports.iter().map(Report::to_string).collect();
                self.reports = reports;
                (ErrorKind::Fault, texts.join("\n"))
            }
            Ok(Err(Stop::Fault { message, .. })) => (ErrorKind::Fault, message),
            Ok(Err(Stop::OverBudget)) => {
                let most = self.settings.most_scalars;
                let message =
                    format!("the simulator holds at most {most} scalars; use smaller buffers");
                (ErrorKind::OutOfMemory, message)
            }
            Ok(result) => return Ok(result),
            Err(_) => (ErrorKind::Fault, "the simulator or a check panicked".into()),
        };
        Err(Error::new(kind, message))
    }
}

/// There is one terminal, so all simulations share a debugger.
fn debugger() -> Result<&'static Mutex<Debugger>, Error> {
    static DEBUGGER: OnceLock<Result<Mutex<Debugger>, Error>> = OnceLock::new();
    let start = || Ok(Mutex::new(Debugger::new(Box::new(Terminal::new()?))));
    DEBUGGER.get_or_init(start).as_ref().map_err(Error::clone)
}

impl Observers {
    fn count(&mut self, tell: impl FnOnce(&mut Profile)) {
        self.profile.as_mut().map(tell);
    }
}

impl Observer for Observers {
    fn access(&mut self, access: &interpret::Access) {
        self.count(|profile| profile.access(access));
        let value = access.value.filter(|_| !access.scalar.is_half());
        let access = Access {
            kind: access.kind,
            buffer: access.name,
            index: access.place,
            space: access.space,
            value: value.map(|value| value.as_float(access.scalar)),
            stage: access.stage,
            item: access.item,
        };
        for check in &mut self.checks {
            self.objection = self.objection.take().or(check.access(&access).err());
        }
    }

    fn objection(&mut self) -> Option<String> {
        self.objection.take()
    }

    fn is_detailed(&self) -> bool {
        self.profile.is_some() || !self.checks.is_empty()
    }

    fn launch(&mut self, launch: &Launched) {
        self.count(|profile| profile.launch(launch));
    }

    fn begin_block(&mut self) {
        self.count(Profile::begin_block);
    }

    fn operations(&mut self, stage: Option<&str>, nodes: &mut dyn Iterator<Item = Expr>) {
        self.count(|profile| profile.operations(stage, nodes));
    }

    fn branch(&mut self, stage: Option<&str>, thread: usize, position: usize, enters: bool) {
        self.count(|profile| profile.branch(stage, thread, position, enters));
    }

    fn barrier(&mut self, stage: Option<&str>) {
        self.count(|profile| profile.barrier(stage));
    }

    fn exchange(&mut self, stage: Option<&str>) {
        self.count(|profile| profile.exchange(stage));
    }
}
