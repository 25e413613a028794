//! Long sums in stages. A browser adds each term to one float32, which drifts once the sum dwarfs the terms.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Condition, Dim, Graph, Node, NodeId, Relation, Result, Symbol, Value, volume};

use super::normalization::in_rows;
use super::quantization::real_values;
use crate::{Quirk, Target};

/// The most terms that a reduction or a normalization adds in a row. It is then off by about 10⁻⁵ at worst.
const MAX_TERMS: usize = 4096;

/// The same for the tuned kernels, which are costly to replace. Softmax and pools keep several sums, and a
/// product's terms seldom have one sign.
const MAX_KERNEL_TERMS: usize = 65536;

/// The lengths of block that are tried before a known size is padded.
const EVEN_BLOCKS: std::ops::RangeInclusive<usize> = 32..=1024;

pub(super) fn stage(graph: &Graph, target: &Target) -> Result<Option<Graph>> {
    let bounds = bounds(graph);
    let long_sum = |node: &Node| long_sum(graph, node, &bounds);
    if !target.has(Quirk::LongSums) || graph.nodes().all(|(_, node)| long_sum(node).is_none()) {
        return Ok(None);
    }
    let attention = attention_nodes(graph);
    let g = Builder::succeeding(graph, graph.dialect());
    let mut ids = graph.nodes().map(|(id, _)| id);
    let outputs = graph.replay(&g, |node, op| {
        let is_attention = ids.next().is_some_and(|id| attention.contains(&id));
        match long_sum(node) {
            None => g.push_all(op),
            // Stages would slow every transformer down, for lengths at which few can run.
            Some(terms) if is_attention && terms.as_int().is_none() => {
                require_short(&g, terms)?;
                g.push_all(op)
            }
            Some(_) => {
                let ty = &node.types[0];
                Ok(vec![g.cast(g.reshape(in_stages(&g, op)?, &ty.shape)?, ty.dtype)?])
            }
        }
    })?;
    Ok(Some(g.finish(outputs)))
}

/// The most that the guards allow for each dimension that they bound.
fn bounds(graph: &Graph) -> FxHashMap<Symbol, i64> {
    let bound = |rule: Condition| match rule.relation {
        Relation::AtLeast => rule.right.as_symbol().zip(rule.left.as_int()),
        Relation::Equal => rule.left.as_symbol().zip(rule.right.as_int()),
    };
    graph
        .guards()
        .iter()
        .filter_map(|guard| bound(guard.condition))
        .into_grouping_map()
        .min()
        .into_iter()
        .collect()
}

/// The number of terms in each of a node's sums, if that may be too many.
fn long_sum(graph: &Graph, node: &Node, bounds: &FxHashMap<Symbol, i64>) -> Option<Dim> {
    use ReduceKind::{L1, L2, Mean, Sum, SumSquare};
    let along = |x, axes: &[usize]| volume(&permuted(graph.shape(x), axes));
    let (terms, limit) = match &node.op {
        Op::Reduce(op) if matches!(op.kind, L1 | L2 | Mean | Sum | SumSquare) => {
            (along(op.input, &op.axes), MAX_TERMS)
        }
        Op::LayerNormalization(op) => (along(op.input, &op.axes), MAX_TERMS),
        Op::InstanceNormalization(op) => (along(op.input, &op.layout.spatial_axes()), MAX_TERMS),
        Op::Softmax(op) => (along(op.input, &[op.axis]), MAX_KERNEL_TERMS),
        Op::Pool2d(op) if op.kind != PoolKind::Max => (volume(&op.window_dimensions), MAX_KERNEL_TERMS),
        Op::Matmul(op) => (along(op.a, &[graph.rank(op.a) - 1]), MAX_KERNEL_TERMS),
        Op::Gemm(op) => (along(op.a, &[usize::from(!op.a_transpose)]), MAX_KERNEL_TERMS),
        _ => return None,
    };
    let capped = terms.substitute(&|name| Some(Dim::symbol(name).min(*bounds.get(name)?)));
    (node.types[0].dtype.is_float() && !is_within(capped, limit)).then_some(terms)
}

