//! Finding the first value with some trouble, in a logarithmic number of looks.

use std::collections::HashSet;

use webnnc_ir::{Graph, NodeId, Op, Result, Stage, Value};

/// A troubled value, among `last` and its ancestors, whose operands are not. `last` must be troubled.
pub(super) fn first(
    graph: &Graph,
    mut last: Value,
    is_troubled: &mut dyn FnMut(Value) -> Result<bool>,
) -> Result<Value> {
    loop {
        let mut suspects = before(graph, last);
        while let Some(&middle) = suspects.get(suspects.len() / 2) {
            if is_troubled(middle)? {
                last = middle;
                let earlier: HashSet<Value> = before(graph, middle).into_iter().collect();
                suspects.retain(|value| earlier.contains(value));
            } else {
                let cleared: HashSet<Value> = before(graph, middle).into_iter().chain([middle]).collect();
                suspects.retain(|value| !cleared.contains(value));
            }
        }
        // A later node can mask trouble, as relu does, so a cleared operand may have it after all.
        match troubled_operand(graph, last.node(), is_troubled)? {
            Some(operand) => last = operand,
            None => return Ok(last),
        }
    }
}

pub(super) fn troubled_operand(
    graph: &Graph,
    node: NodeId,
    is_troubled: &mut dyn FnMut(Value) -> Result<bool>,
) -> Result<Option<Value>> {
    for operand in graph.node(node).op.operands() {
        if is_computed(graph, operand) && is_troubled(operand)? {
            return Ok(Some(operand));
        }
    }
    Ok(None)
}

pub(super) fn is_computed(graph: &Graph, value: Value) -> bool {
    !matches!(graph.op(value), Op::Leaf(_)) && !graph.ty(value).is_empty()
}

/// The values that are computed from the inputs on the way to `value`, in order.
fn before(graph: &Graph, value: Value) -> Vec<Value> {
    let read = graph.ancestors([value]).into_iter().flat_map(|id| graph.node(id).op.operands());
    let mut values: Vec<Value> =
        read.filter(|&value| graph.stage(value) == Stage::Run && is_computed(graph, value)).collect();
    values.sort_unstable();
    values.dedup();
    values
}
