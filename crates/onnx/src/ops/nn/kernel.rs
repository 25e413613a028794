//! The filters that interpolate between samples.

use webnnc_ir::{Builder, DType, Dim, Result, Value};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kernel {
    Linear,
    /// Keys' cubic, with its slope at distance 1.
    Cubic(f64),
}

impl Kernel {
    /// The slope that PyTorch and OpenCV use, and ONNX by default.
    pub const USUAL_SLOPE: f64 = -0.75;

    /// The distance from which the weight is zero.
    pub fn radius(self) -> i64 {
        if self == Self::Linear { 1 } else { 2 }
    }

    /// The weight of a sample that is `offset` away, in either direction.
    pub fn weight(self, g: &Builder, offset: Value) -> Result<Value> {
        let distance = g.abs(offset)?;
        let Self::Cubic(a) = self else { return g.relu(g.sub(1, distance)?) };
        let linear = g.sub(g.mul(distance, a + 2.0)?, a + 3.0)?;
        let near = g.add(g.mul(linear, g.mul(distance, distance)?)?, 1)?;
        let rest = g.relu(g.sub(2, distance)?)?;
        let far = g.mul(g.mul(g.sub(distance, 1)?, a)?, g.mul(rest, rest)?)?;
        g.select(g.lesser(distance, 1)?, near, far)
    }
}

/// Interpolating needs fractions, so integers become floats.
pub(crate) fn as_float(g: &Builder, x: Value) -> Result<Value> {
    if g.dtype(x).is_float() {
        return Ok(x);
    }
    if !DType::F32.holds(g.dtype(x)) {
        g.note(format!("{} is interpolated as float32, with its precision", g.dtype(x)));
    }
    g.cast(x, DType::F32)
}

/// A float position as an index that is within an axis of this size.
pub(crate) fn clamped_index(g: &Builder, position: Value, size: Dim) -> Result<Value> {
    g.cast(g.min(g.max(position, 0)?, size - 1)?, DType::I32)
}
