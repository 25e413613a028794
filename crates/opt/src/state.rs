//! Outputs that feed an input of the next run.

use itertools::Itertools;
use webnnc_ir::{Builder, Graph, Port, Result, Value, ensure, error};

use crate::exactness::ExactValues;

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
    mark_exact_state(g.finish(outputs), state)
}

/// An output must be exact if the next run needs its input to be. That may make another input exact in turn.
fn mark_exact_state(mut graph: Graph, state: &[(String, String)]) -> Result<Graph> {
    loop {
        let exact = ExactValues::of(&graph);
        let mut needed = Vec::new();
        for (output, input) in state {
            if exact.has(find(graph.inputs(), "input", input)?) {
                needed.push(find(graph.outputs(), "output", output)?);
            }
        }
        needed.extend(graph.exact_outputs());
        let is_exact = graph.outputs().iter().map(|output| needed.contains(&output.value)).collect_vec();
        let marked_before = graph.exact_outputs().count();
        graph = graph.with_exact_outputs(|output| is_exact[output]);
        if graph.exact_outputs().count() == marked_before {
            return Ok(graph);
        }
    }
}

fn find(ports: &[Port], side: &str, name: &str) -> Result<Value> {
    ports.iter().find(|port| port.name == name).map(|port| port.value).ok_or_else(|| {
        let names = ports.iter().map(|port| format!("{:?}", port.name)).join(", ");
        error!("the model has no {side} {name:?}")
            .with_help(format!("write --state OUTPUT=INPUT; its {side}s are {names}"))
    })
}
