//! The library's one error type.

use std::fmt;
use std::path::{Path, PathBuf};

use webnnc_onnx::Blockers;

/// Why something could not be done. Its `Display` names the file, each node at fault, and what to do.
#[derive(Debug)]
pub struct Error {
    file: Option<PathBuf>,
    problems: Blockers,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(problems: impl Into<Blockers>) -> Self {
        Self { file: None, problems: problems.into() }
    }

    pub(crate) fn into_problems(self) -> Blockers {
        self.problems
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
