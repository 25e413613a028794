//! Composite operators, written out in WebNN's.

mod attention;
mod bit_cast;
mod bitwise;
mod chains;
mod integer_matmul;
mod remainder;
mod rms_norm;
mod scatter;
mod top_k;

use std::cell::Cell;

use rustc_hash::FxHashSet;
use webnnc_ir::op::Cast;
use webnnc_ir::{Builder, DType, Graph, NodeId, Op, Result, Type, Value};

pub use self::integer_matmul::exact_product;
use crate::fuse::{self, linear, projection};
use crate::quantized::shape_for_kernels;
use crate::simplify::simplify;
use crate::{Exactness, Step, first_answer};

/// A composite's results in WebNN's operators, and `None` for any other operator. It serves as a builder's rule.
pub fn expand_composite(g: &Builder, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    if op.is_composite() && types[0].is_empty() {
        return types.iter().map(|ty| g.full(ty, 0)).collect::<Result<_>>().map(Some);
    }
    Ok(Some(match op {
        Op::Attention(op) => vec![attention::expand(g, op)?],
        Op::BitCast(op) => vec![bit_cast::expand(g, op)?],
        Op::Bitwise(op) => vec![bitwise::expand(g, op)?],
        Op::IntegerMatmul(op) => vec![integer_matmul::expand(g, op)?],
        Op::Remainder(op) => vec![remainder::expand(g, op)?],
        Op::RmsNormalization(op) => vec![rms_norm::expand(g, op)?],
        Op::ScatterRows(op) => vec![scatter::expand(g, op)?],
        Op::TopK(op) => top_k::expand(g, op)?,
        _ => return Ok(None),
    }))
}

/// Expands every composite and optimises the nodes that this makes. Gives `None` if there is no composite.
pub fn expand(graph: &Graph) -> Result<Option<Graph>> {
    expand_where(graph, Op::is_composite)
}

/// Like [`expand`], for some of the composites.
pub(crate) fn expand_where(graph: &Graph, is_chosen: fn(&Op) -> bool) -> Result<Option<Graph>> {
    if !graph.nodes().any(|(_, node)| is_chosen(&node.op)) {
        return Ok(None);
    }
    // The other nodes are optimised already, and another rewrite could change the weights that they store.
    let steps: Cell<&[Step]> = Cell::new(&[]);
    let rule = |g: &Builder, op: &Op, types: &[Type]| first_answer(g, op, types, steps.get());
    let g = Builder::succeeding(graph, graph.dialect()).with_rule(&rule);

    let (float_products, mut ids) = (products_read_as_floats(graph), graph.nodes().map(|(id, _)| id));
    let outputs = graph.replay(&g, |node, op| {
        let waits_for_cast = ids.next().is_some_and(|id| float_products.contains(&id));
        steps.set(steps_for(&g, &op));
        let expanded = match op {
            Op::Cast(Cast { input, .. }) => match g.op(input) {
                product @ Op::IntegerMatmul(operands) if is_chosen(product) => {
                    Some(vec![integer_matmul::in_floats(&g, operands)?])
                }
                _ => None,
            },
            _ if is_chosen(&op) && !waits_for_cast => expand_composite(&g, &op, &node.types)?,
            _ => None,
        };
        steps.set(&[]);
        expanded.map_or_else(|| g.push_all(op), Ok)
    })?;
    Ok(Some(g.finish(outputs)))
}

/// The rewrites that an operator's expansion is offered to.
fn steps_for(g: &Builder, op: &Op) -> &'static [Step<'static>] {
    match op {
        // Keys that something else reads are projected anyway.
        Op::Attention(op) if g.is_shared(op.key) => &[&simplify, &fuse_scale],
        Op::Attention(_) => &[&simplify, &fuse_scale, &reorder_projection],
        _ => &[&simplify, &shape_for_kernels, &linear::to_gemm],
    }
}

// Attention has a softmax inside, so none of its results is exact.
fn fuse_scale(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    fuse::attention::fuse(g, op, ty, Exactness::Approximate)
}

fn reorder_projection(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    projection::reorder(g, op, ty, Exactness::Approximate)
}

/// The integer products that only a cast to float32 reads, which need no more precision than floats have.
fn products_read_as_floats(graph: &Graph) -> FxHashSet<NodeId> {
    let uses = graph.use_counts();
    let casts = graph.nodes().filter_map(|(_, node)| match node.op {
        Op::Cast(Cast { input, data_type: DType::F32 }) => Some(input),
        _ => None,
    });
    let is_product = |value: &Value| matches!(graph.op(*value), Op::IntegerMatmul(_));
    casts.filter(is_product).filter(|product| uses[product] == 1).map(Value::node).collect()
}
