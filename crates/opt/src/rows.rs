//! Computing only the rows that a slice keeps. A classifier reads one token of its last layer, and a
//! text generator the last token of its logits.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Graph, NodeId, Result, Stage, Value, symbols};

/// A range of one axis of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Part {
    axis: usize,
    start: Dim,
    count: Dim,
}

/// Works back from the outputs to find the values of which every reader needs the same part, and then
/// computes just that part of each.
pub(crate) fn prune(graph: &Graph) -> Result<Option<Graph>> {
    let parts = needed_parts(graph);
    if parts.is_empty() {
        return Ok(None);
    }
    let (g, mut ids) = (Builder::succeeding(graph, graph.dialect()), graph.nodes().map(|(id, _)| id));
    let outputs = graph.replay(&g, |node, op| {
        let part = ids.next().and_then(|id| parts.get(&id)).copied();
        if let (None, Op::Slice(slice)) = (part, &node.op)
            && parts.contains_key(&slice.input.node())
        {
            return Ok(op.operands());
        }
        let Some((part, wanted)) =
            part.and_then(|part| Some((part, operand_parts(graph, &node.op, &node.types[0].shape, part)?)))
        else {
            return g.push_all(op);
        };
        let mut sources = node.op.operands().into_iter().zip(wanted);
        let mut op = op.try_map_operands(|_, operand| match sources.next() {
            Some((old, Some(own))) if !parts.contains_key(&old.node()) => {
                g.narrow(operand, own.axis, own.start, own.count)
            }
            _ => Ok(operand),
        })?;
        if let Op::Reshape(reshape) = &mut op {
            reshape.new_shape[part.axis] = part.count;
        }
        g.push_all(op)
    })?;
    Ok(Some(g.finish(outputs)))
}

/// The nodes that can compute only a part, and need to.
fn needed_parts(graph: &Graph) -> FxHashMap<NodeId, Part> {
    // `None` is the whole value.
    let mut demands: FxHashMap<NodeId, Option<Part>> =
        graph.outputs().iter().map(|output| (output.value.node(), None)).collect();
    let mut parts = FxHashMap::default();
    // A part cannot be cut before its bounds have been read from values.
    let mut defined_later = BTreeSet::new();
    for (id, node) in graph.nodes().rev() {
        defined_later.extend(node.op.defined_sizes());
        let part = demands
            .get(&id)
            .copied()
            .flatten()
            .filter(|_| node.stage == Stage::Run && !node.op.returns_list())
            .filter(|part| symbols([part.start, part.count]).is_disjoint(&defined_later));
        let narrowed = part.and_then(|part| operand_parts(graph, &node.op, &node.types[0].shape, part));
        parts.extend(part.filter(|_| narrowed.is_some()).map(|part| (id, part)));
        let wanted = narrowed.unwrap_or_else(|| vec![sliced_part(graph, &node.op)]);
        for (operand, part) in
            node.op.operands().into_iter().zip(wanted.into_iter().chain(std::iter::repeat(None)))
        {
            let demand = demands.entry(operand.node()).or_insert(part);
            *demand = demand.filter(|&earlier| Some(earlier) == part);
        }
    }
    parts
}

/// What a slice of a single axis reads.
fn sliced_part(graph: &Graph, op: &Op) -> Option<Part> {
    let Op::Slice(slice) = op else { return None };
    let shape = graph.shape(slice.input);
    let axis = (0..shape.len())
        .filter(|&axis| slice.sizes[axis] != shape[axis] || slice.starts[axis] != 0)
        .exactly_one()
        .ok()?;
    slice.strides.is_empty().then(|| Part { axis, start: slice.starts[axis], count: slice.sizes[axis] })
}

/// What a part of the result needs of each operand, if the operator works on parts at all.
fn operand_parts(graph: &Graph, op: &Op, shape: &[Dim], part: Part) -> Option<Vec<Option<Part>>> {
    let on = |axis| Some(Part { axis, ..part });
    let broadcast = |operand: Value| {
        let own = (part.axis + graph.rank(operand)).checked_sub(shape.len())?;
        on(own).filter(|_| graph.shape(operand)[own] != 1)
    };
    let first_only =
        |part: Option<Part>| Some([part].into_iter().chain(vec![None; op.operands().len() - 1]).collect());
    match op {
        _ if shape[part.axis] == 1 => None,
        _ if op.is_elementwise() => Some(op.operands().into_iter().map(broadcast).collect()),
        Op::Softmax(op) if op.axis != part.axis => first_only(Some(part)),
        Op::LayerNormalization(op) if !op.axes.contains(&part.axis) => first_only(Some(part)),
        Op::RmsNormalization(op) if !op.axes.contains(&part.axis) => first_only(Some(part)),
        Op::IntegerMatmul(op) if part.axis + 2 == shape.len() => {
            Some(vec![broadcast(op.a), None, broadcast(op.a_zero_point), None])
        }
        Op::Attention(op) if part.axis == 2 => {
            Some([Some(part), None, None].into_iter().chain(op.mask.map(broadcast)).collect())
        }
        Op::Reduce(op) if op.keep_dimensions => first_only(Some(part)),
        Op::Transpose(op) => first_only(on(op.permutation[part.axis])),
        Op::Matmul(op) if part.axis + 2 == shape.len() => first_only(broadcast(op.a)),
        Op::Reshape(op) => {
            let (before, leading) = (graph.shape(op.input), webnnc_ir::volume(&shape[..part.axis]));
            let is_same_axis = |axis: &usize| {
                before[*axis] == shape[part.axis] && webnnc_ir::volume(&before[..*axis]) == leading
            };
            first_only(on((0..before.len()).find(is_same_axis)?))
        }
        _ => None,
    }
}
