//! Finding the values whose last bit matters. `41 · (1 / 41)` is as good as `41 / 41` to most readers, but
//! its floor is 0.

use std::cell::Cell;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Constant, Graph, Result, Stage, Type, Value};

/// How many of a weight's elements are enough to tell a trained one from a table of round numbers.
const SAMPLE: usize = 256;

/// What a rewrite may do to a node's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exactness {
    /// It may round differently.
    Approximate,
    /// A step function reads it, so a result that was exact must stay so.
    Exact,
}

/// A [`Rule`](webnnc_ir::Rule) that is also told how exact the node being replaced must stay.
pub type ExactRule<'r> = dyn Fn(&Builder, &Op, &[Type], Exactness) -> Result<Option<Vec<Value>>> + 'r;

/// Like [`Graph::rewrite`], for a rule that may change how results round.
pub fn rewrite_with_exactness(graph: &Graph, rule: &ExactRule) -> Result<Graph> {
    let (mut of_nodes, current) = (exactness(graph).into_iter(), Cell::new(Exactness::Approximate));
    let rule = |g: &Builder, op: &Op, types: &[Type]| rule(g, op, types, current.get());
    let g = Builder::succeeding(graph, graph.dialect()).with_rule(&rule);
    let outputs = graph.replay(&g, |_, op| {
        current.set(of_nodes.next().unwrap_or(Exactness::Exact));
        g.push_all(op)
    })?;
    Ok(g.finish(outputs))
}

/// By node. Works back from each step function, for as long as round numbers can stay round.
pub fn exactness(graph: &Graph) -> Vec<Exactness> {
    let mut of_nodes = vec![Exactness::Approximate; graph.node_count()];
    for (id, node) in graph.nodes().rev() {
        let is_read_exactly = of_nodes[id.index()] == Exactness::Exact;
        if is_step_function(&node.op) || (is_read_exactly && keeps_round_numbers(graph, &node.op)) {
            node.op.for_each_operand(|_, operand| {
                if graph.dtype(operand).is_float() {
                    of_nodes[operand.node().index()] = Exactness::Exact;
                }
            });
        }
    }
    of_nodes
}

fn is_step_function(op: &Op) -> bool {
    use UnaryKind::{Ceil, Floor, RoundEven, Sign};
    match op {
        Op::Unary(op) => matches!(op.kind, Ceil | Floor | RoundEven | Sign),
        Op::Cast(op) => !op.data_type.is_float(),
        _ => matches!(op, Op::Compare(_) | Op::Remainder(_) | Op::BitCast(_)),
    }
}

/// After `exp` or a trained weight, the result already depends on how the device rounds.
fn keeps_round_numbers(graph: &Graph, op: &Op) -> bool {
    use UnaryKind::{Abs, Identity, Neg, Reciprocal, Relu, Sqrt};
    match *op {
        Op::Unary(Unary { kind, .. }) => matches!(kind, Abs | Identity | Neg | Reciprocal | Relu | Sqrt),
        Op::Reduce(Reduce { kind, .. }) => !matches!(kind, ReduceKind::LogSum | ReduceKind::LogSumExp),
        Op::Matmul(Matmul { a, b })
        | Op::Gemm(Gemm { a, b, .. })
        | Op::Conv2d(Conv2d { input: a, filter: b, .. })
        | Op::ConvTranspose2d(ConvTranspose2d { input: a, filter: b, .. }) => {
            !is_trained(graph, a) && !is_trained(graph, b)
        }
        Op::CumulativeSum(_) | Op::Pool2d(_) | Op::Resample2d(_) | Op::Pad(_) | Op::Triangular(_) => true,
        Op::TopK(_) | Op::ScatterRows(_) => true,
        _ => op.is_elementwise() || op.only_moves_data(),
    }
}

fn is_trained(graph: &Graph, value: Value) -> bool {
    match graph.op(value) {
        Op::Leaf(Leaf::Constant(constant)) => !holds_sixteenths(constant),
        Op::DequantizeLinear(weight) => graph.stage(weight.input) == Stage::Compile,
        _ => false,
    }
}

/// Looks at the sources of a recipe, which would be costly to compute.
fn holds_sixteenths(constant: &Constant) -> bool {
    match constant.recipe() {
        Some((_, sources)) => sources.iter().all(holds_sixteenths),
        None => constant.tensor().is_ok_and(|tensor| {
            let count = tensor.len().min(SAMPLE);
            let bytes = tensor.bytes()[..tensor.dtype().bytes_for(count)].to_vec();
            let sample = webnnc_ir::Tensor::from_bytes(tensor.dtype(), [count], bytes);
            sample.is_ok_and(|sample| sample.elements::<f64>().iter().all(|x| (x * 16.0).fract() == 0.0))
        }),
    }
}
