//! `model.d.ts`.

use crate::LegalGraph;
use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{DType, Type};

use super::syntax::property;
use super::{ModuleOptions, definition};

const COMMON: &str = include_str!("../../runtime/declarations/common.d.ts.in");
const MODEL: &str = include_str!("../../runtime/declarations/model.d.ts.in");
const STATE: &str = include_str!("../../runtime/declarations/state.d.ts.in");
const GENERATE: &str = include_str!("../../runtime/declarations/generate.d.ts.in");

pub(super) fn generate(graph: &LegalGraph, module: &ModuleOptions) -> String {
    let mut declared = graph.declared().clone();
    for (output, input) in &module.state {
        declared.outputs.shift_remove(output);
        declared.inputs.shift_remove(input);
    }
    let model = match module.cache {
        Some(_) => GENERATE.into(),
        None if module.state.is_empty() => MODEL.into(),
        None => format!("{MODEL}\n{STATE}"),
    };
    let dims = definition::sizes(graph)
        .names()
        .filter(|_| module.cache.is_none())
        .map(|name| format!("  {}: number;\n", property(name)))
        .join("");
    let read = graph.interface().inputs;
    let is_read = |name: &str| read.contains_key(name);
    let inputs = members(&declared.inputs, |name, dtype| {
        let bits = if dtype == DType::F16 { " | Uint16Array" } else { "" };
        format!("{}: {}{bits}", if is_read(name) { "" } else { "?" }, array(dtype))
    });
    let outputs = members(&declared.outputs, |_, dtype| format!(": Tensor<{}, '{dtype}'>", array(dtype)));
    let options =
        if dims.is_empty() { "options?: LoadOptions" } else { "options: LoadOptions & { dims: Dims }" };
    format!(
        "/** The dimensions that `load` needs sizes for. */
export interface Dims {{\n{dims}}}

export interface Inputs {{\n{inputs}}}

export interface Outputs {{\n{outputs}}}

{COMMON}
{model}
/** Downloads the weights and builds the graph. */
export function load({options}): Promise<Model>;
"
    )
}

fn members(ports: &IndexMap<String, Type>, annotation: impl Fn(&str, DType) -> String) -> String {
    let member = |(name, ty): (&String, &Type)| {
        // A dimension's name is the user's text, and must not end the comment.
        let summary = ty.to_string().replace("*/", "*\\/").replace(char::is_control, " ");
        format!("  /** {summary} */\n  {}{};\n", property(name), annotation(name, ty.dtype))
    };
    ports.iter().map(member).join("")
}

fn array(dtype: DType) -> String {
    let kind = match dtype {
        _ if dtype.is_float() => "Float",
        _ if dtype.is_unsigned() => "Uint",
        _ => "Int",
    };
    format!(
        "{}{kind}{}Array",
        if dtype.is_integer() && dtype.bits() == 64 { "Big" } else { "" },
        dtype.bits()
    )
}
