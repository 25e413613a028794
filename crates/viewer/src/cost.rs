//! A rough count of the arithmetic in a node, for showing where a model's time goes.

use std::collections::BTreeSet;

use webnnc_ir::op::Op;
use webnnc_ir::{Dim, Graph, Node, Stage, Symbol, Value};

/// Parts of the names of dimensions that are no batch, even on the first axis.
const LENGTHS: [&str; 6] = ["seq", "len", "time", "frame", "token", "sample"];

/// The sizes at which a graph's open dimensions are costed.
pub struct AssumedSizes {
    batches: BTreeSet<Symbol>,
}

impl AssumedSizes {
    /// The batch is the dimension that is named so, or else the first axis of an input that has several.
    pub fn of(graph: &Graph) -> Self {
        let mentions = |name: Symbol, word: &str| name.to_lowercase().contains(word);
        let mut batches = graph.symbols();
        batches.retain(|name| mentions(name, "batch"));
        if batches.is_empty() {
            let shapes = graph.inputs().iter().map(|input| graph.shape(input.value));
            let leading = shapes.filter(|shape| shape.len() > 1).filter_map(|shape| shape[0].as_symbol());
            batches.extend(leading.filter(|name| !LENGTHS.iter().any(|word| mentions(name, word))));
        }
        Self { batches }
    }

    pub fn is_batch(&self, name: Symbol) -> bool {
        self.batches.contains(name)
    }

    pub(super) fn get(&self, name: Symbol) -> i64 {
        if self.is_batch(name) { 1 } else { 128 }
    }
}

/// Two operations for each product in a matrix product or convolution, and otherwise one an element.
pub fn flops(graph: &Graph, node: &Node, sizes: &AssumedSizes) -> f64 {
    let size = |dim: &Dim| {
        dim.substitute(&|name| Some(Dim::int(sizes.get(name)))).as_int().unwrap_or(1).max(1) as f64
    };
    let volume = |value: Value| graph.shape(value).iter().map(size).product::<f64>();
    let result: f64 = node.types[0].shape.iter().map(size).product();
    let along = |value: Value, axis: usize| size(&graph.shape(value)[axis]);
    match &node.op {
        _ if node.stage < Stage::Run => 0.0,
        Op::Leaf(_) | Op::Reshape(_) => 0.0,
        Op::Matmul(op) => 2.0 * result * along(op.a, graph.rank(op.a) - 1),
        Op::IntegerMatmul(op) => 2.0 * result * along(op.a, graph.rank(op.a) - 1),
        Op::Attention(op) => 2.0 * (volume(op.query) + result) * along(op.key, 2),
        Op::Gemm(op) => 2.0 * result * along(op.a, usize::from(!op.a_transpose)),
        Op::Conv2d(op) => {
            2.0 * result * volume(op.filter) / size(&node.types[0].shape[op.input_layout.channel_axis()])
        }
        Op::ConvTranspose2d(op) => {
            2.0 * volume(op.input) * volume(op.filter) / along(op.input, op.input_layout.channel_axis())
        }
        Op::Gru(op) => {
            2.0 * volume(op.input) / along(op.input, 2) * (volume(op.weight) + volume(op.recurrent_weight))
        }
        Op::Lstm(op) => {
            2.0 * volume(op.input) / along(op.input, 2) * (volume(op.weight) + volume(op.recurrent_weight))
        }
        Op::Reduce(_) | Op::ArgMinMax(_) | Op::Pool2d(_) => volume(node.op.operands()[0]),
        _ => result,
    }
}
