//! The nodes that wait for their readers, which may do their work in passing. Otherwise they are lowered on demand.

use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{Graph, NodeId, Op, Stage, Value};

use super::fusion::Groups;

/// The most operators that a formula repeats for the sake of one scalar.
const MOST_REPEATED: usize = 24;

/// Formulas whose only readers take them as bytes to multiply, and so centre them first.
pub(super) fn byte_operands(graph: &Graph, groups: &Groups) -> FxHashSet<NodeId> {
    let operands = read_only_as(graph, |op| if let Op::IntegerMatmul(op) = op { Some(op.a) } else { None });
    operands.map(Value::node).filter(|&id| is_formula(graph, groups, id)).collect()
}

/// Checks whose only reader is a gather along an axis of the size that they check.
pub(super) fn gathers_checks(graph: &Graph) -> FxHashSet<NodeId> {
    let checked = read_only_as(graph, |op| {
        let Op::Gather(gather) = op else { return None };
        let Op::CheckIndices(check) = graph.op(gather.indices) else { return None };
        let is_own = check.size == graph.shape(gather.input)[gather.axis]
            && graph.stage(gather.indices) != Stage::Compile;
        is_own.then_some(gather.indices)
    });
    checked.map(Value::node).collect()
}

/// Short formulas that give one number, and reshapes of those.
pub(super) fn scalars(graph: &Graph, groups: &Groups) -> FxHashSet<NodeId> {
    // With those of the scalars that each reads.
    let mut operator_counts: FxHashMap<NodeId, usize> = FxHashMap::default();
    for (id, node) in graph.nodes().filter(|(id, _)| !groups.is_fused(*id)) {
        let is_candidate = match node.op {
            Op::Reshape(ref op) => operator_counts.contains_key(&op.input.node()),
            _ => is_formula(graph, groups, id) && node.types[0].volume() == 1,
        };
        if is_candidate {
            let operands = groups.nodes(id).flat_map(|member| graph.node(member).op.operands());
            let repeated: usize = operands.filter_map(|operand| operator_counts.get(&operand.node())).sum();
            let count = groups.nodes(id).count() + repeated;
            operator_counts.extend((count <= MOST_REPEATED).then_some((id, count)));
        }
    }
    operator_counts.into_keys().collect()
}

/// Whether a node ends a group that has only element-wise operators, and that each run computes.
fn is_formula(graph: &Graph, groups: &Groups, id: NodeId) -> bool {
    graph.node(id).stage != Stage::Compile
        && !groups.is_fused(id)
        && groups.nodes(id).all(|member| graph.node(member).op.is_elementwise())
}

/// The values whose every use is the one that `role` finds.
fn read_only_as(graph: &Graph, role: impl Fn(&Op) -> Option<Value>) -> impl Iterator<Item = Value> {
    let mut in_role: FxHashMap<Value, usize> = FxHashMap::default();
    for value in graph.nodes().filter_map(|(_, node)| role(&node.op)) {
        *in_role.entry(value).or_default() += 1;
    }
    let uses = if in_role.is_empty() { FxHashMap::default() } else { graph.use_counts() };
    in_role.into_iter().filter(move |(value, count)| uses[value] == *count).map(|(value, _)| value)
}
