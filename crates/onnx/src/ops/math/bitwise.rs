//! Operators on the bits of an element.

use webnnc_ir::op::{BitCast, Bitwise, BitwiseKind};
use webnnc_ir::{Builder, Number, Result, Value, bail, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("BitCast", 26, 1..=1).lower(bit_cast),
    op("BitShift", 11, 2..=2).lower(shift),
    op("BitwiseAnd", 18, 2..=2).lower(|g, n| binary(g, n, BitwiseKind::And)),
    op("BitwiseNot", 18, 1..=1).lower(not),
    op("BitwiseOr", 18, 2..=2).lower(|g, n| binary(g, n, BitwiseKind::Or)),
    op("BitwiseXor", 18, 2..=2).lower(|g, n| binary(g, n, BitwiseKind::Xor)),
];

fn binary(g: &Builder, n: &Node, kind: BitwiseKind) -> Result<Value> {
    let [a, b] = n.inputs()?;
    g.push(Bitwise::new(kind, a, b))
}

fn shift(g: &Builder, n: &Node) -> Result<Value> {
    match n.required("direction")? {
        "LEFT" => binary(g, n, BitwiseKind::ShiftLeft),
        "RIGHT" => binary(g, n, BitwiseKind::ShiftRight),
        other => bail!("the attribute `direction` is {other:?}, but must be LEFT or RIGHT"),
    }
}

fn not(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (low, high) = g.dtype(x).integer_range().unwrap_or_default();
    let all_ones = g.scalar(g.dtype(x), Number::Int(if low < 0 { -1 } else { high }))?;
    g.push(Bitwise::new(BitwiseKind::Xor, x, all_ones))
}

fn bit_cast(g: &Builder, n: &Node) -> Result<Value> {
    let (x, to) = (n.input(0)?, n.dtype_attr("to")?.ok_or_else(|| error!("the attribute `to` is missing"))?);
    if g.dtype(x) == to { Ok(x) } else { g.push(BitCast::new(x, to)) }
}
