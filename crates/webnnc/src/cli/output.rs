//! What commands print. Colour follows the terminal and `NO_COLOR`.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};

use crate::verify::compare::Comparison;
use crate::verify::loss::Saving;

pub(super) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// A line on standard output. A reader that has gone, such as `head`, is no error.
pub(super) fn line(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub(super) fn json(document: &impl serde::Serialize) {
    line(serde_json::to_string_pretty(document).expect("its keys are strings"));
}

/// A line on standard error, for a command whose standard output is its result or stays empty.
pub(super) fn status(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub(super) fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{NOTE}note{NOTE:#}: {text}");
}

pub(super) fn error(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {text}");
}

/// What a lossy option leaves of the weights.
pub(super) fn saving(Saving { weight_bytes, original_bytes, .. }: Saving) -> String {
    let share = 100.0 * weight_bytes as f64 / original_bytes.max(1) as f64;
    format!("{} of weights ({share:.0}% of {})", size(weight_bytes), size(original_bytes))
}

pub(super) fn size(bytes: u64) -> String {
    match bytes as f64 {
        small @ ..1e3 => format!("{small} B"),
        size @ ..1e6 => format!("{:.1} kB", size / 1e3),
        size @ ..1e9 => format!("{:.1} MB", size / 1e6),
        size => format!("{:.2} GB", size / 1e9),
    }
}

/// One coloured word for an output.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Ok,
    /// With a lossy option, a finite error is what was asked for.
    Lossy,
    Wrong,
}

impl Verdict {
    pub fn of(comparison: &Comparison, saving: Option<Saving>) -> Self {
        match comparison.mismatch {
            None => Self::Ok,
            Some(_) if saving.is_some() && comparison.max_error.is_finite() => Self::Lossy,
            Some(_) => Self::Wrong,
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (style, word) = match self {
            Self::Ok => (GOOD, "ok"),
            Self::Lossy => (BAD, "LOSSY"),
            Self::Wrong => (BAD, "WRONG"),
        };
        write!(f, "{style}{word:5}{style:#}")
    }
}
