//! One JavaScript function as it is written: its lines, and the variables for its buffers and sizes.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::{Condition, Dim, Relation, Symbol, symbols};

use crate::schedule::Buffer;

#[derive(Default)]
pub(super) struct Function {
    code: String,
    depth: usize,
    /// The number of each live buffer's variable. A freed one's is used again, so that layers read alike and
    /// compress well.
    variables: FxHashMap<Buffer, usize>,
    free_variables: BTreeSet<usize>,
    variable_count: usize,
    /// The parameters come first.
    symbols: IndexSet<Symbol>,
    parameter_count: usize,
    /// The expressions that have a constant in scope, and its number.
    constants: IndexMap<Dim, usize>,
    constant_count: usize,
    /// Whether some size has had no expression.
    pub has_overflowed: bool,
}

/// What [`Function::leave_block`] goes back to.
pub(super) struct OuterScope {
    constants: usize,
}

impl Function {
    /// The number of the size parameter that has this name. All must come before any other size.
    pub fn parameter(&mut self, name: Symbol) -> usize {
        let number = self.symbols.insert_full(name).0;
        self.parameter_count = self.symbols.len();
        number
    }

    pub fn parameters(&self) -> impl Iterator<Item = String> {
        (0..self.parameter_count).map(|number| format!("${number}"))
    }

    pub fn finish(self, head: &str) -> String {
        let sizes = (self.parameter_count..self.symbols.len()).map(|number| format!("${number}"));
        let variables = sizes.chain((0..self.variable_count).map(|number| format!("t{number}"))).join(", ");
        let declaration = if variables.is_empty() { variables } else { format!("  let {variables};\n") };
        format!("{head} {{\n{declaration}{}}}", self.code)
    }

    pub fn line(&mut self, text: &str) {
        self.code.extend(std::iter::repeat_n("  ", self.depth + 1).chain([text, "\n"]));
    }

    pub fn enter_block(&mut self) -> OuterScope {
        self.depth += 1;
        OuterScope { constants: self.constants.len() }
    }

    pub fn leave_block(&mut self, outer: OuterScope) {
        self.depth -= 1;
        self.constants.truncate(outer.constants);
    }

    pub fn add_variable(&mut self, buffer: Buffer) {
        let number = self.free_variables.pop_first().unwrap_or(self.variable_count);
        self.variable_count = self.variable_count.max(number + 1);
        self.variables.insert(buffer, number);
    }

    pub fn remove_variable(&mut self, buffer: Buffer) {
        self.free_variables.extend(self.variables.remove(&buffer));
    }

    pub fn variable(&self, buffer: Buffer) -> String {
        format!("t{}", self.variables[&buffer])
    }

    pub fn symbol(&mut self, name: Symbol) -> String {
        format!("${}", self.symbols.insert_full(name).0)
    }

    /// An expression gets a constant the first time that it is needed in a block.
    pub fn size(&mut self, size: Dim) -> String {
        if let Some(name) = size.as_symbol() {
            return self.symbol(name);
        }
        if let Some(number) = size.as_int() {
            return number.to_string();
        }
        self.has_overflowed |= !size.is_defined();
        if !self.constants.contains_key(&size) {
            self.symbols.extend(symbols([size]));
            let value =
                size.render(&|name| format!("${}", self.symbols.get_index_of(name).unwrap_or_default()));
            self.line(&format!("const n{} = {value};", self.constant_count));
            self.constants.insert(size, self.constant_count);
            self.constant_count += 1;
        }
        format!("n{}", self.constants[&size])
    }

    pub fn sizes(&mut self, sizes: &[Dim]) -> Vec<String> {
        sizes.iter().map(|&size| self.size(size)).collect()
    }

    pub fn condition(&mut self, Condition { left, relation, right }: Condition) -> String {
        let operator = if relation == Relation::Equal { "===" } else { ">=" };
        format!("{} {operator} {}", self.size(left), self.size(right))
    }
}
