//! Everything that stops a model from compiling, reported together.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Error, Origin, Symbol};

/// How many nodes with the same problem are named.
const NAMED_NODES: usize = 5;

#[derive(Clone, Debug)]
pub struct Blockers {
    pub errors: Vec<Error>,
    /// The tensors at which the model can be cut, so that the part before the errors compiles.
    pub cut: Vec<String>,
}

impl From<Error> for Blockers {
    fn from(error: Error) -> Self {
        Self { errors: vec![with_advice(error)], cut: Vec::new() }
    }
}

/// Words the advice that the IR gives as data, since it knows no flags.
pub(crate) fn with_advice(error: Error) -> Error {
    match pinning_flags(error.open_dimensions()) {
        flags if flags.is_empty() => error,
        flags => error.replace_help(format!("pin it with {flags}")),
    }
}

fn pinning_flags(names: &[Symbol]) -> String {
    names.iter().map(|name| format!("--override-dim {}=N", shell_word(name))).join(" ")
}

/// Quotes a name where a shell would need that, for a flag that an error suggests.
pub fn shell_word(name: &str) -> String {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-,/:".contains(c));
    if plain { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) }
}

impl fmt::Display for Blockers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let gap = if let [only] = &self.errors[..] {
            only.fmt(f)?;
            "\n  "
        } else {
            self.write_groups(f)?;
            "\n\n"
        };
        self.advice().map_or(Ok(()), |advice| write!(f, "{gap}help: {advice}"))
    }
}

impl Blockers {
    /// How to compile the part before the errors, if there is one.
    pub fn advice(&self) -> Option<String> {
        let names = self.cut.iter().map(|name| name.replace(',', r"\,")).join(",");
        (!names.is_empty()).then(|| format!("the part before compiles with --outputs {}", shell_word(&names)))
    }

    /// Groups the errors by operator, and within one by cause.
    fn write_groups(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut groups: IndexMap<&str, IndexMap<_, Vec<&str>>> = IndexMap::new();
        for error in &self.errors {
            let causes = groups.entry(error.origin().map_or("model", Origin::operator)).or_default();
            causes
                .entry((error.message(), error.help()))
                .or_default()
                .extend(error.origin().map(Origin::name));
        }
        write!(f, "{} problems stop this model from compiling", self.errors.len())?;
        for (operator, causes) in groups {
            write!(f, "\n\n{}", operator.escape_debug())?;
            for ((message, help), nodes) in causes {
                write!(f, "\n  {message}")?;
                if !nodes.is_empty() {
                    let named = nodes.iter().take(NAMED_NODES).map(|name| format!("{name:?}")).join(", ");
                    write!(f, "\n    {}: {named}", if nodes.len() == 1 { "node" } else { "nodes" })?;
                }
                if nodes.len() > NAMED_NODES {
                    write!(f, " and {} more", nodes.len() - NAMED_NODES)?;
                }
                if let Some(help) = help {
                    write!(f, "\n    help: {help}")?;
                }
            }
        }
        Ok(())
    }
}

impl std::error::Error for Blockers {}
