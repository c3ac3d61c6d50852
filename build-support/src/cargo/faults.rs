//! Turns a panic of the compiler into an error at the pipeline that caused it.

use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::{Mutex, PoisonError};

/// Every panic so far. A caught panic brings its message, but only a hook is told its place.
static PANICS: Mutex<Vec<Panic>> = Mutex::new(Vec::new());

struct Panic {
    message: String,
    /// The file, line and column in the compiler.
    place: String,
}

type Hook = Box<dyn Fn(&PanicHookInfo) + Send + Sync>;

/// Notes where panics are raised, for as long as it lives.
pub struct Recording(std::sync::Arc<Hook>);

impl Recording {
    pub fn start() -> Recording {
        let outer = std::sync::Arc::new(panic::take_hook());
        let chained = outer.clone();
        panic::set_hook(Box::new(move |panic| {
            let message = panic.payload_as_str().unwrap_or_default().to_owned();
            let place = panic
                .location()
                .map(ToString::to_string)
                .unwrap_or_default();
            PANICS
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(Panic { message, place });
            chained(panic);
        }));
        Recording(outer)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let outer = self.0.clone();
            panic::set_hook(Box::new(move |panic| outer(panic)));
        }
    }
}

/// The error is a message for the user.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned
            .or(payload.downcast_ref::<&str>().copied())
            .unwrap_or_default();
        let panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
        match panics.iter().rfind(|panic| panic.message == message) {
            Some(Panic { place, .. }) => describe(format_args!("{message} (at {place})")),
            None => describe(message),
        }
    })
}

pub fn describe(cause: impl std::fmt::Display) -> String {
    format!("a fault in the pipeline compiler, and not in your code; please report it: {cause}")
}

#[test]
fn a_panic_becomes_a_message_with_its_place() {
    let _recording = Recording::start();
    let message = catch(|| panic!("no such loop")).unwrap_err();
    assert!(
        message.starts_with("a fault in the pipeline compiler"),
        "{message}"
    );
    assert!(
        message.contains("no such loop (at ") && message.contains("faults.rs"),
        "{message}"
    );
}
