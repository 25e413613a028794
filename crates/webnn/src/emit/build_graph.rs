//! webnn-graph's kind of module: `buildGraph` and `WeightsFile`, with the weights left in their own file.

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{DType, MAX_SIZE, Port, Result, error};

use webnnc_format::document::limits;
use webnnc_module::syntax::{Object, Sizes, guard_rows, list, rows, string};
use webnnc_module::{BANNER, Imports, Script};

use super::constants::Constants;
use super::{Expanded, body, guards};
use crate::LegalGraph;

/// `unbound` has the inputs that stand for constants, with their keys in the weights.
pub fn build_graph_module(expanded: &Expanded, unbound: &IndexMap<String, String>) -> Result<String> {
    let Expanded { graph, expansions } = expanded;
    check_types(graph, unbound)?;
    let imports = Imports::default();
    let define = |graph| definition(graph, unbound, &imports);
    let expansions: Vec<Object> = expansions.iter().map(define).try_collect()?;
    let code = format!(
        "const definition = {definition};

const expansions = {expansions};

export async function buildGraph(context, weights, dims = {{}}) {{
  return {build_defined}(definition, expansions, context, weights, dims);
}}

export {{ {weights_file} }};
",
        definition = define(graph)?,
        expansions = list(expansions.iter().map(Object::to_string)),
        build_defined = imports.name("buildDefined"),
        weights_file = imports.name("WeightsFile"),
    );
    Ok(format!("{BANNER}\n{}", Script { code, imports }.link()?))
}

/// The runtime's `GraphDefinition`.
fn definition(graph: &LegalGraph, unbound: &IndexMap<String, String>, imports: &Imports) -> Result<Object> {
    let sizes = Sizes::new(graph.declared().symbols());
    let bounds = limits(graph, sizes.names()).into_iter().filter(|&(_, limit)| limit < MAX_SIZE);
    let input = |Port { name, value }: &Port| {
        let described =
            [string(name), format!("'{}'", graph.dtype(*value)), sizes.shape(graph.shape(*value))];
        list(described.into_iter().chain(unbound.get(name).map(|key| string(key))))
    };
    let build = body::build_function(graph, &Constants::default(), &sizes, imports)?;
    Ok(Object::new()
        .field("dims", list(sizes.names().map(string)))
        .field("bounds", list(bounds.map(|(name, limit)| list([string(name), limit.to_string()]))))
        .field("guards", sizes.function(imports, guard_rows(&guards(graph), &sizes)))
        .field("inputs", sizes.function(imports, rows(graph.inputs().iter().map(input))))
        .field("outputs", list(graph.outputs().iter().map(|output| string(&output.name))))
        .field("build", build.trim_end()))
}

/// There is no loader to convert inputs and outputs, and Chromium cannot cast these types in the graph.
fn check_types(graph: &LegalGraph, unbound: &IndexMap<String, String>) -> Result<()> {
    for Port { name, value } in graph.inputs().iter().chain(graph.outputs()) {
        let (dtype, is_weight) = (graph.dtype(*value), unbound.contains_key(name));
        let help = match dtype {
            DType::U64 => "declare it as int64, or use `webnnc compile`, whose loader converts it",
            DType::I4 | DType::U4 if !is_weight => "declare it with eight bits",
            _ => continue,
        };
        return Err(error!("{name:?} is {dtype}, which a browser's graph cannot convert").with_help(help));
    }
    Ok(())
}
