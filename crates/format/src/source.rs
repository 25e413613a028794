//! Text files, and errors that point into them.

use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use itertools::Itertools;
use webnnc_ir::{Context, Error, Origin, Result, input_files};

pub type Span = Range<usize>;

/// A value and the bytes that spell it. Where it stands is no part of its identity.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

impl<T> Spanned<T> {
    /// Points an error at this value, unless it points somewhere already.
    pub(crate) fn blame(&self, error: Error) -> Error {
        blame(&self.span, error)
    }
}

pub(crate) fn blame(span: &Span, error: Error) -> Error {
    error.at(&Origin::new("", "", Some(span.clone())))
}

impl<T> From<T> for Spanned<T> {
    fn from(value: T) -> Self {
        Self { value, span: 0..0 }
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

pub struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path, input_files::read_text(path)?))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }

    /// Reads the text as JSON of a known shape, which `what` names.
    pub fn json<T: serde::de::DeserializeOwned>(&self, what: &str) -> Result<T> {
        serde_json::from_str(self.text()).context(|| format!("{} is not {what}", self.path.display()))
    }

    /// Adds the file's name to an error, and the line with a caret if the error has a span.
    pub fn explain(&self, error: Error) -> Error {
        let Some(span) = error.origin().and_then(Origin::span) else {
            return error.about(self.path.display());
        };
        // A statement may run over many lines, and its first is enough to find it.
        let end = self.text()[span.clone()].find(['\r', '\n']).map_or(span.end, |length| span.start + length);
        let snippet = Snippet::source(self.text())
            .path(self.path.to_string_lossy())
            .annotation(AnnotationKind::Primary.span(span.start..end));
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        let message = format!("{}\n{excerpt}", error.message());
        error.reworded(message)
    }

    /// Explains several errors as one.
    pub(crate) fn explain_all(&self, errors: Vec<Error>) -> Error {
        const SHOWN: usize = 10;
        let hidden = errors.len().saturating_sub(SHOWN);
        match errors.into_iter().take(SHOWN).map(|error| self.explain(error)).exactly_one() {
            Ok(only) => only,
            Err(several) => {
                let rest = (hidden > 0).then(|| format!("and {hidden} more"));
                Error::new(several.map(|error| error.to_string()).chain(rest).join("\n\nerror: "))
            }
        }
    }
}

/// Offers the candidate that `word` is most likely a slip for.
pub fn suggest<'a>(error: Error, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
    let (lowercase, slips) = (word.to_lowercase(), word.len().div_ceil(3).min(4));
    let nearest = candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len().abs_diff(word.len()) <= slips)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.to_lowercase()), candidate))
        .min();
    match nearest {
        Some((distance, candidate)) if distance <= slips && distance < word.len() => {
            error.with_help(format!("did you mean `{}`?", candidate.escape_debug()))
        }
        _ => error,
    }
}

/// The error for a word that is not among `known`.
pub(crate) fn unknown(what: &str, word: &Spanned<String>, known: &[&str]) -> Error {
    let error = Error::new(format!("unknown {what} `{}`", word.escape_debug()));
    let error = word.blame(suggest(error, word, known.iter().copied()));
    match known.len() {
        1..=16 => error.with_help(format!("it must be one of {}", known.iter().join(", "))),
        _ => error,
    }
}
