//! How much rounding each weight can bear, by what the graph does with it.

use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::{Attention, Conv2d, DequantizeLinear, Gemm, Matmul};
use webnnc_ir::{Constant, Graph, NodeId, Op, Stage, Value};

/// Of several uses, the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The weight of an inner product or convolution, whose errors later layers average out.
    Sturdy,
    /// A table, the last product, the projection of attention's values, or anything else.
    Sensitive,
    /// Those of a weight that is quantized already.
    Scales,
}

pub(super) fn roles(graph: &Graph) -> FxHashMap<Constant, Role> {
    let inner = feeding_weighted_layers(graph);
    let values = value_projections(graph);
    let mut roles = FxHashMap::default();
    for (id, node) in graph.nodes() {
        let is_sturdy = inner.contains(&id) && !values.contains(&id);
        node.op.for_each_operand(|_, operand| {
            let Some(constant) = graph.as_constant(operand) else { return };
            let role = match node.op {
                Op::DequantizeLinear(DequantizeLinear { input, scale, .. }) if operand == scale => {
                    // Those of activations decide how values round.
                    if graph.stage(input) == Stage::Compile { Role::Scales } else { Role::Sensitive }
                }
                _ if is_sturdy && weight_of(graph, &node.op) == Some(operand) => Role::Sturdy,
                _ => Role::Sensitive,
            };
            let known = roles.entry(constant.clone()).or_insert(role);
            *known = role.max(*known);
        });
    }
    roles
}

/// The weight of a product or a convolution.
fn weight_of(graph: &Graph, op: &Op) -> Option<Value> {
    let (Op::Gemm(Gemm { b: weight, .. })
    | Op::Matmul(Matmul { b: weight, .. })
    | Op::Conv2d(Conv2d { filter: weight, .. })) = *op
    else {
        return None;
    };
    (graph.stage(weight) == Stage::Compile).then_some(weight)
}

/// The nodes whose results reach a later layer with weights.
fn feeding_weighted_layers(graph: &Graph) -> FxHashSet<NodeId> {
    let mut found = FxHashSet::default();
    for (id, node) in graph.nodes().rev() {
        if found.contains(&id) || weight_of(graph, &node.op).is_some() || !node.op.regions().is_empty() {
            found.extend(node.op.operands().into_iter().map(Value::node));
        }
    }
    found
}

/// The products that make attention's values and nothing else. An error there reaches the output undamped.
fn value_projections(graph: &Graph) -> FxHashSet<NodeId> {
    let attended = graph.nodes().filter_map(|(_, node)| match node.op {
        Op::Attention(Attention { value, .. }) => Some(value),
        Op::Matmul(Matmul { a, b }) if is_softmax(graph, a) => Some(b),
        _ => None,
    });
    let mut pending: Vec<Value> = attended.collect();
    let mut seen = FxHashSet::default();
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        let op = graph.op(value);
        // What is split from a product of queries, keys and values together is too small a part to widen all.
        let is_part = matches!(op, Op::Split(_) | Op::Slice(_));
        if weight_of(graph, op).is_some() {
            found.insert(value.node());
        } else if seen.insert(value) && !is_part && (op.only_moves_data() || op.is_elementwise()) {
            pending.extend(op.operands());
        }
    }
    found
}

fn is_softmax(graph: &Graph, mut value: Value) -> bool {
    while let op @ (Op::Reshape(_) | Op::Cast(_) | Op::Expand(_)) = graph.op(value) {
        value = op.operands()[0];
    }
    matches!(graph.op(value), Op::Softmax(_))
}
