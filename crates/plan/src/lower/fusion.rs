//! Which nodes share a kernel: element-wise chains, alone or as the epilogue of a product or a window.

use rustc_hash::FxHashMap;
use webnnc_ir::{Graph, NodeId, Op, Stage};

use super::siblings::Kinship;

/// Keeps a kernel's arguments, and the registers that it needs, within bounds.
const MAX_MEMBERS: usize = 32;

#[derive(Default)]
pub(super) struct Groups {
    /// The last node of each group, for the nodes whose results never reach memory.
    roots: FxHashMap<NodeId, NodeId>,
    /// The other nodes of each group, the last first.
    members: FxHashMap<NodeId, Vec<NodeId>>,
}

/// Whether an operator is a product or a window.
pub(super) fn takes_epilogue(op: &Op) -> bool {
    matches!(
        op,
        Op::Matmul(_)
            | Op::Gemm(_)
            | Op::IntegerMatmul(_)
            | Op::Conv2d(_)
            | Op::ConvTranspose2d(_)
            | Op::Pool2d(_)
    )
}

impl Groups {
    /// Works back from the outputs. A node joins a group if only that group reads it, and once for each element.
    ///
    /// A group has one product or window, or two products that are siblings.
    pub fn find(graph: &Graph, kinship: &dyn Fn(NodeId) -> Option<Kinship>) -> Self {
        let mut groups = Self::default();
        // For each node, the one group that reads it, or `None` if its result is needed in memory.
        let mut readers: FxHashMap<NodeId, Option<NodeId>> =
            graph.outputs().iter().map(|output| (output.value.node(), None)).collect();
        for (id, node) in graph.nodes().rev() {
            let joined =
                readers.get(&id).copied().flatten().filter(|&root| groups.admits(graph, root, id, kinship));
            if let Some(root) = joined {
                groups.roots.insert(id, root);
                groups.members.entry(root).or_default().push(id);
            }
            let group = match node.op {
                Op::Reshape(_) => joined,
                ref op => op.is_elementwise().then(|| joined.unwrap_or(id)),
            };
            node.op.for_each_operand(|_, operand| {
                let reader = readers.entry(operand.node()).or_insert(group);
                *reader = reader.filter(|&earlier| Some(earlier) == group);
            });
        }
        groups
    }

    fn admits(
        &self,
        graph: &Graph,
        root: NodeId,
        id: NodeId,
        kinship: &dyn Fn(NodeId) -> Option<Kinship>,
    ) -> bool {
        let node = graph.node(id);
        let last = graph.node(root);
        let members = self.members(root);
        let has_room_for = |product: NodeId| match self.summing_members(graph, root)[..] {
            [] => true,
            [other] => {
                graph.ty(other.into()) == graph.ty(product.into())
                    && kinship(other).is_some_and(|own| kinship(product) == Some(own))
            }
            _ => false,
        };
        let fits = match &node.op {
            Op::Reshape(reshape) => {
                takes_epilogue(graph.op(reshape.input)) && has_room_for(reshape.input.node())
            }
            op if takes_epilogue(op) => has_room_for(id),
            op => op.is_elementwise(),
        };
        fits && members.len() < MAX_MEMBERS
            && (node.stage == Stage::Compile) == (last.stage == Stage::Compile)
            && node.types[0].volume() == last.types[0].volume()
    }

    pub fn is_fused(&self, id: NodeId) -> bool {
        self.roots.contains_key(&id)
    }

    /// Its products and windows, the first first.
    pub fn summing_members(&self, graph: &Graph, root: NodeId) -> Vec<NodeId> {
        self.nodes(root).filter(|&id| takes_epilogue(&graph.node(id).op)).collect()
    }

    /// In the graph's order.
    pub fn nodes(&self, root: NodeId) -> impl Iterator<Item = NodeId> {
        self.members(root).iter().rev().copied().chain([root])
    }

    fn members(&self, root: NodeId) -> &[NodeId] {
        self.members.get(&root).map_or(&[], Vec::as_slice)
    }
}
