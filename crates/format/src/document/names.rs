//! Names that every reader of the format accepts.

use rustc_hash::{FxHashMap, FxHashSet};

/// Whether the name matches `[A-Za-z_][A-Za-z0-9_]*`.
pub(crate) fn is_identifier(name: &str) -> bool {
    identifier(name) == name
}

/// The nearest identifier. It is also webnn-graph's choice, wherever that makes one.
pub(super) fn identifier(name: &str) -> String {
    let body = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if body.starts_with(|c: char| !c.is_ascii_digit()) { body } else { format!("_{body}") }
}

#[derive(Default)]
pub(super) struct Names {
    taken: FxHashSet<String>,
    last_suffix: FxHashMap<String, usize>,
}

impl Names {
    /// Takes exactly this name, if it is free.
    pub fn claim(&mut self, name: &str) -> bool {
        self.taken.insert(name.into())
    }

    /// Takes a free identifier that resembles `name`.
    pub fn fresh(&mut self, name: &str) -> String {
        let base = identifier(name);
        let mut candidate = base.clone();
        while !self.claim(&candidate) {
            let suffix = self.last_suffix.entry(base.clone()).or_insert(1);
            *suffix += 1;
            candidate = format!("{base}_{suffix}");
        }
        candidate
    }
}
