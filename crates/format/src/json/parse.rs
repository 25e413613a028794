//! Reading GraphJson.

use itertools::Itertools;
use webnnc_ir::{DType, Number, Result, error};

use super::FORMAT;
use crate::document::*;
use crate::source::{Spanned, suggest, unknown};
use crate::text::Reader;

pub(crate) fn parse(text: &str) -> Result<Document> {
    let root = Reader::json(text)?;
    let root = Fields::of(&root)?;
    if root.get("format").and_then(|format| format.as_word()) != Some(FORMAT) {
        let error = error!("this is not GraphJson, whose `format` is \"{FORMAT}\"");
        return Err(root.get("format").unwrap_or(root.object).blame(error));
    }
    root.check_spelling(&[
        "name",
        "quantized",
        "extended",
        "inputs",
        "guards",
        "consts",
        "nodes",
        "outputs",
    ])?;
    let version = root.require("version")?;
    let number = match version.value {
        Literal::Number(Number::Int(number)) => number.try_into().ok(),
        _ => None,
    };
    let document = Document {
        version: check_version(number).map_err(|error| version.blame(error))?,
        name: root.get("name").map(Term::to_name).transpose()?.map(|name| name.value),
        quantized: root.flag("quantized")?,
        extended: root.flag("extended")?,
        inputs: each_entry(root.require("inputs")?, |name, term| declaration(name, &Fields::of(term)?))?,
        guards: root.get("guards").map_or(Ok(Vec::new()), |guards| each_item(guards, Term::to_name))?,
        consts: root.get("consts").map_or(Ok(Vec::new()), |consts| each_entry(consts, constant))?,
        nodes: each_item(root.require("nodes")?, statement)?,
        outputs: each_entry(root.require("outputs")?, |name, term| {
            Ok(Output { name: name.clone(), value: term.to_name()? })
        })?,
    };
    for key in ["extended", "guards"] {
        root.get(key)
            .map_or(Ok(()), |term| document.allows_own(&format!("`{key}`")).map_err(|e| term.blame(e)))?;
    }
    Ok(document)
}

fn declaration(name: &Name, fields: &Fields) -> Result<Declaration> {
    let word = fields.require("dataType")?.to_name()?;
    let known = || DType::ALL.iter().filter(|dtype| dtype.is_webnn()).map(|dtype| dtype.name()).collect_vec();
    let dtype = word.parse().map_err(|_| unknown("type", &word, &known()))?;
    Ok(Declaration { name: name.clone(), dtype, shape: each_item(fields.require("shape")?, Term::to_size)? })
}

fn constant(name: &Name, term: &Term) -> Result<Const> {
    let fields = Fields::of(term)?;
    let init = Fields::of(fields.require("init")?)?;
    let kind = init.require("kind")?.to_name()?;
    let value = match kind.as_str() {
        "weights" => Init::Weights(init.require("ref")?.to_name()?.value),
        "scalar" => Init::Scalar(init.require("value")?.to_number()?),
        "inlineBytes" => match init.require("bytes")? {
            Term { value: Literal::Bytes(bytes), .. } => Init::Bytes(bytes.clone()),
            other => return Err(other.blame(error!("expected a list of bytes"))),
        },
        _ => return Err(unknown("kind of constant", &kind, &["weights", "scalar", "inlineBytes"])),
    };
    Ok(Const { declaration: declaration(name, &fields)?, init: Spanned { value, span: name.span.clone() } })
}

fn statement(term: &Term) -> Result<Statement> {
    let fields = Fields::of(term)?;
    fields.check_spelling(&["id", "op", "inputs", "options", "outputs"])?;
    let (id, mut operator) = (fields.require("id")?.to_name()?, fields.require("op")?.to_name()?);
    // This is how webnn-graph parses `y = x;`.
    if operator.is_empty() {
        operator.value = "identity".into();
    }
    let (operands, span) = (each_item(fields.require("inputs")?, Term::to_name)?, operator.span.clone());
    let mut statement = Statement::new(id, operator, operands, span);
    if let Some(options) = fields.get("options") {
        statement.options = Fields::of(options)?.entries.to_vec();
    }
    if let Some(outputs) = fields.get("outputs") {
        let names = Some(each_item(outputs, Term::to_name)?).filter(|names| !names.is_empty());
        statement.outputs = Some(names.ok_or_else(|| outputs.blame(error!("a node must name its results")))?);
    }
    // Text could not hold anything else, and no operator or option is called so.
    let mut words = statement.options.iter().map(|(key, _)| key).chain(std::iter::once(&statement.operator));
    if let Some(word) = words.find(|word| !is_identifier(word)) {
        return Err(word.blame(error!("{:?} cannot name an operator or an option", word.value)));
    }
    Ok(statement)
}

fn each_item<T>(term: &Term, read: impl Fn(&Term) -> Result<T>) -> Result<Vec<T>> {
    let Literal::List(items) = &term.value else { return Err(term.blame(error!("expected a list"))) };
    items.iter().map(read).collect()
}

fn each_entry<T>(term: &Term, read: impl Fn(&Name, &Term) -> Result<T>) -> Result<Vec<T>> {
    Fields::of(term)?.entries.iter().map(|(key, term)| read(key, term)).collect()
}

struct Fields<'a> {
    object: &'a Term,
    entries: &'a [(Name, Term)],
}

impl<'a> Fields<'a> {
    fn of(object: &'a Term) -> Result<Self> {
        let Literal::Object(entries) = &object.value else {
            return Err(object.blame(error!("expected an object")));
        };
        match entries.iter().map(|(key, _)| key).duplicates_by(|key| key.as_str()).next() {
            Some(key) => Err(key.blame(error!("the key {:?} appears twice", key.value))),
            None => Ok(Self { object, entries }),
        }
    }

    fn get(&self, key: &str) -> Option<&'a Term> {
        self.entries
            .iter()
            .find(|(name, term)| name.value == key && term.value != Literal::Null)
            .map(|(_, term)| term)
    }

    fn require(&self, key: &str) -> Result<&'a Term> {
        self.get(key).ok_or_else(|| self.object.blame(error!("`{key}` is missing from this object")))
    }

    fn flag(&self, key: &str) -> Result<bool> {
        match self.get(key) {
            None => Ok(false),
            Some(Term { value: Literal::Bool(value), .. }) => Ok(*value),
            Some(other) => Err(other.blame(error!("expected true or false"))),
        }
    }

    /// Other tools may add fields of their own, but one that looks like a slip would be lost in silence.
    fn check_spelling(&self, known: &[&str]) -> Result<()> {
        let absent =
            known.iter().copied().filter(|known| self.entries.iter().all(|(key, _)| key.value != *known));
        let others = self.entries.iter().map(|(key, _)| key).filter(|key| !known.contains(&key.as_str()));
        let mut errors = others
            .map(|key| key.blame(suggest(error!("unknown field {:?}", key.value), key, absent.clone())));
        errors.find(|error| error.help().is_some()).map_or(Ok(()), Err)
    }
}