fn is_within(terms: Dim, limit: usize) -> bool {
    Dim::from(limit).at_least(terms).is_proven()
}

fn require_short(g: &Builder, terms: Dim) -> Result<()> {
    g.require(Dim::from(MAX_KERNEL_TERMS).at_least(terms), || {
        format!("a sum of {terms} terms would drift on WebNN, whose limit here is {MAX_KERNEL_TERMS}")
    })
    .map_err(|error| error.with_help("compile it with --backend wasm"))
}

/// Each softmax whose result weights a product, and that product.
fn attention_nodes(graph: &Graph) -> FxHashSet<NodeId> {
    let softmax_behind = |mut value: Value| loop {
        let op = graph.op(value);
        if matches!(op, Op::Softmax(_)) {
            return Some(value.node());
        }
        let passes_on = op.is_elementwise() || op.only_moves_data();
        let is_whole = |&operand: &Value| graph.ty(operand).volume() == graph.ty(value).volume();
        value = op.operands().into_iter().find(is_whole).filter(|_| passes_on)?;
    };
    let pairs = graph.nodes().filter_map(|(id, node)| match node.op {
        Op::Matmul(Matmul { a, .. }) => Some([softmax_behind(a)?, id]),
        _ => None,
    });
    pairs.flatten().collect()
}

/// The elements of `op`'s result, in any shape, and in float32 at least.
fn in_stages(g: &Builder, op: Op) -> Result<Value> {
    // A browser would take a `dequantizeLinear` and the first step here for an integer kernel.
    let plain = |operand| match g.op(operand) {
        Op::DequantizeLinear(source) => real_values(g, source),
        _ => Ok(operand),
    };
    match op.try_map_operands(|_, operand| g.widened(plain(operand)?))? {
        Op::Reduce(op) => reduce(g, op.kind, op.input, &op.axes),
        Op::LayerNormalization(op) => in_rows(g, &op, |rows| {
            g.affine(standardize(g, rows.input, &rows.axes, rows.epsilon)?, rows.scale, rows.bias)
        }),
        Op::InstanceNormalization(op) => {
            let per_channel = |vector| g.along_axis(vector, op.layout.channel_axis(), 4);
            let standard = standardize(g, op.input, &op.layout.spatial_axes(), op.epsilon)?;
            g.affine(standard, op.scale.map(per_channel).transpose()?, op.bias.map(per_channel).transpose()?)
        }
        Op::Softmax(Softmax { input, axis }) => {
            let weights = g.exp(g.sub(input, g.max_over(input, &[axis])?)?)?;
            g.div(weights, reduce(g, ReduceKind::Sum, weights, &[axis])?)
        }
        Op::Pool2d(op) => pool(g, &op),
        Op::Matmul(Matmul { a, b }) => product(g, a, b),
        Op::Gemm(op) => {
            let a = if op.a_transpose { g.transpose_matrices(op.a)? } else { op.a };
            let b = if op.b_transpose { g.transpose_matrices(op.b)? } else { op.b };
            let scaled = |x, factor: f64| if factor == 1.0 { Ok(x) } else { g.mul(x, factor) };
            let bias = op.c.map(|c| scaled(c, op.beta)).transpose()?;
            g.affine(scaled(product(g, a, b)?, op.alpha)?, None, bias)
        }
        op => g.push(op),
    }
}

/// Keeps the reduced axes.
fn reduce(g: &Builder, kind: ReduceKind, x: Value, axes: &[usize]) -> Result<Value> {
    match kind {
        ReduceKind::L2 => return g.sqrt(reduce(g, ReduceKind::SumSquare, x, axes)?),
        ReduceKind::Mean => {
            return g.div(reduce(g, ReduceKind::Sum, x, axes)?, volume(&permuted(g.shape(x), axes)));
        }
        _ => {}
    }
    let axes = axes.iter().copied().sorted().collect_vec();
    let mut shape = g.shape(x).to_vec();
    let mut sums = x;
    for (index, run) in axes.chunk_by(|&axis, &next| next == axis + 1).rev().enumerate() {
        let merged = run[0]..run[0] + run.len();
        let columns = g.flatten(sums, &[merged.start, merged.end])?;
        shape[merged].fill(Dim::ONE);
        // Only the first stage takes magnitudes or squares.
        sums =
            g.reshape(sum_columns(g, if index == 0 { kind } else { ReduceKind::Sum }, columns)?, &shape)?;
    }
    Ok(sums)
}

