//! webnn-graph's kind of module: `buildGraph` and `WeightsFile`, with the weights left in their own file.

use indexmap::IndexMap;
use webnnc_ir::{DType, MAX_SIZE, Port, Result, error};

use webnnc_format::document::limits;
use webnnc_module::syntax::{Sizes, list, rows, string};
use webnnc_module::{BANNER, Part, Weights, guard_rows, runtime};

use super::{body, guards, runtime_parts};
use crate::LegalGraph;

/// `unbound` has the inputs that stand for constants, with their keys in the weights.
pub fn build_graph_module(graph: &LegalGraph, unbound: &IndexMap<String, String>) -> Result<String> {
    check_types(graph, unbound)?;
    let sizes = Sizes::new(graph.declared().symbols());
    let pattern = sizes.pattern().unwrap_or_default();
    let math = if pattern.is_empty() { "" } else { "const { floor, min, max } = Math;\n\n" };
    let bounds = limits(graph, sizes.names()).into_iter().filter(|&(_, limit)| limit < MAX_SIZE);
    let input = |Port { name, value }: &Port| {
        let described =
            [string(name), format!("'{}'", graph.dtype(*value)), sizes.shape(graph.shape(*value))];
        list(described.into_iter().chain(unbound.get(name).map(|key| string(key))))
    };
    let generated = format!(
        "{math}{build}
const definition = {{
  dims: {dims},
  bounds: {bounds},
  guards: ({pattern}) => {guards},
  inputs: ({pattern}) => {inputs},
  outputs: {outputs},
  build,
}};

export async function buildGraph(context, weights, dims = {{}}) {{
  return buildDefined(definition, context, weights, dims);
}}
",
        build = body::build_function(graph, &Weights::default(), &sizes)?,
        dims = list(sizes.names().map(string)),
        bounds = list(bounds.map(|(name, limit)| list([string(name), limit.to_string()]))),
        guards = guard_rows(4, &guards(graph), &sizes),
        inputs = rows(4, graph.inputs().iter().map(input)),
        outputs = list(graph.outputs().iter().map(|output| string(&output.name))),
    );
    let runtime = runtime::code(runtime_parts(graph).chain([Part::WeightsFile]))
        .replace("\nclass WeightsFile", "\nexport class WeightsFile");
    Ok(format!("{BANNER}\n{runtime}\n{generated}"))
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
