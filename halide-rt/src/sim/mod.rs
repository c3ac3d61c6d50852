//! A device that runs kernels one work item at a time, and checks all that they do.
//!
//! With the feature `sim`, `HALIDE_DEVICE=sim` runs every GPU schedule on it, and a fault becomes the
//! call's [`Error`]. A [`Simulation`] does the same from code, and also takes checks of your own and
//! gives reports and counters as data. The guide is `docs/debugging.md`.
//!
//! ```
//! use halide_rt::sim::{Access, Simulation, Space};
//!
//! let simulation = Simulation::new()?.counting().check(|access: &Access| {
//!     let is_nan = access.space == Space::Global && access.value.is_some_and(f64::is_nan);
//!     if is_nan { Err(format!("{} holds a NaN", access.buffer)) } else { Ok(()) }
//! });
//! simulation.run(|| { /* GPU schedules that are called here are simulated. */ });
//! assert!(simulation.reports().is_empty());
//! for counters in simulation.counters() {
//!     println!("{counters}");
//! }
//! # Ok::<(), halide_rt::Error>(())
//! ```
//!
//! `HALIDE_SIM` holds options for every simulation, with commas between them.
//!
//! | Option | Effect |
//! |---|---|
//! | `cpu` | CPU schedules are simulated too |
//! | `counters` | Each launch prints its counters to standard error |
//! | `no-races` | Races are not looked for |
//! | `debug` | The debugger starts. It first obeys the file that `HALIDE_SIM_COMMANDS` names |

mod call;
mod console;
mod session;

pub(crate) use call::{arguments_of, enter, program};
pub use halide_interpret::{AccessKind, FaultKind, Frame, Place, Report};
pub use halide_interpret::{Space, StageCounters, WorkItem};
pub(crate) use session::{Session, SharedSession};

use crate::runtime::sync::lock;
use crate::{Device, Error};
use std::num::NonZeroUsize;
use std::sync::Arc;

/// A simulated device of its own, with its settings and its findings.
pub struct Simulation {
    session: SharedSession,
    device: Device,
}

/// A rule of your own about accesses to memory. A closure is one.
pub trait Check: Send {
    /// Sees each access, block by block and in the same order in every run.
    ///
    /// # Errors
    /// What is wrong with it, which becomes the message of a [`Report`].
    fn access(&mut self, access: &Access) -> Result<(), String>;
}

impl<F: FnMut(&Access) -> Result<(), String> + Send> Check for F {
    fn access(&mut self, access: &Access) -> Result<(), String> {
        self(access)
    }
}

/// One scalar that is read or written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Access<'a> {
    /// What is done to it.
    pub kind: AccessKind,
    /// The argument, table or stage that it is in.
    pub buffer: &'a str,
    /// Its index there. For a stage of a CPU schedule that is not an output, its coordinates.
    pub index: &'a [i64],
    /// The memory that it is in.
    pub space: Space,
    /// What is read or left there, as by `as f64`. `None` if it is unwritten, or a half float.
    pub value: Option<f64>,
    /// The stage that is being computed.
    pub stage: Option<&'a str>,
    /// In a kernel, the thread that makes the access.
    pub item: Option<WorkItem>,
}

impl Simulation {
    /// A simulation with the options of `HALIDE_SIM`.
    ///
    /// # Errors
    /// If that variable makes no sense, or the debugger's file of commands cannot be read.
    pub fn new() -> Result<Simulation, Error> {
        let session = Session::from_environment()?;
        let device = Device::simulated(Arc::clone(&session));
        Ok(Simulation { session, device })
    }

    /// Simulates CPU schedules too, which verifies their `allow_races` and `assume_in_range`.
    #[must_use]
    pub fn with_cpu(self) -> Self {
        self.change(|session| session.takes_cpu = true)
    }

    /// Does not look for races, for a schedule whose races are meant.
    #[must_use]
    pub fn allowing_races(self) -> Self {
        self.change(|session| session.settings.check_races = false)
    }

    /// Keeps [`counters`](Self::counters), which makes it slower.
    #[must_use]
    pub fn counting(self) -> Self {
        self.change(|session| session.observers.profile = Some(Default::default()))
    }

    /// Adds a check to those that are built in.
    #[must_use]
    pub fn check(self, check: impl Check + 'static) -> Self {
        self.change(|session| session.observers.checks.push(Box::new(check)))
    }

    /// Runs blocks on so many threads. The default is as many as a CPU schedule uses.
    #[must_use]
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        self.change(|session| session.settings.workers = threads.get())
    }

    /// Sets the most scalars in the buffers of one launch or one CPU call, which is 2²⁵ at first.
    /// The device has 8 bytes of memory for each. Past either limit, a call gives an [`Error`].
    #[must_use]
    pub fn most_scalars(self, scalars: usize) -> Self {
        self.change(|session| session.settings.most_scalars = scalars)
    }

    /// Simulates the calls that `body` makes on this thread.
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        Session::scope(&self.session, || self.device.scope(body))
    }

    /// The faults of the last launch or CPU call that had any, in the order in which they were met.
    pub fn reports(&self) -> Vec<Report> {
        lock(&self.session).reports.clone()
    }

    /// The work of each stage of each kernel so far, if this is [`counting`](Self::counting).
    pub fn counters(&self) -> Vec<StageCounters> {
        let profile = &mut lock(&self.session).observers.profile;
        profile
            .as_mut()
            .map_or(Vec::new(), |profile| profile.counters().to_vec())
    }

    fn change(self, change: impl FnOnce(&mut Session)) -> Self {
        change(&mut lock(&self.session));
        self
    }
}
