//! The experimental operators that ONNX has withdrawn. The Model Zoo's older files have them.

use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Type, Value, bail, dims, ensure};

use super::nn::heads::sizes;
use super::shape::slice::slice;
use super::{Operator, op};
use crate::node::Node;

pub(super) const OPERATORS: &[Operator] = &[
    op("Affine", 1, 1..=1).lower(|g, n| g.add(times(g, n, n.input(0)?, "alpha")?, n.attr_or("beta", 0.0)?)),
    op("ConstantFill", 1, 0..=1).lower(constant_fill),
    op("Crop", 1, 1..=1).lower(crop),
    op("DynamicSlice", 1, 3..=4).lower(slice),
    op("ImageScaler", 1, 1..=1).lower(image_scaler),
    op("ParametricSoftplus", 1, 1..=1).lower(|g, n| scaled_around(g, n, |x| g.softplus(x))),
    op("Scale", 1, 1..=1).lower(|g, n| times(g, n, n.input(0)?, "scale")),
    op("ScaledTanh", 1, 1..=1).lower(|g, n| scaled_around(g, n, |x| g.tanh(x))),
];

fn times(g: &Builder, n: &Node, x: Value, factor: &str) -> Result<Value> {
    g.mul(x, n.attr_or(factor, 1.0)?)
}

fn scaled_around(g: &Builder, n: &Node, apply: impl Fn(Value) -> Result<Value>) -> Result<Value> {
    times(g, n, apply(times(g, n, n.input(0)?, "beta")?)?, "alpha")
}

fn image_scaler(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let [_, channels, ..] = sizes::<4>(g, x, "input")?;
    let scaled = times(g, n, x, "scale")?;
    let Some(bias) = n.attr::<Vec<f64>>("bias")?.filter(|bias| !bias.is_empty()) else { return Ok(scaled) };
    let bias = g.constant(Tensor::vector(bias).cast(g.dtype(x)))?;
    g.require_shape("`bias`", g.shape(bias), &[channels])?;
    g.add(scaled, g.along_axis(bias, 1, 4)?)
}

fn crop(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let [batch, channels, height, width] = sizes(g, x, "input")?;
    let [left, top, right, bottom] = n.required::<Vec<usize>>("border")?[..] else {
        bail!("`border` must have 4 items");
    };
    let [rows, columns] = match n.attr_or("scale", Vec::<usize>::new())?[..] {
        [] => [height - top - bottom, width - left - right],
        [rows, columns] => [rows, columns].map(Dim::from),
        _ => bail!("`scale` must have 2 items"),
    };
    g.slice(x, &dims![0, 0, top, left], &[batch, channels, rows, columns], &[1; 4])
}

fn constant_fill(g: &Builder, n: &Node) -> Result<Value> {
    let listed = |name| -> Result<Vec<Dim>> {
        Ok(n.attr_or(name, Vec::<usize>::new())?.into_iter().map(Dim::from).collect())
    };
    let declared = listed("shape")?;
    let leading = match (n.optional(0)?, n.attr_or("input_as_shape", false)?) {
        (None, _) => declared,
        (Some(given), is_shape) => {
            ensure!(declared.is_empty(), "it has both an input and the attribute `shape`");
            if is_shape { n.sizes(0, "input")? } else { g.shape(given).to_vec() }
        }
    };
    let dtype = n.dtype_attr("dtype")?.unwrap_or(DType::F32);
    g.full(&Type::new(dtype, [leading, listed("extra_shape")?].concat()), n.attr_or("value", 0.0)?)
}
