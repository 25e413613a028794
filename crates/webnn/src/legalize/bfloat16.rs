//! Rounding to bfloat16, which WebNN lacks, in the float32 that holds it.

use webnnc_ir::{Builder, Result, Value};

/// 2¹⁶, for the bits that float32 has and bfloat16 lacks.
const DROPPED: f64 = 65536.0;

/// Above this the splitting would overflow, so the number is scaled down meanwhile.
const LARGE: f64 = 1e30;

/// The nearest bfloat16 to a float32, with ties to even.
pub(super) fn round(g: &Builder, x: Value) -> Result<Value> {
    let is_large = g.greater(g.abs(x)?, LARGE)?;
    let scale = g.select(is_large, g.scalar(g.dtype(x), DROPPED * DROPPED)?, 1)?;
    let rounded = g.mul(high_part(g, g.div(x, scale)?)?, scale)?;
    g.select(g.is_infinite(x)?, x, rounded)
}

/// Veltkamp's splitting. Its product is exact, so a fused multiply-add gives the same.
fn high_part(g: &Builder, x: Value) -> Result<Value> {
    let shifted = g.add(g.mul(x, DROPPED)?, x)?;
    g.sub(shifted, g.sub(shifted, x)?)
}
