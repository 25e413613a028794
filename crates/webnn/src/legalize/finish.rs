//! Forms that change nothing, but that browsers need. They come last, so that no pass removes them.

use itertools::izip;
use rustc_hash::FxHashSet;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Graph, Node, Result, Value};

use crate::{Quirk, Target};

pub(super) fn finish(graph: &Graph, target: &Target) -> Result<Graph> {
    let g = Builder::succeeding(graph, graph.dialect()).keeping_nodes();
    let mut outputs = graph.replay(&g, |node, op| match op {
        Op::Softmax(softmax) if target.has(Quirk::SoftmaxAxis) && follows_transpose(&g, softmax.input) => {
            Ok(vec![at_another_rank(&g, &softmax)?])
        }
        Op::Conv2d(mut op) if target.has(Quirk::LongWindowStride) => {
            let kernel = permuted(g.shape(op.filter), &layout_permutation(op.filter_layout.name(), "hw"));
            let plane = input_plane(graph, node, op.input_layout);
            fit_strides(plane, &kernel, &mut op.padding, &mut op.strides, &mut op.dilations);
            g.push_all(op)
        }
        Op::Pool2d(mut op) if target.has(Quirk::LongWindowStride) => {
            let plane = input_plane(graph, node, op.layout);
            fit_strides(plane, &op.window_dimensions, &mut op.padding, &mut op.strides, &mut op.dilations);
            g.push_all(op)
        }
        Op::Slice(mut op) if target.has(Quirk::LongSliceStride) => {
            for (stride, span) in op.strides.iter_mut().zip(&op.sizes) {
                *stride = span.as_usize().map_or(*stride, |span| span.min(*stride));
            }
            g.push_all(op)
        }
        Op::Binary(op)
            if target.has(Quirk::AliasedIntegers)
                && g.dtype(op.a).is_integer()
                && g.dtype(op.a).bits() >= 32 =>
        {
            g.push_all(Binary { a: unaliased(&g, target, op.a)?, b: unaliased(&g, target, op.b)?, ..op })
        }
        op => g.push_all(op),
    })?;

    // The specification wants each output to be an operator's result.
    let mut taken = FxHashSet::default();
    for output in &mut outputs {
        let (value, ty) = (output.value, g.ty(output.value));
        let is_shared = !taken.insert(value) && target.has(Quirk::SharedOutput);
        let is_lost = target.has(Quirk::WidenedConstantOutput) && widens_leaf(&g, value);
        if is_shared || is_lost || matches!(g.op(value), Op::Leaf(_)) {
            g.set_origin(g.node(value.node()).origin.clone());
            output.value = match target.limits("identity", "input").admits(ty) {
                true => g.identity(value)?,
                false => g.push(Reshape::new(value, ty.shape.clone()))?,
            };
        }
    }
    Ok(g.finish(outputs))
}

/// Whether this casts a float16 that may be a constant. An input may stand for one.
fn widens_leaf(g: &Builder, value: Value) -> bool {
    let Op::Cast(Cast { input: mut source, data_type: DType::F32 }) = *g.op(value) else { return false };
    // The browser folds these into a constant.
    while let Op::Reshape(Reshape { input, .. }) | Op::Transpose(Transpose { input, .. }) = *g.op(source) {
        source = input;
    }
    g.dtype(source) == DType::F16 && matches!(g.op(source), Op::Leaf(_))
}

/// Reshapes a copy, if the source has other readers.
fn unaliased(g: &Builder, target: &Target, x: Value) -> Result<Value> {
    let is_at_risk = |source| g.is_shared(source) && !matches!(g.op(source), Op::Leaf(_));
    match *g.op(x) {
        Op::Reshape(Reshape { input, .. })
            if is_at_risk(input) && target.limits("max", "a").admits(g.ty(input)) =>
        {
            g.reshape(g.max(input, input)?, g.shape(x))
        }
        _ => Ok(x),
    }
}

/// From the old graph, or each padding that [`fit_strides`] adds would double the next one's expression.
fn input_plane(graph: &Graph, node: &Node, layout: Layout) -> [Dim; 2] {
    let shape = graph.shape(node.op.operands()[0]);
    layout.spatial_axes().map(|axis| shape[axis])
}

/// Shortens the strides and dilations that are longer than the padded input, and so are never taken.
fn fit_strides(
    plane: [Dim; 2],
    kernel: &[Dim],
    padding: &mut [Dim; 4],
    strides: &mut [usize],
    dilations: &mut [usize],
) {
    let sides = padding.as_chunks_mut().0;
    for (size, &taps, [before, after], stride, dilation) in izip!(plane, kernel, sides, strides, dilations) {
        if taps == 1 {
            *dilation = 1;
        }
        let padded = *before + size + *after;
        match padded.as_usize() {
            Some(padded) => *stride = padded.min(*stride),
            // A stride cannot follow an open size, but padding can, and the only window never reaches it.
            None if !taps.at_least(*stride).is_proven() => {
                *after = *after + (Dim::from(*stride) - padded).max(0);
            }
            None => {}
        }
    }
}

/// Counts the transposes that the browser itself puts around NCHW operators.
fn follows_transpose(g: &Builder, x: Value) -> bool {
    let (mut pending, mut seen) = (vec![x], FxHashSet::default());
    while let Some(value) = pending.pop() {
        match g.op(value) {
            Op::Transpose(_) | Op::Conv2d(_) | Op::ConvTranspose2d(_) | Op::Pool2d(_) | Op::Resample2d(_) => {
                return true;
            }
            Op::InstanceNormalization(_) | Op::BatchNormalization(_) => return true,
            op if op.is_elementwise()
                || matches!(op, Op::Softmax(_) | Op::QuantizeLinear(_) | Op::DequantizeLinear(_)) =>
            {
                pending.extend(op.operands().into_iter().filter(|&operand| seen.insert(operand)));
            }
            _ => {}
        }
    }
    false
}

fn at_another_rank(g: &Builder, op: &Softmax) -> Result<Value> {
    let (axis, rank) = (op.axis, g.rank(op.input));
    let mut cuts = if axis + 1 == rank { vec![axis] } else { vec![axis, axis + 1] };
    let repeats_rank = cuts.len() + 1 == rank;
    if repeats_rank {
        cuts.insert(0, 0);
    }
    g.reshape(g.softmax(g.flatten(op.input, &cuts)?, 1 + usize::from(repeats_rank))?, g.shape(op.input))
}
