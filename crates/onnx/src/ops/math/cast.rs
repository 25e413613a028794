//! Changing an element type, or nothing at all.

use webnnc_ir::{Builder, DType, Result, Value, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Cast", 6, 1..=1).direct(&["cast"]).lower(cast),
    op("CastLike", 15, 2..=2).direct(&["cast"]).lower(|g, n| convert(g, n, g.dtype(n.input(1)?))),
    op("Dropout", 1, 1..=3).folded().lower_many(2, dropout),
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

/// Outside training, nothing is dropped.
fn dropout(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, ratio) = (n.input(0)?, n.optional(1)?);
    n.attr_since(12, "seed", 0_i64)?;
    let is_training = match n.optional(2)? {
        Some(mode) => g.force(mode, "`training_mode`")?.elements::<u8>().contains(&1),
        None => n.opset < 7 && !n.attr_or("is_test", true)?,
    };
    if is_training && ratio.and_then(|ratio| g.as_scalar(ratio)).is_none_or(|ratio| ratio.as_f64() != 0.0) {
        return Err(error!("in training mode it draws random numbers, which WebNN cannot")
            .with_help("export the model in evaluation mode"));
    }
    let mask_type = if n.opset < 10 { g.dtype(x) } else { DType::Bool };
    Ok(vec![x, g.full(&g.ty(x).with_dtype(mask_type), 1)?])
}
