//! Constants such as INT64_MAX, which mean "more than any", on a target that has only int32.
//!
//! Such a constant saturates. Each value that may hold one has a *shadow*: the same value in float32,
//! which has the range that int32 lacks. Shadows follow the operators that only select and move
//! elements, and tell the others whether an element is a number or a saturated sentinel.

use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Node, NodeId, Result, Value};

use super::overflow::LIMIT;

/// The least magnitude of a sentinel: 2⁶³ − 2³².
pub(super) const SENTINEL: i128 = (1 << 63) - (1 << 32);

/// What an operator makes of an operand that may be a sentinel.
pub(super) enum Reading {
    /// The operator in int32 is right as it is.
    Unchanged,
    /// The operator's result is this value instead.
    Replaced(Value),
    /// The operator converts to a float, and should convert this shadow.
    Converts(Value),
    /// The result is wrong wherever one of these conditions holds.
    WrongIf(Vec<Value>),
}

/// The shadows so far, by the old graph's values.
#[derive(Default)]
pub(super) struct Shadows(FxHashMap<Value, Value>);

impl Shadows {
    /// Takes in a node of the old graph. `op` is its operator on the new graph's values.
    pub fn read(&mut self, g: &Builder, id: NodeId, old: &Node, op: &Op) -> Result<Reading> {
        if let Op::Leaf(leaf) = op {
            self.0.extend(of_leaf(g, leaf)?.map(|shadow| (id.into(), shadow)));
            return Ok(Reading::Unchanged);
        }
        if self.0.is_empty() {
            return Ok(Reading::Unchanged);
        }
        let mut shadows = Vec::new();
        old.op.for_each_operand(|name, operand| {
            shadows.push(self.0.get(&operand).copied().filter(|_| op.role(name) == Role::Data));
        });
        let Some(&first) = shadows.iter().flatten().next() else { return Ok(Reading::Unchanged) };
        let in_floats = || {
            let mut shadows = shadows.iter();
            g.push_all(op.try_map_operands(|name, operand| match shadows.next() {
                Some(&Some(shadow)) => Ok(shadow),
                _ if op.role(name) == Role::Data => g.cast(operand, DType::F32),
                _ if op.role(name) == Role::Indices => g.cast(operand, DType::I32),
                _ => Ok(operand),
            })?)
        };
        Ok(match *op {
            _ if selects(op) => {
                self.0.extend((0..).map(|index| id.result(index)).zip(in_floats()?));
                Reading::Unchanged
            }
            Op::ArgMinMax(_) | Op::Unary(Unary { kind: UnaryKind::Sign, .. }) => Reading::Unchanged,
            Op::Cast(Cast { data_type, .. }) if data_type.is_float() => Reading::Converts(first),
            // Saturation keeps the order, but makes a tie with the end of int32, which the shadows break.
            Op::Compare(Compare { a, b, .. }) => {
                let by_shadows = g.and(g.equal(a, b)?, in_floats()?[0])?;
                let by_integers = g.and(g.not_equal(a, b)?, g.push(op.clone())?)?;
                Reading::Replaced(g.or(by_shadows, by_integers)?)
            }
            _ => {
                let conditions = shadows.iter().flatten().map(|&shadow| is_saturated(g, shadow));
                Reading::WrongIf(conditions.collect::<Result<_>>()?)
            }
        })
    }

    /// Which elements of an old value are sentinels, if any can be.
    pub fn saturated(&self, g: &Builder, old: Value) -> Result<Option<Value>> {
        self.0.get(&old).map(|&shadow| is_saturated(g, shadow)).transpose()
    }
}

fn of_leaf(g: &Builder, leaf: &Leaf) -> Result<Option<Value>> {
    let is_sentinel = |int: i64| i128::from(int).abs() >= SENTINEL;
    match leaf {
        Leaf::Constant(constant) if constant.ty().dtype == DType::I64 => {
            let tensor = constant.tensor()?;
            let has_sentinel = tensor.elements().iter().copied().any(is_sentinel);
            has_sentinel.then(|| g.constant(tensor.cast(DType::F32))).transpose()
        }
        Leaf::Dims { ty, values } if ty.dtype == DType::I64 => {
            let has_sentinel = values.iter().filter_map(|dim| dim.as_int()).any(is_sentinel);
            has_sentinel
                .then(|| g.push(Leaf::Dims { ty: ty.with_dtype(DType::F32), values: values.clone() }))
                .transpose()
        }
        _ => Ok(None),
    }
}

/// Whether each element of the result is one of the operands' elements, or of the options.
fn selects(op: &Op) -> bool {
    match op {
        Op::Binary(op) => matches!(op.kind, BinaryKind::Max | BinaryKind::Min),
        Op::Reduce(op) => matches!(op.kind, ReduceKind::Max | ReduceKind::Min),
        Op::Where(_) | Op::Pad(_) | Op::Clamp(_) | Op::Triangular(_) => true,
        _ => op.only_moves_data(),
    }
}

fn is_saturated(g: &Builder, shadow: Value) -> Result<Value> {
    g.greater(g.abs(shadow)?, LIMIT)
}
