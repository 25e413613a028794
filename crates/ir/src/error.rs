//! The error type of every stage: a cause, where it arose, and what to do about it.

use std::fmt;

use crate::Origin;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that the many `Result<Value>`s in lowering code stay one word wide.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    help: Option<String>,
    origin: Option<Origin>,
    needs_constant: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), help: None, origin: None, needs_constant: false }))
    }

    /// A value that shapes the graph is known only at run time.
    pub(crate) fn not_constant(what: &str) -> Self {
        let mut error =
            Self::new(format!("{what} is computed at run time, but WebNN needs it to build the graph"));
        error.0.needs_constant = true;
        error.with_help("export the model with a constant there")
    }

    pub fn needs_constant(&self) -> bool {
        self.0.needs_constant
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
