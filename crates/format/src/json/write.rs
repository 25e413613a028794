//! Writing GraphJson, with its fields in webnn-graph's order.

use std::io::{self, Write};

use super::FORMAT;
use crate::document::*;

impl Document {
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let consts = self.consts.iter().map(|constant| declared(&constant.declaration, Some(&constant.init)));
        let outputs =
            self.outputs.iter().map(|output| (output.name.as_str(), Literal::string(&output.value)));
        let fields = [
            Some(("format", Literal::string(FORMAT))),
            Some(("version", Literal::Number(i64::from(self.version).into()))),
            self.name.as_deref().map(|name| ("name", Literal::string(name))),
            Some(("quantized", Literal::Bool(self.quantized))),
            self.extended.then_some(("extended", Literal::Bool(true))),
            Some(("inputs", Literal::object(self.inputs.iter().map(|input| declared(input, None))))),
            (!self.guards.is_empty()).then(|| ("guards", strings(&self.guards))),
            Some(("consts", Literal::object(consts))),
            Some(("nodes", Literal::list(self.nodes.iter().map(node)))),
            Some(("outputs", Literal::object(outputs))),
        ];
        Ok(serde_json::to_writer_pretty(out, &Literal::object(fields.into_iter().flatten()))?)
    }
}

fn declared<'a>(declaration: &'a Declaration, init: Option<&Init>) -> (&'a str, Literal) {
    let shape = Literal::list(declaration.shape.iter().map(|size| size.to_literal()));
    let ty = [("dataType", Literal::string(declaration.dtype.name())), ("shape", shape)];
    let init = init.map(|init| {
        let (kind, content) = match init {
            Init::Weights(key) => ("weights", ("ref", Literal::string(key))),
            Init::Scalar(number) => ("scalar", ("value", Literal::number(*number))),
            Init::Bytes(bytes) => ("inlineBytes", ("bytes", Literal::Bytes(bytes.clone()))),
        };
        ("init", Literal::object([("kind", Literal::string(kind)), content]))
    });
    (&declaration.name, Literal::object(ty.into_iter().chain(init)))
}

fn node(statement: &Statement) -> Literal {
    Literal::object([
        ("id", Literal::string(&statement.id)),
        ("op", Literal::string(&statement.operator)),
        ("inputs", strings(&statement.operands)),
        ("options", Literal::Object(statement.options.clone())),
        ("outputs", statement.outputs.as_deref().map_or(Literal::Null, strings)),
    ])
}

fn strings(names: &[Name]) -> Literal {
    Literal::list(names.iter().map(|name| Literal::string(name)))
}
