//! The function that builds the graph, a statement for each node.

use std::fmt::Write;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::Leaf;
use webnnc_ir::{Graph, Op, Result, Value};

use super::shards::Weights;
use super::syntax::{Sizes, call, elements, list};

/// `build(b, inputs, w, sizes)`, which returns the outputs.
pub(super) fn build_function(graph: &Graph, weights: &Weights, sizes: &Sizes) -> Result<String> {
    let mut names: FxHashMap<Value, String> =
        weights.places.iter().map(|(&value, place)| (value, format!("w[{place}]"))).collect();
    names.extend(
        graph.inputs().iter().enumerate().map(|(index, input)| (input.value, format!("inputs[{index}]"))),
    );
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    let mut code = format!(
        "function build(b, inputs, w{}) {{\n",
        sizes.pattern().map_or(String::new(), |pattern| format!(", {pattern}"))
    );
    for (id, node) in graph.nodes() {
        let expression = match &node.op {
            _ if names.contains_key(&id.into()) => continue,
            Op::Leaf(leaf) => leaf_expression(leaf, sizes)?,
            op => format!("b.{}", call(op, sizes, &mut |operand| names[&operand].clone())),
        };
        let count = counts.entry(node.op.name()).or_default();
        let variables = node
            .types
            .iter()
            .map(|_| format!("{}_{}", node.op.name(), std::mem::replace(count, *count + 1)))
            .collect_vec();
        let pattern = if node.op.returns_list() { list(variables.clone()) } else { variables[0].clone() };
        let _ = writeln!(code, "  const {pattern} = {expression};");
        names.extend(variables.into_iter().enumerate().map(|(index, variable)| (id.result(index), variable)));
    }
    Ok(format!(
        "{code}  return {};\n}}\n",
        list(graph.outputs().iter().map(|output| names[&output.value].clone()))
    ))
}

fn leaf_expression(leaf: &Leaf, sizes: &Sizes) -> Result<String> {
    let (ty, values) = match leaf {
        Leaf::Iota { dtype, length } => return Ok(format!("iota(b, '{dtype}', {})", sizes.dim(*length))),
        Leaf::Constant(constant) => (constant.ty(), elements(&constant.tensor()?)),
        Leaf::Dims { ty, values } => (ty, sizes.shape(values)),
        Leaf::Input { .. } => unreachable!("inputs are the function's arguments"),
    };
    Ok(format!("constant(b, '{}', {}, {values})", ty.dtype, sizes.shape(&ty.shape)))
}
