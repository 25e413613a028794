//! Rewriting a graph until each node means what one ONNX node means.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, Result, Type, Value, dims, recurrent};

use super::types::{widen, with_booleans};

pub(super) fn graph(graph: &Graph) -> Result<Graph> {
    let g = Builder::succeeding(graph, Dialect::Extended).with_rule(&rule);
    let outputs = graph.replay(&g, |node, op| with_booleans(&g, node, op))?;
    Ok(g.finish(outputs))
}

fn rule(g: &Builder, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    if let Some(widened) = widen(g, op, types)? {
        return Ok(Some(widened));
    }
    match op {
        // ONNX's output peephole sees the new cell state, and WebNN's the old.
        Op::GruCell(_) | Op::LstmCell(_) | Op::Lstm(Lstm { peephole_weight: Some(_), .. }) => {
            recurrent::expand(g, op)
        }
        Op::Gru(_) | Op::Lstm(_) => network(g, op),
        Op::Split(_) => Ok(None),
        _ => Ok(single(g, op, &types[0])?.map(|value| vec![value])),
    }
}

fn single(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    Ok(Some(match *op {
        Op::Compare(Compare { kind: CompareKind::NotEqual, a, b }) => g.not(g.equal(a, b)?)?,
        Op::Linear(Linear { input, alpha, beta }) => g.add(g.mul(input, alpha)?, beta)?,
        Op::Unary(Unary { kind: UnaryKind::Relu, input }) if !ty.dtype.is_float() => g.max(input, 0)?,
        Op::Unary(Unary { kind: UnaryKind::Neg, input }) if ty.dtype.is_unsigned() => g.sub(0, input)?,
        Op::Prelu(Prelu { input, slope }) if !ty.dtype.is_float() || g.shape(input) != ty.shape => {
            g.select(g.lesser(input, 0)?, g.mul(input, slope)?, input)?
        }
        Op::ArgMinMax(ref op) if ty.dtype != DType::I64 => {
            g.cast(g.push(ArgMinMax { output_data_type: DType::I64, ..op.clone() })?, ty.dtype)?
        }
        // To ONNX, no axes mean all axes.
        Op::Reduce(ref op) if op.axes.is_empty() => {
            g.reduce(op.kind, g.unsqueeze(op.input, &[0])?, &[0], false)?
        }
        Op::Reverse(Reverse { input, .. })
        | Op::Transpose(Transpose { input, .. })
        | Op::Slice(Slice { input, .. })
        | Op::Tile(Tile { input, .. })
        | Op::Pad(Pad { input, .. })
            if ty.rank() == 0 =>
        {
            input
        }
        Op::Reverse(ref op) if op.axes.is_empty() => op.input,
        Op::QuantizeLinear(ref op) if !is_native(g, op.input, op.scale, op.zero_point, true) => {
            let [scale, zero_point] = repeated(g, [op.scale, op.zero_point], &ty.shape)?;
            let steps = g.cast(g.round_even(g.div(op.input, scale)?)?, DType::F64)?;
            let (low, high) = ty.dtype.integer_range().unwrap_or_default();
            let shifted = g.add(steps, g.cast(zero_point, DType::F64)?)?;
            g.cast(g.clamp(shifted, low as f64, high as f64)?, ty.dtype)?
        }
        Op::DequantizeLinear(ref op) if !is_native(g, op.input, op.scale, op.zero_point, false) => {
            let [scale, zero_point] = repeated(g, [op.scale, op.zero_point], &ty.shape)?;
            let wide = |x| g.cast(x, if g.dtype(op.input).bits() > 16 { DType::F64 } else { DType::F32 });
            g.cast(g.mul(g.sub(wide(op.input)?, wide(zero_point)?)?, wide(scale)?)?, ty.dtype)?
        }
        Op::BatchNormalization(ref op) => batch_normalization(g, op)?,
        Op::InstanceNormalization(ref op) => in_nchw(g, op.input, op.layout, |input| {
            let [scale, bias] = filled(g, [op.scale, op.bias], &Type::new(ty.dtype, [g.shape(input)[1]]))?;
            g.push_final(InstanceNormalization { input, scale, bias, layout: Layout::Nchw, ..*op })
        })?,
        Op::LayerNormalization(ref op) => layer_normalization(g, op)?,
        Op::Conv2d(ref op) => in_nchw(g, op.input, op.input_layout, |input| {
            let filter = g.relayout(op.filter, op.filter_layout.name(), "oihw")?;
            let is_fixed = op.padding.iter().all(|padding| padding.as_int().is_some());
            let (input, padding) =
                if is_fixed { (input, op.padding) } else { (padded(g, input, op.padding, 0.0)?, UNPADDED) };
            let (input_layout, filter_layout) = (Layout::Nchw, FilterLayout::Oihw);
            g.push_final(Conv2d { input, filter, padding, input_layout, filter_layout, ..*op })
        })?,
        Op::ConvTranspose2d(ref op) => in_nchw(g, op.input, op.input_layout, |input| {
            let filter = g.relayout(op.filter, op.filter_layout.name(), "iohw")?;
            let (input_layout, filter_layout) = (Layout::Nchw, TransposedFilterLayout::Iohw);
            g.push_final(ConvTranspose2d { input, filter, input_layout, filter_layout, ..*op })
        })?,
        Op::Pool2d(ref op) => {
            in_nchw(g, op.input, op.layout, |input| pool(g, Pool2d { input, layout: Layout::Nchw, ..*op }))?
        }
        Op::Resample2d(ref op) if op.axes != [2, 3] => {
            with_axes_last(g, op.input, &op.axes, |input| g.push(Resample2d { input, axes: [2, 3], ..*op }))?
        }
        Op::Gather(Gather { input, axis, .. })
        | Op::GatherElements(GatherElements { input, axis, .. })
        | Op::ScatterElements(ScatterElements { input, axis, .. }) => {
            with_clamped_indices(g, op, g.scalar(DType::I64, g.shape(input)[axis])?)?
        }
        Op::GatherND(GatherND { input, indices }) | Op::ScatterND(ScatterND { input, indices, .. }) => {
            let depth = g.known_size(g.shape(indices)[g.rank(indices) - 1], "the length of an index")?;
            with_clamped_indices(g, op, g.vector(DType::I64, &g.shape(input)[..depth])?)?
        }
        _ => return Ok(None),
    }))
}

