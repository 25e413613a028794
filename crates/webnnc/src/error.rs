//! The library's one error type.

use std::fmt;
use std::path::{Path, PathBuf};

use webnnc_ir::{ErrorKind, Origin};
use webnnc_onnx::Blockers;

/// Why something could not be done. Its `Display` names the file, each node at fault, and what to do.
#[derive(Debug)]
pub struct Error {
    file: Option<PathBuf>,
    problems: Blockers,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// One of the things that an [`Error`] reports.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a>(&'a webnnc_ir::Error);

impl<'a> Problem<'a> {
    /// What sort of problem it is.
    pub fn kind(self) -> ErrorKind {
        self.0.kind()
    }

    /// The name of the node at fault, if the problem is in one.
    pub fn node(self) -> Option<&'a str> {
        self.0.origin().map(Origin::name)
    }

    /// The cause, in words that may change between releases.
    pub fn message(self) -> &'a str {
        self.0.message()
    }

    /// What the user can do about it.
    pub fn help(self) -> Option<&'a str> {
        self.0.help()
    }
}

impl Error {
    /// Everything that is wrong. There is at least one problem.
    ///
    /// ```
    /// use webnnc::{ErrorKind, Options, compile};
    ///
    /// let error = compile("missing.onnx", "out", &Options::new()).unwrap_err();
    /// assert!(error.problems().all(|problem| problem.kind() == ErrorKind::Io));
    /// ```
    pub fn problems(&self) -> impl ExactSizeIterator<Item = Problem<'_>> {
        self.problems.errors.iter().map(Problem)
    }

    pub(crate) fn new(problems: impl Into<Blockers>) -> Self {
        Self { file: None, problems: problems.into() }
    }
}

#[doc(hidden)]
impl From<webnnc_ir::Error> for Error {
    fn from(error: webnnc_ir::Error) -> Self {
        Self::new(error)
    }
}

/// Names the file that a problem is in.
pub(crate) trait InFile<T> {
    fn in_file(self, file: &Path) -> Result<T>;
}

impl<T, E: Into<Blockers>> InFile<T> for Result<T, E> {
    fn in_file(self, file: &Path) -> Result<T> {
        self.map_err(|problems| Error { file: Some(file.into()), problems: problems.into() })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let problems = self.problems.to_string();
        match self.file.as_ref().map(|file| file.display().to_string()) {
            Some(file) if !problems.starts_with(&format!("cannot read {file}")) => {
                write!(f, "{file}: {problems}")
            }
            _ => f.write_str(&problems),
        }
    }
}

impl std::error::Error for Error {}
