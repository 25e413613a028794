//! A graph as a file spells it. `.webnn` text and GraphJson are two notations for one [`Document`].

mod describe;
mod file;
mod formula;
mod literal;
mod lower;
mod names;
mod storage;

use webnnc_ir::{Buffer, DType, Number, Result, error};

pub use describe::{Description, Style, limits};
pub use file::GraphFile;
pub use literal::{Literal, Size, Term};
pub use lower::Lowered;
pub(crate) use names::is_identifier;

use crate::source::{Span, Spanned};

pub type Name = Spanned<String>;

/// The version that only webnnc reads. Versions 1 and 2 are webnn-graph's.
pub const OWN_VERSION: u32 = 3;

/// Nothing but the syntax has been checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    pub name: Option<String>,
    pub version: u32,
    /// A hint for other tools, which changes nothing here.
    pub quantized: bool,
    /// Whether the graph is in [`webnnc_ir::Dialect::Extended`].
    pub extended: bool,
    pub inputs: Vec<Declaration>,
    /// Conditions on dimensions, as formulas.
    pub guards: Vec<Spanned<String>>,
    pub consts: Vec<Const>,
    pub nodes: Vec<Statement>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub name: Name,
    pub dtype: DType,
    pub shape: Vec<Spanned<Size>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Const {
    pub declaration: Declaration,
    pub init: Spanned<Init>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Init {
    /// The key of a tensor in the weights file.
    Weights(String),
    /// Every element's value.
    Scalar(Number),
    Bytes(Bytes),
}

#[derive(Clone)]
pub struct Bytes(pub Buffer);

impl PartialEq for Bytes {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub id: Name,
    /// The results' names, if they are written as a list. Otherwise `id` names the only one.
    pub outputs: Option<Vec<Name>>,
    pub operator: Name,
    pub operands: Vec<Name>,
    pub options: Vec<(Name, Term)>,
    /// The bytes of the whole call.
    pub call: Spanned<()>,
}

impl Statement {
    pub(crate) fn new(id: Name, operator: Name, operands: Vec<Name>, span: Span) -> Self {
        Self { id, outputs: None, operator, operands, options: Vec::new(), call: Spanned { value: (), span } }
    }

    pub fn results(&self) -> &[Name] {
        self.outputs.as_deref().unwrap_or(std::slice::from_ref(&self.id))
    }

    /// Every word that may name an operand.
    fn mentions(&self) -> impl Iterator<Item = &str> {
        let in_options = self.options.iter().filter_map(|(_, term)| term.as_word());
        self.operands.iter().map(|name| name.as_str()).chain(in_options)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: Name,
    pub value: Name,
}

impl Document {
    /// Puts declarations and options in alphabetical order, as webnn-graph prints them.
    pub fn sort(&mut self) {
        self.inputs.sort_by(|a, b| a.name.cmp(&b.name));
        self.consts.sort_by(|a, b| a.declaration.name.cmp(&b.declaration.name));
        self.outputs.sort_by(|a, b| a.name.cmp(&b.name));
        for (_, term) in self.nodes.iter_mut().flat_map(|node| &mut node.options) {
            term.value.sort();
        }
        self.nodes.iter_mut().for_each(|node| node.options.sort_by(|a, b| a.0.cmp(&b.0)));
    }

    /// Gives each output an operand of its own name, which text before version 3 requires.
    pub fn name_outputs(&mut self) {
        let taken: Vec<String> = self.defined_names().map(|name| name.value.clone()).collect();
        for Output { name, value } in self.outputs.iter_mut().filter(|output| !taken.contains(&output.name)) {
            let operand = std::mem::replace(value, name.clone());
            self.nodes.push(Statement::new(name.clone(), "identity".to_owned().into(), vec![operand], 0..0));
        }
    }

    pub(crate) fn defined_names(&self) -> impl Iterator<Item = &Name> {
        let declarations = self.inputs.iter().chain(self.consts.iter().map(|constant| &constant.declaration));
        declarations
            .map(|declaration| &declaration.name)
            .chain(self.nodes.iter().flat_map(Statement::results))
    }
}

/// Accepts the versions that we read. `None` stands for one that is not a number.
pub(crate) fn check_version(version: Option<u32>) -> Result<u32> {
    version.filter(|version| (1..=OWN_VERSION).contains(version)).ok_or_else(|| {
        error!("this is not the number of a known version")
            .with_help(format!("this webnnc reads 1 to {OWN_VERSION}"))
    })
}
