//! A document as `.webnn` text, laid out as the formatter would leave it.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::lexer::is_word;
use super::short_name;
use crate::document::*;

/// Remarks for the ends of lines, by the name that each line defines.
type Comments<'a> = FxHashMap<&'a str, String>;

impl Display for Document {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.print(f, &Comments::default())
    }
}

impl Document {
    pub(super) fn print(&self, f: &mut Formatter, comments: &Comments) -> fmt::Result {
        let on = |name: &Name| comments.get(name.as_str());
        // JSON holds any name in any version, but text does not.
        let mut names = self.defined_names().chain(self.outputs.iter().map(|output| &output.name));
        let is_plain =
            names.all(|name| is_word(name)) && self.outputs.iter().all(|port| port.name == port.value);
        let version = if is_plain { self.version } else { OWN_VERSION };
        write!(f, "webnn_graph {} v{version}", quoted(self.name.as_deref().unwrap_or("graph")))?;
        for (is_set, annotation) in [(self.quantized, " @quantized"), (self.extended, " @extended")] {
            f.write_str(if is_set { annotation } else { "" })?;
        }
        writeln!(f, " {{")?;
        block(f, "inputs", self.inputs.iter().map(|input| (input, None)))?;
        block(f, "guards", self.guards.iter().map(|guard| (quoted(guard), None)))?;
        block(f, "consts", self.consts.iter().map(|constant| (constant, on(&constant.declaration.name))))?;
        block(f, "nodes", self.nodes.iter().map(|node| (node, on(&node.id))))?;
        write!(f, "  outputs {{")?;
        for Output { name, value } in &self.outputs {
            let alias = if name == value { String::new() } else { format!(" = {}", defined(value)) };
            write!(f, " {}{alias};", defined(name))?;
        }
        writeln!(f, " }}\n}}")
    }
}

fn block<'a, T: Display>(
    f: &mut Formatter,
    kind: &str,
    mut items: impl ExactSizeIterator<Item = (T, Option<&'a String>)>,
) -> fmt::Result {
    if items.len() == 0 {
        return Ok(());
    }
    writeln!(f, "  {kind} {{")?;
    items.try_for_each(|(item, comment)| match comment {
        Some(comment) => writeln!(f, "    {item}; # {comment}"),
        None => writeln!(f, "    {item};"),
    })?;
    writeln!(f, "  }}\n")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn defined(name: &str) -> String {
    if is_word(name) { name.into() } else { quoted(name) }
}

/// Where a literal could stand, webnn-graph takes a name that starts like one for that literal.
fn mentioned(name: &str) -> String {
    if ["true", "false", "null"].iter().any(|word| name.starts_with(word)) {
        quoted(name)
    } else {
        defined(name)
    }
}

impl Display for Declaration {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let shape = self.shape.iter().map(|size| match &size.value {
            Size::Dynamic { name, max } => format!("dyn({}, {max})", quoted(name)),
            size => size.to_literal().to_string(),
        });
        write!(f, "{}: {}[{}]", defined(&self.name), short_name(self.dtype), shape.format(", "))
    }
}

impl Display for Const {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (annotation, literal) = match &self.init.value {
            Init::Weights(key) => ("weights", Literal::string(key)),
            Init::Scalar(number) => ("scalar", Literal::number(*number)),
            Init::Bytes(bytes) => ("bytes", Literal::Bytes(bytes.clone())),
        };
        write!(f, "{} @{annotation}({literal})", self.declaration)
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.outputs {
            Some(names) => write!(f, "[{}]", names.iter().map(|name| defined(name)).format(", "))?,
            None => f.write_str(&defined(&self.id))?,
        }
        let operands = self.operands.iter().map(|name| mentioned(name));
        let options = self.options.iter().map(|(key, term)| format!("{}={}", key.value, term.value));
        write!(f, " = {}({})", self.operator.value, operands.chain(options).format(", "))
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::String(text) => f.write_str(&quoted(text)),
            Self::Name(name) => f.write_str(&mentioned(name)),
            Self::List(items) => write!(f, "[{}]", items.iter().map(|item| &item.value).format(", ")),
            Self::Bytes(bytes) => write!(f, "[{}]", bytes.0.iter().format(", ")),
            Self::Object(entries) => match Size::from_literal(self) {
                Some(Size::Formula(formula)) => write!(f, "dim({})", quoted(&formula)),
                _ => {
                    let entries =
                        entries.iter().map(|(key, term)| format!("{}: {}", quoted(key), term.value));
                    write!(f, "{{{}}}", entries.format(", "))
                }
            },
            Self::Null | Self::Bool(_) | Self::Number(_) => {
                f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
            }
        }
    }
}
