//! webnn-graph's kind of module: `buildGraph` and `WeightsFile`, with the weights left in their own file.

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{DType, MAX_SIZE, Port, Result, error};

use webnnc_format::document::limits;
use webnnc_module::syntax::{Sizes, list, rows, string};
use webnnc_module::{BANNER, Part, Weights, guard_rows, runtime};

use super::{Expanded, body, guards};
use crate::LegalGraph;

/// `unbound` has the inputs that stand for constants, with their keys in the weights.
pub fn build_graph_module(expanded: &Expanded, unbound: &IndexMap<String, String>) -> Result<String> {
    let Expanded { graph, expansions } = expanded;
    check_types(graph, unbound)?;
    let is_open = !graph.declared().symbols().is_empty();
    let math = if is_open { "const { floor, min, max } = Math;\n\n" } else { "" };
    let expansions: Vec<String> = expansions.iter().map(|graph| definition(graph, unbound)).try_collect()?;
    let generated = format!(
        "{math}const definition = {definition};

const expansions = {expansions};

export async function buildGraph(context, weights, dims = {{}}) {{
  return buildDefined(definition, expansions, context, weights, dims);
}}
",
        definition = definition(graph, unbound)?,
        expansions = list(expansions),
    );
    // Every constant that is no input is written in the script, whatever its size.
    let runtime = runtime::code([Part::Constants, Part::WeightsFile])
        .replace("\nclass WeightsFile", "\nexport class WeightsFile");
    Ok(format!("{BANNER}\n{runtime}\n{generated}"))
}

/// The runtime's `GraphDefinition`.
fn definition(graph: &LegalGraph, unbound: &IndexMap<String, String>) -> Result<String> {
    let sizes = Sizes::new(graph.declared().symbols());
    let pattern = sizes.pattern().unwrap_or_default();
    let bounds = limits(graph, sizes.names()).into_iter().filter(|&(_, limit)| limit < MAX_SIZE);
    let input = |Port { name, value }: &Port| {
        let described =
            [string(name), format!("'{}'", graph.dtype(*value)), sizes.shape(graph.shape(*value))];
        list(described.into_iter().chain(unbound.get(name).map(|key| string(key))))
    };
    Ok(format!(
        "{{
  dims: {dims},
  bounds: {bounds},
  guards: ({pattern}) => {guards},
  inputs: ({pattern}) => {inputs},
  outputs: {outputs},
  build: {build},
}}",
        build = body::build_function(graph, &Weights::default(), &sizes)?.trim_end().replace('\n', "\n  "),
        dims = list(sizes.names().map(string)),
        bounds = list(bounds.map(|(name, limit)| list([string(name), limit.to_string()]))),
        guards = guard_rows(4, &guards(graph), &sizes),
        inputs = rows(4, graph.inputs().iter().map(input)),
        outputs = list(graph.outputs().iter().map(|output| string(&output.name))),
    ))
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
