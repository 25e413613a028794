//! The planner's passes, for what this device accepts.

use webnnc_ir::{DType, Graph, Node, Op, Result, unsupported};
use webnnc_opt::{Pass, Tuning};
use webnnc_plan::passes;

use crate::device::Gpu;

/// This back end's passes, in order.
pub const PASSES: &[Pass<Tuning>] = &[
    Pass { name: "webgpu-weights", run: |graph, tuning| passes::keep_weights_quantized(graph, *tuning) },
    Pass { name: "webgpu-loops", run: |graph, _| passes::recurrences_as_loops(graph) },
    Pass { name: "webgpu-types", run: |graph, _| passes::widen_types(graph).map(Some) },
    Pass { name: "webgpu-attention", run: |graph, tuning| passes::fuse_attention(graph, &Gpu::new(tuning)) },
    Pass { name: "webgpu-expand", run: |graph, tuning| passes::expand(graph, &Gpu::new(tuning)).map(Some) },
];

/// Why no kernel runs a node.
pub(crate) fn obstacle(node: &Node) -> Option<&'static str> {
    match node.op {
        Op::Suppress(_) => Some("non-maximum suppression takes one box after another, which suits no GPU"),
        _ if node.types.iter().any(|ty| ty.dtype == DType::F64) => Some("WGSL has no float64"),
        _ => None,
    }
}

pub(crate) fn check_kernels_exist(graph: &Graph) -> Result<()> {
    let mut nodes = graph.with_nested().into_iter().flat_map(Graph::nodes);
    match nodes.find_map(|(_, node)| Some((node, obstacle(node)?))) {
        Some((node, why)) => Err(unsupported!("{why}").at(&node.origin).with_help("add wasm to --backend")),
        None => Ok(()),
    }
}
