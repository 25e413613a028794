//! Element types: truth as `bool`, and wider types where ONNX or its runtime lacks a narrow one.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Node, Result, Type, Value};

/// Adds a node of either dialect. WebNN's conditions and comparisons are `uint8`, and keep that type
/// wherever something else reads them.
pub(super) fn with_booleans(g: &Builder, node: &Node, op: Op) -> Result<Vec<Value>> {
    let is_logic = matches!(op, Op::Logical(_) | Op::Predicate(Predicate { kind: PredicateKind::Not, .. }));
    let op = op.try_map_operands(|name, x| match *g.op(x) {
        _ if !is_logic && op.role(name) != Role::Condition => Ok(x),
        Op::Cast(Cast { input, .. }) if g.dtype(input) == DType::Bool => Ok(input),
        _ => g.cast(x, DType::Bool),
    })?;
    cast_to(g, g.push_all(op)?, &node.types)
}

/// Computes in a wider type, if the operator needs that.
pub(super) fn widen(g: &Builder, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    let widened = op.try_map_operands(|name, x| match op.role(name) {
        Role::Condition | Role::Indices => Ok(x),
        _ => g.cast(x, computing_type(op, g.dtype(x))),
    })?;
    if widened.operands() == op.operands() {
        return Ok(None);
    }
    let mut results = g.push_all(widened)?;
    if matches!(op, Op::Resample2d(_)) && types[0].dtype.is_integer() {
        results[0] = g.round_even(results[0])?;
    }
    cast_to(g, results, types).map(Some)
}

fn cast_to(g: &Builder, values: Vec<Value>, types: &[Type]) -> Result<Vec<Value>> {
    values.into_iter().zip(types).map(|(value, ty)| g.cast(value, ty.dtype)).collect()
}

fn computing_type(op: &Op, dtype: DType) -> DType {
    use DType::*;
    match (op, dtype) {
        (Op::Cast(_) | Op::Logical(_) | Op::Predicate(Predicate { kind: PredicateKind::Not, .. }), _) => {
            dtype
        }
        (_, BF16) => F32,
        (Op::QuantizeLinear(_) | Op::DequantizeLinear(_), _) | (_, F16 | F32 | F64) => dtype,
        (Op::Predicate(_) | Op::Resample2d(_), _) => F32,
        (_, I4) => I8,
        (_, U4) => U8,
        (Op::Pool2d(_), _) => F64,
        (Op::Tile(_), I16 | U16) => I32,
        (Op::Pad(_) | Op::Clamp(_), I16 | U16 | Bool) => I32,
        (Op::Pad(_) | Op::Clamp(_), _) => dtype,
        _ if op.only_moves_data() => dtype,
        // Other operators give the same bits in int64.
        (Op::Binary(Binary { kind: BinaryKind::Div | BinaryKind::Max | BinaryKind::Min, .. }), U64) => U64,
        (Op::Compare(_) | Op::Unary(_), U64) => U64,
        (_, U32 | U64 | I64) => I64,
        _ => I32,
    }
}
