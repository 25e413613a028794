//! The types that kernels compute in.

use std::borrow::Cow;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Constant, DType, Dialect, Graph, Node, Port, Result, Value};
use webnnc_module::Storage;

use super::successor;

/// Graph files are in WebNN's dialect, where a truth value is a `uint8`.
pub(super) fn in_extended_dialect(graph: &Graph) -> Result<Cow<'_, Graph>> {
    if graph.dialect() == Dialect::Extended {
        return Ok(Cow::Borrowed(graph));
    }
    let g = successor(graph);
    let outputs = graph.replay(&g, |node, op| {
        let is_logic =
            matches!(op, Op::Logical(_) | Op::Predicate(Predicate { kind: PredicateKind::Not, .. }));
        let op = op.try_map_operands(|name, operand| match is_logic || op.role(name) == Role::Condition {
            true => g.cast(operand, DType::Bool),
            false => Ok(operand),
        })?;
        g.push_all(op)?.into_iter().zip(&node.types).map(|(result, ty)| g.cast(result, ty.dtype)).collect()
    })?;
    Ok(Cow::Owned(g.finish(outputs)))
}

/// The type that holds values of another between kernels.
fn wide(dtype: DType) -> DType {
    if dtype.is_float() && dtype.bits() == 16 { DType::F32 } else { in_bytes(dtype) }
}

fn in_bytes(dtype: DType) -> DType {
    match dtype {
        DType::I4 => DType::I8,
        DType::U4 => DType::U8,
        other => other,
    }
}

/// Computes narrow floats in float32, as onnxruntime does, and rounds only where the model casts or ends.
/// Four-bit integers get a byte each. A weight stays narrow for as long as it is only moved.
pub fn widen_types(graph: &Graph) -> Result<Graph> {
    let g = successor(graph);
    let outputs = graph.replay(&g, |node, op| widened(&g, graph, node, op))?;
    let declared = |(port, old): (Port, &Port)| {
        Ok(Port { value: g.cast(port.value, in_bytes(graph.dtype(old.value)))?, ..port })
    };
    let outputs = outputs.into_iter().zip(graph.outputs()).map(declared).collect::<Result<_>>()?;
    Ok(g.finish(outputs))
}

fn widened(g: &Builder, old: &Graph, node: &Node, op: Op) -> Result<Vec<Value>> {
    let widen = |value| g.cast(value, wide(g.dtype(value)));
    let result = match op {
        Op::Leaf(Leaf::Constant(constant)) => stored(g, constant)?,
        Op::Leaf(Leaf::Input { name, ty }) => g.input(&name, ty.with_dtype(in_bytes(ty.dtype)))?,
        Op::Leaf(Leaf::Iota { dtype, length }) => g.iota(wide(dtype), length)?,
        Op::Leaf(Leaf::Dims { ty, values }) => {
            g.push(Leaf::Dims { ty: ty.with_dtype(wide(ty.dtype)), values })?
        }
        Op::Cast(Cast { input, data_type }) if data_type.bits() == 4 => {
            let overflow = if g.dtype(input).is_float() { Overflow::Saturates } else { Overflow::Wraps };
            as_nibbles(g, input, data_type, overflow)?
        }
        Op::BitCast(BitCast { input, data_type }) if data_type.bits() == 4 => {
            as_nibbles(g, input, data_type, Overflow::Wraps)?
        }
        Op::Cast(op) => g.cast(op.input, op.data_type)?,
        Op::QuantizeLinear(op) if node.types[0].dtype.bits() == 4 => {
            let bytes = g.push(QuantizeLinear::new(widen(op.input)?, widen(op.scale)?, op.zero_point))?;
            as_nibbles(g, bytes, node.types[0].dtype, Overflow::Saturates)?
        }
        // These see the bits, or have ports of the declared types.
        Op::BitCast(_) | Op::If(_) | Op::Loop(_) => {
            let mut declared = node.op.operands().into_iter().map(|operand| in_bytes(old.dtype(operand)));
            let restored = |_, operand| declared.next().map_or(Ok(operand), |dtype| g.cast(operand, dtype));
            return g.push_all(op.try_map_operands(restored)?);
        }
        Op::Gather(_) | Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Expand(_) => g.push(op)?,
        _ => return g.push_all(op.try_map_operands(|_, operand| widen(operand))?),
    };
    Ok(vec![result])
}

/// What a value that is out of range does.
#[derive(Clone, Copy)]
enum Overflow {
    Saturates,
    Wraps,
}

/// A byte for each four-bit integer.
fn as_nibbles(g: &Builder, x: Value, dtype: DType, overflow: Overflow) -> Result<Value> {
    let (low, high) = dtype.integer_range().map_or((0, 0), |(low, high)| (low as i64, high as i64));
    let in_range = match overflow {
        Overflow::Saturates => g.clamp(g.cast(x, DType::I32)?, low, high)?,
        Overflow::Wraps => {
            let above_low = g.sub(g.cast(x, DType::I64)?, low)?;
            g.add(g.push(Bitwise::new(BitwiseKind::And, above_low, g.scalar(DType::I64, 15)?))?, low)?
        }
    };
    g.cast(in_range, in_bytes(dtype))
}

/// A constant in a type that kernels read.
fn stored(g: &Builder, constant: Constant) -> Result<Value> {
    let dtype = constant.ty().dtype;
    match Storage::of(&constant) {
        Storage::Bias { integers, scale } => {
            let [integers, scale] =
                [integers, scale].map(|part| g.cast(g.constant(part.clone())?, DType::F32));
            g.mul(integers?, scale?)
        }
        _ if dtype.bits() == 4 || dtype == DType::BF16 => g.constant(constant.tensor()?.cast(wide(dtype))),
        _ => g.constant(constant),
    }
}
