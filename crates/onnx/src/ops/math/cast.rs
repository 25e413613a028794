//! Changing an element type, or nothing at all.

use webnnc_ir::{Builder, DType, Result, Value, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Cast", 6, 1..=1).direct(&["cast"]).lower(cast),
    op("CastLike", 15, 2..=2).direct(&["cast"]).lower(|g, n| convert(g, n, g.dtype(n.input(1)?))),
    op("Identity", 1, 1..=1).direct(&["identity"]).lower_bindings(1, |_, n| n.bindings_from(0)),
];

fn cast(g: &Builder, n: &Node) -> Result<Value> {
    convert(g, n, n.dtype_attr("to")?.ok_or_else(|| error!("the attribute `to` is missing"))?)
}

fn convert(g: &Builder, n: &Node, dtype: DType) -> Result<Value> {
    // Both concern only 8-bit floats, which are refused as types.
    n.attr_since(19, "saturate", true)?;
    n.attr_since(24, "round_mode", "up")?;
    g.cast(n.input(0)?, dtype)
}
