//! Places in the user's source, and errors at them.

use std::fmt;

/// A line, counted from 1, and a column in characters, counted from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// A run of the user's tokens. Unlike a macro's span, it can cross threads and be stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The file's number, chosen by the caller of the front end.
    pub file: u32,
    pub start: Position,
    pub end: Position,
}

/// A user's mistake. The message says what is wrong and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub span: Span,
    pub message: String,
}

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

impl Diagnostic {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { span, message }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { line, column } = self.span.start;
        write!(f, "{line}:{}: {}", column + 1, self.message)
    }
}

impl std::error::Error for Diagnostic {}

/// Returns early with a [`Diagnostic`] at a span.
#[macro_export]
macro_rules! refuse {
    ($span:expr, $($message:tt)+) => {
        return Err($crate::diagnostic::Diagnostic::new($span, format!($($message)+)).into())
    };
}
