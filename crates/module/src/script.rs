//! Generated JavaScript, and the hand-written runtime that it calls.
//!
//! Generated code gets a name of the runtime from [`Imports::name`], which also puts its declaration in the script.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use webnnc_ir::{Result, internal};

/// A top-level statement of a file in `runtime/`.
struct Declaration {
    exports: &'static [&'static str],
    /// The numbers of the declarations that it mentions.
    needs: &'static [usize],
    code: &'static str,
}

/// In an order in which they can be evaluated.
static DECLARATIONS: &[Declaration] = include!(concat!(env!("OUT_DIR"), "/declarations.rs"));

/// The exports of the runtime that some generated code uses.
#[derive(Clone, Default)]
pub struct Imports(RefCell<BTreeSet<&'static str>>);

impl Imports {
    pub fn name(&self, export: &'static str) -> &'static str {
        self.0.borrow_mut().insert(export);
        export
    }

    /// Allows expressions for sizes, which call these.
    pub fn add_size_functions(&self) {
        self.0.borrow_mut().extend(["floor", "min", "max"]);
    }

    pub fn extend(&self, other: &Self) {
        self.0.borrow_mut().extend(other.0.borrow().iter());
    }

    /// The declarations of these exports, and of all that they need.
    fn runtime(&self) -> Result<String> {
        let number_of = |export: &&str| {
            let found = DECLARATIONS.iter().position(|declaration| declaration.exports.contains(export));
            found.ok_or_else(|| internal!("the runtime does not export {export}"))
        };
        let mut pending: Vec<usize> = self.0.borrow().iter().map(number_of).try_collect()?;
        let mut included = BTreeSet::new();
        while let Some(number) = pending.pop() {
            if included.insert(number) {
                pending.extend(DECLARATIONS[number].needs);
            }
        }
        Ok(included.into_iter().map(|number| DECLARATIONS[number].code).join("\n"))
    }
}

/// Top-level statements.
#[derive(Clone, Default)]
pub struct Script {
    pub code: String,
    pub imports: Imports,
}

impl Script {
    /// The code, after the part of the runtime that it needs.
    pub fn link(&self) -> Result<String> {
        Ok(format!("{}\n\n{}", self.imports.runtime()?, self.code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linked(export: &'static str) -> Result<String> {
        let script = Script::default();
        script.imports.name(export);
        script.link()
    }

    #[test]
    fn an_import_brings_what_it_needs_and_no_more() {
        let text = linked("byteLength").unwrap();
        assert!(text.contains("const ARRAYS=") && text.contains("const elementCount="), "{text}");
        assert!(!text.contains("function convert"), "{text}");
    }

    #[test]
    fn a_name_that_the_runtime_keeps_to_itself_is_an_error() {
        assert!(linked("editDistance").is_err());
    }
}
