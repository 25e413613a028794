//! Everything that stops a model from compiling, reported together.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Error, Origin};

/// How many nodes with the same problem are named.
const NAMED_NODES: usize = 5;

#[derive(Clone, Debug)]
pub struct Blockers(pub Vec<Error>);

impl From<Error> for Blockers {
    fn from(error: Error) -> Self {
        Self(vec![error])
    }
}

/// Groups the errors by operator, and within one by cause.
impl fmt::Display for Blockers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let [only] = &self.0[..] {
            return only.fmt(f);
        }
        let mut groups: IndexMap<&str, IndexMap<_, Vec<&str>>> = IndexMap::new();
        for error in &self.0 {
            let causes = groups.entry(error.origin().map_or("model", Origin::operator)).or_default();
            causes
                .entry((error.message(), error.help()))
                .or_default()
                .extend(error.origin().map(Origin::name));
        }
        write!(f, "{} problems stop this model from compiling", self.0.len())?;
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
