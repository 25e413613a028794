//! The error type of every stage: a cause, where it arose, and what to do about it.

use std::any::Any;
use std::{fmt, io};

use itertools::Itertools;

use crate::{Dim, Origin, Symbol, symbols};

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
    open_dimensions: Vec<Symbol>,
    is_already_reported: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind: ErrorKind::Invalid,
            message: message.into(),
            help: None,
            origin: None,
            run_time_inputs: Vec::new(),
            open_dimensions: Vec::new(),
            is_already_reported: false,
        }))
    }

    /// A failure whose cause has been recorded elsewhere. Whoever collects errors drops it.
    pub fn already_reported() -> Self {
        let mut error = Self::new("an earlier problem stops this too");
        error.0.is_already_reported = true;
        error
    }

    pub fn is_already_reported(&self) -> bool {
        self.0.is_already_reported
    }

    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// A value that shapes the graph depends on these inputs, so it is known only at run time.
    pub(crate) fn not_constant(what: &str, inputs: Vec<String>, stops_every_back_end: bool) -> Self {
        let source = match &inputs[..] {
            [] => String::new(),
            [only] => format!(" from the input {only:?}"),
            names => format!(" from the inputs {}", names.iter().map(|name| format!("{name:?}")).join(", ")),
        };
        let needer = if stops_every_back_end { "the compiler" } else { "WebNN" };
        let mut error = Self::new(format!(
            "{what} is computed at run time{source}, but {needer} needs it to build the graph"
        ));
        error.0.run_time_inputs = inputs;
        error
            .of_kind(ErrorKind::RunTimeValue)
            .with_help("cut the model around it with --outputs and --inputs")
    }

    /// The inputs whose values were needed to build the graph, if that is the error.
    pub fn run_time_inputs(&self) -> &[String] {
        &self.0.run_time_inputs
    }

    /// A size that shapes the graph depends on dimensions that are still open.
    pub(crate) fn needs_pinning(what: &str, dims: impl IntoIterator<Item = Dim>) -> Self {
        let names = symbols(dims);
        let listed = names.iter().map(|name| format!("{name:?}")).join(", ");
        let mut error =
            Self::new(format!("{what} must be known at compile time, but depends on the dimension {listed}"));
        error.0.open_dimensions = names.into_iter().collect();
        error.of_kind(ErrorKind::OpenDimension)
    }

    /// The dimensions whose sizes were needed to build the graph, if that is the error.
    pub fn open_dimensions(&self) -> &[Symbol] {
        &self.0.open_dimensions
    }

    /// The same error in other words, which say where it arose in place of its node.
    pub fn reworded(mut self, message: impl Into<String>) -> Self {
        (self.0.message, self.0.origin) = (message.into(), None);
        self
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

impl<T, E: fmt::Display + Any> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, subject: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{}: {cause}", subject())).of_kind(kind_of(&cause)))
    }
}

fn kind_of(cause: &dyn Any) -> ErrorKind {
    match (cause.downcast_ref::<Error>(), cause.downcast_ref::<io::Error>()) {
        (Some(ours), _) => ours.kind(),
        (_, Some(io)) if io.kind() != io::ErrorKind::InvalidData => ErrorKind::Io,
        _ => ErrorKind::Invalid,
    }
}

/// An [`Error`] from a format string.
#[macro_export]
macro_rules! error {
    ($($format:tt)+) => { $crate::Error::new(format!($($format)+)) };
}

/// An [`Error`] about a valid model that cannot be compiled, from a format string.
#[macro_export]
macro_rules! unsupported {
    ($($format:tt)+) => { $crate::error!($($format)+).of_kind($crate::ErrorKind::Unsupported) };
}

/// Returns an [`unsupported!`] error unless the condition holds.
#[macro_export]
macro_rules! ensure_supported {
    ($condition:expr, $($format:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::unsupported!($($format)+).into());
        }
    };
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
