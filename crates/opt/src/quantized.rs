//! Quantized models. Where the back end has an int8 kernel, the graph takes the shape that selects it.
//! Other quantized weights are expanded once, by the loader, and not on every run.

use rustc_hash::FxHashSet;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Constant, DType, Dim, Graph, NodeId, Result, Stage, Type, Value};

pub(crate) fn shape_for_kernels(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    match op {
        Op::Transpose(_) | Op::Reshape(_) => move_integers(g, op),
        Op::DequantizeLinear(op) => match g.op(op.input) {
            Op::QuantizeLinear(source) if g.stage(source.scale) == Stage::Run => round_in_floats(g, op),
            Op::QuantizeLinear(source) => make_signed(g, op, |_| {
                g.push(QuantizeLinear { zero_point: signed(g, source.zero_point)?, ..*source })
            }),
            _ if g.as_constant(op.input).is_some() => make_signed(g, op, |weight| signed(g, weight)),
            _ => Ok(None),
        },
        Op::QuantizeLinear(op) => quantize_before_reshape(g, op, ty),
        Op::Conv2d(op) if op.bias.is_none() => {
            let outputs = ty.shape[op.input_layout.channel_axis()];
            zero_bias(g, op.input, op.filter, outputs)?
                .map(|bias| g.push(Conv2d { bias: Some(bias), ..op.clone() }))
                .transpose()
        }
        Op::IntegerMatmul(op) if g.dtype(op.b) == DType::U8 => {
            let is_weight = [op.b, op.b_zero_point].iter().all(|&value| g.as_constant(value).is_some());
            let with_signed_weight = || {
                g.push(IntegerMatmul {
                    b: signed(g, op.b)?,
                    b_zero_point: signed(g, op.b_zero_point)?,
                    ..*op
                })
            };
            is_weight.then(with_signed_weight).transpose()
        }
        _ => Ok(None),
    }
}

fn is_per_tensor(g: &Builder, scale: Value) -> bool {
    g.ty(scale).volume() == 1
}

fn real_sizes(shape: &[Dim]) -> impl Iterator<Item = &Dim> {
    shape.iter().filter(|size| **size != 1)
}

/// Rearranges integers and not their real values. For a weight, that then happens at compile time.
fn move_integers(g: &Builder, op: &Op) -> Result<Option<Value>> {
    let Op::DequantizeLinear(source) = g.op(op.operands()[0]) else { return Ok(None) };
    let is_weight = g.stage(source.input) == Stage::Compile;
    let parameters = [source.scale, source.zero_point];
    let moved = match op {
        Op::Transpose(op) if is_weight => parameters.map(|parameter| g.transpose(parameter, &op.permutation)),
        Op::Reshape(op) if is_per_tensor(g, source.scale) => {
            parameters.map(|parameter| g.reshape(parameter, &vec![1.into(); op.new_shape.len()]))
        }
        Op::Reshape(op) if is_weight && real_sizes(g.shape(op.input)).eq(real_sizes(&op.new_shape)) => {
            let own = g.shape(source.scale).iter().zip(g.shape(op.input));
            let mut blocks = own.filter(|(_, size)| **size != 1).map(|(&blocks, _)| blocks);
            let shape: Vec<Dim> = op
                .new_shape
                .iter()
                .filter_map(|&size| if size == 1 { Some(size) } else { blocks.next() })
                .collect();
            parameters.map(|parameter| g.reshape(parameter, &shape))
        }
        _ => return Ok(None),
    };
    let [scale, zero_point] = moved;
    g.push(DequantizeLinear::new(g.push(op.map_operands(|_| source.input))?, scale?, zero_point?)).map(Some)
}

/// A kernel is chosen only if its quantize follows it directly.
fn quantize_before_reshape(g: &Builder, op: &QuantizeLinear, ty: &Type) -> Result<Option<Value>> {
    match *g.op(op.input) {
        Op::Reshape(Reshape { input, .. })
            if is_per_tensor(g, op.scale) && matches!(g.op(input), Op::Gemm(_)) =>
        {
            let [scale, zero_point] =
                [op.scale, op.zero_point].map(|parameter| g.reshape(parameter, &[1.into(); 2]));
            g.reshape(g.push(QuantizeLinear::new(input, scale?, zero_point?))?, &ty.shape).map(Some)
        }
        _ => Ok(None),
    }
}

/// Kernels need activations and weights of one signedness. Shifting values and zero points alike is exact.
fn make_signed(
    g: &Builder,
    op: &DequantizeLinear,
    input: impl FnOnce(Value) -> Result<Value>,
) -> Result<Option<Value>> {
    if g.dtype(op.input) != DType::U8 || g.as_constant(op.zero_point).is_none() {
        return Ok(None);
    }
    g.push(DequantizeLinear::new(input(op.input)?, op.scale, signed(g, op.zero_point)?)).map(Some)
}

