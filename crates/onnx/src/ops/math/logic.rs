//! Comparisons and boolean logic.

use webnnc_ir::{Builder, DType, Result, Value};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("And", 1, 2..=2).direct(&["logicalAnd"]).lower(|g, n| g.and(n.input(0)?, n.input(1)?)),
    op("Equal", 1, 2..=2).direct(&["equal"]).lower(|g, n| g.equal(n.input(0)?, n.input(1)?)),
    op("Greater", 1, 2..=2).direct(&["greater"]).lower(|g, n| g.greater(n.input(0)?, n.input(1)?)),
    op("GreaterOrEqual", 12, 2..=2)
        .direct(&["greaterOrEqual"])
        .lower(|g, n| g.greater_or_equal(n.input(0)?, n.input(1)?)),
    op("IsInf", 10, 1..=1).direct(&["isInfinite"]).lower(is_inf),
    op("IsNaN", 9, 1..=1).direct(&["isNaN"]).lower(|g, n| g.is_nan(n.input(0)?)),
    op("Less", 1, 2..=2).direct(&["lesser"]).lower(|g, n| g.lesser(n.input(0)?, n.input(1)?)),
    op("LessOrEqual", 12, 2..=2)
        .direct(&["lesserOrEqual"])
        .lower(|g, n| g.lesser_or_equal(n.input(0)?, n.input(1)?)),
    op("Not", 1, 1..=1).direct(&["logicalNot"]).lower(|g, n| g.not(n.input(0)?)),
    op("Or", 1, 2..=2).direct(&["logicalOr"]).lower(|g, n| g.or(n.input(0)?, n.input(1)?)),
    op("Where", 9, 3..=3).direct(&["where"]).lower(|g, n| g.select(n.input(0)?, n.input(1)?, n.input(2)?)),
    op("Xor", 1, 2..=2).direct(&["logicalXor"]).lower(|g, n| g.xor(n.input(0)?, n.input(1)?)),
];

fn is_inf(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    match (n.attr_or("detect_negative", true)?, n.attr_or("detect_positive", true)?) {
        (true, true) => g.is_infinite(x),
        (true, false) => g.equal(x, f64::NEG_INFINITY),
        (false, true) => g.equal(x, f64::INFINITY),
        (false, false) => g.full(&g.ty(x).with_dtype(DType::Bool), 0),
    }
}
