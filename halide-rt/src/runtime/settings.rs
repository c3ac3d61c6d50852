//! What the processor and the environment allow, found once.

use super::{CpuLevel, Entry};
use crate::{Error, ErrorKind};
use alloc::format;
use spin::Once;

/// The processor's CPU level, capped by `HALIDE_CPU`.
#[inline]
pub fn cpu_level() -> CpuLevel {
    settings().cpu
}

/// The entry point of the highest CPU level that may run.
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
pub(super) fn pool_threads() -> usize {
    match settings().threads {
        #[cfg(feature = "std")]
        cap @ 2.. => super::pool::size().min(cap),
        _ => 1,
    }
}

/// Reports a variable whose value makes no sense.
#[inline]
pub(super) fn check() -> Result<(), Error> {
    settings().mistake.clone().map_or(Ok(()), Err)
}

struct Settings {
    cpu: CpuLevel,
    threads: usize,
    mistake: Option<Error>,
}

#[inline]
fn settings() -> &'static Settings {
    static SETTINGS: Once<Settings> = Once::new();
    SETTINGS.call_once(read_settings)
}

fn read_settings() -> Settings {
    let cpu = variable("HALIDE_CPU", CpuLevel::NAMES, CpuLevel::from_name);
    let threads = variable("HALIDE_THREADS", "a number from 1 up", |text| {
        text.parse().ok().map(core::num::NonZeroUsize::get)
    });
    Settings {
        mistake: cpu.clone().err().or(threads.clone().err()),
        cpu: CpuLevel::detect().capped(cpu.ok().flatten()),
        threads: threads.ok().flatten().unwrap_or(usize::MAX),
    }
}

/// An empty variable counts as unset.
pub(crate) fn variable<T>(
    name: &str,
    expected: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    #[cfg(feature = "std")]
    let value = std::env::var_os(name).unwrap_or_default();
    #[cfg(feature = "std")]
    let value = value.to_string_lossy();
    #[cfg(not(feature = "std"))]
    let value = "";
    match value.trim() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or_else(|| {
            let message = format!("{name} must be {expected}, but is `{text}`");
            Error::new(ErrorKind::Environment, message)
        }),
    }
}
