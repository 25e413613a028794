//! Outputs that feed an input of the next run.

use itertools::Itertools;
use webnnc_ir::{Builder, Graph, Port, Result, Value, ensure, error};

/// Demands that each `(output, input)` pair has one type, with guards where that depends on open sizes.
pub fn with_state(graph: &Graph, state: &[(String, String)]) -> Result<Graph> {
    let is_one_to_one =
        state.iter().map(|pair| &pair.0).all_unique() && state.iter().map(|pair| &pair.1).all_unique();
    ensure!(is_one_to_one, "--state names an input or an output twice");
    let g = Builder::succeeding(graph, graph.dialect());
    for (output, input) in state {
        let (from, to) = (
            graph.ty(find(graph.outputs(), "output", output)?),
            graph.ty(find(graph.inputs(), "input", input)?),
        );
        ensure!(
            from.dtype == to.dtype,
            "the output {output:?} is {from}, so it cannot feed {input:?}, which is {to}"
        );
        g.require_shape(&format!("to feed {input:?}, the output {output:?}"), &from.shape, &to.shape)
            .map_err(|error| error.with_help("for a past that grows with each token, use --kv-cache"))?;
    }
    let outputs = graph.replay(&g, |_, op| g.push_all(op))?;
    Ok(g.finish(outputs))
}

fn find(ports: &[Port], side: &str, name: &str) -> Result<Value> {
    ports.iter().find(|port| port.name == name).map(|port| port.value).ok_or_else(|| {
        let names = ports.iter().map(|port| format!("{:?}", port.name)).join(", ");
        error!("the model has no {side} {name:?}")
            .with_help(format!("write --state OUTPUT=INPUT; its {side}s are {names}"))
    })
}