/// Reduces the middle axis of three.
fn sum_columns(g: &Builder, kind: ReduceKind, x: Value) -> Result<Value> {
    let terms = g.shape(x)[1];
    if is_within(terms, MAX_TERMS) {
        return g.reduce(kind, x, &[1], false);
    }
    let partial = g.reduce(kind, in_blocks(g, x, 1)?, &[2], false)?;
    // No tensor that a browser can hold needs a third stage badly, and an open size would always pay for it.
    match terms.as_int() {
        Some(_) => sum_columns(g, ReduceKind::Sum, partial),
        None => g.reduce(ReduceKind::Sum, partial, &[1], false),
    }
}

/// Splits an axis in two: the blocks, and their terms. The last block is filled up with zeros.
fn in_blocks(g: &Builder, x: Value, axis: usize) -> Result<Value> {
    let terms = g.shape(x)[axis];
    let even = terms.as_usize().and_then(|terms| EVEN_BLOCKS.rev().find(|length| terms % length == 0));
    let longest = even.unwrap_or(MAX_TERMS);
    let blocks = terms.div_ceil(longest);
    let length = terms.min(longest);
    let padded = g.pad_axis(x, axis, [Dim::ZERO, (blocks * length - terms).max(0)], 0)?;
    g.unflatten(padded, axis, &[blocks, length])
}

fn standardize(g: &Builder, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
    let centre = |x| g.sub(x, reduce(g, ReduceKind::Mean, x, axes)?);
    // The first mean's error grows with the mean itself, which may be far larger than the deviation.
    let centred = centre(centre(x)?)?;
    let squares = reduce(g, ReduceKind::SumSquare, centred, axes)?;
    let variance = g.div(squares, volume(&permuted(g.shape(x), axes)))?;
    g.div(centred, g.sqrt(g.add(variance, epsilon)?)?)
}

/// An average or a root of squares.
fn pool(g: &Builder, op: &Pool2d) -> Result<Value> {
    if op.kind == PoolKind::L2 {
        let squares = Pool2d { kind: PoolKind::Average, input: g.mul(op.input, op.input)?, ..op.clone() };
        return g.sqrt(g.mul(pool(g, &squares)?, volume(&op.window_dimensions))?);
    }
    let axes = op.layout.spatial_axes();
    if op.padding == [Dim::ZERO; 4] && permuted(g.shape(op.input), &axes) == op.window_dimensions {
        return reduce(g, ReduceKind::Mean, op.input, &axes);
    }
    (0..2).try_fold(op.input, |input, side| {
        require_short(g, op.window_dimensions[side])?;
        let mut line = Pool2d { layout: op.layout, ..Pool2d::new(op.kind, input, [Dim::ONE; 2]) };
        line.window_dimensions[side] = op.window_dimensions[side];
        line.strides[side] = op.strides[side];
        line.dilations[side] = op.dilations[side];
        line.padding[2 * side..][..2].copy_from_slice(&op.padding[2 * side..][..2]);
        if line.window_dimensions[side] == 1 && line.strides[side] == 1 { Ok(input) } else { g.push(line) }
    })
}

/// A product for each block of the inner axis, and then their sum.
fn product(g: &Builder, a: Value, b: Value) -> Result<Value> {
    let inner = g.rank(a) - 1;
    let left = g.move_axis(in_blocks(g, a, inner)?, inner, inner - 1)?;
    let partial = g.matmul(left, in_blocks(g, b, g.rank(b) - 2)?)?;
    g.reduce(ReduceKind::Sum, partial, &[g.rank(partial) - 3], false)
}
