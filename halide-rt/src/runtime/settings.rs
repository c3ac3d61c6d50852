//! What the processor and the environment allow, found once.

use super::{CpuLevel, Entry};
use crate::{Error, ErrorKind};
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::{env, panic};

/// The processor's level, capped by `HALIDE_CPU`.
#[inline]
pub fn cpu_level() -> CpuLevel {
    SETTINGS.cpu
}

/// The entry point of the highest level that may run.
#[inline]
pub fn select(name: &str, entries: &[(CpuLevel, Entry)]) -> Result<Entry, Error> {
    let allowed = cpu_level();
    let usable = entries.iter().filter(|(level, _)| *level <= allowed);
    match usable.max_by_key(|(level, _)| *level) {
        Some((_, entry)) => Ok(*entry),
        None => Err(unsupported(name)),
    }
}

#[cold]
fn unsupported(name: &str) -> Error {
    let message = format!(
        "{name}: not compiled for this processor's level, {}; add it to `Build::cpus` in build.rs",
        cpu_level().name()
    );
    Error::new(ErrorKind::Unsupported, message)
}

/// The size of the calling thread's rayon pool, capped by `HALIDE_THREADS`.
pub fn thread_count() -> usize {
    match SETTINGS.threads {
        1 => 1,
        // rayon panics when the system refuses it threads.
        cap => panic::catch_unwind(rayon::current_num_threads).map_or(1, |pool| pool.min(cap)),
    }
}

/// Reports a variable whose value makes no sense.
#[inline]
pub(super) fn check() -> Result<(), Error> {
    SETTINGS.mistake.clone().map_or(Ok(()), Err)
}

struct Settings {
    cpu: CpuLevel,
    threads: usize,
    mistake: Option<Error>,
}

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let cpu = variable("HALIDE_CPU", CpuLevel::NAMES, CpuLevel::from_name);
    let threads = variable("HALIDE_THREADS", "a number from 1 up", |text| {
        text.parse().ok().map(NonZeroUsize::get)
    });
    Settings {
        mistake: cpu.clone().err().or(threads.clone().err()),
        cpu: CpuLevel::detect().capped(cpu.ok().flatten()),
        threads: threads.ok().flatten().unwrap_or(usize::MAX),
    }
});

/// An empty variable counts as unset.
fn variable<T>(
    name: &str,
    expected: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let value = env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or_else(|| {
            let message = format!("{name} must be {expected}, but is `{text}`");
            Error::new(ErrorKind::Environment, message)
        }),
    }
}