fn signed(g: &Builder, unsigned: Value) -> Result<Value> {
    g.cast(g.sub(unsigned, 128)?, DType::I8)
}

/// With a scale found at run time there is no kernel to select, so the integers need never exist.
pub(crate) fn round_in_floats(g: &Builder, op: &DequantizeLinear) -> Result<Option<Value>> {
    let Op::QuantizeLinear(source) = g.op(op.input) else { return Ok(None) };
    let in_float32 = g.dtype(source.scale) == DType::F32 && g.dtype(op.scale) == DType::F32;
    let range = g.dtype(op.input).integer_range().filter(|_| g.dtype(op.input).bits() <= 16);
    let (Some((low, high)), true) =
        (range, in_float32 && is_per_tensor(g, source.scale) && source.zero_point == op.zero_point)
    else {
        return Ok(None);
    };
    let zero = g.cast(op.zero_point, DType::F32)?;
    let steps = g.round_even(g.div(source.input, source.scale)?)?;
    let (lowest, highest) = (g.sub(low as f64, zero)?, g.sub(high as f64, zero)?);
    let saturated = g.min(g.max(steps, lowest)?, highest)?;
    g.mul(saturated, op.scale).map(Some)
}

/// An int8 convolution needs a bias, whose scale is the product of the other two.
fn zero_bias(g: &Builder, x: Value, filter: Value, outputs: Dim) -> Result<Option<Value>> {
    let (Op::DequantizeLinear(x), Op::DequantizeLinear(filter)) = (g.op(x), g.op(filter)) else {
        return Ok(None);
    };
    let scales = g.ty(filter.scale).volume();
    if g.as_scalar(x.scale).is_none()
        || g.as_constant(filter.scale).is_none()
        || (scales != 1 && scales != outputs)
    {
        return Ok(None);
    }
    let zeros = |count| g.constant(g.force(g.full(&Type::new(DType::I32, [count]), 0)?, "a bias")?);
    let scale = g.mul(g.flatten(filter.scale, &[])?, g.reshape(x.scale, &[])?)?;
    g.push(DequantizeLinear::new(zeros(outputs)?, scale, zeros(scales)?)).map(Some)
}

/// Turns each dequantized weight that no int8 kernel reads into a constant that the loader expands.
pub(crate) fn expand_in_loader(graph: &Graph, all_weights: bool) -> Result<Graph> {
    let read_by_kernels = kernel_weights(graph);
    let (g, mut ids) = (Builder::succeeding(graph, graph.dialect()), graph.nodes().map(|(id, _)| id));
    let outputs = graph.replay(&g, |node, op| {
        let is_kept = ids.next().is_some_and(|id| read_by_kernels.contains(&id));
        let constants: Option<Vec<Constant>> =
            op.operands().iter().map(|&operand| g.as_constant(operand).cloned()).collect();
        match (&op, constants) {
            // Not every device dequantizes int32, so the loader decides about biases, even a kernel's.
            (Op::DequantizeLinear(source), Some(constants))
                if g.dtype(source.input) == DType::I32
                    || (all_weights && !is_kept && source.run_length(&g).is_some()) =>
            {
                Ok(vec![g.constant(Constant::deferred(&op, constants, node.types[0].clone())?)?])
            }
            _ => g.push_all(op),
        }
    })?;
    Ok(g.finish(outputs))
}

/// The weight's dequantize in each `quantize(relu?(conv or gemm(dequantize, dequantize)))`.
fn kernel_weights(graph: &Graph) -> FxHashSet<NodeId> {
    let int8 = |value| match graph.op(value) {
        Op::DequantizeLinear(op)
            if graph.dtype(op.input) == DType::I8 && graph.as_constant(op.scale).is_some() =>
        {
            Some(op)
        }
        _ => None,
    };
    let is_symmetric =
        |op: &DequantizeLinear| graph.as_constant(op.zero_point).is_some_and(Constant::is_zero);
    let weight = |quantized| {
        let product = match *graph.op(quantized) {
            Op::Unary(Unary { kind: UnaryKind::Relu, input }) | Op::Clamp(Clamp { input, .. }) => input,
            _ => quantized,
        };
        match *graph.op(product) {
            Op::Conv2d(Conv2d { input: x, filter: weight, .. }) | Op::Gemm(Gemm { a: x, b: weight, .. }) => {
                (int8(x).is_some() && int8(weight).is_some_and(is_symmetric)).then_some(weight.node())
            }
            _ => None,
        }
    };
    let weights = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::QuantizeLinear(op) if graph.as_scalar(op.scale).is_some() => weight(op.input),
        _ => None,
    });
    weights.collect()
}
