//! Why a call failed.

use alloc::{boxed::Box, string::String};
use core::fmt;

/// Why a pipeline could not run, or a buffer could not be made.
///
/// The text names the pipeline, the argument, and what was needed against what was given.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input, table or slice does not hold the region that is needed.
    OutOfBounds,
    /// A coordinate would not fit in `i32`, or a size in `isize`.
    Overflow,
    /// Memory ran out. The outputs' contents are unspecified.
    OutOfMemory,
    /// A `#[range]`, `#[multiple_of]` or `assert!` does not hold.
    Precondition,
    /// Two points of a mutable view would share memory.
    Overlap,
    /// The processor or device that the code was compiled for is not there, or cannot run it.
    Unsupported,
    /// An environment variable makes no sense, or a part of the runtime is replaced twice.
    Environment,
    /// Compiled code failed with a code that this version of the crate does not know.
    Other,
    /// A device or its driver failed. The outputs' contents are unspecified.
    Device,
    /// A stage written in Rust or C failed. The outputs' contents are unspecified.
    External,
    /// The simulator found a fault, such as a race. The outputs' contents are unspecified.
    Fault,
    /// Rust would panic. Unless only arguments are to blame, the outputs' contents are unspecified.
    Panic,
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details { kind, message }))
    }

    /// The same error, with its text led by where it happened.
    #[cold]
    pub(crate) fn within(self, place: impl fmt::Display) -> Error {
        Error::new(self.kind(), alloc::format!("{place}: {self}"))
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl core::error::Error for Error {}

/// Panics with the error's text, at the user's call.
#[inline]
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