/// WebNN clamps an index that is out of range, where ONNX fails.
fn with_clamped_indices(g: &Builder, op: &Op, sizes: Value) -> Result<Value> {
    let (first, last) = (g.neg(sizes)?, g.sub(sizes, 1)?);
    g.push_final(op.try_map_operands(|name, x| match op.role(name) {
        Role::Indices => g.max(g.min(g.cast(x, DType::I64)?, last)?, first),
        _ => Ok(x),
    })?)
}

/// The ways in which ONNX can share a scale among elements.
#[derive(Clone, Copy)]
pub(super) enum Granularity {
    Tensor,
    Axis(usize),
    Blocks { axis: usize, size: usize },
}

impl Granularity {
    pub fn of(g: &Graph, x: Value, scale: Value) -> Option<Self> {
        let (shape, blocks) = (g.shape(x), g.shape(scale));
        let axes = |test: &dyn Fn(usize) -> bool| (0..shape.len()).filter(|&axis| test(axis)).collect_vec();
        match (&axes(&|axis| blocks[axis] != 1)[..], &axes(&|axis| blocks[axis] != shape[axis])[..]) {
            ([], _) => Some(Self::Tensor),
            (&[axis], _) if blocks[axis] == shape[axis] => Some(Self::Axis(axis)),
            (_, &[axis]) => {
                Some(Self::Blocks { axis, size: shape[axis].div_floor(blocks[axis]).as_usize()? })
            }
            _ => None,
        }
    }
}

fn is_native(g: &Builder, x: Value, scale: Value, zero_point: Value, is_quantizing: bool) -> bool {
    let is_plain_bias = || {
        let zeros = g.as_constant(zero_point).and_then(|constant| constant.tensor().ok());
        g.dtype(x) == DType::I32 && zeros.is_some_and(|zeros| zeros.bytes().iter().all(|&byte| byte == 0))
    };
    let has_types = g.dtype(zero_point).bits() <= 16 || (!is_quantizing && is_plain_bias());
    has_types && g.dtype(scale) != DType::F64 && Granularity::of(g, x, scale).is_some()
}

/// Repeats each block's parameters, so that they broadcast to `shape`.
fn repeated(g: &Builder, parameters: [Value; 2], shape: &[Dim]) -> Result<[Value; 2]> {
    let repeat = |parameter: Value| {
        shape.iter().enumerate().try_fold(parameter, |parameter, (axis, &size)| {
            let blocks = g.shape(parameter)[axis];
            if blocks == 1 || blocks == size {
                return Ok(parameter);
            }
            g.gather(parameter, g.div(g.iota(DType::I64, size)?, size.div_floor(blocks))?, axis)
        })
    };
    Ok([repeat(parameters[0])?, repeat(parameters[1])?])
}

/// A scale and a bias, which change nothing where they were missing.
fn filled(g: &Builder, [scale, bias]: [Option<Value>; 2], ty: &Type) -> Result<[Option<Value>; 2]> {
    let or_full = |given: Option<Value>, fill| given.map_or_else(|| g.full(ty, fill), Ok).map(Some);
    Ok([or_full(scale, 1)?, or_full(bias, 0)?])
}

fn batch_normalization(g: &Builder, op: &BatchNormalization) -> Result<Value> {
    let [scale, bias] = filled(g, [op.scale, op.bias], g.ty(op.mean))?;
    let input = if op.axis == 1 { op.input } else { g.flatten(op.input, &[op.axis, op.axis + 1])? };
    g.reshape(g.push_final(BatchNormalization { input, scale, bias, axis: 1, ..*op })?, g.shape(op.input))
}

