//! Changing an element type, or nothing at all.

use webnnc_ir::{Builder, Result};

use crate::binding::Binding;
use crate::node::Node;
use crate::ops::quantized::minifloat::Overflow;
use crate::ops::{Minifloat, Operator, op};
use crate::types::{dtype, dtype_code};

pub(super) const OPERATORS: &[Operator] = &[
    op("Cast", 6, 1..=1).direct(&["cast"]).lower_bindings(1, cast),
    op("CastLike", 15, 2..=2).direct(&["cast"]).lower_bindings(1, cast_like),
    op("Identity", 1, 1..=1).direct(&["identity"]).lower_bindings(1, |_, n| n.bindings_from(0)),
];

fn cast(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let to = n.required("to")?;
    convert(g, n, Minifloat::of(to), to)
}

fn cast_like(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    convert(g, n, n.minifloat(1), dtype_code(g.dtype(n.required_numbers(1)?)).into())
}

/// To a format of few bits, or without one to the type with this code.
fn convert(g: &Builder, n: &Node, format: Option<Minifloat>, code: i64) -> Result<Vec<Binding>> {
    let x = n.required_numbers(0)?;
    let overflow = Overflow::of(n)?;
    // It concerns only float8e8m0, which nothing is rounded to.
    n.attr_since(24, "round_mode", "up")?;
    Ok(vec![match format {
        Some(format) => Binding::Minifloats(format.round(g, x, overflow)?),
        None => Binding::Tensor(g.cast(x, dtype(code)?)?),
    }])
}
