//! Legalization, on random calls of every WebNN operator with any type and rank that the IR allows.

pub mod draw;
mod required;

use itertools::Itertools;
use webnnc_ir::op::signatures;
use webnnc_ir::{Bindings, Graph, NamedTensors, Result, Tensor, eval};
use webnnc_webnn::{LegalGraph, Ports, Target, legalize};

use crate::support::{browser, compiled, difference, run_module};

/// Checks `count` calls of each operator, and reports all for which `problem` has an answer.
fn for_random_calls(count: u64, mut problem: impl FnMut(&Graph, &NamedTensors) -> Result<Option<String>>) {
    let mut failures = Vec::new();
    for (signature, seed) in signatures().into_iter().cartesian_product(0..count) {
        let (graph, inputs) = draw::call(signature.name, seed);
        if let Some(problem) = problem(&graph, &inputs).unwrap_or_else(|error| Some(error.to_string())) {
            let op = graph.op(graph.outputs()[0].value);
            let types = op.operands().iter().map(|&operand| graph.ty(operand)).join(", ");
            failures.push(format!("{} {seed}: {problem}\n    {op:?} of {types}", signature.name));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Evaluates a legal graph, converting at its edge as the module's loader does.
fn run_legal(legal: &LegalGraph, inputs: &NamedTensors) -> Result<NamedTensors> {
    let converted =
        |tensor: &Tensor, ty: &webnnc_ir::Type| tensor.cast(ty.dtype).reshaped(ty.sizes().unwrap());
    let ports = legal.inputs().iter();
    let inputs = ports.map(|port| (port.name.clone(), converted(&inputs[&port.name], legal.ty(port.value))));
    let (outputs, nothing) = (eval::run(legal, &inputs.collect())?, Tensor::vector::<u8>(Vec::new()));
    let declared = legal.declared().outputs.iter();
    Ok(declared
        .map(|(name, ty)| (name.clone(), converted(outputs.get(name).unwrap_or(&nothing), ty)))
        .collect())
}

#[test]
fn legalization_keeps_the_evaluators_result() {
    let target = Target::portable();
    for_random_calls(150, |graph, inputs| {
        let legal = legalize(graph, &target, Ports::Converted)?;
        Ok(difference(&run_legal(&legal, inputs)?, &eval::run(graph, inputs)?))
    });
}

#[test]
fn the_evaluator_agrees_with_the_browser() {
    let (target, mut browser) = (Target::portable(), browser());
    for_random_calls(8, |graph, inputs| {
        let outputs = run_module(&mut browser, compiled(graph, &target)?.path(), &Bindings::new(), inputs)?;
        Ok(difference(&outputs, &eval::run(graph, inputs)?))
    });
}