fn layer_normalization(g: &Builder, op: &LayerNormalization) -> Result<Value> {
    let (rank, dtype) = (g.rank(op.input), g.dtype(op.input));
    if op.axes.is_empty() {
        let plain = LayerNormalization::new(g.unsqueeze(op.input, &[rank])?, vec![rank]);
        let zeros = g.squeeze(g.push(LayerNormalization { epsilon: op.epsilon, ..plain })?, &[rank])?;
        return g.affine(zeros, op.scale, op.bias);
    }
    let [scale, _] = filled(g, [op.scale, None], &Type::new(dtype, permuted(g.shape(op.input), &op.axes)))?;
    with_axes_last(g, op.input, &op.axes, |input| {
        g.push_final(LayerNormalization { input, scale, axes: (rank - op.axes.len()..rank).collect(), ..*op })
    })
}

fn with_axes_last(
    g: &Builder,
    x: Value,
    axes: &[usize],
    apply: impl Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let order = (0..g.rank(x)).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect_vec();
    g.transpose(apply(g.transpose(x, &order)?)?, &inverse_permutation(&order))
}

fn in_nchw(g: &Builder, x: Value, layout: Layout, apply: impl Fn(Value) -> Result<Value>) -> Result<Value> {
    with_axes_last(g, x, &[layout.channel_axis(), layout.spatial_axes()[0], layout.spatial_axes()[1]], apply)
}

const UNPADDED: [Dim; 4] = [Dim::ZERO; 4];

fn padded(g: &Builder, x: Value, [top, bottom, left, right]: [Dim; 4], fill: f64) -> Result<Value> {
    g.pad(x, &dims![0, 0, top, left], &dims![0, 0, bottom, right], fill)
}

/// ONNX's windows and padding are fixed numbers, and its runtime wants less padding than window.
fn pool(g: &Builder, op: Pool2d) -> Result<Value> {
    let plane = &g.shape(op.input)[2..];
    if op.padding == UNPADDED && op.window_dimensions == plane {
        let kind = match op.kind {
            PoolKind::Average => ReduceKind::Mean,
            PoolKind::L2 => ReduceKind::L2,
            PoolKind::Max => ReduceKind::Max,
        };
        return g.reduce(kind, op.input, &[2, 3], true);
    }
    let fits = |(side, padding): (usize, &Dim)| {
        padding.as_int().is_some() && op.window_dimensions[side / 2].at_least(*padding + 1).is_proven()
    };
    if op.padding.iter().enumerate().all(fits) {
        return g.push_final(op);
    }
    let explicit =
        |x, fill| g.push_final(Pool2d { input: padded(g, x, op.padding, fill)?, padding: UNPADDED, ..op });
    match op.kind {
        PoolKind::Max => explicit(op.input, f64::NEG_INFINITY),
        PoolKind::L2 => explicit(op.input, 0.0),
        PoolKind::Average => {
            let ones = g.full(&Type::new(g.dtype(op.input), dims![1, 1, plane[0], plane[1]]), 1)?;
            let share = explicit(ones, 0.0)?;
            g.div(explicit(op.input, 0.0)?, g.select(g.equal(share, 0)?, 1, share)?)
        }
    }
}

/// ONNX has one order of gates, and takes both biases or neither.
fn network(g: &Builder, op: &Op) -> Result<Option<Vec<Value>>> {
    let mut adapted = op.clone();
    let (order, biases): (&[usize], _) = match &mut adapted {
        Op::Gru(Gru { layout, bias, recurrent_bias, .. }) => {
            let is_other = std::mem::replace(layout, GruLayout::Zrn) != GruLayout::Zrn;
            (if is_other { &[1, 0, 2] } else { &[] }, [bias, recurrent_bias])
        }
        Op::Lstm(Lstm { layout, bias, recurrent_bias, .. }) => {
            let is_other = std::mem::replace(layout, LstmLayout::Iofg) != LstmLayout::Iofg;
            (if is_other { &[0, 3, 1, 2] } else { &[] }, [bias, recurrent_bias])
        }
        _ => return Ok(None),
    };
    if let Some(given) = biases[0].or(*biases[1]) {
        for bias in biases {
            bias.get_or_insert(g.full(g.ty(given), 0)?);
        }
    }
    let adapted = adapted.try_map_operands(|name, x| {
        if order.is_empty() || !matches!(name, "weight" | "recurrentWeight" | "bias" | "recurrentBias") {
            return Ok(x);
        }
        let size = g.shape(x)[1].div_floor(order.len());
        let gates = order.iter().map(|&gate| g.narrow(x, 1, size * gate, size));
        g.concat(&gates.collect::<Result<Vec<_>>>()?, 1)
    })?;
    (adapted != *op).then(|| g.push_all(adapted)).transpose()
}
