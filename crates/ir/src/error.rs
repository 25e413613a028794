//! The error type of every stage: a cause, where it arose, and what to do about it.

use std::fmt;

use crate::Origin;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that the many `Result<Value>`s in lowering code stay one word wide.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

/// What went wrong, in the terms that a program would branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model, or something given with it, is not valid.
    Invalid,
    /// The model is valid, but uses something that cannot be compiled.
    Unsupported,
    /// The graph's structure depends on a dimension that has no size yet.
    OpenDimension,
    /// The graph's structure depends on a value that is known only at run time.
    RunTimeValue,
    /// A file could not be read or written.
    Io,
    /// A fault in webnnc.
    Internal,
}

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    origin: Option<Origin>,
    run_time_inputs: Vec<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind: ErrorKind::Invalid,
            message: message.into(),
            help: None,
            origin: None,
            run_time_inputs: Vec::new(),
        }))
    }

    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// A value that shapes the graph depends on these inputs, so it is known only at run time.
    pub(crate) fn not_constant(what: &str, inputs: Vec<String>) -> Self {
        let noun = if inputs.len() == 1 { "input" } else { "inputs" };
        let names = inputs.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
        let mut error = Self::new(format!(
            "{what} is computed at run time from the {noun} {names}, but WebNN needs it to build the graph"
        ));
        error.0.run_time_inputs = inputs;
        error.of_kind(ErrorKind::RunTimeValue).with_help("export the model with a constant there")
    }

    /// The inputs whose values were needed to build the graph, if that is the error.
    pub fn run_time_inputs(&self) -> &[String] {
        &self.0.run_time_inputs
    }

    pub fn needs_constant(&self) -> bool {
        !self.run_time_inputs().is_empty()
    }

    /// For a caller that knows better than the code that failed.
    pub fn replace_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Says what the user can do. The innermost advice is the most specific, so it stays.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help.get_or_insert_with(|| help.into());
        self
    }

    /// Names the node at fault, unless one is named already.
    pub fn at(mut self, origin: &Origin) -> Self {
        if self.0.origin.is_none() && !origin.is_unknown() {
            self.0.origin = Some(origin.clone());
        }
        self
    }

    /// Puts `subject: ` in front of the message.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(origin) = self.origin() {
            write!(f, "{origin}: ")?;
        }
        f.write_str(self.message())?;
        self.help().map_or(Ok(()), |help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

/// Turns another library's error into ours, saying what was being done.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, subject: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, subject: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{}: {cause}", subject())))
    }
}

/// An [`Error`] from a format string.
#[macro_export]
macro_rules! error {
    ($($format:tt)+) => { $crate::Error::new(format!($($format)+)) };
}

/// An [`Error`] that is the compiler's own fault, from a format string.
#[macro_export]
macro_rules! internal {
    ($($format:tt)+) => {
        $crate::error!($($format)+).about("internal error").of_kind($crate::ErrorKind::Internal)
    };
}

/// Returns an internal [`Error`] unless the condition holds.
#[macro_export]
macro_rules! invariant {
    ($condition:expr, $($format:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::internal!($($format)+).into());
        }
    };
}

/// Returns an [`Error`] from a format string.
#[macro_export]
macro_rules! bail {
    ($($format:tt)+) => { return Err($crate::error!($($format)+).into()) };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($format:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($format)+);
        }
    };
}
